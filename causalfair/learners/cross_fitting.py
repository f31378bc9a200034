"""The user's own scikit-learn estimator in the place of the adaptive basis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from causalfair.data.columns import Categorical, Codes, Column, Floats
from causalfair.errors import CausalFairError
from causalfair.learners.fitted import Adjustment, Misses, Moments
from causalfair.limits import refuse_past
from causalfair.stats.variance import Sampling

FOLDS = 5
MAX_CELLS = 200_000_000  # People times encoded columns.


def check_learner(learner: Any) -> Any:
    """An estimator, or a pair of a classifier and a regressor, or None for the adaptive basis."""
    for each in () if learner is None else _estimators(learner):
        if isinstance(each, type) or not all(
            hasattr(each, name) for name in ("fit", "predict", "get_params")
        ):
            raise CausalFairError(
                f"learner= takes a scikit-learn estimator, such as RandomForestRegressor(); got {each!r}."
            )
    return learner


def learner_name(learner: Any) -> str:
    return " and ".join(type(each).__name__ for each in _estimators(learner))


def _estimators(learner: Any) -> list[Any]:
    return list(learner) if isinstance(learner, tuple) else [learner]


def _fitted(
    learner: Any, binary: bool, rows: Floats, target: Floats, weights: Floats | None, seed: int
) -> Any:
    """A copy of whichever estimator suits the target."""
    from sklearn.base import is_classifier

    from causalfair.learners.estimators import fitted_copy, weight_name

    classifiers = [each for each in _estimators(learner) if is_classifier(each)]
    regressors = [each for each in _estimators(learner) if not is_classifier(each)]
    chosen = [each for each in classifiers if binary and hasattr(each, "predict_proba")] + regressors
    if not chosen:
        need = "has no predict_proba" if binary else "is a classifier, but an amount must be predicted too"
        raise CausalFairError(
            f"The learner {learner_name(learner)} {need}. Give a regressor, or (classifier, regressor)."
        )
    # An unweighted fit would learn the sample's imbalance, and leave it in the weighted residuals.
    if weights is not None and weight_name(chosen[0]) is None:
        raise CausalFairError(
            f"The learner {learner_name(chosen[0])} takes no sample_weight, which weights need."
        )
    return fitted_copy(chosen[0], rows, target, weights, seed % 2**32)


def cross_fitter(
    learner: Any, columns: Sequence[Column], sampling: Sampling, seed: int
) -> Callable[[Floats], Floats]:
    """A function from a target to its mean in each row, by fits that never saw the person or their cluster.

    This is the cross-fitting of Chernozhukov and others (2018). Rows without people get one fit's prediction.
    """
    width = sum(len(column.levels) if isinstance(column, Categorical) else 1 for column in columns)
    cells = int(sampling.people.sum()) * width
    refuse_past(MAX_CELLS, cells, "cells for the learner", "Leave out learner=, or take a sample.")
    entry = np.repeat(np.arange(len(sampling.people)), sampling.people.astype(np.int64))
    row, design = sampling.row[entry], sampling.design
    features = np.column_stack([_encoded(column) for column in columns])
    order = np.argsort(row, kind="stable")
    row = row[order]
    unit = np.arange(len(row)) if design is None or design.cluster is None else design.cluster[entry[order]]
    _, unit = np.unique(unit, return_inverse=True)
    fold: Codes = np.random.default_rng(seed).permutation(unit.max() + 1)[unit] % FOLDS
    people = np.bincount(row, minlength=sampling.rows)
    weights = None if design is None or np.ptp(design.weight) == 0 else design.weight[entry[order]]

    def predict(target: Floats) -> Floats:
        binary, totals = bool(np.isin(target[row], (0, 1)).all()), np.zeros(sampling.rows)
        for number in np.unique(fold):
            learnt = row[fold != number]
            shares = np.bincount(row[fold == number], minlength=sampling.rows) + (people == 0) * (number == 0)
            asked = np.flatnonzero(shares)
            if np.ptp(target[learnt]) == 0:
                totals[asked] += shares[asked] * target[learnt[0]]
                continue
            own = None if weights is None else weights[fold != number]
            model = _fitted(learner, binary, features[learnt], target[learnt], own, seed)
            chances = binary and hasattr(model, "predict_proba")
            means = model.predict_proba(features[asked])[:, 1] if chances else model.predict(features[asked])
            totals[asked] += shares[asked] * np.ravel(means)
        means = totals / np.maximum(people, 1)
        return np.asarray(means.clip(0, 1) if binary else means)

    return predict


def _encoded(column: Column) -> Floats:
    if isinstance(column, Categorical):
        return np.asarray(column.codes[:, None] == np.arange(len(column.levels)), dtype=float)
    return np.nan_to_num(column.values)[:, None]


@dataclass(frozen=True, eq=False)
class CrossFitted(Adjustment):
    """Means that were predicted out of fold, so that they used none of the rows' degrees of freedom."""

    predict: Callable[[Floats], Floats] = field(kw_only=True)

    @classmethod
    def of(cls, targets: Floats, weights: Floats, predict: Callable[[Floats], Floats]) -> "CrossFitted":
        means, binary = (
            np.array([predict(target) for target in targets]),
            np.isin(targets, (0, 1)).all(axis=1),
        )
        moments, misses = Moments.of(targets, means, weights), Misses.none(len(targets))
        return cls(targets, means, np.asarray(binary), weights, moments, misses, predict=predict)

    def in_unit(self, values: Floats) -> Adjustment:
        return self._with_outcome(values, values - self.predict(values))
