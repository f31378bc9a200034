"""The package's one binning: cut numbers here and nowhere else.

``quantile_cuts`` gives cut points, ``bin_codes`` bare codes, ``binned`` a labelled column as the graph
declares it, and ``in_ranges`` one with round ends. A value that equals a cut falls in the bin below it.
"""

from itertools import pairwise

import numpy as np
import pandas as pd

from causalfair.data.columns import Categorical, Codes, Column, Continuous, Floats, as_amount, distinct_codes
from causalfair.data.dates import SERIAL_OF_1970
from causalfair.data.labels import label
from causalfair.errors import DataError
from causalfair.graph.declaration import Bins

FEW_VALUES = 8  # So few whole numbers read better one by one than in ranges.


def quantile_cuts(values: Floats, weights: "Codes | Floats", bins: int) -> Floats:
    """The distinct points that cut the values into bins of about equal weight. NaN is ignored."""
    known, shares = ~np.isnan(values), np.arange(1, bins) / bins
    if not known.any():
        return np.empty(0)
    return np.unique(np.quantile(values[known], shares, weights=weights[known], method="inverted_cdf"))


def bin_codes(column: Column, weights: "Codes | Floats", bins: int) -> Codes:
    """Each row's quantile bin, with unknown numbers in the last; or its level, if there is no order."""
    amount = as_amount(column)
    if amount is None:
        return distinct_codes(column)[0].astype(np.intp)
    return np.searchsorted(quantile_cuts(amount.values, weights, bins), amount.values)


def cut_codes(column: Column, cuts: "Floats | None") -> tuple[Codes, int]:
    """A column's categories, or its bins at these cuts followed by its markers, and the codes' range."""
    if isinstance(column, Categorical):
        return column.codes, len(column.levels)
    assert cuts is not None
    codes = np.where(column.markers, len(cuts) + column.markers, np.searchsorted(cuts, column.values))
    return codes, len(cuts) + 1 + len(column.marker_labels)


def binned(column: Continuous, bins: Bins, weights: Codes) -> Categorical:
    """Numbers in so many bins of about equal size, or cut at these points."""
    cuts = quantile_cuts(column.values, weights, bins) if isinstance(bins, int) else np.array(bins)
    ends = [column.calendar.show(cut) if column.calendar else label(cut) for cut in cuts]
    ranges = [
        f"up to {ends[0]}",
        *(f"over {low} to {high}" for low, high in pairwise(ends)),
        f"over {ends[-1]}",
    ]
    codes = cut_codes(column, cuts)[0]
    reading = f"in bins cut at {', '.join(ends)}, as declared; differences inside a bin are not held fixed"
    levels = (*ranges, *column.marker_labels)
    return Categorical(
        column.name, codes, levels, reading, unknown_labels=column.marker_labels, calendar=column.calendar
    ).without_unused_levels()


def refuse_misplaced_cuts(column: Continuous, cuts: Bins) -> None:
    """Cut points and dates that count from different origins would put everyone in one bin."""
    if isinstance(cuts, int):
        return
    least, greatest = np.fmin.reduce(column.values), np.fmax.reduce(column.values)
    if column.calendar is None:
        if least > max(cuts[-1], SERIAL_OF_1970 / 3) and any(
            least <= cut + SERIAL_OF_1970 < greatest for cut in cuts
        ):
            raise DataError(
                f"Every number of column {column.name!r} is above its cut points, so the bins hold nothing "
                "fixed. If the numbers are a spreadsheet's serial dates, format them as dates there."
            )
    elif not column.calendar.durations and cuts[0] >= 1900 and cuts[-1] <= 2100 and least > 2 * cuts[-1]:
        raise DataError(
            f"Column {column.name!r} holds dates, so its cut points must be dates too, "
            f"such as '{cuts[0]:.0f}-12-31'."
        )


def in_ranges(column: Column, weights: Codes, bins: int) -> Categorical:
    """Numbers in at most so many ranges of about equal size, with round ends. Categories stay as they are."""
    if isinstance(column, Categorical):
        if not column.ordered or len(column.levels) <= max(bins, FEW_VALUES):
            return column
        column = column.as_numbers()
    known = column.markers == 0
    if not known.any():
        words = column.marker_labels
        return Categorical(column.name, column.markers - 1, words, unknown_labels=words)
    return binned(column, _round_cuts(column.values[known], weights[known], bins), weights)


def _round_cuts(values: Floats, weights: Codes, bins: int) -> tuple[float, ...]:
    codes, values = pd.factorize(values)
    least, greatest = values.min(), values.max()
    if least == greatest:
        return (float(least),)
    cuts = quantile_cuts(values, np.bincount(codes, weights), bins)
    # A cut at the greatest value would divide nothing.
    cuts = np.unique(np.minimum(cuts, values[values < greatest].max()))
    narrowest = np.diff(np.unique([least, *cuts, greatest])).min()
    digits = 1 - int(np.floor(np.log10(narrowest)))
    # Rounding up keeps the people who stand exactly at a cut below it.
    return tuple(
        round(float(np.ceil(np.round(cut * 10.0**digits, 6))) / 10.0**digits, digits) for cut in cuts
    )
