"""Rounding shapes up, so that folds of nearly one size share one compilation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def rounded_up(size: int, least: int = 64) -> int:
    return max(least, 1 << (size - 1).bit_length())


def padded(array: NDArray[Any]) -> NDArray[Any]:
    """The array with zeros added along its first axis."""
    return np.pad(array, [(0, rounded_up(len(array)) - len(array))] + [(0, 0)] * (array.ndim - 1))
