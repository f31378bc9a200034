"""How often the 95% intervals of the causal bounds and of the gap's parts cover the truth.

Each end is judged by itself, and the exit status is 1 if any is shown to cover less than 92%.
"""

import argparse
import re
import sys
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import binom

import causalfair as cf
from benchmarks import mixed_scenarios
from benchmarks.scenarios import DISCRETE
from benchmarks.structural_models import StructuralModel, declared, resampled, six_nodes
from causalfair.causation import causation_of, decompose_dataset
from causalfair.data.dataset import encode
from causalfair.prejudice.evidence import Options

DRAWS = 1_000
TARGET = 0.92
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


EFFECTS = {
    "instrument": ("z -> s -> y; s <- h -> y", "total"),
    "front door": ("s -> m -> y; s <- h -> y", "total"),
    "mediator confounded with Y": ("s -> m -> y; s -> y; m <- h -> y", "direct"),
    "mediator confounded with S": ("s -> m -> y; s -> y; s <- h -> m", "direct"),
    "recanting witness": ("s -> m -> e -> y; m -> y", ["s -> m -> y"]),
    "selection": ("s -> m -> y; s -> y; m <- h -> y", "total"),
    "missing outcomes": ("s -> m <- z; s -> y; m <- h -> y", "total"),
    "random graphs": (None, None),
}


def falls_short(outcomes):
    """Whether some end's coverage is below the target, at the 1% level over all the ends."""
    hits = np.array(outcomes, dtype=bool)
    return not len(hits) or binom.cdf(hits.sum(axis=0), len(hits), TARGET).min() * hits.shape[1] < 0.01


def ends_of(causation):
    return [end for bounds in causation.bounds.values() for end in (bounds.lower, bounds.upper)]


def covered(estimates, truth):
    """For each estimate. An undefined interval covers nothing."""
    low, high = np.transpose([estimate.interval() for estimate in estimates])
    return (low <= np.add(truth, 5e-5)) & (high >= np.subtract(truth, 5e-5))


def random_models(name, rows, runs, rng):
    """Each run draws a new model and takes the next of these sizes, so the figure averages over models."""
    edges, levels = MODELS[name]
    for run in range(runs):
        model = StructuralModel(edges, rng, levels)

        def bounds(*sampling, model=model):
            experiment = model.experiment(*sampling) if name == "experiment" else None
            data, settings = model.data(*sampling), {"counts": "n", "draws": DRAWS if sampling else 100}
            return ends_of(cf.probabilities_of_causation(data, model.graph, False, experiment, **settings))

        yield covered(bounds(rows[run % len(rows)], rng), [end.value for end in bounds()])


def effects(name, rows, runs, rng):
    """The same for the two ends of an effect."""
    for run in range(runs):
        edges, effect = EFFECTS[name]
        model = StructuralModel(edges or six_nodes(rng), rng)
        while not model.paths():
            model = StructuralModel(six_nodes(rng), rng)
        effect = effect or rng.choice(["total", "direct" if model.dag.has_edge("s", "y") else "total"])
        graph, cells, known = model.graph, model.data(), None
        if name == "selection":
            graph, cells = declared(edges, selected="m"), cells.query("m == 1").drop(columns="m")
            known = [cf.Share({"s": 0}, model.mean(model.world()["s"] == 0))] * (run % 4 < 2)
        if name == "missing outcomes":
            cells = cells.assign(y=cells["y"].where(cells["m"] == 1))
        found, truth = (
            cf.causal_effect(data, graph, effect, assume=known, counts="n", draws=draws, seed=run)
            for data, draws in ((resampled(cells, rows[run % len(rows)], rng), DRAWS), (cells, 100))
        )
        yield covered([found.lower, found.upper], [truth.lower.value, truth.upper.value])


def adjusted_truth(share, rates):
    """The six ends, and the direct and spurious parts, from each person's chance of S = 1 and two rates."""
    protected, unprotected = rates.T
    benefit = np.maximum(unprotected - protected, 0), np.minimum(unprotected, 1 - protected)
    populations = (share, unprotected), (1 - share, 1 - protected), (np.ones_like(share),) * 2
    ends = [group @ end / (group @ at_stake) for group, at_stake in populations for end in benefit]
    own, counterfactual = (1 - share) @ rates / (1 - share).sum()
    return [*ends, counterfactual - own, share @ unprotected / share.sum() - counterfactual]


def adjusted_runs(sample, population, runs):
    truth = adjusted_truth(*population())
    for _ in range(runs):
        frame = sample()
        if frame["s"].nunique() < 2 or not frame["y"].any():
            continue
        graph = declared([("s", "y"), *product(frame.columns.drop(["s", "y"]), "sy")])
        dataset, options = encode(frame, graph), Options(draws=DRAWS)
        hits = covered(ends_of(causation_of(dataset, options)), truth[:6])
        try:
            parts = decompose_dataset(dataset, options)
        except cf.DataError:
            yield [*hits, False, False]
        else:
            yield [*hits, *covered([parts.direct, parts.spurious], truth[6:])]


def drawn(features, share, rates, rng):
    group = rng.binomial(1, share)
    return pd.DataFrame({"s": group, "y": rng.binomial(1, rates[np.arange(len(group)), group]), **features})


def discrete(scenario, effect, runs, rng):
    return adjusted_runs(
        lambda: scenario.sample(effect, rng), lambda: scenario.chances(400_000, effect, rng)[1:], runs
    )


def continuous(shape, effect, runs, rng, group_logit=0):
    def people(rows):
        features = mixed_scenarios.standard(rows, rng)
        logit = shape(features)
        return features, expit(logit + group_logit), expit(logit[:, None] + [0, effect])

    return adjusted_runs(lambda: drawn(*people(2_000), rng), lambda: people(400_000)[1:], runs)


def no_effect(rows, runs, rng):
    """Equal rates in eight strata: every lower bound sits on its kink."""
    cells = pd.DataFrame(product(range(8), range(2), range(2)), columns=["z", "s", "y"]).assign(n=1.0)

    def sample():
        counted = resampled(cells, rows, rng)
        return counted.loc[counted.index.repeat(counted.pop("n"))]

    return adjusted_runs(sample, lambda: (np.full(1, 0.5), np.full((1, 2), 0.5)), runs)


def skewed(runs, rng):
    """A lognormal and a heavy-tailed covariate, a step in the rates, and an effect that changes sign."""

    def people(rows):
        a, b = rng.lognormal(size=rows), rng.standard_t(3, rows)
        logit = 0.8 * np.log(a) + 0.7 * (b > 0.5)
        rates = expit(np.column_stack([logit - 0.5, logit - 0.5 + 0.8 * np.tanh(b + 0.5)]))
        return {"a": a, "b": b}, expit(logit - 0.3), rates

    return adjusted_runs(lambda: drawn(*people(800), rng), lambda: people(400_000)[1:], runs)


def blanks(runs, rng, rows=800):
    """Half of the other group's refusals lack a continuous mediator. Only the direct part is everyone's."""
    graph, x = declared("s -> x -> y; s -> y"), rng.normal(size=400_000)
    truth = np.mean(expit(x + 0.5) - expit(x))
    for _ in range(runs):
        s = rng.integers(2, size=rows)
        x = rng.normal(0.6 * s)
        y = rng.binomial(1, expit(x + 0.5 * s))
        frame = pd.DataFrame({"s": s, "y": y, "x": np.where(rng.random(rows) < (s > y) / 2, np.nan, x)})
        yield covered([cf.decompose(frame, graph, draws=DRAWS).direct], [truth])


def mediated_amount(runs, rng, rows=500):
    """The direct effect on a number, among everyone, with a continuous covariate and mediator."""
    graph = cf.FairnessGraph(
        "s -> m -> y; s -> y; s <- z -> y; z -> m", outcome="y", sensitive="s", protected=0
    )
    for _ in range(runs):
        z = rng.uniform(-1.5, 1.5, rows)
        s = rng.binomial(1, expit(0.7 * z))
        m = rng.normal(0.4 * s + 0.5 * z)
        y = np.sin(2 * z) + m + s * (0.5 + 0.3 * m) + rng.laplace(size=rows)
        found = cf.causal_effect(pd.DataFrame({"z": z, "s": s, "m": m, "y": y}), graph, "direct", draws=DRAWS)
        low, high = found.interval()
        yield [low <= 0.5 <= high]


def designs(runs, rng):
    # These three were written after the methods' constants were set. Tune nothing on them.
    for held_out in skewed, blanks, mediated_amount:
        yield f"held out: {held_out.__name__}", held_out(runs, rng)
    for name in EFFECTS:
        yield f"effect: {name}", effects(name, (300, 5_000), runs, rng)
    for name in MODELS:
        yield f"benefit: {name}", random_models(name, (300, 5_000), runs, rng)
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
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", default="", help="run the designs whose name matches this pattern")
    parser.add_argument("--seed", type=int, default=1919)
    arguments, failed = parser.parse_args(), []
    print("| Design | Both ends of the effect, or of PN, PS and PNS; then any direct and spurious parts |")
    rng = np.random.default_rng(arguments.seed)
    for design, runs in designs(arguments.runs, rng):
        if re.search(arguments.only, design):
            # Each design has its own stream, so that running it alone gives the same figures.
            rng.bit_generator.state = np.random.PCG64([arguments.seed, *design.encode()]).state
            outcomes = list(runs)
            failed += [design] * bool(falls_short(outcomes))
            print(f"| {design} | {' | '.join(f'{s:.3f}' for s in np.mean(outcomes, axis=0))} |", flush=True)
    sys.exit(f"Below {TARGET:.0%}: {'; '.join(failed)}" if failed else 0)
