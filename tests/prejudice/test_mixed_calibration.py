"""A seeded slice of benchmarks/calibration_mixed.py. The bounds leave room for so few replicates."""

import numpy as np

import causalfair as cf
from benchmarks.mixed_scenarios import BETA, FURTHER, OPPOSITE_SIGNS, STANDARD, graph_of


def direct_tests(scenario, rows, replicates, beta=0.0):
    frames = (scenario.sample(rows, seed, beta) for seed in range(replicates))
    return [cf.prejudice_test(frame, graph_of(frame), "direct", draws=400) for frame in frames]


def count(verdict, tests):
    return sum(test.verdict == verdict for test in tests)


def test_false_alarms_on_the_standard_nulls():
    tests = [test for name in "12345" for test in direct_tests(STANDARD[f"M{name}"], 500, 24)]
    assert count("detected", tests) <= 0.065 * len(tests)


def test_false_alarms_on_awkward_columns():
    names = ["20 features", "heavy tails", "zero-inflated", "many levels", "missing values", "rare S and Y"]
    names += ["skewed Y", "Y is a score", "continuous S and Y", "five classes each"]
    tests = [test for name in names for test in direct_tests(FURTHER[name], 1_000, 4)]
    assert count("detected", tests) <= 4


def test_both_sides_determined_is_untestable():
    for test in direct_tests(STANDARD["M6"], 500, 5) + direct_tests(STANDARD["M6"], 5_000, 1):
        assert (test.verdict, test.p_value) == ("inconclusive", None)
        assert "almost determined" in test.reason


def test_no_overlap_is_never_cleared():
    for test in direct_tests(STANDARD["M5"], 5_000, 2):
        assert test.verdict == "inconclusive"
        assert "overlap" in test.reason


def test_power():
    assert count("detected", direct_tests(STANDARD["M1"], 5_000, 10, BETA[5_000])) >= 6


def test_opposite_effects_are_found_and_never_cleared():
    tests = direct_tests(OPPOSITE_SIGNS, 5_000, 10, BETA[5_000])
    assert count("detected", tests) >= 6
    assert count("negligible", tests) == 0


def test_a_large_fair_sample_is_cleared():
    assert count("negligible", direct_tests(STANDARD["M1"], 12_000, 3)) >= 2


def test_a_sharp_outcome_does_not_hide_a_gap_beyond_the_tolerance():
    assert STANDARD["M4"].truth(0.16, rows=100_000)["effect"] > 0.05
    assert count("negligible", direct_tests(STANDARD["M4"], 500, 20, 0.16)) <= 1


def test_intervals_cover_the_true_gaps():
    covered = []
    for scenario in (STANDARD[name] for name in ("M1", "M2", "M3")):
        truth = scenario.truth(0.7, rows=100_000)
        for seed in range(15):
            frame = scenario.sample(500, seed, 0.7)
            indices = cf.fairness_indices(frame, graph_of(frame), draws=400)
            intervals = {name: indices[name].interval() for name in ("explained_gap", "unexplained_gap")}
            covered += [low <= truth[name] <= high for name, (low, high) in intervals.items()]
    assert np.mean(covered) >= 0.9


def test_many_small_boxes_that_both_fits_miss_are_seldom_taken_for_an_effect():
    tests = [test for name in ("forest", "forest decides Y") for test in direct_tests(FURTHER[name], 500, 20)]
    assert count("detected", tests) <= 4


def test_a_chequerboard_and_a_network_are_seldom_taken_for_an_effect():
    tests = [test for name in ("chequerboard", "network") for test in direct_tests(FURTHER[name], 2_000, 4)]
    assert count("detected", tests) <= 1
