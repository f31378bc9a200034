"""Input just past each limit is refused before the memory is spent."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair.generative import GenerativeModel, LinearGaussian, Logistic, export, suggestion
from causalfair.generative.fitting import latents, regression

ROLES = {"sensitive": "S", "outcome": "Y"}
ADMISSIONS = cf.scenarios.admissions()


def star(size, **roles):
    causes = ["S", *(f"X{number}" for number in range(size))]
    return causes, cf.FairnessGraph([(cause, "Y") for cause in causes], **ROLES, **roles)


def many_latents():
    causes, graph = star(15, hidden=[f"X{number}" for number in range(15)])
    mechanisms = dict.fromkeys(causes, Logistic()) | {"Y": LinearGaussian(dict.fromkeys(causes, 1))}
    GenerativeModel(graph, mechanisms).latent(pd.DataFrame({"S": [0], "Y": [0.5]}))


def many_weights():
    people = np.arange(6_002)
    rows = pd.DataFrame({"S": people % 2, "X0": [f"z{one // 2}" for one in people], "Y": np.sin(people)})
    GenerativeModel.fit(rows, star(1)[1])


def many_columns():
    causes, graph = star(29)
    cf.suggest_graph(pd.DataFrame(dict.fromkeys([*causes, "Y"], [0, 1] * 10)), graph)


def large_joint():
    causes, graph = star(23)
    mechanisms = dict.fromkeys(causes, Logistic()) | {"Y": Logistic(dict.fromkeys(causes, 1))}
    GenerativeModel(graph, mechanisms).distribution(causes)


CALLS = {
    "1,000,000,004 values": lambda: ADMISSIONS.sample(250_000_001),
    "200,000,008 counterfactual values": lambda: ADMISSIONS.counterfactuals(25_000_001),
    "200,008,000 counterfactual values": lambda: ADMISSIONS.counterfactuals(
        ADMISSIONS.sample(1_000), draws=25_001
    ),
    "32,768 combinations": many_latents,
    "3,001 weights": many_weights,
    "31 columns": many_columns,
    "16,777,216 cells": large_joint,
    "10,100 combinations": lambda: cf.study(
        "admissions", range(2, 103), dials={"direct": np.arange(100) / 1e3}
    ),
    "100,000,001 replicates": lambda: cf.study(ADMISSIONS, replicates=100_000_001),
    "1,000,000,001 records": lambda: cf.study(ADMISSIONS, 1_000_000_001),
    "5,000,001 records": lambda: cf.study("red_lining_linear", 5_000_001),
}


@pytest.mark.parametrize("message", CALLS)
def test_a_limit_is_met_in_little_memory(message):
    tracemalloc.start()
    try:
        with pytest.raises(cf.LimitError, match=message):
            CALLS[message]()
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (regression, "MAX_DESIGN_CELLS", "cells in the regression"),
        (latents, "MAX_GRID_CELLS", "points of integration"),
        (export, "MAX_EXPORTED_CELLS", "values for single people"),
        (suggestion, "MAX_GRAPH_TESTS", "tests"),
    ],
)
def test_limits_that_only_large_data_reach(module, limit, message, monkeypatch):
    graph = cf.FairnessGraph("S -> Y <- K; K -> A; K -> B", hidden="K", protected=0, **ROLES)
    children = {
        "A": LinearGaussian({"K": 2}),
        "B": LinearGaussian({"K": 2}),
        "Y": LinearGaussian({"K": 2, "S": 1}),
    }
    model = GenerativeModel(graph, {"S": Logistic(), "K": LinearGaussian(), **children})
    monkeypatch.setattr(module, limit, 0)
    with pytest.raises(cf.LimitError, match=message):
        if module is suggestion:
            cf.suggest_graph(model.sample(200), graph)
        model.fit(model.sample(200), draws=100).to_arviz()
