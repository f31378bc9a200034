"""The uncertainty of held-out figures, and of their changes from one model to another."""

from dataclasses import replace

import numpy as np

from causalfair.data.columns import Floats
from causalfair.data.encoding import FramedDataset
from causalfair.models.fair.contrasts import Contrasts
from causalfair.models.fair.measures import merits
from causalfair.models.fair.target import ERROR_RATES, Cuts, decision_table
from causalfair.prejudice.exact.gap_errors import mantel_haenszel_error
from causalfair.stats.arrays import divide
from causalfair.stats.draws import JEFFREYS, JointDraws
from causalfair.stats.estimate import DRAWS, Estimate, standard_normal_draws
from causalfair.stats.variance import Linearized, Sampling


def accuracy_and_gap(
    people: FramedDataset, explainable: Cuts, values: Floats, target: str | None, seed: int
) -> tuple[Estimate, Estimate]:
    draws = JointDraws(Sampling.of(people), DRAWS, seed)
    contrasts = Contrasts.of_target(people, explainable, target)
    if not people.has_two_sides or target in ERROR_RATES:
        signed = people.has_two_sides and target != "equalized_odds"
        gap = _widest_gap(people, contrasts, values, draws, signed)
    elif target == "indirect" or not explainable:
        exact = people.amount is None and not np.any(values % 1)
        gap = draws.overall_gap(values, people.group.astype(float), JEFFREYS if exact else None)[0]
    else:
        gap = _conditional_gap(people, contrasts, values, draws)
    return _accuracy(people, values, draws), gap


def changes(
    people: FramedDataset, contrasts: Contrasts, new: Floats, old: Floats, seed: int
) -> tuple[Estimate, Estimate]:
    """In accuracy and in the size of the gap, between two models' decisions for the same people."""
    draws = JointDraws(Sampling.of(people), DRAWS, seed)
    gain = draws.sampling.mean(merits(people, new) - merits(people, old), np.ones(len(people)))
    influences = [gain.influence[None], *(contrasts.influences(own, people) for own in (new, old))]
    errors = _errors(people, influences, draws)
    sizes = [
        np.abs(contrasts.gaps(contrasts.effects(own)[:-1] + part)).max(axis=1, initial=0)
        for own, part in zip((new, old), np.split(errors[:, 1:], 2, axis=1), strict=True)
    ]
    method = "paired held-out decisions, by linearisation"
    change = Estimate(contrasts.widest(new) - contrasts.widest(old), sizes[0] - sizes[1], method)
    return Estimate(gain.value, gain.value + errors[:, 0], method), change


def _errors(people: FramedDataset, influences: list[Floats], draws: JointDraws) -> Floats:
    """Joint errors (draw, estimator), from Student's t with the clusters' degrees of freedom."""
    sampling, everyone = draws.sampling, np.ones(len(people))
    variances, axes = np.linalg.eigh(sampling.covariance(np.vstack(influences)))
    errors = draws.rng.standard_normal((DRAWS, len(variances))) * np.sqrt(variances.clip(0)) @ axes.T
    freedom = sampling.between(Linearized(0, everyone), people.group.astype(float)).freedom
    scale = np.sqrt(draws.rng.chisquare(freedom, (DRAWS, 1)) / freedom) if freedom else np.nan
    return np.asarray(errors / scale)


def _widest_gap(
    people: FramedDataset, contrasts: Contrasts, values: Floats, draws: JointDraws, signed: bool
) -> Estimate:
    """The widest of many noisy gaps overstates itself, so its interval is from simultaneous ones for all."""
    gaps, influences = contrasts.gaps(contrasts.effects(values)[:-1]), contrasts.influences(values, people)
    if not gaps.size:
        return Estimate(np.nan, np.full(DRAWS, np.nan), "no two groups can be compared")
    errors = _errors(people, [influences], draws)
    if people.amount is None:  # A group that happens to have one decision throughout still has an error.
        errors += draws.rng.standard_normal(errors.shape) / contrasts.people
    later, earlier = contrasts.pairs
    if signed:
        drawn, method = gaps[0] + contrasts.gaps(errors)[:, 0], "gap in held-out error rates"
    else:
        covariance, variance = np.cov(errors.T), errors.var(axis=0, ddof=1)
        spread = np.sqrt(variance[later] + variance[earlier] - 2 * covariance[later, earlier])
        largest = [np.abs(divide(contrasts.gaps(own), spread)).max() for own in errors]
        reach = largest * np.resize([1, -1], DRAWS)
        drawn = np.array([(np.abs(gaps) + own * spread).max() for own in reach]).clip(0)
        method = "widest gap of held-out decisions, from simultaneous intervals"
    widest = np.abs(gaps).argmax()
    sign, note = 1 if signed else np.sign(gaps[widest]), "there are too few clusters for an interval"
    estimate = Estimate(sign * gaps[widest], drawn, method, note * bool(np.isnan(drawn).all()))
    return draws.arranged(estimate, sign * (influences[later[widest]] - influences[earlier[widest]]))


def _conditional_gap(
    people: FramedDataset, contrasts: Contrasts, values: Floats, draws: JointDraws
) -> Estimate:
    if not contrasts.people.size:
        return _widest_gap(people, contrasts, values, draws, signed=True)
    gap, influence = (
        contrasts.widest(values, signed=True),
        np.diff(contrasts.influences(values, people), axis=0)[0],
    )
    method = "Mantel-Haenszel gap of held-out decisions"
    if people.design is not None or people.amount is not None:
        loading = np.diff(contrasts.loadings(people))[:, 0]
        part = draws.sampling.between(Linearized(gap, influence), people.group.astype(float), loading)
        return draws.estimate(part, f"{method}; Student's t")
    table = decision_table(contrasts.stratum, people, values)[
        : len(contrasts.effect) - 1
    ]  # Less the unknown.
    errors = mantel_haenszel_error(table) * standard_normal_draws(DRAWS, draws.rng)
    return draws.arranged(Estimate(gap, gap + errors, f"{method}, with a normal interval"), influence)


def _accuracy(people: FramedDataset, values: Floats, draws: JointDraws) -> Estimate:
    sampling, everyone = draws.sampling, np.ones(len(people))
    mean = sampling.mean(merits(people, values), everyone)
    if people.amount is not None:  # R² is a ratio, whose denominator varies too.
        squares = (people.amount - np.average(people.amount, weights=people.mass)) ** 2
        variance = sampling.mean(squares, everyone)
        mean = replace(
            mean, influence=mean.influence + (1 - mean.value) * variance.influence / variance.value
        )
    if people.design is not None or people.amount is not None:
        part = sampling.corrected(mean, everyone, everyone[None] / np.sqrt(people.mass.sum()))
        part = part if sampling.has_enough_clusters(people.group) else replace(part, freedom=0.0)
        return draws.estimate(part, "held-out decisions; Student's t")
    right = mean.value * people.rows_used
    posterior = draws.rng.beta(right + 0.5, people.rows_used - right + 0.5, DRAWS)
    method = "held-out decisions, with Jeffreys's interval"
    return draws.arranged(Estimate(mean.value, posterior, method, kind="posterior"), mean.influence)
