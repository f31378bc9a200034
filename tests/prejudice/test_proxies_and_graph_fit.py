import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalfair as cf
from causalfair.learners import matching

ROLES = {"outcome": "y", "favorable": True, "sensitive": "s", "protected": False}
TRUE_EDGES = "s -> strong -> y; s -> weak -> y; s -> idle; merit -> y"


def sample(seed, rows=4_000):
    rng = np.random.default_rng(seed)

    def coin(logit):
        return rng.random(rows) < expit(logit)

    s, merit = coin(0), coin(0)
    strong, weak, idle = coin(3 * s - 1.5), coin(s - 0.5), coin(5 * s - 2.5)
    y = coin(1.5 * strong + weak + 3 * merit - 3)
    return pd.DataFrame({"s": s, "y": y, "strong": strong, "weak": weak, "idle": idle, "merit": merit})


def test_a_proxy_must_be_tied_to_both_ends():
    ranking = cf.proxies(sample(0), cf.FairnessGraph(TRUE_EDGES, **ROLES)).to_frame()
    assert ranking.loc[ranking["carries"], "feature"].tolist() == ["strong", "weak"]


def test_the_true_graph_is_seldom_rejected():
    graph = cf.FairnessGraph(TRUE_EDGES, **ROLES)
    assert sum(cf.check_graph(sample(seed, 800), graph).rejected for seed in range(40)) <= 4


@pytest.mark.parametrize("edge", [("s", "strong"), ("merit", "y"), ("weak", "y")])
def test_the_missing_edge_is_named(edge):
    dag = cf.FairnessGraph(TRUE_EDGES, **ROLES).to_networkx()
    dag.remove_edge(*edge)
    assert list(map(set, cf.check_graph(sample(1), cf.FairnessGraph(dag, **ROLES)).missing_edges)) == [
        set(edge)
    ]


def test_a_hidden_cause_implies_no_independence_between_its_effects():
    fit = cf.check_graph(sample(2), cf.FairnessGraph("s -> idle; s <-> y", **ROLES))
    assert [str(test.independence) for test in fit.tests] == ["y is independent of idle given s"]
    assert not fit.rejected


def wide(features, rows=1_500):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, features)), columns=[f"x{i}" for i in range(features)])
    sensitive = frame["x0"] + 0.5 * frame["x1"] + rng.logistic(size=rows) > 0
    frame[f"x{features - 1}"] += frame["x0"]  # It reveals S only through an explainable feature.
    frame[f"x{features - 2}"] += 0.5 * sensitive
    names = list(frame)
    roles = {"explainable": names[: features // 2], "unexplainable": names[features // 2 :]}
    graph = cf.FairnessGraph(outcome="y", favorable=True, sensitive="s", protected=True, **roles)
    return frame.assign(s=sensitive, y=rng.random(rows) < 0.5), graph


def test_one_fit_of_s_serves_every_proxy_as_its_own_fit_would(monkeypatch):
    frame, graph = wide(14)
    searches, adjust = [], matching.adjust
    monkeypatch.setattr(
        matching, "adjust", lambda *args: searches.append(len(args[1].ranked)) or adjust(*args)
    )
    shared = cf.proxies(frame, graph).to_frame().set_index("feature").sort_index()
    assert sum(features > 0 for features in searches) == 1
    monkeypatch.setattr("causalfair.prejudice.proxies._panel", lambda dataset: None)
    apart = cf.proxies(frame, graph).to_frame().set_index("feature").sort_index()
    size, p_value = "dependence_given_explainable", "dependence_given_explainable_p"
    assert (
        set(shared.index[shared[p_value] < 0.05])
        == set(apart.index[apart[p_value] < 0.05])
        == {"x0", "x1", "x12"}
    )
    np.testing.assert_allclose(shared[size], apart[size], atol=2 / len(frame) ** 0.5)


def test_a_spread_that_a_continuous_s_shares_with_a_feature_is_held_fixed():
    rng = np.random.default_rng(0)
    a, b, c, first, second = rng.normal(size=(5, 3_000))
    spread = np.exp(0.6 * np.sign(a * b * c))
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "s": spread * first, "f": spread * second, "y": a > 0})
    graph = cf.FairnessGraph(
        outcome="y", favorable=True, sensitive="s", explainable=list("abc"), unexplainable="f"
    )
    assert (
        cf.proxies(frame, graph).to_frame().set_index("feature").loc["f", "dependence_given_explainable_p"]
        > 0.05
    )
