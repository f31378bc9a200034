"""The adjusted bounds on PN, PS and PNS where strata are sparse or covariates continuous.

Each end takes, for each person, the tighter of two terms. Any rule for choosing gives a valid bound, so one
learnt on half of the people and scored on the others cannot be inflated by noise. The rule that looks best on
the very people it is scored on errs the other way, and sets the inner side of the interval.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from causalfair.causation import sentences
from causalfair.causation.estimands import Flags
from causalfair.causation.nuisance import Nuisance
from causalfair.causation.uncertainty import INWARDS, Ends, Finding, amount, stretched
from causalfair.data.bins import bin_codes
from causalfair.data.columns import Categorical, Codes, Floats, as_amount
from causalfair.learners.doubly_robust import augmented_mean
from causalfair.prejudice.evidence import LEAST_OVERLAP
from causalfair.stats.arrays import divide
from causalfair.stats.draws import student_draws
from causalfair.stats.variance import Linearized

_SPLITS = 4
_BEST_OF_TWO = 2.241 / 1.96  # Bonferroni's allowance, at 95%, for keeping the tighter of two noisy rules.
_GROUPS = slice(1, 2), slice(0, 1), slice(0, 2)  # Those that PN, PS and PNS are about.


def cross_fitted_bounds(fits: Nuisance, monotone: bool) -> Finding:
    options, weights, outcome, member = fits.options, fits.weights, fits.outcome, fits.member
    # Small whole numbers have an order, by which a regression compares those whom the strata do not.
    by_strata = fits.dataset.is_discrete(fits.names) and (
        np.average(fits.sizes.all(axis=0), weights=weights) >= LEAST_OVERLAP
        or not any(map(as_amount, fits.columns))
    )
    bins, rng = int(np.clip(weights.sum() ** (1 / 3), 2, 100)), options.rng()
    factors = [c.codes if isinstance(c, Categorical) else bin_codes(c, weights, bins) for c in fits.columns]
    if by_strata:  # With exact odds a stratum's sum is unbiased whatever the expected rate.
        expected = np.full((2, 1), np.average(outcome, weights=weights))
        odds, comparable = divide(fits.sizes, fits.sizes[::-1]), np.stack([fits.sizes.all(axis=0)] * 2)
        factors.append(fits.stratum)
    else:
        fits.fit(0, 1)
        expected = np.stack([fits.expected(0), fits.expected(1)])
        odds = np.stack([fits.odds(1), fits.odds(0)])
        comparable = odds <= fits.odds_caps[::-1, None]
        factors.append(bin_codes(amount("rate", expected.mean(axis=0)), weights, bins))

    # Summed over any region, scores[g] estimates how many of group g there would be favoured in the other.
    scores = np.where(member, expected[::-1], odds * (outcome - expected[::-1])) * comparable
    # Residuals show no variance where the other group happens to have nobody. Summed over a region, this is
    # the variance that the odds lead one to expect there, less that of the people who were sampled.
    unit = np.cov(outcome, aweights=weights, ddof=0) * fits.sampling.squares.sum() / weights.sum()
    shortfall = np.where(member, odds, -(odds**2)) * comparable * weights * unit
    # One event of typical weight is added too, as the sample may happen to lack a rare one.
    odds *= comparable & ~member
    event = divide(odds**4 @ weights, odds**2 @ weights).clip(1, None) * fits.clustering.effect**2
    at_stake, compared = member & np.stack([outcome == 0, outcome == 1]), member & comparable
    populations = [at_stake[1], at_stake[0], member.any(axis=0)]
    people = np.array([weights @ each or np.nan for each in populations])
    widening = _BEST_OF_TWO * fits.clustering.inflation * (1 if by_strata else fits.widening)
    deviates = widening * student_draws(fits.clustering.freedom, options.draws, rng)[:, None, None]

    def estimator(terms: Floats, unseen: float, estimand: int) -> Linearized:
        groups, inside, total = _GROUPS[estimand], populations[estimand], weights.sum()
        own, others = ((terms[groups] * rows).sum(axis=0) for rows in (member[groups], ~member[groups]))
        mean, share = augmented_mean(own, populations[2], others / total, weights), people[estimand] / total
        influence = (mean.influence - mean.value / share * (inside - share) / total) / share
        unseen = unseen * fits.clustering.effect + event[groups].max()
        return Linearized(mean.value / share, influence, extra=unseen**0.5 / people[estimand])

    # Axes are (rule, estimand, end). The first rules are scored on held-out people, and the others are not.
    held_out = 1 if monotone else 3
    values, errors = np.full((held_out + 2, 3, 2), np.nan), np.zeros((held_out, 3, 2))
    influences = np.zeros((3, 2, len(weights)), np.float32)
    for end in range(2):
        # A rule adds the ``change`` to the ``first`` term for some of a row's people. Both are (group, row).
        first = np.stack([scores[0], compared[1] * outcome])
        change = -np.stack([compared[0] * outcome, scores[1]])
        if not (end and monotone):
            change += compared - first if end else first
        first = (first + (at_stake & ~comparable)) * end
        gain = change.sum(axis=0) * INWARDS[end]
        rules: list[np.ndarray] = [np.ones(1)]
        if not monotone:
            learnt = _cross_fitted_rule(gain, factors, comparable[0] | comparable[1], fits, rng)
            rules = [learnt, np.ones(1), np.zeros(1)]
            if by_strata:
                rules.append(fits.stratum_sums(gain) > 0)
            else:
                rules.append(expected[1] + expected[0] > 1 if end else expected[1] > expected[0])
                rules.append(_additive_fit(gain, factors, weights, shrink=False) > 0)
        for place, rule in enumerate(rules):
            terms, used = first + rule * change, (1.0 - rule if end and not monotone else rule, rule)
            lacking = np.maximum((np.square(used) * shortfall).sum(axis=1), 0)
            values[place, :, end] = [terms[groups].sum(axis=0) @ weights for groups in _GROUPS] / people
            for estimand, groups in enumerate(_GROUPS if place < held_out else ()):
                lottery = rule * (1 - rule) * change[groups].sum(axis=0) ** 2 @ fits.sampling.squares
                found = estimator(terms, lottery + lacking[groups].sum(), estimand)
                errors[place, estimand, end] = error = fits.sampling.error(found)
                if not place:
                    influences[estimand, end] = np.nan_to_num(found.influence / error)

    method = "doubly robust scores under a cross-fitted rule; normal interval"
    ends = reduce(
        Ends.tightened, (Ends(v, v + e * deviates, method) for v, e in zip(values, errors, strict=False))
    )
    unmatched = (at_stake & ~comparable) @ weights
    unknown = [unmatched[groups].sum() for groups in _GROUPS] / people
    inner, value = (np.fmax.reduce(values * INWARDS) + unknown[:, None]) * INWARDS, ends.value.clip(0, 1)
    # Noise can carry the two ends of a narrow range past each other.
    value = np.where(value[:, :1] > value[:, 1:], value.mean(axis=1, keepdims=True), value)
    flat, row = influences.reshape(6, -1), fits.place
    ends = Ends(value, stretched(ends.draws, [inner, value]), method, influences=lambda: flat)
    ends = replace(ends.in_step(fits.sampling, options.seed), influences=lambda: flat[:, row])
    notes = sentences.sparse_strata(fits.names, np.average(~compared.any(axis=0), weights=weights))
    return Finding(ends, notes=notes + sentences.own_learner(None if by_strata else options.learner))


def _cross_fitted_rule(
    gain: Floats, factors: Sequence[Codes], usable: Flags, fits: Nuisance, rng: np.random.Generator
) -> Floats:
    """The share of each row's people who take the second term, by a rule learnt without their half."""
    picked, weights = np.zeros(len(gain)), fits.weights * usable
    for _ in range(_SPLITS):
        half = fits.half(rng) * usable
        for seen in (half, np.maximum(weights - half, 0)):
            picked += (weights - seen) * (_additive_fit(gain, factors, seen, shrink=True) > 0)
    return np.asarray(divide(picked / _SPLITS, weights).clip(0, 1))


def _additive_fit(target: Floats, factors: Sequence[Codes], weights: Floats, *, shrink: bool) -> Floats:
    """One pass of backfitting. Each level's mean is shrunk by how far the levels differ beyond noise."""
    total = max(weights.sum(), 1)
    residual = target - target @ weights / total
    for codes in factors:
        sizes, sums = np.bincount(codes, weights), np.bincount(codes, weights * residual)
        noise = max(float(residual**2 @ weights / total), 1e-12)
        signal = (divide(sums**2, sizes).sum() - noise * np.count_nonzero(sizes)) / total
        if signal > 0 or not shrink:
            residual = residual - divide(sums, sizes + (noise / signal if shrink else 0))[codes]
    return np.asarray(target - residual)
