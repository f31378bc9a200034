import json

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import causalfair as cf
from causalfair import models
from causalfair.data.berkeley import berkeley
from causalfair.display.export import json_text


@pytest.fixture(scope="module")
def compared(lending, loans):
    candidates = [
        models.TwoNaiveBayes(lending),
        models.PrejudiceRemover(lending, eta=3),
        models.HiddenFairLabel(lending, max_steps=1),
    ]
    return models.frontier(loans(1_500), lending, candidates, allowed_gaps=[0, 0.1, None], folds=3)


def test_cross_validation_matches_scikit_learn(lending, loans, gap_by_hand):
    frame, fold = loans(900), np.arange(900) % 3
    model = models.TwoNaiveBayes(lending)
    decisions = cross_val_predict(model, frame, frame["loan"], cv=PredefinedSplit(fold))
    result = models.cross_validate(model, frame, folds=fold)
    assert result.accuracy.value == pytest.approx(np.mean(decisions == frame["loan"]))
    assert result.gap.value == pytest.approx(gap_by_hand(frame, decisions == "granted", "grade"))
    assert not hasattr(model, "report_")


def test_counts_and_shuffled_rows_are_dealt_alike(applicants, admissions):
    model = models.TwoNaiveBayes(admissions, remove="indirect", randomize=True)
    counted = models.cross_validate(model, berkeley(), counts="Freq").report
    shuffled = models.cross_validate(model, applicants.sample(frac=1, random_state=0)).report
    assert counted.people == 4_526
    assert (counted.accuracy, counted.gap) == pytest.approx((shuffled.accuracy, shuffled.gap))


def test_accuracy_is_traded_for_the_gap(compared):
    frame = compared.to_frame().set_index(["model", "setting"])
    bayes = frame.loc["TwoNaiveBayes"]
    assert bayes.index.tolist() == ["allowed_gap=0", "allowed_gap=0.1", "unconstrained"]
    assert bayes["gap"].iloc[:2].tolist() == pytest.approx([0, 0.1], abs=0.03)
    assert bayes["accuracy"].idxmax() == bayes["gap"].idxmax() == "unconstrained"
    assert frame.loc["PrejudiceRemover(eta=3)"].index.tolist() == ["as given"]


def test_efficient_points_are_beaten_by_none(compared):
    frame = compared.to_frame().dropna(subset="gap")
    for point in frame.itertuples():
        better = (frame["accuracy"] > point.accuracy) & (frame["gap"].abs() <= abs(point.gap))
        assert point.efficient != better.any()


def test_a_failure_is_listed_and_never_chosen(compared):
    failed = compared.to_frame().query("failure != ''")
    assert set(failed["model"]) == {"HiddenFairLabel(max_steps=1)"}
    assert not failed["efficient"].any()
    assert "EM did not converge" in str(compared)
    assert json.loads(json_text(compared.to_dict()))["points"][-1]["accuracy"] is None


def test_the_best_model_is_the_most_accurate_within_the_gap(compared):
    assert compared.best(1).remove is None
    assert compared.best(0.03).allowed_gap == 0
    with pytest.raises(models.FitError, match="the nearest leaves"):
        compared.best(0)


def test_the_plot_draws_each_model_that_fitted(compared):
    figure = compared.plot()
    assert [text.get_text() for text in figure.legends[0].texts][:-1] == [
        "TwoNaiveBayes",
        "PrejudiceRemover(eta=3)",
    ]
    assert "gap given grade" in figure.axes[0].get_xlabel()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds"),
        ({"folds": [0, 1]}, "one value for each"),
        ({"models": []}, "models is empty"),
        ({"models": ["tree"]}, "Expected a fair model"),
        ({"allowed_gaps": [2]}, "allowed_gaps"),
        ({"remove": None}, "remove cannot be None"),
    ],
)
def test_bad_options_are_named(lending, loans, options, message):
    with pytest.raises(cf.CausalFairError, match=message):
        models.frontier(loans(100), lending, **options)


def test_a_fold_that_holds_a_whole_group_is_refused(lending, loans):
    frame = loans(100)
    with pytest.raises(cf.DataError, match="One fold holds all of a group"):
        models.frontier(frame, lending, folds=frame["sex"])


def test_the_frontier_measures_the_gap_that_its_models_close(lending, loans):
    frame, parity = loans(900), models.TwoNaiveBayes(lending, remove="indirect")
    options = {"allowed_gaps": [0, None], "folds": 2}
    result = models.frontier(frame, lending, [parity, models.ModifiedNaiveBayes(lending)], **options)
    assert result.target == "indirect"
    assert {point.model.remove for point in result.points} == {"indirect", None}
    assert abs(result.best(0.05).fit(frame).report_.cv_score) < 0.01
    mixed = [parity, models.TwoNaiveBayes(lending, remove="explainable_indirect")]
    with pytest.raises(cf.CausalFairError, match="measures one gap"):
        models.frontier(frame, lending, mixed, **options)


def test_every_result_has_every_form(compared, lending, loans, tmp_path):
    source = tmp_path / "loans.csv"
    loans(300).to_csv(source, index=False)
    model = models.TwoNaiveBayes(lending).fit(source)
    of_file = [
        model.report_,
        model.evaluate(source),
        models.massage(source, lending),
        models.cross_validate(model, source),
    ]
    for result in *of_file, compared, model.posterior(100):
        assert json.loads(result.to_json()).keys() > result.to_dict().keys()
        assert str(result).split()[0] in result.to_html()
        assert len(result.to_frame())
    for result in of_file:
        with pytest.raises(cf.CausalFairError, match="is an input"):
            result.to_json(source)
