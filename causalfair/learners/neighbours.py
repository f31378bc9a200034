"""Whether neighbouring rows show structure that the fits of both S and Y missed.

An effect of S ties a person's two residuals. A shared function of the features also ties that person's
residual of S to the neighbours' residuals of Y.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from causalfair.data.columns import Categorical, Codes, Column, Continuous, Floats, as_amount, joint_codes
from causalfair.learners.basis import Labels, common_levels, memberships, stacked
from causalfair.learners.canonical import uniform_hash, values_of
from causalfair.learners.ranks import Ranked, Terms
from causalfair.stats.chunks import Rows, added, gathered, total

NEIGHBOURS = 10
PLAIN_SCORE = 3.0
# Neighbours are sought within blocks of nearby points, which keeps the time linear.
BLOCKS = (1_024, 4_096)
MOST_DISTANCES = 2**25
PART, MOST_PARTS, LARGE_BLOCK = 2**16, 255, 256  # Among very many rows.
TILE = 2**17  # Distances that stay in the processor's cache.
DEGREE = 10  # Neighbours are taken to share as little of the pattern as of a polynomial of this degree.
LEAST_SHARED = 0.05
MARGIN = 3.0


@dataclass(frozen=True)
class MissedPattern:
    """``score`` is the z of the covariance with neighbours; ``bias`` is its meaning, in standard errors."""

    score: float = 0.0
    bias: float = 0.0

    @property
    def plain(self) -> bool:
        return abs(self.score) > PLAIN_SCORE


def missed_pattern(
    first: Floats, second: Floats, columns: Sequence[Column], weights: Floats
) -> MissedPattern:
    """Pair each person's first residual with the second residuals of the people nearest in the columns.

    Very many rows are dealt into parts, and each person's neighbours come from their own part.
    """
    columns = list({column.name: column for column in reversed(columns)}.values())  # Without twins.
    if not columns or weights.sum() <= 2 * NEIGHBOURS:
        return MissedPattern()

    def moments(rows: slice) -> Floats:
        own = first[rows] * second[rows]
        return np.array([own, own**2, first[rows] ** 2]) @ weights[rows]

    own, squares, information = total(moments, len(weights))
    space, count = _Space(columns, weights), min(-(-len(weights) // PART), MOST_PARTS)

    def part_of(rows: slice) -> Any:
        # Rows with equal features stay together, since their residuals offset each other.
        parts = uniform_hash([values_of(column)[rows] for column in columns], 0) * count if count > 1 else 0
        return np.where(weights[rows] > 0, parts, count)

    dealt = gathered(part_of, len(weights), dtype=np.uint8)

    def sums(part: int) -> list[Any]:
        rows = np.flatnonzero(dealt == part)
        left, right, people = (each[rows].astype(float) for each in (first, second, weights))
        point, example = (
            joint_codes([column.take(rows) for column in columns], len(rows)) if len(rows) else (rows, rows)
        )
        sizes = np.bincount(point, people).astype(float)
        if len(sizes) < 1 + (count == 1):
            return [np.zeros((2, 2)), 0.0]
        most = LARGE_BLOCK if count > 1 else int(np.clip(MOST_DISTANCES // len(sizes), *BLOCKS))
        averaging, likeness = _averaging(space.coordinates(rows, example), sizes, most)
        # A fit makes neighbours' residuals of S correlate negatively, and a real effect carries that into Y.
        seconds = right, right - left * own / information
        return [_with_neighbours(left, seconds, people, point, averaging), likeness * people.sum()]

    (plain, net), likeness = added(sums, range(count))
    likeness /= weights.sum()
    covariance, variance = net if plain[0] * own < 0 else plain
    error = float(np.sqrt(max(variance, 1e-12)))
    found = MissedPattern(float(covariance / error))
    if not found.plain:
        return found
    bias = MARGIN * (abs(covariance) + error) / max(likeness**DEGREE, LEAST_SHARED)
    return MissedPattern(found.score, float(bias / np.sqrt(squares)))


class _Space:
    """Normal scores of the numbers, and indicators of the commoner levels."""

    def __init__(self, columns: Sequence[Column], weights: Floats) -> None:
        amounts = [as_amount(column) or column for column in columns]
        self.numbers = [Ranked.of(each, weights) for each in amounts if isinstance(each, Continuous)]
        self.labels = [Labels.of([c.name], c.codes, weights) for c in amounts if isinstance(c, Categorical)]
        self.members = common_levels(self.labels)

    def coordinates(self, rows: Rows, example: Codes) -> Terms:
        """(point, axis), for these examples among these rows."""
        numbers = [each.scale.normal_scores.take(each.codes[rows][example]) for each in self.numbers]
        levels = memberships(
            [each.take(rows).take(example) for each in self.labels], self.members, len(example)
        )
        return stacked([*numbers, *(2**0.5 * levels), np.zeros(len(example))], len(example)).T.copy()


def _blocks(coordinates: Terms, points: Codes, most: int) -> list[Codes]:
    if len(points) <= most:
        return [points]
    widest = coordinates[points[:: max(len(points) // 256, 1)]].var(axis=0).argmax()
    halves = np.array_split(points[np.argpartition(coordinates[points, widest], len(points) // 2)], 2)
    return [block for half in halves for block in _blocks(coordinates, half, most)]


def _nearest(points: Terms, count: int) -> tuple[Codes, Terms]:
    """Each point's own place, then its nearest others', and their squared distances.

    Positive floats sort as their bits do. With the places in the lowest bits, a plain partition finds both.
    """
    lengths, places = np.einsum("pa,pa->p", points, points)[:, None], np.arange(len(points), dtype=np.int32)
    left, right = (
        np.hstack([points, lengths, lengths**0]),
        np.hstack([-2 * points, lengths**0, lengths]).T.copy(),
    )
    found, low_bits = np.empty((len(points), count), dtype=np.int32), np.int32(BLOCKS[1] - 1)
    for tile in np.array_split(places, len(points) ** 2 // TILE + 1):
        keys = (left[tile] @ right).view(np.int32)
        keys &= ~low_bits
        keys[np.arange(len(tile)), tile] = np.iinfo(np.int32).min
        keys |= places
        keys.partition(count - 1, axis=1)
        found[tile] = keys[:, :count]
    found.sort(axis=1)
    return found & low_bits, np.maximum(found & ~low_bits, 0).view(np.float32)


def _averaging(coordinates: Terms, sizes: Floats, most: int) -> tuple[sparse.csr_array, float]:
    """The weight that a person at each point gives to one at each other, and neighbours' correlation."""
    count = min(NEIGHBOURS + 1, len(sizes))
    nearest, distances = (
        np.empty((len(sizes), count), dtype=np.int32),
        np.empty((len(sizes), count), np.float32),
    )
    for block in _blocks(coordinates, np.arange(len(sizes)), most):
        places, distances[block] = _nearest(coordinates[block], count)
        nearest[block] = block[places]
    people = sizes[nearest]
    used = np.cumsum(people, axis=1) - people <= NEIGHBOURS
    shares = used / np.maximum((people * used).sum(axis=1, keepdims=True) - 1, 1)
    centred = coordinates - np.average(coordinates, axis=0, weights=sizes).astype(np.float32)
    spread = 2 * np.einsum("pa,pa->p", centred, centred) @ sizes
    likeness = max(1 - float((shares * people * distances).sum(axis=1) @ sizes / (spread + 1e-12)), 0)
    starts = count * np.arange(len(sizes) + 1, dtype=np.int32)
    return sparse.csr_array((shares.ravel(), nearest.ravel(), starts), (len(sizes),) * 2), likeness


def _with_neighbours(
    first: Floats, seconds: Sequence[Floats], weights: Floats, point: Codes, averaging: sparse.csr_array
) -> Floats:
    """For each second residual, the sum of products over pairs of different people, and its null variance."""
    diagonal, mutual = averaging.diagonal(), averaging * averaging.T
    squared = sparse.csr_array((averaging.data**2, averaging.indices, averaging.indptr), averaging.shape)
    left, left_squares = (np.bincount(point, weights * values) for values in (first, first**2))
    found = []
    for second in seconds:
        own = first * second
        right, right_squares, same, same_squares = (
            np.bincount(point, weights * values) for values in (second, second**2, own, own**2)
        )
        variance = left_squares @ (squared @ right_squares) + same @ (mutual @ same)
        found.append(
            [left @ (averaging @ right) - diagonal @ same, variance - 2 * diagonal**2 @ same_squares]
        )
    return np.array(found)
