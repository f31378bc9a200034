"""Where annealing starts: k-means in the main directions of what the known groups leave unexplained."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from causalfair.data.columns import Codes, Floats
from causalfair.data.table import tally
from causalfair.models.clustering.families import Family
from causalfair.models.clustering.k_means import Partition, k_means, nearest
from causalfair.models.clustering.rows import Block, Rows
from causalfair.stats.arrays import divide

_SPARE_DIRECTIONS = 8
_POWER_STEPS = 8
_RESOLUTION = 1e-6
_POINTS_PER_CLUSTER = 1_000
_MOST_ORIGINS = 32
_STARTS_PER_ORIGIN = 4
_LEAST_MIXING = 0.01  # Two clusters that share no known group still need a temperature.
_OUTLIER_SHARE = 0.1  # A cluster this much smaller than the mean may be a few stray rows.


class Starts(NamedTuple):
    """Different labellings of the rows, the best first.

    Its two nearest clusters would merge at ``merging_temperature``. Its two least distinct clusters lie
    ``separation`` standard deviations apart.
    """

    labellings: list[Codes]
    merging_temperature: float
    separation: float


class _Points(NamedTuple):
    places: Floats
    groups: Codes
    weights: Floats

    def measured_from(self, origins: Floats) -> Floats:
        return self.places - origins.take(self.groups, axis=0)


def find_starts(
    rows: Rows, family: Family, n_clusters: int, n_init: int, rng: np.random.RandomState
) -> Starts | None:
    """None when fewer rows differ than there are clusters."""
    if n_clusters == 1:
        return Starts([np.zeros_like(rows.groups)], 1.0, np.inf)
    points = _Points(_embed(rows, family, n_clusters, rng), rows.groups, rows.weights)
    sample = _sample(points, n_clusters)
    origins = [np.zeros((points.groups[-1] + 1, points.places.shape[1]))]
    if len(origins[0]) > 1 and n_init > 1:
        origins.append(_even_origins(sample, len(origins[0]), n_clusters, rng))
    origins = [each for each in origins if len(np.unique(_keys(sample.measured_from(each)))) >= n_clusters]
    if not origins:
        return None
    fits = [
        (fit, origin)
        for origin, starts in zip(origins, np.array_split(range(n_init), len(origins)), strict=True)
        for fit in k_means(sample.measured_from(origin), sample.weights, n_clusters, len(starts), rng)
    ]
    distinct: list[tuple[Partition, Floats]] = []
    for fit, origin in sorted(fits, key=lambda pair: pair[0].inertia):
        if not any(_alike(fit.labels, other.labels, sample.weights, n_clusters) for other, _ in distinct):
            distinct.append((fit, origin))
    best, origin = distinct[0]
    return Starts(
        [nearest(points.measured_from(origin), fit.centres) for fit, origin in distinct],
        _merging_temperature(sample, best),
        _separation(sample.measured_from(origin), sample.weights, best),
    )


def _keys(places: Floats) -> Codes:
    """A hash that is equal where the points are, but for rounding error."""
    factors = np.random.default_rng(0).integers(2**63, size=places.shape[1]) | 1
    return np.asarray(np.rint(places / _RESOLUTION).astype(np.int64) @ factors)


def _sample(points: _Points, n_clusters: int) -> _Points:
    """The distinct points, sorted so that the order of the rows does not matter, and thinned if many."""
    counted = np.flatnonzero(points.weights)
    _, point = np.unique((_keys(points.places) + points.groups)[counted], return_inverse=True)
    weights = np.bincount(point, points.weights[counted])
    example = np.empty(len(weights), dtype=np.intp)
    example[point] = counted
    # Many points are thinned evenly. One that weighs as much as the gap between those kept is always kept.
    gap = np.median(weights) * len(example) / (_POINTS_PER_CLUSTER * n_clusters)
    kept = (np.diff(np.floor(np.cumsum(weights / gap)), prepend=0.0) > 0) | (weights >= gap)
    places = np.rint(points.places[example[kept]] / _RESOLUTION) * _RESOLUTION
    return _Points(places, points.groups[example[kept]], np.maximum(weights, gap)[kept])


def _even_origins(points: _Points, n_groups: int, n_clusters: int, rng: np.random.RandomState) -> Floats:
    """The middle of each large group's own clusters.

    A group's mean leans towards its commonest cluster. Where that differs from group to group, residuals
    from the means put one cluster in several places; residuals from these origins do not.
    """
    origins = np.zeros((n_groups, points.places.shape[1]))
    sizes = np.bincount(points.groups, minlength=n_groups)
    for group in np.argsort(-sizes, kind="stable")[:_MOST_ORIGINS]:
        if sizes[group] >= n_clusters:
            own = points.groups == group
            fits = k_means(points.places[own], points.weights[own], n_clusters, _STARTS_PER_ORIGIN, rng)
            origins[group] = min(fits, key=lambda fit: fit.inertia).centres.mean(axis=0)
    return origins


def _merging_temperature(points: _Points, fit: Partition) -> float:
    """The least variance, within the known groups, that telling two clusters apart explains."""
    masses = tally([fit.labels, points.groups], (len(fit.centres), points.groups.max() + 1), points.weights)
    mixing = [
        divide(
            divide(own * masses[later:], own + masses[later:]).sum(axis=1), (own + masses[later:]).sum(axis=1)
        )
        for later, own in enumerate(masses[:-1], start=1)
    ]
    return float((np.concatenate(mixing).clip(_LEAST_MIXING) * pdist(fit.centres, "sqeuclidean")).min())


def _separation(points: Floats, weights: Floats, fit: Partition) -> float:
    """The least distance between two centres, over their clusters' mean spread along that line."""
    centres, labels, _ = fit
    sizes = np.bincount(labels, weights, len(centres))
    if sizes.min() < _OUTLIER_SHARE * sizes.mean():
        return 0.0
    spreads = np.empty((len(centres), len(centres)))
    for cluster, centre in enumerate(centres):
        along = (points[labels == cluster] - centre) @ (centres - centre).T
        spreads[cluster] = np.sqrt(weights[labels == cluster] @ along**2 / sizes[cluster])
    mean_spreads = (spreads + spreads.T)[np.triu_indices(len(centres), 1)] / 2
    return float(divide(pdist(centres, "sqeuclidean"), mean_spreads, np.inf).min())


def _alike(first: Codes, second: Codes, weights: Floats, n_clusters: int) -> bool:
    """Whether two labellings agree on nearly all rows, so that annealing both would be wasted."""
    table = tally([first, second], (n_clusters, n_clusters), weights)
    return bool(min(table.max(axis=0).sum(), table.max(axis=1).sum()) > 0.99 * table.sum())


def _embed(rows: Rows, family: Family, dimensions: int, rng: np.random.RandomState) -> Floats:
    """The standardised residuals' principal components. Subspace iteration keeps sparse rows sparse."""
    means, variances = family.null_law()
    scales = divide(np.array(1.0), np.sqrt(variances))[:, None]

    def along(directions: Floats, block: Block) -> Floats:
        table = scales[block.groups] * directions.T
        return block.project(table, -np.vecdot(table, means[block.groups, None]))

    def covariance_times(directions: Floats, block: Block) -> Floats:
        # Each group's residuals sum to zero, so the rows need no centring here.
        sums = block.total(along(directions, block) * block.weights)
        return np.asarray((sums * scales[block.groups]).sum(axis=0).T)

    features, width = means.shape[1], dimensions + _SPARE_DIRECTIONS
    whole = features <= width * _POWER_STEPS  # One pass over all directions is then cheaper.
    image = np.eye(features) if whole else rng.normal(size=(features, width))
    for _ in range(1 if whole else _POWER_STEPS):
        directions = image if whole else np.linalg.qr(image).Q
        image = sum(rows.map(partial(covariance_times, directions)), np.zeros_like(image))
    main = directions @ np.linalg.eigh(directions.T @ image).eigenvectors[:, ::-1][:, :dimensions]
    main *= np.sign(main[np.abs(main).argmax(axis=0), np.arange(main.shape[1])])
    return np.concatenate([points.T for points in rows.map(partial(along, main))])
