"""Columns as a source holds them: distinct values with codes, or counts and weights."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes, Floats, code_type, joint_codes, spaced
from causalfair.data.engines import refuse_many_rows
from causalfair.data.labels import folded, label
from causalfair.data.numerals import shown_numbers
from causalfair.errors import DataError, listing
from causalfair.limits import MAX_TOTAL_COUNT, refuse_past

CHUNK_ROWS = 1 << 16  # Small enough to stay in the processor's cache.
MOST_INTEGER_LEVELS = 20
FEW_SINGLES = 1_000  # With fewer values, single precision is read as it prints: 0.1, not 0.10000000149.
_RULES = {
    "counts": "A count is a whole number of people, 0 or more: not negative, fractional or missing. "
    "For sampling weights, use Sample(data, weights=) or --weights.",
    "weights": "A weight is a number, 0 or more: not negative or missing.",
}


@dataclass(frozen=True, eq=False)
class RawColumn:
    """Row ``i`` holds ``values[codes[i]]``; the code ``len(values)`` is missing.

    ``typed`` is what a frame's own type says of the column. A file of text says nothing.
    """

    codes: Codes
    values: "pd.Index[Any]"
    typed: Literal["category", "text"] | None = None


@dataclass(frozen=True, eq=False)
class Measurements:
    """Numbers too varied to be levels, with NaN where missing. They get codes only if these are asked for."""

    numbers: Floats
    typed: None = None

    @cached_property
    def coded(self) -> RawColumn:
        return missing_last(factorize_cells(pd.Series(self.numbers, copy=False), True))

    @property
    def codes(self) -> Codes:
        return self.coded.codes

    @property
    def values(self) -> "pd.Index[Any]":
        return self.coded.values


Raw: TypeAlias = RawColumn | Measurements


def holds_measurements(cells: "pd.Series[Any]") -> bool:
    """Whether these are varied numbers, all finite and exact as floats."""
    if cells.dtype.kind not in "iuf" or isinstance(cells.dtype, pd.CategoricalDtype | pd.SparseDtype):
        return False
    glance = pd.unique(cells.array[spaced(len(cells), 4 * FEW_SINGLES)].to_numpy(float, na_value=np.nan))
    least = FEW_SINGLES if cells.dtype == np.float32 else MOST_INTEGER_LEVELS
    return bool(np.count_nonzero(~np.isnan(glance)) > least and -(2**53) < cells.min() <= cells.max() < 2**53)


def measurements(cells: "pd.Series[Any]") -> Measurements:
    # Adding zero copies the caller's numbers, and makes -0.0 and 0.0 one.
    return Measurements(cells.to_numpy(float, na_value=np.nan) + 0.0)


def read_amounts(cells: "pd.Series[Any]", role: str) -> Floats:
    """A column of counts or of weights."""
    plain = cells if cells.dtype.kind in "iuf" else pd.to_numeric(cells.astype(object), errors="coerce")
    numbers = plain.to_numpy(float, copy=True, na_value=np.nan)
    unread = np.flatnonzero(np.isnan(numbers))
    texts = zip(unread.tolist(), map(label, cells.iloc[unread]), strict=True)
    shown = shown_numbers({place: text for place, text in texts if "%" not in text}, commas_group=True)
    numbers[list(shown)] = list(shown.values())
    good = (numbers >= 0) & (numbers < 2**53) & (role == "weights" or numbers == np.floor(numbers))
    if not good.all():
        raise DataError(
            f"Column {cells.name!r} holds the {role}, but has "
            f"{listing(cells[~good].drop_duplicates().tolist(), 5)}. {_RULES[role]}"
        )
    return numbers


def read_counts(cells: "pd.Series[Any]") -> Codes:
    numbers = read_amounts(cells, "counts")
    if not numbers.any():
        raise DataError(f"The data are empty: every count in column {cells.name!r} is 0.")
    refuse_past(
        MAX_TOTAL_COUNT, int(numbers.sum()), "people", f"Check that column {cells.name!r} holds counts."
    )
    return numbers.astype(np.int64)


def factorize_cells(cells: "pd.Series[Any]", typed: bool) -> RawColumn:
    """Codes as pandas gives them, with -1 for missing."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return RawColumn(cells.array.codes, cells.dtype.categories, "category")
    if isinstance(cells.array, pd.arrays.ArrowStringArray):
        # pandas would widen the codes to 64 bits, which costs a seventh of a large test.
        encoded = cells.array.__arrow_array__().dictionary_encode().combine_chunks()
        labels = pd.Index(encoded.dictionary, dtype=cells.dtype)
        return RawColumn(encoded.indices.fill_null(-1).to_numpy(), labels, "text" if typed else None)
    try:
        codes, values = pd.factorize(cells)
    except TypeError as error:
        raise DataError(
            f"Column {cells.name!r} holds lists or other containers. Give one value a cell."
        ) from error
    return RawColumn(codes, values, "text" if typed and values.inferred_type == "string" else None)


def missing_last(column: RawColumn) -> RawColumn:
    codes = column.codes.astype(code_type(len(column.codes)))
    codes[codes < 0] = len(column.values)
    return replace(column, codes=codes)


def label_codes(column: Raw, blanks: Any = ()) -> Codes:
    """Codes in the labels' order, equal where they are. A blank is -1, as are the codes ``blanks``."""
    values = column.values
    if values.dtype.kind not in "iuf":
        values = pd.Index([folded(value) or None for value in values], dtype=object)
    ranks = np.append(pd.factorize(values, sort=True)[0], -1)
    ranks[list(blanks)] = -1
    return ranks.take(column.codes)


def count_equal_rows(
    columns: list[RawColumn], weights: "Codes | None", moments: list[Floats]
) -> tuple[list[RawColumn], Codes, list[Floats]]:
    """The distinct rows, their people, and each of the moments averaged over those people."""
    sizes = [len(column.values) + 1 for column in columns]
    rows = len(columns[0].codes)
    if math.prod(sizes) < 2**15 and not moments:
        totals = _tabulate([column.codes for column in columns], sizes, weights)
        cells = np.flatnonzero(totals)
        codes: list[Codes] = [shifted - 1 for shifted in np.unravel_index(cells, sizes)]
    else:
        shifted = [
            (np.add(column.codes, 1, dtype=code_type(rows)), size)
            for column, size in zip(columns, sizes, strict=True)
        ]
        key, example = joint_codes(shifted, rows)
        refuse_many_rows(len(example), len(columns))
        totals = np.bincount(key, weights).astype(np.int64)
        cells = np.flatnonzero(totals)
        codes = [column.codes[example[cells]] for column in columns]
        people = 1 if weights is None else weights
        moments = [np.bincount(key, people * moment)[cells] / totals[cells] for moment in moments]
    return (
        [replace(column, codes=part) for column, part in zip(columns, codes, strict=True)],
        totals[cells],
        moments,
    )


def _tabulate(columns: list[Codes], sizes: list[int], weights: "Codes | None") -> Codes:
    totals = np.zeros(math.prod(sizes), dtype=np.int64)
    for start in range(0, len(columns[0]), CHUNK_ROWS):
        chunk = slice(start, start + CHUNK_ROWS)
        key = np.zeros(len(columns[0][chunk]), dtype=np.int16)
        for codes, size in zip(columns, sizes, strict=True):
            key *= size
            key += codes[chunk]
            key += 1
        totals += np.bincount(key, None if weights is None else weights[chunk], len(totals)).astype(np.int64)
    return totals
