"""Cheap screens for terms that the residuals ask for: products, steps, boxes and curves in the scores.

A term's cost is twice the log of the number of rivals that it was picked from, so noise seldom pays it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise

import numpy as np
from scipy import sparse

from causalfair.data.columns import Floats
from causalfair.learners.basis import BLOCK, Basis, stacked, weighted_sums
from causalfair.learners.ranks import SmoothRank, Terms
from causalfair.learners.terms import Cut, Expansion, Recipe, Term

MOST_IN_TRIPLES = 7
TILE = 32  # Factors at a time, so that most products of two are summed once rather than twice.
LEAST_COST = 2.0  # Akaike's, for a product of a lone feature's factors, which has next to no rivals.
STEP_COST = 12.0
ROUNDING = 4e-6  # Of an index in single precision, as a share of its largest value.


def best_two(squares: Floats | Terms) -> Floats:
    """A term's merit: the sum of its two largest squared scores, over the targets on the first axis."""
    if len(squares) <= 2:
        return np.asarray(squares.sum(axis=0))
    first, second = np.maximum(squares[0], squares[1]), np.minimum(squares[0], squares[1])
    for square in squares[2:]:
        first, second = np.maximum(first, square), np.maximum(second, np.minimum(first, square))
    return np.asarray(first + second)


def _largest(merits: Floats, count: int) -> list[tuple[int, ...]]:
    flat = -merits.ravel()
    places = (
        np.flatnonzero(flat <= np.partition(flat, count)[count])
        if len(flat) > count
        else np.arange(len(flat))
    )
    places = places[np.argsort(flat[places], kind="stable")[:count]]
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


class ProductScreen:
    """A factor times one or two others, or times a term that was already found."""

    def __init__(self, expansion: Expansion) -> None:
        basis, self.expansion = expansion.basis, expansion
        self.factors, self.costs = basis.factors, basis.factor_costs
        self.pairs = list(combinations(range(min(len(self.factors), MOST_IN_TRIPLES)), 2))
        self.doubles = stacked([self.factors[a] * self.factors[b] for a, b in self.pairs], basis.rows)
        self.spreads: Floats | None = None

    def products(self, residuals: Residuals, parents: Sequence[int], count: int) -> list[Term]:
        if not len(factors := self.factors):
            return []
        found = self.expansion.found_values(list(parents))
        sums = self._sums(residuals.values, found)
        # These spreads only rank candidates, and change little from round to round.
        if self.spreads is None:
            self.spreads = self._sums(residuals.shape[None], found[:0], squared=True)[0]
        spreads = np.vstack([self.spreads, weighted_sums(found, factors, residuals.shape, squared=True)])
        own_costs = [
            *(self.costs - 2 * np.log(2)),
            *(self.costs[a] + self.costs[b] - 2 * np.log(6) for a, b in self.pairs),
            *[2 * np.log(len(parents) + 2)] * len(parents),
        ]
        prices = np.maximum(np.add.outer(own_costs, self.costs), LEAST_COST)
        merits = best_two(sums**2 / (spreads * residuals.totals[:, None, None] + 1)) - prices / 2
        merits[np.triu_indices(len(factors), 1)] = -np.inf
        own = [*zip(range(len(factors))), *self.pairs]
        return [
            self._product((*own[i], j), None, prices[i, j])
            if i < len(own)
            else self._product((j,), parents[i - len(own)], prices[i, j])
            for i, j in _largest(merits, count)
            if np.isfinite(merits[i, j])
        ]

    def _sums(self, vectors: Terms, found: Terms, squared: bool = False) -> Floats:
        """(vector, factor or pair or found term, factor), with only the lower triangle of the square part."""
        count = len(self.factors)
        sums = np.zeros((len(vectors), count + len(self.doubles) + len(found), count))
        edges = [*range(0, max(count - TILE, 1), TILE), sums.shape[1]]
        for start in range(0, vectors.shape[1], BLOCK):
            rows = slice(start, start + BLOCK)
            block = np.vstack([self.factors[:, rows], self.doubles[:, rows], found[:, rows]])
            block = np.square(block, out=block) if squared else block
            for low, high in pairwise(edges):
                weighted = (vectors[:, None, rows] * block[low:high]).reshape(-1, block.shape[1])
                products = weighted @ block[: min(high, count)].T
                sums[:, low:high, : products.shape[1]] += products.reshape(len(vectors), high - low, -1)
        return sums

    def _product(self, factors: tuple[int, ...], parent: int | None, cost: float) -> Term:
        inherited = frozenset() if parent is None else self.expansion.found[parent].features
        own = map(self.expansion.basis.factor_features, factors)
        features = None if inherited is None else inherited.union(*own)
        return Term(partial(_product, factors, parent), cost, features)


def _product(factors: tuple[int, ...], parent: int | None, rows: Expansion) -> Terms:
    first, *others = (rows.basis.factors[place] for place in factors)
    for other in others if parent is None else [rows.found_values(parent)]:
        first = first * other
    return np.asarray(first)


class BoxScreen:
    """Steps in one feature, and boxes of up to four sides grown from them or from boxes already found."""

    def __init__(self, basis: Basis) -> None:
        self.basis, bins = basis, basis.bins
        self.resolution = int(bins.max(initial=0)) + 1
        cells = (bins + self.resolution * np.arange(len(bins), dtype=np.int32)[:, None]).T.ravel()
        self.histogram = sparse.csc_array(
            (np.ones(len(cells), np.float32), cells, len(bins) * np.arange(basis.rows + 1)),
            (len(bins) * self.resolution, basis.rows),
        )
        self.cut_cost = 2 * np.log(max(len(bins), 1)) + 6

    def boxes(self, residuals: Residuals, found: Sequence[Term], count: int) -> list[Term]:
        if not self.basis.ranked:
            return []
        steps = self._best_cuts(residuals, [()], count // 3)
        roots = [((feature, edge, upper),) for ((feature, edge, _),) in steps[:3] for upper in (False, True)]
        grown = self._best_cuts(residuals, roots, count // 4)
        # A side placed before the others were known is placed again.
        earlier = [term.cuts for term in found if term.cuts][-4:] + grown[:2]
        relaxed = [box[:side] + box[side + 1 :] for box in earlier for side in range(len(box))]
        parents = list(dict.fromkeys(box for box in relaxed + earlier if 0 < len(box) < 4))
        boxes = dict.fromkeys(steps + grown + self._best_cuts(residuals, parents[:10], count // 2))
        return [self._term(box) for box in boxes]

    def _term(self, box: tuple[Cut, ...]) -> Term:
        features = frozenset(self.basis.ranked[feature].name for feature, _, _ in box)
        cost = self.cut_cost * (1 + 0.7 * (len(box) - 1))
        return Term(lambda rows: _inside(box, rows.basis), cost, features, box)

    def _best_cuts(
        self, residuals: Residuals, parents: Sequence[tuple[Cut, ...]], count: int
    ) -> list[tuple[Cut, ...]]:
        if not parents:
            return []
        masks = stacked([_inside(box, self.basis) for box in parents], self.basis.rows)
        vectors = np.vstack([residuals.shape, residuals.values])
        counted = self.histogram @ (vectors[:, None] * masks).reshape(-1, masks.shape[1]).T
        below = counted.T.reshape(len(vectors), len(parents), -1, self.resolution).cumsum(axis=-1)
        sides = np.stack([below, below[..., -1:] - below], axis=-2)
        # Smooth terms absorb most of a wide step, so its variance stops growing with its width.
        totals = residuals.totals.astype(np.float32)[:, None, None, None, None]
        merits = best_two(sides[1:] ** 2 / (np.clip(sides[0], 0, 0.04) * totals + 1))
        edges = merits.argmax(axis=-1)
        return [
            (*parents[parent], (int(feature), int(edges[parent, feature, upper]), bool(upper)))
            for parent, feature, upper in _largest(merits.max(axis=-1), count)
        ]


def _inside(box: tuple[Cut, ...], basis: Basis) -> np.ndarray:
    inside = np.ones(basis.rows, dtype=bool)
    for feature, edge, upper in box:
        inside &= basis.bins[feature] > edge if upper else basis.bins[feature] <= edge
    return inside


def bends(
    expansion: Expansion,
    residuals: Residuals,
    weights: Floats,
    scores: Sequence[Recipe],
    cores: Sequence[Recipe],
) -> list[Term]:
    """Curves in the fitted scores, and steps in them or their cores, for a link that is not as assumed."""
    scaled = residuals.scaled()
    terms = [step(index, expansion, scaled, STEP_COST, None) for index in (*cores, *scores)]
    for score in scores:
        waves = partial(_score_waves, score, SmoothRank.of(expansion.shared(score), weights))
        terms += [Term(partial(_wave, waves, order), 2 * np.log(12 * order), None) for order in range(2, 7)]
    return terms


def _score_waves(score: Recipe, rank: SmoothRank, rows: Expansion) -> Terms:
    return rank.waves(rows.shared(score), 6)


def _wave(waves: Recipe, order: int, rows: Expansion) -> Terms:
    return np.asarray(rows.shared(waves)[order - 1])


def step(
    index: Recipe, expansion: Expansion, residuals: Terms, cost: float, features: frozenset[str] | None
) -> Term:
    """The indicator of the rows beyond the point where the residuals' running sum peaks."""
    values = expansion.shared(index).astype(np.float32, copy=False)
    order = np.argsort(values)
    ordered = np.concatenate([values[order], [np.inf]], dtype=float)
    # Rounding can part rows with equal features, and a step between them would fit the target itself.
    apart = np.diff(ordered) > ROUNDING * max(-ordered[0], ordered[-2])
    last = (best_two(np.cumsum(residuals[:, order], axis=1) ** 2) * apart).argmax()
    edge = float(ordered[last] + ordered[last + 1]) / 2
    return Term(lambda rows: rows.shared(index) > edge, cost, features, rough=True)
