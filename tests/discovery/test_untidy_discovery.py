import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from benchmarks import untidy_causes as designs


def test_people_with_a_blank_are_neither_flagged_nor_neighbours():
    data = designs.blank_features(np.random.default_rng(0), 0.8, follow="nothing", rows=1500)
    data["x"] = data["x"].astype(object).mask(data["x"].isna() & (data.index % 2 == 0), "Exempt")
    unknown = pd.to_numeric(data["x"], errors="coerce").isna().to_numpy()
    result = cf.situation_test(data, designs.MEDIATED)
    frame = result.to_frame()
    blank = frame[unknown[frame["row"]]]
    assert result.people_flagged > 0
    assert not blank[["flagged", "comparable"]].any(axis=None)
    assert result.people_not_comparable >= len(blank) > 0
    assert not unknown[result.comparables(frame["row"][frame["flagged"]].iloc[0])["row"]].any()
    with pytest.raises(cf.DataError, match="unknown feature"):
        result.comparables(blank["row"].iloc[0])


def test_blank_rows_explain_nothing(counted, declare):
    """Each group is treated alike inside the blank rows, which is no sign that they are alike."""
    tables = {("a",): (10, 90, 90, 810), (None,): (720, 180, 80, 20)}
    graph, data = declare(explainable=["x"]), counted(["x"], tables)
    assert cf.discriminatory_rules(data.fillna("b"), graph, counts="n")[0].explained_by == ("x",)
    assert cf.discriminatory_rules(data, graph, counts="n")[0].explained_by == ()


def test_a_proxy_is_not_blamed_for_blanks_that_follow_the_decision(declare):
    census = pd.DataFrame({"zip": [*"aab"], "s": [*"fmm"], "n": [950, 50, 1000]})
    decisions = pd.DataFrame(
        {"zip": [*"aabb", None], "y": ["no", "yes", "no", "yes", "yes"], "n": [400, 100, 400, 100, 1000]}
    )
    found = cf.indirect_rules(
        decisions, declare(unexplainable=["zip"]), census, counts="n", background_counts="n"
    )
    assert len(found) == 0
    assert found.to_dict()["not_compared"]["rows"] == 1000


def test_a_postcode_explains_its_gap_and_has_no_ranges():
    data = designs.postcodes(np.random.default_rng(0))
    (rule,) = cf.discriminatory_rules(data, designs.MEDIATED)
    assert (rule.conditions, rule.explained_by) == ({}, ("x",))


def test_one_postcode_that_refuses_every_woman_is_found(decide, declare):
    rng = np.random.default_rng(0)
    code, protected = 10_000 + 37 * rng.integers(0, 60, 6000), rng.random(6000) < 0.5
    data = decide({"zip": code}, protected, (rng.random(6000) < 0.8) & ~(protected & (code == 10_740)))
    graph = declare(explainable=["zip"])
    assert cf.discriminatory_rules(data, graph)[0].conditions == {"zip": "10740"}
    assert len(cf.repair_rules(data, graph, "grant").after) == 0


def test_small_integers_are_searched_in_ranges(decide, declare):
    rng = np.random.default_rng(0)
    tenure, protected = rng.integers(0, 20, 1200), rng.random(1200) < 0.5
    data = decide({"tenure": tenure}, protected, rng.random(1200) < 0.8 - 0.4 * (protected & (tenure > 15)))
    assert cf.discriminatory_rules(data, declare(explainable=["tenure"]))[0].conditions == {
        "tenure": "over 15"
    }


def test_a_range_of_dates_reads_as_dates(decide, declare):
    rng = np.random.default_rng(0)
    days, protected = rng.integers(0, 4000, 3000), rng.random(3000) < 0.5
    hired = pd.Timestamp("2010-01-01") + pd.to_timedelta(days, "D")
    data = decide({"hired": hired}, protected, rng.random(3000) < 0.8 - 0.5 * (protected & (days > 3000)))
    word, date = cf.discriminatory_rules(data, declare(explainable=["hired"]))[0].conditions["hired"].split()
    assert (word, date[:5], len(date)) == ("over", "2018-", 10)


def shown_contexts(data, graph, **settings):
    rules = cf.discriminatory_rules(data, graph, counts="n", min_elift=0, min_count=1, **settings)
    assert rules.to_frame(unfiltered=True)["p_value"].notna().all()
    listed = rules.to_dict(unfiltered=True)["rules"]
    assert all(rule["protected"] and rule["significant"] is not None for rule in listed)
    return {rule["context"] for rule in listed if {rule["protected_denied"], rule["p_value"]} != {None}}


@pytest.mark.parametrize(
    ("tables", "shown"),
    [
        ({("a",): (40, 10, 10, 40), ("b",): (1, 0, 5, 5)}, {"everyone"}),
        ({("a",): (40, 10, 10, 40), ("b",): (9, 9, 5, 5), ("c",): (0, 0, 1, 0)}, {"everyone", "x = a"}),
        ({("a",): (40, 10, 10, 40), ("b",): (9, 9, 5, 5)}, {"everyone", "x = a", "x = b"}),
    ],
)
def test_no_rate_of_a_few_people_is_shown_or_left_over(counted, declare, tables, shown):
    data, graph = counted(["x"], tables), declare(unexplainable=["x"])
    assert shown_contexts(data, graph) == shown
    assert shown_contexts(data, graph, min_cell=1) >= {"everyone", "x = a", "x = b"}


def test_two_contexts_that_differ_by_one_person_are_not_both_shown(counted, declare):
    tables = {("a", "p"): (40, 10, 10, 40), ("a", "q"): (1, 0, 0, 0), ("b", "q"): (20, 30, 20, 30)}
    shown = shown_contexts(counted(["x", "z"], tables), declare(unexplainable=["x", "z"]), max_depth=1)
    assert len(shown & {"x = a", "z = p"}) == 1


def test_a_small_rule_is_named_without_its_figures(counted, declare):
    data = counted(["x"], {("a",): (3, 0, 0, 400), ("b",): (5, 500, 50, 50)})
    rules = cf.discriminatory_rules(data, declare(unexplainable=["x"]), counts="n", min_count=3)
    assert "x = a: 3 protected people and 400 others; figures withheld" in str(rules)
    assert "x = a" not in [label.get_text() for axes in rules.plot().axes for label in axes.get_yticklabels()]


def test_people_are_listed_only_on_request_and_without_tiny_neighbourhoods(loans, declare):
    result = cf.situation_test(loans()[0], declare(explainable=["purpose", "region"]))
    assert result.people_flagged > 0
    assert "row " not in str(result)
    assert result.to_dict()["flagged"] is None
    pairs = cf.situation_test(loans(rows=300)[0], declare(explainable=["income"]), k=1)
    small = pairs.to_frame()["protected"] < 5
    assert small.any()
    assert pairs.shown_frame()["protected_denied"][small].isna().all()
