"""The normal equations of a regression, summed over chunks of rows so that no whole matrix is held."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from causalfair.data.columns import Codes, Column, Floats, as_amount, spaced

CHUNK_ROWS = 2**13
SAMPLE_ROWS = 2**14
_DAMPING = 1e-12  # Of each term's sum of squares: it covers the rounding among collinear terms.
_DENSE = 0.1  # The share of entries past which dense products are faster.


def chunks(kept: NDArray[np.bool_]) -> Iterator[Codes]:
    """The places of the rows that this mask keeps, some at a time."""
    for start in range(0, len(kept), CHUNK_ROWS):
        if len(rows := np.flatnonzero(kept[start : start + CHUNK_ROWS])):
            yield start + rows


def sample_of(kept: NDArray[np.bool_]) -> Codes:
    """The places of at most ``SAMPLE_ROWS`` of them, evenly spaced."""
    rows = np.flatnonzero(kept)
    return rows[spaced(len(rows), SAMPLE_ROWS)].copy()


def as_read(column: Column, rows: Codes) -> Column:
    """Some rows of a column, as numbers if it holds them."""
    return as_amount(own := column.take(rows)) or own


def side_by_side(blocks: Sequence[Any]) -> Any:
    """Sparse blocks (row, term) as one matrix, which is dense if that is faster."""
    if sum(block.nnz for block in blocks) > _DENSE * sum(np.prod(block.shape) for block in blocks):
        return np.hstack([block.toarray() for block in blocks])
    return sparse.hstack(blocks, format="csr")


def inverted(products: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """The inverse of a Gram matrix with a ridge, and the share of each coefficient that the ridge sets."""
    ridge = precision + _DAMPING * np.diag(products)
    inverse = np.linalg.inv(products + np.diag(ridge)).astype(float)
    return inverse, ridge * np.diag(inverse)
