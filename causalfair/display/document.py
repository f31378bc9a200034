"""What a result says: sections of sentences, tables and charts, in no particular form."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    """Cells that are already text. The first column names the rows.

    ``figures`` are the columns to align to the right. When they are given, the others may be wrapped.
    ``styles`` holds a class of the page's style sheet for each row.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    figures: Sequence[int] | None = None
    styles: Sequence[str] = ()


@dataclass(frozen=True)
class Chart:
    """A figure that is drawn only when it is shown. ``name`` is what ``plot`` calls it."""

    name: str
    description: str
    draw: Callable[[], "Figure"]


@dataclass(frozen=True)
class Section:
    """``style`` is a class of the page's style sheet.

    What is not ``printed`` is for the page alone, and what is not ``on_page`` for the text alone.
    """

    title: str
    blocks: Sequence["Block"]
    style: str = ""
    printed: bool = True
    on_page: bool = True

    def charts(self) -> Iterator[Chart]:
        for block in self.blocks:
            if isinstance(block, Section):
                yield from block.charts()
            elif isinstance(block, Chart):
                yield block


Block: TypeAlias = str | Table | Chart | Section
