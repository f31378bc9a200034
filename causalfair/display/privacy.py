"""The one rule for which figures may be shown. Head counts and verdicts always may."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from causalfair.arguments import check_count

MIN_CELL = 5


def check_min_cell(min_cell: Any) -> int:
    return check_count("min_cell", min_cell, least=0)


def too_few(people: ArrayLike, min_cell: int) -> NDArray[np.bool_]:
    """The cells whose rate or mean would describe fewer than ``min_cell`` people. An empty one has none."""
    counts = np.asarray(people)
    return np.asarray((counts > 0) & (counts < min_cell))


def any_too_few(people: ArrayLike, min_cell: int) -> bool:
    """Whether a figure made from these cells, such as the gap between two, must be withheld."""
    return bool(too_few(people, min_cell).any())


def why_withheld(figures: str, min_cell: int) -> str:
    return (
        f"{figures} are withheld for privacy: they would describe fewer than {min_cell} people, "
        "directly or by subtraction."
    )


def withheld(people: ArrayLike, min_cell: int, unlisted: ArrayLike = False) -> NDArray[np.bool_]:
    """The cells not to show, among those that add up to a total that is shown.

    The total less the cells shown gives the rest, so where the rest are too few, the smallest other cell
    joins them. ``unlisted`` marks cells that are left out in any case. The cells run along the first axis,
    and each column of a table has a total of its own.
    """
    counts = np.asarray(people)
    hidden: NDArray[np.bool_] = too_few(counts, min_cell) | (np.asarray(unlisted) & (counts > 0))
    if not len(counts):
        return hidden
    candidates = np.where(hidden | (counts == 0), np.inf, counts)
    smallest = np.indices(counts.shape)[0] == candidates.argmin(axis=0)
    exposed = too_few((counts * hidden).sum(axis=0), min_cell)
    return np.asarray(hidden | (smallest & exposed & (counts > 0)))
