"""How a user declares the way that a node's value arises from its parents'."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import product
from typing import Any, TypeAlias

import networkx as nx
import numpy as np

from causalfair.data.columns import Floats
from causalfair.data.labels import find_label, folded, label
from causalfair.errors import GraphError, listing, suggestion
from causalfair.generative.kernels import (
    GaussianKernel,
    Kernel,
    Levels,
    LogisticKernel,
    TableKernel,
    Term,
    refuse_large_table,
)
from causalfair.generative.network import Network
from causalfair.graph.declaration import FairnessGraph

ParentLevels: TypeAlias = Mapping[str, Levels]
Weights: TypeAlias = Mapping[Any, Any]

_SUM_TOLERANCE = 1e-6


class Mechanism(ABC):
    @abstractmethod
    def bind(self, node: str, parents: ParentLevels) -> Kernel:
        """Check the declaration against the node's parents in the graph, each with its levels."""


@dataclass(frozen=True, eq=False)
class Table(Mechanism):
    """A probability table.

    Parameters
    ----------
    rows : dict or array
        Without parents, ``{level: chance}``. With them, such a row for each parent level, or for each tuple
        of levels. If ``levels`` is given, a row may be a list, and ``rows`` an array with one axis for each
        parent and a last for the node.
    given : str or list of str, optional
        The parents, in the order of the keys. It may be left out when there is at most one.
    levels : list, optional
        The node's values; by default, those that the rows name. A row may omit a level of chance 0.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph("S -> Y", sensitive="S", outcome="Y")
    >>> outcome = cf.Table({"f": [0.75, 0.25], "m": [0.25, 0.75]}, levels=["no", "yes"])
    >>> model = cf.GenerativeModel(graph, {"S": {"f": 0.5, "m": 0.5}, "Y": outcome})
    >>> model.distribution("Y").tolist()
    [0.5, 0.5]
    """

    rows: Any
    given: str | Sequence[str] | None = None
    levels: Sequence[Any] | None = None

    def bind(self, node: str, parents: ParentLevels) -> Kernel:
        if self.given is None and len(parents) > 1:
            raise GraphError(f"{node!r} has the parents {listing(parents)}. Give their order with given=.")
        given = tuple(parents) if self.given is None else as_names(self.given)
        check_parents(node, given, parents)
        if numbers := [parent for parent in given if not parents[parent]]:
            raise GraphError(
                f"{node!r} has a table, but its parent {listing(numbers)} is continuous. Use Logistic."
            )
        domains = {parent: parents[parent] for parent in given}
        rows = self.rows if given else {(): self.rows}
        if given and isinstance(rows, Mapping) and any(isinstance(row, int | float) for row in rows.values()):
            raise GraphError(
                f"{node!r} has the parent {listing(given)}, so its table needs a row of chances for each of "
                "their levels, as in {parent level: {level: chance}}."
            )
        levels = checked_levels(node, named_levels(rows) if self.levels is None else self.levels)
        shape = (*map(len, domains.values()), len(levels))
        refuse_large_table(node, math.prod(shape))
        if isinstance(rows, Mapping):
            table = _filled(node, rows, domains, levels)
        else:
            table = _numbers(node, "table", rows, shape)
        return TableKernel(given, levels, _normalised(node, table, domains))


@dataclass(frozen=True, eq=False)
class LinearGaussian(Mechanism):
    """A number: the intercept, plus the parents' contributions, plus normal noise.

    Parameters
    ----------
    weights : dict
        A slope for each parent that is a number, and ``{level: shift}`` for each other one; a level left out
        shifts nothing. A tuple of discrete parents, with tuples of levels, is an interaction.
    intercept : float
        The mean where the parents contribute nothing.
    sd : float
        The noise's standard deviation.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph("S -> Y", sensitive="S", outcome="Y")
    >>> outcome = cf.LinearGaussian({"S": {"m": 2}}, intercept=10, sd=0)
    >>> model = cf.GenerativeModel(graph, {"S": {"f": 0.5, "m": 0.5}, "Y": outcome})
    >>> model.intervene(S="m").sample(1)["Y"].item()
    12.0
    """

    weights: Weights = field(default_factory=dict)
    _: KW_ONLY
    intercept: float = 0.0
    sd: float = 1.0

    def bind(self, node: str, parents: ParentLevels) -> Kernel:
        sd = float(_numbers(node, "sd", self.sd, ()))
        if sd < 0:
            raise GraphError(f"The sd of {node!r} is {sd:g}. Give 0 or more.")
        given, terms = _terms(node, self.weights, parents, 1)
        return GaussianKernel(given, (), _outputs(node, "intercept", self.intercept, 1), terms, sd)


@dataclass(frozen=True, eq=False)
class Logistic(Mechanism):
    """A choice whose log-odds, of each later level against the first, are linear in the parents.

    Parameters
    ----------
    weights : dict
        As for ``LinearGaussian``. With more than two levels, each weight is a list with one number for each
        level after the first.
    intercept : float or list of float
        The log-odds where the parents contribute nothing.
    levels : list
        The node's values.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph("S -> Y", sensitive="S", outcome="Y")
    >>> outcome = cf.Logistic({"S": {"m": 1}}, levels=["no", "yes"])
    >>> model = cf.GenerativeModel(graph, {"S": {"f": 0.5, "m": 0.5}, "Y": outcome})
    >>> model.intervene(S="m").distribution("Y").round(2).tolist()
    [0.27, 0.73]
    """

    weights: Weights = field(default_factory=dict)
    _: KW_ONLY
    intercept: Any = 0.0
    levels: Sequence[Any] = (0, 1)

    def bind(self, node: str, parents: ParentLevels) -> Kernel:
        levels = checked_levels(node, self.levels)
        if len(levels) < 2:
            raise GraphError(f"The logistic mechanism of {node!r} needs at least two levels.")
        outputs = len(levels) - 1
        given, terms = _terms(node, self.weights, parents, outputs)
        return LogisticKernel(given, levels, _outputs(node, "intercept", self.intercept, outputs), terms)


Mechanisms = Mapping[str, Mechanism | Kernel | Mapping[Any, Any]]


def bind_all(graph: FairnessGraph, mechanisms: Mechanisms) -> Network:
    dag = graph.to_networkx()
    for node in mechanisms:
        graph.role(node)
    if lacking := [node for node in dag if node not in mechanisms]:
        raise GraphError(f"{listing(lacking)} has no mechanism. Give one for every node, hidden ones too.")
    kernels: dict[str, Kernel] = {}
    for node in nx.topological_sort(dag):
        mechanism = getattr(mechanisms[node], "kernel", mechanisms[node])  # That of a fitted mechanism.
        parents = {parent: kernels[parent].levels for parent in dag.predecessors(node)}
        if isinstance(mechanism, Mapping):
            mechanism = Table(mechanism)
        if isinstance(mechanism, Mechanism):
            kernels[node] = mechanism.bind(node, parents)
        elif isinstance(mechanism, Kernel):
            check_parents(node, mechanism.parents, parents)
            kernels[node] = mechanism
        else:
            raise GraphError(
                f"The mechanism of {node!r} is a {type(mechanism).__name__}. "
                "Give a Table, LinearGaussian, Logistic or Distribution."
            )
    return Network(kernels)


def as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def check_parents(node: str, given: Sequence[str], parents: Iterable[str]) -> None:
    if sorted(map(str, given)) != sorted(parents):
        raise GraphError(
            f"The mechanism of {node!r} depends on {listing(given) or 'nothing'}, but the graph gives it "
            f"{listing(parents) or 'no parent'}. Make the mechanism and the edges agree."
        )


def checked_levels(node: str, levels: Iterable[Any]) -> Levels:
    plain = tuple(level.item() if isinstance(level, np.generic) else level for level in levels)
    if not plain or len(set(map(folded, plain))) < len(plain) or len(set(plain)) < len(plain):
        raise GraphError(
            f"The levels of {node!r} are {listing(plain) or 'not named'}. Name them, each once; "
            "spellings that differ only by case or spacing count as the same."
        )
    return plain


def level_code(node: str, levels: Levels, value: Any, where: str = "") -> int:
    if value in levels:
        return levels.index(value)
    labels = [label(level) for level in levels]
    if (code := find_label(value, labels)) is None:
        raise GraphError(
            f"{value!r}{where} is not a level of {node!r}.{suggestion(str(value), labels)} "
            f"Choose from {listing(levels)}."
        )
    return code


def are_numbers(levels: Levels) -> bool:
    return all(isinstance(level, int | float) for level in levels)


def named_levels(rows: Any) -> Iterable[Any]:
    named = [row for row in rows.values() if isinstance(row, Mapping)] if isinstance(rows, Mapping) else []
    return dict.fromkeys(level for row in named for level in row)


def _cell(node: str, key: Any, domains: ParentLevels) -> tuple[int, ...]:
    values = key if isinstance(key, tuple) else (key,)
    if len(values) != len(domains):
        raise GraphError(f"In the mechanism of {node!r}, {key!r} should hold a level of {listing(domains)}.")
    where = f", in the mechanism of {node!r},"
    return tuple(
        level_code(parent, levels, value, where)
        for (parent, levels), value in zip(domains.items(), values, strict=True)
    )


def _where(cell: Iterable[int], domains: ParentLevels) -> str:
    pairs = [
        f"{parent}={levels[code]!r}" for (parent, levels), code in zip(domains.items(), cell, strict=True)
    ]
    return f" for {', '.join(pairs)}" if pairs else ""


def _filled(node: str, rows: Mapping[Any, Any], domains: ParentLevels, levels: Levels) -> Floats:
    by_cell = {_cell(node, key, domains): row for key, row in rows.items()}
    if len(by_cell) < len(rows):
        raise GraphError(f"The table of {node!r} has two rows for the same parent levels. Keep one.")
    table = np.zeros((*map(len, domains.values()), len(levels)))
    for cell in product(*map(range, table.shape[:-1])):
        if cell not in by_cell:
            raise GraphError(
                f"The table of {node!r} has no row{_where(cell, domains)}. Give a row for each combination."
            )
        row = by_cell[cell]
        if isinstance(row, Mapping):
            chances = {level_code(node, levels, level): chance for level, chance in row.items()}
            row = [chances.get(code, 0.0) for code in range(len(levels))]
        table[cell] = _numbers(node, f"row{_where(cell, domains)}", row, (len(levels),))
    return table


def _normalised(node: str, table: Floats, domains: ParentLevels) -> Floats:
    sums = table.sum(axis=-1, keepdims=True)
    for *cell, _ in np.argwhere((abs(sums - 1) > _SUM_TOLERANCE) | (table < 0))[:1]:
        row = table[tuple(cell)]
        raise GraphError(
            f"The probabilities of {node!r}{_where(cell, domains)} are {listing(row.round(9).tolist())}, "
            f"which sum to {row.sum():.9g}. They must be 0 or more, and sum to one."
        )
    return np.asarray(table / sums)


def _numbers(node: str, what: str, given: Any, shape: tuple[int, ...]) -> Floats:
    try:
        numbers = np.array(given, dtype=float)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if numbers.shape != shape or not np.isfinite(numbers).all():
        wanted = f"{' by '.join(map(str, shape))} finite numbers" if shape else "one finite number"
        raise GraphError(f"The {what} of {node!r} should be {wanted}; got {given!r:.80}.")
    return numbers


def _outputs(node: str, what: str, given: Any, outputs: int) -> Floats:
    if isinstance(given, list | tuple | np.ndarray):
        return _numbers(node, what, given, (outputs,))
    return np.full(outputs, _numbers(node, what, given, ()))


def _terms(
    node: str, weights: Weights, parents: ParentLevels, outputs: int
) -> tuple[tuple[str, ...], tuple[Term, ...]]:
    if not isinstance(weights, Mapping):
        raise GraphError(
            f"The weights of {node!r} should map each parent to its weight; got {weights!r:.80}."
        )
    given = tuple(dict.fromkeys(parent for key in weights for parent in as_names(key)))
    check_parents(node, given, parents)
    terms = []
    for key, weight in weights.items():
        domains = {parent: parents[parent] for parent in as_names(key)}
        terms.append(Term(tuple(map(given.index, domains)), _term_weights(node, weight, domains, outputs)))
    return given, tuple(terms)


def _term_weights(node: str, weight: Any, domains: ParentLevels, outputs: int) -> Floats:
    what = f"weight on {listing(domains)} in the mechanism"
    levels, *others = domains.values()
    if isinstance(weight, Mapping) and all(domains.values()):
        shape = (*map(len, domains.values()), outputs)
        refuse_large_table(node, math.prod(shape))
        shifts = np.zeros(shape)
        for key, shift in weight.items():
            shifts[_cell(node, key, domains)] = _outputs(node, what, shift, outputs)
        return shifts
    if others or not are_numbers(levels):
        raise GraphError(
            f"The {what} of {node!r} should map levels to shifts, as in {{level: 0.5}}. "
            "For an interaction with a continuous parent, use Distribution."
        )
    slope = _outputs(node, what, weight, outputs)
    return np.outer(levels, slope) if levels else slope
