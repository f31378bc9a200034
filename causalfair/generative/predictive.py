"""Posterior predictive checks: statistics of the data beside those of simulated data sets."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from causalfair.data.columns import Categorical, Codes, Column, Continuous, Floats
from causalfair.data.table import cross_tabulate
from causalfair.display.progress import progress
from causalfair.generative.kernels import Kernels
from causalfair.generative.network import Network, Values
from causalfair.generative.results import PredictiveCheck
from causalfair.generative.roles import is_binary, pooled_sides, to_columns
from causalfair.graph.declaration import FairnessGraph
from causalfair.stats.arrays import divide
from causalfair.stats.gaps import cv_score, unexplained_gap
from causalfair.stats.information import mutual_information

_MOST_ROWS = 50_000
_MOST_NODES_FOR_ALL_PAIRS = 10


def predictive_check(
    graph: FairnessGraph, network: Network, drawn: Iterable[Kernels], values: Values, people: Codes, seed: int
) -> PredictiveCheck:
    rng, rows = np.random.default_rng(seed), min(int(people.sum()), _MOST_ROWS)
    chosen = np.searchsorted(people.cumsum(), rng.choice(people.sum(), rows, replace=False), side="right")

    def statistics(values: Values) -> Any:
        return zip(*_statistics(graph, network, to_columns(network, values)), strict=True)

    nodes = [node for node in network if node in values]
    names, observed, one_sided = statistics({node: values[node][chosen] for node in nodes})
    samples = (
        Network(one).sample(rows, int(rng.integers(2**63)), nodes) for one in progress(drawn, "replicates")
    )
    return PredictiveCheck(
        names, np.array(observed), np.array([[*statistics(one)][1] for one in samples]), rows, one_sided
    )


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
    for nodes in combinations(columns, 2):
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
