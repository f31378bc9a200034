"""A gate must not pass because of how its question was put."""

import numpy as np
import pandas as pd
import pytest

import causalfair as cf

GRAPH = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s")


def table(**groups):
    rows = [(s, y, n) for s, (yes, no) in groups.items() for y, n in ((1, yes), (0, no))]
    return pd.DataFrame(rows, columns=["s", "y", "n"])


@pytest.mark.parametrize(
    ("groups", "outcome"),
    [
        ({"A": (3000, 7000), "B": (3000, 2000)}, "inconclusive"),
        ({"A": (5000, 5000), "B": (2200, 2800), "C": (2900, 2100)}, "inconclusive"),
        ({"A": (5000, 5000), "B": (2450, 2550), "C": (2550, 2450)}, "pass"),
    ],
)
def test_the_largest_group_is_no_safe_reference(groups, outcome):
    unnamed, named = (cf.audit_groups(table(**groups), GRAPH, each, counts="n") for each in (None, "A"))
    for condition in "impact_ratio < 0.8", "cv_score > 0.1":
        assert cf.gate(unnamed, condition).outcome == outcome
        assert cf.gate(named, condition).outcome == "pass"
    assert cf.gate(unnamed, "impact_ratio < 0.8").checks[-1].reason == "reference" * (outcome != "pass")


@pytest.mark.parametrize(("blank", "outcome"), [(10, "pass"), (1000, "inconclusive")])
def test_many_people_in_no_slice_are_not_cleared(blank, outcome):
    known, unknown = table(F=(500, 500), M=(500, 500)), table(F=(0, blank), M=(blank, 0))
    data = pd.concat([known.assign(branch="north"), unknown.assign(branch=None)])
    result = cf.audit_slices(data, GRAPH.replace(protected="F"), by="branch", counts="n")
    assert cf.gate(result, "impact_ratio < 0.8").outcome == outcome


def test_a_limit_in_other_units_or_on_the_harmless_side_is_refused():
    rates = cf.audit(table(F=(300, 700), M=(600, 400)), GRAPH.replace(protected="F"), counts="n")
    fees = pd.DataFrame({"s": ["F", "M"] * 50, "y": np.random.default_rng(0).normal([120, 100] * 50, 5)})
    fees = cf.audit(fees, cf.FairnessGraph(outcome="y", sensitive="s", protected="F", lower_is_better=True))
    for result, condition, message in (
        (rates, "cv_score > 5", "write 5%"),
        (rates, "impact_ratio < 80", "write 80%"),
        (fees, "abs(cv_score) > 5%", "is an amount"),
        (fees, "relative_gap > 5%", "Lower is better"),
    ):
        with pytest.raises(cf.CausalFairError, match=message):
            cf.gate(result, condition)
    assert cf.gate(rates, "cv_score > 5%").outcome == "fail"
    assert cf.gate(fees, "relative_gap > 5%", "relative_gap < -5%").outcome == "fail"
    assert cf.gate(fees, "abs(cv_score) > 5").outcome == "fail"


def test_a_threshold_does_not_favour_the_high_end_of_a_risk():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"s": ["F", "M"] * 200, "risk": rng.random(400)})
    data = data.assign(y=(data["risk"] < 0.5) * 1, defaulted=(rng.random(400) < data["risk"]) * 1)
    graph, settings = GRAPH.replace(protected="F"), {"truth": "defaulted", "score": "risk", "threshold": 0.5}
    with pytest.raises(cf.DataError, match="recorded decisions favour low ones"):
        cf.audit_predictions(data, graph, **settings)
    with pytest.raises(cf.DataError, match="favorable_truth= goes with low ones"):
        cf.audit_predictions(data.drop(columns="y"), graph, favorable_truth=0, **settings)
    words = data.assign(defaulted=data["defaulted"].map({1: "charged off", 0: "current"}))
    for undecided in data.drop(columns="y"), words.drop(columns="y"):
        for threshold in 0.5, None:
            with pytest.raises(cf.DataError, match="whether a high 'risk' is good or a risk"):
                cf.audit_predictions(undecided, graph, "defaulted", "risk", threshold=threshold)
    repaid = data.drop(columns="y").assign(repaid=1 - data["defaulted"], merit=1 - data["risk"])
    with pytest.raises(cf.DataError, match="goes with low ones"):
        cf.audit_predictions(repaid, graph, "repaid", "risk")
    assert cf.audit_predictions(repaid, graph, "repaid", "merit").measures["tpr_gap"].protected > 0.5
    settings["threshold"] = -0.5
    turned = cf.audit_predictions(data.assign(risk=-data["risk"]), graph, favorable_truth=0, **settings)
    assert turned.measures["tpr_gap"].protected > 0.5
    assert "recorded decision" not in turned.details()


@pytest.mark.parametrize(("small", "outcome"), [((40, 360), "inconclusive"), ((240, 160), "pass")])
def test_a_pooled_side_does_not_pass_over_a_group_that_fails(small, outcome):
    data = table(a=(3_600, 2_400), b=(2_160, 1_440), c=small)
    found = cf.gate(cf.audit(data, GRAPH.replace(protected=["b", "c"]), counts="n"), "impact_ratio < 0.8")
    assert (found.checks[0].outcome, found.outcome) == ("pass", outcome)
    assert [check.where for check in found.checks[1:]] == ["s = c"] * (outcome == "inconclusive")


def test_every_kind_of_audit_looks_inside_a_pooled_side():
    """b does as well as a and c together, and far worse than c."""
    data = table(a=(2_400, 3_600), b=(1_320, 1_680), c=(560, 240)).assign(site="x")
    truths = pd.concat([data.assign(repaid=1), table(a=(10, 90), b=(10, 90), c=(10, 90)).assign(repaid=0)])
    graph, ratio = GRAPH.replace(protected="b"), "impact_ratio < 0.8"
    for result, condition, where in (
        (cf.audit(data, graph, counts="n"), ratio, "s = c"),
        (cf.audit_slices(data, graph, "site", counts="n"), ratio, "x, s = c"),
        (cf.audit_groups(data, GRAPH, ["a", "c"], counts="n"), ratio, "b, s = c"),
        (cf.audit_predictions(truths, graph, "repaid", counts="n"), "tpr_gap > 0.1", "s = c"),
    ):
        checks = [(check.where, check.outcome) for check in cf.gate(result, condition).checks]
        assert (checks[0][1], checks[1:]) == ("pass", [(where, "inconclusive")])


@pytest.mark.parametrize(("blank", "outcome"), [(100, "pass"), (2_000, "inconclusive")])
def test_many_outcomes_missing_evenly_are_not_cleared(blank, outcome):
    blanks = pd.DataFrame({"s": ["F", "M"], "y": None, "n": blank})
    data = pd.concat([table(F=(1_000, 1_000), M=(1_000, 1_000)), blanks]).assign(site="x")
    graph = GRAPH.replace(protected="F")
    for result in cf.audit(data, graph, counts="n"), cf.audit_slices(data, graph, "site", counts="n"):
        (check,) = cf.gate(result, "impact_ratio < 0.8").checks
        assert (check.outcome, check.reason) == (outcome, "few outcomes" * (outcome != "pass"))


def test_an_adjusted_gap_does_not_pass_a_small_group_that_is_mostly_unmatched():
    shared, apart = table(F=(500, 500), M=(20_000, 20_000)), table(F=(0, 2_000))
    data = pd.concat([shared.assign(job="a"), apart.assign(job="b")])
    result = cf.audit(data, GRAPH.replace(protected="F", explainable="job"), counts="n")
    assert result.indices.overlap > 0.9
    assert cf.gate(result, "unexplained_gap > 0.1").checks[0].reason == "overlap"
