"""Audits of predictions against scikit-learn's metrics, and the gate."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import causalfair as cf
from causalfair.cli import main

GRAPH = cf.FairnessGraph(outcome="granted", favorable=1, sensitive="s", protected="F")


@pytest.fixture(scope="module")
def loans():
    """The score understates women's chances."""
    rng = np.random.default_rng(0)
    female, x = rng.random(2_000) < 0.4, rng.normal(size=2_000)
    score = expit(1.5 * x - 0.8 * female).round(2)
    columns = {"s": np.where(female, "F", "M"), "x": x, "score": score, "granted": 1 * (score >= 0.5)}
    return pd.DataFrame(
        columns | {"repaid": 1 * (rng.random(2_000) < expit(1.5 * x)), "w": rng.uniform(1, 5, 2_000)}
    )


@pytest.fixture(scope="module")
def audited(loans):
    return cf.audit_predictions(loans, GRAPH, truth="repaid", score="score", thresholds=[0.3, 0.5])


def oracle(loans, weights=None):
    def figures(rows):
        truth, decision, options = rows["repaid"], rows["granted"], {"sample_weight": rows.get(weights)}
        rates = recall_score(truth, decision, **options), recall_score(1 - truth, decision, **options)
        return [
            *rates,
            precision_score(truth, decision, **options),
            roc_auc_score(truth, rows["score"], **options),
        ]

    women, men = (np.array(figures(rows)) for _, rows in loans.groupby("s"))
    return dict(zip(["tpr_gap", "fpr_gap", "ppv_gap", "auc_gap"], men - women, strict=True))


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_gaps_are_those_of_scikit_learn(loans, weights):
    result, expected = (
        cf.audit_predictions(cf.Sample(loans, weights), GRAPH, "repaid", "score"),
        oracle(loans, weights),
    )
    assert {name: result.indices[name].value for name in expected} == pytest.approx(expected)
    verdicts = {name: measure.verdict for name, measure in result.measures.items()}
    assert verdicts["tpr_gap"] == verdicts["calibration_gap"] == "detected" != verdicts["auc_gap"]
    assert np.corrcoef(result.indices["tpr_gap"].draws, result.indices["cv_score"].draws)[0, 1] > 0.5


def test_the_sweep_agrees_with_the_audit_at_each_threshold(loans, audited):
    assert audited.sweep.loc[0.5, "tpr_gap_low"] == audited.indices["tpr_gap"].interval()[0]
    cut = cf.audit_predictions(loans, GRAPH, "repaid", "score", threshold=0.3)
    for name in ("tpr_gap", "fpr_gap", "ppv_gap", "impact_ratio"):
        assert audited.sweep.loc[0.3, name] == pytest.approx(cut.indices[name].value)
    assert json.loads(audited.to_json())["sweep"][0]["threshold"] == 0.3


def test_true_positive_rates_of_45_and_75_per_cent_are_30_points_apart():
    data = pd.DataFrame({"s": list("FFFFMMMM"), "repaid": [1, 1, 0, 0] * 2, "granted": [1, 0] * 4})
    result = cf.audit_predictions(
        data.assign(n=[90, 110, 400, 9_400, 150, 50, 400, 9_400]), GRAPH, "repaid", counts="n"
    )
    assert "45.0% of the protected group are favoured, against 75.0%" in " ".join(str(result).split())
    assert "30.0 points" in str(result)


def test_a_truth_or_score_that_runs_the_other_way(loans, audited):
    data = loans.assign(default=1 - loans["repaid"], risk=1 - loans["score"])
    with pytest.raises(cf.DataError, match="favorable_truth="):
        cf.audit_predictions(data, GRAPH, "default")
    result = cf.audit_predictions(data, GRAPH, "default", "risk", favorable_truth=0)
    words = loans.assign(repaid=loans["repaid"].map({1: "repaid", 0: "default"}))
    assert cf.audit_predictions(words, GRAPH, "repaid").to_dict()["favorable_truth"] == ("repaid",)
    for name in ("tpr_gap", "auc_gap"):
        assert result.indices[name].value == pytest.approx(audited.indices[name].value)


def test_a_truth_known_only_for_the_favoured_clears_no_error_rate(loans):
    result = cf.audit_predictions(
        loans.assign(repaid=loans["repaid"].where(loans["granted"] == 1)), GRAPH, "repaid", "score"
    )
    assert {result.measures[name].verdict for name in ("tpr_gap", "fpr_gap", "auc_gap")} == {"inconclusive"}
    assert result.indices["ppv_gap"].value == pytest.approx(oracle(loans)["ppv_gap"])
    assert cf.gate(result, "tpr_gap > 0.1").outcome == "inconclusive"
    assert "depends on the decision" in " ".join(result.details().split())


@pytest.mark.parametrize("outcome", ["granted", "repaid"])
def test_a_model_decides_when_the_data_do_not(loans, outcome, tmp_path):
    model = LogisticRegression().fit(loans[["x"]], loans["repaid"])
    loans[["s", "x", "repaid"]].to_csv(tmp_path / "batch.csv", index=False)
    result = cf.audit_predictions(
        tmp_path / "batch.csv", GRAPH.replace(outcome=outcome), "repaid", model=model
    )
    expected = oracle(loans.assign(granted=model.predict(loans[["x"]]), score=loans["x"]))
    assert {name: result.indices[name].value for name in expected} == pytest.approx(expected)
    assert (result.prejudice["direct"].exact, result.prejudice["direct"].verdict) == (True, "negligible")
    with pytest.raises(cf.CausalFairError, match="input"):
        result.to_json(tmp_path / "batch.csv")


def test_a_plain_audit_takes_a_models_decisions_and_no_model_sees_the_truth(loans, audited):
    def model(rows):
        assert "repaid" not in rows
        return rows["score"] >= 0.5

    data = loans.drop(columns="granted")
    plain = cf.audit(data.drop(columns="repaid"), GRAPH, model=model)
    for result in plain, cf.audit_predictions(data, GRAPH, "repaid", model=model):
        assert result.indices["cv_score"].value == pytest.approx(audited.indices["cv_score"].value)


def test_no_output_tells_the_error_rates_of_three_people(loans):
    women = loans[loans["s"] == "F"]
    few = women[women["granted"] == 1][:3]

    def outputs(repaid):
        data = pd.concat([loans[loans["s"] == "M"], women[women["granted"] == 0], few.assign(repaid=repaid)])
        result = cf.audit_predictions(data, GRAPH, "repaid", "score")
        return result.details(), result.to_json(), result.shown().to_frame().to_csv(), str(result.indices)

    assert outputs([1, 1, 0]) == outputs([1, 0, 1]) and "withheld" in outputs([1, 1, 1])[0]
    assert json.loads(outputs([1, 1, 1])[1])["indices"]["ppv_gap"]["value"] is None


def batch(women, men, people, blank=0):
    counts = [women * people, (1 - women) * people - blank, men * people, (1 - men) * people, blank]
    return pd.DataFrame({"s": list("FFMMF"), "granted": [1, 0, 1, 0, None], "n": np.round(counts)})


@pytest.mark.parametrize(
    ("data", "condition", "code"),
    [
        (batch(0.495, 0.5, 1e6), "impact_ratio < 0.8", 0),
        (batch(0.5, 0.5, 200), "impact_ratio<0.8", 0),
        (batch(0.5, 0.5, 20), "impact_ratio < 0.8", 4),
        (batch(0.3, 0.5, 500), "impact_ratio < 0.8", 3),
        (batch(0.7, 0.5, 500), "cv_score > 5%", 0),
        (batch(0.7, 0.5, 500), "abs(cv_score) >= 5%", 3),
        (batch(0.35, 0.5, 5_000, blank=1_500), "impact_ratio < 0.8", 4),
    ],
)
def test_the_gate_judges_size(data, condition, code, tmp_path, capsys):
    data.to_csv(tmp_path / "in.csv", index=False)
    roles = ["--outcome=granted=1", "--sensitive=s=F", "--counts=n", "--independent"]
    assert main(["audit", str(tmp_path / "in.csv"), *roles, "--fail-if", condition]) == code
    assert condition in capsys.readouterr().out


@pytest.mark.parametrize(
    ("condition", "message"), [("tpr_gap", "not a condition"), ("tpr_gaps > 1", "Did you mean")]
)
def test_a_bad_condition_is_refused(audited, condition, message):
    with pytest.raises(cf.CausalFairError, match=message):
        cf.gate(audited, condition)


def test_every_tool_reaches_the_command_line(loans, audited, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loans.assign(half=loans.index % 2).to_csv("in.csv", index=False)

    def run(*words, code=0, outcome="granted=1"):
        assert main(["audit", "in.csv", f"--outcome={outcome}", "--sensitive=s=F", *words]) == code
        return "".join(capsys.readouterr())

    written = json.loads(
        run("--truth=repaid=1", "--score=score", "--fail-if=tpr_gap > 0.05", "--json", code=3)
    )
    assert written["indices"]["auc_gap"]["value"] == pytest.approx(audited.indices["auc_gap"].value)
    assert written["gate"]["outcome"] == "fail"
    assert "compared with Men" in run(
        "--reference=highest", "--summary=groups.csv", "--label", "s", "M", "Men"
    )
    run("--by=half", "--summary=slices.csv", "--fail-on=indirect", code=3)
    assert [len(pd.read_csv(name)) for name in ("groups.csv", "slices.csv")] == [2, 2]
    assert "To repeat this run" in (
        page := run("--shortfalls=owed.csv", "--full", "--unit=$", outcome="score")
    )
    assert "Net cost" in page
    assert list(pd.read_csv("owed.csv")) == ["row", "actual", "expected", "shortfall", "raise"]
    assert "It needs --truth" in run("--score=score", code=2)
