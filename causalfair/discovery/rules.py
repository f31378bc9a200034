"""Discriminatory rules: test each frequent context, drop the redundant, and look for explanations."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from causalfair.data.bins import in_ranges
from causalfair.data.columns import Codes, Floats, any_unknown, as_amount, joint_codes
from causalfair.data.dataset import Dataset, encode
from causalfair.data.sources import sample_of
from causalfair.data.table import StrataTable, strata_of, tally
from causalfair.discovery.contexts import (
    MIN_COUNT,
    MIN_ELIFT,
    UNCOVERED,
    Tested,
    Thresholds,
    members,
    mine,
    multiplicity,
)
from causalfair.discovery.features import CONTEXT_RANGES, cells_of, code_names, with_codes, with_ranges
from causalfair.discovery.missing import (
    Attrition,
    context_weights,
    inverse_probabilities,
    trimmed,
    weightings,
)
from causalfair.discovery.results import DiscriminatoryRules, Explanation
from causalfair.display.privacy import MIN_CELL
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import within_memory
from causalfair.prejudice.evidence import GAP_TOLERANCE, LEAST_OVERLAP, Options
from causalfair.prejudice.exact.gap_errors import mantel_haenszel_error
from causalfair.prejudice.results.omissions import Omissions
from causalfair.stats import gaps
from causalfair.stats.estimate import Z_95
from causalfair.stats.rules import fisher_log_p, measure, significantly_worse

# An explanation stratifies on exact values if the strata hold this many people on average.
_PEOPLE_PER_EXACT_STRATUM = 15
# Otherwise numbers are cut into ranges, up to the most, that give strata of about this size.
_PEOPLE_PER_STRATUM = 50
_MOST_RANGES = 32


@within_memory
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

    A context fixes the values of a few features. Each frequent one gets Fisher's exact one-sided test, with
    Bonferroni's correction for the search. A rule that adds nothing to a more general one is not reported.

    Parameters
    ----------
    data : path, list of paths, data frame or Sample
        The decisions. Rows must be independent: declared weights, clusters and strata are refused, and one
        row is taken of each person who is found to repeat.
    graph : FairnessGraph
        The columns' roles, with ``protected`` and ``favorable``.
    min_elift : float, default 1.2
        The least ratio of the protected people's denial rate to everyone's in the context.
    min_count : int, default 20
        The fewest protected people in a context.
    max_depth : int, optional
        The most features that a context fixes. By default 3, or fewer on very wide data.
    significance : float, default 0.05
        The familywise error rate of the search.
    counts : str, optional
        A column that says how many people each row counts.
    seed : int, default 0
        Used only when a very large lazy frame is sampled.
    min_cell : int, default 5
        The fewest people whose rate is printed, plotted or exported.

    Returns
    -------
    DiscriminatoryRules
        The reported rules, best first.

    References
    ----------
    Pedreschi, Ruggieri and Turini (2008). Discrimination-aware data mining. KDD.

    Examples
    --------
    >>> import pandas as pd
    >>> import causalfair as cf
    >>> loans = pd.DataFrame({"sex": [*"ffmm"], "granted": [0, 1, 0, 1], "n": [70, 30, 60, 240]})
    >>> graph = cf.FairnessGraph(outcome="granted", favorable=1, sensitive="sex", protected="f")
    >>> rules = cf.discriminatory_rules(loans, graph, counts="n")
    >>> len(rules), round(rules[0].elift.value, 2)
    (1, 2.15)
    """
    thresholds = Thresholds(min_elift, min_count, max_depth)
    options = Options(significance=significance, seed=seed, min_cell=min_cell)
    sample_of(data).refuse("Mining rules")
    dataset = encode(data, graph, counts, seed=seed).independent("Mining rules")
    dataset.binary("Mining rules")
    return find_rules(dataset, thresholds, options, code_names(dataset))


def find_rules(
    dataset: Dataset, thresholds: Thresholds, options: Options, codes: Collection[str]
) -> DiscriminatoryRules:
    """``codes`` names the features whose whole numbers are no quantity."""
    dataset, attrition = with_codes(dataset, codes), Attrition.of(dataset, dataset.features)
    ranged = with_ranges(dataset)
    table = ranged.table(ranged.features)
    tested, lifted = screen(table, ranged, attrition, thresholds, options.significance)
    candidates = tested.take(lifted)
    covered_by, explanations = _covering(candidates, _Explainer(dataset, ranged, attrition))
    uncovered = np.flatnonzero(candidates.significant & (covered_by == UNCOVERED))
    return DiscriminatoryRules(
        dataset=dataset,
        omissions=Omissions.of(dataset, dataset.features, options.min_cell),
        thresholds=thresholds,
        min_cell=options.min_cell,
        contexts_searched=len(tested.contexts),
        below_min_elift=int((tested.significant & ~lifted).sum()),
        candidates=candidates,
        covered_by=covered_by,
        explanations=explanations,
        reported=uncovered[candidates.take(uncovered).ranking()],
        _table=table,
    )


def screen(
    table: StrataTable,
    ranged: Dataset,
    attrition: Attrition | None,
    thresholds: Thresholds,
    significance: float,
) -> tuple[Tested, NDArray[np.bool_]]:
    """Each frequent context's largest p-value over what may be missing, and whether it reaches the elift."""
    contexts = mine(table, thresholds)
    factor = multiplicity(contexts.depths)
    tables = [*weightings(contexts.tables, context_weights(contexts, table))]
    if attrition:
        sensitive, *features = ranged.categorical([ranged.sensitive.name, *ranged.features])
        absent = np.zeros((len(contexts), 2))
        # Trimming can only raise a p-value, so only the tests that would reject need their own share.
        for index in np.flatnonzero(fisher_log_p(contexts.tables) <= np.log(significance / factor)):
            rows = members(features, contexts.conditions(int(index)), len(attrition.absent))
            absent[index] = np.bincount(sensitive.codes[rows], attrition.absent[rows], 2)
        tables = [trimmed(each, attrition.shares(contexts.tables, absent)) for each in tables]
    log_p = np.max([fisher_log_p(each) for each in tables], axis=0)
    lifted = thresholds.reached_by(measure("elift", contexts.tables))
    return Tested(contexts, log_p, factor, significance), lifted


class _Explainer:
    """Whether explainable features account for the gap in a context, each by itself or all together.

    ``ranged`` is ``dataset`` with its numbers in the ranges that contexts use.
    """

    def __init__(self, dataset: Dataset, ranged: Dataset, attrition: Attrition | None) -> None:
        self._dataset, self._attrition = dataset, attrition
        self._features = ranged.categorical(ranged.features)
        self._cells, self._weights = cells_of(dataset), dataset.weights.astype(float)
        self._strata = cache(self._fine_strata)

    def explain(self, conditions: dict[str, str]) -> Explanation | None:
        """The one feature that explains most of a context's gap or, failing that, all of them together."""
        explainable, rows = self._dataset.graph.explainable, self._members(conditions)
        found = [one for name in explainable if (one := self._explained(rows, (name,)))]
        if found or len(explainable) <= 1:
            return min(found, key=lambda one: abs(one.gap), default=None)
        return self._explained(rows, explainable)

    def gap_remains(self, conditions: dict[str, str], grounds: tuple[str, ...], critical: float) -> bool:
        """Whether the gap is over ``critical`` standard errors when the grounds are held fixed."""
        _, tables = self._stratified(self._members(conditions), grounds, narrowing=True)
        return all(
            len(table) and gaps.mantel_haenszel_gap(table) > critical * mantel_haenszel_error(table)
            for table in tables
        )

    def _members(self, conditions: dict[str, str]) -> Codes:
        return members(self._features, conditions, len(self._cells))

    def _explained(self, rows: Codes, grounds: tuple[str, ...]) -> Explanation | None:
        """Grounds explain a gap if the upper limit of what remains is under half of it.

        What remains must also be insignificant or within the tolerance.
        """
        everyone, tables = self._stratified(rows, grounds, narrowing=False)
        if not tables:
            return None
        half = gaps.cv_score(everyone[None]) / 2
        remaining = [float(gaps.mantel_haenszel_gap(table)) for table in tables]
        if max(remaining) >= half:
            return None
        for table, gap in zip(tables, remaining, strict=True):
            margin = Z_95 * mantel_haenszel_error(table)
            if not (gap + margin < half and (gap <= margin or gap + margin <= GAP_TOLERANCE)):
                return None
        return Explanation(grounds, remaining[0])

    def _stratified(
        self, rows: Codes, grounds: tuple[str, ...], *, narrowing: bool
    ) -> tuple[Floats, list[Floats]]:
        """The rows' table, and their strata that hold both groups under each allowance for missing data.

        Unless ``narrowing``, there are none if too little of a group lies in such strata.
        """
        cells, count = self._strata(grounds)
        table = tally([cells.take(rows)], (4 * count + 4,), self._weights.take(rows)).reshape(-1, 2, 2)
        everyone, known = table.sum(axis=0), table[:-1]
        matched = known[known.sum(axis=2).all(axis=1)]
        if not narrowing and (matched.sum(axis=(0, 2)) / everyone.sum(axis=1)).min() < LEAST_OVERLAP:
            return everyone, []
        tables = [*weightings(matched, inverse_probabilities(everyone, everyone - table[-1]))]
        if attrition := self._attrition:
            shares = attrition.shares(everyone, tally([self._cells[rows] // 2], (2,), attrition.absent[rows]))
            tables = [trimmed(each, shares, narrowing=narrowing) for each in tables]
        return everyone, tables

    def _fine_strata(self, grounds: tuple[str, ...]) -> tuple[Codes, int]:
        """Each row's cell, four to a stratum, and the strata. Unknown grounds come after the last.

        Numbers are cut as finely as the data allow, since a wide range leaves confounding inside it.
        """
        columns, weights = self._dataset.select(grounds), self._dataset.weights
        stratum, example = joint_codes(columns, len(weights))
        if len(example) * _PEOPLE_PER_EXACT_STRATUM > weights.sum():
            numbers = max(1, sum(as_amount(column) is not None for column in columns))
            count = np.clip(
                (weights.sum() / _PEOPLE_PER_STRATUM) ** (1 / numbers), CONTEXT_RANGES, _MOST_RANGES
            )
            stratum, example = strata_of(
                [in_ranges(column, weights, int(count)) for column in columns], len(weights)
            )
        stratum = np.where(any_unknown(columns, len(weights)), len(example), stratum)
        return 4 * stratum + self._cells, len(example)


def _covering(rules: Tested, explainer: _Explainer) -> tuple[Codes, dict[int, Explanation]]:
    """For each significant rule, the uncovered one that covers it; and the uncovered rules' explanations.

    A general rule covers a rule inside it, unless that one stands out or only the general one is explained.
    """
    contexts, proven, critical = rules.contexts, np.flatnonzero(rules.significant), -ndtri(rules.level)
    listed = contexts.take(proven)
    covered_by = np.full(len(contexts), UNCOVERED)
    explanations: dict[int, Explanation] = {}
    for depth in np.unique(listed.depths):
        for places in listed.generalisations(depth):
            pairs = proven[np.array(places)]
            specific, general = pairs[:, (covered_by[pairs] == UNCOVERED).all(axis=0)]
            if not len(specific):
                continue
            stays = _stands_out(rules, specific, general)
            for pair in np.flatnonzero(~stays & np.isin(general, list(explanations))):
                rule, grounds = specific[pair], explanations[general[pair]].features
                stays[pair] = explainer.gap_remains(contexts.conditions(rule), grounds, critical[rule])
            covered_by[specific[~stays]] = general[~stays]
        for rule in proven[(listed.depths == depth) & (covered_by[proven] == UNCOVERED)].tolist():
            if explanation := explainer.explain(contexts.conditions(rule)):
                explanations[rule] = explanation
    return covered_by, explanations


def _stands_out(rules: Tested, specific: Codes, general: Codes) -> NDArray[np.bool_]:
    """Whether each specific rule's people fare significantly worse than its general rule's other people.

    A disparity that is constant on one scale varies with the base rate on the others, so it must be larger on
    every scale. If the specific rule has the smaller p-value, the general one may only be its diluted form;
    then two scales suffice, at the uncorrected level.
    """
    inside = rules.contexts.tables[specific]
    outside = rules.contexts.tables[general] - inside
    tail = rules.level[specific]
    stands_out = significantly_worse(
        inside, outside, tail, ["difference", "impact_ratio", "slift", "odds_ratio"]
    )
    log_p = rules.log_p_adjusted
    stronger = log_p[specific] < log_p[general]
    tail = np.full(stronger.sum(), rules.significance)
    stands_out[stronger] = significantly_worse(
        inside[stronger], outside[stronger], tail, ["difference", "impact_ratio"]
    )
    return stands_out
