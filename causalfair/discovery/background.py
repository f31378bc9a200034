"""Decisions and background data in one table, so that a value means the same in both."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.bins import in_ranges
from causalfair.data.columns import Categorical, Codes
from causalfair.data.dataset import _intersection, _read_by_value
from causalfair.data.interpretation import interpret
from causalfair.data.labels import folded, label
from causalfair.data.sides import NEITHER, split_sides
from causalfair.data.sources import RawColumn, Rows, column_names, read_rows
from causalfair.data.table import StrataTable, cross_tabulate
from causalfair.discovery.codes import are_codes, as_codes
from causalfair.discovery.ranges import CONTEXT_RANGES
from causalfair.errors import DataError, GraphError, listing
from causalfair.graph.declaration import FairnessGraph


def stack(
    data: Any, counts: str | None, background: Any, background_counts: str | None, graph: FairnessGraph
) -> tuple[StrataTable, str, int]:
    """A table over the features of both sources, the protected group's name, and the decisions left out.

    Group 0 counts the decisions, denied then granted. Group 1 counts the background, protected then not.
    """
    if not (isinstance(graph, FairnessGraph) and graph.protected and graph.favorable):
        raise GraphError(
            "Indirect rules need a FairnessGraph after the data, with protected= and favorable=."
        )
    shared = _shared_features(background, graph)
    decisions = read_rows(data, [graph.outcome, *shared], counts, keep_rows=False)
    census = read_rows(background, [*graph.sensitive_columns, *shared], background_counts, keep_rows=False)

    outcome = _by_value(decisions, [graph.outcome], graph)
    outcomes = split_sides(outcome, "favorable", graph.favorable, graph.unfavorable).codes(outcome)
    sensitive = _by_value(census, graph.sensitive_columns, graph)
    groups = split_sides(sensitive, "protected", graph.protected, graph.unprotected)
    if not groups.other:
        raise DataError(
            f"Column {sensitive.name!r} of the background data holds one group only. Give data with both."
        )
    sides = np.concatenate([np.where(outcomes < NEITHER, 1 - outcomes, outcomes), groups.codes(sensitive)])
    sources = np.repeat([0, 1], [len(decisions.weights), len(census.weights)])
    weights = np.concatenate([decisions.weights, census.weights])
    usable = sides < NEITHER

    features = []
    for name in shared:
        column = interpret(name, _joined(decisions.columns[name], census.columns[name]), weights, graph)
        if are_codes(column.take(usable), (2 * sources + sides)[usable], weights[usable]):
            column = as_codes(column)
        features.append(in_ranges(column, weights, CONTEXT_RANGES).take(usable))
        _refuse_unrelated_codes(features[-1], sources[usable])
    table = cross_tabulate(
        Categorical("source", sources[usable], ("decisions", "background")),
        Categorical("side", sides[usable], ("denied or protected", "granted or unprotected")),
        features,
        weights[usable],
    )
    return (
        table,
        f"{sensitive.name} = {', '.join(groups.named)}",
        int(decisions.weights[outcomes >= NEITHER].sum()),
    )


def _shared_features(background: Any, graph: FairnessGraph) -> list[str]:
    held = set(map(folded, column_names(background, graph.columns)))
    if shared := [name for name in graph.features if folded(name) in held]:
        return shared
    raise DataError(
        f"The background data hold none of the graph's features ({listing(graph.features)}). "
        "Give background data with the sensitive column and a feature such as the postcode."
    )


def _by_value(rows: Rows, names: Sequence[str], graph: FairnessGraph) -> Categorical:
    reading = _read_by_value(graph, list(names))
    column = _intersection([interpret(name, rows.columns[name], rows.weights, reading) for name in names])
    assert isinstance(column, Categorical)
    return column


def _joined(first: RawColumn, second: RawColumn) -> RawColumn:
    """One column after the other. If either's type says that it holds codes, both do."""
    code, values = pd.factorize(first.values.append(second.values).map(label))
    code_of_first, code_of_second = (
        np.append(part, len(values)) for part in np.split(code, [len(first.values)])
    )
    codes = np.concatenate([code_of_first[first.codes], code_of_second[second.codes]])
    return RawColumn(codes, values, first.typed or second.typed)


def _refuse_unrelated_codes(feature: Categorical, sources: Codes) -> None:
    if not np.intersect1d(feature.codes[sources == 0], feature.codes[sources == 1]).size:
        raise DataError(
            f"Column {feature.name!r} has no value in common between the decisions and the background data. "
            "Code it the same way in both."
        )
