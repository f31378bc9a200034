"""The explained and unexplained parts of a gap, given continuous explainable features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from causalfair.data.columns import Categorical, Column, Floats, distinct_codes, joint_codes
from causalfair.data.estimate import DRAWS, Estimate, standard_normal_draws
from causalfair.errors import DataError
from causalfair.inference.evidence import GapSplit
from causalfair.inference.mixed.adjustment import Adjustment, adjust
from causalfair.inference.mixed.basis import Basis
from causalfair.inference.mixed.conditional import MOST_ODDS, comparable
from causalfair.inference.mixed.leftovers import bias_allowance
from causalfair.inference.mixed.linear import Design
from causalfair.inference.mixed.rows import canonical_rows
from causalfair.inference.mixed.statistics import widening
from causalfair.inference.threads import one_thread

METHOD = "doubly robust, with Žliobaitė's weights; normal interval"
LIKE_CASES = 5  # A row is unmatched where the other group is too thin to be expected to hold this many.


@one_thread()
def gap_split(
    sensitive: Column,
    outcome: Column,
    given: Sequence[Column],
    weights: NDArray[Any],
    *,
    draws: int = DRAWS,
    seed: int = 0,
) -> GapSplit:
    """Split the gap in mean outcome, the second group's less the first's, into parts that add up."""
    (sensitive, outcome, *given), weights, _ = canonical_rows([sensitive, outcome, *given], weights)
    group, values = _numbers(sensitive), _numbers(outcome)
    unit = 1.0 if isinstance(outcome, Categorical) else float(np.ptp(values)) / 8 or 1.0
    values = (values - (0 if isinstance(outcome, Categorical) else values.min())) / unit
    members = np.array([1 - group, group])
    raw, raw_influence = _gap(values, members, weights)
    basis, rng = Basis.of(given, weights), np.random.default_rng(seed)

    def estimates(parts: list[float], influences: list[Floats]) -> list[Estimate]:
        spread = _joint_draws(np.array(influences), weights, draws, rng)
        return [Estimate(unit * v, unit * (v + d), METHOD) for v, d in zip(parts, spread, strict=True)]

    matched = np.zeros_like(members)
    if basis.size <= weights.sum() / 2:
        fit = adjust(np.array([group, values]), basis, weights)
        matched = members * _has_like_cases(fit, basis, given, members)
    if (matched @ weights).min() < LIKE_CASES:
        undefined = Estimate(np.nan, np.full(draws, np.nan), METHOD, "too few people have a like case")
        return GapSplit(undefined, undefined, estimates([raw], [raw_influence])[0], 0.0)

    within, within_influence = _gap(values, matched, weights)
    unexplained, influence = _unexplained(fit, basis, matched)
    hidden = fit.hidden_gap / np.sqrt(influence**2 @ weights + 1e-30)
    influence *= np.hypot(widening(bias_allowance(fit, basis, [0], [1]).item()), hidden)
    explained_part, unexplained_part, unmatched_part = estimates(
        [within - unexplained, unexplained, raw - within],
        [within_influence - influence, influence, raw_influence - within_influence],
    )
    overlap = float(matched.sum(axis=0) @ weights / weights.sum())
    return GapSplit(explained_part, unexplained_part, unmatched_part, overlap)


def _numbers(column: Column) -> Floats:
    if isinstance(column, Categorical) and len(column.levels) == 2:
        return column.codes.astype(float)
    if isinstance(column, Categorical) or np.isnan(column.values).any():
        raise DataError(f"A gap needs column {column.name!r} to hold two values, or a number in every row.")
    return column.values


def _tempered_chances(fit: Adjustment) -> Floats:
    """The fitted chances less their overfitting, which would leave ordinary rows without a like case."""
    group, chances = fit.targets[0], fit.means[0].clip(1e-12, 1 - 1e-12)
    share = group @ fit.weights / fit.weights.sum()
    gain = 2 * np.log(np.where(group == 1, chances / share, (1 - chances) / (1 - share))) @ fit.weights
    shrinkage = max(1 - fit.terms / max(gain, 1.0), 0.5)
    return np.asarray(expit(logit(share) + shrinkage * (logit(chances) - logit(share))))


def _has_like_cases(fit: Adjustment, basis: Basis, given: Sequence[Column], members: Floats) -> Floats:
    weights = fit.weights
    if basis.saturated:
        strata, _ = joint_codes([distinct_codes(column) for column in given], len(weights))
        first, second = (np.bincount(strata, group * weights) > 0 for group in members)
        return np.asarray((first & second)[strata], dtype=float)
    chances, sizes = _tempered_chances(fit), members @ weights
    shares, most_odds = sizes / sizes.sum(), np.maximum(sizes[::-1] / LIKE_CASES, MOST_ODDS)
    alike = comparable(1 - chances, shares[0], most_odds[0]) * comparable(chances, shares[1], most_odds[1])
    # Groups that a feature separates still have middling chances at the border, yet nobody crosses it.
    return np.asarray(alike * (alike * fit.residuals[0] ** 2 @ weights >= LIKE_CASES / 2))


def _gap(values: Floats, members: Floats, weights: Floats) -> tuple[float, Floats]:
    """The difference of two groups' means, and each row's influence on it."""
    shares = members / (members @ weights)[:, None]
    means = shares @ (values * weights)
    first, second = shares * (values - means[:, None])
    return float(means[1] - means[0]), second - first


def _unexplained(fit: Adjustment, basis: Basis, matched: Floats) -> tuple[float, Floats]:
    """The local gap averaged over each group and then over the two, and each row's influence on it."""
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
    return float(averages.mean() + correction @ weights) / fit.retained, influence / fit.retained


def _local_gaps(fit: Adjustment, basis: Basis) -> Floats:
    """Each row's expected gap, from regressing the outcome's residual on the group's (Robinson's method)."""
    (group_residual, outcome_residual), mean = fit.residuals, fit.means[1]
    room = mean * (1 - mean) * 4 if fit.binary[1] else np.ones_like(mean)
    factors = basis.factors[: int(group_residual**2 @ fit.weights / 20)]
    design = Design(basis.levels[:0], np.vstack([room, factors * room], dtype=np.float32), 0)
    curvature = design.curvature(group_residual**2 * fit.weights, np.array([1e-6] + [10.0] * len(factors)))
    slope = design.products((group_residual * outcome_residual * fit.weights)[None])
    return np.asarray(design.combine(curvature.solve(slope.T).T)[0])


def _joint_draws(influences: Floats, weights: Floats, draws: int, rng: np.random.Generator) -> Floats:
    spreads, axes = np.linalg.eigh((influences * weights) @ influences.T)
    deviates = np.array([standard_normal_draws(draws, rng) for _ in spreads])
    return np.asarray(axes * np.sqrt(np.maximum(spreads, 0)) @ deviates)
