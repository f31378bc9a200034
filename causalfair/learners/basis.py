"""The functions of the features that every fit starts from, and those that the search may combine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtr, ndtri

from causalfair.data.columns import (
    Categorical,
    Codes,
    Column,
    Continuous,
    Floats,
    distinct_codes,
    joint_codes,
)
from causalfair.limits import refuse_past

Terms: TypeAlias = NDArray[np.float32]  # (term, row)

POINT_MASS = 0.03  # A lone number that this share of rows hold is also a category, as 0 is among amounts.
BLOCK = 2048  # Rows summed at a time: few enough for the cache, and for single precision.
MOST_FACTORS = 128
CLUSTERS_PER_WAVE = 15
FACTOR_WAVES = 4
MOST_PAIRS = 45
HEAVY_KURTOSIS = 8.0
MAX_CELLS = 500_000_000  # Distinct rows times terms.
LEAST_TERMS = 200  # What a search holds in memory besides the curves.


@dataclass(frozen=True, eq=False)
class Ranked:
    """A continuous column by the order of its numbers. Rows without a number stand at the centre."""

    linear: Floats
    coordinate: Floats  # ``linear`` where its tails are light, or else normal scores
    rank: Floats
    present: NDArray[np.bool_]
    distinct: int
    labels: Codes  # 0 for an ordinary number; markers and point masses count from 1

    @classmethod
    def of(cls, values: Floats, weights: Floats, markers: Codes | None = None) -> "Ranked":
        present = ~np.isnan(values)
        labels = np.zeros(len(values), dtype=np.intp) if markers is None else markers.astype(np.intp)
        linear, rank = np.zeros(len(values)), np.full(len(values), 0.5)
        numbers, codes = np.unique(values[present], return_inverse=True)
        mass = np.bincount(codes, weights[present]).astype(float)
        if np.count_nonzero(mass) > 1:
            beside = np.convolve(mass, [1, 0, 1])[1:-1]
            heavy = mass > np.maximum(2 * beside, max(POINT_MASS * mass.sum(), 4))
            # Capping a point mass leaves the range of ranks to the numbers that need it.
            capped = np.minimum(mass, max(POINT_MASS * mass[~heavy].sum(), 4))
            rank[present] = ((np.cumsum(capped) - capped / 2 + 0.5) / (capped.sum() + 1))[codes]
            linear[present] = standardised(numbers / np.abs(numbers).max(), mass)[codes]
            labels[present] = (heavy * (labels.max() + np.cumsum(heavy)))[codes]
        light = (linear**2) ** 2 @ weights <= HEAVY_KURTOSIS * mass.sum()
        return cls(linear, linear if light else ndtri(rank), rank, present, len(numbers), labels)

    def waves(self, count: int) -> Terms:
        """Cosines of rising frequency, on a scale that gives the tails more room than ranks do."""
        angle = (np.pi * ndtr(ndtri(self.rank) / 1.5)).astype(np.float32)
        orders = np.arange(1, min(count, self.distinct - 1) + 1, dtype=np.float32)
        waves: Terms = np.cos(orders[:, None] * angle) * (self.present * np.float32(2**0.5))
        return waves


@dataclass(frozen=True)
class Basis:
    """``curves`` and ``levels`` span the additive fit. ``factors`` and ``bins`` are the search's material."""

    curves: Terms
    fine: NDArray[np.bool_]  # the curves of highest frequency
    blocks: Codes  # 0 for the constant and the lines; a number for each feature's waves and each product
    levels: sparse.csr_array  # (level, row)
    disjoint: int  # the leading levels that belong to one column
    factors: Terms
    factor_costs: Floats  # twice the log odds against a factor's being needed
    bins: Codes  # (continuous feature, row)
    ranked: list[Ranked]
    memberships: Terms  # indicators of the commoner levels
    waves: int
    crossed: bool  # whether the levels fit every interaction of the categories
    saturated: bool  # whether the levels alone can fit any function of the features
    duplicates: Codes  # for each row, the one row that stands for all with the same features
    clusters: sparse.csr_array | None  # (cluster, row): each cluster's share of each row's weight

    @classmethod
    def of(
        cls, columns: Sequence[Column], weights: Floats, clusters: sparse.csr_array | None = None
    ) -> "Basis":
        rows = weights.sum()
        categories = [column for column in columns if isinstance(column, Categorical)]
        numbers = [(c, Ranked.of(c.values, weights, c.markers)) for c in columns if isinstance(c, Continuous)]
        # A number with a categorical twin needs no curves, but keeps its order for the search.
        twinned = {column.name for column in categories}
        smooth = [feature for c, feature in numbers if not (c.may_be_codes and c.name in twinned)]
        labels = [column.codes for column in categories] + [feature.labels for feature in smooth]
        ranked = [feature for _, feature in numbers if feature.distinct > 1]
        smooth = [feature for feature in smooth if feature.distinct > 1]
        count = _wave_count(rows, len(smooth))
        cells = len(weights) * (len(ranked) * (count + 1) + LEAST_TERMS)
        refuse_past(
            MAX_CELLS, cells, "regression cells", "Use a random sample of the rows, or fewer features."
        )
        curves, fine, blocks = [np.ones(len(weights), dtype=np.float32)], [False], [0]
        factors: list[tuple[float, Terms]] = []
        for feature in ranked:
            waves = feature.waves(max(count, FACTOR_WAVES))
            if feature in smooth:
                own = waves[: min(count, feature.distinct - 2, _most_waves(feature, weights, clusters))]
                blocks += [0] + [len(curves)] * len(own)
                curves += [feature.linear.astype(np.float32), *own]
                fine += [False] + [order > max(2, count * 0.7) for order in range(1, len(own) + 1)]
            factors.append((1, feature.linear.clip(-5, 5).astype(np.float32)))
            factors += [(order + 1, wave) for order, wave in enumerate(waves[:FACTOR_WAVES], 1)]
        crossed = sorted(_crossed(labels, rows), key=_level_count, reverse=True)
        saturated = not smooth and len(crossed) <= 1
        if not saturated and math.comb(len(ranked), 2) <= min(rows / 40, MOST_PAIRS):
            # Interactions too weak to be found one by one still confound together.
            pairs = list(combinations([feature.coordinate.astype(np.float32) for feature in ranked], 2))
            blocks += range(len(curves), len(curves) + len(pairs))
            curves += [first * second for first, second in pairs]
            fine += [False] * len(pairs)
        memberships = common_levels(labels, weights)
        factors = sorted(factors + memberships, key=lambda factor: factor[0])[:MOST_FACTORS]
        resolution = np.clip(rows // 16, 128, 8192)
        alike, examples = joint_codes([distinct_codes(column) for column in columns], len(weights))
        return cls(
            curves=np.array(curves),
            fine=np.array(fine),
            blocks=np.array(blocks),
            levels=indicators(crossed, len(weights)),
            disjoint=_level_count(crossed[0]) - 1 if crossed else 0,
            factors=stacked([standardised(f, weights) for _, f in factors], len(weights)),
            factor_costs=2 * np.log([len(columns) * order for order, _ in factors]),
            bins=np.array([r.rank * resolution for r in ranked], dtype=np.int32).reshape(-1, len(weights)),
            ranked=ranked,
            memberships=stacked([members for _, members in memberships], len(weights)),
            waves=count,
            crossed=len(crossed) <= 1,
            saturated=saturated,
            duplicates=examples[alike],
            clusters=clusters,
        )

    @property
    def size(self) -> int:
        return len(self.curves) + int(self.levels.shape[0])

    def with_curves(self, kept: NDArray[np.bool_]) -> "Basis":
        return replace(self, curves=self.curves[kept], fine=self.fine[kept], blocks=self.blocks[kept])

    def leading(self, scores: Floats, count: int) -> list[Ranked]:
        """At most this many continuous features, by their bearing on the scores (target, row)."""
        centred = scores - scores.mean(axis=1, keepdims=True)
        scaled = (centred / (centred.std(axis=1, keepdims=True) + 1e-12)).astype(np.float32)
        bearing = [-np.sum((feature.waves(3) @ scaled.T) ** 2) for feature in self.ranked]
        return [self.ranked[place] for place in np.argsort(bearing)[:count]]


def common_levels(labels: Sequence[Codes], weights: Floats) -> list[tuple[float, Terms]]:
    """Indicators of each column's commonest levels, taken in turn, each with its order of priority."""
    common = []
    for codes in labels:
        sizes = np.bincount(codes, weights)
        levels = np.argsort(-sizes, kind="stable")[: 1 if np.count_nonzero(sizes) == 2 else 24]
        common += [
            (1 + place / 2, codes, level)
            for place, level in enumerate(levels)
            if 10 <= sizes[level] <= sizes.sum() - 10
        ]
    common.sort(key=lambda entry: entry[0])
    return [(order, (codes == level).astype(np.float32)) for order, codes, level in common[:MOST_FACTORS]]


def _level_count(codes: Codes) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _crossed(labels: Sequence[Codes], rows: float) -> Sequence[Codes]:
    """The columns as one, which fits all their interactions, where their combinations are few."""
    if not labels:
        return labels
    strata, examples = joint_codes([(codes, int(codes.max()) + 1) for codes in labels], len(labels[0]))
    return [strata] if len(examples) <= min(rows / 20, 300) else labels


def _most_waves(feature: Ranked, weights: Floats, clusters: sparse.csr_array | None) -> int:
    """A feature of whole clusters has only as many observations as there are clusters."""
    if clusters is None:
        return feature.distinct
    sizes, sums = clusters @ weights, clusters @ (weights * feature.linear)
    between = np.sum(sums**2 / np.maximum(sizes, 1e-300)) / (feature.linear**2 @ weights)
    return feature.distinct if between < 0.95 else int(np.count_nonzero(sizes)) // CLUSTERS_PER_WAVE


def _wave_count(rows: float, features: int) -> int:
    """More waves than prediction would want: what a test leaves unfitted turns into false alarms."""
    affordable = min(rows / 12, 600) / max(features, 1) - 1
    return int(max(2, min(affordable, 1.25 * rows**0.25 * (1 + 1 / max(features, 1) ** 2), 24)))


def indicators(labels: Sequence[Codes], rows: int) -> sparse.csr_array:
    """One sparse row for each label that occurs, but for the commonest in each column."""
    blocks = [sparse.csr_array((0, rows), dtype=np.float32)]
    for codes in labels:
        counts = np.bincount(codes)
        counts[counts.argmax()] = 0
        blocks.append(one_hot(codes, len(counts))[np.flatnonzero(counts)])
    return sparse.vstack(blocks, format="csr")


def one_hot(codes: Codes, size: int) -> sparse.csr_array:
    rows = len(codes)
    return sparse.csc_array((np.ones(rows, np.float32), codes, np.arange(rows + 1)), (size, rows)).tocsr()


def standardised(values: Floats | Terms, weights: Floats) -> Floats:
    centred = values - values @ weights / weights.sum()
    spread = np.sqrt(centred**2 @ weights / weights.sum())
    return np.asarray(centred / (spread or 1.0))


def weighted_sums(first: Terms, second: Terms, weights: Floats | Terms, *, squared: bool = False) -> Floats:
    """The weighted sum over rows of each term of the first times each of the second, or of their squares."""
    sums, single = np.zeros((len(first), len(second))), weights.astype(np.float32)
    for start in range(0, len(weights), BLOCK):
        left, right = (terms[:, start : start + BLOCK] for terms in (first, second))
        left, right = (left**2, right**2) if squared else (left, right)
        sums += (left * single[start : start + BLOCK]) @ right.T
    return sums


def stacked(terms: Sequence[Floats | Terms], rows: int) -> Terms:
    return np.array(terms, dtype=np.float32).reshape(-1, rows)
