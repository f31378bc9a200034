"""The uncertainty of mutual information, which near zero is far from normal."""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln, xlogy

from causalfair.data.columns import Categorical, Floats
from causalfair.data.table import strata_of
from causalfair.prejudice.exact.noncentral import noncentrality
from causalfair.stats import information
from causalfair.stats.arrays import divide, pooled
from causalfair.stats.estimate import Z_95

_LEAST_MARGIN = 5


def dependence_influence(
    first: Categorical, others: Sequence[Categorical], given: Sequence[Categorical], weights: Floats
) -> Floats:
    """Each row's influence on the conditional mutual information: its pointwise information, centred."""

    def log_size(*columns: Categorical) -> Floats:
        cell, _ = strata_of([*given, *columns], len(weights))
        return np.asarray(np.log(np.maximum(np.bincount(cell, weights), 1e-300))[cell])

    pointwise = log_size(first, *others) + log_size() - log_size(first) - log_size(*others)
    return np.asarray(pointwise - np.average(pointwise, weights=weights))


def information_draws(table: Floats, deviates: Floats) -> Floats:
    """The mutual information at these normal deviates, from the G statistic less its bias.

    Strata too small to judge count as nothing at the interval's lower end, and in full at its upper end.
    """
    rows, columns = table.sum(axis=-1), table.sum(axis=-2)
    total = rows.sum(axis=-1)
    judged = (total - np.maximum(rows.max(axis=-1), columns.max(axis=-1)) >= _LEAST_MARGIN) | (
        len(table) == 1
    )
    expected = information.expected_if_independent(table[judged])
    ratio = divide(table[judged], expected, 1.0)
    statistic = 2 * xlogy(table[judged], ratio).sum()
    bias = _poisson_bias(expected) - _poisson_bias(rows[judged]) - _poisson_bias(columns[judged])
    bias += _poisson_bias(total[judged])
    freedom = (
        (np.count_nonzero(rows[judged], axis=-1) - 1) * (np.count_nonzero(columns[judged], axis=-1) - 1)
    ).sum()
    # A strong dependence between rare values makes G vary more than a noncentral chi-squared does.
    spread = (table[judged] * np.log(np.where(ratio > 0, ratio, 1)) ** 2).sum()
    scale = max(spread / max(statistic, 1), 1) if statistic > 2 * bias else 1
    variance = np.asarray(2.0 * max(freedom, bias))
    judged_part = scale * noncentrality((statistic - bias) / scale, variance / scale**2, deviates)

    most = min(information.group_entropy(pooled(table)), information.outcome_entropy(pooled(table)))
    unseen = np.count_nonzero(~judged) * most / total.sum()
    reached = scale * noncentrality((statistic - bias) / scale, variance / scale**2, Z_95) / (2 * total.sum())
    allowance = max(information.mutual_information(table) - reached, 0) + unseen
    upper_half = np.maximum(deviates, 0) / (Z_95 - 0.1)
    result: Floats = np.minimum(judged_part / (2 * total.sum()) + allowance * upper_half, most)
    return result


def _poisson_bias(means: Floats) -> float:
    """The sum of the means of ``2 x log(x / mean)`` over Poisson counts ``x``."""
    small, repeats = np.unique(means[(means > 0) & (means < 10)], return_counts=True)
    large = means[means >= 10]
    bias = np.sum(1 + 1 / (6 * large) + 1 / (6 * large**2))
    for count in range(1, 40 if small.size else 0):
        chance = np.exp(count * np.log(small) - small - gammaln(count + 1))
        bias += np.sum(repeats * chance * 2 * count * np.log(count / small))
    return float(bias)
