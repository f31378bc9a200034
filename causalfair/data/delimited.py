"""Text whose cells are parted by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from causalfair.data.headers import Header, find_header, headless_error, refuse_empty
from causalfair.data.numerals import with_decimal_points
from causalfair.errors import DataError

_DELIMITERS = ",;\t|"
_SEARCHED_CHARACTERS = 100_000


def read_delimited(text: str, wanted: Sequence[str], where: str) -> pd.DataFrame:
    """The cells as written, from the header down."""
    top = text[:_SEARCHED_CHARACTERS]
    delimiter, header = _layout(top, wanted)
    refuse_empty(header, where)
    names, *below = islice(_rows(top, delimiter), header.row, header.row + 2)
    longer = bool(below) and len(below[0]) == len(names) + 1
    # Some programs end every row but the header with a delimiter. R starts each with its number, in quotes.
    trailing = longer and not below[0][-1].strip()
    numbered = longer and bool(re.match(r'"\d+"[ \t]', top.splitlines()[header.row + 1]))
    try:
        table, whole = _cells(text, delimiter, header.row, len(names) + (trailing or numbered), where)
        if numbered:
            table.iloc[0] = ["", *names]
        if not whole and (table.iloc[:, len(names) + numbered - 1] == "").any():
            _refuse_short_rows(_rows(text, delimiter), header.row, numbered, where)
    except (DataError, pd.errors.ParserError):
        if wanted and not header.matched:
            raise headless_error(wanted, where) from None
        raise
    return table if delimiter == "," else with_decimal_points(table, wanted, semicolons=delimiter == ";")


def _layout(top: str, wanted: Sequence[str]) -> tuple[str, Header]:
    headers = {delimiter: find_header(_rows(top, delimiter), wanted) for delimiter in _DELIMITERS}
    delimiter = max(headers, key=lambda candidate: headers[candidate].merit)
    best, spaced = headers[delimiter], find_header(_rows(top, " "), wanted)
    # Titles and names have spaces too, so they part cells only in a header that nothing else parts.
    if spaced.matched > best.matched or (not best.matched and best.filled == 1):
        line = next(islice(io.StringIO(top, newline=None), spaced.row, None))
        if not set(_DELIMITERS) & set(re.sub('"[^"]*"', "", line).strip()):
            return " ", spaced
    return delimiter, best


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    lines: Iterator[str] = io.StringIO(text, newline=None)
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip(" \n") for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _cells(text: str, delimiter: str, skipped: int, width: int, where: str) -> tuple[pd.DataFrame, bool]:
    """The cells, and whether every row is known to be whole. A bare quotation mark is part of its cell."""
    if not skipped and (table := _regular_cells(text, delimiter, width)) is not None:
        return table, True

    def parsed(*, quoted: bool) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(text.encode()),
            sep=r"\s+" if delimiter == " " else delimiter,
            names=range(width),
            skiprows=skipped,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            dtype=str,
            na_filter=False,
        )

    def every_line_is_a_row() -> bool:
        lines = islice(io.StringIO(text, newline=None), skipped, None)
        return all(line.count(delimiter) == width - 1 for line in lines if line.strip())

    try:
        table = parsed(quoted=True)
    except pd.errors.ParserError:
        if not every_line_is_a_row():
            raise
    else:
        row = _row_that_swallows_others(table, delimiter) if '"' in text else None
        if row is None:
            return table, False
        if not every_line_is_a_row():
            raise DataError(
                f"In {where}, a quotation mark in row {skipped + row + 1} opens a cell that runs on over "
                "other rows. Close or remove the mark, or save the file again."
            )
    return parsed(quoted=False).apply(_unquoted), True


def _regular_cells(text: str, delimiter: str, width: int) -> pd.DataFrame | None:
    """The cells of a table with one whole row a line, which Arrow reads four times as fast as pandas."""
    from pyarrow import compute
    from pyarrow import csv as arrow

    if delimiter == " " or width < 2 or ('"' in text and (' "' in text or text.count('"') % 2)):
        return None
    names = list(map(str, range(width)))
    try:
        table = arrow.read_csv(
            pa.BufferReader(text.encode()),
            arrow.ReadOptions(column_names=names, use_threads=False),
            arrow.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            arrow.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    end = text[-_SEARCHED_CHARACTERS:]
    if len(table) != text.count("\n", 0, len(text) - len(end) + len(end.rstrip("\r\n"))) + 1:
        return None
    return pd.DataFrame(
        {
            place: (
                compute.ascii_ltrim(cells, " ")
                if compute.any(compute.starts_with(cells, " ")).as_py()
                else cells
            ).to_pandas()
            for place, cells in enumerate(table.columns)
        },
        copy=False,
    )


def _row_that_swallows_others(table: pd.DataFrame, delimiter: str) -> int | None:
    """A cell may hold line breaks. One that holds rows has lines of their width, with values like theirs."""
    width = table.shape[1]
    values = cache(lambda place: set(table.iloc[:, place].unique()) - {""})
    needed = 1 if delimiter == "\t" else min(2, width - 1)  # Prose is full of commas, and has few tabs.
    for place in range(width if needed else 0):
        cells = table.iloc[:, place]
        for row in np.flatnonzero(cells.str.contains("[\r\n]")).tolist():
            first, *between, last = re.split("[\r\n]+", cells.iloc[row])
            # The end of the first row and the start of the last make up one more.
            lines = (line.split(delimiter) for line in (*between, last + first))
            whole = [parts for parts in lines if len(parts) == width]
            if len(whole) > len(table) or any(
                sum(cell.strip() in values(column) for column, cell in enumerate(parts)) >= needed
                for parts in whole
            ):
                return int(row)
    return None


def _unquoted(cells: "pd.Series[str]") -> "pd.Series[str]":
    quoted = cells.str.fullmatch('"([^"]|"")*"')
    return cells.mask(quoted, cells.str[1:-1].str.replace('""', '"'))


def _refuse_short_rows(rows: Iterator[list[str]], header_row: int, numbered: bool, where: str) -> None:
    """pandas pads a short row at its end, but the cell that it lacks could be any. A lone cell is a note."""
    header = next(islice(rows, header_row, None))
    width = numbered + max(place for place, name in enumerate(header, 1) if name.strip())
    for line, row in enumerate(rows, header_row + 2):
        if len(row) < width and any(map(str.strip, row[1:])):
            raise DataError(
                f"In {where}, line {line} has {len(row)} cells and the header has {width}, so its values "
                "could be in the wrong columns. Mend the line, or save the file again."
            )
