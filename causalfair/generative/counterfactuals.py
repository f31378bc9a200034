"""What would have happened to the same people in the other group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalfair.errors import GraphError
from causalfair.generative.network import Network
from causalfair.generative.roles import sides
from causalfair.generative.simulated import Batch, Quantity, simulate
from causalfair.graph.declaration import FairnessGraph
from causalfair.stats.arrays import Array, ratio

_ROWS_IN_A_BATCH = 1 << 15


@dataclass(frozen=True)
class TrueCausation:
    """A model's probabilities of causation, with belonging to the unprotected group as the cause.

    ``pn``: of the favoured unprotected people, the share who would have been denied if protected.
    ``ps``: of the denied protected people, the share who would have been favoured if unprotected.
    ``pns``: of everyone, the share who are favoured if unprotected and denied if protected.
    """

    pn: Quantity
    ps: Quantity
    pns: Quantity

    def to_dict(self) -> dict[str, Any]:
        return {name: quantity.to_dict() for name, quantity in vars(self).items()}

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame.from_dict(self.to_dict(), orient="index")

    def __str__(self) -> str:
        return ", ".join(f"{name.upper()} {quantity}" for name, quantity in vars(self).items())


def true_causation(graph: FairnessGraph, network: Network, seed: int) -> TrueCausation:
    sensitive, outcome = graph.sensitive, graph.outcome
    group_of, outcome_of = sides(graph, network, sensitive), sides(graph, network, outcome)
    if group_of is None or outcome_of is None:
        raise GraphError("Probabilities of causation need a graph with protected= and favorable= values.")
    needed = network.ancestral([sensitive, outcome])

    def probabilities(batch: Batch) -> dict[str, Any]:
        noise = batch.noise(needed, batch.rows).__getitem__
        actual = needed.run(noise)[sensitive]
        group, rng = group_of[actual], np.random.default_rng(batch.seed)

        def outcome_in(side: int) -> Array:
            # Where a side pools several values, a newcomer takes that of a random member.
            members = actual[group == side]
            newcomers = rng.choice(members if members.size else np.flatnonzero(group_of == side), batch.rows)
            return outcome_of[
                needed.run(noise, {sensitive: np.where(group == side, actual, newcomers)})[outcome]
            ]

        denied_if_protected, favored_if_unprotected = outcome_in(0) == 0, outcome_in(1) == 1
        decisive = denied_if_protected & favored_if_unprotected
        among = {
            "pn": (group == 1) & favored_if_unprotected,
            "ps": (group == 0) & denied_if_protected,
            "pns": group >= 0,
        }
        return {name: ratio((decisive & people).sum(), people.sum()) for name, people in among.items()}

    if any(side not in group_of for side in (0, 1)):
        raise GraphError(f"Every level of {sensitive!r} is protected, so there is no other group to move to.")
    return TrueCausation(**simulate(probabilities, seed, _ROWS_IN_A_BATCH, particles=0))
