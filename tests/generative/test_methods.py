import pytest
from scipy import stats

import causalfair as cf
from causalfair.data.berkeley import berkeley_graph
from causalfair.generative import GenerativeModel, Logistic


def test_effects_match_the_decomposition_and_share_the_indices_draws():
    fitted = GenerativeModel.fit(cf.berkeley().eval("Freq = 100 * Freq"), berkeley_graph(), "Freq", draws=200)
    assert fitted.effect("total").draws == pytest.approx(fitted.indices["cv_score"].draws)
    for baseline, direct in ("protected", -0.0011), ("unprotected", -0.0710):
        assert fitted.effect("direct", baseline=baseline).value == pytest.approx(direct, abs=0.0002)


def test_an_effect_among_a_group_differs_from_everyones_under_confounding():
    graph = cf.FairnessGraph("Z -> S -> Y <- Z", sensitive="S", protected=0, outcome="Y", favorable=1)
    outcome = cf.Table([[[1, 0], [1, 0]], [[1, 0], [0, 1]]], ["Z", "S"], [0, 1])
    group = {0: {0: 0.8, 1: 0.2}, 1: {0: 0.2, 1: 0.8}}
    model = GenerativeModel(graph, {"Z": Logistic(), "S": group, "Y": outcome})
    found = [model.true_effect(among=among) for among in ("everyone", "protected", "unprotected")]
    assert found == pytest.approx([0.5, 0.2, 0.8])


def test_a_search_marks_the_directions_that_it_cannot_decide():
    roles = {"sensitive": "S", "protected": 0, "outcome": "Y", "favorable": 1}
    graph = cf.FairnessGraph("S -> A -> Y; B -> A; C -> B", **roles)
    children = {
        "A": Logistic({"S": 2, "B": 2}, intercept=-2),
        "B": Logistic({"C": 2}),
        "Y": Logistic({"A": 2}),
    }
    rows = GenerativeModel(graph, {"S": Logistic(), "C": Logistic(), **children}).sample(5_000)
    found = cf.suggest_graph(rows, graph.replace(edges=None))
    assert found.edges == (("A", "Y"), ("B", "A"), ("S", "A"))
    assert [set(edge) for edge in found.undecided] == [{"B", "C"}] and "UNDECIDED" in str(found)
    declared = cf.suggest_graph(rows, graph.replace(edges="C -> B; S -> Y; A"))
    assert not declared.undecided and set(declared.graph.edges) == {*graph.edges, ("S", "Y")}


@pytest.mark.parametrize(
    ("suffix", "writer"), [("bif", "BIF"), ("xmlbif", "XMLBIF"), ("net", "NET"), ("xdsl", "XDSL")]
)
def test_networks_load_from_pgmpys_files(suffix, writer, tmp_path):
    from pgmpy import readwrite

    model, path = cf.scenarios.red_lining(), tmp_path / f"network.{suffix}"
    getattr(readwrite, f"{writer}Writer")(model.to_pgmpy()).write(str(path))
    assert GenerativeModel.load(path, model.graph).true_indices()["cv_score"] == pytest.approx(
        model.true_indices()["cv_score"], abs=1e-3
    )


def test_a_study_judges_the_users_methods_against_the_truth():
    def within_medicine(data, graph):
        rows = data[data["Program"] == "medicine"]
        admitted = (rows["Admit"] == graph.favorable[0]).to_numpy(float)
        return stats.ttest_ind(admitted[rows["Gender"] == "male"], admitted[rows["Gender"] == "female"])

    def plain_gap(data, graph):
        return (data["Admit"] == graph.favorable[0]).groupby(data["Gender"] == "male").mean().diff().iloc[1]

    result = cf.study(
        cf.scenarios.admissions,
        1_000,
        40,
        "direct",
        dials={"direct": [0, 0.2]},
        tests={"mine": within_medicine},
        estimators={"plain": (plain_gap, "direct")},
    )
    mine = result.to_frame().query("kind == 'mine'")
    assert mine["present"].tolist() == [False, True]
    assert mine["false_alarm_rate"].iloc[0] < 0.2 and mine["detection_rate"].iloc[1] > 0.8
    assert result.indices["bias"].tolist() == pytest.approx([0.12, 0.12], abs=0.02)
    assert result.plot().axes[0].get_xlabel() == "direct"


def test_a_study_measures_effects_and_predictors():
    model = cf.scenarios.admissions()
    predictors = {"by sex": lambda data, graph: lambda rows: rows["Gender"] == "male"}
    predictors["fair"] = cf.models.TwoNaiveBayes(model.graph)
    result = cf.study(model, 2_000, 3, (), effects="direct", predictors=predictors)
    assert result.indices[["truth", "bias"]].iloc[0].tolist() == pytest.approx([0.1, 0], abs=0.06)
    assert result.predictors[["gap", "direct_effect"]].iloc[0].tolist() == [1, 1]
    assert result.predictors["fitted"].tolist() == [3, 3] and "by sex" in str(result)
