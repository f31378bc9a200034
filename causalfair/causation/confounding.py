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
from causalfair.causation.missing import between_extremes, complete_samples, extremes, joined
from causalfair.causation.nuisance import GroupMeans
from causalfair.causation.results import People
from causalfair.causation.selection import as_selected, read
from causalfair.causation.sensitivity_result import Sensitivity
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
    covariates = structure.covariates
    samples = [complete_samples(rows, covariates) for rows in extremes(dataset)]
    rates = [[_Rates.of(rows, covariates, options) for rows in each] for each in samples]
    if not all(rates):
        raise DataError(sentences.nobody_known(covariates))
    points, fitted = [each.breaking_point() for each in rates[0]], any(each.fitted for each in rates[0])
    people = People.of(dataset, covariates, options.min_cell)
    return Sensitivity(
        replace(min(points, key=float), draws=spanning([point.draws for point in points])),
        covariates,
        explainable_mediators(graph),
        partial(_bounds_at, people, covariates, rates),
        people=people,
        assumptions=sentences.taken_for_granted(dataset, covariates),
        notes=sentences.own_learner(options.learner if fitted else None) + selection_notes(dataset),
    )


@dataclass(frozen=True, eq=False)
class _Rates:
    """The pooled table and the range of its counterfactual rates: the sample's first, then each draw's.

    ``template`` lends its method, note and kind to what is estimated.
    """

    table: Floats
    least: Floats
    most: Floats
    template: Estimate
    fitted: bool

    @classmethod
    def of(cls, dataset: Dataset, covariates: Sequence[str], options: Options) -> "_Rates":
        if not (covariates or dataset.design):  # Four cells stand for any number of rows.
            dataset = replace(dataset, features={}, pooled={}).counted()
        groups = GroupMeans(dataset, options)
        own, others = [groups.drawn(g) for g in (0, 1)], [groups.drawn(1 - g, covariates) for g in (0, 1)]
        rates, adjusted = (
            np.transpose([np.r_[m.value, draws] for m, draws in each]) for each in (own, others)
        )
        unprotected = groups.joint.sampling.mean(groups.group, np.ones_like(groups.group))
        share = (unprotected.value + np.r_[0, groups.joint.errors(unprotected)]).clip(1e-9, 1 - 1e-9)
        rates = np.stack([1 - rates, rates], axis=-1).clip(0, 1)
        table = np.stack([1 - share, share], axis=-1)[..., None] * rates
        slack = np.transpose([mean.slack for mean, _ in others])
        least, most = ((adjusted + end).clip(0, 1)[:, None] for end in slack)
        template = groups.gap
        if covariates:
            method = "adjusted rates; normal interval"
            template = replace(template, method=method, kind="sampling distribution")
        fitted = any(mean.by_regression or mean.unmatched for mean, _ in others)
        return cls(table[:, None], least, most, template, fitted)

    def ends(self, strength: float) -> Ends:
        least = bounds.confounded_rate_range(self.least, strength)[0]
        most = bounds.confounded_rate_range(self.most, strength)[1]
        found = bounds.counterfactual_rate_bounds(self.table, least, most)
        return Ends(found[0], found[1:], self.template.method, self.template.kind)

    def breaking_point(self) -> Estimate:
        rate, (refused, favoured) = self.least[:, 0, 0], self.table[:, 0, 0].T
        odds_ratio = np.fmax(ratio(rate * refused, (1 - rate) * favoured), 1)
        draws = np.where(np.isnan(refused), np.nan, odds_ratio)[1:]
        return replace(self.template, value=odds_ratio[0], draws=draws)


def _bounds_at(
    people: People, covariates: Sequence[str], rates: list[list[_Rates]], strength: float
) -> Finding:
    limit = (sentences.limited_confounding(people.group(0), strength, covariates),) * math.isfinite(strength)
    sharp = not covariates and strength == 1
    findings = [
        joined([Finding(each.ends(strength), limit, sharp) for each in own], rows, covariates, CAUSATION)
        for own, rows in zip(rates, extremes(people.dataset), strict=True)
    ]
    return between_extremes(findings, people.dataset)
