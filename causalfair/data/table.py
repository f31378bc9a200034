"""The table of the strata that occur."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalfair.data.columns import Categorical, Codes, Floats, joint_codes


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
    return joint_codes([(column.codes, len(column.levels)) for column in columns], rows)


def tally(codes: Sequence[Codes], shape: tuple[int, ...], weights: "Codes | Floats") -> Floats:
    """The sum of the weights in each cell of a table with one axis for each array of codes."""
    cells = np.asarray(codes[0], dtype=np.intp)
    for axis, size in zip(codes[1:], shape[1:], strict=True):
        cells = cells * size + axis
    return np.bincount(cells, weights, math.prod(shape)).reshape(shape).astype(float, copy=False)


def cross_tabulate(
    first: Categorical, second: Categorical, given: Sequence[Categorical], weights: "Codes | Floats"
) -> StrataTable:
    stratum, example = strata_of(given, len(weights))
    shape = (len(example), len(first.levels), len(second.levels))
    counts = tally([stratum, first.codes, second.codes], shape, weights)
    return StrataTable(counts, tuple(column.take(example) for column in given))
