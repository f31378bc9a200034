"""The time of a test with continuous features beside pgmpy's."""

import warnings
from functools import partial

import causalfair as cf
from benchmarks import harness
from benchmarks.calibration_mixed import pgmpy_p_value
from benchmarks.mixed_scenarios import STANDARD, graph_of

ROWS = 30_000


def main():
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


if __name__ == "__main__":
    main()
