"""The audits of many groups against one reference."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from causalfair.audits import sentences
from causalfair.audits.result import Audit, ShownAudit
from causalfair.data.dataset import Dataset, DatasetResult
from causalfair.data.labels import find_label
from causalfair.display.document import Chart, Section
from causalfair.display.privacy import why_withheld
from causalfair.errors import listing
from causalfair.graph.edges import INTERSECTION
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.results.exposure import Detail
from causalfair.prejudice.results.plots import plot_groups
from causalfair.prejudice.results.sampling import SamplingSummary
from causalfair.prejudice.results.verdict import plotted


@dataclass(frozen=True, eq=False, repr=False)
class GroupAudits(DatasetResult, Mapping[str, Audit]):
    """A mapping to an ``Audit`` from each group but the reference. A tuple of values names an intersection.

    Attributes
    ----------
    reference : tuple of str
        The values of the sensitive feature with which each group is compared.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Dept")
    >>> result = cf.audit_groups(cf.berkeley(), graph, counts="Freq")
    >>> result.reference, result["F"].prejudice["indirect"].verdict
    (('A',), 'detected')
    """

    audits: Mapping[str, Audit]
    reference: tuple[str, ...]
    dataset: Dataset
    options: Options

    def __getitem__(self, group: Any) -> Audit:
        labels = list(self.audits)
        place = find_label(INTERSECTION.join(map(str, group)) if isinstance(group, tuple) else group, labels)
        if place is None:
            raise KeyError(
                f"No group {group!r} was compared with the reference. The groups are {listing(labels)}."
            )
        return self.audits[labels[place]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.audits)

    def __len__(self) -> int:
        return len(self.audits)

    def shown(self) -> "GroupAudits":
        """Give a copy without the figures of fewer than ``min_cell`` people.

        Returns
        -------
        GroupAudits
            The copy from which the text, the page, the charts and the JSON are made.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> result = cf.audit_groups(cf.berkeley(), graph, min_cell=2_000, counts="Freq")
        >>> print(result.shown()["Female"].indices["cv_score"])
        withheld
        """
        return replace(self, audits=_shown_together(self.audits))

    def describe(self) -> Section:
        audits, dataset, graph = _shown_together(self.audits), self.dataset, self.dataset.graph
        title = f"Audit of {graph.outcome} by each value of {graph.sensitive}"
        introduction = sentences.group_introduction(dataset, self.reference, self.options)
        hidden = any(each.indices.detail == Detail.NOTHING for each in audits.values())
        return Section(
            title,
            [
                Section(title, introduction, page_title=""),
                sentences.PAGE_CAVEAT,
                self._groups_chart(audits),
                *(sentences.group(name, each.prejudice, each.indices) for name, each in audits.items()),
                Section("The graph", [sentences.graph_chart(graph)]),
                sentences.provenance(dataset, self.options, None if hidden else dataset.fingerprint()),
                sentences.PRINTED_CAVEAT,
            ],
        )

    def to_dict(self) -> dict[str, Any]:
        audits = self.shown().audits
        rows = {"rows_used": self.rows_used, "rows_dropped": self.rows_dropped, "left_out": self.left_out}
        return {
            "reference": self.reference,
            **rows,
            "sampling": SamplingSummary.of(self.dataset).to_dict(),
            "groups": {group: each.to_dict() for group, each in audits.items()},
        }

    def to_frame(self) -> pd.DataFrame:
        frames = {group: each.to_frame() for group, each in self.items()}
        return pd.concat(frames, names=["group"]).reset_index("group").reset_index(drop=True)

    def _groups_chart(self, audits: Mapping[str, Audit]) -> Chart:
        panels = {
            kind.replace("_", " "): [plotted(each.prejudice[kind], group) for group, each in audits.items()]
            for kind in ("indirect", "explainable_indirect")[: 1 + bool(self.dataset.graph.explainable)]
        }
        pair, reference = next(iter(audits.values())).dataset, ", ".join(self.reference)
        return Chart(
            "groups", "Each group's gap to the reference", lambda: plot_groups(pair, reference, panels)
        )


def _shown_together(audits: Mapping[str, Audit]) -> dict[str, ShownAudit]:
    """Unless it is a finding, an adjusted p-value can tell how a tiny group's p-value ranks beside it."""
    shown = {group: each.shown() for group, each in audits.items()}
    if all(each.indices.detail > Detail.NOTHING for each in shown.values()):
        return shown
    for group, each in shown.items():
        reason = why_withheld("Adjusted p-values", each.options.min_cell)
        tests = {
            kind: replace(test, p_adjusted=None, withheld=test.withheld or reason)
            for kind, test in each.prejudice.items()
            if test.verdict != "detected" and test.p_adjusted is not None
        }
        shown[group] = replace(each, prejudice={**each.prejudice, **tests})
    return shown
