"""Random models, and their distributions by brute force."""

from itertools import combinations

import numpy as np
from scipy.special import rel_entr

from causalfair import FairnessGraph
from causalfair.generative import GenerativeModel, LinearGaussian, Table


def random_graph(rng, **sides):
    """Any order of the nodes, so that S may have causes and Y effects."""
    names = ["S", "Y", *"ABCD"[: rng.integers(1, 5)]]
    edges = [pair for pair in combinations(rng.permutation(names).tolist(), 2) if rng.random() < 0.55]
    roles = {"explainable": [], "unexplainable": [], "hidden": []}
    for name in names[2:]:
        roles[rng.choice(list(roles), p=[0.4, 0.4, 0.2])].append(name)
    return FairnessGraph([*edges, *zip(names)], sensitive="S", outcome="Y", **roles, **sides)


def parents_in(graph, node):
    return [cause for cause, effect in graph.edges if effect == node]


def random_tables(seed, zeros=False):
    """A model, and its joint probabilities with the axes of ``model.graph.nodes``."""
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, protected=0, favorable=1)
    sizes = {node: rng.integers(2, 4) for node in graph.nodes}
    mechanisms, operands = {}, []
    for node in graph.nodes:
        given = parents_in(graph, node)
        table = rng.dirichlet(np.ones(sizes[node]), [sizes[parent] for parent in given])
        if zeros and given:
            table *= (rng.random(table.shape) < 0.6) | (table == table.max(axis=-1, keepdims=True))
            table /= table.sum(axis=-1, keepdims=True)
        mechanisms[node] = Table(table, given, range(sizes[node]))
        operands += [table, [graph.nodes.index(member) for member in (*given, node)]]
    return GenerativeModel(graph, mechanisms), np.einsum(*operands, list(range(len(sizes))))


def joint_of(model, nodes):
    """The product of all of a discrete model's tables, summed down to these nodes."""
    order, operands = list(model.network), []
    for node, kernel in model.network.items():
        operands += [model.network.table(node), [order.index(member) for member in (*kernel.parents, node)]]
    return np.einsum(*operands, [order.index(node) for node in nodes], optimize=len(order) > 8)


def information(joint, nodes, first, others, given=()):
    def entropy(*kept):
        margin = joint.sum(axis=tuple(axis for axis, node in enumerate(nodes) if node not in kept))
        return -rel_entr(margin, 1).sum()

    return (
        entropy(first, *given) + entropy(*others, *given) - entropy(first, *others, *given) - entropy(*given)
    )


def random_gaussian(seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng)
    mechanisms = {
        node: LinearGaussian(
            {parent: rng.normal() for parent in parents_in(graph, node)},
            intercept=rng.normal(),
            sd=rng.uniform(0.5, 2),
        )
        for node in graph.nodes
    }
    return GenerativeModel(graph, mechanisms)


def moments(model, nodes):
    """The mean and covariance of a linear-Gaussian model, by inverting its equations."""
    order = list(model.network)
    equations = np.eye(len(order))
    for row, kernel in zip(equations, model.network.values(), strict=True):
        for term in kernel.terms:
            row[order.index(kernel.parents[term.places[0]])] -= term.weights[0]
    inverse = np.linalg.inv(equations)[[order.index(node) for node in nodes]]
    intercepts, sds = zip(
        *((kernel.intercept[0], kernel.sd) for kernel in model.network.values()), strict=True
    )
    return inverse @ intercepts, (inverse * np.square(sds)) @ inverse.T


def gaussian_information(model, first, others, given=()):
    def volume(*nodes):
        return np.linalg.slogdet(moments(model, nodes)[1])[1] if nodes else 0

    together = volume(first, *others, *given) + volume(*given)
    return (volume(first, *given) + volume(*others, *given) - together) / 2
