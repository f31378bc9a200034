"""Corrections for making several tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri, owens_t

from causalfair.data.columns import Floats
from causalfair.stats.arrays import divide

COMMON_SHARE = 0.73  # Every test of a gap spends at least this share of its level on a common gap.
_MOST_CORRELATION = 0.99  # Leaves room for the error of the estimated information.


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


def step_down(p_values: Any, information: Any) -> Floats:
    """Holm's method over ``(..., comparison, test)``, less what the tests of one comparison share.

    Up to three tests of one outcome hold nested sets of features fixed. Their statistics for a common gap
    then correlate as the root of the ratio of their ``information``, which is 0 where it is not known. The
    chance that any test rejects is bounded by Hunter's (1976) inequality in place of Bonferroni's.
    """
    raw, information = np.asarray(p_values, dtype=float), np.asarray(information, dtype=float)
    flat = raw.reshape(*raw.shape[:-2], raw.shape[-2] * raw.shape[-1])
    level = flat[..., None, None]
    remaining = raw[..., None, :, :] >= level
    bound = flat * remaining.sum(axis=(-2, -1))
    if raw.shape[-1] > 1:
        first, second = np.triu_indices(raw.shape[-1], 1)
        low, high = np.sort([information[..., first], information[..., second]], axis=0)
        correlation = _MOST_CORRELATION * np.sqrt(divide(low, high))[..., None, :, :]
        tail = COMMON_SHARE * level / 2
        both = 2 * (tail - 2 * owens_t(-ndtri(tail), np.sqrt((1 - correlation) / (1 + correlation))))
        both = np.where(
            remaining[..., first] & remaining[..., second] & (correlation > 0), np.maximum(both, 0), 0
        )
        bound -= np.sort(both, axis=-1)[..., -2:].sum(axis=(-2, -1))
    order = np.argsort(flat, axis=-1)
    rising = np.maximum.accumulate(np.take_along_axis(bound, order, axis=-1), axis=-1)
    np.put_along_axis(bound, order, np.minimum(rising, 1), axis=-1)
    return np.asarray(bound.reshape(raw.shape))
