"""Frames of other libraries. A lazy or distributed one is grouped by its own engine, and only counts come back."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes
from causalfair.data.limits import MAX_DISTINCT_ROWS
from causalfair.errors import DataError, LimitError

_REPEATS = "causalfair_repeats"


def open_frame(data: Any) -> Any:
    import narwhals as nw

    try:
        return pd.DataFrame(data) if isinstance(data, Mapping) else nw.from_native(data)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"Cannot read a {type(data).__name__} as a table. Give a file's path, or a pandas, Polars, PyArrow, "
            "DuckDB or PySpark frame with named columns."
        ) from error


def open_parquet(path: Path) -> Any:
    """One file, or a folder of them."""
    import glob

    import duckdb

    pattern = glob.escape(str(path)) + ("/**/*.parquet" if path.is_dir() else "")
    try:
        return open_frame(
            duckdb.connect(config={"autoinstall_known_extensions": False}).read_parquet(pattern)
        )
    except duckdb.Error as error:
        raise DataError(f"Cannot read {path} as Parquet: {str(error).splitlines()[0]}") from error


def grouped_by_engine(
    frame: Any, names: Sequence[str], seed: int
) -> tuple[pd.DataFrame, "Codes | None", Any]:
    """The distinct rows of these columns, how often each occurs, and notes for the reader."""
    import narwhals as nw

    if isinstance(frame, nw.DataFrame):
        return frame.select(names).to_pandas(), None, ()
    grouped = frame.group_by(names).agg(nw.len().alias(_REPEATS)).head(MAX_DISTINCT_ROWS + 1).collect()
    if len(grouped) > MAX_DISTINCT_ROWS:
        raise LimitError(f"The data have more than {MAX_DISTINCT_ROWS:,} distinct rows.")
    return grouped.select(names).to_pandas(), grouped[_REPEATS].to_numpy().astype(np.int64), ()
