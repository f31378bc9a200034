"""The short cuts for large data give the answers of the plain methods, and too much is refused."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair import models
from causalfair.data.encoding import Encoding
from causalfair.learners.glm import logistic_mode
from causalfair.models.fair import knapsack, logistic, validation


def test_sampled_information_leads_to_the_optimum_of_all_rows(lending, loans, monkeypatch):
    monkeypatch.setattr(logistic, "_FEWEST_SAMPLED", 0)
    monkeypatch.setattr(logistic, "_ROWS_AT_ONCE", 1_000)
    frame = loans(4_500)
    frame.loc[:3, "district"] = "island"
    people, shuffled = (
        Encoding.learn(lending, rows, None, None)[1] for rows in (frame, frame.sample(frac=1, random_state=0))
    )
    model, again = (logistic.fit_logistic(rows, rows.label, by_group=False) for rows in (people, shuffled))
    matrix = model.formula.matrix(people.features, len(people))
    kept, inclusion = logistic._importance_sample(matrix, people.mass)
    assert {0, 1, 2, 3} <= set(kept)
    assert len(kept) < 1_200
    assert (1 / inclusion).sum() == pytest.approx(4_500, rel=0.02)
    exact = matrix @ logistic_mode(matrix, np.eye(2)[people.label], model.precision)[0][:, 0]
    assert model.log_odds(people) == pytest.approx(exact, abs=5e-3)
    assert again.log_odds(people) == pytest.approx(exact, abs=5e-3)


def test_thresholds_that_keep_the_order_are_near_the_best_of_all_choices():
    choices, limits, taken = np.array(list(product([0, 1], repeat=8))), knapsack.Limits(0, 0.03, None), 0
    reversals = (np.diff(choices.reshape(-1, 2, 4)) < 0).sum(axis=(1, 2))
    for rng in map(np.random.default_rng, range(40)):
        shares = rng.dirichlet(np.ones(4), 2)
        gains = (shares * np.sort(rng.uniform(-0.5, 0.5, (2, 4)))).ravel()
        changes = (shares * [[-1], [1]]).ravel()
        miss = np.abs(choices @ changes)
        merit = np.where(miss < limits.slack, choices @ gains - miss / 2 - reversals / 100, -np.inf)
        found = knapsack._ordered(gains, changes, np.array([0, 4, 8]), limits)
        if found is not None:
            taken += 1
            own = merit[(choices == found).all(axis=1)].item()
            assert own == merit[reversals == 0].max() >= merit.max() - 0.01
    assert 0 < taken < 40


@pytest.mark.parametrize(
    "make", [models.FairTree, models.Massaging, lambda graph: models.PrejudiceRemover(graph, blind=True)]
)
def test_shared_fits_and_threads_change_no_figure(make, lending, loans, monkeypatch):
    frame, model = loans(400), make(lending).set_params(remove="indirect")
    settings = [{"allowed_gap": 0}, {"allowed_gap": 0.1}, {"remove": None}]
    alone = [models.cross_validate(model.set_params(**own), frame, folds=2).report for own in settings]
    monkeypatch.setattr(validation, "_FEWEST_IN_PARALLEL", 0)
    monkeypatch.setattr("causalfair.threads.cores", lambda: 2)
    model.set_params(remove="indirect")
    found = models.frontier(frame, lending, [model], allowed_gaps=[0, 0.1, None], folds=2).to_frame()
    for name in "accuracy", "cv_score", "direct_effect":
        assert found[name].tolist() == pytest.approx([getattr(report, name) for report in alone])


@pytest.mark.parametrize(
    ("limit", "make", "message"),
    [
        ("logistic.MAX_ENTRIES", models.GroupThresholds, "entries of the design matrix"),
        ("logistic.MAX_COLUMNS", models.GroupThresholds, "encoded columns"),
        ("learner.MAX_TABLE_CELLS", models.BlindRefit, "cells of encoded features"),
        ("prices.MAX_TABLE_CELLS", models.BlindRefit, "rows times groups"),
        ("contrasts.MAX_TABLE_CELLS", models.TwoNaiveBayes, "strata times pairs of groups"),
        ("validation.MAX_TABLE_CELLS", models.TwoNaiveBayes, "rows times groups"),
    ],
)
def test_a_size_past_a_limit_is_refused(limit, make, message, lending, loans, monkeypatch):
    monkeypatch.setattr(f"causalfair.models.fair.{limit}", 3)
    with pytest.raises(cf.LimitError, match=message):
        models.cross_validate(make(lending), loans(300), folds=2)


def test_too_many_groups_or_people_are_refused():
    graph = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", unexplainable="x")
    cells = pd.DataFrame(product([f"g{group}" for group in range(201)], "ab", [0, 1]), columns=list("sxy"))
    with pytest.raises(cf.LimitError, match="201 groups"):
        models.TwoNaiveBayes(graph).fit(cells.assign(n=10), counts="n")
    with pytest.raises(cf.LimitError, match="taken one by one"):
        models.BlindRefit(graph).fit(cells[:8].assign(n=2_500_001), counts="n")
