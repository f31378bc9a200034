"""How a predictor's answers for some people change with their group: the result, and its sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from causalfair.display.document import Block, Chart, Section
from causalfair.display.privacy import why_withheld
from causalfair.display.result import Result
from causalfair.errors import listing
from causalfair.stats.estimate import Estimate, Withheld

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class PredictorAudit(Result):
    """A predictor's counterfactual unfairness on some rows.

    Attributes
    ----------
    gap : Estimate
        The mean of the prediction if unprotected, less that if protected.
    changed : Estimate
        The share of people whose decision differs between those worlds, under the quantile coupling. With no
        ``threshold``, the share whose prediction differs at all.
    changed_bounds : pair of float
        What the two worlds' rates of decisions allow that share to be, under any coupling.
    people : pandas.DataFrame
        With the rows' index: the mean predictions ``if_protected`` and ``if_unprotected``, their
        ``difference``, and ``changed``, the chance that the decision differs.
    """

    gap: Estimate
    changed: Estimate
    changed_bounds: tuple[float, float]
    people: pd.DataFrame
    threshold: float | None
    paths: str
    held: Sequence[str]
    unidentified: Sequence[str]
    min_cell: int
    coupling: str = "quantile"

    @property
    def who(self) -> pd.DataFrame:
        """The people whose decision more likely changes than not, the largest difference first."""
        return self.people[self.people["changed"] > 0.5].sort_values("difference", key=abs, ascending=False)

    @property
    def _shown(self) -> bool:
        return len(self.people) >= self.min_cell

    def to_frame(self) -> pd.DataFrame:
        return self.people.copy()

    def to_dict(self) -> dict[str, Any]:
        estimates = {"gap": self.gap, "changed": self.changed}
        return {
            **{
                name: (one if self._shown else Withheld.instead_of(one)).to_dict()
                for name, one in estimates.items()
            },
            "changed_bounds": [*self.changed_bounds] if self._shown else None,
            "rows": len(self.people),
            **{name: getattr(self, name) for name in ("threshold", "paths", "coupling")},
            "held": [*self.held],
            "unidentified": [*self.unidentified],
        }

    def _draw(self) -> "Figure":
        from causalfair.generative.plots import plot_differences

        return plot_differences(self.people["difference"].to_numpy(), self.gap.value, self.min_cell)

    def describe(self) -> Section:
        title, held = (
            "Counterfactual audit of a predictor",
            f", with {listing(self.held)} held" * bool(self.held),
        )
        if not self._shown:
            return Section(title, [why_withheld("The figures", self.min_cell)])
        what = "prediction" if self.threshold is None else f"decision (a prediction above {self.threshold:g})"
        blocks: list[Block] = [
            f"{len(self.people):,} people, along {self.paths}{held}.",
            f"The prediction if unprotected, less that if protected: {self.gap}.",
            f"Share whose {what} changes: {self.changed}.",
            f"People keep their quantile of each node in both groups (the {self.coupling} coupling), which "
            "no "
            "data can check.",
        ]
        if self.threshold is not None:
            blocks.append(
                "Under any coupling that share lies from {:.3f} to {:.3f}.".format(*self.changed_bounds)
            )
        if self.unidentified:
            blocks.append(
                f"The data do not identify {listing(self.unidentified)}, so these figures may rest on its "
                "prior."
            )
        return Section(
            title, [*blocks, Chart("differences", "How far each person's prediction moves", self._draw)]
        )
