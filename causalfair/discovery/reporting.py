"""What the results share: their base, plain values, and the withholding of figures about too few people."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalfair.data.columns import Floats, joint_codes
from causalfair.data.dataset import Dataset, DatasetResult
from causalfair.data.table import StrataTable
from causalfair.discovery.contexts import Contexts, members
from causalfair.display.privacy import too_few, withheld
from causalfair.prejudice.results.omissions import Omissions, WithOmissions

_MOST_MATCHED = 200  # Contexts compared person by person. Later ones are compared by their conditions.


@dataclass(frozen=True, eq=False, repr=False)
class Discovery(WithOmissions, DatasetResult):
    """A finding about the protected group of some independent rows."""

    dataset: Dataset
    omissions: Omissions

    @property
    def protected(self) -> str:
        sensitive, _ = self.dataset.binary("Discovery")
        return f"{sensitive.name} = {sensitive.levels[0]}"

    def _rows_dict(self) -> dict[str, Any]:
        rows = {"rows_used": self.rows_used, "rows_dropped": self.rows_dropped}
        return {**rows, "notes": list(self.dataset.notes), **self.omissions.to_dict()}

    def _rows_lines(self) -> list[str]:
        dropped = [f"Left out {counted(count, 'row')} because {why}." for why, count in self.dataset.dropped]
        return [*self.dataset.notes, *dropped, *self.omissions.lines()]


def plain_records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows as strict JSON values: an infinite or undefined number is None."""
    records: list[dict[str, Any]] = json.loads(
        frame.to_json(orient="records", date_format="iso", default_handler=str)
    )
    # pandas writes at most 15 decimals, which would turn a small p-value into 0.
    for name, cells in frame.select_dtypes(float).items():
        for record, number in zip(records, cells.tolist(), strict=True):
            if record[str(name)] is not None:
                record[str(name)] = number
    return records


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def count_columns(tables: Floats) -> dict[str, np.ndarray]:
    counts = tables.astype(np.int64)
    return {
        "protected_denied": counts[:, 0, 0],
        "protected": counts[:, 0].sum(axis=1),
        "unprotected_denied": counts[:, 1, 0],
        "unprotected": counts[:, 1].sum(axis=1),
    }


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
    inside = cache(lambda index: members(table.columns, contexts.conditions(index), len(table.counts)))
    sizes, people = contexts.tables.sum(axis=2), table.counts.sum(axis=2)
    close = (np.abs(sizes[:, None] - sizes) < min_cell).any(axis=-1)
    twins = np.zeros(len(contexts), dtype=bool)
    for later, earlier in np.argwhere(np.tril(close, -1)):
        if not twins[later]:
            differing = np.setxor1d(inside(later), inside(earlier), assume_unique=True)
            twins[later] = too_few(people[differing].sum(axis=0), min_cell).any()
    return twins


def without_figures(
    frame: pd.DataFrame, hidden: NDArray[np.bool_], head_counts: Sequence[str]
) -> pd.DataFrame:
    """The frame with the hidden rows' numbers blank, but for these columns."""
    if not hidden.any():
        return frame
    figures = frame.select_dtypes("number").drop(columns=list(head_counts), errors="ignore")
    whole = dict.fromkeys(figures.select_dtypes("integer"), "Int64")
    return frame.assign(**{str(name): cells.mask(hidden) for name, cells in figures.astype(whole).items()})
