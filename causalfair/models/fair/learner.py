"""The user's own estimator: what it is given, how it is fitted, and its scores for unseen rows."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score

from causalfair.arguments import check_choice
from causalfair.data.columns import Categorical, Column, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.data.labels import folded
from causalfair.errors import CausalFairError, DataError, listing
from causalfair.learners.design import Formula
from causalfair.learners.estimators import fitted_copy, weight_name
from causalfair.limits import MAX_TABLE_CELLS, refuse_past
from causalfair.models.fair.linear import LinearClassifier, LinearRegressor
from causalfair.models.fair.logistic import formula_of
from causalfair.models.fair.model import FairModel
from causalfair.models.fair.target import dealt_folds

FOLDS = 5
SECOND_CLASS = np.array([0.0, 1.0])
# Optimism is the training scores' gain over held-out ones, in area under the ROC curve. Up to the first it is
# ignored. Up to the second, and from so many rows, one fold estimates it well enough to take it off.
_SLIGHT_OPTIMISM, _MOST_DEBIASED, _MANY_ROWS = 0.005, 0.04, 10_000
# What is ignored where only a full cross-fit could take it off. Error rates feel it more than parity.
_HARMLESS_TO_PARITY, _HARMLESS_TO_ERROR_RATES = 0.02, 0.01
_FEWEST_DEBIASED_APART = 500
_NEARLY_CERTAIN = 1e-15


@dataclass(eq=False, repr=False)
class Wrapper(FairModel):
    """A fair model over an estimator. One that ``_retrains`` it never shows it the group."""

    estimator: Any = None
    _: KW_ONLY
    raw: bool = False

    _retrains: ClassVar[bool] = False

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    @property
    def _fits_estimator(self) -> bool:
        return self._retrains or (self.estimator is not None and not self._is_frozen)

    @property
    def _runs_users_code(self) -> bool:
        return self.estimator is not None

    @property
    def _learner(self) -> Any:
        default = LinearRegressor if self._numeric else LinearClassifier
        return default() if self.estimator is None else self.estimator

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("raw", self.raw, (False, True))
        if self.estimator is not None:
            self._check_estimator(self.estimator)
        if self._retrains and self._is_frozen:
            raise CausalFairError("A FrozenEstimator cannot be retrained. Give the estimator that it wraps.")

    def _check_estimator(self, given: Any) -> None:
        """One that does not say whether it is a classifier or a regressor may be either."""
        kind, example = ("regressor", "Ridge") if self._numeric else ("classifier", "LogisticRegression")
        fits = not isinstance(given, type) and hasattr(given, "fit") and hasattr(given, "predict")
        if not (fits and kind_of(given) in (kind, None)):
            raise CausalFairError(
                f"estimator must be a scikit-learn {kind}, such as {example}(); got {given!r}."
            )

    def _prepared(self, people: FramedDataset) -> FramedDataset:
        """A row for each person, since not every estimator takes counts."""
        if not self._fits_estimator:
            return people
        if people.is_weighted and not weight_name(self._learner):
            raise DataError(
                f"{type(self.estimator).__name__} cannot allow for weights, since its fit has no "
                "sample_weight. Use another estimator, or fit it yourself and give GroupThresholds a "
                "FrozenEstimator."
            )
        return people.one_of(people.each_person())

    def _learn_formula(self, people: FramedDataset, knots: int = 0) -> None:
        """There is none where the estimator takes the user's own frame."""
        as_frame = self._is_frozen or (self.raw and self.estimator is not None)
        self.formula_ = (
            None if as_frame else formula_of(replace(people, features=_with_numbers(people)), knots)
        )

    def _input(self, people: FramedDataset, fitted: Any = None) -> Any:
        if self.formula_ is None:
            return _frame_of(people, fitted, blind=self._retrains)
        return _matrix_of(people, self.formula_, blind=self._retrains, by_member=self.by_member_)

    def _fitted_learner(self, people: FramedDataset, targets: Any) -> Any:
        if self._is_frozen:
            return self.estimator
        weights = people.mass if people.is_weighted or not self._fits_estimator else None
        return fitted_copy(self._learner, self._input(people), targets, weights, self._seed)


def kind_of(estimator: Any) -> str | None:
    return estimator.__sklearn_tags__().estimator_type if hasattr(estimator, "__sklearn_tags__") else None


def _with_numbers(people: FramedDataset) -> dict[str, Column]:
    """A few whole numbers may be codes or a quantity, so the estimator gets them both ways."""
    ordered = [own for own in people.features.values() if isinstance(own, Categorical) and own.ordered]
    return {**people.features, **{f"{own.name} as a number": own.as_numbers() for own in ordered}}


def _matrix_of(people: FramedDataset, formula: Formula, *, blind: bool, by_member: bool) -> Floats:
    """The features as numbers. The side stands in place of the intercept, which an estimator adds itself."""
    members = len(people.members) * (by_member and not blind)
    cells = len(people) * (len(formula.names) + members)
    refuse_past(4 * MAX_TABLE_CELLS, cells, "cells of encoded features", "Use raw=True, or fewer rows.")
    matrix: Floats = formula.matrix(_with_numbers(people), len(people)).toarray()
    if blind:
        return matrix[:, 1:]
    matrix[:, 0] = people.group
    return np.c_[matrix, people.member[:, None] == np.arange(members)] if members else matrix


def _frame_of(people: FramedDataset, scorer: Any, *, blind: bool) -> pd.DataFrame:
    """The user's own columns: those that a fitted estimator had, or else those that the graph names."""
    frame, graph = people.frame.iloc[people.rows].copy(), people.graph
    names = getattr(scorer, "feature_names_in_", None)
    if names is None:
        wanted = set(map(folded, (*graph.features, *(() if blind else graph.sensitive_columns))))
        return frame[[name for name in frame if folded(name) in wanted]]
    if absent := [name for name in names if name not in frame]:
        raise DataError(f"The estimator was fitted with {listing(absent)}, which the data lack.")
    return frame[list(names)]


def log_odds_of(scorer: Any, rows: Any, favourable: Floats = SECOND_CLASS) -> Floats:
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
    """``held_out`` learns without the rows of a mask, and scores them."""
    scores = np.empty(len(masks[0]))
    for held in masks:
        scores[held] = held_out(held)
    return scores


def out_of_sample_scores(
    people: FramedDataset, own: Floats, held_out: Callable[[Any], Floats], seed: int, error_rates: bool
) -> tuple[Floats, str]:
    """Log-odds that behave as new people's will, and whether they are "own", "debiased" or "crossed"."""
    harmless = _HARMLESS_TO_ERROR_RATES if error_rates else _HARMLESS_TO_PARITY
    first, *others = folds_of(people, FOLDS, seed)
    crossed = own.copy()
    crossed[first] = held_out(first)
    if len(people) >= _MANY_ROWS and np.ptp(people.label[first]):
        optimism = _optimism(people.label[first], own[first], crossed[first])
        if optimism <= _SLIGHT_OPTIMISM:
            return own, "own"
        if optimism <= _MOST_DEBIASED:
            return _debiased(people, own, crossed, first), "debiased"
    crossed[~first] = cross_fitted(others, held_out)[~first]
    return (own, "own") if _optimism(people.label, own, crossed) <= harmless else (crossed, "crossed")


def _optimism(labels: Any, own: Floats, crossed: Floats) -> float:
    return float(roc_auc_score(labels, own) - roc_auc_score(labels, crossed))


def _debiased(people: FramedDataset, own: Floats, crossed: Floats, held: Any) -> Floats:
    """A row pulls its own score towards its label. The held rows show by how much, in each large group."""
    residual, debiased = people.label - expit(own), own.copy()
    terms = np.c_[residual, residual * np.abs(residual), own, np.ones(len(own))]
    large = np.bincount(people.member[held], minlength=len(people.members)) >= _FEWEST_DEBIASED_APART
    for rows in [np.ones(len(own), dtype=bool), *(people.member == np.flatnonzero(large)[:, None])]:
        pull = np.linalg.lstsq(terms[rows & held], (own - crossed)[rows & held])[0][:2]
        debiased[rows] = own[rows] - terms[rows, :2] @ pull
    return debiased
