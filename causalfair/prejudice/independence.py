"""The evidence against an independence, which must hold up against what the data leave unknown."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalfair.data.columns import MANY_ROWS, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.graph.kinds import Independence
from causalfair.prejudice.blanks import despite_blanks, rejects
from causalfair.prejudice.evidence import Evidence, Options
from causalfair.prejudice.incomplete import (
    outcome_values,
)
from causalfair.prejudice.missing_outcomes import despite_missing_outcomes
from causalfair.stats.chunks import is_large
from causalfair.threads import in_parallel

MOST_LARGE_TESTS = 4  # At once. Each holds the terms of a subsample.


def weigh(dataset: Dataset, claim: Independence, options: Options) -> Evidence:
    """The evidence against an independence among the dataset's columns."""
    graph = dataset.graph
    if {claim.first, *claim.others} != {graph.sensitive, graph.outcome}:
        return despite_blanks(dataset, claim, options)
    claim = Independence(graph.sensitive, (graph.outcome,), claim.given)
    evidence = despite_missing_outcomes(dataset, claim, despite_blanks(dataset, claim, options), options)
    return replace(evidence, driven_by=_drivers(dataset, claim, evidence, options))


def weigh_each(dataset: Dataset, claims: Sequence[Independence], options: Options) -> list[Evidence]:
    return list(in_parallel(lambda claim: weigh(dataset, claim, options), claims, side_by_side(dataset)))


def side_by_side(dataset: Dataset) -> int | None:
    """The most tests to run at once. Tables need no threads, and very many rows use them within a test."""
    if dataset.is_discrete(dataset.columns) or len(dataset.weights) > MANY_ROWS:
        return 1
    return MOST_LARGE_TESTS if is_large(len(dataset.weights)) else None


def _drivers(
    dataset: Dataset, claim: Independence, evidence: Evidence, options: Options
) -> tuple[tuple[str, str], ...]:
    """For each pooled column, the rarest value without which the gap halves and is no longer significant."""
    values = outcome_values(dataset) if dataset.pooled else None
    if values is None or evidence.scale != "gap" or evidence.effect is None or not rejects(evidence, options):
        return ()
    group, effect, found = distinct_codes(dataset.sensitive)[0], evidence.effect.value, []
    for name, column in dataset.pooled.items():
        side, count = distinct_codes(dataset.columns[name])[0], len(column.levels)
        people, totals, by_side = (
            np.bincount(2 * column.codes + part, dataset.mass * amount, 2 * count).reshape(count, 2)
            for part, amount in ((group, 1), (group, values), (side, 1))
        )
        rest = people.sum(axis=0) - people
        removable = (rest > 0).all(axis=1) & (by_side < by_side.sum(axis=0)).all(axis=1) & people.any(axis=1)
        change = (
            (totals.sum(axis=0) - totals) / np.maximum(rest, 1) - totals.sum(axis=0) / people.sum(axis=0)
        ) @ [-1, 1]
        suspects = np.flatnonzero(removable & (change * effect < -(effect**2) / 2))
        for level in suspects[np.argsort(people[suspects].sum(axis=1))][:2]:
            without = despite_blanks(dataset.take(column.codes != level), claim, options)
            if (
                without.effect is not None
                and not rejects(without, options)
                and without.effect.value / effect < 0.5
            ):
                found.append((name, column.levels[level]))
                break
    return tuple(found)
