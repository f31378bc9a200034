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
# In accuracy: what a gap costs, so that it is aimed at zero and not at the edge of the tolerance; and what it
# costs to reject a score above one that is accepted.
_GAP_PRICE = 0.5
_REVERSAL_PRICE = 0.01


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


def best_steps(
    scores: Floats, lane: Codes, weights: Floats, margin: Floats, pull: Floats, allowed: float, slack: float
) -> dict[int, Steps]:
    """The most accurate steps for each lane that keep the gap within ``allowed + slack``; none, if none is found."""
    cuts = {int(name): _cuts(scores[lane == name], weights[lane == name]) for name in np.unique(lane)}
    starts = np.cumsum([0, *(len(points) + 1 for points in cuts.values())])
    cell = np.empty(len(scores), dtype=np.intp)
    for start, (name, points) in zip(starts, cuts.items(), strict=False):
        cell[lane == name] = start + np.searchsorted(points, scores[lane == name])
    gains = np.bincount(cell, 2 * margin * weights) / weights.sum()
    lower = np.setdiff1d(np.arange(starts[-1]), starts[1:] - 1)
    accepted = _solve(gains, np.bincount(cell, pull), lower, allowed, slack)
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
    gains: Floats, pulls: Floats, lower: Codes, allowed: float, slack: float
) -> "NDArray[np.bool_] | None":
    """The variables are each cell's decision, a reversal above each of the ``lower`` cells, and the miss."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    cells, pairs = len(gains), len(lower)
    identity = np.eye(cells)
    reversals = np.hstack([identity[lower] - identity[lower + 1], -np.eye(pairs), np.zeros((pairs, 1))])
    gap = [np.concatenate([sign * pulls, np.zeros(pairs), [-1]]) for sign in (1, -1)]
    solution = milp(
        np.concatenate([-gains, np.full(pairs, _REVERSAL_PRICE), [_GAP_PRICE]]),
        integrality=np.arange(cells + pairs + 1) < cells,
        bounds=Bounds(0, np.append(np.ones(cells + pairs), 0.99 * slack)),  # Room for HiGHS's own tolerance.
        constraints=LinearConstraint(
            np.vstack([reversals, *gap]), ub=np.append(np.zeros(pairs), [allowed, allowed])
        ),
        options={"node_limit": _MOST_NODES},
    )
    return None if solution.x is None else solution.x[:cells] > 0.5
