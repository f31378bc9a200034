import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causalfair as cf
from causalfair.generative import GenerativeModel, LinearGaussian, Logistic

ROLES = {"sensitive": "S", "protected": "f", "outcome": "Y"}
GROUPS = {"f": 0.5, "m": 0.5}
FACTOR = cf.FairnessGraph("S -> A <- K; S -> B <- K; S -> Y <- K", hidden="K", **ROLES)
LOADINGS = {"A": 1.0, "B": 2.0, "Y": 0.7}


@pytest.fixture(scope="module")
def people():
    children = {node: LinearGaussian({"S": {"m": 1}, "K": size}) for node, size in LOADINGS.items()}
    rows = GenerativeModel(FACTOR, {"S": GROUPS, "K": LinearGaussian(), **children}).sample(
        1_500, hidden=True
    )
    return rows.set_axis(rows.index[::-1] * 2)


@pytest.fixture(scope="module")
def factor(people):
    return GenerativeModel.fit(people, FACTOR, mechanisms={"K": "normal"}, draws=200)


@pytest.fixture(scope="module")
def chain():
    graph = cf.FairnessGraph("S -> A -> B -> Y; S -> B; A -> Y; S -> Y", explainable="B", **ROLES)
    mechanisms = {
        "A": LinearGaussian({"S": {"m": 1}}),
        "B": LinearGaussian({"S": {"m": 10}, "A": 100}),
        "Y": LinearGaussian({"S": {"m": 0.5}, "A": 0.25, "B": 1}),
    }
    return GenerativeModel(graph, {"S": GROUPS, **mechanisms})


def test_a_factor_and_each_persons_posterior_match_the_closed_form(factor, people):
    found = {node: factor.mechanisms[node].parameters for node in LOADINGS}
    for node, size in LOADINGS.items():
        assert abs(found[node].loc["K", "value"] - size) < 3.5 * found[node].loc["K", "sd"] < 0.4
    rows = people[["S", "A", "B"]]
    kernels = [factor.network[node] for node in "AB"]
    inputs = {"S": (rows["S"] == "m").to_numpy(int), "K": np.zeros(len(rows))}
    means = [one.predictor([inputs[name] for name in one.parents])[:, 0] for one in kernels]
    weights = [found[node].loc["K", "value"] / found[node].loc["sd", "value"] ** 2 for node in "AB"]
    precision = 1 + sum(
        weight * found[node].loc["K", "value"] for weight, node in zip(weights, "AB", strict=True)
    )
    expected = (
        sum(w * (rows[node] - mean) for w, node, mean in zip(weights, "AB", means, strict=True)) / precision
    )
    latent = factor.latent(rows, sd=True)
    pd.testing.assert_series_equal(latent["K"], expected, check_names=False, atol=1e-4)
    assert latent["K sd"].to_numpy() == pytest.approx(precision**-0.5, abs=1e-4)
    assert factor.identification == {"K": "identified"}


def test_two_indicators_are_said_not_to_identify_a_factor(people):
    graph = FACTOR.replace(edges="S -> A <- K; S -> Y <- K", unexplainable="A")
    with pytest.warns(UserWarning, match="'K' is not identified"):
        fitted = GenerativeModel.fit(people, graph, mechanisms={"K": "normal"}, draws=100)
    assert fitted.mechanisms["A"].parameters["value"].isna().to_dict()["K"]
    assert "not identified" in str(fitted)
    assert fitted.audit_predictor(lambda rows: rows["A"], people, draws=20).gap.value == pytest.approx(
        1, abs=0.2
    )


def test_classes_are_recovered():
    graph = cf.FairnessGraph("S -> Y; K -> A; K -> B; K -> C; K -> Y", hidden="K", favorable=1, **ROLES)
    signs = {node: Logistic({"K": 3.5}, intercept=-1.75) for node in "ABC"}
    outcome = Logistic({"K": 2, "S": {"m": 1}}, intercept=-1.5)
    model = GenerativeModel(graph, {"S": GROUPS, "K": {0: 0.7, 1: 0.3}, "Y": outcome, **signs})
    rows = model.sample(4_000)
    fitted = GenerativeModel.fit(rows, graph, mechanisms={"K": "2 classes"}, draws=200)
    assert abs(fitted.latent(rows)["K=1"] - model.latent(rows)["K=1"]).mean() < 0.03
    assert fitted.effect("direct").value == pytest.approx(model.true_effect("direct"), abs=0.04)


def test_ones_own_world_is_ones_record(factor, people):
    rows = people.assign(note="kept", B=people["B"].mask(people.index % 7 == 0))
    worlds = factor.counterfactuals(rows)
    for group, world in worlds.items():
        pd.testing.assert_frame_equal(world[rows["S"] == group], rows[rows["S"] == group])
    assert worlds["m"]["B"].isna().equals(rows["B"].isna())
    drawn = factor.counterfactuals(people.head(5), ["m"], draws=50)["m"]["A"].unstack("draw")
    assert ((drawn.std(axis=1) > 0.02) == (people["S"] == "f").reindex(drawn.index)).all()


@pytest.mark.parametrize(
    ("options", "effect"),
    [
        ({}, 110.75),
        ({"hold": "B"}, 0.75),
        ({"paths": "unfair"}, 0.75),
        ({"paths": "direct"}, 0.5),
        ({"paths": "indirect"}, 110.25),
        ({"paths": "explainable"}, 110),
        ({"paths": ["S -> A -> B -> Y"]}, 100),
        ({"paths": [("S", "A", "Y"), "S -> B -> Y"]}, 10.25),
    ],
)
def test_paths_carry_the_products_of_their_weights(chain, options, effect):
    rows = chain.sample(20)
    worlds = chain.counterfactuals(rows, **options)
    assert (worlds["m"]["Y"] - worlds["f"]["Y"]).to_numpy() == pytest.approx(effect)

    def predict(rows):
        return 0.5 * (rows["S"] == "m") + 0.25 * rows["A"] + rows["B"]

    assert chain.audit_predictor(
        predict, rows.drop(columns="Y"), draws=1, **options
    ).gap.value == pytest.approx(effect)
    assert chain.true_effect(**{"paths": "total"} | options) == pytest.approx(effect)


def test_counts_keep_their_rank_and_take_the_other_groups_distribution():
    rng = np.random.default_rng(0)
    group = rng.choice(["f", "m"], 6_000)
    rows = pd.DataFrame({"S": group, "X": rng.negative_binomial(2, np.where(group == "f", 0.2, 0.1))})
    fitted = GenerativeModel.fit(rows, cf.FairnessGraph("S -> X", **ROLES | {"outcome": "X"}), draws=0)
    women = rows[group == "f"]
    moved = fitted.counterfactuals(women)["m"]["X"]
    assert moved.dtype == women["X"].dtype and (moved >= women["X"]).all()
    assert abs(stats.ecdf(moved).cdf.evaluate(range(60)) - stats.nbinom.cdf(range(60), 2, 0.1)).max() < 0.04
    backwards = fitted.counterfactuals(women[::-1], keys=np.arange(len(women))[::-1])["m"]["X"]
    assert backwards[::-1].equals(moved)
    with pytest.raises(cf.DataError, match=r"'X' holds -1\.0, outside the support"):
        fitted.counterfactuals(women.assign(X=-1))
    with pytest.raises(cf.DataError, match="'S' holds 'x', a level that the model has not seen"):
        fitted.counterfactuals(women.assign(S="x"))


def test_an_audit_counts_and_names_the_decisions_that_change(chain):
    rows = chain.sample(500)
    audit = chain.audit_predictor(lambda rows: rows["A"] > 0.5, rows, draws=2)
    as_woman = rows["A"] - (rows["S"] == "m")
    assert set(audit.who.index) == set(rows.index[as_woman.between(-0.5, 0.5)])
    assert audit.changed.value == pytest.approx(len(audit.who) / 500) == audit.changed_bounds[0]
    assert "quantile coupling" in str(audit) and "<img" in audit.to_html()
    assert (
        chain.audit_predictor(lambda rows: rows["A"], rows.head(2), draws=1).to_dict()["gap"]["value"] is None
    )


def test_a_hidden_cause_is_refused_only_where_it_confounds(people):
    graph = cf.FairnessGraph("S <-> A; A -> Y; S -> Y", **ROLES)
    worlds = GenerativeModel.fit(people, graph, draws=0).counterfactuals(people)
    assert worlds["m"]["A"].equals(people["A"])
    with pytest.raises(cf.GraphError, match="causal edges into 'A'"):
        GenerativeModel.fit(
            people, graph.replace(edges="S -> A -> Y; A <-> Y", hidden=()), draws=0
        ).counterfactuals(people)


def test_bins_and_intersections_come_back_in_the_rows_own_form(people):
    rows = people.assign(T=people["B"] > 0)
    graph = cf.FairnessGraph("S -> A -> Y; T -> A", sensitive=["S", "T"], outcome="Y", bins={"A": 3})
    world = GenerativeModel.fit(rows, graph, draws=0).counterfactuals(rows)["m & True"]
    assert world["T"].all() and (world.dtypes == rows.dtypes).all()
    assert (world["A"] >= rows["A"]).all() and world["A"][world["A"] != rows["A"]].nunique() == 2


def test_a_saved_model_answers_alike(factor, people, tmp_path):
    factor.save(tmp_path / "factor.model")
    for loaded in GenerativeModel.load(tmp_path / "factor.model"), cf.models.load(tmp_path / "factor.model"):
        assert str(loaded) == str(factor)
        assert loaded.latent(people).equals(factor.latent(people))
        assert loaded.counterfactuals(people, draws=2)["f"].equals(
            factor.counterfactuals(people, draws=2)["f"]
        )
    with pytest.raises(cf.CausalFairError, match="needs the training rows"):
        loaded.check()
