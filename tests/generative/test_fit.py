import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causalfair as cf
from benchmarks.fit_calibration import linear_ranks, table_ranks
from causalfair.data.berkeley import berkeley, berkeley_graph
from causalfair.generative import GenerativeModel, LinearGaussian, Logistic
from causalfair.generative.fitting import sampling


@pytest.fixture(scope="module")
def fitted():
    return GenerativeModel.fit(berkeley(), berkeley_graph(), counts="Freq", draws=1_000)


@pytest.mark.parametrize("ranks_of", [table_ranks, linear_ranks])
def test_the_truth_has_a_uniform_rank_among_posterior_draws(ranks_of):
    ranks = ranks_of(50, 0)
    for name in ranks:
        assert stats.kstest(ranks[name], "uniform").pvalue > 0.005
    # A posterior that is too narrow or too wide shows in the ranks' spread before it does in that test.
    assert ranks.to_numpy().std() == pytest.approx(12**-0.5, abs=0.04)


def test_berkeley_is_reproduced_with_its_labels(fitted):
    assert fitted.indices["cv_score"].value == pytest.approx(0.1416, abs=0.001)
    assert fitted.posterior("cv_score").interval() == pytest.approx((0.113, 0.170), abs=0.004)
    assert fitted.levels["Dept"] == tuple("ABCDEF")
    assert (fitted.causal, fitted.rows_used, fitted.to_dict()["nodes"]["Admit"]["converged"]) == (
        True,
        4526,
        True,
    )
    assert not fitted.check(200).surprising


def test_rows_and_counts_give_one_fit(fitted, applicants):
    from_rows = GenerativeModel.fit(applicants, berkeley_graph(), draws=1_000)
    assert from_rows.indices["npi"].draws == pytest.approx(fitted.indices["npi"].draws)


def test_a_function_of_the_model_sees_the_same_draws_as_an_index(fitted):
    custom = fitted.posterior(lambda model: model.true_indices()["elift"], draws=5)
    assert custom.draws == pytest.approx(fitted.indices["elift"].draws[:5])
    with pytest.raises(cf.CausalFairError, match="Did you mean 'cv_score'"):
        fitted.posterior("cvscore")


def test_arviz_gets_labelled_conjugate_draws(fitted):
    posterior = fitted.to_arviz(indices=True).posterior
    cell = posterior["Admit"].sel({"Gender level": "Female", "Dept level": "A", "Admit level": "Admitted"})
    assert stats.kstest(cell.values.ravel(), stats.beta(89.5, 19.5).cdf).pvalue > 0.01
    assert posterior["cv_score"].shape == (4, 250)


def test_a_check_finds_a_missing_edge():
    graph = berkeley_graph().replace(edges="Gender -> Admit <- Dept")
    check = GenerativeModel.fit(berkeley(), graph, counts="Freq", draws=200).check()
    assert "information between Dept and Gender" in check.surprising
    assert "does not reproduce" in str(check)
    figure = check.plot()
    figure.savefig(io.BytesIO())
    assert len(figure.axes) == len(check.to_frame())


@pytest.mark.parametrize("declared", [True, False])
def test_a_fit_without_the_true_causes_matches_the_data_and_refuses_interventions(declared):
    model = cf.scenarios.hidden_confounder()
    graph = model.graph if declared else model.graph.replace(edges=None, hidden=())
    fitted = GenerativeModel.fit(model.sample(50_000), graph)
    assert fitted.true_indices()["cv_score"] == pytest.approx(0.16, abs=0.015)
    assert ("S", "Y") in fitted.assumed_edges
    with pytest.raises(cf.GraphError, match="needs causal edges"):
        fitted.fairize("direct").intervene(S="protected")


def test_a_mixed_model_is_recovered_in_its_own_units():
    graph = cf.FairnessGraph("S -> X -> Y; S -> Y", sensitive="S", protected="f", outcome="Y", favorable=1)
    mechanisms = {
        "S": {"f": 0.4, "m": 0.6},
        "X": LinearGaussian({"S": {"m": 500}}, intercept=3_000, sd=1_000),
        "Y": Logistic({"X": 0.001, "S": {"m": 0.5}}, intercept=-3),
    }
    fitted = GenerativeModel.fit(GenerativeModel(graph, mechanisms).sample(40_000), graph, draws=400)
    for node, truth in ("X", [3_500, -500, 1_000]), ("Y", [-2.5, -0.5, 0.001]):
        found = fitted.mechanisms[node].parameters
        assert (abs(found["value"] - truth) < 4 * found["sd"]).all()
        assert (found["sd"] < 0.06 * np.abs(truth)).all()


def test_a_missing_number_costs_only_the_nodes_that_need_it():
    model = cf.scenarios.latent_prejudice_linear()
    rows = model.sample(100)
    rows.loc[:9, "X1"] = np.nan
    fitted = GenerativeModel.fit(rows, model.graph, draws=100)
    assert fitted.to_frame()["rows"].to_dict() == {"X1": 90, "X2": 100, "S": 100, "Y": 90}
    assert "without 10 rows" in str(fitted)


def test_a_check_passes_the_true_model_of_a_table_with_many_cells():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers([6, 15, 2], size=(2_000, 3)), columns=["s", "x", "y"])
    graph = cf.FairnessGraph(outcome="y", sensitive="s", explainable=["x"])
    assert not GenerativeModel.fit(data, graph, draws=200).check(100).surprising


def test_the_vanishing_chances_of_a_sparse_table_leave_the_indices_finite():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers([2, 12, 12, 2], size=(2_000, 4)), columns=[*"saby"])
    edges = "s -> a -> b; s -> b; a -> c; b -> c; s -> c; s -> y"
    graph = cf.FairnessGraph(edges, outcome="y", sensitive="s", explainable=[*"abc"])
    with np.errstate(over="raise", divide="raise"):
        indices = GenerativeModel.fit(data.assign(b=data["a"], c=data["a"]), graph, draws=100).indices
    assert np.isfinite(indices["conditional_npi"].draws).all()


def test_a_fit_bounds_causation_and_names_the_coupling_of_its_points(fitted):
    renamed = berkeley().assign(
        Dept=lambda rows: rows["Dept"].astype(str).map(dict(zip("ABCDEF", "FEACBD", strict=True)))
    )
    found = [one.true_causation() for one in (fitted, GenerativeModel.fit(renamed, berkeley_graph(), "Freq"))]
    assert abs(found[0].ps - found[1].ps) > 0.03
    for one in found:
        assert one.bounds["ps"] == pytest.approx((0.223, 0.639), abs=0.002)
        assert "quantile coupling" in str(one)


def test_a_fit_refuses_a_sampling_design(applicants):
    with pytest.raises(cf.DataError, match=r"GenerativeModel\.fit cannot allow for weights"):
        GenerativeModel.fit(
            cf.Sample(applicants.assign(w=1.0 + applicants.index % 3), weights="w"), berkeley_graph()
        )


def test_gaps_in_amounts_have_joint_posterior_draws():
    graph = cf.FairnessGraph("S -> E -> Y; S -> Y", sensitive="S", protected=0, outcome="Y", explainable="E")
    pay = LinearGaussian({"S": 2, "E": 3}, intercept=20)
    rows = GenerativeModel(graph, {"S": Logistic(), "E": Logistic({"S": 1}), "Y": pay}).sample(400)
    fitted = GenerativeModel.fit(rows, graph, draws=100)
    whole, explained, unexplained = (
        fitted.indices[name] for name in ("cv_score", "explained_gap", "unexplained_gap")
    )
    assert {index.kind for index in fitted.indices.values()} == {"posterior"}
    assert whole.draws == pytest.approx(explained.draws + unexplained.draws)
    assert abs(unexplained.draws) == pytest.approx(
        abs(next(fitted.posteriors["Y"].batches(100, 100))[:, 1]), abs=0.01
    )


def test_every_answer_is_a_result(fitted):
    truths = fitted.true_prejudice("direct")
    answers = [
        fitted,
        fitted.fairize("direct"),
        fitted.check(20),
        fitted.true_indices(),
        fitted.true_causation(),
    ]
    answers += [
        truths,
        truths["direct"],
        cf.study(fitted, 200, 20, "direct"),
        cf.records_needed(fitted, "latent", replicates=50),
    ]
    for answer in answers:
        assert json.loads(answer.to_json()).keys() > answer.to_dict().keys()
        assert len(answer.to_frame()) and str(answer) == repr(answer) != ""
    assert "<img" in answers[-2].to_html()


def test_a_parent_with_many_levels_gets_the_least_squares_shifts():
    rng = np.random.default_rng(0)
    place, group = np.arange(3_000) % 300, rng.integers(2, size=3_000)
    rows = pd.DataFrame({"Z": [f"z{one}" for one in place], "S": group, "Y": rng.normal(place / 100 + group)})
    graph = cf.FairnessGraph("Z -> Y <- S", sensitive="S", outcome="Y")
    kernel = GenerativeModel.fit(rows, graph, mechanisms={"Y": "normal"}, draws=0).network["Y"]
    within = rows[["S", "Y"]] - rows.groupby("Z")[["S", "Y"]].transform("mean")
    shifts = next(term.weights for term in kernel.terms if kernel.parents[term.places[0]] == "S")
    assert np.diff(shifts[:, 0]).item() == pytest.approx(np.polyfit(within["S"], within["Y"], 1)[0], abs=1e-3)


@pytest.mark.parametrize("levels", [99, 100])
def test_nuts_is_tried_up_to_a_hundred_parameters(levels, monkeypatch):
    """Each level has few people with one outcome, so the posterior is far from normal."""

    def run_nuts(*_, **__):
        raise TimeoutError

    monkeypatch.setattr(sampling, "run_nuts", run_nuts)
    people = np.arange(10 * levels)
    rows = pd.DataFrame({"Z": [f"z{one // 10}" for one in people], "S": people % 2, "Y": people // 10 % 2})
    graph = cf.FairnessGraph("Z -> Y <- S", sensitive="S", protected=0, outcome="Y", favorable=1)
    if levels + 1 <= 100:
        with pytest.raises(TimeoutError):
            GenerativeModel.fit(rows, graph, mechanisms={"Y": "logistic"}, draws=100)
        return
    fitted = GenerativeModel.fit(rows, graph, mechanisms={"Y": "logistic"}, draws=100)
    assert not fitted.to_frame().loc["Y", "converged"] and "FAILED its check" in str(fitted)
    assert "failed its check" in fitted.effect().note


def test_reweighted_draws_of_an_index_are_those_of_the_posterior_models():
    graph = cf.FairnessGraph("S -> X -> Y; S -> Y", sensitive="S", protected=0, outcome="Y", favorable=1)
    truth = {"S": Logistic(), "X": LinearGaussian({"S": 1}), "Y": Logistic({"X": 1, "S": 0.5})}
    fitted = GenerativeModel(graph, truth).fit(GenerativeModel(graph, truth).sample(400), draws=100)
    each = [model.true_effect() for model in fitted.models(3)]
    assert fitted.posterior("cv_score").draws[:3] == pytest.approx(each, abs=0.003)
