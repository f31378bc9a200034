"""A document as text for a terminal."""

import re
import textwrap
from typing import TextIO

from causalfair.display.document import Block, Section, Table

WIDTH = 100
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str, stream: TextIO | None = None) -> str:
    """Keep labels from steering the terminal, or from failing in its encoding."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return _CONTROL.sub("?", text).encode(encoding, "backslashreplace").decode(encoding)


def as_text(document: Section) -> str:
    """The document without its title and charts. Sentences inside a section are wrapped and indented."""
    return printable("\n".join(line for block in document.blocks for line in _lines(block, "")).strip("\n"))


def _lines(block: Block, indent: str) -> list[str]:
    if isinstance(block, str):
        if not indent:
            return [block] * bool(block)
        return textwrap.wrap(
            block, WIDTH, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False
        )
    if isinstance(block, Table):
        rows = [row for row in (block.header, *block.rows) if row]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if isinstance(block, Section) and block.printed:
        inner = [line for each in block.blocks for line in _lines(each, indent + "  " * bool(block.title))]
        lines = [indent + block.title, *inner] if block.title and inner else inner
        return ["", *lines] if lines and lines[0] and not indent else lines
    return []
