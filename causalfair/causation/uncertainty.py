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

import numpy as np
from scipy.special import ndtri, stdtrit

from causalfair.causation import sentences
from causalfair.data.columns import Categorical, Codes, Column, Floats, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.data.table import strata_of
from causalfair.errors import DataError
from causalfair.limits import refuse_past
from causalfair.prejudice.evidence import Options
from causalfair.stats.arrays import divide
from causalfair.stats.estimate import Z_95, Estimate
from causalfair.stats.variance import Sampling

Formula: TypeAlias = Callable[[Floats], Floats]

# An assumption is refused only on strong evidence, since a sample may cross its edge by chance.
CONTRADICTION_LEVEL = 0.01
ROUNDING = 1e-9
INWARDS = np.array([1.0, -1.0])  # The direction in which a lower and an upper end get tighter.
MAX_SAMPLED_CELLS = 4_000
_SPLITS = 100
_JITTER, _STEP = 1e-4, 1e-7


class ContradictionError(DataError):
    """The data rule out an assumption that the call made."""


@dataclass(frozen=True, eq=False)
class Ends:
    """Bounds ``(estimand, end)`` and their draws ``(draw, estimand, end)``, NaN with too few clusters."""

    value: Floats
    draws: Floats
    method: str
    kind: Literal["sampling distribution", "posterior"] = "sampling distribution"
    span: tuple[float, float] = (0.0, 1.0)

    def estimate(self, estimand: int, end: int, if_undefined: str = "") -> Estimate:
        # Rounding keeps an end that is exactly 0 or 1 so.
        value, draws = (
            part[..., estimand, end].clip(*self.span).round(13) + 0.0 for part in (self.value, self.draws)
        )
        note = if_undefined if np.isnan(value) else sentences.FEW_CLUSTERS * bool(np.isnan(draws).all())
        return Estimate(float(value), draws + 0 * value, self.method, note, self.kind)

    def mapped(self, function: Formula) -> Self:
        return replace(self, value=function(self.value), draws=function(self.draws))

    def widened(self, shift: Floats) -> Self:
        return self.mapped(lambda ends: ends - shift * INWARDS)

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
        return replace(self, value=looser(self.value, other.value), draws=spanning([self.draws, other.draws]))

    def is_apart_from(self, other: "Ends") -> bool:
        """Whether the two ranges of some estimand fail to meet, beyond sampling error."""
        tails = [CONTRADICTION_LEVEL / 2, 1 - CONTRADICTION_LEVEL / 2]
        low, high = np.quantile([self.draws, other.draws], tails, axis=1)
        return bool(np.any(low[..., 0].max(axis=0) > high[..., 1].min(axis=0) + ROUNDING))


@dataclass(frozen=True)
class Finding:
    """Bounds as a method gives them. With no ``assumptions`` they hold whatever the causes.

    ``exclusions`` names the instruments and mediators that a programme used, and ``covers_unrecorded`` says
    that the method has itself allowed for missing outcomes. Some model has the values in ``attained``.
    ``formulas`` holds one for each term of a query that is identified.
    """

    ends: Ends
    assumptions: tuple[str, ...] = ()
    sharp: bool = False
    notes: tuple[str, ...] = ()
    contradiction: str = ""
    exclusions: frozenset[str] = frozenset()
    covers_unrecorded: bool = False
    attained: Floats | None = None
    formulas: tuple[str, ...] = ()

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))

    def assuming(self, *added: str) -> Self:
        return replace(self, assumptions=tuple(dict.fromkeys([*self.assumptions, *added])))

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
        if dataset.design is None:
            return cls()
        sampling, group, found = Sampling.of(dataset), distinct_codes(dataset.sensitive)[0], []
        values = outcome_numbers(dataset.outcome)
        for members in 1.0 * (group == np.unique(group)[:, None]):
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


@dataclass(frozen=True, eq=False)
class Cells:
    """A table of mass, and how it would vary from sample to sample.

    A cell varies as a count of independent units of mass ``unit`` would: 1 for independent rows, and else
    its effective sample size (Korn and Graubard, 1998). Where the design's covariance of the cells is greater
    than that, each row of ``excess`` is one more independent normal source of relative error in every cell.
    ``largest_effect`` bounds the design effect of any contrast, and is infinite with too few clusters.
    """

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
        if not (clustering := Clustering.of(dataset)).freedom or dataset.design is None:
            effect = 1.0 if clustering.freedom else math.inf
            return cls(counts, np.ones(shape), np.zeros((0, *shape)), effect, dataset.design is None)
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
        return cls(counts, unit.reshape(shape), excess.reshape(-1, *shape), largest, independent=False)

    @classmethod
    def by_stratum(cls, dataset: Dataset, names: Sequence[str] = (), *, sources: bool = False) -> Self:
        """``(stratum, group, outcome)``. ``sources`` adds a second axis, with room for an experiment."""
        sensitive, outcome, *given = dataset.categorical(
            [dataset.sensitive.name, dataset.outcome.name, *names]
        )
        stratum, strata = strata_of(given, len(dataset.weights))
        codes = stratum, *[0 * stratum] * sources, sensitive.codes, outcome.codes
        return cls.of(
            dataset, codes, (len(strata), *[2] * sources, len(sensitive.levels), len(outcome.levels))
        )

    def with_experiment(self, assigned: Floats) -> Self:
        """With these counts of independent people, in rows of the table that the data leave empty."""
        unit = np.where(assigned.any(axis=-1, keepdims=True), 1.0, self.unit)
        return replace(self, counts=self.counts + assigned, unit=unit)

    def sorted(self, axis: int = 0) -> Self:
        order = canonical_order(self.counts, axis)
        counts, unit = self.counts.take(order, axis), self.unit.take(order, axis)
        return replace(self, counts=counts, unit=unit, excess=self.excess.take(order, axis + 1))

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

    def ends(
        self, formulas: Sequence[Formula], options: Options, sample_axes: int = 1, name: str = "sample figure"
    ) -> Ends:
        """The tightest of some valid bounds, each a formula of the table that takes leading batch axes.

        The last ``sample_axes`` axes hold one sample, to be split in halves; those before list samples.
        """
        rng, law = options.rng(), "Dirichlet posterior" if self.independent else "design-based draws"
        method = f"{name}; {law} widened by sample splitting"
        draws = self.draws(options.draws, rng)
        chosen, measured = self._halves(sample_axes, rng)
        some = np.resize(np.arange(len(draws)), len(chosen))
        noise = draws[some] - draws.mean(axis=0)

        def ends(formula: Formula) -> Ends:
            value, drawn, at_chosen = formula(self.counts), formula(draws), formula(chosen)
            # The derivative at one half keeps the terms that it chose, and measures them on the other half,
            # or on fresh noise for their standard error.
            onwards, scatter = (
                (formula(chosen + _STEP * step) - at_chosen) / _STEP for step in (measured - chosen, noise)
            )
            held_out = (at_chosen + onwards).mean(axis=0)
            error = drawn.std(axis=0) * divide(scatter.std(axis=0), drawn[some].std(axis=0) + 1e-6)
            drawn = with_normal_tail(stretched(drawn, [value, held_out]), held_out, error)
            return Ends(value, drawn, method, "posterior" if self.independent else "sampling distribution")

        return reduce(Ends.tightened, map(ends, formulas))


def spanning(draws: Sequence[Floats]) -> Floats:
    """Draws whose central interval, at any level, spans those of each of these sets."""
    ranked, half = np.sort(draws, axis=1), len(draws[0]) // 2
    outer = np.concatenate([np.fmin.reduce(ranked[:, :half]), np.fmax.reduce(ranked[:, half:])])
    np.put_along_axis(ranked[0], np.argsort(draws[0], axis=0), outer, axis=0)
    return np.asarray(ranked[0])


def _tighter(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.fmax(first * INWARDS, second * INWARDS) * INWARDS)


def looser(first: Floats, second: Floats) -> Floats:
    return -_tighter(-first, -second)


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
