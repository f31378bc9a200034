"""The difference between a person's two neighbourhoods that fair decisions could give.

A regression on the features predicts one part. A pattern that it misses, and that the group and the decision
share, adds another, which shows as a correlation between one person's residual of the group and the
neighbours' residuals of the decision. The less alike the neighbours are, the more can hide from that test.
"""

from collections.abc import Sequence

import numpy as np

from causalfair.data.columns import Codes, Column, Floats
from causalfair.discovery.neighbours import Axis, Pairs, Space
from causalfair.learners.canonical import canonical_rows
from causalfair.learners.neighbours import missed_pattern
from causalfair.learners.regression import conditional_mean
from causalfair.stats.arrays import divide
from causalfair.threads import in_parallel

_BACKGROUND_POINTS = 3_000  # Points besides the neighbours to which the regression is fitted.
_CRITICAL_Z = 2.0  # One-sided, since only a bias against the protected group can accuse.
_INTERACTING = 4  # A missed pattern is taken to be no finer than the signs of this many features multiplied.
_Z_PER_ROOT_PERSON = 2.5  # Of the test with ten neighbours, for each unit of correlation that they share.


def expected_difference(
    space: Space, features: Sequence[Column], counts: Floats, queries: Codes
) -> tuple[Floats, float]:
    """The predicted differences, and an upper limit on what a missed pattern adds: infinite if one shows."""
    sizes = counts.sum(axis=(1, 2))
    *_, rank = canonical_rows(features, sizes)
    used = rank % max(1, len(rank) // _BACKGROUND_POINTS) == 0
    sides = [_sides(axis) for axis in space.axes]

    def mismatches(pairs: Pairs) -> list[Floats]:
        used[pairs.points] = True
        origins = pairs.queries[pairs.owner]
        differing = (pairs.people * (side[pairs.points] != side[origins]) for side in sides)
        return [pairs.total(each) for each in (pairs.people, *differing)]

    people, *differing = space.summaries(queries, mismatches, 1 + len(sides)).T
    by_chance = [1 - (np.bincount(side, sizes) / sizes.sum())[side[queries]].mean() for side in sides]
    kappas = 1 - divide((np.sum(differing, axis=1) / people.sum(axis=0)).mean(axis=1), np.array(by_chance))
    shared = np.sort(kappas.clip(0, 1))[:_INTERACTING].prod()

    point, group, outcome = np.nonzero(counts * used[:, None, None])
    columns, weights = [column.take(point) for column in features], counts[point, group, outcome]
    of_group, of_outcome = in_parallel(
        lambda target: target - conditional_mean(target, columns, weights), (group, outcome)
    )
    denial = np.full(len(rank), np.nan)
    denial[point] = 1 - outcome + of_outcome
    (denied,) = space.summaries(
        queries, lambda pairs: [pairs.total(pairs.people * denial[pairs.points])], 1
    ).T
    predicted = np.round(denied[0] / people[0] - denied[1] / people[1], 9)

    z = missed_pattern(of_group, of_outcome, columns, weights).score
    if z > _CRITICAL_Z:
        return predicted, np.inf
    # The pattern cannot add more than the whole residual gap, nor so much that the test would have shown it.
    variance = of_group**2 @ weights
    gap, spread = divide(np.array([of_group * of_outcome, of_outcome**2]) @ weights, variance)
    z_per_gap = _Z_PER_ROOT_PERSON * shared * np.sqrt(divide(weights.sum(), spread))
    return predicted, round(float(np.clip(gap, 0, divide(max(z, 0) + _CRITICAL_Z, z_per_gap, 1))), 9)


def _sides(axis: Axis) -> Codes:
    """The levels of a nominal axis, or the two halves of an ordered one."""
    if axis.nominal:
        return axis.values
    median = np.median(axis.values)
    return np.asarray(axis.values >= median if median > 0 else axis.values > 0, dtype=np.int8)
