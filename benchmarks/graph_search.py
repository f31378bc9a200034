"""Recovery of random six-node graphs by the PC search, with our tests and with pgmpy's."""

import argparse
import warnings
from itertools import combinations

import numpy as np
import pandas as pd

import causalfair as cf

NODES, ROWS = [*"SABCDY"], 1_000


def simulated(kind, seed):
    rng = np.random.default_rng(seed)
    edges, columns = (
        [pair for pair in combinations(NODES, 2) if rng.random() < 0.35],
        {"S": rng.integers(2, size=ROWS)},
    )
    for node in NODES[1:]:
        parents = [
            (columns[one] - columns[one].mean()) / columns[one].std() for one, child in edges if child == node
        ]
        shapes = [np.cos(1.5 * x) * 1.5 if kind == "curved" and len(set(x)) > 2 else x for x in parents]
        values = sum(rng.choice([-1, 1]) * rng.uniform(0.4, 0.8) * x for x in shapes) + rng.normal(size=ROWS)
        columns[node] = np.digitize(values, [-0.5, 0.5]) if kind == "discrete" else values
    return pd.DataFrame(columns), set(map(frozenset, edges))


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--graphs", type=int, default=200)
    graphs = arguments.parse_args().graphs
    warnings.simplefilter("ignore")
    from pgmpy.causal_discovery import PC

    print("| Data | True edges | Ours: missed, extra | pgmpy's test: missed, extra |")
    for kind, test in ("discrete", "chi_square"), ("linear", "pearsonr"), ("curved", "pearsonr"):
        totals, read = np.zeros(5, dtype=int), {"categorical": NODES[1:] * (kind == "discrete")}
        graph = cf.FairnessGraph(sensitive="S", protected=0, outcome="Y", unexplainable=NODES[1:-1], **read)
        for seed in range(graphs):
            data, truth = simulated(kind, seed)
            theirs = PC("stable", test, significance_level=0.01, max_cond_vars=4, show_progress=False).fit(
                data
            )
            found = [
                set(map(frozenset, one))
                for one in (cf.suggest_graph(data, graph).directions, theirs.skeleton_.edges)
            ]
            totals += [len(truth), *(len(wrong) for one in found for wrong in (truth - one, one - truth))]
        print("| {} | {} | {}, {} | {}, {} ({}) |".format(kind, *totals, test), flush=True)


if __name__ == "__main__":
    main()
