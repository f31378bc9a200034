"""Rules hidden behind a proxy: bounds on the elift when the decisions do not record the sensitive feature."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes, Floats, any_unknown
from causalfair.data.table import StrataTable
from causalfair.discovery.background import stack
from causalfair.discovery.contexts import Contexts, Search, describe, multiplicity
from causalfair.discovery.disclosure import withheld_contexts, without_figures
from causalfair.discovery.doubts import context_weights
from causalfair.discovery.measures import greatest_rate, least_rate
from causalfair.discovery.mining import MIN_COUNT, MIN_ELIFT, Thresholds, mine, refuse_unmet_support
from causalfair.discovery.reporting import SHOWN, counted, plain_records, rest_note
from causalfair.display.privacy import MIN_CELL
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import NotCompared, Options
from causalfair.prejudice.results.omissions import Omissions, WithOmissions
from causalfair.stats.arrays import divide
from causalfair.stats.rules import redlining_bound

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RATES_IN_A_BOUND = 4


@dataclass(frozen=True, eq=False, repr=False)
class IndirectRules(WithOmissions):
    """Proxies whose denials must, by arithmetic alone, fall on the protected group."""

    protected: str
    thresholds: Thresholds
    significance: float
    features: tuple[str, ...]
    features_without_background: tuple[str, ...]
    pairs_searched: int
    candidates: pd.DataFrame
    rows_dropped: int
    omissions: Omissions
    min_cell: int
    _table: StrataTable
    _contexts: Contexts
    _pairs: Codes  # Each candidate's context and proxy, as places among the contexts.

    def __len__(self) -> int:
        return len(self.to_frame())

    def to_frame(self, *, unfiltered: bool = False) -> pd.DataFrame:
        """The reported rules; ``unfiltered`` adds the covered and the unproven that reach ``min_elift``."""
        return self.candidates[self._listed(unfiltered)].reset_index(drop=True)

    def shown_frame(self, *, unfiltered: bool = False) -> pd.DataFrame:
        """``to_frame`` without the figures that would describe fewer than ``min_cell`` people."""
        place, used = pd.factorize(self._pairs[self._listed(unfiltered)].ravel())
        hidden = withheld_contexts(self._contexts.take(used), self._table, self.min_cell)[place]
        return without_figures(
            self.to_frame(unfiltered=unfiltered), hidden[::2] | hidden[1::2], ["decisions"]
        )

    def _listed(self, unfiltered: bool) -> np.ndarray:
        return np.asarray((self.candidates["significant"] & ~self.candidates["covered"]) | unfiltered)

    def to_dict(self, *, unfiltered: bool = False) -> dict[str, Any]:
        return {
            "protected": self.protected,
            "min_elift": float(self.thresholds.min_elift),
            "min_count": int(self.thresholds.min_count),
            "significance": float(self.significance),
            "features": list(self.features),
            "features_without_background": list(self.features_without_background),
            "pairs_searched": self.pairs_searched,
            "rows_dropped": self.rows_dropped,
            **self.omissions.to_dict(),
            "rules": plain_records(self.shown_frame(unfiltered=unfiltered)),
        }

    def plot(self, top: int = 12) -> "Figure":
        """The bound of the first ``top`` rules, with its lower limit."""
        from causalfair.discovery.plots import plot_indirect_rules

        return plot_indirect_rules(self, top)

    def __str__(self) -> str:
        lines = [
            f"{counted(len(self), 'indirect rule')} against {self.protected}, in "
            f"{counted(self.pairs_searched, 'pair')} of a proxy and a context."
        ]
        for rank, rule in enumerate(self.shown_frame().head(SHOWN).to_dict("records"), 1):
            figures = (
                "figures withheld, as they would describe too few people"
                if np.isnan(rule["elift_bound"])
                else f"elift at least {rule['elift_bound']:.2f} "
                f"({rule['elift_bound_low']:.2f} allowing for chance)"
            )
            lines.append(f"{rank:>3}. Among {rule['context']}, through {rule['proxy']}: {figures}")
        lines += rest_note(len(self))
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
        return "\n".join([*lines, *self.omissions.lines()])

    __repr__ = __str__


def indirect_rules(
    data: Any,
    graph: FairnessGraph,
    background: Any,
    *,
    min_elift: float = MIN_ELIFT,
    min_count: int = MIN_COUNT,
    max_depth: int | None = None,
    significance: float = 0.05,
    counts: str | None = None,
    background_counts: str | None = None,
    seed: int = 0,
    min_cell: int = MIN_CELL,
) -> IndirectRules:
    """Bound the protected group's elift from below, with decisions that do not say who is protected.

    Args:
        data: The decisions: the outcome and the features.
        background: The sensitive feature and some of the same features, as in a census.
        min_count: The fewest decisions with a proxy in a context.
        max_depth: The most features that a proxy and its context fix together.
        background_counts: The background's column of frequencies.

    The other arguments are those of ``discriminatory_rules``.
    """
    thresholds = Thresholds(min_elift, min_count, max_depth)
    Options(significance=significance, seed=seed, min_cell=min_cell)
    table, protected, dropped = stack(data, counts, background, background_counts, graph)
    refuse_unmet_support(table.counts[:, 0].sum(), "decisions", min_count)
    contexts = mine(Search(table, min_count), max_depth)
    narrow, wide = _nested_pairs(contexts)
    bound = elift_bound(contexts.tables[narrow], contexts.tables[wide])
    tail = significance / multiplicity(contexts.depths[narrow]) / _RATES_IN_A_BOUND
    lifted = thresholds.reached_by(bound)
    features = tuple(column.name for column in table.columns)
    candidates = _tabulate(
        contexts, context_weights(contexts, table), narrow[lifted], wide[lifted], tail[lifted]
    )
    return IndirectRules(
        protected,
        thresholds,
        significance,
        features,
        tuple(name for name in graph.features if name not in features),
        len(narrow),
        candidates.reset_index(drop=True),
        dropped,
        Omissions(not_compared=_not_compared(table)),
        min_cell,
        table,
        contexts,
        np.column_stack([wide, narrow])[lifted][candidates.index],
    )


def _not_compared(table: StrataTable) -> NotCompared | None:
    """The decisions with an unknown feature."""
    people = table.counts[:, 0].sum(axis=1)
    blank = [column for column in table.columns if people @ column.unknown()]
    rows = int(people @ any_unknown(blank, len(people)))
    return NotCompared(rows, tuple(column.name for column in blank)) if rows else None


def elift_bound(narrow: Floats, wide: Floats, outcome: int = 0) -> Floats:
    """The red-lining bound from stacked tables of a proxy inside a context, and of that context."""
    rates = [divide(events, events + others) for events, others in _rate_counts(narrow, wide, outcome)]
    bound: Floats = redlining_bound(*rates)
    return bound


def _rate_counts(narrow: Floats, wide: Floats, outcome: int = 0) -> list[tuple[Floats, Floats]]:
    """The events and the non-events of each of ``redlining_bound``'s rates."""
    protected, unprotected = narrow[:, 1].T
    return [
        (protected, wide[:, 1, 0] - protected),
        (protected, unprotected),
        (narrow[:, 0, outcome], narrow[:, 0, 1 - outcome]),
        (wide[:, 0, outcome], wide[:, 0, 1 - outcome]),
    ]


def _nested_pairs(contexts: Contexts) -> tuple[Codes, Codes]:
    """Each context beside each more general one. The items that it adds are the proxy."""
    pairs = [
        np.array(pair) for depth in np.unique(contexts.depths) for pair in contexts.generalisations(depth)
    ]
    narrow, wide = np.concatenate([np.empty((2, 0), dtype=np.intp), *pairs], axis=1)
    return narrow, wide


def _lower_limit(inside: Floats, around: Floats, tail: Floats) -> Floats:
    *rising, falling = _rate_counts(inside, around)
    coverage, purity, proxy_rate = (least_rate(*pair, tail) for pair in rising)
    return np.asarray(redlining_bound(coverage, purity, proxy_rate, greatest_rate(*falling, tail)))


def _tabulate(contexts: Contexts, weights: Floats, narrow: Codes, wide: Codes, tail: Floats) -> pd.DataFrame:
    inside, around = contexts.tables[narrow], contexts.tables[wide]
    rate_counts, low = _rate_counts(inside, around), _lower_limit(inside, around, tail)
    if (weights != 1).any():  # Blanks that follow the decision, or the group, distort the proxy's rates.
        scale = weights[narrow].max(axis=-1, keepdims=True)
        part, whole = (contexts.tables[each] * weights[each] / scale for each in (narrow, wide))
        low = np.minimum(low, _lower_limit(part, np.maximum(whole, part), tail))
    bound = elift_bound(inside, around)
    conditions = [contexts.conditions(index) for index in wide]
    proxies = [
        {name: value for name, value in contexts.conditions(index).items() if name not in context}
        for index, context in zip(narrow, conditions, strict=True)
    ]
    names = ("coverage", "purity", "proxy_denial_rate", "context_denial_rate")
    frame = pd.DataFrame(
        {
            "context": list(map(describe, conditions)),
            "proxy": list(map(describe, proxies)),
            "decisions": inside[:, 0].sum(axis=1).astype(np.int64),
            **{
                name: divide(hits, hits + rest) for name, (hits, rest) in zip(names, rate_counts, strict=True)
            },
            "elift_bound": bound,
            "elift_bound_low": low,
            "glift_bound": np.maximum(bound, elift_bound(inside, around, outcome=1)),
            "significant": low > 1,
            "covered": (low > 1) & (low <= _best_simpler_limit(contexts, narrow, low)),
            "conditions": conditions,
            "proxy_conditions": proxies,
        }
    )
    return frame.iloc[np.lexsort((-bound, -low, frame["covered"]))]


def _best_simpler_limit(contexts: Contexts, narrow: Codes, low: Floats) -> Floats:
    """For each rule, the best lower limit among the rules that use only some of its items."""
    listed, place = np.unique(narrow, return_inverse=True)
    best, simpler = np.zeros((2, len(listed)))
    np.maximum.at(best, place, low)
    specific, general = _nested_pairs(contexts.take(listed))
    np.maximum.at(simpler, specific, best[general])
    limits: Floats = simpler[place]
    return limits
