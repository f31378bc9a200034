"""The laws of the features given the known group and the cluster: normal, or multinomial for counts.

Each is fitted twice. The free model gives every cell (group, cluster) its own law. The shared model gives a
cluster one effect in all groups, which keeps its meaning the same from group to group. The laws see the
rows, dense or sparse, only through products with a table of axes (group, cluster, feature).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array, issparse

from causalfair.data.columns import Codes, Floats
from causalfair.models.padding import block_layout
from causalfair.stats.arrays import Array, divide

_WIDEST_BLOCK = 256
_PSEUDO_COUNTS_PER_FEATURE = 0.1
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
            variances = variances * np.average(excess**2, axis=0, weights=weights).clip(*_KURTOSIS_LESS_ONE)
        else:
            variances = varies * divide((variances * varies).sum(), varies.sum())
        return cls(means, varies * divide(np.array(1.0), np.sqrt(variances)))

    def prepare(self, X: Floats, groups: Codes) -> tuple[Floats, Floats]:
        """The rows as the laws see them, and how much each counts."""
        return (X - self.group_means[groups]) * self.scales, np.ones(len(X))

    def null_law(self) -> tuple[Array, Array]:
        """The mean and variance ``(group, feature)`` of a prepared row, before any clustering."""
        return np.zeros(self.group_means.shape), np.ones(self.group_means.shape)

    def smoothed(self, sums: Array, masses: Array) -> tuple[Array, Array]:
        return sums, masses

    def improve_shared(self, means: Array, sums: Array, masses: Array) -> Array:
        """One round of backfitting a group effect plus a cluster effect."""
        for axis in (0, 1):
            means += divide((sums - masses * means).sum(axis, keepdims=True), masses.sum(axis, keepdims=True))
        return means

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
        return LogRatio(jnp.log(divide(means, self.group_means[:, None], 1.0)), jnp.zeros(means.shape[:2]))


Family = Normal | Multinomial


def group_moments(X: Floats, groups: Codes, weights: Floats) -> tuple[Floats, Floats]:
    """The means ``(group, feature)``, and each feature's variance about them."""
    means = divide(_group_totals(X, groups, weights), np.bincount(groups, weights)[:, None])
    return means, np.average((X - means[groups]) ** 2, axis=0, weights=weights)


def _group_totals(X: Any, groups: Codes, weights: Floats) -> Floats:
    totals = csr_array((weights, (groups, np.arange(len(groups))))) @ X
    return np.asarray(totals.toarray() if issparse(totals) else totals)


class DenseMatrix(NamedTuple):
    """``values[block, slot, feature]``, with one known group in each block. An empty slot has no weight."""

    values: Array
    groups: Array
    weights: Array

    def project(self, table: Array) -> Array:
        """The product ``(row, cluster)`` of each row with its group's vectors."""
        vectors = table[self.groups[:: self.values.shape[1]]]
        return jnp.einsum("bsf,bcf->bsc", self.values, vectors).reshape(len(self.groups), -1)

    def total(self, memberships: Array, shape: tuple[int, ...]) -> Array:
        """The table of the rows' sums, each row taken by its weight and its membership."""
        blocks, width, _ = self.values.shape
        weights = (self.weights[:, None] * memberships).reshape(blocks, width, -1)
        return jax.ops.segment_sum(
            jnp.einsum("bsc,bsf->bcf", weights, self.values), self.groups[::width], shape[0]
        )


class SparseMatrix(NamedTuple):
    """The cells that are not zero, with the same products."""

    values: Array
    rows: Array
    features: Array
    groups: Array
    weights: Array

    def project(self, table: Array) -> Array:
        vectors = table.swapaxes(1, 2)[self.groups[self.rows], self.features]
        return jax.ops.segment_sum(self.values[:, None] * vectors, self.rows, len(self.groups))

    def total(self, memberships: Array, shape: tuple[int, ...]) -> Array:
        parts = self.values[:, None] * (self.weights[:, None] * memberships)[self.rows]
        empty = jnp.zeros((shape[0], shape[2], memberships.shape[1]))
        return empty.at[self.groups[self.rows], self.features].add(parts).swapaxes(1, 2)


Matrix = DenseMatrix | SparseMatrix


def arrange(values: Any, groups: Codes, weights: Floats) -> tuple[Matrix, Codes]:
    """The rows on JAX's device, and where each of the given ones stands among them."""
    if issparse(values):
        cells = values.tocoo()
        sparse = SparseMatrix(cells.data, cells.row, cells.col, groups, weights)
        return jax.device_put(sparse), np.arange(len(groups))
    layout, block_groups = block_layout(groups, _WIDEST_BLOCK)
    places = np.empty(len(groups) + 1, dtype=int)
    places[layout.ravel()] = np.arange(layout.size)
    rows = DenseMatrix(
        values.take(layout, axis=0, mode="clip"),
        np.repeat(block_groups, layout.shape[1]),
        np.append(weights, 0.0)[layout.ravel()],
    )
    return jax.device_put(rows), places[:-1]
