"""Rules hidden behind a proxy: bounds on the elift when the decisions do not record the sensitive feature."""

from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.bins import in_ranges
from causalfair.data.columns import Categorical, Codes, Floats, any_unknown
from causalfair.data.content import source_paths
from causalfair.data.dataset import column_by_value
from causalfair.data.interpretation import interpret
from causalfair.data.labels import folded, label
from causalfair.data.raw import RawColumn
from causalfair.data.sides import NEITHER, split_sides
from causalfair.data.sources import Rows, column_names, read_rows, sample_of
from causalfair.data.table import StrataTable, cross_tabulate
from causalfair.discovery.contexts import (
    MIN_COUNT,
    MIN_ELIFT,
    Contexts,
    Thresholds,
    context_label,
    mine,
    multiplicity,
)
from causalfair.discovery.features import CONTEXT_RANGES, are_codes, as_codes
from causalfair.discovery.missing import context_weights
from causalfair.discovery.results import IndirectRules
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import DataError, GraphError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import NotCompared, Options
from causalfair.prejudice.results.omissions import Omissions
from causalfair.stats.arrays import divide
from causalfair.stats.rules import least_rate, redlining_bound

_RATES = ("coverage", "purity", "proxy_denial_rate", "context_denial_rate")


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
        The outcome and the features, one row for each person. Weights, clusters and strata are refused.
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
    significance : float, default 0.05
        The familywise error rate of the search.
    counts : str, optional
        A column that says how many people each row counts.
    background_counts : str, optional
        The same for the background.
    seed : int, default 0
        Unused: nothing is drawn.
    min_cell : int, default 5
        The fewest people whose rate is printed, plotted or exported.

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
    for source in data, background:
        sample_of(source).refuse("Mining indirect rules")
    held = set(map(folded, column_names(background, graph.columns)))
    if not (shared := tuple(name for name in graph.features if folded(name) in held)):
        raise DataError(
            f"The background data hold none of the graph's features ({listing(graph.features)}). "
            "Give background data with the sensitive column and a feature such as the postcode."
        )
    decisions = read_rows(data, [graph.outcome, *shared], counts, keep_rows=False)
    census = read_rows(background, [*graph.sensitive_columns, *shared], background_counts, keep_rows=False)
    table, protected = _stack(decisions, census, shared, graph)

    contexts = mine(table, thresholds, "decisions")
    narrow, wide = _nested_pairs(contexts)
    tail = significance / multiplicity(contexts.depths[narrow]) / len(_RATES)
    lifted = thresholds.reached_by(redlining_bound(*_rates(contexts.tables[narrow], contexts.tables[wide])))
    candidates = _tabulate(
        contexts, context_weights(contexts, table), narrow[lifted], wide[lifted], tail[lifted]
    )
    return IndirectRules(
        omissions=Omissions(not_compared=_not_compared(table)),
        thresholds=thresholds,
        min_cell=min_cell,
        protected=protected,
        significance=significance,
        features=shared,
        features_without_background=tuple(name for name in graph.features if name not in shared),
        pairs_searched=len(narrow),
        candidates=candidates.reset_index(drop=True),
        rows_dropped=int(decisions.weights.sum() - table.counts[:, 0].sum()),
        _table=table,
        _contexts=contexts,
        _pairs=np.column_stack([wide, narrow])[lifted][candidates.index],
        _files=source_paths(data) + source_paths(background),
    )


def _stack(
    decisions: Rows, census: Rows, shared: tuple[str, ...], graph: FairnessGraph
) -> tuple[StrataTable, str]:
    """One table of both sources, so that a value means the same in both; and the protected group's name.

    Group 0 counts the decisions, denied then granted. Group 1 counts the background, protected then not.
    """
    outcome = column_by_value(decisions, [graph.outcome], graph)
    outcomes = split_sides(outcome, "favorable", graph.favorable, graph.unfavorable).codes(outcome)
    sensitive = column_by_value(census, graph.sensitive_columns, graph)
    groups = split_sides(sensitive, "protected", graph.protected, graph.unprotected)
    if not groups.other:
        raise DataError(
            f"Column {sensitive.name!r} of the background data holds one group only. Give data with both."
        )
    sides = np.concatenate([np.where(outcomes < NEITHER, 1 - outcomes, outcomes), groups.codes(sensitive)])
    sources = np.repeat([0, 1], [len(decisions.weights), len(census.weights)])
    weights = np.concatenate([decisions.weights, census.weights])
    usable = sides < NEITHER

    features = []
    for name in shared:
        column = interpret(name, _joined(decisions.columns[name], census.columns[name]), weights, graph)
        if are_codes(column.take(usable), (2 * sources + sides)[usable], weights[usable]):
            column = as_codes(column)
        features.append(in_ranges(column, weights, CONTEXT_RANGES).take(usable))
        if not np.intersect1d(*(features[-1].codes[sources[usable] == source] for source in (0, 1))).size:
            raise DataError(
                f"Column {name!r} has no value in common between the decisions and the background data. "
                "Code it the same way in both."
            )
    source, side = (
        Categorical("source", sources[usable], ("decisions", "background")),
        Categorical("side", sides[usable], ("first", "second")),
    )
    table = cross_tabulate(source, side, features, weights[usable])
    return table, f"{sensitive.name} = {', '.join(groups.named)}"


def _joined(first: RawColumn, second: RawColumn) -> RawColumn:
    """One column after the other. If either's type says that it holds codes, both do."""
    code, values = pd.factorize(first.values.append(second.values).map(label))
    code_of_first, code_of_second = (
        np.append(part, len(values)) for part in np.split(code, [len(first.values)])
    )
    codes = np.concatenate([code_of_first[first.codes], code_of_second[second.codes]])
    return RawColumn(codes, values, first.typed or second.typed)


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
    coverage, purity, proxy_rate = (least_rate(*pair, tail) for pair in rising)
    return np.asarray(redlining_bound(coverage, purity, proxy_rate, 1 - least_rate(granted, denied, tail)))


def _tabulate(contexts: Contexts, weights: Floats, narrow: Codes, wide: Codes, tail: Floats) -> pd.DataFrame:
    inside, around = contexts.tables[narrow], contexts.tables[wide]
    rates, low = _rates(inside, around), _lower_limit(inside, around, tail)
    if (weights != 1).any():  # Blanks that follow the decision, or the group, distort the proxy's rates.
        scale = weights[narrow].max(axis=-1, keepdims=True)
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
