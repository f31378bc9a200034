"""Mechanisms for Y that give the groups equal rates: the nearest table, or the best regression."""

import math
from collections.abc import Sequence
from dataclasses import replace

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from causalfair.data.columns import Floats
from causalfair.generative.choices import Multinomial
from causalfair.generative.exact import conditional_table
from causalfair.generative.fitting.regression import Regression, Training, dense
from causalfair.generative.fitting.selection import best_kernel
from causalfair.generative.kernels import DiscreteKernel, GaussianKernel, Kernel, LinearKernel, Term
from causalfair.generative.law_kernels import LawKernel
from causalfair.generative.laws import Normal
from causalfair.generative.network import Network, Values
from causalfair.generative.simulated import Batch
from causalfair.graph.kinds import Independence
from causalfair.learners.glm import logistic_mode
from causalfair.stats.arrays import Array, divide

_BARRIERS = 10.0 ** -np.arange(1, 12, 2)
_MOST_STEPS = 100
_SETTLED = 1e-9
_ROWS = 1 << 17
_MOST_CROSSED_CELLS = 64
_RIDGE = 1e-7  # Keeps the weights finite when the outcome is certain.


def equalised(joint: Floats) -> Floats:
    """The nearest P(outcome | stratum, group, proxy) with equal rates, from the joint with these four axes.

    The problem is convex with linear constraints. Newton's method solves it along a path of ever smaller
    pseudo-counts, which act as a barrier: the answer may need outcomes that the original never gives.
    """
    mass = joint.sum(axis=-1)
    groups = divide(mass.sum(axis=-1), mass.sum(axis=(-2, -1))[:, None], 1 / mass.shape[1])
    proxies = divide(mass, mass.sum(axis=-1, keepdims=True), 1 / mass.shape[-1])
    original = conditional_table(joint)
    table = np.full(joint.shape, 1 / joint.shape[-1])  # Fair from the start, and every step keeps it so.
    for barrier in _BARRIERS:
        for _ in range(_MOST_STEPS):
            step = _newton_step(table, original + barrier, groups, proxies)
            decrease = (-step / table).max(axis=(1, 2, 3), keepdims=True)
            table = table + step * 0.9 / np.maximum(decrease, 0.9)
            if abs(step).max() < max(barrier, _SETTLED):
                break
    return _polished(table, groups, proxies)


def _newton_step(table: Floats, target: Floats, groups: Floats, proxies: Floats) -> Floats:
    """The step for the sum of ``-target * log(table)``, with one multiplier for each group and outcome."""
    inverse = table**2 / target
    # The inverse Hessian on each row's simplex, written by pairs of outcomes to avoid cancellation.
    pairs = inverse[..., :, None] * inverse[..., None, :] / inverse.sum(axis=-1)[..., None, None]
    identity = np.eye(table.shape[-1])
    pairs *= 1 - identity

    def step_along(gradient: Floats) -> Floats:
        return np.asarray((pairs * (gradient[..., :, None] - gradient[..., None, :])).sum(axis=-1))

    gradient = target / table
    pooled = np.einsum("egp,egpij->egij", proxies, pairs)
    hessian = np.linalg.pinv((identity * pooled.sum(axis=-1, keepdims=True) - pooled)[..., 1:, 1:], 1e-30)
    reached = np.einsum("egp,egpi->egi", proxies, table + step_along(gradient))[..., 1:]
    common = np.linalg.solve(
        np.einsum("eg,egij->eij", groups, hessian),
        np.einsum("eg,egij,egj->ei", groups, hessian, reached)[..., None],
    )
    multipliers = (hessian @ (reached[..., None] - common[:, None]))[..., 0]
    return step_along(gradient - np.pad(multipliers, [(0, 0), (0, 0), (1, 0)])[:, :, None])


def _polished(table: Floats, groups: Floats, proxies: Floats) -> Floats:
    """Remove what rounding left of the gaps, by moving each group's surplus outcomes to those it lacks."""
    table = table / table.sum(axis=-1, keepdims=True)
    rates = np.einsum("egp,egpi->egi", proxies, table)[:, :, None]
    common = (groups[..., None, None] * rates).sum(axis=1, keepdims=True)
    kept = table * np.minimum(common / rates, 1)
    lack = np.maximum(common - rates, 0)
    shared = (table - kept).sum(axis=-1, keepdims=True) * divide(lack, lack.sum(axis=-1, keepdims=True))
    return np.asarray(kept + shared)


def fair_regression(
    network: Network,
    claim: Independence,
    features: Sequence[str],
    strata: Sequence[str],
    proxies: Sequence[str],
    seed: int,
) -> tuple[Kernel, str]:
    """Y on the strata and proxies, independent of S given ``claim.given``, fitted to a large simulation."""
    sensitive, (outcome,) = claim.first, claim.others
    cases = Batch((seed,), _ROWS).cases(network)
    cells = (*strata, sensitive)
    free = [node for node in proxies if not network.boundary([sensitive], [node], claim.given)]
    few_cells = 0 < math.prod(network.shape([*cells, outcome])) <= 4 * _MOST_CROSSED_CELLS
    if few_cells and len(free) < len(proxies):
        regression, _ = _regression(network, outcome, [cells, *_blocks(network, proxies)], cases)
        cell = np.ravel_multi_index([cases[node] for node in cells], network.shape(cells))
        targets, groups = _targets(network, outcome, cases), network.shape(cells)[-1]
        if (
            weights := _equal_rates(dense(regression.matrix(cases, _ROWS)), targets, cell, groups)
        ) is not None:
            return regression.kernel(weights.T.ravel()), "logistic regression held to equal rates"

    upstream = network.ancestral([sensitive, *claim.given])
    observed = {sensitive, *features}
    kernels = {node: network[node] for node in proxies if node not in (*free, *upstream)}
    residual = {
        node: kernel
        for node, kernel in kernels.items()
        if isinstance(kernel, GaussianKernel) and observed.issuperset(kernel.parents)
    }
    # A Gaussian node's own noise is independent of S and the strata, although the node itself is not.
    noise = {node: cases[node] - one.predictor(one.inputs(cases))[..., 0] for node, one in residual.items()}
    blocks = _blocks(network, [*strata, *free, *residual])
    regression, rows = _regression(network, outcome, blocks, cases | noise)
    original = network[outcome]  # A number keeps its law, and with it its support.
    law = original.law if isinstance(original, LawKernel) and not original.levels else regression.law
    kernel, family = best_kernel(rows, law, regression.blocks), "linear" if law == Normal() else law.name
    for node, source in residual.items():
        kernel = _on_noise(kernel, node, source)
    return kernel, f"{family} regression on what is independent of S" if proxies else f"{family} regression"


def _blocks(network: Network, nodes: Sequence[str]) -> list[tuple[str, ...]]:
    """Discrete nodes are crossed with each other while they make few cells."""
    discrete = tuple(node for node in nodes if network[node].levels)
    if discrete and math.prod(network.shape(discrete)) <= _MOST_CROSSED_CELLS:
        return [discrete, *((node,) for node in nodes if node not in discrete)]
    return [(node,) for node in nodes]


def _regression(
    network: Network, outcome: str, blocks: Sequence[tuple[str, ...]], cases: Values
) -> tuple[Regression, Training]:
    parents = tuple(dict.fromkeys(node for block in blocks for node in block))
    levels = {node: network[node].levels for node in (*parents, outcome)}
    rows = Training(outcome, parents, levels, cases, np.ones(_ROWS), _ROWS)
    law = Multinomial(len(levels[outcome])) if levels[outcome] else Normal()
    return Regression.of(rows, law, [rows.effect(*block) for block in blocks]), rows


def _targets(network: Network, outcome: str, cases: Values) -> Floats:
    """Each case's level or, where nothing else reveals it, its chances, which carry less noise."""
    kernel = network[outcome]
    assert isinstance(kernel, DiscreteKernel)
    if nx.descendants(network.dag, outcome):
        return np.asarray(np.eye(len(kernel.levels))[cases[outcome]])
    return np.broadcast_to(kernel.probabilities(kernel.inputs(cases)), (_ROWS, len(kernel.levels)))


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


def _equal_rates(matrix: Floats, chances: Floats, cell: Array, groups: int) -> "Floats | None":
    """The best logistic weights under which each stratum's groups have equal rates, if any are found."""
    from scipy.optimize import minimize

    start, spread = logistic_mode(matrix, chances / len(matrix), np.full(matrix.shape[1], _RIDGE))
    occurring, place, sizes = np.unique(cell, return_inverse=True, return_counts=True)
    neighbours = np.flatnonzero(np.diff(occurring // groups) == 0)
    if not neighbours.size:
        return start
    means = sparse.csr_array((1 / sizes[place], (place, np.arange(len(place)))))
    contrasts = means[neighbours + 1] - means[neighbours]

    # The search runs in coordinates in which the loss's Hessian is the identity at the start.
    def weights(whitened: Floats) -> Floats:
        return np.asarray(start + (spread @ whitened).reshape(start.shape))

    def log_chances(whitened: Floats) -> Array:
        return log_softmax(np.vstack([np.zeros(len(matrix)), weights(whitened).T @ matrix.T]), axis=0).T

    def loss(whitened: Floats) -> tuple[float, Floats]:
        logs, current = log_chances(whitened), weights(whitened)
        gradient = _RIDGE * current + matrix.T @ (np.exp(logs) - chances)[:, 1:] / len(matrix)
        misfit = -(chances * logs).sum() / len(matrix)
        return misfit + _RIDGE * (current**2).sum() / 2, gradient.ravel() @ spread

    def gaps(whitened: Floats) -> Array:
        return (contrasts @ np.exp(log_chances(whitened)[:, 1:])).ravel()

    def jacobian(whitened: Floats) -> Array:
        fitted = np.exp(log_chances(whitened)[:, 1:]).T
        by_weight = np.empty((len(neighbours), len(fitted), *start.shape))
        for one, other in np.ndindex(len(fitted), len(fitted)):
            by_weight[:, one, :, other] = (
                contrasts * (fitted[one] * ((one == other) - fitted[other]))
            ) @ matrix
        return by_weight.reshape(-1, start.size) @ spread

    equal, options = {"type": "eq", "fun": gaps, "jac": jacobian}, {"ftol": 1e-10, "maxiter": 500}
    found = minimize(loss, np.zeros(start.size), jac=True, constraints=equal, method="SLSQP", options=options)
    return weights(found.x) if abs(gaps(found.x)).max() < 1e-6 else None
