"""Evidence against an independence in which some column is continuous."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Categorical, Column, Continuous, Floats, as_amount, is_sided
from causalfair.learners.canonical import canonical_rows
from causalfair.learners.matching import LEAST_ROWS, Matched, UntestableError, responses_of
from causalfair.prejudice.evidence import (
    ASSOCIATION_TOLERANCE,
    LEAST_OVERLAP,
    Evidence,
    LocalGap,
    Options,
    Scale,
    amount_margin,
    doubt_about_overlap,
    doubt_about_size,
    local_gaps,
    rate_margin,
)
from causalfair.prejudice.residual import effects
from causalfair.prejudice.residual.conditional import Comparison
from causalfair.prejudice.residual.marginal import centred, profile
from causalfair.prejudice.residual.statistics import Association
from causalfair.stats.arrays import divide
from causalfair.stats.estimate import Estimate
from causalfair.stats.influence import gap_in_means
from causalfair.stats.tails import two_sided
from causalfair.stats.threads import one_thread

CONDITIONAL = "covariance of residuals on a shared adaptive basis, with an allowance for bias"
TWO_SAMPLES = "score tests of a shift and of a difference in shape"
MARGINAL = "score tests of curves, levels and their products"
SIGN_OF_VARYING = 0.15  # A p-value too large to accuse on, yet too small to clear on.
SIGN_AT_ONE_LEVEL = 0.02
PLAIN_BIAS = 2.0  # In standard errors: an allowance that doubles the interval deserves a mention.

_INTRICATE = "the features act in ways too intricate to adjust for fully, which widens the interval"
_MAY_HIDE = "there are signs of unequal effects in different parts of the data, which an average would hide"


def outcome_evidence(
    sensitive: Column, outcome: Column, given: Sequence[Column], weights: NDArray[Any], options: Options
) -> Evidence:
    """The evidence against two columns' independence, given others."""
    outcome = as_amount(outcome) or outcome
    scale: Scale = "Cramér's V"
    if all(is_sided(column) or isinstance(column, Continuous) for column in (sensitive, outcome)):
        scale = "gap" if is_sided(sensitive) else "partial correlation"
    return _evidence(sensitive, [outcome], given, weights, scale, options)


def latent_evidence(
    sensitive: Column,
    features: Sequence[Column],
    given: Sequence[Column],
    weights: NDArray[Any],
    options: Options,
) -> Evidence:
    """The evidence against a column's independence of the features taken together, given others."""
    return _evidence(sensitive, features, given, weights, "Cramér's V", options)


@one_thread()
def _evidence(
    first: Column,
    others: Sequence[Column],
    given: Sequence[Column],
    counts: NDArray[Any],
    scale: Scale,
    options: Options,
) -> Evidence:
    (first, *rest), weights, _ = canonical_rows([first, *others, *given], counts)
    others, given = rest[: len(others)], rest[len(others) :]
    method = CONDITIONAL if given else TWO_SAMPLES if scale == "gap" else MARGINAL
    try:
        if method == MARGINAL:
            return _marginal(first, others, weights, scale, options)
        found = Comparison.of(Matched.of(first, others, given, weights))
        return replace(_conditional(found, first, others[0], weights, scale, options), method=method)
    except UntestableError as reason:
        return Evidence(None, None, scale, 0.0, str(reason), method)


def _conditional(
    found: Comparison, first: Column, outcome: Column, weights: Floats, scale: Scale, options: Options
) -> Evidence:
    matched = found.matched
    left, right = found.left.take(slice(found.own[0])), found.right.take(slice(found.own[1]))
    signed = matched.first.single and len(matched.others) == 1 and matched.others[0].single
    residuals, margin, other_doubt = right.residuals[0], ASSOCIATION_TOLERANCE, ""
    if scale == "partial correlation":
        effect = effects.partial_correlation(left, right, found.widening, options)
    elif scale == "Cramér's V" or matched.others[0].graded:
        association = Association.between(left, right, found.spare_rows)
        effect = effects.cramers_v(association, found.widening, options)
        # Whole numbers may be codes, whose mean would say nothing.
        other_doubt = _doubt(effect, "Cramér's V", 0, margin)
    if scale == "gap" and isinstance(outcome, Continuous):
        group = first.codes.astype(float) if isinstance(first, Categorical) else first.values
        fit = found.fit.in_unit(1, outcome.values[matched.rows])
        residuals, margin = fit.residuals[1], amount_margin(outcome.values, group, weights, options)
        if matched.given:
            effect = effects.gap_in_amounts(fit, found.widening, options)
        else:
            effect = gap_in_means(outcome.values, group, weights, options.draws, options.rng())
    elif scale == "gap":
        effect = effects.gap_in_rates(left, right, found.widening, options, found.fit)
        rate = effects.adjusted_rate(left, matched.others[0].targets[0])
        margin, other_doubt = options.tolerance, effects.doubt_about_adjusted_ratios(effect, rate)

    pooled = max(response.pooled for response in (matched.first, *matched.others))
    doubt = _doubt(effect, scale, pooled, margin) or other_doubt
    if doubt and found.own_bias > PLAIN_BIAS:
        doubt += f"; {_INTRICATE}"
    overlap, least_overlap = _overlaps(found, first, weights)
    doubt = doubt_about_overlap(least_overlap) or doubt
    varying = found.varying_effect[0] <= SIGN_OF_VARYING or found.at_one_level <= SIGN_OF_VARYING
    if not doubt and varying and doubt_about_size(effects.in_parts(effect), scale, margin):
        doubt = _MAY_HIDE
    evidence = Evidence(
        found.p_value(signed=signed),
        effect,
        scale,
        overlap,
        doubt,
        CONDITIONAL,
        margin=margin,
        least_overlap=least_overlap,
    )
    if scale != "gap":
        return evidence
    levels = _level_gaps(found, residuals)
    if not doubt and any(abs(local.gap) > margin for local in local_gaps(levels, SIGN_AT_ONE_LEVEL)):
        doubt = _MAY_HIDE
    shifted = two_sided(found.scores[0, 0], found.bias[0, 0]) <= options.significance
    return replace(
        evidence,
        doubt=doubt,
        local_gaps=local_gaps(levels, options.significance),
        margin=margin if isinstance(outcome, Continuous) else rate_margin(rate, options),
        information=found.information,
        sign=int(np.sign(found.scores[0, 0]) * shifted),
    )


def _overlaps(found: Comparison, first: Column, weights: Floats) -> tuple[float, float]:
    """The share of rows with a like case in another group: overall, and in the worst group."""
    compared = np.zeros(len(weights))
    compared[found.matched.rows] = found.compared() * found.matched.weights
    group = first.codes if isinstance(first, Categorical) else np.zeros(len(weights), dtype=np.intp)
    shares = divide(np.bincount(group, compared), np.bincount(group, weights), 1.0)
    return float(compared.sum() / weights.sum()), float(shares.min())


def _level_gaps(found: Comparison, residuals: Floats) -> list[LocalGap]:
    weights, first, (group,) = found.fit.weights, found.left.residuals[0], found.matched.first.targets
    gaps = []
    for column, scores in found.level_scores:
        total, information, *sizes = (
            np.bincount(column.codes, weights * part)
            for part in (first * residuals, first**2, 1 - group, group)
        )
        net = np.sign(scores) * np.maximum(np.abs(scores) - found.bias[0, 0], 0)
        gaps += [
            LocalGap(
                column.name,
                column.levels[level],
                float(total[level] / information[level]),
                (round(sizes[0][level]), round(sizes[1][level])),
                float(net[level]),
            )
            for level in np.flatnonzero(scores)
        ]
    return gaps


def _marginal(
    column: Column, others: Sequence[Column], weights: Floats, scale: Scale, options: Options
) -> Evidence:
    first, other, *_ = responses_of(column, others, weights)
    if weights.sum() < LEAST_ROWS:
        raise UntestableError(f"continuous columns need at least {LEAST_ROWS} rows")
    found = profile(column, first, others, weights)
    if scale == "Cramér's V":
        effect = effects.cramers_v(found.association, 1.0, options)
    else:
        left, right = centred(first.targets, weights), centred(other.targets, weights)
        effect = effects.partial_correlation(left, right, 1.0, options)
    doubt = _doubt(effect, scale, max(first.pooled, found.unmeasured), ASSOCIATION_TOLERANCE)
    return Evidence(1.0 if np.isnan(found.p_value) else found.p_value, effect, scale, 1.0, doubt, MARGINAL)


def _doubt(effect: Estimate, scale: Scale, unmeasured: float, margin: float) -> str:
    if unmeasured > 1 - LEAST_OVERLAP:
        return f"{unmeasured:.0%} of the rows are in categories too small or too many to measure"
    if np.isnan(effect.value):
        return "nothing varies enough to measure the association"
    return doubt_about_size(effect, scale, margin)
