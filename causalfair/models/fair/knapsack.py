"""Meeting the target when so many people share a score that no threshold can.

Whole sets of tied people are then accepted or rejected: a knapsack problem, which HiGHS solves.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Codes, Floats

TIE = 1e-9  # Scores closer than this differ by rounding alone.
_MOST_CELLS = 48
_MOST_NODES = 5_000
# In accuracy: what a gap costs, so that it is aimed at zero and not at the edge of the tolerance; what it
# costs to reject a score above one that is accepted; and what it costs to drift from the rate aimed at.
_GAP_PRICE = 0.5
_REVERSAL_PRICE = 0.01
_DRIFT_PRICE = 0.05
_LEAST_SHARE_OF_AIM = 0.25  # Of each decision. One decision for all has no gap, and is of no use.


@dataclass(frozen=True, eq=False)
class Steps:
    """A decision for each interval of scores."""

    cuts: Floats
    accepted: NDArray[np.bool_]

    def decide(self, scores: Floats) -> NDArray[np.bool_]:
        return self.accepted[np.searchsorted(self.cuts, scores)]

    @property
    def reverses(self) -> bool:
        return bool((self.accepted[:-1] > self.accepted[1:]).any())


@dataclass(frozen=True)
class Limits:
    """The gap may pass ``allowed`` by ``slack``. ``rate``, if any, is the share to aim at accepting."""

    allowed: float
    slack: float
    rate: float | None


def best_steps(
    scores: Floats, lane: Codes, weights: Floats, margin: Floats, pull: Floats, limits: Limits
) -> dict[int, Steps]:
    """The most accurate steps for each lane that keep within the limits, if any are found."""
    cuts = {int(name): _cuts(scores[lane == name], weights[lane == name]) for name in np.unique(lane)}
    starts = np.cumsum([0, *(len(points) + 1 for points in cuts.values())])
    cell = np.empty(len(scores), dtype=np.intp)
    for start, (name, points) in zip(starts, cuts.items(), strict=False):
        cell[lane == name] = start + np.searchsorted(points, scores[lane == name])
    shares = weights / weights.sum()
    gains, pulls, sizes = (
        np.bincount(cell, part).astype(float) for part in (2 * margin * shares, pull, shares)
    )
    lower = np.setdiff1d(np.arange(starts[-1]), starts[1:] - 1)
    accepted = _solve(gains, pulls, sizes, lower, limits)
    if accepted is None:
        return {}
    parts = np.split(accepted, starts[1:-1])
    return {name: Steps(points, part) for (name, points), part in zip(cuts.items(), parts, strict=True)}


def _cuts(scores: Floats, weights: Floats) -> Floats:
    """Points between distinct scores. Where those are many, enough to set each heavy score apart."""
    order = np.argsort(scores)
    scores, share = scores[order], np.cumsum(weights[order]) / weights.sum()
    ends = np.flatnonzero(np.diff(scores) > TIE)
    if len(ends) > _MOST_CELLS:
        after = np.searchsorted(share[ends], np.arange(1, _MOST_CELLS) / _MOST_CELLS + TIE)
        ends = ends[np.unique(np.clip([after - 1, after], 0, len(ends) - 1))]
    return (scores[ends] + scores[ends + 1]) / 2


def _solve(
    gains: Floats, pulls: Floats, sizes: Floats, lower: Codes, limits: Limits
) -> "NDArray[np.bool_] | None":
    """Solves for the cells' decisions, a reversal above each ``lower`` cell, the miss and the drift."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    cells, pairs = len(gains), len(lower)
    identity = np.eye(cells + pairs + 2)
    miss, drift = identity[-2:]
    gap, rate = pulls @ identity[:cells], sizes @ identity[:cells]
    constraints = [
        LinearConstraint(identity[lower] - identity[lower + 1] - identity[cells:-2], ub=0),
        LinearConstraint([gap - miss, -gap - miss], ub=limits.allowed),
        LinearConstraint(miss, ub=0.99 * limits.slack),  # Room for HiGHS's own tolerance.
    ]
    if (aim := limits.rate) is not None:
        constraints += [
            LinearConstraint([rate - drift, -rate - drift], ub=[aim, -aim]),
            LinearConstraint(rate, _LEAST_SHARE_OF_AIM * aim, 1 - _LEAST_SHARE_OF_AIM * (1 - aim)),
        ]
    solution = milp(
        np.concatenate([-gains, np.full(pairs, _REVERSAL_PRICE), [_GAP_PRICE, _DRIFT_PRICE]]),
        integrality=np.arange(len(identity)) < cells,
        bounds=Bounds(0, 1),
        constraints=constraints,
        # After presolving, HiGHS sometimes prints a debugging line to standard output.
        options={"node_limit": _MOST_NODES, "presolve": False},
    )
    return None if solution.x is None else solution.x[:cells] > 0.5
