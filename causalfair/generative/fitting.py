"""From data to a posterior for each node, and from those to indices, predictive checks and exports."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np

from causalfair.data.codes import with_codes_as_categories
from causalfair.data.columns import Categorical, Column, Continuous, Floats, any_unknown
from causalfair.data.dataset import Dataset, encode
from causalfair.data.table import cross_tabulate
from causalfair.display.progress import progress
from causalfair.errors import DataError, GraphError, LimitError, listing
from causalfair.generative import exact
from causalfair.generative.kernels import DiscreteKernel, Levels
from causalfair.generative.network import Network, boundary
from causalfair.generative.posteriors import Posterior, TablePosterior, levels_of, posterior_of
from causalfair.generative.results import PredictiveCheck
from causalfair.generative.roles import is_binary, pooled_sides, set_apart, to_columns, without_sides
from causalfair.generative.simulated import Batch
from causalfair.generative.truth import indices_in_batch, table_indices
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import MAX_TABLE_CELLS, refuse_past
from causalfair.stats.arrays import divide
from causalfair.stats.arviz_bridge import as_chains, to_arviz
from causalfair.stats.estimate import Estimate
from causalfair.stats.gaps import cv_score, unexplained_gap
from causalfair.stats.information import mutual_information

_CELLS_IN_A_BATCH = 1 << 20
_CELLS_IN_ALL = 1 << 25
_SLOW_DRAWS = 400  # Where each draw needs work of its own.


_LEAST_EXPORTED_DRAWS = 100
_MOST_ROWS = 50_000
_MOST_NODES_FOR_ALL_PAIRS = 10


def read(data: Any, graph: FairnessGraph, counts: str | None, seed: int) -> Dataset:
    """The rows with no levels of S or Y pooled, so that samples hold the data's own labels."""
    if not isinstance(graph, FairnessGraph):
        raise GraphError(f"Expected a FairnessGraph after the data; got a {type(graph).__name__}.")
    by_value = [
        *(graph.sensitive_columns if graph.protected else ()),
        *[graph.outcome] * bool(graph.favorable),
    ]
    unpooled = without_sides(graph).replace(
        categorical=[*graph.categorical, *(name for name in by_value if name not in graph.bins)]
    )
    listed = (*graph.protected, *graph.unprotected, *graph.favorable, *graph.unfavorable)
    dataset = encode(data, unpooled, counts, seed=seed, listed=listed).independent("GenerativeModel.fit")
    return with_codes_as_categories(dataset)[0]


def with_numbers(dataset: Dataset, nodes: Collection[str]) -> Dataset:
    """The rows in which none of these nodes lacks a number. A missing category is a level of its own."""
    numbers = [column for column in dataset.select(nodes) if isinstance(column, Continuous)]
    lacking = any_unknown(numbers, len(dataset.weights))
    if lacking.all():
        raise DataError(f"No row holds all of {listing(nodes)}. Fill the gaps, or give those columns bins=.")
    return dataset.take(~lacking) if lacking.any() else dataset


def fit_nodes(dataset: Dataset, graph: FairnessGraph, draws: int, seed: int) -> dict[str, Posterior]:
    """Every node and its parents are observed, so the nodes' posteriors are independent."""
    levels = {node: levels_of(column) for node, column in dataset.columns.items()}
    return {
        node: posterior_of(
            with_numbers(dataset, (*parents, node)), node, parents, draws, [seed, *node.encode()]
        )
        for node, parents in _parents(graph, levels).items()
    }


def _parents(graph: FairnessGraph, levels: Mapping[str, Levels]) -> dict[str, tuple[str, ...]]:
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
    """Draw ``i`` of every index is that of posterior model ``i``. ``values`` are those of the mean model."""
    pair = (graph.sensitive, graph.outcome)
    nodes = [*network.boundary(pair, graph.explainable), *pair]
    if exact.is_discrete(network, nodes):
        with suppress(LimitError):
            return _by_elimination(graph, network, posteriors, nodes, draws)
    # The draws share one short simulation, so its error at the mean model is taken off them all.
    batch, slow = Batch((seed,), rows=512, particles=32), min(draws, _SLOW_DRAWS)
    rough, networks = indices_in_batch(graph, network, batch), posterior_networks(posteriors, slow)
    found = [indices_in_batch(graph, drawn, batch) for drawn in progress(networks, "posterior", slow)]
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

    indices, found = table_indices(graph, network), []
    cells = network.cells(nodes[:-2])
    for batch in progress(zip(*map(tables, plan.nodes), strict=True), "posterior", -(-draws // size)):
        joint = plan(dict(zip(plan.nodes, batch, strict=True)))
        strata = set_apart(joint.reshape(len(joint), -1, *joint.shape[-2:]), network, cells)
        table = pooled_sides(graph, network, strata, nodes[-2:])
        found.append([index(table) for index in indices.values()])
    return dict(zip(indices, np.concatenate(found, axis=1), strict=True))


def labelled_draws(posteriors: Mapping[str, Posterior], indices: Mapping[str, Estimate], draws: int) -> Any:
    """The parameters and these indices for ArviZ, with as many draws as fit and as all of them have."""
    axes = {node: posterior.axes for node, posterior in posteriors.items()}
    cells = {node: math.prod(map(len, axes[node].values())) for node in axes}
    refuse_past(
        MAX_TABLE_CELLS // _LEAST_EXPORTED_DRAWS,
        sum(cells.values()),
        f"parameters, most of {max(cells, key=cells.__getitem__)!r},",
        "Declare edges that give the node fewer parents.",
    )
    samples = {name: index.draws for name, index in indices.items()}
    draws = min(draws, MAX_TABLE_CELLS // sum(cells.values()), *map(len, samples.values()))
    samples |= {node: next(one.batches(draws, draws)) for node, one in posteriors.items()}
    return to_arviz(
        {name: as_chains(values[:draws]) for name, values in samples.items()},
        dims={node: list(named) for node, named in axes.items()},
        coords={axis: labels for named in axes.values() for axis, labels in named.items()},
    )


def predictive_check(
    graph: FairnessGraph, network: Network, drawn: Iterable[Network], dataset: Dataset, seed: int
) -> PredictiveCheck:
    rng, rows = np.random.default_rng(seed), min(dataset.rows_used, _MOST_ROWS)
    people = rng.choice(dataset.rows_used, rows, replace=False)
    chosen = dataset.take(np.searchsorted(dataset.weights.cumsum(), people, side="right"))
    names, observed, one_sided = zip(*_statistics(graph, network, chosen.columns), strict=True)
    samples = (
        to_columns(one, one.sample(rows, int(rng.integers(2**63)), one))
        for one in progress(drawn, "replicates")
    )
    replicated = [[value for _, value, _ in _statistics(graph, network, sample)] for sample in samples]
    return PredictiveCheck(names, np.array(observed), np.array(replicated), rows, one_sided)


def _statistics(
    graph: FairnessGraph, network: Network, columns: Mapping[str, Column]
) -> Iterator[tuple[str, float, bool]]:
    """Each statistic's name and value, and whether it is information, which is checked on one side."""
    pair = (graph.sensitive, graph.outcome)
    discrete = {node: one for node, one in columns.items() if isinstance(one, Categorical)}
    numbers = {
        node: _standardised(one.values) for node, one in columns.items() if isinstance(one, Continuous)
    }

    def table(first: str, second: str, given: Iterable[str] = ()) -> Floats:
        strata = [discrete[node] for node in given]
        return cross_tabulate(
            discrete[first], discrete[second], strata, np.ones(len(discrete[first].codes))
        ).counts

    if is_binary(graph):
        yield "cv_score", cv_score(pooled_sides(graph, network, table(*pair), pair)), False
    if graph.explainable and all(network.shape([*pair, *graph.explainable])):
        strata = pooled_sides(graph, network, table(*pair, graph.explainable), pair)
        yield "conditional_mutual_information", mutual_information(strata), True
        if is_binary(graph):
            yield "unexplained_gap", unexplained_gap(strata), False
    for nodes in combinations(network, 2):
        if len(network) > _MOST_NODES_FOR_ALL_PAIRS and not set(nodes) & set(pair):
            continue
        first, second = sorted(nodes, key=numbers.__contains__)
        if second in discrete:
            yield f"information between {first} and {second}", mutual_information(table(first, second)), True
            continue
        spread = _standardised(numbers[second] ** 2)
        for what, target in ((second, numbers[second]), (f"the spread of {second}", spread)):
            if first in discrete:
                sums, sizes = np.bincount(discrete[first].codes, target), np.bincount(discrete[first].codes)
                yield f"share of {what} due to {first}", divide(sums**2, sizes).sum() / len(target), False
            else:
                yield f"correlation of {what} with {first}", float(np.mean(numbers[first] * target)), False
    for node in filter(numbers.__contains__, network):
        yield f"skewness of {node}", float(np.mean(numbers[node] ** 3)), False


def _standardised(values: Floats) -> Floats:
    return np.asarray(divide(values - values.mean(), values.std()))
