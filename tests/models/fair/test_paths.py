"""Fairness along paths, judged on a structural model whose every counterfactual is known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier, is_regressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

import causalfair as cf
from causalfair import models
from causalfair.cli import main

EDGES = "s -> e -> y; s -> x -> y; e -> x; x -> z -> y; s -> y; age -> y"
GRAPH = cf.FairnessGraph(EDGES, outcome="y", sensitive="s", protected="f", explainable="e")


def world(size, seed, fair=None, unfair=None):
    """The same people for one seed, with S set apart along the explainable and the unfair paths."""
    noise = np.random.default_rng(seed).normal(size=(6, size))
    own = noise[0] > 0
    fair, unfair = (own if value is None else np.full(size, value) for value in (fair, unfair))
    e = fair + noise[1]
    x = 2 * unfair + 0.5 * e + noise[2]
    z = x + noise[3]
    y = e + 0.5 * x + 0.5 * z + unfair + noise[4] + noise[5]
    return pd.DataFrame({"s": np.where(unfair, "m", "f"), "e": e, "x": x, "z": z, "age": noise[4], "y": y})


TRAIN = world(4_000, 0)


def effects(predict):
    """Of the unfair paths and of the fair ones."""
    base, unfair, fair = (
        predict(world(2_000, 1, *paths).drop(columns="y")) for paths in ((0, 0), (0, 1), (1, 0))
    )
    return np.mean(unfair - base), np.mean(fair - base)


@pytest.fixture(scope="module")
def adapter():
    return models.FairAdapter(GRAPH).fit(TRAIN)


def test_the_adapter_gives_each_persons_true_counterfactual(adapter, tmp_path):
    new, truth = world(500, 1).set_axis(range(500, 0, -1)), world(500, 1, unfair=1)
    moved = adapter.transform(new)
    assert (list(moved), adapter.adapted_) == (["e", "x", "z", "age"], ("x", "z"))
    np.testing.assert_allclose(moved, truth[list(moved)], atol=0.2)
    np.testing.assert_allclose(adapter.adapt_outcome(new), truth["y"], atol=0.25)
    pd.testing.assert_frame_equal(moved[["e", "age"]], new[["e", "age"]])
    adapter.save(tmp_path / "model")
    pd.testing.assert_frame_equal(models.load(tmp_path / "model", allow_pickle=False).transform(new), moved)


def test_the_edges_decide_what_is_moved():
    features = TRAIN.drop(columns="y")
    cut = models.FairAdapter(GRAPH.replace(edges=EDGES.replace("s -> x ->", "x ->"))).fit(features)
    pd.testing.assert_frame_equal(cut.transform(features), features.drop(columns="s"))
    with pytest.raises(cf.DataError, match="without the outcome"):
        cut.adapt_outcome(TRAIN)
    with pytest.raises(cf.GraphError, match="needs the graph's edges"):
        models.CounterfactuallyFair(GRAPH.replace(edges=None)).fit(TRAIN)


def test_the_adapter_works_in_a_pipeline_with_set_output():
    pipeline = make_pipeline(models.FairAdapter(GRAPH, reference="f"), LinearRegression())
    pipeline.set_output(transform="polars").fit(TRAIN.drop(columns="y"), TRAIN["y"])
    assert type(pipeline[0].transform(TRAIN)).__module__.startswith("polars")
    assert abs(effects(pipeline.predict)[0]) < 0.1


def test_a_regressor_loses_the_unfair_paths_and_keeps_the_fair(tmp_path):
    model = models.CounterfactuallyFair(GRAPH).fit(TRAIN)
    unfair, fair = effects(model.predict)
    assert abs(unfair) < 0.05 * 3  # The outcome's own effects are 3 and 1.5.
    assert fair == pytest.approx(1.5, abs=0.1)
    assert model.report_.direct_effect == pytest.approx(-2, abs=0.15)
    assert model.report_.mean == pytest.approx(TRAIN["y"].mean())
    assert is_regressor(model)
    model.save(tmp_path / "model")
    assert np.array_equal(
        models.load(tmp_path / "model", allow_pickle=False).predict(TRAIN), model.predict(TRAIN)
    )


def test_so_does_a_classifier_with_a_category_on_an_unfair_path():
    def coarse(frame):
        return frame.assign(z=np.where(frame["z"] > 1, "high", "low"))

    train = coarse(TRAIN).assign(y=np.where(TRAIN["y"] > 4, "hired", "not"))
    model = models.CounterfactuallyFair(GRAPH.replace(favorable="hired"), LogisticRegression()).fit(train)
    unfair, fair = effects(lambda rows: 1.0 * (model.predict(coarse(rows)) == "hired"))
    assert abs(unfair) < 0.02
    assert fair > 0.2
    assert is_classifier(model)
    assert np.array_equal(model.predict_proba(train)[::-9], model.predict_proba(train[::-9]))


def test_a_latent_ability_is_learnt_from(tmp_path, capsys):
    rng = np.random.default_rng(0)
    man, ability = rng.random(3_000) < 0.5, rng.normal(size=3_000)
    frame = pd.DataFrame({name: ability + 2 * man + rng.normal(size=3_000) for name in "aby"}).assign(
        s=1 * man
    )
    edges = "s -> a; s -> b; s -> y; k -> a; k -> b; k -> y"
    graph = cf.FairnessGraph(edges, outcome="y", sensitive="s", protected=0, hidden="k")
    model = models.CounterfactuallyFair(graph, LinearRegression(), using="latent", raw=True).fit(frame)
    assert model.estimator_.feature_names_in_.tolist() == ["k"]
    assert np.corrcoef(model.predict(frame), ability)[0, 1] == pytest.approx((2 / 3) ** 0.5, abs=0.02)
    assert abs(model.report_.gap) < 0.05
    frame.to_csv(tmp_path / "rows.csv", index=False)
    graph.save(tmp_path / "graph.toml")
    command = ["fit", str(tmp_path / "rows.csv"), "--graph", str(tmp_path / "graph.toml"), "--folds", "2"]
    assert main([*command, "--model", "counterfactual", "--using", "latent", "--estimator", "linear"]) == 0
    assert "with the unfair paths removed" in capsys.readouterr().out
