"""A model's effects mean what those of ``causal_effect`` do, or say why not."""

from functools import partial

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import causalfair as cf
from causalfair.cli import main
from causalfair.errors import GraphError
from causalfair.generative import GenerativeModel, LinearGaussian, Logistic

ROLES = {"sensitive": "S", "protected": 0, "outcome": "Y"}
COIN = {0: 0.5, 1: 0.5}


def mediated(edges="S -> M -> Y; S -> Y", direct=0.0, **roles):
    graph = cf.FairnessGraph(edges, favorable=1, **ROLES, **roles)
    outcome = Logistic({"M": 2} | ({"S": direct} if ("S", "Y") in graph.edges else {}), intercept=-1)
    return GenerativeModel(graph, {"S": COIN, "M": Logistic({"S": 2}, intercept=-1), "Y": outcome})


def test_a_path_through_hidden_nodes_alone_is_direct():
    model = mediated("S -> M -> Y", hidden="M")
    rows = model.sample(5_000)
    low, high = cf.causal_effect(rows, model.graph, "direct").interval()
    assert 0.1 < low < model.true_effect("direct") < high
    assert model.true_effect("indirect") == pytest.approx(0)
    assert model.counterfactuals(rows, paths="indirect")[1]["Y"].equals(rows["Y"])


@pytest.mark.parametrize("paths", [[], ["S -> M"], "S -> Y"])
def test_what_is_no_path_to_the_outcome_is_not_an_effect_of_zero(paths):
    with pytest.raises(GraphError, match="path"):
        mediated("S -> M -> Y").true_effect(paths)


def test_paths_in_one_text():
    model = mediated(direct=1)
    assert model.true_effect("S -> M -> Y; S -> Y") == pytest.approx(model.true_effect())


def test_a_zero_that_the_graph_assumes_says_so():
    fitted = GenerativeModel.fit(mediated(direct=1).sample(500), mediated("S -> M -> Y").graph, draws=200)
    assert "not tested" in fitted.effect("direct").note
    assert not fitted.effect("total").note


def test_selection_is_refused():
    declared = mediated(selected="M")
    constant = GenerativeModel.fit(
        mediated().sample(500).query("M == 1").assign(Z=lambda rows: np.arange(len(rows)) % 2),
        cf.FairnessGraph("S -> M -> Y; S -> Y; M <- Z -> Y", favorable=1, **ROLES),
        draws=200,
    )
    for ask in declared.true_effect, declared.true_causation, constant.effect, constant.true_causation:
        with pytest.raises(GraphError, match="selected on"):
            ask()


@pytest.mark.parametrize("node", ["M", "Y"])
def test_blanks_are_not_passed_over(node):
    model = mediated()
    rows = model.sample(500)
    few, many = (rows.assign(**{node: rows[node].where(rows.index % step > 0)}) for step in (250, 4))
    assert "blanks" in str(GenerativeModel.fit(few, model.graph, draws=200).effect("direct"))
    with pytest.raises(cf.DataError, match=f"blanks in '?{node}"):
        GenerativeModel.fit(many, model.graph, draws=200).effect("direct")


@pytest.mark.parametrize(("node", "plain"), [("M", True), ("Y", False)])
def test_an_index_that_blanks_could_falsify_is_refused(node, plain):
    model = mediated(explainable="M")
    rows = model.sample(500)
    known = (rows.index % 2 > 0) | (rows["Y"] == rows["Y"].iloc[0])
    fitted = GenerativeModel.fit(rows.assign(**{node: rows[node].where(known)}), model.graph, draws=100)
    with pytest.raises(cf.DataError, match=f"blanks in '{node}'"):
        fitted.posterior("unexplained_gap")
    assert (
        np.isnan(fitted.indices["conditional_npi"].value) and node in fitted.indices["conditional_npi"].note
    )
    assert np.isfinite(fitted.indices["cv_score"].value) == plain


@pytest.mark.parametrize(("family", "given"), [("table", True), ("logistic", False)])
def test_blanks_at_random_are_passed_over_only_where_a_table_keeps_them_apart(family, given):
    model = mediated(explainable="M")
    rows = model.sample(4_000)
    rows["M"] = rows["M"].map({0: "low", 1: "high"}).where(np.random.default_rng(0).random(4_000) > 0.25)
    fitted = GenerativeModel.fit(rows, model.graph, mechanisms={"Y": cf.Family(family)}, draws=200)
    gap = fitted.indices["unexplained_gap"]
    assert np.isfinite(gap.value) == given
    assert ("not compared" if given else "blanks in 'M'") in gap.note
    assert not abs(gap.value) > 0.04


def test_a_blank_number_can_falsify_the_plain_gap_too():
    rng = np.random.default_rng(0)
    group = np.arange(400) % 2
    score = rng.normal(size=400)
    rows = pd.DataFrame(
        {
            "S": group,
            "M": np.where((score < 0) & (group == 1), np.nan, score),
            "Y": score + rng.normal(size=400),
        }
    )
    with pytest.raises(cf.DataError, match="blanks in 'M'"):
        GenerativeModel.fit(rows, cf.FairnessGraph("S -> M -> Y", **ROLES), draws=100).posterior("cv_score")


def apart(shift, size=600):
    """Y levels off where only group 1 is found, and does not read S."""
    rng, group = np.random.default_rng(0), np.arange(size) % 2
    score = rng.random(size) + shift * group
    return pd.DataFrame({"S": group, "M": score, "Y": 3 * np.minimum(score, 1) + rng.normal(0, 0.3, size)})


def test_groups_that_do_not_overlap_are_not_extrapolated(tmp_path):
    graph = cf.FairnessGraph("S -> M -> Y; S -> Y", explainable="M", **ROLES)
    fit = partial(GenerativeModel.fit, graph=graph, mechanisms=dict.fromkeys("MY", "normal"), draws=100)
    fitted = fit(apart(0.6))
    fitted.save(tmp_path / "apart.model")
    for model in fitted, GenerativeModel.load(tmp_path / "apart.model"):
        for name in "direct", "indirect", "unfair", "unexplained_gap":
            with pytest.raises(cf.DataError, match=r"do not overlap: [456]\d% of the \w+ group .* 'M'"):
                model.posterior(name)
    assert not fitted.effect("total").note
    assert not fit(apart(0)).effect("direct").note
    stated = fit(apart(0.6), mechanisms={"M": "normal", "Y": cf.Family("normal", linear=True)})
    assert "extrapolated" in stated.effect("direct").note


def test_a_confounder_that_gives_the_group_away_stops_only_the_effects_that_need_it():
    rng = np.random.default_rng(0)
    region = rng.choice([*"abc"], 900)
    rows = pd.DataFrame({"Z": region, "S": np.where(region == "c", 1, rng.integers(2, size=900))})
    graph = cf.FairnessGraph("Z -> S -> Y <- Z", favorable=1, **ROLES)
    fitted = GenerativeModel.fit(rows.assign(Y=rng.integers(2, size=900)), graph, draws=100)
    with pytest.raises(cf.DataError, match=r"do not overlap: .* unprotected group .* 'Z'"):
        fitted.effect("total")
    assert abs(fitted.effect("total", among="protected").value) < 0.1


def test_an_effect_between_pooled_groups_is_exact():
    graph = cf.FairnessGraph("S -> Y", favorable=1, **ROLES)
    outcome = {0: {0: 0.5, 1: 0.5}, 1: {0: 0.5, 1: 0.5}, 2: {0: 0, 1: 1}}
    model = GenerativeModel(graph, {"S": {0: 0.9, 1: 0.07, 2: 0.03}, "Y": outcome})
    assert model.true_effect(among="protected") == pytest.approx(0.15)


def test_lower_is_better_leaves_the_sign():
    graph = cf.FairnessGraph("S -> Y", lower_is_better=True, **ROLES)
    model = GenerativeModel(graph, {"S": COIN, "Y": LinearGaussian({"S": 2})})
    rows = model.sample(1_000)
    found = (
        model.true_effect(),
        model.fit(rows, draws=200).effect().value,
        cf.causal_effect(rows, graph).lower.value,
    )
    assert found == pytest.approx((2, 2, 2), abs=0.2)


def test_a_fair_count_stays_a_count():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"S": np.arange(1_000) % 2}).assign(Y=lambda rows: rng.poisson(3 + 3 * rows["S"]))
    fitted = GenerativeModel.fit(rows, cf.FairnessGraph("S -> Y", **ROLES), draws=0)
    fair = fitted.fairize("direct").sample(4_000)
    assert fair["Y"].min() >= 0 and not (fair["Y"] % 1).any()
    assert fair.groupby("S")["Y"].mean().tolist() == pytest.approx([4.5, 4.5], abs=0.3)


def test_the_command_line_takes_mechanisms_and_effects(tmp_path, capsys):
    graph, file = tmp_path / "graph.toml", tmp_path / "rows.csv"
    cf.FairnessGraph("S -> Y", **ROLES).save(graph)
    pd.DataFrame({"S": [0, 1] * 100, "Y": np.random.default_rng(0).poisson(2, 200)}).to_csv(file, index=False)
    assert main(["simulate", str(file), "--graph", str(graph), "--mechanism", "Y=normal", "-n", "200"]) == 0
    assert ",-" in capsys.readouterr().out
    flags = ["--sizes", "300", "--replicates", "2", "--kinds", "direct", "--effects", "direct"]
    assert main(["study", "admissions", *flags]) == 0
    assert "direct_effect" in capsys.readouterr().out


@pytest.mark.slow
def test_a_lambda_is_saved(tmp_path):
    rows = pd.DataFrame({"S": [0, 1] * 50}).assign(Y=lambda rows: rows["S"] + np.linspace(-1, 1, 100))
    own = {"Y": lambda S: dist.Normal(numpyro.sample("shift", dist.Normal(0, 3)) * S, 1.0)}
    fitted = GenerativeModel.fit(rows, cf.FairnessGraph("S -> Y", **ROLES), mechanisms=own, draws=0)
    fitted.save(tmp_path / "own.model")
    assert GenerativeModel.load(tmp_path / "own.model").sample(100).equals(fitted.sample(100))


def test_an_effect_says_what_its_bins_assume():
    rows = mediated().sample(500).assign(M=lambda rows: rows["M"] + np.linspace(0, 1, 500))
    fitted = GenerativeModel.fit(rows, mediated().graph.replace(bins={"M": 3}), draws=200)
    assert "inside a bin" in fitted.effect("direct").note
