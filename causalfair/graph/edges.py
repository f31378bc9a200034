"""Edges as users give them: arrow text, pairs, or a networkx or pgmpy graph.

networkx is imported where it is used, so that a graph without edges does not wait for it.
"""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from causalfair.errors import GraphError, listing, suggestion

if TYPE_CHECKING:
    import networkx as nx

INTERSECTION = " & "  # Joins the names of sensitive columns, and their values.
Edges: TypeAlias = "str | Iterable[Any] | nx.DiGraph[Any]"
DAG: TypeAlias = "nx.DiGraph[str]"

_OUTSIDE_QUOTES = r'(?=(?:[^"]*"[^"]*")*[^"]*$)'
_STATEMENT_END = re.compile(r"[;\n]" + _OUTSIDE_QUOTES)
_ARROW = re.compile(r"(<->|-->|->|<-|→|←|↔)" + _OUTSIDE_QUOTES)


def read_edges(edges: Edges) -> tuple[DAG, list[str]]:
    """The directed graph, and the nodes that the notation itself marks as hidden."""
    import networkx as nx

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
    for edge in edges if isinstance(edges, Iterable) and not isinstance(edges, str) else [edges]:
        if isinstance(edge, str):
            hidden += _add_arrows(dag, edge)
        elif isinstance(edge, tuple | list) and len(edge) in (1, 2):
            nx.add_path(dag, map(str, edge))
        else:
            raise GraphError(f"{edge!r} is not an edge. Give pairs such as ('Gender', 'Dept').")
    return dag, hidden


def common_cause(left: str, right: str) -> str:
    """The name of the hidden node that ``left <-> right`` stands for."""
    return "cause of " + " and ".join(sorted((left, right)))


def _add_arrows(dag: DAG, text: str) -> list[str]:
    """Gives the hidden nodes that were added."""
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
    return hidden


def merge_nodes(dag: DAG, columns: tuple[str, ...]) -> DAG:
    import networkx as nx

    merged: DAG = nx.relabel_nodes(dag, dict.fromkeys(columns, INTERSECTION.join(columns)))
    merged.remove_edges_from([(INTERSECTION.join(columns),) * 2])
    return merged


def check_structure(dag: DAG, with_role: list[str]) -> None:
    import networkx as nx

    if not nx.is_directed_acyclic_graph(dag):
        cycle = [edge[0] for edge in nx.find_cycle(dag)]
        raise GraphError(f"The edges form a cycle: {' -> '.join([*cycle, cycle[0]])}. Remove one of them.")
    for name in with_role:
        if name not in dag:
            raise GraphError(
                f"{name!r} has a role but no edge.{suggestion(name, set(dag) - set(with_role))} "
                f"The edges name {listing(dag)}. Add its edges, or drop its role."
            )
