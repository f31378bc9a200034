import numpy as np
import pytest

import causalfair as cf
from benchmarks import causation_coverage as coverage
from benchmarks import mixed_scenarios
from benchmarks.scenarios import DISCRETE

# Few runs each: benchmarks/causation_coverage.py measures every end of every design.
DESIGNS = {
    "tied strata": (lambda runs, rng: coverage.no_effect(200, runs, rng), 60),
    "sparse strata, no effect": (lambda runs, rng: coverage.discrete(DISCRETE["D2"], 0, runs, rng), 15),
    "rare group": (lambda runs, rng: coverage.discrete(DISCRETE["D5"], 0, runs, rng), 10),
    "rare outcome": (lambda runs, rng: coverage.discrete(DISCRETE["D6"], 1, runs, rng), 30),
    "continuous": (lambda runs, rng: coverage.continuous(mixed_scenarios.additive, 0.7, runs, rng), 8),
    "mediator": (lambda runs, rng: coverage.random_models("mediator", [500], runs, rng), 30),
    "experiment": (lambda runs, rng: coverage.random_models("experiment", [500], runs, rng), 20),
    "programme": (lambda runs, rng: coverage.effects("instrument", [500], runs, rng), 20),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_cover_the_truth(design):
    simulate, runs = DESIGNS[design]
    outcomes = list(simulate(runs, np.random.default_rng(0)))
    assert np.mean(outcomes) >= coverage.TARGET
    assert not coverage.falls_short(outcomes)


def test_the_check_fails_for_an_undefined_interval_or_one_bad_end():
    assert not coverage.covered([cf.Estimate(np.nan, [np.nan], "none")], [0.5]).any()
    assert coverage.falls_short([[True] * 5 + [run % 4 > 0] for run in range(100)])
