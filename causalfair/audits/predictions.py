"""Auditing decisions against what came to pass: error rates, precision, ranking and calibration."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtr

from causalfair.arguments import check_number
from causalfair.audits.audit import drawn_together, settled_by_model
from causalfair.audits.decisions import decided
from causalfair.audits.prediction_result import Measure, PredictionAudit
from causalfair.audits.result import Audit
from causalfair.audits.scored import UNKNOWN, Scored, rate_gap
from causalfair.audits.source import read_beside, without
from causalfair.data.columns import Categorical, Column, Continuous, Floats
from causalfair.data.content import source_paths
from causalfair.data.dataset import Dataset, check_graph_given, checked
from causalfair.data.labels import find_label
from causalfair.data.sides import Sides
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import DataError, GraphError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import DECISION_KINDS, KINDS, LATENT_KINDS, Independence
from causalfair.limits import refuse_past
from causalfair.prejudice.evidence import (
    GAP_TOLERANCE,
    LEAST_OVERLAP,
    Evidence,
    Options,
    doubt,
    doubt_about_size,
    verdicts,
)
from causalfair.prejudice.incomplete import excess_recorded
from causalfair.prejudice.independence import weigh
from causalfair.prejudice.indices import indices_of
from causalfair.prejudice.priors import check_priors
from causalfair.prejudice.verdicts import conclude_kind, gather_evidence
from causalfair.stats.corrections import holm
from causalfair.stats.draws import JointDraws
from causalfair.stats.estimate import DRAWS, Estimate
from causalfair.stats.variance import Linearized, Sampling

MAX_THRESHOLDS = 200
_YES = (1, "yes", "y", "t")
_PLAIN = (
    3.0  # The z at which a decision plainly runs against the truth, or a blank truth follows the decision.
)
_LEAST_UNEVEN = 0.02  # A difference in the shares of unknown truths too small to move a rate by much.

Found = tuple[Floats, Evidence]  # Each group's figure, and the evidence on the gap between them.


def audit_predictions(
    data: Any,
    graph: FairnessGraph,
    truth: str,
    score: str | None = None,
    *,
    model: Any = None,
    threshold: float | None = None,
    favorable_truth: Any = None,
    thresholds: Sequence[float] | None = None,
    counts: str | None = None,
    seed: int = 0,
    significance: float = 0.05,
    tolerance: float = GAP_TOLERANCE,
    draws: int = DRAWS,
    learner: Any = None,
    min_cell: int = MIN_CELL,
) -> PredictionAudit:
    """Compare the groups' error rates, precision, ranking and calibration, and sweep the threshold.

    A positive is a favourable decision. Each gap is unprotected minus protected.

    Parameters
    ----------
    data : path, list of paths, data frame or Sample
        The decisions, the true outcomes and any scores.
    graph : FairnessGraph
        Its outcome is the decision. The data need not hold that column if ``model`` or ``score`` can decide.
        The same goes for a graph whose outcome is ``truth``, as a model's training graph's is.
    truth : str
        The column of what came to pass, such as whether a loan was repaid.
    score : str, optional
        A column of scores. Its favourable end is read from the decisions. By default, the
        probabilities of ``model``.
    model : callable or estimator, optional
        Makes the decisions when the data hold none. It is never shown the truth, and is also called with S
        changed, as in `audit`. A function may give scores in place of decisions.
    threshold : float, optional
        Audit the decision to favour scores of this or more. Probabilities without decisions are cut at 0.5.
    favorable_truth : value or list, optional
        The truth that merits the favourable decision. By default, the decision's own favourable
        value, or else 1, True or "yes", which is refused if the decisions plainly run against it. Of two
        other words, it is the one that they plainly favour.
    thresholds : list of float, optional
        Those of the sweep. By default, the score's twentieths.
    significance : float, default 0.05
        The chance of any finding, among these gaps and those of the decisions, if none is real.
    counts, seed, tolerance, draws, learner, min_cell
        As for `audit`.

    Returns
    -------
    PredictionAudit
        ``indices`` has ``tpr_gap``, ``fpr_gap``, ``ppv_gap`` and, with a score, ``auc_gap`` and
        ``calibration_gap``, beside those of the decisions.

    References
    ----------
    Hardt, M., Price, E. and Srebro, N. (2016). Equality of opportunity in supervised learning. NIPS.

    Chouldechova, A. (2017). Fair prediction with disparate impact. Big Data, 5, 153-163.

    DeLong, E. R., DeLong, D. M. and Clarke-Pearson, D. L. (1988). Comparing the areas under two or more
    correlated receiver operating characteristic curves. Biometrics, 44, 837-845.

    Examples
    --------
    >>> import pandas as pd
    >>> import causalfair as cf
    >>> loans = pd.DataFrame({"sex": list("FFFFMMMM"), "repaid": [1, 1, 0, 0] * 2, "granted": [1, 0] * 4,
    ...                       "n": [90, 110, 20, 80, 150, 50, 20, 80]})
    >>> graph = cf.FairnessGraph(outcome="granted", favorable=1, sensitive="sex", protected="F")
    >>> round(cf.audit_predictions(loans, graph, truth="repaid", counts="n").indices["tpr_gap"].value, 2)
    0.3
    """
    options = Options(significance, tolerance, draws, seed, min_cell, learner)
    check_graph_given(graph)
    if not (graph.protected and graph.favorable):
        raise GraphError("An audit of predictions needs protected= and favorable= in the graph.")
    if not isinstance(truth, str) or not isinstance(score, str | None) or truth == score:
        raise DataError("truth= and score= name two different columns of the data.")
    for cut in [*([] if threshold is None else [threshold]), *(() if thresholds is None else thresholds)]:
        check_number("A threshold", cut, -1e300, 1e300)
    refuse_past(MAX_THRESHOLDS, 0 if thresholds is None else len(thresholds), "thresholds", "Give fewer.")
    made = decided(data, without(graph, [truth, score or truth]), counts, model, truth, score, threshold)
    readings = {truth: "categorical"} | ({made.score: "continuous"} if made.score else {})
    readings |= {made.replaced: "categorical"} if made.replaced else {}
    unsided, keys, columns = read_beside(made.data, made.graph, readings, counts, seed)
    dataset = replace(checked(unsided, keys), files=source_paths(data))
    columns = [column.take(dataset.source_rows) for column in columns]
    if made.replaced:
        _refuse_low_end(dataset, columns.pop(), graph.favorable, made.score, "the recorded decisions favour")
    if made.origin == "threshold" and favorable_truth is not None:
        named = favorable_truth if isinstance(favorable_truth, list | tuple | set) else [favorable_truth]
        _refuse_low_end(dataset, columns[0], named, made.score, "favorable_truth= goes with")
    scored = _scored(dataset, columns, graph, favorable_truth)

    settled = settled_by_model(model, made.probed, dataset, counts, options) if made.probed else {}
    joint = JointDraws(Sampling.of(dataset), draws, seed)
    indices = indices_of(dataset, options, check_priors(None), joint=joint)
    kinds = [kind for kind in KINDS if kind not in settled]
    evidence, found = (
        drawn_together(gather_evidence(dataset, kinds, options), indices, joint),
        _measured(scored, joint, options),
    )
    adjusted: dict[Any, float] = {}
    for family, further in (DECISION_KINDS, found), (LATENT_KINDS, {}):
        tests: dict[Any, Evidence] = {
            claim: evidence[claim] for claim in map(dataset.graph.independence, family) if claim in evidence
        }
        tests |= {name: own for name, (_, own) in further.items()}
        adjusted |= dict(zip(tests, holm([each.p_value for each in tests.values()]).tolist(), strict=True))
    prejudice = {
        kind: settled.get(kind) or conclude_kind(dataset, kind, evidence, adjusted, options) for kind in KINDS
    }
    measures = {
        name: _measure(figures, own, adjusted[name], options) for name, (figures, own) in found.items()
    }
    audit = Audit(dataset, options, prejudice, indices, joint=joint)
    cuts = None if scored.score is None else scored.thresholds(thresholds)
    return PredictionAudit(dataset, audit, measures, scored, cuts, made.origin, made.threshold)


def _measure(figures: Floats, evidence: Evidence, p_adjusted: float, options: Options) -> Measure:
    gap = evidence.effect or Estimate(math.nan, np.full(options.draws, math.nan), evidence.method)
    verdict = str(verdicts(p_adjusted, not evidence.doubt, options.significance))
    adjusted = None if evidence.p_value is None else p_adjusted
    return Measure(
        protected=float(figures[0]),
        unprotected=float(figures[1]),
        gap=gap,
        verdict=verdict,
        p_value=evidence.p_value,
        p_adjusted=adjusted,
        margin=evidence.margin,
        doubt=evidence.doubt,
    )


def _refuse_low_end(dataset: Dataset, witness: Column, good: Any, score: str | None, says: str) -> None:
    """A threshold favours high scores. On a score of risk, that would turn every gap round."""
    assert isinstance(witness, Categorical)
    places = [place for value in good if (place := find_label(value, witness.levels)) is not None]
    known, merits = ~witness.unknown(), np.isin(witness.codes, places)
    sampling, decision = (
        Sampling.of(dataset),
        dataset.binary("An audit of predictions")[1].codes.astype(float),
    )
    high, low = (sampling.mean(decision, (known & side).astype(float)) for side in (merits, ~merits))
    lift = high - low
    if lift.value < -_PLAIN * sampling.error(lift):
        raise DataError(
            f"A threshold favours high values of {score!r}, but {says} low ones. Give the score and the "
            "threshold with their signs changed, or audit recorded decisions without threshold=."
        )


def _scored(dataset: Dataset, columns: list[Column], graph: FairnessGraph, named: Any) -> Scored:
    truth, (sensitive, outcome) = columns[0], dataset.binary("An audit of predictions")
    assert isinstance(truth, Categorical)
    sampling, decision, known = Sampling.of(dataset), outcome.codes.astype(float), ~truth.unknown()
    merited = _merited(truth, decision, sampling, graph, named)
    score, sign = None, 1
    if isinstance(column := columns[-1], Continuous):
        if np.isnan(score := column.values).all():
            raise DataError(f"Column {column.name!r} holds no score for the people who are compared.")
        means = [
            sampling.mean(np.nan_to_num(score), side * ~np.isnan(score)).value
            for side in (1 - decision, decision)
        ]
        sign = -1 if means[1] < means[0] else 1
    uneven = bool(dataset.unrecorded and excess_recorded(dataset).any())
    for own in () if known.all() else (sensitive.codes == 0, sensitive.codes == 1):
        difference = sampling.mean(known.astype(float), own * decision) - sampling.mean(
            known.astype(float), own * (1 - decision)
        )
        uneven |= abs(difference.value) > max(_LEAST_UNEVEN, _PLAIN * sampling.error(difference))
    codes = np.where(known, np.isin(truth.levels, merited)[truth.codes], UNKNOWN)
    name = None if score is None else column.name
    return Scored(
        dataset, truth.name, merited, codes, name, None if score is None else sign * score, sign, uneven
    )


def _merited(
    truth: Categorical, decision: Floats, sampling: Sampling, graph: FairnessGraph, named: Any
) -> tuple[str, ...]:
    """The truth's values that merit the favourable decision."""
    known = ~truth.unknown()
    levels = truth.take(known).without_unused_levels().levels

    def among(values: Any) -> tuple[str, ...]:
        places = {find_label(value, levels) for value in values}
        return tuple(level for place, level in enumerate(levels) if place in places)

    ask = (
        f"Column {truth.name!r} holds {listing(levels) or 'no known value'}. Say with favorable_truth= "
        "which of them merits the favourable decision."
    )
    if named is not None:
        values = list(named) if isinstance(named, list | tuple | set) else [named]
        if not values or not all(among([value]) for value in values):
            raise DataError(f"favorable_truth={named!r} does not occur. {ask}")
        return among(values)
    defaults = [among(graph.favorable), *[among(_YES)] * (len(levels) == 2 and graph.outcome != truth.name)]
    defaults = list(filter(None, defaults))
    # A default stands unless the decisions run against it. Of two other words, they must plainly favour one.
    for merited in defaults or [(level,) for level in levels] * (len(levels) == 2):
        merits = np.isin(truth.levels, merited)[truth.codes]
        lift = sampling.mean(decision, (known & merits).astype(float)) - sampling.mean(
            decision, (known & ~merits).astype(float)
        )
        plain = _PLAIN * sampling.error(lift)
        if not lift.value < -plain if defaults else lift.value > plain:
            return merited
    backwards = (
        f" People with {listing(defaults[0])} are favoured less often than the rest." if defaults else ""
    )
    raise DataError(ask + backwards)


def _measured(scored: Scored, joint: JointDraws, options: Options) -> dict[str, Found]:
    truth, decision, dataset = scored.truth, scored.decision, scored.dataset
    known, everyone = truth != UNKNOWN, np.ones(len(truth), dtype=bool)
    # Each gap, the rows that it is measured on, and those that it speaks for.
    found = {
        "tpr_gap": (
            _rates(_compared(scored, decision, truth == 1), truth == 1, joint, options),
            known,
            everyone,
        ),
        "fpr_gap": (
            _rates(_compared(scored, decision, truth == 0), truth == 0, joint, options),
            known,
            everyone,
        ),
        "ppv_gap": (
            _rates(_compared(scored, truth, rows := known & (decision == 1)), rows, joint, options),
            known,
            decision == 1,
        ),
    }
    if scored.score is not None:
        rows = known & ~np.isnan(scored.score)
        found["auc_gap"] = _areas(scored, rows, joint, options), rows, everyone
        found["calibration_gap"] = _calibration(scored, rows, joint, options), rows, everyone
    measured = {}
    for name, ((figures, evidence), rows, population) in found.items():
        seen, whole = (np.bincount(scored.group, dataset.mass * population * each, 2) for each in (rows, 1))
        if scored.uneven and name in ("tpr_gap", "fpr_gap", "auc_gap"):
            # The rates are then of a chosen few, and can be far from everyone's in either direction.
            gap = evidence.effect and replace(
                evidence.effect, draws=evidence.effect.draws * math.nan, note="of those whose truth is known"
            )
            evidence = replace(evidence, p_value=None, effect=gap, doubt=doubt("chosen truths"))
        elif np.any(seen < LEAST_OVERLAP * whole):
            evidence = replace(evidence, doubt=doubt("unknown truths"))
        measured[name] = figures, evidence
    return measured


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


def _rates(compared: Dataset, rows: np.ndarray, joint: JointDraws, options: Options) -> Found:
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
