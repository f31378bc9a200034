"""One form for a sample, whatever its row order, its label names and its use of counts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import (
    Categorical,
    Codes,
    Column,
    Continuous,
    Floats,
    distinct_codes,
    is_sided,
    joint_codes,
)

Hashes = NDArray[np.uint64]


def canonical_rows(columns: Sequence[Column], weights: NDArray[Any]) -> tuple[list[Column], Floats, Codes]:
    """The distinct rows in sorted order, their weights, and the place of each given row among them.

    A search that picks the best of many terms can turn on a rounding error, so its input must not vary.
    """
    columns = _with_canonical_labels(columns, weights)
    place, example = joint_codes([distinct_codes(column) for column in columns], len(weights))
    return [column.take(example) for column in columns], np.bincount(place, weights).astype(float), place


def _labels_of(column: Column) -> Codes:
    """The part of a column that is not a number."""
    return column.codes if isinstance(column, Categorical) else column.markers


def _with_canonical_labels(columns: Sequence[Column], weights: NDArray[Any]) -> list[Column]:
    """Order each column's labels by how many rows hold them, and tied labels by what those rows hold."""
    counts = np.ceil(weights).astype(np.uint64)
    labels = [_labels_of(column) for column in columns]
    totals = [np.bincount(codes, weights, minlength=1) for codes in labels]
    content = np.zeros(len(weights), dtype=np.uint64)
    for column, codes, total in zip(columns, labels, totals, strict=True):
        if isinstance(column, Continuous):
            content = _scramble(content + (np.nan_to_num(column.values) + 0.0).view(np.uint64))
        content = _scramble(content + (codes if is_sided(column) else total[codes]).astype(np.uint64))
    relabelled = []
    for column, codes, total in zip(columns, labels, totals, strict=True):
        digest = np.zeros(len(total), dtype=np.uint64)
        np.add.at(digest, codes, content * counts)
        relabelled.append(_reordered(column, np.lexsort((digest, -total))))
    return relabelled


def _reordered(column: Column, order: Codes) -> Column:
    if isinstance(column, Continuous):
        order = np.concatenate([[0], order[order > 0]])
        labels = tuple(column.marker_labels[marker - 1] for marker in order[1:])
        return replace(column, markers=np.argsort(order)[column.markers], marker_labels=labels)
    if column.sided:
        return column
    levels = tuple(column.levels[code] for code in order)
    return replace(column, codes=np.argsort(order)[column.codes], levels=levels).without_unused_levels()


def _scramble(bits: Hashes) -> Hashes:
    """SplitMix64's finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
