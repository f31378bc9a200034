import io
import json

import pandas as pd
import pytest

import causalfair as cf
from causalfair.cli import main
from causalfair.discovery import indirect_rules

ROLES = ["--outcome", "y=yes", "--sensitive", "s=f", "--explainable", "purpose,region,grade"]


@pytest.fixture
def command(loans, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    loans()[0].to_csv("loans.csv", index=False)

    def run(name, *arguments, file="loans.csv"):
        code = main([name, file, *ROLES, *arguments])
        return code, *capsys.readouterr()

    return run


def test_rules(command):
    code, out, err = command("rules", "--csv", "all.csv", "--unfiltered")
    assert (code, err) == (0, "")
    assert "1. purpose = car and region = north:" in out
    reported = json.loads(command("rules", "--json")[1])["rules"]
    assert 0 < len(reported) < len(pd.read_csv("all.csv"))


def test_repair(command):
    command("rules", "--repair", "grant", "--output", "new.csv", "--csv", "changes.csv")
    differ = (pd.read_csv("new.csv") != pd.read_csv("loans.csv")).any(axis=1)
    assert differ.index[differ].tolist() == pd.read_csv("changes.csv")["row"].tolist() != []
    assert json.loads(command("rules", "--json", file="new.csv")[1])["rules"] == []


def test_background(command):
    pd.DataFrame({"region": ["n", "n", "s", "s"], "y": ["no", "yes"] * 2, "k": [90, 10, 90, 810]}).to_csv(
        "d.csv"
    )
    pd.DataFrame({"region": ["n", "n", "s"], "s": ["f", "m", "m"], "k": [900, 100, 9000]}).to_csv(
        "census.csv"
    )
    arguments = ["--counts", "k", "--background", "census.csv", "--background-counts", "k"]
    assert "through region = n: elift at least 4.94" in command("rules", *arguments, file="d.csv")[1]


def test_situations(command):
    assert json.loads(command("situation", "--json")[1])["flagged"] is None
    arguments = ["--json", "--people", "--ordinal", "grade=b,a", "--relabel", "new.csv"]
    found = json.loads(command("situation", *arguments)[1])
    assert (pd.read_csv("new.csv") != pd.read_csv("loans.csv")).sum().sum() == found["people_flagged"] > 0
    first = found["flagged"][0]
    cases = json.loads(command("situation", "--json", "--comparables", str(first["row"]))[1])["comparables"]
    assert len(cases) == first["protected"] + first["unprotected"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rules", "--repair", "label"], "--output"),
        (["rules", "--repair", "label", "--output", "loans.csv"], "is an input"),
        (["rules", "--repair", "label", "--output", "a.csv", "--csv", "./a.csv"], "two files"),
        (["rules", "--repair", "label", "--output", "a.csv", "--background", "b.csv"], "Leave out"),
        (["rules", "--background-counts", "n"], "Give --background"),
        (["rules", "--unfiltered"], "--csv"),
        (["situation", "--relabel", "loans.csv"], "is an input"),
        (["situation", "--ordinal", "grade"], "grade=low"),
    ],
)
def test_bad_options_are_one_line_on_standard_error(command, arguments, message):
    code, out, err = command(*arguments)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_the_rules_figure_shows_each_elift_and_keeps_labels_as_text(loans):
    data, graph = loans()
    rules = cf.discriminatory_rules(data.replace("car", r"$\car$"), graph)
    figure = rules.plot(top=2)
    figure.savefig(io.BytesIO())
    assert figure.axes[1].lines[0].get_xdata().tolist() == rules.to_frame()["elift"][:2].tolist()
    with pytest.raises(cf.CausalFairError, match="top"):
        rules.plot(top=0)


def test_a_figure_without_rules_says_so(loans):
    texts = cf.discriminatory_rules(*loans(harm=0)).plot().texts
    assert "None was found" in texts[-1].get_text()


def test_the_indirect_figure_shows_each_bound(counted, declare):
    data = counted(["zip"], {("a",): (800, 100, 90, 10), ("b",): (5, 45, 400, 3600)})
    rules = indirect_rules(data, declare(unexplainable=["zip"]), data, counts="n", background_counts="n")
    assert (
        rules.plot().axes[0].lines[0].get_xdata().tolist() == rules.to_frame()["elift_bound"].tolist() != []
    )


def test_the_situation_figure_counts_everyone(loans, declare):
    result = cf.situation_test(loans()[0], declare(explainable=["purpose", "region"]))
    flagged, *_, everyone = (patch.get_data().values.sum() for patch in result.plot().axes[0].patches)
    assert (flagged, everyone) == (result.people_flagged, result.people_refused)


@pytest.mark.parametrize(
    "method", [cf.discriminatory_rules, cf.repair_rules, cf.situation_test, indirect_rules]
)
def test_a_result_is_saved_but_never_over_its_source(loans, tmp_path, method):
    (data, graph), path = loans(rows=300), tmp_path / "loans.csv"
    data.to_csv(path, index=False)
    result = method(path, graph, *[data] * (method is indirect_rules))
    assert json.loads(result.to_json()).keys() > result.to_dict().keys()
    assert str(result).splitlines()[0] in result.to_html()
    with pytest.raises(cf.CausalFairError, match="is an input"):
        result.to_json(path)
