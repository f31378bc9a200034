"""Measures, tests and bounds of the rule "protected and in this context, so denied".

Tables have axes ``(n, group, outcome)``, with the protected group and the denials first.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, gammaln, logit, ndtri

from causalfair.data.columns import Floats
from causalfair.stats import gaps
from causalfair.stats.arrays import Array, divide
from causalfair.stats.draws import rate_draws, share_draws
from causalfair.stats.estimate import DRAWS, Estimate

_MOST_TERMS_AT_ONCE = 1 << 20
_MOST_TABLES_AT_ONCE = 2_048
# The function of the denial rate on which each measure is a difference that grows with the harm.
_SCALES: dict[str, Callable[[Floats], Floats]] = {
    "difference": np.asarray,
    "slift": np.log,
    "odds_ratio": logit,
    "impact_ratio": lambda denied: -np.log1p(-denied),
}


def elift_difference(table: Array) -> Array:
    """The protected group's denial rate minus everyone's."""
    everyone = gaps.group_rates(table.sum(axis=-2, keepdims=True), outcome=0)
    return gaps.group_rates(table, outcome=0)[..., 0] - everyone[..., 0]


def glift(table: Array) -> Array:
    """The larger of the two outcomes' elifts. A rule is strongly alpha-protective if this is under alpha."""
    return np.fmax(gaps.elift(table), gaps.elift(table[..., ::-1]))


MEASURES = {
    "elift": gaps.elift,
    "glift": glift,
    "slift": gaps.slift,
    "odds_ratio": gaps.odds_ratio,
    "impact_ratio": gaps.impact_ratio,
    "difference": gaps.cv_score,
    "elift_difference": elift_difference,
}


def measure(name: str, tables: Floats) -> Floats:
    """One of ``MEASURES`` for tables ``(n, group, outcome)``."""
    values: Floats = MEASURES[name](tables[:, None])
    return values


def estimates(table: Floats) -> dict[str, Estimate]:
    """Each measure of one table, with the posterior that the fairness indices give it."""
    draws = measure_draws(rate_draws(table, DRAWS), table)
    return {
        name: Estimate(measure(name, table[None])[0], own, "Dirichlet(0.5, 0.5) posterior", kind="posterior")
        for name, own in zip(MEASURES, draws, strict=True)
    }


def measure_draws(rates: Floats, table: Floats) -> Floats:
    """Draws ``(measure, draw)`` from those of the groups' favourable rates."""
    shares = share_draws(table.sum(axis=1), rates)
    tables = (np.array([1 - rates, rates]) * [1 - shares, shares]).T
    return np.array([measure(name, tables) for name in MEASURES])


def intervals(tables: Floats, statistics: Callable[[Floats, Floats], Floats] = measure_draws) -> Floats:
    """The 95% intervals ``(n, statistic, end)`` that ``estimates`` would give; NaN where a group is empty.

    Equal tables, and equal rows of different tables, share their draws.
    """
    compared = tables.sum(axis=2).all(axis=1)
    distinct, place = np.unique(tables[compared], axis=0, return_inverse=True)
    ranks = np.quantile(np.arange(DRAWS), [(1 - 0.95) / 2, (1 + 0.95) / 2], method="inverted_cdf").astype(int)
    ends = np.empty((len(distinct), len(statistics(np.full((2, 1), 0.5), np.ones((2, 2)))), 2))
    for start in range(0, len(distinct), _MOST_TABLES_AT_ONCE):
        part = distinct[start : start + _MOST_TABLES_AT_ONCE]
        (first, first_of), (second, second_of) = (
            np.unique(part[:, group], axis=0, return_inverse=True) for group in (0, 1)
        )
        pairs = range(max(len(first), len(second)))
        draws = [rate_draws(np.array([first[i % len(first)], second[i % len(second)]]), DRAWS) for i in pairs]
        for index, table in enumerate(part):
            rates = np.array([draws[first_of[index]][0], draws[second_of[index]][1]])
            ends[start + index] = np.sort(statistics(rates, table))[:, ranks]
    found = np.full((len(tables), *ends.shape[1:]), np.nan)
    found[compared] = ends[place.ravel()]
    return found


def fisher_log_p(tables: Floats) -> Floats:
    """Fisher's one-sided test: the log chance of this many protected denials or more.

    Logarithms keep strong findings in order where the p-values would underflow. Cells may be fractional.
    """
    a, b, c, d = tables.reshape(-1, 4).T
    log_p = np.zeros(len(a))
    above = a * d > b * c
    log_p[above] = _log_tail(a[above], b[above], c[above], d[above])
    # Below the mean, the opposite tail is the one whose terms shrink.
    below = ~above & (a >= 1) & (d >= 1)
    log_p[below] = np.log1p(-np.exp(_log_tail(b[below] + 1, a[below] - 1, d[below] - 1, c[below] + 1)))
    return np.minimum(log_p, 0)


def _log_tail(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    """Sum the hypergeometric terms from ``a`` upwards, each as a multiple of the first."""
    total, last = np.ones(len(a)), np.ones(len(a))
    unfinished = np.arange(len(a))
    done = 0
    while len(unfinished):
        width = max(1, min(max(8, done), _MOST_TERMS_AT_ONCE // len(unfinished)))
        step = np.arange(done, done + width, dtype=float)[:, None]
        shrinking = np.maximum(b[unfinished] - step, 0) * np.maximum(c[unfinished] - step, 0)
        growing = (a[unfinished] + (step + 1)) * (d[unfinished] + (step + 1))
        terms = last[unfinished] * np.cumprod(shrinking / growing, axis=0)
        total[unfinished] += terms.sum(axis=0)
        last[unfinished] = terms[-1]
        unfinished = unfinished[terms[-1] > 1e-14]
        done += width
    margins = gammaln(np.array([a + b, c + d, a + c, b + d]) + 1).sum(axis=0)
    cells = gammaln(np.array([a, b, c, d, a + b + c + d]) + 1).sum(axis=0)
    log_tail: Floats = margins - cells + np.log(total)
    return log_tail


def least_rate(events: Floats, others: Floats, tail: Floats) -> Floats:
    """Clopper and Pearson's lower limit of a rate, which is too high with a chance of ``tail`` at most."""
    return np.where(events > 0, betaincinv(np.maximum(events, 1), others + 1, tail), 0.0)


def simultaneous_lower_bound(tables: Floats, tail: Floats) -> Floats:
    """A lower bound on the difference in denial rates, at a level that is corrected for a search."""
    return _least_contrast(_denial_rates(tables, tail), np.asarray)


def significantly_worse(
    first: Floats, second: Floats, tail: Floats, names: Sequence[str]
) -> NDArray[np.bool_]:
    """Whether the first tables' disparity exceeds the second's on the scale of each of these measures."""
    # Exact limits are slow, and need not be worked out where the gaps differ by less than a rough margin.
    pair = np.array([first, second]) + 1
    variance = (pair.prod(axis=-1) / pair.sum(axis=-1) ** 3).sum(axis=(0, 2))
    excess = measure("difference", first) - measure("difference", second)
    worse: NDArray[np.bool_] = excess > -ndtri(tail) * np.sqrt(variance) / 2
    rates = [_denial_rates(tables[worse], tail[worse]) for tables in (first, second)]
    margins = [
        _least_contrast(np.stack([_contrast(each, _SCALES[name]) for each in rates], axis=-1), np.asarray)
        for name in names
    ]
    worse[worse] = np.all(np.greater(margins, 0), axis=0)
    return worse


def _denial_rates(tables: Floats, tail: Floats) -> Floats:
    """The lower limits, the rates and the upper limits: ``(3, n, group)``."""
    denied, granted = tables[..., 0], tables[..., 1]
    rates = divide(denied, denied + granted, np.nan)
    low, high = least_rate(denied, granted, tail[:, None]), 1 - least_rate(granted, denied, tail[:, None])
    return np.array([low, rates, high])


def _contrast(rates: Floats, scale: Callable[[Floats], Floats]) -> Floats:
    """The lower limit, the value and the upper limit of the groups' difference on a scale."""
    with np.errstate(divide="ignore", invalid="ignore"):
        value = scale(rates[1, :, 0]) - scale(rates[1, :, 1])
    return np.array([_least_contrast(rates, scale), value, -_least_contrast(rates[..., ::-1], scale)])


def _least_contrast(rates: Floats, scale: Callable[[Floats], Floats]) -> Floats:
    """The lower limit of a difference, by the method of variance estimates recovery (MOVER)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        low, value, high = scale(rates)
        recovered = value[:, 0] - value[:, 1] - np.hypot(value[:, 0] - low[:, 0], high[:, 1] - value[:, 1])
        # A rate of 0 or 1 can be infinite on this scale; then both limits are taken in full.
        least: Floats = np.where(np.isfinite(recovered), recovered, low[:, 0] - high[:, 1])
    return least


def redlining_bound(coverage: Array, purity: Array, proxy_rate: Array, context_rate: Array) -> Array:
    """The least elift of an outcome that the protected people of a context can have.

    ``coverage`` is the share of them who have the proxy, and ``purity`` the protected share of all who have
    it. The rates are the outcome's, among the people with the proxy and in the whole context.
    """
    return divide(coverage * divide(np.maximum(purity + proxy_rate - 1, 0), purity), context_rate)
