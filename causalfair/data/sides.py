"""Splitting the outcome and the sensitive feature into the two sides that are compared."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np

from causalfair.data.columns import MISSING, Categorical, Codes, Column, Continuous, recoded
from causalfair.data.interpretation import ORDER_KEPT
from causalfair.data.labels import find_label, label
from causalfair.data.lookalikes import are_grades, bare, resembles, same_value
from causalfair.data.unknowns import unknown_among
from causalfair.errors import DataError, listing, suggestion
from causalfair.graph.edges import INTERSECTION

NEITHER, ABSENT = 2, 3


@dataclass(frozen=True)
class Sides:
    """The labels pooled into the named side (protected or favourable), into the other, and into neither.

    ``unknown`` are those of ``neither`` that name no group. ``absent`` are listed values that do not occur;
    they stand for a side only when nobody is on it.
    """

    named: tuple[str, ...]
    other: tuple[str, ...]
    neither: tuple[str, ...]
    unknown: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()

    def codes(self, column: Categorical) -> Codes:
        """For each row 0 (named), 1 (other), ``NEITHER`` or ``ABSENT``."""
        side = dict.fromkeys(self.named, 0) | dict.fromkeys(self.other, 1) | {MISSING: ABSENT}
        return recoded(column.codes, [side.get(level, NEITHER) for level in column.levels])


def absences(column: Column, sides: Sides | None) -> list[str]:
    if not (sides and sides.absent):
        return []
    return [f"No row of column {column.name!r} holds the listed {listing(sides.absent)}."]


def blank_words(column: Column, role: str, listed: Sequence[Any]) -> tuple[str, ...]:
    """The labels of an S or Y without sides that stand for a blank, and that the user did not list."""
    if isinstance(column, Continuous):
        return unknown_among(column.marker_labels, groups=role == "protected")
    words = unknown_levels(column, groups=role == "protected")
    places = {find_label(value, words) for value in listed}
    return tuple(word for place, word in enumerate(words) if place not in places)


def holding(column: Column, labels: Sequence[str]) -> np.ndarray:
    if isinstance(column, Continuous):
        return np.isin(["", *column.marker_labels], labels)[column.markers]
    return np.isin(column.levels, labels)[column.codes]


def on_sides(
    column: Column,
    role: str,
    named: tuple[Any, ...],
    other: tuple[Any, ...],
    complete: np.ndarray,
    listed: Sequence[Any],
) -> tuple[Column, Sides | None, Codes]:
    """The column as it is compared, its sides, and each row's status."""
    if isinstance(column, Continuous):
        blanks = (MISSING, *blank_words(column, role, ()))
        if stray := [text for text in column.marker_labels if text not in blanks]:
            raise DataError(
                f"Column {column.name!r} holds {listing(stray)} among numbers. Mend or blank those cells."
            )
        return replace(column, marker_labels=()), None, ABSENT * column.missing()
    if not named:
        blank = holding(column, (MISSING, *blank_words(column, role, listed)))
        return replace(column, unknown_labels=()), None, ABSENT * blank
    sides = split_sides(column, role, named, other)
    if not other:  # A note under the table is no value of the other side.
        occurring = (column if complete.all() else column.take(complete)).without_unused_levels().levels
        sides = replace(sides, other=tuple(filter(set(occurring).__contains__, sides.other)))
    status = sides.codes(column)
    levels = (", ".join(sides.named), ", ".join(sides.other) or f"not {', '.join(sides.named)}")
    codes = status
    if role == "favorable":
        codes, levels = 1 - status, levels[::-1]
    reading = column.reading.replace("categorical, as declared", "categorical").replace(ORDER_KEPT, "")
    return Categorical(column.name, codes, levels, reading, sided=True), sides, status


def split_sides(column: Categorical, role: str, named: Sequence[Any], other: Sequence[Any]) -> Sides:
    """Match the declared values to the column's labels.

    ``role`` is ``favorable``, ``protected``, or ``reference`` when each other value is a group of its own.
    """
    name, labels = column.name, [level for level in column.levels if level != MISSING]
    first, second = _matched(labels, named), _matched(labels, other)
    if both := [level for level in first if level in second]:
        raise DataError(f"{listing(both)} of column {name!r} cannot be both {role} and un{role}.")
    rest = tuple(level for level in labels if level not in first and level not in second)
    blanks = set(unknown_levels(column, groups=role != "favorable"))
    unknown = tuple(level for level in rest if level in blanks)
    known = tuple(level for level in rest if level not in blanks)
    # With another decision among the rows, an empty side is more likely to be misnamed than unused.
    may_be_empty = bool(role == "favorable" and other and (first or second) and not known)
    absent = [
        _absent(name, labels, side, values, rest, may_be_empty)
        for side, values in ((role, named), (f"un{role}", other))
    ]
    for side, listed in ((role, first), (f"un{role}", second)):
        by_bare = {bare(level): level for level in listed}
        _refuse_twins(name, side, ((by_bare[bare(level)], level) for level in rest if bare(level) in by_bare))
    if not other:
        _refuse_abbreviations(name, role, first, known)
    if role == "favorable" and not other and unknown and known:
        raise DataError(
            f"Column {name!r} holds {listing(unknown)}, which could be an unfavourable decision or a "
            f"missing one. List the unfavorable values among {listing(rest)}; rows with others are left out."
        )
    if role == "favorable":
        known, unknown = rest, ()
    others, neither = (second or absent[1], rest) if other else (known, unknown)
    return Sides(first or absent[0], others, neither, unknown, absent[0] + absent[1])


def unknown_levels(column: Categorical, *, groups: bool) -> tuple[str, ...]:
    """The levels of S or Y that stand for a blank. An intersection does when any of its parts does."""
    cells = {level: _parts(column.name, level) for level in column.levels if level != MISSING}
    places = range(column.name.count(INTERSECTION) + 1)
    blanks = [
        set(unknown_among([*{parts[place] for parts in cells.values() if place < len(parts)}], groups=groups))
        for place in places
    ]
    return tuple(
        level
        for level, parts in cells.items()
        if level in column.unknown_labels or any(map(set.__contains__, blanks, parts))
    )


def _parts(name: str, level: str) -> list[str]:
    return level.split(INTERSECTION, name.count(INTERSECTION))


def _partwise(name: str, alike: Callable[[str, str], bool], first: str, second: str) -> bool:
    one, other = _parts(name, first), _parts(name, second)
    return len(one) == len(other) and all(map(alike, one, other))


def _matched(labels: list[str], values: Sequence[Any]) -> tuple[str, ...]:
    places = {find_label(value, labels) for value in values}
    return tuple(level for place, level in enumerate(labels) if place in places)


def _absent(
    name: str, labels: list[str], role: str, values: Sequence[Any], rest: Sequence[str], may_be_empty: bool
) -> tuple[str, ...]:
    """The listed values that do not occur, once it is safe to go on without them."""
    absent = [value for value in values if find_label(value, labels) is None]
    for value in absent:
        near = [level for level in rest if _partwise(name, resembles, label(value), level)]
        if near or (len(absent) == len(values) and not may_be_empty):
            hint = f" Did you mean {near[0]!r}?" if near else suggestion(str(value), labels)
            nobody = " If nobody had it, list each of those as favorable or unfavorable."
            raise DataError(
                f"The {role} value {value!r} does not occur in column {name!r}.{hint} "
                f"The column holds {listing(labels) or 'only missing values'}; choose from those."
                + nobody
                * ("favorable" in role and not hint)
            )
    return tuple(dict.fromkeys(map(label, absent)))


def _refuse_abbreviations(name: str, role: str, listed: Sequence[str], rest: Sequence[str]) -> None:
    """By default the rest are the other side, where a listed value's abbreviation must not land."""
    same = partial(_partwise, name, partial(same_value, grades=are_grades([*listed, *rest])))
    _refuse_twins(name, role, (pair for pair in product(listed, rest) if same(*pair)))
    if role == "reference" and (twins := next((pair for pair in combinations(rest, 2) if same(*pair)), None)):
        raise DataError(
            f"Column {name!r} holds both {twins[0]!r} and {twins[1]!r}, which would count as two groups. "
            "If they mean the same, spell them alike in the data; if not, give one a clearer name."
        )


def _refuse_twins(name: str, role: str, pairs: Iterable[tuple[str, str]]) -> None:
    for twin, level in pairs:
        apart = "give one a clearer name" if role == "reference" else "list the values of both sides"
        raise DataError(
            f"Column {name!r} holds both {twin!r} and {level!r}, and only {twin!r} is listed as {role}. "
            f"If they mean the same, list both as {role}; if not, {apart}."
        )
