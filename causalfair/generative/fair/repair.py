"""What every way of making a network fair gives back, and what they share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from causalfair.generative.kernels import Kernel
from causalfair.generative.network import Network


@dataclass(frozen=True)
class FairNetwork:
    """A fair network. ``optimal`` says that no fair model is nearer; ``cost`` is None unless known."""

    network: Network
    method: str
    optimal: bool = True
    cost: float | None = None


def stand_in_names(network: Network, nodes: Collection[str], role: str = "stand-in") -> dict[str, str]:
    """An unused name for a hidden copy of each node."""

    def unused(name: str) -> str:
        return unused(name + "'") if name in network else name

    return {node: unused(f"{node} ({role})") for node in nodes}


def reading(kernel: Kernel, names: Mapping[str, str]) -> Kernel:
    """The kernel with stand-ins in place of some parents."""
    return replace(kernel, parents=tuple(names.get(parent, parent) for parent in kernel.parents))
