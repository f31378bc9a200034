"""The user's own estimator: what it is given, how it is fitted, and its scores for unseen rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from causalfair.data.columns import Categorical, Column, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.data.labels import folded
from causalfair.errors import CausalFairError, DataError, listing
from causalfair.learners.design import Formula
from causalfair.limits import MAX_TABLE_CELLS, refuse_past
from causalfair.models.fair.logistic import formula_of
from causalfair.models.fair.target import dealt_folds

FOLDS = 5
# In area under the ROC curve: training scores that gain less need no mending, and those that gain more
# than the second are memorised. Between the two, one fold of this many rows shows how to mend them.
_SLIGHT_OPTIMISM, _MOST_MENDED, _MANY_ROWS = 0.005, 0.04, 10_000
_FEWEST_MENDED_APART = 500
_NEARLY_CERTAIN = 1e-15


def check_estimator(estimator: Any, kind: str, example: str) -> None:
    """``kind`` is "classifier" or "regressor". An estimator that does not say which it is may be either."""
    fits = not isinstance(estimator, type) and hasattr(estimator, "fit") and hasattr(estimator, "predict")
    if estimator is not None and not (fits and kind_of(estimator) in (kind, None)):
        raise CausalFairError(
            f"estimator must be a scikit-learn {kind}, such as {example}; got {estimator!r}."
        )


def kind_of(estimator: Any) -> str | None:
    return estimator.__sklearn_tags__().estimator_type if hasattr(estimator, "__sklearn_tags__") else None


def weight_name(estimator: Any) -> str | None:
    """The argument of ``fit`` that takes weights. A pipeline's go to its last step."""
    if not isinstance(estimator, Pipeline):
        return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
    step, last = estimator.steps[-1]
    return (name := weight_name(last)) and f"{step}__{name}"


def one_by_one(people: FramedDataset, estimator: Any) -> FramedDataset:
    """A row for each person, since not every estimator takes counts."""
    if people.is_weighted and not weight_name(estimator):
        raise DataError(
            f"{type(estimator).__name__} cannot allow for weights, since its fit has no sample_weight. "
            "Use another estimator, or fit it yourself and give GroupThresholds a FrozenEstimator."
        )
    return people.one_of(people.each_person())


def fitted_copy(estimator: Any, rows: Any, targets: Any, weights: "Floats | None", seed: int) -> Any:
    copy = clone(estimator)
    unseeded = [
        name for name, own in copy.get_params().items() if name.endswith("random_state") and own is None
    ]
    copy.set_params(**dict.fromkeys(unseeded, seed))
    name = weight_name(copy)
    # The weights are meant for this estimator, whatever requests for metadata have been made outside it.
    with config_context(enable_metadata_routing=False):
        return copy.fit(rows, targets, **({name: weights} if name and weights is not None else {}))


def formula_for(people: FramedDataset, knots: int = 0) -> Formula:
    return formula_of(replace(people, features=_with_numbers(people)), knots)


def _with_numbers(people: FramedDataset) -> dict[str, Column]:
    """A few whole numbers may be codes or a quantity, so the estimator gets them both ways."""
    ordered = [own for own in people.features.values() if isinstance(own, Categorical) and own.ordered]
    return {**people.features, **{f"{own.name} as a number": own.as_numbers() for own in ordered}}


def matrix_of(people: FramedDataset, formula: Formula, *, blind: bool, by_member: bool) -> Floats:
    """The features as numbers. The side stands in place of the intercept, which an estimator adds itself."""
    members = len(people.members) * by_member
    cells = len(people) * (len(formula.names) + members)
    refuse_past(4 * MAX_TABLE_CELLS, cells, "cells of encoded features", "Use raw=True, or fewer rows.")
    matrix: Floats = formula.matrix(_with_numbers(people), len(people)).toarray()
    if blind:
        return matrix[:, 1:]
    matrix[:, 0] = people.group
    return np.c_[matrix, people.member[:, None] == np.arange(members)] if members else matrix


def frame_of(people: FramedDataset, scorer: Any, *, blind: bool) -> pd.DataFrame:
    """The user's own columns: those that a fitted estimator had, or else those that the graph names."""
    frame, graph = people.frame.iloc[people.rows].copy(), people.graph
    names = getattr(scorer, "feature_names_in_", None)
    if names is None:
        wanted = set(map(folded, (*graph.features, *(() if blind else graph.sensitive_columns))))
        return frame[[name for name in frame if folded(name) in wanted]]
    if absent := [name for name in names if name not in frame]:
        raise DataError(f"The estimator was fitted with {listing(absent)}, which the data lack.")
    return frame[list(names)]


def log_odds_of(scorer: Any, rows: Any, favourable: Floats) -> Floats:
    """``favourable`` marks those of the scorer's classes that are. One without scores gives 1 or -1."""
    if hasattr(scorer, "predict_proba"):
        chance = np.asarray(scorer.predict_proba(rows), dtype=float) @ favourable
        log_odds = logit(chance.clip(_NEARLY_CERTAIN, 1 - _NEARLY_CERTAIN))
    elif len(favourable) != 2:
        raise CausalFairError("An estimator of more than two classes needs predict_proba.")
    elif hasattr(scorer, "decision_function"):
        log_odds = np.asarray(scorer.decision_function(rows), dtype=float) * np.diff(favourable)
    else:
        log_odds = 2.0 * np.asarray(scorer.predict(rows)) - 1
    return finite(log_odds)


def finite(scores: Any) -> Floats:
    if not np.isfinite(scores).all():
        raise CausalFairError("The estimator gave scores that are not finite numbers.")
    return np.asarray(scores, dtype=float).ravel()


def folds_of(people: FramedDataset, folds: int, seed: int) -> list[Any]:
    """A mask of each fold's rows."""
    fold = dealt_folds(people, folds, seed)
    masks = [fold == number for number in np.unique(fold)]
    if any(len(np.unique(people.label[~held])) < 2 for held in masks):
        raise DataError("Only one person or cluster has one of the outcomes. Give more rows.")
    return masks


def cross_fitted(masks: list[Any], held_out: Callable[[Any], Floats]) -> Floats:
    """``held_out`` learns without the rows of a mask and scores them. It may have seen their likes, as it
    will have a new person's."""
    scores = np.empty(len(masks[0]))
    for held in masks:
        scores[held] = held_out(held)
    return scores


def honest_scores(
    people: FramedDataset, own: Floats, held_out: Callable[[Any], Floats], seed: int, harmless: float
) -> tuple[Floats, str]:
    """Log-odds that behave as new people's will, and whether they are the "own", "mended" or "crossed" ones.

    A gain of up to ``harmless`` in area under the ROC curve is let be where only a full cross-fit would do.
    """
    first, *others = folds_of(people, FOLDS, seed)
    crossed = own.copy()
    crossed[first] = held_out(first)
    if len(people) >= _MANY_ROWS and np.ptp(people.label[first]):
        optimism = _optimism(people.label[first], own[first], crossed[first])
        if optimism <= _SLIGHT_OPTIMISM:
            return own, "own"
        if optimism <= _MOST_MENDED:
            return _mended(people, own, crossed, first), "mended"
    crossed[~first] = cross_fitted(others, held_out)[~first]
    return (own, "own") if _optimism(people.label, own, crossed) <= harmless else (crossed, "crossed")


def _optimism(labels: Any, own: Floats, crossed: Floats) -> float:
    return float(roc_auc_score(labels, own) - roc_auc_score(labels, crossed))


def _mended(people: FramedDataset, own: Floats, crossed: Floats, held: Any) -> Floats:
    """A row pulls its own score towards its label. The held rows show by how much, in each large group."""
    residual, mended = people.label - expit(own), own.copy()
    terms = np.c_[residual, residual * np.abs(residual), own, np.ones(len(own))]
    large = np.bincount(people.member[held], minlength=len(people.members)) >= _FEWEST_MENDED_APART
    for rows in [
        np.ones(len(own), dtype=bool),
        *(people.member == member for member in np.flatnonzero(large)),
    ]:
        pull = np.linalg.lstsq(terms[rows & held], (own - crossed)[rows & held])[0][:2]
        mended[rows] = own[rows] - terms[rows, :2] @ pull
    return mended
