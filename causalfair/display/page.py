"""A document as one self-contained HTML page."""

import base64
import html
import io
from functools import cache
from typing import Any

from causalfair.display.document import Chart, Section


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
    environment.filters["image"] = _image
    return environment.get_template("page.html")


def _image(chart: Chart) -> str:
    drawing = io.BytesIO()
    chart.draw().savefig(drawing, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
