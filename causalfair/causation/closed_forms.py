"""Bounds by formula: with no assumption, by adjustment for covariates, and through mediators."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from causalfair.causation import sentences
from causalfair.causation.estimands import CAUSATION, Flags
from causalfair.causation.missing import between_extremes, despite_blanks, extremes, has_unknown
from causalfair.causation.nuisance import Nuisance
from causalfair.causation.sparse_strata import cross_fitted_bounds
from causalfair.causation.structure import Structure
from causalfair.causation.uncertainty import Cells, Finding, Formula, canonical_order
from causalfair.data.columns import Codes, Floats
from causalfair.data.dataset import Dataset
from causalfair.data.table import strata_of
from causalfair.prejudice.evidence import Options
from causalfair.stats import bounds
from causalfair.stats.arrays import divide

FEW_STRATA = 8  # So few are compared one by one, however small.
MOST_STRATA = 64
LEAST_MEAN_SIZE = 25  # Of the smaller group in a stratum.
_MOST_PAIRED_VALUES = 16  # Pairs of a sole mediator's values are weighed in every draw.
_MOST_TRIED = 12  # Single mediators, when they cannot be used together.


def assumption_free(dataset: Dataset, options: Options) -> Finding:
    tables, formulas = map(Cells.by_stratum, extremes(dataset)), [bounds.assumption_free_bounds]
    return between_extremes([Finding(cells.ends(formulas, options), sharp=True) for cells in tables], dataset)


def is_well_filled(sizes: Floats) -> bool:
    """Whether groups of these sizes ``(stratum, group)`` can be compared one stratum at a time."""
    if len(sizes) <= FEW_STRATA:
        return True
    return len(sizes) <= MOST_STRATA and bool(sizes.min(axis=-1).mean() >= LEAST_MEAN_SIZE)


def filled_table(dataset: Dataset, covariates: Sequence[str]) -> Cells | None:
    """The table of these covariates, if each stratum holds enough of every group."""
    if not dataset.is_discrete(covariates) or has_unknown(dataset, covariates):
        return None
    sizes = dataset.table(covariates).counts.sum(axis=-1)
    return Cells.by_stratum(dataset, covariates).sorted() if sizes.all() and is_well_filled(sizes) else None


def adjusted(
    dataset: Dataset, covariates: Sequence[str], options: Options, *, monotone: bool = False
) -> Finding:
    """The bounds when S is exogenous among people alike in the covariates."""

    def bound(rows: Dataset) -> Finding:
        if (cells := filled_table(rows, covariates)) is None:
            finding = cross_fitted_bounds(Nuisance(rows, covariates, options), monotone)
        else:
            # The bounds from the standardised rates are looser than those of the strata, but less noisy.
            formulas: list[Formula] = [bounds.exogenous_bounds] * (len(cells.counts) > 1 and not monotone)
            formulas.append(partial(bounds.standardised_bounds, monotone=monotone))
            finding = Finding(cells.ends(formulas, options), sharp=True)
        return finding.assuming(sentences.exogeneity(rows.sensitive.name, rows.outcome.name, covariates))

    found = list(filter(None, (despite_blanks(bound, y, covariates, CAUSATION) for y in extremes(dataset))))
    if len(found) < len(extremes(dataset)):
        return assumption_free(dataset, options).sharp_if(False)
    return between_extremes(found, dataset)


@dataclass(frozen=True, eq=False)
class Mediation:
    """``cells`` is ``(stratum, group, value, outcome)``, and ``value`` each row's value of the mediators."""

    structure: Structure
    cells: Cells
    value: Codes

    @property
    def assumptions(self) -> tuple[str, ...]:
        structure = self.structure
        sensitive, outcome, covariates = structure.sensitive, structure.outcome, structure.covariates
        exogeneity = (sentences.exogeneity(sensitive, outcome, covariates),) * structure.is_adjustable
        return (*exogeneity, sentences.unconfounded(structure.mediators, sensitive, outcome, covariates))

    def finding(self, options: Options, *, monotone: bool) -> Finding:
        """The bounds when the mediators share no hidden cause with S or with Y."""
        structure, counts, assumptions = self.structure, self.cells.counts, self.assumptions
        if structure.has_direct_edge:
            formulas = [_with_direct_effect, lambda table: bounds.standardised_bounds(table.sum(axis=-2))]
        else:
            pair, confounded = (structure.sensitive, structure.outcome), not structure.is_adjustable
            assumptions += (sentences.only_through(*pair, structure.mediators),)
            formulas = [_sole_mediator_formula(counts, confounded=confounded, monotone=monotone)]
        sharp = len(structure.mediators) == 1 and (structure.has_direct_edge or counts.shape[-2] == 2)
        return Finding(self.cells.ends(formulas, options, sample_axes=2), assumptions, sharp)

    def finding_within(self, rows: Flags, options: Options) -> Finding:
        """The same for the people in these rows, who were picked by their values of the mediators."""
        inside = np.isin(np.arange(self.cells.counts.shape[-2]), self.value[rows])

        def formula(counts: Floats) -> Floats:
            benefit = bounds.mediated_benefit_within(*_laws(counts), inside)
            return _from_shares(benefit, counts[..., inside, :].sum(axis=-2))

        return Finding(self.cells.ends([formula], options, sample_axes=2), self.assumptions)


def usable_mediators(dataset: Dataset, structure: Structure) -> Mediation | None:
    """The mediators together, or else one.

    A mediator cut into bins is of no use: its bin does not settle what it passes on. Nor does a blank.
    Where outcomes are missing, only a programme can use mediators.
    """
    if len(extremes(dataset)) > 1:
        return None

    def is_known(names: Sequence[str]) -> bool:
        return dataset.is_discrete(names) and not has_unknown(dataset, names)

    exact = [name for name in structure.mediators if is_known([name]) and name not in dataset.graph.bins]
    for names in dict.fromkeys([tuple(exact), *((name,) for name in exact[:_MOST_TRIED])]):
        part = structure.hiding(set(structure.mediators) - set(names))
        usable = names and part.mediators_are_unconfounded and is_known(part.covariates)
        usable = usable and (part.is_adjustable or not part.has_direct_edge)
        if usable and (found := _tabulated(dataset, part)):
            return found
    return None


def _tabulated(dataset: Dataset, structure: Structure) -> Mediation | None:
    (stratum, strata), (value, values) = (
        strata_of(dataset.categorical(names), len(dataset.weights))
        for names in (structure.covariates, structure.mediators)
    )
    if len(strata) * len(values) > MOST_STRATA:
        return None
    group, outcome = dataset.binary(sentences.PURPOSE)
    cells = Cells.of(dataset, (stratum, group.codes, value, outcome.codes), (len(strata), 2, len(values), 2))
    sizes = cells.counts.sum(axis=-1)
    # A front door needs each group's risk at every value.
    complete = (sizes.sum(axis=-1) if structure.is_adjustable else sizes).all()
    if not (complete and is_well_filled(sizes.swapaxes(1, 2).reshape(-1, 2))):
        return None
    return Mediation(structure, cells.sorted(2).sorted(), np.argsort(canonical_order(cells.counts, 2))[value])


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
