"""The tightest bounds that a graph licenses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalfair.causation import sentences
from causalfair.causation.adjusted import adjusted, assumption_free
from causalfair.causation.case import Case
from causalfair.causation.mediated import mediated, usable_mediators
from causalfair.causation.partial import (
    benefit_populations,
    despite_blanks,
    readings,
    unrecorded_shares,
)
from causalfair.causation.programmes import benefit_queries, by_programme
from causalfair.causation.result import Causation, ContradictionError, Finding
from causalfair.causation.sentences import People, series
from causalfair.causation.structure import Structure, explainable_mediators
from causalfair.causation.uncertainty import CONTRADICTION_LEVEL, Ends
from causalfair.data.dataset import Dataset
from causalfair.errors import LimitError
from causalfair.graph.kinds import Independence
from causalfair.prejudice.evidence import Evidence, Options
from causalfair.prejudice.independence import weigh
from causalfair.prejudice.reasons import because
from causalfair.stats import bounds


def exogenous_causation(dataset: Dataset, options: Options) -> Causation:
    """The bounds if S and Y have no common cause, whatever the graph declares."""
    people = People.of(dataset, options.min_cell)
    finding = Case.of(dataset, options).for_everyone(adjusted(dataset, (), options))
    finding = finding.assuming(*sentences.taken_for_granted(dataset, ()))
    return replace(Causation.of(finding, people), includes=explainable_mediators(dataset.graph))


def licensed_causation(dataset: Dataset, options: Options) -> Causation:
    """The bounds that assume only what the graph declares."""
    case = Case.of(dataset, options)
    people = People.of(dataset, options.min_cell, case.used_features)
    return in_words(licensed(case), held_fixed(case), case, people)


def in_words(total: Finding, held: Finding | None, case: Case, people: People) -> Causation:
    graph, covariates = case.dataset.graph, case.structure.covariates
    includes = explainable_mediators(graph)
    if includes and not held and graph.has_edges:
        total = total.noting(f"The graph licenses no figure with {series(includes)} held fixed.")
    granted = sentences.taken_for_granted(case.dataset, covariates)
    if held:
        held = held.assuming(*sentences.taken_for_granted(case.dataset, (*covariates, *includes)))
    causation = Causation.of(total.assuming(*granted), people)
    return replace(causation, includes=includes, held_fixed=Causation.of(held, people) if held else None)


def licensed(case: Case) -> Finding:
    structure = case.structure
    if not structure.has_effect:
        return _no_effect(case, structure.covariates)
    finding = _with_effect(case) if case.has_both_groups else _one_group(case)
    if structure.hiding(structure.mediators).is_adjustable or sentences.NO_ASSUMPTION in finding.assumptions:
        return case.for_everyone(finding)
    # An instrument or a front door combines several rates of everyone.
    return case.for_everyone(finding, error=unrecorded_shares(case.dataset).sum(), pooled=True)


def _with_effect(case: Case) -> Finding:
    structure = case.structure
    total = structure.hiding(structure.mediators)
    if case.monotone and total.is_adjustable:
        return _adjusted(case, total, monotone=True)
    if usable := usable_mediators(case.dataset, structure):
        part = usable.structure
        given = (*part.covariates, *part.mediators)
        if rejection := _rejection(_test_of_no_effect(case, given), case, given, CONTRADICTION_LEVEL):
            return replace(_closed_form(case), contradiction=rejection)
        finding = mediated(usable, case.options, monotone=case.monotone)
        return finding.sharp_if(part.mediators == structure.mediators and _is_all_used(structure))
    if not total.is_adjustable and (front_door := _front_door_despite_blanks(case)):
        return front_door
    return _by_programme(case)


def _front_door_despite_blanks(case: Case) -> Finding | None:
    names = [*case.structure.covariates, *case.structure.mediators]
    samples = readings(case.dataset, names)
    if len(samples) < 2 or not all(usable_mediators(sample, case.structure) for sample in samples):
        return None
    return despite_blanks(
        lambda rows: _with_effect(replace(case, dataset=rows)), case.dataset, names, benefit_populations()
    )


def _adjusted(
    case: Case, structure: Structure, held: Sequence[str] = (), *, monotone: bool = False
) -> Finding:
    """More covariates narrow the bounds only while people stay comparable, so the fewest are tried too."""
    sets = structure.covariates, structure.fewest_covariates([structure.sensitive, *held])
    finding = adjusted(case.dataset, sorted({*sets[0], *held}), case.options, monotone=monotone)
    if finding.sharp or sets[0] == sets[1]:
        return finding
    plainer = adjusted(case.dataset, sorted({*sets[1], *held}), case.options, monotone=monotone)
    if monotone:
        return plainer
    return replace(finding, ends=finding.ends.tightened(plainer.ends)).assuming(*plainer.assumptions)


def _closed_form(case: Case) -> Finding:
    """The bounds that use neither mediators nor instruments."""
    structure = case.structure
    total = structure.hiding(structure.mediators)
    tied = not structure.mediators or (
        structure.has_direct_edge and structure.share_a_hidden_cause(structure.responses)
    )
    if total.is_adjustable:
        finding = _adjusted(case, total)
        return finding.sharp_if(tied and _is_all_used(structure))
    finding = assumption_free(case.dataset, case.options).sharp_if(
        structure.share_a_hidden_cause([structure.sensitive, *structure.responses])
        and not structure.instruments
        and structure.leaves_responses_free(structure.controls)
    )
    if not case.dataset.graph.has_edges:
        return finding
    return finding.noting(sentences.open_back_door(structure.confounders))


def _by_programme(case: Case) -> Finding:
    """The programme's bounds where the graph has an exclusion that it can use, or else the closed form."""
    structure, obstacles = case.structure, []
    for part in _with_exclusions(structure):
        dataset = case.dataset if part.is_adjustable else case.everyone
        try:
            if dataset is None:
                raise LimitError("it needs the rows in neither group, which probabilities_of_causation keeps")
            groups = len(dataset.table().counts[0])
            finding = by_programme(
                dataset, part, benefit_queries(groups), case.options, monotone=case.monotone
            )
        except LimitError as obstacle:
            obstacles.append(sentences.not_solved(obstacle))
            continue
        except ContradictionError as contradiction:
            return replace(_closed_form(case), contradiction=f"{contradiction} {sentences.SET_ASIDE}")
        everything = [structure.sensitive, *structure.responses]
        complete = part is structure or (not obstacles and structure.share_a_hidden_cause(everything))
        finding = finding.sharp_if(complete and groups == 2).noting(*obstacles)
        return finding if part.is_adjustable else finding.assuming(*sentences.pooling(case.dataset))
    return _closed_form(case).noting(*obstacles[-1:])


def _with_exclusions(structure: Structure) -> list[Structure]:
    """The structures, finest first, in which something that is not confounded has no arrow to Y."""
    total = structure.hiding(structure.mediators)
    if total.is_adjustable:
        return [structure] if structure.is_adjustable and not structure.has_direct_edge else []
    if not structure.mediators:
        return [structure] if structure.instruments else []
    moves_a_mediator = set(structure.instruments) - set(total.instruments)
    finer = moves_a_mediator or (structure.instruments and not structure.has_direct_edge)
    return [part for part, useful in ((structure, finer), (total, total.instruments)) if useful]


def held_fixed(case: Case) -> Finding | None:
    """The bounds when the explainable features keep the values that they had, where the graph gives them.

    Monotonicity of the total effect says nothing of this one, so it is never assumed here.
    """
    graph, structure = case.dataset.graph, case.structure
    fixed = explainable_mediators(graph)
    if not (fixed and graph.has_edges):
        return None
    given = tuple(sorted({*structure.covariates, *fixed}))
    if not structure.holding(fixed).has_effect:
        return _no_effect(case, given, fixed)
    rest = structure.hiding(set(structure.mediators) - set(fixed))
    if not rest.unconfounded([structure.sensitive, *fixed], [structure.outcome], structure.covariates):
        return None
    if not case.has_both_groups:
        return case.for_everyone(_one_group(case))
    finding = case.for_everyone(_adjusted(case, rest, fixed))
    finding = finding.assuming(f"No other common cause links {series(fixed)} with {structure.outcome}.")
    return finding.sharp_if(structure.mediators == fixed[:1] and _is_all_used(structure))


def _is_all_used(structure: Structure) -> bool:
    return structure.leaves_responses_free(structure.covariates)


def _one_group(case: Case) -> Finding:
    finding = assumption_free(case.dataset, case.options).sharp_if(False)
    return finding.noting("Nobody in the other group is like these people. Describe them more broadly.")


def _no_effect(case: Case, given: Sequence[str], avoiding: Sequence[str] = ()) -> Finding:
    dataset, options = case.dataset, case.options
    evidence = _test_of_no_effect(case, given)
    if contradiction := _rejection(evidence, case, given, options.significance):
        return replace(case.for_everyone(assumption_free(dataset, options)), contradiction=contradiction)
    zero = 0 * bounds.assumption_free_bounds(dataset.table().counts)
    finding = Finding(
        Ends(zero, np.zeros((options.draws, 3, 2)), "zero by the graph"),
        (sentences.no_path(dataset.graph.sensitive, dataset.graph.outcome, avoiding),),
        sharp=True,
    )
    if evidence is None:
        return finding.noting("The zero rests on the graph alone: these data cannot test it.")
    if evidence.doubt:
        return finding.noting(f"The data neither reject nor confirm the zero: {because(evidence.doubt)}.")
    return finding


def _test_of_no_effect(case: Case, given: Sequence[str]) -> Evidence | None:
    """The evidence against S and Y being independent given these columns, if the graph says that they are."""
    graph = case.whole.graph
    claim = Independence(graph.sensitive, (graph.outcome,), tuple(given))
    return weigh(case.whole, claim, case.options) if graph.implies(claim) else None


def _rejection(evidence: Evidence | None, case: Case, given: Sequence[str], level: float) -> str:
    if evidence is None or evidence.p_value is None or evidence.p_value > level:
        return ""
    alike = f" among people alike in {series(given)}" if given else ""
    return (
        f"The data contradict the graph: it makes {case.structure.outcome} independent of "
        f"{case.structure.sensitive}{alike}, and they are not (p = {max(evidence.p_value, 1e-16):.2g}). An "
        f"arrow or a common cause is missing. {sentences.SET_ASIDE}"
    )
