"""The declaration that everything else starts from: roles, values and edges."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import combinations
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from causalfair.errors import GraphError, listing, suggestion
from causalfair.graph.edges import DAG, INTERSECTION, Edges, check_structure, merge_nodes, read_edges
from causalfair.graph.file import read_declaration, write_declaration
from causalfair.graph.kinds import KINDS, Independence, check_kind
from causalfair.limits import MAX_LEVELS, MAX_NODES, refuse_past

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from causalfair.graph.paths import OpenPath

Names = str | Iterable[str]
Bins = int | tuple[float, ...]


@dataclass(frozen=True, init=False, repr=False)
class FairnessGraph:
    """Who is compared with whom, on what, and how the variables are thought to arise.

    Parameters
    ----------
    edges : str, list of pairs, or networkx or pgmpy graph, optional
        Arrow text is like ``"A -> B; B <- C; A <-> D"``, in which a name alone is a node with no edge.
        Without edges the structure is unknown.
    outcome : str
        The decision, Y.
    sensitive : str or list of str
        The sensitive feature, S. Several columns become one node, their intersection.
    favorable, unfavorable : value or list, optional
        The values of Y that a person would want, and those compared with them: by default, the rest.
    protected, unprotected : value or list, optional
        The values of S whose treatment is in question, and those compared with them: by default, the rest.
        A list pools, and a tuple names an intersection.
    explainable : str or list of str, optional
        X(E), the features accepted as grounds for the decision.
    unexplainable : str or list of str, optional
        X(U), the other features. An observed node without a role is one.
    hidden : str or list of str, optional
        Nodes that the data do not hold.
    selected : str or list of str, optional
        Nodes on which the sample was chosen, such as a police stop. The data need no column for one.
    categorical, continuous : str or list of str, optional
        Columns to read so, whatever they look like.
    bins : dict, optional
        For a column of numbers or dates, its cut points or a number of quantile bins.
    lower_is_better : bool, default False
        For an amount such as an interest rate or a wait. It sets whom a gap favours, and not the gap's sign.
    unit : str, optional
        The amount's unit on pages, such as "$", "EUR", "days" or "%".
    labels : dict, optional
        For a column of codes, the words that pages show, as in ``{"sex": {1: "Men", 2: "Women"}}``.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph("sex -> job -> pay <- town", outcome="pay", sensitive="sex",
    ...                          protected="F", explainable="job")
    >>> graph.explainable, graph.unexplainable
    (('job',), ('town',))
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
    selected: tuple[str, ...] = ()  # The default serves graphs that were pickled without it.
    lower_is_better: bool = False
    unit: str = ""
    _labels: tuple[tuple[str, tuple[tuple[str, str], ...]], ...] = ()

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
        selected: Names = (),
        categorical: Names = (),
        continuous: Names = (),
        bins: Mapping[str, int | Sequence[Any]] | None = None,
        lower_is_better: bool = False,
        unit: str = "",
        labels: Mapping[str, Mapping[Any, str]] | None = None,
    ) -> None:
        columns = _names(sensitive)
        if not columns or len(_names(outcome)) != 1:
            raise GraphError("Name one outcome column and at least one sensitive column.")
        dag, marked_hidden = (None, []) if edges is None else read_edges(edges)
        if dag and len(columns) > 1:
            dag = merge_nodes(dag, columns)
        roles = {
            "outcome": _names(outcome),
            "explainable": _names(explainable),
            "unexplainable": _names(unexplainable),
            "hidden": _names([*_names(hidden), *marked_hidden]),
            "selected": _names(selected),
        }
        _refuse_overlap({"sensitive": columns, **roles})
        with_role = [INTERSECTION.join(columns), *(name for names in roles.values() for name in names)]
        refuse_past(
            MAX_NODES,
            len({*with_role, *(dag or ())}),
            "nodes",
            "Declare the features that bear on the decision.",
        )
        if dag:
            check_structure(dag, with_role)
        vars(self).update(
            roles,
            outcome=roles["outcome"][0],
            unexplainable=(*roles["unexplainable"], *(node for node in dag or () if node not in with_role)),
            sensitive_columns=columns,
            favorable=_values(favorable),
            unfavorable=_values(unfavorable),
            protected=_values(protected, len(columns)),
            unprotected=_values(unprotected, len(columns)),
            edges=tuple(sorted(dag.edges)) if dag else None,
            categorical=_names(categorical),
            continuous=_names(continuous),
            _bins=tuple((str(name), _bins(name, cuts)) for name, cuts in (bins or {}).items()),
            lower_is_better=lower_is_better,
            unit=str(unit or ""),
            _labels=_labels(labels or {}),
        )
        self._check_readings()

    def _check_readings(self) -> None:
        readings = {
            "categorical": self.categorical,
            "continuous": self.continuous,
            "binned": tuple(self.bins),
        }
        _refuse_overlap(readings)
        if not isinstance(self.lower_is_better, bool) or (self.lower_is_better and self.favorable):
            raise GraphError("lower_is_better= is True or False, and is for an amount. Leave out favorable=.")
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
        return (self.sensitive, self.outcome, *self.features, *self.hidden, *self.selected)

    @property
    def bins(self) -> dict[str, Bins]:
        return dict(self._bins)

    @property
    def labels(self) -> dict[str, dict[str, str]]:
        return {column: dict(words) for column, words in self._labels}

    @property
    def has_edges(self) -> bool:
        """Whether the structure is declared."""
        return self.edges is not None

    def role(self, node: str) -> str:
        """Give a node's role.

        Parameters
        ----------
        node : str
            One of ``nodes``.

        Returns
        -------
        {"sensitive", "outcome", "explainable", "unexplainable", "hidden", "selected"}

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("S -> E -> Y", outcome="Y", sensitive="S", explainable="E")
        >>> graph.role("E")
        'explainable'
        """
        for role in ("sensitive", "outcome", "explainable", "unexplainable", "hidden", "selected"):
            if node in _names(getattr(self, role)):
                return role
        raise GraphError(f"The graph has no node {node!r}.{suggestion(node, self.nodes)}")

    def _roles(self) -> dict[str, str]:
        return {node: self.role(node) for node in self.nodes}

    def to_networkx(self) -> DAG:
        """Give a copy of the structure. It is an error to ask when the structure is unknown.

        Returns
        -------
        networkx.DiGraph

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("S -> E -> Y", outcome="Y", sensitive="S", explainable="E")
        >>> list(graph.to_networkx().edges)
        [('S', 'E'), ('E', 'Y')]
        """
        if self.edges is None:
            raise GraphError("This needs the graph's edges. Declare them, as in 'Gender -> Dept -> Admit'.")
        import networkx as nx

        dag: DAG = nx.DiGraph()
        dag.add_nodes_from(self.nodes)
        dag.add_edges_from(self.edges)
        return dag

    def independence(self, kind: str) -> Independence:
        """Give the independence that holds when a kind of prejudice is absent.

        Parameters
        ----------
        kind : str
            One of ``KINDS``.

        Returns
        -------
        Independence

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("S -> E -> Y", outcome="Y", sensitive="S", explainable="E")
        >>> print(graph.independence("direct"))
        S is independent of Y given E
        """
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
        """Say whether d-separation gives an independence, among the people selected.

        Parameters
        ----------
        independence : Independence
            As the method ``independence`` gives it.

        Returns
        -------
        bool
            False when the structure is unknown.

        References
        ----------
        Pearl, J. (2009). Causality, 2nd edition, section 1.2.3. Cambridge University Press.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("S -> E -> Y", outcome="Y", sensitive="S", explainable="E")
        >>> graph.implies(graph.independence("direct"))
        True
        """
        if not self.has_edges:
            return False
        import networkx as nx

        given = {*independence.given, *self.selected}
        return nx.is_d_separator(self.to_networkx(), {independence.first}, set(independence.others), given)

    def implied_absent(self) -> frozenset[str]:
        """Give the kinds of prejudice that the structure rules out.

        Returns
        -------
        frozenset of str
            Kinds with nothing to test are left aside.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("S -> E -> Y", outcome="Y", sensitive="S", explainable="E")
        >>> sorted(graph.implied_absent())
        ['direct', 'explainable_direct', 'explainable_indirect']
        """
        statements = {kind: self.independence(kind) for kind in KINDS}
        return frozenset(kind for kind, claim in statements.items() if claim.others and self.implies(claim))

    def paths(self) -> "tuple[OpenPath, ...]":
        """Give each open path between S and Y.

        Returns
        -------
        tuple of OpenPath
            Causal ones come first.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("S -> E -> Y", outcome="Y", sensitive="S", explainable="E")
        >>> [(str(path), path.kind) for path in graph.paths()]
        [('S -> E -> Y', 'explainable')]
        """
        from causalfair.graph.paths import open_paths

        return open_paths(self.to_networkx(), self.sensitive, self.outcome, self.explainable)

    def to_dict(self) -> dict[str, Any]:
        """Give the keyword arguments that build this graph.

        Returns
        -------
        dict
            Plain values, which JSON and TOML can hold.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("S -> E -> Y", outcome="Y", sensitive="S", explainable="E")
        >>> cf.FairnessGraph(**graph.to_dict()) == graph
        True
        """
        declared = {field.name: getattr(self, field.name) for field in fields(self)}
        declared = {
            name: list(value) for name, value in declared.items() if value and isinstance(value, tuple)
        }
        columns = declared.pop("sensitive_columns")
        if declared.pop("_bins", None):
            declared["bins"] = {name: np.asarray(cuts).tolist() for name, cuts in self._bins}
        declared.pop("_labels", None)
        declared |= {
            key: getattr(self, key) for key in ("lower_is_better", "unit", "labels") if getattr(self, key)
        }
        if self.edges is not None:
            linked = {node for edge in self.edges for node in edge}
            alone = [[node] for node in self.nodes if node not in linked]
            declared["edges"] = [*map(list, self.edges), *alone]
        return {"outcome": self.outcome, "sensitive": columns if len(columns) > 1 else columns[0], **declared}

    def replace(self, **changes: Any) -> "FairnessGraph":
        """Give a new graph with some arguments changed.

        Parameters
        ----------
        **changes
            Arguments of ``FairnessGraph``.

        Returns
        -------
        FairnessGraph

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("S -> E -> Y", outcome="Y", sensitive="S", explainable="E")
        >>> graph.replace(explainable=[]).unexplainable
        ('E',)
        """
        return FairnessGraph(**(self.to_dict() | changes))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the graph as TOML.

        Parameters
        ----------
        path : path-like
            The file to write, whole or not at all.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("S -> E -> Y", outcome="Y", sensitive="S", explainable="E")
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     graph.save(f"{folder}/graph.toml")
        ...     cf.FairnessGraph.load(f"{folder}/graph.toml") == graph
        True
        """
        write_declaration(self.to_dict(), path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "FairnessGraph":
        """Read a graph from TOML.

        Parameters
        ----------
        path : path-like
            A file such as ``save`` writes, whose keys are the arguments of ``FairnessGraph``.

        Returns
        -------
        FairnessGraph

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("S -> E -> Y", outcome="Y", sensitive="S", explainable="E")
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     graph.save(f"{folder}/graph.toml")
        ...     cf.FairnessGraph.load(f"{folder}/graph.toml") == graph
        True
        """
        return cls(**read_declaration(path))

    def to_dagitty(self) -> str:
        """Give the nodes, roles and edges as DAGitty text.

        Returns
        -------
        str

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("S -> E -> Y", outcome="Y", sensitive="S", explainable="E")
        >>> cf.FairnessGraph.from_dagitty(graph.to_dagitty()) == graph
        True
        """
        from causalfair.graph.dagitty import to_dagitty

        return to_dagitty(self.to_networkx(), self._roles())

    @staticmethod
    def from_dagitty(text: str, **declared: Any) -> "FairnessGraph":
        """Read DAGitty text, in which the exposure is the sensitive feature.

        Parameters
        ----------
        text : str
            A ``dag { ... }``.
        **declared
            Other arguments of ``FairnessGraph``, such as ``protected`` and ``favorable``.

        Returns
        -------
        FairnessGraph

        Examples
        --------
        >>> import causalfair as cf
        >>> cf.FairnessGraph.from_dagitty("dag { S [exposure]; Y [outcome]; S -> Y }").edges
        (('S', 'Y'),)
        """
        from causalfair.graph.dagitty import from_dagitty

        return FairnessGraph(**from_dagitty(text, **declared))

    def plot(self) -> "Figure":
        """Draw the graph coloured by role, with direct and red-lining paths marked.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("S -> E -> Y", outcome="Y", sensitive="S", explainable="E")
        >>> [text.get_text() for text in graph.plot().legends[0].texts]
        ['sensitive', 'outcome', 'explainable']
        """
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
        refuse_past(MAX_LEVELS, int(cuts), f"bins of {name!r}", "Give fewer.")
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


def _labels(labels: Any) -> tuple[tuple[str, tuple[tuple[str, str], ...]], ...]:
    if not isinstance(labels, Mapping) or not all(isinstance(words, Mapping) for words in labels.values()):
        raise GraphError(
            "labels= maps each column to its codes' words, as in {'sex': {1: 'Men', 2: 'Women'}}."
        )
    return tuple(
        (str(column), tuple((str(code), str(word)) for code, word in words.items()))
        for column, words in labels.items()
    )


def _refuse_overlap(roles: Mapping[str, tuple[str, ...]]) -> None:
    for first, second in combinations(roles, 2):
        if shared := sorted(set(roles[first]) & set(roles[second])):
            raise GraphError(
                f"{listing(shared)} cannot be both {first} and {second}. Give each node one role."
            )
