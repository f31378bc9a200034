"""Bounds by formula: with no assumption, by adjustment for covariates, and through mediators."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from causalfair.causation import sentences
from causalfair.causation.estimands import CAUSATION, Flags
from causalfair.causation.missing import despite_blanks, has_unknown
from causalfair.causation.nuisance import Nuisance
from causalfair.causation.structure import Structure
from causalfair.causation.uncertainty import (
    INWARDS,
    Cells,
    Ends,
    Finding,
    Formula,
    canonical_order,
    stretched,
)
from causalfair.data.bins import quantile_cuts
from causalfair.data.columns import Categorical, Codes, Column, Floats, as_amount
from causalfair.data.dataset import Dataset
from causalfair.data.table import strata_of
from causalfair.learners.doubly_robust import augmented_mean
from causalfair.prejudice.evidence import LEAST_OVERLAP, Options
from causalfair.stats import bounds
from causalfair.stats.arrays import divide
from causalfair.stats.draws import JointDraws, student_draws
from causalfair.stats.variance import Linearized

FEW_STRATA = 8  # So few are compared one by one, however small.
MOST_STRATA = 64
LEAST_MEAN_SIZE = 25  # Of the smaller group in a stratum.
_SPLITS = 4
_BEST_OF_TWO = 2.241 / 1.96  # Bonferroni's allowance, at 95%, for keeping the tighter of two noisy rules.
_MOST_PAIRED_VALUES = 16  # Pairs of a sole mediator's values are weighed in every draw.
_MOST_TRIED = 12  # Single mediators, when they cannot be used together.


def assumption_free(dataset: Dataset, options: Options) -> Finding:
    return Finding(Cells.by_stratum(dataset).ends([bounds.assumption_free_bounds], options), sharp=True)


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
            finding = _cross_fitted_bounds(rows, covariates, options, monotone)
        else:
            # The bounds from the standardised rates are looser than those of the strata, but less noisy.
            formulas: list[Formula] = [bounds.exogenous_bounds] * (len(cells.counts) > 1 and not monotone)
            formulas.append(partial(bounds.standardised_bounds, monotone=monotone))
            finding = Finding(cells.ends(formulas, options), sharp=True)
        return finding.assuming(sentences.exogeneity(rows.sensitive.name, rows.outcome.name, covariates))

    finding = despite_blanks(bound, dataset, covariates, CAUSATION)
    return finding or assumption_free(dataset, options).sharp_if(False)


def _cross_fitted_bounds(dataset: Dataset, names: Sequence[str], options: Options, monotone: bool) -> Finding:
    """The adjusted bounds on sparse strata or continuous covariates.

    Each end takes, for each person, the tighter of two terms. Any rule for choosing gives a valid bound, so
    one learnt on half of the people and scored on the others cannot be inflated by noise. The rule that looks
    best on the very people it is scored on errs the other way, and sets the inner side of the interval.
    """
    fits, rng = Nuisance.of(dataset, names, options), options.rng()
    weights, outcome, member, sampling = fits.weights, fits.outcome, fits.member, fits.sampling
    # Small whole numbers have an order, by which a regression compares those whom the strata do not.
    thin = np.average(fits.sizes.all(axis=0), weights=weights) < LEAST_OVERLAP
    by_strata = dataset.is_discrete(names) and not (thin and any(map(as_amount, fits.columns)))
    guides = [_coarsened(column, weights) for column in fits.columns]
    if by_strata:  # With exact odds a stratum's sum is unbiased whatever the expected rate.
        expected = np.full((2, 1), np.average(outcome, weights=weights))
        odds, comparable = divide(fits.sizes, fits.sizes[::-1]), np.stack([fits.sizes.all(axis=0)] * 2)
        guides.append(fits.stratum)
    else:
        expected = np.stack([fits.expected(group) for group in range(2)])
        odds, comparable = fits.odds[::-1], (fits.odds <= fits.odds_caps)[::-1]
        guides.append(_quantile_bins(expected.mean(axis=0), weights))

    # Summed over any region, scores[g] estimates how many of group g there would be favoured in the other.
    scores = np.where(member, expected[::-1], odds * (outcome - expected[::-1])) * comparable
    compared, at_stake = member * comparable, member * np.stack([1 - outcome, outcome])
    unmatched = at_stake * ~comparable
    if_protected = np.stack([compared[0] * outcome, scores[1]])
    if_unprotected = np.stack([scores[0], compared[1] * outcome])
    net = if_unprotected - if_protected
    # Axes are (group, end, row). A rule adds the ``change`` to the ``first`` term for some of a row's people.
    first = np.stack([0 * net, if_unprotected + unmatched], axis=1)
    change = np.stack(
        [net, compared * (not monotone) - if_protected - if_unprotected * (not monotone)], axis=1
    )
    everyone, total = np.ones(len(weights)), weights.sum()
    populations = [sampling.mean(people, everyone) for people in (at_stake[1], at_stake[0], everyone)]
    # One event of typical weight is added to the variance, as the sample may happen to lack a rare one.
    squares = (odds * comparable * ~member) ** 2
    event = divide(squares**2 @ weights, squares @ weights).clip(1, None) * fits.clustering.effect**2

    def estimators(rule: Floats) -> list[Linearized]:
        """The six ends, when the share ``rule[end, row]`` takes the second term."""
        own, others = (_by_estimand((first + rule * change) * rows[:, None]) for rows in (member, ~member))
        unseen = rule * (1 - rule) * _by_estimand(change) ** 2 @ sampling.squares * fits.clustering.effect
        unseen += np.array([event[1], event[0], event.max()])[:, None]
        found = []
        for place in np.ndindex(3, 2):
            mean = augmented_mean(own[place], everyone, others[place] / total, weights)
            share = populations[place[0]].value or np.nan
            influence = (mean.influence - mean.value / share * populations[place[0]].influence) / share
            found.append(
                Linearized(mean.value / share, influence, extra=unseen[place] ** 0.5 / share / total)
            )
        return found

    widening = _BEST_OF_TWO * fits.clustering.inflation * (1 if by_strata else fits.widening)
    deviates = widening * student_draws(fits.clustering.freedom, options.draws, rng)[:, None, None]
    gains, rules = change.sum(axis=0) * INWARDS[:, None], [np.ones_like(change[0])]
    in_sample: list[Floats] = []
    if not monotone:
        learnt = [
            _cross_fitted_rule(gain, guides, comparable[0] | comparable[1], fits, rng) for gain in gains
        ]
        rules = [np.array(learnt), rules[0], 0 * rules[0]]
        if by_strata:
            in_sample = [np.array([fits.stratum_sums(gain) for gain in gains])]
        else:
            additive = np.array([_additive_fit(gain, guides, weights, shrink=False) for gain in gains])
            in_sample = [np.stack([expected[1] - expected[0], expected[1] + expected[0] - 1]), additive]

    found = [estimators(rule) for rule in (*rules, *((fit > 0).astype(float) for fit in in_sample))]
    values = np.reshape([[end.value for end in ends] for ends in found], (-1, 3, 2))
    errors = np.reshape([[sampling.error(end) for end in ends] for ends in found[: len(rules)]], (-1, 3, 2))
    method = "doubly robust scores under a cross-fitted rule; normal interval"
    ends = reduce(
        Ends.tightened, (Ends(v, v + e * deviates, method) for v, e in zip(values, errors, strict=False))
    )
    unknown = _by_estimand(unmatched) @ weights / total / [each.value or np.nan for each in populations]
    inner = ((values * INWARDS).max(axis=0) + unknown[:, None]) * INWARDS
    value = ends.value.clip(0, 1)
    # Noise can carry the two ends of a narrow range past each other.
    value = np.where(value[:, :1] > value[:, 1:], value.mean(axis=1, keepdims=True), value)
    joint = JointDraws(sampling, options.draws, options.seed)
    ranks = np.reshape([joint.ranks(np.nan_to_num(end.influence)) for end in found[0]], (3, 2, -1))
    draws = np.sort(stretched(ends.draws, [inner, value]), axis=0)
    notes = sentences.sparse_strata(names, np.average((member & ~comparable).any(axis=0), weights=weights))
    return Finding(
        Ends(value, np.take_along_axis(draws, ranks.transpose(2, 0, 1), axis=0), method),
        notes=notes + sentences.own_learner(None if by_strata else options.learner),
    )


def _by_estimand(by_group: Floats) -> Floats:
    return np.stack([by_group[1], by_group[0], by_group.sum(axis=0)])


def _coarsened(column: Column, weights: Floats) -> Codes:
    return column.codes if isinstance(column, Categorical) else _quantile_bins(column.values, weights)


def _quantile_bins(values: Floats, weights: Floats) -> Codes:
    bins = int(np.clip(weights.sum() ** (1 / 3), 2, 100))
    return np.searchsorted(quantile_cuts(values, weights, bins), values)


def _cross_fitted_rule(
    gain: Floats, guides: Sequence[Codes], usable: Flags, fits: Nuisance, rng: np.random.Generator
) -> Floats:
    """The share of each row's people who take the second term, by a rule learnt without their half."""
    picked, weights = np.zeros(len(gain)), fits.weights * usable
    for _ in range(_SPLITS):
        half = fits.half(rng) * usable
        for seen in (half, np.maximum(weights - half, 0)):
            picked += (weights - seen) * (_additive_fit(gain, guides, seen, shrink=True) > 0)
    return np.asarray(divide(picked / _SPLITS, weights).clip(0, 1))


def _additive_fit(target: Floats, guides: Sequence[Codes], weights: Floats, *, shrink: bool) -> Floats:
    """One pass of backfitting. Each level's mean is shrunk by how far the levels differ beyond noise."""
    total = max(weights.sum(), 1)
    residual = target - target @ weights / total
    for codes in guides:
        sizes, sums = np.bincount(codes, weights), np.bincount(codes, weights * residual)
        noise = max(float(residual**2 @ weights / total), 1e-12)
        signal = (divide(sums**2, sizes).sum() - noise * np.count_nonzero(sizes)) / total
        if signal > 0 or not shrink:
            residual = residual - divide(sums, sizes + (noise / signal if shrink else 0))[codes]
    return np.asarray(target - residual)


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
            assumptions += (
                sentences.only_through(structure.sensitive, structure.outcome, structure.mediators),
            )
            formulas = [
                _sole_mediator_formula(counts, confounded=not structure.is_adjustable, monotone=monotone)
            ]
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
    """

    def is_known(names: Sequence[str]) -> bool:
        return dataset.is_discrete(names) and not has_unknown(dataset, names)

    exact = [name for name in structure.mediators if is_known([name]) and name not in dataset.graph.bins]
    for names in dict.fromkeys([tuple(exact), *((name,) for name in exact[:_MOST_TRIED])]):
        part = structure.hiding(set(structure.mediators) - set(names))
        usable = names and part.mediators_are_unconfounded and is_known(part.covariates)
        if (
            usable
            and (part.is_adjustable or not part.has_direct_edge)
            and (found := _tabulated(dataset, part))
        ):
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
