import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests

import causalfair as cf

GRAPH = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender", protected="Female")


def test_each_slice_is_its_own_audit_but_for_the_correction(applicants, admissions):
    applicants.loc[applicants.index[applicants["Dept"] == "C"][::40], "Admit"] = None
    result = cf.audit_slices(applicants, admissions, by="Dept")
    alone = cf.audit(applicants[applicants["Dept"] == "C"], GRAPH)
    assert result["C"].indices.to_dict() == alone.indices.to_dict()
    assert (result["C"].left_out, result["A"].rows_dropped) == (alone.left_out, 0)
    table = result.summary()
    assert table["p_adjusted"].tolist() == pytest.approx(multipletests(table["p_value"], method="holm")[1])
    assert table.index[table["verdict"] == "detected"].tolist() == ["A"]
    assert result["C"].shortfalls().index.equals(alone.shortfalls().index)
    assert len(result.plot().axes[0].get_yticklabels()) == 6


def test_slices_without_both_groups_or_a_name_are_listed_and_never_cleared():
    data = pd.DataFrame({"Gender": ["Female", "Male"] * 4, "Admit": ["Admitted"] * 4 + ["Rejected"] * 4})
    both = data.assign(job="both", n=5_000)
    data = pd.concat(
        [both, both[::2].assign(job="women"), both.assign(job=None, n=1), both.assign(job="few", n=1)]
    )
    result = cf.audit_slices(data, GRAPH, "job", counts="n")
    assert (list(result), list(result.not_done), result.unknown) == (["both", "few"], ["women"], 8)
    assert result.summary().loc["few", ["rate_protected", "gap", "p_value"]].isna().all()
    assert json.loads(result.to_json())["slices"]["few"]["indices"]["cv_score"]["value"] is None
    checks = cf.gate(result, "impact_ratio < 0.8").to_frame().set_index("where")["outcome"]
    assert checks.to_dict() == {"both": "pass", "few": "inconclusive", "women": "inconclusive"}
    with pytest.raises(KeyError, match="one group only"):
        result["women"]


def test_dates_by_month_keep_the_whole_design():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"Gender": rng.choice(["Female", "Male"], 600), "site": rng.integers(30, size=600)})
    data["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(60, size=600), "D")
    data = data.assign(pay=rng.gamma(9, 100, 600), w=rng.uniform(1, 3, 600))
    graph = GRAPH.replace(outcome="pay", favorable=None)
    result = cf.audit_slices(cf.Sample(data, weights="w", clusters="site"), graph, "day", period="month")
    sums = data[data["day"].dt.month == 2].eval("paid = pay * w").groupby("Gender")[["paid", "w"]].sum()
    women, men = sums["paid"] / sums["w"]
    assert list(result) == ["2024-01", "2024-02"]
    assert result.summary().loc["2024-02", "relative_gap"] == pytest.approx(1 - women / men)
    assert result["2024-02"].dataset.design.units.sum() == 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "Gender"}, "other than"),
        ({"by": "Dpt"}, "Did you mean"),
        ({"by": "Freq", "period": "year"}, "dates"),
    ],
)
def test_bad_slices_are_refused(options, message):
    with pytest.raises(cf.CausalFairError, match=message):
        cf.audit_slices(cf.berkeley(), GRAPH, **options)
