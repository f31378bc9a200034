"""Tests of the six kinds of prejudice."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.special import ndtri

from causalfair.data.columns import Categorical, Floats, distinct_codes
from causalfair.data.dataset import Dataset, encode
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import GraphError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import FAMILIES, Independence, check_kind
from causalfair.prejudice.evidence import (
    GAP_TOLERANCE,
    Evidence,
    Options,
    Verdict,
    figure,
    verdicts,
)
from causalfair.prejudice.independence import weigh_each
from causalfair.prejudice.results.verdict import PrejudiceTest
from causalfair.stats.corrections import step_down
from causalfair.stats.estimate import DRAWS, Z_95


def prejudice_test(
    data: Any,
    graph: FairnessGraph,
    kind: str,
    *,
    counts: str | None = None,
    seed: int = 0,
    significance: float = 0.05,
    tolerance: float = GAP_TOLERANCE,
    draws: int = DRAWS,
    min_cell: int = MIN_CELL,
) -> PrejudiceTest:
    """Test one kind of prejudice, with no correction for other tests."""
    check_kind(kind)
    options = Options(significance, tolerance, draws, seed, min_cell)
    dataset = encode(data, graph, counts, seed=seed)
    require_sides(dataset)
    evidence = gather_evidence(dataset, [kind], options)
    return conclude_kind(dataset, kind, evidence, {}, options)


def require_sides(dataset: Dataset) -> None:
    """Which of two values is protected, or favourable, cannot be guessed, and decides every sign."""
    for column, role in (dataset.sensitive, "protected"), (dataset.outcome, "favorable"):
        if isinstance(column, Categorical) and not column.sided and len(column.levels) <= 2:
            raise GraphError(
                f"Column {column.name!r} holds {listing(column.levels)}. Say which is {role} with {role}=."
            )


def _given_explainable(graph: FairnessGraph) -> Independence:
    return Independence(graph.sensitive, graph.unexplainable, graph.explainable)


def gather_evidence(dataset: Dataset, kinds: Sequence[str], options: Options) -> dict[Independence, Evidence]:
    """The evidence on each distinct independence that these kinds need."""
    claims = [dataset.graph.independence(kind) for kind in kinds]
    if "explainable_latent" in kinds:
        claims.append(_given_explainable(dataset.graph))
    claims = [claim for claim in dict.fromkeys(claims) if claim.others]
    return dict(zip(claims, weigh_each(dataset, claims, options), strict=True))


def corrected(
    graph: FairnessGraph, claims: Sequence[Independence], p_values: Any, information: Any
) -> Floats:
    """An audit's adjusted p-values ``(..., comparison, claim)``. Latent tests are corrected apart."""
    adjusted, information = np.array(p_values, dtype=float), np.asarray(information)
    for family in FAMILIES:
        members = set(map(graph.independence, family))
        places = [place for place, claim in enumerate(claims) if claim in members]
        adjusted[..., places] = step_down(adjusted[..., places], information[..., places])
    return adjusted


def conclude_kind(
    dataset: Dataset,
    kind: str,
    evidence: Mapping[Independence, Evidence],
    adjusted: Mapping[Independence, float],
    options: Options,
) -> PrejudiceTest:
    """The verdict on one kind, by its adjusted p-value where there is one."""
    graph = dataset.graph
    claim = graph.independence(kind)
    test = conclude(dataset, kind, claim, evidence.get(claim), adjusted.get(claim), options)
    if kind != "explainable_latent" or not (graph.explainable and graph.unexplainable):
        return test
    claim = _given_explainable(graph)
    # It qualifies the finding beside it, so it may not be the more significant of the two.
    gated = max(evidence[claim].p_value or 0, test.p_adjusted or 0)
    held_fixed = conclude(dataset, kind, claim, evidence[claim], gated, options)
    reason, explainable = test.reason, ", ".join(graph.explainable)
    if test.verdict == "detected":
        reason += {
            "detected": f" It remains with {explainable} held fixed.",
            "negligible": " The explainable features account for it: "
            f"it vanishes with {explainable} held fixed.",
            "inconclusive": f" It is not found with {explainable} held fixed, so that may account for it.",
        }[held_fixed.verdict]
    return replace(test, reason=reason, given_explainable=held_fixed)


def conclude(
    dataset: Dataset,
    kind: str,
    claim: Independence,
    evidence: Evidence | None,
    p_adjusted: float | None,
    options: Options,
) -> PrejudiceTest:
    rows = dataset.rows_used, dataset.rows_dropped
    if evidence is None:
        lacking = "unexplainable features" if kind == "explainable_latent" else "features"
        reason = f"The graph has no {lacking}, so there is nothing to test."
        return PrejudiceTest(
            kind, claim, "not_applicable", reason, None, None, None, None, None, 0.0, "none", *rows
        )
    if evidence.p_value is None or p_adjusted is None:
        p_adjusted = evidence.p_value
    deciding = math.nan if p_adjusted is None else p_adjusted
    verdict = cast(Verdict, str(verdicts(deciding, not evidence.doubt, options.significance)))
    direction = _direction(evidence) if verdict == "detected" else None
    return PrejudiceTest(
        kind,
        claim,
        verdict,
        _reason(verdict, evidence, dataset),
        evidence.p_value,
        p_adjusted,
        evidence.effect,
        evidence.scale,
        direction,
        evidence.overlap,
        evidence.method,
        *rows,
        evidence.local_gaps if verdict == "detected" else (),
        evidence.exact,
        margin=evidence.margin,
        left_out=dataset.left_out,
        dataset=dataset,
        min_cell=options.min_cell,
        not_compared=evidence.not_compared,
        robustness=_robustness(dataset, evidence) if verdict == "detected" and claim.given else None,
        driven_by=evidence.driven_by if verdict == "detected" else (),
    )


def _direction(evidence: Evidence) -> str | None:
    if evidence.scale != "gap" or evidence.effect is None:
        return None
    low, high = evidence.effect.interval()
    signs = {local.gap > 0 for local in evidence.local_gaps}
    if low > 0 or high < 0:
        signs.add(low > 0)
    elif evidence.sign * evidence.effect.value > 0:
        signs.add(evidence.sign > 0)
    if len(signs) == 1:
        return "against protected" if signs.pop() else "favours protected"
    return "mixed" if signs else "unclear"


def _robustness(dataset: Dataset, evidence: Evidence) -> float | None:
    """Cinelli and Hazlett's (2020) robustness value, from the finding's z and the people compared."""
    if evidence.exact or evidence.p_value is None:
        return None
    score = -ndtri(max(evidence.p_value, 1e-300) / 2)
    if evidence.scale != "Cramér's V" and evidence.effect is not None:
        low, high = evidence.effect.interval()
        score = max(score, abs(evidence.effect.value) * 2 * Z_95 / max(high - low, 1e-12))
    squared = score**2 / max(evidence.overlap * dataset.rows_used, 1)
    return float(2 / (1 + math.sqrt(1 + 4 / squared)))


def _ruled_out(evidence: Evidence, dataset: Dataset) -> str:
    assert evidence.effect is not None
    size, outcome = max(map(abs, evidence.effect.interval())), dataset.graph.outcome
    if evidence.scale != "gap" or dataset.groups is None:
        return f"The data rule out a {evidence.scale} above {figure(size)}; one among few people can remain."
    people = int(dataset.weights[distinct_codes(dataset.sensitive)[0] == 0].sum())
    if dataset.is_binary:
        return (
            f"The data rule out an average gap of more than {100 * size:.1f} percentage points either way, "
            f"which is {math.ceil(size * people):,} of the {people:,} protected people. "
            "A rule that touches fewer can remain."
        )
    return (
        f"The data rule out an average gap in {outcome} of more than {figure(size)} either way, which is "
        f"{figure(size * people)} in all for the {people:,} protected people. A rule that touches fewer "
        "people, for less in all, can remain."
    )


def _reason(verdict: Verdict, evidence: Evidence, dataset: Dataset) -> str:
    if evidence.exact:
        return f"Settled for the model, by {evidence.method}."
    if verdict == "detected":
        small = "" if evidence.doubt else " Averaged over everyone, it is within the tolerance."
        return "The dependence is more than chance would give." + small
    if verdict == "negligible":
        return f"No dependence was found. {_ruled_out(evidence, dataset)}"
    if evidence.p_value is None:
        return f"It could not be tested, because {evidence.doubt}."
    return f"No dependence was established, but it is not ruled out, because {evidence.doubt}."
