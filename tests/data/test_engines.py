import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import causalfair as cf
from causalfair import limits
from causalfair.data import engines
from causalfair.data.dataset import encode

GRAPH = cf.FairnessGraph(
    outcome="y", favorable=True, sensitive="the group", protected="a", explainable=["x.1", "n"]
)
ENGINES = {
    "polars": pl.from_pandas,
    "polars with NaN": lambda frame: pl.from_pandas(frame).with_columns(pl.col("n").fill_null(np.nan)),
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "pyarrow": pa.Table.from_pandas,
    "duckdb": lambda frame: duckdb.connect().from_df(frame),
    "categories": lambda frame: frame.astype("category"),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
}


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    columns = {
        "y": [True, False],
        "the group": ["a", "b", None],
        "x.1": ["p", "q"],
        "n": [1, 2, np.nan],
        "times": [0, 1, 5],
    }
    return pd.DataFrame(
        {
            name: pd.Series(values).sample(900, replace=True, random_state=rng).array
            for name, values in columns.items()
        }
    )


@pytest.mark.parametrize("counts", [None, "times"])
@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_gives_the_same_audit(frame, engine, counts):
    assert (
        cf.audit(ENGINES[engine](frame), GRAPH, counts).to_json() == cf.audit(frame, GRAPH, counts).to_json()
    )


@pytest.mark.parametrize("engine", ["lazy polars", "duckdb"])
def test_many_continuous_rows_are_sampled_and_said_to_be(monkeypatch, frame, engine):
    monkeypatch.setattr(limits, "MAX_ROWS", 25_000)
    monkeypatch.setattr(engines, "SAMPLED_ROWS", 4_000)
    large = pd.concat([frame.dropna()] * 100).assign(n=lambda rows: np.linspace(0, 1, len(rows)))
    first, again, other = (encode(ENGINES[engine](large), GRAPH, seed=seed) for seed in (1, 1, 2))
    assert first.fingerprint() == again.fingerprint() != other.fingerprint()
    assert first.rows_used == pytest.approx(4_000, rel=0.06)
    assert first.features["n"].values.mean() == pytest.approx(0.5, abs=0.02)
    assert f"{first.rows_used:,} of {len(large):,}" in first.notes[0]


@pytest.mark.spark
def test_spark_with_two_executors(frame, monkeypatch):
    from pyspark.sql import SparkSession
    from pyspark.sql.functions import rand

    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    builder = SparkSession.builder.master("local-cluster[2,1,1024]").config("spark.ui.enabled", False)
    builder = builder.config("spark.driver.host", "127.0.0.1").config("spark.sql.shuffle.partitions", 4)
    with (
        builder.config("spark.scheduler.minRegisteredResourcesRatio", 1.0)
        .config("spark.cores.max", 2)
        .getOrCreate() as spark
    ):
        distributed = spark.createDataFrame(pa.Table.from_pandas(frame)).repartition(4)
        for counts in (None, "times"):
            assert cf.audit(distributed, GRAPH, counts).to_json() == cf.audit(frame, GRAPH, counts).to_json()
        assert spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3  # With the driver.

        monkeypatch.setattr(engines, "MAX_DISTINCT_ROWS", 25_000)
        monkeypatch.setattr(engines, "SAMPLED_ROWS", 4_000)
        sampled = encode(distributed.crossJoin(spark.range(50)).withColumn("n", rand(0)), GRAPH)
        assert sampled.rows_used + sampled.rows_dropped == pytest.approx(4_000, rel=0.06)


def test_an_engines_error_quotes_no_record(frame):
    failing = duckdb.connect().from_df(frame.assign(n="Kim Doe")).project("* replace (n::int as n)")
    with pytest.raises(cf.DataError, match="ConversionException") as caught:
        encode(failing, GRAPH)
    assert "Kim Doe" not in str(caught.value)
    assert caught.value.__suppress_context__
