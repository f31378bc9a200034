"""The true value, under a model, of each index, kind of prejudice and probability of causation."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import networkx as nx
import numpy as np
from scipy.special import rel_entr

from causalfair.data.columns import Floats, joint_codes
from causalfair.errors import GraphError, LimitError
from causalfair.generative import exact
from causalfair.generative.effects import COPIES, PathEffect
from causalfair.generative.kernels import DiscreteKernel, Levels
from causalfair.generative.network import Network, Values
from causalfair.generative.results import Quantity, TrueCausation
from causalfair.generative.roles import compares_amounts, is_binary, pooled_sides, set_apart, sides
from causalfair.generative.simulated import Batch, as_rates, simulate
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import Independence
from causalfair.prejudice.evidence import Scale
from causalfair.stats.arrays import Array, divide, ratio, shares
from causalfair.stats.gaps import cv_score, group_rates, mantel_haenszel_gap, unexplained_gap
from causalfair.stats.indices import GAP_PARTS, INDICES, RATE_INDICES, Index
from causalfair.stats.information import expected_if_independent, mutual_information

# The information indices of a continuous S or Y, and the kinds that they measure.
INFORMATION_KINDS = {
    "mutual_information": "indirect",
    "conditional_mutual_information": "explainable_indirect",
}


Statistics: TypeAlias = Mapping[str, Callable[[Floats], Any]]
_ROWS_IN_A_BATCH = 1 << 15
_MOST_STRATA = 64  # More would leave too few of a batch's rows in each to stand for its distribution.


def _of_strata(
    graph: FairnessGraph,
    network: Network,
    targets: Sequence[str],
    given: Sequence[str],
    statistics: Statistics,
    seed: int,
    apart: bool = False,
) -> dict[str, Quantity]:
    """Statistics of the probabilities ``(stratum, *targets)`` with sides pooled, exact where possible."""

    def measure(table: Floats) -> dict[str, Any]:
        table = pooled_sides(graph, network, table, targets)
        return {name: statistic(table) for name, statistic in statistics.items()}

    # Strata that differ only in nodes that say nothing more about the targets are one stratum.
    given = network.boundary(targets, given)
    if exact.is_discrete(network, [*given, *targets]):
        with suppress(LimitError):
            table = exact.marginal(network, [*given, *targets]).reshape(-1, *network.shape(targets))
            found = measure(set_apart(table, network, network.cells(given)) if apart else table)
            return {name: Quantity(value) for name, value in found.items()}
    return simulate(lambda batch: measure(batch.strata(network, targets, given, apart)), seed)


def _share_of_unprotected_mean(gap: Index) -> Index:
    def relative(table: Floats) -> Any:
        return divide(gap(table), np.maximum(group_rates(table)[..., 1], 0), np.nan)

    return relative


def _in_units(gap: Index, levels: Levels) -> Index:
    """The gap in means of an outcome with these numeric levels. A continuous one's table is ready for it."""
    if not levels:
        return gap
    return lambda table: gap(as_rates(table.sum(axis=-1), table @ np.array(levels, dtype=float)))


def table_indices(graph: FairnessGraph, network: Network) -> Statistics:
    """The indices that are functions of the table of S and Y in the strata of X(E)."""
    if is_binary(graph):
        return INDICES
    indices: dict[str, Index] = {}
    if compares_amounts(graph, network):
        gaps = {"cv_score": cv_score, **GAP_PARTS}
        gaps["relative_gap"] = _share_of_unprotected_mean(cv_score)
        gaps["relative_unexplained_gap"] = _share_of_unprotected_mean(unexplained_gap)
        indices |= {name: _in_units(gap, network[graph.outcome].levels) for name, gap in gaps.items()}
    if all(network.shape([graph.sensitive, graph.outcome])):
        indices |= {n: one for n, one in INDICES.items() if n not in (*RATE_INDICES, *GAP_PARTS)}
    return indices


def true_table_indices(graph: FairnessGraph, network: Network, seed: int) -> dict[str, Quantity]:
    pair, indices = (graph.sensitive, graph.outcome), table_indices(graph, network)
    return _of_strata(graph, network, pair, graph.explainable, indices, seed, apart=True) if indices else {}


def true_indices(graph: FairnessGraph, network: Network, seed: int) -> dict[str, Quantity]:
    found = true_table_indices(graph, network, seed)
    for name, kind in INFORMATION_KINDS.items():
        if name not in found:
            found[name] = true_information(graph, network, graph.independence(kind), seed)
    return found


def true_effect(effect: PathEffect, network: Network, seed: int) -> Quantity:
    pair = (effect.graph.sensitive, effect.graph.outcome)
    if (twins := effect.twins(network)) is not None:
        with suppress(LimitError):
            return Quantity(float(effect.of_tables(*(exact.marginal(one, pair) for one in twins))))
    nodes = [*network.ancestral(pair), *COPIES]

    def found(batch: Batch) -> dict[str, float]:
        return {"effect": effect.simulated(network, batch.noise(nodes, batch.rows))}

    return simulate(found, seed, 1 << 14, particles=0)["effect"]


def true_information(graph: FairnessGraph, network: Network, claim: Independence, seed: int) -> Quantity:
    """The conditional mutual information against an independence of S."""
    return _dependence(graph, network, claim, seed)[0]["information"]


def true_prejudice(
    graph: FairnessGraph, network: Network, claim: Independence, seed: int
) -> tuple[Quantity, Quantity | None, Scale | None]:
    """The information against an independence, and the effect that its test estimates, with its scale."""
    found, scale = _dependence(graph, network, claim, seed)
    if claim.others == (graph.outcome,) and compares_amounts(graph, network):
        # Mantel and Haenszel's weights are the overlap weights, propensity × (1 - propensity), of the test.
        gap = {"effect": _in_units(mantel_haenszel_gap, network[graph.outcome].levels)}
        found["effect"] = Quantity(0)
        if not is_implied(network, claim):
            found |= _of_strata(graph, network, [claim.first, graph.outcome], claim.given, gap, seed)
    effect = found.get("effect")
    return found["information"], effect, None if effect is None else scale


def _dependence(
    graph: FairnessGraph, network: Network, claim: Independence, seed: int
) -> tuple[dict[str, Quantity], Scale]:
    """The ``information`` against an independence of S and, where it comes with it, the ``effect``."""
    pair = (claim.first, graph.outcome)
    on_outcome = claim.others == (graph.outcome,)
    scale: Scale = "gap"
    if not claim.others:
        found = {"information": Quantity(0)}
    elif on_outcome and all(network.shape(pair)):
        statistics: dict[str, Index] = {"information": mutual_information}
        if is_binary(graph):
            statistics["effect"] = mantel_haenszel_gap
        found = _of_strata(graph, network, pair, claim.given, statistics, seed)
    elif not on_outcome and network[claim.first].levels:
        found, scale = _of_groups(graph, network, claim, seed), "Cramér's V"
    elif found := _gaussian(network, claim):
        scale = "partial correlation"
    else:
        found = simulate(
            lambda batch: {"information": information_in_batch(graph, network, claim, batch)}, seed
        )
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


def _gaussian(network: Network, claim: Independence) -> dict[str, Quantity]:
    """The information and the partial correlation of linear-Gaussian nodes; nothing for others."""
    first, others, given = claim.first, claim.others, claim.given
    if not exact.is_gaussian(network, [first, *others, *given]):
        return {}
    before = exact.regression(network, first, given)[2]
    _, slopes, after = exact.regression(network, first, [*others, *given])
    unexplained = min((after / before) ** 2, 1.0) if before else 1.0
    found = {"information": Quantity(0.5 * math.log(1 / unexplained) if unexplained else math.inf)}
    if len(others) == 1:
        found["effect"] = Quantity(math.copysign(math.sqrt(1 - unexplained), slopes[0]))
    return found


def information_in_batch(graph: FairnessGraph, network: Network, claim: Independence, batch: Batch) -> float:
    if known := _gaussian(network, claim):
        return known["information"]
    network = network.ancestral([claim.first, *claim.others, *claim.given])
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


def true_causation(graph: FairnessGraph, network: Network, seed: int) -> TrueCausation:
    sensitive, outcome = graph.sensitive, graph.outcome
    group_of, outcome_of = sides(graph, network, sensitive), sides(graph, network, outcome)
    if group_of is None or outcome_of is None:
        raise GraphError("Probabilities of causation need a graph with protected= and favorable= values.")
    if any(side not in group_of for side in (0, 1)):
        raise GraphError(f"Every level of {sensitive!r} is protected, so there is no other group to move to.")
    needed = network.ancestral([sensitive, outcome])
    decision, covariates = needed[outcome], _covariates(needed, sensitive)
    assert isinstance(decision, DiscreteKernel)
    affected = nx.has_path(needed.pruned().dag, sensitive, outcome)

    def probabilities(batch: Batch) -> dict[str, Any]:
        noise = batch.noise(needed, batch.rows).__getitem__
        actual = needed.run(noise)
        group, rng = group_of[actual[sensitive]], np.random.default_rng(batch.seed)

        def world(side: int) -> tuple[Array, Array]:
            """Who is denied if protected (side 0) or favoured if unprotected (1), and with what chance."""
            # Where a side pools several values, a newcomer takes that of a random member.
            members = actual[sensitive][group == side]
            newcomers = rng.choice(members if members.size else np.flatnonzero(group_of == side), batch.rows)
            values = needed.run(noise, {sensitive: np.where(group == side, actual[sensitive], newcomers)})
            chance = decision.probabilities(decision.inputs(values)) @ (outcome_of == side)
            return outcome_of[values[outcome]] == side, np.broadcast_to(chance, batch.rows)

        (denied, denial), (favored, favor) = world(0), world(1)
        codes = [(actual[node], len(needed[node].levels)) for node in covariates]
        stratum, _ = joint_codes([(group + 1, 3), *codes], batch.rows)
        ends = _frechet_bounds(denial, favor, stratum)
        group_by_rank, found = group[np.argsort(stratum)], {}
        for name, groups, event, chance in (
            ("pn", [1], favored, favor),
            ("ps", [0], denied, denial),
            ("pns", [0, 1], True, 1.0),
        ):
            people = np.isin(group, groups)
            found[name] = ratio((denied & favored & people).sum(), (event & people).sum())
            for end, benefit in ends.items():
                found[name + end] = ratio(
                    affected * benefit @ np.isin(group_by_rank, groups), (chance * people).sum()
                )
        return found

    found = simulate(probabilities, seed, _ROWS_IN_A_BATCH, particles=0)
    bounds = {name: (found[name + "lower"], found[name + "upper"]) for name in ("pn", "ps", "pns")}
    return TrueCausation(found["pn"], found["ps"], found["pns"], bounds)


def _covariates(network: Network, sensitive: str) -> list[str]:
    """Discrete nodes that S cannot change, and that those which it can change read. Any subset is valid."""
    changed, kept = nx.descendants(network.dag, sensitive), list[str]()
    for node in network:
        read = node != sensitive and node not in changed and changed.intersection(network.dag[node])
        if read and 0 < math.prod(network.shape([*kept, node])) <= _MOST_STRATA:
            kept.append(node)
    return kept


def _frechet_bounds(denial: Floats, favor: Floats, stratum: Array) -> dict[str, Floats]:
    """The least and the greatest chance of both events, with the rows sorted by stratum.

    Under another coupling of the mediators, any row of one world could be the same person as any row of the
    other in its stratum. Both bounds are Monge costs, so their extremes pair the chances in order.
    """
    rising, falling = (denial[np.lexsort((sign * denial, stratum))] for sign in (1, -1))
    favor = favor[np.lexsort((favor, stratum))]
    return {"lower": np.maximum(favor + falling - 1, 0), "upper": np.minimum(favor, rising)}
