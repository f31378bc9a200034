"""Auditing decisions against what came to pass: error rates, precision, ranking and calibration."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalfair.arguments import check_number
from causalfair.audits.audit import examine, settled_by_model
from causalfair.audits.decisions import decided
from causalfair.audits.error_rates import measured
from causalfair.audits.prediction_result import Measure, PredictionAudit
from causalfair.audits.result import Audit
from causalfair.audits.scored import UNKNOWN, Scored
from causalfair.audits.source import read_beside, without
from causalfair.data.columns import Categorical, Column, Continuous
from causalfair.data.content import source_paths
from causalfair.data.dataset import Dataset, check_graph_given, checked
from causalfair.data.labels import find_label
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import DataError, GraphError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import DECISION_KINDS, KINDS, LATENT_KINDS
from causalfair.limits import refuse_past
from causalfair.prejudice.evidence import GAP_TOLERANCE, Evidence, Options
from causalfair.prejudice.incomplete import excess_recorded, outcome_values
from causalfair.prejudice.priors import check_priors
from causalfair.prejudice.results.wording import BARE_CODE
from causalfair.prejudice.verdicts import conclude_kind
from causalfair.stats.corrections import holm
from causalfair.stats.estimate import DRAWS
from causalfair.stats.variance import Sampling

MAX_THRESHOLDS = 200
_YES = (1, "yes", "y", "t")
# Truths that are good beyond doubt, as a value or as the name of a column of yes and no.
_GOOD = ("repaid", "paid", "passed", "qualified", "good", "success", "succeeded", "successful", "graduated")
_PLAIN = 3.0  # The z at which a decision plainly runs against the truth, or a blank truth follows it.
_LEAST_UNEVEN = 0.02  # A difference in the shares of unknown truths too small to move a rate by much.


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
        other words, it is the one that they plainly favour. It must be given where a score is cut and no
        decisions are recorded, unless the truth is plainly good, as "repaid" is.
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
    if favorable_truth is not None and not isinstance(favorable_truth, list | tuple | set):
        favorable_truth = [favorable_truth]
    if favorable_truth is None and not made.oriented:
        favorable_truth = _plainly_good(columns[0], graph, made.score)
    if favorable_truth is not None and made.origin == "threshold":
        _refuse_low_end(dataset, columns[0], favorable_truth, made.score, "favorable_truth= goes with")
    scored = _scored(dataset, columns, graph, favorable_truth)

    settled = settled_by_model(model, made.probed, dataset, counts, options) if made.probed else {}
    evidence, indices, joint = examine(dataset, options, check_priors(None), settled=settled)
    names = ["tpr_gap", "fpr_gap", "ppv_gap", *["auc_gap", "calibration_gap"] * (scored.score is not None)]
    found = {name: measured(name, scored, joint, options) for name in names}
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
        name: Measure.of(figures, own, adjusted[name], options) for name, (figures, own) in found.items()
    }
    audit = Audit(dataset, options, prejudice, indices, joint=joint)
    cuts = None if scored.score is None else scored.thresholds(thresholds)
    return PredictionAudit(dataset, audit, measures, scored, cuts, made.origin, made.threshold)


def _plainly_good(truth: Column, graph: FairnessGraph, score: str | None) -> list[str]:
    """A score of risk goes with a column of defaults as a score of merit does with one of repayments.

    So where only the score decides, the data cannot tell which end is favourable.
    """
    assert isinstance(truth, Categorical)
    words = [level for level in truth.levels if len(level) > 1 and not BARE_CODE.fullmatch(level)]
    good = _among([*graph.favorable, *_GOOD], words)
    if not (good := good or (_among(_YES, truth.levels) if _among([truth.name], _GOOD) else ())):
        raise DataError(
            f"No decisions are recorded, so nothing shows whether a high {score!r} is good or a risk. Say "
            f"with favorable_truth=, or --truth COLUMN=VALUE, which value of {truth.name!r} merits favour."
        )
    return list(good)


def _among(values: Iterable[Any], levels: Sequence[str]) -> tuple[str, ...]:
    places = {find_label(value, levels) for value in values}
    return tuple(level for place, level in enumerate(levels) if place in places)


def _lift(dataset: Dataset, truth: Categorical, merited: Sequence[str]) -> int:
    """1 if people with these values are plainly favoured more often than the rest, -1 if less, or else 0."""
    known, merits = ~truth.unknown(), np.isin(truth.levels, merited)[truth.codes]
    sampling, decision = Sampling.of(dataset), np.asarray(outcome_values(dataset))
    high, low = (sampling.mean(decision, (known & side).astype(float)) for side in (merits, ~merits))
    lift = high - low
    return int(np.sign(lift.value)) if abs(lift.value) > _PLAIN * sampling.error(lift) else 0


def _refuse_low_end(dataset: Dataset, witness: Column, good: Any, score: str | None, says: str) -> None:
    """A threshold favours high scores. On a score of risk, that would turn every gap round."""
    assert isinstance(witness, Categorical)
    if _lift(dataset, witness, _among(good, witness.levels)) < 0:
        raise DataError(
            f"A threshold favours high values of {score!r}, but {says} low ones. Give the score and the "
            "threshold with their signs changed, or audit recorded decisions without threshold=."
        )


def _scored(dataset: Dataset, columns: list[Column], graph: FairnessGraph, named: Any) -> Scored:
    truth, (sensitive, outcome) = columns[0], dataset.binary("An audit of predictions")
    assert isinstance(truth, Categorical)
    sampling, decision, known = Sampling.of(dataset), outcome.codes.astype(float), ~truth.unknown()
    merited = _merited(dataset, truth, graph, named)
    name, score, sign = None, None, 1
    if isinstance(column := columns[-1], Continuous):
        if (blank := column.missing()).all():
            raise DataError(f"Column {column.name!r} holds no score for the people who are compared.")
        low, high = (
            sampling.mean(np.nan_to_num(column.values), ~blank * side) for side in (1 - decision, decision)
        )
        sign = -1 if high.value < low.value else 1
        name, score = column.name, sign * column.values
    uneven = bool(dataset.unrecorded and excess_recorded(dataset).any())
    for own in () if known.all() else (sensitive.codes == 0, sensitive.codes == 1):
        favoured, refused = (
            sampling.mean(known.astype(float), own * side) for side in (decision, 1 - decision)
        )
        difference = favoured - refused
        uneven |= abs(difference.value) > max(_LEAST_UNEVEN, _PLAIN * sampling.error(difference))
    codes = np.where(known, np.isin(truth.levels, merited)[truth.codes], UNKNOWN)
    return Scored(dataset, truth.name, merited, codes, name, score, sign, uneven)


def _merited(dataset: Dataset, truth: Categorical, graph: FairnessGraph, named: Any) -> tuple[str, ...]:
    """The truth's values that merit the favourable decision."""
    levels = truth.take(~truth.unknown()).without_unused_levels().levels
    ask = (
        f"Column {truth.name!r} holds {listing(levels) or 'no known value'}. Say with favorable_truth= "
        "which of them merits the favourable decision."
    )
    if named is not None:
        if not named or not all(_among([value], levels) for value in named):
            raise DataError(f"favorable_truth={listing(named)} does not occur. {ask}")
        return _among(named, levels)
    yes = _among(_YES, levels) * (len(levels) == 2 and graph.outcome != truth.name)
    defaults = list(filter(None, [_among(graph.favorable, levels), yes]))
    # A default stands unless the decisions run against it. Of two other words, they must plainly favour one.
    for merited in defaults or [(level,) for level in levels] * (len(levels) == 2):
        if _lift(dataset, truth, merited) >= (0 if defaults else 1):
            return merited
    if defaults:
        ask += f" People with {listing(defaults[0])} are favoured less often than the rest."
    raise DataError(ask)
