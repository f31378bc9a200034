"""A model's effect of S on Y along chosen paths, with the signs and baseline of ``decompose``."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalfair.data.columns import Codes, Floats
from causalfair.generative import exact
from causalfair.generative.kernels import DiscreteKernel, Kernels, TableKernel
from causalfair.generative.network import Network, Values, propagate
from causalfair.generative.worlds import Active, Route, through
from causalfair.graph.declaration import FairnessGraph
from causalfair.stats.arrays import Array, divide

BASE, OTHER = COPIES = "(S in the baseline group)", "(S in the other group)"


@dataclass(frozen=True, eq=False)
class PathEffect:
    """The mean change in Y as people move along a route from one side of S, the ``baseline``, to the other.

    ``members`` marks the levels of S whose people count. Others than the baseline's are first moved there.
    ``scores`` are the numbers that Y's levels count as.
    """

    graph: FairnessGraph
    route: Route
    side: Codes
    shares: Floats
    baseline: int
    members: Array
    scores: Floats
    changed: frozenset[str]  # The descendants of S.

    @property
    def _start(self) -> str:
        return self.graph.sensitive if np.array_equal(self.members, self.side == self.baseline) else BASE

    def _newcomers(self, copy: str) -> Floats:
        chances = (self.side == self.baseline ^ (copy == OTHER)) * (self.shares + 1e-12)
        return np.asarray(chances / chances.sum())

    def twins(self, network: Network) -> tuple[Network, Network] | None:
        before = self._twin(network, frozenset())
        after = self._twin(network, self.route.shown.get(self.graph.outcome))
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
                states.setdefault(parent, set()).add(passed := through(parent, active))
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
        change = (moved - actual)[..., members, :].sum(axis=-2) @ self.scores
        return np.asarray(
            (1 - 2 * self.baseline) * divide(change, actual[..., members, :].sum(axis=(-2, -1)))
        )

    def simulated(self, kernels: Kernels, noise: Values) -> float:
        """``noise`` has uniform numbers for Y, S and their ancestors, and for ``COPIES``."""
        sensitive, outcome = self.graph.sensitive, self.graph.outcome
        if outcome not in self.route.reach:
            return 0.0
        kernels = {node: kernel for node, kernel in kernels.items() if node in noise}
        actual = propagate(kernels, noise.__getitem__)
        members = self.members[actual[sensitive]]
        actual, noise = ({node: one[members] for node, one in own.items()} for own in (actual, noise))
        copies = {
            one: np.searchsorted(self._newcomers(one).cumsum()[:-1], noise[one], "right") for one in COPIES
        }
        if self._start == BASE:
            kept = {node: one for node, one in actual.items() if node not in self.changed}
            actual = propagate(kernels, noise.__getitem__, kept | {sensitive: copies[BASE]})

        def respond(node: str, inputs: list[Array]) -> Array:
            return kernels[node].draw(inputs, noise[node])

        value, last = self.route.world(kernels, actual, {sensitive: copies[OTHER]}, respond), kernels[outcome]

        def mean(active: Active) -> Any:
            if not isinstance(last, DiscreteKernel):
                return np.mean(value(outcome, active))
            inputs = [value(parent, through(parent, active)) for parent in last.parents]
            return np.mean(last.probabilities(inputs) @ self.scores)  # Chances carry less noise than values.

        return float((1 - 2 * self.baseline) * (mean(self.route.shown.get(outcome)) - mean(frozenset())))
