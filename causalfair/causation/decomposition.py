"""The gap between the groups, split by the paths that carry it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from causalfair.arguments import check_choice
from causalfair.causation import sentences
from causalfair.causation.effects import BASELINES, bounded, contrast, direct_world, with_amounts
from causalfair.causation.engine import Case
from causalfair.causation.graph_check import refutation
from causalfair.causation.knowledge import Knowledge, checked_knowledge
from causalfair.causation.missing import complete_samples
from causalfair.causation.nuisance import GroupMeans
from causalfair.causation.path_results import BoundedPart, Decomposition
from causalfair.causation.results import NO_ASSUMPTION, People
from causalfair.causation.selection import as_selected, read
from causalfair.causation.structure import Structure, path_adjustment
from causalfair.causation.trimming import trimming_shifts
from causalfair.causation.uncertainty import (
    CONTRADICTION_LEVEL,
    Finding,
    jointly_spanning,
    outcome_numbers,
    spanning,
)
from causalfair.causation.worlds import ACTUAL, Query, Term, World
from causalfair.data.columns import Floats, any_unknown, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.data.selection import selection_notes
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import DataError, GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.missing_outcomes import excess_among_alike
from causalfair.stats.draws import JointDraws
from causalfair.stats.estimate import DRAWS, Estimate
from causalfair.stats.variance import Linearized, Sampling

# The columns for which the other group's mean is adjusted. None stands for the baseline group's own mean.
Step: TypeAlias = tuple[str, ...] | None

_MOST_UNMATCHED = 0.9
# The steps between which each part lies.
_SPANS = {
    "total": (0, 4),
    "direct": (0, 1),
    "indirect": (1, 3),
    "explainable": (2, 3),
    "unexplainable": (1, 2),
    "spurious": (3, 4),
}
_STEPS = {"direct": 1, "unexplainable": 2, "causal": 3}


def decompose(
    data: Any,
    graph: FairnessGraph,
    baseline: str = "protected",
    *,
    assume: Knowledge | Sequence[Knowledge] | None = None,
    counts: str | None = None,
    learner: Any = None,
    seed: int = 0,
    draws: int = DRAWS,
    min_cell: int = MIN_CELL,
) -> Decomposition:
    """Split the gap in favourable rates, or in a numeric outcome's mean, by path.

    The baseline group's people are moved to the other group one kind of path at a time: the direct path, then
    those through unexplainable features only, then those through explainable ones. What is left of the gap is
    spurious.

    Parameters
    ----------
    data : path, data frame or Sample
        The observed decisions.
    graph : FairnessGraph
        It must have edges, and name the protected value.
    baseline : {"protected", "unprotected"}
        The group whose people are moved. The parts can differ widely between the two.
    assume : list of Monotone, Impossible and Share, optional
        What is known besides the graph, for the parts that it does not identify.
    counts, learner, seed, draws, min_cell
        As for `probabilities_of_causation`.

    Returns
    -------
    Decomposition
        The parts, each signed unprotected minus protected. One that is not identified has bounds instead.

    References
    ----------
    Zhang, J. and Bareinboim, E. (2018). Fairness in decision-making: the causal explanation formula.
    Robins, J., Rotnitzky, A. and Zhao, L. (1994). Estimation of regression coefficients when some regressors
    are not always observed.

    Examples
    --------
    >>> import causalfair as cf
    >>> roles = dict(outcome="Admit", favorable="Admitted", sensitive="Gender", protected="Female")
    >>> graph = cf.FairnessGraph("Gender -> Dept -> Admit; Gender -> Admit", **roles)
    >>> parts = cf.decompose(cf.berkeley(), graph, counts="Freq")
    >>> round(parts.direct.value, 4), round(parts.indirect.value, 4)
    (-0.0011, 0.1427)
    """
    options = Options(draws=draws, seed=seed, min_cell=min_cell, learner=learner)
    return decompose_dataset(read(data, graph, counts, seed), options, baseline, assume)


def decompose_dataset(
    dataset: Dataset, options: Options, baseline: str = "protected", assume: Any = None
) -> Decomposition:
    check_choice("baseline", baseline, BASELINES)
    dataset = with_amounts(as_selected(dataset), "Splitting the gap by path")
    graph = dataset.graph
    if not graph.has_edges:
        raise GraphError(
            "Splitting the gap by path needs the graph's edges. Declare them, "
            "as in 'Gender -> Dept -> Admit'."
        )
    case = replace(Case.of(dataset, options), knowledge=checked_knowledge(assume, dataset))
    structure = case.structure
    plan = path_adjustment(structure, graph.explainable)
    nested = [None, plan.direct, plan.unexplainable, plan.causal, ()]
    steps = [None if names is None else tuple(sorted(names)) for names in nested]
    held = sorted({name for names in steps for name in names or ()})
    if not (samples := complete_samples(dataset, held)):
        raise DataError(sentences.nobody_known(held))
    side = BASELINES.index(baseline)
    excess = excess_among_alike(dataset, held, side, options)
    splits = [_split(sample, steps, side, excess, options) for sample in samples]
    # Where the complete rows and the reweighted ones disagree, those that accuse less give the figures.
    parts, _, notes = min(splits, key=lambda split: abs(split[0]["direct"].value))
    drawn = jointly_spanning(np.concatenate([scenarios for _, scenarios, _ in splits]))
    parts = {name: replace(parts[name], draws=draws) for name, draws in zip(_SPANS, drawn, strict=True)}
    people, assumptions = People.of(dataset, held, options.min_cell), plan.assumptions
    if blank := people.omissions.not_compared:
        compared = parts["total"]
        total = parts["total"] = _everyones_gap(dataset, blank.columns, compared, excess, options)
        parts["unmatched"] = Estimate(total.value - compared.value, total.draws - compared.draws, "remainder")
        assumptions += (sentences.blanks(blank.columns),)
    notes += [sentences.TRIMMED] * bool(excess.any())
    low, high = parts["direct"].interval(1 - CONTRADICTION_LEVEL)
    if not structure.has_direct_edge and (low > 0 or high < 0):
        notes.append(sentences.undeclared_arrow(graph.sensitive, graph.outcome))
    obstacles = {_STEPS[name]: reason for name, reason in plan.obstacles.items()}
    if obstacles:
        case = case.heeding(refutation(dataset, structure, options))
    found: dict[tuple[World, World], Finding] = {}
    for name, span in _SPANS.items():
        if reasons := [obstacles[step] for step in span if step in obstacles]:
            worlds = _worlds(graph, side, span)
            finding = found[worlds] = found.get(worlds) or _part(case, worlds, side)
            point = finding.sharp and not np.ptp(finding.ends.value)
            parts[name] = finding.ends.estimate(0, 0) if point else BoundedPart.of(finding, reasons[0])
            assumptions += finding.assumptions * (finding.formulas != ("0",))
            notes += filter(None, [finding.contradiction, *finding.notes])
    return Decomposition(
        **parts,
        baseline=baseline,
        baseline_group=people.group(side),
        people=people,
        assumptions=tuple(dict.fromkeys(assumptions + sentences.taken_for_granted(dataset, held)))
        or (NO_ASSUMPTION,),
        notes=tuple(dict.fromkeys([*notes, *selection_notes(dataset)])),
    )


def _worlds(graph: FairnessGraph, side: int, span: tuple[int, int]) -> tuple[World, World]:
    """The baseline group's worlds at two steps. The last step is the other group's actual one."""
    direct, moved = direct_world(graph, side), World.of(1 - side)
    mediators, accepted = set(Structure.of(graph).mediators), frozenset(graph.explainable)
    avoiding = World(1 - side, side, accepted) if mediators & accepted else moved
    avoiding = direct if mediators <= accepted else avoiding
    worlds = [World.of(side), direct, avoiding, moved, World.of(ACTUAL)]
    return worlds[span[0]], worlds[span[1]]


def _part(case: Case, worlds: tuple[World, World], side: int) -> Finding:
    start, end = worlds
    if end.on != ACTUAL:
        return contrast(case, *((start, end) if side else (end, start)), [side])
    # Centred on the other group's mean, its term has no first-order error from the groups' sizes.
    dataset = case.dataset
    values, group = outcome_numbers(dataset.outcome), distinct_codes(dataset.sensitive)[0]
    values = values if dataset.is_binary else (values - values.min()) / (np.ptp(values) or 1)
    centred = (1 - 2 * side) * (np.arange(2) - np.average(values, weights=dataset.mass * (group != side)))
    sizes = np.bincount(distinct_codes(case.rows.sensitive)[0], case.rows.mass)
    own, other = (
        np.broadcast_to(np.outer(np.arange(2) == g, centred), (1, 2, 2, 2)) for g in (side, 1 - side)
    )
    terms = Term((end,), other * sizes[side] / sizes[1 - side]), Term((start,), -own)
    return bounded(case, replace(Query.of_effect(start, end, [side]), terms=terms), adjust=False)


def _everyones_gap(
    dataset: Dataset, blank: Sequence[str], compared: Estimate, excess: Floats, options: Options
) -> Estimate:
    """The gap with the rows that have blanks, drawn in step with that of the rows ``compared``."""
    parts, scenarios, _ = _split(dataset, [None, None, None, None, ()], 0, excess, options)
    values, group = outcome_numbers(dataset.outcome), outcome_numbers(dataset.sensitive)
    sampling, known = Sampling.of(dataset), ~any_unknown(dataset.select(blank), len(values))
    some, everyone = (
        sampling.mean(values, group * rows) - sampling.mean(values, (1 - group) * rows)
        for rows in (known, True)
    )
    joint = JointDraws(sampling, options.draws, options.seed + 1)
    joint.include(some, compared.draws - compared.draws.mean())
    return joint.arranged(replace(parts["total"], draws=spanning(list(scenarios[:, 0]))), everyone.influence)


def _split(
    dataset: Dataset, steps: Sequence[Step], side: int, excess: Floats, options: Options
) -> tuple[dict[str, Estimate], Floats, list[str]]:
    """The parts of complete rows, their draws ``(scenario, part, draw)`` under each trimming, and notes."""
    groups, notes = GroupMeans(dataset, options), list[str]()
    means, drawn, fitted = {}, {}, {}
    for names in dict.fromkeys(steps):
        mean, draws = groups.drawn(side) if names is None else groups.drawn(1 - side, names)
        means[names], fitted[names] = Linearized(mean.value, mean.influence), mean.by_regression
        drawn[names] = draws + groups.joint.rng.choice(mean.slack, options.draws)
        lack = sentences.no_overlap(mean.unmatched, f"the {BASELINES[side]} group", names or ())
        if mean.unmatched > _MOST_UNMATCHED:
            raise DataError(
                f"The gap cannot be split by path, for lack of overlap: {lack}. Leave out or pool the column "
                "that gives the group away."
            )
        notes += [f"{lack}. {sentences.EXTRAPOLATED}"] * (mean.unmatched >= 0.0005)
        notes += sentences.own_learner(options.learner) * bool(mean.by_regression or mean.unmatched)

    def part(start: Step, end: Step) -> Estimate:
        if start == end:
            return Estimate(0.0, np.zeros(options.draws), "zero by the graph")
        if {start, end} == {None, ()}:
            return groups.gap
        method = "doubly robust regression" if fitted[start] or fitted[end] else "means by stratum"
        value, draws = means[end].value - means[start].value, drawn[end] - drawn[start]
        return Estimate(value, draws, f"{method}; normal interval", groups.gap.note)

    spans = [
        (steps[last], steps[first]) if side else (steps[first], steps[last])
        for first, last in _SPANS.values()
    ]
    parts = [part(*span) for span in spans]
    scenarios = np.array([[each.draws for each in parts]])
    if excess.any():
        values = np.array([[each.value] for each in parts])
        shifts = trimming_shifts(
            dataset, [(means[end] - means[start]).influence for start, end in spans], excess
        )
        scenarios = values + shifts[..., None] + (scenarios - values) / np.sqrt(1 - excess.max())
    return dict(zip(_SPANS, parts, strict=True)), scenarios, notes
