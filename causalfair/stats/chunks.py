"""Sums and maps over the rows, a chunk at a time, so that memory does not grow with rows times terms.

The chunks and their order do not depend on the number of cores, so neither does any result.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import MANY_ROWS, Codes, Floats, all_alike
from causalfair.threads import Item, in_parallel

Rows: TypeAlias = slice | NDArray[Any]
Sums = TypeVar("Sums")

EVERY_ROW = slice(None)
WHOLE = 40_000  # So many rows are one chunk.
CHUNK = 16_000  # Rows of terms that stay in the processor's cache. A power of two would collide there.
VECTOR_CHUNK = 8 * CHUNK  # The same for a few vectors.
MOST_HELD = 8_000_000  # Cells of a matrix that is kept, rather than worked out again.
MOST_THREADS = 8  # More would wait for the interpreter's lock, each holding a chunk.


def is_large(rows: int) -> bool:
    return rows > WHOLE


def fits_in_memory(rows: int, width: int) -> bool:
    return not is_large(rows) or rows * width <= MOST_HELD


def float_type(rows: int) -> Any:
    """Very long vectors are kept in single precision. Their sums are still taken in double."""
    return np.float32 if rows > MANY_ROWS else np.float64


def as_floats(values: Any) -> Floats:
    """In double precision, and still without memory if the values are ``all_alike``."""
    values = np.asarray(values)
    alike = values.strides == (0,) and len(values)
    return all_alike(float(values[0]), len(values)) if alike else values.astype(float, copy=False)


def chunks(rows: int, size: int = CHUNK) -> list[slice]:
    if not is_large(rows):
        return [EVERY_ROW]
    return [slice(start, start + size) for start in range(0, rows, size)]


def total(sums: Callable[[slice], Sums], rows: int, size: int = VECTOR_CHUNK) -> Sums:
    """The sum over all chunks of a number, an array, or nested lists of them."""
    return added(sums, chunks(rows, size))


def added(sums: Callable[[Item], Sums], parts: Sequence[Item]) -> Sums:
    return reduce(_add, in_parallel(sums, parts, MOST_THREADS, nested=True))


def _add(first: Any, second: Any) -> Any:
    if isinstance(first, list | tuple):
        return [_add(*pair) for pair in zip(first, second, strict=True)]
    return first + second


def gathered(values: Callable[[slice], Any], rows: int, size: int = VECTOR_CHUNK, dtype: Any = None) -> Any:
    """An array with the rows on its last axis, from its chunks."""
    if not is_large(rows):
        return np.asarray(values(EVERY_ROW), dtype=dtype or float)
    whole = np.empty((*np.shape(values(slice(1)))[:-1], rows), dtype or float_type(rows))

    def fill(part: slice) -> int:
        whole[..., part] = values(part)
        return 0

    total(fill, rows, size)
    return whole


def held(values: Callable[[Rows], Any], rows: int, width: int) -> Callable[[Rows], Any]:
    """The same function of the rows, worked out only once if its ``width`` vectors are small enough."""
    if not fits_in_memory(rows, width):
        return values
    whole = values(EVERY_ROW)
    return lambda part: whole[..., part]


def weighted_sum(values: NDArray[Any], weights: Floats) -> Any:
    """``values @ weights``, without a copy of either in another precision."""
    return total(lambda rows: values[..., rows] @ weights[rows], len(weights))


def code_sums(codes: Codes, weights: Floats | None, size: int) -> Floats:
    """``numpy.bincount``, likewise."""

    def sums(rows: slice) -> Floats:
        return np.bincount(codes[rows], None if weights is None else weights[rows], size).astype(float)

    return total(sums, len(codes))


def spread(values: NDArray[Any], rows: NDArray[np.bool_]) -> NDArray[Any]:
    """From the rows that this mask keeps to all, with 0 for the rest."""
    if len(values) == len(rows):
        return values
    whole = np.zeros(len(rows), dtype=values.dtype)
    whole[rows] = values
    return whole
