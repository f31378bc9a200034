"""The test of each refused person: their two neighbourhoods compared, with control of false flags.

Nearest is not the same as near. Where the groups' features differ, a person's unprotected neighbours lean
towards their own group's, and a fair decision looks like discrimination. So unlike neighbourhoods are not
tested, and a finding must survive taking away the difference that the features predict. If the nearest
neighbours show that the prediction has missed a pattern, the findings that rest on it are withheld.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from causalfair.arithmetic.arrays import divide
from causalfair.data.columns import Codes, Column, Floats
from causalfair.data.progress import progress
from causalfair.inference.discovery.balance import alike, trait_count, traits
from causalfair.inference.discovery.fisher import log_p_values
from causalfair.inference.discovery.neighbours import Pairs, Space

_BACKGROUND_POINTS = 3_000
# A missed pattern must be both sure and large enough to matter.
_MISSED_Z, _MISSED_SLOPE = 3.0, 0.03


@dataclass(frozen=True, eq=False)
class Comparison:
    """For each query: its neighbours by group and outcome, each group's mean distance, and the test.

    The p-values are NaN where the neighbourhoods are unlike. ``expected_difference`` is what the features
    predict; it is NaN where the test would not reject even without it. ``withheld`` marks the tests that
    would have rested on a prediction that misses a pattern; they are not ``comparable``.
    """

    tables: Floats
    distances: Floats
    comparable: NDArray[np.bool_]
    expected_difference: Floats
    p_value: Floats
    p_adjusted: Floats
    withheld: NDArray[np.bool_]


def compare(
    space: Space, features: Sequence[Column], counts: Floats, queries: Codes, significance: float
) -> Comparison:
    """``counts[point, group, outcome]`` are the people; ``queries``, rising, the points with a refusal."""
    tables, distances, comparable = _neighbourhoods(space, counts, queries)
    refused = counts[queries, 0, 0]
    p_value = np.where(comparable, np.exp(log_p_values(tables)), np.nan)

    # The allowance can only raise a p-value, so only the tests that would reject need it.
    expected = np.where((distances == 0).all(axis=1), 0, np.nan)
    suspect = (benjamini_hochberg(p_value, refused) <= significance) & np.isnan(expected)
    allowing, withheld = p_value.copy(), np.zeros(len(queries), dtype=bool)
    if suspect.any():
        expected[suspect], missed = _expected_difference(space, features, counts, queries[suspect])
        allowing[suspect] = np.exp(log_p_values(_net_of(tables[suspect], expected[suspect])))
        withheld = suspect & missed
        p_value[withheld] = allowing[withheld] = np.nan
    p_adjusted = benjamini_hochberg(allowing, refused)
    return Comparison(tables, distances, comparable & ~withheld, expected, p_value, p_adjusted, withheld)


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


def _neighbourhoods(space: Space, counts: Floats, queries: Codes) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    tables = np.zeros((len(queries), 2, 2))
    distances = np.zeros((len(queries), 2))
    trait_sums = np.zeros((len(queries), 2, 2, trait_count(space.axes)))
    for places, group, pairs in _neighbours(space, queries):
        granted = counts[pairs.points, group, 1]
        tables[places, group] = np.transpose([pairs.total(pairs.people - granted), pairs.total(granted)])
        distances[places, group] = pairs.total(pairs.people * pairs.distances)
        trait_sums[places, group] = traits(space.axes, queries[places], pairs)
    sizes = tables.sum(axis=2)
    return tables, divide(distances, sizes, np.nan), alike(trait_sums, sizes)


def _expected_difference(
    space: Space, features: Sequence[Column], counts: Floats, queries: Codes
) -> tuple[Floats, bool]:
    """The neighbourhoods' difference in the chance of denial, by a regression on the features alone.

    Also whether the regression misses a pattern, which shows where nobody is discriminated against: of the
    unprotected neighbours, the nearer ones are then denied more than it predicts.
    """
    needed = np.zeros(len(counts), dtype=bool)
    nearness, squares = np.zeros(len(counts)), 0.0
    for _, group, pairs in _neighbours(space, queries):
        needed[pairs.points] = True
        if group:
            usual = pairs.total(pairs.people * pairs.distances) / pairs.total(pairs.people)
            nearer = 1 - divide(pairs.distances, usual[pairs.owner], 1)
            np.add.at(nearness, pairs.points, nearer)
            squares += float(pairs.people @ nearer**2)
    chance = _chance_of_denial(features, counts.sum(axis=1), needed)
    rates = np.zeros((len(queries), 2))
    for places, group, pairs in _neighbours(space, queries):
        rates[places, group] = pairs.total(pairs.people * chance[pairs.points]) / pairs.total(pairs.people)
    # One term for each point, since neighbourhoods overlap.
    terms = (nearness * (counts[:, 1, 0] - counts[:, 1].sum(axis=1) * chance))[needed]
    missed = terms.sum() > max(_MISSED_Z * float(np.linalg.norm(terms)), _MISSED_SLOPE * squares, 1e-9)
    return np.round(rates[:, 0] - rates[:, 1], 9), bool(missed)


def _chance_of_denial(features: Sequence[Column], decisions: Floats, needed: NDArray[np.bool_]) -> Floats:
    """Fitted on the needed points and an even sample of the rest; NaN elsewhere."""
    from causalfair.inference.mixed.regression import conditional_mean
    from causalfair.inference.mixed.rows import canonical_rows

    *_, rank = canonical_rows(features, decisions.sum(axis=1))
    used = needed | (rank % max(1, len(rank) // _BACKGROUND_POINTS) == 0)
    point, outcome = np.nonzero(decisions * used[:, None])
    chance = np.full(len(rank), np.nan)
    chance[point] = conditional_mean(
        outcome == 0, [column.take(point) for column in features], decisions[point, outcome]
    )
    return chance


def _net_of(tables: Floats, difference: Floats) -> Floats:
    """The tables with their margins kept and this much less difference in denial rates, if it is positive."""
    sizes = tables.sum(axis=2)
    predicted = np.maximum(difference, 0) * sizes.prod(axis=1) / sizes.sum(axis=1)
    shift = np.minimum(predicted, np.minimum(tables[:, 0, 0], tables[:, 1, 1]))
    net: Floats = tables + shift[:, None, None] * np.array([[-1, 1], [1, -1]])
    return net
