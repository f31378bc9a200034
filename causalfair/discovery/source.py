"""The source's own records, and new data with some of them changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes, Continuous, joint_codes
from causalfair.data.content import source_paths
from causalfair.data.dataset import Dataset, encode
from causalfair.data.sources import find_column, read_table, sample_of
from causalfair.discovery.features import cells_of
from causalfair.errors import DataError
from causalfair.graph.declaration import FairnessGraph


@dataclass(frozen=True, eq=False)
class Edited:
    """New data, and one row for each change that made them."""

    data: pd.DataFrame
    changes: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Source:
    """All the user's rows and columns, beside the encoding of the usable rows, repeated people included."""

    frame: pd.DataFrame
    dataset: Dataset
    counts: str | None

    def values(self, positions: Codes, names: Sequence[str]) -> pd.DataFrame:
        """Columns of these records as the source holds them."""
        places = [self._places(name)[0] for name in names]
        return self.frame.iloc[positions, places].set_axis([*names], axis=1).reset_index(drop=True)

    def with_copies(self, positions: Codes, people: Codes) -> tuple[Codes, Codes, Codes]:
        """These records and their people, with the rows that repeat them; and which one each row repeats."""
        dataset = self.dataset
        if dataset.design is None or dataset.design.cluster is None:
            return positions, people, np.arange(len(positions))
        record, original = records_of(dataset, dataset.design.cluster), np.full(len(dataset.weights), -1)
        original[record[np.searchsorted(positions_of(dataset), positions)]] = np.arange(len(positions))
        copies = original[record] >= 0
        return positions_of(dataset)[copies], dataset.weights[copies], original[record[copies]]

    def edit(self, changed: Codes, people: Codes, cells: Codes) -> Edited:
        """Move ``people`` of the records at these positions to new cells, by their group or their outcome.

        A row of counts that changes in part is split, and the changed part follows the rest.
        """
        graph, old_cells, positions = self.dataset.graph, cells_of(self.dataset), positions_of(self.dataset)
        rows = np.searchsorted(positions, changed)
        untouched = self.dataset.weights - np.bincount(rows, people, len(old_cells)).astype(np.int64)
        kept = np.setdiff1d(np.arange(len(self.frame)), positions[untouched == 0])
        origin = np.concatenate([kept, changed])
        order = np.argsort(origin, kind="stable")
        data = self.frame.iloc[origin[order]].copy()
        changes = pd.DataFrame({"row": changed, "people": people})
        changes[["column", "old", "new"]] = None

        for columns, old_side, new_side in (
            (graph.sensitive_columns, old_cells // 2, cells // 2),
            ((graph.outcome,), old_cells % 2, cells % 2),
        ):
            moved = np.flatnonzero(old_side[rows] != new_side)
            donors = np.zeros(len(moved), dtype=np.intp)
            for side in np.unique(new_side[moved]):
                donors[new_side[moved] == side] = self._commonest(np.flatnonzero(old_side == side), columns)
            source = origin.copy()
            source[len(kept) + moved] = positions[donors]
            for place in (place for name in columns for place in self._places(name)):
                data.isetitem(place, self.frame.iloc[source[order], place].array)
            changes.loc[moved.tolist(), "column"] = " & ".join(columns)
            for heading, holders in (("old", rows[moved]), ("new", donors)):
                values = self.values(positions[holders], columns).to_numpy(dtype=object).tolist()
                changes.loc[moved.tolist(), heading] = [
                    " & ".join(map(str, v)) if len(v) > 1 else v[0] for v in values
                ]

        if self.counts is not None:
            frequency = pd.to_numeric(self.frame.iloc[:, self._places(self.counts)[0]].astype(object))
            remaining = frequency.to_numpy(dtype=np.int64, copy=True)
            remaining[positions] = untouched
            for place in self._places(self.counts):
                data.isetitem(place, np.concatenate([remaining[kept], people])[order])
        return Edited(data if len(data) == len(self.frame) else data.reset_index(drop=True), changes)

    def _places(self, name: str) -> list[int]:
        return find_column(str(name), list(self.frame.columns))

    def _commonest(self, rows: Codes, columns: Sequence[str]) -> int:
        """Among these rows, one with the commonest values, so that an edit writes what the data hold."""
        if not len(rows):
            raise DataError(
                f"No record shows the value that column {columns[0]!r} should change to. Give data with both."
            )
        written = self.values(positions_of(self.dataset)[rows], columns).astype(str)
        spelling = written.groupby(list(columns)).ngroup().to_numpy()
        return int(rows[np.argmax(spelling == np.bincount(spelling, self.dataset.weights[rows]).argmax())])


def read_source(data: Any, graph: FairnessGraph, counts: str | None, purpose: str) -> Source:
    """The source, for a method that names records. A declared sampling design is refused."""
    sample_of(data).refuse(purpose)
    table = read_table(data, [*graph.columns, *([] if counts is None else [str(counts)])])
    dataset = replace(encode(table, graph, counts, keep_rows=True), files=source_paths(data))
    dataset.binary(purpose)
    frame = table.frame.copy(deep=False)
    # A text file's continuous columns get a number type, so that the frame is read as the file was.
    for name, column in dataset.features.items():
        if not table.typed and isinstance(column, Continuous) and not column.marker_labels:
            for place in find_column(name, list(frame.columns)):
                numbers = pd.to_numeric(frame.iloc[:, place], errors="coerce")
                if numbers.notna().all():
                    frame.isetitem(place, numbers.to_numpy())
    return Source(frame, dataset, counts)


def positions_of(dataset: Dataset) -> Codes:
    """Where each row stands in the source."""
    assert dataset.source_rows is not None
    return dataset.source_rows


def records_of(dataset: Dataset, *keys: Codes) -> Codes:
    """Codes that are equal where the rows are, in the graph's columns and in these keys."""
    further = [(key, int(key.max()) + 1) for key in keys]
    return joint_codes([*dataset.columns.values(), *further], len(dataset.weights))[0]
