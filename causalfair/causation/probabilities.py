"""The probabilities of causation, from whatever is known."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from causalfair.causation import sentences
from causalfair.causation.case import Case
from causalfair.causation.experiment import experiment_alone, read_experiment, with_experiment
from causalfair.causation.licensed import held_fixed, in_words
from causalfair.causation.mediated import mediated_within, usable_mediators
from causalfair.causation.result import Bounds, Causation, ContradictionError, Finding
from causalfair.causation.sentences import People, series
from causalfair.causation.structure import Structure, explainable_mediators
from causalfair.causation.subgroup import Subgroup
from causalfair.causation.uncertainty import CONTRADICTION_LEVEL, ROUNDING
from causalfair.data.columns import Categorical
from causalfair.data.dataset import Dataset, encode
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import DataError
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import Options
from causalfair.stats.estimate import DRAWS


def probabilities_of_causation(
    data: Any,
    graph: FairnessGraph,
    monotone: bool = False,
    experiment: Any = None,
    *,
    where: Mapping[str, Any] | None = None,
    counts: str | None = None,
    experiment_counts: str | None = None,
    seed: int = 0,
    draws: int = DRAWS,
    significance: float = 0.05,
    min_cell: int = MIN_CELL,
) -> Causation:
    """Bound PN, PS and PNS as tightly as the graph, and any experiment, allow.

    Args:
        data: The observed decisions, or None when there is only an experiment.
        monotone: Assume that nobody fares better for being in the protected group.
        experiment: Rows from the same population in which S was assigned at random, as in an audit study.
        where: A subgroup or one person's profile: by feature, a value, a list or a ``(low, high)`` range.
        counts: A column of frequencies, in the data and, if it holds one, in the experiment.
        experiment_counts: The experiment's own column of frequencies.
        significance: The level at which the data reject a graph that gives S no effect.
        min_cell: The fewest people of a group whose figures are printed, plotted or exported.

    Raises:
        ContradictionError: The data rule out monotonicity, or cannot share a population with the experiment.
    """
    options = Options(significance, draws=draws, seed=seed, min_cell=min_cell)
    if data is None and experiment is None:
        raise DataError("There are no data. Give the observed decisions, an experiment, or both.")
    if not isinstance(where, Mapping | None):
        raise DataError(f"where= maps features to values, as in {{'Dept': 'A'}}; got {where!r}.")
    dataset = None if data is None else encode(data, graph, counts, seed=seed)
    if experiment is not None:
        experiment = read_experiment(experiment, graph, experiment_counts, counts, seed)
    subgroup, source = Subgroup(where or {}), dataset or experiment
    source.binary(sentences.PURPOSE)
    subgroup.check(source)
    case = replace(Case.of(source, options), structure=Structure.of(graph), monotone=monotone)
    if dataset is None:
        return _from_experiment(case, subgroup, graph)
    everyone = case.everyone or _with_third_group(encode(data, unsided(graph), counts, seed=seed), dataset)
    case = replace(case, everyone=everyone, experiment=experiment)

    earlier = [name for name in subgroup.where if graph.has_edges and name not in case.structure.affected]
    later = [name for name in subgroup.where if name not in earlier]
    narrowed = subgroup.narrowed(case, earlier)
    total = _if_monotone(_total(narrowed, subgroup, later), case, with_experiment)
    fixed = [name for name in later if name in explainable_mediators(graph)]
    held_case = replace(narrowed, dataset=narrowed.dataset.take(subgroup.rows(narrowed.dataset, fixed)))
    if held := held_fixed(held_case):
        held = subgroup.carried(held, held_case, [name for name in later if name not in fixed])
    asked_about = dataset.take(subgroup.rows(dataset, subgroup.where))
    return in_words(
        total, held, narrowed, People.of(asked_about, min_cell, narrowed.used_features, str(subgroup))
    )


def _total(case: Case, subgroup: Subgroup, later: list[str]) -> Finding:
    finding = with_experiment(case)
    carried = subgroup.carried(finding, case, later)
    if not later or finding.contradiction or case.whole.unrecorded:
        return carried
    usable = usable_mediators(case.dataset, case.structure)
    if usable and usable.structure.is_adjustable and set(later) <= set(usable.structure.mediators):
        within = mediated_within(usable, subgroup.rows(case.dataset, later), case.options)
        carried = replace(carried, ends=within.ends.tightened(carried.ends)).assuming(*within.assumptions)
    return carried


def _from_experiment(case: Case, subgroup: Subgroup, graph: FairnessGraph) -> Causation:
    if later := [name for name in subgroup.where if not graph.has_edges or name in case.structure.affected]:
        raise DataError(
            f"An experiment alone can be narrowed only by features that {graph.sensitive} does not affect. "
            f"Declare edges that say so of {series(later)}, or leave it out of where=."
        )
    narrowed = subgroup.narrowed(case, subgroup.where)
    finding = _if_monotone(experiment_alone(narrowed), case, experiment_alone)
    finding = finding.assuming(*sentences.taken_for_granted(case.dataset, ()))
    people = replace(People.of(narrowed.dataset, case.options.min_cell, (), str(subgroup)), disfavoured=None)
    return replace(Causation.of(finding, people), includes=explainable_mediators(graph))


def _if_monotone(finding: Finding, case: Case, bound: Callable[[Case], Finding]) -> Finding:
    """Test monotonicity, if it is assumed, by the lower bound on the share who fare better when protected."""
    if not case.monotone:
        return finding

    def harm(structure: Structure) -> tuple[float, bool]:
        lower = Bounds.of(bound(replace(case.reversed(), structure=structure)).ends, 2).lower
        return lower.value, lower.interval(1 - 2 * CONTRADICTION_LEVEL)[0] > 1e3 * ROUNDING

    structure = case.structure
    total = structure.hiding(structure.mediators)
    mediators_unused = total.is_adjustable and bool(structure.mediators)
    share, certain = harm(total if mediators_unused else structure)
    if certain:
        raise ContradictionError(
            f"The data contradict monotonicity: at least {share:.1%} of people fare better for being in the "
            f"protected group, given what else is assumed. {' '.join(finding.assumptions)} "
            "Call again with monotone=False."
        )
    if share > ROUNDING and not np.any(finding.ends.value[:, 1] > ROUNDING):
        finding = finding.noting(sentences.AT_THE_EDGE)
    if mediators_unused and (finer := harm(structure))[1]:
        finding = replace(
            finding,
            contradiction=f"The data contradict monotonicity or the graph: by what it says of "
            f"{series(structure.mediators)}, at least {finer[0]:.1%} of people fare better for being in the "
            "protected group. These bounds keep monotonicity and set that part of the graph aside.",
        )
    return finding.assuming(sentences.MONOTONICITY)


def unsided(graph: FairnessGraph) -> FairnessGraph:
    """The graph with every value of S kept, and kept apart."""
    by_value = [name for name in graph.sensitive_columns if name not in graph.bins]
    return graph.replace(protected=None, unprotected=None, categorical=[*graph.categorical, *by_value])


def _with_third_group(everyone: Dataset, dataset: Dataset) -> Dataset:
    assert dataset.groups is not None
    (values, outcome), (sensitive, _) = (
        each.categorical([each.sensitive.name, each.outcome.name]) for each in (everyone, dataset)
    )
    codes = dataset.groups.codes(values)
    return replace(
        everyone,
        sensitive=Categorical(sensitive.name, codes, (*sensitive.levels, "neither"), sided=True),
        outcome=replace(outcome, codes=outcome.codes * (codes < 2)),
    )
