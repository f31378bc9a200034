"""Exact distributions of nodes that, with their ancestors, are all discrete or all linear-Gaussian."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalfair.data.columns import Floats
from causalfair.errors import listing
from causalfair.generative.kernels import (
    MAX_MODEL_CELLS,
    GaussianKernel,
    Kernel,
    TableKernel,
    Term,
    refuse_large_table,
)
from causalfair.generative.network import Network
from causalfair.limits import refuse_past
from causalfair.stats.arrays import divide


def is_discrete(network: Network, nodes: Iterable[str]) -> bool:
    return all(kernel.levels for kernel in network.ancestral(nodes).values())


def is_gaussian(network: Network, nodes: Iterable[str]) -> bool:
    return all(isinstance(kernel, GaussianKernel) for kernel in network.ancestral(nodes).values())


def is_exact(network: Network, nodes: Collection[str]) -> bool:
    return is_discrete(network, nodes) or is_gaussian(network, nodes)


def marginal(network: Network, nodes: Sequence[str]) -> Floats:
    """The joint probabilities, one axis a node, by eliminating the other variables one after another."""
    plan = elimination(network, nodes)
    return plan({node: network.table(node) for node in plan.nodes})


@dataclass(frozen=True)
class Elimination:
    """A way from the tables of ``nodes`` to a joint table, which holds ``cells`` numbers at its largest."""

    nodes: tuple[str, ...]
    equation: str
    path: Any
    cells: int

    def __call__(self, tables: Mapping[str, Floats]) -> Floats:
        """The tables may share leading axes, as a batch of posterior draws does."""
        import opt_einsum

        operands = [tables[node] for node in self.nodes]
        return np.asarray(opt_einsum.contract(self.equation, *operands, optimize=self.path))


def elimination(network: Network, kept: Sequence[str]) -> Elimination:
    import opt_einsum

    needed = network.ancestral(kept)
    families = [(*kernel.parents, node) for node, kernel in needed.items()]
    shapes = [needed.shape(family) for family in families]
    for node, shape in zip(needed, shapes, strict=True):
        refuse_large_table(node, math.prod(shape))
    symbols = {node: opt_einsum.get_symbol(place) for place, node in enumerate(needed)}
    *inputs, output = ("..." + "".join(symbols[node] for node in nodes) for nodes in (*families, kept))
    equation = f"{','.join(inputs)}->{output}"
    path, plan = opt_einsum.contract_path(equation, *shapes, shapes=True, optimize="greedy")
    cells = max(int(plan.largest_intermediate), *map(math.prod, shapes))
    what = f"cells on the way to the joint table of {listing(kept)}"
    refuse_past(MAX_MODEL_CELLS, cells, what, "Ask about fewer nodes, or give them fewer levels.")
    return Elimination(tuple(needed), equation, path, cells)


def loadings(network: Network, nodes: Sequence[str]) -> tuple[Floats, Floats]:
    """The means of linear-Gaussian nodes, and ``(node, source)`` weights on independent standard normals."""
    needed = network.ancestral(nodes)
    means: dict[str, float] = {}
    weights: dict[str, Floats] = {}
    for (node, kernel), own in zip(needed.items(), np.eye(len(needed)), strict=True):
        assert isinstance(kernel, GaussianKernel)
        slopes = [(kernel.parents[term.places[0]], term.weights[0]) for term in kernel.terms]
        means[node] = kernel.intercept[0] + sum(slope * means[parent] for parent, slope in slopes)
        weights[node] = kernel.sd * own + sum(slope * weights[parent] for parent, slope in slopes)
    return np.array([means[node] for node in nodes]), np.array([weights[node] for node in nodes])


def regression(network: Network, node: str, parents: Sequence[str]) -> tuple[float, Floats, float]:
    """The intercept, slopes and residual standard deviation of one linear-Gaussian node on others."""
    means, weights = loadings(network, [*parents, node])
    scales = np.linalg.norm(weights, axis=1)
    slopes = divide(np.linalg.lstsq(divide(weights[:-1].T, scales[:-1]), weights[-1])[0], scales[:-1])
    sd = float(np.linalg.norm(weights[-1] - slopes @ weights[:-1]))
    return float(means[-1] - slopes @ means[:-1]), slopes, sd if sd > 1e-12 * scales[-1] else 0.0


def gaussian_kernel(parents: Sequence[str], intercept: float, slopes: Floats, sd: float) -> GaussianKernel:
    terms = tuple(Term((place,), np.array([slope])) for place, slope in enumerate(slopes))
    return GaussianKernel(tuple(parents), (), np.array([intercept]), terms, sd)


def conditional_table(joint: Floats) -> Floats:
    """The last axis given the others; its own margin where those cannot occur."""
    overall = joint.reshape(-1, joint.shape[-1]).sum(axis=0)
    return np.asarray(divide(joint, joint.sum(axis=-1, keepdims=True), overall / overall.sum()))


def conditional(network: Network, node: str, candidates: Sequence[str]) -> Kernel:
    """A node's distribution given some others, as a kernel on those of them that matter."""
    parents = network.boundary([node], candidates)
    if set(parents) == set(network[node].parents):
        return network[node]
    if levels := network[node].levels:
        refuse_large_table(node, math.prod(network.shape([*parents, node])))
        return TableKernel(parents, levels, conditional_table(marginal(network, [*parents, node])))
    return gaussian_kernel(parents, *regression(network, node, parents))


def factorised(network: Network, order: Sequence[str], given: Sequence[str] = ()) -> dict[str, Kernel]:
    """Kernels for the joint distribution of these nodes given others, each node on those before it."""
    return {node: conditional(network, node, [*given, *order[:place]]) for place, node in enumerate(order)}
