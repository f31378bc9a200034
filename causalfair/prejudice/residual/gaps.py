"""The explained and unexplained parts of a gap, by regression on the explainable features."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from causalfair.data.columns import Floats, any_unknown, as_amount, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.learners.adjustment import Adjustment
from causalfair.learners.basis import Basis
from causalfair.learners.bias import bias_allowance, widening
from causalfair.learners.canonical import canonical_rows
from causalfair.learners.cross_fitting import learner_name
from causalfair.learners.design import Design
from causalfair.learners.doubly_robust import augmented_mean
from causalfair.learners.matching import Matched, UntestableError
from causalfair.prejudice.evidence import GapSplit, Options
from causalfair.prejudice.residual.conditional import MOST_ODDS, comparable, refuse_missed_strata
from causalfair.stats.variance import Linearized, Sampling
from causalfair.threads import one_thread

LIKE_CASES = 5  # A row is unmatched where the other group is too thin to be expected to hold this many.


@one_thread()
def split_by_regression(dataset: Dataset, values: Floats, options: Options) -> GapSplit | None:
    """None where too few people have a like case. ``values`` are the outcomes as numbers."""
    given, everyone = dataset.select(dataset.graph.explainable), Sampling.of(dataset)
    known = ~any_unknown(given, len(values))
    if not known.any():
        return None
    columns = [
        column.take(known)
        for column in (dataset.sensitive, as_amount(dataset.outcome) or dataset.outcome, *given)
    ]
    (first, outcome, *given), _, place = canonical_rows(columns, dataset.weights[known])
    merged = np.empty(place.max() + 1)
    merged[place] = values[known]
    try:
        matched = Matched.of(
            first, [outcome], given, everyone.take(known).merged(place), options.learner, options.seed
        )
        alike, part = _unexplained(matched, merged[matched.rows])
    except UntestableError:
        return None
    compared, influence = np.zeros((2, len(values)))
    compared[known], influence[known] = (
        np.bincount(np.flatnonzero(matched.rows), each, len(merged))[place]
        for each in (alike, part.influence)
    )
    group = distinct_codes(dataset.sensitive)[0]
    within = everyone.mean(values, group * compared) - everyone.mean(values, (1 - group) * compared)
    method = "doubly robust, with Žliobaitė's weights"
    if options.learner is not None:
        method += f", by {learner_name(options.learner)}, whose coverage has not been measured"
    return GapSplit(
        replace(part, influence=influence),
        within,
        np.average(compared, weights=everyone.weights),
        method,
        compared,
    )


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
    basis, weights, (outcome,), sampling = matched.basis, matched.weights, matched.others, matched.sampling
    fit = matched.fit(np.array([matched.first.targets[0], outcome.targets[0]]))
    refuse_missed_strata(matched, fit.residuals, fit.terms)
    members = np.array([1 - fit.targets[0], fit.targets[0]])
    alike = _has_like_cases(fit, matched, members)
    if (members * alike @ sampling.head_counts).min() < LIKE_CASES:
        raise UntestableError("nobody alike")
    bias = bias_allowance(fit, basis, [0], [1], matched.given).item()
    fit = fit.in_unit(1, values) if outcome.numeric else fit

    (group, _), (propensity, _), (group_residual, outcome_residual) = fit.targets, fit.means, fit.residuals
    local, sizes = _local_gaps(fit, basis), members * alike @ weights
    density = alike * ((1 - propensity) / sizes[0] + propensity / sizes[1]) / 2
    # Where one row would stand for too many, the outcome's regression takes over from the weights.
    own_chance = np.maximum(np.where(group == 1, propensity, 1 - propensity), 1e-9)
    loading = (2 * group - 1) * np.minimum(density / own_chance, np.where(group == 1, *sizes[::-1] ** -0.5))
    spare = weights.sum() - fit.terms
    inflation = 1.0 if sampling.clustered else weights.sum() / spare
    gap = augmented_mean(
        local, members * alike, loading * (outcome_residual - local * group_residual), weights, inflation
    )
    gap = Linearized(gap.value / fit.retained, gap.influence, spare, fit.hidden_gap)
    gap = gap.widened(widening(bias) / fit.retained * weights.sum() / sampling.weights.sum())
    return alike, gap if sampling.design is None else matched.corrected(gap, fit, loading)


def _local_gaps(fit: Adjustment, basis: Basis) -> Floats:
    """Each row's expected gap, from regressing the outcome's residual on the group's (Robinson's method)."""
    (group_residual, outcome_residual), mean = fit.residuals, fit.means[1]
    room = mean * (1 - mean) * 4 if fit.binary[1] else np.ones_like(mean)
    factors = basis.factors[: int(group_residual**2 @ fit.weights / 20)]
    design = Design(basis.levels[:0], np.vstack([room, factors * room], dtype=np.float32), 0)
    curvature = design.curvature(group_residual**2 * fit.weights, np.array([1e-6] + [10.0] * len(factors)))
    slope = design.products((group_residual * outcome_residual * fit.weights)[None])
    return np.asarray(design.combine(curvature.solve(slope.T).T)[0])
