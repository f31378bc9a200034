import numpy as np
import pandas as pd
import pytest

import causalfair as cf


@pytest.fixture
def declare():
    """A graph with the group in ``s`` (protected: f) and the decision in ``y`` (favourable: yes)."""

    def graph(**roles):
        return cf.FairnessGraph(outcome="y", favorable="yes", sensitive="s", protected="f", **roles)

    return graph


@pytest.fixture
def decide():
    def frame(features, protected, granted):
        return pd.DataFrame(features).assign(
            s=np.where(protected, "f", "m"), y=np.where(granted, "yes", "no")
        )

    return frame


@pytest.fixture
def loans(decide, declare):
    """Fair decisions, except that women who want a car in the north are denied far more often."""

    def draw(seed=0, rows=4000, harm=0.5):
        rng = np.random.default_rng(seed)
        features = {
            "purpose": rng.choice(["car", "home", "study"], rows),
            "region": rng.choice(["north", "south"], rows),
            "grade": rng.choice(["a", "b"], rows, p=[0.15, 0.85]),
            "income": rng.normal(50, 10, rows).round(1),
        }
        protected = rng.random(rows) < 0.4
        hit = protected & (features["purpose"] == "car") & (features["region"] == "north")
        granted = rng.random(rows) < 0.6 + 0.2 * (features["income"] > 50) - harm * hit
        graph = declare(explainable=["grade", "income"], unexplainable=["purpose", "region"])
        return decide(features, protected, granted), graph

    return draw


@pytest.fixture
def counted():
    """Rows of counts from ``{features: (protected denied, granted, unprotected denied, granted)}``."""

    def frame(names, tables):
        cells = [("f", "no"), ("f", "yes"), ("m", "no"), ("m", "yes")]
        rows = [
            (*key, *cell, n) for key, table in tables.items() for cell, n in zip(cells, table, strict=True)
        ]
        return pd.DataFrame(rows, columns=[*names, "s", "y", "n"])

    return frame
