"""A network as an audit sees it: S pooled into groups, Y into outcomes, and samples as labelled frames."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from causalfair.data.columns import Categorical, Codes, Floats
from causalfair.data.interpretation import MOST_INTEGER_LEVELS
from causalfair.data.labels import label
from causalfair.data.sides import split_sides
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
    return np.where(table < _NEGLIGIBLE, 0, table)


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
    # Plain whole numbers are handier than categories, as long as an audit still reads them as such.
    if len(levels) <= MOST_INTEGER_LEVELS and all(isinstance(level, int) for level in levels):
        return np.array(levels).take(values)
    return pd.Categorical.from_codes(values, pd.Index(levels, tupleize_cols=False), validate=False)
