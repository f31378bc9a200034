"""Sampling error in bounds.

A lower bound is a maximum of noisy terms, so the sample's figure runs high and posterior draws higher still;
an upper bound runs low. Choosing the terms on one half of the sample and measuring them on the other errs
outwards instead. An interval that reaches from one kind of estimate to the other covers the bound.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal, NamedTuple, Self, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import ndtri, stdtrit

from causalfair.causation import sentences
from causalfair.causation.estimands import Flags
from causalfair.data.columns import Categorical, Codes, Column, Continuous, Floats, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.data.table import strata_of
from causalfair.errors import DataError
from causalfair.limits import refuse_past
from causalfair.prejudice.evidence import Options
from causalfair.stats.arrays import divide
from causalfair.stats.draws import JointDraws
from causalfair.stats.estimate import Z_95, Estimate
from causalfair.stats.variance import Linearized, Sampling

Formula: TypeAlias = Callable[[Floats], Floats]
Kind: TypeAlias = Literal["sampling distribution", "posterior"]

# An assumption is refused only on strong evidence, since a sample may cross its edge by chance.
CONTRADICTION_LEVEL = 0.01
ROUNDING = 1e-9
INWARDS = np.array([1.0, -1.0])  # The direction in which a lower and an upper end get tighter.
MAX_SAMPLED_CELLS = 4_000
CELLS_AT_ONCE = 4_000_000  # Over a batch of drawn tables.
_MOST_REGRESSORS = 256
_SPLITS = 100
_JITTER, _STEP = 1e-4, 1e-7
_CLUSTERINGS: "WeakKeyDictionary[Dataset, Clustering]" = WeakKeyDictionary()


class ContradictionError(DataError):
    """The data rule out an assumption that the call made."""


@dataclass(frozen=True, eq=False)
class Ends:
    """Bounds ``(estimand, end)`` and their draws ``(draw, estimand, end)``, NaN with too few clusters.

    ``influences`` works out each row's influence on each end, in standard errors of that end.
    """

    value: Floats
    draws: Floats
    method: str
    kind: Kind = "sampling distribution"
    span: tuple[float, float] = (0.0, 1.0)
    influences: Callable[[], np.ndarray] | None = None

    def estimate(self, estimand: int, end: int, if_undefined: str = "") -> Estimate:
        # Rounding keeps an end that is exactly 0 or 1 so.
        value, draws = (
            part[..., estimand, end].clip(*self.span).round(13) + 0.0 for part in (self.value, self.draws)
        )
        note = if_undefined if np.isnan(value) else sentences.FEW_CLUSTERS * bool(np.isnan(draws).all())
        return Estimate(float(value), draws + 0 * value, self.method, note, self.kind)

    def mapped(self, function: Formula) -> Self:
        return replace(self, value=function(self.value), draws=function(self.draws))

    def of_some(self, rows: Flags) -> Self:
        """The same, with influences for a larger data set, of which these rows were used."""
        if (own := self.influences) is None:
            return self
        return replace(self, influences=lambda: own()[:, np.cumsum(rows) - 1] * rows)

    def in_step(self, sampling: Sampling, seed: int, leader: "Ends | None" = None) -> Self:
        """The same intervals, from draws that covary with each other and the leader's as the estimates do."""
        sources = [each.influences for each in (leader, self) if each]
        if not all(sources):
            return self
        found = (source() for source in sources if source)
        stacked = np.vstack([np.pad(each, [(0, 0), (0, sampling.rows - each.shape[1])]) for each in found])
        # A root of the covariance stands for the influences, in a few rows.
        variances, directions = np.linalg.eigh(sampling.covariance(stacked))
        roots, draws = directions * np.sqrt(variances.clip(0)), np.sort(self.draws, axis=0)
        joint = JointDraws(Sampling.of_counts(np.ones(len(roots))), len(draws), seed)
        for root, errors in zip(roots, _standardised(leader.draws).T if leader else (), strict=False):
            joint.include(Linearized(0, root, extra=max(1 - root @ root, 0.01) ** 0.5), errors)
        ranks = np.transpose([joint.ranks(root) for root in roots[-self.value.size :]])
        return replace(self, draws=np.take_along_axis(draws, ranks.reshape(draws.shape), axis=0))

    def tightened(self, other: "Ends") -> "Ends":
        """The tighter of two valid bounds at each end, and at each quantile of its draws."""
        order = np.argsort(self.draws, axis=0)
        ranked = _tighter(np.take_along_axis(self.draws, order, axis=0), np.sort(other.draws, axis=0))
        draws = np.empty_like(ranked)
        np.put_along_axis(draws, order, ranked, axis=0)
        value = _tighter(self.value, other.value)
        crossed = value[:, :1] > value[:, 1:] + ROUNDING
        return replace(
            self, value=np.where(crossed, self.value, value), draws=np.where(crossed, self.draws, draws)
        )

    def spanning(self, other: "Ends") -> "Ends":
        """Bounds that are valid if either of the two is."""
        value = -_tighter(-self.value, -other.value)
        return replace(self, value=value, draws=spanning([self.draws, other.draws]))

    def is_apart_from(self, other: "Ends") -> bool:
        """Whether the two ranges of some estimand fail to meet, beyond sampling error."""
        tails = [CONTRADICTION_LEVEL / 2, 1 - CONTRADICTION_LEVEL / 2]
        low, high = np.quantile([self.draws, other.draws], tails, axis=1)
        return bool(np.any(low[..., 0].max(axis=0) > high[..., 1].min(axis=0) + ROUNDING))


@dataclass(frozen=True)
class Finding:
    """Bounds as a method gives them. With no ``assumptions`` they hold whatever the causes.

    ``exclusions`` names the instruments and mediators that a programme used. Some model has the values in
    ``attained``. ``formulas`` holds one for each term of a query that is identified.
    """

    ends: Ends
    assumptions: tuple[str, ...] = ()
    sharp: bool = False
    notes: tuple[str, ...] = ()
    contradiction: str = ""
    exclusions: frozenset[str] = frozenset()
    attained: Floats | None = None
    formulas: tuple[str, ...] = ()

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))

    def assuming(self, *added: str) -> Self:
        return replace(self, assumptions=tuple(dict.fromkeys([*self.assumptions, *added])))

    def loosened(self) -> Self:
        return replace(self, sharp=False, attained=None)

    def sharp_if(self, condition: bool) -> Self:
        return replace(self, sharp=self.sharp and condition)

    def tightened(self, other: "Finding") -> Self:
        return replace(self, ends=self.ends.tightened(other.ends)).assuming(*other.assumptions)


class Clustering(NamedTuple):
    """What a design does to the gap between the groups, or to the worst such gap if there are several.

    ``effect`` is the factor by which clusters raise its variance. ``inflation`` is Bell and McCaffrey's
    factor on its standard error, and ``freedom`` their degrees of freedom, or 0 with too few clusters.
    """

    effect: float = 1.0
    inflation: float = 1.0
    freedom: float = math.inf

    @classmethod
    def of(cls, dataset: Dataset) -> "Clustering":
        if dataset.design is not None and dataset not in _CLUSTERINGS:
            _CLUSTERINGS[dataset] = cls._measured(dataset)
        return _CLUSTERINGS.get(dataset, cls())

    @classmethod
    def _measured(cls, dataset: Dataset) -> "Clustering":
        sampling, group, found = Sampling.of(dataset), distinct_codes(dataset.sensitive)[0], []
        values = outcome_numbers(dataset.outcome)
        present = np.unique(group)
        for members in (1.0 * (group == each) for each in (present if len(present) > 2 else present[:1])):
            plain = sampling.mean(values, members) - sampling.mean(values, 1 - members)
            gap, error = sampling.between(plain, members), sampling.error(plain) + 1e-100
            unclustered = np.nan_to_num(plain.influence) ** 2 @ sampling.squares + 1e-200
            found += [(error**2 / unclustered, sampling.error(gap) / error, gap.freedom)] * bool(gap.freedom)
        if not (found and sampling.has_enough_clusters(group)):
            return cls(freedom=0.0)
        effects, inflations, freedoms = zip(*found, strict=True)
        return cls(max(1.0, *effects), max(1.0, *inflations), min(freedoms))

    @property
    def widening(self) -> float:
        """The factor on a standard error with which a normal 95% interval becomes Student's."""
        return float(self.inflation * stdtrit(self.freedom, 0.975) / Z_95) if self.freedom else math.inf


def outcome_numbers(outcome: Column) -> Floats:
    return outcome.codes.astype(float) if isinstance(outcome, Categorical) else outcome.values


def amount(name: str, values: Floats) -> Continuous:
    return Continuous(name, values, np.broadcast_to(np.intp(0), len(values)))


@dataclass(frozen=True, eq=False)
class Cells:
    """A table of mass, and how it would vary from sample to sample.

    A cell varies as a count of independent units of mass ``unit`` would: 1 for independent rows, and else
    its effective sample size (Korn and Graubard, 1998). Where the design's covariance of the cells is greater
    than that, each row of ``excess`` is one more independent normal source of relative error in every cell.
    ``largest_effect`` bounds the design effect of any contrast, and is infinite with too few clusters.
    Row ``i`` of the data lies in the cell whose ``number`` is ``place[i]``.
    """

    place: Codes
    number: Codes
    counts: Floats
    unit: Floats
    excess: Floats
    largest_effect: float = 1.0
    independent: bool = True

    @classmethod
    def of(cls, dataset: Dataset, codes: Sequence[Codes], shape: tuple[int, ...]) -> Self:
        """The table in which each row lies at these codes."""
        place, size = np.ravel_multi_index(tuple(codes), shape), math.prod(shape)
        counts = np.bincount(place, dataset.mass, size).astype(float).reshape(shape)
        cells = cls(place, np.arange(size).reshape(shape), counts, np.ones(shape), np.zeros((0, *shape)))
        if dataset.design is None:
            return cells
        if not (clustering := Clustering.of(dataset)).freedom:
            return replace(cells, largest_effect=math.inf, independent=False)
        occupied, cell = np.unique(place, return_inverse=True)
        refuse_past(MAX_SAMPLED_CELLS, len(occupied), "cells of a sample with a design", "Pool some values.")
        sampling = Sampling.of(dataset).merged(cell)
        mass, roots = sampling.weights, np.sqrt(sampling.squares)
        influences = divide(np.eye(len(mass)) - (mass / mass.sum())[:, None], roots[:, None])
        effects, directions = np.linalg.eigh(sampling.covariance(influences))
        large, widening = effects > clustering.effect, clustering.widening
        unit, excess = np.full(size, roots @ roots / mass.sum()), np.zeros((large.sum(), size))
        unit[occupied] = divide(roots**2, mass, unit[0])
        spreads = widening * np.sqrt(effects[large] - clustering.effect)
        excess[:, occupied] = (directions[:, large] * spreads).T * divide(roots, mass)
        largest = max(effects.max(), clustering.effect) * unit.max() * widening**2
        unit *= clustering.effect * widening**2
        return cls(
            place, cells.number, counts, unit.reshape(shape), excess.reshape(-1, *shape), largest, False
        )

    @classmethod
    def by_stratum(cls, dataset: Dataset, names: Sequence[str] = (), *, sources: bool = False) -> Self:
        """``(stratum, group, outcome)``. ``sources`` adds a second axis, with room for an experiment."""
        sensitive, outcome = dataset.categorical([dataset.sensitive.name, dataset.outcome.name])
        stratum, strata = strata_of(dataset.categorical(names), len(dataset.weights))
        shape = len(strata), *[2] * sources, len(sensitive.levels), len(outcome.levels)
        return cls.of(dataset, (stratum, *[0 * stratum] * sources, sensitive.codes, outcome.codes), shape)

    @property
    def kind(self) -> Kind:
        return "posterior" if self.independent else "sampling distribution"

    def with_experiment(self, assigned: Floats) -> Self:
        """With these counts of independent people, in rows of the table that the data leave empty."""
        unit = np.where(assigned.any(axis=-1, keepdims=True), 1.0, self.unit)
        return replace(self, counts=self.counts + assigned, unit=unit)

    def sorted(self, axis: int = 0) -> Self:
        order = canonical_order(self.counts, axis)
        moved = {name: getattr(self, name).take(order, axis) for name in ("number", "counts", "unit")}
        return replace(self, **moved, excess=self.excess.take(order, axis + 1))

    def _excess_errors(self, draws: int, rng: np.random.Generator) -> "Floats | float":
        if not len(self.excess):
            return 0.0
        return np.tensordot(rng.standard_normal((draws, len(self.excess))), self.excess, 1)

    def draws(self, draws: int, rng: np.random.Generator, prior: float = 0.5) -> Floats:
        """Tables from the Dirichlet posterior, by default Jeffreys', up to a factor that changes no bound."""
        drawn = rng.standard_gamma(self.counts / self.unit + prior, (draws, *self.counts.shape))
        if not self.independent:  # The cube of a normal is near a gamma (Wilson and Hilferty, 1931).
            drawn *= self.unit * np.maximum(1 + self._excess_errors(draws, rng) / 3, 0.01) ** 3
        return drawn if self.largest_effect < math.inf else np.nan * drawn

    def _halves(self, sample_axes: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Pairs of independent half samples, scaled to full size, each pair in both orders."""
        counts, axes, shape = self.counts, tuple(range(-sample_axes, 0)), (_SPLITS, *self.counts.shape)
        units, fraction = np.divmod(counts / self.unit, 1)
        first = rng.binomial(units.astype(np.int64), 0.5, shape).astype(float)
        if not self.independent:  # A normal estimate plus and minus a draw of its error are independent.
            first = (first + fraction * rng.integers(2, size=shape)) * self.unit
            first = (first + counts * self._excess_errors(_SPLITS, rng) / 2).clip(0, counts)
        both, totals = np.stack([first, counts - first]), counts.sum(axis=axes, keepdims=True)
        sizes = both.sum(axis=axes, keepdims=True)
        scaled = np.where(sizes.all(axis=0), divide(both, sizes) * totals, counts)
        # A tie must be broken by chance, or the other half would break it in its own favour.
        scaled = scaled + _JITTER * rng.random(shape) * np.maximum(totals, 1) ** 0.5
        return np.concatenate(scaled), np.concatenate(scaled[::-1])

    def influences(self, tables: Floats, drawn: Floats) -> np.ndarray:
        """From the regression of drawn bounds on the fullest cells of the tables that gave them."""
        used = np.argsort(-self.counts, axis=None, kind="stable")[: min(len(tables) // 8, _MOST_REGRESSORS)]
        cells = np.nan_to_num(tables.reshape(len(tables), -1)[:, used])
        terms, slopes = _standardised(cells), np.zeros((drawn[0].size, self.counts.size), np.float32)
        fit = np.linalg.solve(terms.T @ terms + np.eye(len(used)), terms.T @ _standardised(drawn))
        slopes[:, self.number.ravel()[used]] = divide(fit.T, cells.std(axis=0))
        return slopes[:, self.place]

    def ends(self, formulas: Sequence[Formula], options: Options, sample_axes: int = 1) -> Ends:
        """The tightest of some valid bounds, each a formula of the table that takes leading batch axes.

        The last ``sample_axes`` axes hold one sample, to be split in halves; those before list samples.
        """
        rng, law = options.rng(), "Dirichlet posterior" if self.independent else "design-based draws"
        method = f"sample figure; {law} widened by sample splitting"
        draws = self.draws(min(options.draws, max(CELLS_AT_ONCE // self.counts.size, 2 * _SPLITS)), rng)
        chosen, measured = self._halves(sample_axes, rng)
        some = np.resize(np.arange(len(draws)), len(chosen))
        noise = draws[some] - draws.mean(axis=0)

        def ends(formula: Formula) -> Ends:
            value, first, at_chosen = formula(self.counts), formula(draws), formula(chosen)
            later = range(len(draws), options.draws, len(draws))
            rest = (self.draws(len(draws), np.random.default_rng([options.seed, start])) for start in later)
            drawn = np.concatenate([first, *map(formula, rest)])[: options.draws]
            # The derivative at one half keeps the terms that it chose, and measures them on the other half,
            # or on fresh noise for their standard error.
            onwards, scatter = (
                (formula(chosen + _STEP * step) - at_chosen) / _STEP for step in (measured - chosen, noise)
            )
            held_out = (at_chosen + onwards).mean(axis=0)
            error = drawn.std(axis=0) * divide(scatter.std(axis=0), drawn[some].std(axis=0) + 1e-6)
            drawn = with_normal_tail(stretched(drawn, [value, held_out]), held_out, error)
            return Ends(value, drawn, method, self.kind, influences=lambda: self.influences(draws, first))

        return reduce(Ends.tightened, map(ends, formulas))


def spanning(draws: Sequence[Floats]) -> Floats:
    """Draws whose central interval, at any level, spans those of each of these sets."""
    ranked, half = np.sort(draws, axis=1), len(draws[0]) // 2
    outer = np.concatenate([np.fmin.reduce(ranked[:, :half]), np.fmax.reduce(ranked[:, half:])])
    np.put_along_axis(ranked[0], np.argsort(draws[0], axis=0), outer, axis=0)
    return np.asarray(ranked[0])


def jointly_spanning(scenarios: Floats) -> Floats:
    """From ``(scenario, part, draw)``, draws that keep the parts' sums and span each part's 95% intervals.

    Each draw moves to the scenario that is most extreme for the part in whose tail it lies furthest out. The
    errors then grow by the least common factor that covers the tails which other parts took.
    """
    if len(scenarios) == 1 or not np.isfinite(scenarios).all():
        return np.asarray(scenarios[0])
    centres = scenarios.mean(axis=2)
    errors, scores = scenarios[0] - centres[0, :, None], _standardised(scenarios[0].T).T
    part = np.abs(scores).argmax(axis=0)
    rising = scores[part, np.arange(len(part))] > 0
    shifts = centres[np.where(rising, centres.argmax(axis=0)[part], centres.argmin(axis=0)[part])].T
    low, high = np.quantile(scenarios, [0.025, 0.975], axis=2, method="inverted_cdf")[..., None]
    needed = divide(np.where(errors < 0, low.min(axis=0), high.max(axis=0)) - shifts, errors)
    factors = np.quantile(np.where([errors < 0, errors > 0], needed, np.inf), 0.025, axis=2, method="higher")
    return np.asarray(shifts + errors * factors.max(initial=1, where=np.isfinite(factors)))


def _standardised(draws: Floats) -> Floats:
    """``(draw, quantity)``, with 0 for a quantity that does not vary."""
    errors = np.nan_to_num(draws - draws.mean(axis=0)).reshape(len(draws), -1)
    return np.asarray(divide(errors, errors.std(axis=0).round(12)))


def _tighter(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.fmax(first * INWARDS, second * INWARDS) * INWARDS)


def stretched(draws: Floats, centres: Sequence[Floats]) -> Floats:
    """Move the lowest draws down to lie around the lowest centre, and the highest up to the highest."""
    offsets = np.nan_to_num(np.stack([*centres, draws.mean(axis=0)]) - draws.mean(axis=0))
    offsets[np.abs(offsets) < 1e-6] = 0
    upwards = np.clip(2 * _ranks(draws) - 0.5, 0, 1)
    return np.asarray(draws + (1 - upwards) * offsets.min(axis=0) + upwards * offsets.max(axis=0))


def with_normal_tail(draws: Floats, centre: Floats, error: Floats) -> Floats:
    """Draws of a maximum have a short outer tail, which the estimate from split samples does not."""
    deviates = ndtri(_ranks(draws))
    beyond = (draws - centre - error * deviates) * INWARDS
    return np.asarray(draws - np.where((deviates * INWARDS < 0) & (beyond > 1e-4), beyond, 0) * INWARDS)


def _ranks(draws: Floats) -> Floats:
    """Each draw's place among the others, between 0 and 1."""
    ranks = np.empty_like(draws)
    places = (np.arange(len(draws)) + 0.5).reshape(-1, 1, 1) / len(draws)
    np.put_along_axis(ranks, np.argsort(draws, axis=0), places, axis=0)
    return ranks


def canonical_order(counts: Floats, axis: int = 0) -> Codes:
    """An order of one axis by its counts, so that the names of its values cannot change a seeded draw."""
    slices = np.moveaxis(counts, axis, 0).reshape(counts.shape[axis], -1)
    return np.lexsort([*slices.T, *np.sort(slices, axis=1).T])
