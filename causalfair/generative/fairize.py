"""The nearest network, in KL divergence, that is free of one kind of prejudice."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np
from scipy.special import rel_entr

from causalfair.errors import LimitError
from causalfair.generative import exact
from causalfair.generative.fair_outcome import equalised, fair_regression
from causalfair.generative.kernels import Kernel, TableKernel
from causalfair.generative.network import Network
from causalfair.generative.results import Quantity
from causalfair.generative.roles import without_sides
from causalfair.generative.simulated import Batch, simulate
from causalfair.generative.stand_ins import in_random_group, stand_in_names
from causalfair.generative.truth import is_implied, true_information
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import Independence
from causalfair.limits import refuse_past

_MOST_CELLS_TO_EQUALISE = 1_000_000
# A fair model without hidden stand-ins is preferred while it costs at most this factor, or these nats, more.
_PLAIN_FACTOR, _PLAIN_NATS = 1.1, 1e-3


@dataclass(frozen=True)
class FairNetwork:
    """A fair network. ``optimal`` says that no fair model is nearer; ``cost`` is None unless known."""

    network: Network
    method: str
    optimal: bool = True
    cost: float | None = None


def fairize(
    graph: FairnessGraph, network: Network, kind: str, seed: int
) -> tuple[Independence, FairNetwork, Quantity]:
    """The independence that is imposed, the network in which it holds, and what that costs."""
    claim = graph.independence(kind)
    if kind == "latent":
        claim = replace(claim, others=(*claim.others, graph.outcome))
    if is_implied(network, claim):
        repair = FairNetwork(network, "it was already so", cost=0.0)
    elif kind.endswith("latent"):
        repair = _free_features(network, claim, everything=kind == "latent")
    else:
        repair = _free_outcome(graph, network, claim, seed)
    return claim, repair, _cost(graph, network, claim, repair, seed)


def _cost(
    graph: FairnessGraph, network: Network, claim: Independence, repair: FairNetwork, seed: int
) -> Quantity:
    if repair.cost is not None:
        return Quantity(max(repair.cost, 0))
    if repair.optimal:  # The closed forms cost just the information that they remove.
        return true_information(without_sides(graph), network, claim, seed)
    return simulate(lambda batch: {"cost": _divergence(graph, network, repair.network, batch)}, seed)["cost"]


def _divergence(graph: FairnessGraph, network: Network, fair: Network, batch: Batch) -> float:
    seen = {node: values for node, values in batch.cases(network).items() if node not in graph.hidden}
    with np.errstate(invalid="ignore"):
        return float(np.nanmean(batch.log_density(network, seen) - batch.log_density(fair, seen)))


def _free_features(network: Network, claim: Independence, everything: bool) -> FairNetwork:
    """Make some nodes jointly independent of S. The nearest such model is P(S) P(freed) P(rest | S, freed).

    ``everything`` frees the hidden nodes too, since no observed node is left for them to join to S.
    """
    sensitive = claim.first
    freed = [node for node in network if node != sensitive and (everything or node in claim.others)]
    if exact.is_exact(network, network):
        rest = [node for node in network if node != sensitive and node not in freed]
        with suppress(LimitError):
            kernels = exact.factorised(network, [sensitive]) | exact.factorised(network, freed)
            kernels |= exact.factorised(network, rest, [sensitive, *freed])
            return FairNetwork(Network(kernels), "closed form")
    return _with_stand_ins(network, sensitive, set(freed))


def _with_stand_ins(network: Network, sensitive: str, freed: Collection[str]) -> FairNetwork:
    """The freed nodes respond to a hidden copy of S, and of whatever carries S to them, in its place."""
    carriers = {sensitive}
    for node, kernel in network.items():
        if node not in freed and carriers.intersection(kernel.parents):
            carriers.add(node)
    names = stand_in_names(network, carriers.intersection(network.ancestral(freed)))
    kernels = {names.get(node, node): network[node].renamed(names) for node in (*names, *freed)}
    self_contained = set(network.ancestral([sensitive, *freed])) == {sensitive, *freed}
    fair = network.with_kernels(kernels | _detached(network, sensitive))
    return FairNetwork(fair, "a hidden stand-in takes the place of S", optimal=self_contained)


def _detached(network: Network, node: str) -> dict[str, Kernel]:
    """The node with its own distribution, and no tie to any other node of the network."""
    if exact.is_exact(network, [node]):
        with suppress(LimitError):
            return exact.factorised(network, [node])
    names = stand_in_names(network, nx.ancestors(network.dag, node), "private")
    return {names.get(member, member): network[member].renamed(names) for member in (*names, node)}


def _free_outcome(graph: FairnessGraph, network: Network, claim: Independence, seed: int) -> FairNetwork:
    """Make Y independent of S given some features, by changing Y's mechanism and keeping P(X, S)."""
    sensitive, (outcome,), features = claim.first, claim.others, graph.features
    # Of the features that matter, the strata are inside the condition and the proxies outside it.
    proxies = network.boundary(
        [outcome], [node for node in features if node not in claim.given], [sensitive, *claim.given]
    )
    strata = network.boundary([sensitive, outcome, *proxies] if proxies else [outcome], claim.given)
    parents = (*strata, sensitive, *proxies)

    def repair(kernel: Kernel, method: str, optimal: bool, cost: float | None = None) -> FairNetwork:
        fair = Network(_without_outcome(network, outcome) | {outcome: kernel})
        return FairNetwork(fair, method, optimal, cost)

    if exact.is_exact(network, [outcome, *parents]):
        with suppress(LimitError):
            if not proxies:
                return repair(exact.conditional(network, outcome, strata), "closed form", True)
            if network[outcome].levels:
                kernel, cost = _equal_rates(network, outcome, parents, len(strata))
                return repair(kernel, "convex optimisation", True, cost)
            kernel, cost = _cancelled_slope(network, outcome, parents, len(strata))
            return repair(kernel, "linear-Gaussian, in closed form", False, cost)
    fitted = repair(*fair_regression(network, claim, features, strata, proxies, seed), False)
    moved = Network(_without_outcome(network, outcome) | in_random_group(network, claim, seed))
    costs = [_divergence(graph, network, one, Batch((seed,), 4096, 32)) for one in (fitted.network, moved)]
    if costs[0] <= _PLAIN_FACTOR * costs[1] + _PLAIN_NATS:
        return fitted
    return FairNetwork(moved, "the outcome that each person would have in a group drawn at random", False)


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
    return {names.get(node, node): kernel.renamed(names) for node, kernel in network.items()}


def _equal_rates(
    network: Network, outcome: str, parents: tuple[str, ...], place: int
) -> tuple[Kernel, float]:
    """``parents`` are the strata, then S at ``place``, then the proxies."""
    shape = network.shape([*parents, outcome])
    refuse_past(_MOST_CELLS_TO_EQUALISE, math.prod(shape), f"cells in the fair table of {outcome!r}", "")
    joint = exact.marginal(network, [*parents, outcome])
    table = equalised(joint.reshape(math.prod(shape[:place]), shape[place], -1, shape[-1])).reshape(shape)
    cost = rel_entr(joint, joint.sum(axis=-1, keepdims=True) * table).sum()
    return TableKernel(parents, network[outcome].levels, table), float(cost)


def _cancelled_slope(
    network: Network, outcome: str, parents: tuple[str, ...], place: int
) -> tuple[Kernel, float]:
    """Subtract from Y its regression on the part of S that the strata do not predict."""
    intercept, slopes, sd = exact.regression(network, outcome, parents)
    effect = exact.regression(network, outcome, parents[: place + 1])[1][-1]
    predicted, from_strata, spread = exact.regression(network, parents[place], parents[:place])
    slopes[: place + 1] -= effect * np.append(-from_strata, 1)
    wider = math.hypot(sd, effect * spread)
    kernel = exact.gaussian_kernel(parents, intercept + effect * predicted, slopes, wider)
    return kernel, math.log(wider / sd) if sd else math.inf
