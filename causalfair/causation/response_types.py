"""The response-type linear programme.

A type fixes what each responding node would do under every setting of its parents. The data constrain the
types' shares linearly, and the chance of a counterfactual event is linear in them. Each solution of the dual
programme is a valid bound that is linear in the data, so a few solves serve thousands of draws.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from causalfair.causation.result import ContradictionError
from causalfair.causation.uncertainty import (
    CONTRADICTION_LEVEL,
    INWARDS,
    ROUNDING,
    Ends,
    table_ends,
)
from causalfair.data.columns import Codes, Floats
from causalfair.errors import LimitError
from causalfair.prejudice.evidence import Options
from causalfair.stats.arrays import divide

Flags: TypeAlias = NDArray[np.bool_]

MAX_UNKNOWNS = 20_000
_FEWEST_RESAMPLES, _MOST_RESAMPLES = 2, 24
_METHOD = "linear programme; Dirichlet posterior widened by sample splitting"


@dataclass(frozen=True, eq=False)
class Query:
    """Among people whose S and Y are in ``given``, the share whose Y under each S is in ``wanted``.

    Both are ``(value of S, value of Y)``.
    """

    wanted: Flags
    given: Flags


@dataclass(frozen=True, eq=False)
class Programme:
    """``parents`` lists the responding nodes, causes first, and ``levels`` counts each node's values.

    A sample is a setting of the other nodes. Those in ``observed`` together hold the population, and each of
    ``arms`` is a value to which an experiment set S. Data are ``(stratum, sample, cell)``, where a cell is
    the responding nodes' values.
    """

    sensitive: str
    outcome: str
    parents: Mapping[str, Sequence[str]]
    levels: Mapping[str, int]
    observed: Sequence[Mapping[str, int]]
    arms: Sequence[int] = ()
    monotone: bool = False

    @property
    def cell_shape(self) -> tuple[int, ...]:
        return tuple(self.levels[node] for node in self.parents)

    def _settings_of(self, node: str) -> int:
        return math.prod(self.levels[parent] for parent in self.parents[node])

    def refuse_if_large(self, strata: int) -> None:
        digits = math.log10(strata) + sum(
            min(self._settings_of(node), 1e18) * math.log10(self.levels[node]) for node in self.parents
        )
        if digits > math.log10(MAX_UNKNOWNS):
            size = f"{round(10**digits):,}" if digits < 12 else f"about 10^{digits:.0f}"
            raise LimitError(f"it has {size} unknowns, past the limit of {MAX_UNKNOWNS:,}")

    @cached_property
    def _types(self) -> dict[str, Codes]:
        """Each node's way of responding, as a number with one digit for each setting of its parents."""
        shape = [self.levels[node] ** self._settings_of(node) for node in self.parents]
        return dict(zip(self.parents, np.unravel_index(np.arange(math.prod(shape)), shape), strict=True))

    def _world(self, setting: Mapping[str, int], group: int | None = None) -> dict[str, Codes]:
        """Each node's value for each type, with S set to ``group`` if one is given."""
        fixed = {**setting} if group is None else {**setting, self.sensitive: group}
        values = {node: np.full_like(self._types[self.outcome], value) for node, value in fixed.items()}
        for node, parents in self.parents.items():
            if node not in values:
                digit = np.zeros_like(self._types[node])
                for parent in parents:
                    digit = digit * self.levels[parent] + values[parent]
                values[node] = self._types[node] // self.levels[node] ** digit % self.levels[node]
        return values

    @cached_property
    def _worlds(self) -> list[dict[str, Codes]]:
        return [*map(self._world, self.observed), *(self._world(self.observed[0], arm) for arm in self.arms)]

    @cached_property
    def _potential(self) -> Codes:
        """Y in each observed sample under each S, ``(sample, value of S, type)``."""
        groups = range(self.levels[self.sensitive])
        return np.array(
            [[self._world(each, group)[self.outcome] for group in groups] for each in self.observed]
        )

    @cached_property
    def _allowed(self) -> Flags:
        harmed = (self._potential[:, 0] > self._potential[:, 1]).any(axis=0)
        return np.asarray(~(harmed & self.monotone))

    @cached_property
    def _every_type_shows(self) -> Flags:
        """Which cell each type falls in, ``(sample, cell, type)``."""
        cells = [
            np.ravel_multi_index([world[node] for node in self.parents], self.cell_shape)
            for world in self._worlds
        ]
        return np.asarray(np.array(cells)[:, None] == np.arange(math.prod(self.cell_shape))[:, None])

    def _events(self, query: Query) -> tuple[Flags, Flags]:
        """The types that count, ``(sample, type)``, and the cells among which, ``(sample, cell)``."""
        given = np.array([query.given[world[self.sensitive], world[self.outcome]] for world in self._worlds])
        given[len(self.observed) :] = False
        counted = given.copy()
        counted[: len(self.observed)] &= query.wanted[
            np.arange(len(query.wanted))[:, None], self._potential
        ].all(axis=1)
        return counted[:, self._allowed], np.asarray((self._every_type_shows & given[:, None]).any(axis=-1))

    def solve(self, counts: Floats, queries: Sequence[Query], options: Options) -> tuple[Ends, bool]:
        """The bounds, and whether the sample had to be moved, within its error, to fit the model."""
        shows = self._every_type_shows[..., self._allowed]
        counted, given = (np.array(part) for part in zip(*map(self._events, queries), strict=True))
        in_population = np.arange(counts.shape[1]) < len(self.observed)
        fits = [_nearest_fit(shows, stratum) for stratum in counts]
        fitted = np.array([fit for fit, _ in fits])
        possible = self._every_type_shows.any(axis=-1) & counts.any(axis=-1, keepdims=True)
        _refuse_misfit(sum(misfit for _, misfit in fits), int(possible.sum() - counts.any(axis=-1).sum()))

        rng = options.rng()
        affordable = MAX_UNKNOWNS // (4 * len(counts) * max(shows.shape[-1], 50))
        resamples = int(np.clip(affordable, _FEWEST_RESAMPLES, _MOST_RESAMPLES))
        strata = [_Stratum.solved(shows, counted, fit, in_population, resamples, rng) for fit in fitted]

        def formula(table: Floats) -> Floats:
            table = table * possible
            people = sum(
                stratum.people(table[..., place, :, :], in_population) for place, stratum in enumerate(strata)
            )
            return np.asarray(divide(people, np.einsum("...ksc,qsc->...q", table, given)[..., None], np.nan))

        ends = replace(table_ends(counts, [formula], options), value=formula(fitted), method=_METHOD)
        return ends, bool(np.abs(fitted - counts).max() > 1e3 * ROUNDING * counts.sum())


@dataclass(frozen=True, eq=False)
class _Stratum:
    """``duals`` is ``(solve, query, end, sample, cell)``. ``rates`` is the event's rate in each sample at the
    first solve, by which a bound moves with the samples' ``shares`` of the stratum.
    """

    duals: Floats
    rates: Floats
    shares: Floats

    @classmethod
    def solved(
        cls,
        shows: Flags,
        counted: Flags,
        fitted: Floats,
        in_population: Flags,
        resamples: int,
        rng: np.random.Generator,
    ) -> "_Stratum":
        from scipy import sparse
        from scipy.optimize import linprog

        sizes = fitted.sum(axis=-1)
        seen, shares = sizes > 0, sizes * in_population / (sizes @ in_population)
        costs = (shares @ counted)[:, None] * INWARDS[:, None]
        block = sparse.csr_array(shows[seen].reshape(-1, shows.shape[-1]), dtype=float)
        blocks = sparse.block_diag([block] * (2 * len(costs)), format="csr")
        # Twice the usual spread finds the terms that take over in the tails.
        nearby = [
            rng.gamma(fitted / 4 + 0.25 * shows.any(axis=-1), 4) * seen[:, None] for _ in range(resamples)
        ]
        duals, solutions = np.zeros((resamples + 1, len(costs), 2, *fitted.shape)), []
        for dual, table in zip(duals, [fitted, *(_nearest_fit(shows, t)[0] for t in nearby)], strict=True):
            laws = np.tile(_laws(table)[seen].ravel(), 2 * len(costs))
            solution = linprog(costs.ravel(), A_eq=blocks, b_eq=laws, method="highs")
            if not solution.success:
                raise LimitError(f"the solver stopped ({solution.message})")
            dual[:, :, seen] = solution.eqlin.marginals.reshape(len(costs), 2, -1, fitted.shape[-1])
            solutions.append(solution.x.reshape(costs.shape))
        return cls(duals, np.einsum("qet,qst->qes", solutions[0], counted), shares)

    def people(self, table: Floats, in_population: Flags) -> Floats:
        """Bounds ``(..., query, end)`` on how many people count."""
        sizes = table.sum(axis=-1) * in_population
        total = sizes.sum(axis=-1, keepdims=True)
        share = np.tensordot(_laws(table), self.duals, axes=([-2, -1], [-2, -1])).max(axis=-3) * INWARDS
        moved = np.einsum("...s,qes->...qe", sizes - total * self.shares, self.rates)
        return np.asarray(share * total[..., None] + moved)


def _laws(table: Floats) -> Floats:
    return np.asarray(divide(table, table.sum(axis=-1, keepdims=True)))


def _nearest_fit(shows: Flags, table: Floats) -> tuple[Floats, float]:
    """The nearest counts that some mix of types gives, and their chi-squared distance."""
    from scipy.optimize import nnls

    sizes = table.sum(axis=-1, keepdims=True)
    scale = sizes / np.sqrt(table + 1)
    design = (shows * scale[..., None]).reshape(-1, shows.shape[-1])
    mix, _ = nnls(design, (_laws(table) * scale).ravel(), maxiter=100 * len(design))
    fitted = sizes * (shows @ (mix / mix.sum()))
    return fitted, float(((fitted - table) ** 2 / (np.maximum(fitted, table) + 1)).sum())


def _refuse_misfit(distance: float, freedom: int) -> None:
    """The true model is one of those tried, so the distance is at most a chi-squared on every free cell."""
    from scipy.special import chdtrc

    if (p_value := chdtrc(max(freedom, 1), distance)) <= CONTRADICTION_LEVEL:
        raise ContradictionError(
            f"no population could give these counts (p at most {max(p_value, 1e-16):.2g})"
        )
