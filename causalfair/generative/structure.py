"""Which parents each node is fitted on, and by which kind of mechanism."""

import math
from collections.abc import Mapping

import networkx as nx
import numpy as np

from causalfair.generative.kernels import Levels
from causalfair.generative.network import boundary
from causalfair.generative.posteriors import (
    LinearPosterior,
    LogisticPosterior,
    Observations,
    Posterior,
    TablePosterior,
)
from causalfair.graph.declaration import FairnessGraph

_MOST_FITTED_CELLS = 1_000_000
_FILLED_ROW = 5  # People in a row of a table, for the data to outweigh the prior there.
_FILLED_SHARE = 0.95


def fitted_parents(graph: FairnessGraph, levels: Mapping[str, Levels]) -> dict[str, tuple[str, ...]]:
    """The declared parents or, where they are unknown or hidden, ones that assume no false independence."""
    if not graph.has_edges:
        # Many-level nodes come first, while their tables are small; numbers come last, to be regressed.
        features = sorted(graph.features, key=lambda node: -len(levels[node]))
        order = [graph.sensitive, *features, graph.outcome]
        return {node: tuple(order[:place]) for place, node in enumerate(order)}
    dag = graph.to_networkx()
    order = [node for node in nx.lexicographical_topological_sort(dag) if node not in graph.hidden]
    if graph.hidden:
        return {node: boundary(dag, [node], order[:place]) for place, node in enumerate(order)}
    return {node: tuple(sorted(dag.predecessors(node), key=order.index)) for node in order}


def posterior_of(seen: Observations, graph: FairnessGraph, draws: int, seed: int) -> Posterior:
    stream = [seed, *seen.node.encode()]
    levels = len(seen.levels[seen.node])
    if not levels:
        return LinearPosterior(seen, draws, stream)
    if not 0 < math.prod(seen.shape(seen.parents)) * levels <= _MOST_FITTED_CELLS:
        return LogisticPosterior(seen, draws, stream)
    filled = _is_well_filled(seen, graph.sensitive)
    # In a sparse outcome table, comparisons of like with like would rest on the prior of its empty rows.
    if seen.node == graph.outcome and len(seen.parents) > 1 and levels > 1 and not filled:
        return LogisticPosterior(seen, draws, stream)
    return TablePosterior(seen, filled, stream)


def _is_well_filled(seen: Observations, sensitive: str) -> bool:
    """Whether nearly everyone is in a row with enough people, and would be in most other groups too."""
    people = seen.table().sum(axis=-1)
    filled = (people >= _FILLED_ROW).astype(float)
    if sensitive in seen.parents:
        axis = seen.parents.index(sensitive)
        groups = people.sum(axis=tuple(np.delete(np.arange(people.ndim), axis)), keepdims=True)
        # The two largest groups are the least that a comparison needs; smaller ones count by their size.
        compared = np.minimum(groups, np.sort(groups.ravel())[-2:][0])
        filled = np.minimum(filled, (filled * compared).sum(axis=axis, keepdims=True) / compared.sum())
    return bool((people * filled).sum() >= _FILLED_SHARE * people.sum())
