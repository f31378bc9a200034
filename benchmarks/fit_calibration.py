"""Simulation-based calibration of fitted models: the truth's rank among posterior draws should be uniform."""

import numpy as np
import pandas as pd
from scipy import linalg, stats
from scipy.special import expit

import causalfair as cf
from causalfair.generative import GenerativeModel, LinearGaussian, Table
from causalfair.generative.posteriors import logistic_draws

DRAWS = 400


def table_ranks(fits, seed):
    """Of the CV score and the unexplained gap, with tables drawn from the prior."""
    rng, ranks = np.random.default_rng(seed), []
    graph = cf.FairnessGraph(
        "S -> E -> Y; S -> Y", sensitive="S", protected=0, outcome="Y", favorable=1, explainable="E"
    )
    while len(ranks) < fits:
        tables = {"S": ([], ()), "E": (["S"], 2), "Y": (["S", "E"], (2, 2))}
        mechanisms = {
            node: Table(rng.dirichlet([0.5, 0.5], shape), given, [0, 1])
            for node, (given, shape) in tables.items()
        }
        model = GenerativeModel(graph, mechanisms)
        rows = model.sample(200, int(rng.integers(2**31)))
        # Choosing by the data alone leaves the posterior as it is. Sparser tables have another prior.
        if rows.value_counts(["S", "E"]).ge(5).sum() == 4 and rows["Y"].nunique() == 2:
            fitted, truth = (
                GenerativeModel.fit(rows, graph, seed=len(ranks), draws=DRAWS),
                model.true_indices(),
            )
            names = ("cv_score", "unexplained_gap")
            ranks.append({name: fitted.indices[name].probability_below(truth[name]) for name in names})
    return pd.DataFrame(ranks)


def linear_ranks(fits, seed):
    """Of a regression on 15 rows. Its prior is all but flat, so any fixed truth will do."""
    graph = cf.FairnessGraph("S -> Y", sensitive="S", outcome="Y")
    model = GenerativeModel(graph, {"S": LinearGaussian(), "Y": LinearGaussian({"S": 2}, intercept=5, sd=3)})
    ranks = []
    for number in range(seed, seed + fits):
        posterior = GenerativeModel.fit(model.sample(15, number), graph, seed=number, draws=DRAWS).posteriors[
            "Y"
        ]
        ranks.append((next(posterior.batches(DRAWS, DRAWS)) < [5, 2, 3]).mean(axis=0))
    return pd.DataFrame(ranks, columns=["intercept", "slope", "sd"])


def logistic_ranks(fits, seed):
    """Of a regression on 12 rows, far from normal. The fits share one run of NUTS, as independent blocks."""
    rng, prior_sd = np.random.default_rng(seed), np.tile([5.0, 2.5], fits)
    matrix = linalg.block_diag(*[[[1, -1.2], [1, 0], [1, 1.2]]] * fits)
    truth = rng.normal(0, prior_sd)
    successes = rng.binomial(4, expit(matrix @ truth))
    counts = np.column_stack([4 - successes, successes]).astype(float)
    draws, _, diagnostics = logistic_draws(matrix, counts, prior_sd, DRAWS, [seed])
    assert diagnostics is not None, "so many fits at once are not left to NUTS"
    return pd.DataFrame((draws[..., 0] < truth).mean(axis=0).reshape(fits, 2), columns=["intercept", "slope"])


def main():
    runs = {
        "Table": table_ranks(1_000, 0),
        "Linear": linear_ranks(1_000, 0),
        "Logistic, NUTS": pd.concat(logistic_ranks(100, seed) for seed in range(10)),
    }
    print("| Mechanism | Quantity | Coverage of 90% intervals | p-value of uniform ranks |")
    for mechanism, frame in runs.items():
        for name, ranks in frame.items():
            uniform = stats.kstest(ranks, "uniform").pvalue
            print(f"| {mechanism} | {name} | {ranks.between(0.05, 0.95).mean():.3f} | {uniform:.2f} |")


if __name__ == "__main__":
    main()
