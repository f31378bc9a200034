"""Information shared by group and outcome, in nats, given the strata. Pool the table for the plain forms."""

from causalfair.stats.arrays import Array, divide, shares

_CELLS = (-3, -2, -1)


def _weighted_log(weights: Array, values: Array) -> Array:
    xp = weights.__array_namespace__()
    return xp.maximum((weights * xp.log(xp.where(weights > 0, values, 1))).sum(axis=_CELLS), 0)


def expected_if_independent(table: Array) -> Array:
    """The table with the same margins in each stratum, and no dependence."""
    margins = table.sum(axis=-1, keepdims=True) * table.sum(axis=-2, keepdims=True)
    return divide(margins, table.sum(axis=(-2, -1), keepdims=True))


def mutual_information(table: Array) -> Array:
    joint = shares(table)
    return _weighted_log(joint, divide(joint, expected_if_independent(joint)))


def outcome_entropy(table: Array) -> Array:
    margin = shares(table).sum(axis=-2, keepdims=True)
    return _weighted_log(margin, divide(margin.sum(axis=-1, keepdims=True), margin))


def group_entropy(table: Array) -> Array:
    return outcome_entropy(table.swapaxes(-2, -1))


def mean_entropy(table: Array) -> Array:
    """The geometric mean of the two entropies."""
    return (outcome_entropy(table) * group_entropy(table)) ** 0.5


def npi(table: Array) -> Array:
    """The normalised prejudice index: the geometric mean of unfairness and privacy exposure."""
    return divide(mutual_information(table), mean_entropy(table))


def unfairness(table: Array) -> Array:
    """The share of the outcome's information that the group gives away."""
    return divide(mutual_information(table), outcome_entropy(table))


def privacy_exposure(table: Array) -> Array:
    """The share of the group's information that the outcome gives away."""
    return divide(mutual_information(table), group_entropy(table))
