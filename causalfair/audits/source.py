"""What an audit was made from: its data, to be read again person by person, and its graph's columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes, Column
from causalfair.data.content import source_paths
from causalfair.data.dataset import Dataset, read_unsided
from causalfair.data.files import Table
from causalfair.data.sample import Sample
from causalfair.errors import DataError
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.incomplete import outcome_values


@dataclass(frozen=True, eq=False)
class Source:
    """``read`` encodes the data with their rows kept apart. A pickle leaves the data out."""

    read: Callable[[Any], Dataset]
    data: Any = None

    @classmethod
    def of(cls, read: Callable[[Any], Dataset], data: Any) -> Self:
        sample = Sample.of(data)
        if isinstance(sample.data, pd.DataFrame):  # Columns that the user assigns later stay out of it.
            data = replace(sample, data=sample.data.copy(deep=False))
        return cls(read, data)

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.read,)

    def rows(self, audited: Dataset, data: Any = None) -> "tuple[Dataset, pd.Index[Any]]":
        """The audited people one by one, and their labels in a pandas frame or else their rows' numbers."""
        if (data := self.data if data is None else data) is None:
            raise DataError("A saved audit does not hold its rows. Give the same data again, as data=.")
        rows = self.read(data)
        now, then = (np.asarray(outcome_values(each)) @ each.weights for each in (rows, audited))
        if rows.rows_used != audited.rows_used or not np.isclose(now, then, rtol=1e-9):
            raise DataError(
                "These rows are not those that were audited, or were only sampled. Audit them again."
            )
        frame, places = Sample.of(data).data, np.asarray(rows.source_rows)
        frame = frame.frame if isinstance(frame, Table) else frame
        labels = frame.index[places] if isinstance(frame, pd.DataFrame) else pd.Index(places, name="row")
        return replace(rows, files=source_paths(data) or audited.files), labels


def without(graph: FairnessGraph, names: Sequence[str]) -> FairnessGraph:
    """The graph without these features. To hold a node fixed can open paths, so the edges then go too."""
    if not set(names) & set(graph.features):
        return graph
    lists = ("explainable", "unexplainable", "categorical", "continuous")
    kept = {key: [name for name in getattr(graph, key) if name not in names] for key in lists}
    bins = {name: cuts for name, cuts in graph.bins.items() if name not in names}
    return edgeless(graph).replace(**kept, bins=bins)


def edgeless(graph: FairnessGraph) -> FairnessGraph:
    structure = ("edges", "hidden")
    return FairnessGraph(**{key: value for key, value in graph.to_dict().items() if key not in structure})


def read_beside(
    data: Any,
    graph: FairnessGraph,
    further: dict[str, Any],
    counts: str | None,
    seed: int,
    keep_rows: bool = False,
) -> tuple[Dataset, dict[str, Codes] | None, list[Column]]:
    """What ``read_unsided`` gives, and further columns, read as "categorical", "continuous" or in bins."""
    declared = edgeless(graph).to_dict()
    declared["unexplainable"] = [*graph.unexplainable, *further]
    for name, reading in further.items():
        if isinstance(reading, str):
            declared[reading] = [*declared.get(reading, ()), name]
        else:
            declared["bins"] = {**declared.get("bins", {}), name: reading}
    rows, keys = read_unsided(data, FairnessGraph(**declared), counts, keep_rows, seed)
    own = replace(rows, graph=graph, features={name: rows.features[name] for name in graph.features})
    return own, None if keys is None else dict(keys), rows.select(further)
