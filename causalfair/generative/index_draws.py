"""Posterior draws of a fitted model's indices."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from causalfair.data.columns import Floats
from causalfair.display.progress import progress
from causalfair.errors import LimitError
from causalfair.generative import exact
from causalfair.generative.blanks import blank_cells, set_apart
from causalfair.generative.kernels import DiscreteKernel
from causalfair.generative.network import Network
from causalfair.generative.posteriors import Posterior, TablePosterior
from causalfair.generative.roles import pooled_sides
from causalfair.generative.simulated import Batch
from causalfair.generative.truth import (
    INFORMATION_KINDS,
    defined_indices,
    information_in_batch,
    true_indices,
)
from causalfair.graph.declaration import FairnessGraph

_CELLS_IN_A_BATCH = 1 << 20
_CELLS_IN_ALL = 1 << 25
_SLOW_DRAWS = 400  # Where each draw needs work of its own.


def posterior_networks(posteriors: Mapping[str, Posterior], draws: int) -> Iterator[Network]:
    for drawn in zip(*(posterior.batches(draws, 1) for posterior in posteriors.values()), strict=True):
        yield Network(
            {node: posteriors[node].kernel(one[0]) for node, one in zip(posteriors, drawn, strict=True)}
        )


def index_draws(
    graph: FairnessGraph,
    network: Network,
    posteriors: Mapping[str, Posterior],
    values: Mapping[str, float],
    draws: int,
    seed: int,
) -> dict[str, Floats]:
    """``values`` are the indices of ``network``, the model at the posterior mean."""
    pair = (graph.sensitive, graph.outcome)
    given = network.boundary(pair, graph.explainable)
    nodes = [*given, *pair]
    if exact.is_discrete(network, nodes):
        with suppress(LimitError):
            return _by_elimination(graph, network, posteriors, nodes, draws)
    batch = Batch((seed,), rows=512, particles=32)

    def measure(drawn: Network) -> Mapping[str, Any]:
        if all(network.shape(pair)):
            table = pooled_sides(graph, drawn, batch.strata(drawn, pair, given, apart=True), pair)
            return {name: index(table) for name, index in defined_indices(graph).items()}
        if exact.is_gaussian(network, nodes):
            return true_indices(graph, drawn, seed)
        return {
            name: information_in_batch(graph, drawn, graph.independence(kind), batch)
            for name, kind in INFORMATION_KINDS.items()
        }

    # The draws share one short simulation, so the error that it gives the mean model is theirs too.
    rough, slow = measure(network), min(draws, _SLOW_DRAWS)
    found = [measure(drawn) for drawn in progress(posterior_networks(posteriors, slow), "posterior", slow)]
    with np.errstate(invalid="ignore"):
        return {name: np.array([one[name] for one in found]) - rough[name] + values[name] for name in values}


def _by_elimination(
    graph: FairnessGraph, network: Network, posteriors: Mapping[str, Posterior], nodes: list[str], draws: int
) -> dict[str, Floats]:
    plan = exact.elimination(network, nodes)
    draws = min(draws, max(_CELLS_IN_ALL // plan.cells, _SLOW_DRAWS))
    size = max(_CELLS_IN_A_BATCH // plan.cells, 1)

    def tables(node: str) -> Iterator[Floats]:
        posterior, shape = posteriors[node], network.shape(network[node].parents)
        for batch in posterior.batches(draws, size):
            if isinstance(posterior, TablePosterior):
                yield batch
            else:
                kernels = map(posterior.kernel, batch)
                yield np.stack([one.tabulate(shape) for one in kernels if isinstance(one, DiscreteKernel)])

    indices, found = defined_indices(graph), []
    for batch in progress(zip(*map(tables, plan.nodes), strict=True), "posterior", -(-draws // size)):
        joint = plan(dict(zip(plan.nodes, batch, strict=True)))
        strata = set_apart(joint.reshape(len(joint), -1, *joint.shape[-2:]), blank_cells(network, nodes[:-2]))
        table = pooled_sides(graph, network, strata, nodes[-2:])
        found.append([index(table) for index in indices.values()])
    return dict(zip(indices, np.concatenate(found, axis=1), strict=True))
