import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import causalfair as cf
from causalfair.discovery import repair_rules

METHODS = ["label", "sensitive", "grant", "generalization"]


@pytest.mark.parametrize(
    ("method", "column", "old", "new"),
    [("label", "y", "yes", "no"), ("sensitive", "s", "m", "f"), ("grant", "y", "no", "yes")],
)
def test_the_rules_are_gone_and_the_changes_are_listed(loans, method, column, old, new):
    data, graph = loans()
    data = data.assign(note="kept").set_axis(data.index[::-1])
    original = data.copy()
    repair = repair_rules(data, graph, method)
    pd.testing.assert_frame_equal(data, original)
    assert len(repair.before) > 0
    assert len(repair.after) == len(cf.discriminatory_rules(repair.data, graph)) == 0

    rows = repair.changes["row"].to_numpy()
    assert repair.changes[["column", "old", "new"]].drop_duplicates().values.tolist() == [[column, old, new]]
    assert (original[column].iloc[rows] == old).all()
    original.iloc[rows, original.columns.get_loc(column)] = new
    pd.testing.assert_frame_equal(repair.data, original)


@pytest.mark.parametrize(
    ("method", "move"), [("label", [0, 0, 1, -1]), ("sensitive", [0, 1, 0, -1]), ("grant", [-1, 1, 0, 0])]
)
def test_no_fewer_changes_would_do(counted, declare, method, move):
    cells = np.array([70, 30, 60, 240])
    a, b, c, d = (cells + np.arange(200)[:, None] * move).T
    fewest = np.argmax(5 * a * (a + b + c + d) < 6 * (a + b) * (a + c))
    repair = repair_rules(counted([], {(): cells}), declare(), method, counts="n")
    assert repair.people_changed == fewest
    totals = repair.data.groupby(["s", "y"])["n"].sum().tolist()
    assert totals == (cells + fewest * np.array(move)).tolist()


@given(st.integers(0, 10_000), st.sampled_from(METHODS))
def test_an_unfiltered_repair_leaves_no_context_at_the_threshold(seed, method):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.choice(list("pqr"), 150) for name in "abc"})
    data = data.assign(
        s=rng.choice(["f", "m"], 150), y=rng.choice(["yes", "no"], 150), n=rng.integers(4, size=150)
    )
    graph = cf.FairnessGraph(
        outcome="y",
        favorable="yes",
        sensitive="s",
        protected="f",
        explainable=["a"],
        unexplainable=["b", "c"],
    )
    repair = repair_rules(data, graph, method, unfiltered=True, min_count=5, counts="n")
    assert repair.after.to_frame(unfiltered=True).empty
    assert repair.data["n"].sum() == data["n"].sum()


def test_generalisation_grants_those_who_lack_the_ground(counted, declare):
    data = counted(["debt"], {("high",): (400, 400, 300, 300), ("low",): (150, 10, 300, 500)})
    repair = repair_rules(
        data, declare(explainable=["debt"]), "generalization", counts="n", max_depth=0, min_elift=1.1
    )
    changed = data.iloc[repair.changes["row"]]
    assert changed[["debt", "s", "y"]].values.tolist() == [["low", "f", "no"]]
    assert (repair.changes["method"].tolist(), len(repair.before), len(repair.after)) == (
        ["generalization"],
        1,
        0,
    )


def test_generalisation_without_a_ground_changes_labels(counted, declare):
    repair = repair_rules(counted([], {(): (70, 30, 60, 240)}), declare(), "generalization", counts="n")
    assert repair.changes["method"].tolist() == ["label"]


def test_fair_data_come_back_as_they_were(loans):
    data, graph = loans(harm=0)
    repair = repair_rules(data, graph)
    pd.testing.assert_frame_equal(repair.data, data)
    assert repair.to_dict(people=True)["changes"] == []
    assert repair.to_dict()["changes"] is None


def test_the_same_records_change_in_any_row_order(loans):
    data, graph = loans()
    repaired = [repair_rules(rows, graph).data.value_counts().sort_index() for rows in (data, data[::-1])]
    pd.testing.assert_series_equal(*repaired)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"method": "labels"}, "Did you mean 'label'"),
        ({"min_elift": 1}, "above 1"),
        ({"strength": 0}, "strength"),
    ],
)
def test_a_bad_setting_is_named(loans, setting, message):
    with pytest.raises(cf.CausalFairError, match=message):
        repair_rules(*loans(rows=200), **setting)
