"""Tests of independence and adjusted gaps where some column is continuous."""

from causalfair.inference.mixed.regression import conditional_mean

__all__ = ["conditional_mean"]
