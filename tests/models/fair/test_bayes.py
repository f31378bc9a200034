import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import CategoricalNB, GaussianNB

import causalfair as cf
from causalfair import models


def test_categories_match_scikit_learn(lending, loans):
    frame = loans(800).dropna().assign(rich=lambda frame: frame["income"] > 40)
    graph = lending.replace(explainable=[], unexplainable=["district", "rich"])
    model = models.TwoNaiveBayes(graph, remove=None).fit(frame)
    for _, rows in frame.groupby("sex"):
        codes = np.c_[rows["district"] == "north", rows["rich"]]
        prior = (rows["loan"].value_counts().sort_index().to_numpy() + 0.5) / (len(rows) + 1)
        oracle = CategoricalNB(alpha=0.5, class_prior=prior).fit(codes, rows["loan"])
        assert model.predict_proba(rows) == pytest.approx(oracle.predict_proba(codes))


def test_numbers_match_scikit_learn(lending, loans):
    frame = loans(20_000).dropna()
    graph = lending.replace(explainable=[], unexplainable=["income"])
    model = models.ModifiedNaiveBayes(graph, remove=None, blind=True).fit(frame)
    oracle = GaussianNB().fit(frame[["income"]], frame["loan"])
    assert model.predict_proba(frame) == pytest.approx(oracle.predict_proba(frame[["income"]]), abs=1e-3)


def test_the_exact_and_the_sampled_posterior_agree(lending, loans):
    frame = loans(120)
    model = models.TwoNaiveBayes(lending.replace(unexplainable=["income"]), remove=None).fit(frame)
    exact, sampled = model.posterior(4_000), model.sample_posterior(frame, draws=2_000)
    for ours, theirs in zip(exact.parameters, sampled.parameters, strict=True):
        spread = ours.std(axis=(0, 1))
        assert np.all(np.abs(ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1))) <= 0.15 * spread + 1e-9)
        assert theirs.std(axis=(0, 1)) == pytest.approx(spread, rel=0.2, abs=1e-9)


@pytest.mark.parametrize("make", [models.TwoNaiveBayes, models.ModifiedNaiveBayes])
@pytest.mark.parametrize("feature", ["grade", "income"])
def test_a_posterior_needs_only_one_kind_of_feature(make, feature, lending, loans):
    frame = loans(300)
    model = make(lending.replace(explainable=[], unexplainable=[feature]), remove=None).fit(frame)
    posterior = model.posterior(100)
    assert np.abs(posterior.predictions(frame).mean(axis=0) - model.predict_proba(frame)[:, 0]).mean() < 0.01
    assert posterior.to_frame().loc["favourable", "mean"].tolist() == pytest.approx(
        model.parameters_.favourable, abs=0.02
    )
    assert posterior.to_arviz(frame.head(20)).posterior["cv_score"].shape == (4, 25)
    assert len(model.sample(5)) == 5


def test_the_posterior_gives_predictions_indices_and_arviz(lending, loans):
    model = models.TwoNaiveBayes(lending, remove="indirect").fit(loans(2_000))
    posterior, new = model.posterior(100), loans(500, seed=1)
    assert posterior.predictions(new).mean(axis=0) == pytest.approx(model.predict_proba(new)[:, 0], abs=0.03)
    gap = posterior.indices(new)["cv_score"]
    assert gap.value == pytest.approx(model.evaluate(new).cv_score)
    assert gap.interval()[0] < 0 < gap.interval()[1]
    labelled = posterior.to_arviz(new.head(40)).posterior
    assert labelled["levels of grade"].coords["grade level"].values.tolist() == ["A", "B", "C"]
    assert labelled["cv_score"].shape == (4, 25)


@pytest.mark.parametrize("make", [models.TwoNaiveBayes, models.ModifiedNaiveBayes, models.HiddenFairLabel])
@pytest.mark.parametrize(("remove", "given"), [("indirect", None), ("explainable_indirect", "grade")])
def test_synthetic_people_are_fair(make, remove, given, lending, loans, gap_by_hand):
    model = make(lending, remove=remove).fit(loans(2_000))
    people = model.sample(40_000, seed=1)
    assert abs(gap_by_hand(people, people["loan"] == "granted", given)) < 0.02
    assert people.groupby("loan")["income"].mean().diff().iloc[-1] < -5
    pd.testing.assert_frame_equal(model.sample(50, seed=2), model.sample(50, seed=2))


@pytest.mark.parametrize("make", [models.TwoNaiveBayes, models.HiddenFairLabel])
def test_with_nothing_removed_synthetic_people_keep_the_gap(make, lending, loans, gap_by_hand):
    frame = loans(2_000)
    people = make(lending, remove=None).fit(frame).sample(40_000)
    gaps = [gap_by_hand(rows, rows["loan"] == "granted") for rows in (frame, people)]
    assert gaps[1] == pytest.approx(gaps[0], abs=0.02)


@pytest.fixture(scope="module")
def flipped():
    """Calders and Verwer's generator: the record copies a fair label, flipped in favour of one group."""
    rng = np.random.default_rng(0)
    group, fair = rng.integers(2, size=(2, 4_000))
    recorded = np.array([[0.05, 0.7], [0.3, 0.95]])
    frame = pd.DataFrame({f"x{place}": rng.random(4_000) < 0.2 + 0.6 * fair for place in range(6)})
    graph = cf.FairnessGraph(
        outcome="y", favorable=True, sensitive="s", protected=0, unexplainable=list(frame)
    )
    return frame.assign(s=group, y=rng.random(4_000) < recorded[group, fair]), graph, fair, recorded


def test_em_recovers_the_hidden_label_and_the_flips(flipped):
    frame, graph, fair, recorded = flipped
    model = models.HiddenFairLabel(graph, learn_flips=True).fit(frame)
    assert model.parameters_.recorded == pytest.approx(recorded, abs=0.04)
    assert np.mean(model.predict(frame) == fair) > 0.92 > np.mean(frame["y"] == fair)


def test_unconverged_em_is_refused(flipped):
    frame, graph, *_ = flipped
    with pytest.raises(models.FitError, match="did not converge"):
        models.HiddenFairLabel(graph, learn_flips=True, max_steps=1).fit(frame)
