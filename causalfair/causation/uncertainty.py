"""Sampling error in bounds.

A lower bound is a maximum of noisy terms, so the sample's figure runs high and posterior draws higher still;
an upper bound runs low. Choosing the terms on one half of the sample and measuring them on the other errs
outwards instead. An interval that reaches from one kind of estimate to the other covers the bound.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias

import numpy as np

from causalfair.data.columns import Codes, Floats
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.posterior import table_draws
from causalfair.stats.arrays import divide

Formula: TypeAlias = Callable[[Floats], Floats]

# An assumption is refused only on strong evidence, since a sample may cross its edge by chance.
CONTRADICTION_LEVEL = 0.01
ROUNDING = 1e-9
INWARDS = np.array([1.0, -1.0])
_SPLITS = 100
_JITTER, _STEP = 1e-4, 1e-7
_METHOD = "sample figure; Dirichlet posterior widened by sample splitting"


@dataclass(frozen=True, eq=False)
class Ends:
    """Bounds ``(quantity, end)`` and their draws ``(draw, quantity, end)``."""

    value: Floats
    draws: Floats
    method: str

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
        value = np.fmin(self.value * INWARDS, other.value * INWARDS) * INWARDS
        return replace(self, value=value, draws=spanning([self.draws, other.draws]))

    def is_apart_from(self, other: "Ends") -> bool:
        """Whether the two ranges of some quantity fail to meet, beyond sampling error."""
        tails = [CONTRADICTION_LEVEL / 2, 1 - CONTRADICTION_LEVEL / 2]
        low, high = np.quantile([self.draws, other.draws], tails, axis=1)
        return bool(np.any(low[..., 0].max(axis=0) > high[..., 1].min(axis=0) + ROUNDING))


def spanning(draws: Sequence[Floats]) -> Floats:
    """Draws whose central interval, at any level, spans those of each of these sets."""
    ranked, half = np.sort(draws, axis=1), len(draws[0]) // 2
    outer = np.concatenate([np.fmin.reduce(ranked[:, :half]), np.fmax.reduce(ranked[:, half:])])
    np.put_along_axis(ranked[0], np.argsort(draws[0], axis=0), outer, axis=0)
    return np.asarray(ranked[0])


def _tighter(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.fmax(first * INWARDS, second * INWARDS) * INWARDS)


def table_ends(counts: Floats, formulas: Sequence[Formula], options: Options, sample_axes: int = 1) -> Ends:
    """The tightest of some valid bounds, each a formula of ``counts`` that takes leading batch axes.

    The last ``sample_axes`` axes hold one sample, to be split in halves; the axes before them list samples.
    """
    rng = options.rng()
    draws = table_draws(counts, options.draws, rng)
    chosen, measured = halves(counts, sample_axes, rng)

    some = np.resize(np.arange(len(draws)), len(chosen))
    noise = draws[some] - draws.mean(axis=0)

    def ends(formula: Formula) -> Ends:
        value, drawn, at_chosen = formula(counts), formula(draws), formula(chosen)
        # A slope carries the terms that one half chose over to the other half, or over to fresh noise.
        onwards, scatter = (
            (formula(chosen + _STEP * step) - at_chosen) / _STEP for step in (measured - chosen, noise)
        )
        cautious = (at_chosen + onwards).mean(axis=0)
        error = drawn.std(axis=0) * divide(scatter.std(axis=0), drawn[some].std(axis=0) + 1e-6)
        return Ends(value, _with_normal_tail(stretched(drawn, [value, cautious]), cautious, error), _METHOD)

    return reduce(Ends.tightened, map(ends, formulas))


def halves(counts: Floats, sample_axes: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Pairs of independent half samples, scaled to full size, each pair in both orders."""
    axes = tuple(range(-sample_axes, 0))
    first = rng.binomial(counts.astype(np.int64), 0.5, (_SPLITS, *counts.shape)).astype(float)
    both = np.stack([first, counts - first])
    sizes = both.sum(axis=axes, keepdims=True)
    scaled = np.where(sizes.all(axis=0), divide(both, sizes) * counts.sum(axis=axes, keepdims=True), counts)
    # A tie must be broken by chance, or the other half would break it in its own favour.
    jitter = _JITTER * rng.random(first.shape) * np.maximum(counts.sum(axis=axes, keepdims=True), 1) ** 0.5
    scaled = scaled + jitter
    return np.concatenate(scaled), np.concatenate(scaled[::-1])


def stretched(draws: Floats, centres: Sequence[Floats]) -> Floats:
    """Move the lowest draws down to lie around the lowest centre, and the highest up to the highest."""
    offsets = np.nan_to_num(np.stack([*centres, draws.mean(axis=0)]) - draws.mean(axis=0))
    offsets[np.abs(offsets) < 1e-6] = 0
    upwards = np.clip(2 * _ranks(draws) - 0.5, 0, 1)
    return np.asarray(draws + (1 - upwards) * offsets.min(axis=0) + upwards * offsets.max(axis=0))


def _with_normal_tail(draws: Floats, centre: Floats, error: Floats) -> Floats:
    """Draws of a maximum have a short outer tail, which the estimate from split samples does not."""
    from scipy.special import ndtri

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
