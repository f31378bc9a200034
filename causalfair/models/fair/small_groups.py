"""Small groups borrow strength from the others, so that their corrections are not fitted to their noise."""

from typing import Any

import numpy as np

from causalfair.data.columns import Floats
from causalfair.data.encoding import FramedDataset
from causalfair.data.table import tally
from causalfair.graph.edges import INTERSECTION
from causalfair.models.fair.reports import note
from causalfair.stats.arrays import divide

FEWEST_APART = 30  # Smaller groups' rates are mostly noise, so they are taken together, side by side.
ENOUGH_PEOPLE = 100  # From here a rate's standard error is 0.05 or less, and a group stands alone.
_ROUNDS = 20


def credibility(people: Any) -> Floats:
    """The weight that a group's own data get, against the other groups'."""
    return np.asarray(np.minimum(people / ENOUGH_PEOPLE, 1))


def quantiles(values: Floats, mass: Floats, count: int) -> Floats:
    """The values in the middle of ``count`` equal slices of the mass."""
    return np.asarray(
        np.quantile(values, (np.arange(count) + 0.5) / count, weights=mass, method="inverted_cdf")
    )


def group_sizes(people: FramedDataset, outcomes: tuple[int, ...]) -> Floats:
    """The people of each value of S or, given outcomes, those who have the rarest of them."""
    heads = tally([people.member, people.label], (len(people.members) + 1, 2), people.weights)[:-1]
    return np.asarray(heads[:, outcomes].min(axis=1) if outcomes else heads.sum(axis=1))


def borrowing_notes(people: FramedDataset, outcomes: tuple[int, ...] = ()) -> list[str]:
    """A note that names the groups with too few people, or too few with one of these outcomes."""
    small = np.flatnonzero((group_sizes(people, outcomes) < ENOUGH_PEOPLE) & (group_sizes(people, ()) > 0))
    return [note("borrowed", groups=[people.members[member] for member in small])] * bool(small.size)


def shrunk_means(values: Floats, people: FramedDataset) -> tuple[Floats, Floats]:
    """Each group's mean, and each row's distance from its group's own mean.

    A small group's mean is Fay and Herriot's: it is drawn towards what its side, and each part of an
    intersection, would give, by as much as the groups prove to be alike.
    """
    count, member = len(people.members), people.member
    mass, heads = (np.bincount(member, part, count) for part in (people.mass, people.weights))
    means = divide(np.bincount(member, people.mass * values, count), mass)
    deviations = values - means[member]
    squares = np.bincount(member, people.mass * people.person_weight, count)
    noise = np.average(deviations**2, weights=people.mass) * divide(squares, mass**2) + 1e-12
    traits, seen, between = _traits(people), mass > 0, float(np.var(means[mass > 0]))
    freedom = seen.sum() - np.linalg.matrix_rank(traits[seen])
    if not freedom:
        return means, deviations
    for _ in range(_ROUNDS):
        root = seen / np.sqrt(between + noise)
        expected = traits @ np.linalg.lstsq(traits * root[:, None], means * root)[0]
        between *= float(np.sum((root * (means - expected)) ** 2)) / freedom
    pull = noise / (between + noise) * (1 - credibility(heads))
    return means + pull * (expected - means), deviations


def _traits(people: FramedDataset) -> Floats:
    parts = len(people.graph.sensitive_columns)
    columns = [(people.member_sides * (not people.every_group)).tolist()]
    if parts > 1:
        columns += zip(*(name.split(INTERSECTION, parts - 1) for name in people.members), strict=False)
    return np.hstack([np.array(column)[:, None] == np.unique(column) for column in columns]).astype(float)
