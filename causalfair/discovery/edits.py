"""Hajian and Domingo-Ferrer's transformations, planned on the table of strata."""

from dataclasses import dataclass

import numpy as np

from causalfair.data.columns import Categorical, Codes, Floats
from causalfair.data.table import StrataTable
from causalfair.discovery.contexts import Contexts, Search, describe, members
from causalfair.discovery.mining import Thresholds
from causalfair.discovery.records import (
    PROTECTED_DENIED,
    PROTECTED_GRANTED,
    UNPROTECTED_DENIED,
    UNPROTECTED_GRANTED,
)
from causalfair.stats.rules import redlining_bound

# The cell that each method takes people from, and the cell that it puts them in. No move raises an elift.
MOVES = {
    "label": (UNPROTECTED_GRANTED, UNPROTECTED_DENIED),
    "sensitive": (UNPROTECTED_GRANTED, PROTECTED_GRANTED),
    "grant": (PROTECTED_DENIED, PROTECTED_GRANTED),
    "generalization": (PROTECTED_DENIED, PROTECTED_GRANTED),
}


@dataclass(frozen=True, eq=False)
class Edit:
    """``people[i]`` of stratum ``strata[i]`` make the method's move, to remove ``rule``."""

    strata: Codes
    people: Codes
    method: str
    rule: str


def people_to_move(cells: Floats, method: str, thresholds: Thresholds) -> int:
    """The fewest moves that bring a context's elift below the threshold."""
    denied, protected, all_denied = cells[PROTECTED_DENIED], cells[:2].sum(), cells[::2].sum()
    people, alpha = cells.sum(), thresholds.least_elift
    excess = denied * people - alpha * protected * all_denied
    if excess < 0 or not denied:
        return 0
    fall_per_move = {"label": alpha * protected, "sensitive": alpha * all_denied}.get(
        method, people - alpha * protected
    )
    # Where only protected people are denied, the elift holds until the last of them is granted.
    return int(min(excess // fall_per_move + 1, cells[MOVES[method][0]]))


class Planner:
    """Edits ``table`` in place, one rule at a time."""

    def __init__(
        self, table: StrataTable, explainable: tuple[str, ...], thresholds: Thresholds, strength: float
    ) -> None:
        self._table, self._thresholds, self._strength = table, thresholds, strength
        self._cells = table.counts.reshape(-1, 4)
        self._grounds = [column for column in table.columns if column.name in explainable]

    def remove(self, rules: Contexts, method: str, rng: np.random.Generator) -> list[Edit]:
        if not len(rules):
            return []
        # Specific rules go first, since their edits also count towards the general ones.
        contexts = [rules.conditions(index) for index in np.argsort(-rules.depths, kind="stable")]
        impact = self._impact(contexts, rules.items.shape[1])
        order = np.lexsort((rng.permutation(len(impact)), impact))
        columns = [column.take(order) for column in self._table.columns]
        edits = []
        for conditions in contexts:
            inside = order[members(columns, conditions, len(order))]
            used, pool, people = self._choose(inside, method)
            if people:
                edits.append(self._move(pool, impact[pool], people, used, describe(conditions)))
        return edits

    def _impact(self, rules: list[dict[str, str]], depth: int) -> Codes:
        """How many frequent contexts each stratum lies in, leaving aside the rules to be removed."""
        search = Search(self._table, self._thresholds.min_count)
        impact = np.zeros(len(self._cells), dtype=np.int64)
        for level in search.levels(depth, with_rows=True):
            impact[search.stratum[level.rows]] += 1
        for conditions in rules:
            impact[members(self._table.columns, conditions, len(impact))] -= 1
        return impact

    def _choose(self, inside: Codes, method: str) -> tuple[str, Codes, int]:
        """The method for one context, the strata that it may draw on, and the people that it moves."""
        totals = self._cells[inside].sum(axis=0)
        people = people_to_move(totals, method, self._thresholds)
        if method != "generalization" or not people:
            return method, inside, people
        protection = people_to_move(totals, "label", self._thresholds)
        if people <= protection:
            for column in self._grounds:
                if (outside := self._outside_ground(inside, column, people)) is not None:
                    return method, outside, people
        return "label", inside, protection

    def _outside_ground(self, inside: Codes, column: Categorical, grants: int) -> "Codes | None":
        """The strata without the usual value, if so many grants there let that value excuse the rule."""
        codes, cells = column.codes[inside], self._cells[inside]
        known = ~column.unknown()[inside]
        holds = known & (codes == np.bincount(codes, cells[:, :2].sum(axis=1) * known).argmax())
        if not holds.any():
            return None
        context, ground = cells.sum(axis=0), cells[holds].sum(axis=0)
        coverage, purity = ground[:2].sum() / context[:2].sum(), ground[:2].sum() / ground.sum()
        ground_rate = ground[::2].sum() / ground.sum()
        context_rate = (context[::2].sum() - grants) / context.sum()
        excuses = (
            cells[known & ~holds, PROTECTED_DENIED].sum() >= grants
            and coverage >= self._strength
            and ground_rate >= self._strength * (context[PROTECTED_DENIED] - grants) / context[:2].sum()
            and not self._thresholds.reached_by(redlining_bound(coverage, purity, ground_rate, context_rate))
        )
        return inside[known & ~holds] if excuses else None

    def _move(self, pool: Codes, impact: Codes, people: int, method: str, rule: str) -> Edit:
        """Take people in rising order of impact, and evenly from the strata that tie for the last places."""
        source, target = MOVES[method]
        available = self._cells[pool, source]
        last = impact[np.searchsorted(np.cumsum(available), people)]
        moved = np.where(impact < last, available, 0)
        tied = np.cumsum(available[impact == last])
        moved[impact == last] = np.diff(tied * (people - moved.sum()) // tied[-1], prepend=0)
        strata, moved = pool[moved > 0], moved[moved > 0]
        self._cells[strata, source] -= moved
        self._cells[strata, target] += moved
        return Edit(strata, moved.astype(np.int64), method, rule)
