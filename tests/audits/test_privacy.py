"""An output may not change with the outcome of a person whom it must hide, nor give it by subtraction."""

import json

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair.cli import main


def graph(*edges, **changes):
    roles = {"outcome": "y", "favorable": 1, "sensitive": "s", "protected": "F"}
    return cf.FairnessGraph(*edges, **roles | changes)


def cells(*groups):
    """Rows from (department, group, favoured, people)."""
    rows = [(dept, s, int(i < favoured)) for dept, s, favoured, people in groups for i in range(people)]
    return pd.DataFrame(rows, columns=["dept", "s", "y"])


def flat(text):
    return " ".join(text.split())


def drawn(figure):
    """Every mark of a figure."""
    marks = []
    for axes in figure.axes:
        marks += [line.get_xydata().tolist() for line in axes.lines]
        marks += [path.vertices.tolist() for lines in axes.collections for path in lines.get_paths()]
        marks += [patch.get_extents().bounds for patch in axes.patches]
        marks += [text.get_text() for text in axes.texts]
    return str(marks)


def plotted_rates(result):
    (axes,) = result.plot("rates").axes
    labels = [label.get_text() for label in axes.get_yticklabels()]
    points = [point for line in axes.lines for point in line.get_xydata() if not np.isnan(point[0])]
    return {(labels[round(row)], "F" if row < round(row) else "M"): rate for rate, row in points}


DEPARTMENTS = [
    (dept, s, favoured, people)
    for dept, *groups in [
        ("a", (20, 60), (30, 50)),
        ("b", (15, 40), (50, 70)),
        ("c", (9, 30), (25, 45)),
        ("d", (30, 55), (20, 28)),
        ("e", (8, 20), (40, 62)),
    ]
    for s, (favoured, people) in zip("FM", groups, strict=True)
]
BY_DEPARTMENT = graph(explainable=["dept"])
STAFF = [("a", "M", 30, 50), ("b", "M", 20, 50)]


def test_no_output_changes_with_the_outcome_of_a_group_of_one():
    declared = graph("s -> dept -> y", explainable=["dept"])

    def outputs(outcome):
        data = cells(*STAFF, ("a", "F", outcome, 1))
        result = cf.audit(data, declared)
        assert result.indices["cv_score"].value == 0.5 - outcome
        assert result.to_frame()["value"].notna().any()
        alone = [
            cf.prejudice_test(data, declared, "direct"),
            cf.fairness_indices(data, declared),
            cf.proxies(data, declared),
            cf.check_graph(data, declared),
        ]
        return [
            *(f"{each.details()} {each.to_dict()}" for each in [result, *alone]),
            result.shown().to_frame().to_csv(),
            *(drawn(result.plot(which)) for which in ("findings", "gap", "rates", "proxies")),
        ]

    refused, favoured = outputs(0), outputs(1)
    assert refused == favoured
    assert "F (protected) 1 withheld withheld withheld M 100 50 50.0%" in flat(refused[0])


def test_no_output_changes_with_one_persons_pay():
    def outputs(pay):
        data = pd.DataFrame({"s": ["M"] * 60 + ["F"] * 2, "y": [*np.linspace(3e4, 6e4, 60), 44_000, pay]})
        result = cf.audit(data, graph(favorable=None))
        return result.details(), result.to_json(), drawn(result.plot()), drawn(result.plot("gap"))

    assert outputs(45_123.0) == outputs(46_789.0)


def test_json_keeps_its_keys_and_min_cell_shows_everything():
    data = cells(*STAFF, ("a", "F", 1, 2))
    hidden, whole = (json.loads(cf.audit(data, BY_DEPARTMENT, min_cell=n).to_json()) for n in (5, 1))
    assert hidden.keys() == whole.keys()
    assert hidden["prejudice"]["indirect"].keys() == whole["prejudice"]["indirect"].keys()
    assert hidden["rates"][0] == whole["rates"][0] | dict.fromkeys(["favorable", "rate", "low", "high"])
    assert hidden["rates"][1] == whole["rates"][1]
    assert {index["value"] for index in hidden["indices"].values()} == {None}
    assert hidden["causation"] is None
    assert "fewer than 5 people" in hidden["not_done"]["causation"]
    assert (whole["rates"][0]["favorable"], whole["withheld"]) == (1, "")


def test_a_small_group_among_many_on_the_command_line(tmp_path, capsys):
    def outputs(outcome, *options):
        cells(("a", "F", 10, 100), ("a", "M", 60, 101), ("a", "X", outcome, 1)).to_csv(tmp_path / "in.csv")
        command = ["audit", str(tmp_path / "in.csv"), "--outcome", "y=1", "--sensitive", "s", "--groups"]
        assert main([*command, "--csv", str(tmp_path / "out.csv"), *options]) == 0
        return capsys.readouterr().out, (tmp_path / "out.csv").read_text()

    assert outputs(0) == outputs(1)
    assert "F 100 10 10.0%" in flat(outputs(0)[0])
    assert "X 1 0 0.0%" in flat(outputs(0, "--min-cell", "1")[0])


def test_another_groups_adjusted_p_value_does_not_rank_a_group_of_three():
    def written(favoured):
        data = cells(("a", "F", 11, 100), ("a", "M", 20, 101), ("a", "X", favoured, 3))
        return cf.audit_groups(data, graph(protected=None), reference="M").to_json()

    assert written(0) == written(2)


def test_a_tiny_group_is_not_named_as_faring_better():
    data = cells(("a", "M", 1500, 5000), ("a", "F", 1200, 4000), ("a", "Xy", 4, 4))
    named, hidden = (cf.audit_groups(data, graph(protected=None), min_cell=n)["F"].to_json() for n in (1, 5))
    assert "Xy fares" in named
    assert "Xy fares" not in hidden


def test_the_report_does_not_change_with_a_hidden_outcome():
    def report(outcome):
        return cf.audit(cells(*STAFF, ("a", "F", outcome, 1)), graph()).to_html()

    assert report(0) == report(1)


def test_a_chief_executive_is_not_left_by_subtraction():
    result = cf.audit(cells(*DEPARTMENTS, ("chief", "M", 1, 1)), BY_DEPARTMENT)
    indices = result.to_dict()["indices"]
    assert result.indices["unmatched_gap"].value != 0
    assert (indices["unmatched_gap"]["value"], indices["explained_gap"]["value"]) == (None, None)
    assert indices["unexplained_gap"]["value"] == result.indices["unexplained_gap"].value
    rates = plotted_rates(result)
    assert rates["b", "M"] == 50 / 70
    assert ("chief", "M") not in rates
    assert sum(people for dept, s, _, people in DEPARTMENTS if s == "M" and (dept, s) not in rates) >= 5
    assert result.indices.stratum_rates.loc[("chief", "M"), "rate"] == 1


def test_the_gap_among_everyone_else_would_give_the_chief_executive():
    """With equal shares in each department, the unexplained gap is the plain gap without him."""
    staff = [(dept, s, favoured, 50) for dept in "ab" for s, favoured in (("F", 10), ("M", 30))]
    result = cf.audit(cells(*staff, ("chief", "M", 1, 1)), BY_DEPARTMENT)
    women, men = result.indices.rates["favorable"]
    assert men - 100 * (women / 100 + result.indices["unexplained_gap"].value) == pytest.approx(1)
    written = result.to_dict()
    test = written["prejudice"]["explainable_indirect"]
    assert (
        written["indices"]["unexplained_gap"]["value"] is test["effect"]["value"] is test["p_value"] is None
    )
    assert (test["verdict"], test["direction"], test["local_gaps"]) == ("detected", "against protected", [])
    assert written["indices"]["cv_score"]["value"] == result.indices["cv_score"].value


def test_two_weightings_of_two_strata_would_give_the_small_cell():
    result = cf.audit(cells(*DEPARTMENTS[:2], ("b", "F", 1, 2), ("b", "M", 20, 40)), BY_DEPARTMENT).to_dict()
    assert (
        result["indices"]["unexplained_gap"]["value"] is result["indices"]["explained_gap"]["value"] is None
    )
    assert result["prejudice"]["explainable_indirect"]["effect"]["value"] is not None


def test_a_gap_among_too_few_matched_people():
    result = cf.audit(
        cells(("a", "F", 20, 50), ("b", "M", 30, 50), ("b", "F", 0, 2)), BY_DEPARTMENT
    ).to_dict()
    assert result["prejudice"]["explainable_indirect"]["effect"]["value"] is None
    for name in ("unexplained_gap", "explained_gap", "unmatched_gap", "conditional_npi"):
        assert result["indices"][name]["value"] is None
    assert result["indices"]["cv_score"]["value"] is not None


def test_a_place_with_a_few_people_is_not_named():
    data = cells(*DEPARTMENTS, ("board", "F", 0, 4), ("board", "M", 60, 60))
    test = cf.prejudice_test(data, BY_DEPARTMENT, "explainable_indirect")
    assert "board" in {local.level for local in test.local_gaps}
    assert "board" not in f"{test} {test.to_dict()}"
    assert "withheld" in str(test)


def test_the_large_groups_strata_show_beside_a_tiny_group():
    rates = plotted_rates(cf.audit(cells(*STAFF, ("a", "F", 1, 2)), BY_DEPARTMENT))
    assert rates == {("everyone", "M"): 0.5, ("a", "M"): 0.6, ("b", "M"): 0.4}


def test_large_cells_are_all_shown():
    result = cf.audit(cells(*DEPARTMENTS), BY_DEPARTMENT)
    assert "withheld" not in result.details()
    assert len(plotted_rates(result)) == 12
    pd.testing.assert_frame_equal(result.shown().to_frame(), result.to_frame())


def test_a_models_report_on_a_group_of_two():
    model = cf.models.TwoNaiveBayes(graph(unexplainable=["dept"]), remove=None).fit(cells(*DEPARTMENTS))
    rows = cells(*STAFF, ("b", "F", 0, 2))
    report = model.evaluate(rows)
    assert report.gap == report.to_frame().loc[0, "gap"] != 0
    assert [report.to_dict()[name] for name in ("gap", "cv_score", "unexplained_gap", "npi")] == [None] * 4
    assert "gap withheld (CV score withheld, unexplained gap withheld)" in str(report)
    assert model.set_params(min_cell=2).evaluate(rows).to_dict()["gap"] == report.gap


@pytest.mark.parametrize("extra", [[], ["--frontier", "--model", "two-naive-bayes"]])
def test_the_fit_command_withholds_gaps(tmp_path, capsys, extra):
    cells(*DEPARTMENTS).to_csv(tmp_path / "in.csv")
    command = ["fit", str(tmp_path / "in.csv"), "--outcome", "y=1", "--sensitive", "s=F", "--folds", "2"]
    command += ["--unexplainable", "dept", "--randomize", "--csv", str(tmp_path / "out.csv"), *extra]
    assert main([*command, "--min-cell", "210"]) == 0
    assert "fewer than 210 people" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "out.csv")
    assert table[["gap", "gap_low", "cv_score", "npi"]].isna().all(axis=None)
    assert table["accuracy"].notna().any()


def test_a_repair_does_not_tell_a_small_cells_labels():
    repair = cf.models.massage(cells(*DEPARTMENTS, ("f", "F", 0, 1), ("f", "M", 30, 30)), BY_DEPARTMENT)
    assert repair.changes["promoted"].iloc[-2] == 1
    assert repair.to_dict()["changes"][-2]["promoted"] is None


@pytest.mark.parametrize(("women", "weight", "hidden"), [(2, 1_000, True), (30, 0.001, False)])
def test_people_are_counted_by_heads_whatever_they_weigh(women, weight, hidden):
    data = pd.DataFrame({"s": ["F"] * women + ["M"] * 60, "w": [weight] * women + [1] * 60})
    graph = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected="F")
    shown = cf.fairness_indices(cf.Sample(data.assign(y=data.index % 2), weights="w"), graph).shown()
    assert shown.rates["rate"].isna().tolist() == [hidden, False]
    assert (shown.to_dict()["cv_score"]["value"] is None) == hidden


def test_a_few_heavy_people_without_a_comparator_are_still_few():
    data = pd.DataFrame(
        {"s": ["F", "M"] * 50 + ["F"] * 2, "x": ["a"] * 100 + ["b"] * 2, "w": [1] * 100 + [20] * 2}
    )
    graph = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected="F", explainable="x")
    indices = cf.fairness_indices(cf.Sample(data.assign(y=data.index // 2 % 2), weights="w"), graph)
    assert indices.to_dict()["unmatched_gap"]["value"] is None
    assert indices.to_dict()["cv_score"]["value"] is not None


@pytest.mark.parametrize("clusters", [None, "id"])
def test_two_people_on_ten_rows_are_two_people(clusters):
    def outputs(outcome):
        people = cells(*STAFF, ("a", "F", outcome, 2)).rename_axis("id").reset_index()
        data = cf.Sample(people.loc[people.index.repeat(5)], clusters=clusters)
        result = cf.audit(data, BY_DEPARTMENT)
        assert result.dataset.design.cluster_columns == ("id",)
        groups = cf.audit_groups(data, graph(protected=None))
        return result.details(), result.to_json(), groups.details(), groups.summary().to_csv()

    assert outputs(0) == outputs(1)


def test_one_person_in_five_strata_is_one_person():
    people = cells(*STAFF, ("a", "F", 20, 60), ("chief", "M", 1, 1)).rename_axis("id").reset_index()
    rows = people.loc[people.index.repeat(5)].reset_index(drop=True)
    rows["dept"] = rows["dept"].replace("b", "a") + (rows.index % 5).astype(str)
    written = cf.fairness_indices(rows, BY_DEPARTMENT).to_dict()
    assert written["unmatched_gap"]["value"] is None
    assert written["cv_score"]["value"] is not None


@pytest.mark.parametrize(("rows_each", "changed"), [(100, 0), (5, 1)])
def test_a_declared_person_counts_once_on_many_rows_or_beside_one_who_changes_group(rows_each, changed):
    people = cells(*STAFF, ("a", "F", 1, 1)).rename_axis("id").reset_index()
    rows = people.loc[people.index.repeat(rows_each)].reset_index(drop=True)
    rows.loc[rows.index < changed, "s"] = "F"
    shown = cf.fairness_indices(cf.Sample(rows, clusters="id"), graph()).shown()
    assert shown.rates["rate"].isna().tolist() == [True, False]


def test_a_few_places_that_hold_both_groups_are_not_a_few_people():
    indices = cf.fairness_indices(cf.Sample(cells(*DEPARTMENTS[:6]), clusters="dept"), graph())
    assert indices.shown().rates["rate"].notna().all()
