import datetime
import decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import causalfair as cf
from causalfair import limits
from causalfair.data import engines, parquet
from causalfair.data.dataset import encode
from causalfair.data.sources import read_frame

pytestmark = pytest.mark.usefixtures("here")
CODES = np.arange(200) % 25
DAYS = pd.Timestamp("2024-03-20") + pd.to_timedelta(CODES % 4 * 7, unit="D")


@pytest.fixture(autouse=True)
def grouped_by_duckdb(monkeypatch):
    """As long files are. Short ones are read as with ``keep_rows``."""
    monkeypatch.setattr(parquet, "worth_grouping", lambda *_: True)


def save(*parts):
    Path("f").mkdir()
    for number, part in enumerate(parts):
        part.to_parquet(f"f/{number}.parquet")


@pytest.mark.parametrize("keep_rows", [False, True])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (1, np.linspace(0, 2, 190)),
        (np.int8(1), CODES[10:] * 1_000),
        (None, np.linspace(0, 2, 190)),
        (7, np.array(["7", "Exempt"])[CODES[10:] % 2]),
        (np.float32(0.5), np.linspace(0, 2, 190)),
        (pd.Timestamp("2024-03-20").as_unit("s"), DAYS[10:].as_unit("ns")),
    ],
    ids=["whole then fractions", "narrow then wide", "blank", "numbers then text", "floats", "times"],
)
def test_a_folder_of_unlike_types_is_its_files_concatenated(loans, seen, first, second, keep_rows):
    parts = loans[:10].assign(income=first), loans[10:].assign(income=second).iloc[:, ::-1]
    save(*parts)
    together = pd.concat([part.astype(object) for part in parts]).infer_objects()
    assert seen("f", keep_rows=keep_rows) == seen(together)
    assert seen(["f/0.parquet", "f/1.parquet"], keep_rows=keep_rows) == seen(together)


COLUMNS = {
    "text codes": (10_000 + CODES).astype(str),
    "categories of text": pd.Categorical((10_000 + CODES).astype(str)),
    "categories of numbers": pd.Categorical(CODES),
    "whole numbers with blanks": pd.array([None, *CODES[1:]], dtype="Int64"),
    "long codes with blanks": pd.array([None, *(2**60 + CODES[1:]).tolist()], dtype="Int64"),
    "ranges": pd.arrays.IntervalArray.from_arrays(CODES % 4, CODES % 4 + 1),
    "truth values with blanks": [None, *(bool(code % 2) for code in CODES[1:])],
    "decimals": [decimal.Decimal(int(code)) / 4 for code in CODES],
    "days": DAYS.date,
    "times": DAYS + pd.Timedelta(hours=9),
    "zoned times": DAYS.tz_localize("Europe/Paris"),
    "durations": pd.to_timedelta(CODES % 4, unit="D"),
    "months": DAYS.to_period("M"),
    "hours": [datetime.time(int(code % 4)) for code in CODES],
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_file_its_folder_and_a_frame_read_alike(loans, seen, kind):
    frame = loans.assign(income=COLUMNS[kind])
    frame.to_parquet("one.parquet")
    save(frame[:10], pd.DataFrame(), frame[10:], frame[:0])
    sources = ["one.parquet", "f", read_frame("f"), pa.Table.from_pandas(frame)]
    if kind not in ("categories of numbers", "months", "ranges"):  # Polars has none of these.
        sources += [pl.read_parquet("one.parquet"), pl.scan_parquet("one.parquet")]
    assert [seen(source) for source in sources] == [seen(frame)] * len(sources)


def test_files_in_different_time_zones_hold_the_same_instants(loans, seen):
    frame = loans.assign(income=DAYS.tz_localize("UTC"))
    save(frame[:90], frame[90:].assign(income=frame["income"].dt.tz_convert("Asia/Tokyo")))
    assert seen("f") == seen("f", keep_rows=True) == seen(frame)


@pytest.mark.parametrize("keep_rows", [False, True])
@pytest.mark.parametrize("columns", [["sex"], ["region", "loan"], ["sex", "loan", "region"]])
def test_partitions_are_columns(loans, seen, columns, keep_rows):
    loans["region"] = loans["region"].replace({"Nord": "a/b = c", "Sud": None})
    pq.write_to_dataset(pa.Table.from_pandas(loans), "f", partition_cols=columns)
    options = {"explainable": ["region"], "keep_rows": keep_rows}
    assert (
        seen("f", **options)
        == seen(sorted(Path("f").rglob("*.parquet")), **options)
        == seen(loans, **options)
    )


@pytest.mark.parametrize(
    "values", [CODES, (10_000 + CODES).astype(str), [f"{code:03}" for code in CODES], CODES > 9]
)
def test_a_partition_keeps_its_type(loans, seen, values):
    frame = loans.assign(income=values)
    frame.to_parquet("f", partition_cols=["income"])
    assert seen("f") == seen(frame)


def test_partitions_that_the_files_hold_too(loans, seen):
    pl.from_pandas(loans).write_parquet("f", partition_by="region")
    assert seen("f") == seen(loans)


def test_leftovers_are_skipped_and_any_parquet_file_is_read(loans, graph, seen):
    Path("[f]/_temporary").mkdir(parents=True)
    for name, rows in ("a.parquet", loans[:50]), ("b.PQ", loans[50:90]), ("000000_0", loans[90:]):
        Path("[f]", name).write_bytes(rows.to_parquet())
    for name in ("_temporary/a.parquet", ".a.parquet", "_metadata"):
        Path("[f]", name).write_bytes(loans.to_parquet())
    Path("[f]/README.md").write_text("Loans")
    assert seen("[f]") == seen(loans)
    assert encode("[f]", graph).notes == ("Files that are not Parquet were passed over: 'README.md'.",)


@pytest.mark.parametrize(
    ("name", "message"),
    [("2.csv", r"leave out .*2\.csv"), ("2.parquet", r"Cannot read .*2\.parquet"), ("_delta_log", "Delta")],
)
def test_a_folder_that_cannot_be_read_whole_is_refused(loans, graph, name, message):
    save(loans)
    loans.to_csv(Path("f", name))
    with pytest.raises(cf.DataError, match=message):
        encode("f", graph)


def test_an_empty_folder_is_refused(graph):
    save()
    with pytest.raises(cf.DataError, match="no Parquet file"):
        encode("f", graph)


def test_damage_past_the_schema_is_explained(loans, graph):
    content = loans.to_parquet()
    Path("f.parquet").write_bytes(content[:4] + b"\xff" * 300 + content[304:])
    for keep_rows in (False, True):
        with pytest.raises(cf.DataError, match=r"Cannot read .*f\.parquet"):
            encode("f.parquet", graph, keep_rows=keep_rows)


@pytest.mark.parametrize("keep_rows", [False, True])
def test_names_that_differ_by_case_stay_apart(loans, seen, keep_rows):
    frame = pd.concat([loans["region"].rename("LOAN"), loans], axis=1).assign(loan_1="x")
    save(frame[:50], frame[50:100], frame[100:].iloc[:, ::-1])
    assert seen("f", keep_rows=keep_rows) == seen(loans)


def test_a_column_that_some_files_lack_is_missing_there_and_noted(loans, graph, seen):
    parts = loans[:150], loans[150:].drop(columns="region")
    save(*parts)
    assert seen("f") == seen(pd.concat(parts))
    assert "'region' is not in '1.parquet'" in encode("f", graph).notes[0]


def test_one_sample_is_drawn_across_small_partitions(loans, graph, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 25_000)
    monkeypatch.setattr(engines, "SAMPLED_ROWS", 4_000)
    large = pd.concat([loans] * 200, ignore_index=True).assign(income=np.linspace(0, 1, 40_000))
    large.to_parquet("f", partition_cols=["region", "sex"])
    dataset = encode("f", graph)
    assert dataset.rows_used == pytest.approx(4_000, rel=0.06)
    assert dataset.features["income"].values.mean() == pytest.approx(0.5, abs=0.02)
    assert "of 40,000" in dataset.notes[0]
