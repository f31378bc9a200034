"""The explained and unexplained parts of a gap, by regression on the explainable features."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from causalfair.data.columns import Floats, any_unknown, as_amount, distinct_codes, joint_codes
from causalfair.data.dataset import Dataset
from causalfair.learners.basis import Basis
from causalfair.learners.bias import bias_allowance, widening
from causalfair.learners.canonical import by_place, merged_rows, values_of
from causalfair.learners.cross_fitting import learner_name
from causalfair.learners.design import Design
from causalfair.learners.doubly_robust import augmented_mean
from causalfair.learners.fitted import Adjustment
from causalfair.learners.matching import Matched, UntestableError, leading_targets
from causalfair.prejudice.evidence import GapSplit, Options
from causalfair.prejudice.residual.conditional import MOST_ODDS, comparable, refuse_missed_strata
from causalfair.stats.chunks import (
    CHUNK,
    EVERY_ROW,
    as_floats,
    gathered,
    is_large,
    spread,
    total,
    weighted_sum,
)
from causalfair.stats.variance import Linearized, Sampling
from causalfair.threads import one_thread

# A row is unmatched where the other group is too thin to be expected to hold this many.
LEAST_COMPARATORS = 5


@one_thread()
def split_by_regression(dataset: Dataset, values: Floats, options: Options) -> GapSplit | None:
    """None where too few people have a comparator. ``values`` are the outcomes as numbers."""
    given, everyone = dataset.select(dataset.graph.explainable), Sampling.of(dataset)
    known = ~any_unknown(given, len(values))
    if not known.any():
        return None
    columns, sampling = [dataset.sensitive, as_amount(dataset.outcome) or dataset.outcome, *given], everyone
    if not known.all():
        columns, sampling = [column.take(known) for column in columns], everyone.take(known)
    (first, outcome, *given), place = merged_rows(columns, sampling.people)
    try:
        matched = Matched.of(first, [outcome], given, sampling.merged(place), options.learner, options.seed)
        alike, part = _unexplained(matched)
    except UntestableError:
        return None
    compared, influence = (
        spread(by_place(spread(each, matched.rows), place), known) for each in (alike, part.influence)
    )
    group = distinct_codes(dataset.sensitive)[0] == 1
    within = everyone.mean(values, compared & group) - everyone.mean(values, compared & ~group)
    method = "doubly robust, with Žliobaitė's weights"
    if options.learner is not None:
        method += f", by {learner_name(options.learner)}, whose coverage has not been measured"
    overlap = weighted_sum(compared, everyone.weights) / everyone.weights.sum()
    return GapSplit(replace(part, influence=influence), within, overlap, method, compared)


def _has_comparators(fit: Adjustment, matched: Matched) -> np.ndarray:
    weights, rows = fit.weights, len(fit.weights)
    if matched.basis.saturated:
        strata, _ = joint_codes(matched.given, rows)
        first, second = (np.bincount(strata, (fit.targets[0] == group) * weights) > 0 for group in (0, 1))
        return np.asarray((first & second)[strata])
    share = fit.moments.sums[0] / fit.people

    def chances(part: slice) -> Floats:
        return np.asarray(fit.means[0, part].astype(float).clip(1e-12, 1 - 1e-12))

    def log_ratios(part: slice) -> Floats:
        own = chances(part)
        return np.asarray(
            np.log(np.where(fit.targets[0, part], own / share, (1 - own) / (1 - share))) @ weights[part]
        )

    # Overfitted chances would leave ordinary rows without a comparator.
    shrinkage = max(1 - fit.terms / max(2 * float(total(log_ratios, rows)), 1.0), 0.5)
    most_odds = np.maximum(np.array([share, 1 - share]) * fit.people / LEAST_COMPARATORS, MOST_ODDS)

    def has_comparator(part: slice) -> Floats:
        own = expit(logit(share) + shrinkage * (logit(chances(part)) - logit(share)))
        return comparable(1 - own, 1 - share, most_odds[0]) * comparable(own, share, most_odds[1])

    alike = gathered(has_comparator, rows, dtype=bool)
    # Groups that a feature separates still have middling chances at the border, yet nobody crosses it.
    return np.asarray(alike & (weighted_sum(alike * fit.residuals[0] ** 2, weights) >= LEAST_COMPARATORS / 2))


def _unexplained(matched: Matched) -> tuple[np.ndarray, Linearized]:
    """The rows that have comparators, and the local gap averaged over each group and then over the two."""
    basis, weights, (outcome,), sampling = matched.basis, matched.weights, matched.others, matched.sampling
    fit = matched.fit(leading_targets([matched.first, outcome]))
    refuse_missed_strata(matched, fit)
    alike = _has_comparators(fit, matched)
    members = alike & (fit.targets[0] == np.arange(2, dtype=fit.targets.dtype)[:, None])
    if weighted_sum(members, sampling.head_counts).min() < LEAST_COMPARATORS:
        raise UntestableError("nobody alike")
    bias = bias_allowance(fit, basis, [0], [1], matched.given).item()
    vars(fit).pop("residuals")  # From here on they are worked out by chunks.
    fit = fit.in_unit(as_floats(values_of(outcome.column))) if outcome.numeric else fit
    local, sizes = _local_gaps(fit, basis), weighted_sum(members, weights)

    def loadings(rows: slice) -> Floats:
        (group,), (propensity,) = fit.at(rows, [0])
        density = alike[rows] * ((1 - propensity) / sizes[0] + propensity / sizes[1]) / 2
        # Where one row would stand for too many, the outcome's regression takes over from the weights.
        own_chance = np.maximum(np.where(group, propensity, 1 - propensity), 1e-9)
        return np.asarray(
            (2 * group - 1) * np.minimum(density / own_chance, np.where(group, *sizes[::-1] ** -0.5))
        )

    def corrections(rows: slice) -> Floats:
        group_residual, outcome_residual = np.subtract(*fit.at(rows, [0, 1]))
        return np.asarray(loadings(rows) * (outcome_residual - local[rows] * group_residual))

    spare = fit.people - fit.terms
    inflation = 1.0 if sampling.clustered else fit.people / spare
    gap = augmented_mean(local, members, gathered(corrections, len(weights)), weights, inflation)
    gap = Linearized(gap.value / fit.retained, gap.influence, spare, fit.hidden_gap)
    gap = gap.widened(widening(bias) / fit.retained * fit.people / sampling.weights.sum())
    return alike, gap if sampling.design is None else matched.corrected(
        gap, fit, gathered(loadings, len(weights))
    )


def _local_gaps(fit: Adjustment, basis: Basis) -> Floats:
    """Each row's expected gap, from regressing the outcome's residual on the group's (Robinson's method)."""
    count, rows = min(int(fit.moments.products[0, 0] / 20), len(basis.factor_plan)), len(fit.weights)

    def design_at(part: slice) -> Design:
        mean = fit.means[1, part]
        room = (mean * (1 - mean) * 4 if fit.binary[1] else np.ones_like(mean)).astype(np.float32)
        terms = np.vstack([room, basis.take(part).factors[:count] * room])
        return Design(sparse.csr_array((0, len(room)), dtype=np.float32), terms, 0)

    def sums(part: slice) -> list[Any]:
        design, (group, outcome), weights = (
            design_at(part),
            np.subtract(*fit.at(part, [0, 1])),
            fit.weights[part],
        )
        return [design.cross_products(group**2 * weights), design.products((group * outcome * weights)[None])]

    template = design_at(slice(1) if is_large(rows) else EVERY_ROW)
    products, slope = total(sums, rows, CHUNK)
    coefficients = template.root(products, np.array([1e-6] + [10.0] * count)).solve(slope.T).T
    return np.asarray(gathered(lambda part: design_at(part).combine(coefficients)[0], rows, CHUNK))
