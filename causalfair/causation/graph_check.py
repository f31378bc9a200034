"""Whether the data fit a graph: its independences, and what its hidden causes imply besides."""

from dataclasses import replace
from typing import Any

import networkx as nx

from causalfair.causation import sentences
from causalfair.causation.constraints import constraint_tests
from causalfair.causation.selection import as_selected, read
from causalfair.causation.structure import Structure
from causalfair.causation.uncertainty import CONTRADICTION_LEVEL
from causalfair.data.dataset import Dataset
from causalfair.display.privacy import MIN_CELL
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import Independence
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.graph_fit import graph_fit_of
from causalfair.prejudice.independence import weigh, weigh_each
from causalfair.prejudice.results.graph_fit import GraphFit

_MOST_CLAIMS = 10  # Tested before bounds are given.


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
    min_cell : int, default 5
        Pages, plots and JSON withhold the figures of fewer people than this.

    Returns
    -------
    GraphFit
        A test of one implied independence for each pair of nodes that the graph separates, and of the
        equalities and inequalities that its hidden causes imply among categorical columns.

    References
    ----------
    Shipley (2000), A new inferential test for path models based on directed acyclic graphs.
    Tian and Pearl (2002), On the testable implications of causal models with hidden variables.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph("Gender -> Dept -> Admit", outcome="Admit", favorable="Admitted",
    ...                          sensitive="Gender", protected="Female")
    >>> cf.check_graph(cf.berkeley(), graph, counts="Freq").missing_edges
    (('Gender', 'Admit'),)
    """
    options = Options(significance, seed=seed, min_cell=min_cell)
    return check_dataset(read(data, graph, counts, seed), options)


def check_dataset(dataset: Dataset, options: Options) -> GraphFit:
    dataset = as_selected(dataset)
    return graph_fit_of(dataset, options, constraint_tests(dataset, Structure.of(dataset.graph), options))


def refutation(dataset: Dataset, structure: Structure, options: Options) -> str:
    """How the data contradict what the graph says of Y and its causes, if they do, on categorical columns."""
    if not (dataset.graph.has_edges and structure.has_effect):
        return ""
    found, claims = {}, _claims(dataset, structure)[:_MOST_CLAIMS]
    for claim, evidence in zip(claims, weigh_each(dataset, claims, options), strict=True):
        if (p_value := evidence.p_value) is not None:
            found[sentences.not_independent(claim.first, structure.outcome, claim.given, p_value)] = p_value
    if any(len(nodes) > 1 for nodes in structure.districts()):
        bystanders = structure.observed - structure.related
        for test in constraint_tests(dataset, structure.hiding(bystanders), options):
            if test.p_value is not None:
                found[sentences.broken_constraint(test.statement, test.p_value)] = test.p_value
    found |= _pooling_tests(dataset, structure, options)
    worst = min(found, key=found.__getitem__, default="")
    return worst if worst and found[worst] * len(found) <= CONTRADICTION_LEVEL else ""


def _pooling_tests(dataset: Dataset, structure: Structure, options: Options) -> dict[str, float]:
    """That the values of S pooled into a group act alike on each mediator, where S has a hidden cause.

    If they do not, holding the group fixed leaves that cause tied to the mediator, and a front door fails.
    Formulas leave continuous features unobserved, so the mediators and parents are those that remain.
    """
    sensitive, found = structure.sensitive, {}
    if structure.total.is_adjustable or sensitive not in dataset.pooled or not sentences.pooling(dataset):
        return {}
    group = replace(dataset.sensitive, name=f"(group of {sensitive})")
    features = {**dataset.features, group.name: group}
    apart = replace(dataset, sensitive=dataset.pooled[sensitive], groups=None, features=features)
    structure = structure.hiding(name for name in dataset.features if not dataset.is_discrete([name]))
    for node in structure.mediators:
        given = structure.parents(node) - {sensitive}
        rest: Any = nx.restricted_view(structure.dag, [], [(sensitive, node)])
        if (
            structure.dag.has_edge(sensitive, node)
            and {node, *given} <= set(dataset.features)
            and nx.is_d_separator(rest, {sensitive}, {node}, given)
        ):
            claim = Independence(sensitive, (node,), (group.name, *sorted(given)))
            if (p_value := weigh(apart, claim, options).p_value) is not None:
                found[sentences.unlike_values(sensitive, node, p_value)] = p_value
    return found


def _claims(dataset: Dataset, structure: Structure) -> list[Independence]:
    """That Y is independent of S, or of another of its causes that has no arrow to it."""
    sensitive, outcome = structure.sensitive, structure.outcome
    causes = nx.ancestors(structure.dag, outcome) & structure.observed - set(dataset.graph.selected)
    others = sorted(causes - structure.parents(outcome), key=lambda node: (node != sensitive, node))
    if dataset.unrecorded_rows:  # Who has an outcome may depend on anything. The test of S allows for that.
        others = [node for node in others if node == sensitive]
    claims, usable = [], {node for node in causes if dataset.is_discrete([node])} - set(dataset.graph.bins)
    for node in filter(usable.__contains__, others) if dataset.is_discrete([outcome]) else ():
        held = {sensitive} - {node} if dataset.groups and dataset.groups.neither else set()
        parents = structure.parents(outcome) | held
        given: set[str] | None = parents
        if not (parents <= usable and nx.is_d_separator(structure.dag, {node}, {outcome}, parents)):
            given = nx.find_minimal_d_separator(
                structure.dag, node, outcome, included=held, restricted=(usable | held) - {node}
            )
        if given is not None:
            claims.append(Independence(node, (outcome,), tuple(sorted(given))))
    return claims
