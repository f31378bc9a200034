"""A document as one self-contained HTML page."""

import base64
import html
import re
from functools import cache
from typing import Any

from causalfair.display.document import Chart, Section

_RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+"
_RIGHT_TO_LEFT_WORDS = re.compile(f"{_RIGHT_TO_LEFT}( {_RIGHT_TO_LEFT})*")


def as_html(document: Section) -> str:
    return str(_template().render(document=document))


def notebook_frame(page: str) -> str:
    """The page in a frame of its own, so that its styles leave the notebook's alone."""
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width:100%;height:40em;border:0"></iframe>'


@cache
def _template() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("causalfair.display")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"image": _image, "words": _words}
    return environment.get_template("page.html")


def _words(text: str) -> Any:
    """Escaped, with Arabic and Hebrew set apart, or they would reverse the figures beside them."""
    from markupsafe import Markup, escape

    return Markup(_RIGHT_TO_LEFT_WORDS.sub(r"<bdi>\g<0></bdi>", str(escape(text))))


def _image(chart: Chart) -> str:
    from causalfair.display.notebook import portable_svg

    return "data:image/svg+xml;base64," + base64.b64encode(portable_svg(chart.draw)).decode()
