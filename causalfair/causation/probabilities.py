"""Bounds on the probabilities of causation and on other counterfactual statements, from whatever is known."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from causalfair.causation import sentences
from causalfair.causation.benefit import held_fixed, total_effect
from causalfair.causation.closed_forms import adjusted, filled_table, usable_mediators
from causalfair.causation.engine import Case, tightest, unsided
from causalfair.causation.estimands import Estimands, Subgroup, level_flags
from causalfair.causation.experiments import (
    beside_experiment,
    beside_programme,
    experiment_alone,
    with_experiment,
)
from causalfair.causation.graph_check import refutation
from causalfair.causation.knowledge import Knowledge, checked_knowledge
from causalfair.causation.missing import Arms, despite_blanks, despite_unrecorded, unrecorded_shares
from causalfair.causation.results import Causation, CounterfactualBounds, People
from causalfair.causation.selection import as_selected, read
from causalfair.causation.structure import Structure, explainable_mediators
from causalfair.causation.uncertainty import CONTRADICTION_LEVEL, ROUNDING, Cells, ContradictionError, Finding
from causalfair.causation.worlds import Query
from causalfair.data.columns import Categorical, Floats
from causalfair.data.dataset import Dataset, check_graph_given, encode
from causalfair.data.selection import selection_notes
from causalfair.display.privacy import MIN_CELL, any_too_few
from causalfair.errors import CausalFairError, DataError, LimitError
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import refuse_past
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.results.omissions import Omissions
from causalfair.stats import bounds
from causalfair.stats.arrays import divide
from causalfair.stats.estimate import DRAWS
from causalfair.stats.variance import Sampling

MAX_PAIRS = 1_000


def probabilities_of_causation(
    data: Any,
    graph: FairnessGraph,
    monotone: bool = False,
    experiment: Any = None,
    *,
    where: Mapping[str, Any] | None = None,
    assume: Knowledge | Sequence[Knowledge] | None = None,
    counts: str | None = None,
    experiment_counts: str | None = None,
    learner: Any = None,
    seed: int = 0,
    draws: int = DRAWS,
    significance: float = 0.05,
    min_cell: int = MIN_CELL,
) -> Causation:
    """Bound PN, PS and PNS as tightly as the graph, and any experiment, allow.

    Parameters
    ----------
    data : path, data frame, Sample or None
        The observed decisions, or None when there is only an experiment.
    graph : FairnessGraph
        It must name the protected and favourable values. Without edges, nothing is assumed.
    monotone : bool
        Assume that nobody fares better for being in the protected group.
    experiment : path or data frame, optional
        Rows from the same population in which S was assigned at random, as in an audit study. Beside
        observed data, they must be independent and of equal weight.
    where : dict, optional
        A subgroup or one person's profile: by feature, a value, a list or a ``(low, high)`` range.
    assume : list of Monotone, Impossible and Share, optional
        What is known besides the graph. It narrows the bounds from observed data.
    counts, experiment_counts : str, optional
        Columns of frequencies. The experiment uses ``counts`` too if it has that column.
    learner : scikit-learn estimator, optional
        Cross-fitted in place of the default regressions, where strata are too sparse to compare.
    seed, draws : int
        The seed and the number of the draws behind each interval.
    significance : float
        The level at which the data reject a graph that gives S no effect.
    min_cell : int, default 5
        The fewest people of a group whose figures are printed, plotted or exported.

    Returns
    -------
    Causation
        The bounds, with what they assume and whether they are sharp.

    Raises
    ------
    ContradictionError
        The data rule out monotonicity or ``assume``, or cannot share a population with the experiment.

    References
    ----------
    Tian, J. and Pearl, J. (2000). Probabilities of causation: bounds and identification.
    Mueller, S., Li, A. and Pearl, J. (2022). Causes of effects: learning individual responses from
    population data.

    Examples
    --------
    >>> import causalfair as cf
    >>> roles = dict(outcome="Admit", favorable="Admitted", sensitive="Gender", protected="Female")
    >>> graph = cf.FairnessGraph("Gender -> Admit", **roles)
    >>> ps = cf.probabilities_of_causation(cf.berkeley(), graph, counts="Freq").ps
    >>> round(ps.lower.value, 3), round(ps.upper.value, 3)
    (0.203, 0.639)
    """
    options = Options(significance, draws=draws, seed=seed, min_cell=min_cell, learner=learner)
    if data is None and experiment is None:
        raise DataError("There are no data. Give the observed decisions, an experiment, or both.")
    if not isinstance(where, Mapping | None):
        raise DataError(f"where= maps features to values, as in {{'Dept': 'A'}}; got {where!r}.")
    dataset = None if data is None else read(data, graph, counts, seed)
    graph = graph if dataset is None else dataset.graph
    if experiment is not None:
        experiment = _read_experiment(experiment, graph, experiment_counts, counts, seed, alone=data is None)
    subgroup, source = Subgroup(where or {}), dataset or experiment
    source.binary(sentences.PURPOSE)
    subgroup.check(source)
    case = replace(Case.of(source, options), structure=Structure.of(graph), monotone=monotone)
    earlier = [name for name in subgroup.where if graph.has_edges and name not in case.structure.affected]
    later = [name for name in subgroup.where if name not in earlier]
    if dataset is None:
        if assume:
            raise DataError("assume= needs observed data. Give them, or leave it out.")
        if later:
            raise DataError(
                f"An experiment alone can be narrowed only by features that {graph.sensitive} does not "
                f"affect. Declare edges that say so of {sentences.series(later)}, or leave it out of where=."
            )
        narrowed = case.narrowed(subgroup, earlier)
        finding = _if_monotone(experiment_alone(narrowed), case, experiment_alone)
        people = replace(People.of(narrowed.dataset, (), min_cell), where=str(subgroup), assigned=True)
        finding = finding.assuming(*sentences.taken_for_granted(source, ()))
        return Causation.of(finding, people, explainable_mediators(graph))

    case = replace(case.with_everyone(data, counts), experiment=experiment)
    case = replace(case, knowledge=checked_knowledge(assume, dataset))
    refuted = refutation(dataset, case.structure, options)
    case, narrowed = case.heeding(refuted), case.narrowed(subgroup, earlier).heeding(refuted)
    total = _if_monotone(_total_within(narrowed, subgroup, later), case, with_experiment)
    fixed = [name for name in later if name in explainable_mediators(graph)]
    held_case = replace(narrowed, experiment=None).narrowed(subgroup, fixed)
    held_case = replace(held_case, structure=narrowed.structure)
    if not fixed or (held := held_fixed(held_case, picked=True)) is None:
        held, held_case, fixed = held_fixed(narrowed), narrowed, []
    if held:
        held = _carried(held, held_case, subgroup, [name for name in later if name not in fixed])
        held = replace(held, ends=held.ends.of_some(subgroup.rows(narrowed.rows, fixed)))
    return _result(total, held, narrowed, dataset.take(subgroup.rows(dataset, subgroup.where)), str(subgroup))


def causation_of(dataset: Dataset, options: Options) -> Causation:
    """The bounds that assume only what the graph declares."""
    dataset.binary(sentences.PURPOSE)
    case = Case.of(as_selected(dataset), options)
    case = case.heeding(refutation(case.dataset, case.structure, options))
    return _result(total_effect(case), held_fixed(case), case, case.dataset)


def exogenous_causation(dataset: Dataset, options: Options) -> Causation:
    """The bounds if S and Y have no common cause, whatever the graph declares."""
    dataset.binary(sentences.PURPOSE)
    finding = adjusted(dataset, (), options).assuming(*sentences.taken_for_granted(dataset, ()))
    people, includes = People.of(dataset, (), options.min_cell), explainable_mediators(dataset.graph)
    return Causation.of(finding.noting(*selection_notes(dataset)), people, includes)


def _result(
    total: Finding, held: Finding | None, case: Case, asked_about: Dataset, where: str = ""
) -> Causation:
    dataset, covariates = case.dataset, case.structure.covariates
    people = People.of(asked_about, _used(dataset, case.structure), case.options.min_cell)
    people, includes = replace(people, where=where), explainable_mediators(dataset.graph)
    if includes and not held and dataset.graph.has_edges:
        total = total.noting(sentences.not_held_fixed(includes))
    total = total.noting(*selection_notes(case.whole))
    total = total.assuming(*sentences.taken_for_granted(dataset, covariates))
    causation = Causation.of(total, people, includes)
    if held is None:
        return causation
    held = replace(held, ends=held.ends.in_step(Sampling.of(case.rows), case.options.seed + 1, total.ends))
    held = held.assuming(*sentences.taken_for_granted(dataset, (*covariates, *includes)))
    return replace(causation, held_fixed=Causation.of(held, people))


def _used(dataset: Dataset, structure: Structure) -> list[str]:
    """The features that some method may hold fixed."""
    used = {*structure.covariates, *structure.mediators, *structure.instruments, *structure.controls}
    return [name for name in dataset.features if name in used]


def _total_within(case: Case, subgroup: Subgroup, later: list[str]) -> Finding:
    """The total effect among those who also fit in these features, which S may affect."""
    finding = with_experiment(case)
    carried = _carried(finding, case, subgroup, later)
    if not later or finding.contradiction or case.whole.unrecorded:
        return carried
    usable = usable_mediators(case.dataset, case.structure)
    if usable and usable.structure.is_adjustable and set(later) <= set(usable.structure.mediators):
        within = usable.finding_within(subgroup.rows(case.dataset, later), case.options)
        carried = replace(carried, ends=within.ends.tightened(carried.ends)).assuming(*within.assumptions)
    return carried


def _carried(finding: Finding, case: Case, subgroup: Subgroup, names: Sequence[str]) -> Finding:
    """Bounds for those who fit in features that S may affect, among whom may be all or none who benefit."""
    if not names:
        return finding
    outside, (group, outcome) = ~subgroup.rows(case.dataset, names), case.dataset.binary(sentences.PURPOSE)
    cells, ends = Cells.of(case.dataset, (1 * outside, group.codes, outcome.codes), (2, 2, 2)), finding.ends
    value = bounds.bounds_within(np.nan_to_num(ends.value).clip(0, 1), cells.counts)
    tables = cells.draws(len(ends.draws), case.options.rng())
    draws = bounds.bounds_within(np.nan_to_num(ends.draws).clip(0, 1), tables)
    finding = replace(finding, ends=replace(ends, value=value, draws=draws), attained=None)
    if not np.any(value[:, 1] > 0):
        return finding
    return finding.sharp_if(False).noting(sentences.described_by_effects(case.structure.sensitive, names))


def _if_monotone(finding: Finding, case: Case, bound: Callable[[Case], Finding]) -> Finding:
    """Test monotonicity, if assumed, by a lower bound on the share who gain from being protected."""
    if not case.monotone:
        return finding

    def harm(structure: Structure) -> tuple[float, bool]:
        lower = bound(replace(case.reversed(), structure=structure)).ends.estimate(2, 0)
        return lower.value, lower.interval(1 - 2 * CONTRADICTION_LEVEL)[0] > 1e3 * ROUNDING

    structure = case.structure
    mediators_unused = structure.total.is_adjustable and bool(structure.mediators)
    share, certain = harm(structure.total if mediators_unused else structure)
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
            finding, contradiction=sentences.not_monotone_by_mediators(structure.mediators, finer[0])
        )
    return finding.assuming(sentences.MONOTONICITY)


def _read_experiment(
    experiment: Any,
    graph: FairnessGraph,
    counts: str | None,
    shared: str | None,
    seed: int,
    alone: bool = False,
) -> Dataset:
    """S, Y and the graph's features that it holds. It may use the data's ``shared`` counts column."""

    def columns(features: Iterable[str]) -> Dataset:
        kept = {*graph.sensitive_columns, graph.outcome, *features}
        roles = graph.replace(
            edges=None,
            hidden=(),
            selected=(),
            explainable=(),
            unexplainable=features,
            categorical=kept.intersection(graph.categorical),
            continuous=kept.intersection(graph.continuous),
            bins={name: cuts for name, cuts in graph.bins.items() if name in kept},
        )
        return encode(experiment, roles, counts, seed=seed)

    try:
        held = columns(()).unused_columns
        counts = counts or (shared if shared in held else None)
        dataset = columns(
            [name for name in graph.features if name in held and not isinstance(graph.bins.get(name), int)]
        )
        return dataset if alone else dataset.independent("Joining it to observed data")
    except CausalFairError as error:
        raise type(error)(f"In the experiment: {error}") from None


def counterfactual_bounds(
    data: Any,
    graph: FairnessGraph,
    outcomes: Mapping[Any, Any],
    *,
    given: Mapping[str, Any] | None = None,
    assume: Knowledge | Sequence[Knowledge] | None = None,
    experiment: Any = None,
    counts: str | None = None,
    experiment_counts: str | None = None,
    seed: int = 0,
    draws: int = DRAWS,
    min_cell: int = MIN_CELL,
) -> CounterfactualBounds:
    """Bound the share of people who would have each of these outcomes under each of these values of S.

    Parameters
    ----------
    data : path, data frame or Sample
        The observed decisions. S and Y must be categorical, and may have many values.
    graph : FairnessGraph
        Its protected and favourable values play no part.
    outcomes : dict
        From values of S to a value of Y, or a list, as in ``{"a": "loan", "b": "refused"}``.
    given : dict, optional
        The values of S or Y that these people in fact had, by column. By default, everyone.
    assume, experiment, counts, experiment_counts, seed, draws, min_cell
        As for `probabilities_of_causation`.

    Returns
    -------
    CounterfactualBounds

    References
    ----------
    Balke, A. and Pearl, J. (1997). Bounds on treatment effects from studies with imperfect compliance.
    Li, A. and Pearl, J. (2024). Probabilities of causation with nonbinary treatment and effect.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph("Gender -> Admit", outcome="Admit", sensitive="Gender")
    >>> asked = {"Male": "Admitted", "Female": "Rejected"}
    >>> found = cf.counterfactual_bounds(cf.berkeley(), graph, asked, counts="Freq")
    >>> round(found.lower.value, 3), round(found.upper.value, 3)
    (0.142, 0.445)
    """
    options = Options(draws=draws, seed=seed, min_cell=min_cell)
    check_graph_given(graph)
    dataset = whole = read(data, unsided(graph).replace(favorable=None, unfavorable=None), counts, seed)
    graph = dataset.graph
    sensitive, outcome = dataset.categorical([graph.sensitive, graph.outcome])
    refuse_past(
        MAX_PAIRS, len(sensitive.levels) * len(outcome.levels), "pairs of S and Y values", "Pool some."
    )
    dataset = replace(dataset, sensitive=replace(sensitive, sided=True), outcome=replace(outcome, sided=True))
    estimand, arms = Estimands.stated(sensitive, outcome, outcomes, given or {}), None
    case = replace(Case.of(dataset, options), knowledge=checked_knowledge(assume, dataset))
    case = case.heeding(refutation(whole, case.structure, options))
    if experiment is not None:
        arms = _arms(_read_experiment(experiment, graph, experiment_counts, counts, seed), sensitive, outcome)
    finding, structure = _statement(case, estimand, arms), case.structure.total
    finding = finding.assuming(*sentences.taken_for_granted(dataset, structure.covariates))
    finding = finding.noting(*selection_notes(dataset))
    constrained, asked = ~estimand.wanted.all(axis=1), estimand.given[0].any(axis=1)
    sizes = np.array(
        [np.bincount(sensitive.codes, dataset.weights), *([arms.counts.sum(axis=-1)] if arms else [])]
    )
    withheld = any_too_few(sizes[:, constrained | (asked & ~asked.all())], min_cell)
    omissions = Omissions.of(dataset, _used(dataset, structure), min_cell)
    return CounterfactualBounds.of(finding, People(dataset, omissions, withheld))


def _statement(case: Case, estimand: Estimands, arms: Arms | None) -> Finding:
    dataset, options = case.dataset, case.options

    def closed_form(case: Case, arms: Arms | None = None) -> Finding:
        total = case.structure.total
        if total.covariates and case.rows is not dataset:  # The missing outcomes could fill one stratum.
            total = Structure.unknown(total.sensitive, total.outcome)
        bound = partial(_frechet_bounds, structure=total, estimand=estimand, arms=arms, options=options)
        held = total.covariates * (total.is_adjustable and arms is None)
        finding = despite_blanks(bound, dataset, held, estimand) or bound(dataset)
        # Each value of S that the statement constrains brings one estimated rate, or count, into the bounds.
        if arms is None:
            return despite_unrecorded(finding, dataset, estimand, own=unrecorded_shares(dataset).sum())
        pooled = arms.slack(dataset) * (~estimand.wanted.all(axis=1)).sum()
        return despite_unrecorded(finding, dataset, estimand, pooled=pooled)

    try:
        query = Query.of(estimand)
        if arms is None:
            return tightest(case, query, closed_form, plain=True) or closed_form(case)
        both = beside_programme(dataset, case.structure.total, query, options, arms)
    except LimitError as obstacle:
        finding = closed_form(case, arms).noting(sentences.not_solved(obstacle))
        return replace(finding, contradiction=case.contradiction)
    if case.structure.mediators or case.structure.covariates or case.knowledge or dataset.graph.selected:
        both = both.loosened().tightened(tightest(case, query, closed_form, plain=True) or both)
    return replace(both, contradiction=case.contradiction)


def _arms(experiment: Dataset, sensitive: Categorical, outcome: Categorical) -> Arms:
    """The experiment, in the observed data's order of values."""
    places = [
        [level_flags(ours, level).argmax() for level in theirs.levels]
        for ours, theirs in zip(
            (sensitive, outcome), experiment.categorical([sensitive.name, outcome.name]), strict=True
        )
    ]
    arms, counts = Arms.of(experiment), np.zeros((len(sensitive.levels), len(outcome.levels)))
    counts[np.ix_(*places)] = arms.counts
    return arms._replace(counts=counts)


def _frechet_bounds(
    dataset: Dataset, structure: Structure, estimand: Estimands, arms: Arms | None, options: Options
) -> Finding:
    def bounded(table: Floats, if_assigned: Floats) -> Floats:
        chances = divide((if_assigned * estimand.wanted).sum(axis=-1), if_assigned.sum(axis=-1), np.nan)
        found = bounds.joint_bounds(table, estimand.wanted, estimand.given[0], chances)
        return np.asarray(found[..., None, :])

    if arms is not None:
        both, _ = beside_experiment(dataset, (), arms.counts[None], arms.slack(dataset))
        run = arms.counts.any(axis=-1, keepdims=True)
        ends = both.ends([lambda table: bounded(table[..., 0, :, :], table[..., 1, :, :] * run)], options, 2)
        return Finding(ends, (sentences.EXPERIMENT,))
    if structure.is_adjustable and (cells := filled_table(dataset, structure.covariates)):
        assumption = sentences.exogeneity(structure.sensitive, structure.outcome, structure.covariates)
        return Finding(cells.ends([lambda table: bounded(table, table)], options), (assumption,))
    return Finding(Cells.by_stratum(dataset).ends([lambda table: bounded(table, 0 * table)], options))
