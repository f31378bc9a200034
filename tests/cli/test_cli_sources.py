import argparse
import io
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from causalfair import GenerativeModel
from causalfair.cli import audit, main, options
from causalfair.data.sources import read_frame

ROLES = ["--outcome", "Admit=Admitted", "--sensitive", "Gender=Female", "--explainable", "Dept"]


@pytest.fixture(autouse=True)
def files(applicants, admissions, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people = applicants[::10]
    people.to_csv("all.csv", index=False)
    people[:200].to_csv("part1.csv", index=False)
    people[200:].to_csv("part2.csv", index=False)
    admissions.save("graph.toml")


def pipe(monkeypatch, path):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path(path).read_bytes())))


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("audit", ROLES),
        ("rules", ROLES),
        ("situation", ROLES),
        ("fit", [*ROLES, "--model", "two-naive-bayes", "--folds", "2", "--decisions", "out.csv"]),
    ],
)
def test_commands_take_standard_input_and_several_files(command, flags, capsys, monkeypatch):
    pipe(monkeypatch, "all.csv")
    pages = []
    for sources in (["all.csv"], ["-"], ["part1.csv", "part2.csv"], ["part*.csv"]):
        assert main([command, *sources, *flags]) == 0
        pages.append(capsys.readouterr().out)
    assert pages[0]
    assert pages == pages[:1] * 4


@pytest.mark.parametrize(
    "arguments",
    [
        ["audit", "part1.csv", "part2.csv", "--csv", "part2.csv"],
        ["audit", "-", "--report", "part2.csv"],
        ["fit", "all.csv", "--predict", "part2.csv", "--predict", "part1.csv", "--decisions", "part2.csv"],
        ["rules", "all.csv", "--background", "part*.csv", "--csv", "part2.csv"],
    ],
)
def test_no_input_is_overwritten(arguments, capsys, monkeypatch):
    before = Path("part2.csv").read_bytes()
    with open("part2.csv") as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        assert main([*arguments, *ROLES]) == 2
    assert "is an input" in capsys.readouterr().err
    assert Path("part2.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "value", "given"),
    [
        ("sex (1=F, 2=M)", "1", "sex (1=F, 2=M)=1"),
        ("age>=40", "=yes", "age>=40==yes"),
        ("pay", "<=50K", "pay=<=50K"),
        ("a=b", "c", '"a=b"=c'),
        ("sex (1=F)", None, "sex (1=F)"),
        ("a=b", None, '"a=b"'),
    ],
)
def test_a_name_or_a_value_may_hold_an_equals_sign(name, value, given):
    frame = pd.read_csv("all.csv").replace("Female", value or "F")
    frame.rename(columns={"Gender": name, "Dept": "dept (A=arts, B=biology)"}).to_csv("f.csv")
    roles = [*ROLES[:2], "--sensitive", given, "--explainable", "dept (A=arts, B=biology)"]
    parser = argparse.ArgumentParser()
    options.add_data_arguments(parser)
    graph = options.graph_from(parser.parse_args(["f.csv", *roles]))
    assert (graph.sensitive, graph.protected) == (name, (value,) if value else ())
    assert graph.explainable == ("dept (A=arts, B=biology)",)


def test_cut_points_may_be_dates():
    parser = argparse.ArgumentParser()
    options.add_data_arguments(parser)
    graph = options.graph_from(parser.parse_args(["f.csv", *ROLES, "--bins", "Dept=1970-01-11,1971-01-01"]))
    assert list(graph.bins["Dept"]) == [10, 365]


def test_an_equals_sign_that_fits_two_columns_is_refused(capsys):
    pd.read_csv("all.csv").assign(**{"Gender=F": 1}).to_csv("f.csv")
    assert main(["audit", "f.csv", *ROLES[:2], "--sensitive", "Gender=F=1"]) == 2
    assert "double quotes" in capsys.readouterr().err


def test_simulate_takes_several_files_and_writes_utf8_on_any_console(monkeypatch):
    pd.read_csv("part2.csv").replace("F", "数学").to_csv("part2.csv", index=False)
    # A real fit takes seconds. This model's records are the ones that it was given.
    monkeypatch.setattr(
        GenerativeModel,
        "fit",
        lambda data, *_, **__: SimpleNamespace(sample=lambda *_, **__: read_frame(data)),
    )
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr("sys.stdout", console)
    assert main(["simulate", "part1.csv", "part2.csv", "--graph", "graph.toml"]) == 0
    records = pd.read_csv(io.BytesIO(console.buffer.getvalue()), encoding="utf-8")
    assert (len(records), set(records["Dept"])) == (453, {*"ABCDE", "数学"})


def test_simulate_writes_counts_as_whole_numbers(monkeypatch, capsys):
    model = SimpleNamespace(sample=lambda *_, **__: pd.DataFrame({"priors": [3.0, 0.0], "pay": [2.0, 0.25]}))
    monkeypatch.setattr(GenerativeModel, "fit", lambda *_, **__: model)
    assert main(["simulate", "all.csv", "--graph", "graph.toml"]) == 0
    assert capsys.readouterr().out.split() == ["priors,pay", "3,2.0", "0,0.25"]


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (KeyboardInterrupt(), 130, "Interrupted"),
        (MemoryError(), 1, "not enough memory"),
        (RuntimeError("RESOURCE_EXHAUSTED: Out of memory"), 1, "not enough memory"),
    ],
)
def test_running_out_or_ctrl_c_is_one_line(error, code, message, capsys, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(audit, "audit", fail)
    assert main(["audit", "all.csv", *ROLES]) == code
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
