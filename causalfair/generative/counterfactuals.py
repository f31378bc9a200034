"""What would have happened to the same people in the other group."""

import math
from typing import Any

import networkx as nx
import numpy as np

from causalfair.data.columns import Floats, joint_codes
from causalfair.errors import GraphError
from causalfair.generative.kernels import DiscreteKernel
from causalfair.generative.network import Network
from causalfair.generative.results import TrueCausation
from causalfair.generative.roles import sides
from causalfair.generative.simulated import Batch, simulate
from causalfair.graph.declaration import FairnessGraph
from causalfair.stats.arrays import Array, ratio

_ROWS_IN_A_BATCH = 1 << 15
_MOST_STRATA = 64  # More would leave too few of a batch's rows in each to stand for its distribution.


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
            chance = decision.probabilities(needed.inputs(outcome, values)) @ (outcome_of == side)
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
