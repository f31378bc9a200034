import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro import distributions as dist
from scipy import stats

import causalfair as cf
from causalfair.generative import Distribution, GenerativeModel, LinearGaussian, Logistic, Table
from tests.generative.oracles import moments, random_gaussian, random_tables

GRAPH = cf.FairnessGraph("S -> X -> Y; S -> Y", sensitive="S", protected="f", outcome="Y", favorable=1)
MECHANISMS = {
    "S": {"f": 0.5, "m": 0.5},
    "X": {"f": {"a": 0.8, "b": 0.2}, "m": {"a": 0.2, "b": 0.8}},
    "Y": Logistic({"S": {"m": 0.5}, "X": {"b": 1}}),
}


@given(st.integers(0, 10**6), st.booleans())
def test_samples_of_tables_follow_the_joint(seed, zeros):
    model, joint = random_tables(seed, zeros)
    rows = model.sample(20_000, seed, hidden=True)[list(model.graph.nodes)].to_numpy()
    counts = np.bincount(np.ravel_multi_index(rows.T, joint.shape), minlength=joint.size)
    low, high = stats.binom.interval(1 - 1e-8, len(rows), joint.ravel().clip(0, 1))
    assert ((low <= counts) & (counts <= high)).all()


@pytest.mark.parametrize("seed", range(4))
def test_samples_of_linear_models_have_their_moments(seed):
    model = random_gaussian(seed)
    rows = model.sample(100_000)
    mean, covariance = moments(model, rows.columns)
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (rows.to_numpy() - mean).T)
    assert whitened.mean(axis=1) == pytest.approx(0, abs=0.015)
    assert np.cov(whitened) == pytest.approx(np.eye(len(mean)), abs=0.02)


def test_a_seed_fixes_a_sample_and_hidden_nodes_stay_out():
    model = cf.scenarios.hidden_confounder()
    assert model.sample(50, 1).equals(pickle.loads(pickle.dumps(model)).sample(50, 1))
    assert not model.sample(50, 1).equals(model.sample(50, 2))
    assert model.sample(50, 1, hidden=True).drop(columns="U").equals(model.sample(50, 1))
    assert model.sample(0).shape == (0, 3)


def test_an_intervention_is_not_conditioning():
    model = cf.scenarios.hidden_confounder(direct=0.1)
    rates = [model.intervene(S=group).distribution("Y")["accepted"] for group in ("protected", "unprotected")]
    assert rates == pytest.approx([0.45, 0.55])
    assert model.true_indices()["cv_score"] == pytest.approx(0.26)


def test_counterfactual_worlds_hold_the_same_people():
    worlds = cf.scenarios.admissions().counterfactuals(50_000)
    factual = worlds["factual"]
    for gender in ("female", "male"):
        assert factual[factual["Gender"] == gender].equals(worlds[gender][factual["Gender"] == gender])
    as_woman, as_man = (worlds[gender]["Admit"] == "admitted" for gender in ("female", "male"))
    assert not (as_woman & ~as_man).any()
    assert (as_man & ~as_woman).mean() == pytest.approx(0.22, abs=0.01)


def test_any_numpyro_distribution_is_a_mechanism():
    changes = {
        "X": Distribution(lambda S: dist.Exponential(1.0 + 3.0 * (S == "m"))),
        "Y": Distribution(lambda x, s: dist.Bernoulli(1 - 0.5**x), given=["X", "S"]),
    }
    model = GenerativeModel(GRAPH, MECHANISMS | changes)
    rates = np.log(2) / (np.log(2) + np.array([1, 4]))
    worlds = model.counterfactuals(1 << 14)
    assert [worlds[group]["Y"].mean() for group in "fm"] == pytest.approx(rates, abs=0.015)
    assert np.allclose(worlds["f"]["X"], 4 * worlds["m"]["X"])


@pytest.mark.parametrize(
    ("law", "oracle"),
    [
        (lambda shift: dist.Poisson(10 + shift), stats.poisson(10)),
        (lambda shift: dist.NegativeBinomial2(6 + shift, 2.0), stats.nbinom(2, 0.25)),
        (lambda shift: dist.Binomial(40, 0.3 + shift / 10), stats.binom(40, 0.3)),
        (lambda shift: dist.Geometric(0.2 + shift / 10), stats.geom(0.2, loc=-1)),
        (
            lambda shift: dist.ZeroInflatedPoisson(0.3, 4 + shift),
            stats.rv_discrete(
                values=(range(40), 0.7 * stats.poisson.pmf(range(40), 4) + 0.3 * np.eye(40)[0])
            ),
        ),
        (lambda shift: dist.Gamma(2 + shift, 3.0), stats.gamma(2, scale=1 / 3)),
        (lambda shift: dist.InverseGamma(5 + shift, 3.0), stats.invgamma(5, scale=3)),
        (lambda shift: dist.BetaBinomial(2 + shift, 3.0, 40), stats.betabinom(40, 2, 3)),
        (lambda shift: dist.Beta(2 + shift, 3.0), stats.beta(2, 3)),
        (lambda shift: dist.StudentT(9 + shift, 1.0, 2.0), stats.t(9, 1, 2)),
        (lambda shift: dist.Weibull(20 + shift, 1.5), stats.weibull_min(1.5, scale=20)),
    ],
)
def test_worlds_share_each_persons_quantile(law, oracle):
    graph = cf.FairnessGraph("S -> Y", sensitive="S", outcome="Y")
    outcome = Distribution(lambda S: law(0.002 * (S == "m")))
    worlds = GenerativeModel(graph, {"S": MECHANISMS["S"], "Y": outcome}).counterfactuals(2_000)
    uniform = np.random.default_rng([0, *b"Y"]).random(2_000)
    assert worlds["f"]["Y"].to_numpy() == pytest.approx(oracle.ppf(uniform))
    assert (abs(worlds["m"]["Y"] - worlds["f"]["Y"]) > 0.05).mean() < 0.01


def test_a_persons_rank_is_summed_where_there_is_no_distribution_function():
    graph = cf.FairnessGraph("S -> Y", sensitive="S", outcome="Y")
    outcome = Distribution(lambda S: dist.Geometric(0.5 - 0.25 * (S == "m")))
    kernel, values = GenerativeModel(graph, {"S": MECHANISMS["S"], "Y": outcome}).network["Y"], np.arange(3.0)
    assert np.array(kernel.ranks([np.zeros(3, int)], values)) == pytest.approx(
        1 - 0.5 ** np.array([values, values + 1])
    )


def test_a_distribution_without_a_distribution_function_is_still_sampled():
    graph = cf.FairnessGraph("S; Y", sensitive="S", outcome="Y")
    folded = Distribution(lambda: dist.FoldedDistribution(dist.Normal(1.0, 1.0)))
    rows = GenerativeModel(graph, {"S": MECHANISMS["S"], "Y": folded}).sample(2_000)
    assert stats.kstest(rows["Y"], stats.foldnorm(1).cdf).pvalue > 0.001


def test_logistic_mechanisms_take_many_levels_and_interactions():
    choice = Logistic({("S", "X"): {("m", "b"): [np.log(2), np.log(5)]}}, levels=[0, 1, 2])
    chances = GenerativeModel(GRAPH, MECHANISMS | {"Y": choice}).distribution(["S", "X", "Y"])
    assert chances["m", "b"].tolist() == pytest.approx(0.4 * np.array([1, 2, 5]) / 8)
    assert chances["f", "b"].tolist() == pytest.approx([0.1 / 3] * 3)


def test_an_intersection_is_sampled_as_its_columns():
    graph = cf.FairnessGraph(
        "Sex -> Y; Race -> Y", sensitive=["Sex", "Race"], protected=("f", "b"), outcome="Y", favorable=1
    )
    groups = dict.fromkeys(["f & b", "f & w", "m & b", "m & w"], 0.25)
    model = GenerativeModel(graph, {"Sex & Race": groups, "Y": Logistic({"Sex & Race": {"f & b": -2}})})
    assert cf.prejudice_test(model.sample(500), graph, "indirect").direction == "against protected"


@pytest.mark.parametrize(
    ("node", "mechanism", "message"),
    [
        ("S", {"f": 0.5, "m": 0.6}, "'S'.*sum to 1.1"),
        ("S", {"f": -0.5, "m": 1.5}, "'S'.*0 or more"),
        ("S", {"f": float("nan"), "m": 1}, "'S'.*finite"),
        ("S", {"w": 0.5, "m": 0.5}, "'f', in the mechanism of 'X', is not a level of 'S'"),
        ("S", 0.5, "'S' is a float"),
        ("X", {"f": {"a": 0.8, "b": 0.2}}, "'X' has no row for S='m'"),
        ("X", {"f": {"a": 1}, "male": {"b": 1}}, "'male', in the mechanism of 'X', is not a level of 'S'"),
        ("X", {"a": 0.8, "b": 0.2}, "'X' has the parent 'S'"),
        ("X", LinearGaussian({"S": 1.0}), "'X' should map levels to shifts"),
        ("X", LinearGaussian({"S": {"m": 1}}, sd=-1), "sd of 'X'"),
        ("X", Distribution(lambda S: 3), "'X' should return a NumPyro distribution"),
        ("X", Distribution(lambda S: dist.Normal(2 * S)), "'X'.*as in S == 'f'"),
        ("Y", Logistic({"X": {"b": 1}}), "'Y' depends on 'X', but the graph gives it 'S', 'X'"),
        ("Y", Table(np.ones((2, 2, 2)) / 2, levels=[0, 1]), "'Y'.*given="),
        ("Y", LinearGaussian({"S": {}, "X": {}}), "'Y' is continuous"),
        ("Z", {0: 1}, "no node 'Z'"),
    ],
)
def test_a_bad_mechanism_is_named(node, mechanism, message):
    with pytest.raises(cf.CausalFairError, match=message):
        GenerativeModel(GRAPH, MECHANISMS | {node: mechanism})


def test_a_table_too_large_to_hold_is_refused_but_a_logistic_node_is_not():
    causes = ["S", *(f"X{number}" for number in range(40))]
    graph = cf.FairnessGraph([(cause, "Y") for cause in causes], sensitive="S", outcome="Y")
    coins = dict.fromkeys(causes, Logistic())
    with pytest.raises(cf.LimitError, match="table of 'Y'"):
        GenerativeModel(graph, coins | {"Y": Table({}, causes, [0, 1])})
    model = GenerativeModel(graph, coins | {"Y": Logistic(dict.fromkeys(causes, 0.1), intercept=-2.05)})
    assert model.sample(20_000)["Y"].mean() == pytest.approx(0.5, abs=0.015)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.sample(-1), "n must be a whole number"),
        (lambda model: model.sample(10**12), "past the limit"),
        (lambda model: model.sample(5, seed=None), "seed must be"),
        (lambda model: model.intervene(S="x"), "not a level of 'S'"),
        (lambda model: model.fairize("indirekt"), "Did you mean 'indirect'"),
        (lambda model: model.with_mechanisms({"S": {"m": 0.5, "f": 0.5}}), "children of 'S'"),
        (lambda model: GenerativeModel(GRAPH, {"S": MECHANISMS["S"]}), "has no mechanism"),
        (lambda model: cf.scenarios.admissions(direct=0.9), "chance of 'admitted'"),
    ],
)
def test_a_bad_call_says_what_to_change(call, message):
    with pytest.raises(cf.CausalFairError, match=message):
        call(GenerativeModel(GRAPH, MECHANISMS))
