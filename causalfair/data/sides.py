"""Splitting the outcome and the sensitive feature into the two sides that are compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalfair.data.columns import MISSING, Categorical, Codes
from causalfair.data.labels import find_label
from causalfair.errors import DataError, listing, suggestion

NEITHER, ABSENT = 2, 3
_STRAY_PUNCTUATION = ".,;:'\" "
_PERHAPS_MISSING = frozenset({"na", "n/a", "#n/a", "nan", "null", "<na>"})


@dataclass(frozen=True)
class Sides:
    """The labels pooled into the named side (protected or favourable), into the other, and into neither."""

    named: tuple[str, ...]
    other: tuple[str, ...]
    neither: tuple[str, ...]

    def codes(self, column: Categorical) -> Codes:
        """For each row 0 (named), 1 (other), ``NEITHER`` or ``ABSENT``."""
        side = dict.fromkeys(self.named, 0) | dict.fromkeys(self.other, 1) | {MISSING: ABSENT}
        return np.array([side.get(level, NEITHER) for level in column.levels])[column.codes]


def split_sides(column: Categorical, role: str, named: Sequence[Any], other: Sequence[Any]) -> Sides:
    """Match the declared values to the column's labels. ``role`` is ``protected`` or ``favorable``."""
    labels = [level for level in column.levels if level != MISSING]
    first = _matched(column.name, labels, role, named)
    second = _matched(column.name, labels, f"un{role}", other)
    if both := [level for level in first if level in second]:
        raise DataError(f"{listing(both)} of column {column.name!r} cannot be both {role} and un{role}.")
    rest = tuple(level for level in labels if level not in first and level not in second)
    for side, listed in ((role, first), (f"un{role}", second)):
        _refuse_lookalikes(column.name, side, listed, rest)
    if second:
        return Sides(first, second, rest)
    unknown = [level for level in rest if level.casefold() in _PERHAPS_MISSING]
    if role == "favorable" and unknown and len(rest) > len(unknown):
        raise DataError(
            f"Column {column.name!r} holds {listing(unknown)}, which could be an unfavourable decision or a "
            f"missing one. List the unfavorable values among {listing(rest)}; rows with others are left out."
        )
    return Sides(first, rest, ())


def _matched(name: str, labels: list[str], role: str, values: Sequence[Any]) -> tuple[str, ...]:
    places = [find_label(value, labels) for value in values]
    for value, place in zip(values, places, strict=True):
        if place is None:
            raise DataError(
                f"The {role} value {value!r} does not occur in column "
                f"{name!r}.{suggestion(str(value), labels)} "
                f"The column holds {listing(labels) or 'only missing values'}; choose from those."
            )
    return tuple(level for place, level in enumerate(labels) if place in places)


def _refuse_lookalikes(name: str, role: str, listed: tuple[str, ...], rest: tuple[str, ...]) -> None:
    def bare(level: str) -> str:
        return level.rstrip(_STRAY_PUNCTUATION).lstrip("'\"").replace(" ", "").casefold()

    by_bare = {bare(level): level for level in listed}
    for level in rest:
        if twin := by_bare.get(bare(level)):
            raise DataError(
                f"Column {name!r} holds both {twin!r} and {level!r}, and only {twin!r} is listed as {role}. "
                f"If they mean the same, list both as {role}; if not, list the values of both sides."
            )
