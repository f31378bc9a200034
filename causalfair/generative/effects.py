"""A model's effect of S on Y along chosen paths, with the signs and baseline of ``decompose``."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalfair.data.columns import Codes, Floats
from causalfair.errors import GraphError
from causalfair.generative import exact
from causalfair.generative.integration import Kernels
from causalfair.generative.kernels import DiscreteKernel, TableKernel
from causalfair.generative.network import Network, Values
from causalfair.generative.roles import compares_amounts, sides
from causalfair.generative.worlds import Active, Route
from causalfair.graph.declaration import FairnessGraph
from causalfair.stats.arrays import Array, divide

OTHER = "(S in the other group)"


@dataclass(frozen=True, eq=False)
class PathEffect:
    """The mean change in Y when the people on one side of S, the ``baseline``, move along a route.

    ``worth`` is what each level of Y counts for, or None for a number. The sign is unprotected less
    protected.
    """

    graph: FairnessGraph
    route: Route
    side: Codes
    shares: Floats
    baseline: int
    worth: "Floats | None"

    @classmethod
    def of(
        cls, graph: FairnessGraph, network: Network, route: Route, groups: tuple[Codes, Floats], baseline: int
    ) -> "PathEffect":
        side, levels = sides(graph, network, graph.outcome), network[graph.outcome].levels
        if side is None and not compares_amounts(graph, network):
            raise GraphError(f"An effect needs the favourable value of {graph.outcome!r}. Give favorable=.")
        worth = (side == 1) * 1.0 if side is not None else np.array(levels, dtype=float) if levels else None
        return cls(graph, route, *groups, baseline, worth)

    @property
    def _newcomers(self) -> Floats:
        chances = (self.side == 1 - self.baseline) * (self.shares + 1e-12)
        return np.asarray(chances / chances.sum())

    def twin(self, network: Network) -> Network | None:
        """Y's ancestors with the active edges of S rewired to a copy of it, if that gives the effect exactly.

        It does not where one node would be needed in two worlds, which is a recanting witness.
        """
        sensitive, outcome = self.graph.sensitive, self.graph.outcome
        needed, kernels = network.ancestral([sensitive, outcome]), {}
        states: dict[str, set[Active]] = {outcome: {self.route.shown.get(outcome)}, sensitive: set()}
        for node in reversed(list(needed)):
            own = {state if node in self.route.reach else frozenset() for state in states.get(node, ())}
            if len(own) > 1 and node != sensitive:
                return None
            active, parents = own.pop() if own and node != sensitive else frozenset(), []
            for parent in needed[node].parents:
                passed = active and frozenset(path[:-1] for path in active if path[-2] == parent)
                states.setdefault(parent, set()).add(passed)
                parents.append(OTHER if parent == sensitive and passed != frozenset() else parent)
            kernels[node] = replace(needed[node], parents=tuple(parents))
        twin = Network(kernels | {OTHER: TableKernel((), needed[sensitive].levels, self._newcomers)})
        return twin if exact.is_discrete(twin, twin) else None

    def of_tables(self, actual: Floats, moved: Floats) -> Floats:
        """From the joint tables ``(..., S, Y)`` of the network and of its twin."""
        members = self.side == self.baseline
        change = (moved - actual)[..., members, :].sum(axis=-2) @ self.worth
        return np.asarray(
            (1 - 2 * self.baseline) * divide(change, actual[..., members, :].sum(axis=(-2, -1)))
        )

    def simulated(self, kernels: Kernels, nodes: Iterable[str], noise: Values) -> float:
        """``noise`` has uniform numbers for the nodes, which are Y, S and their ancestors, and for
        ``OTHER``.
        """
        sensitive, outcome, actual = self.graph.sensitive, self.graph.outcome, Values()
        for node in nodes:
            actual[node] = kernels[node].draw(
                [actual[parent] for parent in kernels[node].parents], noise[node]
            )
        members = self.side[actual[sensitive]] == self.baseline
        actual, noise = ({node: one[members] for node, one in own.items()} for own in (actual, noise))
        found: dict[tuple[str, Active], Array] = {}

        def inputs(node: str, active: Active) -> list[Array]:
            return [
                value(parent, active and frozenset(path[:-1] for path in active if path[-2] == parent))
                for parent in kernels[node].parents
            ]

        def value(node: str, active: Active) -> Array:
            if node not in self.route.reach or active == frozenset():
                return actual[node]
            if node == sensitive:
                return np.searchsorted(self._newcomers.cumsum()[:-1], noise[OTHER], "right")
            if (node, active) not in found:
                found[node, active] = kernels[node].draw(inputs(node, active), noise[node])
            return found[node, active]

        def mean(active: Active) -> Any:
            if isinstance(kernel := kernels[outcome], DiscreteKernel):  # Its chances carry less noise.
                return np.mean(kernel.probabilities(inputs(outcome, active)) @ self.worth)
            return np.mean(value(outcome, active))

        if outcome not in self.route.reach:
            return 0.0
        return float((1 - 2 * self.baseline) * (mean(self.route.shown.get(outcome)) - mean(frozenset())))
