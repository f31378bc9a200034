"""Bounds on the probabilities of causation, with what they assume."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.causation import sentences
from causalfair.causation.sentences import People
from causalfair.causation.uncertainty import Ends
from causalfair.errors import DataError
from causalfair.prejudice.results.omissions import Omissions, WithOmissions
from causalfair.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

QUANTITIES = ("pn", "ps", "pns")


class ContradictionError(DataError):
    """The data rule out an assumption that the call made."""


def shown(estimate: Estimate, withheld: bool) -> dict[str, Any]:
    """The estimate as plain values, which lack its figures if those would describe too few people."""
    blank = {"value": None, "low": None, "high": None, "note": sentences.WITHHELD}
    return estimate.to_dict() | (blank if withheld else {})


@dataclass(frozen=True)
class Bounds:
    """The range that unlimited data would leave. Each end has its own interval, for sampling error."""

    lower: Estimate
    upper: Estimate

    @classmethod
    def of(cls, ends: Ends, quantity: int, if_undefined: str = "") -> "Bounds":
        def estimate(end: int) -> Estimate:
            value, draws = ends.value[quantity, end], ends.draws[:, quantity, end]
            if np.isnan(value):
                return Estimate(value, np.full(len(draws), np.nan), ends.method, if_undefined)
            # Rounding keeps an end that is exactly 0 or 1 so.
            return Estimate(value.clip(0, 1).round(13) + 0.0, draws.clip(0, 1).round(13) + 0.0, ends.method)

        return cls(estimate(0), estimate(1))

    @property
    def width(self) -> float:
        """The width that comes from not being identified."""
        return self.upper.value - self.lower.value

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The range with sampling error added at both ends."""
        return self.lower.interval(level)[0], self.upper.interval(level)[1]

    def to_dict(self) -> dict[str, Any]:
        return self._shown(withheld=False)

    def _shown(self, withheld: bool) -> dict[str, Any]:
        return {"lower": shown(self.lower, withheld), "upper": shown(self.upper, withheld)}

    def __str__(self) -> str:
        if math.isnan(self.lower.value):
            return str(self.lower)
        return f"at least {self.lower}, at most {self.upper}"


@dataclass(frozen=True)
class Finding:
    """Bounds as a method gives them, before they are put in words."""

    ends: Ends
    assumptions: tuple[str, ...]
    sharp: bool
    notes: tuple[str, ...] = ()
    contradiction: str = ""

    def noting(self, *notes: str) -> "Finding":
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))

    def assuming(self, *added: str) -> "Finding":
        assumptions = dict.fromkeys([*self.assumptions, *added])
        if len(assumptions) > 1:
            assumptions.pop(sentences.NO_ASSUMPTION, None)
        return replace(self, assumptions=tuple(assumptions))

    def sharp_if(self, condition: bool) -> "Finding":
        return replace(self, sharp=self.sharp and condition)


@dataclass(frozen=True)
class Causation(WithOmissions):
    """How often membership of a group decided the outcome.

    ``ps`` is the share of protected people with the unfavourable outcome who would have had the favourable
    one if unprotected. ``pn`` is the share of unprotected people with the favourable outcome who would have
    lost it if protected. ``pns`` is the share of everyone whose outcome turns on their group in that way.

    ``sharp`` bounds cannot be narrowed under the ``assumptions``; others are only valid. ``contradiction``
    names a claim of the graph that the data reject, and on which the bounds therefore do not rest.
    These are total effects. They include the paths through the explainable features in ``includes``, and
    ``held_fixed`` has the figures without those paths, where the graph licenses them.
    """

    pn: Bounds
    ps: Bounds
    pns: Bounds
    assumptions: tuple[str, ...]
    sharp: bool
    people: People = field(repr=False)
    notes: tuple[str, ...] = ()
    contradiction: str = ""
    includes: tuple[str, ...] = ()
    held_fixed: "Causation | None" = None

    @classmethod
    def of(cls, finding: Finding, people: People) -> "Causation":
        pn, ps, pns = (Bounds.of(finding.ends, place, people.why_undefined(place)) for place in range(3))
        return cls(
            pn, ps, pns, finding.assumptions, finding.sharp, people, finding.notes, finding.contradiction
        )

    @property
    def omissions(self) -> Omissions:
        return self.people.omissions

    @property
    def bounds(self) -> dict[str, Bounds]:
        return dict(zip(QUANTITIES, (self.pn, self.ps, self.pns), strict=True))

    @property
    def sentence(self) -> str:
        """The finding as a count of people."""
        return sentences.headline(self)

    def to_frame(self) -> pd.DataFrame:
        """One row for each end of each quantity."""
        rows = [
            {"quantity": name, "end": end, **estimate, "sharp": self.sharp}
            for name, bounds in self.bounds.items()
            for end, estimate in bounds.to_dict().items()
        ]
        return pd.DataFrame(rows).set_index(["quantity", "end"])

    def to_dict(self) -> dict[str, Any]:
        return {
            **{name: bounds._shown(self.people.withheld) for name, bounds in self.bounds.items()},
            **self.omissions.to_dict(),
            "sentence": self.sentence,
            "assumptions": list(self.assumptions),
            "sharp": self.sharp,
            "contradiction": self.contradiction,
            "notes": list(self.notes),
            "includes": list(self.includes),
            "held_fixed": self.held_fixed and self.held_fixed.to_dict(),
        }

    def plot(self) -> "Figure":
        from causalfair.causation.plots import plot_bounds

        return plot_bounds(self)

    def __str__(self) -> str:
        return sentences.page(self)
