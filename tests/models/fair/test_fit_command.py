import json

import pandas as pd
import pytest

from causalfair import models
from causalfair.cli import main

ROLES = ["--outcome", "loan=granted", "--sensitive", "sex=woman", "--unexplainable", "grade,district,income"]


@pytest.fixture
def fit(loans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loans(600).to_csv("loans.csv", index=False)
    return lambda arguments: main(["fit", "loans.csv", *ROLES, "--folds", "2", *arguments.split()])


def test_it_fits_judges_decides_and_saves(fit, loans, capsys, tmp_path):
    new = loans(50, seed=1).drop(columns="loan")
    new.to_csv("new.csv", index=False)
    assert fit("--json --predict new.csv --decisions out.csv --save loans.model --csv figures.csv") == 0
    printed = json.loads(capsys.readouterr().out)
    assert abs(printed["training"]["gap"]) <= 0.01
    assert printed["held_out"]["gap"]["low"] < 0 < printed["held_out"]["gap"]["high"]
    model = models.load(tmp_path / "loans.model", allow_pickle=False)
    assert pd.read_csv("out.csv")["decision"].tolist() == model.predict(new).tolist()
    assert pd.read_csv("figures.csv")["rows"].tolist() == ["training", "held out"]


@pytest.mark.parametrize(("arguments", "warned"), [("--model two-naive-bayes", True), ("--blind", False)])
def test_it_says_when_the_group_decides(fit, capsys, arguments, warned):
    assert fit(arguments) == 0
    assert ("itself direct prejudice" in capsys.readouterr().out) == warned


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        ("--model thresholds --estimator linear --remove equalized_odds --randomize", "with equalised odds"),
        ("--model blind-refit --estimator linear --min-ratio 0.8 --json", '"impact_ratio": 0.8'),
        ("--model blind-refit --frontier --in-use loan", "In use: loan"),
    ],
)
def test_it_reaches_the_targets_and_the_users_learner(fit, capsys, arguments, printed):
    assert fit(arguments) == 0
    assert printed in capsys.readouterr().out


def test_it_predicts_amounts_for_every_group(fit, capsys):
    roles = "--outcome income --sensitive grade --unexplainable sex,district --folds 2"
    assert main(f"fit loans.csv {roles} --model regressor --match mean --decisions out.csv".split()) == 0
    assert "widest between any two groups" in capsys.readouterr().out
    known = pd.read_csv("out.csv").dropna(subset="income")
    assert known.groupby("grade")["prediction"].mean().std() < 0.01


def test_it_draws_the_frontier(fit, capsys, tmp_path):
    assert fit("--frontier --model two-naive-bayes --plot frontier.svg --json") == 0
    assert len(json.loads(capsys.readouterr().out)["points"]) == 5
    assert "<svg" in (tmp_path / "frontier.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--decisions loans.csv", "is an input of this run"),
        ("--decisions a.csv --csv a.csv", "two outputs"),
        ("--model tree --eta 3", "tree has no --eta"),
        ("--predict loans.csv", "needs --decisions"),
        ("--plot a.png", "Add --frontier"),
        ("--frontier --plot a.doc", "must end in"),
        ("--frontier --save a", "for one model"),
        ("--eta -1", "eta must be"),
    ],
)
def test_bad_input_is_one_line(fit, capsys, arguments, message):
    assert fit(arguments) == 2
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert message in output.err
