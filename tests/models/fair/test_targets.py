"""Error rates, ratios, many groups and small ones, measured by hand on the decisions."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.special import expit
from scipy.stats import ks_2samp, norm
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import causalfair as cf
from causalfair import models
from causalfair.models.fair.curves import _Curve
from causalfair.models.fair.thresholds import Goal

pytestmark = pytest.mark.filterwarnings("error")

EVERY = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", unexplainable=["e", "x", "z", "w"])
POOLED, TWO = EVERY.replace(protected=["B", "C"]), EVERY.replace(protected="B", unprotected="A")


def people(size, seed=0):
    rng = np.random.default_rng(seed)
    group = rng.choice(3, size, p=[0.4, 0.3, 0.3])
    lead = np.array([0.5, -0.5, 0])[group]
    e, x = rng.binomial(2, 0.5 + 0.3 * lead), rng.normal(lead)
    y = 1 * (rng.random(size) < expit(1.5 * x + 0.7 * (e - 1) + lead))
    hints = {"z": rng.normal(2 * lead), "w": rng.normal(1.0 * (group == 2))}
    return pd.DataFrame({"s": np.array(list("ABC"))[group], "e": e.astype(str), "x": x, **hints, "y": y})


TRAIN, NEW = people(2_000), people(8_000, seed=1)


def rates(model, frame, among=(0, 1)):
    rows = frame[frame["y"].isin(among)]
    return pd.Series(model.acceptance(rows)).groupby(rows["s"].to_numpy()).mean()


@pytest.mark.parametrize(
    "make",
    [models.GroupThresholds, models.TwoNaiveBayes, models.FairTree, models.BlindRefit],
    ids=lambda make: make.__name__,
)
@pytest.mark.parametrize(
    ("graph", "settings", "among"),
    [
        (EVERY, {}, [(0, 1)]),
        (POOLED, {"allowed_gap": 0.1}, [(0, 1)]),
        (EVERY, {"remove": "equal_opportunity"}, [(1,)]),
        (TWO, {"remove": "equalized_odds"}, [(0,), (1,)]),
    ],
    ids=["parity", "pooled", "opportunity", "odds"],
)
def test_every_group_meets_the_target(make, graph, settings, among, tmp_path):
    train, new = (frame[(frame["s"] != "C") | (graph is not TWO)] for frame in (TRAIN, NEW))
    model = make(graph, **settings).fit(train)
    widest = max(np.ptp(rates(model, train, outcomes)) for outcomes in among)
    noise = 0.035 * ("within a standard error" in str(model.report_))  # Only a linear refit says so.
    assert widest == pytest.approx(settings.get("allowed_gap", 0), abs=0.01 + noise)
    assert not noise or (make, graph) == (models.BlindRefit, TWO)
    assert abs(model.report_.gap) == pytest.approx(widest)
    report = model.evaluate(new)
    assert abs(report.gap) - model.allowed_gap < 0.11  # Three standard errors of an error rate's gap.
    assert report.accuracy > 0.6
    model.save(tmp_path / "model")
    loaded = models.load(tmp_path / "model")
    assert np.array_equal(loaded.predict_proba(new[:300]), model.predict_proba(new[:300]))
    assert loaded.report_ == model.report_


def test_the_lottery_for_equalised_odds_is_the_optimum_of_the_linear_programme():
    frame = TRAIN.assign(x=TRAIN["x"].round().clip(-2, 2).astype(int).astype(str))
    graph = EVERY.replace(unexplainable="x", categorical="x")
    model = models.GroupThresholds(graph, remove="equalized_odds", randomize=True).fit(frame)
    cells = pd.crosstab([frame["s"], frame["x"]], frame["y"])
    shares, own = cells / cells.groupby("s").transform("sum"), cells.index.get_level_values("s")
    equal = [shares[y] * (1 * (own == "A") - (own == other)) for y in (0, 1) for other in "BC"]
    best = linprog(cells[0] - cells[1], A_eq=equal, b_eq=np.zeros(4), bounds=(0, 1))
    assert model.report_.gap == pytest.approx(0, abs=1e-6)
    assert model.report_.accuracy == pytest.approx((cells[0].sum() - best.fun) / len(frame), abs=1e-3)
    ordered = frame.assign(chance=model.acceptance(frame), x=frame["x"].astype(float)).sort_values("x")
    assert ordered.groupby("s")["chance"].is_monotonic_increasing.all()


def test_the_band_is_not_fitted_to_chance_dips_of_the_curve():
    """The aim lies a fixed step from a threshold's rates. A search among all bands overshot it by 0.02."""
    chances, step = expit(-3.3 + 3 * norm.ppf((np.arange(5_000) + 0.5) / 5_000)), np.array([0.02, -0.06])
    reached = []
    for rng in map(np.random.default_rng, range(150)):
        drawn = rng.choice(chances, 1_000)
        good = rng.random(1_000) < drawn
        compared = np.array([own / own.sum() for own in (~good, good)])
        curve = _Curve.of(drawn - 0.5, np.ones(1_000), compared, 1 / good.sum())
        steps = curve.reach(compared @ (drawn > 0.4) + step, Goal(0, 0.01, randomize=False), 256)[0]
        reached.append(np.average(steps.decide(chances - 0.5) - (chances > 0.4), weights=chances))
    assert np.mean(reached) == pytest.approx(step[1], abs=0.01)  # Three standard errors.


@pytest.mark.parametrize("make", [models.GroupThresholds, models.BlindRefit])
def test_the_impact_ratio_keeps_its_floor_and_no_more(make):
    model = make(EVERY, min_ratio=0.8).fit(TRAIN)
    found = rates(model, TRAIN)
    assert 0.8 <= found.min() / found.max() == pytest.approx(model.report_.impact_ratio)
    assert model.report_.impact_ratio < 0.83
    assert model.score(NEW) > make(EVERY).fit(TRAIN).score(NEW)
    with pytest.raises(cf.CausalFairError, match="cannot go with"):
        make(EVERY, min_ratio=0.8, remove="equalized_odds").fit(TRAIN)


def test_a_lipschitz_lottery_serves_every_group():
    model = models.LipschitzClassifier(EVERY, randomize=True).fit(TRAIN[:400])
    assert np.ptp(rates(model, TRAIN[:400])) < 0.01


def test_groups_are_alike_within_strata_and_intersections():
    frame = people(6_000).assign(t=np.arange(6_000) % 2)
    model = models.GroupThresholds(EVERY.replace(explainable="e", unexplainable=["x", "z"])).fit(frame)
    within = frame.assign(h=model.acceptance(frame)).groupby(["e", "s"])["h"].mean().unstack()
    assert np.ptp(within, axis=1).max() < 0.015 < np.ptp(rates(model, frame))
    frame["x"] += frame["t"] * (frame["s"] == "B")
    model = models.GroupThresholds(EVERY.replace(sensitive=["s", "t"]), rate=0.3).fit(frame)
    assert frame.assign(h=model.acceptance(frame)).groupby(["s", "t"])["h"].mean().tolist() == pytest.approx(
        [0.3] * 6, abs=0.005
    )
    with pytest.warns(UserWarning, match="counts as missing"):
        assert 0.1 < model.acceptance(frame.assign(s="D")).mean() < 0.5


def test_a_pooled_side_shows_its_members():
    report = models.GroupThresholds(POOLED, remove=None).fit(TRAIN).report_
    by_group = {group.group: group.mean for group in report.groups}
    assert report.gap == pytest.approx(by_group["A"] - by_group["B"])
    assert report.gap > report.cv_score + 0.05
    assert f"{by_group['C']:.3f}" in str(report)
    assert models.massage(TRAIN, POOLED).after.gap > 0.1


def test_where_ties_defeat_the_members_the_model_says_so():
    cells = pd.DataFrame({"s": list("ABC") * 4, "x": list("aaabbb") * 2, "y": [1] * 6 + [0] * 6})
    cells["n"] = [450, 720, 180, 50, 20, 80, 50, 80, 20, 450, 180, 720]
    graph = POOLED.replace(unexplainable="x")
    report = models.FairTree(graph).fit(cells, counts="n").report_
    assert (report.cv_score, report.gap) == pytest.approx((0, 0.6))
    assert "pooled sides only" in str(report)
    with pytest.raises(models.FitError, match="miss the target for some group"):
        models.FairTree(graph.replace(protected=None)).fit(cells, counts="n")


def test_small_groups_are_not_fitted_to_their_noise():
    """All thirty groups of 15 are alike, and each own quantile would miss by about 0.1."""
    rng = np.random.default_rng(0)
    s = np.r_[np.repeat(np.arange(30), 15), np.full(1_000, 30)].astype(str)
    x = rng.normal(size=len(s))
    frame = pd.DataFrame({"s": np.char.add("g", s), "x": x, "y": 1 * (rng.logistic(size=len(s)) < 2 * x)})
    model = models.GroupThresholds(EVERY.replace(unexplainable="x")).fit(frame)
    grid = pd.DataFrame({"x": norm.ppf(np.linspace(0.005, 0.995, 100))}).merge(
        frame[["s"]].drop_duplicates(), "cross"
    )
    own = frame.groupby("s")["x"].median().map(norm.sf)
    assert rates(model, grid.assign(y=1)).std() < own.std() / 2
    assert "lean on the other groups" in str(model.report_)


@pytest.mark.parametrize("randomize", [False, True])
def test_a_group_of_identical_rows_borrows_if_tiny_and_is_named_if_not(randomize):
    model = models.GroupThresholds(EVERY, remove="equalized_odds", randomize=randomize)
    alone = model.fit(TRAIN).score(NEW)
    model.fit(pd.concat([TRAIN, TRAIN.iloc[[0, 0]].assign(s="D")], ignore_index=True))
    assert model.report_.gap < 0.01
    assert model.score(NEW) == pytest.approx(alone, abs=0.015)
    with pytest.raises(models.FitError, match="Everyone in 'D' has the same score"):
        model.fit(cf.Sample(pd.concat([TRAIN, TRAIN.iloc[[0] * 40].assign(s="D")]), clusters=False))


def test_a_small_group_is_withheld():
    frame = TRAIN.assign(s=TRAIN["s"].mask(TRAIN.index < 3, "D"))
    report = models.GroupThresholds(EVERY).fit(frame).report_
    shown = {group["group"]: group["mean"] for group in report.to_dict()["groups"]}
    assert shown["D"] is None
    assert list(shown.values()).count(None) == 2  # One alone could be had by subtraction.
    assert report.gap < 0.01


def test_the_direct_effect_is_that_of_changing_the_group_alone():
    model, protected = models.PrejudiceRemover(TWO).fit(TRAIN), TRAIN[TRAIN["s"] == "B"]
    moved = model.acceptance(protected.assign(s="A")).mean() - model.acceptance(protected).mean()
    assert model.report_.direct_effect == pytest.approx(moved)
    assert f"Direct effect {moved:+.3f}" in str(model.report_)
    assert models.cross_validate(model, TRAIN, folds=2).report.direct_effect == pytest.approx(moved, abs=0.05)
    assert moved < -0.2


class Spy(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        assert list(X) == ["x", "z"]
        return super().fit(X, y, sample_weight)


def test_the_refit_is_the_users_estimator_and_never_sees_the_group():
    model = models.BlindRefit(TWO.replace(unexplainable=["x", "z"]), Spy(), raw=True).fit(TRAIN)
    assert np.array_equal(model.predict(NEW[["x", "z"]]), model.estimator_.predict(NEW[["x", "z"]]))
    assert abs(model.report_.gap) < 0.01


@pytest.mark.parametrize(
    "estimator", [RandomForestClassifier(10), KNeighborsClassifier(9)], ids=["forest", "knn"]
)
def test_a_refit_that_memorises_or_takes_no_weights_is_fair_to_new_people(estimator):
    report = models.BlindRefit(TWO, estimator).fit(TRAIN).evaluate(NEW)
    assert abs(report.gap) < 0.08  # Three standard errors.
    assert report.accuracy > 0.6


def test_the_frontier_compares_with_the_model_in_use():
    frame, fold = TRAIN[TRAIN["s"] != "C"], np.arange((TRAIN["s"] != "C").sum()) % 2
    refit, used = models.BlindRefit(TWO), 1 * (frame["x"] > 0)
    result = models.frontier(frame, TWO, [refit], allowed_gaps=[0.3, None], folds=fold)
    assert result.to_frame()["less_discriminatory"].tolist() == [True, False]
    assert result.alternatives(max_loss=0.1).index.tolist() == [0]
    assert result.alternatives(max_loss=0).empty
    result = models.frontier(
        frame.assign(used=used), TWO, [refit], allowed_gaps=[0], folds=fold, in_use="used"
    )
    decided = np.empty(len(frame))
    for held in fold == 0, fold == 1:
        decided[held] = refit.fit(frame[~held]).predict(frame[held])
    gain, change = 1.0 * (decided == frame["y"]) - (used == frame["y"]), result.points[0].accuracy_change
    assert (change.value, change.draws.std()) == pytest.approx((gain.mean(), gain.sem()), rel=0.05)
    assert "In use: used" in result.to_html()
    with pytest.raises(cf.DataError, match="every row a decision"):
        models.frontier(frame, TWO, [refit], in_use=used.mask(fold == 0))


def test_the_widest_gap_has_an_interval_that_reaches_zero_when_there_is_none():
    fair = TRAIN.assign(s=np.arange(len(TRAIN)) % 8)
    gap = models.cross_validate(models.BlindRefit(EVERY, remove=None), fair, folds=2).gap
    assert gap.interval()[0] == 0 < gap.value
    assert (
        models.cross_validate(models.BlindRefit(EVERY, remove=None), TRAIN, folds=2).gap.interval()[0] > 0.3
    )


def amounts(frame):
    x, noise = (
        frame["x"] * (1 + (frame["s"] == "A")),
        np.random.default_rng(len(frame)).normal(size=len(frame)),
    )
    return frame.assign(x=x, y=x + 2 * (frame["e"] == "2") + noise)


@pytest.mark.parametrize("estimator", [None, LinearRegression(), RandomForestRegressor(10)], ids=str)
@pytest.mark.parametrize("match", ["mean", "distribution"])
def test_amounts_are_matched_in_mean_or_distribution(estimator, match, tmp_path):
    train, new = amounts(TRAIN), amounts(NEW)
    model = models.FairRegressor(EVERY.replace(favorable=None), estimator, match=match).fit(train)
    predicted, report = pd.Series(model.predict(new)).groupby(new["s"]), model.evaluate(new)
    distance = max(ks_2samp(predicted.get_group(a), predicted.get_group(b))[0] for a, b in ("AB", "AC", "BC"))
    assert report.gap == pytest.approx(np.ptp(predicted.mean()))
    assert report.gap < 0.3 < 1.5 < np.ptp(new.groupby("s")["y"].mean())
    assert report.distribution_gap == pytest.approx(distance, abs=0.005)
    assert (distance < 0.09) == (match == "distribution")
    assert model.score(new) == report.r_squared > 0.3
    model.save(tmp_path / "model")
    assert np.array_equal(models.load(tmp_path / "model").predict(new[:99]), model.predict(new[:99]))


def test_amounts_keep_what_is_explainable_and_the_gap_allowed():
    train, graph = amounts(TRAIN), TWO.replace(favorable=None, explainable="e", unexplainable="x")
    report = models.FairRegressor(graph, match="mean").fit(train).report_
    assert report.gap == pytest.approx(0, abs=1e-6)
    assert report.groups[1].mean - report.groups[0].mean > 0.4
    assert models.FairRegressor(graph, match="mean", allowed_gap=0.5).fit(train).report_.gap == pytest.approx(
        0.5
    )
    with pytest.raises(cf.GraphError, match="reads it as classes"):
        models.FairRegressor(TWO).fit(TRAIN)


def test_a_copy_of_the_outcome_is_refused():
    frame = TRAIN.assign(repaid=TRAIN["y"].map({1: "no default", 0: "default"}).mask(TRAIN.index < 50))
    graph = TWO.replace(explainable="repaid")
    for call in (
        lambda: models.PrejudiceRemover(graph).fit(frame),
        lambda: models.BlindRefit(graph.replace(outcome="decision")).fit(frame, frame["y"]),
        lambda: models.frontier(frame, graph),
        lambda: models.FairRegressor(graph.replace(favorable=None)).fit(
            amounts(TRAIN).eval("repaid = 9 - 3 * y")
        ),
    ):
        with pytest.raises(cf.DataError, match="'repaid' is a copy of the outcome"):
            call()
