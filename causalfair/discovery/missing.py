"""Allowing for what is missing: inverse probability weights for features, and Lee's bounds for outcomes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from causalfair.data.columns import Categorical, Column, Continuous, Floats
from causalfair.data.dataset import Dataset
from causalfair.data.table import StrataTable
from causalfair.discovery.contexts import Contexts
from causalfair.learners.regression import conditional_mean
from causalfair.prejudice.incomplete import excess_recorded
from causalfair.stats.arrays import divide

_LEAST_RECORDED = 0.02  # A floor on the fitted probability that an outcome is recorded.


def inverse_probabilities(everyone: Floats, complete: Floats) -> Floats:
    """How many people a complete row stands for, ``(group, outcome)``."""
    return np.asarray(np.maximum(everyone, 1) / np.maximum(complete, 1))


def context_weights(contexts: Contexts, table: StrataTable) -> Floats:
    """The same, ``(context, group, outcome)``, for being complete in each context's own features."""
    blank = [column for column in table.columns if column.unknown().any()]
    if not (blank and contexts.items.size):
        return np.ones_like(contexts.tables)
    place = {column.name: number for number, column in enumerate(blank)}
    feature = np.array([*(place.get(name, -1) for name, _ in contexts.vocabulary), -1])
    sets, set_of = np.unique(feature[contexts.items], axis=0, return_inverse=True)
    counts = table.counts.reshape(-1, 4)
    everyone, unknown = counts.sum(axis=0), np.array([column.unknown() for column in blank])
    complete = np.array([~unknown[used[used >= 0]].any(axis=0) @ counts for used in sets])
    return inverse_probabilities(everyone, complete).reshape(-1, 2, 2)[set_of.ravel()]


def weightings(tables: Floats, weights: Floats) -> Iterator[Floats]:
    """The tables in which a finding must hold: the complete rows as they are, and reweighted."""
    yield tables
    if (weights != 1).any():
        # No cell may grow, or an exact test would overstate its sample.
        yield tables * weights / weights.max(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Attrition:
    """How unequally the groups' outcomes are recorded.

    ``excess`` is the share of each group to trim overall. ``absent`` is the expected number of people
    without an outcome who have each row's group and features.
    """

    excess: Floats
    absent: Floats

    @classmethod
    def of(cls, dataset: Dataset, names: Iterable[str]) -> Self | None:
        """None unless the groups' shares of missing outcomes differ significantly."""
        excess, rest = excess_recorded(dataset), dataset.unrecorded_rows
        if rest is None or not excess.any():
            return None
        group, *columns = (
            _stacked(dataset.columns[name], rest.columns[name]) for name in (dataset.sensitive.name, *names)
        )
        assert isinstance(group, Categorical)
        weights, rows = np.concatenate([dataset.weights, rest.weights]), len(dataset.weights)
        recorded = np.arange(len(weights)) < rows
        chances = [conditional_mean(recorded, columns, weights * (group.codes == side)) for side in (0, 1)]
        chance = np.choose(group.codes, chances)[:rows].clip(_LEAST_RECORDED, 1)
        return cls(excess, dataset.weights * (1 - chance) / chance)

    def shares(self, tables: Floats, absent: Floats) -> Floats:
        """The shares to trim from each table: its own plus one standard error, or everyone's if more."""
        sizes = tables.sum(axis=-1)
        recorded = divide(sizes, sizes + absent, 1.0)
        error = np.sqrt(divide(1 - recorded, sizes).sum(axis=-1, keepdims=True))
        least = recorded.min(axis=-1, keepdims=True)
        own = (recorded > least) * (1 - least / recorded * np.exp(-error))
        return np.asarray(np.maximum(own, self.excess))


def trimmed(tables: Floats, shares: Floats, *, narrowing: bool = True) -> Floats:
    """Lee's bound: the tables less these shares of each group, taken so as to narrow or widen the gap."""
    sizes, first = tables.sum(axis=-1, keepdims=True), np.eye(2) if narrowing else 1 - np.eye(2)
    lost = shares[..., None] * sizes
    return np.asarray(np.minimum(np.maximum(tables - first * lost, 0), sizes - lost))


def _stacked(first: Column, second: Column) -> Column:
    """One column's rows after another's, whose labels include the first's."""
    if isinstance(first, Continuous) and isinstance(second, Continuous):
        values, markers = np.append(first.values, second.values), np.append(first.markers, second.markers)
        return replace(second, values=values, markers=markers)
    assert isinstance(first, Categorical)
    assert isinstance(second, Categorical)
    place = {level: code for code, level in enumerate(second.levels)}
    codes = np.array([place[level] for level in first.levels])[first.codes]
    return replace(second, codes=np.append(codes, second.codes))
