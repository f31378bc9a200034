import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair.data.dataset import encode


@pytest.fixture
def loans():
    """200 people, of whom 30% of the women and 50% of the men were granted a loan."""
    person = np.arange(200)
    return pd.DataFrame(
        {
            "sex": np.where(person < 100, "F", "M"),
            "loan": np.where(person % 100 < np.where(person < 100, 30, 50), "yes", "no"),
            "region": np.array(["Nord", "Île", "Sud"])[person % 3],
            "income": np.random.default_rng(0).normal(50, 9, 200).round(2),
        }
    )


@pytest.fixture
def graph():
    return cf.FairnessGraph(
        outcome="loan", favorable="yes", sensitive="sex", protected="F", explainable=["region", "income"]
    )


@pytest.fixture
def seen(graph):
    """What every method goes on: the encoded rows, how their features were read, and who was left out."""

    def encoded(data, counts=None, keep_rows=False, **changes):
        dataset = encode(data, graph.replace(**changes), counts, keep_rows=keep_rows)
        readings = [column.reading for column in dataset.features.values()]
        return dataset.counted().fingerprint(), readings, dataset.rows_used, dataset.rows_dropped

    return encoded


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
