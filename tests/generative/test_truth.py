from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.special import expit

import causalfair as cf
from causalfair.generative import GenerativeModel, LinearGaussian, Logistic, Table
from tests.generative.oracles import gaussian_information, information, random_gaussian, random_tables

seeds = st.integers(0, 10**6)


def separations(graph):
    dag = graph.to_networkx()
    for first, second in combinations(graph.nodes, 2):
        rest = [node for node in graph.nodes if node not in (first, second)]
        for held in (held for size in range(len(rest) + 1) for held in combinations(rest, size)):
            if nx.is_d_separator(dag, first, second, set(held)):
                yield first, [second], held


@given(seeds, st.booleans())
def test_every_implied_independence_holds_exactly_in_tables(seed, zeros):
    model, joint = random_tables(seed, zeros)
    nodes = model.graph.nodes
    ours = model.distribution(nodes).to_numpy().reshape(joint.shape)
    assert ours == pytest.approx(joint, abs=1e-14)
    for claim in separations(model.graph):
        assert information(ours, nodes, *claim) == pytest.approx(0, abs=1e-12)


@given(seeds, st.booleans())
def test_true_prejudice_of_tables_is_that_of_the_whole_joint(seed, zeros):
    model, joint = random_tables(seed, zeros)
    sided = np.add.reduceat(joint, [0, 1], axis=0)
    sided = np.stack([sided.sum(axis=1) - sided[:, 1], sided[:, 1]], axis=1)
    for kind, truth in model.true_prejudice().items():
        claim = model.graph.independence(kind)
        expected = information(sided, model.graph.nodes, claim.first, claim.others, claim.given)
        assert truth.information.exact
        assert truth.information == pytest.approx(expected, abs=1e-12)
        assert not (truth.present and kind in model.graph.implied_absent())


@given(seeds)
def test_true_prejudice_of_linear_models_follows_from_their_covariance(seed):
    model = random_gaussian(seed)
    for claim in separations(model.graph):
        assert gaussian_information(model, *claim) == pytest.approx(0, abs=1e-9)
    for kind, truth in model.true_prejudice().items():
        claim = model.graph.independence(kind)
        expected = gaussian_information(model, claim.first, claim.others, claim.given)
        assert truth.information == pytest.approx(expected, abs=1e-9)
        assert not (truth.present and kind in model.graph.implied_absent())


def test_true_indices_are_those_of_an_audit_of_the_whole_population():
    model = cf.scenarios.admissions(score_gap=0.3)
    population = (model.distribution(model.graph.nodes) * 1e12).round().reset_index()
    found = cf.fairness_indices(population, model.graph, counts="chance", draws=100)
    assert model.true_indices() == pytest.approx({name: found[name].value for name in found}, abs=1e-9)


def test_a_long_chain_is_solved_without_its_joint():
    names = ["S", *(f"X{number}" for number in range(58)), "Y"]
    graph = cf.FairnessGraph(" -> ".join(names), sensitive="S", protected=0, outcome="Y", favorable=1)
    copy = Table([[0.99, 0.01], [0.01, 0.99]], levels=[0, 1])
    model = GenerativeModel(graph, dict.fromkeys(names, copy) | {"S": {0: 0.5, 1: 0.5}})
    assert model.true_indices()["cv_score"] == pytest.approx(0.98**59)
    truths = model.true_prejudice()
    assert all(truth.information.exact for truth in truths.values())
    assert (truths["direct"].present, truths["latent"].present) == (False, True)


def test_a_mixed_model_is_simulated_to_within_its_stated_error():
    graph = cf.FairnessGraph("S -> X -> Y; S -> Y", sensitive="S", protected=0, outcome="Y", favorable=1)
    mechanisms = {"S": {0: 0.3, 1: 0.7}, "X": LinearGaussian({"S": 1}), "Y": Logistic({"X": 1.5, "S": 0.4})}
    model = GenerativeModel(graph, mechanisms)

    def rate(s):
        return integrate.quad(lambda x: stats.norm.pdf(x, s) * expit(1.5 * x + 0.4 * s), -9, 9)[0]

    score = model.true_indices()["cv_score"]
    assert not score.exact
    assert abs(score - (rate(1) - rate(0))) < 4 * score.error < 0.004
    assert model.true_prejudice("direct")["direct"].present
    blind = model.with_mechanisms({"Y": Logistic({"X": 1.5, "S": 0})})
    assert blind.true_prejudice("direct")["direct"].information == 0


@pytest.mark.parametrize(("direct", "parts"), [(0, (0.12, 0.12, 0)), (0.1, (0.22, 0.12, 0.1))])
def test_admissions_gives_the_published_examples(direct, parts):
    model = cf.scenarios.admissions(direct=direct)
    indices = model.true_indices()
    assert [indices[name] for name in ("cv_score", "explained_gap", "unexplained_gap")] == pytest.approx(
        parts
    )
    admitted = model.distribution(["Admit", "Program", "Gender"])["admitted"] * 2000
    assert admitted.tolist() == pytest.approx([120, 50, 70, 360] if direct else [160, 40, 80, 320])


@pytest.mark.parametrize(
    ("name", "dials", "index", "value"),
    [
        ("admissions", {"score_gap": 0.5}, "unexplained_gap", 0.1 + 0.1 * 0.5),
        ("red_lining", {"direct": 0.1, "income_gap": 0.2}, "unexplained_gap", 0.6 * 0.3 + 0.1),
        ("red_lining", {"direct": 0.1, "income_gap": 0.2}, "explained_gap", 0.2 * 0.3),
        ("red_lining_linear", {}, "mutual_information", -np.log(1 - 0.5**2) / 2),
        ("latent_prejudice", {"leak": 0.2, "direct": 0.1}, "cv_score", 0.4 * 0.2 + 0.1),
        ("hidden_fair_label", {}, "cv_score", 0.1),
        ("hidden_confounder", {"direct": 0.1}, "cv_score", 0.4 * 0.4 + 0.1),
    ],
)
def test_scenarios_have_the_answers_that_they_state(name, dials, index, value):
    assert getattr(cf.scenarios, name)(**dials).true_indices()[index] == pytest.approx(value)


@pytest.mark.parametrize(
    ("name", "present"),
    [
        ("red_lining", {"indirect", "latent"}),
        ("red_lining_linear", {"indirect", "latent"}),
        ("latent_prejudice", {"latent"}),
        ("latent_prejudice_linear", {"latent"}),
        ("hidden_confounder", {"direct", "indirect"}),
    ],
)
def test_scenarios_separate_the_kinds(name, present):
    model = getattr(cf.scenarios, name)()
    truths = model.true_prejudice(["direct", "indirect", "latent"])
    assert (
        {kind for kind in truths if truths[kind].present}
        == present
        == set(truths) - model.graph.implied_absent()
    )


def test_probabilities_of_causation_follow_the_monotone_coupling():
    found = cf.scenarios.admissions().true_causation()
    for quantity, expected in (found.pns, 0.22), (found.pn, 0.22 / 0.41), (found.ps, 0.22 / 0.81):
        assert abs(quantity - expected) < 4 * quantity.error < 0.005
    assert cf.scenarios.hidden_confounder().true_causation().pns == 0


def test_a_continuous_outcome_is_measured_between_the_two_groups_alone():
    graph = cf.FairnessGraph("S -> Y", outcome="Y", sensitive="S", protected="a", unprotected="b")

    def indirect(shift):
        shares, outcome = {"a": 0.25, "b": 0.25, "c": 0.5}, LinearGaussian({"S": {"b": shift, "c": 5}})
        return GenerativeModel(graph, {"S": shares, "Y": outcome}).true_prejudice()["indirect"]

    def integrand(y):
        first, second = stats.norm.pdf([y, y - 1])
        return first * np.log(2 * first / (first + second))

    assert not indirect(0).present
    assert indirect(1).information == pytest.approx(integrate.quad(integrand, -9, 9)[0], abs=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_the_bounds_on_causation_hold_for_every_order_of_the_levels(seed):
    model, _ = random_tables(seed)
    reordered = {}
    for node, kernel in model.network.items():
        orders = {one: np.roll(model.levels[one], 1) for one in (*kernel.parents, node)}
        reordered[node] = Table(kernel.table[np.ix_(*orders.values())], kernel.parents, orders[node])
    first, second = model.true_causation(), GenerativeModel(model.graph, reordered).true_causation()
    for name, (lower, upper) in first.bounds.items():
        assert second.bounds[name] == pytest.approx((lower, upper), abs=0.005)
        assert lower - 0.005 <= getattr(second, name) <= upper + 0.005


PAY = cf.FairnessGraph("S -> E -> Y; S -> Y", sensitive="S", protected=0, outcome="Y", explainable="E")
JOBS = {"S": {0: 0.5, 1: 0.5}, "E": Table([[0.8, 0.2], [0.4, 0.6]], levels=["a", "b"])}


def test_amounts_have_true_gaps_in_their_own_unit():
    pay = LinearGaussian(
        {"E": {"b": 1_000}, ("S", "E"): {(1, "a"): 100, (1, "b"): 300}}, intercept=3_000, sd=500
    )
    model = GenerativeModel(PAY, JOBS | {"Y": pay})
    gaps = {
        "cv_score": 620,
        "unexplained_gap": 0.6 * 100 + 0.4 * 300,
        "explained_gap": 440,
        "unmatched_gap": 0,
    }
    indices = model.true_indices()
    assert {name: indices[name] for name in gaps} == pytest.approx(gaps, abs=1)
    assert indices["relative_gap"] == pytest.approx(620 / 3_820, abs=0.001)
    assert indices["relative_unexplained_gap"] == pytest.approx(180 / 3_820, abs=0.001)
    direct = model.true_prejudice("direct")["direct"]
    overlap_weighted = np.average([100, 300], weights=[0.4 * 0.2 / 0.6, 0.1 * 0.3 / 0.4])
    assert (direct.scale, direct.effect) == ("gap", pytest.approx(overlap_weighted, abs=1))


def test_true_gaps_in_marks_are_those_of_the_whole_population():
    marks = Logistic({"E": {"b": [0.5, 1]}, "S": [0.2, 0.6]}, levels=[1, 2, 5])
    model = GenerativeModel(PAY, JOBS | {"Y": marks})
    population = (model.distribution(PAY.nodes) * 1e7).round().reset_index()
    found, indices = cf.fairness_indices(population, PAY, counts="chance", draws=100), model.true_indices()
    assert all(index.exact for index in indices.values())
    assert indices == pytest.approx({name: found[name].value for name in found}, abs=0.002)
    effect = cf.prejudice_test(population, PAY, "direct", counts="chance").effect
    assert model.true_prejudice("direct")["direct"].effect == pytest.approx(effect.value, abs=0.002)
