"""Finding the unused columns that may name people, from as few rows as will settle it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes, are_whole, joint_codes, spaced
from causalfair.data.dependence import (
    LEAST_VALUES,
    MOST_MIXED,
    codes_of,
    may_name_people,
    mixed_share,
    sample_is_mixed,
)
from causalfair.data.engines import distinct_count
from causalfair.data.files import Table
from causalfair.data.labels import label
from causalfair.data.opening import fetch, peek, rows_holding, source_length
from causalfair.data.parquet import ParquetFiles
from causalfair.data.raw import RawColumn, factorize_cells, label_codes
from causalfair.data.unknowns import unknown_among
from causalfair.errors import DataError, LimitError

_ROWS_GLANCED = 100
_PLAINLY_MIXED_ROWS = 12  # Of those glanced at.
_ROWS_SCREENED = 2_000
ROWS_JUDGED = 50_000  # A frame this short is judged whole as quickly as it is screened.
_ROWS_SEARCHED = 5_000_000  # Past this, a column is read whole only if some of its values call for it.


def candidate_keys(
    source: Any, sensitive: list[int], unused: Mapping[int, str], coded: dict[int, RawColumn]
) -> dict[int, str]:
    """The unused columns, by place, whose values are numerous and hold one group each.

    Whole columns that had to be factorized are left in ``coded``.
    """
    whole = source.frame if isinstance(source, Table) else None
    few = peek(source, _ROWS_SCREENED) if whole is None else whole
    glance = few.iloc[spaced(len(few), _ROWS_GLANCED)].to_numpy(object)
    cells = np.where(pd.isna(glance), "", glance).T.tolist()
    unused = {
        place: name for place, name in unused.items() if not _plainly_mixed(cells[place], cells[sensitive[0]])
    }
    rows = cache(lambda: source_length(source))
    if unused and (whole is None or len(whole) > ROWS_JUDGED):
        few = few.iloc[spaced(len(few), _ROWS_SCREENED)]
        group = _groups([factorize_cells(few.iloc[:, place], False) for place in sensitive])
        unused = {
            place: name
            for place, name in unused.items()
            if _passes(source, [*sensitive, place], few.iloc[:, place], group, rows)
        }
    if unused and whole is not None:
        coded |= {place: factorize_cells(whole.iloc[:, place], source.typed) for place in sensitive}
        group = _groups(list(coded.values()))
        return {
            place: name for place, name in unused.items() if _names_people(whole.iloc[:, place], group, None)
        }
    return {place: name for place, name in unused.items() if _passes_fetched(source, sensitive, place, rows)}


def _plainly_mixed(values: list[Any], groups: list[Any]) -> bool:
    """Whether these few rows show a column's values to be shared between groups. A blank is empty text."""
    first: dict[str, str] = {}
    mixed = 0
    for value, group in zip(map(str, values), map(str, groups), strict=True):
        if value and group and first.setdefault(value, group) != group:
            mixed += 1
            if mixed == _PLAINLY_MIXED_ROWS:
                return True
    return False


def _passes(
    source: Any, places: list[int], cells: "pd.Series[Any]", group: Codes, rows: Callable[[], int]
) -> bool:
    """Whether some of a column's rows leave it worth reading whole."""
    key = codes_of(cells)
    if key is None or (mixed := mixed_share(key, group, None)) > 2 * MOST_MIXED:
        return False
    if not np.isnan(mixed) or rows() <= ROWS_JUDGED:
        return True
    # Among very many rows, a pass over each unused measurement would cost too much.
    if cells.dtype.kind == "f" and not are_whole(cells.to_numpy(float, na_value=np.nan)):
        return False
    if rows() <= _ROWS_SEARCHED:
        return True
    try:
        values = cells[key >= 0].drop_duplicates().tolist()
        return bool(values) and _holds_one_group_each(rows_holding(source, places, values))
    except DataError:  # The engine cannot compare these values.
        return True


def _holds_one_group_each(frame: pd.DataFrame) -> bool:
    key = codes_of(frame.iloc[:, -1]) if len(frame) else None
    return key is not None and mixed_share(key, _leading_groups(frame), None) <= 2 * MOST_MIXED


def _passes_fetched(source: Any, sensitive: list[int], place: int, rows: Callable[[], int]) -> bool:
    if not (isinstance(source, ParquetFiles) or LEAST_VALUES <= distinct_count(source, place) < rows()):
        return False
    try:
        frame, repeats, _, _ = fetch(source, [*sensitive, place], 0, False, False, None)
    except LimitError:
        return False
    return _names_people(frame.iloc[:, -1], _leading_groups(frame), repeats)


def _names_people(cells: "pd.Series[Any]", group: Codes, repeats: Codes | None) -> bool:
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf":
        numbers = cells.to_numpy(float)
        # As floats, longer codes would run together.
        if not (np.abs(numbers) >= 2**53).any() and sample_is_mixed(numbers, group, repeats):
            return False
    return may_name_people(codes_of(cells), group, repeats)


def _leading_groups(frame: pd.DataFrame) -> Codes:
    return _groups([factorize_cells(cells, False) for _, cells in frame.iloc[:, :-1].items()])


def _groups(parts: Sequence[RawColumn]) -> Codes:
    """Each row's group, or -1 where it is unknown."""
    codes = []
    for part in parts:
        labels = [] if part.values.dtype.kind in "iuf" else list(map(label, part.values))
        codes.append(label_codes(part, np.flatnonzero(np.isin(labels, unknown_among(labels, groups=True)))))
    if len(codes) == 1:
        return codes[0]
    joint, _ = joint_codes([(each + 1, int(each.max()) + 2) for each in codes], len(codes[0]))
    return np.where(np.min(codes, axis=0) < 0, -1, joint)
