"""Any source of data becomes rows with counts: a file, a frame in memory, or a lazy frame."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from causalfair.data.columns import Codes, joint_codes
from causalfair.data.content import source_paths
from causalfair.data.engines import (
    FEWER_ROWS,
    Grouped,
    frame_errors,
    grouped_by_engine,
    open_frame,
    select_places,
)
from causalfair.data.files import Table, open_files
from causalfair.data.labels import folded, label
from causalfair.data.numerals import shown_numbers
from causalfair.data.parquet import ParquetFiles
from causalfair.errors import DataError, listing, suggestion
from causalfair.limits import MAX_DISTINCT_ROWS, MAX_TOTAL_COUNT, refuse_past

_CHUNK_ROWS = 1 << 16  # Small enough to stay in the processor's cache.


@dataclass(frozen=True, eq=False)
class RawColumn:
    """Row ``i`` holds ``values[codes[i]]``; the code ``len(values)`` is missing.

    ``typed`` is what a frame's own type says of the column. A file of text says nothing.
    """

    codes: Codes
    values: "pd.Index[Any]"
    typed: Literal["category", "text"] | None = None


@dataclass(frozen=True, eq=False)
class Rows:
    columns: Mapping[str, RawColumn]
    weights: Codes
    unused: tuple[str, ...]
    notes: tuple[str, ...] = ()


def read_table(data: Any, wanted: Sequence[str] = ()) -> Table:
    """Every row and column of a source, in a pandas frame that may be the caller's own.

    The table is a source too, which reads as the original does.
    """
    source = _open(data, wanted)
    if isinstance(source, Table):
        return source
    if isinstance(source, ParquetFiles):
        return Table(source.collect(), notes=source.notes(()))
    with frame_errors():
        return Table(source.lazy().collect().to_pandas())


def read_frame(data: Any, wanted: Sequence[str] = ()) -> pd.DataFrame:
    return read_table(data, wanted).frame


def column_names(data: Any, wanted: Sequence[str] = ()) -> list[Any]:
    return _names(_open(data, wanted))


def read_rows(
    data: Any, wanted: Sequence[str], counts: str | None, *, keep_rows: bool, seed: int = 0
) -> Rows:
    """The wanted columns. Unless ``keep_rows``, equal rows are counted together."""
    if counts is not None and counts in wanted:
        raise DataError(f"Column {counts!r} cannot hold the counts and have a role in the graph too.")
    names = [*wanted] if counts is None else [*wanted, str(counts)]
    source = _open(data, names)
    available = _names(source)
    places = {name: find_column(name, available) for name in names}
    used = sorted({place for found in places.values() for place in found})
    unused = tuple(dict.fromkeys(str(name) for place, name in enumerate(available) if place not in used))
    if isinstance(source, Table):
        frame, repeats, notes, typed = source.frame, None, source.notes, source.typed
    else:
        frame, repeats, notes = _fetch(source, used, seed, keep_rows=keep_rows, may_sample=counts is None)
        places, typed = {name: list(map(used.index, found)) for name, found in places.items()}, True
    if frame.empty:
        raise DataError("The data are empty: they have a header but no rows.")
    series = {name: _one_column(frame, name, found) for name, found in places.items()}
    weights = (
        repeats if counts is None else _counts(series.pop(str(counts))) * (1 if repeats is None else repeats)
    )
    with ThreadPoolExecutor() as pool:
        spread = pool.map if len(frame) > 4 * _CHUNK_ROWS else map
        factorized = list(spread(_factorize, series.values(), [typed] * len(series)))
    if keep_rows:
        weights = np.ones(len(frame), dtype=np.int64) if weights is None else weights
    else:
        factorized, weights = _count_equal_rows(factorized, weights)
    return Rows(dict(zip(series, map(_missing_last, factorized), strict=True)), weights, unused, notes)


def _open(data: Any, wanted: Sequence[str]) -> Any:
    """A ``Table``, ``ParquetFiles``, or a narwhals frame."""
    if isinstance(data, Table):
        return data
    if paths := source_paths(data):
        return open_files(paths, wanted)
    source = data if isinstance(data, pd.DataFrame) else open_frame(data)
    return Table(source) if isinstance(source, pd.DataFrame) else source


def _names(source: Any) -> list[Any]:
    if isinstance(source, Table):
        return list(source.frame.columns)
    with frame_errors():
        return source.names if isinstance(source, ParquetFiles) else list(source.collect_schema().names())


def _fetch(source: Any, places: list[int], seed: int, *, keep_rows: bool, may_sample: bool) -> Grouped:
    """Only these columns leave a source that is not yet a pandas frame."""
    if isinstance(source, ParquetFiles):
        if keep_rows:
            return source.collect(places), None, source.notes(places)
        frame, repeats, notes = source.grouped(places, seed, may_sample=may_sample)
        return frame, repeats, source.notes(places) + notes
    if keep_rows:
        with frame_errors():
            return select_places(source, places).lazy().collect().to_pandas(), None, ()
    return grouped_by_engine(source, places, seed, may_sample=may_sample)


def find_column(name: str, available: Sequence[Any]) -> list[int]:
    """The places of the columns with this name or, failing that, with it in other capitals or spacing."""
    for key in (str, folded):
        if found := [place for place, column in enumerate(available) if key(column) == key(name)]:
            return found
    names = [str(column) for column in available]
    raise DataError(
        f"The data have no column {name!r}.{suggestion(name, names)} They have {listing(names, 30)}."
    )


def _one_column(frame: pd.DataFrame, name: str, places: list[int]) -> "pd.Series[Any]":
    first, *others = (frame.iloc[:, place] for place in places)
    if not all(first.equals(other) for other in others):
        raise DataError(
            f"The data have {len(places)} columns named {name!r}, and they differ. Rename all but one."
        )
    return first.rename(name)


def _counts(cells: "pd.Series[Any]") -> Codes:
    numbers = pd.to_numeric(cells.astype(object), errors="coerce").to_numpy(float, copy=True, na_value=np.nan)
    unread = np.flatnonzero(np.isnan(numbers))
    texts = zip(unread.tolist(), map(label, cells.iloc[unread]), strict=True)
    shown = shown_numbers({place: text for place, text in texts if "%" not in text}, commas_group=True)
    numbers[list(shown)] = list(shown.values())
    good = (numbers >= 0) & (numbers < 2**53) & (numbers == np.floor(numbers))
    if not good.all():
        raise DataError(
            f"Column {cells.name!r} holds the counts, but has "
            f"{listing(cells[~good].drop_duplicates().tolist(), 5)}. "
            "A count is a whole number of people, 0 or more: not negative, fractional or missing."
        )
    if not numbers.any():
        raise DataError(f"The data are empty: every count in column {cells.name!r} is 0.")
    refuse_past(
        MAX_TOTAL_COUNT, int(numbers.sum()), "people", f"Check that column {cells.name!r} holds counts."
    )
    return numbers.astype(np.int64)


def _factorize(cells: "pd.Series[Any]", typed: bool) -> RawColumn:
    """Codes as pandas gives them, with -1 for missing."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return RawColumn(cells.array.codes, cells.dtype.categories, "category")
    if isinstance(cells.array, pd.arrays.ArrowStringArray):
        # pandas would widen the codes to 64 bits, which costs a seventh of a large test.
        encoded = pa.chunked_array(cells).dictionary_encode().combine_chunks()
        labels = pd.Index(encoded.dictionary, dtype=cells.dtype)
        return RawColumn(encoded.indices.fill_null(-1).to_numpy(), labels, "text" if typed else None)
    try:
        codes, values = pd.factorize(cells)
    except TypeError as error:
        raise DataError(
            f"Column {cells.name!r} holds lists or other containers. Give one value a cell."
        ) from error
    return RawColumn(codes, values, "text" if typed and values.inferred_type == "string" else None)


def _missing_last(column: RawColumn) -> RawColumn:
    return replace(column, codes=column.codes.astype(np.intp) % (len(column.values) + 1))


def _count_equal_rows(columns: list[RawColumn], weights: "Codes | None") -> tuple[list[RawColumn], Codes]:
    sizes = [len(column.values) + 1 for column in columns]
    rows = len(columns[0].codes)
    if math.prod(sizes) < 2**15:
        totals = _tabulate([column.codes for column in columns], sizes, weights)
        cells = np.flatnonzero(totals)
        codes: list[Codes] = [shifted - 1 for shifted in np.unravel_index(cells, sizes)]
    else:
        shifted = [
            (column.codes.astype(np.intp) + 1, size) for column, size in zip(columns, sizes, strict=True)
        ]
        key, example = joint_codes(shifted, rows)
        refuse_past(MAX_DISTINCT_ROWS, len(example), "distinct rows", FEWER_ROWS)
        totals = np.bincount(key, weights).astype(np.int64)
        cells = np.flatnonzero(totals)
        codes = [column.codes[example[cells]] for column in columns]
    return [replace(column, codes=part) for column, part in zip(columns, codes, strict=True)], totals[cells]


def _tabulate(columns: list[Codes], sizes: list[int], weights: "Codes | None") -> Codes:
    totals = np.zeros(math.prod(sizes), dtype=np.int64)
    for start in range(0, len(columns[0]), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        key = np.zeros(len(columns[0][chunk]), dtype=np.int16)
        for codes, size in zip(columns, sizes, strict=True):
            key *= size
            key += codes[chunk]
            key += 1
        totals += np.bincount(key, None if weights is None else weights[chunk], len(totals)).astype(np.int64)
    return totals
