"""A network as an audit sees it: S pooled into groups, Y into outcomes, and samples as labelled frames."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.columns import MISSING, Categorical, Codes, Column, Continuous, Floats
from causalfair.data.interpretation import MOST_INTEGER_LEVELS
from causalfair.data.labels import find_label, label
from causalfair.data.sides import split_sides
from causalfair.data.unknowns import unknown_among
from causalfair.errors import GraphError
from causalfair.generative.kernels import Levels
from causalfair.generative.network import Network
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import INTERSECTION
from causalfair.stats.arrays import Array

_NEGLIGIBLE = 1e-100  # Products of smaller chances underflow, and an index that divides by them overflows.


def sides(graph: FairnessGraph, network: Network, node: str) -> "Codes | None":
    """For each level of S or Y its index in a table, or -1 when on neither side. None if no side is named."""
    role, named, other = {
        graph.sensitive: ("protected", graph.protected, graph.unprotected),
        graph.outcome: ("favorable", graph.favorable, graph.unfavorable),
    }.get(node, ("", (), ()))
    if not named:
        return None
    levels = network[node].levels
    if not levels:
        raise GraphError(
            f"{node!r} is continuous, so it has no {role} value. "
            f"Give it a discrete mechanism, or drop {role}=."
        )
    column = Categorical(node, np.arange(len(levels)), tuple(map(label, levels)))
    side = split_sides(column, role, named, other).codes(column)
    return np.where(side > 1, -1, 1 - side if role == "favorable" else side)


def is_favorable(graph: FairnessGraph, outcome: Any) -> bool:
    return any(find_label(one, [label(outcome)]) == 0 for one in graph.favorable)


def graph_of(network: Network, like: FairnessGraph) -> FairnessGraph:
    """The network's edges, with another graph's roles. A node that is new to it is hidden."""
    hidden = [node for node in network if node in like.hidden or node not in like.nodes]
    return like.replace(edges=network.dag, hidden=hidden)


def without_sides(graph: FairnessGraph) -> FairnessGraph:
    """The graph with every level of S and Y standing for itself."""
    return graph.replace(protected=None, unprotected=None, favorable=None, unfavorable=None)


def is_binary(graph: FairnessGraph) -> bool:
    return bool(graph.protected and graph.favorable)


def pooled_sides(graph: FairnessGraph, network: Network, table: Floats, nodes: Sequence[str]) -> Floats:
    """A table whose last axes are these nodes, with the levels of S and Y added up into their sides."""
    for axis, node in enumerate(nodes, start=-len(nodes)):
        if (side := sides(graph, network, node)) is not None:
            table = np.moveaxis(np.moveaxis(table, axis, -1) @ (side[:, None] == [0, 1]), -1, axis)
    return np.where(abs(table) < _NEGLIGIBLE, 0, table)


def to_frame(graph: FairnessGraph, network: Network, values: Mapping[str, Array]) -> pd.DataFrame:
    columns = {}
    for node, codes in values.items():
        levels = network[node].levels
        if node == graph.sensitive and len(graph.sensitive_columns) > 1:
            parts = zip(*(level.split(INTERSECTION) for level in levels), strict=True)
            for name, part in zip(graph.sensitive_columns, parts, strict=True):
                columns[name] = pd.Categorical(part)[codes]
        else:
            columns[node] = _column(levels, codes)
    return pd.DataFrame(columns, copy=False)


def _column(levels: Levels, values: Array) -> Array:
    if not levels:
        return values
    if _are_plain_integers(levels):
        return np.array(levels).take(values)
    return pd.Categorical.from_codes(values, pd.Index(levels, tupleize_cols=False), validate=False)


def _are_plain_integers(levels: Levels) -> bool:
    """Whether the levels can be sampled as numbers, which is handier, and still be read as levels."""
    return len(levels) <= MOST_INTEGER_LEVELS and all(isinstance(level, int) for level in levels)


def compares_amounts(graph: FairnessGraph, network: Network) -> bool:
    """Whether an audit of the model's samples compares two groups' means of a numeric outcome."""
    levels = network[graph.outcome].levels
    numeric = not levels or (len(levels) > 2 and _are_plain_integers(levels))
    as_labels = graph.favorable or graph.outcome in (*graph.categorical, *graph.bins)
    return bool(graph.protected) and numeric and not as_labels


def to_columns(network: Network, values: Mapping[str, Array]) -> dict[str, Column]:
    """Simulated values as the encoder would give them."""
    return {
        node: Categorical(node, column, tuple(map(label, levels)))
        if (levels := network[node].levels)
        else Continuous(node, column, np.zeros(len(column), np.int8))
        for node, column in values.items()
    }


def set_apart(table: Floats, network: Network, strata: Mapping[str, Array]) -> Floats:
    """A table ``(..., stratum, group, outcome)`` in which nobody with a blank is compared, as in an audit.

    ``strata`` holds each stratum's values. Each group's strata with a blank become one that it has to itself.
    """
    blank = np.zeros(table.shape[-3], dtype=bool)
    for node, codes in strata.items():
        if levels := network[node].levels:
            blanks = {MISSING, *unknown_among([level for level in levels if isinstance(level, str)])}
            blank |= np.array([level in blanks for level in levels])[codes]
    if not blank.any():
        return table
    total = table[..., blank, :, :].sum(axis=-3, keepdims=True)
    return np.concatenate([table[..., ~blank, :, :], total * np.eye(table.shape[-2])[:, :, None]], axis=-3)
