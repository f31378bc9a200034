"""P-values for the covariance of two sets of residuals, with room for the bias that their fits may leave."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import chdtrc, chndtr

from causalfair.data.columns import Floats
from causalfair.learners.basis import Terms, weighted_sums

LEAST_EXPECTED = 5.0  # Rows that a pair of classes needs for a chi-squared law to hold.
MOST_COMPONENTS = 150
MOST_NOISE = 0.2  # The share by which an observed variance may be discounted.


@dataclass(frozen=True)
class Side:
    """Residuals (target, row), the variances that the fit expects of them, and their weighted rows."""

    residuals: Floats
    variances: Floats
    weights: Floats

    def take(self, targets: Any) -> Self:
        return type(self)(self.residuals[targets], self.variances[targets], self.weights)

    def whitened(self) -> Terms:
        """Uncorrelated residuals of unit variance, without the directions in which none vary."""
        single, scales = self.residuals.astype(np.float32, copy=False), np.sqrt(self.variances @ self.weights)
        spreads, axes = np.linalg.eigh(weighted_sums(single, single, self.weights) / np.outer(scales, scales))
        kept = spreads > 0.01
        rotation = (axes[:, kept] * np.sqrt(self.weights.sum() / spreads[kept])).T / scales
        return np.asarray(rotation.astype(np.float32) @ single)


def smallest_of(p_values: Floats) -> float:
    """Bonferroni's correction; NaN for an empty family."""
    return float(min(p_values.min() * p_values.size, 1)) if p_values.size else np.nan


def covariance_scores(left: Side, right: Side) -> Floats:
    """The standard score of each pair's covariance, (left target, right target).

    The observed variance is too small when rare values happen not to meet, and the expected one when they
    do, so the larger serves.
    """
    sums = (left.residuals * left.weights) @ right.residuals.T
    observed = (left.residuals**2 * left.weights) @ (right.residuals**2).T
    expected = (left.variances * left.weights) @ right.variances.T
    return np.asarray(sums / np.sqrt(np.maximum(observed, expected) + 1e-12))


def first_score(left: Side, right: Side) -> float:
    """The score of the first pair's covariance, given the left residuals, as a regression's t would be.

    The observed variance takes over only where it exceeds the expected one by more than its own noise.
    """
    (first, *_), (second, *_), weights = left.residuals, right.residuals, left.weights
    squares = (first * second) ** 2
    observed = squares @ weights
    noise = min(np.sqrt(squares**2 @ weights) / max(observed, 1e-12), MOST_NOISE)
    variance = max(observed / (1 + noise), first**2 * right.variances[0] @ weights)
    return float(first * second @ weights / np.sqrt(variance + 1e-12))


def contrast_scores(left: Side, right: Side, contrasts: Terms, others: Terms) -> Floats:
    """Scores of the first pair's covariance, weighted by each product of a contrast and another."""
    product, expected = left.residuals[0] * right.residuals[0], left.variances[0] * right.variances[0]
    variances = [
        weighted_sums(contrasts, others, v * left.weights, squared=True) for v in (product**2, expected)
    ]
    return np.asarray(
        weighted_sums(contrasts, others, product * left.weights) / np.sqrt(np.maximum(*variances) + 1e-6)
    )


def well_filled(side: Side, other: Side) -> Floats:
    """For each target, the rows that it expects to share with the other side's fullest."""
    return np.asarray(((side.variances * side.weights) @ other.variances.T).max(axis=1))


@dataclass(frozen=True)
class Association:
    """Pillai's trace times the number of rows, which for two classifications is Pearson's statistic."""

    statistic: float
    null_mean: float
    null_variance: float
    ceiling: float
    influence: Floats  # Of each row on the statistic, up to a factor.

    @classmethod
    def between(cls, left: Side, right: Side, spare_rows: float) -> "Association":
        """``spare_rows`` is the number of rows less the number of terms that were fitted."""
        first, second, weights = left.whitened(), right.whitened(), left.weights
        components, rows = len(first) * len(second), weights.sum()
        if not components:
            return cls(0.0, 1.0, 2.0, np.nan, np.zeros(len(weights)))
        correlations = weighted_sums(first, second, weights) / rows
        statistic = spare_rows * np.sum(correlations**2)
        influence = (first * (correlations.astype(np.float32) @ second)).sum(axis=0) - np.sum(correlations**2)
        mean = max(
            np.einsum("tr,tr->r", first, first) * np.einsum("tr,tr->r", second, second) @ weights / rows, 1e-9
        )
        variance = 2 * max(mean**2 / components, mean)
        if components <= MOST_COMPONENTS:
            rooted = (first * np.sqrt(weights / rows)).astype(np.float32)
            products = (rooted[:, None] * second).reshape(components, -1)
            variance = max(2 * float(np.sum((products @ products.T) ** 2)), 1e-9)
        return cls(
            float(statistic), float(mean), variance, spare_rows * min(len(first), len(second)), influence
        )

    def p_value(self, squared_bias: float = 0.0) -> float:
        """Satterthwaite's scaled chi-squared law."""
        scale = self.null_variance / (2 * self.null_mean)
        degrees, statistic = self.null_mean / scale, self.statistic / scale
        central = float(chdtrc(degrees, statistic))
        return max(central, 1 - float(chndtr(statistic, degrees, squared_bias))) if squared_bias else central


def omnibus_p_value(left: Side, right: Side, spare_rows: float, bias: Floats) -> float:
    """One test of all the well-filled pairs together; NaN unless there are several."""
    chosen = []
    for side, other, most in (left, right, 12), (right, left, MOST_COMPONENTS // min(len(bias), 12)):
        filling = well_filled(side, other)
        chosen.append(np.argsort(-filling)[: min(most, np.count_nonzero(filling >= LEAST_EXPECTED))])
    if len(chosen[0]) * len(chosen[1]) < 2:
        return np.nan
    association = Association.between(left.take(chosen[0]), right.take(chosen[1]), spare_rows)
    return association.p_value(float(np.sum(bias[np.ix_(*chosen)] ** 2)))
