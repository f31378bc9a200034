"""From a posterior to draws of the indices and effects, and to predictive checks."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from causalfair.data.columns import Categorical, Codes, Column, Continuous, Floats
from causalfair.data.table import cross_tabulate
from causalfair.display.progress import progress
from causalfair.errors import LimitError
from causalfair.generative import exact
from causalfair.generative.effects import COPIES, PathEffect
from causalfair.generative.fitting.posteriors import Dirichlet, Posterior
from causalfair.generative.integration import Kernels
from causalfair.generative.kernels import DiscreteKernel
from causalfair.generative.network import Network, Values
from causalfair.generative.results import PredictiveCheck
from causalfair.generative.roles import is_binary, pooled_sides, set_apart, sides, to_columns
from causalfair.generative.simulated import Batch, Reweighted
from causalfair.generative.truth import (
    INFORMATION_KINDS,
    information_in_batch,
    simulated_strata,
    table_indices,
    true_effect,
    true_information,
    true_table_indices,
)
from causalfair.graph.declaration import FairnessGraph
from causalfair.stats.arrays import divide
from causalfair.stats.gaps import cv_score, unexplained_gap
from causalfair.stats.information import mutual_information

Found: TypeAlias = tuple[float, Floats]  # A figure of the mean model, and of each posterior one.

_CELLS_IN_A_BATCH = 1 << 20
_CELLS_IN_ALL = 1 << 25
_SLOW_DRAWS = 400  # Where each draw needs work of its own.
_PEOPLE_A_PARAMETER = 8  # From here, posterior models are near enough to reweight one simulation.
_PEOPLE_FOR_A_SHORT_SIMULATION = 20_000  # Up to here, its error is small beside the posterior's spread.
_MOST_ROWS = 50_000
_MOST_NODES_FOR_ALL_PAIRS = 10


def kernel_draws(posteriors: Mapping[str, Posterior], draws: int) -> Iterator[Kernels]:
    for drawn in zip(*(posterior.batches(draws, 1) for posterior in posteriors.values()), strict=True):
        yield {
            node: posteriors[node].form.kernel(one[0]) for node, one in zip(posteriors, drawn, strict=True)
        }


@dataclass(frozen=True, eq=False)
class Draws:
    """Draw ``i`` of every figure is that of posterior model ``i``.

    Simulated draws share one short simulation, so its error at the mean model is taken off them all.
    """

    graph: FairnessGraph
    network: Network
    posteriors: Mapping[str, Posterior]
    draws: int
    people: int
    seed: int

    @property
    def _pair(self) -> tuple[str, str]:
        return self.graph.sensitive, self.graph.outcome

    def _slow(self) -> Iterable[Kernels]:
        size = min(self.draws, _SLOW_DRAWS)
        return progress(kernel_draws(self.posteriors, size), "posterior", size)

    def _joints(self, network: Network, nodes: Sequence[str], draws: int) -> Iterator[Floats]:
        """Batches of the exact joint table of these nodes, in the fitted network or a twin of it."""
        plan = exact.elimination(network, nodes)
        size = max(_CELLS_IN_A_BATCH // plan.cells, 1)

        def tables(node: str) -> Iterator[Floats]:
            if node in COPIES:
                yield from (network.table(node) for _ in range(0, draws, size))
                return
            form, shape = self.posteriors[node].form, network.shape(network[node].parents)
            for batch in self.posteriors[node].batches(draws, size):
                if isinstance(form, Dirichlet):
                    yield batch
                else:
                    kernels = map(form.kernel, batch)
                    yield np.stack(
                        [one.tabulate(shape) for one in kernels if isinstance(one, DiscreteKernel)]
                    )

        for batch in progress(zip(*map(tables, plan.nodes), strict=True), "posterior", -(-draws // size)):
            yield plan(dict(zip(plan.nodes, batch, strict=True)))

    @cached_property
    def _given(self) -> tuple[str, ...]:
        return self.network.boundary(self._pair, self.graph.explainable)

    @cached_property
    def _exact_draws(self) -> int:
        """How many draws can be had by elimination; 0 if none."""
        if exact.is_discrete(self.network, nodes := [*self._given, *self._pair]):
            with suppress(LimitError):
                return min(
                    self.draws,
                    max(_CELLS_IN_ALL // exact.elimination(self.network, nodes).cells, _SLOW_DRAWS),
                )
        return 0

    @cached_property
    def of_table(self) -> dict[str, Found]:
        """The indices of the table of S and Y in the strata of X(E)."""
        graph, network, pair, given = self.graph, self.network, self._pair, self._given
        if not (indices := table_indices(graph, network)):
            return {}

        def measure(table: Floats) -> Floats:
            return np.array([index(table) for index in indices.values()])

        def simulated(network: Network, batch: Batch) -> Floats:
            return measure(simulated_strata(graph, network, pair, given, batch, True))

        if self._exact_draws or self.people > _PEOPLE_FOR_A_SHORT_SIMULATION:
            values = np.array([*true_table_indices(graph, network, self.seed).values()])
        else:
            values = simulated(network, Batch((self.seed,), rows=2048, particles=16))
        if self._exact_draws:
            joints, cells = self._joints(network, [*given, *pair], self._exact_draws), network.cells(given)
            strata = (set_apart(one.reshape(len(one), -1, *one.shape[-2:]), network, cells) for one in joints)
            found = np.hstack([measure(pooled_sides(graph, network, one, pair)) for one in strata])
            return dict(zip(indices, zip(values, found, strict=True), strict=True))
        needed, short = network.ancestral([*given, *pair]), Batch((self.seed,), rows=256, particles=8)
        parameters = sum(self.posteriors[node].point.size for node in needed)
        near = self.people >= _PEOPLE_A_PARAMETER * parameters
        if near and not needed.dag.out_degree(graph.outcome):
            side = sides(graph, network, pair[0])
            compared = np.ones(network.shape(pair)[0], dtype=bool) if side is None else side >= 0
            shared = Reweighted(needed, pair, given, short, compared)
            tables = np.stack([shared.strata(one) for one in (needed, *self._slow())])
            found = measure(pooled_sides(graph, network, tables, pair))
        else:
            found = np.transpose([simulated(Network(one), short) for one in (needed, *self._slow())])
        with np.errstate(invalid="ignore"):
            found = found[:, 1:] - found[:, :1] + values[:, None]
        return dict(zip(indices, zip(values, found, strict=True), strict=True))

    @cached_property
    def of_information(self) -> dict[str, Found]:
        """The information indices of a continuous S or Y."""
        graph, batch, found = self.graph, Batch((self.seed,), rows=256, particles=16), {}
        for name in (name for name in INFORMATION_KINDS if name not in self.of_table):
            claim = graph.independence(INFORMATION_KINDS[name])
            value = true_information(graph, self.network, claim, self.seed)
            rough, *each = (
                information_in_batch(graph, Network(one), claim, batch)
                for one in (self.network, *self._slow())
            )
            with np.errstate(invalid="ignore"):
                found[name] = float(value), np.array(each) - rough + value
        return found

    def of_effect(self, effect: PathEffect) -> Found:
        value, twins = float(true_effect(effect, self.network, self.seed)), effect.twins(self.network)
        if twins is not None:
            with suppress(LimitError):
                draws = self._exact_draws or min(self.draws, _SLOW_DRAWS)
                actual, moved = (np.concatenate([*self._joints(one, self._pair, draws)]) for one in twins)
                return value, effect.of_tables(actual, moved)
        nodes = list(self.network.ancestral(self._pair))
        # Discrete nodes flip one person at a time, so a narrow posterior needs more of them.
        noise = Batch((self.seed,)).noise(
            [*nodes, *COPIES], 2 ** min(max(round(math.log2(self.people) / 2) + 6, 11), 16)
        )
        rough, *each = (effect.simulated(one, nodes, noise) for one in (self.network, *self._slow()))
        return value, np.array(each) - rough + value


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
