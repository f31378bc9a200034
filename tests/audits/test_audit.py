import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from statsmodels.stats.multitest import multipletests

import causalfair as cf
from causalfair.audits import groups
from causalfair.graph.kinds import FAMILIES

GRAPH = cf.FairnessGraph(
    outcome="y", favorable=1, sensitive="s", protected=0, explainable=["e"], unexplainable=["u"]
)


def fair(seed, rows=600):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {name: rng.integers(levels, size=rows) for name, levels in {"s": 2, "e": 4, "u": 3}.items()}
    )
    return frame.assign(y=(rng.random(rows) < expit(frame["e"] - frame["u"])).astype(int))


def test_berkeley(applicants, admissions):
    result = cf.audit(applicants.assign(Year=1973), admissions)
    found = {kind: (test.verdict, test.direction) for kind, test in result.prejudice.items()}
    assert found["indirect"] == ("detected", "against protected")
    assert found["explainable_indirect"] == ("detected", "favours protected")
    assert found["explainable_latent"] == ("not_applicable", None)
    pns = result.causation_if_exogenous.pns
    assert (pns.lower.value, pns.upper.value) == pytest.approx((0.1416, 0.4452), abs=1e-4)
    page = " ".join(str(result).split())
    for words in (
        "Female (protected) with Male",
        "14.2 points (11.3 to 17.0)",
        "Dept is A",
        "unused columns Year",
    ):
        assert words in page


def test_without_edges_causation_assumes_nothing(applicants, admissions):
    result = cf.audit(applicants, admissions.replace(edges=None))
    assert (result.causation.pns.lower.value, result.causation.pns.upper.value) == pytest.approx(
        (0, 0.5471), abs=1e-4
    )
    assert result.decomposition is None
    assert "edges" in result.not_done["decomposition"]


def test_fair_data_are_seldom_accused():
    audits = [cf.audit(fair(seed), GRAPH, draws=100).prejudice for seed in range(300)]
    for family in FAMILIES:
        assert (
            np.mean([any(found[kind].verdict == "detected" for kind in family) for found in audits]) <= 0.05
        )


def test_an_audit_corrects_decisions_and_latent_prejudice_apart():
    found = cf.audit(fair(3), GRAPH).prejudice
    raw = {kind: cf.prejudice_test(fair(3), GRAPH, kind).p_value for kind in cf.KINDS}
    assert {kind: test.p_value for kind, test in found.items()} == raw
    latent, decisions = ["latent", "explainable_latent"], ["indirect", "explainable_indirect", "direct"]
    latent_holm, decisions_holm = (
        multipletests([raw[kind] for kind in kinds], method="holm")[1] for kinds in (latent, decisions)
    )
    assert [found[kind].p_adjusted for kind in latent] == pytest.approx(latent_holm)
    assert all(
        raw[k] <= found[k].p_adjusted < holm for k, holm in zip(decisions, decisions_holm, strict=True)
    )


@settings(max_examples=10)
@given(st.integers(0, 10_000), st.sampled_from([40, 600]))
def test_row_order_label_names_and_counts_change_nothing(seed, rows):
    frame = fair(seed, rows).assign(e=lambda rows: rows["e"].map(dict(enumerate("efgh"))))
    renamed = frame.assign(
        s=frame["s"].map({0: "z", 1: "a"}), e=frame["e"].map(dict(zip("efgh", "qbxa", strict=True)))
    )
    expected, *others = (
        result.to_frame().drop(columns=["note", "method"])
        for result in (
            cf.audit(frame, GRAPH),
            cf.audit(frame.sample(frac=1, random_state=seed), GRAPH),
            cf.audit(frame.value_counts().reset_index(), GRAPH, counts="count"),
            cf.audit(renamed, GRAPH.replace(protected="z")),
        )
    )
    for other in others:
        pd.testing.assert_frame_equal(other, expected, rtol=1e-5)


def test_json_is_strict_and_holds_its_graph(tmp_path):
    result = cf.audit(fair(0, 12), GRAPH, min_cell=1)
    result.to_json(tmp_path / "result.json")
    written = json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)
    assert written["format_version"] == 1
    assert cf.FairnessGraph(**written["graph"]) == GRAPH
    assert written["prejudice"]["direct"]["p_value"] == result.prejudice["direct"].p_value


def test_a_constant_outcome_or_feature_is_no_accusation():
    assert cf.audit(fair(0).assign(y=1), GRAPH).prejudice["indirect"].verdict == "inconclusive"
    found = cf.audit(fair(0, 9_000).assign(e=1, u=1), GRAPH).prejudice
    assert found["direct"].p_value == found["indirect"].p_value
    assert found["latent"].verdict == "negligible"


def test_a_callable_model_settles_direct_prejudice():
    frame = fair(0)
    for columns, verdict in ((["e", "u"], "negligible"), (["e", "u", "s"], "detected")):
        model = LogisticRegression().fit(frame[columns], frame["e"] + 2 * frame["s"] > 2)
        decided = frame.assign(y=model.predict(frame[columns]).astype(int))
        test = cf.audit(decided, GRAPH, model=model).prejudice["direct"]
        both = [model.predict(frame.assign(s=side)[columns]).mean() for side in (0, 1)]
        assert (test.verdict, test.effect.value) == (verdict, pytest.approx(both[1] - both[0]))


def test_one_changed_decision_is_enough_and_a_random_model_is_refused(tmp_path):
    frame = fair(0).assign(amount=np.arange(600))
    frame.to_csv(tmp_path / "decisions.csv")
    test = cf.audit(
        tmp_path / "decisions.csv", GRAPH, model=lambda rows: (rows["amount"] == 7) & (rows["s"] == 1)
    )
    assert "1 of 600 decisions change" in test.prejudice["direct"].reason
    assert "Verdict: detected." in str(test.prejudice["direct"])
    rng = np.random.default_rng(0)
    with pytest.raises(cf.CausalFairError, match="decides differently"):
        cf.audit(frame, GRAPH, model=lambda rows: rng.integers(2, size=len(rows)))


def test_a_model_that_reads_a_proxy_outside_the_graph_clears_direct_prejudice_only():
    frame = fair(0).assign(proxy=lambda rows: rows["s"], y=lambda rows: rows["s"])
    result = cf.audit(
        frame, GRAPH.replace(explainable=[], unexplainable=[]), model=lambda rows: rows["proxy"]
    )
    found = [result.prejudice[kind].verdict for kind in ("direct", "indirect", "explainable_indirect")]
    assert found == ["negligible", "detected", "detected"]
    assert "The model changes no decision when only s is changed." in str(result)
    assert "differ from the recorded" not in str(result)


def test_a_model_that_does_not_match_the_data_is_called_out():
    frame = fair(0)
    reason = cf.audit(frame, GRAPH, model=lambda rows: rows["e"] > 9).prejudice["direct"].reason
    assert f"{frame['y'].sum()} of its decisions differ from the recorded y" in reason
    model = LogisticRegression().fit(frame[["e"]].add_suffix("_scaled"), frame["y"])
    with pytest.raises(cf.CausalFairError, match="fitted on 'e_scaled'"):
        cf.audit(frame, GRAPH, model=model)


@pytest.mark.parametrize(("shift", "side"), [(1, "lower"), (-1, "higher")])
def test_the_page_says_which_way_a_continuous_outcome_differs(shift, side):
    frame = fair(0).assign(y=lambda rows: shift * rows["s"] + np.random.default_rng(0).normal(size=600))
    page = " ".join(str(cf.audit(frame, GRAPH.replace(favorable=None))).split())
    assert re.search(rf"Overall, the protected group \(s = 0\) fares \w+: its mean y is [\d.]+ {side}", page)


def test_counts_too_large_to_add_exactly_are_refused():
    with pytest.raises(cf.CausalFairError, match="people are past the limit"):
        cf.audit(fair(0).assign(n=2**52), GRAPH, counts="n")


def test_discovery_can_be_added(applicants, admissions):
    written = json.loads(cf.audit(applicants, admissions, rules=True, situations=True).to_json())
    assert {"rules", "situations", "proxies", "decomposition"} <= set(written)


def test_the_parts_do_not_depend_on_the_order_in_which_they_are_read():
    graph = GRAPH.replace(
        edges="s -> e -> y; u -> y", explainable=["e", "u"], unexplainable=[], continuous="e"
    )
    forwards, backwards = (cf.audit(fair(0, 300), graph) for _ in range(2))
    assert all([backwards.sensitivity, backwards.causation, backwards.decomposition, backwards.contributions])
    assert forwards.to_json() == backwards.to_json()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: cf.audit_groups(data, GRAPH.replace(sensitive="g", protected=None)), "501 groups"),
        (lambda data: cf.audit_slices(data, GRAPH, "g"), "501 slices"),
        (lambda data: cf.audit_predictions(data, GRAPH, "e", "u", thresholds=range(201)), "201 thresholds"),
        (
            lambda data: cf.audit_groups(
                data, GRAPH.replace(unexplainable=[], sensitive="u", protected=None)
            ),
            "16 rows of the",
        ),
    ],
)
def test_limits(call, message, monkeypatch):
    monkeypatch.setattr(groups, "MAX_PAIRED_ROWS", 15)
    with pytest.raises(cf.CausalFairError, match=f"{message}.* past the limit"):
        call(fair(0, 2_004).assign(g=[f"g{row % 501}" for row in range(2_004)]))
