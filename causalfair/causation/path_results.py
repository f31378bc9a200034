"""An effect along some paths, and the gap split by path."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import pandas as pd

from causalfair.causation import plots
from causalfair.causation.results import (
    TIGHTNESS,
    Bounds,
    CausalResult,
    People,
    Range,
    assumed,
    attained,
    grounds,
)
from causalfair.causation.uncertainty import Finding, spanning
from causalfair.display.document import Section
from causalfair.stats.estimate import Estimate

_PARTS = {
    "total": "Gap, unprotected minus protected",
    "direct": "Direct",
    "indirect": "Indirect",
    "explainable": "Indirect, through explainable features",
    "unexplainable": "Indirect, through other features only",
    "spurious": "Spurious, through common causes",
    "unmatched": "Not split, as some people's features are unknown",
}


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Range, CausalResult):
    """The effect of the group on the outcome, signed unprotected minus protected.

    Attributes
    ----------
    lower, upper : Estimate
        The ends, each with its own interval for sampling error. They meet if the effect is ``identified``.
    formula : str
        The effect in terms of the observed law, if the graph identifies it.
    sharp, assumptions, notes, contradiction
        As for `Causation`.
    attained : pair of float or None
        As for `Bounds`.
    effect, baseline, among : str
        What was asked.
    """

    sharp: bool
    formula: str
    contradiction: str
    effect: str
    baseline: str
    among: str

    @classmethod
    def of(cls, finding: Finding, people: People, effect: str, baseline: str, among: str) -> Self:
        outcome = people.dataset.outcome.name
        mean = "" if people.dataset.is_binary else f"Σ_{{{outcome}}} {outcome} "
        formulas = [mean * (len(finding.formulas) > 1) + each for each in finding.formulas]
        lower, upper = (finding.ends.estimate(0, end) for end in range(2))
        asked: dict[str, Any] = {"effect": effect, "baseline": baseline, "among": among}
        asked |= grounds(finding, people)
        return cls(lower, upper, formula=" − ".join(formulas), attained=attained(finding), **asked)

    @property
    def identified(self) -> bool:
        return self.sharp and self.width == 0

    @property
    def sentence(self) -> str:
        """The finding in words."""
        people, dataset = self.people, self.people.dataset
        if self.withheld:
            return people.head_counts
        measure = f"share with {people.result(1)}" if dataset.is_binary else f"mean {dataset.outcome.name}"
        whose = "everyone" if self.among == "everyone" else f"the {self.among} group"
        whose += " selected" * bool(dataset.graph.selected)
        size = str(self.lower) if self.identified else str(Bounds(self.lower, self.upper))
        return (
            f"Among {whose}, having {people.group(1)} in place of "
            f"{people.group(0)} changes the {measure} by {size}."
        )

    def describe(self) -> Section:
        named = self.effect in ("total", "direct", "indirect")
        lines = [self.contradiction, self.sentence]
        if not named:
            lines.append(f"The paths are {self.effect}.")
        if self.effect != "total":
            lines.append(f"The baseline is the {self.baseline} group.")
        low, high = self.interval()
        if not self.withheld and low <= 0 <= high and low < high:
            lines.append("That allows no effect at all, and does not show that there is none.")
        lines += [self.formula and f"Formula: {self.formula}", *assumed(self.assumptions)]
        lines.append("The effect is identified." if self.identified else TIGHTNESS[self.sharp])
        if self.attained and not (self.sharp or self.withheld):
            lines.append(
                "Models of the graph were found that give {:z.4f} and {:z.4f}.".format(*self.attained)
            )
        name = self.effect if named else "along the paths"
        draw = partial(
            plots.parts, estimates={name: self.lower}, bounds={name: Bounds(self.lower, self.upper)}
        )
        title = f"The {name} effect" if named else "The effect along the paths named"
        return self._document(title, lines, "effect", draw)

    def to_dict(self) -> dict[str, Any]:
        names = ("effect", "baseline", "among", "sentence", "identified", "sharp", "formula", "contradiction")
        return {
            **self._shown(lower=self.lower, upper=self.upper),
            **{name: getattr(self, name) for name in names},
            "attained": None if self.withheld or not self.attained else list(self.attained),
            **self._grounds(),
        }

    def to_frame(self) -> pd.DataFrame:
        """One row for each end."""
        return self._frame(effect=self.effect, sharp=self.sharp)


@dataclass(frozen=True, eq=False)
class BoundedPart(Estimate):
    """A part of the gap that is not identified. Its value is NaN, and its interval spans its bounds.

    Attributes
    ----------
    lower, upper : Estimate
        The ends, each with its own interval.
    sharp : bool
        Whether no narrower bounds follow from the assumptions.
    """

    lower: Estimate = field(kw_only=True)
    upper: Estimate = field(kw_only=True)
    sharp: bool = field(kw_only=True)

    @classmethod
    def of(cls, finding: Finding, reason: str) -> Self:
        lower, upper = (finding.ends.estimate(0, end) for end in range(2))
        draws = spanning([lower.draws, upper.draws])
        return cls(
            math.nan, draws, lower.method, reason, lower.kind, lower=lower, upper=upper, sharp=finding.sharp
        )

    def __str__(self) -> str:
        return f"{Bounds(self.lower, self.upper)}; not identified, as {self.note}"


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition(CausalResult):
    """The gap between the groups by path. Each part is unprotected minus protected, whichever the baseline.

    Attributes
    ----------
    total, direct, indirect, spurious : Estimate
        The last three and any ``unmatched`` add up to the first, draw by draw, if adjustment gives them.
    explainable, unexplainable : Estimate
        The parts of ``indirect``. Any part that is not identified is a `BoundedPart`, whose value is NaN.
    bounds : dict of str to Bounds
        Each part's two ends, which meet if it is identified.
    unmatched : Estimate or None
        What the other parts leave of the total, where some people's features are unknown.
    baseline, baseline_group : str
        The group whose people were moved: its side, and its value of S.
    assumptions, notes : tuple of str
        What the parts rest on, and what qualifies them.
    """

    total: Estimate
    direct: Estimate
    indirect: Estimate
    spurious: Estimate
    explainable: Estimate
    unexplainable: Estimate
    baseline: str
    baseline_group: str
    unmatched: Estimate | None = None

    @property
    def parts(self) -> dict[str, Estimate]:
        """The total and its parts by name."""
        return {name: getattr(self, name) for name in _PARTS if getattr(self, name)}

    @property
    def bounds(self) -> dict[str, Bounds]:
        return {
            name: Bounds(part.lower, part.upper) if isinstance(part, BoundedPart) else Bounds(part, part)
            for name, part in self.parts.items()
        }

    @property
    def _shown_parts(self) -> dict[str, Estimate]:
        """If few people's features are unknown, the total omits them, or it would give them away."""
        if not (self.unmatched and self.omissions.few):
            return self.parts
        total, rest = self.total, self.unmatched.value
        total = replace(
            total, value=total.value - rest, draws=total.draws - rest, note="of the people compared"
        )
        return replace(self, total=total, unmatched=None).parts

    def describe(self) -> Section:
        parts = [f"{_PARTS[name]}: {part}" for name, part in self._shown_parts.items()]
        lines = [
            f"Baseline: the {self.baseline} group ({self.baseline_group}). The parts can differ widely from "
            "the other baseline.",
            *([self.people.why_withheld] if self.withheld else parts),
            *assumed(self.assumptions),
        ]
        title = f"The gap by path, from the {self.baseline} baseline ({self.baseline_group})"
        return self._document(
            title, lines, "parts", lambda title: plots.parts(title, self._shown_parts, self.bounds)
        )

    def to_dict(self) -> dict[str, Any]:
        baseline = {"baseline": self.baseline, "baseline_group": self.baseline_group}
        shown = self._shown(**self._shown_parts)
        for name, part in self._shown_parts.items():
            if isinstance(part, BoundedPart):
                shown[name] |= self._shown(lower=part.lower, upper=part.upper) | {"sharp": part.sharp}
        return shown | self._grounds() | baseline

    def to_frame(self) -> pd.DataFrame:
        """One row for each part."""
        rows = [{"part": name, **part.to_dict()} for name, part in self.parts.items()]
        ends = {
            end: [getattr(each, end).value for each in self.bounds.values()] for end in ("lower", "upper")
        }
        return pd.DataFrame(rows).set_index("part").assign(baseline=self.baseline, **ends)
