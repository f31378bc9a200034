"""Whether the two groups overlap, so that comparing them does not rest on extrapolation."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from causalfair.data.columns import Codes, Floats
from causalfair.generative.effects import PathEffect
from causalfair.generative.network import Network, Values
from causalfair.generative.simulated import Batch
from causalfair.stats.arrays import divide

_MOST_ROWS = 2_500  # Of each group.
_MARGIN = 0.25  # In log-odds. It covers the error of simulation, and the short range of a small sample.


def outside_shares(
    network: Network, sensitive: str, side: Codes, values: Values, mass: Floats
) -> list[float]:
    """The share of each group whose propensity, given the other ``values``, is past all of the other group's.

    This is the usual rule of common support, with the model's own propensity.
    """
    rng, group = np.random.default_rng(0), side[values[sensitive]]
    members = [rng.permutation(np.flatnonzero(group == one))[:_MOST_ROWS] for one in (0, 1)]
    rows = np.concatenate(members)
    evidence, batch = {node: column[rows] for node, column in values.items()}, Batch((0,), len(rows), 32)

    def log_density(one: int) -> Floats:
        each = (evidence | {sensitive: np.full(len(rows), level)} for level in np.flatnonzero(side == one))
        return np.asarray(logsumexp([batch.log_density(network, case) for case in each], axis=0))

    first, second = np.split(log_density(1) - log_density(0), [len(members[0])])
    outside = first < second.min(initial=np.inf) - _MARGIN, second > first.max(initial=-np.inf) + _MARGIN
    return [
        float(divide(mass[own] @ past, mass[own].sum())) for own, past in zip(members, outside, strict=True)
    ]


def comparisons(effect: PathEffect, network: Network) -> Iterator[tuple[list[str], list[int]]]:
    """The nodes on which an effect compares the groups, and the groups whose people need comparators."""
    graph, route = effect.graph, effect.route
    causes = [node for node in network.ancestral([graph.outcome]) if node != graph.sensitive]
    read = {parent for node in causes if node in effect.changed for parent in network[node].parents}
    seen = [node for node in causes if node in read and node not in graph.hidden]
    confounders = [node for node in seen if node not in effect.changed]
    yield confounders, sorted(set(effect.side[effect.members].tolist()))
    # A mediator that S does not reach by every path has, beside one group's S, the other group's values.
    if held := [node for node in seen if node in effect.changed and (route.shown or node not in route.reach)]:
        yield [*confounders, *held], [0, 1] if route.shown else [effect.baseline]
