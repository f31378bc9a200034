"""Figures for notebooks, files and pages. Importing this loads matplotlib."""

import io
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.text import Text

# Text stays text, for the reader's own fonts to draw, and nothing depends on the run or on the user's style.
_PORTABLE = {"svg.fonttype": "none", "svg.hashsalt": "causalfair"}


class NotebookFigure(Figure):
    """A figure that a notebook shows although pyplot never saw it, and that finds fonts for other scripts."""

    borrows_fonts = True

    def draw(self, renderer: Any) -> None:
        for text in self.findobj(Text) if self.borrows_fonts else ():
            if not text.get_text().isascii():
                own = get_font(findfont(text.get_fontproperties()))
                lacking = [letter for letter in text.get_text() if not own.get_char_index(ord(letter))]
                others = filter(None, map(_family_with, filter(str.isprintable, lacking)))
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *others])))
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


@cache
def _family_with(letter: str) -> str | None:
    for font in sorted(fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name)):
        if font.style == "normal" and font.weight == 400 and not font.name.startswith("Last Resort"):
            try:
                if get_font(font.fname).get_char_index(ord(letter)):
                    return font.name
            except (OSError, RuntimeError):  # The list of fonts is cached, and can outlive a file.
                continue
    return None


def portable_svg(draw: Callable[[], Figure]) -> bytes:
    """The same bytes whatever fonts this machine has."""
    drawing = io.BytesIO()
    with matplotlib.style.context(["default", _PORTABLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = draw()
        if isinstance(figure, NotebookFigure):
            figure.borrows_fonts = False
        figure.savefig(drawing, format="svg", metadata={"Date": None, "Creator": None})
    return drawing.getvalue()
