"""Estimators as a value with each row's influence on it, and the draws that follow from those."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtrit

from causalfair.data.columns import Floats
from causalfair.stats.arrays import divide
from causalfair.stats.estimate import Estimate, standard_normal_draws


@dataclass(frozen=True, eq=False)
class Linearized:
    """An estimator whose error is, to first order, the sum of ``influence`` over the people."""

    value: float
    influence: Floats

    def __sub__(self, other: "Linearized") -> "Linearized":
        return Linearized(self.value - other.value, self.influence - other.influence)


def mean_of(values: Floats, members: Floats, weights: Floats) -> Linearized:
    size = members @ weights
    mean = float(members * values @ weights / size)
    return Linearized(mean, members * (values - mean) / np.sqrt(size * (size - 1) or np.nan))


def student_draws(freedom: float, draws: int, rng: np.random.Generator) -> Floats:
    return np.asarray(stdtrit(freedom, ndtr(standard_normal_draws(draws, rng))))


def gap_in_means(
    values: Floats, group: Floats, weights: Floats, draws: int, rng: np.random.Generator
) -> Estimate:
    """The mean where ``group`` is 1 less that where it is 0, with the smaller group's degrees of freedom."""
    gap = mean_of(values, group, weights) - mean_of(values, 1 - group, weights)
    freedom = max(min(group @ weights, (1 - group) @ weights) - 1, 1)
    errors = np.sqrt(gap.influence**2 @ weights) * student_draws(freedom, draws, rng)
    return Estimate(gap.value, gap.value + errors, "difference in means; Student's t")


def joint_draws(
    parts: Sequence[Linearized], lead: Floats, weights: Floats, rng: np.random.Generator
) -> Floats:
    """Draws (part, draw) that are normal given ``lead``, the draws of the first part. Sums are preserved."""
    influences = np.nan_to_num([part.influence for part in parts])
    covariance = (influences * weights) @ influences.T
    slopes = divide(covariance[0], covariance[0, 0])
    spreads, axes = np.linalg.eigh(covariance - np.outer(slopes, covariance[0]))
    spreads[spreads < 1e-12 * covariance.trace()] = 0
    rest = axes * np.sqrt(spreads) @ [standard_normal_draws(len(lead), rng) for _ in spreads]
    values = np.array([part.value for part in parts])
    return np.asarray(values[:, None] + slopes[:, None] * (lead - values[0]) + rest)
