"""The test of each refused person: their two neighbourhoods compared, with control of false flags."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from causalfair.arithmetic.arrays import divide
from causalfair.data.columns import Codes, Floats
from causalfair.data.progress import progress
from causalfair.inference.discovery.balance import alike, expected_denial, trait_count, traits
from causalfair.inference.discovery.fisher import log_p_values
from causalfair.inference.discovery.neighbours import Space


@dataclass(frozen=True, eq=False)
class Comparison:
    """For each query: its neighbours by group and outcome, and each group's mean distance from it.

    ``expected_difference`` is the difference in denial rates that the neighbours' features alone predict.
    """

    tables: Floats
    distances: Floats
    expected_difference: Floats
    comparable: NDArray[np.bool_]

    def p_values(self) -> Floats:
        """Fisher's test, after taking away the denials that the features predict. NaN where there is no test."""
        sizes = self.tables.sum(axis=2)
        predicted = np.maximum(self.expected_difference, 0) * divide(sizes.prod(axis=1), sizes.sum(axis=1))
        shift = np.minimum(predicted, np.minimum(self.tables[:, 0, 0], self.tables[:, 1, 1]))
        tables = self.tables + shift[:, None, None] * np.array([[-1, 1], [1, -1]])
        return np.where(self.comparable, np.exp(log_p_values(tables)), np.nan)


def compare(space: Space, counts: Floats, queries: Codes, k: int, max_distance: float) -> Comparison:
    """``counts[point, group, outcome]`` are the people; ``queries`` are rising points that hold a refused one."""
    expected = expected_denial(space.axes, counts)
    sums = np.zeros((len(queries), 2, 4))
    comparable = np.zeros(len(queries), dtype=bool)
    for block in progress(list(space.blocks(queries)), "Finding neighbours"):
        places = np.searchsorted(queries, block)
        trait_sums = np.zeros((len(block), 2, 2, trait_count(space.axes)))
        for group in (0, 1):
            for part, pairs in space.nearest(block, group, k, max_distance):
                granted = counts[pairs.points, group, 1]
                weighted = pairs.people * np.array([pairs.distances, expected[pairs.points]])
                totals = [pairs.total(values) for values in (pairs.people - granted, granted, *weighted)]
                sums[places[part], group] = np.transpose(totals)
                trait_sums[part, group] = traits(space.axes, block[part], pairs)
        comparable[places] = alike(trait_sums, sums[places, :, :2].sum(axis=2))
    tables = sums[..., :2]
    distances, rates = divide(np.moveaxis(sums[..., 2:], 2, 0), tables.sum(axis=2), np.nan)
    return Comparison(tables, distances, np.round(rates[:, 0] - rates[:, 1], 12), comparable)


def benjamini_hochberg(p_values: Floats, people: Floats) -> Floats:
    """Adjusted p-values where each stands for some people. A NaN counts as a test that did not reject."""
    order = np.argsort(p_values)
    scaled = p_values[order] * people.sum() / np.cumsum(people[order])
    adjusted = np.empty(len(order))
    adjusted[order] = np.fmin.accumulate(scaled[::-1])[::-1]
    return np.minimum(adjusted, 1)
