"""Shapes for JAX, which compiles once for each shape and cannot take ragged groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Codes


def rounded_up(size: int, steps: int = 1) -> int:
    """One of so many sizes in each doubling, so that folds of nearly one size share a compilation."""
    step = max((1 << size.bit_length()) // (2 * steps), 64)
    return max(size + -size % step, 64)


def padded(array: NDArray[Any], fill: int = 0, steps: int = 1) -> NDArray[Any]:
    """The array with its first axis rounded up."""
    spare = rounded_up(len(array), steps) - len(array)
    return np.pad(array, [(0, spare)] + [(0, 0)] * (array.ndim - 1), constant_values=fill)


def block_layout(groups: Codes, widest: int) -> tuple[Codes, Codes]:
    """Groups of unequal size as blocks of equal size, so that a sum over each group is one batched product.

    Gives the rows ``(block, slot)`` in each block, and each block's group. An empty slot holds
    ``len(groups)``. Blocks are no wider than the mean group, so at most half are empty.
    """
    sizes = np.bincount(groups)
    width = min(widest, 2 ** int(np.log2(len(groups) / len(sizes))))
    blocks = -(-sizes // width)
    padding = blocks * width - sizes
    order = np.argsort(groups.astype(np.min_scalar_type(len(sizes))), kind="stable")
    rows = np.full(blocks.sum() * width, len(groups))
    rows[np.arange(len(groups)) + np.repeat(np.cumsum(padding) - padding, sizes)] = order
    return rows.reshape(-1, width), np.repeat(np.arange(len(sizes)), blocks)
