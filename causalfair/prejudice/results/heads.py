"""How many different people stand behind some rows. Privacy counts a person who repeats once."""

from typing import Any

import numpy as np

from causalfair.data.columns import Codes, Floats, distinct_codes
from causalfair.data.dataset import Dataset

_MOST_ROWS_EACH = 60  # On average. Larger clusters are places, and not people.


def person_codes(dataset: Dataset) -> Codes | None:
    """Each row's person, where the clusters were found to be people, or were declared and could be."""
    design = dataset.design
    if design is None or design.cluster is None:
        return None
    if not design.inferred:
        group, example = (
            distinct_codes(dataset.sensitive)[0],
            np.zeros(int(design.units.sum()), dtype=np.intp),
        )
        example[design.cluster] = group
        large = dataset.rows_used > _MOST_ROWS_EACH * np.count_nonzero(np.bincount(design.cluster))
        if large or np.any(example[design.cluster] != group):
            return None
    return design.cluster


def count_people(cell: Codes, cells: int, weights: Any, person: Codes | None) -> Floats:
    """The people in each cell, among the rows whose weight is not zero."""
    if person is None:
        return np.bincount(cell, weights, cells).astype(float)
    pairs = np.unique((person.astype(np.int64) * cells + cell)[np.asarray(weights) > 0])
    return np.bincount(pairs % cells, minlength=cells).astype(float)


def head_counts(dataset: Dataset, cell: Codes, cells: int, rows: Any = True) -> Floats:
    """The people in each cell, among the rows that this mask keeps."""
    return count_people(cell, cells, dataset.weights * rows, person_codes(dataset))


def group_heads(dataset: Dataset, rows: Any = True) -> Floats:
    """The same in each group, or in all where there are not two groups."""
    group = distinct_codes(dataset.sensitive)[0] if dataset.groups else np.zeros_like(dataset.weights)
    return head_counts(dataset, group, 2, rows)


def heads(dataset: Dataset, rows: Any = True) -> float:
    return float(head_counts(dataset, np.zeros_like(dataset.weights), 1, rows)[0])
