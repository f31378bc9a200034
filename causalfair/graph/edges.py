"""Edges as users give them: arrow text, pairs, or a networkx or pgmpy graph."""

import re
from collections.abc import Iterable
from typing import Any, TypeAlias

import networkx as nx

from causalfair.errors import GraphError

INTERSECTION = " & "  # Joins the names of sensitive columns, and their values.
Edges: TypeAlias = "str | Iterable[Any] | nx.DiGraph[Any]"
DAG: TypeAlias = "nx.DiGraph[str]"

_OUTSIDE_QUOTES = r'(?=(?:[^"]*"[^"]*")*[^"]*$)'
_STATEMENT_END = re.compile(r"[;\n]" + _OUTSIDE_QUOTES)
_ARROW = re.compile(r"(<->|-->|->|<-|→|←|↔)" + _OUTSIDE_QUOTES)


def read_edges(edges: Edges) -> tuple[DAG, list[str]]:
    """The directed graph, and the nodes that the notation itself marks as hidden."""
    if isinstance(edges, str):
        return _read_arrows(edges)
    dag: DAG = nx.DiGraph()
    if isinstance(edges, nx.Graph):
        if not edges.is_directed():
            raise GraphError(
                "The graph is undirected. Give a directed graph, with edges from cause to effect."
            )
        dag.add_nodes_from(map(str, edges.nodes))
        dag.add_edges_from((str(cause), str(effect)) for cause, effect in edges.edges())
        return dag, sorted(map(str, getattr(edges, "latents", ())))
    hidden: list[str] = []
    for edge in edges if isinstance(edges, Iterable) else [edges]:
        if isinstance(edge, str):
            part, part_hidden = _read_arrows(edge)
            dag.update(part)
            hidden += part_hidden
        elif isinstance(edge, tuple | list) and len(edge) in (1, 2):
            nx.add_path(dag, map(str, edge))
        else:
            raise GraphError(f"{edge!r} is not an edge. Give pairs such as ('Gender', 'Dept').")
    return dag, hidden


def common_cause(left: str, right: str) -> str:
    """The name of the hidden node that ``left <-> right`` stands for."""
    return "cause of " + " and ".join(sorted((left, right)))


def _read_arrows(text: str) -> tuple[DAG, list[str]]:
    dag: DAG = nx.DiGraph()
    hidden = []
    for statement in filter(str.strip, _STATEMENT_END.split(text)):
        parts = _ARROW.split(statement)
        names = [part.strip().removeprefix('"').removesuffix('"') for part in parts[::2]]
        if not all(names):
            raise GraphError(
                f"An arrow in {statement.strip()!r} lacks a node. Write edges as 'A -> B; B -> C'."
            )
        dag.add_nodes_from(names)
        for left, arrow, right in zip(names, parts[1::2], names[1:], strict=False):
            if arrow in ("<->", "↔"):
                cause = common_cause(left, right)
                dag.add_edges_from([(cause, left), (cause, right)])
                hidden.append(cause)
            elif arrow in ("<-", "←"):
                dag.add_edge(right, left)
            else:
                dag.add_edge(left, right)
    return dag, hidden
