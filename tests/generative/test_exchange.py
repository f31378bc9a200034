import warnings

import jax
import numpy as np
import pytest
from numpyro.infer import Predictive
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

import causalfair as cf
from causalfair.generative import GenerativeModel, LinearGaussian, Logistic
from tests.generative.oracles import joint_of, moments, random_gaussian, random_tables

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    from pgmpy.inference import VariableElimination


@pytest.mark.parametrize("seed", range(6))
def test_tables_go_to_pgmpy_and_back(seed):
    model, joint = random_tables(seed)
    network = model.to_pgmpy()
    assert network.check_model()
    answer = VariableElimination(network).query(["S", "Y"], show_progress=False)
    for (s, y), chance in model.distribution(["S", "Y"]).items():
        assert answer.get_value(S=s, Y=y) == pytest.approx(chance)
    roles = {"sensitive": "S", "protected": 0, "outcome": "Y", "favorable": 1}
    back = GenerativeModel.from_pgmpy(network, explainable=model.graph.explainable, **roles)
    assert (back.graph.edges, set(back.graph.hidden)) == (model.graph.edges, set(model.graph.hidden))
    assert joint_of(back, model.graph.nodes) == pytest.approx(joint)


@pytest.mark.parametrize("seed", range(3))
def test_linear_models_go_to_pgmpy_and_back(seed):
    model = random_gaussian(seed)
    back = GenerativeModel.from_pgmpy(model.to_pgmpy(), model.graph)
    for ours, theirs in zip(*(moments(one, model.graph.nodes) for one in (model, back)), strict=True):
        assert ours == pytest.approx(theirs)


def test_labels_survive_even_when_a_cpd_lists_them_in_another_order():
    network = DiscreteBayesianNetwork([("marital-status", "pay, gross")])
    states = {"marital-status": ["wed", "NA, single"], "pay, gross": ["<=50K", ">50K"]}
    network.add_cpds(
        TabularCPD(
            "marital-status", 2, [[0.3], [0.7]], state_names={"marital-status": ["NA, single", "wed"]}
        ),
        TabularCPD("pay, gross", 2, [[0.2, 0.9], [0.8, 0.1]], ["marital-status"], [2], states),
    )
    model = GenerativeModel.from_pgmpy(
        network, sensitive="marital-status", protected="NA, single", outcome="pay, gross", favorable=">50K"
    )
    assert model.true_indices()["cv_score"] == pytest.approx(0.7)
    assert model.to_pgmpy().get_cpds("pay, gross").state_names["pay, gross"] == ["<=50K", ">50K"]


def test_a_mixed_model_goes_to_numpyro_but_not_to_pgmpy():
    graph = cf.FairnessGraph("S -> X -> Y", sensitive="S", outcome="Y")
    mechanisms = {"S": {0: 0.3, 1: 0.7}, "X": LinearGaussian({"S": 2}, sd=0.5), "Y": Logistic({"X": -1})}
    model = GenerativeModel(graph, mechanisms)
    drawn = jax.jit(lambda key: Predictive(model.to_numpyro(), num_samples=1)(key, 40_000))(jax.random.key(0))
    for node, column in model.sample(40_000).items():
        assert (np.asarray(drawn[node]).mean(), np.asarray(drawn[node]).std()) == pytest.approx(
            (column.mean(), column.std()), abs=0.025
        )
    with pytest.raises(cf.GraphError, match="mixes 'X'"):
        model.to_pgmpy()


@pytest.mark.parametrize("order", ["C", "F"], ids=["as the format has it", "as pgmpy writes it"])
def test_a_uai_file_keeps_each_parent_in_its_place(tmp_path, order):
    table = np.random.default_rng(0).dirichlet([1, 1], (2, 2, 3))
    roots = "2 0.5 0.5\n2 0.5 0.5\n3 0.2 0.3 0.5"
    cells = " ".join(map(str, table.ravel(order)))
    (file := tmp_path / "net.uai").write_text(
        f"BAYES\n4\n2 2 3 2\n4\n1 0\n1 1\n1 2\n4 1 0 2 3\n{roots}\n24 {cells}"
    )
    model = GenerativeModel.load(file, sensitive="var_0", outcome="var_3")
    joint = model.distribution(["var_1", "var_0", "var_2", "var_3"]).to_numpy().reshape(table.shape)
    assert joint / joint.sum(axis=-1, keepdims=True) == pytest.approx(table)
