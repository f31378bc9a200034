"""Indices, tests and whole audits, beside fairlearn and pgmpy."""

import time
import tracemalloc

import numpy as np

import causalfair as cf
from benchmarks.harness import adult, parser, report, seconds

ROLES = {"outcome": "income", "favorable": ">50K", "sensitive": "sex", "protected": "Female"}
SEVEN = ["workclass", "education", "marital-status", "occupation", "relationship", "race", "native-country"]


def indices(frame):
    from fairlearn.metrics import MetricFrame, selection_rate

    rich = frame["income"] == ">50K"
    peer = {"metrics": selection_rate, "y_true": rich, "y_pred": rich, "sensitive_features": frame["sex"]}
    theirs = seconds(lambda: MetricFrame(**peer), 3)
    ours = seconds(lambda: cf.fairness_indices(frame, cf.FairnessGraph(**ROLES)), 15)
    report(
        "`fairness_indices`, Adult, 4,000 draws from a table",
        ours,
        "fairlearn `MetricFrame`, no interval",
        theirs,
    )


def seven_columns(frame):
    from pgmpy.ci_tests import GSq

    def test():
        cf.prejudice_test(frame, cf.FairnessGraph(**ROLES, explainable=SEVEN), "direct")

    ours = seconds(test, 15)
    tracemalloc.start()
    test()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    theirs = seconds(lambda: GSq(frame).run_test("income", "sex", SEVEN), 1, warm=False)
    report(f"`prejudice_test`, Adult, 7 columns ({peak / 1e6:.0f} MB allocated)", ours, "pgmpy `GSq`", theirs)


def five_million(frame):
    from pgmpy.ci_tests import ChiSquare

    given = ["education", "occupation"]
    graph = cf.FairnessGraph(**ROLES, explainable=given)
    rows = frame[["income", "sex", *given]].sample(5_000_000, replace=True, random_state=0, ignore_index=True)
    for kind, typed in ("categorical", rows.astype("category")), ("strings", rows):
        ours = seconds(lambda typed=typed: cf.prejudice_test(typed, graph, "direct"), 9)
        theirs = seconds(lambda typed=typed: ChiSquare(typed).run_test("income", "sex", given))
        report(f"`prejudice_test`, 5 million rows, 2 columns, {kind}", ours, "pgmpy `ChiSquare`", theirs)


def enlarged(adult, times):
    """Rows drawn with replacement. A jittered weight keeps them distinct, so that none can be merged."""
    rng = np.random.default_rng(0)
    rows = adult.iloc[rng.integers(len(adult), size=times * len(adult))]
    return rows.assign(fnlwgt=rows["fnlwgt"] * rng.uniform(0.9, 1.1, len(rows)))


def audit_times(rows, graph):
    start = time.perf_counter()
    str(result := cf.audit(rows, graph))
    printed = time.perf_counter()
    result.details()
    return printed - start, time.perf_counter() - start


def whole_audits(frame):
    every = [name for name in frame if name not in ("sex", "income", "education", "hours-per-week")]
    graphs = {
        "7 categorical columns": cf.FairnessGraph(**ROLES, explainable=SEVEN[:2], unexplainable=SEVEN[2:]),
        "every column": cf.FairnessGraph(
            **ROLES, explainable=["education", "hours-per-week"], unexplainable=every
        ),
    }
    for name, graph in graphs.items():
        for times in (1, 10):
            rows = enlarged(frame, times) if times > 1 else frame
            printed, whole = np.median(
                [audit_times(rows, graph) for _ in range(5 if times == 1 else 1)], axis=0
            )
            report(f"`audit`, printed, {len(rows):,} Adult rows, {name}", printed)
            report("The same with `details()`, which ranks the proxies", whole)


if __name__ == "__main__":
    train = adult(parser(__doc__).parse_args().data)
    for benchmark in (indices, seven_columns, five_million, whole_audits):
        benchmark(train)
