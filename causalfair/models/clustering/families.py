"""The laws of the features given the known group and the cluster: normal, or multinomial for counts.

Each is fitted twice. The free model gives every cell (group, cluster) its own law. The shared model gives a
cluster one effect in all groups, which keeps its meaning the same from group to group.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array, issparse

from causalfair.data.columns import Codes, Floats
from causalfair.stats.arrays import Array, divide

_PSEUDO_COUNTS_PER_FEATURE = 0.1
_RIDGE = 1e-12
_KURTOSIS_LESS_ONE = (0.25, 2.0)  # From nearly two-valued to normal.


class LogRatio(NamedTuple):
    """A row's log-likelihood in a cell, over that in its group alone: ``row @ slopes + intercepts``."""

    slopes: Array
    intercepts: Array


class Normal(NamedTuple):
    """Spherical normal laws. Rows are measured from their group's mean, in units of the pooled spread."""

    group_means: Array
    scales: Array

    @classmethod
    def of(cls, X: Floats, groups: Codes, weights: Floats, standardize: bool) -> "Normal":
        means, variances = group_moments(X, groups, weights)
        # What the subtraction leaves of a constant is rounding error, not spread.
        varies = variances > (1e-12 * np.abs(means).max(axis=0)) ** 2
        if standardize:
            # Equal variances would hide a split that one column alone shows; its kurtosis gives it away.
            excess = divide((X - means[groups]) ** 2, variances) - 1
            variances = variances * (weights @ excess**2 / weights.sum()).clip(*_KURTOSIS_LESS_ONE)
        else:
            variances = varies * divide((variances * varies).sum(), varies.sum())
        return cls(means, varies * divide(np.array(1.0), np.sqrt(variances)))

    def prepare(self, X: Floats, groups: Codes) -> tuple[Floats, Floats]:
        """The rows as the laws see them, and how much each counts."""
        return (X - self.group_means.take(groups, axis=0)) * self.scales, np.ones(len(X))

    def null_law(self) -> tuple[Array, Array]:
        """The mean and variance ``(group, feature)`` of a prepared row, before any clustering."""
        return np.zeros(self.group_means.shape), np.ones(self.group_means.shape)

    def smoothed(self, sums: Array, masses: Array) -> tuple[Array, Array]:
        return sums, masses

    def improve_shared(self, means: Array, sums: Array, masses: Array) -> Array:
        """The least-squares fit of a group effect plus a cluster effect."""
        masses = masses[..., 0]
        sizes = masses.sum(axis=1, keepdims=True)
        shares, totals = divide(masses, sizes), sums.sum(axis=1)
        # The ridge settles the effects' common level, and those of clusters that share no group.
        information = np.diag(masses.sum(axis=0) + _RIDGE) - masses.T @ shares
        effects = np.linalg.solve(information, sums.sum(axis=0) - shares.T @ totals)
        return (divide(totals, sizes) - shares @ effects)[:, None] + effects

    def log_ratio(self, means: Array) -> LogRatio:
        return LogRatio(means, -0.5 * (means**2).sum(axis=-1))


class Multinomial(NamedTuple):
    """Multinomial laws. A row is its features' shares, and counts by its total."""

    group_means: Array
    pseudo_mass: Array

    @classmethod
    def of(cls, X: Any, groups: Codes, weights: Floats) -> "Multinomial":
        totals = _group_totals(X, groups, weights)
        # Rows of proportions count as at least one observation each.
        observations = np.maximum(totals.sum(), weights.sum())
        pseudo_counts = _PSEUDO_COUNTS_PER_FEATURE * np.count_nonzero(totals.any(axis=0))
        return cls(divide(totals, totals.sum(axis=1, keepdims=True)), pseudo_counts / observations)

    def prepare(self, X: Any, groups: Codes) -> tuple[Any, Floats]:
        lengths = X.sum(axis=1)
        return X * divide(np.array(1.0), lengths)[:, None], lengths

    def null_law(self) -> tuple[Array, Array]:
        return self.group_means, self.group_means

    def smoothed(self, sums: Array, masses: Array) -> tuple[Array, Array]:
        """With a few counts that follow the group's law in every cell, so that no feature is impossible."""
        return sums + self.pseudo_mass * self.group_means[:, None], masses + self.pseudo_mass

    def improve_shared(self, means: Array, sums: Array, masses: Array) -> Array:
        """One round of proportional fitting of a table with no three-way interaction."""
        fitted = means * masses
        for axis in (0, 1):
            fitted *= divide(sums.sum(axis, keepdims=True), fitted.sum(axis, keepdims=True))
        return divide(fitted, fitted.sum(axis=-1, keepdims=True))

    def log_ratio(self, means: Array) -> LogRatio:
        return LogRatio(np.log(divide(means, self.group_means[:, None], 1.0)), np.zeros(means.shape[:2]))


Family = Normal | Multinomial


def group_moments(X: Floats, groups: Codes, weights: Floats) -> tuple[Floats, Floats]:
    """The means ``(group, feature)``, and each feature's variance about them."""
    means = divide(_group_totals(X, groups, weights), np.bincount(groups, weights)[:, None])
    residuals = means.take(groups, axis=0)
    residuals -= X
    return means, weights @ np.square(residuals, out=residuals) / weights.sum()


def _group_totals(X: Any, groups: Codes, weights: Floats) -> Floats:
    totals = csc_array((weights, groups, np.arange(len(groups) + 1))).tocsr() @ X
    return np.asarray(totals.toarray() if issparse(totals) else totals)
