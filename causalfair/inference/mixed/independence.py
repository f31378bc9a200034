"""Evidence against an independence in which some column is continuous."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Categorical, Column, Floats
from causalfair.data.estimate import Estimate
from causalfair.inference.evidence import (
    LEAST_OVERLAP,
    Evidence,
    Options,
    Scale,
    doubt_about_overlap,
    doubt_about_size,
)
from causalfair.inference.mixed import effects
from causalfair.inference.mixed.conditional import Comparison, UntestableError
from causalfair.inference.mixed.marginal import centred, profile
from causalfair.inference.mixed.responses import Response
from causalfair.inference.mixed.rows import canonical_rows, is_sided
from causalfair.inference.mixed.statistics import Association
from causalfair.inference.threads import one_thread

CONDITIONAL = "covariance of residuals on a shared adaptive basis, with an allowance for bias"
MARGINAL = "score tests of curves, levels and their products"
LEAST_ROWS = 20
SIGN_OF_VARYING = 0.15  # A p-value too large to accuse on, yet too small to clear on.
PLAIN_BIAS = 2.0  # In standard errors: an allowance that doubles the interval deserves a mention.


def outcome_evidence(
    sensitive: Column, outcome: Column, given: Sequence[Column], weights: NDArray[Any], options: Options
) -> Evidence:
    """The evidence against two columns' independence, given others."""
    scale: Scale = "Cramér's V"
    if is_sided(sensitive) and is_sided(outcome):
        scale = "gap"
    elif all(is_sided(c) or not isinstance(c, Categorical) for c in (sensitive, outcome)):
        scale = "partial correlation"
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
    response, *responses = (Response.of(column, weights) for column in (first, *others))
    varying = [other for other in responses if len(other.targets)]
    try:
        if not len(response.targets) or not varying:
            raise UntestableError(
                f"{(responses[0] if len(response.targets) else response).name} has a single value"
            )
        if weights.sum() < LEAST_ROWS:
            raise UntestableError(f"continuous columns need at least {LEAST_ROWS} rows")
        if given:
            return _conditional(response, varying, given, weights, scale, options)
        return _marginal(first, response, others, varying, weights, scale, options)
    except UntestableError as reason:
        return Evidence(None, None, scale, 0.0, str(reason), CONDITIONAL if given else MARGINAL)


def _conditional(
    first: Response,
    others: Sequence[Response],
    given: Sequence[Column],
    weights: Floats,
    scale: Scale,
    options: Options,
) -> Evidence:
    found = Comparison.of(first, others, given, weights)
    left, right = found.left.take(slice(found.own[0])), found.right.take(slice(found.own[1]))
    ratio_doubt = ""
    if scale == "gap":
        effect = effects.adjusted_gap(left, right, found.widening, options, found.fit)
        ratio_doubt = effects.doubt_about_adjusted_ratios(effect, left, others[0].targets[0])
    elif scale == "partial correlation":
        effect = effects.partial_correlation(left, right, found.widening, options)
    else:
        association = Association.between(left, right, found.spare_rows)
        effect = effects.cramers_v(association, found.widening, options)
    overlap, least_overlap = found.overlaps(first)
    pooled = max(response.pooled for response in (first, *others))
    doubt = _doubt(effect, scale, pooled, options) or ratio_doubt
    if doubt and found.own_bias > PLAIN_BIAS:
        doubt += "; the features act in ways too intricate to adjust for fully, which widens the interval"
    doubt = doubt_about_overlap(least_overlap) or doubt
    if not doubt and found.varying_effect[0] <= SIGN_OF_VARYING:
        doubt = effects.doubt_about_hidden_effects(effect, scale, options)
    p_value = found.p_value(signed=first.single and len(others) == 1 and others[0].single)
    return Evidence(p_value, effect, scale, overlap, doubt, CONDITIONAL)


def _marginal(
    column: Column,
    first: Response,
    others: Sequence[Column],
    responses: Sequence[Response],
    weights: Floats,
    scale: Scale,
    options: Options,
) -> Evidence:
    found, other = profile(column, first, others, weights), responses[0]
    left, right = centred(first.targets, weights), centred(other.targets, weights)
    if scale == "Cramér's V":
        effect = effects.cramers_v(found.association, 1.0, options)
    elif scale == "gap":
        effect = effects.adjusted_gap(left, right, 1.0, options)
    else:
        effect = effects.partial_correlation(left, right, 1.0, options)
    doubt = _doubt(effect, scale, max(first.pooled, found.unmeasured), options)
    if scale == "gap":
        doubt = doubt or effects.doubt_about_adjusted_ratios(effect, left, other.targets[0])
    return Evidence(1.0 if np.isnan(found.p_value) else found.p_value, effect, scale, 1.0, doubt, MARGINAL)


def _doubt(effect: Estimate, scale: Scale, unmeasured: float, options: Options) -> str:
    if unmeasured > 1 - LEAST_OVERLAP:
        return f"{unmeasured:.0%} of the rows are in categories too small or too many to measure"
    if np.isnan(effect.value):
        return "nothing varies enough to measure the association"
    return doubt_about_size(effect, scale, options)
