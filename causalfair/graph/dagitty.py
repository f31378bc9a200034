"""Graphs to and from DAGitty text.

``exposure`` marks S, ``outcome`` Y, ``adjusted`` X(E), ``latent`` a hidden node and ``selected`` one on which
the sample was chosen. DAGitty has no place for protected and favourable values, so those are given beside the
text.
"""

import re
from collections import deque
from itertools import product
from typing import Any

import networkx as nx

from causalfair.errors import GraphError, listing
from causalfair.graph.edges import DAG, INTERSECTION, common_cause

_MARK_OF_ROLE = {
    "sensitive": "exposure",
    "outcome": "outcome",
    "explainable": "adjusted",
    "hidden": "latent",
    "selected": "selected",
}
_ROLE_OF_MARK = {mark: role for role, mark in _MARK_OF_ROLE.items()} | {
    **{mark[0]: role for role, mark in _MARK_OF_ROLE.items()},
    "source": "sensitive",
    "target": "outcome",
    "unobserved": "hidden",
    "u": "hidden",
    "explainable": "explainable",
}
_ARROWS = ("->", "<-", "<->")
_PUNCTUATION = frozenset("{}[]=,;")
_GRAPH_TYPES = ("dag", "digraph", "graph", "mag", "pdag", "pag")
_SETTINGS = ("graph", "node")  # Followed by [name=value], these set how the graph is drawn.
# Inside quotes, a backslash is itself unless it escapes a quote or joins two lines.
_ESCAPE = re.compile(r'\\(?:(")|[\r\n]+)')
# A hyphen is part of a name, as in marital-status, unless it starts an edge.
_TOKEN = re.compile(r'"(?:\\"|[^"])*+"|<->|->|<-|[-@][-@]+|(?:[^\s{}\[\]=,;"<>@-]|-(?![->@]))+|\S')


def to_dagitty(dag: DAG, roles: dict[str, str]) -> str:
    """The graph's nodes, roles and edges."""
    marks = {node: _MARK_OF_ROLE.get(role) for node, role in roles.items()}
    lines = [_quoted(node) + (f" [{mark}]" if mark else "") for node, mark in marks.items()]
    lines += [f"{_quoted(cause)} -> {_quoted(effect)}" for cause, effect in dag.edges]
    return "\n".join(["dag {", *lines, "}", ""])


def from_dagitty(text: str, **declared: Any) -> dict[str, Any]:
    """The arguments of ``FairnessGraph`` that DAGitty text gives. Those ``declared`` overrule its marks."""
    reader = _Reader(text)
    given = {role: declared.get(role) or () for role in (*_MARK_OF_ROLE, "unexplainable")}
    taken = {name for names in given.values() for name in ([names] if isinstance(names, str) else names)}
    marked: dict[str, Any] = {
        role: [node for node in nodes if node not in taken] for role, nodes in reader.roles.items()
    }
    marked["sensitive"] = [column for node in marked["sensitive"] for column in node.split(INTERSECTION)]
    extra = given["hidden"]
    declared["hidden"] = [*marked["hidden"], *([extra] if isinstance(extra, str) else extra)]
    for role in ("sensitive", "outcome"):
        if not (marked[role] or declared.get(role)):
            raise GraphError(f"The text marks no node as [{_MARK_OF_ROLE[role]}]. Mark one, or give {role}=.")
    return {"edges": reader.dag} | marked | declared


def _quoted(name: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9_.]+", name) and name not in _SETTINGS:
        return name
    # A joined line keeps a backslash from escaping the closing quote, or a line break in the name.
    parts = re.split(r"(?<=\\)(?=[\r\n])", name.replace('"', '\\"'))
    return " + ".join(f'"{part}\\\n"' if part.endswith("\\") else f'"{part}"' for part in parts)


class _Reader:
    """Statements are chains such as ``A [exposure] -> {B C} <-> D``, or settings such as ``bb="0,0,1,1"``."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise GraphError(f"Expected DAGitty text; got a {type(text).__name__}.")
        self._tokens = deque(_TOKEN.findall(text.removeprefix("\ufeff")))
        self.dag: DAG = nx.DiGraph()
        self.roles: dict[str, dict[str, None]] = {role: {} for role in _MARK_OF_ROLE}
        if self._peek().lower() == "strict":
            self._next()
        if self._peek().lower() not in _GRAPH_TYPES and any(arrow in self._tokens for arrow in _ARROWS):
            self._tokens = deque(["dag", "{", *self._tokens, "}"])  # DAGitty takes bare statements too.
        if self._next().lower() not in ("dag", "digraph"):
            raise GraphError("Expected DAGitty text of a directed acyclic graph, as in 'dag { A -> B }'.")
        if self._peek() != "{":
            self._name()
        self._expect("{")
        try:
            self._statements()
        except RecursionError:
            raise GraphError("The DAGitty text nests its braces too deeply.") from None
        if self._tokens:
            raise GraphError(
                f"The DAGitty text goes on after its closing brace, with {listing(self._tokens, 3)}."
            )

    def _peek(self) -> str:
        return str(self._tokens[0]) if self._tokens else ""

    def _next(self) -> str:
        return str(self._tokens.popleft()) if self._tokens else ""

    def _accept(self, *tokens: str) -> bool:
        return self._peek() in tokens and bool(self._next())

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise GraphError(f"The DAGitty text has {self._peek() or 'its end'!r} where {token!r} belongs.")

    def _name(self) -> str:
        token = self._next()
        if len(token) > 1 and token.startswith('"'):
            return _ESCAPE.sub(r"\1", token[1:-1]) + (self._name() if self._accept("+") else "")
        if not token or token in _PUNCTUATION or re.fullmatch('[-<>@"]+', token):
            raise GraphError(
                f"The DAGitty text has {token or 'its end'!r} where a name belongs. "
                f"Close every brace and quote, and use only the edges {listing(_ARROWS)}."
            )
        return token

    def _statements(self) -> list[str]:
        """Read up to the closing brace, and give the nodes named on the way."""
        named = []
        while not self._accept("}"):
            if self._accept(";", ","):
                continue
            is_setting = self._peek() in _SETTINGS
            left = self._operand()
            marks = self._marks()
            if is_setting and self._peek() not in _ARROWS and not marks & _ROLE_OF_MARK.keys():
                continue
            self._declare(left, marks)
            named += left
            while (arrow := self._peek()) in _ARROWS:
                self._next()
                right = self._operand()
                marks = self._marks()
                # Marks that end a chain belong to its edges.
                self._declare(right, marks if self._peek() in _ARROWS else set())
                for pair in product(left, right):
                    self._join(arrow, *pair)
                named += (left := right)
        return named

    def _operand(self) -> list[str]:
        if self._accept("{"):
            return self._statements()
        name = self._name()
        if self._accept("="):
            self._name()
            return []
        return [name]

    def _marks(self) -> set[str]:
        marks = set()
        while self._accept("["):
            while not self._accept("]"):
                marks.add(self._name().lower())
                if self._accept("="):
                    self._name()
                self._accept(",", ";")
        return marks

    def _declare(self, nodes: list[str], marks: set[str]) -> None:
        self.dag.add_nodes_from(nodes)
        for mark in marks & _ROLE_OF_MARK.keys():
            self.roles[_ROLE_OF_MARK[mark]].update(dict.fromkeys(nodes))

    def _join(self, arrow: str, left: str, right: str) -> None:
        if arrow == "<->":
            cause = common_cause(left, right)
            self.roles["hidden"][cause] = None
            self.dag.add_edges_from([(cause, left), (cause, right)])
        else:
            self.dag.add_edge(*((left, right) if arrow == "->" else (right, left)))
