"""Situation testing: was a refused person treated worse than like people of the other group?

Where the groups' features differ, a person's unprotected neighbours lean towards their own group's features,
and a fair decision looks like discrimination. So unbalanced neighbourhoods are not tested, and a finding must
survive subtracting the difference that a regression on the features predicts. If that regression's residuals
show that it is misspecified, the findings that rest on it are withheld.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalfair.data.columns import Codes, Column, Floats, any_unknown, distinct_codes, joint_codes
from causalfair.data.table import tally
from causalfair.discovery.features import PROTECTED_DENIED, cells_of, code_names, with_codes
from causalfair.discovery.missing import Attrition, inverse_probabilities, trimmed, weightings
from causalfair.discovery.neighbours import Axis, Pairs, Space, axes_of
from causalfair.discovery.situation_result import NEIGHBOURS, NOWHERE, Settings, SituationTest
from causalfair.discovery.source import read_source
from causalfair.display.privacy import MIN_CELL
from causalfair.display.progress import progress
from causalfair.errors import DataError, GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.learners.canonical import canonical_rows
from causalfair.learners.neighbours import missed_pattern
from causalfair.learners.regression import conditional_mean
from causalfair.limits import refuse_past
from causalfair.prejudice.evidence import GAP_TOLERANCE, Options
from causalfair.prejudice.results.omissions import Omissions
from causalfair.stats.arrays import divide
from causalfair.stats.rules import fisher_log_p

MAX_COMPARISONS = 5_000_000_000_000
MAX_NEIGHBOURS = 2_000_000_000
_BACKGROUND_POINTS = 3_000  # Points besides the neighbours to which the regression is fitted.
# Of the test of misspecification. Only a bias against the protected group can accuse, so it is one-sided.
_MISSPECIFIED_Z = 2.0
_MOST_IMBALANCE_Z = 3.0
# Shares of a feature's variance that lie between the two neighbourhoods: always allowed, and never allowed.
_SLIGHT, _GROSS = 0.2, 0.7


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
    point_of[known], example = joint_codes(
        [distinct_codes(column) for column in complete.select(graph.explainable)], known.sum()
    )
    people = tally([point_of[known], cells[known]], (len(example), 4), complete.weights).reshape(-1, 2, 2)
    queries = np.flatnonzero(people[:, 0, 0])  # The points at which a protected person was refused.
    _check_size(people, len(queries), len(graph.explainable), k)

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
    expected, withheld = np.where((distances == 0).all(axis=1), 0, np.nan), np.zeros_like(balanced)
    suspect = (benjamini_hochberg(p_value, people[queries, 0, 0]) <= significance) & np.isnan(expected)
    if suspect.any():
        expected[suspect], withheld[suspect] = _expected_difference(space, features, people, queries[suspect])
        p_value[withheld] = np.nan
    weights = inverse_probabilities(dataset.table().counts[0], people.sum(axis=0))
    shares = attrition.shares(tables, unseen) if attrition else np.zeros(2)
    net = (_net_of(trimmed(each, shares), np.nan_to_num(expected)) for each in weightings(tables, weights))
    worst = np.maximum(p_value, np.exp(np.max([fisher_log_p(each) for each in net], axis=0)))
    tests = {
        "expected_difference": expected,
        "protected_distance": distances[:, 0],
        "unprotected_distance": distances[:, 1],
        "comparable": balanced & ~withheld,
        "p_value": p_value,
        "p_adjusted": benjamini_hochberg(worst, people[queries, 0, 0]),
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


def _check_size(people: Floats, queries: int, features: int, k: int) -> None:
    protected, unprotected = people.sum(axis=(0, 2)).astype(np.int64)
    if k > min(protected - 1, unprotected):
        raise DataError(
            f"k={k:,} needs that many neighbours in each group, but the data hold {protected:,} protected "
            f"and {unprotected:,} unprotected people whose features are known. Lower k."
        )
    remedy = "Round or bin the numbers, so that more people share their features, or test a sample."
    refuse_past(MAX_COMPARISONS, queries * len(people) * features, "comparisons of a feature", remedy)
    refuse_past(MAX_NEIGHBOURS, 2 * queries * min(k, len(people)), "neighbours in all", "Lower k.")


def benjamini_hochberg(p_values: Floats, people: Floats) -> Floats:
    """Adjusted p-values where each stands for some people. A NaN counts as a test that did not reject."""
    order = np.argsort(p_values)
    scaled = p_values[order] * people.sum() / np.cumsum(people[order])
    adjusted = np.empty(len(order))
    adjusted[order] = np.fmin.accumulate(scaled[::-1])[::-1]
    return np.minimum(adjusted, 1)


def _neighbours(space: Space, queries: Codes) -> Iterator[tuple[Codes, int, Pairs]]:
    """Places among the queries, a group, and their neighbours in it."""
    for block in progress(list(space.blocks(queries)), "Finding neighbours"):
        places = np.searchsorted(queries, block)
        for group in (0, 1):
            for part, pairs in space.nearest(block, group):
                yield places[part], group, pairs


def _neighbourhoods(
    space: Space, counts: Floats, absent: Floats, queries: Codes
) -> tuple[Floats, Floats, Floats, NDArray[np.bool_]]:
    """By query and group: the outcomes, the people without one, and the mean distance; and the balance."""
    tables = np.zeros((len(queries), 2, 2))
    unseen, distances = np.zeros((2, len(queries), 2))
    moments = np.zeros((len(queries), 2, 2, len(space.axes)))
    for places, group, pairs in _neighbours(space, queries):
        granted = counts[pairs.points, group, 1]
        tables[places, group] = np.transpose([pairs.total(pairs.people - granted), pairs.total(granted)])
        distances[places, group] = pairs.total(pairs.people * pairs.distances)
        unseen[places, group] = pairs.total(absent[pairs.points, group])
        moments[places, group] = _moments(space.axes, queries[places], pairs)
    sizes = tables.sum(axis=2)
    return tables, unseen, divide(distances, sizes, np.nan), _balanced(moments, sizes)


def _expected_difference(
    space: Space, features: Sequence[Column], counts: Floats, queries: Codes
) -> tuple[Floats, bool]:
    """The neighbourhoods' difference in the probability of denial, by a regression on the features alone.

    Also whether the residuals of the group and of the decision correlate between nearby points.
    """
    # The fits use the neighbours and an even sample of the other points.
    *_, rank = canonical_rows(features, counts.sum(axis=(1, 2)))
    used = rank % max(1, len(rank) // _BACKGROUND_POINTS) == 0
    for _, _, pairs in _neighbours(space, queries):
        used[pairs.points] = True
    point, group, outcome = np.nonzero(counts * used[:, None, None])
    columns, people = [column.take(point) for column in features], counts[point, group, outcome]
    group_residual, outcome_residual = (
        each - conditional_mean(each, columns, people) for each in (group, outcome)
    )
    chance = np.full(len(rank), np.nan)
    chance[point] = 1 - outcome + outcome_residual
    rates = np.zeros((len(queries), 2))
    for places, side, pairs in _neighbours(space, queries):
        rates[places, side] = pairs.total(pairs.people * chance[pairs.points]) / pairs.total(pairs.people)
    missed = missed_pattern(group_residual, outcome_residual, columns, people).score > _MISSPECIFIED_Z
    return np.round(rates[:, 0] - rates[:, 1], 9), bool(missed)


def _net_of(tables: Floats, difference: Floats) -> Floats:
    """The tables with their margins kept and this much less difference in denial rates, if it is positive."""
    sizes = tables.sum(axis=2)
    predicted = np.maximum(difference, 0) * divide(sizes.prod(axis=1), sizes.sum(axis=1))
    shift = np.minimum(predicted, np.minimum(tables[:, 0, 0], tables[:, 1, 1]))
    net: Floats = tables + shift[:, None, None] * np.array([[-1, 1], [1, -1]])
    return net


def _moments(axes: Sequence[Axis], queries: Codes, pairs: Pairs) -> Floats:
    """The sums and sums of squares ``(query, 2, feature)`` of how the neighbours differ from each query."""
    origin = queries[pairs.owner]
    sums = []
    for axis in axes:
        offset = axis.values[pairs.points] - axis.values[origin]
        column = offset != 0 if axis.nominal else offset
        weighted = pairs.people * column
        sums.append([pairs.total(weighted), pairs.total(weighted * column)])
    return np.transpose(sums)


def _balanced(sums: Floats, sizes: Floats) -> NDArray[np.bool_]:
    """Whether no feature tells the neighbourhoods apart. ``sums`` is ``(query, group, 2, feature)``."""
    people = sizes.sum(axis=1, keepdims=True)
    means = divide(sums[:, :, 0], sizes[..., None])
    mean, mean_square = np.moveaxis(divide(sums.sum(axis=1), people[..., None]), 1, 0)
    variance = (mean_square - mean**2) * divide(people, sizes.prod(axis=1, keepdims=True))
    # z squared is the between share times the people, so a fixed limit would pass any imbalance among
    # few people, and none among many.
    limit = np.clip(_MOST_IMBALANCE_Z**2, _SLIGHT * people, _GROSS * people)
    balanced = (means[:, 0] - means[:, 1]) ** 2 <= limit * variance + 1e-12
    return np.asarray(balanced.all(axis=1) & (sizes > 0).all(axis=1))
