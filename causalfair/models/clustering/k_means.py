"""Weighted k-means from several starts at once, each of which is kept.

scikit-learn's ``KMeans`` keeps only its best start, and a call for each costs more than the rest of a fit.
"""

from typing import NamedTuple

import numpy as np

from causalfair.data.columns import Codes, Floats
from causalfair.stats.arrays import Array

_CELLS_AT_ONCE = 1 << 18
_MOST_ITERATIONS = 100
_TOLERANCE = 1e-3  # The relative fall in inertia at which a start stops. Annealing does the rest.


class Partition(NamedTuple):
    centres: Floats
    labels: Codes
    inertia: float


def k_means(
    points: Array, weights: Array, n_clusters: int, starts: int, rng: np.random.RandomState
) -> list[Partition]:
    """Lloyd's algorithm from greedy k-means++ seeds (Arthur and Vassilvitskii, 2007)."""
    points, weights = points.astype(np.float32), (weights / weights.sum()).astype(np.float32)
    lifted, found = _lifted(points), []
    weighted, batch = (lifted[:-1] * weights).T, max(_CELLS_AT_ONCE // (n_clusters * len(points)), 1)
    for first in range(0, starts, batch):
        centres = _seeds(points, lifted, weights, n_clusters, min(batch, starts - first), rng)
        inertia, moving = np.full(len(centres), np.inf), np.arange(len(centres))
        for _ in range(_MOST_ITERATIONS):
            squares = _squares(centres[moving], lifted)
            least = squares.min(axis=1, keepdims=True)
            sums = np.equal(squares, least, out=squares) @ weighted
            masses = sums[..., -1:]
            centres[moving] = np.divide(sums[..., :-1], masses, out=centres[moving], where=masses > 0)
            before, inertia[moving] = inertia[moving], least[:, 0] @ weights
            moving = moving[before - inertia[moving] > _TOLERANCE * np.abs(inertia[moving])]
            if not len(moving):
                break
        found += [
            Partition(own, nearest(points, own), rest) for own, rest in zip(centres, inertia, strict=True)
        ]
    return found


def nearest(points: Array, centres: Floats) -> Codes:
    closeness = points @ centres.T
    closeness -= np.vecdot(centres, centres) / 2
    return np.asarray(closeness.argmax(axis=1), dtype=np.int16)


def _lifted(points: Array) -> Floats:
    """Columns (x, 1, |x|²), so that squared distances are one matrix product."""
    return np.vstack([points.T, np.ones_like(points[:, 0]), np.vecdot(points, points)])


def _squares(centres: Array, lifted: Array) -> Array:
    """The squared distances ``(start, centre, point)``."""
    lengths = np.vecdot(centres, centres)[..., None]
    return np.concatenate([-2 * centres, lengths, np.ones_like(lengths)], axis=-1) @ lifted


def _seeds(
    points: Array, lifted: Array, weights: Array, n_clusters: int, starts: int, rng: np.random.RandomState
) -> Floats:
    """Each next centre is the best of a few points, drawn by their squared distance from the centres."""
    centres, each = np.empty((starts, n_clusters, points.shape[1]), points.dtype), np.arange(starts)
    least = np.ones((starts, len(points)), points.dtype)
    for cluster in range(n_clusters):
        trials = rng.random((starts, 2 + int(np.log(n_clusters)) if cluster else 1))
        chances = np.cumsum(least * weights, axis=1)
        drawn = np.array([own.searchsorted(own[-1] * at) for own, at in zip(chances, trials, strict=True)])
        squares = _squares(points[drawn], lifted).clip(0, least[:, None] if cluster else None)
        best = (squares @ weights).argmin(axis=1)
        centres[:, cluster], least = points[drawn[each, best]], squares[each, best]
    return centres
