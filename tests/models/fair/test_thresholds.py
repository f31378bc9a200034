from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import causalfair as cf
from causalfair import models
from causalfair.models.fair.knapsack import Limits, best_steps
from causalfair.models.fair.thresholds import Goal, Scored, fit_rule


def cells(seed, size):
    rng = np.random.default_rng(seed)
    group, weights = np.arange(size) % 2, rng.integers(1, 50, size).astype(float)
    residual = group - np.average(group, weights=weights)
    scored = Scored(rng.uniform(-0.5, 0.5, size), residual, np.zeros(size, dtype=int), group)
    return scored, weights, residual / (weights @ residual**2)


@given(st.integers(0, 10_000), st.sampled_from([0.0, 0.05]))
def test_the_lottery_is_the_optimum_of_the_linear_programme(seed, allowed):
    scored, weights, loadings = cells(seed, 30)
    chance = fit_rule(scored, weights, loadings, Goal(allowed, 0.01, True)).chance(scored)
    pull, gain = weights * loadings, weights * scored.margin
    assert abs(pull @ chance) <= allowed + 1e-9
    assert gain @ chance == pytest.approx(-linprog(-gain, [pull, -pull], [allowed] * 2, bounds=(0, 1)).fun)


@pytest.mark.parametrize("seed", range(8))
def test_tied_people_are_packed_whenever_brute_force_can(seed):
    scored, weights, loadings = cells(seed, 6)
    pull = weights * loadings
    choices = np.array(list(product([0, 1], repeat=6)))
    rates = choices @ weights / weights.sum()
    possible = (np.abs(choices @ pull) <= 0.02) & (np.abs(rates - 0.5) <= 0.375)
    steps = best_steps(scored.margin, scored.group, weights, scored.margin, pull, Limits(0, 0.0202, 0.5))
    assert bool(steps) == possible.any()
    if steps:
        chosen = [
            steps[group].decide(margin) for group, margin in zip(scored.group, scored.margin, strict=True)
        ]
        assert chosen in choices[possible].tolist()


def test_a_target_that_cannot_be_met_is_refused():
    frame = pd.DataFrame(
        {
            "s": ["f", "f", "m", "m"] * 2,
            "x": ["a"] * 4 + ["b"] * 4,
            "y": [1, 0] * 4,
            "n": [10, 90, 40, 360, 360, 40, 90, 10],
        }
    )
    graph = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected="f", unexplainable=["x"])
    with pytest.raises(models.FitError, match=r"miss the target|everyone alike"):
        models.PrejudiceRemover(graph, blind=True).fit(frame, counts="n")


def test_where_the_most_accurate_rule_rejects_everyone_the_best_stratum_is_accepted():
    cells = pd.DataFrame(
        product(["easy", "hard"], "fm", [0, 1], [0, 1]), columns=["course", "s", "score", "y"]
    )
    man = cells["s"] == "m"
    chance = 0.1 + 0.2 * (cells["course"] == "easy") + 0.1 * man + 0.1 * cells["score"]
    size = np.where(man == cells["score"], 650, 350)
    cells["n"] = (size * np.where(cells["y"], chance, 1 - chance)).round()
    graph = cf.FairnessGraph(
        outcome="y", favorable=1, sensitive="s", protected="f", explainable="course", unexplainable="score"
    )
    model = models.TwoNaiveBayes(graph).fit(cells, counts="n")
    assert np.array_equal(model.predict(cells), cells["course"] == "easy")
    assert "aims at the observed favourable rate" in str(model.report_)


def test_strata_that_never_hold_both_groups_are_refused(lending, loans):
    frame = loans(300)
    with pytest.raises(models.FitError, match="No stratum of grade holds both groups"):
        models.TwoNaiveBayes(lending).fit(frame.assign(grade=frame["sex"]))


def test_the_allowed_gap_and_the_rate_are_honoured(lending, loans):
    frame = loans(3_000)
    report = models.TwoNaiveBayes(lending, remove="indirect", allowed_gap=0.1, rate=0.25).fit(frame).report_
    assert (report.cv_score, report.favorable_rate) == pytest.approx((0.1, 0.25), abs=0.01)


def test_a_rate_that_ties_defeat_is_reported(applicants, admissions):
    assert "exactly 12.0%" in str(models.TwoNaiveBayes(admissions, rate=0.12).fit(applicants).report_)


def test_a_lottery_is_seeded_and_treats_a_row_alike_in_any_batch(applicants, admissions):
    model = models.TwoNaiveBayes(admissions, remove="indirect", randomize=True).fit(applicants)
    chance, accepted = model.acceptance(applicants), model.predict(applicants) == "Admitted"
    drawn = chance % 1 > 0
    assert model.report_.cv_score == pytest.approx(0, abs=1e-9)
    assert accepted[drawn].mean() == pytest.approx(chance[drawn].mean(), abs=0.06)
    assert np.array_equal(model.predict(applicants.iloc[::-7]) == "Admitted", accepted[::-7])
    one_label = applicants[drawn].set_axis([0] * drawn.sum())
    assert np.mean(model.predict(one_label) == "Admitted") == pytest.approx(chance[drawn].mean(), abs=0.06)
    assert not np.array_equal(model.set_params(random_state=1).predict(applicants) == "Admitted", accepted)


@pytest.mark.parametrize(
    "scorer", [RidgeClassifier(), RandomForestClassifier(15)], ids=["margins", "memorises"]
)
@pytest.mark.parametrize("noise", [0, 1], ids=["repeated rows", "distinct rows"])
def test_any_scorer_is_fair_on_new_rows(scorer, noise, lending, loans):
    frame = loans(9_000)
    frame["income"] += noise * np.random.default_rng(1).random(len(frame))
    model = models.GroupThresholds(lending, scorer, remove="indirect").fit(frame.head(3_000))
    report = model.evaluate(frame.tail(6_000))
    assert abs(report.cv_score) < 0.06  # Three standard errors at these sizes.
    assert report.accuracy > 0.62


def test_a_fitted_pipeline_keeps_its_own_labels_and_columns(lending, loans):
    frame = loans(2_000).dropna()
    encoder = make_column_transformer((OneHotEncoder(), ["sex", "grade"]), ("passthrough", ["income"]))
    scorer = make_pipeline(encoder, LogisticRegression(max_iter=500))
    scorer.fit(frame[["income", "sex", "grade"]], frame["loan"])
    model = models.GroupThresholds(lending, FrozenEstimator(scorer)).fit(frame)
    assert abs(model.report_.gap) < 0.01
    assert model.report_.accuracy > 0.7


def test_a_scorer_without_scores_is_refused(lending, loans):
    with pytest.raises(cf.CausalFairError, match="predict_proba or decision_function"):
        models.GroupThresholds(lending, LinearRegression()).fit(loans(100))
