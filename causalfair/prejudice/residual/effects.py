"""The size of a dependence between residuals, with an interval that allows for their bias."""

from collections.abc import Callable

import numpy as np

from causalfair.data.columns import Floats
from causalfair.learners.adjustment import LEAST_VARIANCE, Adjustment
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.exact.noncentral import noncentrality
from causalfair.prejudice.residual.conditional import Comparison
from causalfair.prejudice.residual.statistics import Association, Side
from causalfair.stats.draws import student_draws
from causalfair.stats.estimate import Estimate, standard_normal_draws
from causalfair.stats.variance import variance_shortfall

_UNSEEN_EVENT = 0.25  # The variance of one event that the sample happens to lack.


def adjusted_gap(found: Comparison, fit: Adjustment, options: Options) -> tuple[Estimate, Floats]:
    """The gap weighted by overlap, and each row's influence. Within strata it is Mantel and Haenszel's.

    The fit's second target is the outcome in its own unit.
    """
    (first, second), weights, rates = fit.residuals[:2], fit.weights, bool(fit.binary[1])
    information = fit.retained * first**2 @ weights
    gap = first * second @ weights / information
    noise = second - fit.retained * gap * first
    observed, freedom = (first * noise) ** 2 @ weights, np.inf
    if found.matched.sampling.design is not None:
        error, freedom = found.error_of(first * noise)
        sampling = found.matched.sampling
        expected = (
            np.average(noise**2, weights=weights) * first**2 @ sampling.squares / sampling.weights.sum() ** 2
        )
        variance = (error**2 + variance_shortfall(error**2, expected, freedom)) * weights.sum() ** 2
        variance += _UNSEEN_EVENT * rates
    elif rates:
        variance = max(observed, found.left.variances[0] * found.right.variances[0] @ weights) + _UNSEEN_EVENT
    else:
        variance = max(observed, information * np.average(noise**2, weights=weights))
        # The few members of a small group supply most of the variance, and so limit the degrees of freedom.
        freedom = max(min(found.spare_rows, information**2 / (first**4 @ weights)) - 1, 1)
    error = np.hypot(found.widening * np.sqrt(variance) / information, fit.hidden_gap)
    draws, limit = gap + error * student_draws(freedom, options.draws, options.rng()), 1 if rates else np.inf
    method = "overlap-weighted difference of residuals; " + (
        "normal interval" if np.isinf(freedom) else "Student's t"
    )
    return Estimate(np.clip(gap, -limit, limit), draws.clip(-limit, limit), method), first * noise


def partial_correlation(
    left: Side,
    right: Side,
    widening: float,
    options: Options,
    error_of: Callable[[Floats], tuple[float, float]] | None = None,
) -> tuple[Estimate, Floats]:
    """``error_of`` gives the standard error of a mean and its degrees of freedom, under the design."""
    weights, rows = left.weights, left.weights.sum()
    first, second = (
        side.residuals[0] / np.sqrt(max(side.residuals[0] ** 2 @ weights / rows, LEAST_VARIANCE))
        for side in (left, right)
    )
    value = np.clip(first * second @ weights / rows, -1 + 1e-9, 1 - 1e-9)
    influence = (first * second - value * (first**2 + second**2) / 2) / (1 - value**2)
    error, freedom = error_of(influence) if error_of else (0.0, np.inf)
    error = max(error, np.sqrt(max(influence**2 @ weights / rows, 1) / max(rows - 3, 1)))
    draws = np.tanh(
        np.arctanh(value) + widening * error * student_draws(freedom, options.draws, options.rng())
    )
    return Estimate(
        value, draws, "correlation of residuals; Fisher's interval with a robust variance"
    ), influence


def cramers_v(association: Association, widening: float, options: Options) -> Estimate:
    """The root mean square of the canonical correlations, which for two classifications is Cramér's V."""
    excess = np.asarray(association.statistic - association.null_mean)
    deviates = widening * standard_normal_draws(options.draws, options.rng())
    noncentral = noncentrality(excess, np.asarray(association.null_variance), deviates)
    value, draws = (np.sqrt(np.clip(part / association.ceiling, 0, 1)) for part in (excess, noncentral))
    return Estimate(
        float(value), draws, "canonical correlation less its bias; noncentral chi-squared interval"
    )
