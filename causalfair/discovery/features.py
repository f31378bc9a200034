"""The features as discovery reads them: quantities in ranges, and codes such as postcodes one by one."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from causalfair.data.bins import FEW_VALUES, in_ranges
from causalfair.data.columns import (
    Codes,
    Column,
    Floats,
    as_amount,
    as_codes,
)
from causalfair.data.dataset import Dataset
from causalfair.data.table import tally
from causalfair.stats.arrays import divide

# The cells of a flattened table of group by outcome.
PROTECTED_DENIED = 0
PROTECTED_GRANTED = 1
UNPROTECTED_DENIED = 2
UNPROTECTED_GRANTED = 3
CONTEXT_RANGES = 4
_LEVEL = 0.01  # Of the test that adjacent whole numbers differ.
# The excess chi-squared between adjacent values over that between any two: 1 for codes, 0 for a trend.
_LEAST_ROUGHNESS = 0.4


def cells_of(dataset: Dataset) -> Codes:
    sensitive, outcome = dataset.binary("Discovery")
    return 2 * sensitive.codes + outcome.codes


def are_codes(column: Column, cells: Codes, weights: Codes) -> bool:
    """Whether adjacent whole numbers differ in group and outcome about as much as distant ones do."""
    amount = as_amount(column)
    if amount is None or not amount.may_be_codes or amount.calendar:
        return False
    # The least value is set aside, since "none" often stands apart from the counts that follow it.
    known = amount.values > np.fmin.reduce(amount.values, initial=np.inf)
    values, level = np.unique(amount.values[known], return_inverse=True)
    if len(values) < FEW_VALUES:
        return False
    size = len(values) + len(values) % 2
    counts = tally([level, cells[known]], (size, 4), weights[known])
    pairs, freedom = len(values) // 2, np.count_nonzero(counts.sum(axis=0)) - 1
    if not freedom:
        return False
    overall = _chi_squared(counts, counts.sum(axis=0))
    adjacent = overall.reshape(-1, 2).sum(axis=1) - _chi_squared(
        counts[::2] + counts[1::2], counts.sum(axis=0)
    )
    p_value = 2 * min(chdtrc(freedom * pairs, adjacent.sum()), pairs * chdtrc(freedom, adjacent.max()))
    near, far = adjacent.sum() / pairs - freedom, overall.sum() / (len(values) - 1) - freedom
    return bool(p_value <= _LEVEL and near >= _LEAST_ROUGHNESS * far)


def _chi_squared(counts: Floats, totals: Floats) -> Floats:
    """Each row's part of Pearson's statistic."""
    expected = np.outer(counts.sum(axis=1), totals / totals.sum())
    return np.asarray(divide((counts - expected) ** 2, expected).sum(axis=1))


def code_names(dataset: Dataset) -> list[str]:
    cells = cells_of(dataset)
    return [name for name, column in dataset.features.items() if are_codes(column, cells, dataset.weights)]


def with_codes(dataset: Dataset, names: Collection[str]) -> Dataset:
    return replace(
        dataset, features={**dataset.features, **{name: as_codes(dataset.features[name]) for name in names}}
    )


def with_ranges(dataset: Dataset) -> Dataset:
    features = {
        name: in_ranges(column, dataset.weights, CONTEXT_RANGES) for name, column in dataset.features.items()
    }
    return replace(dataset, features=features)
