"""Identification by formula, on any graph with hidden causes.

The law of some counterfactual variables is a product with one factor for each district of the nodes involved
(Correa, Lee and Bareinboim, 2021). A factor in which every node has one version is a c-factor, which Tian and
Pearl's (2002) algorithm works out from the data if anything can (Huang and Valtorta, 2006; Shpitser and
Pearl, 2006). A node with two versions is a recanting witness, or lies in a recanting district.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import networkx as nx
import numpy as np

from causalfair.causation.structure import Structure
from causalfair.causation.worlds import ACTUAL, Input, Term, UnobservedWitnessError, Variable, World, variable
from causalfair.data.columns import Floats
from causalfair.stats.arrays import divide


@dataclass(frozen=True)
class Conditional:
    node: str
    given: frozenset[str]


@dataclass(frozen=True)
class Sum:
    over: frozenset[str]
    product: "Product"


@dataclass(frozen=True)
class Ratio:
    """The law of ``node`` given others, as a ratio of two margins."""

    node: str
    above: "Product"
    below: "Product"


Product: TypeAlias = tuple[Conditional | Sum | Ratio, ...]


def arguments(product: Product) -> set[str]:
    found: set[str] = set()
    for factor in product:
        if isinstance(factor, Conditional):
            found |= {factor.node, *factor.given}
        elif isinstance(factor, Sum):
            found |= arguments(factor.product) - factor.over
        else:
            found |= arguments(factor.above + factor.below)
    return found


def summed(product: Product, nodes: Collection[str]) -> Product:
    """The sum over these nodes, less the laws that sum to 1."""
    factors, over = list(product), set(nodes)
    for factor in reversed(product):
        others = tuple(other for other in factors if other is not factor)
        if not isinstance(factor, Sum) and factor.node in over - arguments(others):
            factors, over = list(others), over - {factor.node}
    inside = tuple(factor for factor in factors if over & arguments((factor,)))
    return (*(f for f in factors if f not in inside), *[Sum(frozenset(over), inside)] * bool(inside))


def c_factor(structure: Structure, district: Sequence[str]) -> Product:
    """The law of a district when its parents are set. Each node is conditioned on its Markov pillow."""
    factors = []
    for place, node in enumerate(district):
        (tied,) = (part for part in structure.districts(district[: place + 1]) if node in part)
        factors.append(Conditional(node, frozenset(structure.scope(tied)) - {node}))
    return tuple(factors)


def _part_of(product: Product, nodes: Sequence[str], part: Collection[str]) -> Product:
    """From the c-factor of some nodes, that of one of their districts."""
    if len(part) == len(nodes):
        return product
    factors: list[Conditional | Sum | Ratio] = []
    for place, node in enumerate(nodes):
        if node in part:
            above, below = summed(product, nodes[place + 1 :]), summed(product, nodes[place:]) * bool(place)
            top, bottom = (tuple(f for f in a if f not in b) for a, b in ((above, below), (below, above)))
            factors += [Ratio(node, top, bottom)] if bottom else top
    return tuple(factors)


def identified(structure: Structure, nodes: Sequence[str]) -> Product | None:
    """The c-factor of some nodes that hidden causes tie together, or None if they have a hedge."""
    (district,) = (part for part in structure.districts() if nodes[0] in part)
    product = c_factor(structure, district)
    while len(district) > len(nodes):
        inside = structure.dag.subgraph(district)
        causes = set(nodes).union(*(nx.ancestors(inside, node) for node in nodes))
        if len(causes) == len(district):
            return None
        product, kept = summed(product, set(district) - causes), [v for v in district if v in causes]
        (district,) = (part for part in structure.districts(kept) if nodes[0] in part)
        product = _part_of(product, kept, district)
    # Any value of the other arguments would do, and their average has less noise.
    spare = sorted(arguments(product) - set(structure.scope(nodes)))
    weights = tuple(Conditional(node, frozenset(spare[:place])) for place, node in enumerate(spare))
    return (Sum(frozenset(spare), weights + product),) if spare else product


def equalities(structure: Structure, district: Sequence[str]) -> Iterator[tuple[Product, list[str]]]:
    """Formulas, with the arguments on which they must not depend: the constraints of Verma and Pearl."""
    stack, seen = [(tuple(district), c_factor(structure, district))], set()
    while stack:
        nodes, product = stack.pop()
        for last in nodes:
            if set(structure.dag.successors(last)).isdisjoint(nodes):
                rest = [node for node in nodes if node != last]
                for part in structure.districts(rest):
                    if part not in seen:
                        seen.add(part)
                        stack.append((part, factor := _part_of(summed(product, [last]), rest, part)))
                        if spare := arguments(factor) - set(structure.scope(part)):
                            yield factor, sorted(spare)


def evaluated(product: Product, table: Floats, seen: Floats, axes: Sequence[str], unseen: float) -> Floats:
    """The formula on ``table[batch, *axes]``, with an axis of length 1 for each node that it lacks.

    A law given what nobody in ``seen`` has is ``unseen``: NaN, or 0 for a lower bound on the formula.
    """

    def outside(nodes: Collection[str]) -> tuple[int, ...]:
        return tuple(place for place, node in enumerate(axes, 1) if node not in nodes)

    found = np.ones((len(table), *[1] * len(axes)))
    for factor in product:
        if isinstance(factor, Conditional):
            joint = table.sum(axis=outside({factor.node, *factor.given}), keepdims=True)
            law = divide(joint, joint.sum(axis=1 + axes.index(factor.node), keepdims=True))
            value = np.where(seen.sum(axis=outside(factor.given), keepdims=True) > 0, law, unseen)
        elif isinstance(factor, Sum):
            terms = evaluated(factor.product, table, seen, axes, unseen)
            value = terms.sum(axis=outside(set(axes) - factor.over), keepdims=True)
        else:
            above, below = (evaluated(p, table, seen, axes, np.nan) for p in (factor.above, factor.below))
            value = np.nan_to_num(divide(above, below, np.nan), nan=unseen)
        found = times(found, value)
    return found


def times(first: Floats, second: Floats) -> Floats:
    """What never happens has chance 0, even if what would follow it is not known."""
    return np.where((first == 0) | (second == 0), 0.0, first * second)


def written(product: Product, names: Mapping[str, str], strata: Sequence[str] = ()) -> str:
    """The formula as text, with ``names`` in place of its arguments. A summed node gets a prime."""
    parts = []
    for factor in product:
        if isinstance(factor, Conditional):
            given = ", ".join([*(names.get(node, node) for node in sorted(factor.given)), *strata])
            parts.append(f"P({names.get(factor.node, factor.node)}{f' | {given}' * bool(given)})")
        elif isinstance(factor, Sum):
            primed = {node: node + "'" * (names.get(node, "").count("'") + 1) for node in sorted(factor.over)}
            inner = written(factor.product, {**names, **primed}, strata)
            parts.append(f"[{sum_sign(list(primed.values()))}{inner}]")
        else:
            parts.append(
                "({} / {})".format(*(written(p, names, strata) for p in (factor.above, factor.below)))
            )
    return " ".join(parts)


def sum_sign(nodes: Sequence[str]) -> str:
    return f"Σ_{{{', '.join(nodes)}}} " * bool(nodes)


@dataclass(frozen=True, eq=False)
class Factorisation:
    """A term's counterfactual ``variables``, causes first. ``outcomes`` are Y in each of its worlds.

    Each of ``formulas`` is an identified factor, with the version that each of its arguments stands for.
    The other factors hold the ``bounded`` variables.
    """

    variables: tuple[Variable, ...]
    sensitive: Input
    outcomes: tuple[Input, ...]
    formulas: tuple[tuple[Product, dict[str, Input]], ...]
    bounded: tuple[Variable, ...]

    @classmethod
    def of(cls, structure: Structure, term: Term, bounded: Collection[str] = ()) -> "Factorisation | None":
        """None if the observed nodes cannot express the term. ``bounded`` nodes get no formula."""
        try:
            outcomes = tuple(variable(structure, structure.outcome, w, term.group) for w in term.worlds)
        except UnobservedWitnessError:
            return None
        actual = World.of(ACTUAL if term.depends_on_group else 0)
        sensitive, found = variable(structure, structure.sensitive, actual, None), {}

        def gather(each: Input) -> None:
            if isinstance(each, Variable) and each not in found:
                for source in each.inputs:
                    gather(source)
                found[each] = dict(zip(sorted(structure.parents(each.node)), each.inputs, strict=True))

        for each in (sensitive, *outcomes):
            gather(each)
        formulas, rest = [], set()
        for nodes in structure.districts({each.node for each in found}):
            members = [each for each in found if each.node in nodes]
            versions = {pair for each in members for pair in [(each.node, each), *found[each].items()]}
            one_world = len(dict(versions)) == len(versions) and set(nodes).isdisjoint(bounded)
            if one_world and (formula := identified(structure, nodes)):
                formulas.append((formula, dict(versions)))
            else:
                rest.update(members)
        return cls(tuple(found), sensitive, outcomes, tuple(formulas), tuple(v for v in found if v in rest))

    def written(
        self, term: Term, structure: Structure, groups: Sequence[str], y: str, strata: Sequence[str]
    ) -> str:
        """The law of Y in one world, when it is identified. ``groups`` and ``y`` name the values."""
        sensitive, outcome = structure.sensitive, structure.outcome
        own = sensitive if term.group is None else groups[term.group]
        factors = [
            written(
                formula,
                {sensitive: groups[s] if isinstance(s := at.get(sensitive), int) else own, outcome: y},
                strata,
            )
            for formula, at in self.formulas
        ]
        fixed = {outcome, *[sensitive] * (term.group is not None)}
        over = [*strata, *(each.node for each in self.variables if each.node not in fixed)]
        text = " ".join([*[f"P({', '.join(strata)})"] * bool(strata), *factors])
        return sum_sign(over) + text + f" / P({own})" * (term.group is not None)
