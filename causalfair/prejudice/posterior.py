"""Draws of the indices of a table of counts."""

import numpy as np
from scipy.special import gammaln, xlogy

from causalfair.data.columns import Floats
from causalfair.prejudice.exact.gap_errors import unexplained_gap_error
from causalfair.prejudice.exact.noncentral import noncentrality
from causalfair.stats import gaps, information
from causalfair.stats.arrays import divide, pooled
from causalfair.stats.estimate import Z_95, standard_normal_draws

JEFFREYS = 0.5
_LEAST_MARGIN = 5


def table_draws(
    table: Floats, draws: int, rng: np.random.Generator, prior: "float | Floats" = JEFFREYS
) -> Floats:
    """Dirichlet draws ``(draw, stratum, group, outcome)``, up to a factor that no index depends on.

    A prior on each cell swamps small strata, so this suits pooled or well-filled tables only.
    """
    return rng.standard_gamma(table + prior, (draws, *table.shape))


def gap_part_draws(table: Floats, cv_draws: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    """Draws of the three parts that add up to each draw of the CV score.

    Given the score, the parts are normal, with the covariance of each person's influence on them. That uses
    no prior inside a stratum, so small strata do not bias it.
    """
    both = gaps.matched(table)
    draws = len(cv_draws)
    if not both.any():
        undefined = np.full(draws, np.nan)
        return {"explained_gap": undefined, "unexplained_gap": undefined, "unmatched_gap": cv_draws}
    in_both = both.any(axis=(-2, -1))[:, None, None]
    on_score, on_matched = _influence_on_score(table), _influence_on_score(both) * in_both
    on_unexplained = _influence_on_unexplained(both) * in_both
    scale = np.sqrt(table)
    score = (on_score * scale).ravel()
    parts = np.stack(
        [((on_matched - on_unexplained) * scale).ravel(), ((on_score - on_matched) * scale).ravel()]
    )

    slopes = divide(parts @ score, np.asarray(score @ score))
    rest = parts - slopes[:, None] * score
    covariance = rest @ rest.T
    if in_both.sum() > 1:
        # Small strata hide part of the variance from the influences.
        covariance[0, 0] += max(unexplained_gap_error(table) ** 2 - (table * on_unexplained**2).sum(), 0)
    lean = divide(covariance[0, 1], np.asarray(covariance[0, 0]))
    first = np.sqrt(covariance[0, 0]) * standard_normal_draws(draws, rng)
    second = np.sqrt(max(covariance[1, 1] - lean * covariance[0, 1], 0)) * standard_normal_draws(draws, rng)
    moved = cv_draws - gaps.cv_score(table)
    explained = gaps.explained_gap(table) + slopes[0] * moved + first
    unmatched = gaps.unmatched_gap(table) + slopes[1] * moved + lean * first + second
    unexplained = np.clip(cv_draws - explained - unmatched, -1, 1)
    return {
        "explained_gap": cv_draws - unexplained - unmatched,
        "unexplained_gap": unexplained,
        "unmatched_gap": unmatched,
    }


def _residuals_over_size(table: Floats) -> Floats:
    """What one more person in each cell does to their stratum's gap."""
    residuals = np.arange(2) - gaps.stratum_rates(table)[..., None]
    influence: Floats = divide(residuals, table.sum(axis=-1, keepdims=True)) * np.array([[-1], [1]])
    return influence


def _influence_on_score(table: Floats) -> Floats:
    return _residuals_over_size(pooled(table))


def _influence_on_unexplained(both: Floats) -> Floats:
    within = gaps.zliobaite_weights(both)[:, None, None] * _residuals_over_size(both)
    deviation = gaps.stratum_gaps(both) - gaps.unexplained_gap(both)
    influence: Floats = within + (deviation[:, None] / (2 * both.sum(axis=(0, 2))))[..., None]
    return influence


def information_draws(table: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """Draws of the mutual information, from the G statistic less its bias.

    Strata too small to judge count as nothing at the interval's lower end, and in full at its upper end.
    """
    deviates = standard_normal_draws(draws, rng)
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
