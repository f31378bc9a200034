"""Evidence that holds whichever way features came to be unknown."""

from dataclasses import replace
from typing import Any

import numpy as np

from causalfair.data.bins import bin_codes
from causalfair.data.columns import any_unknown, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.graph.kinds import Independence
from causalfair.prejudice.dispatch import weigh_complete
from causalfair.prejudice.evidence import LEAST_OVERLAP, Evidence, Options, doubt
from causalfair.prejudice.incomplete import (
    complete_cases,
    outcome_values,
    reweighting,
    with_people,
)
from causalfair.stats.arrays import divide
from causalfair.stats.chunks import spread
from causalfair.stats.variance import Sampling

_BINS_OF_S = 10
_OWN_GAP_SCORE = 2.5


def rejects(evidence: Evidence, options: Options) -> bool:
    return evidence.p_value is not None and evidence.p_value <= options.significance


def despite_blanks(dataset: Dataset, claim: Independence, options: Options) -> Evidence:
    """A verdict must hold in the complete rows, and again when they are weighted to stand for all."""
    complete, blank = complete_cases(dataset, claim.given)
    if blank is None:
        return replace(weigh_complete(dataset, claim, options), reweighted=None)
    unknown: dict[str, Any] = {"rows": blank.rows, "columns": blank.columns}
    if not complete.rows_used:
        return Evidence(None, None, "gap", 0.0, doubt("blank", **unknown), "none", not_compared=blank)
    known = ~any_unknown(dataset.select(claim.given), len(dataset.weights))
    evidence, share = weigh_complete(complete, claim, options), complete.mass.sum() / dataset.mass.sum()
    again, evidence = evidence.reweighted, replace(evidence, reweighted=None)  # It holds the whole fit.
    if (influence := evidence.influence) is not None:
        evidence = replace(
            evidence,
            influence=lambda: spread(influence(), known),
        )
    evidence = replace(evidence, overlap=float(evidence.overlap * share), not_compared=blank)
    if evidence.p_value is None:
        return replace(evidence, doubt=evidence.doubt + doubt("blank", **unknown))
    group = bin_codes(dataset.sensitive, dataset.mass, _BINS_OF_S)
    share = np.min(divide(np.bincount(group, dataset.mass * known), np.bincount(group, dataset.mass), 1.0))
    if (least := evidence.least_overlap * share) < LEAST_OVERLAP <= evidence.least_overlap:
        evidence = replace(evidence, doubt=doubt("mostly blank", share=least, **unknown))
    if len(claim.others) > 1 or (evidence.doubt and not rejects(evidence, options)):
        return evidence

    people = reweighting(dataset, claim.given, [claim.first, *claim.others])
    weighted = (again and again(people[known])) or weigh_complete(
        with_people(dataset, people), claim, options
    )
    differs = doubt("reweighting", **unknown)
    why = differs * bool(weighted.doubt or rejects(weighted, options) != rejects(evidence, options))
    why = why or doubt("blanks differ", **unknown) * _blank_rows_differ(dataset, known, evidence.margin)
    if not rejects(evidence, options):
        return replace(evidence, doubt=why)
    agrees = weighted.p_value is not None and evidence.sign * weighted.sign >= 0
    p_value = max(evidence.p_value or 0, weighted.p_value or 0) if agrees else 1.0
    return replace(
        evidence, p_value=p_value, doubt=differs if p_value > options.significance else evidence.doubt or why
    )


def _blank_rows_differ(dataset: Dataset, known: np.ndarray, margin: float) -> bool:
    """Whether the rows that were not compared have a sizeable gap, and plainly not that of the others."""
    if dataset.groups is None or (values := outcome_values(dataset)) is None:
        return False
    sampling, group = Sampling.of(dataset), distinct_codes(dataset.sensitive)[0]
    own, rest = (
        sampling.mean(values, group * rows) - sampling.mean(values, (1 - group) * rows)
        for rows in (~known, known)
    )
    # A few rows can show no spread of their own.
    people = np.maximum(np.bincount(group, dataset.weights * ~known, 2), 1)
    least = np.sqrt(np.cov(values, aweights=dataset.mass, ddof=0) * np.sum(1 / people))
    error = max(sampling.error(own - rest), float(least))
    return bool(abs(own.value) > margin and abs(own.value - rest.value) > _OWN_GAP_SCORE * error)
