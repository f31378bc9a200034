"""What the array functions share.

A table has axes ``(..., stratum, group, outcome)``. Group 0 is protected and 1 unprotected; outcome 0 is
unfavourable and 1 favourable. It may hold counts or probabilities, in NumPy or JAX.
"""

from typing import Any, TypeAlias

Array: TypeAlias = Any


def divide(top: Array, bottom: Array, otherwise: Any = 0.0) -> Array:
    """``top / bottom``, or ``otherwise`` where the bottom is 0, with no warning and no NaN in a gradient."""
    xp = bottom.__array_namespace__()
    return xp.where(bottom == 0, otherwise, top / xp.where(bottom == 0, 1, bottom))


def ratio(top: Array, bottom: Array) -> Array:
    """A ratio of rates: infinite over a zero rate, and undefined when both are zero."""
    xp = bottom.__array_namespace__()
    return divide(top, bottom, xp.where(top > 0, xp.inf, xp.nan))


def pooled(table: Array) -> Array:
    """The table with its strata added into one."""
    return table.sum(axis=-3, keepdims=True)


def shares(table: Array) -> Array:
    return divide(table, table.sum(axis=(-3, -2, -1), keepdims=True))
