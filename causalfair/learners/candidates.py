"""Cheap screens for terms that the residuals ask for: products, steps, boxes and waves along a direction.

A term's cost is twice the log of the number of rivals that it was picked from, so noise seldom pays it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import numpy as np
from scipy import sparse

from causalfair.data.columns import Floats
from causalfair.learners.basis import Basis, Ranked, Terms, one_hot, stacked, weighted_sums

MOST_IN_TRIPLES = 7

Cut: TypeAlias = tuple[int, int, bool]  # feature, last bin of the lower side, whether the upper side is meant


@dataclass(frozen=True)
class Candidate:
    values: Terms
    cost: float
    cuts: tuple[Cut, ...] = ()
    rough: bool = False  # A step along an estimated index is misplaced in many rows, however plain it is.


def best_two(squares: Floats | Terms) -> Floats:
    """A term's merit: the sum of its two largest squared scores, over the targets on the first axis."""
    return np.asarray((squares if len(squares) <= 2 else np.sort(squares, axis=0)[-2:]).sum(axis=0))


def _largest(merits: Floats, count: int) -> list[tuple[int, ...]]:
    places = np.argsort(-merits, axis=None, kind="stable")[:count]
    return list(zip(*np.unravel_index(places, merits.shape), strict=True))


@dataclass(frozen=True)
class Residuals:
    """``values`` is (target, row). Each target's variance is its total, spread over rows by ``shape``."""

    values: Terms
    totals: Floats
    shape: Terms

    def scaled(self) -> Terms:
        """Values whose sum over all rows has unit variance."""
        return np.asarray(self.values / np.sqrt(self.totals[:, None]).astype(np.float32))


class Screen:
    def __init__(self, basis: Basis, weights: Floats) -> None:
        self.basis, self.weights = basis, weights
        pairs = combinations(basis.factors[:MOST_IN_TRIPLES], 2)
        self.roots = np.concatenate([basis.factors, stacked([a * b for a, b in pairs], len(weights))])
        pair_costs = [a + b - 2 * np.log(6) for a, b in combinations(basis.factor_costs[:MOST_IN_TRIPLES], 2)]
        self.root_costs = np.concatenate([basis.factor_costs - 2 * np.log(2), pair_costs])
        self.root_spreads: Floats | None = None
        self.resolution = int(basis.bins.max(initial=0)) + 1
        self.histogram = sparse.vstack(
            [sparse.csr_array((0, len(weights)), dtype=np.float32)]
            + [one_hot(bins, self.resolution) for bins in basis.bins],
            format="csc",
        )
        self.cut_cost = 2 * np.log(max(len(basis.bins), 1)) + 6

    def products(self, residuals: Residuals, parents: Sequence[Candidate], count: int) -> list[Candidate]:
        """A factor times one or two others, or times a term that was already found."""
        factors, costs = self.basis.factors, self.basis.factor_costs
        if not len(factors):
            return []
        left = [*self.roots, *(parent.values for parent in parents)]
        found = stacked(left[len(self.roots) :], factors.shape[1])
        left_costs = np.concatenate([self.root_costs, np.full(len(parents), 2 * np.log(len(parents) + 2))])
        sums = np.array(
            [
                np.vstack([weighted_sums(part, factors, residual) for part in (self.roots, found)])
                for residual in residuals.values
            ]
        )
        # The roots' spreads only rank candidates, and change little from round to round.
        if self.root_spreads is None:
            self.root_spreads = weighted_sums(self.roots, factors, residuals.shape, squared=True)
        spreads = (
            np.vstack([self.root_spreads, weighted_sums(found, factors, residuals.shape, squared=True)])
            * residuals.totals[:, None, None]
        )
        prices = left_costs[:, None] + costs
        merits = best_two(sums**2 / (spreads + 1)) - prices / 2
        merits[np.triu_indices(len(factors), 1)] = -np.inf
        return [Candidate(left[i] * factors[j], prices[i, j]) for i, j in _largest(merits, count)]

    def boxes(self, residuals: Residuals, found: Sequence[Candidate], count: int) -> list[Candidate]:
        """Steps in one feature, and boxes of up to four sides grown from them or from boxes already found."""
        if not len(self.basis.bins):
            return []
        steps = self._best_cuts(residuals, [()], count // 3)
        roots = [((feature, edge, upper),) for ((feature, edge, _),) in steps[:3] for upper in (False, True)]
        grown = self._best_cuts(residuals, roots, count // 4)
        # A side placed before the others were known is placed again.
        earlier = [term.cuts for term in found if term.cuts][-4:] + grown[:2]
        relaxed = [box[:side] + box[side + 1 :] for box in earlier for side in range(len(box))]
        parents = list(dict.fromkeys(box for box in relaxed + earlier if 0 < len(box) < 4))
        boxes = dict.fromkeys(steps + grown + self._best_cuts(residuals, parents[:10], count // 2))
        return [
            Candidate(self._inside(box), self.cut_cost * (1 + 0.7 * (len(box) - 1)), box) for box in boxes
        ]

    def _inside(self, box: tuple[Cut, ...]) -> Terms:
        inside = np.ones(len(self.weights), dtype=bool)
        for feature, edge, upper in box:
            inside &= (self.basis.bins[feature] > edge) == upper
        return inside.astype(np.float32)

    def _best_cuts(
        self, residuals: Residuals, parents: Sequence[tuple[Cut, ...]], count: int
    ) -> list[tuple[Cut, ...]]:
        if not parents:
            return []
        masks = np.array([self._inside(box) for box in parents])
        vectors = np.vstack([residuals.shape, residuals.values])
        counted = self.histogram @ (vectors[:, None] * masks).reshape(-1, masks.shape[1]).T
        below = counted.T.reshape(len(vectors), len(parents), -1, self.resolution).cumsum(axis=-1)
        sides = np.stack([below, below[..., -1:] - below], axis=-2)
        # Smooth terms absorb most of a wide step, so its variance stops growing with its width.
        spreads = np.clip(sides[0], 0, 0.04) * residuals.totals[:, None, None, None, None] + 1
        merits = best_two(sides[1:] ** 2 / spreads)
        edges = merits.argmax(axis=-1)
        return [
            (*parents[parent], (int(feature), int(edges[parent, feature, upper]), bool(upper)))
            for parent, feature, upper in _largest(merits.max(axis=-1), count)
        ]

    def bends(self, residuals: Residuals, scores: Floats, cores: Terms) -> list[Candidate]:
        """Curves in the fitted scores and steps in them or their cores, for a link not as assumed."""
        scaled = residuals.scaled()
        candidates = [Candidate(best_step(index, scaled), 12.0, rough=True) for index in (*cores, *scores)]
        for score in scores:
            waves = Ranked.of(score, self.weights).waves(6)[1:]
            candidates += [Candidate(wave, 2 * np.log(12 * order)) for order, wave in enumerate(waves, 2)]
        return candidates


def best_step(index: Floats | Terms, residuals: Terms) -> Terms:
    """The indicator of the rows beyond the point where the residuals' running sum peaks."""
    order = np.argsort(index)
    edge = index[order[best_two(np.cumsum(residuals[:, order], axis=1) ** 2).argmax()]]
    return np.asarray(index > edge, dtype=np.float32)
