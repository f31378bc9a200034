"""The look that the figures share. Matplotlib loads with the first, and pyplot is never touched."""

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from causalfair.display.text import printable, width_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")
BLUE, RED, GREEN, ORANGE, _, SKY, _ = PALETTE
GREY = "#666666"


def new_figure(width: float = 7.0, height: float = 3.5) -> "Figure":
    from causalfair.display.notebook import NotebookFigure

    return NotebookFigure(figsize=(width, height), dpi=110, layout="constrained")


def add_axes(figure: "Figure", *position: Any, title: str = "", **options: Any) -> "Axes":
    axes: Axes = figure.add_subplot(*position, **options)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_prop_cycle(color=PALETTE)
    axes.set_title(plain(title, 240 if title.isascii() else 55), loc="left", fontsize=11, wrap=True)
    return axes


def label_rows(axes: "Axes", labels: Iterable[object], **font: Any) -> np.ndarray:
    """One row for each label, from the top down. Gives the rows' heights."""
    texts = [plain(label) for label in labels]
    rows = np.arange(len(texts))
    axes.set_yticks(rows, texts, **font)
    axes.set_ylim(len(texts) - 0.5, -0.5)
    return rows


def plain(text: object, width: int = 40) -> str:
    """A label from the data, wrapped, with dollar signs kept from starting mathematics."""
    label = printable(str(text))
    width = max(width * len(label) // max(width_of(label), len(label), 1), 2)
    return textwrap.fill(label, width, max_lines=3, placeholder="…").replace("$", r"\$")
