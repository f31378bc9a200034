"""Tests and gaps with continuous columns, against known truths and figures worked by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalfair as cf
from benchmarks.mixed_scenarios import STANDARD, graph_of

ROWS = 3_000
GAP_PARTS = ("explained_gap", "unexplained_gap", "unmatched_gap")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def coin(rng, logit):
    return (rng.random(len(logit)) < expit(logit)).astype(int)


def judge(kind="direct", **columns):
    frame = pd.DataFrame(columns)
    return cf.prejudice_test(frame, graph_of(frame), kind)


def indices(**columns):
    frame = pd.DataFrame(columns)
    return cf.fairness_indices(frame, graph_of(frame))


@pytest.mark.parametrize("noise", [1, 0.1, 0.01])
def test_the_papers_red_lining_example(rng, noise):
    x, first, second = rng.normal(size=(3, ROWS))
    columns = {"x": x, "S": x + noise * first, "Y": x + noise * second}
    indirect = judge("indirect", **columns)
    assert (judge(**columns).verdict, indirect.verdict) == ("negligible", "detected")
    assert indirect.effect.value == pytest.approx(1 / (1 + noise**2), abs=0.03)


def test_the_papers_latent_example_where_the_sum_is_a_collider(rng):
    x1, x2, first, second = rng.normal(size=(4, ROWS))
    sides = {"S": x2 + first, "Y": x1 + second}
    assert judge("indirect", x=x1 + x2, **sides).verdict == "negligible"
    assert judge("latent", x=x1 + x2, **sides).verdict == "detected"
    assert judge(x1=x1, x2=x2, **sides).verdict == "negligible"
    assert judge(x=x1 + x2, **sides).effect.value == pytest.approx(-1 / 3, abs=0.04)


def test_a_difference_in_spread_alone_is_detected(rng):
    x, noise = rng.normal(size=(2, ROWS))
    group = coin(rng, x)
    assert judge(x=x, S=group, Y=x + (1 + 0.4 * group) * noise).verdict == "detected"


def test_a_shift_between_two_of_many_classes_is_detected(rng):
    x = rng.normal(size=ROWS)
    group, grade = coin(rng, x), np.digitize(x + rng.logistic(size=ROWS), [-1, 0, 1, 2])
    test = judge(x=x, S=group, Y=np.where((grade == 2) & (group == 0) & (rng.random(ROWS) < 0.5), 1, grade))
    assert (test.verdict, test.scale) == ("detected", "gap")


def test_latent_prejudice_in_a_pair_of_features_only(rng):
    x1, x2 = rng.normal(size=(2, ROWS))
    assert judge("latent", x1=x1, x2=x2, S=coin(rng, x1 * x2), Y=coin(rng, x1)).verdict == "detected"


def test_latent_prejudice_that_the_explainable_features_account_for(rng):
    x = rng.normal(size=ROWS)
    proxies = {f"u{power}": x**power + rng.normal(size=ROWS) for power in (1, 2, 3, 4)}
    frame = pd.DataFrame({"x": x, **proxies, "S": coin(rng, x**2 - 1), "Y": coin(rng, x)})
    graph = graph_of(frame).replace(explainable=["x"], unexplainable=list(proxies))
    test = cf.prejudice_test(frame, graph, "explainable_latent")
    assert test.verdict == "detected"
    assert test.given_explainable.p_value > 0.05
    frame["u4"] += 0.5 * frame["S"]
    assert cf.prejudice_test(frame, graph, "explainable_latent").given_explainable.verdict == "detected"


def test_a_tiny_group_is_not_cleared(rng):
    x, noise = rng.normal(size=(2, ROWS))
    test = judge(x=x, S=(np.arange(ROWS) >= 6).astype(int), Y=x + noise)
    assert np.ptp(test.effect.interval()) > 1
    assert test.verdict == "inconclusive"


def test_a_rare_outcome_is_not_cleared_by_its_small_gap(rng):
    x = rng.normal(size=ROWS)
    test = judge(x=x, S=coin(rng, x), Y=coin(rng, x - 5))
    assert np.abs(test.effect.interval()).max() < 0.05
    assert test.verdict == "inconclusive"
    assert "ratio" in test.reason


def test_groups_that_a_feature_separates_have_no_answer(rng):
    group = coin(rng, np.zeros(ROWS))
    columns = {"x": group + 0.01 * rng.normal(size=ROWS), "S": group, "Y": coin(rng, group)}
    test, split = judge(**columns), indices(**columns)
    assert (test.verdict, test.p_value, split.overlap) == ("inconclusive", None, 0)
    assert np.isnan(split["unexplained_gap"].value)
    assert split["unmatched_gap"].value == pytest.approx(split["cv_score"].value)


def test_too_few_rows_are_named_as_the_reason(rng):
    test = judge(x=rng.normal(size=10), S=np.arange(10) % 2, Y=np.arange(10) // 5)
    assert (test.verdict, test.p_value) == ("inconclusive", None)
    assert "at least 20 rows" in test.reason


def test_copies_constants_and_extreme_units_do_no_harm(rng):
    x = rng.normal(size=ROWS)
    group = coin(rng, x)
    sides = {"S": group, "Y": coin(rng, x + group)}
    odd = judge(x=x * 1e300, copy=x + 1e9, constant=np.full(ROWS, 1.5), **sides)
    assert odd.effect.value == pytest.approx(judge(x=x, **sides).effect.value, abs=0.01)


def test_row_order_and_counts_do_not_change_the_answer(rng):
    frame = STANDARD["M3"].sample(600, seed=0).assign(n=rng.integers(1, 3, 600))
    expanded = frame.loc[frame.index.repeat(frame["n"])].drop(columns="n").sample(frac=1, random_state=1)
    graph = graph_of(expanded)
    counted = cf.prejudice_test(frame, graph, "direct", counts="n")
    assert counted.to_dict() == cf.prejudice_test(expanded, graph, "direct").to_dict()


def test_the_split_of_a_continuous_outcome_over_strata_is_the_one_by_hand(rng):
    level = rng.integers(6, size=ROWS)
    group = np.where(level == 5, 1, coin(rng, level - 2.0))
    frame = pd.DataFrame({"level": level, "S": group, "Y": level * (1 + group) + rng.normal(size=ROWS)})
    both = frame[level < 5]
    means = both.groupby(["level", "S"])["Y"].mean().unstack()
    shares = pd.crosstab(both["level"], both["S"], normalize="columns").mean(axis=1)
    split = indices(**frame)
    assert split["unexplained_gap"].value == pytest.approx(shares @ (means[1] - means[0]), abs=0.002)
    assert split.overlap == pytest.approx(len(both) / ROWS)
    assert sum(split[part].value for part in GAP_PARTS) == pytest.approx(split["cv_score"].value)


def test_a_pay_gap_splits_into_its_known_parts(rng):
    group = coin(rng, np.zeros(ROWS))
    years = rng.normal(10 + group, 2)
    split = indices(years=years, S=group, Y=1_000 * years + 700 * group + rng.normal(0, 500, ROWS))
    assert split["unexplained_gap"].value == pytest.approx(700, abs=60)
    assert split["explained_gap"].value == pytest.approx(1_000, abs=200)


def test_a_continuous_sensitive_column_has_correlations_for_indices(rng):
    x, first, second = rng.normal(size=(3, ROWS))
    found = indices(x=x, S=x + first, Y=x + second)
    assert found["association"].value == pytest.approx(np.corrcoef(x + first, x + second)[0, 1])
    assert found["conditional_association"].value == pytest.approx(np.corrcoef(first, second)[0, 1], abs=0.01)
