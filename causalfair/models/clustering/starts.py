"""Where annealing starts: k-means in the main directions of what the known groups leave unexplained."""

from typing import NamedTuple

import jax
import numpy as np
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans

from causalfair.arithmetic.arrays import Array, divide
from causalfair.data.columns import Codes, Floats, joint_codes
from causalfair.models.clustering.families import Family
from causalfair.models.clustering.rows import Rows

_SPARE_DIRECTIONS = 8
_POWER_STEPS = 8
_RESOLUTION = 1e-6
_OUTLIER_SHARE = 0.1  # A cluster this much smaller than the mean may be a few stray rows.


class Starts(NamedTuple):
    """Different labellings of the rows, the best first.

    Its two nearest clusters would merge at ``merging_temperature``. Its two least distinct clusters lie
    ``separation`` standard deviations apart.
    """

    labellings: list[Codes]
    merging_temperature: float
    separation: float


def find_starts(
    rows: Rows, family: Family, n_clusters: int, n_init: int, rng: np.random.RandomState
) -> Starts | None:
    """None when fewer rows differ than there are clusters."""
    points, weights = _embed(rows, family, n_clusters, rng), np.asarray(rows.weights)
    counted = np.flatnonzero(weights)
    # Merged and sorted, the points are the same whatever the order of the rows.
    grid = np.rint(points[counted] / _RESOLUTION)
    columns = [np.unique(column, return_inverse=True) for column in grid.T]
    point, example = joint_codes([(codes, len(values)) for values, codes in columns], len(grid))
    if len(example) < n_clusters:
        return None
    distinct, masses = grid[example] * _RESOLUTION, np.bincount(point, weights[counted])
    fits = [
        KMeans(n_clusters, n_init=1, random_state=rng).fit(distinct, sample_weight=masses)
        for _ in range(n_init)
    ]
    fits.sort(key=lambda fit: fit.inertia_)
    labellings = [fits[0].predict(points)]
    for fit in fits[1:]:
        labels = fit.predict(points)
        if not any(_alike(labels, other, weights, n_clusters) for other in labellings):
            labellings.append(labels)
    if n_clusters == 1:
        return Starts(labellings, 1.0, np.inf)
    centres = fits[0].cluster_centers_
    separation = _separation(distinct, masses, fits[0].labels_, centres)
    return Starts(labellings, float(pdist(centres).min() / 2) ** 2, separation)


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
    table = np.bincount(first * n_clusters + second, weights, n_clusters**2).reshape(n_clusters, -1)
    return bool(min(table.max(axis=0).sum(), table.max(axis=1).sum()) > 0.999 * table.sum())


def _embed(rows: Rows, family: Family, dimensions: int, rng: np.random.RandomState) -> Floats:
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
def _power_step(rows: Rows, means: Array, scales: Array, directions: Array) -> tuple[Array, Array]:
    """The residuals along the directions, and their covariance times the directions."""
    table = scales[:, None] * directions.T
    points = rows.project(table) - (table * means[:, None]).sum(axis=-1)[rows.groups]
    # The points of each group sum to zero, so the rows need no centring here.
    return points, (rows.total(points, table.shape) * scales[:, None]).sum(axis=0).T
