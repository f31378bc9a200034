"""The naive Bayes distribution and its conjugate posterior, as array functions for NumPy and JAX alike.

A feature's parameters have axes ``(lane, class, ...)``. There is one lane, or one for each group.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causalfair.data.columns import MISSING, Categorical, Codes, Continuous, Floats
from causalfair.models.fair.people import People, mean_and_spread
from causalfair.stats.arrays import Array, divide

# The priors: Jeffreys's on the class; one imagined person, spread evenly, on a feature's levels; and for a
# standardised number, a normal-inverse-gamma centred on mean 0 and variance 1.
CLASS_PRIOR = 0.5
VARIANCE_SHAPE, VARIANCE_SCALE, MEAN_WEIGHT = 2.0, 1.0, 1.0
NO_FLIPS = np.array([[0.0, 1.0], [0.0, 1.0]])


class Rows(NamedTuple):
    """``codes`` is ``(feature, row)``, with 0 for a value that is skipped. ``moments`` is
    ``(3, feature, row)``: whether a number is known, the standardised number, and its square."""

    codes: Array
    moments: Array
    group: Array
    outcome: Array
    weights: Array


class Parameters(NamedTuple):
    """``favourable[s]`` is P(class + | s), and ``recorded[s, c]`` is P(Y = + | s, class c)."""

    unprotected: Array
    favourable: Array
    recorded: Array
    levels: Array
    mean: Array
    variance: Array


@dataclass(frozen=True, eq=False)
class Layout:
    """The levels of all features in one run, after a first slot for missing and unseen values."""

    slots: Mapping[str, Codes]
    scales: Mapping[str, tuple[float, float]]

    @classmethod
    def learn(cls, people: People) -> "Layout":
        slots, scales, used = {}, {}, 0
        for name, column in people.features.items():
            if isinstance(column, Continuous):
                scales[name] = mean_and_spread(column, people.weights)
            elif (counted := np.append([level != MISSING for level in column.levels[:-1]], False)).any():
                slots[name] = (used + np.cumsum(counted)) * counted
                used += counted.sum()
        return cls(slots, scales)

    def own_slots(self, name: str) -> Codes:
        return self.slots[name][self.slots[name] > 0]

    def membership(self) -> Floats:
        """Whether each slot belongs to each categorical feature."""
        sizes = [len(self.own_slots(name)) for name in self.slots]
        return np.vstack([np.zeros(len(sizes)), np.repeat(np.eye(len(sizes)), sizes, axis=0)])

    def rows(self, people: People) -> Rows:
        codes = np.empty((len(self.slots), len(people)), dtype=np.intp)
        moments = np.empty((3, len(self.scales), len(people)))
        for place, (name, slots) in enumerate(self.slots.items()):
            column = people.features[name]
            assert isinstance(column, Categorical)
            codes[place] = slots[column.codes]
        for place, (name, (mean, spread)) in enumerate(self.scales.items()):
            column = people.features[name]
            assert isinstance(column, Continuous)
            moments[0, place] = known = column.markers == 0
            moments[1, place] = np.where(known, (column.values - mean) / spread, 0).clip(-1e50, 1e50)
        moments[2] = moments[1] ** 2
        return Rows(codes, moments, people.group, people.outcome, people.weights)


def log_likelihood(parameters: Parameters, rows: Rows) -> Array:
    """log P(features | class, group), with axes ``(class, row)``."""
    xp = parameters.levels.__array_namespace__()
    lanes, _, slots = parameters.levels.shape
    lane = rows.group * (lanes - 1)
    by_class = xp.log(parameters.levels).swapaxes(0, 1).reshape(2, lanes * slots)
    mean, precision = parameters.mean, 1 / parameters.variance
    constant = (xp.log(precision / (2 * np.pi)) - precision * mean**2) / 2
    by_moment = xp.concatenate([constant, precision * mean, -precision / 2], axis=-1)
    normal = by_moment @ rows.moments.reshape(by_moment.shape[-1], len(lane))
    return sum(
        (by_class.take(lane * slots + codes, axis=1) for codes in rows.codes),
        xp.where(lane, normal[-1], normal[0]),
    )


def log_joint(parameters: Parameters, rows: Rows) -> Array:
    """log P(class, outcome, features | group), with axes ``(class, row)``."""
    xp = parameters.levels.__array_namespace__()
    prior = xp.stack([1 - parameters.favourable, parameters.favourable])
    recorded = xp.where(
        rows.outcome, parameters.recorded.T[:, rows.group], 1 - parameters.recorded.T[:, rows.group]
    )
    chance = prior[:, rows.group] * recorded
    return xp.where(chance > 0, xp.log(xp.where(chance > 0, chance, 1)), -xp.inf) + log_likelihood(
        parameters, rows
    )


class Conjugate(NamedTuple):
    """Beta and Dirichlet counts, and the normal-inverse-gamma's four parameters."""

    classes: Array
    levels: Array
    membership: Array
    centre: Array
    centre_weight: Array
    shape: Array
    scale: Array

    def mean(self) -> Parameters:
        """For the categories, these also give the exact posterior predictive."""
        sizes = self.classes.sum(axis=1)
        return Parameters(
            sizes[1] / sizes.sum(),
            self.classes[:, 1] / sizes,
            NO_FLIPS,
            self._normalised(self.levels),
            self.centre,
            self.scale / (self.shape - 1),
        )

    def draw(self, rng: np.random.Generator) -> Parameters:
        variance = self.scale / rng.gamma(self.shape)
        return Parameters(
            rng.beta(*self.classes.sum(axis=1)[::-1]),
            rng.beta(self.classes[:, 1], self.classes[:, 0]),
            NO_FLIPS,
            self._normalised(np.maximum(rng.gamma(self.levels), np.finfo(float).tiny ** 0.5)),
            rng.normal(self.centre, np.sqrt(variance / self.centre_weight)),
            variance,
        )

    def own_evidence(self, rows: Rows, favourable: Array) -> Array:
        """What each row's log-odds owe to one of its own people being among the counts of the levels."""
        lanes, _, slots = self.levels.shape
        start = rows.group * (lanes - 1) * slots
        totals = self._totals(self.levels)
        # The slot for skipped values has no counts, and owes nothing.
        by_level, by_total = (
            divide(1.0, part).swapaxes(0, 1).reshape(2, -1) for part in (self.levels * (totals > 0), totals)
        )
        own = np.stack([1 - favourable, favourable])
        owed = np.zeros_like(own, dtype=float)
        for place in start + rows.codes:
            owed += np.log(
                (1 - own * by_total.take(place, axis=1)) / (1 - own * by_level.take(place, axis=1))
            )
        return owed[1] - owed[0]

    def _totals(self, sizes: Array) -> Array:
        return sizes @ self.membership @ self.membership.T

    def _normalised(self, sizes: Array) -> Array:
        return divide(sizes, self._totals(sizes), 1.0)


def conjugate(rows: Rows, favourable: Array, membership: Array, lanes: int) -> Conjugate:
    """The posterior, given each row's class or its chance of the favourable one."""
    xp = rows.weights.__array_namespace__()
    slots = len(membership)
    lane = rows.group * (lanes - 1)
    in_class = xp.stack([1 - favourable, favourable]) * rows.weights

    def totals(index: Array, size: int) -> Array:
        length = {"minlength" if xp is np else "length": size}
        return xp.stack([xp.bincount(index, weights, **length) for weights in in_class])

    counts = sum(
        (totals(lane * slots + codes, lanes * slots) for codes in rows.codes), xp.zeros((2, lanes * slots))
    )
    in_cell = xp.stack([in_class * (lane == place) for place in range(lanes)]).reshape(2 * lanes, -1)
    known, sums, squares = (in_cell @ rows.moments.swapaxes(1, 2)).reshape(3, lanes, 2, rows.moments.shape[1])
    weight = MEAN_WEIGHT + known
    return Conjugate(
        totals(rows.group, 2).T + CLASS_PRIOR,
        counts.reshape(2, lanes, slots).swapaxes(0, 1) + membership @ (1 / membership.sum(axis=0)),
        membership,
        sums / weight,
        weight,
        VARIANCE_SHAPE + known / 2,
        VARIANCE_SCALE + (squares - sums**2 / weight) / 2,
    )
