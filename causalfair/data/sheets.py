"""Excel and OpenDocument workbooks."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from causalfair.data.headers import find_header, refuse_empty
from causalfair.data.labels import folded
from causalfair.data.numerals import with_decimal_points
from causalfair.errors import DataError, listing

SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Merge = tuple[int, int, int]  # The column, the first row and the last.


def read_sheet(content: bytes, suffix: str, wanted: Sequence[str], where: str) -> pd.DataFrame:
    """The cells of the one sheet that holds ``wanted``, from the header down."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    book, is_excel = CalamineWorkbook.from_filelike(io.BytesIO(content)), suffix != ".ods"
    sheets = {
        about.name: book.get_sheet_by_name(about.name, load_merged_cells=is_excel)
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet
    }
    cells = {name: sheet.to_python(skip_empty_area=False) for name, sheet in sheets.items()}
    headers = {name: find_header(rows, wanted) for name, rows in cells.items()}
    best = max(headers, key=lambda name: headers[name].merit)
    header = headers[best]
    refuse_empty(header, where)
    rivals = [name for name in headers if headers[name].matched == header.matched]
    if header.matched and len(rivals) > 1:
        raise DataError(
            f"Sheets {listing(rivals)} of {where} all hold the columns. Save the one to use on its own."
        )
    rows = [list(map(_as_typed, row)) for row in cells[best]]
    merges = (
        [(column, first, last) for (first, column), (last, _) in sheets[best].merged_cell_ranges]
        if is_excel
        else list(_open_document_merges(content, best))
    )
    merged_only = _fill_down(rows, merges)
    top = find_header(rows, wanted).row
    for row in merged_only:
        if row > top and rows[row] != rows[top] and sum(cell != "" for cell in rows[row]) > 1:
            raise DataError(
                f"Row {row + 1} of {where} holds only cells merged from above, so it could be another person "
                "or the same one. Unmerge the cells, and give each person a row."
            )
    # pandas writes the names of a group-by's figures above those of its keys.
    for above in rows[max(top - 2, 0) : top]:
        for column, cell in enumerate(above):
            if rows[top][column] == "" and folded(cell) in map(folded, wanted):
                rows[top][column] = cell
    return _with_typed_decimals(pd.DataFrame(rows[top:], dtype=object))


def _with_typed_decimals(table: pd.DataFrame) -> pd.DataFrame:
    """Numbers pasted in from another locale stay text, such as 12,5."""
    is_text = table.map(lambda cell: isinstance(cell, str))
    texts = with_decimal_points(table.where(is_text, "").astype(str), (), semicolons=False)
    return table.mask(is_text, texts.astype(object))


def _as_typed(cell: Any) -> Any:
    """A workbook stores every number as a float, and a day as its midnight."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return datetime(cell.year, cell.month, cell.day) if type(cell) is date else cell


def _fill_down(rows: list[list[Any]], merges: list[Merge]) -> list[int]:
    """Give each row the merged values that cover it, and list the rows that held nothing else.

    Values do not spread sideways: a footnote or a "Total" merged across the table is nobody's record.
    """
    filled = []
    for column, first, last in merges:
        if first < len(rows) and column < len(rows[first]) and (value := rows[first][column]) != "":
            for row in range(first + 1, min(last + 1, len(rows))):
                if rows[row][column] != "":  # pandas overstates the spans in an OpenDocument.
                    break
                filled.append((row, column, value))
    merged_only = sorted(
        row for row in {row for row, _, _ in filled} if all(cell == "" for cell in rows[row])
    )
    for row, column, value in filled:
        rows[row][column] = value
    return merged_only


def _open_document_merges(content: bytes, sheet: str) -> Iterator[Merge]:
    """calamine reads merges from Excel's formats only."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        document = archive.read("content.xml")
    if b"number-rows-spanned" not in document:
        return
    tables = ElementTree.fromstring(document).iter(f"{_TABLE}table")
    row = 0
    for cells in next(one for one in tables if one.get(f"{_TABLE}name") == sheet).iter(f"{_TABLE}table-row"):
        column = 0
        for cell in cells:
            span = int(cell.get(f"{_TABLE}number-rows-spanned", 1))
            end = column + int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            if span > 1:
                yield from ((place, row, row + span - 1) for place in range(column, end))
            column = end
        row += int(cells.get(f"{_TABLE}number-rows-repeated", 1))
