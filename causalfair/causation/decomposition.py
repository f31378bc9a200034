"""The gap between the groups, split by the paths that carry it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from causalfair.arguments import check_choice
from causalfair.causation import sentences
from causalfair.causation.missing import readings
from causalfair.causation.nuisance import GroupMeans
from causalfair.causation.results import Decomposition, People
from causalfair.causation.structure import Structure, path_adjustment
from causalfair.causation.uncertainty import CONTRADICTION_LEVEL, outcome_numbers, spanning
from causalfair.data.columns import Continuous, Floats, as_amount, distinct_codes
from causalfair.data.dataset import Dataset, encode
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import DataError, GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.incomplete import excess_recorded, trimmed
from causalfair.stats.estimate import DRAWS, Estimate

# The columns for which the other group's mean is adjusted. None stands for the baseline group's own mean.
Step: TypeAlias = tuple[str, ...] | None

BASELINES = ("protected", "unprotected")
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


def decompose(
    data: Any,
    graph: FairnessGraph,
    baseline: str = "protected",
    *,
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
    counts, learner, seed, draws, min_cell
        As for `probabilities_of_causation`.

    Returns
    -------
    Decomposition
        The parts, each signed unprotected minus protected.

    Raises
    ------
    GraphError
        A hidden cause keeps the direct part from being identified.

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
    return decompose_dataset(encode(data, graph, counts, seed=seed), options, baseline)


def decompose_dataset(dataset: Dataset, options: Options, baseline: str = "protected") -> Decomposition:
    check_choice("baseline", baseline, BASELINES)
    if not (dataset.groups and (amount := as_amount(dataset.outcome))):
        dataset.binary("Splitting the gap by path")
    elif amount is not dataset.outcome:
        dataset = replace(dataset, outcome=amount)
    graph = dataset.graph
    if not graph.has_edges:
        raise GraphError(
            "Splitting the gap by path needs the graph's edges. Declare them, "
            "as in 'Gender -> Dept -> Admit'."
        )
    structure = Structure.of(graph)
    plan = path_adjustment(structure, graph.explainable)
    nested = [None, plan.direct, plan.unexplainable, plan.causal, ()]
    steps = [None if names is None else tuple(sorted(names)) for names in nested]
    held = sorted({name for names in steps for name in names or ()})
    if not (samples := readings(dataset, held)):
        raise DataError(sentences.nobody_known(held))
    excess, nothing = excess_recorded(dataset), np.full(options.draws, np.nan)
    splits = [_split(sample, steps, baseline, excess, options) for sample in samples]
    # Where the two readings of the blanks disagree, the one that accuses less gives the figures.
    parts, notes = min(splits, key=lambda split: abs(split[0]["direct"].value))
    people, assumptions = People.of(dataset, held, options.min_cell), plan.assumptions
    if blank := people.omissions.not_compared:
        parts = {
            name: replace(parts[name], draws=spanning([each[name].draws for each, _ in splits]))
            for name in parts
        }
        total = _split(dataset, [None, None, None, None, ()], baseline, excess, options)[0]["total"]
        parts |= {
            "total": total,
            "unmatched": Estimate(total.value - parts["total"].value, nothing, "remainder"),
        }
        assumptions += (sentences.blanks(blank.columns),)
    notes += [sentences.TRIMMED] * bool(excess.any())
    low, high = parts["direct"].interval(1 - CONTRADICTION_LEVEL)
    if not structure.has_direct_edge and (low > 0 or high < 0):
        notes.append(sentences.undeclared_arrow(graph.sensitive, graph.outcome))
    if plan.entangled:
        unknown = Estimate(np.nan, nothing, "not identified", plan.entangled)
        parts |= {"explainable": unknown, "unexplainable": unknown}
    return Decomposition(
        **parts,
        baseline=baseline,
        baseline_group=people.group(BASELINES.index(baseline)),
        people=people,
        assumptions=(*assumptions, *sentences.taken_for_granted(dataset, plan.direct or plan.causal or ())),
        notes=tuple(dict.fromkeys(notes)),
    )


def _split(
    dataset: Dataset, steps: Sequence[Step], baseline: str, excess: Floats, options: Options
) -> tuple[dict[str, Estimate], list[str]]:
    """The parts of complete rows, and notes on them."""
    group, groups, notes = BASELINES.index(baseline), GroupMeans(dataset, options), []
    means, drawn = {}, {}
    for names in dict.fromkeys(steps):
        mean, draws = groups.drawn(group) if names is None else groups.drawn(1 - group, names)
        means[names], drawn[names] = mean, draws + groups.joint.rng.choice(mean.slack, options.draws)
        if mean.unmatched > _MOST_UNMATCHED:
            lack = sentences.no_overlap(mean.unmatched, baseline, names or ())
            raise DataError(
                f"The gap cannot be split by path, for lack of overlap: {lack}. Leave out or pool the column "
                "that gives the group away."
            )
        if mean.unmatched >= 0.0005:
            notes.append(sentences.extrapolated(mean.unmatched, baseline, names or ()))
        if mean.by_regression or mean.unmatched:
            notes += sentences.own_learner(options.learner)

    def part(first: Step, last: Step) -> Estimate:
        if first == last:
            return Estimate(0.0, np.zeros(options.draws), "zero by the graph")
        start, end = (last, first) if group else (first, last)
        contrast, fitted = means[end] - means[start], means[first].by_regression or means[last].by_regression
        method = f"{'doubly robust regression' if fitted else 'means by stratum'}; normal interval"
        found = Estimate(contrast.value, drawn[end] - drawn[start], method, groups.gap.note)
        if (first, last) == (None, ()):
            found = groups.gap
        if not excess.any():
            return found
        scatter = (found.draws - found.value) / np.sqrt(1 - excess.max())
        shifts = _trimming_shifts(contrast.influence, dataset, excess)
        return replace(found, draws=spanning([found.value + shift + scatter for shift in shifts]))

    return {name: part(steps[start], steps[end]) for name, (start, end) in _SPANS.items()}, notes


def _trimming_shifts(influence: Floats, dataset: Dataset, excess: Floats) -> list[float]:
    """Lee's bounds to first order: the moves when each group loses its excess of most or least influence."""
    scored = replace(dataset, outcome=Continuous("influence", influence, np.zeros(len(influence), np.intp)))
    shifts = []
    for direction in (1, -1):
        kept = trimmed(scored, excess, direction * influence)
        mass = kept.mass / (1 - excess[distinct_codes(kept.sensitive)[0]])
        shifts.append(float(mass @ outcome_numbers(kept.outcome) - dataset.mass @ influence))
    return shifts
