"""What every fair classifier promises."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import causalfair as cf
from causalfair import models

pytestmark = pytest.mark.filterwarnings("error")

PUBLIC = {
    name: found
    for name, module in models._MODULE_OF.items()
    if module.startswith("fair.")
    and isinstance(found := getattr(models, name), type)
    and issubclass(found, models.FairClassifier)
    and found is not models.FairClassifier
}
MAKERS = PUBLIC | {
    "blind PrejudiceRemover": partial(models.PrejudiceRemover, blind=True),
    "blind ModifiedNaiveBayes": partial(models.ModifiedNaiveBayes, blind=True),
}


@pytest.fixture(scope="module", params=MAKERS)
def make(request):
    return MAKERS[request.param]


@pytest.fixture(scope="module")
def train(loans):
    return loans(3_000)


@pytest.fixture(scope="module")
def new(loans):
    return loans(6_000, seed=1)


@pytest.fixture(scope="module")
def fitted(make, lending, train):
    return make(lending).fit(train.drop(columns="loan"), train["loan"])


def test_held_out_decisions_meet_the_default_target(fitted, train, new, gap_by_hand):
    assert gap_by_hand(new, new["loan"] == "granted", "grade") > 0.25
    assert abs(gap_by_hand(train, fitted.predict(train) == "granted", "grade")) < 0.02
    decisions = fitted.predict(new)
    gap = gap_by_hand(new, decisions == "granted", "grade")
    assert abs(gap) < 0.06  # Three standard errors at these sizes.
    assert gap_by_hand(new, decisions == "granted") > 0.05  # What the grades explain stays.
    report = fitted.evaluate(new)
    assert (report.gap, report.accuracy) == pytest.approx((gap, np.mean(decisions == new["loan"])))
    assert report.accuracy > 0.62


@pytest.mark.parametrize("bias", [1.0, -3.0])
def test_parity_is_reached_from_either_side(make, lending, loans, gap_by_hand, bias):
    frame = loans(1_500, bias=bias)
    assert gap_by_hand(frame, frame["loan"] == "granted") * np.sign(bias) > 0.15
    model = make(lending, remove="indirect").fit(frame)
    assert abs(gap_by_hand(frame, model.predict(frame) == "granted")) <= 0.01


def test_the_baseline_keeps_the_gap_and_is_more_accurate(make, fitted, lending, train, new):
    baseline = make(lending, remove=None).fit(train).evaluate(new)
    assert baseline.gap > 0.1
    assert baseline.accuracy > fitted.score(new)


def test_predictions_repeat_and_depend_on_the_row_alone(fitted, new):
    rows = new.head(400)
    before, decisions = rows.copy(), fitted.predict(rows)
    assert np.array_equal(decisions, fitted.predict(rows))
    assert np.array_equal(decisions[::-1], fitted.predict(rows.iloc[::-1, ::-1]))
    assert np.array_equal(decisions, fitted.predict(pl.from_pandas(rows)))
    assert np.array_equal(decisions, pickle.loads(pickle.dumps(fitted)).predict(rows))
    assert [fitted.predict(rows.iloc[[row]])[0] for row in range(3)] == decisions[:3].tolist()
    pd.testing.assert_frame_equal(rows, before)


def test_a_saved_model_decides_alike_without_a_pickle(fitted, new, tmp_path):
    fitted.save(tmp_path / "model")
    loaded, rows = models.load(tmp_path / "model", allow_pickle=False), new.head(400)
    assert np.array_equal(loaded.predict_proba(rows), fitted.predict_proba(rows))
    assert np.array_equal(loaded.predict(rows), fitted.predict(rows))
    assert (loaded.get_params(), loaded.report_) == (fitted.get_params(), fitted.report_)


def test_probabilities_agree_with_decisions(fitted, new):
    chances = fitted.predict_proba(new.head(500))
    assert fitted.classes_.tolist() == ["granted", "refused"]
    assert np.allclose(chances.sum(axis=1), 1)
    assert np.array_equal(fitted.classes_[chances.argmax(axis=1)], fitted.predict(new.head(500)))


def test_missing_values_and_unseen_levels_are_decided(fitted):
    odd = pd.DataFrame(
        {
            "sex": ["woman", None, "man"],
            "grade": ["Z", "A", None],
            "district": [None, "abroad", "north"],
            "income": [np.nan, 1e9, -5],
        }
    )
    assert set(fitted.predict(odd)) <= {"granted", "refused"}
    assert np.isfinite(fitted.predict_proba(odd)).all()


def test_a_model_needs_the_group_exactly_when_it_says_so(fitted, new):
    rows = new.head(200)
    if fitted.uses_group_:
        with pytest.raises(cf.DataError, match="no column 'sex'"):
            fitted.predict(rows.drop(columns="sex"))
    else:
        assert np.array_equal(fitted.predict(rows.drop(columns="sex")), fitted.predict(rows))


def test_swapping_the_favourable_label_does_not_invert_predictions(make, fitted, lending, train, new):
    swapped = make(lending.replace(favorable="refused")).fit(train)
    assert np.mean(swapped.predict(new) == fitted.predict(new)) > 0.97


def test_counts_stand_for_repeated_rows_in_any_order(fitted, train, new):
    counted = train.groupby(list(train), dropna=False).size().reset_index(name="n")
    assert np.mean(clone(fitted).fit(counted, counts="n").predict(new) == fitted.predict(new)) > 0.99


def test_it_works_in_a_pipeline_under_a_grid_search(make, lending, loans):
    frame = loans(400)
    graph = lending.replace(favorable=True)
    pipeline = Pipeline([("same", FunctionTransformer()), ("fair", make(graph, remove="indirect"))])
    search = GridSearchCV(
        pipeline, {"fair__allowed_gap": [0.2]}, cv=2, scoring="roc_auc", error_score="raise"
    )
    search.fit(frame.drop(columns="loan"), frame["loan"] == "granted")
    assert is_classifier(search)
    assert search.best_score_ > 0.65
    assert search.predict(frame).dtype == bool


def test_three_classes_are_pooled_or_refused(make, lending, loans):
    frame = loans(400)
    frame.loc[(frame["loan"] == "refused") & (frame.index % 4 == 0), "loan"] = "deferred"
    model = make(lending, remove=None).fit(frame)
    assert set(model.predict(frame)) == {"granted", "refused"}
    assert "'deferred', 'refused' are pooled" in str(model.report_)
    with pytest.raises(cf.GraphError, match="Give favorable="):
        make(lending.replace(favorable=None)).fit(frame)


def test_a_fit_that_rejects_everyone_is_refused_and_leaves_no_model(fitted, train):
    model = pickle.loads(pickle.dumps(fitted)).set_params(remove=None)
    blank = train.assign(grade="A", district="north", income=1.5, loan="refused")
    blank.loc[::10, "loan"] = "granted"
    with pytest.raises(models.FitError, match="rejects everyone"):
        model.fit(blank)
    with pytest.raises(NotFittedError):
        model.predict(train)


def test_on_berkeley_the_default_treats_like_applicants_alike(make, applicants, admissions):
    decisions = make(admissions).fit(applicants).predict(applicants)
    decided = applicants.assign(Admit=decisions)
    assert np.mean(decisions == applicants["Admit"]) >= 0.70
    assert abs(cf.fairness_indices(decided, admissions)["unexplained_gap"].value) <= 0.01
    assert cf.prejudice_test(decided, admissions, "explainable_indirect").verdict == "negligible"


def test_on_berkeley_plain_parity_is_met_and_a_reverse_gap_reported(make, applicants, admissions):
    model = make(admissions, remove="indirect").fit(applicants)
    indices = cf.fairness_indices(applicants.assign(Admit=model.predict(applicants)), admissions)
    assert abs(indices["cv_score"].value) <= 0.01
    assert (indices["unexplained_gap"].value < -0.05) == model.uses_group_
    assert ("reverse gap" in str(model.report_)) == model.uses_group_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"remove": "indirekt"}, "Did you mean 'indirect'"),
        ({"allowed_gap": -1}, "allowed_gap must be"),
        ({"rate": 2}, "rate"),
        ({"random_state": "a"}, "random_state"),
    ],
)
def test_bad_settings_are_named(make, lending, train, settings, message):
    with pytest.raises(cf.CausalFairError, match=message):
        make(lending, **settings).fit(train)
