"""Signs that rows are not what they are taken for: one person on several rows, or weights given as counts."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.bins import bin_codes
from causalfair.data.columns import (
    Codes,
    Column,
    Continuous,
    Floats,
    as_amount,
    count_distinct,
    distinct_codes,
    joint_codes,
)
from causalfair.errors import DataError

LEAST_VALUES = 20
MOST_MIXED = 0.03  # Values that hold several groups, as a share of what chance would give.
LEAST_EXPECTED_MIXED = 5
CORRELATION_SCORE = 2.0
_BINS = 30  # Enough to take most of a feature's effect out of the outcomes.
_MOST_COPIES = 60  # Of one measurement, on average. More suggests a scale, not a copy.
_SAMPLED_ROWS = (4_000, 100_000)  # An eighth of the rows, within these bounds.
_LEAST_ROWS = 50
_LARGEST_GROUPS = 50  # Smaller ones add next to nothing to the chance of a value with one group.
_SMALL_COUNT = 20
_MOST_PAIRED = 0.2  # In a table, most rows have a fellow that differs in the outcome alone.


def codes_of(cells: "pd.Series[Any]") -> Codes | None:
    """-1 for a blank; None for a column of containers, which names nobody."""
    try:
        codes, values = pd.factorize(cells.to_numpy() if isinstance(cells.dtype, np.dtype) else cells)
    except TypeError:
        return None
    return np.where(np.append(values == "", True)[codes], -1, codes) if values.dtype.kind in "OU" else codes


def mixed_share(key: Codes, group: Codes, weights: Codes | None) -> float:
    """The values of the key that hold several groups, over the number by chance; NaN if too few repeat."""
    mixed, expected = _mixed_values(key, group, weights)
    return mixed / expected if expected >= LEAST_EXPECTED_MIXED else math.nan


def sample_is_mixed(numbers: Floats, group: Codes, weights: Codes | None) -> bool:
    """Whether some of a long column's values, each with all its rows, show that it does not name people."""
    rows = min(max(len(numbers) // 8, _SAMPLED_ROWS[0]), _SAMPLED_ROWS[1])
    if len(numbers) < 2 * rows:
        return False
    hashed = (numbers + 0.0).view(np.uint64)
    hashed ^= hashed >> np.uint64(32)
    hashed *= np.uint64(0x9E3779B97F4A7C15)  # Multiplicative hashing, by 2**64 over the golden ratio.
    some = np.flatnonzero(hashed < 2**64 * rows // len(numbers))
    key = pd.factorize(numbers[some])[0]
    mixed, expected = _mixed_values(key, group[some], None if weights is None else weights[some])
    allowed = MOST_MIXED * expected
    return mixed > allowed + 4 * math.sqrt(allowed) + 2  # Beyond the sampling error of a Poisson count.


def _mixed_values(key: Codes, group: Codes, weights: Codes | None) -> tuple[int, float]:
    known = (key >= 0) & (group >= 0)
    if not known.any():
        return 0, 0.0
    if not known.all():
        key, group, weights = key[known], group[known], None if weights is None else weights[known]
    sizes, people = np.bincount(key, weights), np.sort(np.bincount(group, weights))
    size, values = np.unique(sizes.compress(sizes > 1), return_counts=True)
    expected = values @ (1 - ((people[-_LARGEST_GROUPS:] / people.sum()) ** size[:, None]).sum(axis=1))
    example = np.empty(len(sizes), dtype=group.dtype)
    example[key] = group
    return int(np.count_nonzero(np.bincount(key.compress(group != example[key])))), float(expected)


def may_name_people(key: Codes | None, group: Codes, weights: Codes | None) -> bool:
    """Whether the key's values are numerous, and S is constant within them."""
    return (
        key is not None
        and key.max(initial=0) >= LEAST_VALUES - 1
        and mixed_share(key, group, weights) <= MOST_MIXED
    )


def repeated_people(
    sensitive: Column,
    outcome: Column,
    features: Sequence[Column],
    weights: Codes,
    unused: Mapping[str, Codes],
) -> tuple[str, Codes] | None:
    """The coarsest column that plainly names people who stand on several rows, and each row's person.

    Besides the unused columns, a measurement can: its equal values are then copies, and not rounding.
    """
    measured = [column for column in (outcome, *features) if isinstance(column, Continuous)]
    if not (unused or measured):
        return None
    group = distinct_codes(sensitive)[0]
    keys = chain(unused.items(), ((column.name, _copies(column, group, weights)) for column in measured))
    found = {name: key for name, key in keys if key is not None and may_name_people(key, group, weights)}
    if not found:
        return None
    amount = as_amount(outcome)
    values = distinct_codes(outcome)[0].astype(float) if amount is None else amount.values
    held = [bin_codes(column, weights, _BINS) for column in (sensitive, *features)]
    for name, key in sorted(found.items(), key=lambda entry: entry[1].max() + np.sum(entry[1] < 0)):
        if any(residuals_correlate(key, each, values, weights) for each in (held[:1], held)):
            # Each row with a blank is a person apart, numbered by its values and not by its place.
            blank, cluster = np.flatnonzero(key < 0), key.copy()
            kind, _ = joint_codes([each.take(blank) for each in (sensitive, outcome, *features)], len(blank))
            cluster[blank[kind.argsort()]] = key.max() + 1 + np.arange(len(blank))
            return name, cluster
    return None


def _copies(column: Continuous, group: Codes, weights: Codes) -> Codes | None:
    """Codes of a measurement whose equal values could be copies, with -1 for a blank."""
    if sample_is_mixed(column.values, group, weights):
        return None
    distinct, known = count_distinct(column.values), ~column.missing()
    if not distinct < weights.sum(where=known) <= _MOST_COPIES * distinct:
        return None
    return np.where(known, distinct_codes(column)[0], -1)


def residuals_correlate(key: Codes, columns: Sequence[Codes], outcome: Floats, weights: Codes) -> bool:
    """Whether outcomes, less these columns' effects, are more alike within each key than by chance."""
    residuals = outcome
    for codes in 2 * list(columns):  # Two passes of backfitting.
        residuals = (
            residuals
            - (np.bincount(codes, weights * residuals) / np.maximum(np.bincount(codes, weights), 1))[codes]
        )
    sums, squares, fourths = (np.bincount(key + 1, weights * residuals**power)[1:] for power in (1, 2, 4))
    return bool(
        np.sum(sums**2 - squares) > CORRELATION_SCORE * np.sqrt(2 * max(np.sum(squares**2 - fourths), 0))
    )


def refuse_weights_as_counts(
    frame: pd.DataFrame, places: Mapping[str, Sequence[int]], outcome: str, name: str, counts: Floats
) -> None:
    """Rows that are plainly single people cannot hold counts, which would make the sample seem far larger."""
    if len(frame) < _LEAST_ROWS or counts.max() <= 1:
        return
    used = {place for found in places.values() for place in found}
    columns, identifier, only_numbered = {}, None, True
    for place in set(range(frame.shape[1])) - set(places[name]):
        codes = codes_of(cells := frame.iloc[:, place])
        if codes is None:
            continue
        if place not in used:
            numbers = pd.to_numeric(cells.astype(str), errors="coerce").to_numpy(float)
            if np.any(np.nan_to_num(numbers) % 1):  # A share or a mean, as tables often carry.
                continue
            if codes.max() == len(frame) - 1:
                identifier = frame.columns[place]
                only_numbered &= bool(numbers[0] in (0, 1) and np.all(np.diff(numbers) == 1))
                continue
        columns[place] = codes + 1, int(codes.max()) + 2
    decision = columns.pop(places[outcome][0])
    cell, _ = joint_codes(list(columns.values()), len(frame))
    _, distinct = joint_codes([(cell, len(frame)), decision], len(frame))
    unpaired = np.mean(np.bincount(cell[distinct])[cell] > 1) < _MOST_PAIRED
    sparse = unpaired and math.prod(size - 1 for _, size in columns.values()) > 5 * len(frame)
    if identifier is not None and (len(distinct) < 0.9 * len(frame) or (sparse and not only_numbered)):
        sign = f"{identifier!r} identifies them"
    elif sparse and counts.min() > _SMALL_COUNT:
        sign = f"they form a sparse table, yet the least count is {counts.min():,.0f}"
    else:
        return
    raise DataError(
        f"Column {name!r} is given as counts, but the rows are single people: {sign}. For sampling weights, "
        f"use Sample(data, weights={name!r}), or --weights. "
        "If they are counts, use Sample(data, clusters=False)."
    )
