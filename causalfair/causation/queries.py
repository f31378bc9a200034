"""Bounds on any joint statement about what Y would be under the values of S, which may be many."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalfair.causation import sentences
from causalfair.causation.adjusted import filled_table
from causalfair.causation.experiment import read_experiment, refuse_inconsistency
from causalfair.causation.partial import despite_blanks, despite_unrecorded, unrecorded_shares
from causalfair.causation.probabilities import unsided
from causalfair.causation.programmes import by_programme
from causalfair.causation.response_types import Flags, Query
from causalfair.causation.result import Bounds, Finding
from causalfair.causation.structure import Structure
from causalfair.causation.subgroup import level_flags
from causalfair.causation.uncertainty import table_ends
from causalfair.data.columns import Categorical, Floats
from causalfair.data.dataset import Dataset, encode
from causalfair.display.privacy import MIN_CELL, any_too_few
from causalfair.errors import DataError, GraphError, LimitError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import refuse_past
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.results.omissions import Omissions, WithOmissions
from causalfair.stats import bounds
from causalfair.stats.arrays import divide
from causalfair.stats.estimate import DRAWS

MAX_PAIRS = 1_000


@dataclass(frozen=True)
class CounterfactualBounds(Bounds, WithOmissions):
    assumptions: tuple[str, ...]
    sharp: bool
    notes: tuple[str, ...]
    omissions: Omissions
    withheld: bool

    def to_dict(self) -> dict[str, Any]:
        return self._shown(self.withheld) | {
            **self.omissions.to_dict(),
            "assumptions": [*self.assumptions],
            "sharp": self.sharp,
            "notes": [*self.notes],
        }

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame.from_dict(super().to_dict(), orient="index").assign(sharp=self.sharp)

    def __str__(self) -> str:
        share = sentences.WITHHELD if self.withheld else f"The share is {super().__str__()}."
        lines = [share, *sentences.assumed(self.assumptions)]
        return "\n".join([*lines, sentences.tightness(self.sharp), *self.notes, *self.omissions.lines()])


def counterfactual_bounds(
    data: Any,
    graph: FairnessGraph,
    outcomes: Mapping[Any, Any],
    *,
    given: Mapping[str, Any] | None = None,
    experiment: Any = None,
    counts: str | None = None,
    experiment_counts: str | None = None,
    seed: int = 0,
    draws: int = DRAWS,
    min_cell: int = MIN_CELL,
) -> CounterfactualBounds:
    """Bound the share of people who would have each of these outcomes under each of these values of S.

    Args:
        outcomes: From values of S to a value of Y, or a list, as in ``{"a": "loan", "b": "refused"}``.
        given: The values of S or Y that these people in fact had, by column. By default, everyone.
        experiment, counts, experiment_counts, min_cell: As for ``probabilities_of_causation``.

    The graph's protected and favourable values play no part.
    """
    options = Options(draws=draws, seed=seed, min_cell=min_cell)
    if not isinstance(graph, FairnessGraph):
        raise GraphError(f"Expected a FairnessGraph after the data; got a {type(graph).__name__}.")
    graph = unsided(graph).replace(favorable=None, unfavorable=None)
    dataset = encode(data, graph, counts, seed=seed)
    sensitive, outcome = dataset.categorical([graph.sensitive, graph.outcome])
    refuse_past(
        MAX_PAIRS, len(sensitive.levels) * len(outcome.levels), "pairs of S and Y values", "Pool some."
    )
    dataset = replace(dataset, sensitive=replace(sensitive, sided=True), outcome=replace(outcome, sided=True))
    query = _query(sensitive, outcome, outcomes, given or {})
    arms, missing, error = None, unrecorded_shares(dataset), 0.0
    if experiment is not None:
        experiment = read_experiment(experiment, graph, experiment_counts, counts, seed)
        arms, error = _arms(experiment, sensitive, outcome), unrecorded_shares(experiment).sum()

    declared = Structure.of(graph)
    structure = declared.hiding(declared.mediators)
    if arms is not None and (structure.covariates if structure.is_adjustable else structure.controls):
        structure = Structure.unknown(graph.sensitive, graph.outcome)
    try:
        finding = by_programme(dataset, structure, [query], options, experiment=arms)
    except LimitError as obstacle:
        held = structure.covariates if structure.is_adjustable else ()
        finding = despite_blanks(
            lambda rows: _closed_form(rows, structure, query, arms, options), dataset, held, query.given[None]
        ) or _closed_form(dataset, structure, query, arms, options)
        finding = finding.noting(sentences.not_solved(obstacle))
    error += missing.sum() * (sentences.NO_ASSUMPTION not in finding.assumptions)
    pooled = arms is not None or not structure.is_adjustable
    finding = despite_unrecorded(finding, dataset, missing, error, query.given[None], pooled=pooled)
    finding = finding.assuming(*sentences.taken_for_granted(dataset, structure.covariates))
    found = Bounds.of(finding.ends, 0, "nobody has the given values")
    sharp = finding.sharp and not declared.mediators and structure.covariates == declared.covariates
    used = {*structure.covariates, *structure.controls, *structure.instruments}
    omissions = Omissions.of(dataset, [name for name in dataset.features if name in used], min_cell)
    # The groups that the question singles out, in either source.
    named = ~query.wanted.all(axis=1) | (query.given.any(axis=1) & ~query.given.any(axis=1).all())
    tables = [dataset.table().counts[0], *([] if arms is None else [arms])]
    withheld = any_too_few(np.sum(tables, axis=-1)[:, named], min_cell)
    return CounterfactualBounds(
        found.lower, found.upper, finding.assumptions, sharp, finding.notes, omissions, withheld
    )


def _query(sensitive: Categorical, outcome: Categorical, outcomes: Any, given: Mapping[str, Any]) -> Query:
    if not (isinstance(outcomes, Mapping) and outcomes):
        raise DataError(
            f"outcomes maps values of {sensitive.name!r} to values of {outcome.name!r}; got {outcomes!r}."
        )
    if others := [name for name in given if name not in (sensitive.name, outcome.name)]:
        raise DataError(f"given= takes {sensitive.name!r} and {outcome.name!r} only; got {listing(others)}.")
    wanted: Flags = np.ones((len(sensitive.levels), len(outcome.levels)), dtype=bool)
    for group, values in outcomes.items():
        wanted[level_flags(sensitive, group)] &= level_flags(outcome, values)
    groups, results = (level_flags(each, given.get(each.name, each.levels)) for each in (sensitive, outcome))
    return Query(wanted, groups[:, None] & results)


def _arms(experiment: Dataset, sensitive: Categorical, outcome: Categorical) -> Floats:
    """The experiment's counts, in the observed data's order of values."""
    theirs = experiment.categorical([sensitive.name, outcome.name])
    places = [
        [level_flags(ours, level).argmax() for level in column.levels]
        for ours, column in zip((sensitive, outcome), theirs, strict=True)
    ]
    arms = np.zeros((len(sensitive.levels), len(outcome.levels)))
    arms[np.ix_(*places)] = experiment.table().counts[0]
    return arms


def _closed_form(
    dataset: Dataset, structure: Structure, query: Query, arms: Floats | None, options: Options
) -> Finding:
    def bounded(table: Floats, outcomes: Floats) -> Floats:
        sizes = outcomes.sum(axis=-1)
        chances = divide((outcomes * query.wanted).sum(axis=-1), sizes, np.nan)
        return np.asarray(bounds.joint_bounds(table, query.wanted, query.given, chances))[..., None, :]

    pooled = dataset.table().counts
    if arms is not None:
        counts, run = np.stack([pooled, arms[None]], axis=1), arms.any(axis=-1, keepdims=True)
        refuse_inconsistency(counts)
        ends = table_ends(
            counts, [lambda both: bounded(both[..., 0, :, :], both[..., 1, :, :] * run)], options, 2
        )
        return Finding(ends, (sentences.EXPERIMENT,), sharp=False)
    if structure.is_adjustable and (strata := filled_table(dataset, structure.covariates)) is not None:
        assumption = sentences.exogeneity(structure.sensitive, structure.outcome, structure.covariates)
        return Finding(
            table_ends(strata, [lambda table: bounded(table, table)], options), (assumption,), False
        )
    ends = table_ends(pooled, [lambda table: bounded(table, 0 * table)], options)
    return Finding(ends, (sentences.NO_ASSUMPTION,), sharp=False)
