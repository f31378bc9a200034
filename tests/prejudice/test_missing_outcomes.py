"""Verdicts that the outcomes on record, or an average over classes, would get wrong."""

import numpy as np
import pandas as pd

import causalfair as cf
from benchmarks.untidy_causes import missing_in_one_place

GRAPH = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected=True, explainable="x")


def direct(frame):
    return cf.prejudice_test(frame, GRAPH, "direct", draws=400)


def test_refusals_lost_where_the_groups_overlap_accuse_nobody_and_hide_no_large_effect():
    fair = [direct(missing_in_one_place(np.random.default_rng(seed), rows=8_000)) for seed in range(3)]
    assert {test.verdict for test in fair} == {"inconclusive"}
    assert direct(missing_in_one_place(np.random.default_rng(0), effect=0.5)).verdict == "detected"


def test_many_outcomes_missing_evenly_are_not_cleared():
    frame = pd.DataFrame({"s": [True] * 3 + [False] * 3, "x": "a", "y": [0, 1, np.nan] * 2})
    for missing, verdict in (500, "negligible"), (3_000, "inconclusive"):
        test = cf.prejudice_test(frame.assign(n=[4_000, 4_000, missing] * 2), GRAPH, "indirect", counts="n")
        assert test.verdict == verdict
    assert "over a fifth" in test.reason


def test_a_rare_class_that_is_halved_among_common_ones_is_not_cleared():
    frame = pd.DataFrame({"s": ["F"] * 3 + ["M"] * 3, "y": ["fine", "warning", "jail"] * 2})
    graph = cf.FairnessGraph(outcome="y", sensitive="s", protected="F")
    few = cf.prejudice_test(frame.assign(n=[990, 994, 16, 996, 996, 8]), graph, "indirect", counts="n")
    many = cf.prejudice_test(frame.assign(n=[49_400, 50_000, 600] * 2), graph, "indirect", counts="n")
    assert (few.verdict, many.verdict) == ("inconclusive", "negligible")
