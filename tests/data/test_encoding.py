import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair.data.columns import Categorical, Continuous
from causalfair.data.dataset import encode


def with_feature(values, **declared):
    rows = np.arange(len(values))
    frame = pd.DataFrame({"s": rows % 2, "y": rows // 2 % 2, "x": values})
    graph = cf.FairnessGraph(
        outcome="y", favorable=1, sensitive="s", protected=0, explainable=["x"], **declared
    )
    return encode(frame, graph, keep_rows=True).features["x"]


@pytest.mark.parametrize(
    ("values", "declared", "kind"),
    [
        (np.arange(100) % 20, {}, Categorical),
        (np.arange(100) % 21, {}, Continuous),
        (np.arange(100) % 5 / 2, {}, Continuous),
        (np.arange(100) % 30, {"categorical": ["x"]}, Categorical),
        (np.arange(100) % 3, {"continuous": ["x"]}, Continuous),
        (pd.Categorical(np.arange(100) % 30), {}, Categorical),
        ([f"{10_000 + n % 30}" for n in range(100)], {}, Categorical),
        ([f"{n % 30:05d}" for n in range(100)], {}, Categorical),
        (pd.array([None, *range(30)] * 3, dtype="Int64"), {}, Continuous),
        (pd.array([None, True, False] * 9, dtype="boolean"), {}, Categorical),
    ],
)
def test_how_a_column_is_read(values, declared, kind):
    assert isinstance(with_feature(values, **declared), kind)


def test_text_among_numbers_is_kept_apart():
    column = with_feature([*map(str, np.arange(40) / 2), "Exempt", "?", "NA", None])
    assert column.marker_labels == ("Exempt", "(missing)")
    assert column.markers[-5:].tolist() == [0, 1, 2, 2, 2]
    assert column.values[39] == 19.5


def test_bins_are_the_users_own():
    column = with_feature([10, 25, 26, 45, 70, np.nan], bins={"x": [25, 45]})
    assert [column.levels[code] for code in column.codes] == [
        *["up to 25"] * 2,
        *["over 25 to 45"] * 2,
        "over 45",
        "(missing)",
    ]
    assert np.bincount(with_feature(np.arange(100) / 3, bins={"x": 4}).codes).tolist() == [25] * 4


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*np.arange(40) / 3, np.inf], "'x' holds infinite"),
        ([f"case-{n}" for n in range(100)], "'x'.*identifier"),
        (np.arange(100), "'x'.*identifier"),
        ([*map(str, np.arange(40) / 2), "1,200"], "'x'.*'1,200'"),
        ([f"{'$€'[amount % 2]}{amount}" for amount in range(100, 141)], r"'x'.*\$1"),
        ([[1], [2], [3], [4]], "'x' holds lists"),
    ],
)
def test_a_bad_feature_is_named(values, message):
    with pytest.raises(cf.DataError, match=message):
        with_feature(values)


@pytest.mark.parametrize(
    ("spoil", "changes", "message"),
    [
        (lambda rows: rows, {"explainable": ["Dpt"]}, "no column 'Dpt'. Did you mean 'Dept'"),
        (
            lambda rows: rows,
            {"favorable": "Yes"},
            "'Yes' does not occur in column 'Admit'.*'Admitted', 'Rejected'",
        ),
        (lambda rows: rows, {"protected": "Femal"}, "Did you mean 'Female'"),
        (lambda rows: rows, {"unprotected": "Female"}, "both protected and unprotected"),
        (lambda rows: rows, {"favorable": None}, "favorable="),
        (lambda rows: rows.iloc[:0], {}, "empty"),
        (lambda rows: rows[rows["Gender"] == "Female"], {}, "'Gender' holds one group only"),
        (
            lambda rows: rows.assign(Admit=rows["Admit"].mask(rows.index % 9 == 0, "NA")),
            {},
            "'NA', which could be",
        ),
        (
            lambda rows: pd.concat([rows, rows.assign(Admit=rows["Admit"] + ".")]),
            {},
            r"'Admitted' and 'Admitted\.'",
        ),
        (lambda rows: pd.concat([rows, rows["Dept"].str.lower()], axis=1), {}, "2 columns named 'Dept'"),
        (lambda rows: rows.to_numpy(), {}, "ndarray"),
    ],
)
def test_bad_data_are_explained(applicants, admissions, spoil, changes, message):
    with pytest.raises(cf.CausalFairError, match=message):
        cf.audit(spoil(applicants), admissions.replace(edges=None, **changes))


def test_lookalike_labels_pool_when_both_are_listed(applicants, admissions):
    joined = pd.concat([applicants, applicants.assign(Admit=applicants["Admit"] + ".")])
    indices = cf.fairness_indices(joined, admissions.replace(favorable=["Admitted", "Admitted."]))
    assert indices["cv_score"].value == pytest.approx(1198 / 2691 - 557 / 1835)


@pytest.mark.parametrize("count", [-1, 0.5, np.nan, "many"])
def test_a_bad_count_is_refused(applicants, admissions, count):
    with pytest.raises(cf.DataError, match="'n' holds the counts"):
        cf.audit(applicants.head(3).assign(n=[1, count, 2]), admissions, counts="n")


def test_rows_without_a_group_are_dropped_and_reported_everywhere():
    frame = pd.DataFrame({"s": ["a", "a", "b", "b", None, np.nan], "y": [0, 1, 1, 1, 0, 0]})
    graph = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected="a")
    before = frame.copy()
    results = (
        cf.audit(frame, graph),
        cf.fairness_indices(frame, graph),
        cf.prejudice_test(frame, graph, "indirect"),
    )
    assert {(result.rows_used, result.rows_dropped) for result in results} == {(4, 2)}
    assert results[1]["cv_score"].value == results[2].effect.value == 0.5
    pd.testing.assert_frame_equal(frame, before)


def test_a_missing_feature_keeps_its_row(applicants, admissions):
    applicants.loc[::7, "Dept"] = None
    assert encode(applicants, admissions).rows_used == 4526


@pytest.mark.parametrize("values", [[True, False], [1.0, 0.0], ["1.0", "0.0"], ["TRUE", "FALSE"]])
@pytest.mark.parametrize("favorable", [1, True, "1"])
def test_a_value_matches_however_it_is_typed(values, favorable):
    frame = pd.DataFrame({"s": list("aabb"), "y": [values[0], values[1], values[0], values[0]]})
    graph = cf.FairnessGraph(outcome="y", favorable=favorable, sensitive="s", protected="a")
    assert cf.fairness_indices(frame, graph)["cv_score"].value == 0.5


@pytest.mark.parametrize(
    ("values", "unknown"),
    [
        (["Sales", "NA", "N/A", "null", "nan", "#N/A"], {"NA", "N/A", "null", "nan", "#N/A"}),
        (["Sales", "Unknown", "Not available", "Missing", "None"], {"Unknown", "Not available", "Missing"}),
        (["A", "B", "NA"], {"NA"}),
        (["YES", "NO", "NA"], {"NA"}),
        (["01", "02", "Unknown"], {"Unknown"}),
        (["1", "2", "3", "Exempt"], {"Exempt"}),
        (["36", "37", "38", "50%-60%", "Exempt"], {"Exempt"}),
        (["EU", "APAC", "NA"], set()),
        (["Provided", "Not provided", "Declined"], set()),
    ],
)
def test_words_for_a_blank_are_unknown(values, unknown):
    column = with_feature(values * 4)
    assert set(column.levels) == set(values)
    assert column.unknown().tolist() == [value in unknown for value in values] * 4
    assert ("taken as unknown" in column.reading) == bool(unknown)


def test_words_among_bins_are_unknown():
    assert with_feature([1, 2, 3, "Exempt", None], bins={"x": [2]}).unknown().tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("values", "flag", "reading"),
    [
        ([1, 2, 3, np.nan], "ordered", "order"),
        (["1", "2", "3", "Exempt"], "ordered", "order"),
        (["$10", "$20", "$50", "NA"], "ordered", "order"),
        ([*range(100, 130), np.nan], "may_be_codes", "smooth terms and level effects"),
    ],
)
def test_whole_numbers_read_alike_from_every_source(values, flag, reading, tmp_path):
    frame = pd.DataFrame(
        [(s, y, x) for s in "FM" for y in (0, 1, 1) for x in values], columns=["s", "y", "x"]
    )
    graph = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected="F", explainable="x")
    frame.to_csv(tmp_path / "f.csv", index=False)
    frame.to_parquet(tmp_path / "f.parquet")
    table = frame.value_counts(dropna=False).reset_index()
    for source, counts in (
        (frame, None),
        (tmp_path / "f.csv", None),
        (tmp_path / "f.parquet", None),
        (table, "count"),
    ):
        column = encode(source, graph, counts).features["x"]
        assert getattr(column, flag)
        assert reading in column.reading
        assert column.unknown().sum() == 4


def test_a_few_per_cent_cells_are_numbers():
    assert with_feature(["35.5%", "7.25%", "60%", "NA"] * 2).values[:3].tolist() == [35.5, 7.25, 60]
    assert with_feature(["<20%", "36%", "37%", "38%"] * 2).levels == ("36%", "37%", "38%", "<20%")
