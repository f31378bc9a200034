"""Random structural models over discrete nodes, solved by listing every kind of person.

The sensitive node is ``s``, with 0 protected and 1 unprotected, and the outcome is ``y``, with 1 favourable.
Nodes whose names start with ``h`` are hidden, and those that start with ``e`` are explainable.
"""

import networkx as nx
import numpy as np
import pandas as pd

import causalfair as cf

POPULATION = 10**10  # Counts this large stand for exact probabilities.


def declared(edges, **roles):
    nodes = cf.FairnessGraph(edges, outcome="y", sensitive="s").nodes
    roles = {
        "hidden": [n for n in nodes if n[0] == "h"],
        "explainable": [n for n in nodes if n[0] == "e"],
    } | roles
    return cf.FairnessGraph(
        edges, outcome="y", favorable=1, sensitive="s", protected=0, unprotected=1, **roles
    )


def random_edges(rng, density=0.5):
    """Earlier nodes, mediators and a bystander, with hidden causes of random pairs."""
    order = ["z", "x", "s", *rng.permutation(["e", "m"]), "y"]
    order.insert(rng.integers(2, len(order) + 1), order.pop(1))
    order = order if rng.random() < 0.3 else ["z", "x", *(node for node in order if node not in "zx")]
    edges = [(a, b) for place, a in enumerate(order) for b in order[place + 1 :] if rng.random() < density]
    for hidden in ("h1", "h2")[: rng.integers(3)]:
        edges += [(hidden, node) for node in rng.choice(order, rng.choice([2, 2, 3]), replace=False)]
    return [("s",), ("y",), *edges]


def six_nodes(rng):
    """Three to six observed nodes in any order, with up to three hidden causes."""
    others = list(rng.permutation(["a", "b", "e", "m"])[: rng.integers(1, 5)])
    order = [*others, "y"]
    order.insert(rng.integers(min(len(others), 2) + 1), "s")
    if rng.random() < 0.15:
        order[-2:] = order[-2:] if order[-2] == "s" else order[:-3:-1]
    density = rng.uniform(0.4, 0.8)
    edges = [(a, b) for place, a in enumerate(order) for b in order[place + 1 :] if rng.random() < density]
    for hidden in ("h1", "h2", "h3")[: rng.choice([0, 1, 1, 2, 2, 3])]:
        edges += [(hidden, node) for node in rng.choice(order, rng.choice([2, 2, 2, 3]), replace=False)]
    return [*zip(order), *edges]


class StructuralModel:
    """Each node is a random function of its parents and of a noise of its own."""

    def __init__(self, edges, rng, levels=None, *, monotone=False):
        self.graph = declared(edges)
        self.dag = self.graph.to_networkx()
        self.order = list(nx.lexicographical_topological_sort(self.dag))
        self.levels = dict.fromkeys(self.order, 2) | (levels or {})
        kinds = [self.levels[node] + 2 * bool(self.dag.in_degree(node)) for node in self.order]
        self.noise = dict(zip(self.order, np.indices(kinds).reshape(len(kinds), -1), strict=True))
        self.share, self.tables = 1.0, {}
        for node, count in zip(self.order, kinds, strict=True):
            size, shape = self.levels[node], [self.levels[parent] for parent in self._parents(node)]
            table = rng.integers(size, size=(count, *shape))
            # Some people take each value whatever their parents, so that every stratum occurs.
            table[:size] = np.arange(size).reshape(-1, *[1] * len(shape))
            for axis in range(1, table.ndim) if monotone else ():
                table = np.sort(table, axis=axis)
            self.tables[node] = table
            chances = rng.dirichlet(np.where(np.arange(count) < size, 1.0, 2.0)) + 0.02
            self.share = self.share * (chances / chances.sum())[self.noise[node]]

    def _parents(self, node):
        return sorted(self.dag.predecessors(node))

    def world(self, **fixed):
        """Everyone's values when some nodes are set, each to one value or to a value for each person."""
        values = {}
        for node in self.order:
            natural = self.tables[node][self.noise[node], *(values[parent] for parent in self._parents(node))]
            values[node] = np.broadcast_to(fixed.get(node, natural), natural.shape)
        return values

    def along(self, paths, side=0):
        """Everyone's outcome when ``s`` is the other value along these paths, and ``side`` along the rest."""

        def value(path):
            node = path[0]
            if node == "s":
                return np.full(len(self.share), 1 - side if path in paths else side)
            return self.tables[node][self.noise[node], *(value((p, *path)) for p in self._parents(node))]

        return value(("y",))

    def paths(self):
        return sorted(map(tuple, nx.all_simple_paths(self.dag, "s", "y")))

    def effect(self, paths, side=0, among=True):
        """The true effect along these paths, unprotected minus protected."""
        return (1 - 2 * side) * self.mean(self.along(paths, side) - self.along([], side), among)

    def mean(self, values, among=True):
        return float((self.share * among) @ values / (self.share * among).sum())

    def causation(self, among=True, held=()):
        """The true PN, PS and PNS, with the nodes in ``held`` kept at their actual values."""
        actual = self.world()
        kept = {node: actual[node] for node in held}
        benefit = (self.world(s=1, **kept)["y"] == 1) & (self.world(s=0, **kept)["y"] != 1)
        s, y = actual["s"], actual["y"] == 1
        return [self.mean(benefit, among & people) for people in ((s == 1) & y, (s == 0) & ~y, s < 2)]

    def data(self, rows=POPULATION, rng=None, **fixed):
        """The observed cells with counts in ``n``: a sample if there is a generator, else the population."""
        observed = {node: values for node, values in self.world(**fixed).items() if node[0] != "h"}
        cells = pd.DataFrame(observed).assign(n=self.share).groupby(list(observed), as_index=False).sum()
        return resampled(cells, rows, rng) if rng else cells.assign(n=(cells["n"] * rows).round().astype(int))

    def experiment(self, rows=POPULATION, rng=None):
        return pd.concat([self.data(rows, rng, s=arm) for arm in range(self.levels["s"])], ignore_index=True)


def resampled(cells, rows, rng):
    return cells.assign(n=rng.multinomial(rows, cells["n"] / cells["n"].sum()))
