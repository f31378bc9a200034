"""Sampling and simulation studies, beside pgmpy."""

import itertools
import tracemalloc
import warnings

import numpy as np

import causalfair as cf
from benchmarks import harness
from causalfair.generative import GenerativeModel, Table

KINDS = ["direct", "indirect", "explainable_indirect"]


def thirty_nodes():
    """Binary nodes with up to three parents each; three of the 28 features are explainable."""
    rng = np.random.default_rng(0)
    names = ["S", *(f"X{number}" for number in range(28)), "Y"]
    parents = {name: rng.permutation(names[:place])[:3].tolist() for place, name in enumerate(names)}
    edges = [(parent, name) for name in names for parent in parents[name]]
    graph = cf.FairnessGraph(
        edges, sensitive="S", protected=0, outcome="Y", favorable=1, explainable=names[1:4]
    )
    tables = {
        name: Table(rng.dirichlet([2, 2], [2] * len(given)), given, [0, 1]) for name, given in parents.items()
    }
    return GenerativeModel(graph, tables)


def non_linear():
    """Five nodes, three of which are NumPyro functions."""
    import jax.numpy as jnp
    from numpyro import distributions as dist

    edges = "S -> A -> B -> Y; S -> B; A <- Z -> Y; A -> Y; S -> Y"
    graph = cf.FairnessGraph(
        edges, sensitive="S", protected=0, outcome="Y", favorable=1, explainable=["A", "Z"]
    )
    functions = {
        "A": lambda S, Z: dist.Gamma(2.0, 2 * jnp.exp(-0.4 * S - 0.3 * jnp.tanh(Z))),
        "B": lambda S, A: dist.Normal(jnp.sin(A) + 0.5 * S, 1.0),
        "Y": lambda S, A, B, Z: dist.Bernoulli(logits=0.3 * S + jnp.log1p(A) * B - 0.3 * Z**2),
    }
    roots = {"S": {0: 0.4, 1: 0.6}, "Z": cf.LinearGaussian()}
    return GenerativeModel(graph, roots | {node: cf.Distribution(one) for node, one in functions.items()})


def time_non_linear():
    model = non_linear()
    for work, call in {
        "True indices, first call with JAX's compilation": model.true_indices,
        "True indices, second call": model.true_indices,
        "True prejudice of all six kinds": model.true_prejudice,
        "A study of 3 tests, 100 replicates of 500 rows, with its truth": lambda: cf.study(
            model, 500, 100, KINDS
        ),
    }.items():
        harness.report(f"{work}, five non-linear nodes", harness.seconds(call, repeats=1, warm=False))


def compare(name, model, rows, kinds, replicates):
    from pgmpy.ci_tests import GSq

    network, seeds = model.to_pgmpy(), itertools.count()

    def simulate(size):
        return network.simulate(size, seed=next(seeds), show_progress=False)

    def replicate():
        test = GSq(simulate(2_000))
        for claim in map(model.graph.independence, kinds):
            test.run_test(claim.first, *claim.others, list(claim.given))

    ours = harness.seconds(lambda: model.sample(rows))
    theirs = harness.seconds(lambda: simulate(rows), repeats=1, warm=False)
    harness.report(f"Sample {rows:,} rows, {name}", ours, "pgmpy simulate", theirs)
    ours = harness.seconds(lambda: cf.study(model, 2_000, replicates, kinds), repeats=3) / replicates
    work = f"One replicate of 2,000 rows, {len(kinds)} tests, {name}"
    peer = "pgmpy simulate and GSq (draws rows where we draw a table; gives no interval)"
    harness.report(work, ours, peer, harness.seconds(replicate, repeats=3))


def peak_megabytes(replicates):
    tracemalloc.start()
    cf.study("admissions", 2_000, replicates, KINDS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main():
    harness.parser(__doc__).parse_args()
    warnings.simplefilter("ignore")  # pgmpy's.
    time_non_linear()
    compare("admissions", cf.scenarios.admissions(), 500_000, KINDS, 10_000)
    # GSq would allocate all 2^28 strata for direct prejudice, so only our own time is given with that test.
    wide = thirty_nodes()
    compare("30 nodes", wide, 100_000, KINDS[1:], 10_000)
    every_kind = harness.seconds(lambda: cf.study(wide, 2_000, 20), repeats=1, warm=False) / 20
    harness.report("One replicate of 2,000 rows, all six kinds, 30 nodes", every_kind)
    for replicates in (10_000, 100_000):
        print(f"Peak memory of {replicates:,} replicates: {peak_megabytes(replicates):.1f} MB")


if __name__ == "__main__":
    main()
