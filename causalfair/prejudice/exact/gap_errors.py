"""Sampling error of gaps and ratios averaged over strata, however small the strata."""

import numpy as np
from scipy.special import ndtri

from causalfair.data.columns import Floats
from causalfair.stats import gaps
from causalfair.stats.arrays import divide
from causalfair.stats.estimate import Z_95


def mantel_haenszel_error(table: Floats) -> Floats:
    sizes = table.sum(axis=-1)
    other_share = divide(sizes[..., ::-1], sizes.sum(axis=-1, keepdims=True))
    return _gap_error(table, gaps.mantel_haenszel_weights(table), other_share**2)


def unexplained_gap_error(table: Floats) -> Floats:
    group_sizes = gaps.matched(table).sum(axis=-1).sum(axis=-2, keepdims=True)
    return _gap_error(table, gaps.zliobaite_weights(table), divide(1.0, group_sizes))


def _gap_error(table: Floats, weights: Floats, pull: Floats) -> Floats:
    """``pull`` is, up to a factor, what one more person of a group adds to a stratum's weight."""
    sizes, rates = table.sum(axis=-1), gaps.stratum_rates(table)
    gap = np.nan_to_num(gaps.weighted_gap(table, weights))
    deviation = gaps.stratum_gaps(table) - gap[..., None]
    replicated = (sizes > 1).all(axis=-1)
    # A lone person shows no variance, so the stratum's distance from the average stands in for it.
    observed = np.where(replicated, divide(rates * (1 - rates), sizes - 1).sum(axis=-1), deviation**2)
    within = (weights**2 * observed).sum(axis=-1)

    pull = pull * divide(weights, (sizes * pull).sum(axis=-1))[..., None]
    between = ((sizes * pull**2).sum(axis=-1) * (deviation**2 - observed)).sum(axis=-1)

    # An event that the sample happens to lack must not shrink the interval to nothing.
    influence = divide(weights[..., None], sizes) ** 2
    one_person = divide((sizes * influence**2).sum(axis=-2), (sizes * influence).sum(axis=-2)).max(axis=-1)
    error = np.sqrt(within + np.maximum(between, 0) + one_person)

    # Few events understate their own variance, so the interval reaches 0 whenever equal rates could
    # give the gap.
    by_chance = gap**2 <= Z_95**2 * (weights**2 * _variance_if_equal(table)).sum(axis=-1)
    widened: Floats = np.maximum(error, by_chance * np.abs(gap) / (Z_95 - 0.05))
    return widened


def unexplained_gap_influence(table: Floats) -> Floats:
    """That of one person in each cell, which is 0 in a stratum of one group."""
    both = gaps.matched(table)
    residuals = divide(np.arange(2) - gaps.stratum_rates(both)[..., None], both.sum(axis=-1, keepdims=True))
    within = gaps.zliobaite_weights(both)[:, None, None] * residuals * [[-1], [1]]
    deviation = gaps.stratum_gaps(both) - gaps.unexplained_gap(both)
    between = (deviation[:, None] / (2 * both.sum(axis=(0, 2))))[..., None]
    return np.asarray((within + between) * both.any(axis=(1, 2), keepdims=True))


def gaps_could_reach(table: Floats, size: "Floats | float") -> np.ndarray:
    """Whether the root mean square of the strata's gaps could be this large, by a one-sided test at 5%.

    Only a stratum with two people of each group tells its own gap from noise.
    """
    sizes, rates = table.sum(axis=-1), gaps.stratum_rates(table)
    weights = gaps.mantel_haenszel_weights(table) * (sizes > 1).all(axis=-1)
    weights = divide(weights, weights.sum(axis=-1, keepdims=True))
    squares = gaps.stratum_gaps(table) ** 2 - divide(rates * (1 - rates), sizes - 1).sum(axis=-1)
    noise = _variance_if_equal(table)
    squared_size = np.asarray(size) ** 2
    variance = (weights**2 * (2 * noise**2 + 4 * squared_size[..., None] * noise)).sum(axis=-1)
    return np.asarray((weights * squares).sum(axis=-1) + ndtri(0.95) * np.sqrt(variance) > squared_size)


def _variance_if_equal(table: Floats) -> Floats:
    sizes = table.sum(axis=-1)
    variance: Floats = divide(
        table.sum(axis=-2).prod(axis=-1), (sizes.sum(axis=-1) - 1) * sizes.prod(axis=-1)
    )
    return variance


def rate_ratio_interval(table: Floats, outcome: int) -> tuple[Floats, Floats]:
    """The 95% interval of the Mantel-Haenszel ratio of an outcome's rates (Greenland and Robins)."""
    sizes, events = table.sum(axis=-1), table[..., outcome]
    total = sizes.sum(axis=-1)
    weighted = divide(events * sizes[..., ::-1], total[..., None]).sum(axis=-2)
    spread = divide(sizes.prod(axis=-1) * events.sum(axis=-1) - events.prod(axis=-1) * total, total**2).sum(
        axis=-1
    )
    margin = np.exp(np.minimum(Z_95 * np.sqrt(divide(spread + 0.25, weighted.prod(axis=-1), np.nan)), 50))
    ratio = divide(weighted[..., 0], weighted[..., 1], np.nan)
    return ratio / margin, ratio * margin
