"""Dense or sparse rows, and their products with a table of axes (group, cluster, feature)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import issparse

from causalfair.data.columns import Codes, Floats
from causalfair.models.recommender.blocks import block_layout
from causalfair.stats.arrays import Array

_WIDEST_BLOCK = 256


class DenseRows(NamedTuple):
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


class SparseRows(NamedTuple):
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


Rows = DenseRows | SparseRows


def arrange(values: Any, groups: Codes, weights: Floats) -> tuple[Rows, Codes]:
    """The rows on JAX's device, and where each of the given ones stands among them."""
    if issparse(values):
        cells = values.tocoo()
        sparse = SparseRows(cells.data, cells.row, cells.col, groups, weights)
        return jax.device_put(sparse), np.arange(len(groups))
    layout, block_groups = block_layout(groups, _WIDEST_BLOCK)
    places = np.empty(len(groups) + 1, dtype=int)
    places[layout.ravel()] = np.arange(layout.size)
    rows = DenseRows(
        values.take(layout, axis=0, mode="clip"),
        np.repeat(block_groups, layout.shape[1]),
        np.append(weights, 0.0)[layout.ravel()],
    )
    return jax.device_put(rows), places[:-1]
