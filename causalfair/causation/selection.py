"""Bounds when only the selected are seen, and S is as good as randomly assigned before selection.

This is the set-up of Knox, Lowe and Mummolo (2020). Everything but S is taken to be one district. If the
groups' shares of the population are known, the programme is linear. Otherwise it is linear but for one
number, the protected group's part ``t`` of the two groups' selection rates, which is searched by branch and
bound.
"""

import heapq
import math
from dataclasses import replace
from typing import Any

import numpy as np

from causalfair.causation.districts import Polytope, chi_squared
from causalfair.causation.polynomial import MEET, Polynomial, Solution
from causalfair.data.columns import Categorical, Floats
from causalfair.data.dataset import Dataset, encode
from causalfair.data.labels import folded
from causalfair.data.selection import constant_features, selected_nodes
from causalfair.data.unrecorded import with_unrecorded
from causalfair.errors import DataError, LimitError, listing
from causalfair.graph.declaration import FairnessGraph

MAX_SEARCHED_TYPES = 2_000  # Over all strata.
MAX_BRACKETS = 60  # For one end, over all strata.
_LEAST_BRACKETS = 7
_COLUMNS_PER_CALL = 150  # As much work as one call of the solver.
_RARE = 1e6


def read(data: Any, graph: FairnessGraph, counts: str | None, seed: int) -> Dataset:
    """The data, in which each selected node is a column that is True for everyone.

    One that the data hold for the unselected too, whose outcomes alone are missing, is an ordinary feature.
    """
    dataset = encode(data, graph, counts, seed=seed)
    held = set(map(folded, dataset.unused_columns)) if graph.selected else set()
    if not (present := [name for name in graph.selected if folded(name) in held]):
        return as_selected(dataset)

    def ordinary(names: list[str]) -> Dataset:
        rest = [name for name in graph.selected if name not in names]
        declared = graph.replace(selected=rest, unexplainable=[*graph.unexplainable, *names])
        return encode(data, declared, counts, seed=seed)

    seen = ordinary(present)
    if varying := [name for name in present if name not in constant_features(seen, present)]:
        raise DataError(
            f"The sample was selected on {listing(varying)}, yet people with an outcome differ in it. "
            "Keep the selected rows only, or take it out of selected=."
        )
    informative = [name for name in present if name not in constant_features(with_unrecorded(seen), present)]
    return as_selected(ordinary(informative) if informative else dataset)


def as_selected(dataset: Dataset) -> Dataset:
    """With the nodes that are constant in the data, and join a cause of S to one of Y, marked as selected."""
    graph, selected = dataset.graph, selected_nodes(dataset)
    if selected == graph.selected and set(selected) <= set(dataset.features):
        return dataset
    roles = ("explainable", "unexplainable", "categorical", "continuous")
    rest = {role: [name for name in getattr(graph, role) if name not in selected] for role in roles}
    bins = {name: cuts for name, cuts in graph.bins.items() if name not in selected}
    graph = graph.replace(selected=selected, bins=bins, **rest)

    def marked(rows: Dataset) -> Dataset:
        ones = np.ones(len(rows.weights), dtype=np.intp)
        columns = {name: Categorical(name, ones, ("False", "True"), sided=True) for name in selected}
        unrecorded = rows.unrecorded_rows and marked(rows.unrecorded_rows)
        return replace(rows, graph=graph, features={**rows.features, **columns}, unrecorded_rows=unrecorded)

    return marked(dataset)


class Selection:
    """``share`` is the protected group's share of the population and ``rate`` the share selected, if known.

    The polynomial's one district holds every node but S, which is the table's first.
    """

    def __init__(self, polynomial: Polynomial, share: float | None, rate: float | None) -> None:
        self.table, self.share, self.rate = polynomial.table, share, rate
        (district,), self._seen = polynomial.districts, self.table.selected.ravel()
        matrix, self._types = district.polytope.matrix, district.polytope.types
        if self._types * len(self.table.counts) > MAX_SEARCHED_TYPES:
            raise LimitError(f"the search over selection rates has more than {MAX_SEARCHED_TYPES:,} unknowns")
        self._rows = matrix[self._seen].reshape(2, -1, matrix.shape[1])
        self._selected, self._mass = self._rows.sum(axis=1), district.polytope.mass
        alone = np.repeat(np.eye(2), self._seen.size // 2, axis=1)
        means = polynomial.costs(polynomial.products(alone, alone)) + polynomial.constant.T[..., None]
        self._costs = np.pad(means, [(0, 0), (0, 0), (0, matrix.shape[1] - self._types)])
        self._costs *= self._selected[:, None]
        self.largest_margin = self._seen.size

    def features(self, tables: Floats, seen: Floats) -> Floats:
        """The law of the selected, and then a constant."""
        laws = tables[:, self._seen] / tables.sum(axis=1, keepdims=True)
        return np.column_stack([laws, np.ones(len(tables))])

    def solve(self, tables: Floats, seen: Floats, *, thorough: bool) -> Solution:
        laws, people = self.features(tables, seen), tables.sum(axis=1)
        if self.share is not None:
            return self._linear(laws, people, self.share)
        tolerance = MEET / 2 if thorough else max(0.2 / people.sum() ** 0.5, MEET)
        budget = max(MAX_BRACKETS // len(tables), _LEAST_BRACKETS)
        costs = self._costs.swapaxes(0, 1)
        found = [[self._search(law[:-1].reshape(2, -1), c, tolerance, budget) for c in costs] for law in laws]
        value, gradient, attained, calls = (np.array([[e[i] for e in f] for f in found]) for i in range(4))
        impossible = float(tables[:, self._seen][:, ~self._rows.any(axis=-1).ravel()].sum())
        if thorough and not impossible and np.isnan(value).any():
            raise LimitError("no selection rates give this sample exactly")
        work = int(calls.sum()) * (_COLUMNS_PER_CALL + 2 * self._types)
        return Solution(value, gradient, laws, attained, impossible and math.inf, 1, work)

    def _linear(self, laws: Floats, people: Floats, share: float) -> Solution:
        """The unknowns are the types' shares of the population, over the share that is selected."""
        shares = np.array([share, 1 - share])
        rows = (self._rows * shares[:, None, None]).reshape(-1, len(self._mass))
        # The last column stands for people of types that are never selected.
        matrix = np.block([[rows, np.zeros((len(rows), 1))], [(self.rate or 0) * self._mass, 1.0]])
        polytope = Polytope(matrix, self._types, matrix[:-1].sum(axis=0))
        fits = [
            polytope.fit(law, np.r_[np.full(len(rows), n), 1e4 * n])
            for law, n in zip(laws, people, strict=True)
        ]
        cost = np.tensordot(shares, self._costs[..., : self._types], 1)
        value, _, duals, work = polytope.minimise(fits, np.broadcast_to(cost, (len(fits), *cost.shape)))
        gradient, at = np.array(list(map(polytope.steadiest, fits, duals))), np.array([f.law for f in fits])
        distance = chi_squared(at[:, :-1] * people[:, None], laws[:, :-1] * people[:, None])
        return Solution(value, gradient, at, value, distance, sum(len(matrix) - f.face for f in fits), work)

    def _search(
        self, law: Floats, cost: Floats, tolerance: float, budget: int
    ) -> tuple[float, Floats, float, int]:
        """The least open bound and its gradient, the least value attained, and the brackets tried."""
        if not law.any(axis=1).all():
            raise LimitError("one group is never selected in some stratum")
        heap: list[tuple[float, float, float, Floats]] = []
        best, calls, brackets = math.inf, 0, [(0.0, 1.0)]
        while True:
            for low, high in brackets:
                calls += 1
                if relaxed := self._relaxed(law, cost, low, high):
                    heapq.heappush(heap, (relaxed[0], low, high, relaxed[1]))
                    best = min(best, relaxed[2])
            if not heap:
                return math.nan, np.zeros(law.size + 1), math.nan, calls
            bound, low, high, gradient = heapq.heappop(heap)
            if best - bound < tolerance or calls >= budget:
                return bound, gradient, best, calls
            brackets = [(low, (low + high) / 2), ((low + high) / 2, high)]

    def _relaxed(
        self, law: Floats, cost: Floats, low: float, high: float
    ) -> tuple[float, Floats, float] | None:
        """A bound for ``t`` in a bracket, its gradient, and a value attained. None if no such ``t`` fits.

        The population is written as a blend of two, which stand at the bracket's ends. Each must fit the data
        and have its own ``t`` inside the bracket, so the error is of the order of the width squared.
        """
        from scipy.optimize import linprog

        groups, selected = law.sum(axis=1), self._selected
        given, blend = law / groups[:, None], np.array([[1 - low, 1 - high], [low, high]])

        def blended(by_group: Floats) -> Floats:
            return np.asarray((blend[..., None] * by_group[:, None]).reshape(2, -1))

        fits = (self._rows - given[..., None] * selected[:, None]).reshape(law.size, -1)
        inside = np.array(
            [low * selected.sum(axis=0) - selected[0], selected[0] - high * selected.sum(axis=0)]
        )
        everyone = (self.rate or 0) * blended(np.array([self._mass] * 2))
        solution = linprog(
            groups @ blended(cost),
            np.vstack([np.kron(np.eye(2), inside), groups @ everyone]),
            np.eye(5)[-1],
            np.vstack([np.kron(np.eye(2), fits), blended(selected)]),
            np.r_[np.zeros(2 * law.size), 1, 1],
        )
        if solution.status == 2:
            return None
        if not solution.success:
            raise LimitError(f"the solver stopped ({solution.message})")
        two, prices = solution.x.reshape(2, -1), solution.eqlin.marginals[:-2].reshape(2, *law.shape)
        by_law = np.einsum("csv,cs->sv", prices, two @ selected.T)
        by_group = (blended(cost) - solution.ineqlin.marginals[-1] * everyone) @ solution.x
        centred = by_law - (by_law * given).sum(axis=1, keepdims=True)
        gradient = by_group[:, None] + centred / groups[:, None]
        attained = math.inf
        for mix in np.array([[1, 1], [1, _RARE], [_RARE, 1]]) @ two:
            rates = selected @ mix
            share = (self.rate or 0) * (self._mass @ mix)
            if rates.min() > 1e-9 and share * (groups @ (1 / rates)) < 1 + 1e-7:
                attained = min(attained, groups @ (cost @ mix / rates))
        return solution.fun, np.append(gradient, 0), attained
