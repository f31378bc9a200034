import json

import numpy as np
import pandas as pd
import pytest

import causalfair as cf

GRAPH = cf.FairnessGraph(outcome="y", favorable=True, sensitive="race")
SIZES = {"a": 1_800, "b": 1_200, "c": 300, "d": 190, "e": 16, "f": 9}


def people(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"race": np.repeat(list(SIZES), list(SIZES.values()))})
    return frame.assign(sex=rng.choice(["F", "M"], len(frame)), y=rng.random(len(frame)) < 0.55)


def detected(results):
    return [group for group, result in results.items() if result.prejudice["indirect"].verdict == "detected"]


def test_error_is_controlled_over_the_groups():
    assert (
        np.mean([bool(detected(cf.audit_groups(people(seed), GRAPH, draws=100))) for seed in range(120)])
        <= 0.07
    )


def test_each_group_equals_its_own_audit_but_for_the_correction():
    results = cf.audit_groups(people(0), GRAPH, reference="b")
    alone = cf.audit(people(0), GRAPH.replace(protected="c", unprotected="b"))
    assert list(results) == list("acdef")
    assert results["c"].indices.to_dict() == alone.indices.to_dict()
    assert results["c"].prejudice["indirect"].p_value == alone.prejudice["indirect"].p_value
    assert results["c"].prejudice["indirect"].p_adjusted > alone.prejudice["indirect"].p_adjusted
    assert set(results.to_frame()["group"]) == set(json.loads(results.to_json())["groups"]) == set(results)


def test_a_wronged_intersection_is_found():
    frame = people(1)
    frame.loc[(frame["race"] == "c") & (frame["sex"] == "F") & (frame.index % 2 == 0), "y"] = False
    results = cf.audit_groups(frame, GRAPH.replace(sensitive=["race", "sex"]), reference=("a", "M"))
    assert detected(results) == ["c & F"]
    assert results["c", "F"] is results["c & F"]
    assert "c &amp; F" in results.to_html()


def test_an_unknown_reference_is_named():
    with pytest.raises(cf.DataError, match="reference value 'z' does not occur in column 'race'"):
        cf.audit_groups(people(0), GRAPH, reference="z")


def counted(**groups):
    rows = [(name, y, n) for name, (k, total) in groups.items() for y, n in ((True, k), (False, total - k))]
    return pd.DataFrame(rows, columns=["race", "y", "n"])


def test_the_summary_by_hand():
    data = counted(a=(480, 1_000), b=(60, 100), c=(94, 200), d=(2, 2), e=(9, 10), Unknown=(5, 30))
    result = cf.audit_groups(data, GRAPH, "highest", counts="n", min_share=0.02)
    table = result.summary()
    assert table.index.tolist() == ["b", "a", "c", "d", "e", "(unknown)"]
    assert table["people"].tolist() == [100, 1_000, 200, 2, 10, 30]
    assert table.loc[["a", "c", "e"], "impact_ratio"].tolist() == pytest.approx([0.8, 0.47 / 0.6, 1.5])
    assert table.loc[["a", "c"], "below_four_fifths"].tolist() == [False, True]
    assert table.loc["c", "shortfall"] == pytest.approx(26)
    assert table.loc["d", ["rate", "impact_ratio", "shortfall"]].isna().all()
    named = cf.audit_groups(data, GRAPH, "b", counts="n").summary()
    assert table.loc["c", "impact_ratio_high"] > named.loc["c", "impact_ratio_high"]
    assert json.loads(result.to_json())["summary"][-1]["people"] == 30


@pytest.mark.slow
def test_choosing_the_highest_accuses_nobody_and_its_intervals_cover():
    rng, found, covered = np.random.default_rng(0), [], []
    for _ in range(200):
        data = counted(**{name: (rng.binomial(300, 0.5), 300) for name in "abcdef"})
        table = cf.audit_groups(data, GRAPH, "highest", counts="n", draws=400).summary().iloc[1:]
        found.append((table["verdict"] == "detected").any())
        covered += list(table["impact_ratio_high"] == 1)
    assert np.mean(found) <= 0.075
    assert np.mean(covered) >= 0.94


def test_the_summary_of_an_amount_is_weighted_and_lower_can_be_better():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"race": list("abc") * 50, "w": rng.integers(1, 4, 150)})
    data["y"] = rng.gamma(20, data["race"].map({"a": 2, "b": 1, "c": 3}))
    graph = GRAPH.replace(favorable=None, lower_is_better=True)
    table = cf.audit_groups(cf.Sample(data, weights="w"), graph, "highest").summary()
    expected = data.loc[data.index.repeat(data["w"])].groupby("race")["y"].agg(["mean", "median"])
    assert table.index[0] == "b"
    np.testing.assert_allclose(table.loc[expected.index, ["mean", "median"]], expected)
    assert (
        table.loc["a", "impact_ratio_low"]
        < table.loc["a", "impact_ratio"]
        < table.loc["a", "impact_ratio_high"]
    )
