"""What a hidden confounder could change, in words and as a curve."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causalfair.arguments import check_number
from causalfair.causation import plots
from causalfair.causation.results import NO_CLAIM, CausalResult, Causation, assumed, total_effect_note
from causalfair.causation.sentences import between
from causalfair.causation.uncertainty import Finding
from causalfair.display.document import Section
from causalfair.stats.estimate import Estimate

_CURVE_POINTS = 16


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(CausalResult):
    """The bounds as a hidden confounder's strength grows from 1 (exogeneity) to infinity (no assumption).

    Attributes
    ----------
    breaking_point : Estimate
        The strength at which the lower bound on PS reaches 0. It is 1 when the adjusted gap does not run
        against the protected group.
    covariates : tuple of str
        The observed common causes that were adjusted for.
    includes : tuple of str
        The explainable features whose paths these total effects include.
    """

    breaking_point: Estimate
    covariates: tuple[str, ...]
    includes: tuple[str, ...]
    _bounds_at: Callable[[float], Finding]

    def at(self, strength: float) -> Causation:
        """Give the bounds under a confounder of at most this strength.

        Parameters
        ----------
        strength : float
            The most by which it multiplies the odds of being protected, from 1 up to ``math.inf``.

        Returns
        -------
        Causation
            Bounds whose draws are joint with those of the breaking point and of every other strength.

        Examples
        --------
        >>> import causalfair as cf
        >>> roles = dict(outcome="Admit", favorable="Admitted", sensitive="Gender", protected="Female")
        >>> cf.sensitivity(cf.berkeley(), cf.FairnessGraph(**roles), counts="Freq").at(2).ps.lower.value
        0.0
        """
        check_number("strength", strength, 1)
        finding = self._bounds_at(strength).assuming(*self.assumptions).noting(*self.notes)
        return Causation.of(finding, self.people, self.includes)

    @cached_property
    def curve(self) -> dict[float, Causation]:
        """The bounds at strengths from 1 to well past the breaking point, and at infinity."""
        breaking = self.breaking_point.value
        grid = np.geomspace(1, np.clip(3 * breaking, 5, 1000), _CURVE_POINTS).tolist()
        return {strength: self.at(strength) for strength in sorted({*grid, breaking, math.inf})}

    @property
    def sentence(self) -> str:
        """The breaking point in words."""
        value, low = self.breaking_point.value, self.breaking_point.interval()[0]
        among = between(self.covariates)
        if self.withheld or math.isnan(low):
            return self.people.head_counts if self.withheld else NO_CLAIM
        if value == 1:
            gap = f"the gap{among} is not shown to run against the protected group"
            return f"There is no finding to erase: {gap}."
        factor = f"a factor of {value:.2f}" if value < math.inf else "an unlimited factor"
        chance = f"Allowing for sampling error, {low:.2f} might do."
        if low == 1:
            chance = "Sampling error alone could erase it, with no hidden cause at all."
        return (
            f"To erase the finding that {self.people.group(0)} cost people {self.people.result(1)}, a hidden "
            f"cause would have to change the odds of being in that group by {factor}{among}. {chance}"
        )

    def describe(self) -> Section:
        def draw(title: str) -> Any:
            spans = {strength: causation.ps._span for strength, causation in self.curve.items()}
            return plots.curve(title, spans, self.breaking_point.value)

        lines = [self.sentence, *total_effect_note(self.includes)]
        lines += assumed(self.assumptions) * bool(self.assumptions)
        title = "Refused protected people who would have been favoured (PS)"
        return self._document(title, lines, "curve", draw)

    def to_dict(self) -> dict[str, Any]:
        return {
            **self._shown(breaking_point=self.breaking_point),
            **self._grounds(),
            "sentence": self.sentence,
            "covariates": list(self.covariates),
            "includes": list(self.includes),
            "curve": [
                {"strength": strength}
                | {name: [ends.lower.value, ends.upper.value] for name, ends in causation.bounds.items()}
                for strength, causation in self.curve.items()
                if not self.withheld
            ],
        }

    def to_frame(self) -> pd.DataFrame:
        """One row for each strength, quantity and end."""
        frames = {strength: causation.to_frame() for strength, causation in self.curve.items()}
        return pd.concat(frames, names=["strength"])[["value", "low", "high"]]
