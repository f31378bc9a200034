"""Numbers become ranges with round ends."""

from dataclasses import replace

import numpy as np
import pandas as pd

from causalfair.data.columns import Categorical, Codes, Column, Floats
from causalfair.data.dataset import Dataset
from causalfair.data.interpretation import binned

CONTEXT_RANGES = 4
FEW_VALUES = 8  # So few whole numbers make better contexts one by one than in ranges.


def in_ranges(column: Column, weights: Codes, count: int = CONTEXT_RANGES) -> Categorical:
    """Numbers in at most ``count`` ranges of about equal size. Categories stay as they are."""
    if isinstance(column, Categorical):
        if not column.ordered or len(column.levels) <= max(count, FEW_VALUES):
            return column
        column = column.as_numbers()
    known = column.markers == 0
    if not known.any():
        words = column.marker_labels
        return Categorical(column.name, column.markers - 1, words, unknown_labels=words)
    return binned(column, _round_cuts(column.values[known], weights[known], count), weights)


def with_ranges(dataset: Dataset) -> Dataset:
    features = {name: in_ranges(column, dataset.weights) for name, column in dataset.features.items()}
    return replace(dataset, features=features)


def _round_cuts(values: Floats, weights: Codes, count: int) -> tuple[float, ...]:
    codes, values = pd.factorize(values)
    frequency = np.bincount(codes, weights)
    least, greatest = values.min(), values.max()
    if least == greatest:
        return (float(least),)
    cuts = np.quantile(values, np.arange(1, count) / count, weights=frequency, method="inverted_cdf")
    # A cut at the greatest value would divide nothing.
    cuts = np.unique(np.minimum(cuts, values[values < greatest].max()))
    narrowest = np.diff(np.unique([least, *cuts, greatest])).min()
    digits = 1 - int(np.floor(np.log10(narrowest)))
    # Rounding up keeps the people who stand exactly at a cut below it.
    return tuple(
        round(float(np.ceil(np.round(cut * 10.0**digits, 6))) / 10.0**digits, digits) for cut in cuts
    )
