"""The ``sample_weight`` of the recommender and the clustering."""

from typing import Any

import numpy as np

from causalfair.data.columns import Floats
from causalfair.errors import DataError


def row_weights(sample_weight: Any, rows: int) -> Floats:
    try:
        weights = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"sample_weight must hold numbers: {error}.") from error
    if weights.shape != (rows,) or not np.isfinite(weights).all() or weights.min() < 0:
        raise DataError(f"sample_weight must hold one number, 0 or more, for each of the {rows:,} rows.")
    if not weights.any():
        raise DataError("Every sample_weight is zero. Give some row a positive weight.")
    return weights
