"""The result of a situation test, with all its sentences."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.arguments import check_count, check_number
from causalfair.data.columns import Codes, Floats
from causalfair.discovery.features import PROTECTED_GRANTED, cells_of
from causalfair.discovery.neighbours import Space
from causalfair.discovery.plots import plot_situations
from causalfair.discovery.reporting import Discovery, count_columns, counted, plain_records, without_figures
from causalfair.discovery.source import Edited, Source, positions_of
from causalfair.display.document import Chart, Section
from causalfair.display.privacy import MIN_CELL, too_few
from causalfair.errors import DataError
from causalfair.stats.rules import intervals, measure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NEIGHBOURS = 16
NOWHERE = -1  # The point of a row with an unknown feature.


@dataclass(frozen=True)
class Settings:
    k: int
    min_difference: float
    max_distance: float | None
    significance: float
    min_cell: int = MIN_CELL

    def __post_init__(self) -> None:
        check_count("k", self.k, 1)
        check_number("min_difference", self.min_difference, 0, 1)
        check_number("max_distance", self.reach, 0)

    @property
    def reach(self) -> float:
        return np.inf if self.max_distance is None else self.max_distance


@dataclass(frozen=True, eq=False, repr=False)
class SituationTest(Discovery):
    """The findings for each protected person who was refused."""

    settings: Settings
    _source: Source
    _space: Space
    _point_of: Codes  # Each row's point in the space.
    _refused: Codes  # The rows that were tested, in the order of ``_tables`` and ``_tests``.
    _tables: Floats
    _tests: pd.DataFrame
    _people_withheld: int

    @property
    def people_refused(self) -> int:
        return int(self._findings["people"].sum())

    @property
    def people_flagged(self) -> int:
        return int(self._findings["people"][self._findings["flagged"]].sum())

    @property
    def people_not_comparable(self) -> int:
        return int(self._findings["people"][~self._findings["comparable"]].sum())

    @cached_property
    def _findings(self) -> pd.DataFrame:
        """``to_frame`` without the intervals, which are slow."""
        rows, difference = self._refused, measure("difference", self._tables)
        records = {"row": positions_of(self.dataset)[rows], "people": self.dataset.weights[rows]}
        frame = pd.DataFrame({**records, **count_columns(self._tables), "difference": difference})
        large = difference >= self.settings.min_difference - 1e-12
        significant = self._tests["p_adjusted"] <= self.settings.significance
        return frame.join(self._tests).assign(flagged=large & significant)

    def _with_intervals(self, findings: pd.DataFrame) -> pd.DataFrame:
        ends = intervals(self._tables[findings.index], lambda rates, _: rates[1:] - rates[:1])[:, 0]
        before, after = findings.loc[:, :"difference"], findings.loc[:, "expected_difference":]
        return before.assign(difference_low=ends[:, 0], difference_high=ends[:, 1]).join(after)

    def _shown(self, findings: pd.DataFrame) -> pd.DataFrame:
        hidden = too_few(findings[["protected", "unprotected"]], self.settings.min_cell).any(axis=1)
        return without_figures(findings, np.asarray(hidden), ["row", "people", "protected", "unprotected"])

    def to_frame(self) -> pd.DataFrame:
        """Give each refused protected record's test, with nothing withheld.

        Returns
        -------
        pandas.DataFrame
            ``row`` is the record's position in the source.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Male", explainable=["Dept"])
        >>> result = cf.situation_test(cf.berkeley(), graph, counts="Freq")
        >>> result.to_frame().query("flagged")["people"].tolist()
        [313]
        """
        return self._with_intervals(self._findings)

    def shown_frame(self) -> pd.DataFrame:
        """Give ``to_frame`` without the figures of neighbourhoods of fewer than ``min_cell`` people.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Male", explainable=["Dept"])
        >>> result = cf.situation_test(cf.berkeley(), graph, counts="Freq")
        >>> len(result.shown_frame())
        6
        """
        return self._shown(self.to_frame())

    def comparables(self, row: int) -> pd.DataFrame:
        """Give the cases that a record was compared with.

        Parameters
        ----------
        row : int
            The record's position in the source, as in ``to_frame``.

        Returns
        -------
        pandas.DataFrame
            Each group's neighbours, nearest first, with their values as the source holds them.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Male", explainable=["Dept"])
        >>> result = cf.situation_test(cf.berkeley(), graph, counts="Freq")
        >>> row = result.to_frame().query("flagged")["row"].iloc[0]
        >>> set(result.comparables(row)["Dept"])
        {'A'}
        """
        dataset, positions = self.dataset, positions_of(self.dataset)
        check_count("row", row, 0)
        found = self._refused[positions[self._refused] == row]
        if not len(found):
            raise DataError(
                f"Row {row} is not a protected person who was refused, or repeats one who was tested. "
                "Choose from to_frame()['row']."
            )
        if self._point_of[found[0]] == NOWHERE:
            raise DataError(f"Row {row} has an unknown feature, so it was compared with nobody. Fill it in.")
        cells = cells_of(dataset)
        distances = np.full((2, self._point_of.max() + 2), np.nan)
        for group in (0, 1):
            for pairs in self._space.nearest(self._point_of[found], group):
                distances[group, pairs.points] = pairs.distances
        distance = distances[cells // 2, self._point_of]
        people = dataset.weights - (np.arange(len(cells)) == found[0])
        rows = np.flatnonzero(~np.isnan(distance) & (people > 0))
        rows = rows[np.lexsort((distance[rows], cells[rows] // 2))]
        evidence = pd.DataFrame(
            {
                "row": positions[rows],
                "people": people[rows],
                "protected": cells[rows] // 2 == 0,
                "denied": cells[rows] % 2 == 0,
                "distance": distance[rows],
            }
        )
        graph = dataset.graph
        values = self._source.values(
            positions[rows], [*graph.sensitive_columns, graph.outcome, *graph.explainable]
        )
        return evidence.join(values.rename(columns={name: f"{name} (source)" for name in evidence}))

    def relabel(self) -> Edited:
        """Give each flagged record, and any row that repeats it, a favourable outcome.

        Returns
        -------
        Edited
            The new ``data``, with every row and column of the source, and the list of ``changes``.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Male", explainable=["Dept"])
        >>> result = cf.situation_test(cf.berkeley(), graph, counts="Freq")
        >>> result.relabel().changes["new"].tolist()
        ['Admitted']
        """
        flagged = self._findings.loc[self._findings["flagged"], ["row", "people"]]
        positions, people, _ = self._source.with_copies(*flagged.to_numpy().T)
        return self._source.edit(positions, people, np.full(len(positions), PROTECTED_GRANTED))

    def to_dict(self, *, people: bool = False) -> dict[str, Any]:
        """Give the settings and the totals as plain values.

        Parameters
        ----------
        people : bool, default False
            Add the list of flagged records, strongest first.

        Returns
        -------
        dict

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Male", explainable=["Dept"])
        >>> result = cf.situation_test(cf.berkeley(), graph, counts="Freq")
        >>> result.to_dict()["people_flagged"]
        313
        """
        settings, flagged = self.settings, None
        if people:
            listed = self._shown(self._with_intervals(self._findings[self._findings["flagged"]]))
            flagged = plain_records(listed.sort_values("difference_low", ascending=False, kind="stable"))
        return {
            "protected": self.protected,
            "features": list(self.dataset.graph.explainable),
            "k": int(settings.k),
            "min_difference": float(settings.min_difference),
            "max_distance": float(settings.reach) if np.isfinite(settings.reach) else None,
            "significance": float(settings.significance),
            **self._rows_dict(),
            "people_refused": self.people_refused,
            "people_flagged": self.people_flagged,
            "people_not_comparable": self.people_not_comparable,
            "flagged": flagged,
        }

    def _draw(self) -> "Figure":
        title = f"{self.people_flagged:,} flagged, of {self._who}"
        return plot_situations(self._shown(self._findings), title)

    @property
    def _who(self) -> str:
        return f"{counted(self.people_refused, 'refused person', 'refused people')} with {self.protected}"

    def describe(self) -> Section:
        lines = [
            f"Situation testing flags {self.people_flagged:,} of the {self._who}, at a "
            f"false discovery rate of {self.settings.significance * 100:g}%.",
            f"Each is compared with the {self.settings.k:,} nearest of either group, ties included, on "
            f"{', '.join(self.dataset.graph.explainable)}.",
        ]
        if self.people_flagged:
            lines.append("For the list of people, call to_frame(), or give the command --csv FILE.")
        if unknown := int(self._findings["people"][self._point_of[self._refused] == NOWHERE].sum()):
            lines.append(f"{unknown:,} could not be tested: one of their features is unknown.")
        withheld = self._people_withheld
        if unlike := self.people_not_comparable - withheld - unknown:
            lines.append(f"{unlike:,} could not be tested: their two neighbourhoods are unlike.")
        if withheld:
            lines.append(
                f"{withheld:,} could not be tested: their neighbours' rates differ, but a pattern in the "
                "features that is too fine to allow for could account for that. Name fewer explainable "
                "features, such as the score that decisions use."
            )
        lines.append(
            "A person without a flag is not shown to have been treated fairly: "
            "few neighbours reveal only large differences."
        )
        if self.settings.k > NEIGHBOURS:
            lines.append(f"More than {NEIGHBOURS} neighbours are less alike, so check a flag's comparables.")
        chart = Chart(
            "situations", "The difference in denial rates among each person's neighbours", self._draw
        )
        return Section(
            "People refused where similar people were accepted", [*lines, *self._rows_lines(), chart]
        )
