"""Continuous features: a test beside pgmpy's and DoubleML's, and audits of many rows or many features."""

import argparse
import resource
import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import causalfair as cf
from benchmarks.harness import in_new_process, report, seconds
from benchmarks.held_out_scenarios import HELD_OUT
from benchmarks.mixed_scenarios import STANDARD, Scenario, graph_of

SIX_NUMBERS = Scenario(
    lambda x: np.tanh(2 * x["z1"]) + 0.4 * x["z2"] * x["z3"] + np.abs(x["z4"]) - 0.5 * x["z5"] - 0.8,
    lambda rows, rng: {f"z{i}": rng.normal(size=rows) for i in range(1, 7)},
)


def pillai(frame):
    from pgmpy.ci_tests import PillaiTrace

    frame = frame.astype({name: "category" for name in frame if frame[name].dtype.kind == "i"})
    PillaiTrace(frame).run_test("S", "Y", list(frame.columns[2:]))


def double_ml(frame):
    from doubleml import DoubleMLData, DoubleMLPLR
    from lightgbm import LGBMClassifier, LGBMRegressor

    learners = LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1)
    DoubleMLPLR(DoubleMLData(frame.astype(float), "Y", "S"), *learners).fit()


def beside_peers(_):
    for name, scenario in ("M1", STANDARD["M1"]), ("mortgage", HELD_OUT["mortgage"]):
        frame = scenario.sample(30_000, seed=0)
        ours = seconds(partial(cf.prejudice_test, frame, graph_of(frame), "direct"), repeats=3)
        for peer, test in ("pgmpy PillaiTrace, its forests", pillai), ("DoubleML, LightGBM", double_ml):
            with warnings.catch_warnings(action="ignore"):
                test(frame[:300])
                report(
                    f"Test on {name}, 30,000 rows", ours, peer, seconds(partial(test, frame), 1, warm=False)
                )


def write(path, rows):
    SIX_NUMBERS.sample(rows, seed=0).to_parquet(path)


def audit_file(path):
    small = SIX_NUMBERS.sample(500, seed=0)
    str(cf.audit(small, graph := graph_of(small)))
    start = time.perf_counter()
    str(result := cf.audit(path, graph))
    elapsed, test = time.perf_counter() - start, result.prejudice["direct"]
    return elapsed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1.024e-6, test.verdict


def many_rows(most):
    with TemporaryDirectory() as folder:
        for rows in (10**power for power in range(4, 8) if 10**power <= most):
            in_new_process(write, path := Path(folder, "loans.parquet"), rows)
            elapsed, gigabytes, verdict = in_new_process(audit_file, path)
            report(f"`audit`, printed, {rows:,} fair Parquet rows ({gigabytes:.2f} GB; {verdict})", elapsed)


def many_features(_, rows=5_000):
    for count in (10, 100):
        rng, names = np.random.default_rng(1), [f"x{place}" for place in range(count)]
        sensitive = rng.random(rows) < 0.4
        frame = pd.DataFrame(rng.normal(size=(rows, count)) + 0.1 * sensitive[:, None], columns=names)
        frame = frame.assign(S=sensitive, Y=frame.sum(axis=1) / count**0.5 + rng.logistic(size=rows) > 0)
        roles = {"explainable": names[: count // 2], "unexplainable": names[count // 2 :]}
        graph = cf.FairnessGraph(outcome="Y", favorable=True, sensitive="S", protected=True, **roles)
        ours = seconds(lambda frame=frame, graph=graph: cf.audit(frame, graph).details(), 1, warm=count == 10)
        report(f"`audit` with proxies, {rows:,} rows, {count} features, half explainable", ours)


if __name__ == "__main__":
    # A new process starts from its parent's peak memory, so the rows come before the peers are imported.
    parts = {"rows": many_rows, "peers": beside_peers, "features": many_features}
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments.add_argument("--rows", type=int, default=10_000_000, help="the most rows")
    chosen = arguments.parse_args()
    for part in chosen.only:
        parts[part](chosen.rows)
