"""scikit-learn's tools that replace the labels by 0 and 1 must not change which is favourable."""

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

import causalfair as cf
from causalfair import models


@pytest.fixture(params=[(1, 2), (1, 0), (0, -1), ("granted", "refused")], ids=str)
def problem(request, lending, loans):
    (good, bad), frame = request.param, loans(600)
    model = models.TwoNaiveBayes(lending.replace(favorable=good), remove="indirect", rate=0.2)
    return model, frame.drop(columns="loan"), np.where(frame["loan"] == "granted", good, bad), good, bad


def test_cross_validated_probabilities(problem):
    model, X, y, good, bad = problem
    expected = cross_val_predict(model, X, y, cv=2) == good
    for outer in model, VotingClassifier([("fair", model)], voting="soft"):
        chances = cross_val_predict(outer, X, y, cv=2, method="predict_proba")
        assert np.array_equal(chances[:, int(good > bad)] > 0.5, expected)


def test_ensembles(problem):
    model, X, y, *_ = problem
    decisions, chances = model.fit(X, y).predict(X), model.predict_proba(X)
    assert np.array_equal(VotingClassifier([("fair", model)]).fit(X, y).predict(X), decisions)
    assert OneVsRestClassifier(model).fit(X, y).predict_proba(X) == pytest.approx(chances)
    stack = StackingClassifier([("fair", model)], cv=2).fit(X, y)
    assert stack.estimators_[0].predict_proba(X) == pytest.approx(chances)
    calibrated = CalibratedClassifierCV(model, cv=2, ensemble=False).fit(X, y)
    assert np.array_equal(calibrated.calibrated_classifiers_[0].estimator.predict(X), decisions)


def test_parallel_workers_need_both_sides_named(problem):
    model, X, y, _, bad = problem
    options = {"cv": 2, "method": "predict_proba"}
    expected = cross_val_predict(model, X, y, **options)
    with parallel_config("threading"):
        with pytest.raises(cf.DataError, match="List every label"):
            cross_val_predict(model, X, y, n_jobs=2, **options)
        model.set_params(graph=model.graph.replace(unfavorable=bad))
        assert np.array_equal(cross_val_predict(model, X, y, n_jobs=2, **options), expected)
