"""scikit-learn's contract, for every estimator on a graph alike."""

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import causalfair as cf
from causalfair import models

# The checks give arrays, whose first column is halved to make the groups.
BY_PLACE = cf.FairnessGraph(outcome="y", favorable=1, sensitive="x0", unexplainable="x1", bins={"x0": 2})
CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": "weights are sampling weights; counts= repeats rows",
    "check_classifiers_classes": "it changes the labels, and the graph names the favourable one",
    "check_classifiers_one_label": "its data hold one group too, which the refusal names first",
    "check_classifier_not_supporting_multiclass": "further classes are pooled, and not refused",
    "check_pipeline_consistency": "its feature is a copy of the outcome, which is refused",
    "check_estimators_pickle": "its feature is a copy of the outcome, which is refused",
}
CLASSIFIERS = [
    *("PrejudiceRemover", "ModifiedNaiveBayes", "HiddenFairLabel", "FairTree", "GroupThresholds"),
    *("Massaging", "PreferentialSampling", "LipschitzClassifier", "BlindRefit"),
]


def failed_checks(model):
    """A check on random labels cannot apply either where the model refuses, as it must, to fit them."""
    results = check_estimator(model, on_fail=None)
    assert sum(result["status"] == "passed" for result in results) >= 40
    return {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] == "failed"
        and result["check_name"] not in CANNOT_APPLY
        and not isinstance(result["exception"].__context__ or result["exception"], models.FitError)
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", ["TwoNaiveBayes", *(pytest.param(name, marks=pytest.mark.slow) for name in CLASSIFIERS)]
)
def test_the_classifiers_pass_the_estimator_checks(name):
    assert failed_checks(getattr(models, name)(BY_PLACE, remove=None, rate=0.5)) == {}


@pytest.mark.filterwarnings("ignore")
def test_the_regressor_passes_the_estimator_checks():
    assert failed_checks(models.FairRegressor(BY_PLACE.replace(favorable=None))) == {}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["FairAdapter", "CounterfactuallyFair"])
def test_the_models_of_paths_pass_the_estimator_checks(name):
    graph = BY_PLACE.replace(edges="x0 -> x1 -> y", favorable=None, continuous=["x1", "y"])
    # Ties are drawn by index label, which an array's rows lose when they are reordered.
    by_label = {"check_methods_sample_order_invariance", "check_methods_subset_invariance"}
    assert failed_checks(getattr(models, name)(graph)).keys() <= by_label


def test_sample_weight_is_routed_and_means_what_a_sample_does(lending, loans):
    frame = loans(600)
    X, y, weights = frame.drop(columns="loan"), frame["loan"], 1 + 4 * (frame["income"] > 45).to_numpy()
    model = models.GroupThresholds(lending, make_pipeline(StandardScaler(), LogisticRegression()))
    halves = np.arange(600).reshape(2, -1)
    sample = [cf.Sample(frame.assign(w=weights).iloc[rows], weights="w") for rows in halves]
    expected = clone(model).fit(sample[0]).score(sample[1])
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        found = cross_validate(make_pipeline(model), X, y, cv=[halves], params={"sample_weight": weights})
    assert found["test_score"][0] == pytest.approx(expected)
    assert expected != clone(model).fit(X[:300], y[:300]).score(sample[1])
    with pytest.raises(cf.DataError, match="not both"):
        model.fit(sample[0], sample_weight=weights[:300])


def test_no_seed_is_drawn_once_for_each_fit(applicants, admissions, tmp_path):
    model = models.TwoNaiveBayes(admissions, remove="indirect", randomize=True, random_state=None)
    first = model.fit(applicants).predict(applicants)
    model.save(tmp_path / "model")
    assert np.array_equal(first, models.load(tmp_path / "model").predict(applicants))
    assert not np.array_equal(first, model.fit(applicants).predict(applicants))


def test_arrays_are_read_where_their_columns_can_be_named(lending, loans):
    frame = loans(300)
    X, y = frame.drop(columns="loan"), frame["loan"]
    model, cells = models.TwoNaiveBayes(lending).fit(X, y), X.to_numpy()
    by_place = lending.replace(sensitive="x0", explainable="x1", unexplainable=["x2", "x3"])
    for other in (
        model,
        models.TwoNaiveBayes(lending, columns=list(X)).fit(cells, y),
        models.TwoNaiveBayes(by_place).fit(cells, y),
    ):
        assert np.array_equal(other.predict(cells), model.predict(X))
    with pytest.raises(cf.DataError, match="expecting 4 features"):
        model.predict(cells[:, 1:])
    with pytest.raises(cf.DataError, match="columns="):
        model.fit(cells, y)


def test_columns_that_a_pipeline_adds_are_named_as_unused(lending, loans):
    frame, adding = loans(300), FunctionTransformer(lambda rows: rows.assign(squared=rows["income"] ** 2))
    pipeline = make_pipeline(adding, models.TwoNaiveBayes(lending)).fit(
        frame.drop(columns="loan"), frame["loan"]
    )
    assert "unused columns: 'squared'" in repr(pipeline[-1])
    for report in pipeline[-1].report_, pipeline[-1].evaluate(frame):
        assert str(report).count("'squared', so they are unused") == 1
