"""Adjusted bounds on sparse strata or continuous covariates.

Each end takes, for each person, the tighter of two terms. Any rule for choosing gives a valid bound, so one
learnt on half of the people and scored on the others cannot be inflated by noise. The rule that looks best on
the very people it is scored on errs the other way, and sets the inner side of the interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from causalfair.causation.swapped import SwappedScores
from causalfair.causation.uncertainty import INWARDS, Ends, stretched
from causalfair.data.columns import Codes, Floats
from causalfair.prejudice.evidence import Options
from causalfair.stats.arrays import divide
from causalfair.stats.estimate import standard_normal_draws

_SPLITS = 4
_BEST_OF_TWO = 2.241 / 1.96  # Bonferroni's allowance, at 95%, for keeping the tighter of two noisy rules.
_METHOD = "doubly robust scores under a cross-fitted rule; normal interval"


@dataclass(frozen=True, eq=False)
class _Terms:
    """Axes are ``(quantity, end, row)``. A rule picks ``second`` in place of ``first`` for some people."""

    first: Floats
    second: Floats
    population: Floats
    weights: Floats
    leverage: Floats

    def estimate(self, picked: Floats) -> tuple[Floats, Floats]:
        """The bounds and their standard errors, when ``picked[end, row]`` people take the second term."""
        size = self.population @ self.weights
        choices = ((self.first, self.weights - picked), (self.second, picked))
        value = divide(sum((term * people).sum(axis=-1) for term, people in choices), size, np.nan)
        centre = value[..., None] * self.population
        spread = sum(((term - centre) ** 2 * people).sum(axis=-1) for term, people in choices)
        # An event that the sample happens to lack must not shrink the interval to nothing.
        return value, divide(np.sqrt(spread + self.leverage**2), size, np.nan)


def sparse_ends(scores: SwappedScores, options: Options, *, monotone: bool) -> Ends:
    rng, weights = options.rng(), scores.rows.weights
    terms, unknown = _terms(scores, monotone=monotone)
    widening = _BEST_OF_TWO * (1 if scores.fitted is None else scores.rows.widening)
    deviates = widening * standard_normal_draws(options.draws, rng)[:, None, None]
    advantage = (terms.second - terms.first)[2] * INWARDS[:, None]
    everyone = np.stack([weights, weights])
    rules, flattering = [everyone], [everyone]
    if not monotone:
        known = scores.comparable.any(axis=0)
        guides = [guide[known] for guide in scores.guides]
        learnt = np.zeros_like(everyone)
        if known.any():
            learnt[:, known] = [_cross_fitted(gain[known], guides, weights[known], rng) for gain in advantage]
        rules = [learnt, everyone, 0 * everyone]
        flattering = [*rules, *(weights * (fit > 0) for fit in _in_sample(advantage, scores))]

    inner = np.max([terms.estimate(rule)[0] * INWARDS for rule in flattering], axis=0) * INWARDS
    inner += unknown * INWARDS
    estimates = [terms.estimate(rule) for rule in rules]
    ends = reduce(
        Ends.tightened, (Ends(value, value + error * deviates, _METHOD) for value, error in estimates)
    )
    value = ends.value.clip(0, 1)
    # Noise can carry the two ends of a narrow range past each other.
    value = np.where(value[:, :1] > value[:, 1:], value.mean(axis=1, keepdims=True), value)
    return Ends(value, stretched(ends.draws, [inner, value]), _METHOD)


def _terms(scores: SwappedScores, *, monotone: bool) -> tuple[_Terms, Floats]:
    """The terms, and the share ``(quantity, 1)`` of people at stake who have no like case."""
    member, outcome, weights = scores.member, scores.rows.outcome, scores.rows.weights
    compared = member * scores.comparable
    if_unprotected = np.stack([scores.swapped[0], compared[1] * outcome])
    if_protected = np.stack([compared[0] * outcome, scores.swapped[1]])
    at_stake = member * np.stack([1 - outcome, outcome])
    alone = at_stake * ~scores.comparable
    net = if_unprotected - if_protected
    first = np.stack([0 * net, if_unprotected + alone], axis=1)
    second = np.stack([net, (net if monotone else compared - if_protected) + alone], axis=1)
    population = np.stack([at_stake[1], at_stake[0], np.ones(len(weights))])[:, None]
    leverage = np.array([*scores.leverage[::-1], scores.leverage.max()])[:, None]
    unknown = divide(_by_quantity(alone)[:, None] @ weights, population @ weights)
    return _Terms(_by_quantity(first), _by_quantity(second), population, weights, leverage), unknown


def _by_quantity(by_group: Floats) -> Floats:
    return np.stack([by_group[1], by_group[0], by_group.sum(axis=0)])


def _in_sample(advantage: Floats, scores: SwappedScores) -> list[Floats]:
    """Fits ``(end, row)`` of the second term's advantage that have seen every row."""
    weights = scores.rows.weights
    if scores.fitted is None:
        stratum = scores.guides[-1]
        return [np.array([np.bincount(stratum, gain * weights)[stratum] for gain in advantage])]
    protected, unprotected = scores.fitted
    return [
        np.stack([unprotected - protected, unprotected + protected - 1]),
        np.array([_additive_fit(gain, scores.guides, weights, shrink=False) for gain in advantage]),
    ]


def _cross_fitted(gain: Floats, guides: Sequence[Codes], weights: Floats, rng: np.random.Generator) -> Floats:
    """How many of each row's people take the second term, by a rule learnt without them."""
    picked = np.zeros(len(weights))
    for _ in range(_SPLITS):
        half = rng.binomial(weights.astype(np.int64), 0.5).astype(float)
        for seen in (half, weights - half):
            picked += (weights - seen) * (_additive_fit(gain, guides, seen, shrink=True) > 0)
    return picked / _SPLITS


def _additive_fit(target: Floats, guides: Sequence[Codes], weights: Floats, *, shrink: bool) -> Floats:
    """One pass of backfitting. Each level's mean is shrunk by how far the levels differ beyond noise."""
    total = max(weights.sum(), 1)
    residual = target - target @ weights / total
    for codes in guides:
        sizes, sums = np.bincount(codes, weights), np.bincount(codes, weights * residual)
        noise = max(float(residual**2 @ weights / total), 1e-12)
        signal = (divide(sums**2, sizes).sum() - noise * np.count_nonzero(sizes)) / total
        if signal > 0 or not shrink:
            residual = residual - divide(sums, sizes + (noise / signal if shrink else 0))[codes]
    return np.asarray(target - residual)
