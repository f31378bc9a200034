"""How often the 95% intervals of the causal bounds and of the gap's parts cover the truth."""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf
from benchmarks import mixed_scenarios
from benchmarks.scenarios import DISCRETE
from benchmarks.structural_models import StructuralModel, declared, resampled

DRAWS = 1_000
MODELS = {
    "exogenous": ("s -> y", {}),
    "no assumption": ("s -> y; s <- h -> y", {}),
    "covariate": ("s <- z -> y; s -> y", {"z": 4}),
    "mediator": ("s -> m -> y; s -> y", {"m": 3}),
    "sole mediator": ("s -> m -> y", {"m": 3}),
    "front door": ("s -> m -> y; s <- h -> y", {}),
    "instrument": ("z -> s -> y; s <- h -> y", {}),
    "experiment": ("s -> y; s <- h -> y", {}),
}


def ends_of(causation):
    return [end for bounds in causation.bounds.values() for end in (bounds.lower, bounds.upper)]


def covered(estimates, truth):
    """For each estimate; one that is undefined in a sample makes no claim."""
    low, high = np.transpose([estimate.interval() for estimate in estimates])
    return ~((low > np.add(truth, 1e-6)) | (high < np.subtract(truth, 1e-6)))


def random_models(name, rows, runs, rng):
    """Each run draws a new model, so the figure is an average over models."""
    edges, levels = MODELS[name]
    for _ in range(runs):
        model = StructuralModel(edges, rng, levels)

        def bounds(*sampling, model=model):
            experiment = model.experiment(*sampling) if name == "experiment" else None
            data, settings = model.data(*sampling), {"counts": "n", "draws": DRAWS if sampling else 100}
            return ends_of(cf.probabilities_of_causation(data, model.graph, False, experiment, **settings))

        yield covered(bounds(rows, rng), [end.value for end in bounds()])


def adjusted_truth(share, rates):
    """The six ends, and the direct and spurious parts, from each person's chance of S = 1 and two rates."""
    protected, unprotected = rates.T
    benefit = np.maximum(unprotected - protected, 0), np.minimum(unprotected, 1 - protected)
    populations = (share, unprotected), (1 - share, 1 - protected), (np.ones_like(share),) * 2
    ends = [group @ end / (group @ at_stake) for group, at_stake in populations for end in benefit]
    own, counterfactual = (1 - share) @ rates / (1 - share).sum()
    return [*ends, counterfactual - own, share @ unprotected / share.sum() - counterfactual]


def adjusted_runs(sample, truth, runs):
    for _ in range(runs):
        frame = sample()
        if frame["s"].nunique() < 2 or not frame["y"].any():
            continue
        graph = declared([("s", "y"), *product(frame.columns.drop(["s", "y"]), "sy")])
        hits = covered(ends_of(cf.probabilities_of_causation(frame, graph, draws=DRAWS)), truth[:6])
        try:
            parts = cf.decompose(frame, graph, draws=DRAWS)
        except cf.DataError:
            yield [*hits, np.nan, np.nan]
        else:
            yield [*hits, *covered([parts.direct, parts.spurious], truth[6:])]


def discrete(scenario, effect, runs, rng):
    _, share, rates = scenario.chances(400_000, effect, rng)
    return adjusted_runs(lambda: scenario.sample(effect, rng), adjusted_truth(share, rates), runs)


def continuous(shape, effect, runs, rng, group_logit=0):
    def people(rows):
        features = mixed_scenarios.standard(rows, rng)
        logit = shape(features)
        return features, expit(logit + group_logit), expit(logit[:, None] + [0, effect])

    def sample(rows=2_000):
        features, share, rates = people(rows)
        group = rng.binomial(1, share)
        return pd.DataFrame({"s": group, "y": rng.binomial(1, rates[np.arange(rows), group]), **features})

    return adjusted_runs(sample, adjusted_truth(*people(400_000)[1:]), runs)


def no_effect(rows, runs, rng):
    """Equal rates in eight strata: every lower bound sits on its kink."""
    cells = pd.DataFrame(product(range(8), range(2), range(2)), columns=["z", "s", "y"]).assign(n=1.0)
    truth = adjusted_truth(np.full(1, 0.5), np.full((1, 2), 0.5))

    def sample():
        counted = resampled(cells, rows, rng)
        return counted.loc[counted.index.repeat(counted.pop("n"))]

    return adjusted_runs(sample, truth, runs)


def designs(runs, rng):
    for name, rows in product(MODELS, (200, 5_000)):
        yield f"{name}, {rows:,} rows", random_models(name, rows, runs, rng)
    for rows in (200, 5_000):
        yield f"eight tied strata, {rows:,} rows", no_effect(rows, runs, rng)
    for (name, scenario), has_effect in product(DISCRETE.items(), (0, 1)):
        effect = scenario.effect * has_effect
        yield f"{name}, effect {effect:g}", discrete(scenario, effect, runs, rng)
    for shape, effect in product((mixed_scenarios.additive, mixed_scenarios.box_and_ridge), (0, 0.7)):
        yield f"continuous, {shape.__name__}, effect {effect:g}", continuous(shape, effect, runs, rng)
    for group, logit in ("unprotected", -4), ("protected", 4):
        yield f"continuous, few {group}, effect 0", continuous(mixed_scenarios.additive, 0, runs, rng, logit)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--only", default="", help="run the designs whose name holds this text")
    arguments = parser.parse_args()
    print("| Design | PN lower | upper | PS lower | upper | PNS lower | upper | direct | spurious |")
    for design, outcomes in designs(arguments.runs, np.random.default_rng(0)):
        if arguments.only in design:
            shares = pd.DataFrame(list(outcomes), dtype=float).mean()
            print(f"| {design} | {' | '.join(f'{share:.3f}' for share in shares)} |", flush=True)
