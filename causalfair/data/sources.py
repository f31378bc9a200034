"""Any source of data becomes rows with counts: a file, a frame in memory, or a lazy frame."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from causalfair.data.columns import Codes, Floats, joint_codes
from causalfair.data.content import source_paths
from causalfair.data.dependence import (
    LEAST_VALUES,
    MOST_MIXED,
    codes_of,
    may_name_people,
    mixed_share,
    refuse_weights_as_counts,
)
from causalfair.data.engines import (
    FEWER_ROWS,
    Grouped,
    distinct_count,
    frame_errors,
    grouped_by_engine,
    open_frame,
    select_places,
)
from causalfair.data.files import Table, open_files
from causalfair.data.labels import folded, label
from causalfair.data.numerals import shown_numbers
from causalfair.data.parquet import ParquetFiles
from causalfair.data.sample import Design, Sample
from causalfair.errors import DataError, LimitError, listing, suggestion
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import MAX_DISTINCT_ROWS, MAX_TOTAL_COUNT, refuse_past

_CHUNK_ROWS = 1 << 16  # Small enough to stay in the processor's cache.
_ROWS_SCREENED = 2_000
_ROWS_JUDGED = 50_000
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
class Rows:
    """``keys`` are unused columns that may name people, as codes, with -1 for a blank."""

    columns: Mapping[str, RawColumn]
    weights: Codes
    unused: tuple[str, ...]
    notes: tuple[str, ...] = ()
    design: Design | None = None
    keys: Mapping[str, Codes] = field(default_factory=dict)


def sample_of(data: Any) -> Sample:
    """What was declared of a source's sampling."""
    return data.sample if isinstance(data, Table) and data.sample else Sample.of(data)


def read_table(data: Any, wanted: Sequence[str] = ()) -> Table:
    """Every row and column of a source, in a pandas frame that may be the caller's own.

    The table is a source too, which reads as the original does, with its sampling.
    """
    source = _open(data, wanted)
    if isinstance(source, ParquetFiles):
        source = Table(source.collect(), notes=source.notes(()))
    elif not isinstance(source, Table):
        with frame_errors():
            source = Table(source.lazy().collect().to_pandas())
    return replace(source, sample=data) if isinstance(data, Sample) else source


def read_frame(data: Any, wanted: Sequence[str] = ()) -> pd.DataFrame:
    return read_table(data, wanted).frame


def column_names(data: Any, wanted: Sequence[str] = ()) -> list[Any]:
    return _names(_open(data, wanted))


def read_rows(
    data: Any,
    wanted: Sequence[str],
    counts: str | None,
    *,
    keep_rows: bool,
    seed: int = 0,
    graph: FairnessGraph | None = None,
) -> Rows:
    """The wanted columns. Unless ``keep_rows``, equal rows are counted together.

    With the graph, the other columns are searched for signs that the rows are not independent people.
    """
    sample, counts = sample_of(data), counts if counts is None else str(counts)
    for name, role in (counts, "counts"), (sample.weights, "weights"):
        if name is not None and (name in wanted or counts == sample.weights):
            raise DataError(f"Column {name!r} cannot hold the {role} and have another role too.")
    names = list(dict.fromkeys([*wanted, *sample.columns, *([] if counts is None else [counts])]))
    source = _open(data, names)
    available = _names(source)
    places = {name: find_column(name, available) for name in names}
    used = {place for found in places.values() for place in found}
    unused = {place: str(name) for place, name in enumerate(available) if place not in used}
    keys = {}
    if graph is not None and sample.clusters is None and counts is not None:
        first = _peek(source, _ROWS_JUDGED)
        refuse_weights_as_counts(
            first, places, graph.outcome, counts, _amounts(first.iloc[:, places[counts][0]], "counts")
        )
    elif graph is not None and sample.clusters is None and unused:
        keys = _keys(source, [places[name][0] for name in graph.sensitive_columns], unused, seed)
    places |= {f"\0{place}": [place] for place in keys}
    if isinstance(source, Table):
        frame, repeats, spreads, notes, typed = source.frame, None, None, source.notes, source.typed
    else:
        fetched = sorted({*used, *keys})
        summed = places[sample.weights][0] if sample.weights else None
        frame, repeats, spreads, notes = _fetch(source, fetched, seed, keep_rows, counts is None, summed)
        places, typed = {name: list(map(fetched.index, found)) for name, found in places.items()}, True
    if frame.empty:
        raise DataError("The data are empty: they have a header but no rows.")
    series = {name: _one_column(frame, name, found) for name, found in places.items()}
    weights = repeats if counts is None else _counts(series.pop(counts)) * (1 if repeats is None else repeats)
    moments = []
    if sample.weights is not None:
        weight = _amounts(series.pop(sample.weights), "weights")
        moments = [weight, weight**2 + (0 if spreads is None else spreads)]
        if not weight.any():
            raise DataError(f"The data are empty: every weight in column {sample.weights!r} is 0.")
        if not weight.all():
            people = np.ones(len(frame), dtype=np.int64) if weights is None else weights
            notes += (f"{people[weight == 0].sum():,} rows of weight 0 were left out.",)
            weights = people * (weight > 0)
    with ThreadPoolExecutor() as pool:
        spread = pool.map if len(frame) > 4 * _CHUNK_ROWS else map
        factorized = list(spread(_factorize, series.values(), [typed] * len(series)))
    if keep_rows:
        weights = np.ones(len(frame), dtype=np.int64) if weights is None else weights
    else:
        factorized, weights, moments = _count_equal_rows(factorized, weights, moments)
    columns = dict(zip(series, map(_missing_last, factorized), strict=True))
    return Rows(
        {name: columns[name] for name in wanted},
        weights,
        tuple(dict.fromkeys(unused.values())),
        notes,
        _design(sample, columns, weights, moments) if sample.columns else None,
        {name: _label_codes(columns[f"\0{place}"]) for place, name in keys.items()},
    )


def _label_codes(column: RawColumn) -> Codes:
    """Codes that are equal where the labels are, in the labels' order, with -1 for a blank."""
    values = column.values
    if values.dtype.kind not in "iuf":
        values = pd.Index([folded(value) or None for value in values], dtype=object)
    return np.append(pd.factorize(values, sort=True)[0], -1)[column.codes]


def _design(sample: Sample, columns: Mapping[str, RawColumn], people: Codes, moments: list[Floats]) -> Design:
    codes = {name: _label_codes(columns[name]) for name in sample.columns if name != sample.weights}
    for name, column in codes.items():
        if blank := int(people[column < 0].sum()):
            raise DataError(
                f"Column {name!r} says how rows were sampled, but is blank in {blank:,} of them. Fill it in."
            )
    stratum = np.maximum(codes[sample.strata], 0) if sample.strata else np.zeros(len(people), dtype=np.intp)
    clusters = [np.maximum(codes[name], 0) for name in sample.cluster_columns]
    weight, square = moments or np.ones((2, len(people)))
    mean = np.average(weight, weights=people)
    design = Design(
        weight / mean, square / mean**2, None, stratum, np.bincount(stratum, people).astype(float)
    )
    design = replace(design, weight_column=sample.weights, stratum_column=sample.strata)
    return design.clustered(clusters, sample.cluster_columns) if clusters else design


def _keys(source: Any, sensitive: list[int], unused: Mapping[int, str], seed: int) -> dict[int, str]:
    """The unused columns whose values are numerous and hold one group each. A few rows rule most out."""

    def groups(frame: pd.DataFrame, places: Sequence[int]) -> Codes:
        parts = [_missing_last(_factorize(frame.iloc[:, place], False)) for place in places]
        return joint_codes([(_label_codes(part) + 1, len(part.values) + 1) for part in parts], len(frame))[0]

    whole = source.frame if isinstance(source, Table) else None
    few = _peek(source, _ROWS_SCREENED) if whole is None else whole.iloc[:: len(whole) // _ROWS_SCREENED + 1]
    group, ones = groups(few, sensitive), np.ones(len(few))
    rows, everyone, found = cache(lambda: _length(source)), cache(lambda: groups(whole, sensitive)), {}
    for place, name in unused.items():
        key = codes_of(few.iloc[:, place])
        if key is None or (mixed := mixed_share(key, group, ones)) > 2 * MOST_MIXED:
            continue
        # Without a sign of repeats, a pass over very many rows for each column would cost too much.
        measured = few.dtypes.iloc[place].kind == "f"
        if np.isnan(mixed) and rows() > (_ROWS_JUDGED if measured else MAX_DISTINCT_ROWS):
            continue
        if whole is not None:
            key, members, people = codes_of(whole.iloc[:, place]), everyone(), np.ones(len(whole))
        elif isinstance(source, ParquetFiles) or LEAST_VALUES <= distinct_count(source, place) < rows():
            try:
                frame, repeats, _, _ = _fetch(source, [*sensitive, place], seed, False, False, None)
            except LimitError:
                continue
            key, members = codes_of(frame.iloc[:, -1]), groups(frame, range(len(sensitive)))
            people = np.ones(len(frame)) if repeats is None else repeats.astype(float)
        else:
            continue
        if key is not None and may_name_people(key, members, people):
            found[place] = name
    return found


def _peek(source: Any, rows: int) -> pd.DataFrame:
    if isinstance(source, Table):
        return source.frame.iloc[:rows]
    if isinstance(source, ParquetFiles):
        return source.head(rows)
    with frame_errors():
        return (
            select_places(source, range(len(_names(source))))
            .head(rows)
            .lazy()
            .collect()
            .to_pandas()
            .set_axis(_names(source), axis=1)
        )


def _length(source: Any) -> int:
    if isinstance(source, Table):
        return len(source.frame)
    return source.length() if isinstance(source, ParquetFiles) else distinct_count(source, None)


def _open(data: Any, wanted: Sequence[str]) -> Any:
    """A ``Table``, ``ParquetFiles``, or a narwhals frame."""
    data = Sample.of(data).data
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


def _fetch(
    source: Any, places: list[int], seed: int, keep_rows: bool, may_sample: bool, summed: int | None
) -> Grouped:
    """Only these columns leave a source that is not yet a pandas frame."""
    if isinstance(source, ParquetFiles):
        found = (
            Grouped(source.collect(places)) if keep_rows else source.grouped(places, seed, may_sample, summed)
        )
        return found._replace(notes=source.notes(places) + found.notes)
    if keep_rows:
        with frame_errors():
            return Grouped(select_places(source, places).lazy().collect().to_pandas())
    return grouped_by_engine(source, places, seed, may_sample, summed)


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


def _amounts(cells: "pd.Series[Any]", role: str) -> Floats:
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


def _counts(cells: "pd.Series[Any]") -> Codes:
    numbers = _amounts(cells, "counts")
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


def _count_equal_rows(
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
            (column.codes.astype(np.intp) + 1, size) for column, size in zip(columns, sizes, strict=True)
        ]
        key, example = joint_codes(shifted, rows)
        refuse_past(MAX_DISTINCT_ROWS, len(example), "distinct rows", FEWER_ROWS)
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
    for start in range(0, len(columns[0]), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        key = np.zeros(len(columns[0][chunk]), dtype=np.int16)
        for codes, size in zip(columns, sizes, strict=True):
            key *= size
            key += codes[chunk]
            key += 1
        totals += np.bincount(key, None if weights is None else weights[chunk], len(totals)).astype(np.int64)
    return totals
