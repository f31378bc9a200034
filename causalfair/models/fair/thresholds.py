"""Turning scores into hard decisions that meet the target.

With ``margin`` a row's probability less one half, and ``residual`` its group less the stratum's propensity,
the most accurate rule with a given gap accepts when ``margin > shift * residual``, where the shift is a
Lagrange multiplier. That is one threshold for each group. A blind model knows only the expected residual.
The shift is found exactly, by one sort.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Codes, Floats
from causalfair.errors import FitError
from causalfair.models.fair.knapsack import TIE, Limits, Steps, best_steps

RATE_TOLERANCE = 0.02
_BISECTIONS, _SLOW_BISECTIONS = 24, 8


@dataclass(frozen=True, eq=False)
class Scored:
    """What a rule sees of each row. For a blind model, ``group`` is 0 throughout."""

    margin: Floats
    residual: Floats
    block: Codes
    group: Codes

    def take(self, rows: Any) -> "Scored":
        return Scored(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class Goal:
    """Gaps up to ``allowed`` stay. A correction may miss by ``tolerance``, or half of one person's part.

    ``heaviest`` is the greatest sampling weight of a person. ``ratio`` is a floor on the impact ratio.
    """

    allowed: float
    tolerance: float
    randomize: bool
    heaviest: float = 1.0
    ratio: float = 0.0

    def room(self, step: float) -> float:
        """How far above the floor the lowest rate is aimed, so that a miss of ``step`` stays above it."""
        room = min(max(step, self.tolerance / 4) * 2, self.tolerance, (1 - self.ratio) / 10)
        return room if self.ratio else 0.0

    def slack(self, loadings: Floats) -> float:
        return max(self.tolerance, self.heaviest * float(np.abs(loadings).max()) / 2) + TIE

    def refuse_miss(self, block: Codes, accepted: Floats, loadings: Floats) -> None:
        """``accepted`` is each row's accepted mass."""
        for rows in rows_of_each(block):
            gap = accepted[rows] @ loadings[rows]
            if abs(gap) > self.allowed + self.slack(loadings[rows]):
                raise FitError(
                    f"The decisions miss the target: the nearest rule leaves a gap of {gap:+.3f}, and "
                    f"{self.allowed + self.tolerance:g} is allowed. Raise allowed_gap=, or use a model that "
                    "sees the group."
                )


@dataclass(frozen=True, eq=False)
class Rule:
    """Each block's shift; the shift that a lottery uses instead, with chance ``mix``; and where ties defeat
    every shift, the steps that decide in each block and group. ``offset`` is taken from every margin."""

    shift: Floats
    other_shift: Floats
    mix: Floats
    steps: Mapping[tuple[int, int], Steps]
    offset: float = 0.0

    @classmethod
    def plain(cls, blocks: int, offset: float = 0.0) -> "Rule":
        return cls(np.zeros(blocks), np.zeros(blocks), np.zeros(blocks), {}, offset)

    @property
    def reverses(self) -> bool:
        return any(steps.reverses for steps in self.steps.values())

    def threshold(self, rows: Scored) -> Floats:
        return self.offset + self.shift[rows.block] * rows.residual

    def chance(self, rows: Scored) -> Floats:
        """Each row's chance of acceptance: 0 or 1, except on the boundary of a lottery."""
        lead = rows.margin - self.threshold(rows)
        chance = (lead > 0).astype(float)
        if self.mix.any():
            other = rows.margin - self.offset > self.other_shift[rows.block] * rows.residual
            chance += self.mix[rows.block] * (other - chance)
        for block, inside in enumerate(rows_of_each(rows.block) if self.steps else ()):
            for group in np.unique(rows.group[inside]).tolist():
                if steps := self.steps.get((block, group)):
                    chosen = inside[rows.group[inside] == group]
                    chance[chosen] = steps.decide(lead[chosen])
        return chance


class Lottery(Rule):
    """Accepts each row with its own probability."""

    def chance(self, rows: Scored) -> Floats:
        return rows.margin + 0.5


def fit_rule(rows: Scored, weights: Floats, loadings: Floats, goal: Goal, rate: float | None = None) -> Rule:
    """The nearest that each block can come to the goal. Without a ``rate``, the most accurate such rule."""
    if rate is None:
        return _rule_at(0.0, rows, weights, loadings, goal, None)

    def rule_at(offset: float) -> Rule:
        return _rule_at(offset, rows, weights, loadings, goal, rate)

    def accepted(rule: Rule) -> float:
        return float(np.average(rule.chance(rows), weights=weights))

    rule = rule_at(offset_for_rate(rows, weights, loadings, goal, rate))
    if rule.steps and np.ptp(rows.block) and abs(accepted(rule) - rate) > RATE_TOLERANCE:
        # The quick search knew nothing of the steps, which may decide whole blocks alike.
        return rule_at(_bisect(lambda offset: accepted(rule_at(offset)), rate, _SLOW_BISECTIONS))
    return rule


def _rule_at(
    offset: float, rows: Scored, weights: Floats, loadings: Floats, goal: Goal, rate: float | None
) -> Rule:
    blocks = rows_of_each(rows.block)
    shifts = []
    steps: dict[tuple[int, int], Steps] = {}
    for block, inside in enumerate(blocks):
        part, gap_change = rows.take(inside), weights[inside] * loadings[inside]
        margin = part.margin - offset
        path = _Path(margin, part.residual, gap_change, goal.allowed)
        shifts.append(path.lottery() if goal.randomize else path.nearest())
        slack = goal.slack(loadings[inside])
        if not goal.randomize and path.miss() > slack:
            lead = margin - shifts[-1][0] * part.residual
            # One decision for a whole block is fair and useful, unless the block is everyone.
            aim = rate or float(np.average(lead > 0, weights=weights[inside]))
            limits = Limits(goal.allowed, slack, aim if len(blocks) == 1 else None)
            found = best_steps(lead, part.group, weights[inside], margin, gap_change, limits)
            steps |= {(block, group): own_steps for group, own_steps in found.items()}
    shift, other_shift, mix = np.array(shifts).T
    return Rule(shift, other_shift, mix, steps, offset)


def offset_for_rate(
    rows: Scored, weights: Floats, loadings: "Floats | None", goal: Goal, rate: float
) -> float:
    """The offset at which the share accepted comes nearest to ``rate``, once the gaps are closed."""
    blocks = [(rows.take(inside), inside) for inside in rows_of_each(rows.block)]

    def accepted(offset: float) -> float:
        total = 0.0
        for part, inside in blocks:
            lead = part.margin - offset
            if loadings is not None:
                path = _Path(lead, part.residual, weights[inside] * loadings[inside], goal.allowed)
                lead = lead - path.nearest()[0] * part.residual
            total += weights[inside][lead > 0].sum()
        return float(total / weights.sum())

    return _bisect(accepted, rate, _BISECTIONS)


def _bisect(accepted: Callable[[float], float], rate: float, steps: int) -> float:
    low, high = -0.5, 0.5
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (middle, high) if accepted(middle) > rate else (low, middle)
    # Both ends hug a score, so step clear of it: rounding must not change a decision.
    ends = {offset: accepted(offset) for offset in (low - TIE, high + TIE)}
    return min(ends, key=lambda offset: (ends[offset] in (0, 1), abs(ends[offset] - rate)))


class _Path:
    """Decisions change at finitely many shifts. ``excess[k]`` is the gap left to close at ``shifts[k]``."""

    def __init__(self, margin: Floats, residual: Floats, gap_change: Floats, allowed: float) -> None:
        accepted = margin > 0
        gap = gap_change @ accepted
        self.shifts, self.excess = np.zeros(1), np.array([max(abs(gap) - allowed, 0)])
        if self.excess[0] <= TIE:
            return
        direction = np.sign(gap)
        pressure = direction * residual
        movable = np.flatnonzero(np.where(accepted, pressure > TIE, pressure < -TIE))
        if not movable.size:
            return
        points = margin[movable] / pressure[movable]
        order = np.argsort(points)
        points, movable = points[order], movable[order]
        changes = np.cumsum(np.where(accepted[movable], -gap_change[movable], gap_change[movable]))
        following = np.append(points[1:], 2 * points[-1] + 1)
        apart: NDArray[np.bool_] = following - points > TIE * (1 + points)
        self.shifts = np.append(0, direction * (points + following)[apart] / 2)
        self.excess = np.append(self.excess, self.excess[0] + direction * changes[apart])
        # A blind model's path can cross zero again, further from the most accurate rule.
        if (crossed := self.excess <= TIE).any():
            end = int(crossed.argmax()) + 1
            self.shifts, self.excess = self.shifts[:end], self.excess[:end]

    def miss(self) -> float:
        return float(np.abs(self.excess).min())

    def nearest(self) -> tuple[float, float, float]:
        return float(self.shifts[(np.abs(self.excess) <= self.miss() + TIE).argmax()]), 0.0, 0.0

    def lottery(self) -> tuple[float, float, float]:
        """The shifts on both sides of the crossing, and the mixture of them that lands on it."""
        if self.excess[-1] >= -TIE:
            return self.nearest()
        before, after = self.excess[-2:]
        return self.shifts[-2], self.shifts[-1], before / (before - after)


def rows_of_each(codes: Codes) -> list[Codes]:
    """The rows that hold each code, from 0 up."""
    sizes = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")  # A radix sort.
    return np.split(order, np.cumsum(sizes)[:-1])
