"""Measures of a rule "protected and in this context, so denied", and a bound where it cannot be counted."""

from causalfair.stats.arrays import Array, divide, ratio
from causalfair.stats.gaps import elift, group_rates


def elift_difference(table: Array) -> Array:
    """The protected group's denial rate minus everyone's."""
    everyone = group_rates(table.sum(axis=-2, keepdims=True), outcome=0)
    return group_rates(table, outcome=0)[..., 0] - everyone[..., 0]


def glift(table: Array) -> Array:
    """The larger of the two outcomes' elifts. A rule is strongly alpha-protective if this is under alpha."""
    xp = table.__array_namespace__()
    return xp.fmax(elift(table), elift(table[..., ::-1]))


def elift_of_ratio(rate_ratio: Array, protected_share: Array) -> Array:
    """The elift that a ratio of the groups' rates gives where this share of the people is protected."""
    xp = rate_ratio.__array_namespace__()
    return ratio(xp.ones_like(rate_ratio), protected_share + divide(1 - protected_share, rate_ratio, xp.inf))


def redlining_bound(coverage: Array, purity: Array, proxy_rate: Array, context_rate: Array) -> Array:
    """The least elift of an outcome that the protected people of a context can have.

    Args:
        coverage: The share of the context's protected people who have the proxy, such as a postcode.
        purity: The share of the people with the proxy who are protected.
        proxy_rate: The outcome's rate among the people with the proxy.
        context_rate: Its rate in the whole context.
    """
    xp = purity.__array_namespace__()
    least_rate = coverage * divide(xp.maximum(purity + proxy_rate - 1, 0), purity)
    return divide(least_rate, context_rate)
