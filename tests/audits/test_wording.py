"""Amounts are shown in their unit, and each qualification of a finding is put in words."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair.prejudice.results import wording

PAY = cf.FairnessGraph(outcome="pay", sensitive="s", protected="F", explainable=["dept"])
HIRED = PAY.replace(outcome="hired", favorable="yes")


def flat(result):
    return " ".join(str(result).split())


@pytest.fixture(scope="module")
def staff():
    rng = np.random.default_rng(0)
    female = rng.random(800) < 0.5
    dept = np.where(rng.random(800) < 0.3 + 0.4 * female, "care", "sales")
    pay = 50_000 + 8_000 * (dept == "sales") - 3_000 * female + rng.normal(0, 4_000, 800)
    hired = np.where(rng.random(800) < 0.6 - 0.25 * female, "yes", "no")
    return pd.DataFrame({"s": np.where(female, "F", "M"), "dept": dept, "pay": pay.round(2), "hired": hired})


@pytest.fixture(scope="module")
def payroll(staff):
    return cf.audit(staff, PAY)


def test_pay_is_shown_as_money_and_as_a_share(staff, payroll):
    women, men = staff.groupby("s")["pay"].mean()
    gap, share = f"{men - women:,.0f}", f"{1 - women / men:.1%}"
    page = flat(payroll)
    assert f"fares worse: its mean pay is {gap} lower (95% interval" in page
    assert f"or {share} of the unprotected mean" in page
    assert f"mean pay is {gap} lower" in str(cf.prejudice_test(staff, PAY, "indirect"))
    assert f"cv_score {gap} (95%" in flat(payroll.indices)
    assert f"relative_gap {share} (95%" in flat(payroll.indices)
    assert "points" not in page
    assert "correlation" not in page


def test_small_amounts_keep_their_digits(payroll):
    assert wording.numbers(payroll.dataset, 0.00412, 0.0011) == ["0.00412", "0.00110"]
    assert wording.numbers(payroll.dataset, 12_345.6, -0.2) == ["12,346", "0"]


def test_a_number_that_can_be_negative_has_no_share(staff):
    test = cf.prejudice_test(staff.assign(pay=staff["pay"] - 52_000), PAY, "indirect")
    assert "mean pay is" in str(test)
    assert "unprotected mean" not in str(test)


def test_money_and_associations_have_their_own_axes(payroll):
    money, association = payroll.plot().axes
    assert money.get_xlabel() == "pay, M minus F"
    assert association.get_xlabel() == "association, from 0 to 1 (Cramér's V)"
    bands = [marks.get_paths()[0].vertices[:, 0].max() for marks in money.collections if marks.get_alpha()]
    assert bands == [payroll.prejudice[kind].margin for kind in ("indirect", "explainable_indirect")]


def test_latent_prejudice_is_no_accusation(payroll):
    assert "Do the features reveal s? yes; no accusation" in flat(payroll)
    assert payroll.details().count("latent") == 2
    assert "latent prejudice" not in payroll.details().lower()


def test_a_conditional_finding_says_what_would_erase_it(payroll):
    test = payroll.prejudice["explainable_indirect"]
    assert f"would have to explain {int(100 * test.robustness)}% of" in str(test)
    assert "unmodelled" not in str(payroll.prejudice["indirect"])


def test_every_result_says_who_was_left_out(staff):
    data = staff.copy()
    data.loc[data.index[data["s"] == "F"][:3], "hired"] = None
    for call in (cf.audit, cf.audit_groups, cf.fairness_indices, cf.proxies):
        assert flat(call(data, HIRED)).count("usable outcome, by s: F 3") == 1
    test = cf.prejudice_test(data, HIRED, "direct")
    assert "by s: F 3; M 0." in str(test)
    assert (
        test.to_dict()["left_out"]
        == json.loads(cf.audit(data, HIRED).to_json())["left_out"]
        == {"F": 3, "M": 0}
    )


def blanked(staff, women, men):
    rows = [*staff.index[staff["s"] == "F"][:women], *staff.index[staff["s"] == "M"][:men]]
    return staff.assign(dept=staff["dept"].mask(staff.index.isin(rows))), staff.loc[rows]


def test_blank_rows_are_counted_with_their_own_gap(staff):
    data, rows = blanked(staff, 20, 30)
    women, men = rows.groupby("s")["pay"].mean()
    for result in cf.prejudice_test(data, PAY, "direct"), cf.fairness_indices(data, PAY):
        assert "50 people (20 protected, 30 unprotected) whose dept is unknown" in str(result)
        assert f"mean pay is {men - women:,.0f} lower, with nothing held fixed" in str(result)


def test_one_blank_row_gives_nobodys_pay(staff):
    result = cf.audit(blanked(staff, 20, 1)[0], PAY)
    written = result.to_dict()
    test = written["prejudice"]["direct"]
    assert result.indices.not_compared.gap is not None
    assert written["not_compared"]["gap"] is test["not_compared"]["gap"] is test["margin"] is None
    assert written["indices"]["unmatched_gap"]["value"] is None
    assert written["not_compared"]["sizes"] == (20, 1)


def test_a_pooled_value_that_drives_a_finding_is_named():
    rows = [("F", "yes", 100), ("F", "no", 100), ("F", "withdrawn", 120), ("M", "yes", 100), ("M", "no", 100)]
    data = pd.DataFrame(rows, columns=["s", "hired", "n"])
    result = cf.audit(data, HIRED.replace(explainable=[]), counts="n")
    assert "no finding without the people with hired = withdrawn" in flat(result).split("The groups")[0]


def test_the_page_is_short_and_has_one_adjusted_gap(applicants, admissions):
    result = cf.audit(applicants, admissions)
    page = str(result)
    assert len(page.splitlines()) <= 45
    assert max(map(len, page.splitlines())) <= 100
    assert "-1.8 points" in page
    assert "3.6" not in page
    assert "rests on a gap that varies" in flat(result)
    assert not {"causation", "decomposition", "contributions"} & vars(result).keys()
    whole = " ".join(result.details().split())
    assert "Unexplained -3.6 points" in whole
    assert "is not quite the adjusted gap of the summary" in whole


def test_with_nothing_held_fixed_nothing_is_called_direct(staff):
    graph = HIRED.replace(explainable=[])
    for text in cf.audit(staff, graph).details(), str(cf.prejudice_test(staff, graph, "direct")):
        assert not re.search(r"\bdirect\b", text, re.IGNORECASE)
        assert "between 0 and" not in text.lower()


def test_a_real_gap_within_the_tolerance_says_so():
    cells = {"s": list("FFMM"), "hired": ["yes", "no"] * 2, "n": [495_000, 505_000, 500_000, 500_000]}
    page = flat(cf.audit(pd.DataFrame(cells), HIRED.replace(explainable=[]), counts="n"))
    assert "real, but within the tolerance of 5.0 points" in page
    assert "detected, within tolerance 0.5 points" in page


def test_no_part_denies_a_finding_that_the_summary_makes(applicants, admissions):
    result = cf.audit(applicants, admissions.replace(protected="Male"))
    assert result.prejudice["indirect"].verdict == "detected"
    assert result.sensitivity.breaking_point.value == 1
    assert "no finding to erase" not in " ".join(result.details().split())


def test_units_labels_and_lower_is_better(staff, tmp_path):
    coded = staff.assign(s=np.where(staff["s"] == "F", 2, 1))
    graph = PAY.replace(protected=2, unit="$", labels={"s": {1: "Men", 2: "Women"}}, lower_is_better=True)
    graph.save(tmp_path / "graph.toml")
    assert cf.FairnessGraph.load(tmp_path / "graph.toml") == graph
    result = cf.audit(coded, graph)
    assert result.prejudice["indirect"].direction == "favours protected"
    assert (
        f"(s = Women) fares better: its mean pay is ${result.indices['cv_score'].value:,.0f} lower"
        in flat(result)
    )
    assert "Men minus Women" in flat(result)
    with pytest.raises(cf.GraphError, match="for an amount"):
        HIRED.replace(lower_is_better=True)


def test_the_causal_parts_are_in_points_and_per_cent():
    edges = "Gender -> Dept -> Admit; Gender -> Admit"
    graph = cf.FairnessGraph(
        outcome="Admit",
        favorable="Admitted",
        sensitive="Gender",
        protected="Female",
        explainable="Dept",
        edges=edges,
    )
    text = " ".join(cf.audit(cf.berkeley(), graph, counts="Freq", draws=200).details().split())
    assert "Direct: -0.1 points (95% interval -" in text
    assert "at most 63.9% (95% interval" in text
