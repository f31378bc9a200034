"""The rows in blocks that stay in the processor's cache, sorted by their known group.

The laws see the rows, dense or sparse, only through products with tables of axes (group, cluster, feature).
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array, issparse

from causalfair.data.columns import Codes, Floats
from causalfair.models.clustering.families import Family
from causalfair.threads import in_parallel

Answer = TypeVar("Answer")
_DENSE_CELLS, _SPARSE_CELLS = 1 << 17, 1 << 19
_CELLS_PER_THREAD = 1 << 20
_SMALL_GROUP = 1 << 9  # Groups of fewer cells, on average, share sparse blocks.


class Block(NamedTuple):
    """Some of the sorted ``rows``: ``sizes`` from each of the ``groups``, each in its own columns."""

    values: Any
    weights: Floats
    rows: slice
    groups: slice
    sizes: Codes

    def project(self, slopes: Floats, intercepts: Floats) -> Floats:
        """The linear functions ``(cluster, row)``, from the tables of the block's own groups."""
        products: Floats = np.ascontiguousarray(
            slopes.swapaxes(0, 1).reshape(slopes.shape[1], -1) @ self.values.T
        )
        products += np.repeat(intercepts.T, self.sizes, axis=1)
        return products

    def total(self, factors: Floats) -> Floats:
        """The table of the rows' sums, each row taken ``factors[cluster, row]`` times."""
        return np.asarray(factors @ self.values).reshape(len(factors), len(self.sizes), -1).swapaxes(0, 1)


class Rows(NamedTuple):
    """The given rows in this ``order``, with their groups, and weights that sum to 1 unless all are 0."""

    blocks: list[Block]
    order: Codes
    groups: Codes
    weights: Floats

    def map(self, work: Callable[[Block], Answer]) -> Iterator[Answer]:
        cells = sum(block.values.size for block in self.blocks)
        return in_parallel(work, self.blocks, most=cells // _CELLS_PER_THREAD)


def arrange(X: Any, groups: Codes, weights: Floats, family: Family, n_clusters: int) -> Rows:
    order = np.argsort(groups.astype(np.min_scalar_type(groups.max())), kind="stable")
    groups, weights, (rows, features) = groups[order], weights[order], X.shape
    changes = np.flatnonzero(np.diff(groups)) + 1
    sparse = issparse(X) or X.size < _SMALL_GROUP * len(changes)
    cells = max(_SPARSE_CELLS, 4 * features) if sparse else _DENSE_CELLS
    cuts = np.arange(0, rows, max(cells // (X.size // rows + n_clusters), 4 * n_clusters))
    blocks = []
    for part in (slice(*ends) for ends in pairwise([*(cuts if sparse else np.union1d(cuts, changes)), rows])):
        values, lengths = family.prepare(X[order[part]], groups[part])
        weights[part] *= lengths
        first, last = groups[part][[0, -1]]
        own = groups[part] - first
        if sparse:
            values = csr_array(values)
            columns = values.indices + np.repeat(own * features, np.diff(values.indptr))
            values = csr_array((values.data, columns, values.indptr), (len(own), (own[-1] + 1) * features))
        blocks.append(Block(values, weights[part], part, slice(first, last + 1), np.bincount(own)))
    weights /= weights.sum() or 1  # The blocks hold views of it.
    return Rows(blocks, order, groups, weights)
