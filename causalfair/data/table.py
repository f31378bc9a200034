"""The table of the strata that occur."""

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


def cross_tabulate(
    first: Categorical, second: Categorical, given: Sequence[Categorical], weights: "Codes | Floats"
) -> StrataTable:
    stratum, example = strata_of(given, len(weights))
    shape = (len(example), len(first.levels), len(second.levels))
    cells = np.ravel_multi_index((stratum, first.codes, second.codes), shape)
    counts = np.bincount(cells, weights, int(np.prod(shape))).reshape(shape)
    return StrataTable(counts.astype(float), tuple(column.take(example) for column in given))
