import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalfair as cf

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
