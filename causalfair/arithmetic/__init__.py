"""Indices and closed-form bounds as pure functions of an array ``(..., stratum, group, outcome)``."""
