"""What users know besides the graph."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import networkx as nx
import numpy as np

from causalfair.arguments import check_number
from causalfair.causation.estimands import Flags, level_flags, several
from causalfair.causation.structure import Structure
from causalfair.data.columns import Categorical
from causalfair.data.dataset import Dataset
from causalfair.data.labels import find_label, label
from causalfair.errors import CausalFairError, DataError, GraphError, listing


@dataclass(frozen=True)
class Monotone:
    """An edge that works one way only: whoever has the effect without the cause would have it with it.

    Parameters
    ----------
    cause, effect : dict
        One node each, with a value or a list of values. A selected node is True or False.

    Examples
    --------
    >>> import causalfair as cf
    >>> print(cf.Monotone({"race": "Black"}, {"stop": True}))
    Other things equal, race = Black never prevents stop = True.
    """

    cause: Mapping[str, Any]
    effect: Mapping[str, Any]

    def __post_init__(self) -> None:
        _check_values("Monotone", self.cause, 1, 1)
        _check_values("Monotone", self.effect, 1, 1)

    @property
    def values(self) -> dict[str, Any]:
        return {**self.cause, **self.effect}

    def __str__(self) -> str:
        return f"Other things equal, {_described(self.cause)} never prevents {_described(self.effect)}."


@dataclass(frozen=True)
class Impossible:
    """Values that never occur together, in any circumstances.

    Parameters
    ----------
    values : dict
        A node and some of its parents, each with a value or a list. A selected node is True or False.

    Examples
    --------
    >>> import causalfair as cf
    >>> print(cf.Impossible({"stop": False, "force": "yes"}))
    Nobody could have stop = False and force = yes.
    """

    values: Mapping[str, Any]

    def __post_init__(self) -> None:
        _check_values("Impossible", self.values, 2, np.inf)

    def __str__(self) -> str:
        return f"Nobody could have {_described(self.values)}."


@dataclass(frozen=True)
class Share:
    """A share of the population from which the sample was selected.

    Parameters
    ----------
    values : dict
        The sensitive feature with one group's value, or the selected node with True.
    share : float
        Between 0 and 1, and taken as exact. It is a share of the two groups together.

    Examples
    --------
    >>> import causalfair as cf
    >>> print(cf.Share({"race": "Black"}, 0.3))
    Before selection, 30% of people have race = Black.
    """

    values: Mapping[str, Any]
    share: float

    def __post_init__(self) -> None:
        _check_values("Share", self.values, 1, 1)
        check_number("share", self.share, 1e-6, 1 - 1e-6)

    def __str__(self) -> str:
        return f"Before selection, {100 * self.share:.4g}% of people have {_described(self.values)}."


Knowledge: TypeAlias = Monotone | Impossible | Share


def _check_values(kind: str, values: Any, least: int, most: float) -> None:
    if not (isinstance(values, Mapping) and least <= len(values) <= most):
        wanted = "one node and its value" if most == 1 else "two or more nodes and their values"
        raise CausalFairError(f"{kind} takes a dict of {wanted}; got {values!r}.")


def _described(values: Mapping[str, Any]) -> str:
    return " and ".join(f"{name} = {' or '.join(map(label, several(each)))}" for name, each in values.items())


def checked_knowledge(assume: Any, dataset: Dataset) -> tuple[Knowledge, ...]:
    """The argument ``assume``, refused unless it fits the graph and the data."""
    if assume is None:
        return ()
    items, graph = tuple(assume) if isinstance(assume, list | tuple) else (assume,), dataset.graph
    for item in items:
        if not isinstance(item, Knowledge):
            raise CausalFairError(f"assume= takes a list of Monotone, Impossible and Share; got {item!r}.")
        for name, value in item.values.items():
            if graph.role(name) == "hidden":
                raise GraphError(f"assume= names the hidden {name!r}, whose values are not known.")
            flags = flags_of(dataset, dataset.categorical([name])[0], value)
            if isinstance(item, Share) and not (graph.selected and len(flags) == 2 and flags.sum() == 1):
                raise GraphError("A Share needs a graph with selected=, and one of two groups or values.")
        if isinstance(item, Share):
            if tuple(item.values) not in ((graph.sensitive,), graph.selected):
                raise GraphError(f"A Share is of {graph.sensitive!r}, or of the only selected node.")
        elif _subject(item, graph.to_networkx()) is None:
            raise GraphError(
                f"{item} That needs an edge to {'the effect' if isinstance(item, Monotone) else 'one'} of "
                f"{listing(item.values)} from each of the others. Add the edge."
            )
    shares = [name for item in items if isinstance(item, Share) for name in item.values]
    if len(set(shares)) < len(shares):
        raise CausalFairError("assume= gives two shares for one node. Give one.")
    return items


def flags_of(dataset: Dataset, column: Categorical, value: Any) -> Flags:
    """Which of a column's levels a user's values stand for. Values that are pooled go together."""
    sides = {dataset.graph.sensitive: dataset.groups, dataset.graph.outcome: dataset.outcomes}.get(
        column.name
    )
    if sides is None or len(sides.named) == len(sides.other) == 1:
        return level_flags(column, value)
    pools = [sides.named, sides.other][:: 1 if column.name == dataset.graph.sensitive else -1]
    for place, pool in enumerate(pools):
        if {find_label(each, pool) for each in several(value)} == set(range(len(pool))):
            return np.asarray(np.arange(len(column.levels)) == place)
    raise DataError(
        f"Name one whole side of {column.name!r}: {' or '.join(f'[{listing(p)}]' for p in pools)}."
    )


def _subject(item: Monotone | Impossible, dag: "nx.DiGraph[str]") -> str | None:
    """The node whose way of responding is restricted. The other nodes that are named are its parents."""
    for node in item.effect if isinstance(item, Monotone) else item.values:
        if len(item.values) > 1 and set(item.values) - {node} <= set(dag.predecessors(node)):
            return node
    return None


def applicable(
    knowledge: Iterable[Knowledge], structure: Structure
) -> dict[str, list[Monotone | Impossible]]:
    """By node, what still holds of its way of responding in a structure that hides some of the graph."""
    found: dict[str, list[Monotone | Impossible]] = {}
    for item in knowledge:
        if isinstance(item, Share) or not set(item.values) <= structure.observed:
            continue
        if (node := _subject(item, structure.dag)) is None:
            continue
        unseen = set(structure.declared.predecessors(node)) - structure.observed
        # An edge may be monotone while the sum of it and a path through an unobserved node is not.
        if isinstance(item, Impossible) or unseen.isdisjoint(nx.descendants(structure.declared, *item.cause)):
            found.setdefault(node, []).append(item)
    return found
