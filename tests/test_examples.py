"""Each example runs as written, and its figures are those of the truth that it planted, or of pandas."""

import re
import runpy
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

FOLDER = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(request, tmp_path, monkeypatch, capsys):
    """The names that the test's example leaves, and what it printed as ``printed``."""
    path = FOLDER / f"{request.node.name.removeprefix('test_')}.py"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(path)])
    return runpy.run_path(str(path), run_name="__main__") | {"printed": capsys.readouterr().out}


def figures(example, before):
    """The number that follows each match of this pattern in what was printed."""
    return [float(found) for found in re.findall(before + r"(-?\d+\.?\d*)", example["printed"])]


def covers(estimate, truth):
    low, high = estimate.interval(0.99)
    return low <= truth <= high


def test_every_example_has_a_test():
    assert [path.name for path in FOLDER.glob("*.py") if f"test_{path.stem}" not in globals()] == []


def test_admissions(example):
    truths = {"cv_score": 0.1967, "explained_gap": 0.0987, "unexplained_gap": 0.0980}
    assert figures(example, "truly ") == approx(list(truths.values()), abs=5e-4)
    assert all(covers(example["found"][name], truth) for name, truth in truths.items())
    assert figures(example, "all of it explained: ") == approx([0.134], abs=0.002)


def test_bias_audit(example):
    applicants, table = example["applicants"], example["tables"]["Race and ethnicity"].summary()
    rates = applicants.groupby("race")["above_median"].mean()
    assert table.loc[rates.index, "impact_ratio"].tolist() == approx((rates / rates["Asian"]).tolist())
    found = [
        sorted(each.summary().query("verdict == 'detected'").index) for each in example["tables"].values()
    ]
    assert found == [[], ["Black"], ["Black & Female", "Black & Male"]]
    assert "0.74 (" in example["printed"]
    assert "0.74 (" in Path("bias_audit.html").read_text(encoding="utf-8")


def test_causes(example):
    assert figures(example, r"men minus women\n") == approx([1198 / 2691 - 557 / 1835], abs=1e-4)
    for bounds in "0 and 1,278 of the 1,278", "285 and 817 of the 1,278", "18 and 215 of the 317":
        assert bounds in " ".join(example["printed"].split())
    assert (example["direct"].lower.value, example["direct"].upper.value) == approx(
        (-557 / 1835, 1278 / 1835)
    )


def test_clustering(example):
    assert figures(example, "Rand index ") == approx([1, 0], abs=0.02)
    plain, ours = figures(example, "with the shade, ")
    assert abs(plain) < 0.02 and ours > 0.9


def test_discovery(example):
    denied = (example["loans"]["decision"] == "refused") & example["targeted"]
    assert f"1. purpose = car and branch = north: {denied.sum()} of 442 denied" in example["printed"]
    assert denied[example["clearest"]]
    assert figures(example, "flags ") == approx([denied.sum()], rel=0.1)
    assert "4 before, 0 on mining again" in example["printed"]


def test_law_school(example):
    assert figures(example, "'K': ") == approx([0.14, 2.7, 0.32], rel=0.15)
    assert figures(example, "'sd': ") == approx([0.37, 4.3, 0.83], rel=0.03)
    assert figures(example, "RMSE ") == approx([0.948, 0.845, 0.875, 0.932], abs=0.03)
    assert figures(example, "White less Black, ") == approx([1, 0.56, 0], abs=0.06)


def test_model_gate(example):
    loans = pd.read_csv("made_up_loans.csv")
    loans["granted"] = example["model"].predict(loans[["income", "debt"]])
    rates, right = (rows.groupby("sex")["granted"].mean() for rows in (loans, loans.query("repaid == 1")))
    checks = example["gate"].checks
    assert [check.value for check in checks] == approx([rates["F"] / rates["M"], right["M"] - right["F"]])
    assert [check.outcome for check in checks] == ["fail", "fail"]
    assert figures(example, "exit with ") == [3]


def test_own_mechanism(example):
    for name, truth, error in (
        ("ceiling", 60, 1.5),
        ("halfway", 4, 0.3),
        ("premium", 3, 0.6),
        ("scale", 2, 0.2),
    ):
        assert figures(example, rf"\n{name} +") == approx([truth], abs=error)
    assert figures(example, r"\nwith a direct edge +")[0] == 0  # Its rank.


def test_pay_gap_report(example):
    means = example["staff"].groupby("sex")["pay"].agg(["mean", "median"])
    assert example["gaps"]["pay"].tolist() == approx((100 * (1 - means.loc["F"] / means.loc["M"])).tolist())
    assert example["categories"]["basic"].tolist() == approx([0, 0, 0.077], abs=0.02)
    assert figures(example, r"\n +mean +") == [4.1]
    assert "the gap is 5% or more in sales." in example["printed"]


def test_power_study(example):
    rates = example["result"].to_frame().set_index(["model", "kind", "size"])["detection_rate"].sort_index()
    absent = [("group counts", "latent"), ("red-lining", "direct")]
    absent += [("telling features", kind) for kind in ("direct", "indirect")]
    for pair in rates.droplevel("size").index.unique():
        assert rates[pair].max() <= 0.065 if pair in absent else rates[pair][5_000] > 0.99
    # Two rates of about a half, 0.1 apart, take 785 people by the normal approximation.
    assert figures(example, r"group counts +indirect +") == approx([785], rel=0.1)
    assert Path("power_study.png").stat().st_size > 10_000


def test_recommendation(example):
    assert figures(example, "Gap in means ") == approx([0.38, 0], abs=0.03)
    plain, neutral = figures(example, "absolute error ")
    assert plain < neutral < 0.6
    assert figures(example, r"absolute error [\d.]+; ") == approx([12, 50], abs=8)


def test_red_lining(example):
    assert re.findall(r"the audit says (\w+)", example["printed"]) == ["negligible", "detected", "detected"]
    assert covers(example["result"].indices["cv_score"], 0.18)
    assert figures(example, "Its cost: ") == [0]
    assert figures(example, "the CV score is ") == approx([0], abs=0.02)


def test_repair(example):
    assert re.findall(r"prejudice: (\w+)", example["printed"]) == ["detected"] * 2 + ["negligible"] * 2
    assert figures(example, "unexplained gap: ") == approx([0.17, 0], abs=0.025)
    assert figures(example, "with the lender on ") == approx([74.4], abs=1)
