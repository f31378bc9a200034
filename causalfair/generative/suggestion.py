"""A search for the graph: pgmpy's PC algorithm, with the audit's tests and what the user has declared."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations
from typing import Any

import networkx as nx
import pandas as pd

from causalfair.arguments import check_count
from causalfair.data.dataset import Dataset, DatasetResult, encode
from causalfair.display.document import Block, Chart, Section, Table
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import DAG
from causalfair.graph.kinds import Independence
from causalfair.limits import MAX_GRAPH_TESTS, refuse_past
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.independence import weigh

Edge = tuple[str, str]
MAX_SEARCHED_NODES = 30
_REASONS = {
    "declared": "declared",
    "role": "nothing causes S, and Y causes nothing",
    "data": "a collider, or what follows from the other directions",
    "undecided": "UNDECIDED: either direction fits the data",
}


@dataclass(frozen=True, eq=False, repr=False)
class SuggestedGraph(DatasetResult):
    """The edges that the data ask for.

    Attributes
    ----------
    graph : FairnessGraph
        With the user's roles, and one choice of direction for each undecided edge.
    directions : dict
        Why each edge points as it does: ``"declared"``, ``"role"``, ``"data"`` or ``"undecided"``.
    tests : int
        How many independences were tested.
    """

    graph: FairnessGraph
    directions: Mapping[Edge, str]
    tests: int
    significance: float
    dataset: Dataset

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The edges whose direction is settled."""
        return tuple(edge for edge, reason in self.directions.items() if reason != "undecided")

    @property
    def undecided(self) -> tuple[Edge, ...]:
        """The edges that could point either way."""
        return tuple(edge for edge, reason in self.directions.items() if reason == "undecided")

    def to_frame(self) -> pd.DataFrame:
        rows = [(*edge, reason) for edge, reason in self.directions.items()]
        return pd.DataFrame(rows, columns=["cause", "effect", "direction"])

    def to_dict(self) -> dict[str, Any]:
        found = {"graph": self.graph.to_dict(), "edges": self.to_frame().to_dict("records")}
        return found | {name: getattr(self, name) for name in ("tests", "significance", "rows_used")}

    def describe(self) -> Section:
        rows = [
            (f"{cause} {'--' if reason == 'undecided' else '->'} {effect}", _REASONS[reason])
            for (cause, effect), reason in self.directions.items()
        ]
        blocks: list[Block] = [
            f"{self.tests:,} tests at level {self.significance:g}, on {self.rows_used:,} rows.",
            Table(["edge", "direction"], rows) if rows else "No edge was found.",
            "A missing edge was not detected, which does not show that it is absent. The search takes every "
            "common cause to be in the data, so an edge may stand for a hidden one.",
            Chart("graph", "The graph, with one direction for each undecided edge", self.graph.plot),
        ]
        return Section("Suggested graph", blocks)


def suggest_graph(
    data: Any,
    graph: FairnessGraph,
    *,
    counts: str | None = None,
    significance: float = 0.01,
    max_given: int = 4,
    seed: int = 0,
) -> SuggestedGraph:
    """Search for the edges among a graph's columns.

    Declared edges are kept. Unless they say otherwise, nothing causes S and Y causes nothing.

    Parameters
    ----------
    data : path, data frame or Sample
        The decisions.
    graph : FairnessGraph
        The roles, and any edges that are known.
    counts : str, optional
        A column that says how many people each row stands for.
    significance : float
        The level of each test. An edge goes when some test does not reject independence.
    max_given : int
        The most columns that a test holds fixed.
    seed : int
        Fixes the random numbers.

    Returns
    -------
    SuggestedGraph
        A ``graph``, its settled ``edges``, and the ``undecided`` ones.

    References
    ----------
    Colombo, D. and Maathuis, M. H. (2014). Order-independent constraint-based causal structure learning.
    Meek, C. (1995). Causal inference and causal explanation with background knowledge.

    Examples
    --------
    >>> import causalfair as cf
    >>> model = cf.scenarios.admissions()
    >>> found = cf.suggest_graph(model.sample(5_000), model.graph.replace(edges=None))  # doctest: +SKIP
    """
    options, dataset = Options(significance, seed=seed), encode(data, graph, counts, seed=seed)
    nodes, sensitive, outcome = list(dataset.columns), graph.sensitive, graph.outcome
    refuse_past(MAX_SEARCHED_NODES, len(nodes), "columns to search among", "Name fewer features.")
    known: DAG = graph.to_networkx() if graph.has_edges else nx.empty_graph(nodes, nx.DiGraph)
    # A declared hidden cause explains any dependence among its children.
    tied = {
        frozenset(pair) for node in graph.hidden if node in known for pair in combinations(known[node], 2)
    }
    is_sink = not known.out_degree(outcome)

    @cache
    def p_value(claim: Independence) -> float | None:
        remedy = "Lower max_given, or name fewer features."
        refuse_past(MAX_GRAPH_TESTS, p_value.cache_info().currsize + 1, "tests", remedy)
        return weigh(dataset, claim, options).p_value

    def independent(one: str, other: str, given: Iterable[str], **_: Any) -> bool:
        first, second = sorted((one, other), key=nodes.index)
        if known.has_edge(one, other) or known.has_edge(other, one) or (is_sink and outcome in given):
            return False
        found = p_value(Independence(first, (second,), tuple(sorted(given))))
        return found is not None and found > significance

    skeleton, separators = _skeleton(nodes, independent, check_count("max_given", max_given, least=0))
    pairs = [
        pair for pair in combinations(nodes, 2) if skeleton.has_edge(*pair) and frozenset(pair) not in tied
    ]
    directions = _directed(known, pairs, separators, sensitive, outcome)
    suggested = graph.replace(edges=[*directions, *((node,) for node in graph.nodes)])
    return SuggestedGraph(suggested, directions, p_value.cache_info().currsize, significance, dataset)


def _skeleton(nodes: list[str], independent: Any, max_given: int) -> tuple[Any, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pgmpy announces its deprecations.
        from pgmpy.causal_discovery import PC

        search = PC("stable", independent, max_cond_vars=max_given, n_jobs=1, show_progress=False)
        search.fit(pd.DataFrame(dict.fromkeys(nodes, (0.0, 1.0))))  # The test holds the data.
    return search.skeleton_, search.separating_sets_


def _directed(
    known: DAG,
    pairs: Collection[Edge],
    separators: Mapping[frozenset[str], Any],
    sensitive: str,
    outcome: str,
) -> dict[Edge, str]:
    dag, directions = known.copy(), dict.fromkeys(known.edges, "declared")
    skeleton = nx.Graph([*known.edges, *pairs])
    loose = [
        edge for pair in pairs if not directions.keys() & {pair, pair[::-1]} for edge in (pair, pair[::-1])
    ]

    def direct(cause: str, effect: str, reason: str) -> None:
        if (cause, effect) in loose and not nx.has_path(dag, effect, cause):
            dag.add_edge(cause, effect)
            directions[cause, effect] = reason
            loose[:] = [edge for edge in loose if {*edge} != {cause, effect}]

    def follows(cause: str, effect: str) -> bool:
        """By Meek's four rules."""
        beside = [node for node in skeleton[cause] if node != effect]
        into = [node for node in beside if dag.has_edge(node, effect)]
        return (
            any(not skeleton.has_edge(node, effect) for node in dag.predecessors(cause))
            or nx.has_path(dag, cause, effect)
            or any(
                not skeleton.has_edge(*two) and all((cause, n) in loose for n in two)
                for two in combinations(into, 2)
            )
            or any(
                dag.has_edge(far, near) and (cause, far) in loose and not skeleton.has_edge(far, effect)
                for far in beside
                for near in into
            )
        )

    def propagate(reason: str) -> None:
        while edge := next((e for e in loose if follows(*e) and not nx.has_path(dag, *e[::-1])), None):
            direct(*edge, reason)

    for cause, effect in list(loose):
        if cause == sensitive or effect == outcome:
            direct(cause, effect, "role")
    colliding = {
        (one, middle)
        for middle in skeleton
        for one, other in permutations(skeleton[middle], 2)
        if middle not in separators.get(frozenset((one, other)), [middle]) and not dag.has_edge(middle, other)
    }
    for edge in sorted(edge for edge in colliding if edge[::-1] not in colliding):
        direct(*edge, "data")
    propagate("data")
    while loose:
        direct(*next(edge for edge in loose if not nx.has_path(dag, *edge[::-1])), "undecided")
        propagate("undecided")
    return dict(sorted(directions.items()))
