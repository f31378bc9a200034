"""The effect of the group on the outcome, in all or along chosen paths."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from causalfair.arguments import check_choice
from causalfair.causation import sentences
from causalfair.causation.adjustment import by_adjustment
from causalfair.causation.benefit import evidence_of_no_effect
from causalfair.causation.engine import Case, tightest
from causalfair.causation.graph_check import refutation
from causalfair.causation.knowledge import Knowledge, checked_knowledge
from causalfair.causation.path_results import Effect
from causalfair.causation.results import People
from causalfair.causation.selection import read
from causalfair.causation.uncertainty import Ends, Finding
from causalfair.causation.worlds import Query, World, routes
from causalfair.data.columns import Continuous, as_amount
from causalfair.data.dataset import Dataset
from causalfair.data.selection import selection_notes
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import CausalFairError, GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import read_edges
from causalfair.graph.paths import OpenPath
from causalfair.prejudice.evidence import Options
from causalfair.stats.estimate import DRAWS

BASELINES = ("protected", "unprotected")
EFFECTS = ("total", "direct", "indirect")


def causal_effect(
    data: Any,
    graph: FairnessGraph,
    effect: str | Iterable[Any] = "total",
    baseline: str = "protected",
    *,
    among: str = "everyone",
    assume: Knowledge | Sequence[Knowledge] | None = None,
    counts: str | None = None,
    learner: Any = None,
    seed: int = 0,
    draws: int = DRAWS,
    min_cell: int = MIN_CELL,
) -> Effect:
    """Give an effect by formula if the graph identifies it, and otherwise bound it.

    It is the change in the favourable rate, or in a numeric outcome's mean, signed unprotected minus
    protected. Under selection it is the effect among the people selected.

    Parameters
    ----------
    data : path, data frame or Sample
        The observed decisions. A missing outcome may be anything.
    graph : FairnessGraph
        It must name the protected value. Without edges, nothing is assumed.
    effect : {"total", "direct", "indirect"} or list of paths
        A path is text such as ``"S -> M -> Y"``, a sequence of names, or one of ``graph.paths()``. The
        indirect effect is the total less the direct.
    baseline : {"protected", "unprotected"}
        The group that people stay in along the paths that are not named.
    among : {"everyone", "protected", "unprotected"}
        Whose outcomes are averaged. The parts of `decompose` are effects among its baseline group.
    assume : list of Monotone, Impossible and Share, optional
        What is known besides the graph.
    counts, learner, seed, draws, min_cell
        As for `probabilities_of_causation`.

    Returns
    -------
    Effect
        The two ends, which meet when the effect is identified, with the formula and what is assumed.

    Raises
    ------
    ContradictionError
        The data rule out what ``assume`` says.

    References
    ----------
    Shpitser, I. and Pearl, J. (2006). Identification of joint interventional distributions in recursive
    semi-Markovian causal models.
    Shpitser, I. (2013). Counterfactual graphical models for longitudinal mediation analysis with unobserved
    confounding.
    Duarte, G., Finkelstein, N., Knox, D., Mummolo, J. and Shpitser, I. (2024). An automated approach to
    causal inference in discrete settings.

    Examples
    --------
    >>> import causalfair as cf
    >>> roles = dict(outcome="Admit", favorable="Admitted", sensitive="Gender", protected="Female")
    >>> graph = cf.FairnessGraph("Gender -> Dept -> Admit; Gender -> Admit; Dept <-> Admit", **roles)
    >>> total = cf.causal_effect(cf.berkeley(), graph, counts="Freq")
    >>> round(total.lower.value, 3), round(total.upper.value, 3)
    (0.142, 0.142)
    """
    options = Options(draws=draws, seed=seed, min_cell=min_cell, learner=learner)
    check_choice("baseline", baseline, BASELINES)
    check_choice("among", among, ("everyone", *BASELINES))
    dataset = with_amounts(read(data, graph, counts, seed), "A causal effect")
    case = replace(Case.of(dataset, options), knowledge=checked_knowledge(assume, dataset))
    if dataset.is_binary and not case.structure.total.is_adjustable:
        case = case.with_everyone(data, counts)
    side, (name, start, end) = BASELINES.index(baseline), _worlds(effect, case, BASELINES.index(baseline))
    groups = [BASELINES.index(among)] if among in BASELINES else [0, 1]
    case = case.heeding(refutation(dataset, case.structure, options))
    finding = contrast(case, *((start, end) if side else (end, start)), groups)
    finding = finding.assuming(*sentences.taken_for_granted(dataset, ())).noting(*selection_notes(dataset))
    held = [*case.structure.covariates, *case.structure.mediators * (name != "total")]
    return Effect.of(finding, People.of(dataset, held, min_cell), name, baseline, among)


def with_amounts(dataset: Dataset, purpose: str) -> Dataset:
    """The data with two groups, and a favourable outcome or else numbers."""
    if not (dataset.groups and (amount := as_amount(dataset.outcome))):
        dataset.binary(purpose)
        return dataset
    return dataset if amount is dataset.outcome else replace(dataset, outcome=amount)


def direct_world(graph: FairnessGraph, side: int) -> World:
    """The baseline group's, but for the paths through no observed node."""
    return World(1 - side, side, frozenset([*graph.features, *graph.selected]))


def _worlds(effect: Any, case: Case, side: int) -> tuple[str, World, World]:
    """The effect's name, and the worlds before and after people are moved from the baseline group."""
    graph, before, after = case.dataset.graph, World.of(side), World.of(1 - side)
    named = isinstance(effect, str) and not read_edges(effect)[0].edges
    if named:
        check_choice("effect", effect, EFFECTS)
    if named and effect == "total":
        return effect, before, after
    dag, direct = graph.to_networkx(), direct_world(graph, side)
    if named:
        return (effect, before, direct) if effect == "direct" else (effect, direct, after)
    listed = [effect] if isinstance(effect, OpenPath) else effect
    listed = listed.split(";") if isinstance(listed, str) else listed
    paths = sorted(set(map(_path, listed))) if isinstance(listed, Iterable) else []
    if not paths:
        raise CausalFairError(f"effect is 'total', 'direct', 'indirect' or a list of paths; got {effect!r}.")
    for path in paths:
        text = " -> ".join(path)
        if path[:1] + path[-1:] != (graph.sensitive, graph.outcome):
            raise GraphError(
                f"A path runs from {graph.sensitive!r} to {graph.outcome!r}, and {text!r} does not."
            )
        for cause, child in pairwise(path):
            graph.role(child)
            if not dag.has_edge(cause, child):
                raise GraphError(
                    f"The path {text!r} needs the edge {cause} -> {child}, which the graph lacks."
                )
    world = World(1 - side, side, paths=frozenset(path[:-1] for path in paths))
    return "; ".join(map(" -> ".join, paths)), before, world


def _path(path: Any) -> tuple[str, ...]:
    if isinstance(path, OpenPath):
        return path.nodes if path.causal else path.nodes[::-1]
    if not isinstance(path, str):
        return tuple(map(str, path)) if isinstance(path, Iterable) else (str(path),)
    dag = read_edges(path)[0]
    return tuple(dag) if set(dag.edges) == set(pairwise(dag)) else (path,)


def contrast(case: Case, first: World, second: World, groups: Sequence[int]) -> Finding:
    """The mean outcome in the first world less that in the second, among the people of these groups."""
    structure, outcome = case.structure, case.dataset.outcome
    if all(one == other for _, (one, other) in routes(structure, first, second)):
        # The zero rests on a missing arrow from S to Y, unless it is that of paths which do not exist.
        differ = first.feeding(structure.sensitive).on != second.feeding(structure.sensitive).on
        tested = differ and not structure.has_direct_edge
        given = [*structure.covariates, *structure.mediators]
        evidence, contradiction = evidence_of_no_effect(case, given) if tested else (None, "")
        if not contradiction:
            ends = Ends(np.zeros((1, 2)), np.zeros((case.options.draws, 1, 2)), "zero by the graph")
            notes = tuple(sentences.unconfirmed_zero(evidence) * tested)
            return Finding(ends, (sentences.NO_SUCH_PATH,), True, notes, case.contradiction, formulas=("0",))
        case = case.heeding(contradiction)
    reading = outcome.name if isinstance(outcome, Continuous) else f"{outcome.name}={outcome.levels[1]}"
    return bounded(case, Query.of_effect(first, second, groups, reading))


def bounded(case: Case, query: Query, *, adjust: bool = True) -> Finding:
    """A contrast in the outcome's unit. Numbers are scaled to lie from 0 to 1 while it is worked out."""
    outcome, width = case.dataset.outcome, 1.0
    if isinstance(outcome, Continuous):
        width = float(np.ptp(outcome.values)) or 1.0
        values = (outcome.values - outcome.values.min()) / width
        scaled = replace(case.dataset, outcome=replace(outcome, values=values))
        case = replace(case, dataset=scaled, everyone=scaled if case.everyone is case.dataset else None)
    finding = tightest(case, query, lambda case: by_adjustment(case, query) if adjust else None, plain=True)
    if finding is None:
        anything = np.array([query.span], dtype=float)
        ends = Ends(anything, np.tile(anything, (case.options.draws, 1, 1)), "no assumption", span=query.span)
        finding = Finding(ends, notes=(sentences.NOTHING_SOLVED,), contradiction=case.contradiction)
    if not isinstance(outcome, Continuous):
        return finding
    span = (-np.inf, np.inf) if finding.sharp else (-width, width)
    finding = replace(finding, ends=replace(finding.ends.mapped(lambda ends: ends * width), span=span))
    return finding if finding.sharp else finding.assuming(sentences.within_range(outcome.name))
