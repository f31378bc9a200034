"""How to read the features: as counts, as measurements in one unit, or as measurements in unlike units."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from causalfair.data.columns import Codes, Floats
from causalfair.errors import DataError
from causalfair.models.clustering.families import Family, Multinomial, Normal, group_moments
from causalfair.models.clustering.inputs import suited_to
from causalfair.models.clustering.rows import Rows, arrange
from causalfair.models.clustering.starts import Starts, find_starts

FEATURES = ("auto", "counts", "continuous", "standardized")
_FEWEST_COUNT_COLUMNS = 6  # Fewer columns of whole numbers are more often rounded measurements.
_CLEAR_SEPARATION = 4.0  # Cutting a normal cloud in two gives 2.7, and a uniform one 3.5.


class Reading(NamedTuple):
    features: str
    family: Family
    rows: Rows
    places: Codes
    starts: Starts


def read_features(
    X: Any,
    groups: Codes,
    weights: Floats,
    declared: str,
    n_clusters: int,
    n_init: int,
    rng: np.random.RandomState,
) -> Reading:
    """The likeliest reading, unless it shows no clearly separate clusters and another does."""
    likeliest = None
    for features in _candidates(X, groups, weights) if declared == "auto" else [declared]:
        cells = suited_to(features, X)
        family = (
            Multinomial.of(cells, groups, weights)
            if features == "counts"
            else Normal.of(cells, groups, weights, standardize=features == "standardized")
        )
        values, lengths = family.prepare(cells, groups)
        if not weights @ lengths:
            continue
        rows, places = arrange(values, groups, weights * lengths / (weights @ lengths))
        if starts := find_starts(rows, family, n_clusters, n_init, rng):
            reading = Reading(features, family, rows, places, starts)
            if starts.separation >= _CLEAR_SEPARATION:
                return reading
            likeliest = likeliest or reading
    if likeliest is None:
        raise DataError(
            f"Once the known groups are allowed for, too few rows differ to make {n_clusters:,} clusters. "
            "Ask for fewer clusters, or give more features."
        )
    return likeliest


def _candidates(X: Any, groups: Codes, weights: Floats) -> list[str]:
    if issparse(X) and X.min() >= 0:
        return ["counts"]
    if X.min() < 0 or (X % 1).any():
        return ["continuous", "standardized"]
    means, variances = group_moments(X, groups, weights)
    # A count varies about as much as its mean, or more.
    too_steady = variances < 0.4 * np.average(means[groups], axis=0, weights=weights)
    if X.shape[1] >= _FEWEST_COUNT_COLUMNS and too_steady.mean() < 0.1:
        return ["counts", "continuous"]
    return ["continuous", "counts", "standardized"]
