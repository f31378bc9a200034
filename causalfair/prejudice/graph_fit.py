"""Testing the independences that a declared graph implies."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations

import networkx as nx
import numpy as np

from causalfair.data.dataset import Dataset
from causalfair.data.selection import constant_features
from causalfair.display.progress import progress
from causalfair.graph.edges import DAG
from causalfair.graph.kinds import Independence
from causalfair.limits import MAX_GRAPH_TESTS, refuse_past
from causalfair.prejudice.evidence import Evidence, Options
from causalfair.prejudice.independence import weigh
from causalfair.prejudice.results.graph_fit import ConstraintTest, GraphFit
from causalfair.prejudice.results.verdict import PrejudiceTest
from causalfair.prejudice.verdicts import conclude
from causalfair.stats.corrections import holm


def implied_independences(
    dag: DAG, hidden: tuple[str, ...], selected: Sequence[str] = ()
) -> list[Independence]:
    """One for each pair of observed nodes that can be separated among the selected, the later node first."""
    order = [node for node in nx.lexicographical_topological_sort(dag) if node not in (*hidden, *selected)]
    pairs = [(early, late) for early, late in combinations(order, 2) if not dag.has_edge(early, late)]
    refuse_past(MAX_GRAPH_TESTS, len(pairs), "pairs of nodes to test", "Check a part of the graph.")
    claims = []
    for early, late in pairs:
        parents = {*dag.predecessors(late), *selected}
        given: set[str] | None = parents
        if not parents.isdisjoint(hidden) or (selected and not nx.is_d_separator(dag, early, late, parents)):
            allowed = {*order, *selected} - {early, late}
            given = nx.find_minimal_d_separator(dag, early, late, included=set(selected), restricted=allowed)
        if given is not None:
            claims.append(Independence(late, (early,), tuple(sorted(given.difference(selected)))))
    return claims


def graph_fit_of(dataset: Dataset, options: Options, constraints: Sequence[ConstraintTest] = ()) -> GraphFit:
    """The tests of the independences, corrected together with those of any further constraints."""
    graph, others = dataset.graph, [test.p_value for test in constraints]
    dag, hidden = graph.to_networkx(), graph.hidden
    # The people with an outcome are a selection too, if they are all alike in some effect.
    selected = [*graph.selected, *constant_features(dataset, filter(dag.in_degree, graph.features))]

    @cache
    def evidence(claim: Independence) -> Evidence:
        return weigh(dataset, claim, options)

    def tested() -> list[PrejudiceTest]:
        claims = implied_independences(dag, hidden, selected)
        adjusted = holm(
            [*(evidence(claim).p_value for claim in progress(claims, "Checking the graph")), *others]
        )
        return [
            conclude(dataset, "implied", claim, evidence(claim), float(p_value), options)
            for claim, p_value in zip(claims, adjusted, strict=False)
        ]

    tests = remaining = tested()
    adjusted = holm([*(test.p_value for test in tests), *others])[len(tests) :].tolist()
    constraints = [
        test if test.p_value is None else replace(test, p_adjusted=p, rejected=p <= options.significance)
        for test, p in zip(constraints, adjusted, strict=True)
    ]
    missing = []
    # One missing edge can break many independences, so the clearest is added and the rest are tried again.
    while failed := [test for test in remaining if test.verdict == "detected"]:
        worst = min(failed, key=lambda test: (test.p_value, -np.nan_to_num(abs(float(test.effect or 0)))))
        missing.append((worst.independence.others[0], worst.independence.first))
        dag.add_edge(*missing[-1])
        remaining = tested()
    return GraphFit(tuple(tests), tuple(missing), dataset, tuple(constraints))
