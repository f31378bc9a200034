"""Bounds in the words of the people they are about."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from causalfair.data.dataset import Dataset
from causalfair.display.privacy import any_too_few
from causalfair.errors import listing
from causalfair.prejudice.results.omissions import Omissions
from causalfair.stats.bounds import at_stake

if TYPE_CHECKING:
    from causalfair.causation.result import Bounds, Causation

PURPOSE = "Bounding the probabilities of causation"
NO_ASSUMPTION = "None: the gap may come from an effect, from a common cause, or from any mix of the two."
RANDOMISED = "The experiment assigned the groups at random."
EXPERIMENT = "The experiment assigned the groups at random, to people drawn like those observed."
SET_ASIDE = "The bounds do not rest on that part of the graph."
AT_THE_EDGE = (
    "Taken at face value this sample breaks an assumption, though by no more than sampling error. "
    "The figures are those of the nearest population that keeps it."
)
UNRECORDED = (
    "The bounds allow each missing outcome to be anything, and take those people to be spread over the "
    "features as the rest of their group is."
)
WITHHELD = "The figures are withheld, as they would describe too few people."
MONOTONICITY = "Monotonicity: nobody fares better for being in the protected group."


@dataclass(frozen=True)
class People:
    """Whom the bounds are about. ``disfavoured`` counts the protected people with the unfavourable outcome.

    It is None when there is only an experiment. ``where`` describes a subgroup. ``sizes`` counts each
    group, and ``withheld`` says that one is too small for the figures to be shown.
    """

    sensitive: str
    groups: tuple[str, ...]
    outcome: str
    outcomes: tuple[str, ...]
    disfavoured: int | None
    where: str = ""
    sizes: tuple[int, ...] = ()
    withheld: bool = False
    omissions: Omissions = field(default_factory=Omissions)

    @classmethod
    def of(cls, dataset: Dataset, min_cell: int, held: Sequence[str] = (), where: str = "") -> "People":
        """``held`` names the features that the bounds use."""
        sensitive, outcome = dataset.binary(PURPOSE)
        counts = dataset.table().counts
        sizes = tuple(int(size) for size in counts[0].sum(axis=-1))
        omissions = Omissions.of(dataset, held, min_cell)
        blank = (omissions.not_compared and omissions.not_compared.sizes) or (0, 0)
        return cls(
            sensitive.name,
            sensitive.levels,
            outcome.name,
            outcome.levels,
            int(at_stake(counts)[0, 0]),
            where,
            sizes,
            any_too_few([*sizes, sizes[0] - blank[0], sizes[1] - blank[1]], min_cell),
            omissions,
        )

    @property
    def head_counts(self) -> str:
        among = f"Among people with {self.where}, " if self.where else ""
        return (
            f"{among}{self.sizes[0]:,} have {self.group(0)} and {self.sizes[1]:,} {self.group(1)}. {WITHHELD}"
        )

    def group(self, side: int) -> str:
        return f"{self.sensitive} = {self.groups[side]}"

    def result(self, side: int) -> str:
        return f"{self.outcome} = {self.outcomes[side]}"

    def having(self, side: int) -> str:
        return series([self.group(side), *filter(None, [self.where]), self.result(side)])

    def why_undefined(self, quantity: int) -> str:
        if self.disfavoured is None:
            return "an experiment alone does not say who is in which group outside it"
        return f"nobody has {self.having(1 - quantity)}" if quantity < 2 else ""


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


def only_through(sensitive: str, outcome: str, mediators: Sequence[str]) -> str:
    return f"{sensitive} affects {outcome} only through {series(mediators)}."


def no_path(sensitive: str, outcome: str, avoiding: Sequence[str] = ()) -> str:
    clause = f" that avoids {series(avoiding)}" if avoiding else ""
    return f"No directed path{clause} leads from {sensitive} to {outcome}."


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
    if binned := [name for name in held if name in graph.bins]:
        granted.append(f"Differences inside a bin of {series(binned)} do not matter.")
    return tuple(granted)


def pooling(dataset: Dataset) -> tuple[str, ...]:
    """Setting S to a pool of values means one thing only if they all act alike."""
    pools = (
        [side for side in (dataset.groups.named, dataset.groups.other) if len(side) > 1]
        if dataset.groups
        else []
    )
    return tuple(f"It makes no difference which of {listing(pool)} a person has." for pool in pools)


def not_solved(obstacle: Exception) -> str:
    return f"A linear programme might narrow the bounds, but was not solved: {obstacle}."


def tightness(sharp: bool) -> str:
    if sharp:
        return "The bounds are sharp: more data of this kind would not narrow them."
    return "The bounds are valid, but narrower ones may exist."


def open_back_door(hidden: Iterable[str]) -> str:
    return f"No observed columns close the back-door path through the hidden {series(map(repr, hidden))}."


def total_effect(includes: Sequence[str]) -> str:
    verb = "is" if len(includes) == 1 else "are"
    return f"This is the total effect: it includes any through {series(includes)}, which {verb} explainable."


def headline(causation: "Causation") -> str:
    people = causation.people
    if people.withheld:
        return people.head_counts
    if people.disfavoured is None:
        among = f" with {people.where}" if people.where else ""
        sentence = (
            f"{_shares(causation.pns).capitalize()} of people{among} would have {people.result(1)} with "
            f"{people.group(1)} but not with {people.group(0)}."
        )
        return f"{sentence} {total_effect(causation.includes)}" if causation.includes else sentence
    if not people.disfavoured:
        return f"Nobody has {people.having(0)}, so nobody in that group lost by belonging to it."
    count, allowing = _counts(causation.ps, people.disfavoured)
    parts = [
        f"{count.capitalize()} of the {people.disfavoured:,} people with {people.having(0)} would have had "
        f"{people.result(1)} with {people.group(1)}{allowing}."
    ]
    if people.where:
        parts.append(f"For one such person, the chance of that is {_shares(causation.ps)}.")
    if causation.includes:
        features = series(causation.includes)
        parts.append(total_effect(causation.includes))
        if causation.held_fixed:
            count, allowing = _counts(causation.held_fixed.ps, people.disfavoured)
            parts.append(f"With {features} held fixed, {count} of them would{allowing}.")
    return " ".join(parts)


def _counts(bounds: "Bounds", people: int) -> tuple[str, str]:
    """The range in people, and the same with sampling error."""
    least, most = round(bounds.lower.value * people), round(bounds.upper.value * people)
    low, high = bounds.interval()
    wider = math.floor(low * people + 1e-6), math.ceil(high * people - 1e-6)
    count = f"between {least:,} and {most:,}" if least < most else f"about {most:,}" if most else "none"
    if wider == (least, most):
        return count, ""
    return count, f" ({wider[0]:,} to {wider[1]:,}, allowing for sampling error)"


def _shares(bounds: "Bounds") -> str:
    least, most = f"{bounds.lower.value:.1%}", f"{bounds.upper.value:.1%}"
    return least if least == most else f"between {least} and {most}"


def page(causation: "Causation") -> str:
    meanings = {
        "ps": "PS, the share of the protected group's unfavourable outcomes that its membership caused",
        "pn": "PN, the share of the other group's favourable outcomes that its membership caused",
        "pns": "PNS, the share of everyone whose outcome would be favourable only if unprotected",
    }
    lines = [*filter(None, [causation.contradiction, causation.sentence])]
    if not causation.people.withheld:
        lines += [f"{meaning}: {causation.bounds[name]}." for name, meaning in meanings.items()]
    lines += assumed(causation.assumptions)
    if causation.held_fixed:
        lines += assumed(
            [*causation.held_fixed.assumptions, *filter(None, [causation.held_fixed.contradiction])],
            f"Assumed with {series(causation.includes)} held fixed:",
        )
    notes = [*causation.notes, *(causation.held_fixed.notes if causation.held_fixed else ())]
    return "\n".join(
        [*lines, tightness(causation.sharp), *dict.fromkeys(notes), *causation.omissions.lines()]
    )


def assumed(assumptions: Iterable[str], heading: str = "Assumed:") -> list[str]:
    return [heading, *(f"- {text}" for text in assumptions)]
