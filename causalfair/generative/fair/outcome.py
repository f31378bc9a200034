"""Making Y independent of S given some features, by changing Y's mechanism and keeping P(X, S)."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy.special import rel_entr

from causalfair.errors import LimitError
from causalfair.generative import exact
from causalfair.generative.fair.parity import equalised
from causalfair.generative.fair.regression import fair_regression
from causalfair.generative.fair.repair import FairNetwork, reading, stand_in_names
from causalfair.generative.kernels import Kernel, TableKernel
from causalfair.generative.network import Network
from causalfair.graph.kinds import Independence
from causalfair.limits import refuse_past

_MOST_CELLS_TO_EQUALISE = 1_000_000


@dataclass(frozen=True)
class _Problem:
    """Of the features that matter, ``strata`` are inside the condition and ``proxies`` outside it."""

    network: Network
    sensitive: str
    outcome: str
    strata: tuple[str, ...]
    proxies: tuple[str, ...]

    @property
    def parents(self) -> tuple[str, ...]:
        return (*self.strata, self.sensitive, *self.proxies)


def free_outcome(network: Network, claim: Independence, features: Sequence[str], seed: int) -> FairNetwork:
    sensitive, (outcome,) = claim.first, claim.others
    proxies = network.boundary(
        [outcome], [node for node in features if node not in claim.given], [sensitive, *claim.given]
    )
    strata = network.boundary([sensitive, outcome, *proxies] if proxies else [outcome], claim.given)
    problem = _Problem(network, sensitive, outcome, strata, proxies)

    def with_outcome(kernel: Kernel) -> Network:
        return Network(_without_outcome(network, outcome) | {outcome: kernel})

    if exact.is_exact(network, [outcome, *problem.parents]):
        with suppress(LimitError):
            if not proxies:
                return FairNetwork(with_outcome(exact.conditional(network, outcome, strata)), "closed form")
            if network[outcome].levels:
                kernel, cost = _equal_rates(problem)
                return FairNetwork(with_outcome(kernel), "convex optimisation", cost=cost)
            kernel, cost = _cancelled_slope(problem)
            return FairNetwork(
                with_outcome(kernel), "linear-Gaussian, in closed form", optimal=False, cost=cost
            )
    kernel, method = fair_regression(network, claim, features, strata, proxies, seed)
    return FairNetwork(with_outcome(kernel), method, optimal=False)


def _without_outcome(network: Network, outcome: str) -> dict[str, Kernel]:
    """Kernels of the other nodes that keep their joint distribution, and do not read Y."""
    order = [node for node in network if node != outcome]
    kept = {node: network[node] for node in order}
    if not (affected := nx.descendants(network.dag, outcome)):
        return kept
    if exact.is_exact(network, network):
        with suppress(LimitError):
            return kept | {
                node: exact.conditional(network, node, order[: order.index(node)]) for node in affected
            }
    names = stand_in_names(network, [outcome])
    return {names.get(node, node): reading(kernel, names) for node, kernel in network.items()}


def _equal_rates(problem: _Problem) -> tuple[Kernel, float]:
    network, outcome = problem.network, problem.outcome
    shape = network.shape([*problem.parents, outcome])
    refuse_past(_MOST_CELLS_TO_EQUALISE, math.prod(shape), f"cells in the fair table of {outcome!r}", "")
    joint = exact.marginal(network, [*problem.parents, outcome])
    layout = (math.prod(network.shape(problem.strata)), *network.shape([problem.sensitive]), -1, shape[-1])
    table = equalised(joint.reshape(layout)).reshape(shape)
    cost = rel_entr(joint, joint.sum(axis=-1, keepdims=True) * table).sum()
    return TableKernel(problem.parents, network[outcome].levels, table), float(cost)


def _cancelled_slope(problem: _Problem) -> tuple[Kernel, float]:
    """Subtract from Y its regression on the part of S that the strata do not predict."""
    network, strata = problem.network, problem.strata
    intercept, slopes, sd = exact.regression(network, problem.outcome, problem.parents)
    effect = exact.regression(network, problem.outcome, [*strata, problem.sensitive])[1][-1]
    predicted, from_strata, spread = exact.regression(network, problem.sensitive, strata)
    slopes[: len(strata) + 1] -= effect * np.append(-from_strata, 1)
    wider = math.hypot(sd, effect * spread)
    kernel = exact.gaussian_kernel(problem.parents, intercept + effect * predicted, slopes, wider)
    return kernel, math.log(wider / sd) if sd else math.inf
