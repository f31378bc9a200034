"""False alarms, power and coverage when rows are clustered or weighted, and the time of a large survey."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf
from benchmarks import calibration_shared as shared
from benchmarks import harness
from benchmarks.calibration_shared import DRAWS, FIRST_SEED, alarms, covers, header, row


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


class Outcome(NamedTuple):
    detected: bool
    covers_zero: bool
    untested: bool


def replicate(scenario, seed, effect):
    make, *settings = scenario
    data, explainable = make(np.random.default_rng(seed), *settings, effect=effect)
    favorable = None if make is years else 1
    graph = cf.FairnessGraph(
        outcome="y", favorable=favorable, sensitive="s", protected="F", explainable=explainable
    )
    test = cf.prejudice_test(data, graph, "explainable_indirect", draws=DRAWS)
    covered = test.effect is not None and covers(test.effect, 0)
    return Outcome(test.verdict == "detected", covered, test.p_value is None)


def rate_table(args):
    header("Weights and clusters", "Scenario", "False alarms", "Coverage", "No test", "Power")
    for name, scenario in shared.chosen(SCENARIOS, args).items():
        fair, unfair = (
            shared.shares(
                partial(replicate, scenario, effect=effect),
                range(FIRST_SEED, FIRST_SEED + count),
                args.workers,
            )
            for effect, count in ((0, args.replicates), (0.8, args.power_replicates))
        )
        alarm = alarms(fair.detected, args.replicates, fair.untested)
        row(name, alarm, fair.covers_zero, fair.untested, unfair.detected)


def million_rows(args):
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


TABLES = {"rates": rate_table, "time": million_rows}


def main():
    arguments = shared.parser(__doc__, replicates=400, tables=TABLES)
    arguments.add_argument("--power-replicates", type=int, default=200, help="in each cell with an effect")
    arguments.set_defaults(tables=["rates"])
    args = arguments.parse_args()
    shared.check_names(arguments, args, SCENARIOS)
    for name in args.tables:
        TABLES[name](args)


if __name__ == "__main__":
    main()
