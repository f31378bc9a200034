import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import causalfair as cf
from benchmarks.fit_calibration import LAWS, law_ranks
from causalfair.generative import GenerativeModel, laws

GRAPH = cf.FairnessGraph("S -> Y <- X", sensitive="S", protected="f", outcome="Y")
COLUMNS = {
    "normal": lambda rng, mean: rng.normal(mean),
    "positive": lambda rng, mean: rng.gamma(1.5, np.exp(mean)),
    "count": lambda rng, mean: rng.negative_binomial(2, 1 / (1 + np.exp(mean))),
    "zero-inflated": lambda rng, mean: rng.lognormal(mean) * (rng.random(len(mean)) < 0.6),
    "bounded": lambda rng, mean: rng.beta(3 * expit(mean), 3 * expit(-mean)),
    "ordinal": lambda rng, mean: np.digitize(rng.logistic(mean), [-1, 0, 2]) + 1,
    "categorical": lambda rng, mean: np.where(rng.logistic(mean) > 0, "a", rng.choice(["b", "c"], len(mean))),
}


def rows_of(column, size=1_200):
    rng = np.random.default_rng(0)
    group, x = rng.choice(["f", "m"], size), rng.normal(size=size)
    return pd.DataFrame({"S": group, "X": x, "Y": column(rng, 0.5 * x + 0.5 * (group == "m"))})


@pytest.mark.parametrize("family", COLUMNS)
def test_the_family_follows_the_column_and_samples_look_like_it(family):
    rows = rows_of(COLUMNS[family])
    fitted = GenerativeModel.fit(rows, GRAPH, draws=0)
    assert fitted.mechanisms["Y"] == family
    drawn = fitted.sample(5_000)["Y"]
    if family in ("ordinal", "categorical"):
        assert set(drawn) == set(rows["Y"])
    else:
        assert stats.ks_2samp(drawn, rows["Y"]).statistic < 0.05
        assert family == "normal" or drawn.min() >= 0
    assert fitted.fit(rows, draws=0).mechanisms == fitted.mechanisms
    assert fitted.counterfactuals(rows)["f"][rows["S"] == "f"]["Y"].equals(rows["Y"][rows["S"] == "f"])


@pytest.mark.parametrize(
    ("law", "args", "oracle"),
    [
        (laws.LogNormal(), [1, 0], stats.lognorm(1, scale=np.e)),
        (laws.Gamma(), [np.log(6), np.log(2)], stats.gamma(2, scale=3)),
        (laws.TruncatedNormal(), [1, 0], stats.truncnorm(-1, np.inf, 1)),
        (laws.Beta((0, 4)), [np.log(2 / 3), np.log(5)], stats.beta(2, 3, scale=4)),
        (laws.Poisson(), [np.log(900)], stats.poisson(900)),
        (laws.NegativeBinomial(), [np.log(80), np.log(0.5)], stats.nbinom(0.5, 0.5 / 80.5)),
    ],
)
def test_laws_agree_with_scipy(law, args, oracle):
    shares = np.linspace(0.001, 0.999, 50)
    values = oracle.ppf(shares)
    assert law.quantile(args, shares) == pytest.approx(values, rel=1e-4)
    assert law.cdf(args, values) == pytest.approx(oracle.cdf(values))
    assert law.log_density(args, values) == pytest.approx(
        (oracle.logpmf if law.is_discrete else oracle.logpdf)(values)
    )


@pytest.mark.parametrize("name", LAWS)
def test_scores_are_derivatives(name):
    law, centres, _ = LAWS[name]
    args = np.array(centres, dtype=float)[:, None]
    y = law.quantile(args, np.linspace(0.01, 0.99, 30))
    for score, step in zip(law.score(args, y), 1e-6 * np.eye(len(args))[..., None], strict=True):
        slope = (law.log_density(args + step, y) - law.log_density(args - step, y)) / 2e-6
        assert score == pytest.approx(slope, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", LAWS)
def test_each_law_is_calibrated(name):
    ranks = law_ranks(name, 60, 0)
    assert min(stats.kstest(ranks[one], "uniform").pvalue for one in ranks) > 0.0005
    assert ranks.to_numpy().std() == pytest.approx(12**-0.5, abs=0.04)


def test_curves_interactions_and_spreads_are_found():
    rows = rows_of(COLUMNS["normal"], 3_000)
    men, noise = rows["S"] == "m", np.random.default_rng(1).normal(0, 0.3, 3_000)
    rows["Y"] = np.sin(2 * rows["X"]) + men * rows["X"] + (1 + men) * noise
    as_men = GenerativeModel.fit(rows, GRAPH, draws=0).counterfactuals(rows)["m"]["Y"]
    assert (as_men - np.sin(2 * rows["X"]) - rows["X"] - 2 * noise).abs().mean() < 0.04


@pytest.mark.parametrize(
    "family", ["count", "positive", "zero-inflated", cf.Family("bounded", bounds=(0, 1))]
)
def test_a_value_outside_the_support_names_its_node(family):
    with pytest.raises(cf.DataError, match=r"'Y' .* outside that support"):
        GenerativeModel.fit(rows_of(COLUMNS["normal"], 50), GRAPH, mechanisms={"Y": family})


@pytest.mark.slow
def test_a_function_with_two_modes_is_refused_by_name():
    import numpyro
    from numpyro.distributions import Normal

    def squared(S, X):
        return Normal(numpyro.sample("root", Normal(0, 2)) ** 2 * X, 1)

    with pytest.raises(cf.CausalFairError, match=r"'Y' has separate modes"):
        GenerativeModel.fit(rows_of(COLUMNS["normal"]), GRAPH, mechanisms={"Y": squared})


def test_arviz_scores_and_compares_graphs_whatever_the_columns_are_called():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import arviz

    rows = rows_of(COLUMNS["count"], 300).set_axis(["chain", "a/b", "draw"], axis=1)
    exports = {}
    for edges in "chain -> draw <- a/b", "chain -> draw; a/b":
        graph = cf.FairnessGraph(edges, sensitive="chain", outcome="draw")
        fitted = GenerativeModel.fit(rows, graph, mechanisms={"draw": "poisson"}, draws=100)
        exports[edges] = fitted.to_arviz(log_likelihood="draw")
    assert arviz.compare(exports).index[0] == "chain -> draw <- a/b"
    export = exports[edges]
    intercept, shift = export["posterior"]["draw_"].values[0, 0]
    other = rows["chain"] == str(export["posterior"]["draw parameter"].values[1])[-1]
    expected = stats.poisson.logpmf(rows["draw"], np.exp(intercept + shift * other))
    assert export["log_likelihood"]["draw_"].values[0, 0] == pytest.approx(expected)
    for group in "observed_data", "prior_predictive", "posterior_predictive":
        assert set(export[group].data_vars) == {"chain_", "a_b", "draw_"}
    assert not export["sample_stats"]["diverging"].any()


def test_a_count_with_a_steep_effect_is_not_taken_for_codes():
    rows = rows_of(
        lambda rng, mean: rng.negative_binomial(0.7, 1 / (1 + 5 * np.exp(3 * mean).clip(0.5, 1.5))), 6_000
    )
    rows["X"] = rows["Y"] + np.random.default_rng(1).normal(size=len(rows))
    graph = cf.FairnessGraph("S -> Y -> X", sensitive="S", outcome="X", explainable="Y")
    assert GenerativeModel.fit(rows, graph, draws=0).mechanisms["Y"].family in ("count", "zero-inflated")
