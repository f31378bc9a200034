"""What each protected person would have had, and what it costs to close the gap."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from causalfair.data.dataset import Dataset, DatasetResult
from causalfair.display.document import Section
from causalfair.display.privacy import why_withheld
from causalfair.prejudice.results import wording
from causalfair.prejudice.results.sampling import SamplingSummary
from causalfair.prejudice.results.verdict import PrejudiceTest
from causalfair.stats.estimate import Estimate, Withheld

_PLANS = {
    "proportional": "by the same percentage",
    "flat": "by the same amount",
    "local": "by the gap among people like them",
    "ranked": "to what the others of their kind and rank get",
}


@dataclass(frozen=True, eq=False, repr=False)
class Shortfalls(DatasetResult):
    """The protected people's shortfalls. It can be indexed and used like the frame that ``to_frame`` gives.

    That frame has the data's index, and the columns ``actual``, ``expected`` and ``shortfall``, which is
    the second less the first. For an amount, ``raise`` is what the plan adds. With ``counts=``, ``people``
    says how many each row stands for. Pages and JSON list nobody, unless ``people=True`` is passed.

    Attributes
    ----------
    cost : Estimate
        The net cost of closing the gap, in the amount's unit or in favourable outcomes. It is negative where
        the protected group is ahead.
    per_person : Estimate
        The same for each protected person who has a comparator.
    plan : {"proportional", "flat", "local", "ranked"} or None
        How the raises are spread. They add up to ``cost``. None where there is nothing to pay.
    after : PrejudiceTest or None
        The test with the explainable features held fixed, made again after the raises.
    covered, uncovered, extrapolated : int
        The protected people who have an expected outcome, those who have no comparator, and those of the
        first whose comparators are scarce.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
    ...                          protected="Female")
    >>> round(cf.audit(cf.berkeley(), graph, counts="Freq").shortfalls().cost.value)
    260
    """

    table: pd.DataFrame
    cost: Estimate
    per_person: Estimate
    plan: str | None
    after: PrejudiceTest | None
    covered: int
    uncovered: int
    extrapolated: int
    dataset: Dataset
    min_cell: int
    withheld: bool

    def __getitem__(self, key: Any) -> Any:
        return self.table[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.table)

    def __len__(self) -> int:
        return len(self.table)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "table":
            raise AttributeError(name)
        return getattr(self.table, name)

    def describe(self) -> Section:
        dataset, (protected, others) = self.dataset, wording.group_names(self.dataset)
        grounds = wording.names(dataset.graph.explainable, 5)
        lines = [
            f"Each of {self.covered:,} protected people ({protected}) is set against the mean of {others}"
            + f" with the same {grounds}" * bool(grounds)
            + "."
        ]
        lines += [why_withheld("The figures", self.min_cell)] if self.withheld else self._figures()
        if self.uncovered:
            lines.append(
                f"Not covered, for lack of a comparator or of a feature: {wording.people(self.uncovered)}."
            )
        if self.extrapolated:
            lines.append(
                f"Comparators are scarce for {wording.people(self.extrapolated)}, whose figures are unsure."
            )
        lines.append(
            "A person's shortfall is no measure of the wrong done to them: it also holds all that the "
            "features leave out."
        )
        return Section(
            "What it costs to close the gap",
            [Section("Closing the gap", [*lines, *wording.about_rows(dataset)])],
        )

    def _figures(self) -> list[str]:
        dataset, (low, _) = self.dataset, self.cost.interval()
        if dataset.is_binary:
            cost = wording.cell(
                self.cost, lambda *counts: [f"{n:z,.0f}" for n in counts], " favourable outcomes"
            )
        else:
            cost = (
                f"{wording.gap_cell(dataset, self.cost)}, or {wording.gap_cell(dataset, self.per_person)} "
                "each"
            )
        lines = [f"Net cost of closing the gap, with its 95% interval: {cost}."]
        if self.cost.value <= 0:
            lines.append("On balance the protected group is not behind, so there is nothing to pay.")
        elif not low > 0:
            lines.append("The data do not establish that anything is owed.")
        if self.plan and self.after:
            change = "lowers" if dataset.graph.lower_is_better else "raises"
            lines.append(
                f"The plan spends that sum and leaves nobody worse off: it {change} their "
                f"{dataset.graph.outcome} {_PLANS[self.plan]}."
            )
            if self.after.p_value is None:
                lines.append("The data allow no test of what it leaves.")
            elif self.after.verdict == "detected":
                lines.append(
                    "A new test still finds a difference, which no plan for this group alone removes."
                )
            else:
                lines.append("A new test, made after the plan, finds no gap.")
        return lines

    def to_dict(self, people: bool = False) -> dict[str, Any]:
        figures = {"cost": self.cost, "per_person": self.per_person}
        return {
            **{
                name: (Withheld.instead_of(each) if self.withheld else each).to_dict()
                for name, each in figures.items()
            },
            "plan": None if self.withheld else self.plan,
            "verdict_after": None if self.withheld or self.after is None else self.after.verdict,
            **{name: getattr(self, name) for name in ("covered", "uncovered", "extrapolated")},
            "sampling": SamplingSummary.of(self.dataset).to_dict(),
            "people": self.table.reset_index().to_dict("records") if people else None,
        }

    def to_frame(self) -> pd.DataFrame:
        return self.table.copy()
