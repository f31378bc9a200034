"""The ranking of the features that carry the sensitive feature to the outcome."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import pandas as pd

from causalfair.data.dataset import Dataset, DatasetResult
from causalfair.display.document import Chart, Section
from causalfair.display.privacy import MIN_CELL, why_withheld
from causalfair.prejudice.results.exposure import singles_out
from causalfair.prejudice.results.plots import plot_proxies
from causalfair.prejudice.results.sampling import SamplingSummary
from causalfair.prejudice.results.wording import about_rows

_MOST_NAMED = 5


@dataclass(frozen=True)
class Proxy:
    """One feature. Sizes run from 0 to 1, and p-values are adjusted over the features by Holm's method.

    ``score`` is the dependence on S times the bearing on Y, which is measured with S held fixed.
    ``carries`` says that both are significant, by ``p_adjusted``.
    """

    feature: str
    role: str
    score: float
    carries: bool
    p_adjusted: float
    dependence: float
    dependence_p: float
    dependence_given_explainable: float
    dependence_given_explainable_p: float
    bearing: float
    bearing_p: float


@dataclass(frozen=True, repr=False)
class Proxies(DatasetResult):
    """The features, ranked by how much of the sensitive feature they could carry to the outcome.

    Attributes
    ----------
    ranking : tuple of Proxy
        Those that carry the most come first.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
    ...                          protected="Female", explainable="Dept")
    >>> first = cf.proxies(cf.berkeley(), graph, counts="Freq").ranking[0]
    >>> first.feature, first.carries
    ('Dept', True)
    """

    ranking: tuple[Proxy, ...]
    dataset: Dataset = field(compare=False)
    min_cell: int = MIN_CELL
    withheld: str = ""

    def shown(self) -> "Proxies":
        """Give a copy with None for the figures of fewer than ``min_cell`` people.

        Returns
        -------
        Proxies
            Its ``withheld`` says whether anything was taken out.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", sensitive="Gender", explainable="Dept")
        >>> print(cf.proxies(cf.berkeley(), graph, counts="Freq", min_cell=2_000).shown().ranking[0].score)
        None
        """
        dataset, min_cell = self.dataset, self.min_cell
        if min_cell <= 1:
            return self
        small_group = singles_out(dataset.sensitive, dataset, min_cell)
        blank: dict[str, Any] = {each.name: None for each in fields(Proxy) if each.type is float}
        shown, hidden = [], []
        for proxy in self.ranking:
            if small_group or singles_out(dataset.features[proxy.feature], dataset, min_cell):
                hidden.append(replace(proxy, **blank))
            else:
                shown.append(proxy)
        # A place in the ranking would bound a withheld score.
        hidden.sort(key=lambda proxy: proxy.feature)
        ranking = tuple(sorted([*shown, *hidden], key=lambda proxy: not proxy.carries))
        return Proxies(ranking, dataset, 0, why_withheld("Some figures", min_cell) if hidden else "")

    def describe(self) -> Section:
        shown = self.shown()
        lines = ["No feature is shown to be tied to both the group and the outcome."]
        if carriers := [_ties(proxy) for proxy in shown.ranking if proxy.carries]:
            rest = [f"and {len(carriers) - _MOST_NAMED} more"] * (len(carriers) > _MOST_NAMED)
            opening = "Features tied to both, from 0 (not at all) to 1 (wholly):"
            lines = [opening, *carriers[:_MOST_NAMED], *rest, shown.withheld]
        ties = {proxy.feature: (proxy.dependence, proxy.bearing) for proxy in shown.ranking}
        chart = Chart(
            "proxies", "Each feature's ties to the group and the outcome", lambda: plot_proxies(ties)
        )
        return Section("Proxies", [*lines, *about_rows(self.dataset), chart])

    def to_dict(self) -> dict[str, Any]:
        shown = self.shown()
        return {
            "ranking": [vars(proxy) for proxy in shown.ranking],
            "withheld": shown.withheld,
            "left_out": self.left_out,
            "sampling": SamplingSummary.of(self.dataset).to_dict(),
        }

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(map(vars, self.ranking), columns=list(Proxy.__annotations__))


def _ties(proxy: Proxy) -> str:
    ties = "withheld"
    if proxy.dependence is not None:
        ties = f"{proxy.dependence:.2f} with the group, {proxy.bearing:.2f} with the outcome"
    return f"{proxy.feature} ({proxy.role}): {ties}"
