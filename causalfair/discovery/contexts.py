"""Finding every frequent context and its table of group by outcome.

A context fixes the values of a few features. All the contexts over one set of features are counted in one
pass, over the rows that are still in a frequent context of the set one feature shorter.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from causalfair.arguments import check_count, check_number
from causalfair.data.columns import Categorical, Codes, Floats, joint_codes
from causalfair.data.table import StrataTable
from causalfair.errors import DataError, LimitError
from causalfair.limits import refuse_past
from causalfair.stats.rules import simultaneous_lower_bound

MIN_ELIFT = 1.2
MIN_COUNT = 20
MAX_DEPTH = 8
MAX_CONTEXTS = 2_000_000
MAX_ROW_VISITS = 10_000_000_000
DEFAULT_DEPTH = 3
# A search of the default depth may use this share of the limits; past it, the depth is lowered.
_DEFAULT_SHARE = 0.2
_PASS_OVERHEAD_IN_ROWS = 10_000
_SAMPLED_FEATURE_SETS = 24
NO_ITEM = -1
UNCOVERED = -1
_CELLS = 4


@dataclass(frozen=True)
class Thresholds:
    """What counts as a rule. A ``max_depth`` of None is the default depth, or less if that costs too much."""

    min_elift: float
    min_count: int
    max_depth: int | None

    def __post_init__(self) -> None:
        check_number("min_elift", self.min_elift, 0, 1_000_000)
        check_count("min_count", self.min_count, 1)
        if self.max_depth is not None:
            check_count("max_depth", self.max_depth, 0)

    @property
    def least_elift(self) -> float:
        """An elift that equals the threshold reaches it, however its division was rounded."""
        return self.min_elift * (1 - 1e-12)

    def reached_by(self, elift: np.ndarray) -> np.ndarray:
        return np.asarray(np.nan_to_num(elift) >= self.least_elift)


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
            code = np.full(len(column.levels), len(frequent), np.min_scalar_type(len(frequent)))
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

        return descend(self.root(), 0, depth)

    def _extensions(self, level: Level, features: Sequence[int], *, with_rows: bool) -> Iterator[Level]:
        rows, contexts, context_of = level.rows, len(level.items), level.context_of
        # Counting a few rows in a spare context is cheaper than leaving them out of each feature's codes.
        whole = 2 * len(rows) > len(self.stratum)
        if whole:
            context_of = np.full(len(self.stratum), contexts)
            context_of[rows] = level.context_of
        cell, weights = (each if whole else each.take(rows) for each in (self._cell, self._weights))
        cell = cell + _CELLS * context_of
        for feature in features:
            items, codes = self.frequent_items[feature], self._codes[feature]
            key = np.multiply(codes if whole else codes.take(rows), _CELLS * (contexts + 1), dtype=np.intp)
            key += cell
            size, pairs = (len(items) + 1) * (contexts + 1), None
            if size > 2 * len(key):
                pairs, pair = np.unique(key // _CELLS, return_inverse=True)
                size, key = len(pairs), _CELLS * pair + key % _CELLS
            tables = np.bincount(key, weights, size * _CELLS).reshape(-1, 2, 2)
            (frequent,) = (tables[:, 0, 0] + tables[:, 0, 1] >= self.min_count).nonzero()
            code, parent = np.divmod(frequent if pairs is None else pairs[frequent], contexts + 1)
            real = (code < len(items)) & (parent < contexts)
            frequent, inside, child = frequent[real], key[:0], key[:0]
            if with_rows:
                child = np.full(size, UNCOVERED)
                child[frequent] = np.arange(len(frequent))
                child = child.take(key >> 2)
                inside = np.flatnonzero(child != UNCOVERED)
            yield Level(
                np.concatenate([level.items.take(parent[real], axis=0), items[code[real], None]], axis=1),
                tables.take(frequent, axis=0).astype(float, copy=False),
                inside if whole else rows.take(inside),
                child.take(inside),
            )


@dataclass(frozen=True, eq=False)
class Contexts:
    """Context ``i`` has ``items[i]``, rising and padded with ``NO_ITEM``, and counts ``tables[i]``."""

    items: Codes
    tables: Floats
    vocabulary: Sequence[tuple[str, str]]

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


@dataclass(frozen=True, eq=False)
class Tested:
    """Each context's test that its protected people are denied more often than its other people.

    ``factor`` is the test's Bonferroni factor.
    """

    contexts: Contexts
    log_p: Floats
    factor: Codes
    significance: float

    @property
    def log_p_adjusted(self) -> Floats:
        return np.minimum(self.log_p + np.log(self.factor), 0)

    @property
    def significant(self) -> NDArray[np.bool_]:
        return self.log_p_adjusted <= math.log(self.significance)

    @property
    def level(self) -> Floats:
        return self.significance / self.factor

    def take(self, chosen: Any) -> Self:
        contexts, log_p = self.contexts.take(chosen), self.log_p[chosen]
        return replace(self, contexts=contexts, log_p=log_p, factor=self.factor[chosen])

    def ranking(self) -> Codes:
        """The contexts in falling order of the simultaneous lower bound on their gaps."""
        return np.lexsort((self.log_p, -simultaneous_lower_bound(self.contexts.tables, self.level)))


def context_label(conditions: dict[str, str]) -> str:
    return " and ".join(f"{name} = {value}" for name, value in conditions.items()) or "everyone"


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


def mine(table: StrataTable, thresholds: Thresholds, who: str = "protected people") -> Contexts:
    """Every frequent context. A search past the limits is refused, as a rule before it starts."""
    if (people := table.counts[:, 0].sum()) < thresholds.min_count:
        raise DataError(
            f"The data hold {people:,.0f} {who}, so no context can reach min_count={thresholds.min_count}. "
            "Lower min_count."
        )
    search = Search(table, thresholds.min_count)
    depth = _affordable_depth(search, thresholds.max_depth)
    items, tables, contexts = [], [], 0
    for passes, level in enumerate(search.levels(depth)):
        items.append(np.full((len(level.items), depth), NO_ITEM))
        items[-1][:, : level.items.shape[1]] = level.items
        tables.append(level.tables)
        contexts += len(level.items)
        # The forecast comes from a sample, so it can fall short.
        _refuse_explosion(contexts, passes * _visits_per_pass(search), search, depth)
    return Contexts(np.concatenate(items), np.concatenate(tables), search.vocabulary)


def _affordable_depth(search: Search, max_depth: int | None) -> int:
    depth = min(DEFAULT_DEPTH if max_depth is None else max_depth, len(search.frequent_items))
    refuse_past(MAX_DEPTH, depth, "features in one context", "Lower max_depth.")
    contexts = visits = 0.0
    extended = 1.0
    for size in range(1, depth + 1):
        feature_sets = math.comb(len(search.frequent_items), size)
        visits += extended * feature_sets * _visits_per_pass(search)
        sampled = _sample_context_counts(search, size)
        contexts += feature_sets * sampled.mean()
        extended = float(np.mean(sampled > 0))
        share = max(contexts / MAX_CONTEXTS, visits / MAX_ROW_VISITS)
        if max_depth is None and size > 1 and share > _DEFAULT_SHARE:
            return size - 1
        _refuse_explosion(contexts, visits, search, size)
    return depth


def _visits_per_pass(search: Search) -> int:
    return len(search.stratum) + _PASS_OVERHEAD_IN_ROWS


def _sample_context_counts(search: Search, size: int) -> np.ndarray:
    """How many contexts some random sets of features give; or a ceiling on that, if it is harmless."""
    values = [len(items) for items in search.frequent_items]
    feature_sets = math.comb(len(values), size)
    # The coefficients of the product of (x + values) count the combinations of each size.
    combinations = np.poly(np.negative(values))[size]
    ceiling = min(combinations / feature_sets, search.table.counts[:, 0].sum() // search.min_count)
    share = feature_sets * max(ceiling / MAX_CONTEXTS, _visits_per_pass(search) / MAX_ROW_VISITS)
    if share <= _DEFAULT_SHARE / DEFAULT_DEPTH:
        return np.array([ceiling])
    rng = np.random.default_rng(0)
    counts = []
    for _ in range(_SAMPLED_FEATURE_SETS):
        level = search.root()
        for feature in rng.choice(len(values), size, replace=False):
            level = search.extend(level, feature)
        counts.append(len(level.items))
    return np.array(counts)


def _refuse_explosion(contexts: float, visits: float, search: Search, depth: int) -> None:
    if contexts > MAX_CONTEXTS:
        excess = f"find about {contexts:,.0f} contexts or more, past the limit of {MAX_CONTEXTS:,}"
    elif visits > MAX_ROW_VISITS:
        excess = f"read about {visits:,.0f} rows or more, past the limit of {MAX_ROW_VISITS:,}"
    else:
        return
    raise LimitError(
        f"With min_count={search.min_count}, a search to depth {depth} over {len(search.frequent_items)} "
        f"features would {excess}. Raise min_count, lower max_depth, or declare fewer features."
    )
