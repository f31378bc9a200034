"""Hidden copies of nodes, through which an outcome keeps its own mechanism and is yet independent of S."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from causalfair.data.columns import Floats
from causalfair.errors import GraphError
from causalfair.generative.choices import Multinomial
from causalfair.generative.fitting.regression import Training
from causalfair.generative.fitting.selection import choose, fit
from causalfair.generative.kernels import DiscreteKernel, GaussianKernel, Inputs, Kernel
from causalfair.generative.network import Network
from causalfair.generative.simulated import Batch
from causalfair.graph.kinds import Independence
from causalfair.stats.arrays import Array, divide

_ROWS = 1 << 14


def stand_in_names(network: Network, nodes: Collection[str], role: str = "stand-in") -> dict[str, str]:
    """An unused name for a hidden copy of each node."""

    def unused(name: str) -> str:
        return unused(name + "'") if name in network else name

    return {node: unused(f"{node} ({role})") for node in nodes}


def in_random_group(network: Network, claim: Independence, seed: int) -> dict[str, Kernel]:
    """Kernels under which each person gets the outcome that they would have had in a random group.

    The nodes of ``claim.given`` are held. Y depends only on them and on what is independent of S given them,
    so the claim holds exactly. A person often draws their own group, which keeps the cost near the entropy
    of S or below it, unless Y reads a cause of a held node that goes with S.
    """
    sensitive, (outcome,), given = claim.first, claim.others, claim.given
    upstream = network.ancestral([sensitive, *given])
    # The noise of these nodes goes with S, so they cannot keep it.
    tied = [n for n in upstream if n not in (sensitive, *given) and network.boundary([sensitive], [n], given)]
    fresh, unused = stand_in_names(network, [*tied, sensitive], "redrawn"), stand_in_names(network, network)
    kernels = {fresh[node]: network[node].renamed(fresh) for node in upstream if node in fresh}
    names = {node: fresh.get(node, node) for node in upstream}
    if network[sensitive].levels:
        apart = nx.restricted_view(network.dag, [sensitive], [])
        read = {p for n in network.ancestral([outcome]) if n not in upstream for p in network[n].parents}
        if (
            outcome in upstream
            or read.isdisjoint(tied)
            or any(nx.descendants(apart, n) & {*given} for n in tied)
        ):
            kernels[unused[sensitive]] = _propensity(network, sensitive, given, seed)
            names[sensitive] = unused[sensitive]
        else:  # The redrawn causes of S are those of a random member of the redrawn group.
            for node in tied:
                kind, levels = SwitchedLevel if network[node].levels else Switched, network[node].levels
                kernels[unused[node]] = kind((node, fresh[node], sensitive, fresh[sensitive]), levels)
                names[node] = unused[node]
    for node, old in network.ancestral(network[outcome].parents).items():
        if node not in upstream and (new := old.renamed(names).parents) != old.parents:
            parents, names[node] = (node, *dict.fromkeys([*old.parents, *new])), unused[node]
            kernels[unused[node]] = (MovedLevel if old.levels else Moved)(parents, old.levels, old, new)
    kernels[outcome] = network[outcome].renamed(names)
    needed = {outcome}
    for node in reversed(kernels):
        needed.update(kernels[node].parents if node in needed else ())
    return {node: kernel for node, kernel in kernels.items() if node in needed}


def _propensity(network: Network, sensitive: str, given: Collection[str], seed: int) -> Kernel:
    parents = network.boundary([sensitive], given)
    levels = {node: network[node].levels for node in (*parents, sensitive)}
    cases = Batch((seed,), _ROWS).cases(network.ancestral(levels))
    rows = Training(sensitive, parents, levels, cases, np.ones(_ROWS), _ROWS)
    form = choose(rows, [Multinomial(len(levels[sensitive]))], linear=False)
    return form.kernel(fit(form, rows).mode.theta)


class StandIn(Kernel):
    """A hidden function of its parents."""

    def transported(self, old: Inputs, values: Array, new: Inputs, jitter: Floats) -> Array:
        return super().transported(old, values, new, jitter) if self.levels else self.draw(new, jitter)

    def log_density(self, inputs: Inputs, values: Array) -> Array:
        """It is never observed, and where it is integrated out its density cancels."""
        return np.zeros(np.shape(values))

    def to_numpyro(self, inputs: Inputs) -> Any:
        raise GraphError(f"The stand-in for {self.parents[0]!r} has no form in NumPyro. Use sample().")


class Switched(StandIn):
    """The first parent if the last two are equal, and otherwise the second."""

    def draw(self, inputs: Inputs, noise: Floats) -> Array:
        return np.broadcast_to(np.where(inputs[2] == inputs[3], *inputs[:2]), noise.shape)


class SwitchedLevel(DiscreteKernel, Switched):
    def probabilities(self, inputs: Inputs) -> Array:
        return np.eye(len(self.levels))[np.where(inputs[2] == inputs[3], *inputs[:2])]


@dataclass(frozen=True, eq=False)
class Moved(StandIn):
    """The first parent's value at the same quantile of its own kernel, if that read the ``new`` nodes."""

    original: Kernel
    new: tuple[str, ...]

    def _parts(self, inputs: Inputs) -> tuple[Inputs, Array, Inputs]:
        values = dict(zip(self.parents, inputs, strict=True))
        return self.original.inputs(values), inputs[0], [values[node] for node in self.new]

    def draw(self, inputs: Inputs, noise: Floats) -> Array:
        noise, *inputs = np.broadcast_arrays(noise, *inputs)
        moved = self.original.transported(*self._parts([one.ravel() for one in inputs]), noise.ravel())
        return moved.reshape(noise.shape)

    def to_numpyro(self, inputs: Inputs) -> Any:
        import jax.numpy as jnp
        from numpyro.distributions import Delta

        if not isinstance(kernel := self.original, GaussianKernel):
            return super().to_numpyro(inputs)
        old, values, new = self._parts(inputs)
        return Delta(values + (kernel.predictor(new, jnp) - kernel.predictor(old, jnp))[..., 0])


@dataclass(frozen=True, eq=False)
class MovedLevel(DiscreteKernel, Moved):
    def probabilities(self, inputs: Inputs) -> Array:
        """The share of the old level's range of noise that falls in each new level's."""
        assert isinstance(self.original, DiscreteKernel)
        old, values, new = self._parts(np.broadcast_arrays(*inputs))
        lower, upper = (end[..., None] for end in self.original.ranks(old, values))
        sums = self.original.probabilities(new).cumsum(axis=-1)
        below = divide(sums - lower, upper - lower, sums).clip(0, 1)
        return np.diff(below[..., :-1], prepend=0, append=1)
