"""Reading a table from a file as people save it."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from causalfair.data.labels import folded, label
from causalfair.data.limits import MAX_TEXT_FILE_BYTES
from causalfair.data.numerals import with_decimal_points
from causalfair.errors import CausalFairError, DataError, LimitError, listing

PARQUET_SUFFIXES = (".parquet", ".pq")
_EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 50


def read_table(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    """A CSV, TSV or spreadsheet with its cells as written. The header is the row that names ``wanted``."""
    try:
        table = (
            _read_sheet(path, wanted) if path.suffix.lower() in _EXCEL_SUFFIXES else _read_text(path, wanted)
        )
    except CausalFairError:
        raise
    except (OSError, EOFError, ValueError, BadZipFile, csv.Error) as error:
        raise DataError(
            f"Cannot read {path}: {str(error).strip()}. Mend the file, or save it again."
        ) from error
    names = [label(name) for name in table.iloc[0]]
    body = table.iloc[1:].set_axis(names, axis=1)
    blank = body.apply(lambda cells: cells.isin([cell for cell in cells.unique() if not label(cell)]))
    # Files joined end to end repeat their header.
    repeated = (body == table.iloc[0].to_numpy()).all(axis=1)
    kept: pd.DataFrame = body.loc[
        ~(blank.all(axis=1) | repeated), ~blank.all().to_numpy() | (body.columns != "")
    ]
    return kept.reset_index(drop=True)


def _find_header(rows: Iterable[Sequence[Any]], wanted: Sequence[str]) -> tuple[tuple[int, int], int]:
    """How well the best row serves as a header (names matched, then cells filled), and its place."""
    keys = set(map(folded, wanted))
    cells = [set(map(folded, row)) - {""} for row in islice(rows, _HEADER_SEARCH_ROWS)]
    scores = [(len(row & keys), len(row)) for row in cells] or [(0, 0)]
    return max(scores), scores.index(max(scores))


def _read_text(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    text = _decode(path)

    top = text[:100_000]
    headers = {delimiter: _find_header(_rows(top, delimiter), wanted) for delimiter in _DELIMITERS}
    delimiter = max(headers, key=lambda candidate: headers[candidate][0])
    (_, filled), header_row = headers[delimiter]
    if not filled:
        raise DataError(f"{path} is empty. Give a table with a header row and one row for each decision.")
    first_rows = list(islice(_rows(top, delimiter), header_row, header_row + 2))
    # Some programs end every row but the header with a delimiter.
    trailing = len(first_rows[-1]) == len(first_rows[0]) + 1 and not first_rows[-1][-1].strip()
    table = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=delimiter,
        names=range(len(first_rows[0]) + trailing),
        skiprows=header_row,
        skipinitialspace=True,
        dtype=str,
        na_filter=False,
    )
    if (table.iloc[:, len(first_rows[0]) - 1] == "").any():
        _refuse_short_rows(path, _rows(text, delimiter), header_row)
    return table if delimiter == "," else with_decimal_points(table, wanted, semicolons=delimiter == ";")


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)


def _refuse_short_rows(path: Path, rows: Iterator[list[str]], header_row: int) -> None:
    """pandas pads a short row at its end, but the cell that it lacks could be any. A lone cell is a note."""
    header = next(islice(rows, header_row, None))
    width = max(place for place, name in enumerate(header, 1) if name.strip())
    for line, row in enumerate(rows, header_row + 2):
        if len(row) < width and any(map(str.strip, row[1:])):
            raise DataError(
                f"In {path}, line {line} has {len(row)} cells and the header has {width}, "
                "so its values could "
                "be in the wrong columns. Mend the line, or save the file again."
            )


def _decode(path: Path) -> str:
    from charset_normalizer import from_bytes
    from pandas.io.common import get_handle  # type: ignore[import-not-found,unused-ignore]

    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        content = (
            opened.handle.read(MAX_TEXT_FILE_BYTES + 1)
            if path.stat().st_size <= MAX_TEXT_FILE_BYTES
            else None
        )
    if content is None or len(content) > MAX_TEXT_FILE_BYTES:
        raise LimitError(
            f"{path} holds more than 2 GiB of text. Save it as Parquet, or pass a DuckDB relation."
        )
    decoded = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if decoded is None or "\0" in str(decoded):
        raise DataError(f"{path} is not text in UTF-8, UTF-16 or cp1252. Save it as CSV in UTF-8.")
    return str(decoded)


def _read_sheet(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="calamine")
    except CalamineError as error:
        raise ValueError(error) from error
    headers = {name: _find_header(sheet.itertuples(index=False), wanted) for name, sheet in sheets.items()}
    best = max(headers, key=lambda name: headers[name][0])
    (matched, filled), header_row = headers[best]
    if not filled:
        raise DataError(f"{path} is empty. Give a table with a header row and one row for each decision.")
    rivals = [name for name, ((count, _), _) in headers.items() if count == matched]
    if matched and len(rivals) > 1:
        raise DataError(
            f"Sheets {listing(rivals)} of {path} all hold the columns. Save the one to use on its own."
        )
    return sheets[best].iloc[header_row:]
