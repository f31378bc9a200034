"""The fairness indices of some data."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Floats
from causalfair.data.dataset import Dataset, DatasetResult
from causalfair.display.document import Chart, Section, Table
from causalfair.display.privacy import MIN_CELL, too_few, why_withheld
from causalfair.errors import CausalFairError, listing, suggestion
from causalfair.prejudice.evidence import NotCompared
from causalfair.prejudice.priors import Priors
from causalfair.prejudice.rates import group_rates, stratum_rates
from causalfair.prejudice.results import disclosure, wording
from causalfair.prejudice.results.exposure import Cells, Detail, detail_of
from causalfair.prejudice.results.heads import group_heads, outcome_counts
from causalfair.prejudice.results.plots import plot_gap, plot_rates
from causalfair.prejudice.results.sampling import SamplingSummary
from causalfair.stats.arviz_bridge import as_chains, to_arviz
from causalfair.stats.estimate import Estimate, Withheld
from causalfair.stats.indices import INFORMATION_INDICES, RATE_INDICES
from causalfair.stats.nuts import Chains, Diagnostics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_STRATA = 20
_ADDED = (*wording.ERROR_GAPS, "auc_gap")
# An index that is not named here needs every detail, so a new one is safe until it is cleared.
_NEEDS = {
    **dict.fromkeys([*RATE_INDICES, *INFORMATION_INDICES, "relative_gap", "association"], Detail.OVERALL),
    **dict.fromkeys([f"conditional_{name}" for name in (*INFORMATION_INDICES, "association")], Detail.EFFECT),
    **dict.fromkeys(["unexplained_gap", "relative_unexplained_gap"], Detail.UNEXPLAINED),
}


@dataclass(frozen=True, eq=False, repr=False)
class Indices(DatasetResult, Mapping[str, Estimate]):
    """A mapping to an ``Estimate`` from the name of each index that the columns allow.

    Attributes
    ----------
    overlap : float or None
        The share of the rows behind the explained and unexplained gaps.
    not_compared : NotCompared or None
        The people whose explainable features are unknown. Their part of the gap is in ``unmatched_gap``.
    rates, stratum_rates : pandas.DataFrame
        Each group's size and favourable rate, overall and in each stratum of the explainable features.
    diagnostics : Diagnostics or None
        How the sampler did, when one was run.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
    ...                          protected="Female", explainable="Dept")
    >>> indices = cf.fairness_indices(cf.berkeley(), graph, counts="Freq")
    >>> round(indices["cv_score"].value, 3), round(indices["impact_ratio"].value, 3)
    (0.142, 0.682)
    """

    estimates: Mapping[str, Estimate]
    overlap: float | None
    dataset: Dataset = field(repr=False)
    priors: Priors
    chains: Chains | None = field(default=None, repr=False)
    not_compared: NotCompared | None = None
    min_cell: int = field(default=MIN_CELL, repr=False)
    compared: Floats | None = field(default=None, repr=False)  # 1 for the rows behind the gap's parts.
    cleared: tuple[str, ...] = ()  # Further estimates, which whoever added them has found fit to show.
    partial: tuple[str, ...] = ()  # Those that rest on too small a part of the people to clear them all.

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.estimates:
            raise KeyError(
                f"No index {name!r} for these columns.{suggestion(str(name), self)} Have: "
                f"{listing(self, 20)}."
            )
        return self.estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    def __len__(self) -> int:
        return len(self.estimates)

    @property
    def diagnostics(self) -> Diagnostics | None:
        """How the sampler did, when one was run."""
        return None if self.chains is None else self.chains.diagnostics

    @property
    def rates(self) -> pd.DataFrame:
        """Each group's size and favourable rate, with its interval."""
        if (dataset := self.dataset).design is None:  # Four counted rows then say it all.
            sides, cells = dataset.binary("A table of rates"), np.divmod(np.arange(4), 2)
            group, outcome = (replace(side, codes=codes) for side, codes in zip(sides, cells, strict=True))
            dataset = replace(
                dataset, sensitive=group, outcome=outcome, weights=outcome_counts(dataset).ravel()
            )
        return group_rates(dataset, self.priors)

    @property
    def stratum_rates(self) -> pd.DataFrame:
        """The same in each stratum of the explainable features."""
        return stratum_rates(self.dataset, self.priors)

    def shown(self) -> "ShownIndices":
        """Give a copy without the figures of fewer than ``min_cell`` people.

        Returns
        -------
        Indices
            Its ``withheld`` says whether anything was taken out.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> result = cf.fairness_indices(cf.berkeley(), graph, counts="Freq")
        >>> result.shown().withheld
        ''
        """
        return ShownIndices.of(self)

    def describe(self) -> Section:
        shown, dataset = self.shown(), self.dataset
        table = Table((), [(name, wording.index_text(dataset, name, index)) for name, index in shown.items()])
        return Section(
            "Fairness indices", [table, *shown.remarks(), *wording.about_rows(dataset), *shown.charts()]
        )

    def to_dict(self) -> dict[str, Any]:
        return {name: estimate.to_dict() for name, estimate in self.shown().items()}

    def to_frame(self) -> pd.DataFrame:
        rows = {name: estimate.to_dict() for name, estimate in self.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("index")

    def to_arviz(self) -> Any:
        """Give the draws as labelled chains, with the hierarchical model's parameters if it was fitted.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            By ArviZ's version. All variables are in the group ``posterior``, where ArviZ looks for draws, and
            each one's ``attrs["kind"]`` says whether it is a "posterior" or a "sampling distribution".

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> result = cf.fairness_indices(cf.berkeley(), graph, counts="Freq")
        >>> result.to_arviz()["posterior"]["cv_score"].attrs["kind"]  # doctest: +SKIP
        'posterior'
        """
        finite = {name: index for name, index in self.items() if np.isfinite(index.draws).all()}
        samples = {name: as_chains(index.draws) for name, index in finite.items()}
        if self.chains is None:
            return to_arviz(samples, estimates=finite)
        length = next(iter(samples.values())).shape[1]
        samples |= {site: values[:, :length] for site, values in self.chains.samples.items()}
        stats = {"diverging": self.chains.diverging[:, :length]}
        return to_arviz(samples, estimates=finite, dims={"group_effect": ["group"]}, sample_stats=stats)

    def _saved(self, **choices: Any) -> dict[str, Any]:
        """``to_dict`` holds indices alone, so that it can be looped over."""
        rows = {"left_out": self.left_out, "sampling": SamplingSummary.of(self.dataset).to_dict()}
        return self.to_dict(**choices) | rows

    def _charts(self, wanted: str | None) -> Iterable[Chart]:
        if "cv_score" not in self:
            raise CausalFairError(
                "There is no gap to plot: it needs a protected group, and a favourable or numeric outcome."
            )
        return self.shown().charts()


@dataclass(frozen=True, eq=False, repr=False)
class ShownIndices(Indices):
    """A withheld rate is NaN. ``withheld`` says why any index is."""

    withheld: str = ""
    detail: Detail = Detail.EVERYTHING

    @classmethod
    def of(cls, indices: Indices) -> "ShownIndices":
        dataset, min_cell, given = indices.dataset, indices.min_cell, indices.dataset.graph.explainable
        detail = detail_of(dataset, given, indices.overlap, min_cell)
        hidden = [
            name
            for name in indices
            if name not in indices.cleared
            and (name in _ADDED or _NEEDS.get(name, Detail.EVERYTHING) > detail)
        ]
        if detail > Detail.NOTHING and indices.overlap == 1 and "unmatched_gap" in hidden:
            hidden.remove("unmatched_gap")  # It is zero, and describes nobody.
        changes: dict[str, Any] = {
            "estimates": {**indices} | {name: Withheld.instead_of(indices[name]) for name in hidden},
            "not_compared": disclosure.shown_not_compared(indices.not_compared, dataset, given, min_cell),
        }
        if hidden or changes["not_compared"] != indices.not_compared:
            changes["withheld"] = why_withheld("Some figures", min_cell)
        return cls(**vars(indices) | changes, detail=detail)

    def shown(self) -> "ShownIndices":
        return self

    def remarks(self) -> list[str]:
        blanks = wording.not_compared(self.not_compared, self.dataset)
        return list(filter(None, [" ".join(blanks), self.withheld]))

    def _gap_chart(self) -> Chart:
        parts = {
            "whole gap": self["cv_score"],
            "explained": self["explained_gap"],
            "unexplained": self["unexplained_gap"],
        }
        if self["unmatched_gap"].value:
            parts["no comparator" + ", or not compared" * bool(self.not_compared)] = self["unmatched_gap"]
        return Chart("gap", "The gap and its parts", lambda: plot_gap(self.dataset, parts))

    def charts(self) -> list[Chart]:
        charts = [self._gap_chart()] if "cv_score" in self else []
        if self.dataset.is_binary:
            charts.append(Chart("rates", "Favourable rates by group and stratum", self._plot_rates))
        return charts

    def _plot_rates(self) -> "Figure":
        """Each group's rate, overall and in the largest strata."""
        explainable, blocks, title = self.dataset.graph.explainable, {}, "Favourable rates and 95% intervals"
        if explainable and self.dataset.is_discrete(explainable):
            rates = self.stratum_rates
            strata = rates.droplevel(-1).index
            name = partial(wording.labelled, self.dataset.graph)
            blocks = {
                ", ".join(map(name, explainable, np.atleast_1d(key))): rates[strata.isin([key])]
                for key in strata.unique()
            }
            count = len(self.dataset.table(explainable).counts)
            title += f", by {', '.join(explainable)}"
            title += f" (the {MOST_STRATA} largest of {count:,})" * (count > MOST_STRATA)
        return plot_rates(title, wording.group_names(self.dataset), self.rates, blocks)

    @property
    def rates(self) -> pd.DataFrame:
        return _masked(super().rates, too_few(group_heads(self.dataset), self.min_cell))

    @property
    def stratum_rates(self) -> pd.DataFrame:
        """Of the ``MOST_STRATA`` largest strata."""
        cells = Cells.of(self.dataset, self.dataset.select(self.dataset.graph.explainable))
        unlisted = np.argsort(np.argsort(-cells.people.sum(axis=1), kind="stable")) >= MOST_STRATA
        occupied = cells.people > 0
        rates = _masked(super().stratum_rates, cells.rates_withheld(self.min_cell, unlisted)[occupied])
        return rates[(occupied & ~unlisted[:, None])[occupied]]


def _masked(rates: pd.DataFrame, hidden: Any) -> pd.DataFrame:
    rates = rates.astype({"favorable": "Int64"})
    if np.any(hidden):
        rates.loc[np.asarray(hidden), rates.columns.difference(["side", "rows"])] = np.nan
    return rates
