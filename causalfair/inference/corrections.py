"""Corrections for making several tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from causalfair.arithmetic.arrays import divide
from causalfair.data.columns import Floats


def holm(p_values: Any) -> Floats:
    """Holm's adjusted p-values along the last axis. NaN or None, a test not made, does not count."""
    raw = np.asarray(p_values, dtype=float)
    order = np.argsort(raw, axis=-1)
    remaining = np.sum(~np.isnan(raw), axis=-1, keepdims=True) - np.arange(raw.shape[-1])
    rising = np.maximum.accumulate(np.take_along_axis(raw, order, axis=-1) * remaining, axis=-1)
    adjusted = np.empty_like(raw)
    np.put_along_axis(adjusted, order, np.minimum(rising, 1), axis=-1)
    return adjusted


def smallest_corrected(p_values: Sequence[Floats], shares: Sequence[float] | None = None) -> Floats:
    """One p-value from several, each given its share of the level (Bonferroni).

    The share of a test that is NaN goes to the others, and the result is NaN if all are.
    """
    stacked = np.stack(p_values, axis=-1)
    weights = ~np.isnan(stacked) * np.asarray(1.0 if shares is None else shares)
    scaled = divide(stacked * weights.sum(axis=-1, keepdims=True), weights, np.nan)
    smallest: Floats = np.minimum(np.fmin.reduce(scaled, axis=-1), 1)
    return smallest
