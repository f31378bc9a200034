"""Closed-form bounds on the probabilities of causation.

A person *benefits* when their outcome would be favourable if unprotected and unfavourable if protected.
PN is the share who do among favoured unprotected people, PS among disfavoured protected people, and PNS
among everyone. Bounds have axes ``(..., quantity, end)``: PN, PS and PNS, each lower then upper.

Tian and Pearl's (2000) cases differ only in what they know of each group's *counterfactual rate*, the
favourable rate that it would have in the other group's place. Such rates have axes ``(..., stratum, group)``.
"""

from causalfair.stats.arrays import Array, divide


def counterfactual_rate_bounds(table: Array, least: Array, most: Array, *, monotone: bool = False) -> Array:
    """The bounds when each counterfactual rate is known to lie between ``least`` and ``most``."""
    xp = table.__array_namespace__()
    sizes = table[..., 0] + table[..., 1]
    least, most = least * sizes, most * sizes
    favoured = table[..., 1]
    fewest = xp.stack([least[..., 0] - favoured[..., 0], favoured[..., 1] - most[..., 1]], axis=-1)
    if monotone:
        greatest = xp.stack([most[..., 0] - favoured[..., 0], favoured[..., 1] - least[..., 1]], axis=-1)
    else:
        greatest = xp.stack([most[..., 0], sizes[..., 1] - least[..., 1]], axis=-1)
    possible = at_stake(table)
    ends = [xp.minimum(xp.maximum(people, 0), possible).sum(axis=-2) for people in (fewest, greatest)]
    return as_probabilities(xp.stack(ends, axis=-1), table)


def at_stake(table: Array) -> Array:
    """Those who may benefit, ``(..., stratum, group)``: the disfavoured protected and the favoured others."""
    return table.__array_namespace__().stack([table[..., 0, 0], table[..., 1, 1]], axis=-1)


def as_probabilities(benefit: Array, table: Array) -> Array:
    """PN, PS and PNS from the people of each group who benefit, ``(..., group, end)``."""
    xp = table.__array_namespace__()
    table = table.sum(axis=-3)
    shares = divide(benefit, at_stake(table)[..., None], xp.nan)
    overall = benefit.sum(axis=-2) / table.sum(axis=(-2, -1))[..., None]
    return xp.stack([shares[..., 1, :], shares[..., 0, :], overall], axis=-2)


def assumption_free_bounds(table: Array) -> Array:
    return counterfactual_rate_bounds(table, 0.0, 1.0)


def exogenous_bounds(table: Array) -> Array:
    """The bounds when S is exogenous inside each stratum. One that lacks a group assumes nothing."""
    return counterfactual_rate_bounds(table, _other_rate(table, 0.0), _other_rate(table, 1.0))


def standardised_bounds(table: Array, *, monotone: bool = False) -> Array:
    """The looser bounds that use the strata only to standardise the counterfactual rates."""
    sizes = table[..., 0] + table[..., 1]
    rates = divide(
        (sizes * _other_rate(table, 0.0)).sum(axis=-2, keepdims=True), sizes.sum(axis=-2, keepdims=True)
    )
    return counterfactual_rate_bounds(table.sum(axis=-3, keepdims=True), rates, rates, monotone=monotone)


def _other_rate(table: Array, if_absent: float) -> Array:
    return divide(table[..., 1], table[..., 0] + table[..., 1], if_absent)[..., ::-1]


def experimental_counterfactual_rates(table: Array, experiment: Array) -> Array:
    """The counterfactual rates that an experiment on the population implies. Outside 0 to 1, none can."""
    sizes = table.sum(axis=-1)
    if_assigned = divide(experiment[..., 1], experiment.sum(axis=-1)) * sizes.sum(axis=-1, keepdims=True)
    return divide((if_assigned - table[..., 1])[..., ::-1], sizes)


def bounds_within(found: Array, table: Array) -> Array:
    """The bounds in the first of two strata, when only those of the two together are known."""
    xp = table.__array_namespace__()
    inside, outside = (at_stake(table)[..., stratum, :] for stratum in range(2))
    people = found[..., 1::-1, :] * (inside + outside)[..., None]
    ends = xp.stack([xp.maximum(people[..., 0] - outside, 0), xp.minimum(people[..., 1], inside)], axis=-1)
    return as_probabilities(ends, table[..., :1, :, :])


def joint_bounds(table: Array, wanted: Array, given: Array, chances: Array) -> Array:
    """Fréchet bounds ``(..., end)`` for S and Y of any size, on the share of the people in the cells
    ``given`` whose outcome under every S is ``wanted``. Both are ``(group, outcome)``.

    ``chances[..., stratum, group]`` is the chance of a wanted outcome when S is set, or NaN where unknown.
    """
    xp = table.__array_namespace__()
    people = table.sum(axis=(-2, -1))[..., None]
    outside = people - table.sum(axis=-1)
    # Of the people outside each group, those who would have a wanted outcome in it and those who would not.
    succeed = xp.minimum(xp.maximum(chances * people - (table * wanted).sum(axis=-1), 0), outside)
    fail = xp.where(xp.isnan(succeed), outside, outside - succeed) * ~wanted.all(axis=-1)
    succeed = xp.where(xp.isnan(succeed), outside, succeed)
    eligible = (table * (wanted & given)).sum(axis=-1)
    everyone, failures = eligible.sum(axis=-1), fail.sum(axis=-1)
    by_group = xp.maximum(eligible - (failures[..., None] - fail), 0).sum(axis=-1)
    ends = [
        xp.maximum(everyone - failures, by_group),
        xp.minimum(everyone, (succeed + eligible).min(axis=-1)),
    ]
    return divide(
        xp.stack(ends, axis=-1).sum(axis=-2), (table * given).sum(axis=(-3, -2, -1))[..., None], xp.nan
    )


def confounded_rate_range(rate: Array, strength: Array) -> tuple[Array, Array]:
    """The rates whose odds are within a factor ``strength`` of this one's. An infinite factor allows all."""
    weight = 1 / strength
    return divide(rate * weight, rate * weight + 1 - rate), divide(rate, rate + (1 - rate) * weight, 1.0)


def mediated_benefit(risks: Array, chances: Array) -> Array:
    """Bounds ``(..., end)`` on the share who benefit, given a mediator that shares no cause with Y.

    ``chances[..., group, value]`` is the mediator's law when S is set, and ``risks`` the favourable rate
    when both are. The best and worst couplings of the two laws pair their risks in order, since both costs,
    ``max(0, a - b)`` and ``min(a, 1 - b)``, are Monge.
    """
    xp = risks.__array_namespace__()
    unprotected = risks[..., 1, :], chances[..., 1, :]
    lower = _mean_excess(*unprotected, risks[..., 0, :], chances[..., 0, :])
    wasted = _mean_excess(*unprotected, 1 - risks[..., 0, :], chances[..., 0, :])
    return xp.stack([lower, (risks[..., 1, :] * chances[..., 1, :]).sum(axis=-1) - wasted], axis=-1)


def mediated_benefit_within(risks: Array, chances: Array, inside: Array) -> Array:
    """The same, ``(..., group, end)``, among each group's people whose mediator has a value ``inside``.

    In the other group they would hold as large a part of its law, at the extremes its least or most favoured.
    """
    xp = risks.__array_namespace__()
    by_group = []
    for group in range(2):
        share = (chances[..., group, :] * inside).sum(axis=-1, keepdims=True)
        own, ends = divide(chances[..., group, :] * inside, share), []
        for end in range(2):
            order = risks[..., 1 - group, :] * (1 if end == group else -1)
            other = divide(_first_part(chances[..., 1 - group, :], order, share), share)
            laws = xp.stack([other, own] if group else [own, other], axis=-2)
            ends.append(mediated_benefit(risks, laws)[..., end])
        by_group.append(xp.stack(ends, axis=-1))
    return xp.stack(by_group, axis=-2)


def _first_part(chances: Array, keys: Array, share: Array) -> Array:
    """The part of a law, of this total, that lies on the values with the lowest keys."""
    xp = chances.__array_namespace__()
    order = xp.argsort(keys, axis=-1)
    ranked = xp.take_along_axis(chances, order, axis=-1)
    taken = xp.minimum(ranked, xp.maximum(share - (xp.cumsum(ranked, axis=-1) - ranked), 0))
    return xp.take_along_axis(taken, xp.argsort(order, axis=-1), axis=-1)


def _mean_excess(first: Array, first_chances: Array, second: Array, second_chances: Array) -> Array:
    """The mean of ``max(0, first - second)`` when the two rise together."""
    xp = first.__array_namespace__()
    points = xp.concat([first, second], axis=-1)
    order = xp.argsort(points, axis=-1)
    steps = xp.take_along_axis(xp.concat([-first_chances, second_chances], axis=-1), order, axis=-1)
    widths = xp.diff(xp.take_along_axis(points, order, axis=-1), axis=-1)
    return (xp.maximum(xp.cumsum(steps, axis=-1)[..., :-1], 0) * widths).sum(axis=-1)


def switching_gains(risk: Array) -> Array:
    """The most who benefit as a sole mediator moves, ``(..., value if unprotected, value if protected)``."""
    xp = risk.__array_namespace__()
    return xp.minimum(risk[..., :, None], 1 - risk[..., None, :]) * (1 - xp.eye(risk.shape[-1]))


def sole_mediator_upper(risk: Array, chances: Array, prices: Array | None = None) -> Array:
    """An upper bound on the share who benefit when S acts through the mediator alone.

    Without ``prices`` it is Mueller, Li and Pearl's, which is sharp for two values. Any prices on the values
    give another by weak duality, and the best give the optimum over all couplings.
    """
    xp = risk.__array_namespace__()
    gains = switching_gains(risk)
    if prices is None:
        return (gains * xp.minimum(chances[..., 1, :, None], chances[..., 0, None, :])).sum(axis=(-2, -1))
    surplus = (gains - prices[..., :, None]).max(axis=-2)
    return (prices * chances[..., 1, :] + surplus * chances[..., 0, :]).sum(axis=-1)
