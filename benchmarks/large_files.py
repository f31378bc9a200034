"""A discrete audit of a large Parquet file, beside DuckDB's bare group-by."""

import argparse
import resource
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

import causalfair as cf
from benchmarks.harness import in_new_process, report, seconds

GRAPH = cf.FairnessGraph(
    outcome="loan",
    favorable="granted",
    sensitive="sex",
    protected="F",
    explainable=["grade"],
    unexplainable=["region"],
)


def write(path, rows):
    columns = """
        ['granted', 'refused'][1 + (hash(range) % 100 < 40)::int] as loan,
        ['F', 'M'][1 + (hash(range) // 100 % 2)::int] as sex,
        'grade ' || hash(range) // 200 % 12 as grade,
        'region ' || hash(range) // 2400 % 50 as region
    """
    duckdb.execute("set enable_progress_bar = false")
    duckdb.sql(f"select {columns} from range({rows:d})").write_parquet(path)


def timed_audit(path):
    return seconds(lambda: cf.audit(path, GRAPH).details(), 3), resource.getrusage(
        resource.RUSAGE_SELF
    ).ru_maxrss / 1e3


def timed_group_by(path):
    return seconds(
        lambda: duckdb.read_parquet(path).aggregate("loan, sex, grade, region, count(*)").fetchall(), 3
    )


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--rows", type=int, default=100_000_000)
    size = arguments.parse_args().rows
    with TemporaryDirectory() as folder:
        file = str(Path(folder, "loans.parquet"))
        in_new_process(write, file, size)
        ours, megabytes = in_new_process(timed_audit, file)
        work = f"`audit`, printed, {size:,} Parquet rows ({megabytes:.0f} MB at most)"
        report(work, ours, "DuckDB's group-by alone", in_new_process(timed_group_by, file))
