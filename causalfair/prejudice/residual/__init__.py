"""Tests and adjusted gaps from the residuals of a regression."""
