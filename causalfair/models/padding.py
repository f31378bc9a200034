"""Shapes for JAX, which compiles once for each shape."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def rounded_up(size: int, steps: int = 1) -> int:
    """One of so many sizes in each doubling, so that folds of nearly one size share a compilation."""
    step = max((1 << size.bit_length()) // (2 * steps), 64)
    return max(size + -size % step, 64)


def padded(array: NDArray[Any], fill: int = 0, steps: int = 1) -> NDArray[Any]:
    """The array with its first axis rounded up."""
    spare = rounded_up(len(array), steps) - len(array)
    return np.pad(array, [(0, spare)] + [(0, 0)] * (array.ndim - 1), constant_values=fill)
