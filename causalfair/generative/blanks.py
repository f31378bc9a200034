"""A level that stands for a blank is no stratum of like people, in a model as in an audit."""

from collections.abc import Mapping, Sequence

import numpy as np

from causalfair.data.columns import MISSING, Floats
from causalfair.data.unknowns import unknown_among
from causalfair.generative.network import Network
from causalfair.stats.arrays import Array


def _blank_levels(network: Network, node: str) -> Array:
    levels = network[node].levels
    blanks = {MISSING, *unknown_among([level for level in levels if isinstance(level, str)])}
    return np.array([level in blanks for level in levels], dtype=bool)


def blank_cases(network: Network, values: Mapping[str, Array], rows: int) -> Array:
    """The simulated cases in which one of these nodes is blank."""
    blank = np.zeros(rows, dtype=bool)
    for node, codes in values.items():
        if network[node].levels:
            blank |= _blank_levels(network, node)[codes]
    return blank


def blank_cells(network: Network, given: Sequence[str]) -> Array:
    """The same for every combination of the levels of discrete nodes, in the order of their table."""
    blank = np.zeros(1, dtype=bool)
    for node in given:
        blank = (blank[:, None] | _blank_levels(network, node)).ravel()
    return blank


def set_apart(table: Floats, blank: Array) -> Floats:
    """A table ``(..., stratum, group, outcome)`` in which each group's blank strata are one of its own."""
    if not blank.any():
        return table
    total = table[..., blank, :, :].sum(axis=-3, keepdims=True)
    return np.concatenate([table[..., ~blank, :, :], total * np.eye(table.shape[-2])[:, :, None]], axis=-3)
