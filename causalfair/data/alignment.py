"""Per-row arguments are matched by position, so one whose labels show another order is refused."""

from typing import Any

import numpy as np
import pandas as pd

from causalfair.errors import DataError


def same_labels(first: "pd.Index[Any]", second: "pd.Index[Any]") -> bool:
    """Whether two indices hold the same labels as often, in any order."""
    if len(first) != len(second) or first.nlevels != second.nlevels:
        return False
    codes = first.to_flat_index().append(second.to_flat_index()).factorize()[0]
    return np.array_equal(np.sort(codes[: len(first)]), np.sort(codes[len(first) :]))


def refuse_reordered(X: Any, **arguments: Any) -> None:
    """Either of matching by position and by label could be meant, and the wrong one would go unseen."""
    labelled = (pd.Series, pd.DataFrame)
    for name, values in arguments.items():
        if not (isinstance(X, labelled) and isinstance(values, labelled)) or values.index.equals(X.index):
            continue
        if same_labels(X.index, values.index) and not (values.index == X.index).all():
            raise DataError(
                f"{name} has the index of X in another order, so its values could go to the wrong rows. Give "
                f"{name}.loc[X.index] to match them by label, or {name}.to_numpy() to match them by position."
            )
