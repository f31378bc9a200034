"""Frames of other libraries. A lazy or distributed one is grouped by its own engine."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes, Floats
from causalfair.errors import CausalFairError, DataError, LimitError
from causalfair.limits import MAX_DISTINCT_ROWS, SAMPLED_ROWS, most_rows, refuse_past

FEWER_ROWS = "Audit a random sample of them, or name fewer columns."
_REPEATS = "causalfair_repeats"
_SPREAD = "causalfair_spread"
ROWS_LOOKED_AT = 20_000
_LEAST_SHORTENING = 10


class Grouped(NamedTuple):
    """Rows, how often each occurs unless all occur once, and notes for the reader.

    A column that was summed holds its mean over those repeats, and ``spreads`` its variance.
    """

    rows: Any
    repeats: Codes | None = None
    spreads: Floats | None = None
    notes: tuple[str, ...] = ()


def refuse_many_rows(rows: int, columns: int) -> None:
    refuse_past(most_rows(columns), rows, f"rows of {columns:,} columns", FEWER_ROWS)


def worth_grouping(some: Callable[[], pd.DataFrame], rows: int) -> bool:
    """Whether counting equal rows together would shorten the data much, as ``some`` of the rows show.

    Among n rows drawn from k kinds, about n² / 2k repeat an earlier one.
    """
    if 2 * rows <= _LEAST_SHORTENING * ROWS_LOOKED_AT:
        return False
    frame = some()
    return bool(2 * int(frame.duplicated().sum()) * rows > _LEAST_SHORTENING * len(frame) ** 2)


def open_frame(data: Any) -> Any:
    import narwhals as nw

    try:
        return pd.DataFrame(data) if isinstance(data, Mapping) else nw.from_native(data)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"Cannot read a {type(data).__name__} as a table. Give a file's path, a list of paths, or a "
            "pandas, Polars, PyArrow, DuckDB or PySpark frame with named columns."
        ) from error


@contextmanager
def engine_errors(failure: str, remedy: str) -> Iterator[None]:
    """An engine's own message can quote a record, so only its kind is passed on."""
    try:
        yield
    except CausalFairError:
        raise
    except Exception as error:
        kind = type(error).__name__
        if isinstance(error, MemoryError) or kind == "OutOfMemoryException":
            raise LimitError(f"There is not enough memory for these rows. {FEWER_ROWS}") from None
        if kind == "InterruptException" or str(error) == "Query interrupted":  # DuckDB's forms of Ctrl-C.
            raise KeyboardInterrupt from None
        raise DataError(f"{failure} ({getattr(error, 'strerror', None) or kind}). {remedy}") from None


def frame_errors() -> AbstractContextManager[None]:
    return engine_errors("The frame's engine cannot give its rows", "Collect it yourself to see why.")


def select_places(frame: Any, places: Sequence[int]) -> Any:
    """Engines read some names as expressions: Spark and DuckDB one with a dot, Polars one like ^a$."""
    import narwhals as nw

    if frame.implementation.is_duckdb():
        numbered = ", ".join(f"#{place + 1:d} as column{place:d}" for place in places)
        return nw.from_native(frame.to_native().project(numbered))
    if frame.implementation.is_spark_like():
        frame = nw.from_native(frame.to_native().toDF(*map(str, range(len(frame.collect_schema())))))
    return frame.select(nw.nth(place).alias(f"column{place}") for place in places)


def distinct_count(frame: Any, place: int | None) -> int:
    """The number of values in the column at this place, or of rows."""
    import narwhals as nw

    with frame_errors():
        counted = nw.len() if place is None else nw.nth(0).n_unique()
        return int(select_places(frame, [place or 0]).select(counted).lazy().collect().item())


def grouped_by_engine(
    frame: Any, places: Sequence[int], seed: int, may_sample: bool, summed: int | None
) -> Grouped:
    """The columns at these places. A lazy frame's equal rows are counted together."""
    import narwhals as nw

    with frame_errors():
        frame = select_places(frame, places)
        if isinstance(frame, nw.DataFrame):
            return Grouped(frame.to_pandas())
        found = group_frames([frame], seed, may_sample, [summed])
        return found._replace(rows=found.rows[0].to_pandas())


def group_frames(frames: Sequence[Any], seed: int, may_sample: bool, summed: Sequence[int | None]) -> Grouped:
    """The distinct rows of each lazy frame and how often they occur, or else one sample of all their rows.

    ``summed`` is the place that each frame's column of weights had in its source.
    """
    import narwhals as nw

    weights = [
        f"column{place}" if frame.collect_schema().get(f"column{place}", nw.String).is_numeric() else ""
        for frame, place in zip(frames, summed, strict=True)
    ]
    keys = [frame.drop(name) if name else frame for frame, name in zip(frames, weights, strict=True)]
    local = frames[0].implementation.is_duckdb() or frames[0].implementation.is_polars()
    most = most_rows(len(frames[0].collect_schema()))
    most = most if local else min(most, MAX_DISTINCT_ROWS)
    if _hold_measurements(keys):
        rows = sum(frame.select(nw.len()).collect().item() for frame in frames)
        if rows <= most:
            return Grouped([frame.collect() for frame in frames])
        if may_sample:
            share = SAMPLED_ROWS / rows
            parts = [_sample(frame, share, seed + place).collect() for place, frame in enumerate(frames)]
            taken = f"{sum(map(len, parts)):,} of {rows:,} were sampled at random (seed {seed})"
            return Grouped(parts, notes=(f"Continuous columns need rows, so {taken}.",))
    parts, room = [], most
    for frame, name in zip(frames, weights, strict=True):
        parts.append(_counted(frame, name).head(room + 1).collect())
        if (room := room - len(parts[-1])) < 0:
            raise LimitError(f"The data have more than {most:,} distinct rows. {FEWER_ROWS}")
    repeats, spreads = (
        np.concatenate([part[name].to_numpy() for part in parts]) for name in (_REPEATS, _SPREAD)
    )
    return Grouped(
        [part.drop(_REPEATS, _SPREAD) for part in parts], repeats.astype(np.int64), spreads.astype(float)
    )


def _counted(frame: Any, weights: str) -> Any:
    import narwhals as nw

    names, repeats = frame.collect_schema().names(), nw.len().alias(_REPEATS)
    if not weights:
        return frame.group_by(names).agg(repeats).with_columns(nw.lit(0.0).alias(_SPREAD))
    weight = nw.col(weights).cast(nw.Float64)
    # Rows of weight 0, or of one that must be refused, stay apart from the rest.
    apart = nw.when(weight > 0).then(1.0).otherwise(weight).alias("causalfair_apart")
    frame = frame.with_columns(weight, apart, (weight * weight).alias(_SPREAD))
    keys = [name for name in (*names, "causalfair_apart") if name != weights]
    counted = frame.group_by(keys).agg(repeats, nw.col(weights).mean(), nw.col(_SPREAD).mean())
    return counted.select(*names, _REPEATS, nw.col(_SPREAD) - nw.col(weights) * nw.col(weights))


def stack_frames(frames: Sequence[pd.DataFrame], names: Iterable[Any]) -> pd.DataFrame:
    """``pandas.concat``, but categories stay categories, and a blank column has no say in the type."""
    columns = list(names)
    if len(frames) == 1:
        return frames[0].reindex(columns=columns)
    filled = [frame.loc[:, frame.notna().any()] for frame in frames]
    stacked = pd.concat(filled, ignore_index=True).reindex(columns=columns)
    for name in columns:
        types = [frame[name].dtype for frame in filled if name in frame]
        if types and all(isinstance(dtype, pd.CategoricalDtype) for dtype in types):
            stacked[name] = stacked[name].astype("category")
    return stacked


def _hold_measurements(frames: Sequence[Any]) -> bool:
    """Whether the first rows show numbers so varied that grouping would not shorten the data."""
    seen = distinct = 0
    numbers: dict[str, set[Any]] = defaultdict(set)
    for frame in frames:
        numeric = [
            name
            for name, dtype in frame.collect_schema().items()
            if dtype.is_numeric() or dtype.is_temporal()
        ]
        if numeric and seen < ROWS_LOOKED_AT:
            first = frame.head(ROWS_LOOKED_AT - seen).collect()
            seen, distinct = seen + len(first), distinct + len(first.unique())
            for name in numeric:
                numbers[name].update(first[name].unique().to_list())
    return distinct > 0.95 * ROWS_LOOKED_AT and any(len(values) > 1_000 for values in numbers.values())


def _sample(frame: Any, share: float, seed: int) -> Any:
    """narwhals has no random sample of a lazy frame, so each engine's own is used."""
    import narwhals as nw

    native, engine, cut = frame.to_native(), frame.implementation, int(share * 2**64)
    if engine.is_duckdb():
        numbered = native.project(f"*, row_number() over () as {_REPEATS}")
        sample = numbered.filter(f"hash({_REPEATS} + (hash({seed:d}) >> 2)) < {cut:d}")
    elif engine.is_polars():
        polars = nw.get_native_namespace(frame)
        sample = native.filter(polars.int_range(polars.len()).hash(seed) < cut)
    elif engine.is_pyspark() or engine.is_pyspark_connect():
        sample = native.sample(fraction=share, seed=seed)
    else:
        raise LimitError(f"The data have more than {MAX_DISTINCT_ROWS:,} distinct rows. {FEWER_ROWS}")
    return nw.from_native(sample).select(frame.collect_schema().names())
