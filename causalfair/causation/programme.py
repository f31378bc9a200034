"""From a formula or a programme to bounds with sampling error.

Each solution gives a piece: a plane, in the table's features, that touches the bound. A few solutions on
tables near the sample serve thousands of draws. The bound is convex in some features and concave in others,
so the pieces are joined by the lattice rule: the least, over the solutions, of the greatest piece that does
not lie above that solution.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import chdtrc

from causalfair.causation import sentences
from causalfair.causation.knowledge import Knowledge, Share, applicable, flags_of
from causalfair.causation.missing import Arms, despite_blanks
from causalfair.causation.polynomial import MEET, Polynomial, Solution
from causalfair.causation.selection import Selection
from causalfair.causation.structure import Structure
from causalfair.causation.tables import JointTable
from causalfair.causation.uncertainty import (
    CELLS_AT_ONCE,
    CONTRADICTION_LEVEL,
    INWARDS,
    ContradictionError,
    Ends,
    Finding,
    stretched,
    with_normal_tail,
)
from causalfair.causation.worlds import Query
from causalfair.data.columns import Codes, Floats
from causalfair.data.dataset import Dataset
from causalfair.errors import LimitError
from causalfair.prejudice.evidence import Options
from causalfair.stats.arrays import divide
from causalfair.stats.estimate import DRAWS

_FEWEST_RESAMPLES, _MOST_RESAMPLES = 1, 16
_AFFORDABLE_COLUMNS = 15_000  # For all the resamples.
_QUICK_COEFFICIENTS = 4_000
_SPREAD = 2.0  # Twice the usual spread finds the pieces that take over in the tails.
_MISFIT = 0.01  # A chi-squared distance that rounding does not explain.


@dataclass(frozen=True, eq=False)
class Plan:
    """A graph that assumes no more than the ``whole`` one: it has the ``nodes``, within ``strata``.

    ``by_formula`` asks for no programme where there is a formula, even if missing outcomes or knowledge would
    let one do better. ``selected`` says that ``whole`` is the graph before selection. A ``quick``
    plan is only to narrow a closed form, and has a lower limit.
    """

    whole: Structure
    nodes: frozenset[str]
    strata: tuple[str, ...] = ()
    by_formula: bool = False
    selected: bool = False
    quick: bool = False

    def structure(self) -> Structure:
        loose = self.whole.fixed - set(self.strata)
        rest = self.whole.observed - self.nodes - set(self.strata)
        return self.whole.given(loose).hiding(rest).given(self.strata, constant=self.strata)

    def loses_nothing(self, structure: Structure, districts: list[tuple[str, ...]], lacking: bool) -> bool:
        """Whether every mix of these districts' types is a model of the whole graph."""
        whole, strata = self.whole, set(self.strata)
        originals = [set(nodes) - strata for nodes in whole.districts()]
        if whole.fixed - strata or (lacking and whole.observed - self.nodes - strata):
            return False
        return all(
            set(nodes) in originals
            and (len(nodes) == 1 or whole.share_a_hidden_cause(nodes))
            and all(whole.parents(node) == structure.parents(node) | strata for node in nodes)
            for nodes in districts
        )


def by_programme(
    dataset: Dataset,
    plan: Plan,
    query: Query,
    options: Options,
    knowledge: tuple[Knowledge, ...] = (),
    experiment: Arms | None = None,
) -> Finding:
    """The bounds under a plan. ``dataset`` holds the people without an outcome too.

    A ``LimitError`` says why there are none, and a ``ContradictionError`` that no population fits.
    """
    structure = plan.structure()
    sensitive, outcome = structure.sensitive, structure.outcome
    axes = sorted(structure.order, key=lambda node: (node == outcome, plan.selected and node != sensitive))
    query = query.with_groups(len(dataset.categorical([sensitive])[0].levels))
    known = {} if plan.by_formula else applicable(knowledge, structure)
    shares = {name: item for item in knowledge if isinstance(item, Share) for name in item.values}
    shares = shares if plan.selected and not plan.strata else {}
    used: list[Knowledge] = [*(item for items in known.values() for item in items), *shares.values()]
    assumptions = sentences.of_structure(structure, plan.strata, plan.selected) + tuple(map(str, used))
    assumptions += (sentences.EXPERIMENT,) * (experiment is not None)

    def solved(rows: Dataset) -> Finding:
        table = JointTable.of(rows, axes, plan.strata, experiment)
        free = experiment is not None or (table.lacks_outcomes and not plan.by_formula)
        bounded = {*known, *[outcome] * free}
        if plan.selected:
            bounded = set(axes) - {sensitive}
        polynomial = Polynomial(structure, table, query, known, bounded, together=plan.selected)
        if plan.quick and polynomial.size * len(table.counts) > _QUICK_COEFFICIENTS:
            raise LimitError(f"its polynomial has more than {_QUICK_COEFFICIENTS:,} coefficients")
        products = polynomial.products(table.counts, table.counts, np.nan)
        complete = all(polynomial.parts) and np.isfinite(products).all()
        programme = Selection(polynomial, *_known_shares(shares, rows)) if plan.selected else polynomial
        solution = programme.solve(table.counts, table.counts, thorough=True)
        p_value = chdtrc(max(solution.freedom, 1), solution.distance / table.cells.largest_effect)
        if p_value <= CONTRADICTION_LEVEL or solution.distance == math.inf:
            claims = assumptions + (sentences.MONOTONICITY,) * (query.forbidden is not None)
            raise ContradictionError(sentences.no_population(np.nan_to_num(p_value), claims))
        identified = bool(complete and not polynomial.districts and not table.lacks_outcomes)
        ends, attained = _ends(programme, solution, query, options, identified)
        exact = complete and len(used) == len(knowledge)
        exact = exact and (query.forbidden is None or len(polynomial.members) < 2)
        exact = exact and plan.loses_nothing(structure, polynomial.members, table.lacks_outcomes)
        if table.lacks_outcomes:  # An estimand about people with one outcome counts only those recorded.
            exact = exact and not plan.by_formula and bool((query.given == query.counted[..., -1:]).all())
        exact = bool(exact and table.amounts is None)
        met = exact and not (np.abs(attained - ends.value) > 5 * MEET).any()
        notes = [sentences.AT_THE_EDGE] * (solution.distance > _MISFIT)
        notes += [sentences.ANY_MISSING] * table.lacks_outcomes + [sentences.UNSEEN] * (not complete)
        return Finding(
            ends,
            sharp=identified or met,
            notes=tuple(notes),
            attained=attained if exact and np.isfinite(attained).any() else None,
            formulas=_formulas(polynomial, query, plan) if identified else (),
        )

    names = [name for name in (*plan.strata, *axes) if name not in (sensitive, outcome)]
    if (finding := despite_blanks(solved, dataset, names, query)) is None:
        raise LimitError(f"in one group nobody's {sentences.series(names)} is known")
    binned = sentences.inside_bins(dataset.graph, names)
    return replace(
        finding,
        assumptions=assumptions + finding.assumptions + binned,
        exclusions=frozenset(axes) - {sensitive, outcome},
    )


def _known_shares(shares: Mapping[str, Share], dataset: Dataset) -> tuple[float | None, float | None]:
    """The protected group's share of the population, and the share that is selected."""
    found = {}
    for name, item in shares.items():
        is_group = name == dataset.graph.sensitive
        named = flags_of(dataset, dataset.categorical([name])[0], item.values[name])[0 if is_group else 1]
        found[is_group] = item.share if named else 1 - item.share
    return found.get(True), found.get(False)


def _formulas(polynomial: Polynomial, query: Query, plan: Plan) -> tuple[str, ...]:
    structure = polynomial.structure
    column = polynomial.table.columns[structure.sensitive]
    groups = [f"{column.name}={level}" for level in column.levels]
    return tuple(
        parts.written(term, structure, groups, query.reading or structure.outcome, plan.strata)
        for term, parts in zip(query.terms, polynomial.parts, strict=True)
        if parts
    )


def _ends(
    programme: Polynomial | Selection, solution: Solution, query: Query, options: Options, identified: bool
) -> tuple[Ends, Floats]:
    """The bounds with their draws, and the values attained."""
    table, rng = programme.table, options.rng()
    counts, pair = table.counts, [table.dataset.graph.sensitive, table.dataset.graph.outcome]

    def bounds(by_stratum: Floats, tables: Floats) -> Floats:
        """From ``(..., stratum, end)`` to ``(..., estimand, end)``."""
        cells = table.margin(tables, pair)
        people = (cells.sum(axis=(-2, -1))[..., None] * by_stratum).sum(axis=-2)
        people, cells = people.reshape(*people.shape[:-1], -1, 2) * INWARDS, cells.sum(axis=-3)
        if table.lacks_outcomes:  # Those who count may be the very people who were not recorded.
            people[..., 0] -= cells[..., -1] @ (query.given.any(axis=-1) & ~query.counted[..., -1]).T
        among = np.einsum("...sy,qsy->...q", cells, query.counted[..., : cells.shape[-1]])
        found = divide(people, among[..., None], np.nan)
        return np.asarray(found.mean(axis=-1, keepdims=True) + 0 * found if identified else found)

    value, attained = (bounds(each, counts).clip(*query.span) for each in (solution.value, solution.attained))
    value = np.where(value[:, :1] > value[:, 1:], value.mean(axis=1, keepdims=True), value)
    law = "Dirichlet posterior" if table.cells.independent else "design-based draws"
    method = f"formula; {law}" if identified else f"response types; {law} widened by sample splitting"
    draws, influences = np.full((1, *value.shape), np.nan), None
    if table.cells.largest_effect < math.inf:
        tables = table.draws(min(options.draws, DRAWS), rng, programme.largest_margin)
        solutions = [solution, *_nearby(programme, solution.work, rng)] if solution.work else [solution]
        by_stratum = [_surrogate(programme, solutions, tables, place) for place in range(len(counts))]
        drawn, held_out, scatter = (np.stack(each, axis=-2) for each in zip(*by_stratum, strict=True))
        centre, draws = bounds(held_out, counts), bounds(drawn, tables)
        if table.levels[pair[0]] == 2:  # With a third group, the rows are not those of the other methods.
            influences = partial(table.cells.influences, table.observed(tables), draws)
        draws = stretched(draws, [value, centre] if solution.work else [value])
        if solution.work:
            draws = with_normal_tail(draws, centre, bounds(scatter, tables).std(axis=0))
    draws = np.resize(draws, (options.draws, *value.shape))
    return Ends(value, draws, method, table.cells.kind, query.span, influences), attained


def _nearby(programme: Polynomial | Selection, work: int, rng: np.random.Generator) -> list[Solution]:
    table = programme.table
    resamples = int(np.clip(_AFFORDABLE_COLUMNS // work, _FEWEST_RESAMPLES, _MOST_RESAMPLES))
    tables, strata = table.draws(resamples, rng, programme.largest_margin, _SPREAD), len(table.counts)
    found = []
    for batch in [tables] if resamples * work <= _AFFORDABLE_COLUMNS else tables[:, None]:
        seen = np.tile(table.counts, (len(batch), 1))
        solved = programme.solve(batch.reshape(seen.shape), seen, thorough=False)
        for rows in np.arange(len(seen)).reshape(-1, strata):
            found.append(Solution(solved.value[rows], solved.gradient[rows], solved.at[rows]))
    return found


def _surrogate(
    programme: Polynomial | Selection, solutions: list[Solution], tables: Floats, stratum: int
) -> tuple[Floats, Floats, Floats]:
    """One stratum's bound in each draw, its estimate from split samples, and draws of that estimate.

    An estimate plus and minus a draw of its error are like two independent halves of the sample.
    """
    sample = programme.table.counts[stratum : stratum + 1]
    usable = [each for each in solutions if np.isfinite(each.value[stratum]).all()]
    value, gradient, at = (
        np.array([getattr(each, part)[stratum] for each in usable]) for part in ("value", "gradient", "at")
    )
    offset = value - np.einsum("kef,kf->ke", gradient, at)

    def pieces(features: Floats) -> Floats:
        return np.asarray(offset + np.tensordot(features, gradient, axes=(1, 2)))

    below = pieces(at) <= value[:, None] + 1e-7
    batches = np.array_split(tables[:, stratum], 1 + len(tables) * at.shape[1] // CELLS_AT_ONCE)
    own, *batches = (pieces(programme.features(each, sample)) for each in (sample, *batches))
    drawn = np.concatenate(batches)
    noise = drawn - drawn.mean(axis=0)
    chosen = _lattice(own + noise, below)

    def taken(found: Floats, piece: Codes) -> Floats:
        return np.asarray(np.take_along_axis(found, piece[:, None], axis=1)[:, 0])

    return (
        taken(drawn, _lattice(drawn, below)),
        taken(own - noise, chosen).mean(axis=0),
        value[0] + taken(noise, np.roll(chosen, 1, axis=0)),
    )


def _lattice(pieces: Floats, below: np.ndarray) -> Codes:
    """The piece in force, from ``pieces[draw, piece, end]`` and ``below[solution, piece, end]``."""
    chosen, draws = np.zeros(pieces.shape[::2], dtype=np.intp), np.arange(len(pieces))
    for end in range(pieces.shape[2]):
        sets = {frozenset(np.flatnonzero(row).tolist()) for row in below[..., end]}
        least = map(np.array, sorted(sorted(s) for s in sets if not any(other < s for other in sets)))
        heights = pieces[..., end]
        greatest = np.array([each[heights[:, each].argmax(axis=1)] for each in least])
        chosen[:, end] = greatest[heights[draws, greatest].argmin(axis=0), draws]
    return chosen
