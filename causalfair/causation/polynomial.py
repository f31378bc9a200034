"""A query as a polynomial: identified factors times one linear form in each other district's types.

With no such district it is a formula, and with one a linear programme. With several, each district's mix is
allowed to depend on the types in the districts before it. That is a relaxation which backward induction
solves by linear programmes, so it proves an outer bound. Improving one district at a time, with the mixes
independent again, gives a value that a model attains.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from causalfair.causation.districts import MAX_COEFFICIENTS, District, Events, Fit, Restrictions, setting
from causalfair.causation.identification import Factorisation, Product, evaluated, times
from causalfair.causation.structure import Structure
from causalfair.causation.tables import JointTable
from causalfair.causation.uncertainty import INWARDS
from causalfair.causation.worlds import MAX_ASSIGNMENTS, Input, Query, Term, Variable
from causalfair.data.columns import Codes, Floats, joint_codes
from causalfair.errors import LimitError
from causalfair.stats.arrays import divide

MEET = 2e-5  # Bounds this near each other have met.
_ROUNDS = 4
_COEFFICIENTS_PER_COLUMN = 100  # As much work as one column of a linear programme.


class Solution(NamedTuple):
    """Outer bounds ``value[table, end]``, where an upper bound is the lower bound of its negative.

    To first order they move by ``gradient[table, end, feature]`` as the table's features leave ``at``.
    ``distance`` and ``freedom`` test whether the tables fit, and ``work`` counts the columns solved.
    """

    value: Floats
    gradient: Floats
    at: Floats
    attained: Floats = np.empty(0)
    distance: float = 0.0
    freedom: int = 0
    work: int = 0


class Polynomial:
    """Each term is its least weight plus monomials of positive weight. Leaving out a monomial, as when nobody
    shows what a factor is, therefore keeps the bound valid. The ``bounded`` nodes get no formula.

    ``together`` puts those nodes in one district, whatever the graph says.
    """

    def __init__(
        self,
        structure: Structure,
        table: JointTable,
        query: Query,
        known: Restrictions,
        bounded: Collection[str] = (),
        *,
        together: bool = False,
    ) -> None:
        self.structure, self.table, self.ends = structure, table, 2 * len(query.given)
        self.parts = [Factorisation.of(structure, term, bounded) for term in query.terms]
        if not any(self.parts):
            raise LimitError("it cannot tell the paths apart without the nodes that it leaves out")
        free = {each.node for parts in self.parts if parts for each in parts.bounded}
        groups = [tuple(n for n in structure.order if n in bounded)] if together else structure.districts()
        self.members = sorted(
            (g for g in groups if free & set(g)), key=lambda g: structure.order.index(g[-1])
        )
        self.constant = np.zeros((self.ends, table.levels[structure.sensitive]))
        self._lookups: list[tuple[int, list[tuple[Product, dict[str, Codes]]]]] = []
        self._asked: list[list[Events]] = [[] for _ in self.members]
        self._forbidden: Events | None = None
        monomials = [
            self._expand(term, parts, query) for term, parts in zip(query.terms, self.parts, strict=True)
        ]
        weights, feature, *events = (np.hstack(each) for each in zip(*filter(None, monomials), strict=True))
        everything = together or table.lacks_outcomes
        self.districts: list[District] = []
        for nodes, asked in zip(self.members, self._asked, strict=True):
            scope = table.nodes if everything and structure.outcome in nodes else structure.scope(nodes)
            self.districts.append(District(structure, table, nodes, scope, known, asked, self._forbidden))
        # Event 0 of each district is the one that is always true.
        self._incidence = [np.vstack([np.ones(d.polytope.types), *d.incidence]) for d in self.districts]
        self._shape = [len(each) for each in self._incidence]
        self.size = self.ends * math.prod(max(each.shape) for each in self._incidence)
        if self.size * len(table.counts) > MAX_COEFFICIENTS:
            raise LimitError(f"its polynomial has more than {MAX_COEFFICIENTS:,} coefficients")
        row = np.ravel_multi_index(events, self._shape) if events else 0 * feature
        shape = math.prod(self._shape), sum(size for size, _ in self._lookups)
        self._coefficients = [sparse.csr_array((each, (row, feature)), shape) for each in weights]

    def _expand(self, term: Term, parts: Factorisation | None, query: Query) -> list[np.ndarray]:
        """Each monomial's weights, its product of identified factors, and its event in each district."""
        signed = np.concatenate(np.einsum("qe...,e->qe...", term.weights, INWARDS))
        least = signed.min(axis=tuple(range(2, signed.ndim)), keepdims=True)
        self.constant += least.reshape(self.constant.shape)
        if parts is None:
            return []
        levels = [self.table.levels[each.node] for each in parts.variables]
        if math.prod(levels) > MAX_ASSIGNMENTS:
            raise LimitError(f"its polynomial has more than {MAX_ASSIGNMENTS:,} terms")
        grid = dict(zip(parts.variables, np.indices(levels).reshape(len(levels), -1), strict=True))
        size = math.prod(levels)

        def values(each: Input) -> Codes:
            return grid[each] if isinstance(each, Variable) else np.full(size, each)

        def distinct(inputs: Collection[Input]) -> tuple[Codes, Codes]:
            return joint_codes([(grid[v], n) for v, n in zip(grid, levels, strict=True) if v in inputs], size)

        outcomes = tuple(map(values, parts.outcomes))
        product, first = distinct({each for _, versions in parts.formulas for each in versions.values()})
        found = [(signed - least)[:, values(parts.sensitive), *outcomes]]
        found.append(product + sum(count for count, _ in self._lookups))
        lookups = [(f, {node: values(v)[first] for node, v in at.items()}) for f, at in parts.formulas]
        self._lookups.append((len(first), lookups))
        for nodes, asked in zip(self.members, self._asked, strict=True):
            inside, steps = [each for each in parts.bounded if each.node in nodes], []
            for each in inside:
                names = each.node, *sorted(self.structure.parents(each.node))
                at = dict(zip(names, map(values, (each, *each.inputs)), strict=True))
                entry = setting(self.structure, self.table, each.node, at)
                steps.append((each.node, entry, grid[each]))
            event, first = distinct({*inside, *(source for each in inside for source in each.inputs)})
            found.append((1 + sum(len(each[0][1]) for each in asked) + event) * bool(steps))
            asked += [[(node, entry[first], value[first]) for node, entry, value in steps]] * bool(steps)
            if query.forbidden is not None and len(self.members) == 1:
                harm = first[np.unique(event[query.forbidden[outcomes]])]
                self._forbidden = [(node, entry[harm], value[harm]) for node, entry, value in steps]
        return found

    @property
    def largest_margin(self) -> int:
        """The most cells of any margin that is read."""
        scopes = [district.scope for district in self.districts]
        scopes += [self.structure.scope(nodes) for nodes in self.structure.districts()]
        return max(math.prod(len(self.table.columns[node].levels) for node in scope) for scope in scopes)

    def products(self, tables: Floats, seen: Floats, unseen: float = 0.0) -> Floats:
        """The products of identified factors, ``(table, product)``."""
        observed, pattern, found = self.table.observed(tables), self.table.observed(seen), []
        for size, lookups in self._lookups:
            product = np.ones((len(tables), size))
            for formula, at in lookups:
                factor = evaluated(formula, observed, pattern, self.table.nodes, unseen)
                axes = zip(self.table.nodes, factor.shape[1:], strict=True)
                places = [at[node] if length > 1 else np.zeros(size, np.intp) for node, length in axes]
                product = times(product, factor[:, *places])
            found.append(product)
        return np.hstack(found)

    def groups(self, tables: Floats) -> Floats:
        sizes = self.table.margin(tables, [self.structure.sensitive])
        return np.asarray(divide(sizes, sizes.sum(axis=-1, keepdims=True)))

    def features(self, tables: Floats, seen: Floats) -> Floats:
        laws = [district.laws(tables)[0] for district in self.districts]
        return np.hstack([self.groups(tables), self.products(tables, seen), *laws])

    def costs(self, products: Floats) -> Floats:
        """The monomials' sum for each type in each district, ``(table, end, *types)``."""
        costs = np.stack([(each @ products.T).T for each in self._coefficients], axis=1)
        costs = costs.reshape(len(products), self.ends, *self._shape)
        for incidence in self._incidence:
            costs = np.tensordot(costs, incidence, axes=(2, 0))
        return costs

    def solve(self, tables: Floats, seen: Floats, *, thorough: bool) -> Solution:
        groups, products = self.groups(tables), self.products(tables, seen)
        fits = [district.fits(tables, seen) for district in self.districts]
        value = costs = self.costs(products)
        work, stages = len(tables) * self.size // _COEFFICIENTS_PER_COLUMN, []
        for district, fit in zip(self.districts[::-1], fits[::-1], strict=True):
            value, mixes, duals, columns = district.polytope.minimise(fit, value)
            stages.append((mixes, duals))
            work += columns
        joint, slopes = np.ones_like(value), []
        for district, fit, (mixes, duals) in zip(self.districts, fits, stages[::-1], strict=True):
            mean = (joint[..., None] * duals).reshape(*value.shape, -1, duals.shape[-1]).sum(axis=2)
            slopes.append(np.array(list(map(district.polytope.steadiest, fit, mean))))
            joint = joint[..., None] * mixes
        attained = self._attained(costs, joint, fits, value) if thorough and len(fits) > 1 else value
        for incidence in self._incidence:
            joint = np.tensordot(joint, incidence, axes=(2, 1))
        chances = joint.reshape(*value.shape, -1)
        by_product = np.stack([chances[:, end] @ each for end, each in enumerate(self._coefficients)], axis=1)
        by_group = np.broadcast_to(self.constant, (*value.shape, groups.shape[1]))
        level = groups @ self.constant.T
        every = [each for fit in fits for each in fit]
        return Solution(
            level + value,
            np.concatenate([by_group, by_product, *slopes], axis=-1),
            np.hstack([groups, products, *(np.nan_to_num([each.law for each in fit]) for fit in fits)]),
            level + attained,
            sum(each.distance for each in every),
            sum(int(np.isfinite(each.law).sum()) - each.face for each in every),
            work,
        )

    def _attained(self, costs: Floats, joint: Floats, fits: Sequence[Sequence[Fit]], outer: Floats) -> Floats:
        axes, value = list(range(2, costs.ndim)), outer
        rest = {axis: tuple(other for other in axes if other != axis) for axis in axes}
        mixes = {axis: joint.sum(axis=rest[axis]) for axis in axes}
        for _ in range(_ROUNDS):
            for axis in reversed(axes):
                others = math.prod(np.expand_dims(mixes[other], rest[other]) for other in rest[axis])
                cost = (costs * others).sum(axis=rest[axis])
                value, mixes[axis], _, _ = self.districts[axis - 2].polytope.minimise(fits[axis - 2], cost)
                if (value - outer).max() < MEET / 2:
                    return value
        return value
