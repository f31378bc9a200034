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
    all_alike,
    is_sided,
    joint_codes,
    recoded,
    spaced,
)
from causalfair.stats.chunks import CHUNK, VECTOR_CHUNK, chunks, code_sums, is_large

Hashes = NDArray[np.uint64]
MOST_EQUAL = 0.002  # The share of very many rows that may be equal and yet stay apart.


def canonical_rows(columns: Sequence[Column], weights: NDArray[Any]) -> tuple[list[Column], Floats, Codes]:
    """The distinct rows in sorted order, their weights, and the place of each given row among them.

    A search that picks the best of many terms can turn on a rounding error, so its input must not vary.
    """
    columns = _with_canonical_labels(columns, weights)
    place, example = joint_codes(columns, len(weights))
    return [column.take(example) for column in columns], np.bincount(place, weights).astype(float), place


def merged_rows(columns: Sequence[Column], weights: Floats) -> tuple[list[Column], Codes | None]:
    """The same columns and places. Very many rows that mostly differ stay as they are, and have no places.

    Their regression does not turn on their order, and a sorted copy would double the memory.
    """
    columns = _with_canonical_labels(columns, weights)
    if is_large(len(weights)):

        def hashes(rows: slice) -> Floats:
            return uniform_hash([values_of(column)[rows] for column in columns], 0)

        # Equal rows have equal hashes, so those with the lowest repeat as often as all do.
        parts = (hashes(rows) for rows in chunks(len(weights), VECTOR_CHUNK))
        lowest = np.concatenate([part[part * len(weights) < CHUNK] for part in parts])
        # A block of equal rows would enter a subsample whole or not at all.
        commonest = np.unique(hashes(spaced(len(weights), CHUNK)), return_counts=True)[1].max()
        if 2 * len(np.unique(lowest)) > max(len(lowest), CHUNK) and commonest <= MOST_EQUAL * CHUNK:
            return columns, None
    place, example = joint_codes(columns, len(weights))
    return [column.take(example) for column in columns], place


def by_place(values: NDArray[Any], place: Codes | None) -> NDArray[Any]:
    """From the merged rows back to those given."""
    return values if place is None else values[place]


def values_of(column: Column) -> Floats | Codes:
    return column.codes if isinstance(column, Categorical) else column.values


def uniform_hash(keys: Sequence[NDArray[Any]], seed: int) -> Floats:
    """For each row a number between 0 and 1 that is as good as random, and depends on its keys alone."""
    content = np.full(len(keys[0]), seed, dtype=np.uint64)
    for key in keys:
        content += (key.astype(float) + 0.0).view(np.uint64)
        content ^= content >> np.uint64(32)
        content *= np.uint64(0x9E3779B97F4A7C15)
    return np.asarray((_scramble(content) >> np.uint64(11)).view(np.int64) * 2.0**-53)


def _labels_of(column: Column) -> Codes:
    """The part of a column that is not a number."""
    return column.codes if isinstance(column, Categorical) else column.markers


def _with_canonical_labels(columns: Sequence[Column], weights: NDArray[Any]) -> list[Column]:
    """Order each column's labels by how many rows hold them, and tied labels by what those rows hold."""
    relabelled, content = [], None
    for column in columns:
        if is_sided(column) or (isinstance(column, Continuous) and not column.marker_labels):
            relabelled.append(column)
            continue
        sizes = _sizes(column, weights)
        digest = np.zeros(len(sizes), dtype=np.uint64)
        if len(np.unique(sizes[sizes > 0])) < np.count_nonzero(sizes):
            content = _content(columns, weights) if content is None else content
            np.add.at(digest, _labels_of(column), content)
        relabelled.append(_reordered(column, np.lexsort((digest, -sizes))))
    return relabelled


def _sizes(column: Column, weights: NDArray[Any]) -> Floats:
    labels = _labels_of(column)
    return code_sums(labels, weights, int(labels.max(initial=0)) + 1)


def _content(columns: Sequence[Column], weights: NDArray[Any]) -> Hashes:
    """A digest of each row that does not depend on the names of its labels, times its count."""
    content = np.zeros(len(weights), dtype=np.uint64)
    for column in columns:
        if isinstance(column, Continuous):
            content = _scramble(content + (np.nan_to_num(column.values) + 0.0).view(np.uint64))
        codes = _labels_of(column)
        content = _scramble(
            content + (codes if is_sided(column) else _sizes(column, weights)[codes]).astype(np.uint64)
        )
    return np.asarray(content * np.ceil(weights).astype(np.uint64))


def _reordered(column: Column, order: Codes) -> Column:
    if isinstance(column, Continuous):
        order = np.concatenate([[0], order[order > 0]])
        labels = tuple(column.marker_labels[marker - 1] for marker in order[1:])
        if labels == column.marker_labels:
            return column
        markers = recoded(column.markers, np.argsort(order)) if labels else all_alike(0, len(column.values))
        return replace(column, markers=markers, marker_labels=labels)
    levels = tuple(column.levels[code] for code in order)
    return replace(
        column, codes=recoded(column.codes, np.argsort(order)), levels=levels
    ).without_unused_levels()


def _scramble(bits: Hashes) -> Hashes:
    """SplitMix64's finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
