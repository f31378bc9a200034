"""Rules hidden behind a proxy: bounds on the elift when the decisions do not record the sensitive feature."""

from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes, Floats, any_unknown
from causalfair.data.content import source_paths
from causalfair.data.table import StrataTable
from causalfair.discovery.background import Stacked, stack
from causalfair.discovery.contexts import (
    MIN_COUNT,
    MIN_ELIFT,
    Contexts,
    Thresholds,
    context_label,
    members,
    mine,
    multiplicity,
)
from causalfair.discovery.missing import context_weights
from causalfair.discovery.results import IndirectRules
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import refuse_past, within_memory
from causalfair.prejudice.evidence import NotCompared, Options
from causalfair.prejudice.results.omissions import Omissions
from causalfair.stats.arrays import divide
from causalfair.stats.rules import least_rate, redlining_bound

MAX_PAIRS = 20_000_000
_RATES = ("coverage", "purity", "proxy_denial_rate", "context_denial_rate")


@within_memory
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

    Parameters
    ----------
    data : path, list of paths or data frame
        The outcome and the features. Weights, clusters and strata are refused. People who are found to
        repeat, here or in the background, widen the allowance for chance.
    graph : FairnessGraph
        The columns' roles, with ``protected`` and ``favorable``.
    background : path, list of paths or data frame
        The sensitive feature and some of the same features, as in a census.
    min_elift : float, default 1.2
        The least bound that is listed.
    min_count : int, default 20
        The fewest decisions with a proxy in a context.
    max_depth : int, optional
        The most features that a proxy and its context fix together.
    significance, counts, seed, min_cell
        As in ``discriminatory_rules``.
    background_counts : str, optional
        The background's column of counts.

    Returns
    -------
    IndirectRules
        Each proxy and context whose bound is significantly above 1.

    References
    ----------
    Ruggieri, Pedreschi and Turini (2010). Data mining for discrimination discovery. ACM TKDD 4(2).

    Examples
    --------
    >>> import pandas as pd
    >>> import causalfair as cf
    >>> decisions = pd.DataFrame({"zip": [*"aabb"], "granted": [0, 1, 0, 1], "n": [495, 5, 405, 9095]})
    >>> census = pd.DataFrame({"zip": [*"aab"], "group": [*"xyy"], "n": [400, 100, 9500]})
    >>> graph = cf.FairnessGraph(
    ...     outcome="granted", favorable=1, sensitive="group", protected="x", unexplainable=["zip"]
    ... )
    >>> rules = cf.indirect_rules(decisions, graph, census, counts="n", background_counts="n")
    >>> rules.to_frame()["elift_bound"].round(2).tolist()
    [10.97]
    """
    thresholds = Thresholds(min_elift, min_count, max_depth)
    Options(significance=significance, seed=seed, min_cell=min_cell)
    if not (isinstance(graph, FairnessGraph) and graph.protected and graph.favorable):
        raise GraphError(
            "Indirect rules need a FairnessGraph after the data, with protected= and favorable=."
        )
    stacked = stack(data, background, (counts, background_counts), graph)
    table, shared = stacked.table, tuple(column.name for column in stacked.table.columns)
    contexts = mine(table, thresholds, "decisions")
    pairs = int((2**contexts.depths - 1).sum())
    refuse_past(MAX_PAIRS, pairs, "pairs of a proxy and a context", "Raise min_count, or lower max_depth.")
    narrow, wide = _nested_pairs(contexts)
    tail = significance / multiplicity(contexts.depths[narrow]) / len(_RATES)
    lifted = thresholds.reached_by(redlining_bound(*_rates(contexts.tables[narrow], contexts.tables[wide])))
    candidates = _tabulate(contexts, stacked, narrow[lifted], wide[lifted], tail[lifted])
    return IndirectRules(
        omissions=Omissions(not_compared=_not_compared(table)),
        thresholds=thresholds,
        min_cell=min_cell,
        protected=stacked.protected,
        significance=significance,
        features=shared,
        features_without_background=tuple(name for name in graph.features if name not in shared),
        pairs_searched=len(narrow),
        candidates=candidates.reset_index(drop=True),
        rows_dropped=stacked.rows_dropped,
        notes=stacked.notes,
        _table=table,
        _contexts=contexts,
        _pairs=np.column_stack([wide, narrow])[lifted][candidates.index],
        _files=source_paths(data) + source_paths(background),
    )


def _not_compared(table: StrataTable) -> NotCompared | None:
    """The decisions with an unknown feature."""
    people = table.counts[:, 0].sum(axis=1)
    blank = [column for column in table.columns if people @ column.unknown()]
    rows = int(people @ any_unknown(blank, len(people)))
    return NotCompared(rows, tuple(column.name for column in blank)) if rows else None


def _rates(narrow: Floats, wide: Floats, outcome: int = 0) -> list[Floats]:
    """The rates of ``redlining_bound``, from stacked tables of a proxy in a context, and of that context."""
    return [divide(events, events + others) for events, others in _rate_counts(narrow, wide, outcome)]


def _rate_counts(narrow: Floats, wide: Floats, outcome: int = 0) -> list[tuple[Floats, Floats]]:
    """The events and the non-events of each rate."""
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
    """The bound at the lower limits of three rates, and at the upper limit of the rate that divides it."""
    *rising, (denied, granted) = _rate_counts(inside, around)
    # A weighted count can be a fraction of one event, which bounds no rate from below.
    coverage, purity, proxy_rate, granting = (
        least_rate(events * (events >= 1), others, tail) for events, others in (*rising, (granted, denied))
    )
    return np.asarray(redlining_bound(coverage, purity, proxy_rate, 1 - granting))


def _design_effects(contexts: Contexts, stacked: Stacked, used: Codes) -> Floats:
    """Kish's design effect ``(context, source)``, were a person's rows all alike; 1 where not ``used``."""
    effects = np.ones((len(contexts), 2))
    if stacked.squares is not None:
        for index in np.unique(used):
            strata = members(stacked.table.columns, contexts.conditions(index), len(stacked.squares))
            effects[index] = divide(
                stacked.squares[strata].sum(axis=0), contexts.tables[index].sum(axis=1), 1
            )
    return effects


def _tabulate(contexts: Contexts, stacked: Stacked, narrow: Codes, wide: Codes, tail: Floats) -> pd.DataFrame:
    inside, around = contexts.tables[narrow], contexts.tables[wide]
    effects = _design_effects(contexts, stacked, np.append(narrow, wide))
    effect = np.maximum(effects[narrow], effects[wide])[..., None]
    rates, low = _rates(inside, around), _lower_limit(inside / effect, around / effect, tail)
    weights = context_weights(contexts, stacked.table)
    if (weights != 1).any():  # Blanks that follow the decision, or the group, distort the proxy's rates.
        scale = weights[narrow].max(axis=-1, keepdims=True) * effect
        part, whole = (contexts.tables[each] * weights[each] / scale for each in (narrow, wide))
        low = np.minimum(low, _lower_limit(part, np.maximum(whole, part), tail))
    bound = redlining_bound(*rates)
    conditions = [contexts.conditions(index) for index in wide]
    proxies = [
        {name: value for name, value in contexts.conditions(index).items() if name not in context}
        for index, context in zip(narrow, conditions, strict=True)
    ]
    frame = pd.DataFrame(
        {
            "context": list(map(context_label, conditions)),
            "proxy": list(map(context_label, proxies)),
            "decisions": inside[:, 0].sum(axis=1).astype(np.int64),
            **dict(zip(_RATES, rates, strict=True)),
            "elift_bound": bound,
            "elift_bound_low": low,
            "glift_bound": np.maximum(bound, redlining_bound(*_rates(inside, around, outcome=1))),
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
