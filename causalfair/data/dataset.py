"""The one way from data to answers: rows with counts, then codes, then tables of strata."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from causalfair.data.bins import bin_codes
from causalfair.data.columns import (
    MISSING,
    Categorical,
    Codes,
    Column,
    Continuous,
    Floats,
    any_unknown,
    as_amount,
    distinct_codes,
    joint_codes,
)
from causalfair.data.content import source_paths
from causalfair.data.dependence import may_name_people, residuals_correlate
from causalfair.data.interpretation import (
    ORDER_KEPT,
    as_compared,
    interpret,
    refuse_identifier,
    refuse_totals,
)
from causalfair.data.labels import find_label
from causalfair.data.overwriting import refuse_overwriting
from causalfair.data.sample import NEEDS_INDEPENDENT_ROWS, Design
from causalfair.data.sides import ABSENT, NEITHER, Sides, split_sides, unknown_levels
from causalfair.data.sources import Rows, read_rows, sample_of
from causalfair.data.table import StrataTable, cross_tabulate, strata_of
from causalfair.data.unknowns import unknown_among
from causalfair.display.result import Result
from causalfair.errors import DataError, GraphError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import INTERSECTION

_BINS = 30  # Enough to take most of a feature's effect out of the outcomes.
_MOST_COPIES = 60  # Of one measurement, on average. More suggests a scale, not a copy.
_BIN_IT = " and, as the column is continuous, bins="


@dataclass(frozen=True, eq=False)
class Dataset:
    """The graph's columns, encoded. Row ``i`` stands for ``weights[i]`` people.

    ``groups`` and ``outcomes`` hold the labels on each side when the graph names protected and favourable
    values. ``dropped`` counts the people left out, by reason. ``source_rows`` gives each row's position in
    the source when rows were kept. ``unrecorded`` counts the people without an outcome (and
    ``unrecorded_mass`` weighs them), and ``undecided``
    those whose outcome is on neither side, by their value of S. ``pooled`` holds S and Y as they were before
    several values were pooled into one side. ``unrecorded_rows`` are the groups' rows without an outcome.
    ``design`` says how the rows were sampled, unless they are independent people of equal weight.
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
        return replace(
            self,
            sensitive=self.sensitive.take(rows),
            outcome=self.outcome.take(rows),
            features={name: column.take(rows) for name, column in self.features.items()},
            pooled={name: column.take(rows) for name, column in self.pooled.items()},
            weights=self.weights[rows],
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
        key, _ = joint_codes([distinct_codes(column) for column in self.columns.values()], len(self.weights))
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
        columns = [*self.columns.values(), *self.pooled.values()]
        codes, design = [distinct_codes(column) for column in columns], self.design
        if design is not None:
            unit = design.stratum if design.cluster is None else design.cluster
            codes.append((unit, int(unit.max()) + 1))
        key, example = joint_codes(codes, len(self.weights))
        people = np.bincount(key, self.weights)
        if design is not None:
            weight, square = (
                np.bincount(key, self.weights * part) / people for part in (design.weight, design.square)
            )
            design = replace(design.take(example), weight=weight, square=square)
        return replace(self.take(example), weights=people.astype(np.int64), design=design, source_rows=None)

    def fingerprint(self) -> str:
        """A SHA-256 digest of the rows used, whatever their order or file format."""
        if self.pooled or self.design:
            return replace(self, pooled={}, design=None).counted().fingerprint()
        digest = hashlib.sha256(self.weights.astype("<i8").tobytes())
        for name, column in self.columns.items():
            labels = column.levels if isinstance(column, Categorical) else column.marker_labels
            digest.update(repr((name, labels)).encode())
            for part in (
                [column.codes] if isinstance(column, Categorical) else [column.values, column.markers]
            ):
                digest.update(np.nan_to_num(part).astype("<f8").tobytes())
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
        _intersection([columns[name] for name in graph.sensitive_columns]),
        columns[graph.outcome],
        {name: columns[name] for name in graph.features},
        rows.weights,
        unused_columns=rows.unused,
        notes=rows.notes,
        source_rows=np.arange(len(rows.weights)),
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
    return dataset if keys is None else _with_repeated_people(dataset, keys)


def _with_repeated_people(dataset: Dataset, unused: Mapping[str, Codes]) -> Dataset:
    """Clustered on the coarsest column that plainly names people who stand on several rows.

    Besides the unused columns, a measurement can: its equal values are then copies, and not rounding.
    """
    weights, keys = dataset.weights, {name: key[dataset.source_rows] for name, key in unused.items()}
    for name, column in dataset.columns.items():
        if isinstance(column, Continuous) and column is not dataset.sensitive:
            codes, values = pd.factorize(column.values, sort=True)
            if len(values) < weights[codes >= 0].sum() <= _MOST_COPIES * len(values):
                keys[name] = codes
    if not keys:
        return dataset
    group, amount = distinct_codes(dataset.sensitive)[0], as_amount(dataset.outcome)
    outcome = distinct_codes(dataset.outcome)[0] if amount is None else amount.values
    clusters = {
        name: np.where(key < 0, key.max() + np.cumsum(key < 0), key)
        for name, key in keys.items()
        if may_name_people(key, group, weights)
    }
    for name, cluster in sorted(clusters.items(), key=lambda entry: entry[1].max()):
        held = [
            bin_codes(column, weights, _BINS) for column in (dataset.sensitive, *dataset.features.values())
        ]
        if any(
            residuals_correlate(cluster, each, outcome.astype(float), weights) for each in (held[:1], held)
        ):
            ones = np.ones(len(weights))
            design = dataset.design or Design(ones, ones, None, np.zeros_like(weights), ones[:1])
            return replace(dataset, design=replace(design.clustered([cluster], (name,)), inferred=True))
    return dataset


def with_sides(dataset: Dataset, graph: FairnessGraph, listed: Sequence[Any] = ()) -> Dataset:
    """The rows on either side of the graph's values. The sensitive column must not have sides yet."""
    complete = _complete_rows(dataset)
    sensitive, groups, sensitive_status = _sided(
        dataset.sensitive, "protected", graph.protected, graph.unprotected, complete, listed
    )
    if dataset.outcomes is None:
        outcome, outcomes, outcome_status = _sided(
            dataset.outcome, "favorable", graph.favorable, graph.unfavorable, complete, listed
        )
    else:
        outcome, outcomes, outcome_status = dataset.outcome, dataset.outcomes, np.zeros_like(dataset.weights)
    kept = dataset.weights > 0
    dropped = list(dataset.dropped)
    unknown = groups.unknown if groups else _blank_words(dataset.sensitive, "protected", listed)
    nameless = _holding(dataset.sensitive, unknown)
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
    sided = replace(
        dataset, graph=graph, sensitive=sensitive, outcome=outcome, groups=groups, outcomes=outcomes
    )
    pooled = {
        column.name: column
        for column, sides in ((dataset.sensitive, groups), (dataset.outcome, outcomes))
        if isinstance(column, Categorical)
        and not column.sided
        and sides
        and len(sides.named + sides.other) > 2
    }
    sided = replace(
        sided,
        dropped=tuple(dropped),
        notes=tuple(
            dict.fromkeys([*dataset.notes, *_absences(sensitive, groups), *_absences(outcome, outcomes)])
        ),
        unrecorded={
            **dataset.unrecorded,
            **_by_value_of_s(dataset, outcome_status == ABSENT, dataset.weights),
        },
        unrecorded_mass={
            **dataset.unrecorded_mass,
            **_by_value_of_s(dataset, outcome_status == ABSENT, dataset.mass),
        },
        undecided={
            **dataset.undecided,
            **_by_value_of_s(dataset, outcome_status == NEITHER, dataset.weights),
        },
        pooled={**dataset.pooled, **pooled},
    )
    absent = (outcome_status == ABSENT) & (sensitive_status < NEITHER) & (dataset.weights > 0)
    sided = replace(sided, unrecorded_rows=sided.take(absent) if absent.any() else None)
    sided = _tidied(sided.take(kept))
    _require_two_groups(sided)
    return sided


def _absences(column: Column, sides: Sides | None) -> list[str]:
    if not (sides and sides.absent):
        return []
    return [f"No row of column {column.name!r} holds the listed {listing(sides.absent)}."]


def _blank_words(column: Column, role: str, listed: Sequence[Any]) -> tuple[str, ...]:
    """The labels of an S or Y without sides that stand for a blank, and that the user did not list."""
    if isinstance(column, Continuous):
        return unknown_among(column.marker_labels, groups=role == "protected")
    words = unknown_levels(column, groups=role == "protected")
    places = {find_label(value, words) for value in listed}
    return tuple(word for place, word in enumerate(words) if place not in places)


def _holding(column: Column, labels: Sequence[str]) -> np.ndarray:
    if isinstance(column, Continuous):
        return np.isin(["", *column.marker_labels], labels)[column.markers]
    return np.isin(column.levels, labels)[column.codes]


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
    column = _intersection([interpret(name, rows.columns[name], rows.weights, reading) for name in names])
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


def _intersection(columns: list[Column]) -> Column:
    if len(columns) == 1:
        return columns[0]
    parts = [column for column in columns if isinstance(column, Categorical)]
    cell, example = strata_of(parts, len(parts[0].codes))
    cells = [[part.levels[part.codes[row]] for part in parts] for row in example]
    levels = tuple(MISSING if MISSING in labels else INTERSECTION.join(labels) for labels in cells)
    unknown = any_unknown([part.take(example) for part in parts], len(example))
    words = tuple(level for level, blank in zip(levels, unknown, strict=True) if blank and level != MISSING)
    return Categorical(INTERSECTION.join(part.name for part in parts), cell, levels, unknown_labels=words)


def _sided(
    column: Column,
    role: str,
    named: tuple[Any, ...],
    other: tuple[Any, ...],
    complete: np.ndarray,
    listed: Sequence[Any],
) -> tuple[Column, Sides | None, Codes]:
    """The column as it is compared, its sides, and each row's status."""
    if isinstance(column, Continuous):
        blanks = (MISSING, *_blank_words(column, role, ()))
        if stray := [text for text in column.marker_labels if text not in blanks]:
            raise DataError(
                f"Column {column.name!r} holds {listing(stray)} among numbers. Mend or blank those cells."
            )
        return replace(column, marker_labels=()), None, ABSENT * column.missing()
    if not named:
        blank = _holding(column, (MISSING, *_blank_words(column, role, listed)))
        return replace(column, unknown_labels=()), None, ABSENT * blank
    sides = split_sides(column, role, named, other)
    if not other:  # A note under the table is no value of the other side.
        occurring = column.take(complete).without_unused_levels().levels
        sides = replace(sides, other=tuple(filter(set(occurring).__contains__, sides.other)))
    status = sides.codes(column)
    levels = (", ".join(sides.named), ", ".join(sides.other) or f"not {', '.join(sides.named)}")
    codes = status
    if role == "favorable":
        codes, levels = 1 - status, levels[::-1]
    reading = column.reading.replace("categorical, as declared", "categorical").replace(ORDER_KEPT, "")
    return Categorical(column.name, codes, levels, reading, sided=True), sides, status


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
