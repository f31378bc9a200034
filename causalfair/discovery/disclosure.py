"""Which contexts of a list must go without their figures, since those would describe too few people."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalfair.data.columns import joint_codes
from causalfair.data.table import StrataTable
from causalfair.discovery.contexts import Contexts, members
from causalfair.display.privacy import too_few, withheld

_MOST_MATCHED = 200  # Contexts compared person by person. Later ones are compared by their conditions.


def withheld_contexts(contexts: Contexts, table: StrataTable, min_cell: int) -> NDArray[np.bool_]:
    """A context is withheld if a group in it is small, or taking it from another would leave a small one."""
    sizes = contexts.tables.sum(axis=2)
    hidden = np.asarray(too_few(sizes, min_cell).any(axis=1))
    if min_cell < 2 or not len(contexts):
        return hidden
    hidden[:_MOST_MATCHED] |= _near_twins(contexts.take(slice(_MOST_MATCHED)), table, min_cell)
    feature = np.append(pd.factorize(pd.Series([name for name, _ in contexts.vocabulary]))[0] + 1, 0)
    features, _ = joint_codes([(each, len(feature)) for each in feature[contexts.items].T], len(contexts))
    for depth in np.unique(contexts.depths):
        for specific, general in contexts.generalisations(depth):
            hidden[specific] |= too_few(sizes[general] - sizes[specific], min_cell).any(axis=1)
            # Contexts over the same features are disjoint, so their sum can be taken from a wider one.
            specific, general = specific[~hidden[specific]], general[~hidden[specific]]
            keys = [(general, len(contexts)), (features[specific], len(contexts))]
            family, example = joint_codes(keys, len(specific))
            rest = sizes[general[example]]
            np.subtract.at(rest, family, sizes[specific])
            for exposed in np.flatnonzero(too_few(rest, min_cell).any(axis=1)):
                parts = specific[family == exposed]
                hidden[parts] |= withheld(np.vstack([sizes[parts], rest[exposed]]), min_cell)[:-1].any(axis=1)
    return hidden


def _near_twins(contexts: Contexts, table: StrataTable, min_cell: int) -> NDArray[np.bool_]:
    """The contexts that hold nearly the same people of a group as an earlier one, by any features."""
    inside = np.zeros((len(contexts), len(table.counts)), dtype=bool)
    for index, flags in enumerate(inside):
        flags[members(table.columns, contexts.conditions(index), len(flags))] = True
    sizes, people = contexts.tables.sum(axis=2), table.counts.sum(axis=2)
    close = (np.abs(sizes[:, None] - sizes) < min_cell).any(axis=-1)
    twins = np.zeros(len(contexts), dtype=bool)
    for later, earlier in np.argwhere(np.tril(close, -1)):
        twins[later] |= too_few(people[inside[later] != inside[earlier]].sum(axis=0), min_cell).any()
    return twins


def without_figures(
    frame: pd.DataFrame, hidden: NDArray[np.bool_], head_counts: Sequence[str]
) -> pd.DataFrame:
    """The frame with the hidden rows' numbers blank, but for these columns."""
    if not hidden.any():
        return frame
    figures = frame.select_dtypes("number").drop(columns=list(head_counts))
    whole = dict.fromkeys(figures.select_dtypes("integer"), "Int64")
    return frame.assign(**{str(name): cells.mask(hidden) for name, cells in figures.astype(whole).items()})
