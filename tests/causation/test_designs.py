"""Weights, clusters, shared draws, the user's learner, and outcomes that are missing beside an instrument."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import causalfair as cf
from benchmarks.causation_designs import CONTINUOUS, GRAPH, accusations, five_years, oversampled, schools
from benchmarks.structural_models import StructuralModel, declared

METHODS = [
    cf.decompose,
    cf.probabilities_of_causation,
    cf.sensitivity,
    lambda data, graph, **more: cf.counterfactual_bounds(data, graph, {0: 0, 1: 1}, **more),
]


@pytest.mark.parametrize("design", [schools, five_years, oversampled])
def test_fair_dependent_rows_are_not_accused_and_unfair_ones_are(design):
    rng = np.random.default_rng(0)
    assert np.sum([accusations(*design(rng)) for _ in range(64)], axis=0).max() <= 8
    assert all(accusations(*design(rng, 2.5)))


@pytest.mark.parametrize("method", METHODS)
def test_weights_give_the_figures_of_as_many_people(method):
    sample, graph = oversampled(np.random.default_rng(0), 1.0)
    data = sample.data.assign(y=sample.data["y"].mask(np.arange(len(sample.data)) % 500 == 0))
    weighted = method(cf.Sample(data, weights="w"), graph, draws=100)
    counted = method(data.loc[data.index.repeat(data["w"])].drop(columns="w"), graph, draws=100)
    assert weighted.to_frame()["value"].to_numpy() == pytest.approx(counted.to_frame()["value"], abs=1e-6)
    assert "weighted by w" in str(weighted)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("continuous", [False, True])
def test_too_few_clusters_give_no_interval(method, continuous):
    sample, graph = schools(np.random.default_rng(0), 3.0, clusters=6, continuous=continuous)
    found = method(sample, graph.replace(edges="s -> z -> y; s -> y") if method is cf.decompose else graph)
    assert not (found.to_frame()["low"] > 0).any()
    assert "too few clusters" in str(found)
    assert "contradict" not in str(found)


@pytest.mark.parametrize("clustered", [False, True])
def test_the_parts_add_up_to_the_one_interval_of_the_gap(clustered):
    sample, graph = schools(np.random.default_rng(0), 1.0)
    data = sample if clustered else cf.Sample(sample.data, clusters=False)
    found, gap = cf.decompose(data, graph), cf.fairness_indices(data, graph)["cv_score"]
    assert found.total.interval() == pytest.approx(gap.interval())
    assert found.total.kind == gap.kind
    assert found.direct.draws + found.spurious.draws == pytest.approx(found.total.draws)


def test_fitted_bounds_move_together_as_their_estimates_do():
    data = schools(np.random.default_rng(0), 1.0, shared="", continuous=True)[0].data
    found = cf.probabilities_of_causation(cf.Sample(data, clusters=False), CONTINUOUS)
    together = np.corrcoef([found.ps.lower.draws, found.pns.lower.draws, found.pns.upper.draws])[0]
    assert together[1:] == pytest.approx([0.9, 0.46], abs=0.05)


@pytest.mark.parametrize("method", METHODS[:3])
def test_the_users_learner_is_used_and_named(method):
    data = cf.Sample(
        schools(np.random.default_rng(0), 1.0, shared="", continuous=True)[0].data, clusters=False
    )
    own, default = (
        method(data, CONTINUOUS, learner=each, draws=100) for each in (LogisticRegression(), None)
    )
    assert "LogisticRegression" in str(own)
    assert 0 < np.abs(own.to_frame()["value"].to_numpy() - default.to_frame()["value"].to_numpy()).max() < 0.1


def test_an_experiment_beside_data_must_be_independent_rows():
    sample, _ = schools(np.random.default_rng(0))
    with pytest.raises(cf.DataError, match=r"In the experiment: .*cannot allow for weights"):
        cf.probabilities_of_causation(sample, GRAPH, experiment=sample)


def test_a_sensitivity_curve_survives_pickling():
    found = cf.sensitivity(*schools(np.random.default_rng(0), 2.0), draws=100)
    assert str(pickle.loads(pickle.dumps(found)).at(1.2)) == str(found.at(1.2))


@pytest.mark.parametrize(
    ("edges", "assigned"),
    [("z -> s -> y; s <- h -> y", False), ("z -> s -> y; s <- h -> y", True), ("s -> y; s <- h -> y", True)],
)
@pytest.mark.parametrize("seed", range(4))
def test_bounds_hold_when_one_cell_of_each_source_loses_its_outcomes(edges, assigned, seed):
    rng = np.random.default_rng(seed)
    model = StructuralModel(edges, rng)

    def hide(table):
        lost = table.iloc[[rng.integers(len(table))]]
        kept = table.assign(n=table["n"] - (table.index == lost.index[0]) * (table["n"] // 5))
        return pd.concat([kept, lost.assign(y=np.nan, n=lost["n"] // 5)])

    def pns(data, experiment):
        return cf.probabilities_of_causation(data, model.graph, False, experiment, counts="n", draws=100)

    data, experiment = model.data(), model.experiment() if assigned else None
    whole, found = pns(data, experiment), pns(hide(data), hide(experiment) if assigned else None)
    assert found.pns.lower.value <= whole.pns.lower.value + 1e-6
    assert found.pns.upper.value >= whole.pns.upper.value - 1e-6
    assert not (found.sharp or found.contradiction)


def test_outcomes_lost_under_a_rare_instrument_accuse_nobody():
    """S has no effect, and the instrument sets it. The few with z = 0 lack most of their grants."""
    cells = {"z": [0, 0, 0, 1, 1], "s": [0, 0, 0, 1, 1], "y": [0, 1, np.nan, 0, 1]}
    data = pd.DataFrame(cells).assign(n=[500, 100, 400, 50_000, 50_000])
    graph = declared("z -> s -> y; s <- h -> y")
    assert cf.probabilities_of_causation(data, graph, counts="n", draws=100).pns.lower.value == 0
