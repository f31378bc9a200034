"""Tests of the six kinds of prejudice."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.special import ndtri

from causalfair.data.columns import Categorical, Floats
from causalfair.data.dataset import Dataset, encode
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import GraphError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import FAMILIES, Independence, check_kind
from causalfair.prejudice import reasons
from causalfair.prejudice.evidence import (
    GAP_TOLERANCE,
    Evidence,
    Options,
    Verdict,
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
    learner: Any = None,
    min_cell: int = MIN_CELL,
) -> PrejudiceTest:
    """Test one kind of prejudice, with no correction for other tests.

    Parameters
    ----------
    data : path, data frame or Sample
        The decisions.
    graph : FairnessGraph
        The columns' roles.
    kind : str
        One of ``KINDS``.
    counts : str, optional
        A column that says how many people each row stands for.
    seed : int
        Sets the order of the effect's draws, and any folds or sample.
    significance : float
        The chance of a finding in fair data.
    tolerance : float, default 0.05
        The largest gap that counts as negligible: in favourable rates, or as a share of the unprotected
        group's mean amount.
    draws : int, default 4000
        The number of draws of the effect.
    learner : scikit-learn estimator, or a pair (classifier, regressor), optional
        Adjusts for the features in place of the adaptive basis, cross-fitted.
    min_cell : int, default 5
        Pages, plots and JSON withhold the figures of fewer people than this.

    Returns
    -------
    PrejudiceTest
        The verdict, its reason, the p-value and the effect.

    References
    ----------
    Kamishima, Akaho, Asoh and Sakuma (2012), Considerations on fairness-aware data mining.
    Shah and Peters (2020), The hardness of conditional independence testing and the generalised covariance
    measure.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted",
    ...                          sensitive="Gender", protected="Female")
    >>> test = cf.prejudice_test(cf.berkeley(), graph, "indirect", counts="Freq")
    >>> test.verdict, test.direction
    ('detected', 'against protected')
    """
    check_kind(kind)
    options = Options(significance, tolerance, draws, seed, min_cell, learner)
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
    reason = test.reason
    if test.verdict == "detected":
        reason += reasons.with_explainable_held(held_fixed.verdict, graph.explainable)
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
        reason = reasons.nothing_to_test(kind)
        return PrejudiceTest(
            kind, claim, "not_applicable", reason, None, None, None, None, None, 0.0, "none", *rows
        )
    if evidence.p_value is None or p_adjusted is None:
        p_adjusted = evidence.p_value
    deciding = math.nan if p_adjusted is None else p_adjusted
    verdict = cast(Verdict, str(verdicts(deciding, not evidence.doubt, options.significance)))
    direction = _direction(evidence, dataset.graph) if verdict == "detected" else None
    return PrejudiceTest(
        kind,
        claim,
        verdict,
        reasons.reason(verdict, evidence, dataset),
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


def _direction(evidence: Evidence, graph: FairnessGraph) -> str | None:
    if evidence.scale != "gap" or evidence.effect is None:
        return None
    low, high = evidence.effect.interval()
    signs = {local.gap > 0 for local in evidence.local_gaps}
    if low > 0 or high < 0:
        signs.add(low > 0)
    elif evidence.sign * evidence.effect.value > 0:
        signs.add(evidence.sign > 0)
    if len(signs) == 1:
        return "against protected" if signs.pop() != graph.lower_is_better else "favours protected"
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
