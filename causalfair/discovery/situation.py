"""Situation testing: was a refused person treated worse than similar people of the other group?

Where the groups' features differ, a person's unprotected neighbours lean towards their own group's features,
and a fair decision looks like discrimination. So unbalanced neighbourhoods are not tested, and a finding must
survive subtracting the difference that the features predict, and the most that a missed pattern could add.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalfair.data.columns import Codes, Floats, any_unknown, joint_codes
from causalfair.data.table import tally
from causalfair.discovery.expectation import expected_difference
from causalfair.discovery.features import PROTECTED_DENIED, cells_of, code_names, with_codes
from causalfair.discovery.missing import Attrition, inverse_probabilities, trimmed, weightings
from causalfair.discovery.neighbours import Axis, Pairs, Space, axes_of
from causalfair.discovery.situation_result import NEIGHBOURS, NOWHERE, Settings, SituationTest
from causalfair.discovery.source import read_source
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import DataError, GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import within_memory
from causalfair.prejudice.evidence import GAP_TOLERANCE, Options
from causalfair.prejudice.results.omissions import Omissions
from causalfair.stats.arrays import divide
from causalfair.stats.rules import fisher_log_p

_MOST_IMBALANCE_Z = 3.0
# Shares of a feature's variance that lie between the two neighbourhoods: always allowed, and never allowed.
_SLIGHT, _GROSS = 0.2, 0.7


@within_memory
def situation_test(
    data: Any,
    graph: FairnessGraph,
    *,
    k: int = NEIGHBOURS,
    min_difference: float = GAP_TOLERANCE,
    max_distance: float | None = None,
    ordinal: Mapping[str, Sequence[Any]] | None = None,
    significance: float = 0.05,
    counts: str | None = None,
    seed: int = 0,
    min_cell: int = MIN_CELL,
) -> SituationTest:
    """Compare the denial rates of each refused protected person's nearest neighbours in the two groups.

    Parameters
    ----------
    data : path, list of paths, data frame or Sample
        The decisions. Rows must be independent: declared weights, clusters and strata are refused, and one
        row is taken of each person who is found to repeat.
    graph : FairnessGraph
        The columns' roles, with ``protected`` and ``favorable``. Distances use the explainable features.
    k : int, default 16
        The neighbours taken from each group. Those who tie with the last are taken too.
    min_difference : float, default 0.05
        The least difference in denial rates that is flagged.
    max_distance : float, optional
        Leaves out neighbours who are further away.
    ordinal : mapping, optional
        For an explainable feature of ordered words, its values from lowest to highest.
    significance : float, default 0.05
        The false discovery rate among the flagged people.
    counts : str, optional
        A column that says how many people each row counts.
    seed : int, default 0
        Unused: nothing is drawn.
    min_cell : int, default 5
        The fewest neighbours whose rate is plotted or exported.

    Returns
    -------
    SituationTest
        A test of each refused protected person.

    References
    ----------
    Luong, Ruggieri and Turini (2011). k-NN as an implementation of situation testing for discrimination
    discovery and prevention. KDD.

    Benjamini and Hochberg (1995). Controlling the false discovery rate. JRSS B 57(1).

    Examples
    --------
    >>> import pandas as pd
    >>> import causalfair as cf
    >>> jobs = pd.DataFrame({"sex": [*"ffmm"], "hired": [0, 1, 0, 1], "n": [70, 30, 60, 240], "job": "clerk"})
    >>> graph = cf.FairnessGraph(
    ...     outcome="hired", favorable=1, sensitive="sex", protected="f", explainable=["job"]
    ... )
    >>> result = cf.situation_test(jobs, graph, counts="n")
    >>> result.people_flagged
    70
    """
    settings = Settings(k, min_difference, max_distance, significance, min_cell)
    Options(significance=significance, seed=seed, min_cell=min_cell)
    source = read_source(data, graph, counts, "Situation testing")
    dataset = source.dataset.independent("Situation testing")
    if not graph.explainable:
        raise GraphError("Situation testing compares people on the explainable features. Give explainable=.")
    cells = cells_of(dataset)
    known = ~any_unknown(dataset.select(graph.explainable), len(cells))
    complete, point_of = dataset.take(known), np.full(len(cells), NOWHERE)
    point_of[known], example = joint_codes(complete.select(graph.explainable), known.sum())
    people = tally([point_of[known], cells[known]], (len(example), 4), complete.weights).reshape(-1, 2, 2)
    queries = np.flatnonzero(people[:, 0, 0])  # The points at which a protected person was refused.
    _check_size(people, k)

    codes = [name for name in code_names(complete) if name not in (ordinal or ())]
    axes = [axis.take(example) for axis in axes_of(complete, ordinal or {}, codes)]
    space = Space(axes, people.sum(axis=2), k, settings.reach)
    features = [column.take(example) for column in with_codes(complete, codes).select(graph.explainable)]
    attrition = Attrition.of(dataset, graph.explainable)
    absent = attrition.absent[known] if attrition else np.zeros(known.sum())
    unrecorded = tally([point_of[known], cells[known] // 2], (len(example), 2), absent)
    tables, unseen, distances, balanced = _neighbourhoods(space, people, unrecorded, queries)
    p_value = np.where(balanced, np.exp(fisher_log_p(tables)), np.nan)

    # The adjustment can only raise a p-value, so only the tests that would reject need it.
    expected, allowance = np.where((distances == 0).all(axis=1), 0, np.nan), np.zeros(len(queries))
    suspect = (benjamini_hochberg(p_value, people[queries, 0, 0]) <= significance) & np.isnan(expected)
    if suspect.any():
        expected[suspect], allowance[suspect] = expected_difference(space, features, people, queries[suspect])
    weights = inverse_probabilities(dataset.table().counts[0], people.sum(axis=0))
    shares = attrition.shares(tables, unseen) if attrition else np.zeros(2)

    def adjusted(difference: Floats) -> Floats:
        net = [
            fisher_log_p(_net_of(trimmed(each, shares), difference)) for each in weightings(tables, weights)
        ]
        return benjamini_hochberg(np.maximum(p_value, np.exp(np.max(net, axis=0))), people[queries, 0, 0])

    predicted = np.fmax(expected, 0)
    p_adjusted, withheld = adjusted(predicted), np.isinf(allowance)
    if allowance.any():
        plain, p_adjusted = p_adjusted, adjusted(predicted + np.minimum(allowance, 1))
        withheld |= suspect & (plain <= significance) & (p_adjusted > significance)
        p_value[withheld] = p_adjusted[withheld] = np.nan
    tests = {
        "expected_difference": expected,
        "protected_distance": distances[:, 0],
        "unprotected_distance": distances[:, 1],
        "comparable": balanced & ~withheld,
        "p_value": p_value,
        "p_adjusted": p_adjusted,
    }

    # A person with an unknown feature gets a last, blank test, which has no neighbours.
    refused = np.flatnonzero(cells == PROTECTED_DENIED)
    test_of = np.where(known[refused], np.searchsorted(queries, point_of[refused]), NOWHERE)
    tests = {name: np.append(each, False if each.dtype == bool else np.nan) for name, each in tests.items()}
    return SituationTest(
        dataset=dataset,
        omissions=Omissions.of(dataset, graph.explainable, min_cell),
        settings=settings,
        _source=source,
        _space=space,
        _point_of=point_of,
        _refused=refused,
        _tables=np.concatenate([tables, np.zeros((1, 2, 2))])[test_of],
        _tests=pd.DataFrame({name: each[test_of] for name, each in tests.items()}),
        _people_withheld=int(people[queries[withheld], 0, 0].sum()),
    )


def _check_size(people: Floats, k: int) -> None:
    protected, unprotected = people.sum(axis=(0, 2)).astype(np.int64)
    if k > min(protected - 1, unprotected):
        raise DataError(
            f"k={k:,} needs that many neighbours in each group, but the data hold {protected:,} protected "
            f"and {unprotected:,} unprotected people whose features are known. Lower k."
        )


def benjamini_hochberg(p_values: Floats, people: Floats) -> Floats:
    """Adjusted p-values where each stands for some people. A NaN counts as a test that did not reject."""
    order = np.argsort(p_values)
    scaled = p_values[order] * people.sum() / np.cumsum(people[order])
    adjusted = np.empty(len(order))
    adjusted[order] = np.fmin.accumulate(scaled[::-1])[::-1]
    return np.minimum(adjusted, 1)


def _neighbourhoods(
    space: Space, counts: Floats, absent: Floats, queries: Codes
) -> tuple[Floats, Floats, Floats, NDArray[np.bool_]]:
    """By query and group: the outcomes, the people without one, and the mean distance; and the balance."""

    def summarise(pairs: Pairs) -> list[Floats]:
        granted, unseen = counts[pairs.points, pairs.group, 1], absent[pairs.points, pairs.group]
        totals = map(pairs.total, (pairs.people - granted, granted, unseen, pairs.people * pairs.distances))
        return [*totals, *_moments(space.axes, pairs)]

    found = space.summaries(queries, summarise, 4 + 2 * len(space.axes))
    tables, sizes = found[..., :2].copy(), found[..., :2].sum(axis=2)
    balanced = _balanced(found[..., 4::2], found[..., 5::2], sizes)
    return tables, found[..., 2], divide(found[..., 3], sizes, np.nan), balanced


def _net_of(tables: Floats, difference: Floats) -> Floats:
    """The tables with their margins kept and this much less difference in denial rates."""
    sizes = tables.sum(axis=2)
    predicted = difference * divide(sizes.prod(axis=1), sizes.sum(axis=1))
    shift = np.minimum(predicted, np.minimum(tables[:, 0, 0], tables[:, 1, 1]))
    net: Floats = tables + shift[:, None, None] * np.array([[-1, 1], [1, -1]])
    return net


def _moments(axes: Sequence[Axis], pairs: Pairs) -> list[Floats]:
    """Feature by feature, the sum and the sum of squares of how the neighbours differ from each query."""
    origin, sums = pairs.queries[pairs.owner], []
    for axis in axes:
        offset = axis.values[pairs.points] - axis.values[origin]
        column = offset != 0 if axis.nominal else offset
        weighted = pairs.people * column
        sums += [pairs.total(weighted), pairs.total(weighted * column)]
    return sums


def _balanced(sums: Floats, squares: Floats, sizes: Floats) -> NDArray[np.bool_]:
    """Whether no feature tells the neighbourhoods apart, from their moments ``(query, group, feature)``."""
    people, means = sizes.sum(axis=1, keepdims=True), divide(sums, sizes[..., None])
    mean, mean_square = divide(sums.sum(axis=1), people), divide(squares.sum(axis=1), people)
    variance = (mean_square - mean**2) * divide(people, sizes.prod(axis=1, keepdims=True))
    # z squared is the between share times the people, so a fixed limit would pass any imbalance among
    # few people, and none among many.
    limit = np.clip(_MOST_IMBALANCE_Z**2, _SLIGHT * people, _GROSS * people)
    balanced = (means[:, 0] - means[:, 1]) ** 2 <= limit * variance + 1e-12
    return np.asarray(balanced.all(axis=1) & (sizes > 0).all(axis=1))
