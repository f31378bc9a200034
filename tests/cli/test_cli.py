import json
import subprocess
import sys

import pytest

from causalfair.cli import main

ROLES = ["--outcome", "Admit=Admitted", "--sensitive", "Gender=Female"]


@pytest.fixture
def source(applicants, tmp_path):
    applicants.to_csv(tmp_path / "berkeley.csv", index=False)
    return str(tmp_path / "berkeley.csv")


def test_the_demo_is_quiet_and_loads_nothing_heavy():
    program = (
        "import sys; from causalfair.cli import main; main(['demo']);"
        "print(sorted({'jax', 'pgmpy', 'arviz', 'sklearn', 'matplotlib'} & set(sys.modules)))"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "0.1416" in run.stdout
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
    page = capsys.readouterr().out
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
    ],
)
def test_bad_input_is_one_line_on_standard_error(source, capsys, arguments, message):
    assert main(["audit", source, *arguments, "--json"]) == 2
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert message in output.err
