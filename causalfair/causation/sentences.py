"""The assumptions, notes and contradictions that a method attaches to its figures."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

from causalfair.data.dataset import Dataset
from causalfair.errors import listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.learners.cross_fitting import learner_name
from causalfair.prejudice.evidence import Evidence
from causalfair.prejudice.reasons import because

PURPOSE = "Bounding the probabilities of causation"
RANDOMISED = "The experiment assigned the groups at random."
EXPERIMENT = "The experiment assigned the groups at random, to people drawn like those observed."
MONOTONICITY = "Monotonicity: nobody fares better for being in the protected group."
SET_ASIDE = "The bounds do not rest on that part of the graph."
AT_THE_EDGE = (
    "Taken at face value this sample breaks an assumption, though by no more than sampling error. "
    "The figures are those of the nearest population that keeps it."
)
ANY_MISSING = "The bounds allow each missing outcome to be anything."
EXTRAPOLATED = "Their outcome there is extrapolated, and the intervals allow it to be anything."
UNSEEN = "The data show nobody in some of the circumstances that matter, and nothing is assumed of those."
NO_SUCH_PATH = "The graph has no path of this kind."
NOTHING_SOLVED = "No formula or programme is within the limits, so nothing is claimed."
TRIMMED = "One group lacks more outcomes than the other, so the intervals allow for the worst case."
ONE_GROUP = "Nobody in the other group is like these people. Describe them more broadly."
FEW_CLUSTERS = "there are too few clusters for an interval"


def series(names: Iterable[str]) -> str:
    *first, last = list(names) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def exogeneity(sensitive: str, outcome: str, given: Sequence[str] = ()) -> str:
    if not given:
        return f"Exogeneity: {sensitive} and {outcome} have no common cause."
    return f"Exogeneity given {series(given)}: {sensitive} and {outcome} have no other common cause."


def unconfounded(mediators: Sequence[str], sensitive: str, outcome: str, given: Sequence[str]) -> str:
    beyond = f" beyond {series(given)}" if given else ""
    return f"No common cause{beyond} links {series(mediators)} with {sensitive} or with {outcome}."


def no_other_cause(held: Sequence[str], outcome: str) -> str:
    return f"No other common cause links {series(held)} with {outcome}."


def only_through(sensitive: str, outcome: str, mediators: Sequence[str]) -> str:
    return f"{sensitive} affects {outcome} only through {series(mediators)}."


def no_path(sensitive: str, outcome: str, avoiding: Sequence[str] = ()) -> str:
    clause = f" that avoids {series(avoiding)}" if avoiding else ""
    return f"No directed path{clause} leads from {sensitive} to {outcome}."


def instrument(names: Sequence[str], outcome: str, through: Sequence[str], given: Sequence[str]) -> str:
    alike = f", among people alike in {series(given)}" if given else ""
    return f"Instrument: {series(names)} is tied to {outcome} only through {series(through)}{alike}."


def of_structure(structure: Any, strata: Sequence[str], selected: bool) -> tuple[str, ...]:
    """What a ``Structure`` assumes within these strata: nothing, if every arrow and hidden cause is there."""
    sensitive, outcome, nodes = structure.sensitive, structure.outcome, structure.order
    found, mediators, districts = [], structure.mediators, structure.districts()
    if selected:
        found.append(f"Before selection, {sensitive} has no cause in common with the rest{between(strata)}.")
    elif structure.total.is_adjustable:
        found.append(exogeneity(sensitive, outcome, sorted({*strata, *structure.covariates})))
    elif structure.instruments:
        given = sorted({*strata, *structure.controls})
        found.append(instrument(structure.instruments, outcome, [sensitive, *mediators], given))
    if mediators and not structure.has_direct_edge:
        found.append(only_through(sensitive, outcome, mediators))
    if len(nodes) > 2 and not all(structure.dag.has_edge(*pair) for pair in combinations(nodes, 2)):
        found.append(f"The graph has every arrow among {series(nodes)}.")
    if len(nodes) > 2 and len(districts) > 1 and not selected:
        sets = "; ".join(map(", ".join, districts))
        found.append(f"No hidden cause links one of these sets to another{between(strata)}: {sets}.")
    return tuple(found)


def within_range(outcome: str) -> str:
    return f"In any circumstances, {outcome} would lie within the range that the data show."


def inside_bins(graph: FairnessGraph, held: Sequence[str]) -> tuple[str, ...]:
    binned = [name for name in held if name in graph.bins]
    return (f"Differences inside a bin of {series(binned)} do not matter.",) * bool(binned)


def unaffected(sensitive: str, covariates: Sequence[str]) -> tuple[str, ...]:
    return (f"{sensitive} does not affect {series(covariates)}.",) * bool(covariates)


def limited_confounding(group: str, strength: float, covariates: Sequence[str]) -> str:
    return f"No hidden cause multiplies the odds of {group} by more than {strength:.3g}{between(covariates)}."


def between(covariates: Sequence[str]) -> str:
    return f" between people alike in {series(covariates)}" if covariates else ""


def blanks(names: Sequence[str]) -> str:
    return (
        f"Whether {series(names)} is unknown depends on the features and the group, or on the group and the "
        "outcome, but not on both the features and the outcome."
    )


def nobody_known(names: Sequence[str]) -> str:
    return f"In one group, or with one outcome in it, nobody's {series(names)} is known. Fill it in."


def taken_for_granted(dataset: Dataset, held: Sequence[str]) -> tuple[str, ...]:
    """What the reading of the data assumes, when these columns are held fixed."""
    graph, granted = dataset.graph, []
    if dataset.outcomes and dataset.outcomes.neither:
        left_out = f"{graph.outcome} = {series(dataset.outcomes.neither)}"
        granted.append(f"{graph.sensitive} has no bearing on who has {left_out}, left out here.")
    return (*granted, *inside_bins(graph, held))


def pooling(dataset: Dataset) -> list[str]:
    """Setting S to a pool of values means one thing only if they all act alike."""
    sides = (dataset.groups.named, dataset.groups.other) if dataset.groups else ()
    return [f"It makes no difference which of {listing(s)} a person has." for s in sides if len(s) > 1]


def unlike_values(sensitive: str, mediator: str, p_value: float) -> str:
    return (
        f"The values of {sensitive} that are pooled into one group differ in {mediator} "
        f"(p = {max(p_value, 1e-16):.2g}), so the graph does not hold of the groups. {SET_ASIDE} "
        "Compare two single values, with protected= and unprotected=."
    )


def not_solved(obstacle: Exception) -> str:
    return f"These bounds use less than the whole graph, and may be wider for it: {obstacle}."


def not_categories(names: Sequence[str]) -> str:
    return f"The bounds may be wider for not using {series(names)}: formulas and programmes take categories."


def not_used(knowledge: str) -> str:
    return f"The bounds could not use this: {knowledge}"


def no_population(p_value: float, claims: Sequence[str]) -> str:
    return (
        "The data contradict what is assumed: no population could give these counts "
        f"(p at most {max(p_value, 1e-16):.2g}). {' '.join(claims)}"
    )


def does_not_depend(formula: str, names: Sequence[str]) -> str:
    return f"{formula} does not depend on {series(names)}"


def inequalities(district: Sequence[str], parent: str, excluded: Sequence[str]) -> str:
    return (
        f"{series(district)} keep the instrumental inequalities, as {parent} has no arrow to "
        f"{series(excluded)} and no hidden cause in common with them"
    )


def broken_constraint(statement: str, p_value: float) -> str:
    return (
        f"The data contradict the graph (p = {max(p_value, 1e-16):.2g}), by which {statement}. An arrow or a "
        f"common cause is missing. {SET_ASIDE}"
    )


def unmatched(share: float, names: Sequence[str]) -> tuple[str, ...]:
    lack = no_overlap(share, "people", names)
    return (f"{lack}. The intervals allow their outcome there to be anything.",) * (share >= 0.0005)


def open_back_door(hidden: Iterable[str]) -> str:
    return f"No observed columns close the back-door path through the hidden {series(map(repr, hidden))}."


def not_held_fixed(names: Sequence[str]) -> str:
    return f"No figure could be worked out with {series(names)} held fixed."


def described_by_effects(sensitive: str, names: Iterable[str]) -> str:
    return (
        f"{sensitive} may affect {series(names)}, so these people may have had other values in the other "
        "group. A description without that may give narrower bounds."
    )


def sparse_strata(names: Sequence[str], unmatched: float) -> tuple[str, ...]:
    share = f"{unmatched:.1%}" if unmatched >= 0.001 else "Under 0.1%"
    return (
        f"Few people are alike in {series(names)}, so the bounds are estimated on held-out halves of the "
        "data, which errs towards wider ones.",
        *[f"{share} of people have no comparator in the other group; nothing is assumed of them."]
        * bool(unmatched),
    )


def no_overlap(share: float, who: str, names: Sequence[str]) -> str:
    return f"{share:.1%} of {who} have no comparator in the other group who is alike in {series(names)}"


def own_learner(learner: Any) -> tuple[str, ...]:
    if learner is None:
        return ()
    name = learner_name(learner)
    return (f"The adjustment is by {name}, whose intervals' coverage has not been measured.",)


def unconfirmed_zero(evidence: Evidence | None) -> list[str]:
    if evidence is None:
        return ["The zero rests on the graph alone: these data cannot test it."]
    doubt = evidence.doubt
    return [f"The data neither reject nor confirm the zero: {because(doubt)}."] * bool(doubt)


def not_independent(sensitive: str, outcome: str, given: Sequence[str], p_value: float) -> str:
    alike = f" among people alike in {series(given)}" if given else ""
    return (
        f"The data contradict the graph: it makes {outcome} independent of {sensitive}{alike}, and they are "
        f"not (p = {max(p_value, 1e-16):.2g}). An arrow or a common cause is missing. {SET_ASIDE}"
    )


def undeclared_arrow(sensitive: str, outcome: str) -> str:
    return (
        f"The data contradict the graph: it has no arrow from {sensitive} to {outcome}, yet the direct part "
        "is not zero. An arrow, a mediator or a common cause is missing."
    )


def contradicted_by_experiment(assumptions: Sequence[str]) -> str:
    return f"The experiment contradicts what the graph assumes. {' '.join(assumptions)} {SET_ASIDE}"


def not_monotone_by_mediators(mediators: Sequence[str], share: float) -> str:
    return (
        f"The data contradict monotonicity or the graph: by what it says of {series(mediators)}, at least "
        f"{share:.1%} of people fare better for being in the protected group. These bounds keep monotonicity "
        "and set that part of the graph aside."
    )


def recanting_witness(names: Sequence[str]) -> str:
    return (
        f"{series(names)} passes the effect on both through an explainable feature and around it, and no "
        "data can show the two routes apart"
    )


def recanting_district(entries: Sequence[str], others: Sequence[str]) -> str:
    return f"a hidden cause ties the paths through {series(entries)} to {series(others)}"
