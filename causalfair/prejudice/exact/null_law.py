"""How a 2x2 table's first cell varies when its margins are fixed and nothing depends on anything."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaincc, ndtr

from causalfair.data.columns import Codes, Floats
from causalfair.stats.arrays import divide


@dataclass(frozen=True, eq=False)
class NullLaw:
    """Counts that are each the sum of two binomials. The pair is the first axis of sizes and chances."""

    observed: Floats
    sizes: Floats
    chances: Floats

    def take(self, entries: Any) -> "NullLaw":
        return NullLaw(self.observed[entries], self.sizes[:, entries], self.chances[:, entries])

    def cumulants(self) -> tuple[Floats, ...]:
        """The first six."""
        spread, tilt = self.chances * (1 - self.chances), 1 - 2 * self.chances
        of_one_trial = (
            self.chances,
            spread,
            spread * tilt,
            spread * (1 - 6 * spread),
            spread * tilt * (1 - 12 * spread),
            spread * (1 - 30 * spread + 120 * spread**2),
        )
        return tuple((self.sizes * cumulant).sum(axis=0) for cumulant in of_one_trial)


def null_variance(row: Floats, column: Floats, total: Floats) -> Floats:
    variance: Floats = divide(row * (total - row) * column * (total - column), total**2 * (total - 1))
    return variance


def hypergeometric(cell: Floats, row: Floats, column: Floats, total: Floats) -> NullLaw:
    """The law of each cell above its least possible value. No margin may be empty.

    A hypergeometric count is a sum of independent trials, as many as the smallest margin. Giving the
    trials two different chances keeps its range and first three cumulants, and is exact up to two trials.
    """
    trials = np.minimum(np.minimum(row, total - row), np.minimum(column, total - column))
    least = np.maximum(row + column - total, 0)
    variance = null_variance(row, column, total)
    third = variance * divide((total - 2 * row) * (total - 2 * column), total * (total - 2))
    mean = (row * column / total - least) / trials
    spread = mean * (1 - mean)
    scatter = spread - variance / trials
    scatter = np.where(scatter > 1e-7 * spread, scatter, 0)
    lean = divide(third / trials - spread * (1 - 2 * mean) - (6 * mean - 3) * scatter, 2 * scatter)
    width = np.sqrt(lean**2 + 4 * scatter)
    offsets = np.stack([lean - width, lean + width]) / 2
    low_share = divide(offsets[1], width, 1.0)
    chances = np.clip(mean + offsets, 1e-15, 1 - 1e-15)
    return NullLaw(cell - least, trials * np.stack([low_share, 1 - low_share]), chances)


def excess_spread(law: NullLaw) -> Floats:
    """The squared residual less the part that its mean and the residual itself account for."""
    mean, variance, third, *_ = law.cumulants()
    residual = law.observed - mean
    excess: Floats = residual**2 - third / variance * residual - variance
    return excess


def excess_spread_cumulants(law: NullLaw) -> tuple[Floats, Floats]:
    """The variance and third cumulant of ``excess_spread``."""
    _, k2, k3, k4, k5, k6 = law.cumulants()
    slope, square = k3 / k2, k4 + 2 * k2**2
    cube = k6 + 12 * k4 * k2 + 10 * k3**2 + 8 * k2**3
    third = cube - 3 * slope * (k5 + 8 * k3 * k2) + 3 * slope**2 * square - slope**3 * k3
    informative = law.sizes.sum(axis=0) > 1.5
    return (square - slope * k3) * informative, third * informative


def overdispersion_p_values(
    excess: Floats, reference: NullLaw, inflation: "Floats | float", pool: Codes, pools: int
) -> Floats:
    """Whether the counts in each pool scatter more than chance allows; NaN where they cannot scatter.

    The tail is a gamma with three cumulants of the ``reference`` law, whose variances grow by ``inflation``.
    """
    weights = 1 / (reference.cumulants()[1] + 1)
    variance, third = excess_spread_cumulants(reference)
    variance, third = variance * (weights * inflation) ** 2, third * (weights * inflation) ** 3
    pooled_variance = np.bincount(pool, variance, pools)
    # One count more or less moves the statistic by twice its weight, so half a step is taken off.
    half_step = divide(np.bincount(pool, variance * weights, pools), pooled_variance)
    score = divide(np.bincount(pool, weights * excess, pools) - half_step, np.sqrt(pooled_variance), np.nan)
    skew = np.maximum(divide(np.bincount(pool, third, pools), pooled_variance**1.5), 1e-3)
    shape = 4 / skew**2
    # The gamma's lower end stands in for values that the true law can undercut.
    tail: Floats = np.maximum(gammaincc(shape, np.maximum(shape + score * np.sqrt(shape), 0)), ndtr(-score))
    return np.where(score <= 0, np.maximum(tail, 0.5), tail)
