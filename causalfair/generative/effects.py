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

BASE, OTHER = COPIES = "(S in the baseline group)", "(S in the other group)"


@dataclass(frozen=True, eq=False)
class PathEffect:
    """The mean change in Y as people move along a route from one side of S, the ``baseline``, to the other.

    ``members`` marks the levels of S whose people count. Others than the baseline's are first moved there.
    ``worth`` is what each level of Y counts for, or None for a number. The sign is unprotected less
    protected.
    """

    graph: FairnessGraph
    route: Route
    side: Codes
    shares: Floats
    baseline: int
    members: Array
    worth: "Floats | None"
    changed: frozenset[str]  # The effects of S.

    @classmethod
    def of(
        cls,
        graph: FairnessGraph,
        network: Network,
        route: Route,
        groups: tuple[Codes, Floats],
        baseline: int,
        members: Array,
        changed: frozenset[str],
    ) -> "PathEffect":
        side, levels = sides(graph, network, graph.outcome), network[graph.outcome].levels
        if side is None and not compares_amounts(graph, network):
            raise GraphError(f"An effect needs the favourable value of {graph.outcome!r}. Give favorable=.")
        worth = (side == 1) * 1.0 if side is not None else np.array(levels, dtype=float) if levels else None
        return cls(graph, route, *groups, baseline, members, worth, changed)

    @property
    def _start(self) -> str:
        return self.graph.sensitive if np.array_equal(self.members, self.side == self.baseline) else BASE

    def _newcomers(self, copy: str) -> Floats:
        chances = (self.side == self.baseline ^ (copy == OTHER)) * (self.shares + 1e-12)
        return np.asarray(chances / chances.sum())

    def twins(self, network: Network) -> tuple[Network, Network] | None:
        before, after = (
            self._twin(network, frozenset()),
            self._twin(network, self.route.shown.get(self.graph.outcome)),
        )
        return None if before is None or after is None else (before, after)

    def _twin(self, network: Network, into_outcome: Active) -> Network | None:
        """Y's ancestors with the active edges of S rewired to a copy of it, if that gives the effect exactly.

        It does not where one node would be needed in two worlds, which is a recanting witness.
        """
        sensitive, outcome = self.graph.sensitive, self.graph.outcome
        needed, kernels = network.ancestral([sensitive, outcome]), {}
        states: dict[str, set[Active]] = {outcome: {into_outcome}, sensitive: set()}
        for node in reversed(list(needed)):
            own = {state if node in self.route.reach else frozenset() for state in states.get(node, ())}
            if len(own) > 1 and node != sensitive:
                return None
            active, parents = own.pop() if own and node != sensitive else frozenset(), []
            for parent in needed[node].parents:
                passed = active and frozenset(path[:-1] for path in active if path[-2] == parent)
                states.setdefault(parent, set()).add(passed)
                copy = self._start if passed == frozenset() else OTHER
                parents.append(copy if parent == sensitive and node in self.changed else parent)
            kernels[node] = replace(needed[node], parents=tuple(parents))
        twin = Network(
            kernels | {one: TableKernel((), needed[sensitive].levels, self._newcomers(one)) for one in COPIES}
        )
        return twin if exact.is_discrete(twin, twin) else None

    def of_tables(self, actual: Floats, moved: Floats) -> Floats:
        """From the joint tables ``(..., S, Y)`` of the twins."""
        members = self.members
        change = (moved - actual)[..., members, :].sum(axis=-2) @ self.worth
        return np.asarray(
            (1 - 2 * self.baseline) * divide(change, actual[..., members, :].sum(axis=(-2, -1)))
        )

    def simulated(self, kernels: Kernels, nodes: Iterable[str], noise: Values) -> float:
        """``noise`` has uniform numbers for the nodes, which are Y, S and their ancestors, and for
        ``COPIES``.
        """
        sensitive, outcome, actual = self.graph.sensitive, self.graph.outcome, Values()
        for node in nodes:
            actual[node] = kernels[node].draw(
                [actual[parent] for parent in kernels[node].parents], noise[node]
            )
        members = self.members[actual[sensitive]]
        actual, noise = ({node: one[members] for node, one in own.items()} for own in (actual, noise))
        copies = {
            one: np.searchsorted(self._newcomers(one).cumsum()[:-1], noise[one], "right") for one in COPIES
        }
        if self._start == BASE:
            actual[sensitive] = copies[BASE]
            for node in filter(self.changed.__contains__, list(actual)):
                actual[node] = kernels[node].draw(
                    [actual[name] for name in kernels[node].parents], noise[node]
                )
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
                return copies[OTHER]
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
