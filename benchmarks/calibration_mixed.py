"""False alarms, power and coverage with continuous and mixed features, beside pgmpy and causal-learn."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import causalfair as cf
from benchmarks import harness
from benchmarks.mixed_scenarios import BETA, FURTHER, OPPOSITE_SIGNS, STANDARD, graph_of, on_adult

ALPHA = 0.05
FIRST_SEED = 20_000  # The method's constants were set on lower seeds.
DRAWS = 1_000
INTERVALS = ("effect", "unexplained_gap", "explained_gap")


def pgmpy_p_value(test, frame):
    from pgmpy import ci_tests

    features = list(frame.columns[2:])
    if test == "PillaiTrace":
        frame = frame.astype({name: "category" for name in frame if frame[name].dtype.kind == "i"})
    else:
        frame = pd.get_dummies(frame, columns=["c"], drop_first=True, dtype=float).astype(float)
        features = list(frame.columns[2:])
    return getattr(ci_tests, test)(frame).run_test("S", "Y", features)[1]


def causal_learn_p_value(test, frame):
    from causallearn.utils.cit import CIT

    return CIT(frame.to_numpy(float), test)(0, 1, list(range(2, frame.shape[1])))


PEERS = {
    "pgmpy GCM": (pgmpy_p_value, "GCM"),
    "pgmpy PillaiTrace": (pgmpy_p_value, "PillaiTrace"),
    "causal-learn RCIT": (causal_learn_p_value, "rcit"),
}


def peer_rejections(frame):
    with warnings.catch_warnings(action="ignore"):
        return {name: p_value(test, frame) <= ALPHA for name, (p_value, test) in PEERS.items()}


def verdict(frame):
    test = cf.prejudice_test(frame, graph_of(frame), "direct", significance=ALPHA, draws=DRAWS)
    return {name: test.verdict == name for name in ("detected", "negligible")}


def coverage(frame, truth):
    graph = graph_of(frame)
    estimates = dict(cf.fairness_indices(frame, graph, draws=DRAWS))
    estimates["effect"] = cf.prejudice_test(frame, graph, "direct", draws=DRAWS).effect
    intervals = {name: estimates[name].interval() for name in INTERVALS}
    return {name: low <= truth[name] <= high for name, (low, high) in intervals.items()}


def replicate(measure, scenario, rows, seed, beta, *extra):
    return measure(scenario.sample(rows, seed, beta), *extra)


def shares(parallel, replicates, measure, scenario, rows, beta=0.0, *extra):
    """How often each of the measure's findings holds."""
    seeds = range(FIRST_SEED, FIRST_SEED + replicates)
    found = parallel(delayed(replicate)(measure, scenario, rows, seed, beta, *extra) for seed in seeds)
    return pd.DataFrame(found).mean()


def row(*cells):
    texts = [
        f"{cell:.3f}" if isinstance(cell, float) else f"{cell:,}" if isinstance(cell, int) else cell
        for cell in cells
    ]
    print("|", " | ".join(texts), "|", flush=True)


def header(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def standard_table(parallel, sizes, peer_replicates):
    header(
        "False alarms and power",
        "Scenario",
        "Rows",
        "Replicates",
        "`detected`",
        "`negligible`",
        "Peers' replicates",
        *PEERS,
    )
    for (rows, replicates), theirs in zip(sizes, peer_replicates, strict=True):
        cases = [(name, scenario, 0.0) for name, scenario in STANDARD.items()]
        cases += [("M1 with an effect", STANDARD["M1"], BETA[rows])]
        cases += [("M1 with opposite effects", OPPOSITE_SIGNS, BETA[rows])]
        for name, scenario, beta in cases:
            ours = shares(parallel, replicates, verdict, scenario, rows, beta)
            peers = shares(parallel, theirs, peer_rejections, scenario, rows, beta)
            row(name, rows, replicates, *ours, theirs, *(peers.get(peer, "") for peer in PEERS))


def further_table(parallel, sizes, scenarios):
    columns = [f"{rows:,} rows, {replicates:,} replicates" for rows, replicates in sizes]
    header("False alarms on further nulls", "Scenario", *columns)
    for name, scenario in scenarios.items():
        found = [shares(parallel, replicates, verdict, scenario, rows) for rows, replicates in sizes]
        row(name, *(share.detected for share in found))


def coverage_table(parallel, sizes):
    header(
        "Coverage of 95% intervals",
        "Scenario",
        "Rows",
        "β",
        "Replicates",
        *(f"`{name}`" for name in INTERVALS),
    )
    for rows, replicates in sizes:
        for name in ("M1", "M2", "M3"):
            scenario, beta = STANDARD[name], BETA[rows]
            covered = shares(parallel, replicates, coverage, scenario, rows, beta, scenario.truth(beta))
            row(name, rows, f"{beta:g}", replicates, *covered)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    by_size = {"type": int, "nargs": len(BETA), "metavar": tuple(f"AT_{rows}" for rows in BETA)}
    parser.add_argument("--replicates", default=[60, 10, 0], help="0 leaves a size out", **by_size)
    parser.add_argument("--peer-replicates", default=[5, 1, 0], **by_size)
    parser.add_argument("--workers", type=int, default=1)
    tables = ["standard", "further", "coverage"]
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--data", type=Path, help="folder of the public data sets, for the nulls on Adult")
    arguments = parser.parse_args()

    chosen = np.flatnonzero(arguments.replicates)
    sizes = [(list(BETA)[place], arguments.replicates[place]) for place in chosen]
    with Parallel(arguments.workers) as parallel:
        if "standard" in arguments.tables:
            standard_table(parallel, sizes, [arguments.peer_replicates[place] for place in chosen])
        if "further" in arguments.tables:
            adult = on_adult(harness.adult(arguments.data)) if arguments.data else {}
            further_table(parallel, sizes, FURTHER | adult)
        if "coverage" in arguments.tables:
            coverage_table(parallel, sizes)


if __name__ == "__main__":
    main()
