"""The test of each refused person: their two neighbourhoods compared, with control of false flags.

Nearest is not the same as near. Where the groups' features differ, a person's unprotected neighbours lean
towards their own group's, and a fair decision looks like discrimination. So unlike neighbourhoods are not
tested, and a finding must survive taking away the difference that the features predict. If the nearest
neighbours show that the prediction has missed a pattern, the findings that rest on it are withheld.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Codes, Column, Floats
from causalfair.discovery.balance import alike, traits
from causalfair.discovery.doubts import Recording, readings, trimmed
from causalfair.discovery.fisher import log_p_values
from causalfair.discovery.neighbours import Pairs, Space
from causalfair.display.progress import progress
from causalfair.stats.arrays import divide

_BACKGROUND_POINTS = 3_000
# Only a pattern against the protected group can accuse, so the test is one-sided, at about 2%.
_MISSED_Z = 2.0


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

    def with_untested(self) -> "Comparison":
        """With a last query that has no neighbours, for the people whose features are unknown."""
        parts = {each.name: getattr(self, each.name) for each in fields(self)}
        for name, values in parts.items():
            blank = np.nan if values.dtype == float and name != "tables" else 0
            parts[name] = np.concatenate([values, np.full((1, *values.shape[1:]), blank, values.dtype)])
        return Comparison(**parts)


def compare(
    space: Space,
    features: Sequence[Column],
    counts: Floats,
    queries: Codes,
    significance: float,
    weights: Floats,
    recording: Recording | None,
    absent: Floats,
) -> Comparison:
    """``counts[point, group, outcome]`` are the people; ``queries``, rising, the points with a refusal.

    ``weights`` make up for blank features, and ``absent[point, group]`` are the people without an outcome.
    """
    tables, unseen, distances, comparable = _neighbourhoods(space, counts, absent, queries)
    refused = counts[queries, 0, 0]
    p_value = np.where(comparable, np.exp(log_p_values(tables)), np.nan)

    # The allowance can only raise a p-value, so only the tests that would reject need it.
    expected = np.where((distances == 0).all(axis=1), 0, np.nan)
    suspect = (benjamini_hochberg(p_value, refused) <= significance) & np.isnan(expected)
    withheld = np.zeros(len(queries), dtype=bool)
    if suspect.any():
        expected[suspect], missed = _expected_difference(space, features, counts, queries[suspect])
        withheld = suspect & missed
        p_value[withheld] = np.nan
    shares = recording.shares(tables, unseen) if recording else np.zeros(2)
    net = (_net_of(trimmed(each, shares), np.nan_to_num(expected)) for each in readings(tables, weights))
    allowing = np.maximum(p_value, np.exp(np.max([log_p_values(each) for each in net], axis=0)))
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


def _neighbourhoods(
    space: Space, counts: Floats, absent: Floats, queries: Codes
) -> tuple[Floats, Floats, Floats, NDArray[np.bool_]]:
    tables = np.zeros((len(queries), 2, 2))
    unseen, distances = np.zeros((2, len(queries), 2))
    trait_sums = np.zeros((len(queries), 2, 2, len(space.axes)))
    for places, group, pairs in _neighbours(space, queries):
        granted = counts[pairs.points, group, 1]
        tables[places, group] = np.transpose([pairs.total(pairs.people - granted), pairs.total(granted)])
        distances[places, group] = pairs.total(pairs.people * pairs.distances)
        unseen[places, group] = pairs.total(absent[pairs.points, group])
        trait_sums[places, group] = traits(space.axes, queries[places], pairs)
    sizes = tables.sum(axis=2)
    return tables, unseen, divide(distances, sizes, np.nan), alike(trait_sums, sizes)


def _expected_difference(
    space: Space, features: Sequence[Column], counts: Floats, queries: Codes
) -> tuple[Floats, bool]:
    """The neighbourhoods' difference in the chance of denial, by a regression on the features alone.

    Also whether the group and the decision share a pattern that the regression misses.
    """
    from causalfair.learners.canonical import canonical_rows
    from causalfair.learners.neighbours import missed_pattern
    from causalfair.learners.regression import conditional_mean

    # The fits use the neighbours and an even sample of the other points.
    *_, rank = canonical_rows(features, counts.sum(axis=(1, 2)))
    used = rank % max(1, len(rank) // _BACKGROUND_POINTS) == 0
    for _, _, pairs in _neighbours(space, queries):
        used[pairs.points] = True
    point, group, outcome = np.nonzero(counts * used[:, None, None])
    columns, people = [column.take(point) for column in features], counts[point, group, outcome]
    group_left, outcome_left = (each - conditional_mean(each, columns, people) for each in (group, outcome))
    chance = np.full(len(rank), np.nan)
    chance[point] = 1 - outcome + outcome_left
    rates = np.zeros((len(queries), 2))
    for places, side, pairs in _neighbours(space, queries):
        rates[places, side] = pairs.total(pairs.people * chance[pairs.points]) / pairs.total(pairs.people)
    missed = missed_pattern(group_left, outcome_left, columns, people).score > _MISSED_Z
    return np.round(rates[:, 0] - rates[:, 1], 9), bool(missed)


def _net_of(tables: Floats, difference: Floats) -> Floats:
    """The tables with their margins kept and this much less difference in denial rates, if it is positive."""
    sizes = tables.sum(axis=2)
    predicted = np.maximum(difference, 0) * divide(sizes.prod(axis=1), sizes.sum(axis=1))
    shift = np.minimum(predicted, np.minimum(tables[:, 0, 0], tables[:, 1, 1]))
    net: Floats = tables + shift[:, None, None] * np.array([[-1, 1], [1, -1]])
    return net
