"""Numbers by their order, and the cosine waves in it from which smooth terms are built."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from causalfair.data.columns import Codes, Continuous, Floats, distinct_codes
from causalfair.stats.chunks import Rows, code_sums, gathered, is_large, total
from causalfair.threads import lazy

Terms: TypeAlias = NDArray[np.float32]  # (term, row)

POINT_MASS = 0.03  # A lone number that this share of rows hold is also a category, as 0 is among amounts.
HEAVY_KURTOSIS = 8.0
MOST_RANKS = 2**14  # Among many rows, neighbouring numbers share a rank. Straight lines stay exact.
CELLS = 512  # Of the histogram that smooths a rank.

_KNOWN: "WeakKeyDictionary[Continuous, tuple[Floats, Ranked]]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Scale:
    """Tables by a number's code, and the constants that standardise it."""

    ranks: Floats
    present: NDArray[np.bool_]
    labels: Codes  # 0 for an ordinary number; markers and point masses count from 1
    distinct: int
    peak: float = 1.0  # Dividing by it first keeps the squares of huge numbers finite.
    centre: float = 0.0
    spread: float = np.inf
    light_tails: bool = True

    @lazy
    def normal_scores(self) -> Floats:
        return np.asarray(ndtri(self.ranks))

    @lazy
    def cosines(self) -> Terms:
        return _cosines(self.normal_scores)


@dataclass(frozen=True, eq=False)
class Ranked:
    """A continuous column by the order of its numbers. Rows without a number stand at the centre."""

    name: str
    values: Floats
    codes: Codes
    scale: Scale

    @classmethod
    def of(cls, column: Continuous, weights: Floats) -> "Ranked":
        before, known = _KNOWN.get(column, (None, None))
        if known is not None and (before is weights or np.array_equal(np.asarray(before), weights)):
            return known
        codes, markers = _codes(column) if known is None else (known.codes, _markers(known.scale))
        found = cls(column.name, column.values, codes, _scale(column.values, codes, markers, weights))
        _KNOWN[column] = weights, found
        return found

    def take(self, rows: Rows) -> "Ranked":
        return Ranked(self.name, self.values[rows], self.codes[rows], self.scale)

    @property
    def distinct(self) -> int:
        return self.scale.distinct

    @property
    def linear(self) -> Floats:
        scale = self.scale
        linear = (self.values / scale.peak - scale.centre) / scale.spread
        return linear if scale.present.all() else np.where(np.isnan(linear), 0, linear)

    @property
    def rank(self) -> Floats:
        return self.scale.ranks.take(self.codes)

    @property
    def normal_score(self) -> Floats:
        return self.scale.normal_scores.take(self.codes)

    @property
    def coordinate(self) -> Floats:
        """The standardised number where its tails are light, or else its normal score."""
        return self.linear if self.scale.light_tails else self.normal_score

    def waves(self, count: int, out: Terms | None = None) -> Terms:
        """Cosines of rising frequency, on a scale that gives the tails more room than ranks do."""
        count = max(min(count, self.distinct - 1), 0)
        waves = _waves(self.scale.cosines.take(self.codes), count, out)
        if not self.scale.present.all():
            waves *= self.scale.present.take(self.codes)
        return waves


def _codes(column: Continuous) -> tuple[Codes, Codes]:
    """Codes that rise with the numbers and end with the markers, and the marker of each code."""
    values, rows = column.values, len(column.values)
    if not is_large(rows):
        codes, size = distinct_codes(column)
        markers = np.full(size, -1)
        markers[codes] = np.where(np.isnan(values) & (column.markers == 0), -1, column.markers)
        return codes, markers
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    starts = np.append(len(ordered) > 0, ordered[1:] != ordered[:-1])[: len(ordered)]
    if np.count_nonzero(starts) <= MOST_RANKS:
        edges = ordered[starts]
    else:
        edges = ordered[:: len(ordered) // MOST_RANKS + 1]
        point_masses = edges[1:][edges[1:] == edges[:-1]]  # Each keeps a code to itself.
        following = np.minimum(np.searchsorted(ordered, point_masses, "right"), len(ordered) - 1)
        edges = np.unique(np.append(edges, ordered[following]))
    del ordered, starts

    def coded(part: slice) -> Codes:
        return np.searchsorted(edges, values[part], "right") - 1 + column.markers[part]

    markers = np.append(np.zeros(len(edges), np.intp), 1 + np.arange(len(column.marker_labels)))
    return gathered(coded, rows, dtype=np.uint16), markers


def _markers(scale: Scale) -> Codes:
    return np.where(scale.present, 0, np.where(scale.labels > 0, scale.labels, -1))


def _scale(values: Floats, codes: Codes, markers: Codes, weights: Floats) -> Scale:
    present, labels, ranks = markers == 0, np.maximum(markers, 0), np.full(len(markers), 0.5)
    mass = code_sums(codes, weights, len(markers))[present]
    scale = Scale(ranks, present, labels, len(mass))
    if np.count_nonzero(mass) < 2:
        return scale
    beside = np.convolve(mass, [1, 0, 1])[1:-1]
    heavy = mass > np.maximum(2 * beside, max(POINT_MASS * mass.sum(), 4))
    # Capping a point mass leaves the range of ranks to the numbers that need it.
    capped = np.minimum(mass, max(POINT_MASS * mass[~heavy].sum(), 4))
    ranks[present] = (np.cumsum(capped) - capped / 2 + 0.5) / (capped.sum() + 1)
    labels[present] = heavy * (labels.max() + np.cumsum(heavy))
    peak = float(max(np.nanmax(values), -np.nanmin(values)))

    def moments(rows: slice, centre: float) -> Floats:
        centred = values[rows] / peak - centre
        centred[np.isnan(centred)] = 0
        squares = centred * centred
        return np.asarray(np.array([centred, squares, squares * squares]) @ weights[rows] / mass.sum())

    centre = float(total(lambda rows: moments(rows, 0), len(values))[0])
    _, variance, fourth = total(lambda rows: moments(rows, centre), len(values))
    light = bool(fourth <= HEAVY_KURTOSIS * variance**2)
    return replace(scale, peak=peak, centre=centre, spread=float(variance**0.5) or 1.0, light_tails=light)


@dataclass(frozen=True, eq=False)
class SmoothRank:
    """The rank of a computed number, such as a fitted score, as a continuous function of it.

    Rounding can part the scores of rows with equal features, and exact ranks would magnify that.
    """

    centre: float
    spread: float
    cosines: Terms

    @classmethod
    def of(cls, values: Floats | Terms, weights: Floats) -> "SmoothRank":
        weights = np.minimum(weights, max(POINT_MASS * weights.sum(), 4))
        centre = float(values @ weights / weights.sum())
        spread = float(np.abs(values - centre) @ weights / weights.sum()) or 1.0
        mass = np.bincount(_position(values, centre, spread).astype(np.intp), weights, CELLS)
        ranks = (np.append(0, np.cumsum(mass)) + 0.5) / (weights.sum() + 1)
        return cls(centre, spread, _cosines(ndtri(ranks)))

    def waves(self, values: Floats | Terms, count: int) -> Terms:
        position = _position(values, self.centre, self.spread)
        cell = position.astype(np.intp)
        share = position - np.floor(position)
        return _waves(self.cosines.take(cell) + share * np.diff(self.cosines).take(cell), count)


def _position(values: Floats | Terms, centre: float, spread: float) -> Terms:
    scaled = ((values - centre) / spread).astype(np.float32)
    return np.asarray((scaled / (1 + np.abs(scaled)) + 1) * np.float32((CELLS - 1) / 2))


def _cosines(normal_scores: Any) -> Terms:
    return np.asarray(np.cos(np.pi * ndtr(normal_scores / 1.5)), dtype=np.float32)


def _waves(cosine: Terms, count: int, out: Terms | None = None) -> Terms:
    """√2 cos(kθ) for k = 1 to ``count``. Each step doubles them, by the product-to-sum formula."""
    waves = np.empty((count, len(cosine)), dtype=np.float32) if out is None else out
    root, known = np.float32(2**0.5), 1
    waves[:1] = root * cosine
    while known < count:
        new = waves[known : 2 * known]
        np.multiply(waves[: len(new)], root * waves[known - 1], out=new)
        earlier = waves[: known - 1][::-1][: len(new)]
        new[: len(earlier)] -= earlier
        new[len(earlier) :] -= root
        known += len(new)
    return waves
