"""The details of a test, or of the indices, that would describe too few people, by head count."""

from dataclasses import replace

import numpy as np

from causalfair.data.columns import Categorical, Floats, any_unknown, as_amount
from causalfair.data.dataset import Dataset
from causalfair.display.privacy import any_too_few
from causalfair.prejudice.evidence import LocalGap, NotCompared
from causalfair.prejudice.results.exposure import Cells
from causalfair.prejudice.results.heads import group_heads, heads


def shown_local_gaps(
    local_gaps: tuple[LocalGap, ...], dataset: Dataset, min_cell: int
) -> tuple[LocalGap, ...]:
    """Even the place is left out, since its being listed tells how its people fared."""
    kept = [
        local for local in local_gaps if not any_too_few([*local.sizes, *_heads_at(local, dataset)], min_cell)
    ]
    for column in dataset.select(dict.fromkeys(local.column for local in kept)):
        if not isinstance(column, Categorical):
            continue
        cells, levels = Cells.of(dataset, [column]), np.array(column.without_unused_levels().levels)
        figures = cells.shown_figures(min_cell)
        for local in [local for local in kept if local.column == column.name]:
            figures.append((levels == local.level)[:, None] * np.array([-1.0, 1.0]))
            if cells.exposes(figures, min_cell):
                figures.pop()
                kept.remove(local)
    return tuple(kept)


def _heads_at(local: LocalGap, dataset: Dataset) -> Floats:
    (column,) = dataset.select([local.column])
    if isinstance(column, Categorical) and local.level in column.levels:
        return group_heads(dataset, column.codes == column.levels.index(local.level))
    numbers = as_amount(column)
    whole = numbers is not None and local.level.removeprefix("-").isdecimal()
    return group_heads(dataset, numbers is not None and whole and numbers.values == float(local.level))


def is_rare(column: str, value: str, dataset: Dataset, min_cell: int) -> bool:
    pooled = dataset.pooled[column]
    return any_too_few(heads(dataset, pooled.codes == pooled.levels.index(value)), min_cell)


def count_blanks(dataset: Dataset, given: tuple[str, ...]) -> Floats:
    """Each group's people with an unknown value in these columns, and how many more than in X(E) alone."""
    own, explainable = (
        any_unknown(dataset.select(names), len(dataset.weights))
        for names in (given, dataset.graph.explainable)
    )
    return np.array([group_heads(dataset, own), group_heads(dataset, own != explainable)])


def shown_not_compared(
    rows: NotCompared | None, dataset: Dataset, given: tuple[str, ...], min_cell: int
) -> NotCompared | None:
    """Their gap is withheld when they are few, or differ by few from people whose gap is known."""
    if rows is None or rows.gap is None:
        return rows
    blanks, columns = count_blanks(dataset, given), dataset.select(given)
    known, unmatched = group_heads(dataset, ~any_unknown(columns, len(dataset.weights))), np.zeros(2)
    if dataset.is_discrete(given):
        cells = Cells.of(dataset, columns)
        unmatched = known - cells.count(cells.matched > 0)
    return replace(rows, gap=None) if any_too_few([*blanks, known, unmatched], min_cell) else rows
