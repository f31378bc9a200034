"""Whether neighbouring rows show structure that the fits of both S and Y missed.

An effect of S ties a person's two residuals. A shared function of the features also ties that person's
residual of S to the neighbours' residuals of Y.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from causalfair.data.columns import Codes, Column, Floats, as_amount, distinct_codes, joint_codes
from causalfair.learners.basis import Ranked, Terms, common_levels, stacked

NEIGHBOURS = 10
PLAIN_SCORE = 3.0
# Neighbours are sought within blocks of nearby points, which keeps the time linear.
BLOCKS = (1_024, 4_096)
MOST_DISTANCES = 2**25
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
    """Pair each person's first residual with the second residuals of the people nearest in the columns."""
    columns = list({column.name: column for column in reversed(columns)}.values())  # Without twins.
    point, example = joint_codes([distinct_codes(column) for column in columns], len(weights))
    sizes = np.bincount(point, weights).astype(float)
    if len(sizes) < 2 or sizes.sum() <= 2 * NEIGHBOURS:
        return MissedPattern()
    coordinates = _coordinates([column.take(example) for column in columns], sizes)
    averaging, likeness = _averaging(coordinates, sizes)
    own = first * second @ weights
    covariance, error = _with_neighbours(first, second, weights, point, averaging)
    if covariance * own < 0:
        # A fit makes neighbours' residuals of S correlate negatively, and a real effect carries that into Y.
        net = second - first * own / (first**2 @ weights)
        covariance, error = _with_neighbours(first, net, weights, point, averaging)
    found = MissedPattern(covariance / error)
    if not found.plain:
        return found
    bias = MARGIN * (abs(covariance) + error) / max(likeness**DEGREE, LEAST_SHARED)
    return MissedPattern(found.score, float(bias / np.sqrt((first * second) ** 2 @ weights)))


def _coordinates(columns: Sequence[Column], sizes: Floats) -> Terms:
    """(point, axis): normal scores of the numbers, and indicators of the commoner levels."""
    amounts = [as_amount(column) for column in columns]
    numbers = [ndtri(Ranked.of(amount.values, sizes).rank) for amount in amounts if amount]
    labels = [distinct_codes(c)[0] for c, amount in zip(columns, amounts, strict=True) if amount is None]
    levels = [2**0.5 * members for _, members in common_levels(labels, sizes)]
    return stacked([*numbers, *levels, np.zeros(len(sizes))], len(sizes)).T.copy()


def _blocks(coordinates: Terms, points: Codes, most: int) -> list[Codes]:
    if len(points) <= most:
        return [points]
    widest = coordinates[points[:: len(points) // 256]].var(axis=0).argmax()
    halves = np.array_split(points[np.argsort(coordinates[points, widest], kind="stable")], 2)
    return [block for half in halves for block in _blocks(coordinates, half, most)]


def _averaging(coordinates: Terms, sizes: Floats) -> tuple[sparse.csr_array, float]:
    """The weight that a person at each point gives to one at each other, and neighbours' correlation."""
    count = min(NEIGHBOURS + 1, len(sizes))
    nearest, distances = np.empty((len(sizes), count), dtype=np.intp), np.empty((len(sizes), count))
    for block in _blocks(coordinates, np.arange(len(sizes)), np.clip(MOST_DISTANCES // len(sizes), *BLOCKS)):
        own = coordinates[block]
        lengths = np.einsum("pa,pa->p", own, own)
        squares = -2 * own @ own.T
        squares += lengths
        np.fill_diagonal(squares, -np.inf)
        places = np.argpartition(squares, count - 1, axis=1)[:, :count]
        found = np.take_along_axis(squares, places, axis=1)
        nearest[block] = block[np.take_along_axis(places, found.argsort(axis=1), axis=1)]
        distances[block] = np.maximum(np.sort(found, axis=1) + lengths[:, None], 0)
    people = sizes[nearest]
    used = np.cumsum(people, axis=1) - people <= NEIGHBOURS
    shares = used / np.maximum((people * used).sum(axis=1, keepdims=True) - 1, 1)
    starts = count * np.arange(len(sizes) + 1)
    averaging = sparse.csr_array((shares.ravel(), nearest.ravel(), starts), (len(sizes),) * 2)
    centred = coordinates - np.average(coordinates, axis=0, weights=sizes)
    spread = 2 * (centred**2).sum(axis=1) @ sizes
    return averaging, max(1 - float((shares * people * distances).sum(axis=1) @ sizes / (spread + 1e-12)), 0)


def _with_neighbours(
    first: Floats, second: Floats, weights: Floats, point: Codes, averaging: sparse.csr_array
) -> tuple[float, float]:
    """The sum of products over pairs of different people, and its standard error without a pattern."""
    own, diagonal = first * second, averaging.diagonal()
    left, right, left_squares, right_squares, same, same_squares = (
        np.bincount(point, weights * values) for values in (first, second, first**2, second**2, own, own**2)
    )
    total = left @ averaging @ right - diagonal @ same
    variance = left_squares @ averaging.power(2) @ right_squares + same @ (averaging * averaging.T) @ same
    return float(total), float(np.sqrt(max(variance - 2 * diagonal**2 @ same_squares, 1e-12)))
