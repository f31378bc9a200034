"""Weights and clusters in fits, reports and folds."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import causalfair as cf
from causalfair import models


@pytest.fixture(scope="module")
def survey(loans):
    """Women with low incomes were sampled at a fifth of the rate of the rest."""
    frame = loans(4_000)
    rare = (frame["sex"] == "woman") & (frame["income"] < 42)
    return frame.assign(w=np.where(rare, 5, 1))[~rare | (frame.index % 5 == 0)]


@pytest.fixture(scope="module")
def repeated(loans):
    frame = loans(300).assign(person=np.arange(300), income=np.random.default_rng(0).normal(size=300))
    return frame.loc[frame.index.repeat(4)].reset_index(drop=True)


@pytest.mark.parametrize(
    "make",
    [
        models.PrejudiceRemover,
        models.TwoNaiveBayes,
        models.FairTree,
        models.PreferentialSampling,
        models.BlindRefit,
        models.LipschitzClassifier,
        lambda graph, **settings: models.GroupThresholds(graph, LogisticRegression(), **settings),
    ],
)
def test_a_weighted_fit_is_fair_in_the_population(make, lending, survey):
    population, sample = (
        survey.loc[survey.index.repeat(survey["w"])].drop(columns="w"),
        cf.Sample(survey, weights="w"),
    )
    model = make(lending, remove="indirect").fit(sample)
    report, whole = model.evaluate(sample), model.evaluate(population)
    assert abs(whole.gap) < 0.02
    assert abs(model.evaluate(survey).gap) > 0.1
    assert (report.gap, report.accuracy) == pytest.approx((whole.gap, whole.accuracy))
    assert report.people == len(survey)
    assert "weighted by w" in str(report)


def test_what_cannot_use_weights_refuses_them(lending, survey):
    sample = cf.Sample(survey, weights="w")
    bayes = models.TwoNaiveBayes(lending).fit(sample)
    for call in (
        lambda: models.massage(sample, lending),
        lambda: models.GroupThresholds(lending, KNeighborsClassifier()).fit(sample),
        lambda: models.NeutralRecommender().fit(sample, survey["w"]),
        lambda: models.TwoNaiveBayes(lending).fit(survey).posterior(100).indices(sample),
        lambda: bayes.numpyro_model(sample),
        bayes.posterior,
    ):
        with pytest.raises(cf.DataError, match="cannot allow for weights"):
            call()


@pytest.mark.parametrize(("clusters", "leaks"), [("person", False), (None, False), (False, True)])
def test_no_person_is_judged_by_a_model_that_learnt_from_them(clusters, leaks, lending, repeated):
    model = models.GroupThresholds(lending, KNeighborsClassifier(1), remove=None)
    held_out = models.cross_validate(model, cf.Sample(repeated, clusters=clusters), folds=3)
    assert (held_out.accuracy.value > 0.9) == leaks
    assert ("found in the data" in str(held_out)) == (clusters is None)


@pytest.mark.parametrize(("remove", "terms"), [("indirect", "man"), ("auto", "man + grade")])
def test_intervals_agree_with_a_clustered_regression(remove, terms, lending, repeated):
    frame = repeated.assign(w=1 + repeated["person"] % 3, man=1 * (repeated["sex"] == "man"), granted=0.0)
    fold, model = frame["person"] % 2, models.TwoNaiveBayes(lending, remove=remove)
    for held in fold == 0, fold == 1:
        frame.loc[held, "granted"] = model.fit(cf.Sample(frame[~held], "w", "person")).acceptance(frame[held])
    oracle = smf.wls(f"granted ~ {terms}", frame, weights=frame["w"]).fit(
        "pinv", "cluster", {"groups": frame["person"]}
    )
    gap = models.cross_validate(model, cf.Sample(frame, "w", "person"), folds=fold).gap
    assert gap.value == pytest.approx(oracle.params["man"], abs=0.005)
    assert gap.draws.std() == pytest.approx(oracle.bse["man"], rel=0.05)


def test_the_held_out_gap_has_the_interval_of_the_indices(lending, loans):
    frame, fold, model = loans(300), np.arange(300) % 2, models.TwoNaiveBayes(lending, remove="indirect")
    decided = pd.concat(
        frame[fold == held].assign(loan=model.fit(frame[fold != held]).predict(frame[fold == held]))
        for held in (0, 1)
    )
    index = cf.fairness_indices(decided, lending.replace(explainable=[], unexplainable=[]))["cv_score"]
    assert models.cross_validate(model, frame, folds=fold).gap.interval() == pytest.approx(index.interval())


def test_given_folds_may_not_part_a_cluster(lending, repeated):
    model, fold = models.TwoNaiveBayes(lending), np.arange(len(repeated)) % 2
    with pytest.raises(cf.DataError, match="folds parts rows with the same 'person'"):
        models.cross_validate(model, cf.Sample(repeated, clusters="person"), folds=fold)
    assert "whole clusters were dealt" in str(models.cross_validate(model, repeated, folds=fold))


def test_few_clusters_give_no_interval(lending, loans):
    sample = cf.Sample(loans(400).assign(town=np.arange(400) % 4), clusters="town")
    result = models.frontier(sample, lending, [models.TwoNaiveBayes(lending)], allowed_gaps=None)
    assert result.folds == 4
    assert result.to_frame()[["gap_low", "accuracy_low"]].isna().all(axis=None)


def test_the_posterior_counts_a_repeated_person_once(lending, repeated):
    spreads = [
        models.TwoNaiveBayes(lending).fit(frame).posterior().parameters.unprotected.std()
        for frame in (repeated, repeated.drop_duplicates("person"))
    ]
    assert spreads[0] == pytest.approx(spreads[1])
