"""The response-type linear programme (Balke and Pearl, 1997).

A type fixes what each responding node would do under every setting of its parents. The data constrain the
types' shares linearly, and the chance of a counterfactual event is linear in them. Each solution of the dual
programme is a valid bound that is linear in the data, so a few solves serve thousands of draws.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from causalfair.causation import sentences
from causalfair.causation.closed_forms import is_well_filled
from causalfair.causation.estimands import Estimands, Flags
from causalfair.causation.missing import Arms, despite_blanks
from causalfair.causation.sentences import series
from causalfair.causation.structure import Structure
from causalfair.causation.uncertainty import (
    CONTRADICTION_LEVEL,
    INWARDS,
    ROUNDING,
    Cells,
    ContradictionError,
    Finding,
    looser,
)
from causalfair.data.columns import Categorical, Codes, Floats
from causalfair.data.dataset import Dataset
from causalfair.data.table import strata_of
from causalfair.errors import LimitError
from causalfair.learners.canonical import canonical_rows
from causalfair.prejudice.evidence import Options
from causalfair.stats.arrays import divide

MAX_UNKNOWNS = 20_000
_FEWEST_RESAMPLES, _MOST_RESAMPLES = 2, 24


def by_programme(
    dataset: Dataset,
    structure: Structure,
    estimands: Estimands,
    options: Options,
    experiment: Arms | None = None,
    *,
    monotone: bool = False,
) -> Finding:
    """The bounds when all that is confounded may be confounded in any way.

    An ``experiment`` needs a structure with no mediator or control. A ``LimitError`` gives the reason why the
    programme was not solved.
    """
    sensitive, outcome, exogenous = structure.sensitive, structure.outcome, structure.is_adjustable
    setters = (sensitive,) if exogenous else structure.instruments
    controls = structure.covariates if exogenous else structure.controls
    responders = structure.responses if exogenous else (sensitive, *structure.responses)
    parents = {node: sorted(structure.parents(node) - set(controls)) for node in responders}
    if not exogenous:
        parents[sensitive] = [
            node
            for node in setters
            if not structure.unconfounded([node], [sensitive], {*setters, *controls} - {node})
        ]
    names = [name for name in (*controls, *setters, *structure.mediators) if name != sensitive]
    arms = [] if experiment is None else np.flatnonzero(experiment.counts.any(axis=-1)).tolist()
    assumptions = _assumptions(structure, setters, controls) + (sentences.EXPERIMENT,) * bool(arms)
    sharp = (
        (len(responders) == 1 or structure.share_a_hidden_cause(responders))
        and all(set(parents[node] + [*controls]) <= structure.parents(node) for node in responders)
        and structure.says_no_more_than(controls)
    )
    # An exogenous S is widened for missing outcomes as the closed forms are, and no assumption needs nothing.
    widens = bool(arms or (setters and not exogenous))
    rest = dataset.unrecorded_rows
    unrecorded = rest.mass.sum() if rest and widens else 0.0

    def solved(rows: Dataset) -> Finding:
        columns = _categories(rows, names, structure.mediators)
        stratum, strata = strata_of([columns[name] for name in controls], len(rows.weights))
        sample, samples = strata_of([columns[name] for name in setters], len(rows.weights))
        levels = {name: len(column.levels) for name, column in columns.items()}
        settings = [{name: int(columns[name].codes[row]) for name in setters} for row in samples]
        programme = Programme(sensitive, outcome, parents, levels, settings, arms, monotone)
        programme.refuse_if_large(len(strata))
        if not is_well_filled(np.bincount(stratum, rows.weights)[:, None] / len(samples)):
            raise LimitError(f"too few people are alike in {series(controls)}")

        cell = np.ravel_multi_index([columns[name].codes for name in responders], programme.cell_shape)
        shape = len(strata), len(samples) + len(arms), math.prod(programme.cell_shape)
        assigned = np.zeros(shape)
        for place, arm in enumerate(arms, len(samples)):
            assert experiment is not None
            assigned[0, place].reshape(-1, levels[outcome])[0 if exogenous else arm] = experiment.counts[arm]
        cells = Cells.of(rows, (stratum, sample, cell), shape).with_experiment(assigned)
        return programme.solve(
            cells, estimands, options, unrecorded, experiment.missing if experiment else 0.0
        )

    try:
        finding = despite_blanks(solved, dataset, names, estimands)
    except _MisfitError as misfit:
        claims = " ".join(assumptions + (sentences.MONOTONICITY,) * monotone)
        raise ContradictionError(
            f"The data contradict what is assumed: no population could give these counts "
            f"(p at most {max(misfit.args[0], 1e-16):.2g}). {claims}"
        ) from None
    if finding is None:
        raise LimitError(f"in one group nobody's {series(names)} is known")
    return replace(
        finding.sharp_if(sharp),
        assumptions=assumptions + finding.assumptions,
        exclusions=frozenset(names).difference(controls),
        covers_unrecorded=widens,
    )


class _MisfitError(ContradictionError):
    """No mix of types fits the counts. The argument is the p-value."""


def _categories(dataset: Dataset, names: Sequence[str], mediators: Sequence[str]) -> dict[str, Categorical]:
    """S, Y and these features, whose levels are put in an order that their names do not change."""
    if numbers := [name for name in names if not dataset.is_discrete([name])]:
        raise LimitError(f"it needs categories, and {series(numbers)} is continuous (give it bins=)")
    if binned := [name for name in mediators if name in dataset.graph.bins]:
        raise LimitError(f"the bins of {series(binned)} do not settle what it passes on")
    columns, _, place = canonical_rows(
        [dataset.sensitive, dataset.outcome, *dataset.select(sorted(names))], dataset.weights
    )
    return {column.name: column.take(place) for column in columns if isinstance(column, Categorical)}


def _assumptions(structure: Structure, setters: Sequence[str], controls: Sequence[str]) -> tuple[str, ...]:
    sensitive, outcome, mediators = structure.sensitive, structure.outcome, structure.mediators
    assumptions = []
    if sensitive in setters:
        assumptions.append(sentences.exogeneity(sensitive, outcome, controls))
    elif setters:
        assumptions.append(sentences.instrument(setters, outcome, [sensitive, *mediators], controls))
    if not structure.has_effect:
        assumptions.append(sentences.no_path(sensitive, outcome))
    elif not structure.has_direct_edge:
        assumptions.append(sentences.only_through(sensitive, outcome, mediators))
    if len(mediators) + len(setters) > 2:
        assumptions.append(sentences.every_arrow(structure.responses))
    return tuple(assumptions)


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
    def _incidence(self) -> Flags:
        """Which cell each type falls in, ``(sample, cell, type)``."""
        cells = [
            np.ravel_multi_index([world[node] for node in self.parents], self.cell_shape)
            for world in self._worlds
        ]
        return np.asarray(np.array(cells)[:, None] == np.arange(math.prod(self.cell_shape))[:, None])

    def _events(self, estimands: Estimands) -> tuple[Flags, Flags]:
        """The types that count, ``(estimand, sample, type)``, and the cells among which they are counted."""
        observed, groups = len(self.observed), np.arange(len(estimands.wanted))[:, None]
        given = np.stack(
            [estimands.given[:, w[self.sensitive], w[self.outcome]] for w in self._worlds], axis=1
        )
        given[:, observed:] = False
        counted = given.copy()
        counted[:, :observed] &= estimands.wanted[groups, self._potential].all(axis=1)
        return counted[..., self._allowed], np.asarray((self._incidence & given[:, :, None]).any(axis=-1))

    def solve(
        self, cells: Cells, estimands: Estimands, options: Options, unrecorded: float, dropout: float
    ) -> Finding:
        """The bounds, whatever the outcomes of the ``unrecorded`` mass and each arm's share ``dropout``."""
        counts, incidence = cells.counts, self._incidence[..., self._allowed]
        counted, given = self._events(estimands)
        in_population = np.arange(counts.shape[1]) < len(self.observed)
        fits = [_nearest_fit(incidence, stratum) for stratum in counts]
        fitted = np.array([fit for fit, _ in fits])
        possible = self._incidence.any(axis=-1) & counts.any(axis=-1, keepdims=True)

        # The true model is among those tried, so the distance is at most a chi-squared on every free cell,
        # once it is shortened by as much as filling in the missing outcomes could move the counts.
        movable = unrecorded + dropout * counts[:, ~in_population].sum()
        distance = np.sqrt(sum(d for _, d in fits)) - movable * np.sqrt(2 / (counts[possible].min() + 1))
        freedom = max(possible.sum() - counts.any(axis=-1).sum(), 1)
        if (p_value := chdtrc(freedom, max(distance, 0) ** 2 / cells.largest_effect)) <= CONTRADICTION_LEVEL:
            raise _MisfitError(p_value)

        rng = options.rng()
        affordable = MAX_UNKNOWNS // (4 * len(counts) * max(incidence.shape[-1], 50))
        resamples = int(np.clip(affordable, _FEWEST_RESAMPLES, _MOST_RESAMPLES))
        strata = [_Stratum.solved(incidence, counted, fit, in_population, resamples, rng) for fit in fitted]

        def shares(people: Floats, table: Floats) -> Floats:
            return np.asarray(divide(people, np.einsum("...ksc,qsc->...q", table, given)[..., None], np.nan))

        def formula(table: Floats) -> Floats:
            table = table * possible
            people = [
                each.people(table[..., place, :, :], in_population) for place, each in enumerate(strata)
            ]
            return shares(np.sum(people, axis=0), table)

        ends = replace(cells.ends([formula], options, name="linear programme"), value=formula(fitted))
        if not movable:
            moved = bool(np.abs(fitted - counts).max() > 1e3 * ROUNDING * counts.sum())
            return Finding(ends, sharp=True, notes=(sentences.AT_THE_EDGE,) * moved)
        # A dual solution bounds any law. The true law of a sample mixes the recorded one with a share m of
        # some other, which moves that bound by at most m times the solution's range over the sample's cells.
        # Of n recorded people, m is at most (missing people) / n; and those missing may all count, or none.
        sizes = counts.sum(axis=-1)
        ranges = np.array([np.ptp(each.duals, axis=-1).max(axis=0) for each in strata]).transpose(1, 2, 0, 3)
        ranges *= (sizes @ in_population)[:, None]
        people = unrecorded * (1 + divide(ranges, sizes * in_population).max(axis=(-2, -1)))
        people += dropout * ranges[..., ~in_population].sum(axis=(-2, -1))
        ends = replace(ends, value=looser(ends.value, formula(counts))).widened(shares(people, counts))
        return Finding(ends, notes=(sentences.UNRECORDED,))


@dataclass(frozen=True, eq=False)
class _Stratum:
    """``duals`` is ``(solve, estimand, end, sample, cell)``. ``rates`` is the event's rate in a sample at
    the first solve, by which a bound moves with the samples' ``shares`` of the stratum.
    """

    duals: Floats
    rates: Floats
    shares: Floats

    @classmethod
    def solved(
        cls,
        incidence: Flags,
        counted: Flags,
        fitted: Floats,
        in_population: Flags,
        resamples: int,
        rng: np.random.Generator,
    ) -> "_Stratum":
        from scipy.optimize import linprog

        sizes = fitted.sum(axis=-1)
        seen, shares = sizes > 0, sizes * in_population / (sizes @ in_population)
        costs = (shares @ counted)[:, None] * INWARDS[:, None]
        block = sparse.csr_array(incidence[seen].reshape(-1, incidence.shape[-1]), dtype=float)
        blocks = sparse.block_diag([block] * (2 * len(costs)), format="csr")
        # Twice the usual spread finds the terms that take over in the tails.
        nearby = [
            rng.gamma(fitted / 4 + 0.25 * incidence.any(axis=-1), 4) * seen[:, None] for _ in range(resamples)
        ]
        duals, solutions = np.zeros((resamples + 1, len(costs), 2, *fitted.shape)), []
        for dual, table in zip(
            duals, [fitted, *(_nearest_fit(incidence, t)[0] for t in nearby)], strict=True
        ):
            laws = np.tile(_laws(table)[seen].ravel(), 2 * len(costs))
            solution = linprog(costs.ravel(), A_eq=blocks, b_eq=laws, method="highs")
            if not solution.success:
                raise LimitError(f"the solver stopped ({solution.message})")
            dual[:, :, seen] = solution.eqlin.marginals.reshape(len(costs), 2, -1, fitted.shape[-1])
            solutions.append(solution.x.reshape(costs.shape))
        return cls(duals, np.einsum("qet,qst->qes", solutions[0], counted), shares)

    def people(self, table: Floats, in_population: Flags) -> Floats:
        """Bounds ``(..., estimand, end)`` on how many people count."""
        sizes = table.sum(axis=-1) * in_population
        total = sizes.sum(axis=-1, keepdims=True)
        share = np.tensordot(_laws(table), self.duals, axes=([-2, -1], [-2, -1])).max(axis=-3) * INWARDS
        moved = np.einsum("...s,qes->...qe", sizes - total * self.shares, self.rates)
        return np.asarray(share * total[..., None] + moved)


def _laws(table: Floats) -> Floats:
    return np.asarray(divide(table, table.sum(axis=-1, keepdims=True)))


def _nearest_fit(incidence: Flags, table: Floats) -> tuple[Floats, float]:
    """The nearest counts that some mix of types gives, and their chi-squared distance."""
    from scipy.optimize import nnls

    sizes = table.sum(axis=-1, keepdims=True)
    scale = sizes / np.sqrt(table + 1)
    design = (incidence * scale[..., None]).reshape(-1, incidence.shape[-1])
    mix, _ = nnls(design, (_laws(table) * scale).ravel(), maxiter=100 * len(design))
    fitted = sizes * (incidence @ (mix / mix.sum()))
    return fitted, float(((fitted - table) ** 2 / (np.maximum(fitted, table) + 1)).sum())
