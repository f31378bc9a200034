"""Kernels joined into a Bayesian network, which knows nothing of roles."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import TypeAlias

import networkx as nx
import numpy as np

from causalfair.data.columns import Floats
from causalfair.generative.kernels import DiscreteKernel, Kernel, Kernels, TableKernel, refuse_large_table
from causalfair.graph.edges import DAG
from causalfair.stats.arrays import Array

Values: TypeAlias = dict[str, Array]

_CHUNK_ROWS = 1 << 14  # Small enough to stay in the processor's cache.
_SMALL_TABLE = 1 << 16


class Network(Mapping[str, Kernel]):
    """Each node's kernel, parents before children."""

    def __init__(self, kernels: Mapping[str, Kernel]) -> None:
        self.dag: DAG = nx.DiGraph()
        self.dag.add_nodes_from(kernels)
        self.dag.add_edges_from((parent, node) for node in kernels for parent in kernels[node].parents)
        self._kernels = {node: kernels[node] for node in nx.lexicographical_topological_sort(self.dag)}

    def __getitem__(self, node: str) -> Kernel:
        return self._kernels[node]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __len__(self) -> int:
        return len(self._kernels)

    def with_kernels(self, changes: Mapping[str, Kernel]) -> "Network":
        return Network({**self, **changes})

    def pruned(self) -> "Network":
        return Network({node: kernel.pruned() for node, kernel in self.items()})

    def ancestral(self, nodes: Iterable[str]) -> "Network":
        """These nodes and their ancestors: all that their distribution depends on."""
        needed = with_ancestors(self, nodes)
        return self if len(needed) == len(self) else Network(needed)

    def boundary(
        self, targets: Collection[str], candidates: Collection[str], given: Collection[str] = ()
    ) -> tuple[str, ...]:
        return boundary(self.dag, targets, candidates, given)

    def shape(self, nodes: Iterable[str]) -> tuple[int, ...]:
        """How many levels each node has; 0 for a continuous one."""
        return tuple(len(self[node].levels) for node in nodes)

    def cells(self, nodes: Sequence[str]) -> Values:
        """Every combination of the levels of discrete nodes, in the order of their flattened table."""
        codes = np.indices(self.shape(nodes), np.int32)
        return {node: column.ravel() for node, column in zip(nodes, codes, strict=True)}

    def table(self, node: str) -> Floats:
        """The probability table of a discrete node with discrete parents."""
        kernel = self[node]
        assert isinstance(kernel, DiscreteKernel)
        shape = self.shape(kernel.parents)
        refuse_large_table(node, math.prod(shape) * len(kernel.levels))
        return kernel.tabulate(shape)

    @cached_property
    def _samplers(self) -> dict[str, Kernel]:
        """The kernels, as tables where those are small, since a look-up is quickest."""
        small = [n for n in self if 0 < math.prod(self.shape([*self[n].parents, n])) <= _SMALL_TABLE]
        return self._kernels | {n: TableKernel(self[n].parents, self[n].levels, self.table(n)) for n in small}

    def run(self, noise: Callable[[str], Floats], fixed: Mapping[str, Array] | None = None) -> Values:
        """Every node's values from its uniform noise, but for the nodes that are held fixed."""
        return propagate(self._samplers, noise, fixed)

    def sample(self, rows: int, seed: int, nodes: Iterable[str]) -> Values:
        """Random rows. A node's noise depends on the seed and its name alone, so models can share it."""
        streams = {node: np.random.default_rng([seed, *node.encode()]) for node in self}
        columns = {node: np.empty(rows, _storage(len(self[node].levels))) for node in nodes}

        def noise(size: int, node: str) -> Floats:
            return streams[node].random(size)

        for start in range(0, rows, _CHUNK_ROWS):
            size = min(_CHUNK_ROWS, rows - start)
            values = self.run(partial(noise, size))
            for node, column in columns.items():
                column[start : start + size] = values[node]
        return columns


def with_ancestors(kernels: Kernels, nodes: Iterable[str]) -> dict[str, Kernel]:
    needed = set(nodes)
    for node in reversed(list(kernels)):
        if node in needed:
            needed.update(kernels[node].parents)
    return {node: kernel for node, kernel in kernels.items() if node in needed}


def propagate(
    kernels: Kernels, noise: Callable[[str], Floats], fixed: Mapping[str, Array] | None = None
) -> Values:
    values = dict(fixed or {})
    for node, kernel in kernels.items():
        if node not in values:
            values[node] = kernel.draw(kernel.inputs(values), noise(node))
    return values


def boundary(
    dag: DAG, targets: Collection[str], candidates: Collection[str], given: Collection[str] = ()
) -> tuple[str, ...]:
    """The fewest candidates that, with ``given``, d-separate the targets from the other candidates."""
    relevant = nx.bfs_layers(dag.reverse(copy=False), [*targets, *candidates, *given])
    moral = nx.moral_graph(dag.subgraph(chain.from_iterable(relevant)))
    unobserved = moral.subgraph(set(moral) - {*candidates, *given})
    reached = set().union(*(nx.node_connected_component(unobserved, target) for target in targets))
    touched = nx.node_boundary(moral, reached)
    return tuple(node for node in candidates if node in touched)


def _storage(levels: int) -> "np.dtype[np.generic]":
    return np.min_scalar_type(-levels - 1) if levels else np.dtype(float)
