"""The nodes on which a sample was chosen, whether or not the graph says so."""

from collections.abc import Iterable
from typing import Any

from causalfair.data.columns import Categorical
from causalfair.data.dataset import Dataset


def constant_features(dataset: Dataset, names: Iterable[str]) -> list[str]:
    """Those of these features that have one value wherever they are known."""
    return [name for name in names if len(_some_values(dataset, name)) == 1]


def _some_values(dataset: Dataset, name: str) -> set[Any]:
    """Two of a feature's values, if it has two."""
    column = dataset.features[name]
    values = (column.codes if isinstance(column, Categorical) else column.values)[~column.unknown()]
    ends = {values.min(), values.max()} if len(values) else set()
    return {column.levels[code] for code in ends} if isinstance(column, Categorical) else ends


def selected_nodes(dataset: Dataset) -> tuple[str, ...]:
    """The graph's selected nodes, and each constant one that descends from S and from a cause of Y."""
    graph, rest = dataset.graph, dataset.unrecorded_rows
    effects = {effect for _, effect in graph.edges or ()}
    constant = [
        name
        for name in constant_features(dataset, filter(effects.__contains__, graph.features))
        if rest is None or _some_values(rest, name) <= _some_values(dataset, name)
    ]
    if not constant:
        return tuple(graph.selected)
    import networkx as nx

    dag = graph.to_networkx()

    def is_collider(node: str) -> bool:
        around, beside = (nx.restricted_view(dag, gone, []) for gone in ([node], {node, graph.sensitive}))
        from_group = nx.ancestors(dag, node) & {graph.sensitive, *nx.ancestors(around, graph.sensitive)}
        causes = nx.ancestors(nx.restricted_view(dag, [graph.sensitive], []), node)
        return bool(from_group and causes & {graph.outcome, *nx.ancestors(beside, graph.outcome)})

    return (*graph.selected, *filter(is_collider, constant))


def selection_notes(dataset: Dataset) -> tuple[str, ...]:
    names = " and ".join(selected_nodes(dataset))
    note = (
        f"The data hold only people who were selected on {names}, so every figure is about them. Selection "
        "can make a gap where decisions are fair, and hide one where they are not."
    )
    return (note,) * bool(names)
