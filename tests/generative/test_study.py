import io
import json
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import causalfair as cf
from causalfair.cli import main
from causalfair.generative import GenerativeModel, LinearGaussian, Logistic
from causalfair.generative.studies import records_needed, workers
from causalfair.generative.studies.experiment import Experiment
from causalfair.prejudice.evidence import Options
from tests.generative.oracles import random_tables

THREE = ["direct", "indirect", "latent"]


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([12, 150, 20_000]), st.booleans())
def test_a_batch_of_tables_gets_the_answers_of_the_audits_own_tests(seed, size, by_level):
    model, _ = random_tables(seed, zeros=seed % 2)
    if by_level and len(model.levels["S"]) > 2:
        model = GenerativeModel(model.graph.replace(protected=None), model.network)
    experiment, rng = Experiment(model, cf.KINDS, (), Options(), False), np.random.default_rng(seed)
    if experiment.tables is None:  # The model never gives one of the values that its graph names.
        with pytest.raises(cf.DataError):
            cf.prejudice_test(model.sample(10_000), model.graph, "indirect")
        return
    counts = rng.multinomial(size, experiment.tables.chances, 2)
    for table, findings in zip(counts, experiment.tables.findings_in(counts, rng), strict=True):
        data = experiment.tables.labels.assign(n=table)
        for kind in experiment.kinds:
            found = findings[experiment.place(kind)]
            try:
                test = cf.prejudice_test(data, model.graph, kind, counts="n")
            except (cf.DataError, cf.GraphError):
                test = None
            if test is None or test.p_value is None:
                assert np.isnan(found["p_value"])
                continue
            assert found["p_value"] == pytest.approx(test.p_value, rel=1e-4, abs=1e-12)
            figures = [test.effect.value, *test.effect.interval()]
            assert found[["value", "low", "high"]].item() == pytest.approx(figures, abs=0.02, nan_ok=True)
            assert test.verdict == "detected" or found["shown_small"] == (test.verdict == "negligible")


def test_a_study_does_not_clear_a_tiny_group_among_many():
    graph = cf.FairnessGraph("S; Y", outcome="Y", favorable="yes", sensitive="S")
    model = GenerativeModel(graph, {"S": {"a": 0.5, "b": 0.498, "c": 0.002}, "Y": {"yes": 0.5, "no": 0.5}})
    assert cf.study(model, 5_000, 30, ["indirect"]).to_frame()["negligible_rate"].item() == 0


def test_false_alarms_bias_and_coverage_are_as_they_should_be():
    frame = cf.study(cf.scenarios.red_lining(), 2_000, 10_000, THREE).to_frame().set_index("kind")
    assert frame["present"].tolist() == [False, True, True]
    direct, indirect = frame.loc["direct"], frame.loc["indirect"]
    assert 0.03 < direct["false_alarm_rate"] == direct["detection_rate"] < 0.055
    assert direct["false_alarm_rate_error"] == pytest.approx(0.002, abs=0.0003)
    assert np.isnan(indirect["false_alarm_rate"])
    assert (indirect["truth"], indirect["detection_rate"]) == pytest.approx((0.18, 1))
    assert abs(indirect["bias"]) < 4 * indirect["bias_error"]
    assert indirect["bias_error"] == pytest.approx(np.sqrt(0.245 / 600 + 0.245 / 1400) / 100, rel=0.05)
    assert indirect["coverage"] == pytest.approx(0.95, abs=0.01)


def test_deciding_as_an_audit_holds_the_level_over_all_tests():
    fair = cf.scenarios.latent_prejudice(latent=0)
    alone, together = (cf.study(fair, 500, 4_000, THREE, as_audit=flag).tests for flag in (False, True))
    on_decisions = together["kind"] != "latent"
    assert together["false_alarm_rate"].max() < 0.055
    assert (together["false_alarm_rate"] < 0.75 * alone["false_alarm_rate"])[on_decisions].all()


def test_rows_and_tables_agree():
    model = cf.scenarios.admissions(direct=0)
    graph = model.graph.replace(edges=[*model.graph.edges, ("Noise", "Admit")], hidden="Noise")
    rates = model.network.table("Admit").mean(axis=-2)[:, 1]
    logits = dict(zip(model.levels["Program"], np.log(rates / (1 - rates)), strict=True))
    outcome = Logistic({"Program": logits, "Score": {}, "Noise": 0}, levels=model.levels["Admit"])
    by_rows = GenerativeModel(graph, {**model.network, "Noise": LinearGaussian(), "Admit": outcome})
    assert Experiment(by_rows, ["indirect"], (), Options(), False).tables is None
    rows, tables = (cf.study(one, 300, 200, "indirect").tests.iloc[0] for one in (by_rows, model))
    assert rows["truth"] == pytest.approx(tables["truth"])
    assert rows["detection_rate"] == pytest.approx(tables["detection_rate"], abs=0.15)


def test_a_linear_model_is_studied_on_its_own_scale():
    frame = cf.study("red_lining_linear", 300, 10, ["direct", "indirect"]).to_frame()
    assert frame["truth"].tolist() == pytest.approx([0, 0.5])
    assert frame["detection_rate"].tolist() == pytest.approx([0, 1], abs=0.2)
    assert (frame["bias"].abs() < 0.07).all()


def test_amounts_are_studied_in_their_own_unit():
    graph = cf.FairnessGraph("S -> E -> Y; S -> Y", sensitive="S", protected=0, outcome="Y", explainable="E")
    pay = LinearGaussian({"S": 200, "E": 500}, intercept=3_000, sd=400)
    model = GenerativeModel(graph, {"S": Logistic(), "E": LinearGaussian({"S": 0.5}), "Y": pay})
    result = cf.study(model, 400, 20, "direct", indices=["cv_score", "unexplained_gap", "relative_gap"])
    assert result.tests["scale"].item() == "gap"
    rows = pd.concat([result.tests, result.indices])
    assert rows["truth"].tolist() == pytest.approx([200, 450, 200, 450 / 3_450], rel=0.005)
    assert ((rows["bias"].abs() < 4 * rows["bias_error"]) & (rows["coverage"] >= 0.8)).all()


def test_data_sets_that_an_audit_refuses_are_inconclusive():
    row = cf.study("admissions", 2, 100, "indirect").tests.iloc[0]
    assert 0.5 < row["untested_rate"] < row["inconclusive_rate"] == 1
    assert 0 < row["estimated"] < 50


def test_indices_get_their_bias_and_coverage():
    result = cf.study("admissions", 500, 30, "indirect", indices=["cv_score"])
    index, test = result.indices.iloc[0], result.tests.iloc[0]
    assert index["truth"] == pytest.approx(0.22)
    assert index["bias"] == pytest.approx(test["bias"])  # Without strata, the test's effect is the CV score.
    assert index["coverage"] > 0.8


def test_dials_are_crossed_and_plotted():
    dials = {"direct": [0, 0.1], "neighborhood": [0, 0.3]}
    result = cf.study({"$lender$": cf.scenarios.red_lining}, [100, 400], 50, THREE, dials=dials)
    indirect = result.to_frame().query("kind == 'indirect'")
    assert len(indirect) == 8
    assert indirect["truth"].to_numpy() == pytest.approx(indirect["direct"] + 0.6 * indirect["neighborhood"])
    figure = result.plot()
    figure.savefig(io.BytesIO())
    assert len(figure.axes) == 4
    with pytest.raises(cf.CausalFairError, match="'coverage'"):
        result.plot("power")


def test_results_do_not_depend_on_the_workers(monkeypatch):
    from distributed import Client

    # Dask would ask for the route to a public host, to learn this machine's address.
    monkeypatch.setattr("distributed.utils._get_ip", lambda *args, **kwargs: "127.0.0.1")

    def run(**more):
        return cf.study(["admissions", "red_lining"], 300, 6_000, "direct", **more).to_frame()

    alone = run()
    assert not alone.equals(run(seed=1))
    with joblib.parallel_config(backend="threading"):
        pd.testing.assert_frame_equal(run(workers=3), alone, check_exact=True)
    local = {
        "processes": False,
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with Client(n_workers=2, threads_per_worker=1, **local) as client, joblib.parallel_config(backend="dask"):
        pd.testing.assert_frame_equal(run(), alone, check_exact=True)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0


def test_a_long_study_moves_to_all_cores_with_the_same_result(monkeypatch):
    def run(**more):
        return cf.study("admissions", 300, 10_000, "indirect", **more).to_frame()

    def on_threads(jobs, **options):
        asked.append(jobs)
        return joblib.Parallel(jobs, backend="threading", **options)

    asked = []
    monkeypatch.setattr(workers, "Parallel", on_threads)
    monkeypatch.setattr(workers, "cores", lambda: 3)
    alone = run()
    assert asked == []
    monkeypatch.setattr(workers, "_SECONDS_FOR_PROCESSES", 0)
    pd.testing.assert_frame_equal(run(), alone, check_exact=True)
    cf.study("admissions", 50, 40, (), tests={"mine": lambda data, graph: 0.5})
    assert asked == [3]


def test_memory_does_not_grow_with_the_replicates():
    def peak(replicates):
        tracemalloc.start()
        cf.study("admissions", 200, replicates, "indirect")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(50_000) < 1.3 * peak(5_000)


@pytest.mark.parametrize("gap", [0.1, 0.001])
def test_the_records_needed_are_those_of_the_textbook_formula(gap):
    needed = records_needed(cf.scenarios.hidden_fair_label(direct=gap), "indirect", replicates=10_000)
    expected = ((stats.norm.ppf(0.975) + stats.norm.ppf(0.8) * np.sqrt(1 - gap**2)) / gap) ** 2
    assert needed.low < needed.records < needed.high
    assert needed.records == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize(("direct", "note"), [(0, "does not have it"), (1e-5, "more than 1,000,000,000")])
def test_no_size_is_promised_where_none_will_do(direct, note):
    needed = records_needed(cf.scenarios.admissions(direct=direct), "direct")
    assert needed.records is None
    assert note in str(needed)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": "admission"}, "Did you mean 'admissions'"),
        ({"models": pd.DataFrame({"a": [1]})}, "Expected a GenerativeModel"),
        ({"models": []}, "models is empty"),
        ({"sizes": [200, 0.5]}, "whole number"),
        ({"sizes": 10**12}, "past the limit"),
        ({"replicates": 0}, "replicates must be"),
        ({"kinds": "dirct"}, "not a kind"),
        ({"indices": "gap"}, "not an index"),
        ({"dials": {"drect": [0]}}, "It has 'direct'"),
        ({"dials": {"direct": ["much"]}}, "is a number"),
        ({"models": cf.scenarios.admissions(), "dials": {"direct": [0]}}, "already built"),
        ({"power": 80}, "power lies between"),
        ({"workers": 0}, "workers"),
    ],
)
def test_a_bad_study_is_refused(arguments, message):
    with pytest.raises(cf.CausalFairError, match=message):
        cf.study(**{"models": "admissions"} | arguments)


def test_the_commands_simulate_refit_and_study(tmp_path, capsys):
    records, graph, plot = (str(tmp_path / name) for name in ("loans.csv", "loans.toml", "study.png"))
    assert main(["simulate", "red-lining", "-n", "20000", "--csv", records, "--save-graph", graph]) == 0
    assert cf.prejudice_test(records, cf.FairnessGraph.load(graph), "indirect").verdict == "detected"

    assert main(["simulate", records, "--graph", graph, "--fairize", "indirect", "-n", "20000"]) == 0
    fair = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert cf.prejudice_test(fair, cf.FairnessGraph.load(graph), "indirect").verdict == "negligible"

    words = (
        "study admissions --dial direct=0,0.2 --sizes 500 --kinds direct --replicates 200 --power 0.8 --json"
    )
    assert main([*words.split(), "--plot", plot]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert [row["present"] for row in printed["tests"]] == [False, True]
    assert [row["records"] is None for row in printed["records_needed"]] == [True, False]
    assert (tmp_path / "study.png").read_bytes().startswith(b"\x89PNG")

    for bad in (
        ["admissions", "--dial", "direct=0,1"],
        [records, "--graph", graph, "--csv", records],
        [records],
    ):
        assert main(["simulate", *bad]) == 2
        assert capsys.readouterr().err.startswith("causalfair: ")
