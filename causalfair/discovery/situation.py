"""Situation testing: was a refused person treated worse than like people of the other group?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalfair.arguments import check_count
from causalfair.data.columns import Codes, Floats, any_unknown, distinct_codes, joint_codes
from causalfair.discovery.codes import code_names, with_codes
from causalfair.discovery.comparison import Comparison, compare
from causalfair.discovery.disclosure import without_figures
from causalfair.discovery.distance import axes_of
from causalfair.discovery.doubts import Recording, inverse_chances
from causalfair.discovery.measures import count_columns, intervals, measure
from causalfair.discovery.neighbours import Space
from causalfair.discovery.records import (
    PROTECTED_DENIED,
    PROTECTED_GRANTED,
    Edited,
    Records,
    cells_of,
)
from causalfair.discovery.reporting import counted, left_out_notes, plain_records
from causalfair.display.privacy import MIN_CELL, too_few
from causalfair.errors import CausalFairError, DataError, GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import refuse_past
from causalfair.prejudice.evidence import GAP_TOLERANCE, Options
from causalfair.prejudice.results.omissions import Omissions, WithOmissions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NEIGHBOURS = 16
_NOWHERE = -1
MAX_COMPARISONS = 5_000_000_000_000
MAX_NEIGHBOURS = 2_000_000_000


@dataclass(frozen=True)
class Settings:
    k: int
    min_difference: float
    max_distance: float | None
    significance: float
    min_cell: int = MIN_CELL

    def __post_init__(self) -> None:
        check_count("k", self.k, 1)
        if not (isinstance(self.min_difference, Real) and 0 <= float(self.min_difference) <= 1):
            raise CausalFairError(
                f"min_difference lies from 0 to 1, such as 0.1; got {self.min_difference!r}."
            )
        if not (isinstance(self.reach, Real) and float(self.reach) >= 0):
            raise CausalFairError(f"max_distance must be a number from 0 up; got {self.max_distance!r}.")

    @property
    def reach(self) -> float:
        return np.inf if self.max_distance is None else self.max_distance


@dataclass(frozen=True, eq=False, repr=False)
class SituationTest(WithOmissions):
    """The findings for each protected person who was refused.

    People with equal explainable features share one test: row ``_refused[i]`` has test ``_test_of[i]``.
    A row with an unknown feature has the point and the test ``_NOWHERE``, which has no neighbours.
    """

    settings: Settings
    _records: Records
    _space: Space
    _point_of: Codes
    _refused: Codes
    _test_of: Codes
    _comparison: Comparison
    omissions: Omissions

    @property
    def protected(self) -> str:
        sensitive, _ = self._records.dataset.binary("Situation testing")
        return f"{sensitive.name} = {sensitive.levels[0]}"

    @property
    def people_refused(self) -> int:
        return int(self._people.sum())

    @property
    def people_flagged(self) -> int:
        return int(self._people[self._flagged].sum())

    @property
    def people_not_comparable(self) -> int:
        return int(self._people[~self._comparison.comparable[self._test_of]].sum())

    @property
    def _people(self) -> Codes:
        return self._records.dataset.weights[self._refused]

    @property
    def _flagged(self) -> NDArray[np.bool_]:
        large = measure("difference", self._comparison.tables) >= self.settings.min_difference - 1e-12
        return (large & (self._comparison.p_adjusted <= self.settings.significance))[self._test_of]

    def to_frame(self) -> pd.DataFrame:
        """One row for each refused protected record. ``row`` is its position in the source."""
        comparison = self._comparison
        low, high = intervals(comparison.tables)["difference"]
        tests = {
            **count_columns(comparison.tables),
            "difference": measure("difference", comparison.tables),
            "difference_low": low,
            "difference_high": high,
            "expected_difference": comparison.expected_difference,
            "protected_distance": comparison.distances[:, 0],
            "unprotected_distance": comparison.distances[:, 1],
            "comparable": comparison.comparable,
            "p_value": comparison.p_value,
            "p_adjusted": comparison.p_adjusted,
        }
        return pd.DataFrame(
            {
                "row": self._records.positions[self._refused],
                "people": self._people,
                **{name: values[self._test_of] for name, values in tests.items()},
                "flagged": self._flagged,
            }
        )

    def shown_frame(self) -> pd.DataFrame:
        """``to_frame`` without the figures of neighbourhoods of fewer than ``min_cell`` people."""
        frame = self.to_frame()
        hidden = too_few(frame[["protected", "unprotected"]], self.settings.min_cell).any(axis=1)
        return without_figures(frame, np.asarray(hidden), ["row", "people", "protected", "unprotected"])

    def comparables(self, row: int) -> pd.DataFrame:
        """The cases that the record at this position of the source was compared with, nearest first."""
        records, dataset = self._records, self._records.dataset
        check_count("row", row, 0)
        found = self._refused[records.positions[self._refused] == row]
        if not len(found):
            raise DataError(
                f"Row {row} is not a protected person who was refused. Choose from to_frame()['row']."
            )
        if self._point_of[found[0]] == _NOWHERE:
            raise DataError(f"Row {row} has an unknown feature, so it was compared with nobody. Fill it in.")
        cells = cells_of(dataset)
        distances = np.full((2, self._point_of.max() + 2), np.nan)
        for group in (0, 1):
            for _, pairs in self._space.nearest(self._point_of[found], group):
                distances[group, pairs.points] = pairs.distances
        distance = distances[cells // 2, self._point_of]
        people = dataset.weights - (np.arange(len(cells)) == found[0])
        rows = np.flatnonzero(~np.isnan(distance) & (people > 0))
        rows = rows[np.lexsort((distance[rows], cells[rows] // 2))]
        evidence = pd.DataFrame(
            {
                "row": records.positions[rows],
                "people": people[rows],
                "protected": cells[rows] // 2 == 0,
                "denied": cells[rows] % 2 == 0,
                "distance": distance[rows],
            }
        )
        graph = dataset.graph
        values = records.shown(rows, [*graph.sensitive_columns, graph.outcome, *graph.explainable])
        return evidence.join(values.rename(columns={name: f"{name} (source)" for name in evidence}))

    def relabel(self) -> Edited:
        """New ``data`` in which each flagged record has a favourable outcome, and the list of ``changes``."""
        rows = self._refused[self._flagged]
        return self._records.edit(rows, self._people[self._flagged], np.full(len(rows), PROTECTED_GRANTED))

    def to_dict(self, *, people: bool = False) -> dict[str, Any]:
        """The settings and the totals; ``people`` adds the list of flagged records."""
        settings, dataset = self.settings, self._records.dataset
        return {
            "protected": self.protected,
            "features": list(dataset.graph.explainable),
            "k": int(settings.k),
            "min_difference": float(settings.min_difference),
            "max_distance": float(settings.reach) if np.isfinite(settings.reach) else None,
            "significance": float(settings.significance),
            "rows_used": dataset.rows_used,
            "rows_dropped": dataset.rows_dropped,
            "people_refused": self.people_refused,
            "people_flagged": self.people_flagged,
            "people_not_comparable": self.people_not_comparable,
            **self.omissions.to_dict(),
            "flagged": plain_records(self._strongest_first()) if people else None,
        }

    def plot(self) -> "Figure":
        """How the difference is spread over the refused people, and who is flagged."""
        from causalfair.discovery.plots import plot_situations

        return plot_situations(self)

    def _strongest_first(self) -> pd.DataFrame:
        frame = self.shown_frame()
        return frame[frame["flagged"]].sort_values("difference_low", ascending=False, kind="stable")

    def __str__(self) -> str:
        dataset = self._records.dataset
        lines = [
            f"Situation testing flags {self.people_flagged:,} of the "
            f"{counted(self.people_refused, 'refused person', 'refused people')} with {self.protected}, at a "
            f"false discovery rate of {self.settings.significance * 100:g}%.",
            f"Each is compared with the {self.settings.k:,} nearest of either group, ties included, on "
            f"{', '.join(dataset.graph.explainable)}.",
        ]
        if self.people_flagged:
            lines.append("For the list of people, call to_frame(), or give the command --csv FILE.")
        if unknown := int(self._people[self._test_of == _NOWHERE].sum()):
            lines.append(f"{unknown:,} could not be tested: one of their features is unknown.")
        withheld = int(self._people[self._comparison.withheld[self._test_of]].sum())
        if unlike := self.people_not_comparable - withheld - unknown:
            lines.append(f"{unlike:,} could not be tested: their two neighbourhoods are unlike.")
        if withheld:
            lines.append(
                f"{withheld:,} could not be tested: their neighbours' rates differ, but decisions follow a "
                "pattern in the features that is too fine to allow for. Give the score that decisions use "
                "as an explainable feature."
            )
        lines.append(
            "A person without a flag is not shown to have been treated fairly: "
            "few neighbours reveal only large differences."
        )
        if self.settings.k > NEIGHBOURS:
            lines.append(f"More than {NEIGHBOURS} neighbours are less alike, so check a flag's comparables.")
        return "\n".join([*lines, *left_out_notes(dataset.dropped), *self.omissions.lines()])

    __repr__ = __str__


def situation_test(
    data: Any,
    graph: FairnessGraph,
    *,
    k: int = NEIGHBOURS,
    min_difference: float = GAP_TOLERANCE,
    max_distance: float | None = None,
    ordinal: Mapping[str, Sequence[Any]] | None = None,
    significance: float = 0.05,
    counts: str | None = None,
    seed: int = 0,
    min_cell: int = MIN_CELL,
) -> SituationTest:
    """Compare the denial rates of each refused protected person's nearest neighbours in the two groups.

    Args:
        k: The neighbours taken from each group. Those who tie with the last are taken too.
        min_difference: The least difference in denial rates that is flagged.
        max_distance: Leaves out neighbours who are further away.
        ordinal: For an explainable feature of ordered words, its values from lowest to highest.
        significance: The false discovery rate among the flagged people.
        counts: A column of frequencies.
        seed: Unused by the test, which draws nothing.
        min_cell: The fewest neighbours whose rate is plotted or exported.
    """
    settings = Settings(k, min_difference, max_distance, significance, min_cell)
    Options(significance=significance, seed=seed, min_cell=min_cell)
    records = Records.read(data, graph, counts, seed)
    dataset = records.dataset
    dataset.binary("Situation testing")
    if not graph.explainable:
        raise GraphError("Situation testing compares people on the explainable features. Give explainable=.")
    cells = cells_of(dataset)
    known = ~any_unknown(dataset.select(graph.explainable), len(cells))
    complete, point_of = dataset.take(known), np.full(len(cells), _NOWHERE)
    point_of[known], example = joint_codes(
        [distinct_codes(column) for column in complete.select(graph.explainable)], known.sum()
    )
    tallies = np.bincount((4 * point_of + cells)[known], complete.weights, 4 * len(example))
    people = tallies.reshape(-1, 2, 2).astype(float)
    refused, queries = np.flatnonzero(cells == PROTECTED_DENIED), np.flatnonzero(people[:, 0, 0])
    test_of = np.where(known[refused], np.searchsorted(queries, point_of[refused]), _NOWHERE)
    _check_size(people, len(queries), len(graph.explainable), k)

    codes = [name for name in code_names(complete) if name not in (ordinal or ())]
    axes = [axis.take(example) for axis in axes_of(complete, ordinal or {}, codes)]
    space = Space(axes, people.sum(axis=2), k, settings.reach)
    features = [column.take(example) for column in with_codes(complete, codes).select(graph.explainable)]
    weights = inverse_chances(dataset.table().counts[0], people.sum(axis=0))
    recording = Recording.of(dataset, graph.explainable)
    absent = (
        recording.absent_by(point_of, cells // 2, len(people)) if recording else np.zeros((len(people), 2))
    )
    comparison = compare(space, features, people, queries, significance, weights, recording, absent)
    omissions = Omissions.of(dataset, graph.explainable, min_cell)
    return SituationTest(
        settings, records, space, point_of, refused, test_of, comparison.with_untested(), omissions
    )


def _check_size(people: Floats, queries: int, features: int, k: int) -> None:
    protected, unprotected = people.sum(axis=(0, 2)).astype(np.int64)
    if k > min(protected - 1, unprotected):
        raise DataError(
            f"k={k:,} needs that many neighbours in each group, but the data hold {protected:,} protected "
            f"and {unprotected:,} unprotected people whose features are known. Lower k."
        )
    remedy = "Round or bin the numbers, so that more people share their features, or test a sample."
    refuse_past(MAX_COMPARISONS, queries * len(people) * features, "comparisons of a feature", remedy)
    refuse_past(MAX_NEIGHBOURS, 2 * queries * min(k, len(people)), "neighbours in all", "Lower k.")
