"""The open paths between the sensitive feature and the outcome."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import networkx as nx

from causalfair.errors import LimitError
from causalfair.graph.edges import DAG
from causalfair.limits import MAX_PATHS


@dataclass(frozen=True)
class OpenPath:
    """A path without a collider. ``nodes`` run from S to Y, and every arrow points away from ``source``."""

    nodes: tuple[str, ...]
    source: str
    kind: Literal["direct", "explainable", "red-lining"]

    @property
    def causal(self) -> bool:
        """Whether S causes Y along this path, as against sharing a cause with it."""
        return self.source == self.nodes[0]

    @property
    def edges(self) -> tuple[tuple[str, str], ...]:
        turn = self.nodes.index(self.source)
        return (*pairwise(self.nodes[turn::-1]), *pairwise(self.nodes[turn:]))

    def __str__(self) -> str:
        turn = self.nodes.index(self.source)
        return " <- ".join([*self.nodes[:turn], " -> ".join(self.nodes[turn:])])


def open_paths(dag: DAG, sensitive: str, outcome: str, explainable: Collection[str]) -> tuple[OpenPath, ...]:
    found: list[OpenPath] = []
    begun: list[tuple[tuple[str, ...], str]] = [((sensitive,), sensitive)]
    while begun:
        nodes, source = begun.pop()
        if (last := nodes[-1]) == outcome:
            excused = any(node in explainable for node in nodes)
            found.append(
                OpenPath(
                    nodes, source, "direct" if len(nodes) == 2 else "explainable" if excused else "red-lining"
                )
            )
            if len(found) > MAX_PATHS:
                raise LimitError(f"The graph has more than {MAX_PATHS:,} open paths, too many to list.")
            continue
        steps = [(child, source) for child in dag.successors(last) if child not in nodes]
        if len(steps) > 1 or last == source:
            # Stepping only where Y can still be reached keeps the work in step with the paths found.
            rest = nx.restricted_view(dag, nodes, [])
            leads_down = nx.ancestors(rest, outcome) | {outcome}
            steps = [step for step in steps if step[0] in leads_down]
            for parent in dag.predecessors(last) if last == source else ():
                if parent in leads_down or nx.ancestors(rest, parent) & leads_down:
                    steps.append((parent, parent))
        begun += [((*nodes, node), turn) for node, turn in steps]
    return tuple(sorted(found, key=lambda path: (not path.causal, len(path.nodes), path.nodes)))


def unfair_edges(
    dag: DAG, sensitive: str, outcome: str, explainable: Collection[str]
) -> set[tuple[str, str]]:
    """The edges of the open paths that hold no explainable feature, found without listing the paths.

    An edge is on one when its head, and some node from its tail upwards, reach S and Y by routes that do not
    meet. By Menger's theorem they do unless they share a gate: a last node that all their routes pass.
    """
    rest = dag.copy()
    rest.remove_nodes_from(explainable)
    upstream: nx.DiGraph[object] = nx.DiGraph()
    upstream.add_nodes_from(rest)
    upstream.add_edges_from(rest.reverse().edges)
    ends = object()
    upstream.add_edges_from([(ends, sensitive), (ends, outcome)])
    dominator = nx.immediate_dominators(upstream, ends)
    order = [node for node in nx.topological_sort(rest) if node in dominator]
    gate: dict[object, str] = {}
    for node in reversed(order):
        gate[node] = node if dominator[node] is ends else gate[dominator[node]]
    gates_above: dict[str, set[str]] = {}
    for node in order:
        gates_above[node] = {gate[node]}.union(*(gates_above[parent] for parent in rest.predecessors(node)))
    return {(tail, head) for tail, head in rest.edges if head in gate and gates_above[tail] - {gate[head]}}
