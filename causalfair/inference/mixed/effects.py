"""The size of a dependence between residuals, with an interval that allows for their bias."""

from dataclasses import replace

import numpy as np

from causalfair.data.columns import Floats
from causalfair.data.estimate import Estimate, standard_normal_draws
from causalfair.inference.discrete.noncentral import noncentrality
from causalfair.inference.evidence import (
    Options,
    Scale,
    doubt_about_ratios,
    doubt_about_size,
)
from causalfair.inference.mixed.adjustment import Adjustment
from causalfair.inference.mixed.statistics import LEAST_VARIANCE, Association, Side


def adjusted_gap(
    group: Side, outcome: Side, widening: float, options: Options, fit: Adjustment | None = None
) -> Estimate:
    """The gap in rates, weighted by overlap: within strata this is the Mantel-Haenszel difference."""
    (first,), (second,), weights = group.residuals, outcome.residuals, group.weights
    retained, hidden = (fit.retained, fit.hidden_gap) if fit else (1.0, 0.0)
    information = retained * first**2 @ weights
    gap = first * second @ weights / information
    observed = (first * (second - retained * gap * first)) ** 2 @ weights
    expected = group.variances[0] * outcome.variances[0] @ weights
    error = np.hypot(widening * np.sqrt(max(observed, expected) + 0.25) / information, hidden)
    draws = np.clip(gap + error * standard_normal_draws(options.draws, options.rng()), -1, 1)
    return Estimate(np.clip(gap, -1, 1), draws, "overlap-weighted difference of residuals; normal interval")


def doubt_about_adjusted_ratios(gap: Estimate, group: Side, outcome: Floats) -> str:
    overlap_weights = np.abs(group.residuals[0]) * group.weights
    rate, half_gaps = outcome @ overlap_weights / overlap_weights.sum(), np.array(gap.interval()) / 2

    def ratios(middle: float, halves: Floats) -> tuple[float, float]:
        low, high = np.sort((middle - halves) / np.maximum(middle + halves, 1e-12))
        return low, high

    return doubt_about_ratios(ratios(rate, half_gaps), ratios(1 - rate, -half_gaps))


def doubt_about_hidden_effects(effect: Estimate, scale: Scale, options: Options) -> str:
    """For an effect that seems to vary with a feature: each part is far less sure than the whole."""
    parts = replace(effect, draws=effect.value + 2.5 * (effect.draws - effect.value))
    if doubt_about_size(parts, scale, options):
        return (
            "there are signs of opposite effects in different parts of the data, which an average would hide"
        )
    return ""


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
