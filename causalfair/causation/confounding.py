"""How strong a hidden confounder would have to be to erase a finding.

Its strength is the most by which it multiplies the odds of being in one group, between people alike in the
covariates. The odds of each potential outcome then differ between the groups by no more than that factor. By
Jensen's inequality the same holds of the adjusted rates, so the bounds need no rate inside a stratum.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from causalfair.causation import sentences
from causalfair.causation.estimands import CAUSATION
from causalfair.causation.missing import despite_unrecorded, joined, readings, unrecorded_shares
from causalfair.causation.nuisance import GroupMeans
from causalfair.causation.results import People, Sensitivity
from causalfair.causation.selection import as_selected, read
from causalfair.causation.structure import Structure, explainable_mediators
from causalfair.causation.uncertainty import Ends, Finding, spanning
from causalfair.data.columns import Floats
from causalfair.data.dataset import Dataset
from causalfair.data.selection import selection_notes
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import DataError, GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import Options
from causalfair.stats import bounds
from causalfair.stats.arrays import ratio
from causalfair.stats.estimate import DRAWS, Estimate


def sensitivity(
    data: Any,
    graph: FairnessGraph,
    *,
    counts: str | None = None,
    learner: Any = None,
    seed: int = 0,
    draws: int = DRAWS,
    min_cell: int = MIN_CELL,
) -> Sensitivity:
    """Bound PN, PS and PNS under a hidden confounder of any strength, beyond the graph's observed ones.

    Parameters
    ----------
    data : path, data frame or Sample
        The observed decisions.
    graph : FairnessGraph
        It must name the protected and favourable values, and allow S an effect on Y.
    counts, learner, seed, draws, min_cell
        As for `probabilities_of_causation`.

    Returns
    -------
    Sensitivity
        The bounds at each strength, and the strength that erases the finding.

    References
    ----------
    Rosenbaum, P. (2002). Observational Studies, second edition, chapter 4.

    Examples
    --------
    >>> import causalfair as cf
    >>> roles = dict(outcome="Admit", favorable="Admitted", sensitive="Gender", protected="Female")
    >>> curve = cf.sensitivity(cf.berkeley(), cf.FairnessGraph("Gender -> Admit", **roles), counts="Freq")
    >>> round(curve.breaking_point.value, 2), round(curve.at(1.5).ps.lower.value, 3)
    (1.84, 0.065)
    """
    options = Options(draws=draws, seed=seed, min_cell=min_cell, learner=learner)
    return sensitivity_of(read(data, graph, counts, seed), options)


def sensitivity_of(dataset: Dataset, options: Options) -> Sensitivity:
    dataset.binary(sentences.PURPOSE)
    dataset = as_selected(dataset)
    graph, structure = dataset.graph, Structure.of(dataset.graph)
    if not structure.has_effect:
        raise GraphError(
            f"{sentences.no_path(graph.sensitive, graph.outcome)} Add one to ask what could erase an effect."
        )
    covariates, missing = structure.covariates, unrecorded_shares(dataset)
    rates = [_Rates.of(rows, covariates, missing, options) for rows in readings(dataset, covariates)]
    if not rates:
        raise DataError(sentences.nobody_known(covariates))
    points = [each.breaking_point() for each in rates]
    people = People.of(dataset, covariates, options.min_cell)
    return Sensitivity(
        replace(min(points, key=float), draws=spanning([point.draws for point in points])),
        covariates,
        explainable_mediators(graph),
        partial(_bounds_at, people, covariates, rates),
        people=people,
        assumptions=sentences.taken_for_granted(dataset, covariates),
        notes=sentences.own_learner(options.learner if any(each.fitted for each in rates) else None)
        + selection_notes(dataset),
    )


@dataclass(frozen=True, eq=False)
class _Rates:
    """The pooled table and the range of its counterfactual rates: the sample's first, then each draw's.

    ``missing`` is each group's share without an outcome. The range lets those outcomes be anything.
    ``manner`` lends its method, note and kind to what is estimated.
    """

    table: Floats
    least: Floats
    most: Floats
    missing: Floats
    manner: Estimate
    fitted: bool

    @classmethod
    def of(cls, dataset: Dataset, covariates: Sequence[str], missing: Floats, options: Options) -> "_Rates":
        groups = GroupMeans(dataset, options)
        own, others = [groups.drawn(g) for g in (0, 1)], [groups.drawn(1 - g, covariates) for g in (0, 1)]
        rates, adjusted = (
            np.transpose([np.r_[m.value, draws] for m, draws in each]) for each in (own, others)
        )
        unprotected = groups.joint.sampling.mean(groups.group, np.ones_like(groups.group))
        share = (unprotected.value + np.r_[0, groups.joint.errors(unprotected)]).clip(1e-9, 1 - 1e-9)
        table = np.stack([1 - share, share], axis=-1)[..., None] * np.stack([1 - rates, rates], axis=-1).clip(
            0, 1
        )
        least, most = (
            (adjusted + end).clip(0, 1)[:, None] for end in np.transpose([m.slack for m, _ in others])
        )
        manner = groups.gap
        if covariates:
            manner = replace(manner, method="adjusted rates; normal interval", kind="sampling distribution")
        unknown, fitted = missing[::-1], any(mean.by_regression or mean.unmatched for mean, _ in others)
        return cls(
            table[:, None], least * (1 - unknown), most * (1 - unknown) + unknown, missing, manner, fitted
        )

    def ends(self, strength: float) -> Ends:
        """The bounds for the people with an outcome."""
        least = (bounds.confounded_rate_range(self.least, strength)[0] - self.missing) / (1 - self.missing)
        most = bounds.confounded_rate_range(self.most, strength)[1] / (1 - self.missing)
        found = bounds.counterfactual_rate_bounds(self.table, least.clip(0, 1), most.clip(0, 1))
        return Ends(found[0], found[1:], self.manner.method, self.manner.kind)

    def breaking_point(self) -> Estimate:
        rate, (refused, favoured) = self.least[:, 0, 0], self.table[:, 0, 0].T
        favoured = favoured + (refused + favoured) * self.missing[0] / (1 - self.missing[0])
        odds_ratio = np.fmax(ratio(rate * refused, (1 - rate) * favoured), 1)
        return replace(
            self.manner, value=odds_ratio[0], draws=np.where(np.isnan(refused), np.nan, odds_ratio)[1:]
        )


def _bounds_at(
    people: People, covariates: Sequence[str], rates: Sequence[_Rates], strength: float
) -> Finding:
    limit = (sentences.limited_confounding(people.group(0), strength, covariates),) * math.isfinite(strength)
    sharp = not covariates and strength == 1
    findings = [Finding(each.ends(strength), limit, sharp) for each in rates]
    finding = joined(findings, people.dataset, covariates, CAUSATION)
    return despite_unrecorded(finding, people.dataset, CAUSATION)
