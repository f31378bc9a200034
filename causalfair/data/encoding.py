"""The encoding that training data got, kept so that new rows can be read in the same way."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from causalfair.data.alignment import refuse_reordered
from causalfair.data.bins import quantile_cuts
from causalfair.data.codes import with_codes_as_categories
from causalfair.data.columns import (
    MISSING,
    Categorical,
    Codes,
    Column,
    Continuous,
    Floats,
    distinct_codes,
    joint_codes,
)
from causalfair.data.content import source_paths
from causalfair.data.dataset import Dataset, encode
from causalfair.data.dates import Calendar
from causalfair.data.interpretation import MISSING_AMONG_NUMBERS, interpret
from causalfair.data.labels import folded
from causalfair.data.numerals import shown_numbers
from causalfair.data.raw import RawColumn
from causalfair.data.sides import Sides
from causalfair.data.sources import find_column, read_rows, read_table, sample_of
from causalfair.data.table import strata_of
from causalfair.errors import DataError, GraphError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import INTERSECTION
from causalfair.limits import refuse_past

UNSEEN = "(unseen)"  # The last level or marker of every feature.
UNKNOWN = 2  # The code of a new row's group or outcome when it is missing, or on neither side.
MAX_PEOPLE = 20_000_000
_COUNTS = "causalfair_counts"


@dataclass(frozen=True, eq=False)
class FramedDataset(Dataset):
    """A data set of two groups and two outcomes, whose row ``i`` is row ``rows[i]`` of the user's frame."""

    sensitive: Categorical
    outcome: Categorical
    frame: pd.DataFrame = field(kw_only=True)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def group(self) -> Codes:
        return self.sensitive.codes

    @property
    def label(self) -> Codes:
        """1 for the favourable outcome."""
        return self.outcome.codes

    @property
    def rows(self) -> Codes:
        assert self.source_rows is not None
        return self.source_rows

    @property
    def person_weight(self) -> Floats:
        """The mass of one of each row's people."""
        return np.ones(len(self)) if self.design is None else self.design.weight

    @property
    def is_weighted(self) -> bool:
        return self.design is not None and self.design.weight_column is not None

    def profiles(self) -> tuple[Codes, Codes]:
        """Number the distinct combinations of features. Gives each row's number, and one row for each."""
        return joint_codes([distinct_codes(column) for column in self.features.values()], len(self))

    def each_person(self) -> Codes:
        """Each person's row, sorted by its values so that the source's order cannot matter."""
        refuse_past(MAX_PEOPLE, self.rows_used, "people taken one by one", "Give a sample of them.")
        kind, _ = joint_codes([distinct_codes(column) for column in self.columns.values()], len(self))
        order = np.argsort(kind, kind="stable")
        return np.repeat(order, self.weights[order])

    def one_of(self, rows: Codes) -> Self:
        """One person of each of these rows."""
        return replace(self.take(rows), weights=np.ones(len(rows), dtype=np.int64))


@dataclass(frozen=True, eq=False)
class Encoding:
    """``graph`` declares how every column was read. Each of ``features`` has no rows, and ends in ``UNSEEN``.

    The examples are the user's own values: one for each level, group and side of the outcome.
    """

    graph: FairnessGraph
    features: Mapping[str, Column]
    groups: Sides
    outcomes: Sides
    level_examples: Mapping[str, "pd.Series[Any]"]
    group_examples: pd.DataFrame
    outcome_examples: "pd.Series[Any]"

    @classmethod
    def learn(cls, graph: FairnessGraph, X: Any, y: Any, counts: Any) -> tuple["Encoding", FramedDataset]:
        if not isinstance(graph, FairnessGraph):
            raise GraphError(f"A fair model needs a FairnessGraph; got a {type(graph).__name__}.")
        if not graph.features:
            raise GraphError(
                "The graph names no feature to decide by, and columns that it does not name take no part. "
                "List them as explainable= or unexplainable=."
            )
        frame = _typed_frame(X, graph)
        labelled, counts = _labelled_frame(frame, graph, y, counts)
        graph = _with_fixed_bins(graph, labelled, counts)
        sample = replace(sample_of(X), data=labelled)
        dataset, coded = with_codes_as_categories(encode(sample, graph, counts, keep_rows=True))
        group, outcome = dataset.binary("A fair model")
        assert dataset.groups and dataset.outcomes
        if outcome.codes.min() == outcome.codes.max():
            raise DataError(
                f"Column {outcome.name!r} holds one outcome only, so there is nothing to learn. "
                "Give rows with both favourable and unfavourable outcomes."
            )
        features = {name: _with_unseen(column) for name, column in dataset.features.items()}
        parts = {part.name: getattr(dataset, part.name) for part in fields(dataset)}
        parts.update(features=features, notes=_notes(dataset, coded), files=source_paths(X), pooled={})
        people = FramedDataset(**parts, frame=frame)
        encoding = cls(
            _with_readings(dataset),
            {name: column.take([]) for name, column in features.items()},
            dataset.groups,
            dataset.outcomes,
            {
                name: _cells(labelled, name).iloc[people.rows[strata_of([column], len(people))[1]]]
                for name, column in features.items()
                if isinstance(column, Categorical)
            },
            _commonest(labelled, graph.sensitive_columns, people, group.codes),
            _commonest(labelled, [graph.outcome], people, outcome.codes).iloc[:, 0],
        )
        return encoding, people

    def read(self, X: Any, *, with_group: bool = True) -> FramedDataset:
        """Every row of ``X``, in order. A row's reading does not depend on the others."""
        frame = _typed_frame(X, self.graph, self._calendars)
        names = [*self.features, *(self.graph.sensitive_columns if with_group else ())]
        columns, unknown = self._columns(frame, names), np.full(len(frame), UNKNOWN)
        sensitive = [columns[name] for name in names[len(self.features) :]]
        group = _side_codes(sensitive, self.groups, self.graph.protected) if with_group else unknown
        return FramedDataset(
            self.graph,
            Categorical(self.graph.sensitive, group, _side_labels(self.groups), sided=True),
            Categorical(self.graph.outcome, unknown, _side_labels(self.outcomes)[::-1], sided=True),
            {name: _recoded(columns[name], known) for name, known in self.features.items()},
            np.ones(len(frame), dtype=np.int64),
            self.groups,
            self.outcomes,
            source_rows=np.arange(len(frame)),
            files=source_paths(X),
            frame=frame,
        )

    def read_labelled(self, X: Any, y: Any, counts: Any) -> FramedDataset:
        """The rows whose group and outcome are known, with any sampling that ``X`` declares."""
        people, name = self.read(X), self.graph.outcome
        labelled, counts = _labelled_frame(people.frame, self.graph, y, counts)
        side = _side_codes([self._columns(labelled, [name])[name]], self.outcomes, self.graph.favorable)
        rows = read_rows(replace(sample_of(X), data=labelled), [name], counts, keep_rows=True)
        known = (side != UNKNOWN) & (people.group != UNKNOWN) & (rows.weights > 0)
        if not known.any():
            outcomes, groups = (listing(sides.named + sides.other) for sides in (self.outcomes, self.groups))
            raise DataError(
                f"No row has both an outcome among {outcomes} and a group among {groups}. "
                "Use the training data's labels."
            )
        lacking = np.bincount(people.group, rows.weights * (side == UNKNOWN), UNKNOWN).astype(int).tolist()
        return replace(
            people,
            outcome=replace(people.outcome, codes=1 - side),
            weights=rows.weights,
            design=rows.design,
            dropped=(("the group or the outcome is unknown", int(rows.weights[~known].sum())),),
            unrecorded={self.groups.named[0]: lacking[0], self.groups.other[0]: lacking[1]},
        ).take(known)

    def as_group(self, people: FramedDataset, group: int) -> FramedDataset:
        """The same people, as if all were of one group."""
        frame = people.frame.copy(deep=False)
        for name, cells in self.group_examples.items():
            frame[name] = cells.iloc[group]
        return replace(
            people, sensitive=replace(people.sensitive, codes=np.full(len(people), group)), frame=frame
        )

    @property
    def _calendars(self) -> dict[str, Calendar]:
        return {name: column.calendar for name, column in self.features.items() if column.calendar}

    def _columns(self, frame: pd.DataFrame, names: Sequence[str]) -> dict[str, Column]:
        raw = read_rows(frame, names, None, keep_rows=True).columns
        return {name: _interpreted(name, raw[name], self.graph, self._calendars.get(name)) for name in names}


def _typed_frame(data: Any, graph: FairnessGraph, dated: Collection[str] = ()) -> pd.DataFrame:
    """Any source as a frame. A file's continuous features become numbers, as in a frame they would be.

    Dates stay as written, and the columns known to be ``dated`` are not read.
    """
    table = read_table(data, graph.columns)
    if table.typed:
        return table.frame
    frame, rows = table.frame, read_rows(table, graph.features, None, keep_rows=True)
    for name, raw in rows.columns.items():
        column = interpret(name, raw, rows.weights, graph) if name not in (*graph.bins, *dated) else None
        if isinstance(column, Continuous) and column.calendar is None:
            for place in find_column(name, list(frame.columns)):
                cells = frame.iloc[:, place].to_numpy(dtype=object)
                frame.isetitem(place, np.where(column.markers, cells, column.values))
    return frame.infer_objects()


def _labelled_frame(
    frame: pd.DataFrame, graph: FairnessGraph, y: Any, counts: Any
) -> tuple[pd.DataFrame, str | None]:
    """The frame with ``y`` as its outcome, and the name of its counts. Rows are matched by position."""
    added = {} if y is None else {graph.outcome: one_for_each_row(y, "y", frame)}
    if counts is not None and not isinstance(counts, str):
        added[_COUNTS], counts = one_for_each_row(counts, "counts", frame), _COUNTS
    return frame.drop(columns=list(added), errors="ignore").assign(**added) if added else frame, counts


def one_for_each_row(values: Any, name: str, frame: pd.DataFrame) -> Any:
    refuse_reordered(frame, **{name: values})
    rows = len(frame)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, list | tuple):
        values = pd.Series(values)
    column = values.array if isinstance(values, pd.Series | pd.Index) else np.asarray(values)
    if column.shape not in ((rows,), (rows, 1)):
        raise DataError(
            f"{name} must hold one value for each of X's {rows:,} rows; its shape is {column.shape}."
        )
    return column if column.ndim == 1 else np.asarray(column)[:, 0]


def _side_labels(sides: Sides) -> tuple[str, ...]:
    return ", ".join(sides.named), ", ".join(sides.other)


def _interpreted(name: str, raw: RawColumn, graph: FairnessGraph, calendar: Calendar | None) -> Column:
    if name in graph.categorical or calendar:
        return interpret(name, raw, np.ones(len(raw.codes), dtype=np.int64), graph, calendar)
    # A leading row that holds a number keeps a batch with none, such as one blank, from being refused.
    padded = RawColumn(np.append(0, raw.codes + 1), raw.values.astype(_holding_zero(raw)).insert(0, 0))
    return interpret(name, padded, np.ones(len(padded.codes), dtype=np.int64), graph).take(slice(1, None))


def _holding_zero(raw: RawColumn) -> Any:
    return raw.values.dtype if raw.values.dtype.kind in "iuf" else object


def _with_fixed_bins(graph: FairnessGraph, frame: pd.DataFrame, counts: str | None) -> FairnessGraph:
    """Quantile bins as cut points, so that new rows fall into the training data's bins."""
    names = [name for name, bins in graph.bins.items() if isinstance(bins, int)]
    if not names:
        return graph
    rows = read_rows(frame, names, counts, keep_rows=True)
    unbinned = graph.replace(bins={}, continuous=names)
    fixed: dict[str, Any] = graph.bins
    for name in names:
        column = interpret(name, rows.columns[name], rows.weights, unbinned)
        assert isinstance(column, Continuous)
        fixed[name] = quantile_cuts(column.values, rows.weights, fixed[name])
    return graph.replace(bins=fixed)


def _with_readings(dataset: Dataset) -> FairnessGraph:
    graph = dataset.graph
    numbers = [name for name, column in dataset.features.items() if isinstance(column, Continuous)]
    categories = [name for name in graph.columns if name not in numbers and name not in graph.bins]
    return graph.replace(continuous=numbers, categorical=categories)


def _with_unseen(column: Column) -> Column:
    if isinstance(column, Categorical):
        return replace(
            column, levels=(*column.levels, UNSEEN), unknown_labels=(*column.unknown_labels, UNSEEN)
        )
    return replace(column, marker_labels=(*column.marker_labels, UNSEEN))


def _places(labels: Sequence[str], known: Sequence[str]) -> Codes:
    """Where each label stands among the known ones; last, when it is not there."""
    place = {folded(label): index for index, label in enumerate(known)}
    blank = place.get(MISSING, len(known) - 1)
    place = dict.fromkeys(MISSING_AMONG_NUMBERS, blank) | place
    keys = [label.casefold() for label in labels]
    # Training may have read $10 or 10% as a number.
    strange = {index: key for index, key in enumerate(keys) if key not in place}
    for index, number in shown_numbers(strange, commas_group=True).items():
        keys[index] = folded(number)
    return np.array([place.get(key, len(known) - 1) for key in keys], dtype=np.intp)


def _recoded(column: Column, known: Column) -> Column:
    if isinstance(column, Categorical) and isinstance(known, Categorical):
        return replace(known, codes=_places(column.levels, known.levels)[column.codes])
    assert isinstance(column, Continuous) and isinstance(known, Continuous)
    markers = np.append(0, _places(column.marker_labels, known.marker_labels) + 1)
    return replace(known, values=column.values, markers=markers[column.markers])


def _side_codes(columns: Sequence[Column], sides: Sides, named: Sequence[Any]) -> Codes:
    """0 for the ``named`` side and 1 for the other. A new label that was not listed is put on neither."""
    first = tuple(text for text in sides.absent if folded(text) in map(folded, named))
    second = tuple(text for text in sides.absent if text not in first)
    sides = replace(sides, named=sides.named + first, other=sides.other + second)
    parts = [column for column in columns if isinstance(column, Categorical)]
    cell, example = strata_of(parts, len(parts[0].codes))
    cells = [[part.levels[part.codes[row]] for part in parts] for row in example]
    labels = [MISSING if MISSING in values else INTERSECTION.join(values) for values in cells]
    known = (*sides.named, *sides.other, *sides.neither, MISSING, UNSEEN)
    places = _places(labels, known)
    if unseen := [label for label, place in zip(labels, places, strict=True) if known[place] == UNSEEN]:
        warnings.warn(
            f"Column {INTERSECTION.join(part.name for part in parts)!r} holds {listing(unseen)}, which the "
            f"training data did not, so it counts as missing. They held {listing(known[:-2])}.",
            stacklevel=2,
        )
    return np.searchsorted(np.cumsum([len(sides.named), len(sides.other)]), places, side="right")[cell]


def _cells(frame: pd.DataFrame, name: str) -> "pd.Series[Any]":
    return frame.iloc[:, find_column(name, list(frame.columns))[0]]


def _commonest(frame: pd.DataFrame, names: Sequence[str], people: FramedDataset, side: Codes) -> pd.DataFrame:
    """The commonest values of these columns on side 0, then on side 1."""
    cells = pd.concat([_cells(frame, name) for name in names], axis=1)
    kind = (
        cells.groupby(list(cells), sort=False, observed=True, dropna=False).ngroup().to_numpy()[people.rows]
    )
    example = np.empty(kind.max() + 1, dtype=np.intp)
    example[kind] = people.rows
    totals = [np.bincount(kind, people.weights * (side == wanted)) for wanted in (0, 1)]
    tied = [example[total == total.max()] for total in totals]
    chosen = [min(rows, key=lambda row: str(cells.iloc[int(row)].tolist())) for rows in tied]
    return cells.iloc[chosen].reset_index(drop=True)


def _notes(dataset: Dataset, coded: Sequence[str]) -> tuple[str, ...]:
    assert dataset.outcomes
    notes = [f"{count:,} rows were left out because {reason}." for reason, count in dataset.dropped]
    notes += dataset.notes
    if coded:
        notes.append(f"Near numbers in {listing(coded)} are not alike, so each number is a category.")
    if dataset.unused_columns:
        notes.append(f"The graph does not name {listing(dataset.unused_columns)}, so they take no part.")
    for side in (dataset.outcomes.named, dataset.outcomes.other):
        if len(side) > 1:
            notes.append(f"The outcomes {listing(side)} are pooled, and the commonest stands for them all.")
    return tuple(notes)
