"""Several results, tables and remarks as one document."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import pandas as pd

from causalfair import __version__
from causalfair.display.document import Block, Section, Table
from causalfair.display.result import Result
from causalfair.errors import CausalFairError


@dataclass(frozen=True, eq=False, repr=False)
class Report(Result):
    """Several results in one report, each under a heading.

    Parameters
    ----------
    title : str
        The report's title.
    parts : dict
        From each heading to a result, a pandas frame or a paragraph. A frame is shown as it is given.
    full : bool, default False
        Give each audit whole, with its appendix, in place of its summary.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
    ...                          protected="Female")
    >>> report = cf.Report("Admissions", {"By sex": cf.audit(cf.berkeley(), graph, counts="Freq")})
    >>> "<h2>By sex</h2>" in report.to_html()
    True
    """

    title: str
    parts: Mapping[str, "Result | pd.DataFrame | str"]
    full: bool = False

    def __post_init__(self) -> None:
        kinds = Result | pd.DataFrame | str
        if not isinstance(self.parts, Mapping) or not all(isinstance(p, kinds) for p in self.parts.values()):
            raise CausalFairError("A report's parts are a dict from headings to results, frames or text.")

    def describe(self) -> Section:
        sections = [Section(str(heading), self._blocks(part)) for heading, part in self.parts.items()]
        # A caveat that each part carries is said once, at the end.
        caveats = [block for each in sections for block in each.blocks if _is_caveat(block)]
        kept = [Section(each.title, [b for b in each.blocks if not _is_caveat(b)]) for each in sections]
        made = Section("", [f"Made with causalfair {__version__}."], "quiet")
        return Section(self.title, [*kept, *caveats[:1], made])

    def _blocks(self, part: "Result | pd.DataFrame | str") -> list[Block]:
        if isinstance(part, Result):
            return list(((None if self.full else part._opening()) or part.describe()).blocks)
        if isinstance(part, str):
            return [part]
        cells = list(zip(map(str, part.index), *(_cells(column) for _, column in part.items()), strict=True))
        header = [str(part.index.name or ""), *map(str, part.columns)]
        return [Table(header, cells, range(1, len(header)))]

    def to_dict(self) -> dict[str, Any]:
        parts: dict[str, Any] = dict(self.parts)
        for heading, part in self.parts.items():
            if not isinstance(part, str):
                parts[heading] = part._saved() if isinstance(part, Result) else part.to_dict("split")
        return {"title": self.title, "parts": parts}

    def to_frame(self) -> pd.DataFrame:
        frames = {
            heading: part.to_frame() if isinstance(part, Result) else part
            for heading, part in self.parts.items()
            if not isinstance(part, str)
        }
        return pd.concat(frames, names=["part"]) if frames else pd.DataFrame()

    def _check_target(self, path: str | PathLike[str]) -> None:
        for part in self.parts.values():
            if isinstance(part, Result):
                part._check_target(path)


def _is_caveat(block: Block) -> bool:
    return isinstance(block, Section) and "caveat" in block.style.split()


def _cells(column: "pd.Series[Any]") -> list[str]:
    """Numbers share the fewest decimals, up to four, that lose nothing."""
    form, known = "", column.dropna()
    if column.dtype.kind == "f":
        form = f"z,.{next((places for places in range(4) if (known.round(places) == known).all()), 4)}f"
    return ["" if blank else format(cell, form) for cell, blank in zip(column, column.isna(), strict=True)]
