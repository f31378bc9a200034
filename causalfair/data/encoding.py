"""The encoding that training data got, kept so that new rows can be read in the same way."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.alignment import refuse_reordered
from causalfair.data.bins import quantile_cuts
from causalfair.data.codes import with_codes_as_categories
from causalfair.data.columns import MISSING, Categorical, Codes, Column, Continuous, Floats
from causalfair.data.content import source_paths
from causalfair.data.dataset import Dataset, encode, with_sides
from causalfair.data.dates import Calendar
from causalfair.data.framed import FramedDataset as FramedDataset
from causalfair.data.interpretation import MISSING_AMONG_NUMBERS, interpret
from causalfair.data.labels import folded
from causalfair.data.numerals import shown_numbers
from causalfair.data.raw import Measurements, Raw, RawColumn
from causalfair.data.sample import Sample
from causalfair.data.sides import Sides
from causalfair.data.sources import find_column, read_rows, read_table, sample_of
from causalfair.data.table import intersection, strata_of
from causalfair.errors import DataError, GraphError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import refuse_past

UNSEEN = "(unseen)"  # The last level or marker of every feature.
UNKNOWN = 2  # The code of a new row's group or outcome when it is missing, or on neither side.
MAX_MEMBERS = 200
_COUNTS, _WEIGHTS = "causalfair_counts", "sample_weight"
_HALVES = Sides(("above the mean",), ("below the mean",), ())


@dataclass(frozen=True, eq=False)
class Encoding:
    """``graph`` declares how every column was read. Each of ``features`` has no rows, and ends in ``UNSEEN``.

    The examples are the user's own values: one for each level, side, side of the outcome and value of S.
    ``commonest`` is the value of S that stands for each side.
    """

    graph: FairnessGraph
    features: Mapping[str, Column]
    groups: Sides
    outcomes: Sides
    level_examples: Mapping[str, "pd.Series[Any]"]
    group_examples: pd.DataFrame
    outcome_examples: "pd.Series[Any]"
    member_examples: pd.DataFrame | None = None
    commonest: tuple[int, int] = (0, 1)
    every_group: bool = False

    @classmethod
    def learn(
        cls,
        graph: FairnessGraph,
        X: Any,
        y: Any,
        counts: Any,
        sample_weight: Any = None,
        *,
        numeric: bool = False,
    ) -> tuple["Encoding", FramedDataset]:
        if not isinstance(graph, FairnessGraph):
            raise GraphError(f"A fair model needs a FairnessGraph; got a {type(graph).__name__}.")
        if not graph.features:
            raise GraphError(
                "The graph names no feature to decide by, and columns that it does not name take no part. "
                "List them as explainable= or unexplainable=."
            )
        graph, every_group = _with_numeric_outcome(graph) if numeric else graph, not graph.protected
        frame = typed_frame(X, graph)
        sample, counts = labelled_sample(X, frame, graph, y, counts, sample_weight)
        labelled = sample.data
        graph = _with_fixed_bins(graph, labelled, counts)
        dataset, coded = with_codes_as_categories(encode(sample, graph, counts, keep_rows=True))
        dataset = _with_largest_apart(dataset) if every_group else dataset
        amount = dataset.outcome.values if numeric and isinstance(dataset.outcome, Continuous) else None
        if amount is not None:
            dataset = replace(dataset, outcome=_halves(graph, amount, dataset.mass), outcomes=_HALVES)
        group, outcome = dataset.binary("A fair model")
        assert dataset.groups and dataset.outcomes
        if outcome.codes.min() == outcome.codes.max():
            raise DataError(
                f"Column {outcome.name!r} holds one outcome only, so there is nothing to learn from one "
                "class. Give rows with both favourable and unfavourable outcomes."
            )
        features = {name: _with_unseen(column) for name, column in dataset.features.items()}
        parts = {part.name: getattr(dataset, part.name) for part in fields(dataset)}
        pooled = _members(dataset.pooled.get(group.name, group), dataset.groups)
        parts.update(features=features, notes=_notes(dataset, coded), files=source_paths(X), pooled=pooled)
        people = FramedDataset(**parts, frame=frame, every_group=every_group, amount=amount)
        refuse_past(
            MAX_MEMBERS, len(people.members), "groups", "Pool the rarer ones in the data, or bin them."
        )
        sizes = np.bincount(people.member, people.weights, len(people.members))
        first, second = (int((sizes * (people.member_sides == side)).argmax()) for side in (0, 1))
        examples = _commonest(labelled, graph.sensitive_columns, people, people.member, len(sizes))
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
            examples.iloc[[first, second]].reset_index(drop=True),
            _commonest(labelled, [graph.outcome], people, outcome.codes, 2 * (not numeric)).iloc[:, 0],
            examples,
            (first, second),
            every_group,
        )
        return encoding, people

    def read(self, X: Any, *, with_group: bool = True) -> FramedDataset:
        """Every row of ``X``, in order. A row's reading does not depend on the others."""
        frame = typed_frame(X, self.graph, self._calendars)
        names = [*self.features, *(self.graph.sensitive_columns if with_group else ())]
        columns, unknown = self._columns(frame, names), np.full(len(frame), UNKNOWN)
        sensitive = [columns[name] for name in names[len(self.features) :]]
        joint = intersection(sensitive) if with_group else None
        assert not isinstance(joint, Continuous)
        group = unknown if joint is None else _side_codes(joint, self.groups, self.graph.protected)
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
            pooled={} if joint is None else _members(joint, self.groups),
            frame=frame,
            every_group=self.every_group,
        )

    def read_labelled(self, X: Any, y: Any, counts: Any, sample_weight: Any = None) -> FramedDataset:
        """The rows whose group and outcome are known, with any sampling that ``X`` declares."""
        people, name = self.read(X), self.graph.outcome
        sample, counts = labelled_sample(X, people.frame, self.graph, y, counts, sample_weight)
        outcome = self._columns(sample.data, [name])[name]
        if isinstance(outcome, Continuous):
            people, side = replace(people, amount=outcome.values), UNKNOWN * outcome.missing()
        else:
            side = _side_codes(outcome, self.outcomes, self.graph.favorable).astype(int)
        rows = read_rows(sample, [name], counts, keep_rows=True)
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

    def as_group(self, people: FramedDataset, side: int) -> FramedDataset:
        """The same people, as if all had the commonest value of one side."""
        return self._moved(people, self.group_examples.iloc[[side]], side, self.commonest[side])

    def as_member(self, people: FramedDataset, member: int) -> FramedDataset:
        """The same people, as if all had one value of S."""
        side = int(people.member_sides[member])
        if self.member_examples is None:  # A model of format 1 knows the sides alone.
            return self.as_group(people, side)
        return self._moved(people, self.member_examples.iloc[[member]], side, member)

    def _moved(self, people: FramedDataset, example: pd.DataFrame, side: int, member: int) -> FramedDataset:
        frame = people.frame.copy(deep=False)
        for name, cells in example.items():
            frame[name] = cells.array.take(np.zeros(len(frame), dtype=np.intp))
        sensitive = replace(people.sensitive, codes=np.full(len(people), side))
        pooled = {
            name: replace(own, codes=np.full(len(people), member)) for name, own in people.pooled.items()
        }
        return replace(people, sensitive=sensitive, pooled=pooled, frame=frame)

    @property
    def _calendars(self) -> dict[str, Calendar]:
        return {name: column.calendar for name, column in self.features.items() if column.calendar}

    def _columns(self, frame: pd.DataFrame, names: Sequence[str]) -> dict[str, Column]:
        raw = read_rows(frame, names, None, keep_rows=True).columns
        return {name: _interpreted(name, raw[name], self.graph, self._calendars.get(name)) for name in names}


def typed_frame(
    data: Any, graph: FairnessGraph, dated: Collection[str] = (), wanted: Sequence[str] = ()
) -> pd.DataFrame:
    """Any source as a frame. A file's continuous features become numbers, as in a frame they would be.

    Dates stay as written, and the columns known to be ``dated`` are not read.
    """
    table = read_table(data, wanted or graph.columns)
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


def labelled_sample(
    X: Any, frame: pd.DataFrame, graph: FairnessGraph, y: Any, counts: Any, sample_weight: Any
) -> tuple[Sample, str | None]:
    """X's frame with ``y`` as its outcome, and the name of its counts. Rows are matched by position."""
    sample, added = sample_of(X), {} if y is None else {graph.outcome: one_for_each_row(y, "y", frame)}
    if counts is not None and not isinstance(counts, str):
        added[_COUNTS], counts = one_for_each_row(counts, "counts", frame), _COUNTS
    if sample_weight is not None:
        if sample.weights:
            raise DataError("The Sample has weights already. Give them, or sample_weight, but not both.")
        added[_WEIGHTS] = one_for_each_row(sample_weight, _WEIGHTS, frame)
        if not np.any(added[_WEIGHTS] != 0):
            raise DataError("Every sample_weight is zero. Give some row a positive weight.")
        sample = replace(sample, weights=_WEIGHTS)
    labelled = frame.drop(columns=list(added), errors="ignore").assign(**added) if added else frame
    return replace(sample, data=labelled), counts


def _with_numeric_outcome(graph: FairnessGraph) -> FairnessGraph:
    if graph.favorable or graph.outcome in (*graph.bins, *graph.categorical):
        raise GraphError(
            f"A regressor predicts {graph.outcome!r} as a number, but the graph reads it as classes. Use a "
            "classifier, or leave out the outcome's favorable=, bins= and categorical=."
        )
    return graph.replace(continuous=[*graph.continuous, graph.outcome])


def _halves(graph: FairnessGraph, amount: Floats, mass: Floats) -> Categorical:
    above = (amount > np.average(amount, weights=mass)).astype(np.intp)
    return Categorical(graph.outcome, above, _side_labels(_HALVES)[::-1], sided=True)


def _with_largest_apart(dataset: Dataset) -> Dataset:
    (column,) = dataset.categorical([dataset.sensitive.name])
    largest = column.levels[np.bincount(column.codes, dataset.weights).argmax()]
    rest = [level for level in column.levels if level != largest]
    return with_sides(dataset, dataset.graph.replace(protected=rest, unprotected=[largest]))


def _members(column: Categorical, sides: Sides) -> dict[str, Categorical]:
    """S by its own values, where they are more than the two sides."""
    known = (*sides.named, *sides.other, UNSEEN)
    if len(known) == 3:
        return {}
    return {column.name: Categorical(column.name, _places(column.levels, known)[column.codes], known)}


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


def _interpreted(name: str, raw: Raw, graph: FairnessGraph, calendar: Calendar | None) -> Column:
    if name in graph.categorical or calendar or isinstance(raw, Measurements):
        return interpret(name, raw, np.ones(len(raw.codes), dtype=np.int64), graph, calendar, new_rows=True)
    # A leading row that holds a number keeps a batch with none, such as one blank, from being refused.
    padded = RawColumn(np.append(0, raw.codes + 1), raw.values.astype(_holding_zero(raw)).insert(0, 0))
    return interpret(name, padded, np.ones(len(padded.codes), dtype=np.int64), graph, new_rows=True).take(
        slice(1, None)
    )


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
    numbers += [graph.outcome] * (graph.outcome in graph.continuous)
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


def _side_codes(column: Categorical, sides: Sides, named: Sequence[Any]) -> Codes:
    """0 for the ``named`` side and 1 for the other. A new label that was not listed is put on neither."""
    first = tuple(text for text in sides.absent if folded(text) in map(folded, named))
    second = tuple(text for text in sides.absent if text not in first)
    sides = replace(sides, named=sides.named + first, other=sides.other + second)
    known = (*sides.named, *sides.other, *sides.neither, MISSING, UNSEEN)
    places = _places(column.levels, known)
    if unseen := [
        label for label, place in zip(column.levels, places, strict=True) if known[place] == UNSEEN
    ]:
        warnings.warn(
            f"Column {column.name!r} holds {listing(unseen)}, which the training data did not, so it counts "
            f"as missing. They held {listing(known[:-2])}.",
            stacklevel=2,
        )
    ends = np.cumsum([len(sides.named), len(sides.other)])
    return np.searchsorted(ends, places, side="right")[column.codes]


def _cells(frame: pd.DataFrame, name: str) -> "pd.Series[Any]":
    return frame.iloc[:, find_column(name, list(frame.columns))[0]]


def _commonest(
    frame: pd.DataFrame, names: Sequence[str], people: FramedDataset, codes: Codes, count: int
) -> pd.DataFrame:
    """The commonest values of these columns among the people of each code."""
    cells = pd.concat([_cells(frame, name) for name in names], axis=1)
    kind = (
        cells.groupby(list(cells), sort=False, observed=True, dropna=False).ngroup().to_numpy()[people.rows]
    )
    example = np.zeros(kind.max() + 1, dtype=np.intp)
    example[kind] = people.rows
    totals = [np.bincount(kind, people.weights * (codes == wanted)) for wanted in range(count)]
    tied = [example[total == total.max()] for total in totals]
    chosen = [min(rows, key=lambda row: str(cells.iloc[int(row)].tolist())) for rows in tied]
    return cells.iloc[chosen].reset_index(drop=True)


def _notes(dataset: Dataset, coded: Sequence[str]) -> tuple[str, ...]:
    assert dataset.outcomes
    notes = [f"{count:,} rows were left out because {reason}." for reason, count in dataset.dropped]
    notes += dataset.notes
    if coded:
        notes.append(f"Near numbers in {listing(coded)} are not alike, so each number is a category.")
    if unused := listing(dataset.unused_columns, 100):
        notes.append(f"The graph does not name {unused}, so they are unused and take no part.")
    for side in (dataset.outcomes.named, dataset.outcomes.other):
        if len(side) > 1:
            notes.append(f"The outcomes {listing(side)} are pooled, and the commonest stands for them all.")
    return tuple(notes)
