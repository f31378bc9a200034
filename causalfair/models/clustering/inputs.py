"""Checks of the features, the side information and the weights."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from causalfair.data.columns import MISSING, Codes, Floats, joint_codes
from causalfair.data.labels import label
from causalfair.data.sources import read_frame
from causalfair.errors import DataError
from causalfair.limits import refuse_past

MAX_WORKING_CELLS = 200_000_000

Group = tuple[str, ...]


def suited_to(features: str, X: Any) -> Any:
    """The table as this reading needs it: counts are not negative, and measurements are dense."""
    if features == "counts":
        if X.min() < 0:
            raise DataError(
                f"Counts cannot be negative; X holds {X.min():g}. Mend it, or use features='continuous'."
            )
        return csr_array(X) if issparse(X) else X
    if not issparse(X):
        return X
    refuse_past(MAX_WORKING_CELLS, X.shape[0] * X.shape[1], "continuous cells", "Use fewer features.")
    return X.toarray()


def known_groups(known: Any, rows: int) -> tuple[Codes, list[Group]]:
    """Each row's group, and the groups' labels. Several columns are crossed; a missing label is a label."""
    if known is None:
        return np.zeros(rows, dtype=int), [()]
    try:
        frame = read_frame(known) if hasattr(known, "columns") else pd.DataFrame(known)
        columns = [pd.factorize(cells, sort=True) for _, cells in frame.items()]
    except (TypeError, ValueError) as error:
        raise DataError("known must hold a label for each row of X, in one column or several.") from error
    if len(frame) != rows:
        raise DataError(f"known has {len(frame):,} rows and X has {rows:,}. Give one label for each row.")
    groups, example = joint_codes([(codes + 1, len(values) + 1) for codes, values in columns], rows)
    labels = [np.array([*map(label, values), MISSING])[codes[example]].tolist() for codes, values in columns]
    return groups, list(zip(*labels, strict=True)) or [()]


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
