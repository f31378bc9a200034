"""Bringing scikit-learn's ``X`` and ``y``, in any form, into one frame."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.alignment import refuse_reordered
from causalfair.data.columns import Continuous
from causalfair.data.interpretation import interpret
from causalfair.data.sources import find_column, read_rows, read_table
from causalfair.errors import DataError
from causalfair.graph.declaration import FairnessGraph

_COUNTS = "causalfair_counts"


def typed_frame(data: Any, graph: FairnessGraph, dated: Collection[str] = ()) -> pd.DataFrame:
    """Any source as a frame. A file's continuous features become numbers, as in a frame they would be.

    Dates stay as written, and the columns known to be ``dated`` are not read.
    """
    table = read_table(data, graph.columns)
    if table.typed:
        return table.frame
    frame, rows = table.frame, read_rows(table, graph.features, None, keep_rows=True)
    for name, raw in rows.columns.items():
        column = interpret(name, raw, rows.weights, graph) if name not in (*graph.bins, *dated) else None
        if isinstance(column, Continuous) and column.calendar is None:
            for place in find_column(name, list(frame.columns)):
                cells = frame.iloc[:, place].to_numpy(dtype=object)
                frame.isetitem(place, np.where(column.markers, cells, column.values))
    return frame.infer_objects()


def labelled_frame(
    frame: pd.DataFrame, graph: FairnessGraph, y: Any, counts: Any
) -> tuple[pd.DataFrame, str | None]:
    """The frame with ``y`` as its outcome, and the name of its counts. Rows are matched by position."""
    added = {} if y is None else {graph.outcome: one_for_each_row(y, "y", frame)}
    if counts is not None and not isinstance(counts, str):
        added[_COUNTS], counts = one_for_each_row(counts, "counts", frame), _COUNTS
    return frame.drop(columns=list(added), errors="ignore").assign(**added) if added else frame, counts


def one_for_each_row(values: Any, name: str, frame: pd.DataFrame) -> Any:
    refuse_reordered(frame, **{name: values})
    rows = len(frame)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, list | tuple):
        values = pd.Series(values)
    column = values.array if isinstance(values, pd.Series | pd.Index) else np.asarray(values)
    if column.shape not in ((rows,), (rows, 1)):
        raise DataError(
            f"{name} must hold one value for each of X's {rows:,} rows; its shape is {column.shape}."
        )
    return column if column.ndim == 1 else np.asarray(column)[:, 0]
