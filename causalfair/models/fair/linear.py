"""The learners that stand in where the user gives none. Unlike scikit-learn's, they save without a pickle."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from causalfair.data.columns import Floats
from causalfair.learners.glm import linear_mode, logistic_mode


class _Linear(BaseEstimator):
    """A ridge of 1 on each column of a standardised matrix, and none on the intercept."""

    def fit(self, X: Floats, y: Any, sample_weight: "Floats | None" = None) -> Self:
        weights = np.ones(len(X)) if sample_weight is None else sample_weight
        matrix, precision = np.c_[np.ones(len(X)), X], np.append(1e-9, np.ones(X.shape[1]))
        if isinstance(self, ClassifierMixin):
            self.coefficients_ = logistic_mode(matrix, np.c_[1 - y, y] * weights[:, None], precision)[0][:, 0]
        else:
            self.coefficients_ = linear_mode(matrix, y[:, None], weights, precision)[0][:, 0]
        return self

    def _line(self, X: Floats) -> Floats:
        return np.asarray(self.coefficients_[0] + X @ self.coefficients_[1:])


class LinearRegressor(RegressorMixin, _Linear):
    predict = _Linear._line


class LinearClassifier(ClassifierMixin, _Linear):
    """Of the labels 0 and 1."""

    def predict(self, X: Floats) -> Any:
        return (self._line(X) > 0).astype(np.intp)

    def predict_proba(self, X: Floats) -> Floats:
        return np.asarray(expit(np.outer(self._line(X), [-1, 1])))
