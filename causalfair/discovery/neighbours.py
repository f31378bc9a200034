"""Luong's distance between people, and their exact nearest neighbours with ties.

The distance is the mean of one term for each explainable feature. A few features are searched with a k-d
tree. More are scanned, a block of nearby points at a time: distances are first worked out in small integers,
and only for the points that the block's extent cannot rule out. Either way, candidates are measured exactly.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pandas.api.types import is_list_like
from scipy.spatial import KDTree

from causalfair.data.columns import Categorical, Codes, Column, Continuous, Floats, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.data.labels import find_label
from causalfair.display.progress import progress
from causalfair.errors import DataError, GraphError, listing, suggestion
from causalfair.limits import refuse_past
from causalfair.threads import in_parallel

Numbers = NDArray[Any]
MAX_COMPARISONS = 5_000_000_000_000
MAX_NEIGHBOURS = 2_000_000_000
_BLOCK = 384
_PAIRS_AT_ONCE = 1 << 18  # Small enough to stay in the processor's cache.
_FEW_POINTS = 128
_FEWEST_STEPS = 64
_SPARE = 12  # Working on this many times k points gives a radius close to the true one.
_TIE = 1e-9
_TREE_DIMENSIONS, _TREE_NEIGHBOURS = 5, 1_000  # Past either, the scan is faster.


@dataclass(frozen=True, eq=False)
class Axis:
    """One feature of some points.

    On a nominal axis, different ``values`` are one unit apart; on an ordered one, as far as their difference.
    """

    values: Numbers
    nominal: bool

    def take(self, points: Codes) -> "Axis":
        return Axis(self.values.take(points), self.nominal)

    @property
    def span(self) -> float:
        """No two points are further apart."""
        return 1.0 if self.nominal else float(self.values.max())

    @property
    def dimensions(self) -> int:
        """The coordinates whose absolute differences add up to the distance."""
        return int(self.values.max()) + 1 if self.nominal and self.values.max() > 1 else 1

    def coordinates(self) -> Numbers:
        values = self.values[:, None]
        return values if self.dimensions == 1 else (values == np.arange(self.dimensions)) / 2

    def in_whole_steps(self, steps: np.signedinteger[Any]) -> Self:
        """The axis in small integers, ``steps`` to a unit. Distances are then off by one step at most."""
        if self.nominal:
            return replace(self, values=self.values.astype(np.min_scalar_type(-1 - int(self.values.max()))))
        return replace(self, values=np.rint(self.values * steps).astype(steps.dtype))

    def to(self, other: "Axis") -> Numbers:
        """The distances to other points, broadcast as arrays are; true or false on a nominal axis."""
        if self.nominal:
            differ: Numbers = self.values != other.values
            return differ
        gap: Numbers = self.values - other.values
        np.abs(gap, out=gap)
        return gap

    def floor_to(self, other: "Axis") -> Numbers:
        """For each of the other points, a distance that it keeps from all of these."""
        if self.nominal:
            differ = np.ones(int(max(self.values.max(), other.values.max())) + 1, dtype=bool)
            differ[self.values] = False
            return differ.take(other.values)
        gap: Numbers = np.abs(other.values - other.values.clip(self.values.min(), self.values.max()))
        return gap


def axes_of(dataset: Dataset, ordinal: Mapping[str, Sequence[Any]], codes: Collection[str]) -> list[Axis]:
    """An axis for each explainable feature, with a point for each row. No value may be unknown."""
    explainable = dataset.graph.explainable
    if not isinstance(ordinal, Mapping) or not all(map(is_list_like, ordinal.values())):
        raise GraphError("ordinal= gives each feature its values in order, as in {'grade': ['low', 'high']}.")
    for name in ordinal:
        if name not in explainable:
            raise GraphError(
                f"ordinal= names {name!r}, which is not an explainable feature."
                f"{suggestion(str(name), explainable)}"
            )
    return [
        Axis(distinct_codes(column)[0], nominal=True)
        if column.name in codes
        else _axis(column, dataset, ordinal.get(column.name))
        for column in dataset.select(explainable)
    ]


def _axis(column: Column, dataset: Dataset, order: Sequence[Any] | None) -> Axis:
    if isinstance(column, Continuous):
        if order is not None:
            raise GraphError(
                f"Column {column.name!r} is continuous, so it has an order. Leave it out of ordinal=."
            )
        return _numeric_axis(column, dataset.weights)
    column = column.without_unused_levels()
    ranks = _ranks(column, dataset, order)
    if ranks is None:
        return Axis(column.codes, nominal=True)
    return Axis((ranks / max(1, ranks.max()))[column.codes], nominal=False)


def _numeric_axis(column: Continuous, weights: Codes) -> Axis:
    numbers, codes = np.unique(column.values, return_inverse=True)
    if len(numbers) == 1:
        return Axis(np.zeros(len(codes)), nominal=False)
    # Summing in sorted order makes the scale the same to the last bit, whatever the order of the rows.
    deviation = np.sqrt(np.cov(numbers, fweights=np.bincount(codes, weights).astype(np.int64)))
    return Axis(((numbers - numbers[0]) / deviation)[codes], nominal=False)


def _ranks(column: Categorical, dataset: Dataset, order: Sequence[Any] | None) -> "Numbers | None":
    """Each level's rank; None for a feature without an order."""
    if order is not None:
        ranks = np.full(len(column.levels), np.nan)
        for rank, value in enumerate(order):
            if (level := find_label(value, column.levels)) is not None:
                ranks[level] = rank
        if unplaced := [name for name, rank in zip(column.levels, ranks, strict=True) if np.isnan(rank)]:
            raise DataError(
                f"The order given for {column.name!r} lacks {listing(unplaced)}. List every value."
            )
        return ranks
    numbers = column.name not in dataset.graph.categorical and all(map(_is_number, column.levels))
    return np.arange(len(column.levels)) if numbers or column.name in dataset.graph.bins else None


def _is_number(level: str) -> bool:
    return level.lstrip("-").replace(".", "", 1).isdecimal()


@dataclass(frozen=True, eq=False)
class Pairs:
    """Point ``points[i]`` holds ``people[i]`` people of a group, at ``distances[i]`` from a query.

    That query is the point ``queries[owner[i]]``.
    """

    owner: Codes
    points: Codes
    people: Floats
    distances: Floats
    queries: Codes
    group: int

    def total(self, values: Floats) -> Numbers:
        """Each query's sum of one value for each pair."""
        return np.bincount(self.owner, values, len(self.queries))


class Space:
    """Distinct points, and the people of each group at each: ``sizes[point, group]``."""

    def __init__(self, axes: Sequence[Axis], sizes: Floats, k: int, max_distance: float) -> None:
        self.axes, self._sizes, self._k, self._max_distance = axes, sizes, k, max_distance
        self._members, self._trees = [np.flatnonzero(sizes[:, group]) for group in (0, 1)], []
        if sum(axis.dimensions for axis in axes) <= _TREE_DIMENSIONS and k <= _TREE_NEIGHBOURS:
            self._places = np.hstack([axis.coordinates() for axis in axes], dtype=float)
            self._trees = [*in_parallel(lambda points: KDTree(self._places[points]), self._members)]
            return
        # Each ordered axis can be a step off, in either of two distances that are compared.
        self._slack = 2 * sum(not axis.nominal for axis in axes)
        span = max(1.0, sum(axis.span for axis in axes))
        dtype = np.int16 if span * _FEWEST_STEPS < np.iinfo(np.int16).max else np.int32
        self._steps = dtype((np.iinfo(dtype).max - 2 * self._slack) // span)
        self._coarse = [axis.in_whole_steps(self._steps) for axis in axes]
        self._coarse_members = [_take(self._coarse, points) for points in self._members]

    def summaries(self, queries: Codes, summarise: Callable[[Pairs], Any], width: int) -> Floats:
        """Each group's neighbours of these rising points, summed up as ``(query, group, width)``."""
        if not self._trees:
            remedy = "Round or bin the numbers, so that more people share their features, or test a sample."
            comparisons = len(queries) * len(self._sizes) * len(self.axes)
            refuse_past(MAX_COMPARISONS, comparisons, "comparisons of a feature", remedy)
        neighbours = 2 * len(queries) * min(self._k, len(self._sizes))
        refuse_past(MAX_NEIGHBOURS, neighbours, "neighbours in all", "Lower k.")
        found, blocks = np.zeros((len(queries), 2, width)), list(self._blocks(queries))

        def search(block: Codes) -> None:
            for group in (0, 1):
                for pairs in self.nearest(block, group):
                    found[np.searchsorted(queries, pairs.queries), group] = np.transpose(summarise(pairs))

        for _ in progress(in_parallel(search, blocks), "Finding neighbours", len(blocks)):
            pass
        return found

    def _blocks(self, queries: Codes) -> Iterator[Codes]:
        """Split points into compact blocks, by halving along the axis on which they spread most."""
        if len(queries) <= _BLOCK:
            yield from [queries] if len(queries) else []
            return
        sample = queries[:: len(queries) // 64]
        partners = np.roll(sample, len(sample) // 2)
        widest = max(self.axes, key=lambda axis: axis.take(sample).to(axis.take(partners)).mean())
        keys = widest.take(queries).values
        order = np.argsort(keys, kind="stable")
        # Cutting where the value changes, unless that is near an end, keeps equal values together.
        middle = len(order) // 2
        offsets = np.flatnonzero(np.diff(keys[order])) + 1 - middle
        cut = middle + min(offsets[np.abs(offsets) < 0.8 * middle], key=abs, default=0)
        for half in np.split(queries[order], [cut]):
            yield from self._blocks(half)

    def nearest(self, block: Codes, group: int) -> Iterator[Pairs]:
        """The block's k nearest people of a group, part by part, with all who tie with the last.

        A query stands for a protected person, who is not their own neighbour.
        """
        return self._looked_up(block, group) if self._trees else self._scanned(block, group)

    def _looked_up(self, block: Codes, group: int) -> Iterator[Pairs]:
        members, count = self._members[group], self._k + 2
        while len(block):
            count = min(count, len(members))
            distances, places = self._trees[group].query(self._places[block], np.arange(count) + 1, p=1)
            kth = distances[:, min(self._k, count - 1)]
            done = (distances[:, -1] > kth + 2 * _TIE * len(self.axes)) | (count == len(members))
            if done.any():
                owner = np.repeat(np.arange(done.sum()), count)
                yield self._trimmed(block[done], owner, members[places[done].ravel()], group)
            block, count = block[~done], 2 * count

    def _scanned(self, block: Codes, group: int) -> Iterator[Pairs]:
        members, queries = self._coarse_members[group], _take(self._coarse, block)
        floors = (ours.floor_to(theirs) for ours, theirs in zip(queries, members, strict=True))
        floor = _add(floors, self._steps, np.zeros(len(self._members[group]), self._steps.dtype))
        first = min(len(floor), _SPARE * (self._k + 1)) - 1
        reach = np.partition(floor, first)[first]
        pending = np.arange(len(block))
        radius = np.full(len(block), np.iinfo(floor.dtype).max, floor.dtype)
        while True:
            near = np.flatnonzero(floor <= reach)
            if len(near) == len(floor):
                reach = radius.max()
            yield from self._settle(block, pending, group, near, radius, reach)
            pending = pending[radius[pending] > reach]
            if not len(pending):
                return
            # The few far-out points should not make the rest look as widely as they must.
            needed = np.sort(radius[pending])
            reach = needed[len(needed) * 2 // 3 if len(needed) > _FEW_POINTS else -1]

    def _settle(
        self, block: Codes, pending: Codes, group: int, near: Codes, radius: Numbers, reach: Any
    ) -> Iterator[Pairs]:
        """Shrink the pending radii. One within reach is final, since every point inside it is near."""
        queries = _take(self._coarse, block[pending])
        axes = list(zip(queries, _take(self._coarse_members[group], near), strict=True))
        # An axis on which the queries agree is measured once for all of them.
        varying = [pair for pair in axes if np.ptp(pair[0].values)]
        rows = (ours.take(np.array([0])).to(theirs) for ours, theirs in axes if not np.ptp(ours.values))
        shared = _add(rows, self._steps, np.zeros(len(near), radius.dtype))
        parts = min(len(pending), 1 + len(pending) * len(near) // _PAIRS_AT_ONCE)
        found: list[Codes] = []
        for part in np.array_split(np.arange(len(pending)), parts):
            places = pending[part]
            terms = (ours.take(part[:, None]).to(theirs) for ours, theirs in varying)
            coarse = _add(terms, self._steps, np.tile(shared, (len(part), 1)))
            radius[places] = np.minimum(radius[places], _kth_or_more(coarse, self._k + 1) + self._slack)
            limits = np.where(radius[places] <= reach, radius[places], -1)
            found.append(part[0] * len(near) + np.flatnonzero(coarse <= limits[:, None]))
            if part[-1] == len(pending) - 1 or sum(map(len, found)) > _PAIRS_AT_ONCE:
                query, point = np.divmod(np.concatenate(found), len(near))
                found.clear()
                if len(query):
                    starts = np.diff(query, prepend=-1) > 0
                    settled, points = pending[query[starts]], self._members[group][near[point]]
                    yield self._trimmed(block[settled], np.cumsum(starts) - 1, points, group)

    def _trimmed(self, queries: Codes, owner: Codes, points: Codes, group: int) -> Pairs:
        origins = queries[owner]
        terms = (axis.take(origins).to(axis.take(points)) for axis in self.axes)
        distances = _add(terms, 1.0, np.zeros(len(points))) / len(self.axes)
        people = self._sizes[points, group] - ((points == origins) & (group == 0))
        order = np.argsort(owner * (distances.max() + 1) + distances)
        reached = np.cumsum(np.minimum(people, self._k)[order])
        before = np.append(0, reached)[np.searchsorted(owner, np.arange(len(queries)))]
        limits = np.minimum(distances[order[np.searchsorted(reached, before + self._k)]], self._max_distance)
        kept = np.flatnonzero((distances <= limits[owner] + _TIE) & (people > 0))
        return Pairs(owner[kept], points[kept], people[kept], distances[kept], queries, group)


def _take(axes: Sequence[Axis], points: Codes) -> list[Axis]:
    return [axis.take(points) for axis in axes]


def _add(terms: Iterable[Numbers], unit: Any, total: Numbers) -> Numbers:
    """Add the axes' distances to ``total``. Mismatches are counted in bytes first; each is one ``unit``."""
    mismatches = np.zeros(total.shape, np.uint8)
    nominal = 0
    for term in terms:
        if term.dtype != bool:
            total += term
        elif nominal < np.iinfo(np.uint8).max:
            mismatches += term.view(np.uint8)
            nominal += 1
        else:
            total += term * unit
    if nominal:
        total += mismatches * unit
    return total


def _kth_or_more(distances: Numbers, k: int) -> Numbers:
    """For each row, a value that k entries do not exceed and that is close to the least such."""
    rows, width = distances.shape
    buckets = _SPARE * k
    if width >= 2 * buckets:
        distances = distances[:, : width - width % buckets].reshape(rows, -1, buckets).min(axis=1)
    k = min(k, width)
    return np.partition(distances, k - 1, axis=1)[:, k - 1]
