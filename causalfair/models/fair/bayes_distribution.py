"""The naive Bayes distribution and its conjugate posterior, as array functions for NumPy and JAX alike.

A feature's parameters have axes ``(set, class, ...)``. There is one set, or one for each group.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

from causalfair.arguments import check_number, check_seed
from causalfair.data.columns import MISSING, Categorical, Codes, Continuous, Floats
from causalfair.data.encoding import Encoding, FramedDataset
from causalfair.learners.design import mean_and_spread
from causalfair.stats.arrays import Array, divide

# The priors: Jeffreys's on the class; one imagined person, spread evenly, on a feature's levels; and for a
# standardised number, a normal-inverse-gamma centred on mean 0 and variance 1.
CLASS_PRIOR = 0.5
VARIANCE_SHAPE, VARIANCE_SCALE, MEAN_WEIGHT = 2.0, 1.0, 1.0
MAX_SIZE = 10_000_000
NO_FLIPS = np.array([[0.0, 1.0], [0.0, 1.0]])


class Statistics(NamedTuple):
    """The rows' sufficient statistics.

    ``codes`` is ``(feature, row)``, with 0 for a value that is skipped. ``moments`` is
    ``(3, feature, row)``: whether a number is known, the standardised number, and its square.
    """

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
    def learn(cls, people: FramedDataset) -> "Layout":
        slots, scales, used = {}, {}, 0
        for name, column in people.features.items():
            if isinstance(column, Continuous):
                scales[name] = mean_and_spread(column, people.mass)
                continue
            counted = (np.bincount(column.codes, minlength=len(column.levels)) > 0) & (
                np.array(column.levels) != MISSING
            )
            if counted.any():
                slots[name] = (used + np.cumsum(counted)) * counted
                used += counted.sum()
        return cls(slots, scales)

    def own_slots(self, name: str) -> Codes:
        return self.slots[name][self.slots[name] > 0]

    def membership(self) -> Floats:
        """Whether each slot belongs to each categorical feature."""
        sizes = [len(self.own_slots(name)) for name in self.slots]
        return np.vstack([np.zeros(len(sizes)), np.repeat(np.eye(len(sizes)), sizes, axis=0)])

    def rows(self, people: FramedDataset) -> Statistics:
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
        return Statistics(codes, moments, people.group, people.label, people.mass)


def log_likelihood(parameters: Parameters, rows: Statistics) -> Array:
    """log P(features | class, group), with axes ``(class, row)``."""
    xp = parameters.levels.__array_namespace__()
    sets, _, slots = parameters.levels.shape
    which = rows.group * (sets - 1)
    by_class = xp.log(parameters.levels).swapaxes(0, 1).reshape(2, sets * slots)
    mean, precision = parameters.mean, 1 / parameters.variance
    constant = (xp.log(precision / (2 * np.pi)) - precision * mean**2) / 2
    by_moment = xp.concatenate([constant, precision * mean, -precision / 2], axis=-1)
    normal = by_moment @ rows.moments.reshape(by_moment.shape[-1], len(which))
    return sum(
        (by_class.take(which * slots + codes, axis=1) for codes in rows.codes),
        xp.where(which, normal[-1], normal[0]),
    )


def log_joint(parameters: Parameters, rows: Statistics) -> Array:
    """log P(class, outcome, features | group), with axes ``(class, row)``."""
    xp = parameters.levels.__array_namespace__()
    prior = xp.stack([1 - parameters.favourable, parameters.favourable])
    recorded = xp.where(
        rows.outcome, parameters.recorded.T[:, rows.group], 1 - parameters.recorded.T[:, rows.group]
    )
    chance = prior[:, rows.group] * recorded
    log_chance = xp.where(chance > 0, xp.log(xp.where(chance > 0, chance, 1)), -xp.inf)
    return log_chance + log_likelihood(parameters, rows)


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
        rates = sizes[1] / sizes.sum(), self.classes[:, 1] / sizes
        variance = self.scale / (self.shape - 1)
        return Parameters(*rates, NO_FLIPS, self._normalised(self.levels), self.centre, variance)

    def draw(self, rng: np.random.Generator, draws: int) -> Parameters:
        """With a leading axis of draws."""
        shape, levels = (np.broadcast_to(part, (draws, *part.shape)) for part in (self.shape, self.levels))
        variance = self.scale / rng.gamma(shape)
        return Parameters(
            rng.beta(self.classes[1].sum(), self.classes[0].sum(), draws),
            rng.beta(self.classes[:, 1], self.classes[:, 0], (draws, 2)),
            np.tile(NO_FLIPS, (draws, 1, 1)),
            self._normalised(np.maximum(rng.gamma(levels), np.finfo(float).tiny ** 0.5)),
            rng.normal(self.centre, np.sqrt(variance / self.centre_weight)),
            variance,
        )

    def own_evidence(self, rows: Statistics, favourable: Array, person_weight: Array = 1.0) -> Array:
        """What each row's log-odds owe to one of its own people being among the counts of the levels."""
        sets, _, slots = self.levels.shape
        start = rows.group * (sets - 1) * slots
        totals = self._totals(self.levels)
        # The slot for skipped values has no counts, and owes nothing.
        by_level, by_total = (
            divide(1.0, part).swapaxes(0, 1).reshape(2, -1) for part in (self.levels * (totals > 0), totals)
        )
        own = np.stack([1 - favourable, favourable]) * person_weight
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


def conjugate(rows: Statistics, favourable: Array, membership: Array, sets: int) -> Conjugate:
    """The posterior, given each row's class or its chance of the favourable one."""
    xp = rows.weights.__array_namespace__()
    slots = len(membership)
    which = rows.group * (sets - 1)
    in_class = xp.stack([1 - favourable, favourable]) * rows.weights

    def totals(index: Array, size: int) -> Array:
        length = {"minlength" if xp is np else "length": size}
        return xp.stack([xp.bincount(index, weights, **length) for weights in in_class])

    counts = sum(
        (totals(which * slots + codes, sets * slots) for codes in rows.codes), xp.zeros((2, sets * slots))
    )
    in_cell = xp.stack([in_class * (which == place) for place in range(sets)]).reshape(2 * sets, -1)
    known, sums, squares = (in_cell @ rows.moments.swapaxes(1, 2)).reshape(3, sets, 2, rows.moments.shape[1])
    weight = MEAN_WEIGHT + known
    return Conjugate(
        totals(rows.group, 2).T + CLASS_PRIOR,
        counts.reshape(2, sets, slots).swapaxes(0, 1) + membership @ (1 / membership.sum(axis=0)),
        membership,
        sums / weight,
        weight,
        VARIANCE_SHAPE + known / 2,
        VARIANCE_SCALE + (squares - sums**2 / weight) / 2,
    )


def fair_sample(
    encoding: Encoding,
    layout: Layout,
    parameters: Parameters,
    given: Collection[str] | None,
    size: int,
    seed: int,
) -> pd.DataFrame:
    """The group and the ``given`` features come from the model as fitted. The outcome is then drawn from
    those features alone, which makes it independent of the group given them; the other features follow it.

    With ``given`` None, nothing is made fair.
    """
    check_number("size", size, 1, MAX_SIZE, whole=True)
    rng = np.random.default_rng(check_seed(seed))
    group = (rng.random(size) < parameters.unprotected).astype(np.intp)
    label = (rng.random(size) < parameters.favourable[group]).astype(np.intp)
    rows = _features(layout, parameters, group, label, rng)
    if given is None:
        rows = rows._replace(outcome=(rng.random(size) < parameters.recorded[group, label]).astype(np.intp))
    else:
        levels_kept = np.array([name in given for name in layout.slots], dtype=bool)[:, None]
        numbers_kept = np.array([name in given for name in layout.scales], dtype=bool)[:, None]
        grounds = rows._replace(codes=rows.codes * levels_kept, moments=rows.moments * numbers_kept)
        label = (rng.random(size) < _chance_whatever_the_group(parameters, grounds)).astype(np.intp)
        rest = _features(layout, parameters, group, label, rng)
        rows = rest._replace(
            codes=np.where(levels_kept, rows.codes, rest.codes),
            moments=np.where(numbers_kept, rows.moments, rest.moments),
        )
    return _frame(encoding, layout, rows)


def _features(
    layout: Layout, parameters: Parameters, group: Codes, label: Codes, rng: np.random.Generator
) -> Statistics:
    which = group * (len(parameters.levels) - 1)
    codes = np.empty((len(layout.slots), len(group)), dtype=np.intp)
    for cell in np.ndindex(parameters.levels.shape[:2]):
        inside = (which == cell[0]) & (label == cell[1])
        for place, slots in enumerate(map(layout.own_slots, layout.slots)):
            codes[place, inside] = rng.choice(slots, inside.sum(), p=parameters.levels[cell][slots])
    numbers = rng.normal(parameters.mean[which, label], np.sqrt(parameters.variance[which, label])).T
    return Statistics(
        codes, np.stack([numbers**power for power in range(3)]), group, label, np.ones(len(group))
    )


def _chance_whatever_the_group(parameters: Parameters, rows: Statistics) -> Floats:
    shares = 1 - parameters.unprotected, parameters.unprotected
    by_group = [
        np.log(shares[group] * np.array([[1 - rate], [rate]]))
        + log_likelihood(parameters, rows._replace(group=np.full_like(rows.group, group)))
        for group, rate in enumerate(parameters.favourable)
    ]
    against, favouring = logsumexp(by_group, axis=0)
    return np.asarray(expit(favouring - against))


def _frame(encoding: Encoding, layout: Layout, rows: Statistics) -> pd.DataFrame:
    columns = {name: cells.array.take(rows.group) for name, cells in encoding.group_examples.items()}
    columns[encoding.graph.outcome] = encoding.outcome_examples.array.take(rows.outcome)
    for (name, slots), codes in zip(layout.slots.items(), rows.codes, strict=True):
        examples = encoding.level_examples[name].array[slots[:-1] > 0]
        columns[name] = examples.take(codes - layout.own_slots(name)[0])
    for (name, (mean, spread)), numbers in zip(layout.scales.items(), rows.moments[1], strict=True):
        values, calendar = mean + spread * numbers, encoding.features[name].calendar
        columns[name] = calendar.typed(values) if calendar else values
    return pd.DataFrame(columns).reindex(columns=encoding.graph.columns)


def naive_bayes(rows: Statistics, layout: Layout, sets: int, hidden: bool, recorded: "Array | None") -> None:
    """P(S) P(C | S) P(Y | C, S) times each P(x | C, set), with the class C summed out.

    A ``hidden`` class is independent of S. ``recorded`` fixes P(Y | C, S); None leaves it to the data.
    """
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    unprotected = numpyro.sample("unprotected", dist.Beta(2 * CLASS_PRIOR, 2 * CLASS_PRIOR))
    favourable = numpyro.sample(
        "favourable", dist.Beta(CLASS_PRIOR, CLASS_PRIOR).expand([1 if hidden else 2])
    )
    if recorded is None:
        # The record is right more often than not, which also tells the two classes apart.
        recorded = numpyro.sample(
            "recorded", dist.Uniform(jnp.array([0, 0.5]), jnp.array([0.5, 1])).expand([2, 2])
        )
    levels = [jnp.ones((sets, 2, 1))]
    for name in layout.slots:
        size = len(layout.own_slots(name))
        prior = dist.Dirichlet(jnp.full(size, 1 / size)).expand([sets, 2])
        levels.append(numpyro.sample(f"levels of {name}", prior) if size > 1 else levels[0])
    mean = variance = jnp.ones((sets, 2, len(layout.scales)))
    if layout.scales:
        variance = numpyro.sample("variance", dist.InverseGamma(VARIANCE_SHAPE, VARIANCE_SCALE * variance))
        mean = numpyro.sample("mean", dist.Normal(0, jnp.sqrt(variance / MEAN_WEIGHT)))
    rates = unprotected, jnp.broadcast_to(favourable, (2,)), jnp.asarray(recorded)
    parameters = Parameters(*rates, jnp.concatenate(levels, axis=-1), mean, variance)
    numpyro.deterministic("parameters", jnp.concatenate([jnp.ravel(part) for part in parameters]))
    of_rows = jnp.logaddexp(*log_joint(parameters, rows)) + dist.Bernoulli(unprotected).log_prob(rows.group)
    numpyro.factor("rows", rows.weights @ of_rows)


def unpacked(samples: Mapping[str, Any], like: Parameters) -> Parameters:
    """The sampled parameters, each with the leading axes ``(chain, draw)``."""
    flat, parts = samples["parameters"], []
    for part in map(np.asarray, like):
        parts.append(flat[..., : part.size].reshape(*flat.shape[:2], *part.shape))
        flat = flat[..., part.size :]
    return Parameters(*parts)
