"""Making some nodes jointly independent of S. The nearest such model is P(S) P(freed) P(rest | S, freed)."""

from collections.abc import Collection
from contextlib import suppress

import networkx as nx

from causalfair.errors import LimitError
from causalfair.generative import exact
from causalfair.generative.fair.repair import FairNetwork, reading, stand_in_names
from causalfair.generative.kernels import Kernel
from causalfair.generative.network import Network
from causalfair.graph.kinds import Independence


def free_features(network: Network, claim: Independence, everything: bool) -> FairNetwork:
    """``everything`` frees the hidden nodes too, since no observed node is left for them to join to S."""
    sensitive = claim.first
    freed = [node for node in network if node != sensitive and (everything or node in claim.others)]
    if exact.is_exact(network, network):
        rest = [node for node in network if node != sensitive and node not in freed]
        with suppress(LimitError):
            kernels = (
                exact.factorised(network, [sensitive])
                | exact.factorised(network, freed)
                | exact.factorised(network, rest, [sensitive, *freed])
            )
            return FairNetwork(Network(kernels), "closed form")
    return _with_stand_ins(network, sensitive, set(freed))


def _with_stand_ins(network: Network, sensitive: str, freed: Collection[str]) -> FairNetwork:
    """The freed nodes respond to a hidden copy of S, and of whatever carries S to them, in its place."""
    carriers = {sensitive}
    for node, kernel in network.items():
        if node not in freed and carriers.intersection(kernel.parents):
            carriers.add(node)
    names = stand_in_names(network, carriers.intersection(network.ancestral(freed)))
    kernels = {names.get(node, node): reading(network[node], names) for node in (*names, *freed)}
    self_contained = set(network.ancestral([sensitive, *freed])) == {sensitive, *freed}
    return FairNetwork(
        network.with_kernels(kernels | _detached(network, sensitive)),
        "a hidden stand-in takes the place of S",
        optimal=self_contained,
    )


def _detached(network: Network, node: str) -> dict[str, Kernel]:
    """The node with its own distribution, and no tie to any other node of the network."""
    if exact.is_exact(network, [node]):
        with suppress(LimitError):
            return exact.factorised(network, [node])
    names = stand_in_names(network, nx.ancestors(network.dag, node), "private")
    return {names.get(member, member): reading(network[member], names) for member in (*names, node)}
