"""Weights, clusters and repeated rows; joint draws; and the user's own learner."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import causalfair as cf
from benchmarks.calibration_designs import SCENARIOS, replicate
from causalfair.data.dataset import encode
from causalfair.stats.variance import Sampling

GRAPH = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected="F")


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"h": rng.integers(12, size=4_000), "c": rng.integers(3, size=4_000)})
    frame = frame.assign(
        s=rng.choice([*"FM"], 4_000), e=rng.choice([*"abc"], 4_000), x=rng.normal(size=4_000)
    )
    score = (
        rng.normal(0, 0.5, 36)[3 * frame.h + frame.c] + 0.4 * (frame.s == "M") + (frame.e == "a") + frame.x
    )
    return frame.assign(y=1 * (rng.random(4_000) < expit(score)), w=rng.lognormal(0, 0.6, 4_000))


def gap_by_hand(frame, weights):
    means = (frame.y * weights).groupby(frame.s).sum() / weights.groupby(frame.s).sum()
    return means.M - means.F


@pytest.mark.parametrize("clusters", ["c", None])
def test_the_variance_is_that_of_numerical_influences_summed_in_clusters(survey, clusters):
    frame = survey if clusters else survey[:150].assign(c=np.arange(150))
    moved = {
        (h, c): (
            gap_by_hand(frame, frame.w * (1 + 1e-6 * frame.index.isin(rows))) - gap_by_hand(frame, frame.w)
        )
        / 1e-6
        for (h, c), rows in frame.groupby(["h", "c"]).groups.items()
    }
    strata = pd.Series(moved).groupby(level=0)
    dataset = encode(cf.Sample(frame, "w", clusters, "h"), GRAPH)
    sampling, values, group = Sampling.of(dataset), dataset.outcome.codes, dataset.sensitive.codes
    gap = sampling.mean(values, group) - sampling.mean(values, 1 - group)
    assert gap.value == pytest.approx(gap_by_hand(frame, frame.w))
    assert sampling.error(gap) ** 2 == pytest.approx((strata.size() * strata.var()).sum(), rel=1e-4)


def test_an_adjusted_gap_is_that_of_weighted_least_squares_with_clustered_errors(survey):
    sample, graph = cf.Sample(survey, weights="w", clusters=["h", "c"]), GRAPH.replace(explainable="e")
    fit = smf.wls("y ~ s + e", survey, weights=survey.w).fit(
        cov_type="cluster", cov_kwds={"groups": 3 * survey.h + survey.c}
    )
    effect = cf.prejudice_test(sample, graph, "direct").effect
    assert effect.value == pytest.approx(fit.params["s[T.M]"], abs=1e-4)
    assert np.ptp(effect.interval()) / 2 == pytest.approx(
        stats.t.ppf(0.975, 35) * fit.bse["s[T.M]"], rel=0.05
    )
    rates = cf.fairness_indices(sample, graph).rates
    assert rates["rows"].sum() == 4_000
    assert rates["rate"].diff().iloc[1] == pytest.approx(gap_by_hand(survey, survey.w))


def test_the_scale_of_the_weights_does_not_matter(survey):
    graph = GRAPH.replace(explainable=["e", "x"])
    small, large = (cf.audit(cf.Sample(survey.assign(w=survey.w * k), "w"), graph) for k in (1, 1024))
    assert [test.p_value for test in small.prejudice.values()] == [
        test.p_value for test in large.prejudice.values()
    ]


@pytest.mark.parametrize("name", [name for name in SCENARIOS if "100" not in name])
def test_fair_dependent_rows_are_seldom_accused(name):
    assert sum(replicate(SCENARIOS[name], seed, 0)[0] for seed in range(20)) <= 3


@pytest.mark.parametrize(
    "name", ["100 clusters, S constant, two numbers", "weights, one number", "five years of 200 people's pay"]
)
def test_a_real_effect_is_still_found(name):
    assert sum(replicate(SCENARIOS[name], seed, 1.2)[0] for seed in range(6)) >= 5


def test_too_few_clusters_give_no_verdict_and_no_interval(survey):
    result = cf.audit(
        cf.Sample(survey.assign(y=1 * (survey.s == "M")), clusters="c"), GRAPH.replace(explainable="e")
    )
    assert {test.verdict for test in result.prejudice.values()} == {"inconclusive", "not_applicable"}
    assert "too few clusters" in result.prejudice["direct"].reason
    assert all(np.isnan(index.interval()).all() for index in result.indices.values())


@pytest.mark.parametrize("explainable", ["e", "x"])
def test_draws_go_together_as_the_values_of_subsamples_do(survey, explainable):
    frame, rng = (
        survey[:1_500].assign(s=lambda rows: rows.s.mask((rows.e == "a") & (rows.x > 0), "M")),
        np.random.default_rng(1),
    )
    graph = GRAPH.replace(explainable=explainable)
    result = cf.audit(frame, graph)
    names = ["cv_score", "explained_gap", "unexplained_gap", "mutual_information", "impact_ratio"]
    draws = [result.indices[name].draws for name in names]
    # Repeated rows would look like structure to the regression, so halves stand in for resamples.
    values = [
        cf.fairness_indices(frame.sample(frac=0.5, random_state=rng), graph, draws=100) for _ in range(80)
    ]
    expected = np.corrcoef([[each[name].value for each in values] for name in names])
    assert np.corrcoef(draws) == pytest.approx(expected, abs=0.25)
    assert np.corrcoef(result.prejudice["direct"].effect.draws, draws[2])[0, 1] > 0.8
    parts = sum(result.indices[f"{part}_gap"].draws for part in ("explained", "unexplained", "unmatched"))
    assert parts == pytest.approx(result.indices["cv_score"].draws)


def test_one_gap_has_one_interval(survey):
    cells = pd.DataFrame({"s": [*"FFMM"], "y": [1, 0, 1, 0], "n": [1, 19, 8, 12]})
    for data, graph, counts in (
        (cells, GRAPH, "n"),
        (cf.Sample(survey, "w", "c", "h"), GRAPH, None),
        (survey, GRAPH.replace(outcome="x", favorable=None), None),
    ):
        index = cf.fairness_indices(data, graph, counts=counts)["cv_score"]
        effect = cf.prejudice_test(data, graph, "indirect", counts=counts).effect
        assert effect.interval() == pytest.approx(index.interval())
        assert index.kind == effect.kind == ("posterior" if counts else "sampling distribution")


def test_groups_share_their_references_error():
    cells = pd.DataFrame({"s": [*"AABBCC"], "y": [1, 0] * 3, "n": [500] * 6})
    groups = cf.audit_groups(cells, GRAPH.replace(protected=None), "A", counts="n")
    first, second = (groups[name].indices["cv_score"].draws for name in "BC")
    assert np.corrcoef(first, second)[0, 1] == pytest.approx(0.5, abs=0.05)


def test_a_learner_adjusts_and_is_named(survey):
    graph, state = (
        GRAPH.replace(explainable=["e", "x"]),
        np.random.get_bit_generator().state["state"]["key"].copy(),
    )
    default = cf.prejudice_test(survey, graph, "direct").effect.value
    for learner in LogisticRegression(), RandomForestClassifier(5, min_samples_leaf=80):
        result = cf.audit(survey, graph, learner=learner)
        test = result.prejudice["direct"]
        assert test.effect.value == pytest.approx(default, abs=0.01)
        assert type(learner).__name__ in test.method
        assert type(learner).__name__ in result.indices["unexplained_gap"].method
        assert "has not been measured" in test.reason
        assert not hasattr(learner, "classes_")
    assert (np.random.get_bit_generator().state["state"]["key"] == state).all()


def test_a_learner_never_predicts_a_cluster_that_it_saw(survey):
    class Checking(LinearRegression):
        def fit(self, features, target):
            self.seen_ = set(features[:, 0])
            return super().fit(features, target)

        def predict(self, features):
            assert self.seen_.isdisjoint(features[:, 0])
            return super().predict(features)

    sample = cf.Sample(survey.assign(place=survey.h + 0.5), clusters="h")
    assert (
        cf.prejudice_test(sample, GRAPH.replace(explainable="place"), "direct", learner=Checking()).p_value
        < 0.05
    )


def test_an_unsuited_learner_is_refused(survey):
    with pytest.raises(cf.CausalFairError, match="scikit-learn estimator"):
        cf.audit(survey, GRAPH, learner="forest")
    with pytest.raises(cf.CausalFairError, match="Give a regressor"):
        cf.audit(
            survey, GRAPH.replace(outcome="w", favorable=None, explainable="x"), learner=LogisticRegression()
        )


def test_a_learner_is_fitted_with_the_weights():
    cells = pd.DataFrame(
        {"s": [*"FFMM"] * 2, "y": [0, 1] * 4, "e": [*"aaaabbbb"], "n": [1, 1, 1, 1, 1, 3, 1, 3]}
    )
    oversampling = np.where(cells.s == "F", 4, 1) * np.where(cells.y == 0, 4, 1)
    rows = cells.assign(w=1 / oversampling).loc[cells.index.repeat(40 * cells.n * oversampling)]
    sample, graph = cf.Sample(rows, weights="w"), GRAPH.replace(explainable="e")
    assert cf.prejudice_test(
        sample, graph, "direct", learner=LogisticRegression()
    ).effect.value == pytest.approx(0, abs=0.02)
    with pytest.raises(cf.CausalFairError, match="takes no sample_weight"):
        cf.prejudice_test(sample, graph, "direct", learner=KNeighborsClassifier())


def test_heavily_weighted_missing_outcomes_withhold_an_all_clear():
    cells = pd.DataFrame({"s": [*"FFFMMM"], "y": [1, 0, None] * 2, "w": [1, 1, 6, 1, 1, 1]})
    rows = cells.loc[cells.index.repeat([3_000, 3_000, 300] * 2)]
    verdicts = [cf.prejudice_test(data, GRAPH, "indirect").verdict for data in (rows, cf.Sample(rows, "w"))]
    assert verdicts == ["negligible", "inconclusive"]


def test_one_row_that_carries_the_weight_gives_no_verdict(survey):
    sample = cf.Sample(survey[:500].assign(w=np.r_[1e4, np.ones(499)]), "w")
    assert cf.prejudice_test(sample, GRAPH.replace(sensitive="x", protected=None), "indirect").p_value is None
