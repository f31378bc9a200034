"""Long data are read whole, in little memory, and as short data are."""

import pickle
import tracemalloc

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import causalfair as cf
from causalfair import limits
from causalfair.data import columns, content, dependence, interpretation, parquet, sources
from causalfair.data.columns import Continuous, distinct_codes, joint_codes
from causalfair.data.dataset import encode

FEATURES = list("abcdef")
GRAPH = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected=0, explainable=FEATURES)


def people(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 6)), columns=FEATURES)
    return frame.assign(s=rng.integers(2, size=rows), y=rng.integers(2, size=rows))


@pytest.fixture
def taken_as_long(monkeypatch):
    for module in (columns, parquet, sources):
        monkeypatch.setattr(module, "MANY_ROWS", 100)


@pytest.mark.parametrize("many_rows", [100, 10**6])
@pytest.mark.parametrize("kinds", [(3, 40, 10**9), (10**9, 5), (20_000, 2, 2, 3), (900,) * 9])
def test_joint_codes_are_the_ranks_of_the_rows(monkeypatch, many_rows, kinds):
    monkeypatch.setattr(columns, "MANY_ROWS", many_rows)
    rng = np.random.default_rng(1)
    table = rng.integers(kinds, size=(2_900, len(kinds))).astype(float)
    table[rng.random(table.shape) < 0.01] = np.inf
    table = table[rng.permutation(3_000) % 2_900]
    given = [Continuous("x", np.where(x < np.inf, x, np.nan), 1 * np.isinf(x), ("blank",)) for x in table.T]
    expected = np.unique(table, axis=0, return_inverse=True)[1].ravel()
    for each in (given, list(map(distinct_codes, given))):
        key, example = joint_codes(each, len(table))
        assert np.array_equal(key, expected)
        assert np.array_equal(key[example], np.arange(key.max() + 1))


def test_the_codes_of_some_rows_do_not_depend_on_what_was_asked_before():
    column = Continuous("x", np.array([5.0, 1, 3, 5, 9]), np.zeros(5, dtype=int))
    distinct_codes(column)[0][:] = 7
    codes, size = distinct_codes(column.take([4, 0, 3]))
    assert (codes.tolist(), size) == ([1, 0, 0], 2)


@pytest.mark.usefixtures("taken_as_long")
def test_measurements_read_as_their_text_does(tmp_path):
    frame = people(400)
    frame = frame.assign(a=frame.a.round(1), b=(50 * frame.b).round(), c=frame.c.mask(frame.c > 1))
    frame = pd.concat([frame, frame[:30]], ignore_index=True)
    frame.to_csv(tmp_path / "x.csv", index=False)
    frame[::-1].to_parquet(tmp_path / "x.parquet", partition_cols=["s"])
    text, *typed = (
        encode(cf.Sample(data, clusters=False), GRAPH)
        for data in (tmp_path / "x.csv", tmp_path / "x.parquet", frame)
    )
    assert np.bincount(text.weights).tolist() == [0, 370, 30]
    for dataset in typed:
        assert dataset.fingerprint() == text.fingerprint()
        assert [each.reading for each in dataset.select(FEATURES)] == [
            each.reading for each in text.select(FEATURES)
        ]


@pytest.mark.usefixtures("taken_as_long")
def test_a_dataset_holds_little_but_its_numbers_and_none_of_the_callers_memory():
    frame = people(50_000)
    encode(frame[:500], GRAPH)
    tracemalloc.start()
    dataset = encode(frame, GRAPH)
    held, peak = np.array(tracemalloc.get_traced_memory()) / len(frame)
    tracemalloc.stop()
    assert held < 60
    assert peak < 140
    part = dataset.take(np.arange(0, 50_000, 2))
    assert part.weights.strides == part.features["a"].markers.strides == (0,)
    assert part.rows_used == len(part.features["a"].markers) == 25_000
    assert not np.shares_memory(encode(frame, GRAPH, keep_rows=True).features["a"].values, frame.a.to_numpy())


def test_a_sample_of_a_measurements_values_still_shows_repeated_people(monkeypatch):
    monkeypatch.setattr(dependence, "_SAMPLED_ROWS", (300, 300))
    frame = people(1_000).round({"a": 2})
    assert encode(pd.concat([frame] * 3), GRAPH).design.cluster_columns == ("b",)
    assert encode(frame.round(3), GRAPH).design is None


@pytest.mark.parametrize("source", [lambda path: path, pl.scan_parquet, duckdb.read_parquet])
def test_measurements_arrive_whole(tmp_path, source):
    frame, path = people(21_000), str(tmp_path / "x.parquet")
    frame.to_parquet(path)
    dataset = encode(source(path), GRAPH)
    assert (dataset.fingerprint(), dataset.notes) == (encode(frame, GRAPH).fingerprint(), ())


def test_too_many_values_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 720)
    frame = people(101)
    frame.to_parquet(tmp_path / "x.parquet")
    for data, keep_rows in (frame, False), (frame.round(), False), (tmp_path / "x.parquet", True):
        with pytest.raises(cf.LimitError, match="rows of 8 columns are past the limit of 90"):
            encode(data, GRAPH, keep_rows=keep_rows)


def test_a_public_function_that_runs_out_of_memory_says_so(monkeypatch):
    monkeypatch.setattr(pd, "DataFrame", lambda *_, **__: np.empty(2**60, dtype=bool))
    with pytest.raises(cf.LimitError, match="not enough memory") as caught:
        cf.berkeley()
    assert caught.value.__context__ is None
    assert pickle.loads(pickle.dumps(cf.berkeley)) is cf.berkeley


@pytest.mark.parametrize("rows", [101, 300])
def test_too_many_levels_are_refused_but_not_so_many_amounts_or_dates(monkeypatch, rows):
    monkeypatch.setattr(interpretation, "MAX_LEVELS", 100)
    frame = people(rows)
    with pytest.raises(cf.LimitError, match=f"{rows} levels in column 'a'"):
        encode(frame.assign(a="case " + frame.a.astype(str)), GRAPH)
    written = frame.assign(
        a=frame.a.map("${:.5f}".format), b=pd.date_range("2020-01-01", periods=rows).astype(str)
    )
    assert all(isinstance(column, Continuous) for column in encode(written, GRAPH).features.values())


def test_many_written_numbers_are_read_as_python_reads_them():
    cells = [*map(str, people(200).a), "+1.5", ".5", "5.", "-0", "1E3", "2e-310", "1.e+2", " 7 "]
    column = encode(people(len(cells)).assign(a=cells), GRAPH, keep_rows=True).features["a"]
    assert column.values.tolist() == list(map(float, cells))


@pytest.mark.parametrize("name", ["x.csv", "x.csv.gz", "x.zip", "x.csv.bz2", "x.csv.xz", "x.tar.gz"])
def test_a_long_file_is_measured_and_then_read_whole(tmp_path, monkeypatch, name):
    monkeypatch.setattr(content, "_KEPT_UNMEASURED", 100)
    people(50).to_csv(tmp_path / name, index=False)
    assert content.read_content(tmp_path / name)[1] == people(50).to_csv(index=False).encode()
