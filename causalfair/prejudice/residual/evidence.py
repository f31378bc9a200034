"""The tests of a regression's residuals, as evidence."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from causalfair.data.columns import Categorical, Codes, Column, Continuous, Floats, as_amount, is_sided
from causalfair.data.dataset import Dataset
from causalfair.graph.kinds import Independence
from causalfair.learners.adjustment import readjust
from causalfair.learners.canonical import by_place, merged_rows, values_of
from causalfair.learners.cross_fitting import learner_name
from causalfair.learners.fitted import Adjustment
from causalfair.learners.matching import LEAST_ROWS, Matched, UntestableError, responses_of
from causalfair.prejudice.evidence import (
    ASSOCIATION_TOLERANCE,
    LEAST_OVERLAP,
    Doubts,
    Evidence,
    LocalGap,
    Options,
    Scale,
    amount_margin,
    doubt,
    doubt_about_overlap,
    doubt_about_ratios,
    doubt_about_size,
    local_gaps,
    rate_margin,
)
from causalfair.prejudice.residual import effects
from causalfair.prejudice.residual.conditional import Comparison, level_sums
from causalfair.prejudice.residual.marginal import centred, profile
from causalfair.prejudice.residual.statistics import Association
from causalfair.stats.arrays import divide
from causalfair.stats.chunks import as_floats, code_sums, spread, total
from causalfair.stats.draws import JEFFREYS, JointDraws
from causalfair.stats.estimate import Estimate
from causalfair.stats.tails import two_sided
from causalfair.stats.variance import Sampling
from causalfair.threads import one_thread

CONDITIONAL = "covariance of residuals on a shared adaptive basis, with an allowance for bias"
UNADJUSTED = "score tests of a shift and of a difference in shape"
MARGINAL = "score tests of curves, levels and their products"
SIGN_OF_VARYING = 0.15  # A p-value too large to accuse on, yet too small to clear on.
SIGN_AT_ONE_LEVEL = 0.02
PLAIN_BIAS = 2.0  # In standard errors: an allowance that doubles the interval deserves a mention.
PART_ERROR = 2.5  # The error of an effect in one part of the rows, over that of the average.
# A fit is the start of its reweighted one where that saves time, and where the weights leave it most people.
LEAST_TO_RESTART, LEAST_KEPT = 5_000, 0.7


@one_thread()
def residual_evidence(dataset: Dataset, claim: Independence, options: Options) -> Evidence:
    """The evidence against an independence, from a regression of both sides on what is held fixed."""
    first, *others = dataset.select([claim.first, *claim.others])
    scale: Scale = "Cramér's V"
    learner = None
    if claim.others == (dataset.graph.outcome,):
        others, learner = [as_amount(others[0]) or others[0]], options.learner if claim.given else None
        if all(is_sided(column) or isinstance(column, Continuous) for column in (first, *others)):
            scale = "gap" if is_sided(first) else "partial correlation"
    columns = [first, *others, *dataset.select(claim.given)]
    (first, *rest), place = merged_rows(columns, as_floats(dataset.weights))
    others, given, sampling = rest[: len(others)], rest[len(others) :], Sampling.of(dataset).merged(place)
    method = CONDITIONAL if given else UNADJUSTED if scale == "gap" or sampling.design else MARGINAL
    name = "" if learner is None else learner_name(learner)
    described = f"covariance of residuals from {name}, cross-fitted" if name else method
    described += "; design-based variance" * bool(sampling.design)

    def labelled(weighed: Callable[[], tuple[Evidence, Floats]]) -> Evidence:
        try:
            evidence, influence = weighed()
        except UntestableError as error:
            return Evidence(
                None, None, scale, 0.0, doubt(error.code, **error.details), described, learner=name
            )
        return replace(
            evidence, method=described, learner=name, influence=partial(by_place, influence, place)
        )

    def conditional() -> tuple[Evidence, Floats]:
        found = Comparison.of(Matched.of(first, others, given, sampling, learner, options.seed))
        evidence, influence = _conditional(found, first, others[0], sampling, scale, options)
        restarts = sampling.design is None and learner is None and found.fit.people >= LEAST_TO_RESTART
        return replace(evidence, reweighted=partial(reweighted, found) if restarts else None), influence

    @one_thread()
    def reweighted(found: Comparison, people: Codes) -> Evidence | None:
        thinned = Sampling.of_counts(people).merged(place)
        own = thinned.take(found.matched.rows)
        if own.weights.sum() < max(LEAST_KEPT * found.fit.people, 3 * found.fit.terms):
            return None
        fit = readjust(found.fit, own.weights)
        matched = replace(found.matched, weights=own.weights, sampling=own, fitter=lambda *_: fit)
        return labelled(
            lambda: _conditional(Comparison.of(matched), first, others[0], thinned, scale, options)
        )

    if method == MARGINAL:
        return labelled(partial(_marginal, first, others, sampling.weights, scale, options))
    return labelled(conditional)


def association_effect(found: Comparison, options: Options) -> tuple[Estimate, Floats]:
    """Cramér's V of the two sides' own residuals, and each row's influence on it."""
    association = Association.between(found.sides, *found.own_places, found.spare_rows)
    return effects.cramers_v(association, found.widening, options), association.influence


def _conditional(
    found: Comparison, first: Column, outcome: Column, sampling: Sampling, scale: Scale, options: Options
) -> tuple[Evidence, Floats]:
    """The evidence, and each row's influence on its effect."""
    matched, fit, weights = found.matched, found.fit, sampling.weights
    margin, further, rate = ASSOCIATION_TOLERANCE, Doubts(), np.nan
    if scale == "partial correlation":
        effect, influence = effects.partial_correlation(found.sides, found.widening, options, found.error_of)
    elif scale == "Cramér's V" or matched.others[0].graded:
        effect, influence = association_effect(found, options)
        # Whole numbers may be codes, whose mean would say nothing.
        further = _doubt(effect, "Cramér's V", 0, margin)
    if scale == "gap":
        group, values, amounts = values_of(first), values_of(outcome), isinstance(outcome, Continuous)
        fit = fit.in_unit(np.asarray(values_of(matched.others[0].column), dtype=float)) if amounts else fit
        effect, influence = effects.adjusted_gap(found, fit, options)
        if not matched.given:
            joint = JointDraws(sampling, options.draws, options.seed)
            effect, _ = joint.overall_gap(as_floats(values), group, None if amounts else JEFFREYS)
        margin = amount_margin(as_floats(values), group, weights, options) if amounts else options.tolerance
        if not amounts:
            rate = _compared_rate(fit)
            further = doubt_about_ratios(*_ratio_intervals(effect, rate))

    pooled = max(each.pooled for each in (matched.first, *matched.others))
    why = _doubt(effect, scale, pooled, margin) or further
    if why and found.own_bias > PLAIN_BIAS:
        why += doubt("intricate")
    overlap, least_overlap = _overlaps(found, first, weights)
    levels = _level_gaps(found, fit) if scale == "gap" else []
    why = (
        doubt_about_overlap(least_overlap) or why or _doubt_about_parts(found, effect, scale, margin, levels)
    )
    evidence = Evidence(
        found.p_value(), effect, scale, overlap, why, "", margin=margin, least_overlap=least_overlap
    )
    if scale == "gap":
        significant = two_sided(found.scores[0, 0], found.bias[0, 0]) <= options.significance
        evidence = replace(
            evidence,
            local_gaps=local_gaps(levels, options.significance),
            margin=margin if np.isnan(rate) else rate_margin(rate, options),
            information=found.information,
            sign=int(np.sign(found.scores[0, 0]) * significant),
        )
    return evidence, spread(influence, matched.rows)


def _compared_rate(fit: Adjustment) -> float:
    """The favourable rate, weighted by overlap as the gap is."""

    def sums(rows: slice) -> list[Floats]:
        (group, outcome), (chance, _) = fit.at(rows, [0, 1])
        weights = np.abs(group - chance) * fit.weights[rows]
        return [weights @ outcome, weights.sum()]

    return float(np.divide(*total(sums, len(fit.weights))))


def _ratio_intervals(gap: Estimate, rate: float) -> list[tuple[float, float]]:
    """Of the groups' rates of each outcome, when these lie half the gap either side of ``rate``."""
    halves = np.array(gap.interval()) / 2
    ends = [
        np.sort((middle - half) / np.maximum(middle + half, 1e-12))
        for middle, half in ((rate, halves), (1 - rate, -halves))
    ]
    return [(low, high) for low, high in ends]


def _doubt_about_parts(
    found: Comparison, effect: Estimate, scale: Scale, margin: float, levels: list[LocalGap]
) -> Doubts:
    """An effect that seems to vary with a feature may be sizeable in a part of the rows."""
    low, high = effect.value + PART_ERROR * (np.array(effect.interval()) - effect.value)
    varying = found.varying_effect[0] <= SIGN_OF_VARYING or found.at_one_level <= SIGN_OF_VARYING
    local = any(abs(local.gap) > margin for local in local_gaps(levels, SIGN_AT_ONE_LEVEL))
    return doubt("varying") * bool(local or (varying and doubt_about_size((low, high), scale, margin)))


def _overlaps(found: Comparison, first: Column, weights: Floats) -> tuple[float, float]:
    """The share of rows with a comparator in another group: overall, and in the worst group."""
    compared = spread(found.compared(), found.matched.rows)
    groups, cells = (
        (len(first.levels), 2 * first.codes + compared) if isinstance(first, Categorical) else (1, compared)
    )
    sizes = code_sums(cells, weights, 2 * groups).reshape(groups, 2)
    return float(sizes[:, 1].sum() / sizes.sum()), float(divide(sizes[:, 1], sizes.sum(axis=1), 1.0).min())


def _level_gaps(found: Comparison, fit: Adjustment) -> list[LocalGap]:
    """``fit`` has the outcome in its own unit."""
    people, gaps = found.matched.sampling.head_counts, []

    def sums(rows: slice) -> list[Floats]:
        targets, means = fit.at(rows, [0, 1])
        (first, second), weights, heads = targets - means, fit.weights[rows], people[rows]
        parts = weights * first * second, weights * first**2, heads * (1 - targets[0]), heads * targets[0]
        return [level_sums(column, rows, parts) for column, _ in found.level_scores]

    totals = total(sums, len(people)) if found.level_scores else []
    for (column, scores), (covariance, information, *sizes) in zip(found.level_scores, totals, strict=True):
        net = np.sign(scores) * np.maximum(np.abs(scores) - found.bias[0, 0], 0)
        for level in np.flatnonzero(scores):
            gap, own = (
                float(covariance[level] / information[level]),
                (round(sizes[0][level]), round(sizes[1][level])),
            )
            gaps.append(LocalGap(column.name, column.levels[level], gap, own, float(net[level])))
    return gaps


def _marginal(
    column: Column, others: Sequence[Column], weights: Floats, scale: Scale, options: Options
) -> tuple[Evidence, Floats]:
    first, other, *_ = responses_of(column, others, weights)
    if weights.sum() < LEAST_ROWS:
        raise UntestableError("few rows", least=LEAST_ROWS)
    found = profile(first, others, weights)
    effect, influence = effects.cramers_v(found.association, 1.0, options), found.association.influence
    if scale == "partial correlation":
        effect, influence = effects.partial_correlation(
            centred(first.targets, other.targets, weights), 1.0, options
        )
    why = _doubt(effect, scale, max(first.pooled, found.unmeasured), ASSOCIATION_TOLERANCE)
    return Evidence(1.0 if np.isnan(found.p_value) else found.p_value, effect, scale, 1.0, why, ""), influence


def _doubt(effect: Estimate, scale: Scale, unmeasured: float, margin: float) -> Doubts:
    if unmeasured > 1 - LEAST_OVERLAP:
        return doubt("unmeasured", share=unmeasured)
    return doubt("constant") if np.isnan(effect.value) else doubt_about_size(effect.interval(), scale, margin)
