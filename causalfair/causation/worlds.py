"""Counterfactual worlds, and the questions that are asked of them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import networkx as nx
import numpy as np

from causalfair.causation.estimands import Estimands, Flags
from causalfair.causation.structure import Structure
from causalfair.data.columns import Categorical, Floats, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.errors import LimitError

ACTUAL = -1  # In place of a value of S: the one that the person has.
MAX_ASSIGNMENTS = 2**16


@dataclass(frozen=True)
class World:
    """S is ``on`` along some directed paths to a node, and ``off`` along the others.

    The first kind are those that avoid every node in ``avoiding`` and, if ``paths`` are listed, are among
    them. A listed path runs from S to the last node but one.
    """

    on: int
    off: int
    avoiding: frozenset[str] = frozenset()
    paths: frozenset[tuple[str, ...]] | None = None

    @classmethod
    def of(cls, value: int) -> "World":
        return cls(value, value)

    def feeding(self, parent: str) -> "World":
        """The world in which a parent takes the value that it passes on."""
        if parent in self.avoiding:
            return World.of(self.off)
        if self.paths is None:
            return self
        rest = frozenset(path[:-1] for path in self.paths if path[-1:] == (parent,))
        return replace(self, paths=rest) if rest else World.of(self.off)


def _upstream(
    structure: Structure, node: str, worlds: tuple[World, ...], stop: Collection[str]
) -> Iterator[tuple[str, str, tuple[World, ...]]]:
    """Walk back towards S. Gives each node in ``stop``, the observed node that it feeds, and its worlds."""
    moved = {structure.sensitive, *nx.descendants(structure.declared, structure.sensitive)}
    stack, seen = [(node, node, worlds)], set()
    while stack:
        child, fed, at = stack.pop()
        for parent in moved.intersection(structure.declared.predecessors(child)):
            above = tuple(world.feeding(parent) for world in at)
            if parent in stop:
                yield parent, fed, above
            elif (step := (parent, parent if parent in structure.observed else fed, above)) not in seen:
                seen.add(step)
                stack.append(step)


def routes(structure: Structure, *worlds: World) -> set[tuple[str, tuple[int, ...]]]:
    """For the directed paths from S to Y, the first observed node after S, and S's value in each world."""
    found = _upstream(structure, structure.outcome, worlds, {structure.sensitive})
    return {(entry, tuple(world.on for world in above)) for _, entry, above in found}


class Variable(NamedTuple):
    """A node's value when its parents, in sorted order, take these. A number is a value set for S."""

    node: str
    inputs: "tuple[Variable | int, ...]"


Input: TypeAlias = Variable | int


class UnobservedWitnessError(LimitError):
    """The paths that a world tells apart differ only in nodes that are not observed."""


def variable(structure: Structure, node: str, world: World, group: int | None) -> Input:
    """A node in a world. Among the people of one ``group``, setting S to that group changes nothing."""
    if node == structure.sensitive and world.on not in (ACTUAL, group):
        return world.on
    found: dict[str, set[World]] = {}
    for parent, _, (above,) in _upstream(structure, node, (world,), structure.observed):
        found.setdefault(parent, set()).add(above)
    inputs = []
    for parent in sorted(structure.parents(node)):
        first, *others = {
            variable(structure, parent, above, group) for above in found.get(parent, [World.of(ACTUAL)])
        }
        if others:
            raise UnobservedWitnessError(f"the paths from {parent} to {node} cannot be told apart")
        inputs.append(first)
    return Variable(node, tuple(inputs))


@dataclass(frozen=True, eq=False)
class Term:
    """The mean of ``weights[estimand, end, person's S, Y in the first world, ...]``."""

    worlds: tuple[World, ...]
    weights: Floats

    @property
    def group(self) -> int | None:
        """The only group that counts, if there is one."""
        counting = np.flatnonzero(np.moveaxis(self.weights, 2, 0).reshape(self.weights.shape[2], -1).any(1))
        return int(counting[0]) if len(counting) == 1 else None

    @property
    def depends_on_group(self) -> bool:
        return bool(np.ptp(self.weights, axis=2).any())


@dataclass(frozen=True, eq=False)
class Query:
    """A sum of terms, over the share of people in ``given[estimand, S, Y]``. It lies within ``span``.

    ``forbidden`` marks the outcomes in a sole term's worlds that nobody is assumed to have. ``reading`` is
    the outcome's name in a formula.
    """

    terms: tuple[Term, ...]
    given: Flags
    span: tuple[float, float] = (0.0, 1.0)
    forbidden: Flags | None = None
    reading: str = ""

    @classmethod
    def of(cls, estimands: Estimands, held: Sequence[str] = (), *, monotone: bool = False) -> Self:
        """These estimands, with the ``held`` nodes at their actual values."""
        wanted, given = estimands.wanted, estimands.given
        values = np.flatnonzero(~wanted.all(axis=1)).tolist()
        by_outcome = np.flatnonzero((given.any(axis=-1) != given.all(axis=-1)).any(axis=0))
        values += [ACTUAL] * (not values or not set(by_outcome) <= set(values))
        if wanted.shape[1] ** len(values) > MAX_ASSIGNMENTS:
            raise LimitError(f"the statement has more than {MAX_ASSIGNMENTS:,} combinations of outcomes")
        outcomes = dict(zip(values, np.indices([wanted.shape[1]] * len(values)), strict=True))
        anything = outcomes.get(ACTUAL, outcomes[values[0]])
        counted = np.stack([given[:, s, outcomes.get(s, anything)] for s in range(len(wanted))], axis=1)
        for value in set(values) - {ACTUAL}:
            counted = counted & wanted[value, outcomes[value]]
        weights, harmed = np.stack([1.0 * counted] * 2, axis=1), None
        if monotone:  # Those who benefit are then the net effect, which is never more than they.
            harmed = outcomes[0] > outcomes[1]
            weights[:, 1] -= given.sum(axis=-1).clip(0, 1)[..., None, None] * harmed
        worlds = tuple(World(value, ACTUAL, frozenset(held)) for value in values)
        return cls((Term(worlds, weights),), given, forbidden=harmed)

    @classmethod
    def of_effect(cls, first: World, second: World, groups: Sequence[int], reading: str = "") -> Self:
        """The favourable rate in the first world less that in the second, among these groups."""
        given = np.isin(np.arange(2), groups)[None, :, None].repeat(2, axis=-1)
        favoured = np.stack([given * np.arange(2.0)] * 2, axis=1)
        return cls((Term((first,), favoured), Term((second,), -favoured)), given, (-1, 1), reading=reading)

    def with_groups(self, groups: int) -> Self:
        """With further values of S, whose people do not count."""

        def padded(array: np.ndarray, axis: int) -> np.ndarray:
            widths = [(0, (groups - size) * (place == axis)) for place, size in enumerate(array.shape)]
            return np.pad(array, widths)

        terms = tuple(replace(term, weights=padded(term.weights, 2)) for term in self.terms)
        return replace(self, terms=terms, given=padded(self.given, 1))

    @property
    def counted(self) -> Flags:
        """``given``, with one more outcome for the people who have none."""
        return np.concatenate([self.given, self.given.all(axis=-1, keepdims=True)], axis=-1)

    def people(self, dataset: Dataset) -> Floats:
        """The mass of each estimand's population."""
        outcome = dataset.outcome.codes if isinstance(dataset.outcome, Categorical) else 0
        return np.asarray(self.counted[:, distinct_codes(dataset.sensitive)[0], outcome] @ dataset.mass)
