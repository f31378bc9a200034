"""Encoded columns, and the joint codes of several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalfair.data.dates import Calendar
from causalfair.data.labels import label

Codes: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.float64]
MISSING = "(missing)"
MANY_ROWS = 500_000  # Past this, memory counts for more than speed.
_ROWS_GLANCED = 2_000
# The order of a short column's values, their range, and whether every rank in that range occurs.
_RANKS: "WeakKeyDictionary[Continuous, tuple[Codes, int, bool]]" = WeakKeyDictionary()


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
        if used.all():
            return self
        levels = tuple(level for level, occurs in zip(self.levels, used, strict=True) if occurs)
        return replace(self, codes=recoded(self.codes, np.cumsum(used) - 1), levels=levels)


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
        taken = replace(self, values=self.values[rows], markers=take_rows(self.markers, rows))
        if (known := _RANKS.get(self)) and taken.values.ndim == 1 and len(taken.values) <= MANY_ROWS:
            _RANKS[taken] = known[0][rows], known[1], False
        return taken

    def missing(self) -> NDArray[np.bool_]:
        return np.isnan(self.values)

    def unknown(self) -> NDArray[np.bool_]:
        """The rows that hold a blank, or text in place of a number."""
        return self.missing()


Column: TypeAlias = Categorical | Continuous


def all_alike(value: float, rows: int) -> NDArray[Any]:
    """A read-only array of one value, which takes no memory."""
    return np.broadcast_to(value, (rows,))


def take_rows(array: NDArray[Any], rows: Any) -> NDArray[Any]:
    """``array[rows]``, which still takes no memory if the array is ``all_alike``."""
    if array.strides != (0,) or not len(array):
        return np.asarray(array[rows])
    return np.broadcast_to(array[0], np.broadcast_to(False, array.shape)[rows].shape)


def code_type(rows: int) -> type[np.signedinteger[Any]]:
    """NumPy counts and indexes fastest with ``intp``, but 32 bits take half the memory."""
    return np.int32 if rows > MANY_ROWS else np.intp


def recoded(codes: Codes, new: Any) -> Codes:
    return np.asarray(new, dtype=code_type(len(codes)))[codes]


def spaced(length: int, rows: int = _ROWS_GLANCED) -> slice:
    """At most so many rows, evenly spaced."""
    return slice(None, None, length // rows + 1)


def is_sided(column: Column) -> bool:
    return isinstance(column, Categorical) and column.sided


def as_amount(column: Column) -> Continuous | None:
    """The column as numbers, if it holds them."""
    if isinstance(column, Continuous):
        return column
    return column.as_numbers() if column.ordered else None


def as_codes(column: Column) -> Categorical:
    """A level for each value, and no order among them."""
    if isinstance(column, Categorical):
        return replace(column, ordered=False)
    numbers = (MISSING if np.isnan(value) else label(value) for value in np.unique(column.values))
    levels, words = (*numbers, *column.marker_labels), column.marker_labels
    return Categorical(
        column.name, distinct_codes(column)[0], levels, unknown_labels=words
    ).without_unused_levels()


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
    if (known := _RANKS.get(column)) is None:
        ranks, count = value_ranks(column.values)
    else:
        ranks, count = known[:2] if known[2] else _compact(*known[:2])
    if len(ranks) <= MANY_ROWS:
        _RANKS[column] = ranks, count, True
    return np.add(ranks, column.markers, dtype=np.intp), count + len(column.marker_labels)


def joint_codes(columns: Sequence[Column | tuple[Codes, int]], rows: int) -> tuple[Codes, Codes]:
    """Each row's rank among the combinations that occur, and one row of each combination.

    A column may be given as codes and their range. Given as itself, it is sorted only where the columns
    before it leave ties.
    """
    key: Codes = np.zeros(rows, dtype=np.int64)
    span = 1
    for place, column in enumerate(columns):
        costly = isinstance(column, Continuous) and MANY_ROWS < rows <= span
        if costly or span * _most_codes(column) >= 2**62:
            key, span = _compact(key, span)
            if 8 * (rows - span) < rows:
                key, span = _with_ties_broken(key, span, columns[place:])
                break
        codes, size = column if isinstance(column, tuple) else distinct_codes(column)
        key = key.astype(np.int64, copy=False)
        key *= size
        key += codes
        span *= int(size)
        del codes
    else:
        key, span = _compact(key, span)
    example = np.empty(span, dtype=np.intp)
    example[key] = np.arange(rows, dtype=code_type(rows))
    return key.astype(np.intp, copy=False), example


def _most_codes(column: Column | tuple[Codes, int]) -> int:
    if isinstance(column, Continuous):
        known = _RANKS.get(column)
        return (known[1] if known else len(column.values)) + len(column.marker_labels)
    return len(column.levels) if isinstance(column, Categorical) else int(column[1])


def _with_ties_broken(
    key: Codes, span: int, columns: Sequence[Column | tuple[Codes, int]]
) -> tuple[Codes, int]:
    """Ranks refined by further columns, of which only the tied rows are read."""
    if span == len(key):
        return key, span
    tied = np.flatnonzero((np.bincount(key) > 1)[key])
    rest = [(each[0][tied], each[1]) if isinstance(each, tuple) else each.take(tied) for each in columns]
    finer, example = joint_codes([(key[tied], span), *rest], len(tied))
    coarser = key[tied[example]]
    parts = np.maximum(np.bincount(coarser, minlength=span), 1)
    key = recoded(key, np.cumsum(parts) - parts)
    key[tied] += finer - np.searchsorted(coarser, coarser)[finer]
    return key, int(parts.sum())


def _compact(key: Codes, span: int) -> tuple[Codes, int]:
    if span > 4 * len(key) + _ROWS_GLANCED:
        return value_ranks(key)
    occurs, kind = np.zeros(span, dtype=bool), code_type(len(key))
    occurs[key] = True
    count, ranks = int(np.count_nonzero(occurs)), np.empty(span, dtype=kind)
    ranks[occurs] = np.arange(count, dtype=kind)
    return ranks[key], count


def value_ranks(values: Floats | Codes) -> tuple[Codes, int]:
    """Each value's place among the distinct ones, with NaN last, and their number."""
    if len(values) <= _ROWS_GLANCED:
        distinct, ranks = np.unique(values, return_inverse=True)
        return ranks, len(distinct)
    glance = values[spaced(len(values))]
    if len(pd.unique(glance)) < 0.9 * len(glance):  # Hashing beats sorting where values repeat.
        ranks, distinct = pd.factorize(values)
        blank = bool(ranks.min() < 0)
        return recoded(ranks, np.append(distinct.argsort().argsort(), len(distinct))), len(distinct) + blank
    order = values.argsort()
    steps = _steps(values[order])
    ranks = np.empty(len(values), dtype=code_type(len(values)))
    ranks[order] = np.cumsum(steps, dtype=ranks.dtype)
    return ranks, int(np.count_nonzero(steps)) + 1


def count_distinct(values: Floats) -> int:
    """The number of distinct values other than NaN."""
    ordered = np.sort(values)
    return int(np.count_nonzero(_steps(ordered)) + 1 - np.isnan(ordered[-1])) if len(values) else 0


def _steps(ordered: Floats | Codes) -> NDArray[np.bool_]:
    """Where sorted values differ from the one before. All NaNs are alike."""
    return np.append(False, (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1]))


def are_whole(values: Floats) -> bool:
    """Whether all but NaN are whole numbers. A few rows settle it for most columns."""
    return not any((np.floor(part) < part).any() for part in (values[spaced(len(values))], values))
