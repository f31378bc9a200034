"""Decisions without the sensitive feature, and background data with it, as one table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.bins import in_ranges
from causalfair.data.columns import Categorical, Codes, Continuous, Floats, as_codes
from causalfair.data.dataset import column_by_value
from causalfair.data.dependence import may_name_people, residuals_correlate
from causalfair.data.files import Table
from causalfair.data.interpretation import interpret
from causalfair.data.labels import folded, label
from causalfair.data.opening import open_source, source_names
from causalfair.data.raw import Raw, RawColumn, label_codes
from causalfair.data.sides import NEITHER, split_sides
from causalfair.data.sources import Rows, read_rows, sample_of
from causalfair.data.table import StrataTable, cross_tabulate
from causalfair.discovery.features import CONTEXT_RANGES, are_codes
from causalfair.errors import DataError, listing
from causalfair.graph.declaration import FairnessGraph

_SOURCES = ("decisions", "background")
_MOST_ROWS_A_PERSON = 60  # On average. More suggests a district than a person.


@dataclass(frozen=True, eq=False)
class Stacked:
    """Group 0 of ``table`` counts the decisions, denied then granted; 1 the background, protected then not.

    Where people repeat, ``squares[stratum, source]`` counts each row as many times as its person has rows.
    """

    table: StrataTable
    squares: "Floats | None"
    protected: str
    rows_dropped: int
    notes: tuple[str, ...]


def stack(data: Any, background: Any, counts: tuple[str | None, str | None], graph: FairnessGraph) -> Stacked:
    """The features that both hold are read together, so that a value means the same in each."""
    searched = [sample_of(source).clusters is None for source in (data, background)]
    background, names = _opened(background, graph.columns)
    if not (shared := [name for name in graph.features if folded(name) in names]):
        raise DataError(
            f"The background data hold none of the graph's features ({listing(graph.features)}). "
            "Give background data with the sensitive column and a feature such as the postcode."
        )
    decisions = _read(data, [graph.outcome], shared, counts[0], searched[0])
    census = _read(background, graph.sensitive_columns, shared, counts[1], searched[1])
    outcome = column_by_value(decisions, [graph.outcome], graph)
    outcomes = split_sides(outcome, "favorable", graph.favorable, graph.unfavorable).codes(outcome)
    sensitive = column_by_value(census, graph.sensitive_columns, graph)
    groups = split_sides(sensitive, "protected", graph.protected, graph.unprotected)
    if not groups.other:
        raise DataError(
            f"Column {sensitive.name!r} of the background data holds one group only. Give data with both."
        )
    sides = np.concatenate([np.where(outcomes < NEITHER, 1 - outcomes, outcomes), groups.codes(sensitive)])
    sources = np.repeat([0, 1], [len(decisions.weights), len(census.weights)])
    weights = np.concatenate([decisions.weights, census.weights])
    usable = sides < NEITHER

    features, measured = [], []
    for name in shared:
        column = interpret(name, _joined(decisions.columns[name], census.columns[name]), weights, graph)
        if are_codes(column.take(usable), (2 * sources + sides)[usable], weights[usable]):
            column = as_codes(column)
        measured += [name] * (isinstance(column, Continuous) and not column.may_be_codes)
        features.append(in_ranges(column, weights, CONTEXT_RANGES))
        if not np.intersect1d(*(features[-1].codes[usable & (sources == source)] for source in (0, 1))).size:
            raise DataError(
                f"Column {name!r} has no value in common between the decisions and the background data. "
                "Code it the same way in both."
            )

    repeats, notes = np.ones(len(weights)), []
    for source, rows in enumerate((decisions, census)):
        keys = [*measured, *(name for name in rows.columns if name not in graph.columns)]
        own, held = sources == source, {column.name: column.codes[sources == source] for column in features}
        if searched[source] and (found := _repeats(rows, keys, held, sides[own])):
            repeats[own] = found[1]
            notes.append(
                f"In the {_SOURCES[source]}, rows with the same {found[0]!r} seem to be one person's, and "
                "the allowance for chance is widened. If they are not, give Sample(data, clusters=False)."
            )
    crossed = Categorical("source", sources[usable], _SOURCES), Categorical("side", sides[usable], ("0", "1"))
    features = [column.take(usable) for column in features]
    return Stacked(
        cross_tabulate(*crossed, features, weights[usable]),
        cross_tabulate(*crossed, features, (weights * repeats)[usable]).counts.sum(axis=2) if notes else None,
        f"{sensitive.name} = {', '.join(groups.named)}",
        int(weights[~usable & (sources == 0)].sum()),
        tuple(notes),
    )


def _opened(data: Any, wanted: Sequence[str]) -> tuple[Any, set[str]]:
    """The source, parsed once if it is a text file, and its columns' names."""
    source = open_source(sample_of(data).refuse("Mining indirect rules"), wanted)
    return source if isinstance(source, Table) else data, set(map(folded, source_names(source)))


def _read(data: Any, compared: Sequence[str], shared: list[str], counts: str | None, search: bool) -> Rows:
    """With the unused columns that could name people: those within whose values some feature is constant."""
    wanted, keys = [*compared, *shared], set[str]()
    data, names = _opened(data, wanted)
    if search and (unused := names - set(map(folded, [*wanted, str(counts)]))):
        for name in shared:
            by_feature = FairnessGraph(outcome=compared[0], sensitive=name)
            found = read_rows(data, [name], None, keep_rows=False, graph=by_feature).keys
            keys |= {key for key in found if folded(key) in unused}
    return read_rows(data, [*wanted, *sorted(keys)], counts, keep_rows=False)


def _repeats(
    rows: Rows, keys: Sequence[str], features: Mapping[str, Codes], sides: Codes
) -> tuple[str, Floats] | None:
    """The column whose equal values go with equal sides beyond the features, and the rows of each row's."""
    found, weights = [], rows.weights * (sides < NEITHER)
    for name in keys:
        key = label_codes(rows.columns[name])
        if not key.max() + 1 < weights[key >= 0].sum() <= _MOST_ROWS_A_PERSON * (key.max() + 1):
            continue
        others = (rows.columns[other].codes for other in features if other != name)
        if any(may_name_people(key, other, rows.weights) for other in others) and residuals_correlate(
            key, list(features.values()), sides.astype(float), weights
        ):
            found.append((name, np.where(key < 0, 1.0, np.bincount(key + 1, weights)[key + 1])))
    return max(found, key=lambda each: each[1] @ weights, default=None)


def _joined(first: Raw, second: Raw) -> RawColumn:
    """One column after the other. If either's type says that it holds codes, both do."""
    code, values = pd.factorize(first.values.append(second.values).map(label))
    code_of_first, code_of_second = (
        np.append(part, len(values)) for part in np.split(code, [len(first.values)])
    )
    codes = np.concatenate([code_of_first[first.codes], code_of_second[second.codes]])
    return RawColumn(codes, values, first.typed or second.typed)
