"""The time of a test with continuous features beside pgmpy's, and of raw Adult as it grows."""

import warnings
from functools import partial

import numpy as np

import causalfair as cf
from benchmarks import harness
from benchmarks.calibration_mixed import pgmpy_p_value
from benchmarks.mixed_scenarios import STANDARD, graph_of

ROWS = 30_000
EXPLAINABLE = ["age", "education", "education-num", "hours-per-week"]


def enlarged(adult, times):
    """Rows drawn with replacement. A jittered weight keeps them distinct, so that none can be merged."""
    rng = np.random.default_rng(0)
    rows = adult.iloc[rng.integers(len(adult), size=times * len(adult))]
    return rows.assign(fnlwgt=rows["fnlwgt"] * rng.uniform(0.9, 1.1, len(rows)))


def main():
    folder = harness.parser(__doc__).parse_args().data
    for name in ("M1", "M3"):
        frame = STANDARD[name].sample(ROWS, seed=0)
        ours = harness.seconds(partial(cf.prejudice_test, frame, graph_of(frame), "direct"), repeats=3)
        with warnings.catch_warnings(action="ignore"):
            pgmpy_p_value("PillaiTrace", frame[:100])
            theirs = harness.seconds(partial(pgmpy_p_value, "PillaiTrace", frame), repeats=1, warm=False)
        harness.report(f"Test on {name}, {ROWS:,} rows and 6 features", ours, "pgmpy PillaiTrace", theirs)

    frame = STANDARD["M1"].sample(10 * ROWS, seed=0)
    ours = harness.seconds(partial(cf.prejudice_test, frame, graph_of(frame), "direct"), 1, warm=False)
    harness.report(f"Test on M1, {len(frame):,} rows and 6 features", ours)

    adult = harness.adult(folder)
    graph = cf.FairnessGraph(
        outcome="income",
        favorable=">50K",
        sensitive="sex",
        protected="Female",
        explainable=EXPLAINABLE,
        unexplainable=[name for name in adult if name not in (*EXPLAINABLE, "income", "sex")],
    )
    for frame in adult, enlarged(adult, 10):
        ours = harness.seconds(partial(cf.audit, frame, graph), repeats=1, warm=False)
        harness.report(f"Audit of Adult with every column, {len(frame):,} rows", ours)


if __name__ == "__main__":
    main()
