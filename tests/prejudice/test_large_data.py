"""The paths for very many rows, reached on few by shrinking the sizes at which they start."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalfair as cf
from benchmarks.mixed_scenarios import FURTHER, STANDARD, Scenario, additive, graph_of, logistic, standard
from causalfair import threads
from causalfair.learners import adjustment, basis, neighbours, ranks, subsample
from causalfair.stats import chunks

TWO_NUMBERS = Scenario(lambda x: additive(x | {"z3": 0}), lambda rows, rng: standard(rows, rng, 2))


def shrink(patch, people_per_root=12):
    def small_chunks(rows, size=None):
        return (
            [slice(start, start + 1_100) for start in range(0, rows, 1_100)]
            if rows > 2_600
            else [chunks.EVERY_ROW]
        )

    patch.setattr(chunks, "WHOLE", 2_600)
    patch.setattr(chunks, "MANY_ROWS", 2_600)
    patch.setattr(chunks, "MOST_HELD", 0)
    patch.setattr(chunks, "chunks", small_chunks)
    patch.setattr(adjustment, "MOST_KEPT", 0)
    patch.setattr(basis, "MOST_BINS", 512)
    patch.setattr(neighbours, "PART", 2_000)
    patch.setattr(ranks, "MOST_RANKS", 1_000)
    patch.setattr(subsample, "PEOPLE_PER_ROOT", people_per_root)


@pytest.fixture
def large(monkeypatch):
    shrink(monkeypatch)


def direct(frame, data=None):
    return cf.prejudice_test(frame if data is None else data, graph_of(frame), "direct", draws=400)


def figures(data, graph):
    result = cf.audit(data, graph, draws=400)
    effects = [test.effect for test in result.prejudice.values()] + [result.indices.get("unexplained_gap")]
    return np.array([[each.value, np.diff(each.interval())[0]] for each in effects if each is not None])


def varied(case):
    outcome, sensitive = {
        "amount": (FURTHER["continuous Y"].outcome, logistic),
        "classes": (FURTHER["five classes each"].outcome,) * 2,
        "continuous S": (logistic, FURTHER["continuous Y"].outcome),
    }.get(case, (logistic, logistic))
    frame = Scenario(TWO_NUMBERS.score, TWO_NUMBERS.features, sensitive, outcome).sample(5_000, 0, 0.3)
    graph, rng = (
        graph_of(frame).replace(explainable=["z1", "c"], unexplainable=["z2"]),
        np.random.default_rng(0),
    )
    if case == "blanks":
        frame.loc[rng.random(len(frame)) < 0.05, "z2"] = np.nan
    if case == "design":
        frame = frame.assign(w=rng.uniform(0.5, 2, len(frame)), school=rng.integers(300, size=len(frame)))
        return cf.Sample(frame, weights="w", clusters="school"), graph
    return frame, graph


@pytest.mark.parametrize("case", ["amount", "classes", "continuous S", "blanks", "design"])
def test_chunks_and_subsamples_give_what_all_rows_at_once_do(case, monkeypatch):
    data, graph = varied(case)
    whole = figures(data, graph)
    shrink(monkeypatch)
    chunked = figures(data, graph)
    assert np.all(np.abs(chunked[:, 0] - whole[:, 0]) < whole[:, 1] / 4)
    assert np.all((chunked[:, 1] > 0.9 * whole[:, 1]) & (chunked[:, 1] < 2.5 * whole[:, 1]))


def test_neither_the_order_of_rows_nor_labels_nor_cores_matter(large, monkeypatch):
    frame = STANDARD["M2"].sample(4_000, 0, 0.2)
    monkeypatch.setattr(threads, "cores", lambda: 1)
    first = direct(frame)
    monkeypatch.setattr(threads, "cores", lambda: 3)
    again = direct(frame.assign(c=3 - frame["c"]).sample(frac=1, random_state=0))
    assert (again.p_value, again.effect.value) == pytest.approx((first.p_value, first.effect.value), rel=1e-3)


def test_a_pattern_too_weak_for_the_subsample_is_fitted_on_all_rows(monkeypatch):
    shrink(monkeypatch, people_per_root=4)
    added, further = [], adjustment._with_terms
    monkeypatch.setattr(adjustment, "_with_terms", lambda *args: added.append(args[2]) or further(*args))
    weak = Scenario(lambda x: 0.25 * x["z1"] * x["z2"] * x["z3"], lambda rows, rng: standard(rows, rng, 3))
    tests = [direct(weak.sample(20_000, seed)) for seed in range(3)]
    assert any(term.features == {"z1", "z2", "z3"} for terms in added for term in terms)
    assert [test.verdict for test in tests].count("detected") == 0


def test_fair_data_are_not_accused_and_an_effect_is_found(large):
    hard = [
        STANDARD["M3"],
        STANDARD["M4"],
        FURTHER["rules decide Y"],
        FURTHER["ratio cut-off"],
        FURTHER["many levels"],
    ]
    assert [direct(each.sample(6_000, 0)).verdict for each in hard].count("detected") == 0
    assert direct(STANDARD["M1"].sample(6_000, 0, 0.45)).verdict == "detected"


def test_rows_with_equal_features_do_not_pass_for_a_missed_pattern(large):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=12_000) * (rng.random(12_000) > 0.42)
    s = logistic(np.log1p(x) - 0.5, rng)
    test = direct(
        pd.DataFrame({"S": s, "Y": 1 * (rng.random(len(x)) < expit(np.log1p(x) - 0.5 + 0.3 * s)), "x": x})
    )
    assert test.verdict == "detected"
    assert np.diff(test.effect.interval())[0] < 0.05


def test_memory_grows_by_far_less_than_the_terms_of_a_row(large):
    def peak(rows):
        frame = STANDARD["M1"].sample(rows, 0)
        tracemalloc.start()
        direct(frame)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    # The design alone would take over 400 bytes a row.
    assert (peak(40_000) - peak(10_000)) / 30_000 < 300
