"""A fair mechanism for Y where none has a closed form: the best regression, fitted to a large simulation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from causalfair.data.columns import Floats
from causalfair.errors import CausalFairError
from causalfair.generative.design import Design, logistic_mode
from causalfair.generative.kernels import (
    DiscreteKernel,
    GaussianKernel,
    Kernel,
    LinearKernel,
    Term,
    with_baseline,
)
from causalfair.generative.network import Network, Values
from causalfair.generative.simulated import Batch
from causalfair.graph.kinds import Independence
from causalfair.stats.arrays import Array

_ROWS = 1 << 17
_MOST_CROSSED_CELLS = 64
_RIDGE = 1e-7  # Keeps the weights finite when the outcome is certain.


def fair_regression(
    network: Network,
    claim: Independence,
    features: Sequence[str],
    strata: Sequence[str],
    proxies: Sequence[str],
    seed: int,
) -> tuple[Kernel, str]:
    """Y on the strata and the proxies, in such a way that it is independent of S given ``claim.given``."""
    sensitive, (outcome,) = claim.first, claim.others
    cases = Batch((seed,), _ROWS).cases(network)
    cells = (*strata, sensitive)
    free = [node for node in proxies if not network.boundary([sensitive], [node], claim.given)]
    if (
        len(free) < len(proxies)
        and 0 < math.prod(network.shape([*cells, outcome])) <= 4 * _MOST_CROSSED_CELLS
    ):
        design = _design(network, outcome, [cells, *_blocks(network, proxies)], cases)
        cell = np.ravel_multi_index([cases[node] for node in cells], network.shape(cells))
        weights = _equal_rates(
            design.matrix, _targets(network, outcome, cases), cell, network.shape(cells)[-1]
        )
        return design.kernel(design.natural(weights)), "logistic regression held to equal rates"

    upstream = network.ancestral([sensitive, *claim.given])
    observed = {sensitive, *features}
    residual = {
        node: kernel
        for node in proxies
        if isinstance(kernel := network[node], GaussianKernel)
        and node not in (*free, *upstream)
        and observed.issuperset(kernel.parents)
    }
    # A Gaussian node's own noise is independent of S and the strata, although the node itself is not.
    noise = {
        node: cases[node] - kernel.predictor(_inputs(kernel, cases))[..., 0]
        for node, kernel in residual.items()
    }
    design = _design(network, outcome, _blocks(network, [*strata, *free, *residual]), cases | noise)
    kernel = _best_kernel(design, _targets(network, outcome, cases))
    for node, source in residual.items():
        kernel = _on_noise(kernel, node, source)
    family = "logistic" if design.levels else "linear"
    return kernel, f"{family} regression on what is independent of S" if proxies else f"{family} regression"


def _inputs(kernel: Kernel, cases: Values) -> list[Array]:
    return [cases[parent] for parent in kernel.parents]


def _blocks(network: Network, nodes: Sequence[str]) -> list[tuple[str, ...]]:
    """Discrete nodes are crossed with each other while they make few cells."""
    discrete = tuple(node for node in nodes if network[node].levels)
    if discrete and math.prod(network.shape(discrete)) <= _MOST_CROSSED_CELLS:
        return [discrete, *((node,) for node in nodes if node not in discrete)]
    return [(node,) for node in nodes]


def _design(
    network: Network, outcome: str, blocks: Sequence[tuple[str, ...]], cases: Mapping[str, Array]
) -> Design:
    return Design(
        outcome, blocks, {node: kernel.levels for node, kernel in network.items()}, cases, np.ones(_ROWS)
    )


def _targets(network: Network, outcome: str, cases: Values) -> Floats:
    """Each case's outcome or, where nothing else reveals it, its chances, which carry less noise."""
    kernel = network[outcome]
    if not isinstance(kernel, DiscreteKernel):
        return np.asarray(cases[outcome][:, None])
    if nx.descendants(network.dag, outcome):
        return np.asarray(np.eye(len(kernel.levels))[cases[outcome]])
    return np.broadcast_to(kernel.probabilities(_inputs(kernel, cases)), (_ROWS, len(kernel.levels)))


def _mode(matrix: Floats, chances: Floats) -> tuple[Floats, Floats]:
    return logistic_mode(matrix, chances / len(matrix), np.full(matrix.shape[1], _RIDGE))


def _best_kernel(design: Design, targets: Floats) -> Kernel:
    if design.levels:
        return design.kernel(design.natural(_mode(design.matrix, targets)[0]))
    weights = np.asarray(np.linalg.lstsq(design.matrix, targets)[0], dtype=float)
    return design.kernel(design.natural(weights), float(np.std(targets - design.matrix @ weights)))


def _on_noise(kernel: Kernel, node: str, source: GaussianKernel) -> Kernel:
    """A kernel that was fitted to a node's noise, rewritten to read the node and its parents."""
    assert isinstance(kernel, LinearKernel)
    slope = next(term.weights for term in kernel.terms if term.places == (kernel.parents.index(node),))
    parents = tuple(dict.fromkeys([*kernel.parents, *source.parents]))
    terms = [
        Term(tuple(parents.index(source.parents[place]) for place in term.places), -term.weights * slope)
        for term in source.terms
    ]
    intercept = kernel.intercept - source.intercept * slope
    return replace(kernel, parents=parents, intercept=intercept, terms=(*kernel.terms, *terms))


def _equal_rates(matrix: Floats, chances: Floats, cell: Array, groups: int) -> Floats:
    """The best logistic weights under which the groups of each stratum have the same mean chances."""
    import jax
    from scipy.optimize import minimize

    start, spread = _mode(matrix, chances)
    occurring, place, sizes = np.unique(cell, return_inverse=True, return_counts=True)
    neighbours = np.flatnonzero(np.diff(occurring // groups) == 0)
    if not neighbours.size:
        return start

    def weights(free: Array) -> Array:
        return start + (spread @ free).reshape(start.shape)

    def log_chances(free: Array, rows: Array) -> Array:
        return jax.nn.log_softmax(with_baseline(rows @ weights(free)))

    def loss(free: Array, rows: Array, targets: Array) -> Array:
        return _RIDGE * (weights(free) ** 2).sum() / 2 - (targets * log_chances(free, rows)).sum() / len(rows)

    def gaps(free: Array, rows: Array, places: Array) -> Array:
        sums = jax.ops.segment_sum(jax.numpy.exp(log_chances(free, rows))[:, 1:], places, len(sizes))
        return jax.numpy.diff(sums / sizes[:, None], axis=0)[neighbours].ravel()

    def compiled(function: Any, *arrays: Array) -> Any:
        fast, on_device = jax.jit(function), jax.device_put(arrays)
        return lambda free: np.array(fast(free, *on_device))

    with jax.enable_x64(True):
        equal = {
            "type": "eq",
            "fun": compiled(gaps, matrix, place),
            "jac": compiled(jax.jacrev(gaps), matrix, place),
        }
        found = minimize(
            compiled(loss, matrix, chances),
            np.zeros(start.size),
            jac=compiled(jax.grad(loss), matrix, chances),
            constraints=[equal],
            method="SLSQP",
            options={"ftol": 1e-10, "maxiter": 500},
        )
        if not abs(equal["fun"](found.x)).max() < 1e-6:
            raise CausalFairError(
                f"No logistic mechanism with equal rates was found ({found.message}). "
                "Remove latent prejudice instead, which removes this kind too."
            )
    return np.asarray(weights(found.x))
