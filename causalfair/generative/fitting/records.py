"""The training data as each node's values, and how later rows must be read to match them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.bins import quantile_cuts
from causalfair.data.codes import with_codes_as_categories
from causalfair.data.columns import MISSING, Categorical, Column, Continuous, joint_codes
from causalfair.data.dataset import Dataset, encode
from causalfair.data.interpretation import interpret
from causalfair.data.labels import find_label, label
from causalfair.data.sources import read_rows, sample_of
from causalfair.errors import DataError, GraphError, listing
from causalfair.generative.fitting.declared import Declared
from causalfair.generative.fitting.families import OF_LEVELS, Family
from causalfair.generative.fitting.regression import Training
from causalfair.generative.integration import is_blank
from causalfair.generative.kernels import Levels
from causalfair.generative.mechanisms import checked_levels
from causalfair.generative.network import Values
from causalfair.generative.roles import without_sides
from causalfair.generative.rows import Reading
from causalfair.graph.declaration import FairnessGraph

_MOST_KEPT_ROWS = 200_000


def read(
    data: Any, graph: FairnessGraph, declared: Declared, counts: str | None, seed: int, draws: bool
) -> Dataset:
    """The rows with no levels of S or Y pooled, so that samples hold the data's own labels."""
    by_value = [*graph.sensitive_columns * bool(graph.protected), *[graph.outcome] * bool(graph.favorable)]
    families = {n: one for n, one in declared.items() if isinstance(one, Family) and n in graph.columns}
    numbers = [node for node, family in families.items() if family.name not in OF_LEVELS]
    categorical = [*graph.categorical, *by_value, *(node for node in families if node not in numbers)]
    if clash := [
        n for n in families if n in ((*categorical, *graph.bins) if n in numbers else graph.continuous)
    ]:
        raise GraphError(
            f"The family {families[clash[0]].name!r} does not suit {clash[0]!r}, which the graph reads as "
            f"{'categories' if clash[0] in numbers else 'numbers'}. Change one of them."
        )
    unpooled = without_sides(graph).replace(
        categorical=[name for name in categorical if name not in graph.bins],
        continuous=[*graph.continuous, *numbers],
    )
    listed = (*graph.protected, *graph.unprotected, *graph.favorable, *graph.unfavorable)
    frame = sample_of(data).data
    in_order = isinstance(frame, pd.DataFrame) and len(frame) <= _MOST_KEPT_ROWS
    dataset = encode(data, unpooled, counts, keep_rows=in_order, seed=seed, listed=listed)
    # Weights give a point estimate, but no posterior.
    dataset = dataset.independent("GenerativeModel.fit") if draws else dataset
    coded, names = with_codes_as_categories(dataset)
    # A steep effect of a count also jumps from one number to the next.
    codes = [n for n in names if n not in declared and not _trails_off(dataset.features[n], dataset)]
    return replace(dataset, features={**dataset.features, **{name: coded.features[name] for name in codes}})


def _trails_off(column: Any, dataset: Dataset) -> bool:
    """Whether the frequencies have one peak and a thin tail, as those of counts do and of codes do not."""
    known = ~column.missing()
    steps = (column.values[known] - column.values[known].min()).astype(np.intp)
    if steps.max() > 10_000:
        return False
    people = np.pad(np.bincount(steps, dataset.weights[known]), 1)
    swings = np.maximum(abs(np.diff(people)) - 2 * np.sqrt(people[1:] + people[:-1]), 0).sum()
    tail = people[int(0.9 * len(people)) :].sum()
    return bool(swings <= 2.5 * people.max() and tail <= 0.02 * people.sum())


def stated_orders(data: Any) -> dict[str, list[Any]]:
    """The levels of a pandas frame's ordered categoricals, whose order the encoder does not keep."""
    frame = sample_of(data).data
    types: Any = frame.dtypes.items() if isinstance(frame, pd.DataFrame) else ()
    return {str(name): [*one.categories] for name, one in types if getattr(one, "ordered", False)}


def readings(data: Any, dataset: Dataset, counts: str | None) -> dict[str, Reading]:
    found = {name: Reading(column.calendar) for name, column in dataset.columns.items() if column.calendar}
    if not (bins := dataset.graph.bins):
        return found
    rows = read_rows(data, list(bins), counts, keep_rows=False)
    unbinned = dataset.graph.replace(bins={}, continuous=list(bins))
    for name, wanted in bins.items():
        column = interpret(name, rows.columns[name], rows.weights, unbinned)
        assert isinstance(column, Continuous)
        cuts = np.array(
            quantile_cuts(column.values, rows.weights, wanted) if isinstance(wanted, int) else wanted
        )
        place = np.where(column.markers, -1, np.searchsorted(cuts, column.values))
        inside = [np.where(place == one, column.values, np.nan) for one in range(len(cuts) + 1)]
        medians = [next(iter(quantile_cuts(values, rows.weights, 2)), np.nan) for values in inside]
        found[name] = Reading(column.calendar, cuts, np.array(medians))
    return found


def levels_of(column: Column) -> Levels:
    """The column's labels, as numbers or truth values if that is what all of them spell."""
    if not isinstance(column, Categorical):
        return ()
    for parse in (int, float, {"True": True, "False": False}.__getitem__):
        with suppress(ValueError, KeyError):
            values = tuple(map(parse, column.levels))
            if tuple(map(label, values)) == column.levels and np.isfinite(np.array(values, float)).all():
                return values
    return column.levels


class Records:
    """Each observed node's ``values``, with NaN or -1 for a blank, and every node's ``levels``."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.people = dataset, dataset.weights
        self.mass = dataset.mass * (dataset.rows_used / dataset.mass.sum())
        self.levels: dict[str, Levels] = {}
        self.values: Values = {}
        for column in dataset.columns.values():
            self.hold(column)

    def hold(self, column: Column) -> None:
        self.levels[column.name] = levels_of(column)
        values = column.codes.astype(np.intp) if isinstance(column, Categorical) else column.values
        self.values[column.name] = values

    def as_numbers(self, node: str) -> None:
        if isinstance(column := self.dataset.columns[node], Categorical):
            try:
                self.hold(column.as_numbers())
            except ValueError:
                raise DataError(
                    f"The mechanism of {node!r} is one of numbers, but it holds {listing(column.levels)}."
                ) from None

    def with_levels(self, node: str, levels: Sequence[Any], blanks: bool = True) -> None:
        """Give a discrete node these levels, in this order. Missing is a last level only with ``blanks``."""
        (column,), levels = self.dataset.categorical([node]), checked_levels(node, levels)
        labels, unknown = list(map(label, levels)), (MISSING, *column.unknown_labels)
        places = [find_label(level, labels) for level in column.levels]
        unlisted = [level for level, place in zip(column.levels, places, strict=True) if place is None]
        if strays := [level for level in unlisted if level not in unknown]:
            raise DataError(
                f"Column {node!r} holds {listing(strays)}, which its mechanism's levels lack: "
                f"{listing(levels)}."
            )
        rest = {level: len(levels) + place if blanks else -1 for place, level in enumerate(unlisted)}
        codes = [rest.get(level, place) for level, place in zip(column.levels, places, strict=True)]
        self.levels[node] = (*labels, *unlisted) if blanks and unlisted else levels
        self.values[node] = np.array(codes, dtype=np.intp)[column.codes]

    def distinct(self, needed: Sequence[str], optional: Sequence[str] = ()) -> tuple[Values, Any, int]:
        """The distinct rows that hold the needed nodes, sorted; their mass; and their people."""
        whole = np.ones(len(self.mass), dtype=bool)
        for node in needed:
            whole &= ~is_blank(self.values[node])
        if not whole.any():
            raise DataError(
                f"No row holds all of {listing(needed)}. Fill the gaps, or give those columns bins=."
            )
        rows = np.flatnonzero(whole)
        values = {node: self.values[node] for node in dict.fromkeys([*needed, *optional])}
        key, example = distinct_rows(
            values if whole.all() else {n: values[n][rows] for n in values}, len(rows)
        )
        found = {node: column[rows[example]] for node, column in values.items()}
        return found, np.bincount(key, self.mass[rows]), int(self.people[rows].sum())

    def training(self, node: str, parents: Sequence[str]) -> Training:
        return Training(node, tuple(parents), dict(self.levels), *self.distinct([*parents, node]))


def distinct_rows(values: Mapping[str, Any], rows: int) -> tuple[Any, Any]:
    """Each row's rank among the distinct ones, and one row of each."""
    columns = []
    for column in values.values():
        codes = np.unique(column, return_inverse=True)[1] if column.dtype.kind == "f" else column + 1
        columns.append((codes, size := int(codes.max()) + 1))
        if size == rows and column.dtype.kind == "f":  # No two rows are alike, so no more need be sorted.
            return joint_codes(columns[-1:], rows)
    return joint_codes(columns, rows)
