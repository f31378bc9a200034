"""The results of mining rules, with all their sentences."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalfair.data.columns import Codes, Floats
from causalfair.data.overwriting import refuse_overwriting
from causalfair.data.table import StrataTable
from causalfair.discovery.contexts import UNCOVERED, Contexts, Tested, Thresholds, context_label
from causalfair.discovery.plots import plot_indirect_rules, plot_rules
from causalfair.discovery.reporting import (
    Discovery,
    count_columns,
    counted,
    plain_records,
    withheld_contexts,
    without_figures,
)
from causalfair.display.document import Chart, Section
from causalfair.display.result import Result
from causalfair.prejudice.results.omissions import Omissions, WithOmissions
from causalfair.stats.estimate import Estimate
from causalfair.stats.rules import MEASURES, estimates, intervals, measure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PRINTED, _PLOTTED = 10, 12
_MOST_UNREPORTED_INTERVALS = 500  # Each takes a millisecond or two.
_WITHHELD = "figures withheld, as they would describe too few people"


class Explanation(NamedTuple):
    """``gap`` is the Mantel-Haenszel gap that remains among people alike in ``features``."""

    features: tuple[str, ...]
    gap: float


@dataclass(frozen=True, eq=False)
class Rule:
    """One reported context. ``table`` is group (protected first) by outcome (denied first).

    The text of a ``withheld`` rule gives head counts only.
    """

    conditions: dict[str, str]
    table: Floats
    p_value: float
    p_adjusted: float
    explained_by: tuple[str, ...]
    withheld: bool = False

    @cached_property
    def measures(self) -> dict[str, Estimate]:
        return estimates(self.table)

    @property
    def elift(self) -> Estimate:
        return self.measures["elift"]

    def __str__(self) -> str:
        (denied, granted), (others_denied, others_granted) = self.table.astype(np.int64)
        people, others = denied + granted, others_denied + others_granted
        explained = f"; explained by {', '.join(self.explained_by)}" if self.explained_by else ""
        figures = f"{people:,} protected people and {others:,} others; {_WITHHELD}"
        if not self.withheld:
            low, high = self.elift.interval()
            figures = (
                f"{denied:,} of {people:,} denied, against {others_denied:,} of {others:,} others; "
                f"elift {self.elift.value:.2f} (95% interval {low:.2f} to {high:.2f})"
            )
        return f"{context_label(self.conditions)}: {figures}{explained}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _RuleList(Result):
    """What direct and indirect rules share. ``_table`` holds the strata that were searched."""

    thresholds: Thresholds
    min_cell: int
    _table: StrataTable

    def to_frame(self, *, unfiltered: bool = False) -> pd.DataFrame:
        """Give the reported rules, best first, with nothing withheld.

        Parameters
        ----------
        unfiltered : bool, default False
            Add the covered rules, and those that reach ``min_elift`` but could be chance.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Male", explainable=["Dept"])
        >>> rules = cf.discriminatory_rules(cf.berkeley(), graph, counts="Freq", min_elift=1)
        >>> rules.to_frame()["context"].tolist()
        ['Dept = A']
        """
        return self._frame(unfiltered)

    def shown_frame(self, *, unfiltered: bool = False) -> pd.DataFrame:
        """Give ``to_frame`` without the figures that would describe fewer than ``min_cell`` people.

        Parameters
        ----------
        unfiltered : bool, default False
            Add the covered rules, and those that reach ``min_elift`` but could be chance.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Male", explainable=["Dept"])
        >>> rules = cf.discriminatory_rules(cf.berkeley(), graph, counts="Freq", min_elift=1)
        >>> rules.shown_frame()["protected_denied"].tolist()
        [313]
        """
        head_counts = ["protected", "unprotected", "people", "depth", "decisions"]
        return without_figures(self._frame(unfiltered), self._hidden(unfiltered), head_counts)

    def to_dict(self, *, unfiltered: bool = False) -> dict[str, Any]:
        """Give the settings, the totals and ``shown_frame`` as plain values.

        Parameters
        ----------
        unfiltered : bool, default False
            Add the covered rules, and those that reach ``min_elift`` but could be chance.

        Returns
        -------
        dict

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Male", explainable=["Dept"])
        >>> rules = cf.discriminatory_rules(cf.berkeley(), graph, counts="Freq", min_elift=1)
        >>> rules.to_dict()["contexts_searched"]
        7
        """
        return {
            **self._totals(),
            "min_elift": float(self.thresholds.min_elift),
            "min_count": int(self.thresholds.min_count),
            "rules": plain_records(self.shown_frame(unfiltered=unfiltered)),
        }

    def plot(self, which: str | None = None, *, top: int = _PLOTTED) -> "Figure":
        """Draw the first rules.

        Parameters
        ----------
        which : {"rules"}, optional
            The chart's name.
        top : int, default 12
            The most rules to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Male", explainable=["Dept"])
        >>> rules = cf.discriminatory_rules(cf.berkeley(), graph, counts="Freq", min_elift=1)
        >>> rules.plot(top=1).axes[0].get_xlabel()
        'share denied'
        """
        return self._draw(top) if which in (None, "rules") else super().plot(which)

    @abstractmethod
    def _frame(self, unfiltered: bool) -> pd.DataFrame: ...

    @abstractmethod
    def _hidden(self, unfiltered: bool) -> NDArray[np.bool_]: ...

    @abstractmethod
    def _totals(self) -> dict[str, Any]: ...

    @abstractmethod
    def _draw(self, top: int = _PLOTTED) -> "Figure": ...


@dataclass(frozen=True, eq=False, repr=False)
class DiscriminatoryRules(_RuleList, Discovery):
    """The reported rules, best first. Index or iterate for each ``Rule``.

    ``below_min_elift`` counts the contexts whose gap is significant although their elift is too low to list.
    """

    contexts_searched: int
    below_min_elift: int
    candidates: Tested
    covered_by: Codes
    explanations: dict[int, Explanation]
    reported: Codes

    @property
    def depth(self) -> int:
        """The most features that a context could fix."""
        return int(self.candidates.contexts.items.shape[1])

    @cached_property
    def _withheld(self) -> NDArray[np.bool_]:
        return self._hidden(unfiltered=False)

    def _hidden(self, unfiltered: bool) -> NDArray[np.bool_]:
        contexts = self.candidates.contexts.take(self._order(unfiltered))
        return withheld_contexts(contexts, self._table, self.min_cell)

    def _order(self, unfiltered: bool) -> Codes:
        if not unfiltered:
            return self.reported
        ranked = self.candidates.ranking()
        return np.concatenate([self.reported, ranked[~np.isin(ranked, self.reported)]])

    def __len__(self) -> int:
        return len(self.reported)

    def __getitem__(self, rank: int) -> Rule:
        index = int(self.reported[rank])
        rule = self.candidates.take(np.array([index]))
        return Rule(
            rule.contexts.conditions(0),
            rule.contexts.tables[0],
            float(np.exp(rule.log_p[0])),
            float(np.exp(rule.log_p_adjusted[0])),
            self.explanations[index].features if index in self.explanations else (),
            bool(self._withheld[rank]),
        )

    def __iter__(self) -> Iterator[Rule]:
        return (self[rank] for rank in range(len(self)))

    def _frame(self, unfiltered: bool) -> pd.DataFrame:
        order = self._order(unfiltered)
        rules, conditions_of = self.candidates.take(order), self.candidates.contexts.conditions
        tables, conditions = rules.contexts.tables, [conditions_of(index) for index in order]
        columns: dict[str, Any] = {"context": list(map(context_label, conditions)), **count_columns(tables)}
        columns["denied"] = columns["protected_denied"] + columns["unprotected_denied"]
        columns["people"] = columns["protected"] + columns["unprotected"]
        ends, first = np.full((len(order), len(MEASURES), 2), np.nan), len(self) + _MOST_UNREPORTED_INTERVALS
        ends[:first] = intervals(tables[:first])
        for name, (low, high) in zip(MEASURES, np.moveaxis(ends, 0, -1), strict=True):
            columns |= {name: measure(name, tables), f"{name}_low": low, f"{name}_high": high}
        found = [self.explanations.get(index) for index in order.tolist()]
        return pd.DataFrame(columns).assign(
            p_value=np.exp(rules.log_p),
            p_adjusted=np.exp(rules.log_p_adjusted),
            significant=rules.significant,
            covered_by=[
                "" if by == UNCOVERED else context_label(conditions_of(by)) for by in self.covered_by[order]
            ],
            explained=np.array([one is not None for one in found], dtype=bool),
            explained_by=[", ".join(one.features) if one else "" for one in found],
            remaining_difference=np.array([one.gap if one else np.nan for one in found]),
            depth=rules.contexts.depths,
            conditions=np.array(conditions, dtype=object),
        )

    def _totals(self) -> dict[str, Any]:
        return {
            "protected": self.protected,
            "depth": self.depth,
            "significance": float(self.candidates.significance),
            **self._rows_dict(),
            "contexts_searched": self.contexts_searched,
            "below_min_elift": self.below_min_elift,
        }

    def _draw(self, top: int = _PLOTTED) -> "Figure":
        return plot_rules(self.shown_frame(), self.protected, self.thresholds.min_elift, top)

    def describe(self) -> Section:
        significant = int(self.candidates.significant.sum())
        lines = [
            f"{counted(len(self), 'discriminatory rule')} against {self.protected}, in "
            f"{counted(self.contexts_searched, 'context')} of up to {counted(self.depth, 'feature')} and "
            f"{self.thresholds.min_count:,} or more protected people.",
            *_numbered([str(self[rank]) for rank in range(min(len(self), _PRINTED))], len(self)),
            f"Reaching an elift of {self.thresholds.min_elift:g}, but only in the unfiltered list: "
            f"{significant - len(self):,} covered by a more general rule, "
            f"and {len(self.covered_by) - significant:,} that could be chance.",
        ]
        if self.below_min_elift:
            lines.append(
                f"The gap is significant at a lower elift in {counted(self.below_min_elift, 'context')}; "
                "set min_elift to 1 to list them."
            )
        elif not len(self):
            lines.append("That none is found does not show that the decisions are fair.")
        chart = Chart("rules", "Both groups' denial rates, and the elift, in each context", self._draw)
        return Section("Contexts with worse treatment", [*lines, *self._rows_lines(), chart])


@dataclass(frozen=True, eq=False, repr=False)
class IndirectRules(WithOmissions, _RuleList):
    """Proxies whose denials must, by arithmetic alone, fall on the protected group."""

    protected: str
    significance: float
    features: tuple[str, ...]
    features_without_background: tuple[str, ...]
    pairs_searched: int
    candidates: pd.DataFrame
    rows_dropped: int
    notes: tuple[str, ...]
    omissions: Omissions
    _contexts: Contexts
    _pairs: Codes  # Each candidate's context and proxy, as places among the contexts.
    _files: tuple[Path, ...]

    def __len__(self) -> int:
        return int(self._listed(unfiltered=False).sum())

    def _listed(self, unfiltered: bool) -> np.ndarray:
        return np.asarray((self.candidates["significant"] & ~self.candidates["covered"]) | unfiltered)

    def _frame(self, unfiltered: bool) -> pd.DataFrame:
        return self.candidates[self._listed(unfiltered)].reset_index(drop=True)

    def _hidden(self, unfiltered: bool) -> NDArray[np.bool_]:
        place, used = pd.factorize(self._pairs[self._listed(unfiltered)].ravel())
        hidden = withheld_contexts(self._contexts.take(used), self._table, self.min_cell)[place]
        return np.asarray(hidden[::2] | hidden[1::2])

    def _totals(self) -> dict[str, Any]:
        return {
            "protected": self.protected,
            "significance": float(self.significance),
            "features": list(self.features),
            "features_without_background": list(self.features_without_background),
            "pairs_searched": self.pairs_searched,
            "rows_dropped": self.rows_dropped,
            "notes": list(self.notes),
            **self.omissions.to_dict(),
        }

    def _check_target(self, path: str | PathLike[str]) -> None:
        refuse_overwriting(path, *self._files)

    def _draw(self, top: int = _PLOTTED) -> "Figure":
        return plot_indirect_rules(self.shown_frame(), self.protected, self.thresholds.min_elift, top)

    def describe(self) -> Section:
        rules = []
        for rule in self.shown_frame().head(_PRINTED).to_dict("records"):
            bound, low = rule["elift_bound"], rule["elift_bound_low"]
            figures = (
                _WITHHELD
                if np.isnan(bound)
                else f"elift at least {bound:.2f} ({low:.2f} allowing for chance)"
            )
            rules.append(f"Among {rule['context']}, through {rule['proxy']}: {figures}")
        lines = [
            f"{counted(len(self), 'indirect rule')} against {self.protected}, in "
            f"{counted(self.pairs_searched, 'pair')} of a proxy and a context.",
            *_numbered(rules, len(self)),
        ]
        if self.features_without_background:
            lines.append(f"Not in the background data: {', '.join(self.features_without_background)}.")
        lines.append(
            "The bounds assume that the background data describe the people who were decided on. "
            "A low bound does not show that the decisions are fair."
        )
        if self.rows_dropped:
            lines.append(
                f"Left out {counted(self.rows_dropped, 'decision')}, of unknown group, for their outcome."
            )
        chart = Chart("rules", "The lower bound on the elift through each proxy", self._draw)
        return Section("Rules behind a proxy", [*lines, *self.notes, *self.omissions.lines(), chart])


def _numbered(rules: list[str], total: int) -> list[str]:
    rest = [f"... and {total - len(rules):,} more."] * (total > len(rules))
    return [*(f"{rank:>3}. {rule}" for rank, rule in enumerate(rules, 1)), *rest]
