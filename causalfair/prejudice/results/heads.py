"""How many different people stand behind some rows. Privacy counts a person who repeats once."""

from typing import Any

import numpy as np

from causalfair.data.columns import Codes, Floats, distinct_codes, joint_codes
from causalfair.data.dataset import Dataset


def person_codes(dataset: Dataset) -> Codes | None:
    """Each row's person, where the clusters were found to be people, or were declared and could be.

    A person can have any number of rows, and now and then changes group. Clusters are places, and not people,
    only where most rows are in one that holds several groups.
    """
    design = dataset.design
    if design is None or (cluster := design.cluster) is None or design.inferred:
        return None if design is None else design.cluster
    group, example = distinct_codes(dataset.sensitive)[0], np.zeros(int(design.units.sum()), dtype=np.intp)
    example[cluster] = group
    mixed = np.bincount(cluster, example[cluster] != group) > 0
    return None if 2 * dataset.weights.sum(where=mixed[cluster]) > dataset.rows_used else cluster


def count_people(cell: Codes, cells: int, weights: Any, person: Codes | None) -> Floats:
    """The people in each cell, among the rows whose weight is not zero."""
    if person is None:
        return np.bincount(cell, weights, cells).astype(float)
    kept = np.flatnonzero(weights)
    _, pairs = joint_codes([(person[kept], int(person.max(initial=0)) + 1), (cell[kept], cells)], len(kept))
    return np.bincount(cell[kept[pairs]], minlength=cells).astype(float)


def head_counts(dataset: Dataset, cell: Codes, cells: int, rows: Any = True) -> Floats:
    """The people in each cell, among the rows that this mask keeps."""
    return count_people(cell, cells, dataset.weights * rows, person_codes(dataset))


def group_heads(dataset: Dataset, rows: Any = True) -> Floats:
    """The same in each group, or in all where there are not two groups."""
    protected = distinct_codes(dataset.sensitive)[0] == 0 if dataset.groups else np.True_
    return np.array([heads(dataset, side & rows) for side in (protected, ~protected)])


def heads(dataset: Dataset, rows: Any = True) -> float:
    if (person := person_codes(dataset)) is None:
        return float(dataset.weights.sum(where=rows))
    return float(np.count_nonzero(np.bincount(person, dataset.weights * rows)))


def outcome_counts(dataset: Dataset) -> Codes:
    """The rows (group, outcome) of two groups and a favourable outcome."""
    group, outcome = (column.codes for column in dataset.binary("A table of rates"))
    cells = [dataset.weights.sum(where=(group == s) & (outcome == y)) for s in (0, 1) for y in (0, 1)]
    return np.reshape(cells, (2, 2))
