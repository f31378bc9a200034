"""Indices and bounds as array functions, estimates, sampling variance, draws and multiplicity."""
