"""Noticing that a feature's whole numbers are codes, so that near numbers are not like people."""

from dataclasses import replace

import numpy as np

from causalfair.data.columns import Categorical, Codes, Column, Continuous, Floats, as_codes
from causalfair.data.dataset import Dataset

# S and Y must each pass it, so about 1 in 400 true quantities is taken for codes, which is still valid.
_LEAST_Z = 1.645


def with_codes_as_categories(dataset: Dataset) -> tuple[Dataset, list[str]]:
    """The dataset with such explainable features as categories, and their names.

    Read as a quantity, a code confounds only if both S and Y jump from one number to the next.
    """
    found = {
        column.name: as_codes(column)
        for column in dataset.select(dataset.graph.explainable)
        if isinstance(column, Continuous)
        and column.may_be_codes
        and column.calendar is None
        and all(
            _jumps(column, _scores(target), dataset.weights)
            for target in (dataset.sensitive, dataset.outcome)
        )
    }
    return replace(dataset, features={**dataset.features, **found}), list(found)


def _scores(column: Column) -> Floats:
    return column.codes.astype(float) if isinstance(column, Categorical) else column.values


def _jumps(column: Continuous, target: Floats, weights: Codes) -> bool:
    """Whether neighbouring numbers, taken in pairs, differ in the target by more than chance.

    Within a pair, (n - 1) r² has mean 1 and a variance of at most about 2 under permutation.
    """
    known = ~column.missing()
    if not known.any():
        return False
    rank = np.unique(column.values[known], return_inverse=True)[1]
    if weights[known].sum() < 2 * (rank.max() + 1):  # As categories, most people would stand alone.
        return False
    pair, upper, weights, target = rank // 2, rank % 2, weights[known], target[known]
    sizes = np.bincount(pair, weights)
    x, y = (part - (np.bincount(pair, weights * part) / sizes)[pair] for part in (upper, target))
    xx, xy, yy = (np.bincount(pair, weights * part) for part in (x * x, x * y, y * y))
    informative = (sizes > 2) & (xx > 0) & (yy > 1e-12 * yy.max())
    if not informative.any():
        return False
    sizes, xx, xy, yy = (part[informative] for part in (sizes, xx, xy, yy))
    excess = ((sizes - 1) * xy**2 / (xx * yy) - 1).sum()
    return bool(excess > _LEAST_Z * np.sqrt((2 * (sizes - 2) / (sizes + 1)).sum()))
