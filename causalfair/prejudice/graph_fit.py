"""Testing the independences that a declared graph implies."""

from functools import cache
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np

from causalfair.data.dataset import Dataset, encode
from causalfair.display.privacy import MIN_CELL
from causalfair.display.progress import progress
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import DAG
from causalfair.graph.kinds import Independence
from causalfair.limits import MAX_GRAPH_TESTS, refuse_past
from causalfair.prejudice.evidence import Evidence, Options
from causalfair.prejudice.independence import weigh
from causalfair.prejudice.results.graph_fit import GraphFit
from causalfair.prejudice.results.verdict import PrejudiceTest
from causalfair.prejudice.verdicts import conclude
from causalfair.stats.corrections import holm


def check_graph(
    data: Any,
    graph: FairnessGraph,
    *,
    counts: str | None = None,
    seed: int = 0,
    significance: float = 0.05,
    min_cell: int = MIN_CELL,
) -> GraphFit:
    """Test whether the data fit the graph's edges, and name the edges that they ask for.

    Parameters
    ----------
    data : path, data frame or Sample
        The decisions.
    graph : FairnessGraph
        A graph with edges.
    counts : str, optional
        A column that says how many people each row stands for.
    seed : int
        Sets the order of the draws, and any sample of a large lazy source.
    significance : float
        The chance of any finding where there is none, by Holm's method.
    min_cell : int
        Pages, plots and JSON withhold the figures of fewer people than this.

    Returns
    -------
    GraphFit
        A test of one implied independence for each pair of nodes that the graph separates.

    References
    ----------
    Shipley (2000), A new inferential test for path models based on directed acyclic graphs.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph("Gender -> Dept -> Admit", outcome="Admit", favorable="Admitted",
    ...                          sensitive="Gender", protected="Female")
    >>> cf.check_graph(cf.berkeley(), graph, counts="Freq").missing_edges
    (('Gender', 'Admit'),)
    """
    options = Options(significance, seed=seed, min_cell=min_cell)
    return graph_fit_of(encode(data, graph, counts, seed=seed), options)


def implied_independences(dag: DAG, hidden: tuple[str, ...]) -> list[Independence]:
    """One for each pair of observed nodes that can be separated, the later node first."""
    order = [node for node in nx.lexicographical_topological_sort(dag) if node not in hidden]
    pairs = [(early, late) for early, late in combinations(order, 2) if not dag.has_edge(early, late)]
    refuse_past(MAX_GRAPH_TESTS, len(pairs), "pairs of nodes to test", "Check a part of the graph.")
    claims = []
    for early, late in pairs:
        given: set[str] | None = set(dag.predecessors(late))
        if given and not given.isdisjoint(hidden):
            given = nx.find_minimal_d_separator(dag, early, late, restricted=set(order) - {early, late})
        if given is not None:
            claims.append(Independence(late, (early,), tuple(sorted(given))))
    return claims


def graph_fit_of(dataset: Dataset, options: Options) -> GraphFit:
    dag, hidden = dataset.graph.to_networkx(), dataset.graph.hidden

    @cache
    def evidence(claim: Independence) -> Evidence:
        return weigh(dataset, claim, options)

    def tested() -> list[PrejudiceTest]:
        claims = implied_independences(dag, hidden)
        adjusted = holm([evidence(claim).p_value for claim in progress(claims, "Checking the graph")])
        return [
            conclude(dataset, "implied", claim, evidence(claim), float(p_value), options)
            for claim, p_value in zip(claims, adjusted, strict=True)
        ]

    tests = remaining = tested()
    missing = []
    # One missing edge can break many independences, so the clearest is added and the rest are tried again.
    while failed := [test for test in remaining if test.verdict == "detected"]:
        worst = min(failed, key=lambda test: (test.p_value, -np.nan_to_num(abs(float(test.effect or 0)))))
        missing.append((worst.independence.others[0], worst.independence.first))
        dag.add_edge(*missing[-1])
        remaining = tested()
    return GraphFit(tuple(tests), tuple(missing), dataset)
