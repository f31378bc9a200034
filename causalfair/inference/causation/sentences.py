"""Bounds in the words of the people they are about."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from causalfair.arithmetic.bounds import at_stake
from causalfair.data.dataset import Dataset

if TYPE_CHECKING:
    from causalfair.inference.causation.result import Bounds, Causation

WIDTH = 100
NO_ASSUMPTION = "None: the gap may come from an effect, from a common cause, or from any mix of the two."
MONOTONICITY = "Monotonicity: nobody fares better for being in the protected group."


@dataclass(frozen=True)
class People:
    """Whom the bounds are about. ``disfavoured`` counts the protected people with the unfavourable outcome.

    It is None when there is only an experiment. ``where`` describes a subgroup.
    """

    sensitive: str
    groups: tuple[str, ...]
    outcome: str
    outcomes: tuple[str, ...]
    disfavoured: int | None
    where: str = ""

    @classmethod
    def of(cls, dataset: Dataset, where: str = "") -> "People":
        sensitive, outcome = dataset.binary("Bounding the probabilities of causation")
        disfavoured = int(at_stake(dataset.table().counts)[0, 0])
        return cls(sensitive.name, sensitive.levels, outcome.name, outcome.levels, disfavoured, where)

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


def headline(causation: "Causation") -> str:
    people = causation.people
    if people.disfavoured is None:
        return (
            f"{_shares(causation.pns).capitalize()} of people would have {people.result(1)} with "
            f"{people.group(1)} but not with {people.group(0)}."
        )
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
        parts.append(f"This is the total effect: it includes any through {features}, which is explainable.")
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
    lines = [*map(wrapped, filter(None, [causation.contradiction, causation.sentence]))]
    for name, meaning in meanings.items():
        lines += [f"  {meaning}:", f"    {causation.bounds[name]}"]
    lines += assumed(causation.assumptions)
    if causation.held_fixed:
        lines += assumed(
            [*causation.held_fixed.assumptions, *filter(None, [causation.held_fixed.contradiction])],
            f"Assumed with {series(causation.includes)} held fixed:",
        )
    tightness = (
        "The bounds are sharp: more data of this kind would not narrow them."
        if causation.sharp
        else "The bounds are valid, but narrower ones may exist."
    )
    return "\n".join([*lines, tightness, *map(wrapped, causation.notes)])


def assumed(assumptions: Iterable[str], heading: str = "Assumed:") -> list[str]:
    return [
        heading,
        *(
            textwrap.fill(text, WIDTH, initial_indent="  - ", subsequent_indent="    ")
            for text in assumptions
        ),
    ]


def wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_on_hyphens=False)
