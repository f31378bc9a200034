"""The gaps between the groups' error rates, precision, ranking and calibration."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtr

from causalfair.audits.scored import UNKNOWN, Scored, rate_gap
from causalfair.data.columns import Categorical, Column, Continuous, Floats
from causalfair.data.dataset import Dataset
from causalfair.data.sides import Sides
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import Independence
from causalfair.prejudice.evidence import LEAST_OVERLAP, Evidence, Options, doubt, doubt_about_size
from causalfair.prejudice.independence import weigh
from causalfair.stats.draws import JointDraws
from causalfair.stats.estimate import Estimate
from causalfair.stats.variance import Linearized, Sampling

Found = tuple[Floats, Evidence]  # Each group's figure, and the evidence on the gap between them.


def measured(name: str, scored: Scored, joint: JointDraws, options: Options) -> Found:
    truth, decision = scored.truth, scored.decision
    known, mass = truth != UNKNOWN, scored.dataset.mass
    if name in ("tpr_gap", "fpr_gap"):
        figures, evidence = _rates(scored, decision, truth == (name == "tpr_gap"), joint, options)
    elif name == "ppv_gap":
        figures, evidence = _rates(scored, truth, known & (decision == 1), joint, options)
        mass = mass * decision
    else:
        known &= ~np.isnan(np.asarray(scored.score))
        figures, evidence = (_areas if name == "auc_gap" else _calibration)(scored, known, joint, options)
    seen, whole = (np.bincount(scored.group, each, 2) for each in (mass * known, mass))
    if scored.uneven and name in ("tpr_gap", "fpr_gap", "auc_gap"):
        # The rates are then of a chosen few, and can be far from everyone's in either direction.
        gap = evidence.effect and replace(
            evidence.effect, draws=evidence.effect.draws * math.nan, note="of those whose truth is known"
        )
        evidence = replace(evidence, p_value=None, effect=gap, doubt=doubt("chosen truths"))
    elif np.any(seen < LEAST_OVERLAP * whole):
        evidence = replace(evidence, doubt=doubt("unknown truths"))
    return figures, evidence


def _compared(scored: Scored, outcome: Any, rows: np.ndarray, *given: Column) -> Dataset:
    """Some rows, with this outcome of 0 and 1, and only these features."""
    dataset, name = scored.dataset, scored.truth_name
    roles: dict[str, Any] = {
        "sensitive": dataset.graph.sensitive_columns,
        "protected": list(dataset.graph.protected),
    }
    return Dataset(
        FairnessGraph(outcome=name, favorable=1, explainable=[column.name for column in given], **roles),
        dataset.sensitive,
        Categorical(name, (outcome == 1).astype(np.intp), ("0", "1"), sided=True),
        {column.name: column for column in given},
        dataset.weights,
        dataset.groups,
        Sides(("1",), ("0",), ()),
        design=dataset.design,
    ).take(rows)


def _in_step(gap: Estimate, influence: Floats, rows: np.ndarray, joint: JointDraws) -> Estimate:
    return joint.arranged(gap, np.bincount(np.flatnonzero(rows), influence, len(rows)).astype(float))


def _untested(method: str) -> Evidence:
    return Evidence(None, None, "gap", 0.0, doubt("nobody"), method)


def _rates(scored: Scored, outcome: Any, rows: np.ndarray, joint: JointDraws, options: Options) -> Found:
    compared = _compared(scored, outcome, rows)
    group, values = (column.codes.astype(float) for column in compared.binary("A gap in rates"))
    if not len(group):
        return np.full(2, math.nan), _untested("none")
    sampling = Sampling.of(compared)
    rates, gap, _ = rate_gap(sampling, np.ones(len(group), dtype=bool), values, group, options)
    if math.isnan(gap.value):
        return rates, _untested("none")
    gap = _in_step(gap, sampling.gap(values, group).influence, rows, joint)
    if np.ptp(values) == 0 and compared.design is None:  # No errors at all: there is nothing to accuse.
        why = doubt_about_size(gap.interval(), "gap", options.tolerance)
        return rates, Evidence(1.0, gap, "gap", 1.0, why, gap.method, margin=options.tolerance)
    return rates, replace(weigh(compared, compared.graph.independence("indirect"), options), effect=gap)


def _areas(scored: Scored, rows: np.ndarray, joint: JointDraws, options: Options) -> Found:
    """Each group's area under the ROC curve, with DeLong's placements as the influences."""
    assert scored.score is not None
    sampling, method = joint.sampling, "area under the ROC curve; DeLong's placements, Student's t"
    rank = np.unique(np.nan_to_num(scored.score), return_inverse=True)[1]
    areas, loading, fewest = [], np.zeros(len(rank)), math.inf
    for side in (0, 1):
        negatives, positives = (
            rows * (scored.group == side) * (scored.truth == merit) * 1.0 for merit in (0, 1)
        )
        if not (negatives.any() and positives.any()):
            return np.full(2, math.nan), _untested(method)
        tied = [
            np.bincount(rank, sampling.weights * each) / (sampling.weights @ each)
            for each in (negatives, positives)
        ]
        below = [(np.cumsum(each) - each / 2)[rank] for each in tied]
        area = sampling.mean(below[0], positives)
        areas.append(
            replace(area, influence=area.influence + sampling.mean(1 - below[1], negatives).influence)
        )
        loading += sum(each / (sampling.weights @ each) for each in (negatives, positives)) * (2 * side - 1)
        fewest = min(fewest, *(sampling.head_counts @ each for each in (negatives, positives)))
    # A few people can all be ranked rightly by luck, which the placements would take for certainty.
    gap: Linearized = replace(
        sampling.between(areas[1] - areas[0], scored.group.astype(float), loading), extra=0.5 / fewest
    )
    estimate, figures = joint.estimate(gap, method), np.array([area.value for area in areas])
    if not gap.freedom:
        return figures, Evidence(None, estimate, "gap", 1.0, doubt("few clusters"), method)
    p_value = float(2 * stdtr(gap.freedom, -abs(gap.value) / sampling.error(gap)))
    why = doubt_about_size(estimate.interval(), "gap", options.tolerance)
    return figures, Evidence(p_value, estimate, "gap", 1.0, why, method, margin=options.tolerance)


def _calibration(scored: Scored, rows: np.ndarray, joint: JointDraws, options: Options) -> Found:
    """Whether the truth depends on the group among people with the same score."""
    assert scored.score is not None and scored.score_name is not None
    if len(np.unique(2 * scored.group[rows] + scored.truth[rows])) < 4:
        return np.full(2, math.nan), _untested("none")
    score = Continuous(scored.score_name, scored.score, np.zeros(len(rows), dtype=np.intp))
    compared = _compared(scored, scored.truth, rows, score)
    evidence = weigh(
        compared, Independence(compared.graph.sensitive, (scored.truth_name,), (score.name,)), options
    )
    if evidence.effect is not None and evidence.influence is not None:
        evidence = replace(evidence, effect=_in_step(evidence.effect, evidence.influence(), rows, joint))
    return np.full(2, math.nan), evidence
