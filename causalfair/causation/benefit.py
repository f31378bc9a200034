"""The share of people who benefit from their group: PN, PS and PNS, from observed data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalfair.causation import sentences
from causalfair.causation.closed_forms import adjusted, assumption_free, usable_mediators
from causalfair.causation.engine import Case, tightest
from causalfair.causation.estimands import CAUSATION
from causalfair.causation.structure import Structure, explainable_mediators
from causalfair.causation.uncertainty import Ends, Finding
from causalfair.causation.worlds import Query
from causalfair.graph.kinds import Independence
from causalfair.prejudice.evidence import Evidence
from causalfair.prejudice.independence import weigh
from causalfair.stats import bounds


def total_effect(case: Case) -> Finding:
    """The tightest bounds that the graph allows."""
    if not case.structure.has_effect:
        return _no_effect(case, case.structure.covariates)
    if not case.has_both_groups:
        return _one_group(case)
    finding = tightest(case, Query.of(CAUSATION, monotone=case.monotone), _closed_form)
    assert finding is not None
    return finding


def _closed_form(case: Case) -> Finding:
    """It is sharp only if the graph says no more than it uses."""
    structure, graph = case.structure, case.dataset.graph
    adjustable, all_used = structure.total.is_adjustable, structure.says_no_more_than(structure.covariates)
    if case.monotone and adjustable:
        finding = _adjusted(case, structure.total, monotone=True)
    elif usable := usable_mediators(case.dataset, structure):
        finding = usable.finding(case.options, monotone=case.monotone).sharp_if(
            usable.structure.mediators == structure.mediators and all_used
        )
    elif adjustable:
        tied = not structure.mediators or (
            structure.has_direct_edge and structure.share_a_hidden_cause(structure.responses)
        )
        finding = _adjusted(case, structure.total).sharp_if(tied and all_used)
    else:
        finding = assumption_free(case.dataset, case.options).sharp_if(
            structure.share_a_hidden_cause([structure.sensitive, *structure.responses])
            and structure.says_no_more_than(structure.controls)
        )
        finding = finding.noting(*[sentences.open_back_door(structure.confounders)] * graph.has_edges)
    return finding.sharp_if(adjustable or not (structure.instruments or graph.selected))


def _adjusted(
    case: Case, structure: Structure, held: Sequence[str] = (), *, monotone: bool = False
) -> Finding:
    """More covariates narrow the bounds only while people stay comparable, so the fewest are tried too."""
    sets = structure.covariates, structure.fewest_covariates([structure.sensitive, *held])
    finding = adjusted(case.dataset, sorted({*sets[0], *held}), case.options, monotone=monotone)
    if finding.sharp or sets[0] == sets[1]:
        return finding
    plainer = adjusted(case.dataset, sorted({*sets[1], *held}), case.options, monotone=monotone)
    return plainer if monotone else finding.tightened(plainer)


def held_fixed(case: Case, *, picked: bool = False) -> Finding | None:
    """The bounds when the explainable features keep the values that they had, if any can be had.

    Monotonicity of the total effect says nothing of this one, so it is never assumed here. Only the closed
    form serves people who were ``picked`` by their values of those features.
    """
    graph, structure = case.dataset.graph, case.structure
    if not (graph.has_edges and (fixed := explainable_mediators(graph))):
        return None
    if not structure.holding(fixed).has_effect:
        return _no_effect(case, sorted({*structure.covariates, *fixed}), fixed)
    if not case.has_both_groups:
        return _one_group(case)

    def closed_form(case: Case) -> Finding | None:
        structure = case.structure
        rest = structure.hiding(set(structure.mediators) - set(fixed))
        if not rest.unconfounded([structure.sensitive, *fixed], [structure.outcome], structure.covariates):
            return None
        finding = _adjusted(case, rest, fixed).assuming(sentences.no_other_cause(fixed, structure.outcome))
        return finding.sharp_if(
            structure.mediators == fixed[:1] and structure.says_no_more_than(structure.covariates)
        )

    if picked:
        return closed_form(case)
    closed = None if case.knowledge else closed_form(case)
    return closed or tightest(case, Query.of(CAUSATION, fixed), closed_form)


def _one_group(case: Case) -> Finding:
    return assumption_free(case.dataset, case.options).sharp_if(False).noting(sentences.ONE_GROUP)


def _no_effect(case: Case, given: Sequence[str], avoiding: Sequence[str] = ()) -> Finding:
    dataset, options = case.dataset, case.options
    evidence, contradiction = evidence_of_no_effect(case, given)
    if contradiction:
        return replace(assumption_free(dataset, options), contradiction=contradiction)
    zero = 0 * bounds.assumption_free_bounds(dataset.table().counts)
    assumption = sentences.no_path(dataset.graph.sensitive, dataset.graph.outcome, avoiding)
    finding = Finding(Ends(zero, np.zeros((options.draws, 3, 2)), "zero by the graph"), (assumption,), True)
    return finding.noting(*sentences.unconfirmed_zero(evidence))


def evidence_of_no_effect(case: Case, given: Sequence[str]) -> tuple[Evidence | None, str]:
    """If the graph makes S and Y independent given these columns, the evidence, and any contradiction."""
    graph = case.whole.graph
    claim = Independence(graph.sensitive, (graph.outcome,), tuple(given))
    evidence = weigh(case.whole, claim, case.options) if graph.implies(claim) else None
    if evidence is None or evidence.p_value is None or evidence.p_value > case.options.significance:
        return evidence, ""
    return evidence, sentences.not_independent(graph.sensitive, graph.outcome, given, evidence.p_value)
