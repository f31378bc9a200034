"""The engine against structural models with known truth, on random graphs of up to six nodes.

Whether an effect is identified is judged apart from the engine: by a search for a hedge, and for a recanting
witness or district.
"""

import argparse
import time
from collections import Counter
from itertools import combinations

import networkx as nx
import numpy as np

import causalfair as cf
from benchmarks.structural_models import StructuralModel, six_nodes

EXACT = {"counts": "n", "draws": 100}
SLACK = 5e-5


def districts(model, nodes):
    ties = nx.Graph()
    ties.add_nodes_from(nodes)
    for hidden in model.graph.hidden:
        nx.add_path(ties, [child for child in model.dag.successors(hidden) if child in nodes])
    return list(nx.connected_components(ties))


def is_identified(model, paths):
    """Shpitser's (2013) criterion for the effect along these paths among everyone."""
    observed = model.dag.subgraph(node for node in model.dag if node[0] != "h")
    causes = {"y"} | nx.ancestors(observed.subgraph(set(observed) - {"s"}), "y")
    for part in districts(model, causes):
        if len({path in paths for path in model.paths() if path[1] in part}) > 1:
            return False
        rest = sorted(set(observed) - part)
        for more in (set(each) for size in range(len(rest)) for each in combinations(rest, size + 1)):
            inside = observed.subgraph(part | more)
            rooted = all(nx.descendants(inside, node) & part for node in more)
            if rooted and len(districts(model, part | more)) == 1:
                return False
    return True


def trial(seed):
    """What was checked on one graph. It raises if a truth is outside, or a formula is not exact."""
    rng = np.random.default_rng([1, seed])
    model = StructuralModel(six_nodes(rng), rng)
    data, graph, paths, side, seen = model.data(), model.graph, model.paths(), seed % 2, Counter()
    baseline, direct = ("protected", "unprotected")[side], [path for path in paths if len(path) == 2]
    some = [path for path in paths if rng.random() < 0.5]
    asked = [("total", paths), ("direct", direct), *[(some, some)] * bool(some)]

    def check(kind, bounds, truth):
        assert bounds.lower.value - SLACK <= truth <= bounds.upper.value + SLACK, (
            seed,
            kind,
            truth,
            str(bounds),
        )
        seen[kind] += 1

    for effect, along in asked:
        found = cf.causal_effect(data, graph, effect, baseline, **EXACT)
        check("effects", found, model.effect(along, side))
        assert not found.contradiction, (seed, found.contradiction)
        if not along or is_identified(model, along):
            assert found.identified and found.formula, (seed, effect, str(found))
            seen["effects identified"] += 1
        else:
            seen["effects bounded sharply"] += found.sharp
    causation = cf.probabilities_of_causation(data, graph, **EXACT)
    for result, held in (causation, ()), (causation.held_fixed, ["e"]):
        for bounds, truth in (
            zip(result.bounds.values(), model.causation(held=held), strict=True) if result else ()
        ):
            check("probabilities", bounds, truth)
    seen["graphs with sharp probabilities"] += causation.sharp
    actual, parts = model.world(), cf.decompose(data, graph, baseline, **EXACT).bounds
    first, second, causal = (
        model.effect(along, side, actual["s"] == side)
        for along in (direct, [path for path in paths if "e" not in path], paths)
    )
    gap = model.mean(actual["y"], actual["s"] == 1) - model.mean(actual["y"], actual["s"] == 0)
    truths = {"direct": first, "indirect": causal - first, "spurious": gap - causal}
    for name, truth in (truths | {"explainable": causal - second, "unexplainable": second - first}).items():
        check("parts of the gap", parts[name], truth)
    return seen


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments, total, slowest = parser.parse_args(), Counter(), 0.0
    for seed in range(arguments.first, arguments.first + arguments.graphs):
        start = time.process_time()
        total += trial(seed)
        slowest = max(slowest, time.process_time() - start)
    print(*(f"{name}: {count}" for name, count in total.items()), f"slowest graph: {slowest:.1f} s", sep="\n")
