"""The declaration that everything else starts from: roles, values and edges."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import combinations
from os import PathLike
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from causalfair.errors import GraphError, listing, suggestion
from causalfair.graph.dagitty import from_dagitty, to_dagitty
from causalfair.graph.edges import DAG, INTERSECTION, Edges, read_edges
from causalfair.graph.file import read_declaration, write_declaration
from causalfair.graph.kinds import KINDS, Independence, check_kind
from causalfair.graph.paths import OpenPath, open_paths
from causalfair.limits import MAX_NODES, refuse_past

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Names = str | Iterable[str]
Bins = int | tuple[float, ...]


@dataclass(frozen=True, init=False, repr=False)
class FairnessGraph:
    """Who is compared with whom, on what, and how the variables are thought to arise.

    Args:
        edges: Arrow text (``"A -> B; B <- C; A <-> D"``), pairs, or a networkx or pgmpy graph.
            Without edges the structure is unknown. A name alone in the text is a node with no edge.
        outcome: The decision, Y.
        favorable: The value or values of Y that a person would want.
        unfavorable: The values compared with them; by default, the rest.
        sensitive: The sensitive feature, S. Several columns become one node, their intersection.
        protected: The value or values of S whose treatment is in question. A list pools.
        unprotected: The values compared with them; by default, the rest.
        explainable: X(E), the features accepted as grounds for the decision.
        unexplainable: X(U), the other features. An observed node without a role is one.
        hidden: Nodes that the data do not hold.
        categorical, continuous: Columns to read so, whatever they look like.
        bins: For a column of numbers or dates, its cut points or a number of quantile bins.
    """

    outcome: str
    favorable: tuple[Any, ...]
    unfavorable: tuple[Any, ...]
    sensitive_columns: tuple[str, ...]
    protected: tuple[Any, ...]
    unprotected: tuple[Any, ...]
    explainable: tuple[str, ...]
    unexplainable: tuple[str, ...]
    hidden: tuple[str, ...]
    edges: tuple[tuple[str, str], ...] | None
    categorical: tuple[str, ...]
    continuous: tuple[str, ...]
    _bins: tuple[tuple[str, Bins], ...]

    def __init__(
        self,
        edges: "Edges | None" = None,
        *,
        outcome: str,
        sensitive: Names,
        favorable: Any = None,
        unfavorable: Any = None,
        protected: Any = None,
        unprotected: Any = None,
        explainable: Names = (),
        unexplainable: Names = (),
        hidden: Names = (),
        categorical: Names = (),
        continuous: Names = (),
        bins: Mapping[str, int | Sequence[Any]] | None = None,
    ) -> None:
        columns = _names(sensitive)
        if not columns or len(_names(outcome)) != 1:
            raise GraphError("Name one outcome column and at least one sensitive column.")
        dag, marked_hidden = read_edges(() if edges is None else edges)
        refuse_past(MAX_NODES, len(dag), "nodes", "Declare the features that bear on the decision.")
        if len(columns) > 1:
            dag = _merge_nodes(dag, columns)
        roles = {
            "outcome": _names(outcome),
            "explainable": _names(explainable),
            "unexplainable": _names(unexplainable),
            "hidden": _names([*_names(hidden), *marked_hidden]),
        }
        _refuse_overlap({"sensitive": columns, **roles})
        with_role = [INTERSECTION.join(columns), *(name for names in roles.values() for name in names)]
        refuse_past(MAX_NODES, len(with_role), "nodes", "Declare the features that bear on the decision.")
        if dag:
            _check_structure(dag, with_role)
        vars(self).update(
            roles,
            outcome=roles["outcome"][0],
            unexplainable=(*roles["unexplainable"], *(node for node in dag if node not in with_role)),
            sensitive_columns=columns,
            favorable=_values(favorable),
            unfavorable=_values(unfavorable),
            protected=_values(protected, len(columns)),
            unprotected=_values(unprotected, len(columns)),
            edges=tuple(sorted(dag.edges)) if dag else None,
            categorical=_names(categorical),
            continuous=_names(continuous),
            _bins=tuple((str(name), _bins(name, cuts)) for name, cuts in (bins or {}).items()),
        )
        self._check_readings()

    def _check_readings(self) -> None:
        readings = {
            "categorical": self.categorical,
            "continuous": self.continuous,
            "binned": tuple(self.bins),
        }
        _refuse_overlap(readings)
        for reading, names in readings.items():
            for name in set(names) - set(self.columns):
                raise GraphError(
                    f"{name!r} is declared {reading} but has no role.{suggestion(name, self.columns)} "
                    "List it as explainable or unexplainable."
                )
        for side, other in (("favorable", "unfavorable"), ("protected", "unprotected")):
            if getattr(self, other) and not getattr(self, side):
                raise GraphError(f"{other}= is given without {side}=. Name the {side} value too.")

    @property
    def sensitive(self) -> str:
        return INTERSECTION.join(self.sensitive_columns)

    @property
    def features(self) -> tuple[str, ...]:
        """X: the explainable features, then the unexplainable."""
        return (*self.explainable, *self.unexplainable)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the data must hold."""
        return (*self.sensitive_columns, self.outcome, *self.features)

    @property
    def nodes(self) -> tuple[str, ...]:
        return (self.sensitive, self.outcome, *self.features, *self.hidden)

    @property
    def bins(self) -> dict[str, Bins]:
        return dict(self._bins)

    @property
    def has_edges(self) -> bool:
        """Whether the structure is declared."""
        return self.edges is not None

    def role(self, node: str) -> str:
        """One of ``sensitive``, ``outcome``, ``explainable``, ``unexplainable`` and ``hidden``."""
        for role in ("sensitive", "outcome", "explainable", "unexplainable", "hidden"):
            if node in _names(getattr(self, role)):
                return role
        raise GraphError(f"The graph has no node {node!r}.{suggestion(node, self.nodes)}")

    def _roles(self) -> dict[str, str]:
        return {node: self.role(node) for node in self.nodes}

    def to_networkx(self) -> DAG:
        """A copy of the structure. It is an error to ask when the structure is unknown."""
        if self.edges is None:
            raise GraphError("This needs the graph's edges. Declare them, as in 'Gender -> Dept -> Admit'.")
        dag: DAG = nx.DiGraph()
        dag.add_nodes_from(self.nodes)
        dag.add_edges_from(self.edges)
        return dag

    def independence(self, kind: str) -> Independence:
        """The independence that holds when this kind of prejudice is absent."""
        others, given = {
            "direct": ((self.outcome,), self.features),
            "explainable_direct": ((self.outcome,), self.features),
            "indirect": ((self.outcome,), ()),
            "explainable_indirect": ((self.outcome,), self.explainable),
            "latent": (self.features, ()),
            "explainable_latent": (self.unexplainable, ()),
        }[check_kind(kind)]
        return Independence(self.sensitive, others, given)

    def implies(self, independence: Independence) -> bool:
        """Whether d-separation gives this independence. An unknown structure implies none."""
        return self.has_edges and nx.is_d_separator(
            self.to_networkx(), {independence.first}, set(independence.others), set(independence.given)
        )

    def implied_absent(self) -> frozenset[str]:
        """The kinds of prejudice that the structure rules out, leaving aside those with nothing to test."""
        statements = {kind: self.independence(kind) for kind in KINDS}
        return frozenset(kind for kind, claim in statements.items() if claim.others and self.implies(claim))

    def paths(self) -> tuple[OpenPath, ...]:
        """Each open path between S and Y, causal ones first."""
        return open_paths(self.to_networkx(), self.sensitive, self.outcome, self.explainable)

    def to_dict(self) -> dict[str, Any]:
        """The keyword arguments that build this graph, as plain values."""
        declared = {field.name: getattr(self, field.name) for field in fields(self)}
        declared = {
            name: list(value) for name, value in declared.items() if value and isinstance(value, tuple)
        }
        columns = declared.pop("sensitive_columns")
        if declared.pop("_bins", None):
            declared["bins"] = {name: np.asarray(cuts).tolist() for name, cuts in self._bins}
        if self.edges is not None:
            alone = [[node] for node in nx.isolates(self.to_networkx())]
            declared["edges"] = [*map(list, self.edges), *alone]
        return {"outcome": self.outcome, "sensitive": columns if len(columns) > 1 else columns[0], **declared}

    def replace(self, **changes: Any) -> "FairnessGraph":
        """A new graph with some arguments changed."""
        return FairnessGraph(**(self.to_dict() | changes))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the graph as TOML."""
        write_declaration(self.to_dict(), path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "FairnessGraph":
        """Read a graph from TOML."""
        return cls(**read_declaration(path))

    def to_dagitty(self) -> str:
        """The nodes, roles and edges as DAGitty text."""
        return to_dagitty(self.to_networkx(), self._roles())

    @staticmethod
    def from_dagitty(text: str, **declared: Any) -> "FairnessGraph":
        """Read DAGitty text. Give ``protected=``, ``favorable=`` and any other argument beside it."""
        return FairnessGraph(**from_dagitty(text, **declared))

    def plot(self) -> "Figure":
        """The graph coloured by role, with direct and red-lining paths marked."""
        from causalfair.graph.plot import plot_graph

        return plot_graph(self._roles(), self.edges)

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()  # type: ignore[attr-defined,no-any-return]

    def __repr__(self) -> str:
        return f"FairnessGraph({', '.join(f'{name}={value!r}' for name, value in self.to_dict().items())})"


def _several(value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _names(names: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str, _several(names))))


def _values(values: Any, columns: int = 1) -> tuple[Any, ...]:
    if columns > 1:
        # A tuple names one intersection; a list, as everywhere, pools.
        cells = [values] if isinstance(values, tuple) else _several(values)
        return tuple(INTERSECTION.join(map(str, _several(cell))) for cell in cells)
    return tuple(value.item() if isinstance(value, np.generic) else value for value in _several(values))


def _bins(name: str, cuts: Any) -> Bins:
    if isinstance(cuts, int | np.integer) and cuts >= 2:
        return int(cuts)
    points = np.asarray(cuts)
    if points.dtype.kind in "MOU" and all(re.match(r"\d{4}[-/.Q]", str(cut)) for cut in points.flat):
        import pandas as pd

        dates = pd.to_datetime(points.astype(str).ravel(), format="mixed", utc=True, errors="coerce")
        points = np.asarray((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1))
    numbers = points.ndim == 1 and points.size and points.dtype.kind in "iuf"
    if numbers and not np.isnan(points).any() and np.all(np.diff(points) > 0):
        return tuple(map(float, points))
    raise GraphError(
        f"The bins of {name!r} are {cuts!r}. Give rising cut points, or a number of bins from 2 up."
    )


def _refuse_overlap(roles: Mapping[str, tuple[str, ...]]) -> None:
    for first, second in combinations(roles, 2):
        if shared := sorted(set(roles[first]) & set(roles[second])):
            raise GraphError(
                f"{listing(shared)} cannot be both {first} and {second}. Give each node one role."
            )


def _merge_nodes(dag: DAG, columns: tuple[str, ...]) -> DAG:
    merged: DAG = nx.relabel_nodes(dag, dict.fromkeys(columns, INTERSECTION.join(columns)))
    merged.remove_edges_from([(INTERSECTION.join(columns),) * 2])
    return merged


def _check_structure(dag: DAG, with_role: list[str]) -> None:
    if not nx.is_directed_acyclic_graph(dag):
        cycle = [edge[0] for edge in nx.find_cycle(dag)]
        raise GraphError(f"The edges form a cycle: {' -> '.join([*cycle, cycle[0]])}. Remove one of them.")
    for name in with_role:
        if name not in dag:
            raise GraphError(
                f"{name!r} has a role but no edge.{suggestion(name, set(dag) - set(with_role))} "
                f"The edges name {listing(dag)}. Add its edges, or drop its role."
            )
