"""The table of the strata that occur."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalfair.data.columns import MISSING, Categorical, Codes, Column, Floats, any_unknown, joint_codes
from causalfair.graph.edges import INTERSECTION
from causalfair.limits import MAX_TABLE_CELLS, refuse_past


@dataclass(frozen=True, eq=False)
class StrataTable:
    """``counts[stratum, group, outcome]``. Each of ``columns`` has one row for each stratum."""

    counts: Floats
    columns: tuple[Categorical, ...]

    def labels(self) -> pd.DataFrame:
        """The values that define each stratum."""
        values = {column.name: np.array(column.levels, dtype=object)[column.codes] for column in self.columns}
        return pd.DataFrame(values, index=pd.RangeIndex(len(self.counts)))


def strata_of(columns: Sequence[Categorical], rows: int) -> tuple[Codes, Codes]:
    """Each row's stratum, and one row of each stratum."""
    return joint_codes(columns, rows)


def intersection(columns: Sequence[Column]) -> Column:
    """A level for each combination that occurs. It is missing, or unknown, if any of its parts is."""
    if len(columns) == 1:
        return columns[0]
    parts = [column for column in columns if isinstance(column, Categorical)]
    cell, example = strata_of(parts, len(parts[0].codes))
    cells = [[part.levels[part.codes[row]] for part in parts] for row in example]
    levels = tuple(MISSING if MISSING in labels else INTERSECTION.join(labels) for labels in cells)
    unknown = any_unknown([part.take(example) for part in parts], len(example))
    words = tuple(level for level, blank in zip(levels, unknown, strict=True) if blank and level != MISSING)
    return Categorical(INTERSECTION.join(part.name for part in parts), cell, levels, unknown_labels=words)


def tally(codes: Sequence[Codes], shape: tuple[int, ...], weights: "Codes | Floats") -> Floats:
    """The sum of the weights in each cell of a table with one axis for each array of codes."""
    cells = np.asarray(codes[0], dtype=np.intp)
    for axis, size in zip(codes[1:], shape[1:], strict=True):
        cells = cells * size + axis
    return np.bincount(cells, weights, math.prod(shape)).reshape(shape).astype(float, copy=False)


def cross_tabulate(
    first: Categorical, second: Categorical, given: Sequence[Categorical], weights: "Codes | Floats"
) -> StrataTable:
    counts, columns = tabulate(weights[None], given, [first, second])
    return StrataTable(counts[0], tuple(columns))


def tabulate(
    counts: "Codes | Floats", given: Sequence[Categorical], crossed: Sequence[Categorical]
) -> tuple[Floats, list[Categorical]]:
    """From ``counts[table, row]`` to ``(table, stratum, *crossed levels)``, and the strata's values."""
    stratum, example = strata_of(given, counts.shape[1])
    shape = (len(counts), len(example), *(len(column.levels) for column in crossed))
    size = math.prod(shape[1:])
    refuse_past(MAX_TABLE_CELLS, size, "table cells", "Pool the values of the columns that have many.")
    cell = (
        np.ravel_multi_index((stratum, *(column.codes for column in crossed)), shape[1:]) if size else stratum
    )
    places = size * np.arange(len(counts))[:, None] + cell
    tables = np.bincount(places.ravel(), counts.ravel(), size * len(counts))
    return tables.reshape(shape).astype(float), [column.take(example) for column in given]
