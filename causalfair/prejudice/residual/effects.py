"""The size of a dependence between residuals, with an interval that allows for their bias."""

from dataclasses import replace

import numpy as np

from causalfair.data.columns import Floats
from causalfair.learners.adjustment import LEAST_VARIANCE, Adjustment
from causalfair.prejudice.evidence import Options, doubt_about_ratios
from causalfair.prejudice.exact.noncentral import noncentrality
from causalfair.prejudice.residual.statistics import Association, Side
from causalfair.stats.estimate import Estimate, standard_normal_draws
from causalfair.stats.influence import student_draws

_OVERLAP_WEIGHTED = "overlap-weighted difference of residuals"


def gap_in_rates(group: Side, outcome: Side, widening: float, options: Options, fit: Adjustment) -> Estimate:
    """The gap in rates, weighted by overlap: within strata this is the Mantel-Haenszel difference."""
    (first,), (second,), weights = group.residuals, outcome.residuals, group.weights
    information = fit.retained * first**2 @ weights
    gap = first * second @ weights / information
    observed = (first * (second - fit.retained * gap * first)) ** 2 @ weights
    expected = group.variances[0] * outcome.variances[0] @ weights
    error = np.hypot(widening * np.sqrt(max(observed, expected) + 0.25) / information, fit.hidden_gap)
    draws = np.clip(gap + error * standard_normal_draws(options.draws, options.rng()), -1, 1)
    return Estimate(np.clip(gap, -1, 1), draws, f"{_OVERLAP_WEIGHTED}; normal interval")


def gap_in_amounts(fit: Adjustment, widening: float, options: Options) -> Estimate:
    """The same for a fit whose second target is in the outcome's unit."""
    (first, second), weights = fit.residuals[:2], fit.weights
    information = first**2 @ weights
    gap = first * second @ weights / information
    noise = (second - gap * first) ** 2
    variance = max(first**2 * noise @ weights, information * np.average(noise, weights=weights))
    # The few members of a small group supply most of the variance, and so limit the degrees of freedom.
    freedom = min(weights.sum() - fit.terms, information**2 / (first**4 @ weights)) - 1
    errors = (
        widening
        * np.sqrt(variance)
        / information
        * student_draws(max(freedom, 1), options.draws, options.rng())
    )
    return Estimate(gap, gap + errors, f"{_OVERLAP_WEIGHTED}; Student's t")


def adjusted_rate(group: Side, outcome: Floats) -> float:
    """The mean of the two groups' favourable rates, weighted by overlap."""
    return float(np.average(outcome, weights=np.abs(group.residuals[0]) * group.weights))


def doubt_about_adjusted_ratios(gap: Estimate, rate: float) -> str:
    half_gaps = np.array(gap.interval()) / 2

    def ratios(middle: float, halves: Floats) -> tuple[float, float]:
        low, high = np.sort((middle - halves) / np.maximum(middle + halves, 1e-12))
        return low, high

    return doubt_about_ratios(ratios(rate, half_gaps), ratios(1 - rate, -half_gaps))


def in_parts(effect: Estimate) -> Estimate:
    """For an effect that seems to vary with a feature: each part is far less sure than the whole."""
    return replace(effect, draws=effect.value + 2.5 * (effect.draws - effect.value))


def partial_correlation(left: Side, right: Side, widening: float, options: Options) -> Estimate:
    weights, rows = left.weights, left.weights.sum()
    first, second = (
        side.residuals[0] / np.sqrt(max(side.residuals[0] ** 2 @ weights / rows, LEAST_VARIANCE))
        for side in (left, right)
    )
    value = np.clip(first * second @ weights / rows, -1 + 1e-9, 1 - 1e-9)
    influence = (first * second - value * (first**2 + second**2) / 2) / (1 - value**2)
    error = widening * np.sqrt(max(influence**2 @ weights / rows, 1) / max(rows - 3, 1))
    draws = np.tanh(np.arctanh(value) + error * standard_normal_draws(options.draws, options.rng()))
    return Estimate(value, draws, "correlation of residuals; Fisher's interval with a robust variance")


def cramers_v(association: Association, widening: float, options: Options) -> Estimate:
    """The root mean square of the canonical correlations, which for two classifications is Cramér's V."""
    excess = np.asarray(association.statistic - association.null_mean)
    deviates = widening * standard_normal_draws(options.draws, options.rng())
    noncentral = noncentrality(excess, np.asarray(association.null_variance), deviates)
    value, draws = (np.sqrt(np.clip(part / association.ceiling, 0, 1)) for part in (excess, noncentral))
    return Estimate(
        float(value), draws, "canonical correlation less its bias; noncentral chi-squared interval"
    )
