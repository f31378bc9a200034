"""A discrete audit of a large Parquet file, beside DuckDB's group-by; and of a CSV file, beside pandas."""

import resource
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pandas as pd

import causalfair as cf
from benchmarks.harness import adult, in_new_process, parser, report, seconds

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


def time_text(data, path):
    rows = pd.concat([adult(data)] * 10)
    rows.to_csv(path, index=False)
    graph = cf.FairnessGraph(
        outcome=rows.columns[-1],
        favorable=">50K",
        sensitive="sex",
        protected="Female",
        explainable="education",
    )
    ours = seconds(lambda: cf.prejudice_test(path, graph, "direct"), 3)
    work = f"`prejudice_test` on a CSV file of {len(rows):,} rows"
    report(work, ours, "`pandas.read_csv` alone", seconds(lambda: pd.read_csv(path), 3))


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=100_000_000)
    given = arguments.parse_args()
    size = given.rows
    with TemporaryDirectory() as folder:
        file = str(Path(folder, "loans.parquet"))
        in_new_process(write, file, size)
        ours, megabytes = in_new_process(timed_audit, file)
        work = f"`audit`, printed, {size:,} Parquet rows ({megabytes:.0f} MB at most)"
        report(work, ours, "DuckDB's group-by alone", in_new_process(timed_group_by, file))
        time_text(given.data, Path(folder, "adult.csv"))
