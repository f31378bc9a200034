"""Thresholds for any number of groups, under parity, a floor on the impact ratio, or equal error rates.

As its threshold falls, a group's rates trace a curve: for equalised odds, the ROC curve. A linear programme
picks the most accurate points within the curves' hulls that meet the target (Hardt, Price and Srebro, 2016).
A point off the curve needs a band of scores, in which a lottery decides or only an interval is accepted.
The band has a fixed shape where it can: a search among all bands picks chance dips of the empirical ROC
curve, which new people do not share.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import brentq, linprog
from scipy.special import expit, logit

from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.errors import FitError, listing
from causalfair.models.fair.knapsack import TIE, Steps
from causalfair.models.fair.small_groups import FEWEST_APART, credibility, quantiles, shrunk_means
from causalfair.models.fair.thresholds import Goal, rows_of_each
from causalfair.stats.arrays import divide

_GRID, _COARSE_GRID, _MOST_FINE_GROUPS = 256, 64, 20  # The thresholds that the programme chooses among.
_BORROWED = 200
_BAND_PRICE = 0.004  # The miss in a rate that is worth a band as wide as the whole group.
_NEARLY_CERTAIN = 1e-6


@dataclass(frozen=True, eq=False)
class GroupSteps:
    """Each group's chances of acceptance by score. The last entry is for people of no known group."""

    steps: tuple[Steps, ...]

    @property
    def reverses(self) -> bool:
        return any(steps.reverses for steps in self.steps[:-1])

    def decide(self, margin: Floats, people: FramedDataset, stratum: Codes) -> tuple[Floats, Floats]:
        """Each row's threshold, or the middle of its band, and its chance of acceptance."""
        chance = np.empty(len(people))
        for steps, rows in zip(self.steps, rows_of_each(people.member), strict=False):
            chance[rows] = steps.decide(margin[rows])
        return np.array([steps.cuts.clip(-0.5, 0.5).mean() for steps in self.steps])[people.member], chance


@dataclass(frozen=True, eq=False)
class _Curve:
    """Position ``k`` accepts the ``k`` highest distinct scores, which are those above ``cuts[k]``.

    ``rates[outcome, k]`` are what the target compares, and ``share[k]`` is the share of the group accepted.
    ``step`` is one person's part in a rate.
    """

    cuts: Floats
    rates: Floats
    share: Floats
    gain: Floats
    step: float

    @classmethod
    def of(cls, margin: Floats, mass: Floats, compared: Floats, step: float) -> "_Curve":
        order = np.argsort(-margin)
        margin, mass = margin[order], mass[order] / mass.sum()
        ends = np.append(np.flatnonzero(-np.diff(margin) > TIE), len(margin) - 1)
        share, gain, *rates = (
            np.append(0, np.cumsum(part)[ends]) for part in (mass, 2 * margin * mass, *compared[:, order])
        )
        if len(rates) == 2:  # The two error rates fix the accuracy.
            favoured = mass @ margin + 0.5
            gain = favoured * rates[1] - (1 - favoured) * rates[0]
        between = (margin[ends[:-1]] + margin[ends[:-1] + 1]) / 2
        return cls(np.r_[np.inf, between, -np.inf], np.array(rates), share, gain, step)

    @property
    def progress(self) -> Floats:
        return np.asarray(self.rates.mean(axis=0))

    def grid(self, size: int) -> Codes:
        if len(self.cuts) <= size:
            return np.arange(len(self.cuts))
        even, last = np.searchsorted(self.progress + self.share, np.linspace(0, 2, size)), len(self.cuts) - 1
        return np.union1d(even.clip(0, last), [self.gain.argmax(), last])

    def reach(self, point: Floats, goal: Goal, size: int) -> tuple[Steps, Floats]:
        """The simplest steps whose rates come near the point, and those rates."""
        misses = np.abs(self.rates.T - point).max(axis=1)
        near = TIE if goal.randomize else max(goal.tolerance / 4, self.step / 2) + TIE
        positions, weights = np.array([np.lexsort((-self.gain, misses.round(9)))[0]]), np.ones(1)
        if misses.min() > near:
            grid = self.grid(size)
            positions, weights = (
                self._lottery(point, grid) if goal.randomize else self._interval(point, grid, near)
            )
        order = np.argsort(-positions, kind="stable")
        chances = np.append(0, np.cumsum(weights[order])).round(9)
        distinct = np.append(np.diff(positions[order]) != 0, True)
        steps = Steps(self.cuts[positions[order]][distinct], chances[np.append(True, distinct)])
        return steps, self.rates[:, positions] @ weights

    def _nearest(self, progress: Floats) -> Codes:
        own = self.progress
        return np.searchsorted((own[1:] + own[:-1]) / 2, progress)

    def _ramp(self, point: Floats) -> tuple[Codes, Floats] | None:
        """The even mixture of the thresholds in one window that lands on the point, if there is one."""
        positions = self._nearest(np.arange(-_GRID, 2 * _GRID) / _GRID)
        rates, place = self.rates[:, positions], np.arange(len(positions))
        progress, aim = rates.mean(axis=0), point.mean().clip(TIE, 1 - TIE)

        def window(start: float, width: float) -> Floats:
            return np.asarray(
                (np.minimum(place + 1, start + width) - np.maximum(place, start)).clip(0) / width
            )

        def centred(width: float) -> Floats:
            return window(brentq(lambda start: window(start, width) @ progress - aim, 0, 2 * _GRID), width)

        def height(width: float) -> float:
            return float(np.diff(rates @ centred(width) - point)[0])

        if not height(1) > 0 > height(_GRID):
            return None
        weights = centred(brentq(height, 1, _GRID))
        return positions[weights > 0], weights[weights > 0]

    def _lottery(self, point: Floats, grid: Codes) -> tuple[Codes, Floats]:
        """A ramp, or else the mixture of thresholds that lands on the point with the narrowest band."""
        count = len(point)
        if count == 2 and (ramp := self._ramp(point)):
            return ramp
        misses = np.c_[self.rates[:, grid], np.eye(count), -np.eye(count)]
        solution = linprog(
            np.append((self.progress[grid] - point.mean()) ** 2, np.full(2 * count, 100)),
            A_eq=np.vstack([misses, np.arange(misses.shape[1]) < len(grid)]),
            b_eq=np.append(point, 1),
        )
        weights = solution.x[: len(grid)]
        return grid[weights > TIE], weights[weights > TIE] / weights[weights > TIE].sum()

    def _interval(self, point: Floats, grid: Codes, near: float) -> tuple[Codes, Floats]:
        """Accept the scores down to one position, and also those between two later ones."""
        aim, progress = point.mean(), self.progress

        def tried(start: Codes, end: Codes) -> tuple[Codes, Floats]:
            top = np.minimum(self._nearest(aim - progress[end] + progress[start]), start)
            reached = self.rates[:, top] + self.rates[:, end] - self.rates[:, start]
            return np.c_[top, start, end], np.abs(reached.T - point).max(axis=1)

        # First, two equal stretches on both sides of the threshold trade places.
        length = np.linspace(0, max(aim, 1 - aim), 4 * _GRID)
        ends = aim + np.minimum(length, 1 - aim)
        bands, misses = tried(self._nearest(ends - np.minimum(length, aim)), self._nearest(ends))
        if len(point) == 2 and (close := np.flatnonzero(misses <= near)).size:
            best = close[len(close) // 2]
        else:
            bands, misses = tried(*(grid[part] for part in np.triu_indices(len(grid))))
            best = np.argmin(misses + _BAND_PRICE * (self.share[bands[:, 2]] - self.share[bands[:, 0]]))
        return bands[best], np.array([1.0, -1.0, 1.0])


def fit_steps(
    margin: Floats, people: FramedDataset, outcomes: tuple[int, ...], goal: Goal, rate: float | None
) -> GroupSteps | None:
    """Steps that equalise the rates among people with these outcomes, or among all. None if ties bar it."""
    curves = _curves(margin, people, outcomes)
    flat = [people.members[member] for member, curve in curves.items() if len(curve.cuts) == 2]
    if len(outcomes) == 2 and not goal.allowed and 0 < len(flat) < len(curves):
        raise FitError(
            f"Everyone in {listing(flat)} has the same score, so the odds are equal only if all scores are "
            "ignored. Pool that group with another, leave it out, or add features that tell its people apart."
        )
    size = _GRID if len(curves) <= _MOST_FINE_GROUPS else _COARSE_GRID
    mass = np.bincount(people.member, people.mass)[list(curves)] / people.mass.sum()
    points = _best_points(list(curves.values()), mass, goal, rate, size)
    reached = {
        member: curve.reach(point, goal, size)
        for (member, curve), point in zip(curves.items(), points, strict=True)
    }
    rates = np.array([own for _, own in reached.values()])
    slack = np.array([[max(goal.tolerance, curve.step) / 2 + TIE] for curve in curves.values()])
    lowest, highest = (rates + slack).min(axis=0), (rates - slack).max(axis=0)
    if np.any(highest - lowest > goal.allowed) or np.any(lowest < goal.ratio * highest):
        return None
    everyone = _own_curve(margin, people, outcomes).reach(mass @ points, goal, size)[0]
    members = range(len(people.members) + 1)
    return GroupSteps(tuple(reached[member][0] if member in reached else everyone for member in members))


def _curves(margin: Floats, people: FramedDataset, outcomes: tuple[int, ...]) -> dict[int, _Curve]:
    """A small group's scores are mixed with everyone's spread of scores, about its own shrunk mean."""
    means, deviations = shrunk_means(logit((margin + 0.5).clip(_NEARLY_CERTAIN, 1 - _NEARLY_CERTAIN)), people)
    spread, curves = quantiles(deviations, people.mass, _BORROWED), {}
    for member, rows in enumerate(rows_of_each(people.member)):
        if rows.size:
            own = replace(people, features={}).take(rows)
            # Where many share a score, the group's own counts say more than any smooth shape.
            smooth = own.rows_used < FEWEST_APART or (
                credibility(own.rows_used) < 1 and 2 * len(np.unique(margin[rows])) > own.rows_used
            )
            borrowed = expit(means[member] + spread) - 0.5 if smooth else None
            curves[member] = _own_curve(margin[rows], own, outcomes, borrowed)
    return curves


def _own_curve(
    margin: Floats, people: FramedDataset, outcomes: tuple[int, ...], borrowed: "Floats | None" = None
) -> _Curve:
    """Where an outcome is rare, those who have it are mixed with those who are expected to."""
    heads = np.bincount(people.label, people.weights, 2)[list(outcomes)] if outcomes else people.weights.sum()
    own_mass, label = people.mass / people.mass.sum(), people.label
    mass = own_mass
    if borrowed is not None:
        own, nothing = credibility(people.weights.sum()), np.zeros(len(borrowed))
        mass = np.append(own * own_mass, nothing + (1 - own) / len(borrowed))
        margin = np.append(margin, borrowed)
        own_mass, label = np.append(own_mass, nothing), np.append(label, nothing)
    compared = mass[None]
    if outcomes:
        seen = np.array([own_mass * (label == outcome) for outcome in outcomes])
        expected = np.array([mass * (0.5 + (2 * outcome - 1) * margin + TIE) for outcome in outcomes])
        seen, expected = (divide(part, part.sum(axis=1, keepdims=True)) for part in (seen, expected))
        compared = expected + credibility(heads)[:, None] * (seen - expected)
    heaviest = people.person_weight.max() / np.average(people.person_weight, weights=people.weights)
    return _Curve.of(margin, mass, compared, float(heaviest / max(np.min(heads), 1)))


def _best_points(curves: list[_Curve], mass: Floats, goal: Goal, rate: float | None, size: int) -> Floats:
    """With axes (group, rate). The unknowns are each group's mixture of thresholds, and each rate's range."""
    pairs, count = [(curve, curve.grid(size)) for curve in curves], len(curves[0].rates)
    rates = sparse.block_diag([sparse.coo_array(curve.rates[:, grid]) for curve, grid in pairs], format="csr")
    gains = np.concatenate([own * curve.gain[grid] for own, (curve, grid) in zip(mass, pairs, strict=True)])
    shares = np.concatenate([own * curve.share[grid] for own, (curve, grid) in zip(mass, pairs, strict=True)])
    each, one = np.tile(np.eye(count), (len(curves), 1)), np.eye(count)
    within = sparse.bmat(
        [[-rates, each, None], [rates, None, -each], [None, -one, one], [None, -one, goal.ratio * one]]
    )
    room = goal.room(max(curve.step for curve in curves))
    totals: Any = sparse.block_diag([sparse.coo_array(np.ones((1, len(grid)))) for _, grid in pairs])
    totals = totals if rate is None else sparse.vstack([totals, shares[None]])
    solution = linprog(
        np.append(-gains, np.zeros(2 * count)),
        A_ub=within,
        b_ub=np.r_[np.zeros(2 * len(each)), np.full(count, goal.allowed), np.full(count, -room)],
        A_eq=sparse.hstack([totals, np.zeros((totals.shape[0], 2 * count))]),
        b_eq=np.append(np.ones(len(curves)), [] if rate is None else rate),
    )
    if not solution.success:
        raise FitError(f"HiGHS found no thresholds for the target: {solution.message}")
    return np.asarray(rates @ solution.x[: len(gains)]).reshape(len(curves), count)
