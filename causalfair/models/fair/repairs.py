"""Repairing the training data: massaging and preferential sampling, over everyone or stratum by stratum.

A ranker finds the people nearest to the boundary. Massaging changes their labels. Preferential sampling
removes them, and puts copies of the nearest people with the other label in their place.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes, Floats
from causalfair.data.sources import find_column
from causalfair.display.privacy import MIN_CELL, check_min_cell, withheld
from causalfair.graph.declaration import FairnessGraph
from causalfair.models.fair.encoding import Encoding
from causalfair.models.fair.errors import check_choice, check_seed
from causalfair.models.fair.logistic import fit_logistic
from causalfair.models.fair.people import People, decision_table
from causalfair.models.fair.report import DecisionReport
from causalfair.models.fair.scorers import GroupThresholds
from causalfair.models.fair.target import LEAST_OWN_INFORMATION, REMOVABLE, Strata, resolve
from causalfair.stats.gaps import stratum_rates
from causalfair.stats.information import expected_if_independent


@dataclass(frozen=True, eq=False)
class Repair:
    """``data`` is the repaired frame. ``changes`` counts the people promoted and demoted in each stratum and
    group. ``before`` and ``after`` measure the labels, whose accuracy is agreement with the old ones."""

    data: pd.DataFrame
    changes: pd.DataFrame
    before: DecisionReport
    after: DecisionReport
    _small: tuple[int, ...] = ()  # The rows of ``changes`` whose moves would tell a few people's labels.

    @property
    def left_out(self) -> dict[str, int]:
        return self.before.left_out

    def to_frame(self) -> pd.DataFrame:
        return self.data

    def to_dict(self) -> dict[str, Any]:
        changes = self.changes.to_dict("records")
        for row in self._small:
            changes[row] |= dict.fromkeys(["promoted", "demoted"])
        return {"changes": changes, "before": self.before.to_dict(), "after": self.after.to_dict()}

    def __str__(self) -> str:
        promoted, demoted = (self.changes[name].sum() for name in ("promoted", "demoted"))
        moved = f"{promoted:,} promotions and {demoted:,} demotions moved the gap"
        line = f"{moved} from {self.before.figure('gap')} to {self.after.figure('gap')}."
        lines = (
            ["The labels were repaired.", *self.after.why_withheld]
            if "gap" in self.after.withheld
            else [line]
        )
        return "\n".join([*lines, *self.after.omissions(), *self.after.notes])


def massage(
    data: Any,
    graph: FairnessGraph,
    *,
    remove: str = "auto",
    counts: str | None = None,
    seed: int = 0,
    min_cell: int = MIN_CELL,
) -> Repair:
    """Relabel the people nearest to the boundary. Given explainable features, this is local massaging."""
    return _repair(data, graph, remove, counts, seed, min_cell, copies=False)


def preferential_sample(
    data: Any,
    graph: FairnessGraph,
    *,
    remove: str = "auto",
    counts: str | None = None,
    seed: int = 0,
    min_cell: int = MIN_CELL,
) -> Repair:
    """Replace the people nearest to the boundary with copies of others. Every stratum keeps its size."""
    return _repair(data, graph, remove, counts, seed, min_cell, copies=True)


@dataclass(eq=False, repr=False)
class Massaging(GroupThresholds):
    """Learns from massaged labels. Thresholds then close what gap is left in the decisions.

    ``GroupThresholds`` describes the arguments.
    """

    _copies: ClassVar[bool] = False

    @property
    def _needs_calibration(self) -> bool:
        """Scores learnt from repaired labels are no chances of the real ones."""
        return True

    def _lessons(self, people: People, stratum: Codes) -> People:
        if not self._corrects:
            return people
        return _repaired(people, self.strata_.like_people(people), self.random_state, self._copies)[0]


@dataclass(eq=False, repr=False)
class PreferentialSampling(Massaging):
    """Learns from preferentially sampled rows, and is otherwise as ``Massaging``."""

    _copies: ClassVar[bool] = True


def promotions(table: Floats) -> Codes:
    """How many of each stratum and group must gain the favourable label, or if negative lose it.

    Žliobaitė's target is the plain mean of the two groups' rates. Kamiran's, everyone's rate, serves for
    plain parity and where a group is too small to have a rate, since there a few people would move thousands.
    """
    sizes = table.sum(axis=-1)
    local = (len(table) > 1) & (sizes.min(axis=-1) >= LEAST_OWN_INFORMATION)
    to_mean = sizes * stratum_rates(table).mean(axis=-1, keepdims=True) - table[..., 1]
    owed = np.where(local, 0, (expected_if_independent(table) - table)[:, 0, 1])
    # Rounding the running total keeps many small strata from all rounding the same way.
    swaps = np.diff(np.round(np.cumsum(owed)), prepend=0)
    moves = np.where(local[:, None], np.round(to_mean), swaps[:, None] * [1, -1])
    return moves.clip(-table[..., 1], table[..., 0]).astype(np.intp)


def _repaired(people: People, stratum: Codes, seed: int, copies: bool) -> tuple[People, Codes, Codes]:
    """One row a person, the original row whose place each takes, and the promotions."""
    moves = promotions(decision_table(stratum, people, people.outcome))
    scores = fit_logistic(people, people.outcome, by_group=True).log_odds(people).round(9)
    person = people.one_by_one()
    cell = (4 * stratum + 2 * people.group + people.outcome)[person]
    depth = (scores * (2 * people.outcome - 1))[person]
    order = np.lexsort((np.random.default_rng(seed).random(len(person)), depth, cell))
    person, cell = person[order], cell[order]
    sizes = np.bincount(cell, minlength=2 * moves.size)
    starts = np.cumsum(sizes) - sizes
    rank = np.arange(len(person)) - starts[cell]
    leaves = rank < np.stack([moves, -moves], axis=-1).ravel()[cell]
    other = cell ^ 1
    # Where nobody has the other label there is nobody to copy, and relabelling stands in.
    replaced = leaves & (sizes[other] > 0) & copies
    source = person.copy()
    source[replaced] = person[(starts[other] + rank % np.maximum(sizes[other], 1))[replaced]]
    return (
        replace(people.take(source), outcome=(cell % 2) ^ leaves, weights=np.ones(len(person))),
        person,
        moves,
    )


def _repair(
    data: Any, graph: FairnessGraph, remove: str, counts: str | None, seed: int, min_cell: int, copies: bool
) -> Repair:
    check_choice("remove", remove, ("auto", *REMOVABLE))
    check_seed("seed", seed)
    check_min_cell(min_cell)
    encoding, people = Encoding.learn(graph, data, None, counts)
    target = resolve(remove, graph)
    given = graph.explainable if target == "explainable_indirect" else ()
    strata, stratum = Strata.learn(people, given)
    strata.levers(people, stratum)  # Refuses data in which nobody can be compared.
    repaired, places, moves = _repaired(people, strata.like_people(people), seed, copies)
    explainable = Strata.learn(people, graph.explainable)[0]
    old = people.take(places)
    after = DecisionReport.measure(
        replace(old, weights=repaired.weights),
        explainable,
        repaired.outcome.astype(float),
        target,
        min_cell,
    )
    frame = _frame(encoding, people, repaired, counts)
    relabelled = int((repaired.outcome != people.outcome[np.searchsorted(people.rows, repaired.rows)]).sum())
    notes = [*encoding.notes]
    if copies and relabelled:
        notes.append(f"{relabelled:,} people were relabelled, since nobody like them had the other label.")
    labels = strata.labels(people, stratum)
    table = decision_table(stratum, people, people.outcome)[: len(labels)]
    if alone := round(table[table.sum(axis=-1).min(axis=-1) == 0].sum()):
        notes.append(f"{alone:,} people are in strata that hold one group only, and stay as they were.")
    return Repair(
        frame,
        _changes(labels, moves[: len(labels)]),
        DecisionReport.measure(people, explainable, people.outcome.astype(float), target, min_cell),
        replace(after, notes=tuple(notes)),
        tuple(np.flatnonzero(withheld(table.sum(axis=-1), min_cell)).tolist()),
    )


def _frame(encoding: Encoding, people: People, repaired: People, counts: str | None) -> pd.DataFrame:
    """The source with its repairs, in its own order. Rows that took no part stay as they were."""
    source = people.frame
    recorded = np.zeros(len(source), dtype=np.intp)
    recorded[people.rows] = people.outcome
    idle = np.setdiff1d(np.arange(len(source)), people.rows)
    keys = np.append(2 * repaired.rows + (repaired.outcome != recorded[repaired.rows]), 2 * idle)
    distinct, sizes = np.unique(keys, return_counts=True)
    rows, flipped = np.divmod(distinct.repeat(sizes) if counts is None else distinct, 2)
    frame = source.iloc[rows].copy()
    changed = np.flatnonzero(flipped)
    for place in find_column(encoding.graph.outcome, list(frame.columns)):
        frame.iloc[changed, place] = encoding.outcome_examples.array.take(1 - recorded[rows[changed]])
    if counts is not None:
        for place in find_column(counts, list(frame.columns)):
            frame.isetitem(place, np.where(np.isin(rows, idle), pd.to_numeric(frame.iloc[:, place]), sizes))
    return frame if frame.index.equals(source.index) else frame.reset_index(drop=True)


def _changes(labels: pd.DataFrame, moves: Codes) -> pd.DataFrame:
    figures = {
        "group": np.tile(["protected", "unprotected"], len(moves)),
        "promoted": moves.ravel().clip(0),
        "demoted": (-moves).ravel().clip(0),
    }
    strata = labels.loc[labels.index.repeat(2)].reset_index(drop=True)
    return pd.concat(
        [strata.rename(columns={name: f"{name} (feature)" for name in figures}), pd.DataFrame(figures)],
        axis=1,
    )
