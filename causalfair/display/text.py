"""A document as text for a terminal."""

import re
import textwrap
import unicodedata
from itertools import zip_longest
from typing import TextIO

from causalfair.display.document import Block, Section, Table

WIDTH = 100
_NARROWEST = 20  # A column of words is not wrapped to less.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str, stream: TextIO | None = None) -> str:
    """Keep labels from steering the terminal, or from failing in its encoding."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return _CONTROL.sub("?", text).encode(encoding, "backslashreplace").decode(encoding)


def as_text(document: Section, *, titled: bool = False) -> str:
    """The document without its charts. Sentences inside a section are wrapped and indented."""
    lines = [document.title] * titled + [line for block in document.blocks for line in _lines(block, "")]
    return printable("\n".join(lines).strip("\n"))


def width_of(text: str) -> int:
    """The columns that a terminal gives it: two for an East Asian character, and none for an accent."""
    if text.isascii():
        return len(text)
    spacing = [letter for letter in text if unicodedata.category(letter) not in ("Mn", "Me", "Cf")]
    return len(spacing) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in spacing)


def _lines(block: Block, indent: str) -> list[str]:
    if isinstance(block, str):
        if not indent:
            return [block] * bool(block)
        return textwrap.wrap(
            block, WIDTH, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False
        )
    if isinstance(block, Table):
        return [indent + line for line in _table(block, WIDTH - len(indent))]
    if isinstance(block, Section) and block.printed:
        inner = [line for each in block.blocks for line in _lines(each, indent + "  " * bool(block.title))]
        lines = [indent + block.title, *inner] if block.title and inner else inner
        return ["", *lines] if lines and lines[0] and not indent else lines
    return []


def _table(table: Table, room: int) -> list[str]:
    rows, figures = [row for row in (table.header, *table.rows) if row], table.figures or ()
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
    if table.figures is not None and sum(widths) + 2 * len(widths) - 2 > room:
        widths = _narrowed(table, widths, room - 2 * len(widths) + 2)
    lines = []
    for row in rows:
        wrapped = [
            textwrap.wrap(cell, width, break_on_hyphens=False)
            if len(cell) > width > 0 and table.figures is not None
            else [cell]
            for cell, width in zip(row, widths, strict=True)
        ]
        for cells in zip_longest(*wrapped, fillvalue=""):
            gaps = [" " * (width - width_of(cell)) for cell, width in zip(cells, widths, strict=True)]
            padded = [gaps[at] + cell if at in figures else cell + gaps[at] for at, cell in enumerate(cells)]
            lines.append("  ".join(padded).rstrip())
    return lines


def _narrowed(table: Table, widths: list[int], room: int) -> list[int]:
    """Headings give way first, and then the columns of words. A figure is never broken."""
    bodies = [max((width_of(row[at]) for row in table.rows), default=0) for at in range(len(widths))]
    words = [max(map(width_of, heading.split() or [""])) for heading in table.header] or bodies
    whole = list(map(max, bodies, words))
    broken = [
        width if at in (table.figures or ()) else min(width, _NARROWEST) for at, width in enumerate(whole)
    ]
    for least in whole, broken:
        while sum(widths) > room and max(spare := [a - b for a, b in zip(widths, least, strict=True)]) > 0:
            widths[spare.index(max(spare))] -= 1
    return widths
