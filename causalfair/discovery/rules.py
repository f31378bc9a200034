"""The contexts in which the protected group is denied far more often than the rest."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalfair.data.columns import Codes, Floats
from causalfair.data.dataset import Dataset, encode
from causalfair.data.table import StrataTable
from causalfair.discovery.codes import code_names, with_codes
from causalfair.discovery.contexts import describe
from causalfair.discovery.disclosure import withheld_contexts, without_figures
from causalfair.discovery.doubts import Recording
from causalfair.discovery.explaining import Explainer, Explanation
from causalfair.discovery.measures import count_columns, estimates, intervals, measure
from causalfair.discovery.mining import MIN_COUNT, MIN_ELIFT, Thresholds, refuse_unmet_support
from causalfair.discovery.ranges import with_ranges
from causalfair.discovery.reporting import SHOWN, counted, left_out_notes, plain_records, rest_note
from causalfair.discovery.screening import UNCOVERED, Tested, covering, ranking, screen
from causalfair.display.privacy import MIN_CELL
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.results.omissions import Omissions, WithOmissions
from causalfair.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
        low, high = intervals(self.table[None])["elift"]
        explained = f"; explained by {', '.join(self.explained_by)}" if self.explained_by else ""
        if self.withheld:
            return (
                f"{describe(self.conditions)}: {denied + granted:,} protected people and "
                f"{others_denied + others_granted:,} others; figures withheld, as they would describe "
                f"too few people{explained}"
            )
        return (
            f"{describe(self.conditions)}: {denied:,} of {denied + granted:,} denied, "
            f"against {others_denied:,} of {others_denied + others_granted:,} others; "
            f"elift {measure('elift', self.table[None])[0]:.2f} "
            f"(95% interval {low[0]:.2f} to {high[0]:.2f}){explained}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class DiscriminatoryRules(WithOmissions):
    """The reported rules, best first. Index or iterate for each ``Rule``.

    ``below_min_elift`` counts the contexts whose gap is significant although their elift is too low to list.
    """

    protected: str
    thresholds: Thresholds
    contexts_searched: int
    below_min_elift: int
    rows_used: int
    dropped: tuple[tuple[str, int], ...]
    candidates: Tested
    covered_by: Codes
    explanations: dict[int, Explanation]
    reported: Codes
    omissions: Omissions
    min_cell: int
    _table: StrataTable

    @property
    def depth(self) -> int:
        """The most features that a context could fix."""
        return int(self.candidates.contexts.items.shape[1])

    @cached_property
    def _withheld(self) -> NDArray[np.bool_]:
        return withheld_contexts(self.candidates.contexts.take(self.reported), self._table, self.min_cell)

    def _order(self, unfiltered: bool) -> Codes:
        if not unfiltered:
            return self.reported
        ranked = ranking(self.candidates)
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

    def to_frame(self, *, unfiltered: bool = False) -> pd.DataFrame:
        """The reported rules; ``unfiltered`` adds the covered and the unproven that reach ``min_elift``."""
        order = self._order(unfiltered)
        rules = self.candidates.take(order)
        contexts, conditions = rules.contexts, self.candidates.contexts.conditions
        columns: dict[str, Any] = {"context": contexts.labels(), **count_columns(contexts.tables)}
        columns["denied"] = columns["protected_denied"] + columns["unprotected_denied"]
        columns["people"] = columns["protected"] + columns["unprotected"]
        for name, (low, high) in intervals(contexts.tables).items():
            columns |= {name: measure(name, contexts.tables), f"{name}_low": low, f"{name}_high": high}
        found = [self.explanations.get(index) for index in order.tolist()]
        return pd.DataFrame(columns).assign(
            p_value=np.exp(rules.log_p),
            p_adjusted=np.exp(rules.log_p_adjusted),
            significant=rules.significant,
            covered_by=["" if by == UNCOVERED else describe(conditions(by)) for by in self.covered_by[order]],
            explained=np.array([one is not None for one in found], dtype=bool),
            explained_by=[", ".join(one.features) if one else "" for one in found],
            remaining_difference=np.array([one.gap if one else np.nan for one in found]),
            depth=contexts.depths,
            conditions=np.array([conditions(index) for index in order], dtype=object),
        )

    def shown_frame(self, *, unfiltered: bool = False) -> pd.DataFrame:
        """``to_frame`` without the figures that would describe fewer than ``min_cell`` people."""
        contexts = self.candidates.contexts.take(self._order(unfiltered))
        hidden = withheld_contexts(contexts, self._table, self.min_cell)
        counts = ["protected", "unprotected", "people", "depth"]
        return without_figures(self.to_frame(unfiltered=unfiltered), hidden, counts)

    def to_dict(self, *, unfiltered: bool = False) -> dict[str, Any]:
        return {
            "protected": self.protected,
            "min_elift": float(self.thresholds.min_elift),
            "min_count": int(self.thresholds.min_count),
            "depth": self.depth,
            "significance": float(self.candidates.significance),
            "rows_used": self.rows_used,
            "rows_dropped": sum(count for _, count in self.dropped),
            **self.omissions.to_dict(),
            "contexts_searched": self.contexts_searched,
            "below_min_elift": self.below_min_elift,
            "rules": plain_records(self.shown_frame(unfiltered=unfiltered)),
        }

    def plot(self, top: int = 12) -> "Figure":
        """Both groups' denial rates and the elift of the first ``top`` rules."""
        from causalfair.discovery.plots import plot_rules

        return plot_rules(self, top)

    def __str__(self) -> str:
        significant = int(self.candidates.significant.sum())
        lines = [
            f"{counted(len(self), 'discriminatory rule')} against {self.protected}, in "
            f"{counted(self.contexts_searched, 'context')} of up to {counted(self.depth, 'feature')} and "
            f"{self.thresholds.min_count:,} or more protected people.",
            *(f"{rank + 1:>3}. {self[rank]}" for rank in range(min(len(self), SHOWN))),
            *rest_note(len(self)),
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
        return "\n".join([*lines, *left_out_notes(self.dropped), *self.omissions.lines()])

    __repr__ = __str__


def discriminatory_rules(
    data: Any,
    graph: FairnessGraph,
    *,
    min_elift: float = MIN_ELIFT,
    min_count: int = MIN_COUNT,
    max_depth: int | None = None,
    significance: float = 0.05,
    counts: str | None = None,
    seed: int = 0,
    min_cell: int = MIN_CELL,
) -> DiscriminatoryRules:
    """Search the graph's features for contexts in which the protected group is denied more often.

    Args:
        min_elift: The least ratio of the protected people's denial rate to everyone's in the context.
        min_count: The fewest protected people in a context.
        max_depth: The most features that a context fixes. By default 3, or fewer on very wide data.
        significance: The most that the chance of reporting any context without a gap may be.
        counts: A column of frequencies.
        seed: Used only when a very large lazy frame is sampled. The search itself draws nothing.
        min_cell: The fewest people whose rate is printed, plotted or exported.
    """
    thresholds = Thresholds(min_elift, min_count, max_depth)
    options = Options(significance=significance, seed=seed, min_cell=min_cell)
    dataset = encode(data, graph, counts, seed=seed)
    dataset.binary("Mining rules")
    return find_rules(dataset, thresholds, options, code_names(dataset))


def find_rules(
    dataset: Dataset, thresholds: Thresholds, options: Options, codes: Collection[str]
) -> DiscriminatoryRules:
    """``codes`` names the features whose whole numbers are no quantity."""
    sensitive, _ = dataset.binary("Mining rules")
    dataset, recording = with_codes(dataset, codes), Recording.of(dataset, dataset.features)
    ranged = with_ranges(dataset)
    table = ranged.table(ranged.features)
    refuse_unmet_support(table.counts[:, 0].sum(), "protected people", thresholds.min_count)
    tested = screen(table, ranged, recording, thresholds, options.significance)

    candidates = tested.take(tested.lifted)
    proven = np.flatnonzero(candidates.significant)
    cover, explanations = covering(candidates.take(proven), Explainer(dataset, ranged, recording))
    covered_by = np.full(len(candidates.contexts), UNCOVERED)
    covered_by[proven] = np.where(cover == UNCOVERED, UNCOVERED, proven[cover])
    uncovered = proven[cover == UNCOVERED]
    return DiscriminatoryRules(
        f"{sensitive.name} = {sensitive.levels[0]}",
        thresholds,
        len(tested.contexts),
        int((tested.significant & ~tested.lifted).sum()),
        dataset.rows_used,
        dataset.dropped,
        candidates,
        covered_by,
        {int(proven[index]): explanation for index, explanation in explanations.items()},
        uncovered[ranking(candidates.take(uncovered))],
        Omissions.of(dataset, dataset.features, options.min_cell),
        options.min_cell,
        table,
    )
