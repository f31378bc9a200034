"""Repairing the training data: massaging and preferential sampling, over everyone or stratum by stratum.

A ranker finds the people nearest to the boundary. Massaging changes their labels. Preferential sampling
removes them, and puts copies of the nearest people with the other label in their place.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from causalfair.arguments import check_choice, check_seed
from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import Encoding, FramedDataset
from causalfair.data.sources import find_column
from causalfair.display.privacy import MIN_CELL, check_min_cell, withheld
from causalfair.errors import DataError, GraphError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import within_memory
from causalfair.models.fair.logistic import fit_logistic
from causalfair.models.fair.measures import measure
from causalfair.models.fair.reports import note
from causalfair.models.fair.results import Repair
from causalfair.models.fair.scorers import GroupThresholds
from causalfair.models.fair.target import (
    LEAST_OWN_INFORMATION,
    PARITIES,
    Strata,
    decision_table,
    learn_cuts,
    matched_strata,
    resolve,
)
from causalfair.stats.gaps import stratum_rates
from causalfair.stats.information import expected_if_independent


def massage(
    data: Any,
    graph: FairnessGraph,
    *,
    remove: str = "auto",
    counts: str | None = None,
    seed: int = 0,
    min_cell: int = MIN_CELL,
) -> Repair:
    """Relabel the people nearest to the boundary, until the labels meet the target.

    Parameters
    ----------
    data : data frame, path or Sample
        Sampling weights are refused.
    graph : FairnessGraph
    remove : {"auto", "indirect", "explainable_indirect"}, default "auto"
        The conditional target is met stratum by stratum.
    counts : str, optional
        A column that says how many people each row stands for.
    seed : int, default 0
        Breaks ties between people.
    min_cell : int, default 5
        Printed and JSON output withholds the figures of fewer people than this.

    Returns
    -------
    Repair

    References
    ----------
    Kamiran and Calders (2012). Data preprocessing techniques for classification without discrimination.
    Knowledge and Information Systems 33.

    Žliobaitė, Kamiran and Calders (2011). Handling conditional discrimination. ICDM.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> repair = cf.models.massage(cf.berkeley(), berkeley_graph(), counts="Freq")
    >>> abs(repair.after.gap) < 0.005
    True
    """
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
    """Replace the people nearest to the boundary with copies of others. Every stratum keeps its size.

    Parameters
    ----------
    data, graph, remove, counts, seed, min_cell
        As for ``massage``.

    Returns
    -------
    Repair

    References
    ----------
    Kamiran and Calders (2012). Data preprocessing techniques for classification without discrimination.
    Knowledge and Information Systems 33.

    Žliobaitė, Kamiran and Calders (2011). Handling conditional discrimination. ICDM.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> repair = cf.models.preferential_sample(cf.berkeley(), berkeley_graph(), counts="Freq")
    >>> abs(repair.after.gap) < 0.005
    True
    """
    return _repair(data, graph, remove, counts, seed, min_cell, copies=True)


@dataclass(eq=False, repr=False)
class Massaging(GroupThresholds):
    """A scorer learnt from massaged labels. Thresholds then close what gap is left in the decisions.

    Parameters
    ----------
    graph, estimator, raw, remove, allowed_gap, min_ratio, tolerance, rate, randomize, \
            columns, random_state, min_cell
        As for ``GroupThresholds``. The target is one of the two kinds of parity.

    References
    ----------
    Kamiran and Calders (2012). Data preprocessing techniques for classification without discrimination.
    Knowledge and Information Systems 33.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.Massaging(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
    >>> round(model.report_.accuracy, 2)
    0.71
    """

    _copies: ClassVar[bool] = False

    _needs_calibration = True  # Scores learnt from repaired labels are no chances of the real ones.

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice(f"remove, for {type(self).__name__},", self.remove, ("auto", *PARITIES, None))

    def _training_rows(self, people: FramedDataset, stratum: Codes) -> FramedDataset:
        if not self._corrects:
            return people
        return _repaired(people, matched_strata(people, self.strata_.cuts), self._seed, self._copies)[0]


@dataclass(eq=False, repr=False)
class PreferentialSampling(Massaging):
    """A scorer learnt from preferentially sampled rows, with thresholds as in ``Massaging``.

    Parameters
    ----------
    graph, estimator, raw, remove, allowed_gap, min_ratio, tolerance, rate, randomize, \
            columns, random_state, min_cell
        As for ``GroupThresholds``. The target is one of the two kinds of parity.

    References
    ----------
    Kamiran and Calders (2012). Data preprocessing techniques for classification without discrimination.
    Knowledge and Information Systems 33.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.PreferentialSampling(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
    >>> round(model.report_.accuracy, 2)
    0.71
    """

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


def _repaired(
    people: FramedDataset, stratum: Codes, seed: int, copies: bool
) -> tuple[FramedDataset, Codes, Codes]:
    """One row a person, the original row whose place each takes, and the promotions."""
    moves = promotions(decision_table(stratum, people, people.label))
    scores = fit_logistic(people, people.label, by_group=True).log_odds(people).round(9)
    person = people.each_person()
    cell = (4 * stratum + 2 * people.group + people.label)[person]
    depth = (scores * (2 * people.label - 1))[person]
    order = np.lexsort((np.random.default_rng(seed).random(len(person)), depth, cell))
    person, cell = person[order], cell[order]
    sizes = np.bincount(cell, minlength=2 * moves.size)
    starts = np.cumsum(sizes) - sizes
    rank = np.arange(len(person)) - starts[cell]
    weight = people.person_weight[person]
    before = np.cumsum(weight) - weight
    leaves = before - before[starts[cell]] + weight / 2 < np.stack([moves, -moves], axis=-1).ravel()[cell]
    other = cell ^ 1
    # Where nobody has the other label there is nobody to copy, and relabelling stands in.
    replaced = leaves & (sizes[other] > 0) & copies
    source = person.copy()
    source[replaced] = person[(starts[other] + rank % np.maximum(sizes[other], 1))[replaced]]
    outcome = replace(people.outcome, codes=(cell % 2) ^ leaves)
    design = people.design and people.design.take(person)  # A copy weighs as much as whom it replaces.
    return replace(people.one_of(source), outcome=outcome, design=design), person, moves


@within_memory
def _repair(
    data: Any, graph: FairnessGraph, remove: str, counts: str | None, seed: int, min_cell: int, copies: bool
) -> Repair:
    check_choice("remove", remove, ("auto", *PARITIES))
    check_seed(seed)
    check_min_cell(min_cell)
    encoding, people = Encoding.learn(graph, data, None, counts)
    if people.every_group:
        raise GraphError(f"A repair needs two sides. Give protected=, among {listing(people.members)}.")
    if people.is_weighted:
        raise DataError(
            "A repair cannot allow for weights, since it counts the whole people whom it moves. Use the "
            "estimators Massaging or PreferentialSampling, or rows of equal weight."
        )
    target, explainable = resolve(remove, graph), learn_cuts(people, graph.explainable)
    strata, stratum = Strata.learn(people, explainable if target == "explainable_indirect" else {})
    strata.loadings(people, stratum)  # Refuses data in which nobody can be compared.
    repaired, places, moves = _repaired(people, matched_strata(people, strata.cuts), seed, copies)
    relabelled = int((repaired.label != people.label[np.searchsorted(people.rows, repaired.rows)]).sum())
    notes = [*people.notes, *[note("relabelled", people=relabelled)] * (copies and relabelled > 0)]
    labels = strata.labels(people)
    sizes = decision_table(stratum, people, people.label)[: len(labels)].sum(axis=-1)
    if alone := round(sizes[sizes.min(axis=-1) == 0].sum()):
        notes.append(note("one_group", people=alone))
    before = measure(people, explainable, people.label.astype(float), target, min_cell)
    after = measure(people.one_of(places), explainable, repaired.label.astype(float), target, min_cell)
    frame, changes = _frame(encoding, people, repaired, counts), _changes(labels, moves[: len(labels)])
    small = tuple(np.flatnonzero(withheld(sizes, min_cell)).tolist())
    return Repair(frame, changes, before, after._noted(*notes), small)


def _frame(
    encoding: Encoding, people: FramedDataset, repaired: FramedDataset, counts: str | None
) -> pd.DataFrame:
    """The source with its repairs, in its own order. Rows that took no part stay as they were."""
    source = people.frame
    recorded = np.zeros(len(source), dtype=np.intp)
    recorded[people.rows] = people.label
    idle = np.setdiff1d(np.arange(len(source)), people.rows)
    keys = np.append(2 * repaired.rows + (repaired.label != recorded[repaired.rows]), 2 * idle)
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
    strata = strata.rename(columns={name: f"{name} (feature)" for name in figures})
    return pd.concat([strata, pd.DataFrame(figures)], axis=1)
