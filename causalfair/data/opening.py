"""Opening any source, and taking from it no more than is needed."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from causalfair.data.content import source_paths
from causalfair.data.engines import (
    Grouped,
    distinct_count,
    frame_errors,
    grouped_by_engine,
    open_frame,
    select_places,
)
from causalfair.data.files import Table, open_files
from causalfair.data.parquet import ParquetFiles
from causalfair.data.sample import Sample


def open_source(data: Any, wanted: Sequence[str]) -> Any:
    """A ``Table``, ``ParquetFiles``, or a narwhals frame."""
    data = Sample.of(data).data
    if isinstance(data, Table):
        return data
    if paths := source_paths(data):
        return open_files(paths, wanted)
    source = data if isinstance(data, pd.DataFrame) else open_frame(data)
    return Table(source) if isinstance(source, pd.DataFrame) else source


def source_names(source: Any) -> list[Any]:
    if isinstance(source, Table):
        return list(source.frame.columns)
    with frame_errors():
        return source.names if isinstance(source, ParquetFiles) else list(source.collect_schema().names())


def fetch(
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


def rows_holding(source: Any, places: list[int], values: list[Any]) -> pd.DataFrame:
    """The columns at these places, in the rows where the last of them holds one of these values."""
    if isinstance(source, Table):
        return source.frame.iloc[source.frame.iloc[:, places[-1]].isin(values).to_numpy(), places]
    if isinstance(source, ParquetFiles):
        return source.holding(places, values)
    import narwhals as nw

    with frame_errors():
        found = select_places(source, places).filter(nw.col(f"column{places[-1]}").is_in(values))
        return pd.DataFrame(found.lazy().collect().to_pandas())


def peek(source: Any, rows: int) -> pd.DataFrame:
    if isinstance(source, Table):
        return source.frame.iloc[:rows]
    if isinstance(source, ParquetFiles):
        return source.head(rows)
    with frame_errors():
        return pd.DataFrame(
            select_places(source, range(len(source_names(source))))
            .head(rows)
            .lazy()
            .collect()
            .to_pandas()
            .set_axis(source_names(source), axis=1)
        )


def source_length(source: Any) -> int:
    if isinstance(source, Table):
        return len(source.frame)
    return source.length() if isinstance(source, ParquetFiles) else distinct_count(source, None)
