"""The source's own records beside their encoding, and new data with some of them changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes, Continuous
from causalfair.data.dataset import Dataset, encode
from causalfair.data.sources import find_column, read_table
from causalfair.errors import DataError
from causalfair.graph.declaration import FairnessGraph

# The cells of a flattened table of group by outcome.
PROTECTED_DENIED, PROTECTED_GRANTED, UNPROTECTED_DENIED, UNPROTECTED_GRANTED = range(4)


def cells_of(dataset: Dataset) -> Codes:
    sensitive, outcome = dataset.binary("Discovery")
    return 2 * sensitive.codes + outcome.codes


@dataclass(frozen=True, eq=False)
class Edited:
    """New data, and one row for each change that made them."""

    data: pd.DataFrame
    changes: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Records:
    """Row ``i`` of ``dataset`` stands at ``positions[i]`` in ``frame``."""

    frame: pd.DataFrame
    dataset: Dataset
    counts: str | None

    @classmethod
    def read(cls, data: Any, graph: FairnessGraph, counts: str | None, seed: int) -> Self:
        table = read_table(data, [*graph.columns, *([] if counts is None else [str(counts)])])
        dataset = encode(table, graph, counts, keep_rows=True, seed=seed)
        frame = table.frame.copy(deep=False)
        if not table.typed:
            _restore_numbers(frame, dataset)
        return cls(frame, dataset, counts)

    @property
    def positions(self) -> Codes:
        assert self.dataset.source_rows is not None
        return self.dataset.source_rows

    def shown(self, rows: Codes, names: Sequence[str]) -> pd.DataFrame:
        """Columns of these rows as the source holds them."""
        places = [self._places(name)[0] for name in names]
        return self.frame.iloc[self.positions[rows], places].set_axis([*names], axis=1).reset_index(drop=True)

    def edit(self, rows: Codes, people: Codes, cells: Codes) -> Edited:
        """Move ``people`` of each of these rows to a new cell, by changing their group or their outcome.

        A row of counts that changes in part is split, and the changed part follows the rest.
        """
        graph, old_cells = self.dataset.graph, cells_of(self.dataset)
        untouched = self.dataset.weights - np.bincount(rows, people, len(old_cells)).astype(np.int64)
        kept = np.setdiff1d(np.arange(len(self.frame)), self.positions[untouched == 0])
        origin = np.concatenate([kept, self.positions[rows]])
        order = np.argsort(origin, kind="stable")
        data = self.frame.iloc[origin[order]].copy()
        changes = pd.DataFrame({"row": self.positions[rows], "people": people})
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
            source[len(kept) + moved] = self.positions[donors]
            for place in (place for name in columns for place in self._places(name)):
                data.isetitem(place, self.frame.iloc[source[order], place].array)
            changes.loc[moved.tolist(), "column"] = " & ".join(columns)
            for heading, holders in (("old", rows[moved]), ("new", donors)):
                values = self.shown(holders, columns).to_numpy(dtype=object).tolist()
                changes.loc[moved.tolist(), heading] = [
                    " & ".join(map(str, v)) if len(v) > 1 else v[0] for v in values
                ]

        if self.counts is not None:
            frequency = pd.to_numeric(self.frame.iloc[:, self._places(self.counts)[0]].astype(object))
            remaining = frequency.to_numpy(dtype=np.int64, copy=True)
            remaining[self.positions] = untouched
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
        spelling = self.shown(rows, columns).astype(str).groupby(list(columns)).ngroup().to_numpy()
        return int(rows[np.argmax(spelling == np.bincount(spelling, self.dataset.weights[rows]).argmax())])


def _restore_numbers(frame: pd.DataFrame, dataset: Dataset) -> None:
    """Give a file's continuous columns a number type, so that the frame reads as the file did."""
    for name, column in dataset.features.items():
        if isinstance(column, Continuous) and not column.marker_labels:
            for place in find_column(name, list(frame.columns)):
                numbers = pd.to_numeric(frame.iloc[:, place], errors="coerce")
                if numbers.notna().all():
                    frame.isetitem(place, numbers.to_numpy())
