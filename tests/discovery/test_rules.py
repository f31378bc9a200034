import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import causalfair as cf

PLANTED = {"purpose": "car", "region": "north"}
COUNTS = ["protected_denied", "protected", "unprotected_denied", "unprotected"]


def enumerated(data, names, min_count, depth):
    found = {}
    people = data.to_dict("records")
    for size in range(depth + 1):
        for chosen in combinations(names, size):
            for context in {frozenset((name, person[name]) for name in chosen) for person in people}:
                inside = [p["s"] + p["y"] for p in people if all(p[name] == value for name, value in context)]
                a, b, c, d = map(inside.count, ("fno", "fyes", "mno", "myes"))
                if a + b >= min_count:
                    found[context] = [a, a + b, c, c + d]
    return found


@given(st.integers(0, 10_000), st.integers(1, 4), st.integers(1, 6), st.integers(0, 4))
def test_mining_equals_enumeration(seed, features, min_count, depth):
    rng = np.random.default_rng(seed)
    names = list("abcd"[:features])
    data = pd.DataFrame({name: rng.choice([*"pqrstu"[: rng.integers(1, 6)], None], 60) for name in names})
    data = data.assign(s=rng.choice(["f", "m"], 60), y=rng.choice(["yes", "no"], 60))
    graph = cf.FairnessGraph(outcome="y", favorable="yes", sensitive="s", protected="f", unexplainable=names)
    rules = cf.discriminatory_rules(data, graph, min_elift=0, min_count=min_count, max_depth=depth)
    frame = rules.to_frame(unfiltered=True)
    mined = dict(
        zip(map(frozenset, map(dict.items, frame["conditions"])), frame[COUNTS].values.tolist(), strict=True)
    )
    found = enumerated(data.fillna("blank"), names, min_count, depth)
    assert mined == {items: table for items, table in found.items() if "blank" not in dict(items).values()}
    assert len(frame) == len(mined) == rules.contexts_searched


def test_women_with_no_known_savings_in_german_credit(counted, declare):
    data = counted(["savings"], {("unknown",): (13, 36, 19, 115), ("known",): (96, 165, 172, 384)})
    frame = cf.discriminatory_rules(data, declare(unexplainable=["savings"]), counts="n").to_frame(
        unfiltered=True
    )
    rule = frame.set_index("context").loc["savings = unknown"]
    assert rule[["protected_denied", "protected", "denied", "people"]].tolist() == [13, 49, 32, 183]
    assert rule[["elift", "slift"]].tolist() == pytest.approx([1.517, 1.871], abs=5e-4)
    assert not rule["significant"]


@pytest.mark.parametrize("seed", range(8))
def test_a_planted_context_ranks_first(loans, seed):
    first = cf.discriminatory_rules(*loans(seed))[0]
    assert (first.conditions, first.explained_by) == (PLANTED, ())
    assert first.elift.interval()[0] > 1.2


def test_fair_decisions_seldom_give_a_rule(loans):
    results = [cf.discriminatory_rules(*loans(seed, 1000, harm=0), min_elift=1) for seed in range(100)]
    assert sum(len(rules) > 0 for rules in results) <= 5
    uncorrected = [(rules.to_frame(unfiltered=True)["p_value"] < 0.05).any() for rules in results[:10]]
    assert sum(uncorrected) >= 5


def test_rules_inside_a_reported_one_are_only_in_the_unfiltered_list(loans):
    rules = cf.discriminatory_rules(*loans())
    frame = rules.to_frame(unfiltered=True)
    inside = frame[[PLANTED.items() < conditions.items() for conditions in frame["conditions"]]]
    inside = inside[inside["significant"]]
    assert len(inside) >= 4
    assert set(inside["covered_by"]) <= set(rules.to_frame()["context"])
    assert not set(inside["context"]) & set(rules.to_frame()["context"])


def test_a_far_worse_context_inside_a_rule_is_kept(counted, declare):
    tables = {(job,): (400, 600, 200, 800) for job in "abc"} | {("d",): (95, 5, 20, 80)}
    rules = cf.discriminatory_rules(counted(["job"], tables), declare(unexplainable=["job"]), counts="n")
    assert [rule.conditions for rule in rules] == [{"job": "d"}, {}]


def test_a_context_is_not_lost_where_nobody_else_is_denied(counted, declare):
    data = counted(["job"], {("a",): (0, 400, 0, 600), ("b",): (60, 40, 0, 150)})
    assert cf.discriminatory_rules(data, declare(unexplainable=["job"]), counts="n")[0].conditions == {
        "job": "b"
    }


def test_a_gap_that_varies_only_with_the_base_rate_is_one_rule(counted, declare):
    """Half of the protected people who would be granted are denied, in either job."""
    data = counted(["job"], {("easy",): (550, 450, 200, 1800), ("hard",): (800, 200, 1200, 800)})
    rules = cf.discriminatory_rules(data, declare(unexplainable=["job"]), counts="n")
    assert [rule.conditions for rule in rules] == [{}]


def test_an_explainable_feature_accounts_for_a_rule(counted, declare):
    data = counted(["dept"], {("hard",): (640, 160, 160, 40), ("easy",): (40, 160, 160, 640)})
    for role, explained_by in ("explainable", ("dept",)), ("unexplainable", ()):
        (rule,) = cf.discriminatory_rules(data, declare(**{role: ["dept"]}), counts="n")
        assert (rule.conditions, rule.explained_by) == ({}, explained_by)


def test_an_explainable_number_accounts_for_a_rule(decide, declare):
    score, *noise = np.random.default_rng(0).normal(size=(3, 4000))
    data = decide({"score": score}, score + noise[0] < 0, score + noise[1] > 0)
    (rule,) = cf.discriminatory_rules(data, declare(explainable=["score"]))
    assert rule.explained_by == ("score",)


def test_a_gap_that_remains_is_not_called_explained(counted, declare):
    data = counted(["dept"], {("hard",): (720, 80, 150, 50), ("easy",): (70, 130, 160, 640)})
    frame = cf.discriminatory_rules(data, declare(explainable=["dept"]), counts="n").to_frame()
    assert len(frame) > 0
    assert not frame["explained"].any()


def test_a_range_holds_the_people_that_its_words_say(loans):
    data, graph = loans()
    frame = cf.discriminatory_rules(data, graph, min_elift=0, max_depth=1).to_frame(unfiltered=True)
    ranges = frame[frame["context"].str.startswith("income")]
    assert len(ranges) == 4
    for text, people in zip(ranges["context"], ranges["people"], strict=True):
        words = text.split()
        low, high = (float(words[words.index(w) + 1]) if w in words else None for w in ("over", "to"))
        assert data["income"].between(low or -np.inf, high or np.inf, inclusive="right").sum() == people


def test_row_order_and_counts_change_nothing(loans):
    data, graph = loans()
    expected = cf.discriminatory_rules(data, graph).to_frame(unfiltered=True)
    grouped = data.sample(frac=1, random_state=0).value_counts().rename("n").reset_index()
    frame = cf.discriminatory_rules(grouped, graph, counts="n").to_frame(unfiltered=True)
    pd.testing.assert_frame_equal(frame, expected)


def test_finding_nothing_is_not_an_all_clear(loans):
    rules = cf.discriminatory_rules(*loans(harm=0))
    assert "does not show that the decisions are fair" in str(rules)
    assert list(rules.to_frame()) == list(cf.discriminatory_rules(*loans()).to_frame())
    assert json.loads(json.dumps(rules.to_dict(unfiltered=True), allow_nan=False))["rows_used"] == 4000


def test_an_exploding_search_is_refused_and_the_default_goes_less_deep(decide, declare):
    rng = np.random.default_rng(0)
    features = {f"x{column}": rng.integers(8, size=1000) for column in range(60)}
    data, graph = decide(features, *rng.random((2, 1000)) < 0.5), declare(unexplainable=list(features))
    with pytest.raises(cf.LimitError, match="Raise min_count"):
        cf.discriminatory_rules(data, graph, min_count=1, max_depth=5)
    with pytest.raises(cf.LimitError, match="features in one context"):
        cf.discriminatory_rules(data, graph, max_depth=9)
    assert cf.discriminatory_rules(data, graph, min_count=1).depth == 2


@pytest.mark.parametrize(
    "setting",
    [
        {"min_elift": np.nan},
        {"min_count": 0.05},
        {"min_count": 10**6},
        {"max_depth": -1},
        {"significance": 5},
    ],
)
def test_a_bad_setting_is_named(loans, setting):
    with pytest.raises(cf.CausalFairError, match=next(iter(setting))):
        cf.discriminatory_rules(*loans(rows=200), **setting)


def test_a_table_has_the_intervals_that_the_indices_give_it(counted, declare):
    data, graph = counted(["job"], {("a",): (19, 1, 12, 8)}), declare(explainable=["job"])
    indices, rules = (
        cf.fairness_indices(data, graph, counts="n"),
        cf.discriminatory_rules(data, graph, counts="n"),
    )
    for name in "difference", "elift", "slift", "odds_ratio", "impact_ratio":
        expected = pytest.approx(indices[name.replace("difference", "cv_score")].interval())
        assert rules[0].measures[name].interval() == expected
        assert tuple(rules.to_frame().loc[0, [f"{name}_low", f"{name}_high"]]) == expected
    # A person is not their own neighbour, so one more refusal gives the same table.
    people = cf.situation_test(data.assign(n=[20, 1, 12, 8]), graph, counts="n").to_frame()
    ends = people.loc[0, ["difference_low", "difference_high"]]
    assert tuple(ends) == pytest.approx(indices["cv_score"].interval())
