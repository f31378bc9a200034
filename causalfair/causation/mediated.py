"""Bounds that use a mediator whose causes are apart from those of S and Y."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from causalfair.causation import sentences
from causalfair.causation.adjusted import MOST_STRATA, is_well_filled, standardised_formula
from causalfair.causation.partial import has_unknown
from causalfair.causation.response_types import Flags
from causalfair.causation.result import Finding
from causalfair.causation.structure import Structure
from causalfair.causation.uncertainty import Formula, canonical_order, table_ends
from causalfair.data.columns import Codes, Floats
from causalfair.data.dataset import Dataset
from causalfair.data.table import strata_of
from causalfair.prejudice.evidence import Options
from causalfair.stats import bounds
from causalfair.stats.arrays import divide

_MOST_PAIRED_VALUES = 16  # Pairs of a sole mediator's values are weighed in every draw.
_MOST_TRIED = 12


@dataclass(frozen=True, eq=False)
class Mediation:
    """``counts`` is ``(stratum, group, value, outcome)``, and ``value`` each row's value of the mediators."""

    structure: Structure
    counts: Floats
    value: Codes

    @property
    def assumptions(self) -> tuple[str, ...]:
        structure = self.structure
        sensitive, outcome, covariates = structure.sensitive, structure.outcome, structure.covariates
        exogeneity = (sentences.exogeneity(sensitive, outcome, covariates),) * structure.is_adjustable
        return (*exogeneity, sentences.unconfounded(structure.mediators, sensitive, outcome, covariates))


def usable_mediators(dataset: Dataset, structure: Structure) -> Mediation | None:
    """The mediators together, or else one.

    A mediator cut into bins is of no use: its bin does not settle what it passes on. Nor does a blank.
    """
    everything = structure.mediators
    exact = [name for name in everything if dataset.is_discrete([name]) and name not in dataset.graph.bins]
    exact = [name for name in exact if not has_unknown(dataset, [name])]
    for names in dict.fromkeys([tuple(exact), *((name,) for name in exact[:_MOST_TRIED])]):
        part = structure.hiding(set(everything) - set(names))
        if not (names and part.mediators_are_unconfounded and dataset.is_discrete(part.covariates)):
            continue
        if has_unknown(dataset, part.covariates):
            continue
        front_door = not part.is_adjustable
        found = None if front_door and part.has_direct_edge else _tabulated(dataset, part)
        if found and (found.counts.sum(axis=-1).all() or not front_door):
            return found
    return None


def _tabulated(dataset: Dataset, structure: Structure) -> Mediation | None:
    rows = len(dataset.weights)
    stratum, strata = strata_of(dataset.categorical(structure.covariates), rows)
    if len(strata) > MOST_STRATA:
        return None
    value, values = strata_of(dataset.categorical(structure.mediators), rows)
    if len(strata) * len(values) > MOST_STRATA:
        return None
    group, outcome = dataset.binary(sentences.PURPOSE)
    counts = np.zeros((len(strata), 2, len(values), 2))
    np.add.at(counts, (stratum, group.codes, value, outcome.codes), dataset.weights)
    by_cell = counts.sum(axis=-1).swapaxes(1, 2).reshape(-1, 2)
    if not (counts.sum(axis=(-2, -1)).all() and is_well_filled(by_cell)):
        return None
    order = canonical_order(counts, 2)
    counts = counts[:, :, order]
    return Mediation(structure, counts[canonical_order(counts)], np.argsort(order)[value])


def mediated(mediation: Mediation, options: Options, *, monotone: bool = False) -> Finding:
    structure, counts, assumptions = mediation.structure, mediation.counts, mediation.assumptions
    if structure.has_direct_edge:
        formulas = [_with_direct_effect, lambda table: standardised_formula()(table.sum(axis=-2))]
    else:
        assumptions += (sentences.only_through(structure.sensitive, structure.outcome, structure.mediators),)
        formulas = [_sole_mediator_formula(counts, confounded=not structure.is_adjustable, monotone=monotone)]
    ends = table_ends(counts, formulas, options, sample_axes=2)
    sharp = len(structure.mediators) == 1 and (structure.has_direct_edge or counts.shape[-2] == 2)
    return Finding(ends, assumptions, sharp)


def mediated_within(mediation: Mediation, rows: Flags, options: Options) -> Finding:
    """The bounds for the people in these rows, who were picked by their values of the mediators."""
    inside = np.isin(np.arange(mediation.counts.shape[-2]), mediation.value[rows])

    def formula(counts: Floats) -> Floats:
        benefit = bounds.mediated_benefit_within(*_laws(counts), inside)
        return _from_shares(benefit, counts[..., inside, :].sum(axis=-2))

    ends = table_ends(mediation.counts, [formula], options, sample_axes=2)
    return Finding(ends, mediation.assumptions, sharp=False)


def _laws(counts: Floats) -> tuple[Floats, Floats]:
    """The favourable rate at each of the mediator's values, and its law, ``(..., stratum, group, value)``."""
    sizes = counts[..., 0] + counts[..., 1]
    return divide(counts[..., 1], sizes), divide(sizes, sizes.sum(axis=-1, keepdims=True))


def _from_shares(benefit: Floats, table: Floats) -> Floats:
    """``benefit`` holds the shares who benefit, ``(..., stratum, group, end)``."""
    return np.asarray(bounds.as_probabilities((benefit * table.sum(axis=-1)[..., None]).sum(axis=-3), table))


def _with_direct_effect(counts: Floats) -> Floats:
    return _from_shares(bounds.mediated_benefit(*_laws(counts))[..., None, :], counts.sum(axis=-2))


def _sole_mediator_formula(counts: Floats, *, confounded: bool, monotone: bool) -> Formula:
    """With a hidden cause of S and Y this is the front door: each group then has risks of its own."""

    def laws(table: Floats) -> tuple[Floats, Floats]:
        risk, chances = _laws(table)
        return risk if confounded else _laws(table.sum(axis=-3, keepdims=True))[0], chances[..., None, :, :]

    uppers = []
    if counts.shape[-2] <= _MOST_PAIRED_VALUES:
        uppers.append(partial(bounds.sole_mediator_upper, prices=None))
        if counts.shape[-2] > 2:
            uppers.append(partial(bounds.sole_mediator_upper, prices=_best_prices(*laws(counts))))

    def formula(table: Floats) -> Floats:
        risk, chances = laws(table)
        risks, chances = np.broadcast_arrays(risk[..., None, :], chances)
        if monotone:
            net = np.diff((risks * chances).sum(axis=-1), axis=-1).clip(0, None)
            benefit = np.concatenate([net, net], axis=-1)
        else:
            benefit = bounds.mediated_benefit(risks, chances)
            for upper in uppers:
                benefit[..., 1] = np.minimum(benefit[..., 1], upper(risk, chances))
        sizes = table.sum(axis=-1)
        fitted = np.stack([(sizes * (1 - risk)).sum(axis=-1), (sizes * risk).sum(axis=-1)], axis=-1)
        return _from_shares(benefit, fitted)

    return formula


def _best_prices(risk: Floats, chances: Floats) -> Floats:
    """The dual solution of each stratum's transport programme."""
    from scipy.optimize import linprog

    values = risk.shape[-1]
    margins = np.vstack([np.repeat(np.eye(values), values, axis=1), np.tile(np.eye(values), values)])
    prices = np.empty_like(risk)
    for stratum, group in np.ndindex(risk.shape[:2]):
        gains = bounds.switching_gains(risk[stratum, group]).ravel()
        solution = linprog(-gains, A_eq=margins, b_eq=chances[stratum, 0, ::-1].ravel(), method="highs")
        prices[stratum, group] = -solution.eqlin.marginals[:values]
    return prices
