"""The explained and unexplained parts of a gap, by regression on the explainable features."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, stdtrit

from causalfair.data.columns import Categorical, Column, Floats, any_unknown
from causalfair.learners.adjustment import Adjustment, adjust
from causalfair.learners.basis import Basis
from causalfair.learners.bias import bias_allowance, widening
from causalfair.learners.canonical import canonical_rows
from causalfair.learners.design import Design
from causalfair.learners.matching import Matched, UntestableError
from causalfair.prejudice.evidence import GapSplit
from causalfair.prejudice.residual.conditional import MOST_ODDS, comparable, refuse_missed_strata
from causalfair.stats.estimate import Z_95, Estimate
from causalfair.stats.influence import Linearized, joint_draws, mean_of
from causalfair.stats.threads import one_thread

METHOD = "doubly robust, with Žliobaitė's weights; normal interval"
LIKE_CASES = 5  # A row is unmatched where the other group is too thin to be expected to hold this many.


@one_thread()
def gap_split(
    sensitive: Categorical,
    outcome: Column,
    given: Sequence[Column],
    counts: NDArray[Any],
    gap: Estimate,
    rng: np.random.Generator,
) -> GapSplit:
    """Split the gap in mean outcome into parts that add up to it in every draw."""
    (first, outcome, *given), weights, _ = canonical_rows([sensitive, outcome, *given], counts)
    group, values = (
        column.codes.astype(float) if isinstance(column, Categorical) else column.values
        for column in (first, outcome)
    )
    reference = mean_of(values, group, weights)
    whole = reference - mean_of(values, 1 - group, weights)
    compared = np.zeros(len(weights))
    within = unexplained = Linearized(np.nan, compared)
    known = np.flatnonzero(~any_unknown(given, len(weights)))
    if not given or np.ptp(values) == 0:
        compared, within, unexplained = compared + 1, whole, whole
    else:
        with suppress(UntestableError):
            *sides, features = first.take(known), [outcome.take(known)], [c.take(known) for c in given]
            matched = Matched.of(*sides, features, weights[known])
            rows = known[matched.rows]
            compared[rows], part = _unexplained(matched, values[rows])
            within = mean_of(values, group * compared, weights) - mean_of(
                values, (1 - group) * compared, weights
            )
            unexplained = Linearized(part.value, np.bincount(rows, part.influence, len(weights)))
    parts = [whole, within - unexplained, unexplained, whole - within if compared.any() else whole, reference]
    note = "too few people have a like case"
    _, *estimates = (
        Estimate(part.value, draws, METHOD, note if np.isnan(part.value) else "")
        for part, draws in zip(parts, joint_draws(parts, gap.draws, weights, rng), strict=True)
    )
    explained, rest, unmatched, mean = estimates
    return GapSplit(explained, rest, unmatched, float(compared @ weights / weights.sum()), mean)


def _tempered_chances(fit: Adjustment) -> Floats:
    """The fitted chances less their overfitting, which would leave ordinary rows without a like case."""
    group, chances = fit.targets[0], fit.means[0].clip(1e-12, 1 - 1e-12)
    share = group @ fit.weights / fit.weights.sum()
    gain = 2 * np.log(np.where(group == 1, chances / share, (1 - chances) / (1 - share))) @ fit.weights
    shrinkage = max(1 - fit.terms / max(gain, 1.0), 0.5)
    return np.asarray(expit(logit(share) + shrinkage * (logit(chances) - logit(share))))


def _has_like_cases(fit: Adjustment, matched: Matched, members: Floats) -> Floats:
    weights = fit.weights
    if matched.basis.saturated:
        strata = matched.basis.duplicates
        first, second = (np.bincount(strata, group * weights) > 0 for group in members)
        return np.asarray((first & second)[strata], dtype=float)
    chances, sizes = _tempered_chances(fit), members @ weights
    shares, most_odds = sizes / sizes.sum(), np.maximum(sizes[::-1] / LIKE_CASES, MOST_ODDS)
    alike = comparable(1 - chances, shares[0], most_odds[0]) * comparable(chances, shares[1], most_odds[1])
    # Groups that a feature separates still have middling chances at the border, yet nobody crosses it.
    return np.asarray(alike * (alike * fit.residuals[0] ** 2 @ weights >= LIKE_CASES / 2))


def _unexplained(matched: Matched, values: Floats) -> tuple[Floats, Linearized]:
    """The rows that have like cases, and the local gap averaged over each group and then over the two."""
    basis, weights, (outcome,) = matched.basis, matched.weights, matched.others
    fit = adjust(np.array([matched.first.targets[0], outcome.targets[0]]), basis, weights)
    refuse_missed_strata(matched, fit.residuals, fit.terms)
    members = np.array([1 - fit.targets[0], fit.targets[0]])
    alike = _has_like_cases(fit, matched, members)
    if (members * alike @ weights).min() < LIKE_CASES:
        raise UntestableError("there is no overlap")
    bias = bias_allowance(fit, basis, [0], [1], matched.given).item()
    gap = _doubly_robust(fit.in_unit(1, values) if outcome.numeric else fit, basis, members * alike)
    hidden = fit.hidden_gap / np.sqrt(gap.influence**2 @ weights + 1e-30)
    few_rows = stdtrit(weights.sum() - fit.terms, 0.975) / Z_95
    return alike, replace(gap, influence=gap.influence * np.hypot(widening(bias) * few_rows, hidden))


def _doubly_robust(fit: Adjustment, basis: Basis, matched: Floats) -> Linearized:
    weights, rows = fit.weights, fit.weights.sum()
    (group, _), (chance, _), (group_residual, outcome_residual) = fit.targets, fit.means, fit.residuals
    local = _local_gaps(fit, basis)
    residual = outcome_residual - local * group_residual

    sizes = matched @ weights
    shares = matched / sizes[:, None]
    averages = shares @ (local * weights)
    density = matched.sum(axis=0) * ((1 - chance) / sizes[0] + chance / sizes[1]) / 2
    # Where one row would stand for too many, the outcome's regression takes over from the weights.
    own_chance = np.maximum(np.where(group == 1, chance, 1 - chance), 1e-9)
    balance = np.minimum(density / own_chance, np.where(group == 1, *sizes[::-1] ** -0.5))
    correction = (2 * group - 1) * balance * residual
    influence = correction * rows / (rows - fit.terms) + (shares * (local - averages[:, None])).mean(axis=0)
    return Linearized(float(averages.mean() + correction @ weights) / fit.retained, influence / fit.retained)


def _local_gaps(fit: Adjustment, basis: Basis) -> Floats:
    """Each row's expected gap, from regressing the outcome's residual on the group's (Robinson's method)."""
    (group_residual, outcome_residual), mean = fit.residuals, fit.means[1]
    room = mean * (1 - mean) * 4 if fit.binary[1] else np.ones_like(mean)
    factors = basis.factors[: int(group_residual**2 @ fit.weights / 20)]
    design = Design(basis.levels[:0], np.vstack([room, factors * room], dtype=np.float32), 0)
    curvature = design.curvature(group_residual**2 * fit.weights, np.array([1e-6] + [10.0] * len(factors)))
    slope = design.products((group_residual * outcome_residual * fit.weights)[None])
    return np.asarray(design.combine(curvature.solve(slope.T).T)[0])
