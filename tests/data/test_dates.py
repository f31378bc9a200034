import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair.data.columns import Categorical
from causalfair.data.dataset import encode

DATES = pd.date_range("2019-12-31", periods=60, freq="9D")
DAYS = 18_261.0 + 9 * np.arange(60)


def people(values):
    rows = np.arange(len(values))
    return pd.DataFrame({"s": rows % 2, "y": rows // 2 % 2, "x": values})


def read(source, **declared):
    graph = cf.FairnessGraph(
        outcome="y", favorable=1, sensitive="s", protected=0, explainable="x", **declared
    )
    return encode(source, graph, keep_rows=True).features["x"]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT02:00:00+02:00"),
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%m/%d/%Y 12:00:00 AM"),
        *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%d%b%Y", "%a, %d %b %Y 00:00 GMT"),
    ],
)
def test_the_usual_spellings_give_the_same_days(spelling):
    column = read(people(DATES.strftime(spelling)))
    assert column.values.tolist() == DAYS.tolist()
    assert "in days" in column.reading
    assert not column.may_be_codes


@pytest.mark.parametrize(
    "values",
    [
        DATES,
        DATES.as_unit("s"),
        DATES.date,
        DATES.tz_localize("UTC").tz_convert("Asia/Tokyo"),
        pd.to_timedelta(DAYS, "D"),
    ],
)
def test_a_frame_and_its_file_read_alike(values, tmp_path):
    frame = people(values)
    frame["x"] = frame["x"].mask(frame.index == 3)
    frame.to_csv(tmp_path / "f.csv", index=False, na_rep="NA")
    for column in read(frame), read(tmp_path / "f.csv"):
        np.testing.assert_array_equal(column.values, np.where(frame.index == 3, np.nan, DAYS))
        assert column.marker_labels == ("(missing)",)


def test_a_workbook_holds_dates(tmp_path):
    people(DATES).to_excel(tmp_path / "f.xlsx", index=False)
    assert read(tmp_path / "f.xlsx").values.tolist() == DAYS.tolist()


@pytest.mark.parametrize("spelling", ["%Y-%m", "%m/%Y", "%b %Y"])
def test_months_keep_their_own_effects(spelling):
    column = read(people(pd.date_range("1970-01-01", periods=3, freq="MS").strftime(spelling).repeat(4)))
    assert column.values[::4].tolist() == [0, 31, 59]
    assert column.may_be_codes


def test_short_years_of_birth_lie_in_the_past():
    assert read(people(["31-Dec-69", "02-Jan-70", "01-Jan-60", "01-Jan-00"])).values.tolist() == [
        -1,
        1,
        -3653,
        10957,
    ]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2020", "03/04/2020"] * 2, "day and month cannot be told apart.*2020-12-31"),
        (["13/02/2020", "02/13/2020"] * 2, "both orders"),
        (DATES.strftime("%y-%m-%d"), "day and year"),
        (["01-Jan-38", "01-Jan-41"] * 2, "two centuries"),
        ([*DATES.strftime("%d/%m/%Y"), "31/02/2020"], "should hold dates.*31/02/2020"),
    ],
)
def test_a_doubtful_date_is_refused(values, message):
    with pytest.raises(cf.DataError, match=message):
        read(people(values))


def test_what_stands_for_no_date_is_unknown():
    column = read(people([*DATES.strftime("%Y-%m-%d"), "Pending", "9999-12-31", "0000-00-00"]))
    assert column.unknown().tolist() == [False] * 60 + [True] * 3


def test_labels_stay_labels():
    assert isinstance(read(people(["2010-11", "2011-12", "2012-13"] * 2)), Categorical)
    assert read(people(DATES[:2].repeat(2)), categorical="x").levels == ("2019-12-31", "2020-01-09")


def test_consecutive_dates_are_no_identifier():
    assert np.ptp(read(people(pd.date_range("2020-01-01", periods=60))).values) == 59


def test_bins_show_dates():
    assert read(people(DATES), bins={"x": 2}).levels == ("up to 2020-09-17", "over 2020-09-17")
    assert np.bincount(read(people(DATES), bins={"x": ["2020-01-09"]}).codes).tolist() == [2, 58]
    with pytest.raises(cf.DataError, match="cut points must be dates"):
        read(people(DATES), bins={"x": [2020]})


@pytest.mark.parametrize("written", [3, 55])
def test_a_spreadsheets_serial_numbers_among_dates_are_dates(written):
    cells = [*DATES[:written].strftime("%Y-%m-%d"), *(43_830 + 9 * np.arange(written, 60))]
    assert read(people(cells)).values.tolist() == DAYS.tolist()


@pytest.mark.parametrize("number", [2020, 18_300, 20_200_131])
def test_other_numbers_among_dates_are_refused(number):
    with pytest.raises(cf.DataError, match=f"should hold dates, but holds '{number}'"):
        read(people([*DATES.strftime("%Y-%m-%d"), number]))


def test_serial_numbers_are_not_cut_at_dates():
    serials = people(43_830 + 9 * np.arange(60))
    with pytest.raises(cf.DataError, match="serial dates"):
        read(serials, bins={"x": ["2020-06-30"]})
    assert np.bincount(read(serials, bins={"x": [43_840]}).codes).tolist() == [2, 58]
