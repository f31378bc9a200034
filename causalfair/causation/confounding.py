"""How strong a hidden confounder would have to be to erase a finding.

Its strength is the most by which it multiplies the odds of being in one group, between people alike in the
covariates. The odds of each potential outcome then differ between the groups by no more than that factor. By
Jensen's inequality the same holds of the adjusted rates, so the bounds need no rate inside a stratum.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.causation import sentences
from causalfair.causation.partial import (
    benefit_populations,
    despite_unrecorded,
    joined,
    readings,
    unrecorded_shares,
)
from causalfair.causation.rates import SwappedRates
from causalfair.causation.result import Causation, Finding, shown
from causalfair.causation.sentences import People
from causalfair.causation.structure import Structure, explainable_mediators
from causalfair.causation.uncertainty import spanning
from causalfair.data.dataset import Dataset, encode
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import CausalFairError, DataError, GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.results.omissions import Omissions, WithOmissions
from causalfair.stats.estimate import DRAWS, Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS = 16


@dataclass(frozen=True, eq=False)
class Sensitivity(WithOmissions):
    """The bounds as a hidden confounder's strength grows from 1 (exogeneity) to infinity (no assumption).

    ``breaking_point`` is the strength at which the lower bound on PS reaches 0. It is 1 when the adjusted gap
    does not run against the protected group.
    """

    breaking_point: Estimate
    covariates: tuple[str, ...]
    includes: tuple[str, ...]
    people: People = field(repr=False)
    _granted: tuple[str, ...] = field(repr=False)
    _dataset: Dataset = field(repr=False)
    _rates: list[SwappedRates] = field(repr=False)

    @property
    def omissions(self) -> Omissions:
        return self.people.omissions

    def at(self, strength: float) -> Causation:
        """The bounds under a confounder of at most this strength."""
        if not (isinstance(strength, Real) and strength >= 1):
            raise CausalFairError(f"A strength is a factor on the odds, from 1 up; got {strength!r}.")
        limit = (
            f"No hidden cause multiplies the odds of {self.people.group(0)} by more than {strength:.3g}"
            f"{self._among}."
        )
        assumptions = (limit if strength < math.inf else sentences.NO_ASSUMPTION, *self._granted)
        sharp = not self.covariates and strength == 1
        dataset, populations = self._dataset, benefit_populations()
        findings = [Finding(rates.ends(strength), assumptions, sharp) for rates in self._rates]
        finding = joined(findings, dataset, self.covariates, populations)
        finding = despite_unrecorded(
            finding, dataset, unrecorded_shares(dataset), 0, populations, pooled=False
        )
        return replace(Causation.of(finding, self.people), includes=self.includes)

    @cached_property
    def curve(self) -> dict[float, Causation]:
        """The bounds at strengths from 1 to well past the breaking point, and at infinity."""
        breaking = self.breaking_point.value
        grid = np.geomspace(1, np.clip(3 * breaking, 5, 1000), _POINTS).tolist()
        return {strength: self.at(strength) for strength in sorted({*grid, breaking, math.inf})}

    @property
    def _among(self) -> str:
        return f" between people alike in {sentences.series(self.covariates)}" if self.covariates else ""

    @property
    def sentence(self) -> str:
        value, low = self.breaking_point.value, self.breaking_point.interval()[0]
        if self.people.withheld:
            return self.people.head_counts
        if value == 1:
            return (
                f"There is no finding to erase: the gap{self._among} is not shown to run against the "
                "protected group."
            )
        factor = f"a factor of {value:.2f}" if value < math.inf else "an unlimited factor"
        chance = f"Allowing for sampling error, {low:.2f} might do."
        if low == 1:
            chance = "Sampling error alone could erase it, with no hidden cause at all."
        return (
            f"To erase the finding that {self.people.group(0)} cost people {self.people.result(1)}, a hidden "
            f"cause would have to change the odds of being in that group by {factor}{self._among}. {chance}"
        )

    def to_frame(self) -> pd.DataFrame:
        """One row for each strength, quantity and end."""
        frames = {strength: causation.to_frame() for strength, causation in self.curve.items()}
        return pd.concat(frames, names=["strength"])[["value", "low", "high"]]

    def to_dict(self) -> dict[str, Any]:
        return {
            "breaking_point": shown(self.breaking_point, self.people.withheld),
            **self.omissions.to_dict(),
            "sentence": self.sentence,
            "covariates": list(self.covariates),
            "includes": list(self.includes),
            "curve": [
                {"strength": strength}
                | {name: [ends.lower.value, ends.upper.value] for name, ends in causation.bounds.items()}
                for strength, causation in self.curve.items()
                if not self.people.withheld
            ],
        }

    def plot(self) -> "Figure":
        from causalfair.causation.plots import plot_sensitivity

        return plot_sensitivity(self)

    def __str__(self) -> str:
        total = [sentences.total_effect(self.includes)] if self.includes else []
        granted = sentences.assumed(self._granted) if self._granted else []
        return "\n".join([self.sentence, *total, *granted, *self.omissions.lines()])


def sensitivity(
    data: Any,
    graph: FairnessGraph,
    *,
    counts: str | None = None,
    seed: int = 0,
    draws: int = DRAWS,
    min_cell: int = MIN_CELL,
) -> Sensitivity:
    """Bound PN, PS and PNS under a hidden confounder of any strength, beyond the graph's observed ones."""
    options = Options(draws=draws, seed=seed, min_cell=min_cell)
    return sensitivity_of(encode(data, graph, counts, seed=seed), options)


def sensitivity_of(dataset: Dataset, options: Options) -> Sensitivity:
    graph = dataset.graph
    structure = Structure.of(graph)
    people = People.of(dataset, options.min_cell, structure.covariates)
    if not structure.has_effect:
        raise GraphError(
            f"{sentences.no_path(graph.sensitive, graph.outcome)} Add one to ask what could erase an effect."
        )
    covariates = structure.covariates
    missing = unrecorded_shares(dataset)
    samples = readings(dataset, covariates)
    rates = [replace(SwappedRates.of(rows, covariates, options), missing=missing) for rows in samples]
    if not rates:
        raise DataError(sentences.nobody_known(covariates))
    points = [each.breaking_point() for each in rates]
    breaking = replace(min(points, key=float), draws=spanning([point.draws for point in points]))
    granted = sentences.taken_for_granted(dataset, covariates)
    return Sensitivity(breaking, covariates, explainable_mediators(graph), people, granted, dataset, rates)
