"""The tightest bounds that a graph licenses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalfair.arithmetic import bounds
from causalfair.data.dataset import Dataset
from causalfair.data.kinds import Independence
from causalfair.inference.causation.adjusted import adjusted, assumption_free
from causalfair.inference.causation.mediated import mediated, usable_mediators
from causalfair.inference.causation.result import Causation, Finding
from causalfair.inference.causation.sentences import People, series
from causalfair.inference.causation.structure import Structure
from causalfair.inference.causation.uncertainty import CONTRADICTION_LEVEL, Ends
from causalfair.inference.evidence import Evidence, Options
from causalfair.inference.independence import weigh


def exogenous_causation(dataset: Dataset, options: Options) -> Causation:
    """The bounds if S and Y have no common cause, whatever the graph declares."""
    people = People.of(dataset)
    causation = Causation.of(with_data_assumptions(adjusted(dataset, (), options), dataset), people)
    return replace(causation, includes=explainable_mediators(dataset))


def licensed_causation(dataset: Dataset, options: Options) -> Causation:
    """The bounds that assume only what the graph declares."""
    people = People.of(dataset)
    return in_words(licensed(dataset, options), held_fixed(dataset, options), dataset, people)


def in_words(total: Finding, held: Finding | None, dataset: Dataset, people: People) -> Causation:
    includes = explainable_mediators(dataset)
    if includes and not held and dataset.graph.has_edges:
        total = total.noting(f"The graph licenses no figure with {series(includes)} held fixed.")
    causation = Causation.of(with_data_assumptions(total, dataset), people)
    return replace(causation, includes=includes, held_fixed=held and Causation.of(held, people))


def explainable_mediators(dataset: Dataset) -> tuple[str, ...]:
    """The explainable features through which S may act. Without edges, that is any of them."""
    graph = dataset.graph
    between = Structure.of(graph).mediators if graph.has_edges else graph.explainable
    return tuple(name for name in graph.explainable if name in between)


def with_data_assumptions(finding: Finding, dataset: Dataset) -> Finding:
    """Add what the reading of the data takes for granted."""
    graph, added = dataset.graph, []
    if dataset.outcomes and dataset.outcomes.neither:
        left_out = series(dataset.outcomes.neither)
        added.append(
            f"{graph.sensitive} has no bearing on who has {graph.outcome} = {left_out}, left out here."
        )
    if graph.has_edges and (
        binned := [name for name in Structure.of(graph).covariates if name in graph.bins]
    ):
        added.append(f"Differences inside a bin of {series(binned)} do not matter.")
    return replace(finding, assumptions=(*finding.assumptions, *added))


def licensed(dataset: Dataset, options: Options, *, monotone: bool = False) -> Finding:
    if not dataset.graph.has_edges:
        return assumption_free(dataset, options)
    structure = Structure.of(dataset.graph)
    if not structure.has_effect:
        return _no_effect(dataset, structure.covariates, options)
    total = structure.hiding(structure.mediators)
    contradiction = ""
    usable = None if monotone and total.is_adjustable else usable_mediators(dataset, structure)
    if usable:
        part, counts = usable
        given = (*part.covariates, *part.mediators)
        contradiction = _rejection(
            _test_of_no_effect(dataset, given, options), dataset, given, CONTRADICTION_LEVEL
        )
        if not contradiction:
            finding = mediated(part, counts, options, monotone=monotone)
            return _sharp_if(finding, part.mediators == structure.mediators and _is_all_used(structure))
    if total.is_adjustable:
        finding = adjusted(dataset, total.covariates, options, monotone=monotone)
        finding = _sharp_if(finding, monotone or (not structure.mediators and _is_all_used(structure)))
    else:
        finding = _confounded(dataset, structure, options, monotone=monotone)
    return replace(finding, contradiction=contradiction or finding.contradiction)


def held_fixed(dataset: Dataset, options: Options, *, monotone: bool = False) -> Finding | None:
    """The bounds when the explainable features keep the values that they had, where the graph gives them."""
    fixed = explainable_mediators(dataset)
    if not (fixed and dataset.graph.has_edges):
        return None
    structure = Structure.of(dataset.graph)
    held = structure.holding(fixed)
    given = tuple(sorted({*structure.covariates, *fixed}))
    if not held.has_effect:
        return _no_effect(dataset, given, options, f" that avoids {series(fixed)}")
    rest = structure.hiding(set(structure.mediators) - set(fixed))
    if not rest.unconfounded([structure.sensitive, *fixed], [structure.outcome], structure.covariates):
        return None
    finding = adjusted(dataset, given, options, monotone=monotone)
    apart = f"No hidden cause links {series(fixed)} with {structure.outcome}."
    sharp = structure.mediators == fixed[:1] and _is_all_used(structure)
    return _sharp_if(replace(finding, assumptions=(*finding.assumptions, apart)), sharp)


def _is_all_used(structure: Structure) -> bool:
    return structure.leaves_responses_free(structure.covariates)


def _sharp_if(finding: Finding, condition: bool) -> Finding:
    return replace(finding, sharp=finding.sharp and condition)


def _no_effect(dataset: Dataset, given: Sequence[str], options: Options, avoiding: str = "") -> Finding:
    evidence = _test_of_no_effect(dataset, given, options)
    if contradiction := _rejection(evidence, dataset, given, options.significance):
        return replace(assumption_free(dataset, options), contradiction=contradiction)
    graph = dataset.graph
    zero = 0 * bounds.assumption_free_bounds(dataset.table().counts)
    finding = Finding(
        Ends(zero, np.zeros((options.draws, 3, 2)), "zero by the graph"),
        (f"No directed path{avoiding} leads from {graph.sensitive} to {graph.outcome}.",),
        sharp=True,
    )
    if evidence is None:
        return finding.noting("The zero rests on the graph alone: these data cannot test it.")
    if evidence.doubt:
        return finding.noting(f"The data neither reject nor confirm the zero: {evidence.doubt}.")
    return finding


def _test_of_no_effect(dataset: Dataset, given: Sequence[str], options: Options) -> Evidence | None:
    """The evidence against S and Y being independent given these columns, if the graph says that they are."""
    claim = Independence(dataset.graph.sensitive, (dataset.graph.outcome,), tuple(given))
    return weigh(dataset, claim, options) if dataset.graph.implies(claim) else None


def _rejection(evidence: Evidence | None, dataset: Dataset, given: Sequence[str], level: float) -> str:
    if evidence is None or evidence.p_value is None or evidence.p_value > level:
        return ""
    alike = f" among people alike in {series(given)}" if given else ""
    return (
        f"The data contradict the graph: it makes {dataset.outcome.name} independent of "
        f"{dataset.sensitive.name}{alike}, and they are not (p = {evidence.p_value:.2g}). An arrow or a "
        "common cause is missing, so the bounds do not rest on that claim."
    )


def _confounded(dataset: Dataset, structure: Structure, options: Options, *, monotone: bool) -> Finding:
    pair = [structure.sensitive, structure.outcome]
    total = structure.hiding(structure.mediators)
    sharp = structure.share_a_hidden_cause(pair) and not (structure.mediators or structure.instruments)
    finding = assumption_free(
        dataset, options, sharp=sharp and structure.leaves_responses_free(structure.controls)
    )
    causes = series(map(repr, total.hidden_causes(pair[:1], pair[1:])))
    return finding.noting(f"No observed columns close the back-door path through {causes}, which is hidden.")
