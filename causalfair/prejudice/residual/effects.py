"""The size of a dependence between residuals, with an interval that allows for their bias."""

from collections.abc import Callable

import numpy as np

from causalfair.data.columns import Floats
from causalfair.learners.fitted import LEAST_VARIANCE, Adjustment
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.exact.noncentral import noncentrality
from causalfair.prejudice.residual.conditional import Comparison, sides_of
from causalfair.prejudice.residual.statistics import Association, Pair, Sides
from causalfair.stats.draws import student_draws
from causalfair.stats.estimate import Estimate, standard_normal_draws
from causalfair.stats.variance import variance_shortfall

_UNSEEN_EVENT = 0.25  # The variance of one event that the sample happens to lack.


def adjusted_gap(found: Comparison, fit: Adjustment, options: Options) -> tuple[Estimate, Floats]:
    """The gap weighted by overlap, and each row's influence. Within strata it is Mantel and Haenszel's.

    The fit's second target is the outcome in its own unit.
    """
    sides, rates = found.sides if fit is found.fit else sides_of(fit, [0], [1]), bool(fit.binary[1])
    information, covariance = sides.sums(lambda pair: [pair.first**2, pair.first * pair.second])
    information *= fit.retained
    gap, freedom = covariance / information, np.inf

    def noise(pair: Pair) -> Floats:
        return np.asarray(pair.second - fit.retained * gap * pair.first)

    influence = sides.values(lambda pair: pair.first * noise(pair))
    observed, noise_squares, fourth = sides.sums(
        lambda pair: [(pair.first * noise(pair)) ** 2, noise(pair) ** 2, (pair.first**2) ** 2]
    )
    if (sampling := found.matched.sampling).design is not None:
        error, freedom = found.error_of(influence)
        expected = (
            noise_squares
            / fit.people
            * (fit.residuals[0] ** 2 @ sampling.squares)
            / sampling.weights.sum() ** 2
        )
        variance = (error**2 + variance_shortfall(error**2, expected, freedom)) * fit.people**2
        variance += _UNSEEN_EVENT * rates
    elif rates:
        variance = max(observed, sides.covariances.expected[0, 0]) + _UNSEEN_EVENT
    else:
        variance = max(observed, information * noise_squares / fit.people)
        # The few members of a small group supply most of the variance, and so limit the degrees of freedom.
        freedom = max(min(found.spare_rows, information**2 / fourth) - 1, 1)
    error = np.hypot(found.widening * np.sqrt(variance) / information, fit.hidden_gap)
    draws, limit = gap + error * student_draws(freedom, options.draws, options.rng()), 1 if rates else np.inf
    method = "overlap-weighted difference of residuals; " + (
        "normal interval" if np.isinf(freedom) else "Student's t"
    )
    return Estimate(np.clip(gap, -limit, limit), draws.clip(-limit, limit), method), influence


def partial_correlation(
    sides: Sides,
    widening: float,
    options: Options,
    error_of: Callable[[Floats], tuple[float, float]] | None = None,
) -> tuple[Estimate, Floats]:
    """``error_of`` gives the standard error of a mean and its degrees of freedom, under the design."""
    people = sides.weights.sum()
    *variances, covariance = (
        sides.sums(lambda pair: [pair.first**2, pair.second**2, pair.first * pair.second]) / people
    )
    scales = np.sqrt(np.maximum(variances, LEAST_VARIANCE))
    value = np.clip(covariance / scales.prod(), -1 + 1e-9, 1 - 1e-9)

    def own(pair: Pair) -> Floats:
        first, second = pair.first / scales[0], pair.second / scales[1]
        return np.asarray((first * second - value * (first**2 + second**2) / 2) / (1 - value**2))

    influence, spread = sides.values(own), sides.sums(lambda pair: own(pair) ** 2) / people
    error, freedom = error_of(influence) if error_of else (0.0, np.inf)
    error = max(error, np.sqrt(max(spread, 1) / max(people - 3, 1)))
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
