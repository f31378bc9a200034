"""Where many people share a score, no threshold may meet the target.

Whole sets of tied people are then accepted or rejected: a knapsack problem, which HiGHS solves.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, LinearConstraint, milp

from causalfair.data.columns import Codes, Floats
from causalfair.stats.arrays import divide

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
    """A decision, or a chance of acceptance, for each interval of scores."""

    cuts: Floats
    accepted: NDArray[Any]

    def decide(self, scores: Floats) -> NDArray[Any]:
        return self.accepted[np.searchsorted(self.cuts, scores)]

    @property
    def reverses(self) -> bool:
        return bool((self.accepted[:-1] > self.accepted[1:]).any())


@dataclass(frozen=True)
class Limits:
    """The gap may pass ``allowed`` by ``slack``. ``rate``, if any, is the share to aim at accepting."""

    allowed: "float | Floats"
    slack: "float | Floats"
    rate: float | None


def best_steps(
    scores: Floats, group: Codes, weights: Floats, margin: Floats, gap_change: Floats, limits: Limits
) -> dict[int, Steps]:
    """The most accurate steps for each group that keep within the limits, if any are found."""
    cuts = {int(name): _cuts(scores[group == name], weights[group == name]) for name in np.unique(group)}
    starts = np.cumsum([0, *(len(points) + 1 for points in cuts.values())])
    cell = np.empty(len(scores), dtype=np.intp)
    for start, (name, points) in zip(starts, cuts.items(), strict=False):
        cell[group == name] = start + np.searchsorted(points, scores[group == name])
    shares = weights / weights.sum()
    gains, gap_changes, sizes = (
        np.bincount(cell, part).astype(float) for part in (2 * margin * shares, gap_change, shares)
    )
    lower = np.setdiff1d(np.arange(starts[-1]), starts[1:] - 1)
    # Strata may be hundreds, and most need no search. Only a lone block has a rate to aim at.
    accepted = _ordered(gains, gap_changes, starts, limits) if limits.rate is None else None
    if accepted is None:
        accepted = knapsack(gains, np.array([gap_changes, -gap_changes]), sizes, limits, lower)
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


def _ordered(gains: Floats, gap_changes: Floats, starts: Codes, limits: Limits) -> "NDArray[np.bool_] | None":
    """The best threshold for each group, if Lagrange's bound shows that reversals could gain little more."""
    place = np.arange(len(gains))
    above = [(place >= np.arange(start, end + 1)[:, None]) & (place < end) for start, end in pairwise(starts)]
    gain, gap = (reduce(np.add.outer, [own @ part for own in above]) for part in (gains, gap_changes))
    miss = (np.abs(gap) - limits.allowed).clip(0)
    merit = np.where(miss < limits.slack, gain - _GAP_PRICE * miss, -np.inf)
    shifts = np.append(divide(gains, gap_changes), [0, -_GAP_PRICE, _GAP_PRICE])
    bounds = (gains - shifts[:, None] * gap_changes).clip(0).sum(axis=1) + np.abs(shifts) * limits.allowed
    if (
        np.min(bounds + (np.abs(shifts) - _GAP_PRICE).clip(0) * limits.slack)
        > merit.max() + 2 * _REVERSAL_PRICE
    ):
        return None
    best = np.unravel_index(merit.argmax(), merit.shape)
    return np.asarray(np.any([own[cut] for own, cut in zip(above, best, strict=True)], axis=0))


def knapsack(
    gains: Floats, changes: Floats, sizes: Floats, limits: Limits, lower: "Codes | None" = None
) -> "NDArray[np.bool_] | None":
    """The cells to accept, such that ``changes[gap, cell] @ accepted`` keeps within the limits.

    Where cells are ranked, ``lower`` are those with a next, and reversals and drift from the rate are priced.
    """
    drift_price, lower = (0, np.zeros(0, dtype=np.intp)) if lower is None else (_DRIFT_PRICE, lower)
    cells, identity = len(gains), np.eye(len(gains) + len(lower) + 2)
    miss, drift = identity[-2:]  # The miss is a share of the slack, less room for HiGHS's own tolerance.
    slack, rate = 0.99 * np.resize(limits.slack, len(changes)), sizes @ identity[:cells]
    constraints = [
        LinearConstraint(identity[lower] - identity[lower + 1] - identity[cells:-2], ub=0),
        LinearConstraint(changes @ identity[:cells] - np.outer(slack, miss), ub=limits.allowed),
    ]
    if (aim := limits.rate) is not None:
        constraints += [
            LinearConstraint([rate - drift, -rate - drift], ub=[aim, -aim]),
            LinearConstraint(rate, _LEAST_SHARE_OF_AIM * aim, 1 - _LEAST_SHARE_OF_AIM * (1 - aim)),
        ]
    solution = milp(
        np.r_[-gains, np.full(len(lower), _REVERSAL_PRICE), _GAP_PRICE * slack.min(), drift_price],
        integrality=np.arange(len(identity)) < cells,
        bounds=Bounds(0, 1),
        constraints=constraints,
        # After presolving, HiGHS sometimes prints a debugging line to standard output.
        options={"node_limit": _MOST_NODES, "presolve": False},
    )
    return None if solution.x is None else solution.x[:cells] > 0.5
