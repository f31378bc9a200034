"""Frames of other libraries. A lazy or distributed one is grouped by its own engine."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes
from causalfair.data.limits import MAX_DISTINCT_ROWS, SAMPLED_ROWS
from causalfair.errors import DataError, LimitError

FEWER_ROWS = "Audit a random sample of them, or name fewer columns."
_REPEATS = "causalfair_repeats"
_ROWS_LOOKED_AT = 20_000


def open_frame(data: Any) -> Any:
    import narwhals as nw

    try:
        return pd.DataFrame(data) if isinstance(data, Mapping) else nw.from_native(data)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"Cannot read a {type(data).__name__} as a table. Give a file's path, or a pandas, Polars, "
            "PyArrow, "
            "DuckDB or PySpark frame with named columns."
        ) from error


def open_parquet(path: Path) -> Any:
    """One file, or a folder of them."""
    import glob

    import duckdb

    pattern = glob.escape(str(path)) + ("/**/*.parquet" if path.is_dir() else "")
    try:
        connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        connection.execute("set enable_progress_bar = false")  # It would go to standard output.
        return open_frame(connection.read_parquet(pattern))
    except duckdb.Error as error:
        raise DataError(f"Cannot read {path} as Parquet: {str(error).splitlines()[0]}") from error


def grouped_by_engine(
    frame: Any, places: Sequence[int], seed: int, *, may_sample: bool
) -> tuple[pd.DataFrame, "Codes | None", tuple[str, ...]]:
    """Rows of the columns at these places, how often each occurs, and notes for the reader."""
    import narwhals as nw

    # Engines read some names as expressions: Spark one with a dot, Polars one like ^a$.
    if frame.implementation.is_spark_like():
        frame = nw.from_native(frame.to_native().toDF(*map(str, range(len(frame.collect_schema())))))
    names = [f"column{place}" for place in places]
    frame = frame.select(nw.nth(place).alias(name) for place, name in zip(places, names, strict=True))
    if isinstance(frame, nw.DataFrame):
        return frame.to_pandas(), None, ()
    if may_sample and _holds_measurements(frame):
        rows = frame.select(nw.len()).collect().item()
        if rows > MAX_DISTINCT_ROWS:
            sample = _sample(frame, SAMPLED_ROWS / rows, seed).collect().to_pandas()
            taken = f"{len(sample):,} of {rows:,} were sampled at random (seed {seed})"
            return sample, None, (f"Continuous columns need rows, so {taken}.",)
    grouped = frame.group_by(names).agg(nw.len().alias(_REPEATS)).head(MAX_DISTINCT_ROWS + 1).collect()
    if len(grouped) > MAX_DISTINCT_ROWS:
        raise LimitError(f"The data have more than {MAX_DISTINCT_ROWS:,} distinct rows. {FEWER_ROWS}")
    return grouped.select(names).to_pandas(), grouped[_REPEATS].to_numpy().astype(np.int64), ()


def _holds_measurements(frame: Any) -> bool:
    """Whether the first rows show numbers so varied that grouping would not shorten the data."""
    if not any(dtype.is_numeric() for dtype in frame.collect_schema().values()):
        return False
    first = frame.head(_ROWS_LOOKED_AT).collect()
    varied = any(column.dtype.is_numeric() and column.n_unique() > 1_000 for column in first.iter_columns())
    return varied and len(first.unique()) > 0.95 * _ROWS_LOOKED_AT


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
