"""Any source of data becomes rows with counts: a file, a frame in memory, or a lazy frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from causalfair.data.columns import MANY_ROWS, Codes, Floats, all_alike, spaced
from causalfair.data.dependence import refuse_weights_as_counts
from causalfair.data.engines import (
    ROWS_LOOKED_AT,
    frame_errors,
    refuse_many_rows,
    worth_grouping,
)
from causalfair.data.files import Table
from causalfair.data.labels import folded
from causalfair.data.opening import fetch, open_source, peek, source_names
from causalfair.data.parquet import ParquetFiles
from causalfair.data.raw import (
    Raw,
    RawColumn,
    count_equal_rows,
    factorize_cells,
    holds_measurements,
    label_codes,
    measurements,
    missing_last,
    read_amounts,
    read_counts,
)
from causalfair.data.sample import Design, Sample
from causalfair.data.screening import ROWS_JUDGED, candidate_keys
from causalfair.errors import DataError, listing, suggestion
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import within_memory
from causalfair.threads import in_parallel


@dataclass(frozen=True, eq=False)
class Rows:
    """``keys`` are unused columns that may name people, as codes, with -1 for a blank."""

    columns: Mapping[str, Raw]
    weights: Codes
    unused: tuple[str, ...]
    notes: tuple[str, ...] = ()
    design: Design | None = None
    keys: Mapping[str, Codes] = field(default_factory=dict)


def sample_of(data: Any) -> Sample:
    """What was declared of a source's sampling."""
    return data.sample if isinstance(data, Table) and data.sample else Sample.of(data)


@within_memory
def read_table(data: Any, wanted: Sequence[str] = ()) -> Table:
    """Every row and column of a source, in a pandas frame that may be the caller's own.

    The table is a source too, which reads as the original does, with its sampling.
    """
    source = open_source(data, wanted)
    if isinstance(source, ParquetFiles):
        source = Table(source.collect(), notes=source.notes(()))
    elif not isinstance(source, Table):
        with frame_errors():
            source = Table(source.lazy().collect().to_pandas())
    return replace(source, sample=data) if isinstance(data, Sample) else source


def read_frame(data: Any, wanted: Sequence[str] = ()) -> pd.DataFrame:
    return read_table(data, wanted).frame


def column_names(data: Any, wanted: Sequence[str] = ()) -> list[Any]:
    return source_names(open_source(data, wanted))


@within_memory
def read_rows(
    data: Any,
    wanted: Sequence[str],
    counts: str | None,
    *,
    keep_rows: bool,
    seed: int = 0,
    graph: FairnessGraph | None = None,
) -> Rows:
    """The wanted columns. Unless ``keep_rows``, equal rows may be counted together.

    With the graph, the other columns are searched for signs that the rows are not independent people.
    """
    sample, counts = sample_of(data), counts if counts is None else str(counts)
    for name, role in (counts, "counts"), (sample.weights, "weights"):
        if name is not None and (name in wanted or counts == sample.weights):
            raise DataError(f"Column {name!r} cannot hold the {role} and have another role too.")
    names = list(dict.fromkeys([*wanted, *sample.columns, *([] if counts is None else [counts])]))
    source = open_source(data, names)
    available = source_names(source)
    places = {name: find_column(name, available) for name in names}
    used = {place for found in places.values() for place in found}
    unused = {place: str(name) for place, name in enumerate(available) if place not in used}
    keys = {}
    coded: dict[int, RawColumn] = {}  # What the search has factorized already, by place.
    if graph is not None and sample.clusters is None:
        if counts is not None:
            first = peek(source, ROWS_JUDGED)
            given = read_amounts(first.iloc[:, places[counts][0]], "counts")
            refuse_weights_as_counts(first, places, graph.outcome, counts, given)
        if unused:
            keys = candidate_keys(
                source, [places[name][0] for name in graph.sensitive_columns], unused, coded
            )
    places |= {f"\0{place}": [place] for place in keys}
    if isinstance(source, Table):
        frame, repeats, spreads, notes, typed = source.frame, None, None, source.notes, source.typed
    else:
        fetched = sorted({*used, *keys})
        summed = places[sample.weights][0] if sample.weights else None
        frame, repeats, spreads, notes = fetch(source, fetched, seed, keep_rows, counts is None, summed)
        places, typed = {name: list(map(fetched.index, found)) for name, found in places.items()}, True
    if frame.empty:
        raise DataError("The data are empty: they have a header but no rows.")
    series = {name: _one_column(frame, name, found) for name, found in places.items()}
    weights = (
        repeats if counts is None else read_counts(series.pop(counts)) * (1 if repeats is None else repeats)
    )
    moments = []
    if sample.weights is not None:
        weight = read_amounts(series.pop(sample.weights), "weights")
        moments = [weight, weight**2 + (0 if spreads is None else spreads)]
        if not weight.any():
            raise DataError(f"The data are empty: every weight in column {sample.weights!r} is 0.")
        if not weight.all():
            people = np.ones(len(frame), dtype=np.int64) if weights is None else weights
            notes += (f"{people[weight == 0].sum():,} rows of weight 0 were left out.",)
            weights = people * (weight > 0)
    rows = len(frame)
    del frame, source  # A column that was fetched is then freed as soon as it is read.
    measured = {name for name in wanted if name in series and holds_measurements(series[name])}
    # Equal rows with a blank key are different people, so they must stay apart.
    apart = keep_rows or any(
        cells.hasnans or (cells == "").any() for name, cells in series.items() if name[:1] == "\0"
    )
    if (measured or apart) and not keep_rows:
        some = spaced(rows, ROWS_LOOKED_AT)
        if (weights is not None and not weights.all()) or (
            not apart
            and worth_grouping(
                lambda: pd.DataFrame({name: cells.array[some] for name, cells in series.items()}), rows
            )
        ):
            measured, apart = set(), False
        else:
            refuse_many_rows(rows, len(series))

    def read(name: str) -> Any:
        cells = series.pop(name)
        return (
            measurements(cells)
            if name in measured
            else coded.get(places[name][0]) or factorize_cells(cells, typed)
        )

    names = list(series)
    raw = list(in_parallel(read, names, None if 2 * rows > MANY_ROWS and not measured else 1))
    if not (apart or measured):
        raw, weights, moments = count_equal_rows(raw, weights, moments)
    elif weights is None:
        weights = all_alike(1, rows)
    columns = {
        name: each if name in measured else missing_last(each) for name, each in zip(names, raw, strict=True)
    }
    if rows > MANY_ROWS:
        del raw
        pa.default_memory_pool().release_unused()
    return Rows(
        {name: columns[name] for name in wanted},
        weights,
        tuple(dict.fromkeys(unused.values())),
        notes,
        _design(sample, columns, weights, moments) if sample.columns else None,
        {name: label_codes(columns[f"\0{place}"]) for place, name in keys.items()},
    )


def _design(sample: Sample, columns: Mapping[str, Raw], people: Codes, moments: list[Floats]) -> Design:
    codes = {name: label_codes(columns[name]) for name in sample.columns if name != sample.weights}
    for name, column in codes.items():
        if blank := int(people[column < 0].sum()):
            raise DataError(
                f"Column {name!r} says how rows were sampled, but is blank in {blank:,} of them. Fill it in."
            )
    stratum = np.maximum(codes[sample.strata], 0) if sample.strata else all_alike(0, len(people))
    clusters = [np.maximum(codes[name], 0) for name in sample.cluster_columns]
    weight, square = moments or np.ones((2, len(people)))
    mean = np.average(weight, weights=people)
    design = Design(
        weight / mean, square / mean**2, None, stratum, np.bincount(stratum, people).astype(float)
    )
    design = replace(design, weight_column=sample.weights, stratum_column=sample.strata)
    return design.clustered(clusters, sample.cluster_columns) if clusters else design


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
