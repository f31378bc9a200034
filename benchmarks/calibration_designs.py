"""False alarms, power and coverage when rows are clustered or weighted, and the time of a large survey."""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit

import causalfair as cf
from benchmarks import harness
from benchmarks.calibration_mixed import header, row


def clustered(rng, clusters, constant, features, effect=0.0):
    """Clusters of lognormal size with effects of their own, and an effect of S that varies among them."""
    cluster = np.repeat(np.arange(clusters), np.ceil(rng.lognormal(3.2, 0.7, clusters)).astype(int))
    rows, (level, slope, budget, mix) = len(cluster), rng.normal(size=(4, clusters))[:, cluster]
    x = rng.normal(size=rows)
    female = rng.permutation(clusters)[cluster] % 2 == 0
    if not constant:
        female = rng.random(rows) < expit(0.5 * mix + 0.6 * features * x)
    score = 0.7 * level + (0.5 * slope - effect) * (female - 0.5) + features * (0.8 * x + 0.5 * budget)
    frame = pd.DataFrame({"s": np.where(female, "F", "M"), "y": 1 * (rng.random(rows) < expit(score))})
    frame = frame.assign(c=cluster, **({"x": x, "budget": budget} if features else {}))
    return cf.Sample(frame, clusters="c"), ["x", "budget"] * features


def weighted(rng, rows, features, effect=0.0):
    """Refused men are sampled four times as often as others, and the weights vary besides."""
    female, x = rng.random(8 * rows) < 0.5, rng.normal(size=8 * rows)
    y = rng.random(8 * rows) < expit(features * x - effect * (female - 0.5))
    chance = np.where(~female & ~y, 4, 1) * rng.lognormal(0, 0.5, 8 * rows)
    kept = rng.random(8 * rows) < chance / chance.mean() / 8
    frame = pd.DataFrame({"s": np.where(female, "F", "M"), "y": 1 * y, "x": x, "w": 1 / chance})[kept]
    return cf.Sample(frame, weights="w"), ["x"] * features


def years(rng, people, effect=0.0):
    """Five years of each person's pay, with nothing declared."""
    staff = pd.DataFrame({"id": np.arange(people), "s": rng.choice([*"FM"], people)})
    staff = staff.assign(tenure=rng.integers(20, size=people), level=rng.normal(0, 0.2, people))
    rows = staff.loc[staff.index.repeat(5)].assign(
        tenure=lambda rows: rows.tenure + np.resize(range(5), len(rows))
    )
    logs = (
        0.02 * rows.tenure
        + rows.pop("level")
        - 0.1 * effect * (rows.s == "F")
        + rng.normal(0, 0.03, len(rows))
    )
    return rows.assign(y=np.round(40_000 * np.exp(logs))), ["tenure"]


SCENARIOS = {
    f"{count} clusters, S {where}{', two numbers' * features}": (clustered, count, constant, features)
    for features in (False, True)
    for constant, where in ((False, "within"), (True, "constant"))
    for count in (10, 30, 100)
} | {
    "weights": (weighted, 600, False),
    "weights, one number": (weighted, 600, True),
    "five years of 200 people's pay": (years, 200),
}


def replicate(scenario, seed, effect):
    make, *settings = scenario
    data, explainable = make(np.random.default_rng(seed), *settings, effect=effect)
    favorable = None if make is years else 1
    graph = cf.FairnessGraph(
        outcome="y", favorable=favorable, sensitive="s", protected="F", explainable=explainable
    )
    test = cf.prejudice_test(data, graph, "explainable_indirect", draws=400)
    low, high = test.effect.interval() if test.effect else (np.nan, np.nan)
    return test.verdict == "detected", not (low > 0 or high < 0), test.p_value is None


def million_rows():
    rng = np.random.default_rng(0)
    cluster = rng.integers(2_000, size=10**6)
    frame = pd.DataFrame({"s": rng.integers(2, size=10**6), "y": rng.integers(2, size=10**6), "c": cluster})
    sample = cf.Sample(frame.assign(w=rng.lognormal(size=10**6), h=cluster // 20), "w", "c", "h")
    graph = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected=0)
    for name, work in ("fairness_indices", cf.fairness_indices), ("audit", cf.audit):
        harness.report(
            f"`{name}`, a million weighted rows in 2,000 clusters",
            harness.seconds(lambda work=work: work(sample, graph)),
        )


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument(
        "--replicates", type=int, nargs=2, default=[1_000, 200], help="without, with an effect"
    )
    arguments.add_argument("--first-seed", type=int, default=20_000)
    arguments.add_argument("--only", default="", help="scenarios whose names hold this text")
    arguments.add_argument("--workers", type=int, default=1)
    args = arguments.parse_args()
    header("Designs", "Scenario", "False alarms", "Coverage", "Untested", "Power")
    for name, scenario in SCENARIOS.items():
        if args.only in name:
            fair, unfair = (
                np.mean(
                    Parallel(args.workers)(
                        delayed(replicate)(scenario, args.first_seed + seed, effect) for seed in range(count)
                    ),
                    axis=0,
                )
                for count, effect in zip(args.replicates, (0, 0.8), strict=True)
            )
            row(name, *fair, unfair[0])
    if not args.only:
        million_rows()


if __name__ == "__main__":
    main()
