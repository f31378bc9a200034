import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair.cli import main

ROLES = ["--outcome", "Admit=Admitted", "--sensitive", "Gender=Female"]


@pytest.fixture
def source(applicants, tmp_path):
    applicants.to_csv(tmp_path / "berkeley.csv", index=False)
    return str(tmp_path / "berkeley.csv")


def test_the_demo_is_quiet_and_loads_nothing_heavy():
    program = (
        "import sys; from causalfair.cli import main; main(['demo']);"
        "heavy = {'jax', 'pgmpy', 'arviz', 'sklearn', 'matplotlib', 'causalfair.causation', "
        "'causalfair.discovery', 'causalfair.audits.gate'}; print(sorted(heavy & set(sys.modules)))"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "14.2 points (11.3 to 17.0)" in run.stdout
    assert (run.stdout.splitlines()[-1], run.stderr) == ("[]", "")


def test_options_and_a_graph_file_give_the_same_json(source, admissions, tmp_path, capsys):
    admissions.save(tmp_path / "graph.toml")
    declared = [*ROLES, "--explainable", "Dept", "--edges", "Gender -> Dept -> Admit; Gender -> Admit"]
    outputs = []
    for arguments in (declared, ["--graph", str(tmp_path / "graph.toml")]):
        assert main(["audit", source, *arguments, "--json"]) == 0
        outputs.append(json.loads(capsys.readouterr().out))
    assert outputs[0] == outputs[1]
    assert outputs[0]["indices"]["unexplained_gap"]["value"] == pytest.approx(-0.036028, abs=1e-6)


def test_groups_take_a_reference_without_a_protected_value(source, capsys):
    roles = [*ROLES[:2], "--sensitive", "Dept", "--unprotected", "C"]
    assert main(["audit", source, *roles, "--groups", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["reference"] == ["C"]


def test_a_reader_that_leaves_early_causes_no_traceback():
    command = [sys.executable, "-m", "causalfair", "demo"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == (b"", 141)


def test_two_outputs_cannot_share_a_file(source, tmp_path, capsys):
    target = tmp_path / "result"
    assert main(["audit", source, *ROLES, "--report", str(target), "--csv", str(target)]) == 2
    assert "two outputs" in capsys.readouterr().err
    assert not target.exists()


def test_values_pool(source, capsys):
    main(
        [
            "audit",
            source,
            *ROLES[:2],
            "--sensitive",
            "Dept=E",
            "--sensitive",
            "Dept=F",
            "--unprotected",
            "A",
            "B",
        ]
    )
    page = " ".join(capsys.readouterr().out.split())
    assert "E, F (protected) with A, B" in page
    assert "neither side: C, D" in page


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--fail-on", "indirect"], 3),
        (["--fail-on", "latent"], 0),
        (["--fail-on", "any", "--groups"], 3),
        (["--fail-on", "indirect", "--significance", "1e-40"], 4),
    ],
)
def test_exit_codes(source, arguments, code):
    assert main(["audit", source, *ROLES, *arguments]) == code


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*ROLES, "--explainable", "Dpt"], "Did you mean 'Dept'"),
        (ROLES[:2], "--sensitive"),
        ([*ROLES, "--bins", "x=a"], "cut points"),
        ([*ROLES, "--clusters", "Dept", "--independent"], "both independent and in clusters"),
    ],
)
def test_bad_input_is_one_line_on_standard_error(source, capsys, arguments, message):
    assert main(["audit", source, *arguments, "--json"]) == 2
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert message in output.err


def test_features_that_reveal_the_group_fail_only_when_named(tmp_path):
    cells = [("F", "A", 3), ("F", "B", 1), ("M", "A", 1), ("M", "B", 3)]
    rows = [(sex, town, hired, 2_000 * n) for sex, town, n in cells for hired in ("yes", "no")]
    pd.DataFrame(rows, columns=["sex", "town", "hired", "n"]).to_csv(tmp_path / "fair.csv", index=False)
    command = ["audit", str(tmp_path / "fair.csv"), "--outcome=hired=yes", "--sensitive=sex=F", "--counts=n"]
    command += ["--unexplainable", "town", "--fail-on", "any"]
    assert (main(command), main([*command, "--fail-on", "latent"])) == (0, 3)


@pytest.fixture
def panel(tmp_path):
    """Each of 120 people on four rows, with the same outcome."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(120), "sex": ["F", "M"] * 60, "hired": rng.choice(["yes", "no"], 120)})
    people = people.assign(w=rng.uniform(1, 5, 120), region=people["id"] // 40, site=people["id"] // 4)
    people.loc[people.index.repeat(4)].to_csv(tmp_path / "panel.csv", index=False)
    return [str(tmp_path / "panel.csv"), "--outcome=hired=yes", "--sensitive=sex=F"]


def test_the_sampling_options_make_a_sample(panel, capsys):
    assert (
        main(["audit", *panel, "--weights=w", "--clusters", "site", "id", "--strata=region", "--json"]) == 0
    )
    sample = cf.Sample(panel[0], weights="w", clusters=["site", "id"], strata="region")
    graph = cf.FairnessGraph(outcome="hired", favorable="yes", sensitive="sex", protected="F")
    result = cf.audit(sample, graph)
    assert json.loads(capsys.readouterr().out) == json.loads(result.to_json())
    assert str(result).count("Sampling: weighted by w; 120 clusters of site and id; 3 strata of region.") == 1


@pytest.mark.parametrize(
    ("words", "clusters"), [([], 120), (["--independent"], None), (["--clusters=none"], None)]
)
def test_rows_can_be_declared_independent(panel, capsys, words, clusters):
    assert main(["audit", *panel, *words, "--json"]) == 0
    sampling = json.loads(capsys.readouterr().out)["sampling"]
    assert (sampling["clusters"], sampling["inferred"]) == (clusters, clusters is not None)


@pytest.mark.parametrize("command", ["rules", "situation", "fit", "simulate", "study"])
def test_no_command_passes_over_the_weights(panel, tmp_path, capsys, command):
    graph = cf.FairnessGraph(
        "sex -> site -> hired", outcome="hired", favorable="yes", sensitive="sex", protected="F"
    )
    graph.save(tmp_path / "graph.toml")
    assert main([command, panel[0], "--graph", str(tmp_path / "graph.toml"), "--weights", "absent"]) == 2
    assert re.search("'absent'|cannot allow for weights", capsys.readouterr().err)
