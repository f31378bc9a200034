"""The true value, under a model, of each index and of each kind of prejudice."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import rel_entr

from causalfair.data.columns import Floats
from causalfair.errors import LimitError
from causalfair.generative import exact
from causalfair.generative.blanks import blank_cells, set_apart
from causalfair.generative.network import Network, Values
from causalfair.generative.roles import is_binary, pooled_sides, sides
from causalfair.generative.simulated import Batch, Quantity, simulate
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import Independence
from causalfair.prejudice.evidence import Scale
from causalfair.stats.arrays import divide, shares
from causalfair.stats.gaps import mantel_haenszel_gap
from causalfair.stats.indices import INDICES, INFORMATION_INDICES
from causalfair.stats.information import expected_if_independent, mutual_information

# The only indices of a continuous S or Y, and the kinds that they measure.
INFORMATION_KINDS = {
    "mutual_information": "indirect",
    "conditional_mutual_information": "explainable_indirect",
}
# Information below these amounts, in nats, is taken for rounding or for simulation error.
_EXACT_FLOOR = 1e-13
_SIMULATED_FLOOR = 1e-6


@dataclass(frozen=True)
class TruePrejudice:
    """How far a model is from one independence.

    ``information`` is the conditional mutual information in nats. ``effect`` is what the test's effect
    estimates, on its ``scale``; both are None where the model defines no such figure.
    """

    kind: str
    information: Quantity
    effect: Quantity | None = None
    scale: Scale | None = None

    @property
    def present(self) -> bool:
        floor = _EXACT_FLOOR if self.information.exact else _SIMULATED_FLOOR + 3 * self.information.error
        return self.information > floor

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "present": self.present,
            "information": self.information.to_dict(),
            "effect": None if self.effect is None else self.effect.to_dict(),
            "scale": self.scale,
        }

    def __str__(self) -> str:
        effect = "" if self.effect is None else f", {self.scale} {self.effect}"
        return f"{self.kind}: {'present' if self.present else 'absent'} ({self.information} nats{effect})"


def exact_strata(
    graph: FairnessGraph, network: Network, targets: Sequence[str], given: Sequence[str], apart: bool
) -> "Floats | None":
    """Probabilities ``(stratum, *targets)`` with sides pooled, or None if exact inference is out of reach.

    Strata that differ only in nodes that say nothing more about the targets are one stratum.
    """
    nodes = [*network.boundary(targets, given), *targets]
    if exact.is_discrete(network, nodes):
        with suppress(LimitError):
            table = exact.marginal(network, nodes).reshape(-1, *network.shape(targets))
            if apart:
                table = set_apart(table, blank_cells(network, nodes[:-2]))
            return pooled_sides(graph, network, table, targets)
    return None


def simulated_strata(
    graph: FairnessGraph,
    network: Network,
    targets: Sequence[str],
    given: Sequence[str],
    batch: Batch,
    apart: bool,
) -> Floats:
    table = batch.strata(network, targets, network.boundary(targets, given), apart)
    return pooled_sides(graph, network, table, targets)


def _of_strata(
    graph: FairnessGraph,
    network: Network,
    targets: Sequence[str],
    given: Sequence[str],
    statistics: Mapping[str, Callable[[Floats], Any]],
    seed: int,
    apart: bool = False,
) -> dict[str, Quantity]:
    def measure(table: Floats) -> dict[str, Any]:
        return {name: statistic(table) for name, statistic in statistics.items()}

    if (table := exact_strata(graph, network, targets, given, apart)) is not None:
        return {name: Quantity(value) for name, value in measure(table).items()}
    return simulate(
        lambda batch: measure(simulated_strata(graph, network, targets, given, batch, apart)), seed
    )


def defined_indices(graph: FairnessGraph) -> dict[str, Callable[[Floats], Any]]:
    """The indices of a discrete S and Y: gaps and ratios need a protected group and a favourable outcome."""
    return {
        name: index
        for name, index in INDICES.items()
        if is_binary(graph) or name.removeprefix("conditional_") in INFORMATION_INDICES
    }


def true_indices(graph: FairnessGraph, network: Network, seed: int) -> dict[str, Quantity]:
    pair = (graph.sensitive, graph.outcome)
    if all(network.shape(pair)):
        return _of_strata(graph, network, pair, graph.explainable, defined_indices(graph), seed, apart=True)
    return {
        name: true_prejudice(graph, network, kind, seed).information
        for name, kind in INFORMATION_KINDS.items()
    }


def true_prejudice(graph: FairnessGraph, network: Network, kind: str, seed: int) -> TruePrejudice:
    found, scale = measure_dependence(graph, network, graph.independence(kind), seed)
    return TruePrejudice(
        kind, found["information"], found.get("effect"), scale if "effect" in found else None
    )


def measure_dependence(
    graph: FairnessGraph, network: Network, claim: Independence, seed: int
) -> tuple[dict[str, Quantity], Scale]:
    """The ``information`` against an independence of S and, where one is defined, the ``effect``."""
    if not claim.others:
        return {"information": Quantity(0)}, "gap"
    on_outcome = claim.others == (graph.outcome,)
    scale: Scale
    if on_outcome and all(network.shape([claim.first, graph.outcome])):
        statistics = {"information": mutual_information} | (
            {"effect": mantel_haenszel_gap} if is_binary(graph) else {}
        )
        found, scale = (
            _of_strata(graph, network, [claim.first, graph.outcome], claim.given, statistics, seed),
            "gap",
        )
    elif not on_outcome and network[claim.first].levels:
        found, scale = _of_groups(graph, network, claim, seed), "Cramér's V"
    else:
        found, scale = _of_numbers(graph, network, claim, seed), "partial correlation"
    if not found["information"].exact and is_implied(network, claim) and not _selects(graph, network):
        found = dict.fromkeys(found, Quantity(0))
    return found, scale


def is_implied(network: Network, claim: Independence) -> bool:
    return not network.boundary([claim.first], claim.others, claim.given)


def _selects(graph: FairnessGraph, network: Network) -> bool:
    """Whether some outcomes are on neither side, so that an audit leaves those people out."""
    side = sides(graph, network, graph.outcome)
    return side is not None and bool(side.min() < 0)


def _of_groups(graph: FairnessGraph, network: Network, claim: Independence, seed: int) -> dict[str, Quantity]:
    def groups_by_cell(table: Floats) -> Floats:
        return np.asarray(shares(table.reshape(1, *table.shape[:2], -1).sum(axis=-1)))

    def cramers_v(table: Floats) -> Any:
        joint = groups_by_cell(table)
        expected = expected_if_independent(joint)
        largest = max(min(joint.shape[-1], math.prod(network.shape(claim.others))) - 1, 1)
        return np.sqrt(divide((joint - expected) ** 2, expected).sum() / largest)

    statistics = {"information": lambda table: mutual_information(groups_by_cell(table))}
    if all(network.shape(claim.others)):
        statistics["effect"] = cramers_v
    targets = [claim.first, graph.outcome] if _selects(graph, network) else [claim.first]
    return _of_strata(graph, network, targets, claim.others, statistics, seed)


def _of_numbers(
    graph: FairnessGraph, network: Network, claim: Independence, seed: int
) -> dict[str, Quantity]:
    first, others, given = claim.first, claim.others, claim.given
    if exact.is_gaussian(network, [first, *others, *given]):
        before = exact.regression(network, first, given)[2]
        _, slopes, after = exact.regression(network, first, [*others, *given])
        unexplained = min((after / before) ** 2, 1.0) if before else 1.0
        found = {"information": Quantity(0.5 * math.log(1 / unexplained) if unexplained else math.inf)}
        if len(others) == 1:
            found["effect"] = Quantity(math.copysign(math.sqrt(1 - unexplained), slopes[0]))
        return found
    return simulate(lambda batch: {"information": information_in_batch(graph, network, claim, batch)}, seed)


def information_in_batch(graph: FairnessGraph, network: Network, claim: Independence, batch: Batch) -> float:
    cases = batch.cases(network)
    if sides(graph, network, claim.first) is not None:
        return _information_of_groups(graph, network, claim, batch, cases)

    def log_density(*nodes: str) -> Floats:
        return batch.log_density(network, {node: cases[node] for node in (*nodes, *claim.given)})

    with np.errstate(invalid="ignore"):
        together = log_density(claim.first, *claim.others) + log_density()
        ratios = together - log_density(claim.first) - log_density(*claim.others)
    return float(ratios[np.isfinite(ratios)].mean())


def _information_of_groups(
    graph: FairnessGraph, network: Network, claim: Independence, batch: Batch, cases: Values
) -> float:
    """With the levels of S pooled into the two groups and the rest left out, as in an audit."""

    def chances(*nodes: str) -> Floats:
        by_level = batch.chances(network, [claim.first], {node: cases[node] for node in nodes})
        return pooled_sides(graph, network, by_level, [claim.first])

    informed, uninformed = chances(*claim.others, *claim.given), chances(*claim.given)
    expected = divide(uninformed, uninformed.sum(axis=1, keepdims=True)) * informed.sum(axis=1, keepdims=True)
    terms = rel_entr(informed, expected)
    return float(terms[np.isfinite(terms)].sum() / informed.sum())
