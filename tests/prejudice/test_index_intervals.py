import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import causalfair as cf
from benchmarks.scenarios import DISCRETE
from causalfair.stats.indices import INDICES

GRAPH = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected=0)


def cells(*counts):
    return pd.DataFrame({"s": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": counts})


def test_berkeley(applicants, admissions):
    indices = cf.fairness_indices(applicants, admissions)
    expected = {
        "cv_score": 0.141645,
        "explained_gap": 0.177674,
        "unexplained_gap": -0.036028,
        "npi": 0.015375,
    }
    assert {name: indices[name].value for name in expected} == pytest.approx(expected, abs=1e-6)
    parts = sum(indices[f"{part}_gap"].draws for part in ("explained", "unexplained", "unmatched"))
    assert parts == pytest.approx(indices["cv_score"].draws)
    women_in_a = indices.stratum_rates.loc["A", "Female"]
    assert women_in_a[["low", "high"]].tolist() == pytest.approx(
        proportion_confint(89, 108, method="jeffreys")
    )


def test_none_of_five_is_uncertain():
    indices = cf.fairness_indices(cells(5, 0, 2, 3), GRAPH, counts="n")
    assert indices["impact_ratio"].value == 0
    assert indices["impact_ratio"].interval()[1] > 0.7
    assert indices.rates["high"].iloc[0] > 0.3


def test_a_ratio_over_a_zero_rate_says_so():
    result = cf.audit(cells(2, 3, 5, 0), GRAPH, counts="n")
    assert result.indices["impact_ratio"].value == math.inf
    assert "infinite" in str(result.indices["impact_ratio"])
    written = json.loads(result.to_json())["indices"]["impact_ratio"]
    assert written["value"] is None
    assert "zero" in written["note"]
    assert "undefined" in str(cf.fairness_indices(cells(0, 3, 0, 4), GRAPH, counts="n")["slift"])


@pytest.mark.parametrize("prior", [0.5, 20])
def test_probabilities_match_the_exact_posterior(prior):
    indices = cf.fairness_indices(
        cells(30, 10, 25, 20), GRAPH, counts="n", priors=cf.Priors(prior, prior), draws=40_000
    )
    protected = stats.beta.ppf((np.arange(2_000) + 0.5) / 2_000, 10 + prior, 30 + prior)
    other = stats.beta(20 + prior, 25 + prior)
    assert indices["cv_score"].probability_above(0.05) == pytest.approx(
        other.sf(protected + 0.05).mean(), abs=0.01
    )
    assert indices["impact_ratio"].probability_below(0.8) == pytest.approx(
        other.sf(protected / 0.8).mean(), abs=0.01
    )


def test_the_interval_of_mutual_information_reaches_zero():
    assert cf.fairness_indices(cells(500, 510, 495, 500), GRAPH, counts="n")["npi"].interval()[0] == 0


@pytest.mark.parametrize("name", ["D1", "D5"])
def test_intervals_cover_the_truth(name):
    scenario, rng = DISCRETE[name], np.random.default_rng(0)
    truth = scenario.truth(scenario.effect)
    runs = [
        cf.fairness_indices(scenario.sample(scenario.effect, rng), scenario.graph, draws=500, seed=run)
        for run in range(400)
    ]
    for index in ("cv_score", "unexplained_gap", "impact_ratio", "npi", "conditional_mutual_information"):
        low, high = np.transpose([run[index].interval() for run in runs])
        value = INDICES[index](truth)
        assert np.mean((low <= value) & (value <= high)) >= 0.92, index


def test_the_seed_decides_the_draws_and_global_state_is_left_alone(applicants, admissions):
    before = np.random.get_bit_generator().state["state"]["key"].copy()
    first, again, other = (
        cf.fairness_indices(applicants, admissions, seed=seed)["cv_score"] for seed in (1, 1, 2)
    )
    assert (first.draws == again.draws).all()
    assert (first.draws != other.draws).any()
    assert first.interval() == other.interval()
    assert (np.random.get_bit_generator().state["state"]["key"] == before).all()


@pytest.mark.parametrize(
    "options", [{"draws": 10**9}, {"draws": 3}, {"seed": -1}, {"pooling": "full"}, {"priors": 1}]
)
def test_a_bad_option_is_named(applicants, admissions, options):
    with pytest.raises(cf.CausalFairError, match=next(iter(options))):
        cf.fairness_indices(applicants, admissions, **options)
