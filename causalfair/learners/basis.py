"""The functions of the features that every fit starts from, and those that the search may combine.

A ``Basis`` holds their definitions. Their values are worked out when asked for, on whichever rows it holds.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from causalfair.data.columns import Categorical, Codes, Column, Continuous, Floats, joint_codes, spaced
from causalfair.learners.ranks import Ranked, Terms
from causalfair.stats.chunks import CHUNK, EVERY_ROW, WHOLE, Rows, code_sums, total, weighted_sum
from causalfair.stats.variance import one_hot
from causalfair.threads import lazy

BLOCK = 2_000  # Rows summed at a time: few enough for the cache, and for single precision.
MOST_FACTORS = 128
CLUSTERS_PER_WAVE = 15
FACTOR_WAVES = 4
MOST_PAIRS = 45
MOST_BINS = 8192  # The places where a step in one feature may stand.
MOST_CROSSED = 300
MEMBERSHIP = -1


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels of one feature, or the combinations of several, with each label's weight."""

    names: frozenset[str]
    codes: Codes
    sizes: Floats
    places: Codes  # Of each label's indicator; -1 for the commonest label, and for those that do not occur.

    @classmethod
    def of(cls, names: Sequence[str], codes: Codes, weights: Floats) -> "Labels":
        counts = code_sums(codes, None, int(codes.max()) + 1)
        counts[counts.argmax()] = 0
        places = np.where(counts > 0, np.cumsum(counts > 0) - 1, -1)
        return cls(frozenset(names), codes, code_sums(codes, weights, len(counts)), places)

    def take(self, rows: Rows) -> "Labels":
        return Labels(self.names, self.codes[rows], self.sizes, self.places)

    @property
    def count(self) -> int:
        return int(self.places.max()) + 1


class Member(NamedTuple):
    """A common level of ``labels[source]``. Those of low ``priority`` come first."""

    priority: float
    source: int
    level: int


class Factor(NamedTuple):
    """Of ``ranked[source]`` the line (order 0) or a wave; or else ``members[source]``."""

    priority: float
    source: int
    order: int


class Curve(NamedTuple):
    """The line and so many waves of one ranked feature, or the product of two."""

    sources: tuple[int, ...]
    waves: int = 0


@dataclass(frozen=True, eq=False)
class Basis:
    """A constant, ``curves`` and ``levels`` span the additive fit. ``factors`` are the search's material."""

    rows: int
    columns: Sequence[Column]
    ranked: list[Ranked]
    labels: list[Labels]
    levels: list[Labels]  # The labels, crossed where their combinations are few. The most numerous lead.
    curves: list[Curve]
    members: list[Member]
    factor_plan: list[Factor]
    waves: int
    resolution: int  # Of ``bins``.
    saturated: bool  # Whether the levels alone can fit any function of the features.
    clusters: sparse.csr_array | None  # (cluster, row): each cluster's share of each row's weight
    weights: Floats  # Of all rows, like ``whole``.
    whole: "Basis | None" = None

    @classmethod
    def of(
        cls, columns: Sequence[Column], weights: Floats, clusters: sparse.csr_array | None = None
    ) -> "Basis":
        people = weights.sum()
        categories = [column for column in columns if isinstance(column, Categorical)]
        numbers = [(c, Ranked.of(c, weights)) for c in columns if isinstance(c, Continuous)]
        # A number with a categorical twin needs no curves, but keeps its order for the search.
        twinned = {column.name for column in categories}
        own = [feature for c, feature in numbers if not (c.may_be_codes and c.name in twinned)]
        labels = [Labels.of([column.name], column.codes, weights) for column in categories] + [
            Labels.of([each.name], each.scale.labels.astype(np.int16)[each.codes], weights)
            for each in own
            if each.scale.labels.any()
        ]
        ranked = [feature for _, feature in numbers if feature.distinct > 1]
        smooth = [place for place, feature in enumerate(ranked) if feature in own]
        count, levels = _wave_count(people, len(smooth)), _crossed(labels, weights)
        curves = [
            Curve(
                (place,),
                min(count, ranked[place].distinct - 2, _most_waves(ranked[place], weights, clusters)),
            )
            for place in smooth
        ]
        saturated = not smooth and len(levels) <= 1
        if not saturated and math.comb(len(ranked), 2) <= min(people / 40, MOST_PAIRS):
            # Interactions too weak to be found one by one still confound together.
            curves += map(Curve, combinations(range(len(ranked)), 2))
        members = common_levels(labels)
        factors = [
            Factor(order + 1, place, order)
            for place, feature in enumerate(ranked)
            for order in range(min(FACTOR_WAVES + 1, feature.distinct))
        ]
        factors += [Factor(member.priority, place, MEMBERSHIP) for place, member in enumerate(members)]
        return cls(
            rows=len(weights),
            columns=columns,
            ranked=ranked,
            labels=labels,
            levels=levels,
            curves=curves,
            members=members,
            factor_plan=sorted(factors, key=lambda factor: factor.priority)[:MOST_FACTORS],
            waves=count,
            resolution=int(np.clip(people // 16, 128, MOST_BINS)),
            saturated=saturated,
            clusters=clusters,
            weights=weights,
        )

    def take(self, rows: Rows) -> "Basis":
        """The same functions on some of the rows."""
        if rows is EVERY_ROW:
            return self
        picked = not isinstance(rows, slice)
        return replace(
            self,
            rows=len(range(self.rows)[rows]) if isinstance(rows, slice) else len(rows),
            columns=[column.take(rows) for column in self.columns],
            ranked=[feature.take(rows) for feature in self.ranked],
            labels=[labels.take(rows) for labels in self.labels],
            levels=[labels.take(rows) for labels in self.levels],
            clusters=self.clusters[:, rows] if picked and self.clusters is not None else None,
            whole=self.whole or self,
        )

    def without(self, name: str) -> "Basis":
        """For splitting the rows by the other features. It has no terms to fit."""
        return replace(
            self,
            columns=[column for column in self.columns if column.name != name],
            ranked=[feature for feature in self.ranked if feature.name != name],
            members=[member for member in self.members if name not in self.labels[member.source].names],
            curves=[],
            factor_plan=[],
        )

    @property
    def crossed(self) -> bool:
        """Whether the levels fit every interaction of the categories."""
        return len(self.levels) <= 1

    @property
    def level_count(self) -> int:
        return sum(labels.count for labels in self.levels)

    @property
    def size(self) -> int:
        return self.level_count + 1 + sum(1 + curve.waves for curve in self.curves)

    @property
    def fine(self) -> Codes:
        """The places, among all terms, of the waves of highest frequency."""
        orders = [0, *(order for curve in self.curves for order in range(1 + curve.waves))]
        return self.level_count + np.flatnonzero(np.array(orders) > max(2, self.waves * 0.7))

    def term_features(self) -> list[frozenset[str]]:
        """The features that each term depends on."""
        names = [labels.names for labels in self.levels for _ in range(labels.count)] + [frozenset()]
        for curve in self.curves:
            names += [frozenset(self.ranked[source].name for source in curve.sources)] * (1 + curve.waves)
        return names

    def indicators(self) -> sparse.csr_array:
        """(level, row)."""
        blocks = [sparse.csr_array((0, self.rows), dtype=np.float32)]
        blocks += [one_hot(each.codes, len(each.places))[each.places >= 0] for each in self.levels]
        return sparse.vstack(blocks, format="csr")

    def write_indicators(self, out: Terms) -> None:
        out[:], start = 0, 0
        for labels in self.levels:
            places = labels.places.take(labels.codes)
            rows = np.flatnonzero(places >= 0)
            out[start + places[rows], rows] = 1
            start += labels.count

    def write_curves(self, out: Terms) -> Terms:
        """The constant, then each curve's terms."""
        out[0], place = 1, 1
        for sources, waves in self.curves:
            if len(sources) == 2:
                np.multiply(self.coordinates[sources[0]], self.coordinates[sources[1]], out=out[place])
            else:
                out[place] = self.ranked[sources[0]].linear
                self.ranked[sources[0]].waves(waves, out[place + 1 : place + 1 + waves])
            place += 1 + waves
        return out

    @lazy
    def coordinates(self) -> Terms:
        return stacked([feature.coordinate for feature in self.ranked], self.rows)

    @lazy
    def bins(self) -> Codes:
        """(ranked feature, row)."""
        bins = [
            (each.scale.ranks * self.resolution).astype(np.int16).take(each.codes) for each in self.ranked
        ]
        return np.array(bins, dtype=np.int16).reshape(len(bins), self.rows)

    def memberships(self) -> Terms:
        return memberships(self.labels, self.members, self.rows)

    @lazy
    def factors(self) -> Terms:
        """Standardised over all rows."""
        raw, whole = self._raw_factors(), self.whole or self
        if self.whole is None:
            return Standardiser.of(lambda rows: raw[:, rows], self.weights)(raw)
        return whole._standardiser(raw)

    @lazy
    def _standardiser(self) -> "Standardiser":
        return Standardiser.of(lambda rows: self.take(rows)._raw_factors(), self.weights)

    def _raw_factors(self) -> Terms:
        factors = np.empty((len(self.factor_plan), self.rows), dtype=np.float32)
        sources = {source for _, source, order in self.factor_plan if order > 0}
        waves = {source: self.ranked[source].waves(FACTOR_WAVES) for source in sources}
        for place, (_, source, order) in enumerate(self.factor_plan):
            if order == MEMBERSHIP:
                factors[place] = self.labels[self.members[source].source].codes == self.members[source].level
            else:
                factors[place] = waves[source][order - 1] if order else self.ranked[source].linear.clip(-5, 5)
        return factors

    @property
    def factor_costs(self) -> Floats:
        """Twice the log odds against each factor's being needed."""
        return np.asarray(2 * np.log([len(self.columns) * factor.priority for factor in self.factor_plan]))

    def factor_features(self, place: int) -> frozenset[str]:
        _, source, order = self.factor_plan[place]
        if order == MEMBERSHIP:
            return self.labels[self.members[source].source].names
        return frozenset([self.ranked[source].name])

    def leading(self, scores: Floats, count: int) -> list[int]:
        """At most this many ranked features' places, by their bearing on the scores (target, row)."""
        rows = spaced(self.rows, WHOLE)
        centred = scores[:, rows] - scores[:, rows].mean(axis=1, keepdims=True)
        scaled = (centred / (centred.std(axis=1, keepdims=True) + 1e-12)).astype(np.float32)
        bearing = [-np.sum((feature.take(rows).waves(3) @ scaled.T) ** 2) for feature in self.ranked]
        return list(map(int, np.argsort(bearing)[:count]))


@dataclass(frozen=True, eq=False)
class Standardiser:
    """Gives terms of moderate size a mean of 0 and, unless they are constant, a variance of 1."""

    centres: Terms
    variances: Terms

    @classmethod
    def of(cls, terms: Callable[[slice], Terms], weights: Floats) -> "Standardiser":
        def sums(rows: slice) -> Floats:
            values, ones = terms(rows), np.ones((1, len(weights[rows])), dtype=np.float32)
            return np.array(
                [weighted_sums(values, ones, weights[rows], squared=each) for each in (False, True)]
            )

        centres, squares = total(sums, len(weights), CHUNK) / weights.sum()
        variances = squares - centres**2
        return cls(centres.astype(np.float32), (variances * (variances > 1e-6 * squares)).astype(np.float32))

    def __call__(self, terms: Terms) -> Terms:
        """In place."""
        terms -= self.centres
        terms /= np.sqrt(np.where(self.variances > 0, self.variances, 1))
        return terms


def common_levels(labels: Sequence[Labels]) -> list[Member]:
    """Each column's commonest levels, taken in turn."""
    common = []
    for source, sizes in enumerate(each.sizes for each in labels):
        levels = np.argsort(-sizes, kind="stable")[: 1 if np.count_nonzero(sizes) == 2 else 24]
        common += [
            Member(1 + place / 2, source, int(level))
            for place, level in enumerate(levels)
            if 10 <= sizes[level] <= sizes.sum() - 10
        ]
    return sorted(common, key=lambda member: member.priority)[:MOST_FACTORS]


def memberships(labels: Sequence[Labels], members: Sequence[Member], rows: int) -> Terms:
    return stacked([labels[member.source].codes == member.level for member in members], rows)


def _crossed(labels: list[Labels], weights: Floats) -> list[Labels]:
    """The columns as one, which fits all their interactions, where their combinations are few."""
    most = min(weights.sum() / 20, MOST_CROSSED)
    if len(labels) > 1 and all(each.count < most for each in labels):
        strata, examples = joint_codes([(each.codes, len(each.places)) for each in labels], len(weights))
        if len(examples) <= most:
            names = [name for each in labels for name in each.names]
            return [Labels.of(names, strata.astype(np.int16), weights)]
    return sorted(labels, key=lambda each: -each.count)


def _most_waves(feature: Ranked, weights: Floats, clusters: sparse.csr_array | None) -> int:
    """A feature of whole clusters has only as many observations as there are clusters."""
    if clusters is None:
        return feature.distinct
    sizes, sums = clusters @ weights, clusters @ (weights * feature.linear)
    between = np.sum(sums**2 / np.maximum(sizes, 1e-300)) / weighted_sum(feature.linear**2, weights)
    return feature.distinct if between < 0.95 else int(np.count_nonzero(sizes)) // CLUSTERS_PER_WAVE


def _wave_count(rows: float, features: int) -> int:
    """More waves than prediction would want: what a test leaves unfitted turns into false alarms."""
    affordable = min(rows / 12, 600) / max(features, 1) - 1
    return int(max(2, min(affordable, 1.25 * rows**0.25 * (1 + 1 / max(features, 1) ** 2), 24)))


def weighted_sums(first: Terms, second: Terms, weights: Floats | Terms, *, squared: bool = False) -> Floats:
    """The weighted sum over rows of each term of the first times each of the second, or of their squares."""
    if len(first) > len(second):
        return weighted_sums(second, first, weights, squared=squared).T
    sums, single = np.zeros((len(first), len(second))), weights.astype(np.float32)
    for start in range(0, len(weights), BLOCK):
        left, right = (terms[:, start : start + BLOCK] for terms in (first, second))
        left, right = (left**2, right**2) if squared else (left, right)
        sums += (left * single[start : start + BLOCK]) @ right.T
    return sums


def gram(terms: Terms | Floats) -> Floats:
    """The sum over rows of each term times each."""
    blocks = (terms[:, start : start + BLOCK] for start in range(0, terms.shape[1], BLOCK))
    return np.asarray(sum((block @ block.T for block in blocks), np.zeros((len(terms),) * 2)))


def stacked(terms: Sequence[NDArray[np.generic]], rows: int) -> Terms:
    return np.array(terms, dtype=np.float32).reshape(len(terms), rows)
