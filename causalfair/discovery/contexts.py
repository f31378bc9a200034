"""Finding every frequent context and its table of group by outcome.

A context fixes the values of a few features. All the contexts over one set of features are counted in one
pass, over the rows that are still in a frequent context of the set one feature shorter.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np

from causalfair.data.columns import Categorical, Codes, Floats, joint_codes
from causalfair.data.table import StrataTable

NO_ITEM = -1
EVERYONE = "everyone"
_CELLS = 4


@dataclass(frozen=True, eq=False)
class Level:
    """The frequent contexts over one set of features.

    ``rows`` are the search's rows that lie in one of them, and ``context_of`` says in which.
    """

    items: Codes
    tables: Floats
    rows: Codes
    context_of: Codes


class Search:
    """A table's occupied cells as rows. A context is frequent when it holds ``min_count`` people of group 0.

    An item, one value of one feature, is numbered by its place in ``vocabulary``. An unknown value is no
    item, since the people who lack a value are not alike in it.
    """

    def __init__(self, table: StrataTable, min_count: int) -> None:
        self.table, self.min_count = table, min_count
        occupied = np.flatnonzero(table.counts)
        self.stratum, self._cell = np.divmod(occupied, _CELLS)
        self._weights = table.counts.ravel()[occupied]
        self.vocabulary: list[tuple[str, str]] = []
        self.frequent_items: list[Codes] = []
        self._codes: list[Codes] = []
        support = table.counts[:, 0].sum(axis=1)
        for column in table.columns:
            frequent = np.flatnonzero(np.bincount(column.codes, support * ~column.unknown()) >= min_count)
            if not len(frequent):
                continue
            # The rare values share one last code, which never makes a context.
            code = np.full(len(column.levels), len(frequent))
            code[frequent] = np.arange(len(frequent))
            self._codes.append(code[column.codes][self.stratum])
            self.frequent_items.append(len(self.vocabulary) + np.arange(len(frequent)))
            self.vocabulary += [(column.name, column.levels[level]) for level in frequent]

    def root(self) -> Level:
        """The empty context, which holds everyone."""
        rows = np.arange(len(self.stratum))
        return Level(
            np.empty((1, 0), np.intp), self.table.counts.sum(axis=0)[None], rows, np.zeros_like(rows)
        )

    def extend(self, level: Level, feature: int) -> Level:
        """The frequent contexts that fix one more feature."""
        return next(self._extensions(level, [feature], with_rows=True))

    def levels(self, depth: int, *, with_rows: bool = False) -> Iterator[Level]:
        """Each level that is looked at. The deepest ones list their rows only when asked to."""

        def descend(level: Level, first: int, left: int) -> Iterator[Level]:
            yield level
            if left and len(level.items):
                features = range(first, len(self._codes))
                children = self._extensions(level, features, with_rows=with_rows or left > 1)
                for feature, child in zip(features, children, strict=True):
                    yield from descend(child, feature + 1, left - 1)

        root = self.root()
        return descend(root, 0, depth) if root.tables[0, 0].sum() >= self.min_count else iter(())

    def _extensions(self, level: Level, features: Sequence[int], *, with_rows: bool) -> Iterator[Level]:
        cell, weights = self._cell[level.rows], self._weights[level.rows]
        for feature in features:
            items = self.frequent_items[feature]
            size = len(items) + 1
            key = level.context_of * size + self._codes[feature][level.rows]
            if len(level.items) * size > 2 * len(key):
                keys, key = np.unique(key, return_inverse=True)
            else:
                keys = np.arange(len(level.items) * size)
            tables = np.bincount(key * _CELLS + cell, weights, len(keys) * _CELLS).reshape(-1, 2, 2)
            parent, code = np.divmod(keys, size)
            frequent = (tables[:, 0, 0] + tables[:, 0, 1] >= self.min_count) & (code < len(items))
            inside = np.flatnonzero(frequent[key]) if with_rows else key[:0]
            yield Level(
                np.column_stack([level.items[parent[frequent]], items[code[frequent]]]),
                tables[frequent].astype(float, copy=False),
                level.rows[inside],
                (np.cumsum(frequent) - 1)[key[inside]],
            )


@dataclass(frozen=True, eq=False)
class Contexts:
    """Context ``i`` has ``items[i]``, rising and padded with ``NO_ITEM``, and counts ``tables[i]``."""

    items: Codes
    tables: Floats
    vocabulary: Sequence[tuple[str, str]]

    @classmethod
    def gather(cls, levels: Sequence[tuple[Codes, Floats]], depth: int, search: Search) -> Self:
        items = np.full((sum(len(tables) for _, tables in levels), depth), NO_ITEM)
        tables = np.empty((len(items), 2, 2))
        start = 0
        for found, counts in levels:
            items[start : start + len(found), : found.shape[1]] = found
            tables[start : start + len(found)] = counts
            start += len(found)
        return cls(items, tables, search.vocabulary)

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def depths(self) -> Codes:
        depths: Codes = (self.items != NO_ITEM).sum(axis=1)
        return depths

    def take(self, chosen: Any) -> Self:
        return replace(self, items=self.items[chosen], tables=self.tables[chosen])

    def conditions(self, index: int) -> dict[str, str]:
        return dict(self.vocabulary[item] for item in self.items[index].tolist() if item != NO_ITEM)

    def labels(self) -> list[str]:
        return [describe(self.conditions(index)) for index in range(len(self))]

    def generalisations(self, depth: int) -> Iterator[tuple[Codes, Codes]]:
        """Pair the contexts of one depth with the listed contexts that fix only some of their items."""
        specific = np.flatnonzero(self.depths == depth)
        for fewer in range(depth):
            general = np.flatnonzero(self.depths == fewer)
            for kept in combinations(range(depth), fewer):
                both = np.concatenate([self.items[general, :fewer], self.items[specific][:, list(kept)]])
                key, _ = joint_codes([(items, len(self.vocabulary)) for items in both.T], len(both))
                owner = np.full(len(both), -1)
                owner[key[: len(general)]] = general
                match = owner[key[len(general) :]]
                yield specific[match >= 0], match[match >= 0]


def describe(conditions: dict[str, str]) -> str:
    return " and ".join(f"{name} = {value}" for name, value in conditions.items()) or EVERYONE


def members(features: Sequence[Categorical], conditions: dict[str, str], rows: int) -> Codes:
    """The rows that lie in a context."""
    inside = np.ones(rows, dtype=bool)
    for column in features:
        if column.name in conditions:
            inside &= column.codes == column.levels.index(conditions[column.name])
    return np.flatnonzero(inside)


def multiplicity(depths: Codes) -> Codes:
    """The Bonferroni factor of each test when every depth gets an equal share of the error rate.

    The few general contexts then do not pay for the many specific ones.
    """
    per_depth = np.bincount(depths)
    factors: Codes = per_depth[depths] * np.count_nonzero(per_depth)
    return factors
