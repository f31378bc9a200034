"""Which figures of a comparison between two groups would describe too few people.

Each figure is a weighted sum of the means of cells, one cell for each group in each stratum. Head counts are
shown, so a reader knows the weights, and can combine the figures.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import (
    Codes,
    Column,
    Continuous,
    Floats,
    any_unknown,
    distinct_codes,
    joint_codes,
    spaced,
)
from causalfair.data.dataset import Dataset
from causalfair.display.privacy import any_too_few, too_few, withheld
from causalfair.prejudice.results.heads import count_people, head_counts, heads, person_codes
from causalfair.stats import gaps

_ROUNDING = 1e-11


class Detail(IntEnum):
    """How much may be shown. Each step includes those before it."""

    NOTHING = 0
    OVERALL = 1  # Figures that hold nothing fixed.
    DIRECTION = 2  # Whom the gap among like people favours.
    EFFECT = 3  # That gap as a test measures it.
    UNEXPLAINED = 4  # The same with the indices' weights.
    EVERYTHING = 5


@dataclass(frozen=True, eq=False)
class Cells:
    """``people[stratum, group]``, and the same with those who are compared with nobody left out.

    Where people repeat, these count rows, and ``members`` holds each row's cell and person.
    """

    people: Floats
    matched: Floats
    members: tuple[Codes, Codes] | None = None

    @classmethod
    def of_table(cls, people: Floats) -> "Cells":
        return cls(people, people * people.all(axis=1, keepdims=True))

    @classmethod
    def of(cls, dataset: Dataset, given: Sequence[Column]) -> "Cells":
        """Strata are in the order of the columns' values."""
        stratum, example = joint_codes(given, len(dataset.weights))
        cell = 2 * stratum + distinct_codes(dataset.sensitive)[0]
        del stratum
        cells = cls.of_table(count_people(cell, 2 * len(example), dataset.weights, None).reshape(-1, 2))
        person = person_codes(dataset)
        matched = cells.matched * ~any_unknown([each.take(example) for each in given], len(example))[:, None]
        return replace(cells, matched=matched, members=None if person is None else (cell, person))

    @property
    def heads(self) -> Floats:
        """The different people in each cell."""
        if self.members is None:
            return self.people
        cell, person = self.members
        return count_people(cell, self.people.size, np.ones(len(cell)), person).reshape(-1, 2)

    def count(self, cells: NDArray[np.bool_]) -> Floats:
        """Each group's different people in these cells."""
        if self.members is None:
            return np.asarray((self.people * cells).sum(axis=0))
        cell, person = self.members
        return count_people(cell % 2, 2, cells.ravel()[cell], person)

    def detail(self, min_cell: int) -> Detail:
        if any_too_few(self.count(self.people > 0), min_cell):
            return Detail.NOTHING
        if any_too_few(self.count(self.matched > 0), min_cell):
            return Detail.OVERALL
        figures = self.figures()
        for count, allowed in enumerate((Detail.DIRECTION, Detail.EFFECT), 3):
            if self.exposes(figures[:count], min_cell):
                return allowed
        unmatched = self.count(self.people > self.matched)
        exposed = any_too_few(unmatched, min_cell) or self.exposes(figures, min_cell)
        return Detail.UNEXPLAINED if exposed else Detail.EVERYTHING

    def figures(self) -> list[Floats]:
        """The weights of each group's mean, the test's gap, the unexplained gap and the matched people's."""
        everyone, matched = self.people[..., None], self.matched[..., None]
        shares, signs = gaps.stratum_shares(everyone), np.array([-1, 1])
        return [
            shares * [1, 0],
            shares * [0, 1],
            gaps.mantel_haenszel_weights(matched)[:, None] * signs,
            gaps.zliobaite_weights(matched)[:, None] * signs,
            gaps.stratum_shares(matched) * signs,
        ]

    def shown_figures(self, min_cell: int) -> list[Floats]:
        """From ``DIRECTION`` up, a step's number counts the figures that it shows."""
        detail = self.detail(min_cell)
        return self.figures()[: 2 if detail == Detail.OVERALL else detail]

    def exposes(self, figures: Sequence[Floats], min_cell: int) -> bool:
        """Whether some combination of the figures rests on the small cells, or the unmatched, alone."""
        for cells in too_few(self.heads, min_cell), self.people > self.matched:
            few = cells & too_few(self.count(cells), min_cell)
            if few.any() and _rank(figures, ~few) < _rank(figures, True):
                return True
        return False

    def rates_withheld(self, min_cell: int, unlisted: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The cells whose rates may not stand beside the groups' rates and the gaps."""
        hidden = withheld(self.heads, min_cell, unlisted[:, None])
        figures = self.shown_figures(min_cell)
        while figures and self.exposes([figure * hidden for figure in figures], min_cell):
            rest = np.where(hidden | (self.people == 0), np.inf, self.people)
            if np.isinf(rest.min()):
                break
            # A cell of the group that is exposed helps the most.
            hidden.flat[(rest + self.people.sum() * ~hidden.any(axis=0)).argmin()] = True
        return hidden


def _rank(figures: Sequence[Floats], cells: NDArray[np.bool_] | bool) -> int:
    return int(np.linalg.matrix_rank(np.array([(figure * cells).ravel() for figure in figures]), _ROUNDING))


def singles_out(column: Column, dataset: Dataset, min_cell: int) -> bool:
    """Whether too few people differ from the commonest value: a dependence on it is then about them."""
    if isinstance(column, Continuous):  # A few rows mostly show that many differ, and save a sort.
        rows = dataset.take(some := spaced(len(dataset.weights)))
        people = head_counts(rows, *distinct_codes(column.take(some)))
        if np.count_nonzero(people) > 2 and heads(rows) - people.max() >= min_cell:
            return False
    codes = distinct_codes(column)[0]
    commonest = codes == np.bincount(codes, dataset.weights).argmax()
    return any_too_few([heads(dataset, ~commonest), heads(dataset, commonest) * (codes.max() == 1)], min_cell)


def fewest_people(dataset: Dataset, share: float) -> int:
    """The people behind a share of the data. With weights or repeats, the fewest who could make it up."""
    if (person := person_codes(dataset)) is not None:
        shares = np.cumsum(np.sort(np.bincount(person, dataset.mass))[::-1]) / dataset.mass.sum()
        return int(np.searchsorted(np.append(0, shares), share - 1e-9))
    if dataset.design is None or dataset.design.weight_column is None:
        return round(share * dataset.rows_used)
    heaviest_first = np.argsort(-dataset.design.weight)
    mass, people = (np.append(0, np.cumsum(part[heaviest_first])) for part in (dataset.mass, dataset.weights))
    return math.ceil(float(np.interp(share * mass[-1], mass, people)) - 1e-6)


def detail_of(dataset: Dataset, given: Sequence[str], overlap: float | None, min_cell: int) -> Detail:
    """For the groups' outcomes with these columns held fixed, when this share of the rows was compared."""
    if singles_out(dataset.sensitive, dataset, min_cell):
        return Detail.NOTHING
    if not given or min_cell <= 1:
        return Detail.EVERYTHING
    share = 1 if overlap is None else overlap
    compared, rest = fewest_people(dataset, share), fewest_people(dataset, 1 - share)
    detail = Detail.UNEXPLAINED if any_too_few(rest, min_cell) else Detail.EVERYTHING
    if dataset.groups and dataset.is_discrete(given):
        cells = Cells.of(dataset, dataset.select(given))
        # Where more were compared than the strata match, a regression has compared people across them.
        if compared <= cells.count(cells.matched > 0).sum():
            detail = min(detail, cells.detail(min_cell))
    return Detail.OVERALL if any_too_few(compared, min_cell) else detail
