"""Simulation-based calibration of fitted models: the truth's rank among posterior draws should be uniform."""

import argparse
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import causalfair as cf
from causalfair.generative import GenerativeModel, LinearGaussian, Table, choices, laws
from causalfair.generative.fitting.regression import Regression, Training
from causalfair.generative.fitting.sampling import sample
from causalfair.generative.fitting.selection import fit

DRAWS = 400
# Each law, the centres of its intercepts' priors, and its number of levels.
LAWS = {
    "lognormal": (laws.LogNormal(), [1, -0.5], 0),
    "gamma": (laws.Gamma(), [1, 1], 0),
    "normal above zero": (laws.TruncatedNormal(), [3, 0.5], 0),
    "Poisson": (laws.Poisson(), [1], 0),
    "negative binomial": (laws.NegativeBinomial(), [1, 0.5], 0),
    "zero-inflated Poisson": (laws.Inflated(laws.Poisson()), [1.5, -1], 0),
    "zero-inflated gamma": (laws.Inflated(laws.Gamma()), [1, 1, -1], 0),
    "beta": (laws.Beta(), [0, 2], 0),
    "ordinal": (choices.Ordinal(4), [1, 0, 0], 4),
    "logistic": (choices.Multinomial(3), [0, 0], 3),
}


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
        posterior = model.fit(model.sample(15, number), seed=number, draws=DRAWS).posteriors["Y"]
        ranks.append((posterior.form.labelled(posterior.sampled.draws)["Y"][0] < [5, 2, 3]).mean(axis=0))
    return pd.DataFrame(ranks, columns=["intercept", "slope", "sd"])


def law_ranks(name, fits, seed, rows=40):
    """Of every parameter of a regression on one number, with the truth drawn from a fixed prior."""
    (law, centres, size), rng, ranks, methods = LAWS[name], np.random.default_rng(seed), [], Counter()
    x, levels = np.linspace(-1, 1, rows), {"x": (), "y": tuple(range(size))}
    data = Training("y", ("x",), levels, {"x": x}, np.ones(rows), rows)
    spread = np.full(len(centres), 0.4)
    form = Regression(
        "y", ("x",), levels["y"], law, (data.effect("x"),), np.array(centres), spread, spread / 2.5
    )
    for truth in form.prior(fits, rng):
        found = fit(form, replace(data, values={"x": x, "y": form.kernel(truth).draw([x], rng.random(rows))}))
        sampled = sample(found.target, found.mode, DRAWS, rng)
        ranks.append((sampled.draws < truth).mean(axis=0))
        methods[sampled.method] += 1
    frame = pd.DataFrame(ranks, columns=[": ".join(key) for key in form.keys])
    frame.attrs["methods"] = dict(methods)
    return frame


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--fits", type=int, default=200)
    fits = arguments.parse_args().fits
    runs = {"table": table_ranks, "normal": linear_ranks} | {name: partial(law_ranks, name) for name in LAWS}
    print("| Law | Quantities | Coverage of 90% intervals | Least p-value of uniform ranks |")
    for name, ranks_of in runs.items():
        frame = ranks_of(fits, 0)
        uniform = min(stats.kstest(ranks, "uniform").pvalue for _, ranks in frame.items())
        covered = frame.apply(lambda ranks: ranks.between(0.05, 0.95).mean())
        coverage = f"{covered.min():.3f} to {covered.max():.3f}"
        print(f"| {name} | {frame.shape[1]} | {coverage} | {uniform:.3f} |", frame.attrs, flush=True)


if __name__ == "__main__":
    main()
