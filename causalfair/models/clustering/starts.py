"""Where annealing starts: k-means in the main directions of what the known groups leave unexplained."""

from itertools import cycle, islice
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans

from causalfair.data.columns import Codes, Floats, joint_codes
from causalfair.data.table import tally
from causalfair.models.clustering.families import Family, Matrix
from causalfair.stats.arrays import Array, divide

_SPARE_DIRECTIONS = 8
_POWER_STEPS = 8
_RESOLUTION = 1e-6
_POINTS_PER_CLUSTER = 2_000
_MOST_ORIGINS = 32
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


def find_starts(
    rows: Matrix, family: Family, n_clusters: int, n_init: int, rng: np.random.RandomState
) -> Starts | None:
    """None when fewer rows differ than there are clusters."""
    points = _Points(_embed(rows, family, n_clusters, rng), np.asarray(rows.groups), np.asarray(rows.weights))
    if n_clusters == 1:
        return Starts([np.zeros(len(points.groups), dtype=int)], 1.0, np.inf)
    sample = _sample(points, n_clusters)
    origins = [np.zeros((points.groups.max() + 1, points.places.shape[1]))]
    if len(origins[0]) > 1 and n_init > 1:
        origins.append(_even_origins(sample, len(origins[0]), n_clusters, rng))
    views = [(origin, sample.places - origin[sample.groups]) for origin in origins]
    views = [(origin, places) for origin, places in views if len(np.unique(places, axis=0)) >= n_clusters]
    if not views:
        return None
    fits = [
        (_k_means(places, sample.weights, n_clusters, rng), origin)
        for origin, places in islice(cycle(views), n_init)
    ]
    fits.sort(key=lambda pair: pair[0].inertia_)
    labellings: list[Codes] = []
    for fit, origin in fits:
        labels = fit.predict(points.places - origin[points.groups])
        if not any(_alike(labels, other, points.weights, n_clusters) for other in labellings):
            labellings.append(labels)
    best, origin = fits[0]
    centres = best.cluster_centers_
    separation = _separation(sample.places - origin[sample.groups], sample.weights, best.labels_, centres)
    return Starts(labellings, _merging_temperature(sample, best.labels_, centres), separation)


def _k_means(places: Floats, weights: Floats, n_clusters: int, seed: Any) -> Any:
    return KMeans(n_clusters, n_init=1, random_state=seed).fit(places, sample_weight=weights)


def _sample(points: _Points, n_clusters: int) -> _Points:
    """The distinct points, sorted so that the order of the rows does not matter, and thinned if many."""
    counted = np.flatnonzero(points.weights)
    grid = np.rint(points.places[counted] / _RESOLUTION)
    columns = [np.unique(column, return_inverse=True) for column in (*grid.T, points.groups[counted])]
    point, example = joint_codes([(codes, len(values)) for values, codes in columns], len(grid))
    weights = np.asarray(np.bincount(point, points.weights[counted]), dtype=float)
    # Many points are thinned evenly. One that weighs as much as the gap between those kept is always kept.
    gap = np.median(weights) * len(example) / (_POINTS_PER_CLUSTER * n_clusters)
    kept = (np.diff(np.floor(np.cumsum(weights / gap)), prepend=0.0) > 0) | (weights >= gap)
    chosen = example[kept]
    return _Points(grid[chosen] * _RESOLUTION, points.groups[counted[chosen]], np.maximum(weights, gap)[kept])


def _even_origins(points: _Points, n_groups: int, n_clusters: int, rng: np.random.RandomState) -> Floats:
    """The middle of each large group's own clusters.

    A group's mean leans towards its commonest cluster. Where that differs from group to group, residuals
    from the means put one cluster in several places; residuals from these origins do not.
    """
    origins, seed = np.zeros((n_groups, points.places.shape[1])), rng.randint(2**31)
    sizes = np.bincount(points.groups, minlength=n_groups)
    for group in np.argsort(-sizes, kind="stable")[:_MOST_ORIGINS]:
        if sizes[group] >= n_clusters:
            own = points.groups == group
            fit = _k_means(points.places[own], points.weights[own], n_clusters, seed)
            origins[group] = fit.cluster_centers_.mean(axis=0)
    return origins


def _merging_temperature(points: _Points, labels: Codes, centres: Floats) -> float:
    """The least variance, within the known groups, that telling two clusters apart explains."""
    masses = tally([labels, points.groups], (len(centres), points.groups.max() + 1), points.weights)
    mixing = [
        divide(
            divide(own * masses[later:], own + masses[later:]).sum(axis=1), (own + masses[later:]).sum(axis=1)
        )
        for later, own in enumerate(masses[:-1], start=1)
    ]
    return float((np.concatenate(mixing).clip(_LEAST_MIXING) * pdist(centres, "sqeuclidean")).min())


def _separation(points: Floats, weights: Floats, labels: Codes, centres: Floats) -> float:
    """The least distance between two centres, over their clusters' mean spread along that line."""
    sizes = np.bincount(labels, weights, len(centres))
    if sizes.min() < _OUTLIER_SHARE * sizes.mean():
        return 0.0
    spreads = np.empty((len(centres), len(centres)))
    for cluster, centre in enumerate(centres):
        along = (points[labels == cluster] - centre) @ (centres - centre).T
        spreads[cluster] = np.sqrt(np.average(along**2, axis=0, weights=weights[labels == cluster]))
    mean_spreads = (spreads + spreads.T)[np.triu_indices(len(centres), 1)] / 2
    return float(divide(pdist(centres, "sqeuclidean"), mean_spreads, np.inf).min())


def _alike(first: Codes, second: Codes, weights: Floats, n_clusters: int) -> bool:
    """Whether two labellings agree on nearly all rows, so that annealing both would be wasted."""
    table = tally([first, second], (n_clusters, n_clusters), weights)
    return bool(min(table.max(axis=0).sum(), table.max(axis=1).sum()) > 0.999 * table.sum())


def _embed(rows: Matrix, family: Family, dimensions: int, rng: np.random.RandomState) -> Floats:
    """The standardised residuals' principal components. Subspace iteration keeps sparse rows sparse."""
    means, variances = family.null_law()
    scales = divide(np.array(1.0), np.sqrt(variances))
    features = means.shape[1]
    image = rng.normal(size=(features, min(dimensions + _SPARE_DIRECTIONS, features)))
    for _ in range(1 if image.shape[1] == features else _POWER_STEPS):
        directions = np.linalg.qr(image).Q
        points, image = jax.device_get(_power_step(rows, means, scales, directions))
    rotation = np.linalg.eigh(directions.T @ image).eigenvectors[:, ::-1][:, :dimensions]
    return np.asarray(points @ rotation)


@jax.jit
def _power_step(rows: Matrix, means: Array, scales: Array, directions: Array) -> tuple[Array, Array]:
    """The residuals along the directions, and their covariance times the directions."""
    table = scales[:, None] * directions.T
    points = rows.project(table) - (table * means[:, None]).sum(axis=-1)[rows.groups]
    # The points of each group sum to zero, so the rows need no centring here.
    return points, (rows.total(points, table.shape) * scales[:, None]).sum(axis=0).T
