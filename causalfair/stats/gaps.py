"""Gaps and ratios between the groups' rates. A gap is unprotected minus protected."""

from causalfair.stats.arrays import Array, divide, pooled, ratio


def stratum_rates(table: Array) -> Array:
    """The favourable rate ``(..., stratum, group)``; 0 where a group is absent."""
    return divide(table[..., 1], table.sum(axis=-1))


def group_rates(table: Array, outcome: int = 1) -> Array:
    """The rate of an outcome ``(..., group)``; undefined for an absent group."""
    totals = pooled(table)[..., 0, :, :]
    return ratio(totals[..., outcome], totals.sum(axis=-1))


def cv_score(table: Array) -> Array:
    """Calders and Verwer's score: the gap in favourable rates."""
    rates = group_rates(table)
    return rates[..., 1] - rates[..., 0]


def matched(table: Array) -> Array:
    """The table with the strata that hold one group only emptied."""
    return table * (table.sum(axis=-1) > 0).all(axis=-1)[..., None, None]


def overlap(table: Array) -> Array:
    """The share of each group ``(..., group)`` that is in a stratum with the other."""
    return divide(matched(table).sum(axis=(-3, -1)), table.sum(axis=(-3, -1)))


def stratum_shares(table: Array) -> Array:
    """How each group ``(..., stratum, group)`` is spread over the strata."""
    sizes = table.sum(axis=-1)
    return divide(sizes, sizes.sum(axis=-2, keepdims=True))


def stratum_gaps(table: Array) -> Array:
    rates = stratum_rates(table)
    return rates[..., 1] - rates[..., 0]


def zliobaite_weights(table: Array) -> Array:
    """Each stratum's weight as the mean of its shares of the two groups."""
    return stratum_shares(matched(table)).mean(axis=-1)


def mantel_haenszel_weights(table: Array) -> Array:
    """Each stratum's weight by how much it tells about a common gap."""
    sizes = table.sum(axis=-1)
    information = divide(sizes[..., 0] * sizes[..., 1], sizes.sum(axis=-1))
    return divide(information, information.sum(axis=-1, keepdims=True))


def weighted_gap(table: Array, weights: Array) -> Array:
    """The strata's gaps averaged; undefined when no stratum has weight."""
    xp = table.__array_namespace__()
    return divide((weights * stratum_gaps(table)).sum(axis=-1), weights.sum(axis=-1), xp.nan)


def mantel_haenszel_gap(table: Array) -> Array:
    return weighted_gap(table, mantel_haenszel_weights(table))


def unexplained_gap(table: Array) -> Array:
    """The gap that remains between people in the same stratum."""
    return weighted_gap(table, zliobaite_weights(table))


def explained_gap(table: Array) -> Array:
    """The gap due to the groups' being in different strata, among the strata that hold both."""
    return cv_score(matched(table)) - unexplained_gap(table)


def unmatched_gap(table: Array) -> Array:
    """What strata that hold one group only add to the CV score: all of it, when none holds both."""
    xp = table.__array_namespace__()
    return cv_score(table) - xp.nan_to_num(cv_score(matched(table)))


def impact_ratio(table: Array) -> Array:
    """The protected group's favourable rate over the unprotected group's."""
    rates = group_rates(table)
    return ratio(rates[..., 0], rates[..., 1])


def slift(table: Array) -> Array:
    """The protected group's denial rate over the unprotected group's."""
    rates = group_rates(table, outcome=0)
    return ratio(rates[..., 0], rates[..., 1])


def elift(table: Array) -> Array:
    """The protected group's denial rate over everyone's."""
    everyone = group_rates(table.sum(axis=-2, keepdims=True), outcome=0)
    return ratio(group_rates(table, outcome=0)[..., 0], everyone[..., 0])


def odds_ratio(table: Array) -> Array:
    """The protected group's odds of denial over the unprotected group's."""
    totals = pooled(table)[..., 0, :, :]
    return ratio(totals[..., 0, 0] * totals[..., 1, 1], totals[..., 0, 1] * totals[..., 1, 0])
