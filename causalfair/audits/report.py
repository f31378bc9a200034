"""An audit as one self-contained HTML page."""

import base64
import html
import io
import json
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from causalfair import __version__
from causalfair.audits import findings, units
from causalfair.audits.audit import Audit
from causalfair.audits.groups import GroupAudits
from causalfair.audits.plots import available_plots


def html_report(result: object) -> str:
    assert isinstance(result, Audit | GroupAudits)
    audits: Any = [result] if isinstance(result, Audit) else result.values()
    settings = vars(result.options) | {"graph": result.dataset.graph.to_dict()}
    context = {
        "result": result,
        "say": findings,
        "units": units,
        "graph": result.dataset.graph,
        "version": __version__,
        "fingerprint": result.dataset.fingerprint() if all(each.fingerprint for each in audits) else None,
        "settings": {
            name: json.dumps(value, ensure_ascii=False, default=str) for name, value in settings.items()
        },
    }
    if isinstance(result, GroupAudits):
        return _templates().get_template("groups.html").render(context)
    return _templates().get_template("audit.html").render(context, plots=available_plots(result))


def notebook_frame(page: str) -> str:
    """The page in a frame of its own, so that its styles leave the notebook's alone."""
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width:100%;height:40em;border:0"></iframe>'


@cache
def _templates() -> Environment:
    loader = PackageLoader("causalfair.audits")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["image"] = _image
    return environment


def _image(figure: Figure) -> str:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
