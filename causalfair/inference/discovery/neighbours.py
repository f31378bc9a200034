"""Exact nearest neighbours with ties, a block of nearby points at a time.

Distances are first worked out in small integers, which is several times faster, and only for the points
that the block's extent cannot rule out. The few points within rounding of the k-th are then measured exactly.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from causalfair.data.columns import Codes, Floats
from causalfair.inference.discovery.distance import Axis, Numbers

_BLOCK = 192
_PAIRS_AT_ONCE = 1 << 18  # Small enough to stay in the processor's cache.
_FEWEST_STEPS = 32
_TIE = 1e-9


@dataclass(frozen=True, eq=False)
class Pairs:
    """Point ``points[i]``, which stands for ``people[i]`` people, is ``distances[i]`` from query ``owner[i]``."""

    owner: Codes
    points: Codes
    people: Floats
    distances: Floats
    queries: int

    def total(self, values: Floats) -> Floats:
        """Each query's sum of one value for each pair."""
        return np.bincount(self.owner, values, self.queries).astype(float)


class Space:
    """Distinct points, and the people of each group at each: ``sizes[point, group]``."""

    def __init__(self, axes: Sequence[Axis], sizes: Floats) -> None:
        self.axes, self._sizes = axes, sizes
        # Rounding can add a step on each axis, and twice that is allowed for when distances are compared.
        self._slack = 2 * sum(not axis.nominal for axis in axes)
        span = max(1.0, sum(axis.span for axis in axes))
        dtype = np.int16 if span * _FEWEST_STEPS < 2**14 else np.int32
        steps = int((np.iinfo(dtype).max - 2 * self._slack) / span)
        self._coarse = [axis.in_whole_steps(steps, dtype) for axis in axes]
        self._members = [np.flatnonzero(sizes[:, group]) for group in (0, 1)]
        self._coarse_members = [[axis.take(points) for axis in self._coarse] for points in self._members]

    def blocks(self, queries: Codes) -> Iterator[Codes]:
        """Split points into compact blocks, by halving along the axis on which they spread most."""
        if len(queries) <= _BLOCK:
            yield from [queries] if len(queries) else []
            return
        spreads = [_spread(axis, queries) for axis in self.axes]
        widest = self.axes[int(np.argmax(spreads))]
        values = np.where(widest.missing[queries], -1, widest.values[queries])
        order = np.argsort(values, kind="stable")
        # Cutting where the value changes keeps equal values together.
        changes = np.flatnonzero(np.diff(values[order])) + 1
        middle = len(order) // 2
        cut = changes[np.abs(changes - middle).argmin()] if len(changes) else middle
        for half in np.split(queries[order], [cut if abs(cut - middle) < 0.4 * len(order) else middle]):
            yield from self.blocks(half)

    def nearest(self, block: Codes, group: int, k: int, max_distance: float) -> Iterator[tuple[Codes, Pairs]]:
        """Some of the block's places, and their k nearest people of a group with all who tie with the last.

        A query stands for a protected person, who is not their own neighbour.
        """
        members = self._members[group]
        floor = sum(
            axis.floor(block, others)
            for axis, others in zip(self._coarse, self._coarse_members[group], strict=True)
        )
        seeds = min(len(members), 16 * (k + 1))
        reach = int(np.partition(floor, seeds - 1)[seeds - 1])
        pending = np.arange(len(block))
        while len(pending):
            near = members[floor <= reach]
            radius = np.empty(len(block), dtype=np.int64)
            for part in np.array_split(
                pending, min(len(pending), 1 + len(pending) * len(near) // _PAIRS_AT_ONCE)
            ):
                coarse = _total(self._coarse, block[part, None], near)
                radius[part] = limit = _kth_or_more(coarse, k + 1) + self._slack
                done = (limit <= reach) | (len(near) == len(members))
                if done.any():
                    owner, place = np.divmod(np.flatnonzero(coarse[done] <= limit[done, None]), len(near))
                    yield (
                        part[done],
                        self._trimmed(block[part[done]], owner, near[place], group, k, max_distance),
                    )
                    radius[part[done]] = -1
            pending = pending[radius[pending] >= 0]
            if len(pending):
                # The few far-out points should not make the rest look as widely as they must.
                needed = np.sort(radius[pending])
                reach = int(needed[len(needed) * 2 // 3 if len(needed) > 24 else -1])

    def _trimmed(
        self, queries: Codes, owner: Codes, points: Codes, group: int, k: int, max_distance: float
    ) -> Pairs:
        distances = _total(self.axes, queries[owner], points) / len(self.axes)
        people = self._sizes[points, group] - ((points == queries[owner]) & (group == 0))
        order = np.argsort(owner * (distances.max() + 1) + distances)
        reached = np.cumsum(np.minimum(people, k)[order])
        first = np.searchsorted(owner, np.arange(len(queries)))
        kth = order[np.searchsorted(reached, np.append(0, reached)[first] + k)]
        kept = (distances <= np.minimum(distances[kth], max_distance)[owner] + _TIE) & (people > 0)
        return Pairs(owner[kept], points[kept], people[kept], distances[kept], len(queries))


def _total(axes: Sequence[Axis], first: Codes, second: Codes) -> Numbers:
    total = axes[0].between(first, second)
    for axis in axes[1:]:
        total += axis.between(first, second)
    return total


def _kth_or_more(distances: Numbers, k: int) -> Numbers:
    """For each row, a value that k entries do not exceed and that is close to the least such."""
    rows, width = distances.shape
    buckets = 16 * k
    if width >= 2 * buckets:
        distances = distances[:, : width - width % buckets].reshape(rows, -1, buckets).min(axis=1)
    k = min(k, width)
    return np.partition(distances, k - 1, axis=1)[:, k - 1]


def _spread(axis: Axis, points: Codes) -> float:
    """About how far apart two of the points typically are."""
    sample = points[:: max(1, len(points) // 64)]
    return float(axis.between(sample, np.roll(sample, len(sample) // 2)).mean())
