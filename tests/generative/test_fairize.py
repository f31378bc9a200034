import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import minimize
from scipy.special import rel_entr

import causalfair as cf
from causalfair.generative import GenerativeModel, LinearGaussian, Logistic
from causalfair.generative.fairize import _without_outcome
from causalfair.generative.network import Network
from causalfair.generative.roles import graph_of
from causalfair.generative.stand_ins import in_random_group
from tests.generative.oracles import (
    gaussian_information,
    information,
    joint_of,
    moments,
    random_gaussian,
    random_tables,
)

seeds = st.integers(0, 10**6)


def removed_by(graph, kind):
    claim = graph.independence(kind)
    return claim.first, (*claim.others, graph.outcome) if kind == "latent" else claim.others, claim.given


@given(seeds, st.booleans())
def test_fair_tables_lose_the_prejudice_at_the_stated_cost(seed, zeros):
    model, _ = random_tables(seed, zeros)
    nodes = model.graph.columns
    before = joint_of(model, nodes)
    for kind in cf.KINDS:
        fair = model.fairize(kind)
        after = joint_of(fair, nodes)
        assert information(after, nodes, *removed_by(model.graph, kind)) == pytest.approx(0, abs=1e-12)
        assert not fair.true_prejudice(kind)[kind].present
        assert fair.cost == pytest.approx(rel_entr(before, after).sum(), abs=1e-9)
        assert set(fair.added_edges) == set(fair.graph.edges) - set(model.graph.edges)
        if kind.endswith("latent"):  # No fair model can cost less than the information that it removes.
            assert fair.cost == pytest.approx(
                information(before, nodes, *removed_by(model.graph, kind)), abs=1e-9
            )
        else:
            assert after.sum(axis=1) == pytest.approx(before.sum(axis=1), abs=1e-12)


@given(seeds)
def test_fair_linear_models_lose_the_prejudice_at_the_stated_cost(seed):
    model = random_gaussian(seed)
    nodes = model.graph.columns
    mean, before = moments(model, nodes)
    for kind in cf.KINDS:
        fair = model.fairize(kind)
        fair_mean, after = moments(fair, nodes)
        relative = np.linalg.solve(after, before)
        assert gaussian_information(fair, *removed_by(model.graph, kind)) == pytest.approx(0, abs=1e-9)
        assert fair_mean == pytest.approx(mean)
        cost = (np.trace(relative) - len(nodes) - np.linalg.slogdet(relative)[1]) / 2
        assert fair.cost == pytest.approx(cost, abs=1e-8)
        if not kind.endswith("latent"):
            kept = np.ix_(*[np.delete(np.arange(len(nodes)), 1)] * 2)
            assert after[kept] == pytest.approx(before[kept], abs=1e-9)


@settings(max_examples=6)
@given(st.floats(0, 0.2), st.floats(0.1, 0.6), st.sampled_from(["indirect", "explainable_indirect"]))
def test_no_general_optimiser_finds_a_nearer_outcome_table(direct, income_gap, kind):
    model = cf.scenarios.red_lining(direct=direct, income_gap=income_gap)
    joint = joint_of(model, ["Income", "Race", "Neighborhood", "Loan"])
    mass, over = joint.sum(axis=-1), (0, 2) if kind == "indirect" else 2

    def cost(rates):
        rates = rates.reshape(mass.shape)
        return rel_entr(joint, mass[..., None] * np.stack([1 - rates, rates], axis=-1)).sum()

    def gaps(rates):
        return np.diff((mass * rates.reshape(mass.shape)).sum(axis=over) / mass.sum(axis=over)).ravel()

    best = minimize(
        cost,
        np.full(8, 0.5),
        bounds=[(1e-6, 1 - 1e-6)] * 8,
        constraints={"type": "eq", "fun": gaps},
        tol=1e-13,
    )
    assert model.fairize(kind).cost == pytest.approx(best.fun, abs=1e-8)


def test_undoing_red_lining_needs_an_edge_from_the_group_and_says_so():
    fair = cf.scenarios.red_lining().fairize("indirect")
    assert fair.added_edges == (("Race", "Loan"),)
    assert "Added edges: Race -> Loan." in str(fair)
    assert fair.to_dict()["optimal"]
    verdicts = cf.audit(fair.sample(50_000), fair.graph).prejudice
    assert (verdicts["indirect"].verdict, verdicts["direct"].verdict) == ("negligible", "detected")


@pytest.fixture(scope="module")
def mixed():
    graph = cf.FairnessGraph(
        "S -> E -> Y; S -> U -> Y; S -> Y",
        sensitive="S",
        protected=0,
        outcome="Y",
        favorable=1,
        explainable="E",
    )
    mechanisms = {"S": {0: 0.4, 1: 0.6}, "E": Logistic({"S": 1}), "U": LinearGaussian({"S": 0.8})}
    return GenerativeModel(graph, mechanisms | {"Y": Logistic({"S": 0.5, "E": 1, "U": 1}, intercept=-1)})


@pytest.mark.parametrize("kind", ["direct", "latent", "explainable_latent"])
def test_a_fair_mixed_model_has_a_graph_that_rules_the_kind_out(mixed, kind):
    fair = mixed.fairize(kind)
    assert kind in fair.graph.implied_absent()
    assert list(fair.sample(5).columns.sort_values()) == ["E", "S", "U", "Y"]
    assert fair.cost > 10 * fair.cost.error > 0


def test_an_outcome_with_three_levels_is_held_to_equal_rates(mixed):
    grades = Logistic({"S": [0.5, -0.3], "E": [1, 0.2], "U": [1, -0.5]}, levels=[0, 1, 2])
    rows = mixed.with_mechanisms({"Y": grades}).fairize("indirect").sample(400_000)
    rates = rows.groupby("S")["Y"].value_counts(normalize=True).unstack()
    assert rates.loc[0].to_numpy() == pytest.approx(rates.loc[1].to_numpy(), abs=0.006)


def test_a_fair_logistic_outcome_has_equal_rates_in_each_stratum(mixed):
    fair = mixed.fairize("explainable_indirect")
    rows = fair.sample(1_000_000)
    assert rows.drop(columns="Y").head(50_000).equals(mixed.sample(50_000).drop(columns="Y"))
    assert rows.groupby(["E", "S"])["Y"].mean().unstack().diff(axis=1)[1].abs().max() < 0.005
    assert not fair.true_prejudice("explainable_indirect")["explainable_indirect"].present
    assert not fair.optimal
    floor = mixed.true_prejudice("explainable_indirect")["explainable_indirect"].information
    assert floor < fair.cost < 1.5 * floor


def test_a_discrete_proxy_of_an_amount_is_offset_and_not_dropped():
    """Dropping U would cost over a nat. At best a fifth of the people get the other level's amount."""
    graph = cf.FairnessGraph("S -> U -> Y", sensitive="S", protected=0, outcome="Y")
    proxy = {0: {0: 0.7, 1: 0.3}, 1: {0: 0.3, 1: 0.7}}
    model = GenerativeModel(graph, {"S": {0: 0.5, 1: 0.5}, "U": proxy, "Y": LinearGaussian({"U": 10})})
    fair = model.fairize("indirect")
    assert fair.cost == pytest.approx(0.7 * np.log(0.7 / 0.5), abs=0.01)
    rows = fair.sample(100_000)
    assert list(rows) == ["S", "U", "Y"]
    assert (rows["Y"] > 5).groupby(rows["S"]).mean().tolist() == pytest.approx([0.5, 0.5], abs=0.008)


def test_a_strong_proxy_costs_no_more_than_the_entropy_of_the_group():
    graph = cf.FairnessGraph(
        "S -> E -> U -> Y; S -> U; E -> Y", sensitive="S", protected=0, outcome="Y", explainable="E"
    )
    children = {"E": LinearGaussian({"S": 1}), "U": LinearGaussian({"S": 3, "E": 1})}
    outcome = LinearGaussian({"U": 1, "E": 1}, sd=0.2)
    fair = GenerativeModel(graph, {"S": Logistic(), "Y": outcome, **children}).fairize("explainable_indirect")
    assert 0.4 < fair.cost < np.log(2)
    rows = fair.sample(100_000)
    for band in rows["E"].between(-0.1, 0.1), rows["E"].between(0.9, 1.1):
        assert stats.ks_2samp(*(rows["Y"][band & (rows["S"] == one)] for one in (0, 1))).pvalue > 0.01


def test_a_cause_of_the_group_is_kept_for_most_people():
    """Dropping Z would cost 1.25 nats."""
    graph = cf.FairnessGraph("S <- Z -> Y", sensitive="S", protected=0, outcome="Y")
    children = {"S": Logistic({"Z": 1.5}), "Y": LinearGaussian({"Z": 1}, sd=0.3)}
    fair = GenerativeModel(graph, {"Z": LinearGaussian(), **children}).fairize("indirect")
    assert 0.15 < fair.cost < np.log(2)
    rows = fair.sample(50_000)
    assert stats.ks_2samp(*(rows["Y"][rows["S"] == one] for one in (0, 1))).pvalue > 0.01


@settings(max_examples=15)
@given(seeds, st.sampled_from(["direct", "indirect", "explainable_indirect"]))
def test_an_outcome_in_a_random_group_is_exactly_fair_on_any_graph(seed, kind):
    model, _ = random_tables(seed)
    claim, nodes = model.graph.independence(kind), model.graph.columns
    network = Network(_without_outcome(model.network, "Y") | in_random_group(model.network, claim, 0))
    after = joint_of(GenerativeModel(graph_of(network, model.graph), network), nodes)
    assert information(after, nodes, claim.first, claim.others, claim.given) == pytest.approx(0, abs=1e-12)
    assert after.sum(axis=1) == pytest.approx(joint_of(model, nodes).sum(axis=1))
