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


@pytest.fixture(scope="module")
def problem(lending, loans):
    def make(good, bad, named):
        frame, graph = loans(300), lending.replace(favorable=good, unfavorable=bad if named else None)
        model = models.TwoNaiveBayes(graph, remove="indirect", rate=0.2)
        return model, frame.drop(columns="loan"), np.where(frame["loan"] == "granted", good, bad)

    return make


@pytest.mark.parametrize(
    ("good", "bad", "named"),
    [(1, 0, False), (0, 1, False), (1, -1, False), (True, False, False), (1, 2, True), ("yes", "no", True)],
)
def test_the_favourable_class_stays(problem, good, bad, named):
    model, X, y = problem(good, bad, named)
    expected = cross_val_predict(model, X, y, cv=2) == good
    with parallel_config("threading"):
        for outer in model, VotingClassifier([("fair", model)], voting="soft", n_jobs=2):
            chances = cross_val_predict(outer, X, y, cv=2, method="predict_proba", n_jobs=2)
            assert np.array_equal(chances[:, int(good > bad)] > 0.5, expected)


@pytest.mark.parametrize(
    ("good", "bad", "named"),
    [(1, 0, False), (0, 1, False), (1, -1, False), (False, True, False), (1, 2, True)],
)
def test_one_against_rest_in_parallel(problem, good, bad, named):
    model, X, y = problem(good, bad, named)
    with parallel_config("threading"):
        chances = OneVsRestClassifier(model, n_jobs=2).fit(X, y).predict_proba(X)
    assert chances == pytest.approx(model.fit(X, y).predict_proba(X))


def test_ensembles(problem):
    model, X, y = problem(1, 2, True)
    decisions, chances = model.fit(X, y).predict(X), model.predict_proba(X)
    assert np.array_equal(VotingClassifier([("fair", model)]).fit(X, y).predict(X), decisions)
    assert OneVsRestClassifier(model).fit(X, y).predict_proba(X) == pytest.approx(chances)
    stack = StackingClassifier([("fair", model)], cv=2).fit(X, y)
    assert stack.estimators_[0].predict_proba(X) == pytest.approx(chances)
    calibrated = CalibratedClassifierCV(model, cv=2, ensemble=False).fit(X, y)
    assert np.array_equal(calibrated.calibrated_classifiers_[0].estimator.predict(X), decisions)


@pytest.mark.parametrize("labels", [(1, 2), (0, -1), ("yes", "no")], ids=str)
@pytest.mark.parametrize("jobs", [None, 2])
def test_labels_that_recoding_would_hide_are_refused(problem, labels, jobs):
    model, X, y = problem(*labels, False)
    with parallel_config("threading"):
        for call in (
            lambda: cross_val_predict(model, X, y, method="predict_proba", n_jobs=jobs),
            lambda: VotingClassifier([("fair", model)], n_jobs=jobs).fit(X, y),
            lambda: StackingClassifier([("fair", model)], n_jobs=jobs).fit(X, y),
            lambda: OneVsRestClassifier(model, n_jobs=jobs).fit(X, y),
        ):
            with pytest.raises(cf.DataError, match="name the other as the graph's unfavorable="):
                call()
    assert set(CalibratedClassifierCV(model, cv=2).fit(X, y).predict(X)) == set(labels)
