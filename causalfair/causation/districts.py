"""A district's response types, and the mixes of them that the data allow (Balke and Pearl, 1997).

A type says what each node of the district would do under the settings of its parents that matter. The data
give the district's c-factor, which constrains the types' shares linearly, and apart from other districts'.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from causalfair.causation.estimands import Flags
from causalfair.causation.knowledge import Impossible, Monotone, flags_of
from causalfair.causation.sentences import series
from causalfair.causation.structure import Structure
from causalfair.causation.tables import JointTable
from causalfair.data.columns import Codes, Floats
from causalfair.errors import LimitError
from causalfair.stats.arrays import divide

MAX_UNKNOWNS = 20_000  # Response types, over all strata.
MAX_COEFFICIENTS = 2_000_000
MAX_COLUMNS = 130_000  # Of all the linear programmes of one step.
_COLUMNS_AT_ONCE = 2_000  # Small programmes are solved side by side, as a call costs more than they do.

# Steps, causes first. In event ``i`` a node, at the setting ``entry[i]`` of its parents, takes ``value[i]``.
Events: TypeAlias = list[tuple[str, Codes, Codes]]
Restrictions: TypeAlias = Mapping[str, Sequence[Monotone | Impossible]]


def setting(structure: Structure, table: JointTable, node: str, values: Mapping[str, Codes]) -> Codes:
    """The number of the setting in which a node's parents have these values."""
    entry = np.zeros_like(values[node])
    for parent in sorted(structure.parents(node)):
        entry = entry * table.levels[parent] + values[parent]
    return entry


class Types:
    """``responses[node]`` is ``(type, setting)``, and -1 where no event has yet asked for the response.

    A type is split only when an event reaches it, so there are far fewer than there are functions.
    """

    def __init__(
        self, structure: Structure, table: JointTable, nodes: Sequence[str], known: Restrictions
    ) -> None:
        self.table, self.known, self.count = table, known, 1
        self.parents = {node: sorted(structure.parents(node)) for node in nodes}
        self.responses = {node: np.full((1, math.prod(self._shape(node))), -1, np.int16) for node in nodes}
        for node in nodes:  # Two restrictions can together rule out what neither does alone.
            for entry in range(self.responses[node].shape[1] * (len(known.get(node, ())) > 1)):
                self._split(node, entry, np.ones(self.count, dtype=bool))

    def _shape(self, node: str) -> list[int]:
        return [self.table.levels[parent] for parent in self.parents[node]]

    def holds(self, events: Events, size: int) -> Flags:
        """``(event, type)``."""
        if size * self.count > MAX_COEFFICIENTS:
            raise self._too_many(f"{MAX_COEFFICIENTS:,} coefficients")
        found = np.ones((size, self.count), dtype=bool)
        for node, entry, value in events:
            found &= self.responses[node].T[entry] == value[:, None]
        return found

    def settle(self, events: Events) -> None:
        """Split the types until each makes each event true or false."""
        for step, (node, entries, _) in enumerate(events):
            for entry in np.unique(entries):
                if (unsettled := self.responses[node][:, entry] < 0).any():
                    these = entries == entry
                    before = [(name, at[these], value[these]) for name, at, value in events[:step]]
                    self._split(node, entry, unsettled & self.holds(before, int(these.sum())).any(axis=0))

    def keep(self, types: "Flags | Codes") -> None:
        self.responses = {node: each[types] for node, each in self.responses.items()}
        self.count = len(next(iter(self.responses.values())))

    def _split(self, node: str, entry: int, types: Flags) -> None:
        copies = np.where(types, self.table.levels[node], 1)
        if copies.sum() * len(self.table.counts) > MAX_UNKNOWNS:
            raise self._too_many(f"{MAX_UNKNOWNS:,} unknowns")
        if copies.sum() * sum(each.shape[1] for each in self.responses.values()) > MAX_COEFFICIENTS:
            raise self._too_many(f"{MAX_COEFFICIENTS:,} coefficients")
        self.keep(rows := np.repeat(np.arange(self.count), copies))
        values = np.arange(len(rows)) - (np.cumsum(copies) - copies)[rows]
        self.responses[node][types[rows], entry] = values[types[rows]]
        for item in self.known.get(node, ()):
            self.keep(~self._breaks(node, item))

    def _breaks(self, node: str, item: Monotone | Impossible) -> Flags:
        table, parents = self.table, self.parents[node]
        flags = {
            name: flags_of(table.dataset, table.columns[name], value)[: table.levels[name]]
            for name, value in item.values.items()
        }
        responses = self.responses[node].reshape(self.count, *self._shape(node))
        has, lacks = (np.append(side, False)[responses] for side in (flags[node], ~flags[node]))
        for axis, parent in enumerate(parents, 1):
            if parent in flags:
                if isinstance(item, Monotone):
                    without = has.compress(~flags[parent], axis).any(axis)
                    has = np.asarray(without & lacks.compress(flags[parent], axis).any(axis))
                else:
                    has = has.compress(flags[parent], axis)
        return np.asarray(has.any(axis=tuple(range(1, has.ndim))))

    def _too_many(self, limit: str) -> LimitError:
        return LimitError(f"the district of {series(self.parents)} has more than {limit}")


class Fit(NamedTuple):
    """The nearest ``law`` that a ``mix`` of types gives, with NaN where the data say nothing.

    ``distance`` is its chi-squared, and ``face`` the number of types that it takes.
    """

    law: Floats
    mix: Floats
    variance: Floats
    distance: float
    face: int


@dataclass(frozen=True, eq=False)
class Polytope:
    """The mixes ``x >= 0`` with ``matrix @ x = law`` and ``mass @ x = 1``. Types are the first columns."""

    matrix: Floats
    types: int
    mass: Floats
    _null_spaces: dict[bytes, Floats] = field(default_factory=dict)

    def fit(self, law: Floats, sizes: Floats) -> Fit:
        """Each share in ``law`` is of so many people. Sampling error can put it outside the polytope."""
        from scipy.optimize import nnls

        seen, counts = sizes > 0, law * sizes
        scale = sizes / np.sqrt(counts + 1)
        weights = scale[seen] / scale.max()
        try:
            mix, _ = nnls(self.matrix[seen] * weights[:, None], law[seen] * weights, maxiter=200 * len(law))
        except RuntimeError as error:
            raise LimitError(f"the solver stopped ({error})") from None
        mix = divide(mix, np.asarray(self.mass @ mix))
        fitted = self.matrix @ mix
        distance = chi_squared(fitted * sizes, counts) if mix.any() else math.inf
        variance = divide(np.ones_like(scale), scale**2)
        return Fit(np.where(seen, fitted, np.nan), mix, variance, distance, int(np.count_nonzero(mix)))

    @cached_property
    def _sparse(self) -> sparse.csr_array:
        return sparse.csr_array(self.matrix)

    def minimise(self, fits: Sequence[Fit], costs: Floats) -> tuple[Floats, Floats, Floats, int]:
        """For ``costs[fit, ..., type]``: the least values, their mixes and duals, and the columns solved."""
        from scipy.optimize import linprog

        flat, (rows, columns) = costs.reshape(len(fits), -1, self.types), self.matrix.shape
        problems: dict[tuple[int, bytes], int] = {}
        number = np.array(
            [
                [problems.setdefault((place, cost.tobytes()), len(problems)) for cost in each.round(13)]
                for place, each in enumerate(flat)
            ]
        ).reshape(costs.shape[:-1])
        owner = np.array([place for place, _ in problems])
        cost = np.pad([np.frombuffer(text) for _, text in problems], [(0, 0), (0, columns - self.types)])
        laws, mixes = (np.array([getattr(fit, name) for fit in fits])[owner] for name in ("law", "mix"))
        duals, wanted = np.zeros((len(cost), rows)), np.flatnonzero(cost.any(axis=1))
        if len(wanted) * columns > MAX_COLUMNS:
            raise LimitError(f"its linear programmes have more than {MAX_COLUMNS:,} unknowns in all")
        step = max(_COLUMNS_AT_ONCE // columns, 1)
        for start in range(0, len(wanted), step):
            some = wanted[start : start + step]
            seen = ~np.isnan(laws[some])
            blocks = sparse.kron(sparse.eye_array(len(some)), self._sparse, "csr")
            equalities = {"A_eq": blocks[seen.ravel()], "b_eq": laws[some][seen]}
            solution = linprog(cost[some].ravel(), **equalities, options={"presolve": False})
            if not solution.success:
                raise LimitError(f"the solver stopped ({solution.message})")
            prices = np.zeros(seen.shape)
            prices[seen] = solution.eqlin.marginals
            mixes[some], duals[some] = solution.x.reshape(len(some), -1), prices
        values = (duals * np.nan_to_num(laws)).sum(axis=1)
        return values[number], mixes[number, : self.types], duals[number], len(wanted) * columns

    def steadiest(self, fit: Fit, duals: Floats) -> Floats:
        """Duals can be shifted along any equality that the law must keep. These have the least variance."""
        seen = ~np.isnan(fit.law)
        if seen.tobytes() not in self._null_spaces:
            sizes, directions = np.linalg.eigh(self.matrix[seen] @ self.matrix[seen].T)
            self._null_spaces[seen.tobytes()] = directions[:, sizes < 1e-11 * sizes.max()]
        null, errors = self._null_spaces[seen.tobytes()], np.sqrt(fit.variance[seen])[:, None]
        steadied = duals.copy()
        if null.size:
            steadied[:, seen] -= (null @ np.linalg.lstsq(null * errors, duals[:, seen].T * errors)[0]).T
        return steadied


def chi_squared(first: Floats, second: Floats) -> float:
    """Pearson's distance between two sets of counts, made cautious where they are small."""
    return float(((first - second) ** 2 / (np.maximum(first, second).clip(0) + 1)).sum())


def c_factor_of(margin: Floats, scope: Sequence[str], nodes: Sequence[str]) -> tuple[Floats, Floats]:
    """From counts ``(table, *scope)``, the c-factor of a district, and the people behind each share of it."""
    axes = tuple(range(1, margin.ndim))
    sizes = margin.sum(axis=axes, keepdims=True)
    for axis, node in zip(axes, scope, strict=True):
        if node not in nodes:
            joint = margin.sum(axis=axes[axis:], keepdims=True)
            sizes = sizes * divide(joint, joint.sum(axis=axis, keepdims=True), 1 / margin.shape[axis])
    sizes = np.broadcast_to(sizes, margin.shape)
    return divide(margin, sizes), sizes


class District:
    """The types of some nodes, constrained by the table of ``scope``, which holds them and their parents.

    ``incidence[i]`` says which types make the ``asked[i]`` events true. Nobody is of a type that makes a
    ``forbidden`` event true. An experiment constrains the outcome, whose only parent must then be S.
    """

    def __init__(
        self,
        structure: Structure,
        table: JointTable,
        nodes: Sequence[str],
        scope: Sequence[str],
        known: Restrictions,
        asked: Sequence[Events] = (),
        forbidden: Events | None = None,
    ) -> None:
        self.table, self.nodes, self.scope = table, nodes, [node for node in table.nodes if node in scope]
        outcome = structure.outcome

        def cells(axes: Sequence[str], responding: Sequence[str]) -> Events:
            grid = np.indices([table.levels[node] for node in axes]).reshape(len(axes), -1)
            values = dict(zip(axes, grid, strict=True))
            return [(node, setting(structure, table, node, values), values[node]) for node in responding]

        self.assigned = bool(table.arms.size) and outcome in nodes
        sources = [cells(self.scope, nodes)]
        sources += [cells([structure.sensitive, outcome], [outcome])] if self.assigned else []
        types = Types(structure, table, nodes, known)
        for events in (*sources, *asked):
            types.settle(events)

        def holds(events: Events) -> Floats:
            return types.holds(events, len(events[0][1])).astype(float)

        if forbidden:
            types.keep(holds(forbidden).sum(axis=0) == 0)
        self.incidence = [holds(events) for events in asked]
        lacking = [table.lacks_outcomes and outcome in nodes, True]
        blocks = [
            _coarsened(holds(events), table.levels[outcome]) if lacks else (holds(events), None)
            for events, lacks in zip(sources, lacking, strict=False)
        ]
        slack = [np.zeros((len(rows), 0)) if each is None else each for rows, each in blocks]
        matrix = np.hstack([np.vstack([rows for rows, _ in blocks]), block_diag(*slack)])
        mass = (np.arange(matrix.shape[1]) < types.count).astype(float)
        self.polytope = Polytope(matrix, types.count, mass)

    def laws(self, tables: Floats) -> tuple[Floats, Floats]:
        """For ``tables[table, cell]``, each constraint's share and the people behind it."""
        parts = [c_factor_of(self.table.margin(tables, self.scope), self.scope, self.nodes)]
        if self.assigned:
            parts.append(c_factor_of(self.table.assigned(tables), ["arm", "outcome"], ["outcome"]))
        law, sizes = np.concatenate([np.reshape(part, (2, len(tables), -1)) for part in parts], axis=2)
        return law, sizes

    def fits(self, tables: Floats, seen: Floats) -> list[Fit]:
        """Settings that nobody in ``seen`` has constrain nothing."""
        law, sizes = self.laws(tables)
        return list(map(self.polytope.fit, law, sizes * (self.laws(seen)[1] > 0)))


def _coarsened(incidence: Floats, outcomes: int) -> tuple[Floats, Floats]:
    """With a row for those whose outcome is missing, and columns that move anybody into it."""
    contexts = len(incidence) // outcomes
    if (len(incidence) + contexts) * len(incidence) > MAX_COEFFICIENTS:
        raise LimitError(f"the missing outcomes take more than {MAX_COEFFICIENTS:,} coefficients")
    rows = np.pad(incidence.reshape(contexts, outcomes, -1), [(0, 0), (0, 1), (0, 0)])
    moves = np.vstack([-np.eye(outcomes), np.ones(outcomes)])
    return rows.reshape(contexts * (outcomes + 1), -1), np.kron(np.eye(contexts), moves).astype(float)
