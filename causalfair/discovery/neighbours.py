"""Exact nearest neighbours with ties, a block of nearby points at a time.

Distances are first worked out in small integers, which is several times faster, and only for the points
that the block's extent cannot rule out. The few within rounding of the k-th are then measured exactly.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalfair.data.columns import Codes, Floats
from causalfair.discovery.distance import Axis, Numbers

_BLOCK = 384
_PAIRS_AT_ONCE = 1 << 18  # Small enough to stay in the processor's cache.
_FEW_POINTS = 128
_FEWEST_STEPS = 64
_SPARE = 12  # Working on this many times k points gives a radius close to the true one.
_TIE = 1e-9


@dataclass(frozen=True, eq=False)
class Pairs:
    """Point ``points[i]`` holds ``people[i]`` people, at ``distances[i]`` from query ``owner[i]``."""

    owner: Codes
    points: Codes
    people: Floats
    distances: Floats
    queries: int

    def total(self, values: Floats) -> Numbers:
        """Each query's sum of one value for each pair."""
        return np.bincount(self.owner, values, self.queries)


class Space:
    """Distinct points, and the people of each group at each: ``sizes[point, group]``."""

    def __init__(self, axes: Sequence[Axis], sizes: Floats, k: int, max_distance: float) -> None:
        self.axes, self._sizes, self._k, self._max_distance = axes, sizes, k, max_distance
        # Each ordered axis can be a step off, in either of two distances that are compared.
        self._slack = 2 * sum(not axis.nominal for axis in axes)
        span = max(1.0, sum(axis.span for axis in axes))
        dtype = np.int16 if span * _FEWEST_STEPS < np.iinfo(np.int16).max else np.int32
        self._steps = dtype((np.iinfo(dtype).max - 2 * self._slack) // span)
        self._coarse = [axis.in_whole_steps(self._steps) for axis in axes]
        self._members = [np.flatnonzero(sizes[:, group]) for group in (0, 1)]
        self._coarse_members = [_take(self._coarse, points) for points in self._members]

    def blocks(self, queries: Codes) -> Iterator[Codes]:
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
            yield from self.blocks(half)

    def nearest(self, block: Codes, group: int) -> Iterator[tuple[Codes, Pairs]]:
        """Places in the block, and their k nearest people of a group with all who tie with the last.

        A query stands for a protected person, who is not their own neighbour.
        """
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
    ) -> Iterator[tuple[Codes, Pairs]]:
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
                    yield settled, self._trimmed(block[settled], np.cumsum(starts) - 1, points, group)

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
        return Pairs(owner[kept], points[kept], people[kept], distances[kept], len(queries))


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
