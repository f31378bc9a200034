"""Dates, blanks, codes and indices, as the fair models read them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalfair as cf
from causalfair.data.columns import Categorical, Continuous

GRAPH = cf.FairnessGraph(
    outcome="y", favorable=1, sensitive="s", protected="F", explainable="x", unexplainable="z"
)


def frame(female, x, chance, rng):
    y = (rng.random(len(x)) < chance).astype(int)
    return pd.DataFrame({"s": np.where(female, "F", "M"), "x": x, "z": rng.normal(size=len(x)), "y": y})


@pytest.fixture(scope="module")
def staff():
    rng = np.random.default_rng(0)
    days = rng.integers(0, 300, 400)
    hired = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    return frame(rng.random(400) < 0.5, hired, expit((days - 150) / 30), rng)


@pytest.mark.parametrize("bins", [None, {"x": 4}])
def test_dates_are_read_as_in_training(staff, bins, tmp_path):
    written = staff.assign(x=staff["x"].dt.strftime("%d/%m/%Y"))
    model = cf.models.TwoNaiveBayes(GRAPH.replace(bins=bins), remove="indirect").fit(written)
    doubtful = (staff["x"].dt.day <= 12).to_numpy()
    written[doubtful].to_csv(tmp_path / "new.csv", index=False)
    for batch in written[doubtful], tmp_path / "new.csv", staff[doubtful]:
        np.testing.assert_allclose(model.predict_proba(batch), model.predict_proba(written)[doubtful])
    assert len(model.predict(written[:1].assign(x=None))) == 1
    with pytest.raises(cf.DataError, match=r"should hold dates.*12/31/2020"):
        model.predict(written[:1].assign(x="12/31/2020"))


def test_synthetic_people_have_dates(staff):
    sample = cf.models.TwoNaiveBayes(GRAPH).fit(staff).sample(500)
    assert abs(sample["x"].mean() - staff["x"].mean()) < pd.Timedelta(days=20)


def test_amounts_with_a_unit_are_read_as_in_training(staff):
    data = staff.assign(x=np.array(["$10", "$20", "$50"])[staff["x"].dt.month // 4])
    model = cf.models.TwoNaiveBayes(GRAPH, remove=None).fit(data)
    assert model.evaluate(data).accuracy == model.report_.accuracy > 0.7


def with_blanks(word):
    """The decision reads the grade alone, and men have higher grades. A third of the grades were lost."""
    rng = np.random.default_rng(1)
    female = rng.random(3_000) < 0.5
    grade = rng.binomial(2, np.where(female, 0.3, 0.7))
    return frame(female, np.where(np.arange(3_000) % 3, grade.astype(object), word), grade == 2, rng)


@pytest.mark.parametrize("word", [None, "Unknown", "Exempt"])
@pytest.mark.parametrize("repair", ["massage", "preferential_sample"])
def test_people_with_an_unknown_feature_are_not_repaired(word, repair):
    result = getattr(cf.models, repair)(with_blanks(word), GRAPH)
    assert result.changes["x"].unique().tolist() == ["0", "1", "2"]
    pd.testing.assert_frame_equal(result.data, with_blanks(word))
    assert (result.before.gap, result.before.not_compared) == (0, 1_000)
    assert "1,000 people have an unknown" in str(result)


@pytest.mark.parametrize("name", ["TwoNaiveBayes", "Massaging", "PrejudiceRemover", "FairTree"])
def test_the_target_covers_the_known_strata(name):
    data = with_blanks("Exempt")
    model = getattr(cf.models, name)(GRAPH).fit(data)
    known = data["x"] != "Exempt"
    assert model.evaluate(data).gap == model.evaluate(data[known]).gap == 0
    assert model.evaluate(data[known]).accuracy == 1


def test_folds_keep_words_among_numbers_unknown():
    held_out = cf.models.cross_validate(cf.models.TwoNaiveBayes(GRAPH), with_blanks("Exempt"), folds=2)
    assert (held_out.gap.value, held_out.report.not_compared) == (0, 1_000)


def test_integer_codes_are_not_binned():
    rng = np.random.default_rng(2)
    place, level = rng.integers(0, 100, 3_000), 1.2 * rng.normal(size=100)
    female = rng.random(3_000) < expit(level[place])
    data = frame(female, 10_000 + 7 * place, expit(-level[place]), rng)
    before = cf.models.massage(data, GRAPH).before
    assert before.cv_score > 0.15
    assert abs(before.gap) < 0.04
    model = cf.models.TwoNaiveBayes(GRAPH).fit(data)
    assert isinstance(model.encoding_.features["x"], Categorical)
    assert model.evaluate(data).accuracy > 0.65
    ages = frame(rng.random(3_000) < expit(place / 50 - 1), place, expit(place / 25 - 2), rng)
    assert isinstance(model.fit(ages).encoding_.features["x"], Continuous)


def test_every_report_counts_who_was_left_out(staff):
    lost = staff.index.isin([*staff.index[staff["s"] == "F"][:7], *staff.index[staff["s"] == "M"][:2]])
    data = staff.assign(y=staff["y"].mask(lost))
    model = cf.models.TwoNaiveBayes(GRAPH).fit(data)
    for result in (
        model.report_,
        model.evaluate(data),
        cf.models.massage(data, GRAPH),
        cf.models.cross_validate(model, data, folds=2),
        cf.models.frontier(data, GRAPH, [model], allowed_gaps=None, folds=2),
        cf.GenerativeModel.fit(data.assign(x=1), GRAPH.replace(unexplainable=())),
    ):
        assert result.left_out == {"F": 7, "M": 2}
        assert "7 of group F; 2 of group M" in str(result)


def test_a_listed_group_may_first_occur_after_training(staff):
    model = cf.models.TwoNaiveBayes(GRAPH.replace(protected=["F", "X"])).fit(staff)
    assert (model.predict_proba(staff.assign(s="X")) == model.predict_proba(staff.assign(s="F"))).all()


def test_rows_in_another_order_are_refused(staff):
    model, other = cf.models.TwoNaiveBayes(GRAPH).fit(staff), staff["y"][::-1]
    ratings = pd.DataFrame(
        {"user": staff.index % 20, "item": staff.index // 20, "viewpoint": staff.index % 2}
    )
    for name, call in (
        ("y", lambda: model.evaluate(staff, other)),
        ("y", lambda: model.fit(staff, other)),
        ("counts", lambda: model.fit(staff, counts=other + 1)),
        ("folds", lambda: cf.models.cross_validate(model, staff, folds=other)),
        ("y", lambda: cf.models.NeutralRecommender().fit(ratings, other)),
        ("y", lambda: cf.models.NeutralRecommender().score(ratings, other)),
        ("known", lambda: cf.models.NonRedundantClustering().fit(staff[["z"]], known=other)),
        ("sample_weight", lambda: cf.models.NonRedundantClustering().fit(staff[["z"]], sample_weight=other)),
    ):
        with pytest.raises(cf.DataError, match=f"^{name} has the index of X in another order"):
            call()
    assert model.fit(staff, staff["y"].set_axis(staff.index + 1_000)).report_.people == 400


def test_a_fitted_model_compares_nobody_with_a_blank():
    gap = cf.GenerativeModel.fit(with_blanks(None), GRAPH.replace(unexplainable=())).indices[
        "unexplained_gap"
    ]
    low, high = gap.interval()
    assert -0.02 < low < gap.value < high < 0.02
