"""Finding the header among the cells of a text file or a sheet, and the records under it."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalfair.data.labels import folded, label
from causalfair.errors import DataError, listing, suggestion

_SEARCHED_ROWS = 50
_MOST_FURTHER_HEADERS = 3
_ROWS_PER_LEVEL = 5  # With this many rows for each of its values, a column is expected to repeat them.
_NUMBER = re.compile(r"[-+($€£]*[.,]?\d[-+\d.,:/e ]*[%)€]?")
_UNIT_OR_RULE = re.compile(r"[(\[]\D+[)\]]|[-=:+]+")  # Such as (years), or ---.


class Header(NamedTuple):
    """A row that could be the header: the wanted names in it, its distinct cells, and its place."""

    matched: int
    filled: int
    row: int

    @property
    def merit(self) -> tuple[int, int]:
        return self.matched, self.filled


def find_header(rows: Iterable[Sequence[Any]], wanted: Sequence[str]) -> Header:
    keys = set(map(folded, wanted))
    cells = [set(map(folded, row)) - {""} for row in islice(rows, _SEARCHED_ROWS)]
    headers = [Header(len(row & keys), len(row), place) for place, row in enumerate(cells)]
    return max(headers, key=lambda header: header.merit, default=Header(0, 0, 0))


def refuse_empty(header: Header, where: str) -> None:
    if not header.filled:
        raise DataError(f"The table in {where} is empty. Give a header row and one row for each decision.")


def records_under_header(
    table: pd.DataFrame, wanted: Sequence[str], where: str
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The records of a table whose first row is its header, and notes for the reader."""
    names = [label(name) for name in table.iloc[0]]
    empty = np.arange(len(table))
    for _, cells in table.items():
        empty = (
            empty[_are_blank(cells if len(empty) == len(table) else cells.iloc[empty])]
            if len(empty)
            else empty
        )
    used = [bool(name) or not _are_blank(table.iloc[:, place]).all() for place, name in enumerate(names)]
    table = _without(table.set_axis(names, axis=1).loc[:, used], empty)
    heading = _equal_rows(table, 0)  # Files joined end to end repeat their header.
    if not set(map(folded, wanted)) <= set(map(folded, names)):
        _refuse_headless(_without(table, np.flatnonzero(heading)), wanted, where)
    notes = []
    for place in range(1, min(len(table), _MOST_FURTHER_HEADERS + 1)):
        if heading[place]:
            continue
        further = _equal_rows(table, place) & np.roll(heading, 1)
        if not _describes_columns(table.iloc[place], table, ~(heading | further)):
            break
        heading |= further
        notes.append(f"Row {place + 1} of the table in {where} was taken for a further header, not a person.")
    return _without(table, np.flatnonzero(heading)).reset_index(drop=True), tuple(notes)


def _are_blank(cells: "pd.Series[Any]") -> np.ndarray:
    # Text from "!" to "~" starts with a visible character, which settles nearly every cell at once.
    texts = cells.astype(str)
    blank = np.array(~((texts >= "!") & (texts <= "~")))
    doubtful = cells[blank]
    blank[blank] = doubtful.isin([cell for cell in doubtful.unique() if not label(cell)])
    return blank


def _without(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """Where the rows are the first, nothing is copied."""
    if np.array_equal(rows, np.arange(len(rows))):
        return table.iloc[len(rows) :]
    return table.iloc[np.delete(np.arange(len(table)), rows)]


def _equal_rows(table: pd.DataFrame, place: int) -> np.ndarray:
    rows = np.ones(len(table), dtype=bool)
    for column, cell in enumerate(table.iloc[place]):
        if np.count_nonzero(rows) > 1:
            rows &= (table.iloc[:, column] == cell).to_numpy()
    return rows


def _describes_columns(row: "pd.Series[Any]", table: pd.DataFrame, others: np.ndarray) -> bool:
    """Whether a row holds labels or units: words that no other row has, where a record would have none."""
    cells = {place: folded(cell) for place, cell in enumerate(row) if label(cell)}
    # A name that is merged over two rows, or written in both, settles it whatever stands beside it.
    echoes = {place: cell for place, cell in cells.items() if cell == folded(table.columns[place])}
    marked = all(map(_UNIT_OR_RULE.fullmatch, cells.values()))
    if not (echoes or marked) and (
        len(set(cells.values())) < 2 or any(map(_NUMBER.fullmatch, cells.values()))
    ):
        return False
    judged = echoes or cells
    if any((table.iloc[:, place] == row.iloc[place])[others].any() for place in judged):
        return False
    out_of_place = 0
    for place, cell in judged.items():
        values = set(map(folded, table.iloc[:, place][others].unique())) - {""}
        if cell in values:
            return False
        numeric = 2 * sum(bool(_NUMBER.fullmatch(value)) for value in values) > len(values)
        out_of_place += numeric or 0 < len(values) * _ROWS_PER_LEVEL <= others.sum()
    return bool(echoes) or out_of_place >= (1 if marked else 2)


def _refuse_headless(body: pd.DataFrame, wanted: Sequence[str], where: str) -> None:
    """A first row that names nothing may be somebody's record, so it is shown only when it cannot be."""
    names, keys = list(body.columns), set(map(folded, wanted))

    def recurs(place: int) -> bool:
        return folded(names[place]) in map(folded, body.iloc[:, place].unique())

    if any(folded(name) in keys and not recurs(place) for place, name in enumerate(names)):
        return
    named = [place for place, name in enumerate(names) if name]
    if (
        not any(_NUMBER.fullmatch(names[place]) or recurs(place) for place in named)
        and (body.nunique() * _ROWS_PER_LEVEL).between(1, len(body)).iloc[named].any()
    ):
        return
    raise headless_error(wanted, where, names)


def headless_error(wanted: Sequence[str], where: str, cells: Sequence[str] = ()) -> DataError:
    hint = next(filter(None, (suggestion(name, cells) for name in wanted)), "")
    return DataError(
        f"No header row in {where} names {listing(wanted)}.{hint} "
        "If the table has no header, add a first row with the columns' names; if it has one, use its names."
    )
