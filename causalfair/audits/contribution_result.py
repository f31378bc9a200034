"""The explained gap, feature by feature."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from causalfair.data.dataset import Dataset, DatasetResult
from causalfair.display.document import Block, Chart, Section, Table
from causalfair.display.privacy import why_withheld
from causalfair.errors import listing, suggestion
from causalfair.prejudice.results import wording
from causalfair.prejudice.results.indices import Indices
from causalfair.prejudice.results.plots import plot_gap
from causalfair.stats.estimate import Estimate, Withheld

_NOTABLE = 0.1  # Of the contributions' total size.


@dataclass(frozen=True, eq=False, repr=False)
class Contributions(DatasetResult, Mapping[str, Estimate]):
    """A mapping from each explainable feature to an ``Estimate`` of its part of the explained gap.

    The parts add up to ``explained_gap``, in value and in every draw.

    Attributes
    ----------
    shared : float
        What the features explain only together. It is shared out among them, in proportion to their parts.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
    ...                          protected="Female", explainable="Dept")
    >>> round(cf.audit(cf.berkeley(), graph, counts="Freq").contributions["Dept"].value, 3)
    0.178
    """

    estimates: Mapping[str, Estimate]
    indices: Indices
    dataset: Dataset
    shared: float = 0.0
    exposing: bool = False

    def __getitem__(self, feature: str) -> Estimate:
        if feature not in self.estimates:
            raise KeyError(
                f"{feature!r} is not explainable.{suggestion(str(feature), self)} Have: {listing(self)}."
            )
        return self.estimates[feature]

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    def __len__(self) -> int:
        return len(self.estimates)

    def shown(self) -> "Contributions":
        """Give a copy without the figures of fewer than ``min_cell`` people.

        Returns
        -------
        Contributions
            All are withheld if one is, since they add up.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female", explainable="Dept")
        >>> print(cf.audit(cf.berkeley(), graph, counts="Freq", min_cell=2_000).contributions.shown()["Dept"])
        withheld
        """
        indices = self.indices.shown()
        if not (self.exposing or isinstance(indices["explained_gap"], Withheld)):
            return replace(self, indices=indices)
        hidden: dict[str, Estimate] = {name: Withheld.instead_of(part) for name, part in self.items()}
        return replace(self, estimates=hidden, indices=indices, shared=0.0)

    def describe(self) -> Section:
        shown, dataset = self.shown(), self.dataset
        indices, hidden = shown.indices, any(isinstance(part, Withheld) for part in shown.values())
        order = list(shown) if hidden else sorted(shown, key=lambda name: -abs(shown[name].value))
        parts = [(f"Explained by {name}", shown[name]) for name in order]
        parts += [("Explained in all", indices["explained_gap"])] * (len(parts) > 1)
        parts.append(("Unexplained", indices["unexplained_gap"]))
        if indices["unmatched_gap"].value:
            parts.append(("People with no comparator, or not compared", indices["unmatched_gap"]))
        parts.append(("The whole gap", indices["cv_score"]))
        header = "Part", f"{wording.gap_heading(dataset)} (95% interval)"
        rows = [(name, wording.gap_cell(dataset, part)) for name, part in parts]
        styles = ["total" * name.endswith(("in all", "whole gap")) for name, _ in parts]
        blocks: list[Block] = [Table(header, rows, [1], styles)]
        if abs(shown.shared) > _NOTABLE * sum(abs(part.value) for part in shown.values()):
            blocks.append(
                f"Of the explained gap, {wording.size(dataset, shown.shared)} belongs to no one feature, as "
                "they act together. It is shared out in proportion to their parts."
            )
        blocks += [why_withheld("The parts", indices.min_cell)] * hidden
        chart = Chart("contributions", "The gap and its parts", lambda: plot_gap(dataset, dict(parts)))
        return Section("What accounts for the gap", [*blocks, *wording.about_rows(dataset), chart])

    def to_dict(self) -> dict[str, Any]:
        return {name: part.to_dict() for name, part in self.shown().items()}

    def to_frame(self) -> pd.DataFrame:
        rows = {name: part.to_dict() for name, part in self.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("feature")
