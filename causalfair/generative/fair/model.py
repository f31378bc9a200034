"""A fair model, with what it cost and what changed."""

from dataclasses import replace
from typing import Any

import numpy as np

from causalfair.generative.fair.features import free_features
from causalfair.generative.fair.outcome import free_outcome
from causalfair.generative.fair.repair import FairNetwork
from causalfair.generative.model import GenerativeModel
from causalfair.generative.network import Network
from causalfair.generative.roles import graph_of, without_sides
from causalfair.generative.simulated import Batch, Quantity, simulate
from causalfair.generative.truth import is_implied, measure_dependence
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import Independence


class FairModel(GenerativeModel):
    """A model in which ``independence`` holds. Its samples are fair synthetic data.

    ``cost`` is KL(original, fair) over the observed nodes, in nats. ``optimal`` says that no fair model costs
    less; if it is false, this is the best of the family that ``method`` names.
    """

    def __init__(
        self,
        original: GenerativeModel,
        kind: str,
        independence: Independence,
        repair: FairNetwork,
        cost: Quantity,
    ) -> None:
        super().__init__(graph_of(repair.network, original.graph), repair.network)
        self._causal = original.causal
        self.kind, self.independence = kind, independence
        self.cost, self.optimal, self.method = cost, repair.optimal, repair.method
        before, after = set(original.network.dag.edges), set(self.network.dag.edges)
        self.added_edges, self.removed_edges = tuple(sorted(after - before)), tuple(sorted(before - after))

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "independence": str(self.independence),
            "cost": self.cost.to_dict(),
            "optimal": self.optimal,
            "method": self.method,
            "added_edges": [list(edge) for edge in self.added_edges],
            "removed_edges": [list(edge) for edge in self.removed_edges],
        }

    def __str__(self) -> str:
        changes = [
            f"{change} edges: {'; '.join(map(' -> '.join, edges)) or 'none'}."
            for change, edges in (("Added", self.added_edges), ("Removed", self.removed_edges))
        ]
        least = "the least possible" if self.optimal else "the least in its family"
        cost = f"Cost: {self.cost} nats, {least} ({self.method})."
        return "\n".join(
            [f"Free of {self.kind} prejudice: {self.independence}.", cost, *changes, super().__str__()]
        )


def fairize(model: GenerativeModel, kind: str, seed: int) -> FairModel:
    graph, network = model.graph, model.network.pruned()
    claim = graph.independence(kind)
    if kind == "latent":
        claim = replace(claim, others=(*claim.others, graph.outcome))
    if is_implied(network, claim):
        repair = FairNetwork(network, "it was already so", cost=0.0)
    elif kind.endswith("latent"):
        repair = free_features(network, claim, everything=kind == "latent")
    else:
        repair = free_outcome(network, claim, graph.features, seed)
    return FairModel(model, kind, claim, repair, _cost(graph, network, claim, repair, seed))


def _cost(
    graph: FairnessGraph, network: Network, claim: Independence, repair: FairNetwork, seed: int
) -> Quantity:
    if repair.cost is not None:
        return Quantity(max(repair.cost, 0))
    if repair.optimal:  # The closed forms cost just the information that they remove.
        return measure_dependence(without_sides(graph), network, claim, seed)[0]["information"]

    def divergence(batch: Batch) -> dict[str, Any]:
        seen = {node: values for node, values in batch.cases(network).items() if node not in graph.hidden}
        with np.errstate(invalid="ignore"):
            return {
                "cost": np.nanmean(batch.log_density(network, seen) - batch.log_density(repair.network, seen))
            }

    return simulate(divergence, seed)["cost"]
