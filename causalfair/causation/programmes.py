"""Setting up the response-type programme for a graph and its data."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalfair.causation import sentences
from causalfair.causation.adjusted import is_well_filled
from causalfair.causation.partial import benefit_populations, despite_blanks
from causalfair.causation.response_types import Programme, Query
from causalfair.causation.result import ContradictionError, Finding
from causalfair.causation.rows import Rows
from causalfair.causation.sentences import series
from causalfair.causation.structure import Structure
from causalfair.data.columns import Categorical, Floats
from causalfair.data.dataset import Dataset
from causalfair.data.table import strata_of
from causalfair.errors import LimitError
from causalfair.prejudice.evidence import Options


def benefit_queries(groups: int) -> list[Query]:
    """PN, PS and PNS. Any group past the first two is in none of their populations."""
    wanted = np.ones((groups, 2), dtype=bool)
    wanted[:2] = np.eye(2)
    return [Query(wanted, among) for among in benefit_populations(groups)]


def by_programme(
    dataset: Dataset,
    structure: Structure,
    queries: Sequence[Query],
    options: Options,
    *,
    experiment: Floats | None = None,
    monotone: bool = False,
) -> Finding:
    """The bounds when all that is confounded may be confounded in any way.

    ``experiment`` is ``(value of S, value of Y)``, and needs a structure with no mediator or control.
    A ``LimitError`` gives the reason why the programme was not solved.
    """
    used = (*structure.controls, *structure.instruments)
    names = [*(structure.covariates if structure.is_adjustable else used), *structure.mediators]
    finding = despite_blanks(
        lambda rows: _solved(rows, structure, queries, options, experiment, monotone),
        dataset,
        names,
        np.array([query.given for query in queries]),
    )
    if finding is None:
        raise LimitError(f"in one group nobody's {series(names)} is known")
    return finding


def _solved(
    dataset: Dataset,
    structure: Structure,
    queries: Sequence[Query],
    options: Options,
    experiment: Floats | None,
    monotone: bool,
) -> Finding:
    sensitive, outcome = structure.sensitive, structure.outcome
    exogenous = structure.is_adjustable
    setters = (sensitive,) if exogenous else structure.instruments
    controls = structure.covariates if exogenous else structure.controls
    responders = structure.responses if exogenous else (sensitive, *structure.responses)
    parents = {node: sorted(structure.parents(node) - set(controls)) for node in responders}
    if not exogenous:
        parents[sensitive] = [
            node
            for node in setters
            if not structure.unconfounded([node], [sensitive], {*setters, *controls} - {node})
        ]
    columns = _categories(dataset, [*controls, *setters, *responders], structure.mediators)
    rows = len(dataset.weights)
    stratum, strata = strata_of([columns[name] for name in controls], rows)
    sample, samples = strata_of([columns[name] for name in setters], rows)
    levels = {name: len(column.levels) for name, column in columns.items()}
    arms = [] if experiment is None else np.flatnonzero(experiment.any(axis=-1)).tolist()
    programme = Programme(sensitive, outcome, parents, levels, (), arms, monotone)
    programme.refuse_if_large(len(strata))
    if not is_well_filled(np.bincount(stratum, dataset.weights)[:, None] / len(samples)):
        raise LimitError(f"too few people are alike in {series(controls)}")
    settings = [{name: int(columns[name].codes[row]) for name in setters} for row in samples]
    programme = replace(programme, observed=settings)

    cell = np.ravel_multi_index([columns[name].codes for name in responders], programme.cell_shape)
    counts = np.zeros((len(strata), len(samples) + len(arms), math.prod(programme.cell_shape)))
    np.add.at(counts, (stratum, sample, cell), dataset.weights)
    if experiment is not None:
        for place, arm in enumerate(arms, len(samples)):
            counts[0, place].reshape(-1, levels[outcome])[0 if exogenous else arm] = experiment[arm]

    assumptions = _assumptions(structure, setters, controls) + (sentences.EXPERIMENT,) * bool(arms)
    try:
        ends, moved = programme.solve(counts, queries, options)
    except ContradictionError as misfit:
        claims = " ".join(assumptions + (sentences.MONOTONICITY,) * monotone)
        raise ContradictionError(f"The data contradict what is assumed: {misfit}. {claims}") from None
    sharp = (
        (len(responders) == 1 or structure.share_a_hidden_cause(responders))
        and all(set(parents[node] + [*controls]) <= structure.parents(node) for node in responders)
        and structure.leaves_responses_free(controls)
    )
    notes = (sentences.AT_THE_EDGE,) * moved
    return Finding(ends, assumptions or (sentences.NO_ASSUMPTION,), sharp, notes)


def _categories(dataset: Dataset, names: Sequence[str], mediators: Sequence[str]) -> dict[str, Categorical]:
    """The columns, with the features' levels in an order that their names do not change."""
    if numbers := [name for name in names if not dataset.is_discrete([name])]:
        raise LimitError(f"it needs categories, and {series(numbers)} is continuous (give it bins=)")
    if binned := [name for name in mediators if name in dataset.graph.bins]:
        raise LimitError(f"the bins of {series(binned)} do not settle what it passes on")
    rows = Rows.of(dataset, set(names) & set(dataset.features))
    features = [column.take(rows.place) for column in rows.columns if isinstance(column, Categorical)]
    sided = dataset.categorical([dataset.sensitive.name, dataset.outcome.name])
    return {column.name: column for column in (*sided, *features)}


def _assumptions(structure: Structure, setters: Sequence[str], controls: Sequence[str]) -> tuple[str, ...]:
    sensitive, outcome = structure.sensitive, structure.outcome
    assumptions = []
    if sensitive in setters:
        assumptions.append(sentences.exogeneity(sensitive, outcome, controls))
    elif setters:
        through = series([sensitive, *structure.mediators])
        given = f", among people alike in {series(controls)}" if controls else ""
        assumptions.append(
            f"Instrument: {series(setters)} is tied to {outcome} only through {through}{given}."
        )
    if not structure.has_effect:
        assumptions.append(sentences.no_path(sensitive, outcome))
    elif not structure.has_direct_edge:
        assumptions.append(sentences.only_through(sensitive, outcome, structure.mediators))
    if len(structure.mediators) + len(setters) > 2:
        assumptions.append(f"The graph has every arrow into {series(structure.responses)}.")
    return tuple(assumptions)
