"""Encoded columns, and the joint codes of several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from causalfair.data.dates import Calendar

Codes: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.float64]
MISSING = "(missing)"


@dataclass(frozen=True, eq=False)
class Categorical:
    """Row ``i`` holds ``levels[codes[i]]``. A missing value is the level ``MISSING``.

    A ``sided`` column has two levels in a fixed order: protected then unprotected, or
    unfavourable then favourable. Levels that are numbers or bins are in rising order. An ``ordered`` column
    holds undeclared whole numbers, which may be a quantity or codes. ``unknown_labels`` are the levels
    besides ``MISSING`` that say only that the value is not known. Bins of dates have a ``calendar``.
    """

    name: str
    codes: Codes
    levels: tuple[str, ...]
    reading: str = "categorical"
    sided: bool = False
    ordered: bool = False
    unknown_labels: tuple[str, ...] = ()
    calendar: Calendar | None = None

    def take(self, rows: Any) -> Self:
        return replace(self, codes=self.codes[rows])

    def missing(self) -> NDArray[np.bool_]:
        return np.array([level == MISSING for level in self.levels], dtype=bool)[self.codes]

    def unknown(self) -> NDArray[np.bool_]:
        """The rows whose value is not known. They are not alike, though they share a level."""
        return np.isin(self.levels, (MISSING, *self.unknown_labels))[self.codes]

    def as_numbers(self) -> "Continuous":
        """An ordered column as a quantity."""
        words = [level for level in self.levels if level in (MISSING, *self.unknown_labels)]
        numbers = np.array([np.nan if level in words else float(level) for level in self.levels])
        markers = np.array([words.index(level) + 1 if level in words else 0 for level in self.levels])
        return Continuous(
            self.name, numbers[self.codes], markers[self.codes], tuple(words), self.reading, may_be_codes=True
        )

    def without_unused_levels(self) -> Self:
        used = np.bincount(self.codes, minlength=len(self.levels)) > 0
        levels = tuple(level for level, occurs in zip(self.levels, used, strict=True) if occurs)
        return replace(self, codes=(np.cumsum(used) - 1)[self.codes], levels=levels)


@dataclass(frozen=True, eq=False)
class Continuous:
    """Numbers, with NaN where a row holds none.

    ``markers`` says what stands there: 0 for a number, else one more than its place in ``marker_labels``.
    ``may_be_codes`` marks undeclared whole numbers that repeat, which could name places or jobs, and dates
    that many share. With a ``calendar`` the numbers are days.
    """

    name: str
    values: Floats
    markers: Codes
    marker_labels: tuple[str, ...] = ()
    reading: str = "continuous"
    may_be_codes: bool = False
    calendar: Calendar | None = None

    def take(self, rows: Any) -> Self:
        return replace(self, values=self.values[rows], markers=self.markers[rows])

    def missing(self) -> NDArray[np.bool_]:
        return np.isnan(self.values)

    def unknown(self) -> NDArray[np.bool_]:
        """The rows that hold a blank, or text in place of a number."""
        return self.missing()


Column: TypeAlias = Categorical | Continuous


def is_sided(column: Column) -> bool:
    return isinstance(column, Categorical) and column.sided


def as_amount(column: Column) -> Continuous | None:
    """The column as numbers, if it holds them."""
    if isinstance(column, Continuous):
        return column
    return column.as_numbers() if column.ordered else None


def any_unknown(columns: Sequence[Column], rows: int) -> NDArray[np.bool_]:
    """The rows that cannot be matched with anyone on these columns."""
    unknown = np.zeros(rows, dtype=bool)
    for column in columns:
        unknown |= column.unknown()
    return unknown


def distinct_codes(column: Column) -> tuple[Codes, int]:
    """Codes that are equal where the column's rows are, in the column's order, and their range."""
    if isinstance(column, Categorical):
        return column.codes, len(column.levels)
    numbers, codes = np.unique(column.values, return_inverse=True)
    return codes + column.markers, len(numbers) + len(column.marker_labels)


def joint_codes(columns: Sequence[tuple[Codes, int]], rows: int) -> tuple[Codes, Codes]:
    """Each row's rank among the combinations that occur, and one row of each combination."""
    key = np.zeros(rows, dtype=np.int64)
    span = 1
    for codes, size in columns:
        if span * size >= 2**62:
            key, span = _compact(key, span)
        key *= size
        key += codes
        span *= size
    key, span = _compact(key, span)
    example = np.empty(span, dtype=np.intp)
    example[key] = np.arange(rows)
    return key, example


def _compact(key: NDArray[np.int64], span: int) -> tuple[NDArray[np.int64], int]:
    if span <= 4 * len(key):
        occurs = np.zeros(span, dtype=bool)
        occurs[key] = True
        return (np.cumsum(occurs) - 1)[key], int(occurs.sum())
    distinct, compact = np.unique(key, return_inverse=True)
    return compact, len(distinct)
