"""The one way from data to answers: rows with counts, then codes, then tables of strata."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from causalfair.data.columns import (
    MANY_ROWS,
    Categorical,
    Codes,
    Column,
    Continuous,
    Floats,
    all_alike,
    code_type,
    joint_codes,
    take_rows,
)
from causalfair.data.content import source_paths
from causalfair.data.dependence import repeated_people
from causalfair.data.interpretation import as_compared, interpret, refuse_identifier, refuse_totals
from causalfair.data.overwriting import refuse_overwriting
from causalfair.data.sample import NEEDS_INDEPENDENT_ROWS, Design
from causalfair.data.sides import ABSENT, NEITHER, Sides, absences, blank_words, holding, on_sides
from causalfair.data.sources import Rows, read_rows, sample_of
from causalfair.data.table import StrataTable, cross_tabulate, intersection
from causalfair.data.unknowns import unknown_among
from causalfair.display.result import Result
from causalfair.errors import DataError, GraphError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import within_memory

_BIN_IT = " and, as the column is continuous, bins="


@dataclass(frozen=True, eq=False)
class Dataset:
    """The graph's columns, encoded. Row ``i`` stands for ``weights[i]`` people.

    ``groups`` and ``outcomes`` hold each side's labels, if the graph names protected and favourable values.
    ``dropped`` counts the people left out, by reason. By their value of S, ``unrecorded`` counts those with
    no outcome, ``unrecorded_mass`` weighs them, and ``undecided`` counts those whose outcome is on neither
    side. ``unrecorded_rows`` are the groups' rows without an outcome. ``pooled`` holds S and Y as they were
    before several values became one side. ``source_rows`` are the rows' places in the source, if rows were
    kept. ``design`` says how they were sampled, unless they are independent people of equal weight.
    Arrays may be shared or read-only, so nothing writes into them.
    """

    graph: FairnessGraph
    sensitive: Column
    outcome: Column
    features: Mapping[str, Column]
    weights: Codes
    groups: Sides | None = None
    outcomes: Sides | None = None
    dropped: tuple[tuple[str, int], ...] = ()
    unused_columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    source_rows: "Codes | None" = None
    files: tuple[Path, ...] = ()
    unrecorded: Mapping[Any, int] = field(default_factory=dict)
    undecided: Mapping[Any, int] = field(default_factory=dict)
    unrecorded_mass: Mapping[Any, float] = field(default_factory=dict)
    pooled: Mapping[str, Categorical] = field(default_factory=dict)
    unrecorded_rows: "Dataset | None" = None
    design: Design | None = None

    @property
    def mass(self) -> Floats:
        """Each row's weight in an estimate. ``weights`` counts its people, however they are weighted."""
        return np.asarray(self.weights * (1.0 if self.design is None else self.design.weight), dtype=float)

    @property
    def rows_used(self) -> int:
        return int(self.weights.sum())

    @property
    def rows_dropped(self) -> int:
        return sum(count for _, count in self.dropped)

    @property
    def left_out(self) -> dict[str, int]:
        """The people of each group who were left out for their outcome. A continuous S has no groups."""
        if not isinstance(self.sensitive, Categorical):
            return {}
        counts = self.by_group(self.unrecorded) + self.by_group(self.undecided)
        return dict(zip(self.sensitive.levels, counts.tolist(), strict=True)) | self.unseen_groups

    @property
    def unseen_groups(self) -> dict[str, int]:
        """The people of each group, among many, in which nobody has an outcome."""
        if self.groups is not None or not isinstance(self.sensitive, Categorical):
            return {}
        known = {*self.sensitive.levels, *unknown_among(list(self.unrecorded), groups=True)}
        return {value: people for value, people in self.unrecorded.items() if value not in known}

    def by_group(self, people: Mapping[Any, Any]) -> Codes:
        """Counts by the value of a categorical S, summed over the values of each group."""
        (sensitive,) = self.categorical([self.sensitive.name])
        groups = (self.groups.named, self.groups.other) if self.groups else zip(sensitive.levels)
        return np.array([sum(people.get(value, 0) for value in group) for group in groups])

    @property
    def columns(self) -> dict[str, Column]:
        return {self.sensitive.name: self.sensitive, self.outcome.name: self.outcome, **self.features}

    @property
    def is_binary(self) -> bool:
        """Whether two groups are compared on a favourable outcome."""
        return self.groups is not None and self.outcomes is not None

    def select(self, names: Iterable[str]) -> list[Column]:
        columns = self.columns
        return [columns[name] for name in names]

    def is_discrete(self, names: Iterable[str]) -> bool:
        return all(isinstance(column, Categorical) for column in self.select(names))

    def categorical(self, names: Iterable[str]) -> list[Categorical]:
        """These columns, for a method that cannot take a continuous one."""
        columns = self.select(names)
        if numbers := [column.name for column in columns if isinstance(column, Continuous)]:
            raise DataError(
                f"This needs categories, but {listing(numbers)} is continuous. "
                "Give it bins=, or declare it categorical if its numbers are codes."
            )
        return [column for column in columns if isinstance(column, Categorical)]

    def binary(self, purpose: str) -> tuple[Categorical, Categorical]:
        """S and Y, for a method that needs two groups and a favourable outcome."""
        for sides, role, column in (
            (self.groups, "protected", self.sensitive),
            (self.outcomes, "favorable", self.outcome),
        ):
            if sides is None:
                seen = f", among {listing(column.levels)}" if isinstance(column, Categorical) else _BIN_IT
                raise GraphError(
                    f"{purpose} needs the {role} value of column {column.name!r}. Give {role}={seen}."
                )
        sensitive, outcome = self.categorical([self.sensitive.name, self.outcome.name])
        return sensitive, outcome

    def table(self, given: Iterable[str] = ()) -> StrataTable:
        """The mass of each group and outcome in each stratum of these columns."""
        sensitive, outcome, *columns = self.categorical([self.sensitive.name, self.outcome.name, *given])
        return cross_tabulate(sensitive, outcome, columns, self.mass)

    def take(self, rows: Any) -> Self:
        """Some of the rows. Levels that no longer occur stay listed."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.shape == self.weights.shape:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        return replace(
            self,
            sensitive=self.sensitive.take(rows),
            outcome=self.outcome.take(rows),
            features={name: column.take(rows) for name, column in self.features.items()},
            pooled={name: column.take(rows) for name, column in self.pooled.items()},
            weights=take_rows(self.weights, rows),
            design=self.design and self.design.take(rows),
            source_rows=None if self.source_rows is None else self.source_rows[rows],
        )

    def independent(self, purpose: str) -> Self:
        """The rows, for a method that takes them to be independent people of equal weight.

        Of people who were found to repeat, one row each is kept. A declared design is refused.
        """
        if (design := self.design) is None:
            return self
        if not design.inferred or design.weight_column or design.cluster is None:
            raise DataError(f"{purpose} {NEEDS_INDEPENDENT_ROWS}")
        # The choice depends on nothing that a row holds, so it favours no outcome.
        key, _ = joint_codes(list(self.columns.values()), len(self.weights))
        order = np.lexsort((key, design.cluster))
        sizes = np.bincount(design.cluster, self.weights)
        chosen = np.cumsum(sizes) - sizes * np.random.default_rng(0).uniform(1e-9, 1, len(sizes))
        rows = np.sort(order[np.searchsorted(np.cumsum(self.weights[order]), chosen[sizes > 0], "right")])
        note = f"{purpose} takes one row of each value of {listing(design.cluster_columns)}."
        # People without an outcome are not known one by one, so they are taken to repeat as the rest do.
        share = len(rows) / self.rows_used
        unrecorded = {value: round(share * people) for value, people in self.unrecorded.items()}
        kept = replace(self.take(rows), weights=np.ones_like(rows), design=None, unrecorded=unrecorded)
        return replace(kept, notes=(*self.notes, note))

    def counted(self) -> Self:
        """Equal rows counted together and sorted, so that the source's row order cannot matter."""
        columns: list[Column | tuple[Codes, int]] = [*self.columns.values(), *self.pooled.values()]
        if (design := self.design) is not None:
            unit = design.stratum if design.cluster is None else design.cluster
            columns.append((unit, int(unit.max()) + 1))
        key, example = joint_codes(columns, len(self.weights))
        rows = replace(self, source_rows=None)
        if len(example) == len(key):
            del key
            return rows if np.all(example[1:] > example[:-1]) else rows.take(example)
        people = np.bincount(key, self.weights).astype(np.int64)
        if design is not None:
            weight, square = (
                np.bincount(key, self.weights * part) / people for part in (design.weight, design.square)
            )
            design = replace(design.take(example), weight=weight, square=square)
        del key
        return replace(replace(rows, design=None).take(example), weights=people, design=design)

    def fingerprint(self) -> str:
        """A SHA-256 digest of the rows used, whatever their order or file format."""
        if self.pooled or self.design:
            return replace(self, pooled={}, design=None).counted().fingerprint()
        digest = hashlib.sha256()

        def add(part: np.ndarray, kind: str) -> None:
            for start in range(0, len(part), MANY_ROWS):
                digest.update(np.nan_to_num(part[start : start + MANY_ROWS]).astype(kind, copy=False).data)

        add(self.weights, "<i8")
        for name, column in self.columns.items():
            labels = column.levels if isinstance(column, Categorical) else column.marker_labels
            digest.update(repr((name, labels)).encode())
            for part in (
                [column.codes] if isinstance(column, Categorical) else [column.values, column.markers]
            ):
                add(part, "<f8")
        return digest.hexdigest()


class FromDataset:
    """A result that says how many people it rests on."""

    dataset: Dataset

    @property
    def rows_used(self) -> int:
        return self.dataset.rows_used

    @property
    def rows_dropped(self) -> int:
        return self.dataset.rows_dropped

    @property
    def left_out(self) -> dict[str, int]:
        return self.dataset.left_out


class DatasetResult(FromDataset, Result):
    """A result of some data, which is never written over their files."""

    def _check_target(self, path: str | PathLike[str]) -> None:
        refuse_overwriting(path, *self.dataset.files)


@within_memory
def encode(
    data: Any,
    graph: FairnessGraph,
    counts: str | None = None,
    *,
    keep_rows: bool = False,
    seed: int = 0,
    listed: Sequence[Any] = (),
) -> Dataset:
    """Read and encode the columns that the graph names.

    Rows without a sensitive value or an outcome, or on neither side, are left out and counted. A row with
    an unknown feature is kept, and marked. ``keep_rows`` keeps the source's rows apart and in order. For a
    graph whose sides were taken off, ``listed`` are the values on them, kept even if they say "unknown".
    """
    dataset = checked(*read_unsided(data, graph, counts, keep_rows, seed), listed)
    return dataset if keep_rows else dataset.counted()


def check_graph_given(graph: Any) -> None:
    if not isinstance(graph, FairnessGraph):
        raise GraphError(f"Expected a FairnessGraph after the data; got a {type(graph).__name__}.")


def read_unsided(
    data: Any, graph: FairnessGraph, counts: str | None, keep_rows: bool, seed: int
) -> tuple[Dataset, Mapping[str, Codes] | None]:
    """Every row, and the unused columns that may name people, unless the clusters were declared."""
    check_graph_given(graph)
    rows = read_rows(data, graph.columns, counts, keep_rows=keep_rows, seed=seed, graph=graph)
    by_value = [*graph.sensitive_columns] if graph.protected or len(graph.sensitive_columns) > 1 else []
    reading = _read_by_value(graph, [*by_value, graph.outcome] if graph.favorable else by_value)
    columns = {name: interpret(name, raw, rows.weights, reading) for name, raw in rows.columns.items()}
    for name in (*graph.sensitive_columns, graph.outcome):
        columns[name] = as_compared(columns[name], groups=name != graph.outcome)
    unsided = Dataset(
        graph,
        intersection([columns[name] for name in graph.sensitive_columns]),
        columns[graph.outcome],
        {name: columns[name] for name in graph.features},
        rows.weights,
        unused_columns=rows.unused,
        notes=rows.notes,
        source_rows=np.arange(
            len(rows.weights), dtype=np.intp if keep_rows else code_type(len(rows.weights))
        ),
        files=source_paths(data),
        design=rows.design,
    )
    if counts is not None:
        for column in columns.values():
            refuse_totals(column, rows.weights * _complete_rows(unsided))
    return unsided, rows.keys if sample_of(data).clusters is None else None


def checked(unsided: Dataset, keys: Mapping[str, Codes] | None, listed: Sequence[Any] = ()) -> Dataset:
    """The rows that are compared, without identifiers, and clustered where people repeat."""
    graph = unsided.graph
    dataset = with_sides(unsided, graph, listed)
    for name, column in dataset.columns.items():
        if name not in (*graph.categorical, *graph.continuous):
            refuse_identifier(column, dataset.weights)
    if keys is None:
        return dataset
    unused = {name: key[dataset.source_rows] for name, key in keys.items()}
    sensitive, outcome, *features = dataset.columns.values()
    if (found := repeated_people(sensitive, outcome, features, dataset.weights, unused)) is None:
        return dataset
    name, cluster = found
    ones = all_alike(1.0, len(cluster))
    design = dataset.design or Design(ones, ones, None, all_alike(0, len(cluster)), np.ones(1))
    return replace(dataset, design=replace(design.clustered([cluster], (name,)), inferred=True))


def with_sides(dataset: Dataset, graph: FairnessGraph, listed: Sequence[Any] = ()) -> Dataset:
    """The rows on either side of the graph's values. The sensitive column must not have sides yet."""
    complete = _complete_rows(dataset)
    sensitive, groups, sensitive_status = on_sides(
        dataset.sensitive, "protected", graph.protected, graph.unprotected, complete, listed
    )
    if dataset.outcomes is None:
        outcome, outcomes, outcome_status = on_sides(
            dataset.outcome, "favorable", graph.favorable, graph.unfavorable, complete, listed
        )
    else:
        outcome, outcomes, outcome_status = dataset.outcome, dataset.outcomes, np.zeros_like(dataset.weights)
    kept = dataset.weights > 0
    dropped = list(dataset.dropped)
    unknown = groups.unknown if groups else blank_words(dataset.sensitive, "protected", listed)
    nameless = holding(dataset.sensitive, unknown)
    for reason, rejected in (
        (f"{sensitive.name} is missing", (sensitive_status == ABSENT) & ~nameless),
        (f"{sensitive.name} is unknown ({listing(unknown, 5)})", nameless),
        (f"{outcome.name} is missing", outcome_status == ABSENT),
        (f"{sensitive.name} is in neither group", sensitive_status == NEITHER),
        (f"{outcome.name} is neither favourable nor unfavourable", outcome_status == NEITHER),
    ):
        if count := int(dataset.weights[kept & rejected].sum()):
            dropped.append((reason, count))
        kept &= ~rejected
    pooled = {
        column.name: column
        for column, sides in ((dataset.sensitive, groups), (dataset.outcome, outcomes))
        if isinstance(column, Categorical)
        and not column.sided
        and sides
        and len(sides.named + sides.other) > 2
    }
    unrecorded, undecided, weights = outcome_status == ABSENT, outcome_status == NEITHER, dataset.weights
    notes = dict.fromkeys([*dataset.notes, *absences(sensitive, groups), *absences(outcome, outcomes)])
    sided = replace(
        replace(dataset, graph=graph, sensitive=sensitive, outcome=outcome, groups=groups, outcomes=outcomes),
        dropped=tuple(dropped),
        notes=tuple(notes),
        unrecorded={**dataset.unrecorded, **_by_value_of_s(dataset, unrecorded, weights)},
        unrecorded_mass={**dataset.unrecorded_mass, **_by_value_of_s(dataset, unrecorded, dataset.mass)},
        undecided={**dataset.undecided, **_by_value_of_s(dataset, undecided, weights)},
        pooled={**dataset.pooled, **pooled},
    )
    absent = unrecorded & (sensitive_status < NEITHER) & (weights > 0)
    sided = replace(sided, unrecorded_rows=sided.take(absent) if absent.any() else None)
    del sensitive_status, outcome_status
    sided = _tidied(sided.take(kept))
    _require_two_groups(sided)
    return sided


def _by_value_of_s(dataset: Dataset, rows: np.ndarray, amounts: Codes | Floats) -> dict[Any, Any]:
    rows = rows & ~dataset.sensitive.missing()
    column = dataset.sensitive.take(rows)
    values = np.array(column.levels)[column.codes] if isinstance(column, Categorical) else column.values
    distinct, codes = np.unique(values, return_inverse=True)
    people = np.bincount(codes, amounts[rows]).astype(amounts.dtype)
    return dict(zip(distinct.tolist(), people.tolist(), strict=True))


def _complete_rows(dataset: Dataset) -> np.ndarray:
    return np.asarray(~dataset.sensitive.missing() & ~dataset.outcome.missing())


def column_by_value(rows: Rows, names: Sequence[str], graph: FairnessGraph) -> Categorical:
    """S or Y before it has sides, from a source that lacks the other."""
    reading = _read_by_value(graph, list(names))
    column = intersection([interpret(name, rows.columns[name], rows.weights, reading) for name in names])
    assert isinstance(column, Categorical)
    return column


def _read_by_value(graph: FairnessGraph, names: list[str]) -> FairnessGraph:
    """A column whose values the graph names is categorical."""
    if clash := [name for name in names if name in graph.continuous]:
        raise GraphError(
            f"{listing(clash)} is declared continuous, yet is compared by value. Give it bins= instead."
        )
    return graph.replace(
        categorical=[*graph.categorical, *(name for name in names if name not in graph.bins)]
    )


def _tidied(dataset: Dataset) -> Dataset:
    def tidy(column: Column) -> Column:
        return (
            column.without_unused_levels() if isinstance(column, Categorical) and not column.sided else column
        )

    features = {name: tidy(column) for name, column in dataset.features.items()}
    return replace(
        dataset, sensitive=tidy(dataset.sensitive), outcome=tidy(dataset.outcome), features=features
    )


def _require_two_groups(dataset: Dataset) -> None:
    sensitive = dataset.sensitive
    left_out = "".join(
        f" {count:,} rows were left out because {reason}." for reason, count in dataset.dropped
    )
    if not dataset.rows_used:
        raise DataError(f"No rows are left to compare.{left_out}")
    values = sensitive.codes if isinstance(sensitive, Categorical) else sensitive.values
    if values.min() == values.max():
        only = sensitive.levels[values[0]] if isinstance(sensitive, Categorical) else values[0]
        raise DataError(
            f"Column {sensitive.name!r} holds one group only ({only}), so there is nobody to compare it with."
            f"{left_out} Give data that hold both groups."
        )
