"""Draws of several estimates that vary together as the estimates do."""

import copy
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.special import betaincinv, expit, logit, ndtr, ndtri, stdtrit

from causalfair.data.columns import Codes, Floats
from causalfair.stats.chunks import code_sums
from causalfair.stats.estimate import Estimate, standard_normal_draws
from causalfair.stats.variance import Linearized, Sampling

JEFFREYS = (0.5, 0.5)  # Prior counts of the unfavourable and the favourable outcome.
_GOLDEN = (5**0.5 - 1) / 2
_ROUNDING = 1e-10
_NORMAL_FREEDOM = 1e6


def student_draws(freedom: float, draws: int, rng: np.random.Generator) -> Floats:
    """Quantiles of Student's t in random order; NaN without a degree of freedom."""
    deviates = standard_normal_draws(draws, rng)
    if freedom > _NORMAL_FREEDOM:
        return deviates
    # The quantile function is slow and smooth, so it is interpolated.
    grid = np.linspace(deviates.min(), deviates.max(), 201)
    return np.asarray(np.sinh(np.interp(deviates, grid, np.arcsinh(stdtrit(freedom or np.nan, ndtr(grid))))))


@lru_cache(maxsize=1)
def _normal_lattice(draws: int) -> Floats:
    """Three rows of normal quantiles, ordered so that the columns fill the space evenly."""
    ranks = np.argsort(np.argsort(np.arange(draws) * np.array([[1 / draws], [_GOLDEN], [2**0.5]]) % 1))
    return np.asarray(ndtri((ranks + 0.5) / draws))


def rate_draws(counts: Floats, draws: int, prior: tuple[float, float] = JEFFREYS) -> Floats:
    """The posterior (group, draw) of two groups' favourable rates, from ``counts[group, outcome]``.

    The draws lie on a lattice, so an interval from them has next to no simulation error and needs no seed.
    """
    deviates = _normal_lattice(draws)[:2]
    grid = np.linspace(deviates.min(), deviates.max(), 65)
    unfavorable, favorable = (counts + prior).T[..., None]
    quantiles = logit(betaincinv(favorable, unfavorable, ndtr(grid)).clip(1e-300, 1 - 1e-16))
    return np.array(
        [expit(np.interp(own, grid, curve)) for own, curve in zip(deviates, quantiles, strict=True)]
    )


def share_draws(sizes: Floats, rates: Floats) -> Floats:
    """Draws of the second group's share of the people, to go with ``rate_draws`` in any order."""
    share, deviates = sizes[1] / sizes.sum(), np.empty(rates.shape[1])
    deviates[np.argsort(rates[0], kind="stable")] = _normal_lattice(len(deviates))[2]
    return np.asarray(expit(logit(share) + deviates / np.sqrt(sizes.sum() * share * (1 - share))))


class JointDraws:
    """Each new estimator is drawn given those before it, so that sums and joint probabilities are right."""

    def __init__(self, sampling: Sampling, draws: int, seed: int) -> None:
        self.sampling, self.draws, self.rng = sampling, draws, np.random.default_rng(seed)
        self._parts: list[Linearized] = []
        self._errors: list[Floats] = []

    def include(self, part: Linearized, errors: Floats) -> None:
        """Take on an estimator whose draws were made elsewhere. ``errors`` are they less its value."""
        if np.isfinite(errors).all():
            self._parts.append(part)
            self._errors.append(errors)

    def errors(self, part: Linearized) -> Floats:
        """Draws of the estimator's error. One that is a sum of earlier ones gets the sum of their draws."""
        parts = [*self._parts, part]
        covariance = self.sampling.covariance([each.influence for each in parts])
        covariance += np.diag([each.extra**2 for each in parts])
        scales = np.sqrt(np.maximum(np.diag(covariance)[:-1], 0)) + 1e-300
        inverse = np.linalg.pinv(covariance[:-1, :-1] / scales / scales[:, None], _ROUNDING, hermitian=True)
        slopes = inverse @ (covariance[:-1, -1] / scales) / scales
        rest = covariance[-1, -1] - slopes @ covariance[:-1, -1]
        errors = slopes @ np.reshape(self._errors, (-1, self.draws))
        if rest > _ROUNDING * covariance[-1, -1] or not part.freedom:
            errors = errors + np.sqrt(max(rest, 0)) * student_draws(part.freedom, self.draws, self.rng)
            self.include(part, errors)
        return np.asarray(errors)

    def estimate(self, part: Linearized, method: str, note: str = "") -> Estimate:
        """The estimator with its draws. The first of a result has exactly Student's interval."""
        if np.isnan(part.value):
            return Estimate(np.nan, np.full(self.draws, np.nan), method, note)
        note = note if part.freedom else "there are too few clusters for an interval"
        return Estimate(part.value, part.value + self.errors(part), method, note)

    def overall_gap(
        self, values: Floats, group: Codes | Floats, prior: tuple[float, float] | None
    ) -> tuple[Estimate, Floats]:
        """The mean where ``group`` is 1 less that where it is 0, and the two means' draws. Call it first.

        A ``prior`` says that the values are 0 and 1. Independent people's rates then have exact posteriors.
        """
        sampling = self.sampling
        if prior is None or sampling.design is not None:
            gap, mean = sampling.gap(values, group), sampling.mean(values, group)
            estimate = self.estimate(gap, "difference in means; Student's t")
            second = mean.value + self.errors(replace(mean, freedom=gap.freedom))
            return estimate, np.array([second - estimate.draws, second])
        means = [sampling.mean(values, members) for members in (1 - group, group)]
        counts = code_sums(2 * group.astype(np.int8) + values.astype(np.int8), sampling.weights, 4).reshape(
            2, 2
        )
        rates = self.rng.permutation(rate_draws(counts, self.draws, prior), axis=1)
        for mean, draws in zip(means, rates, strict=True):
            self.include(mean, draws - mean.value)
        method = f"Dirichlet({prior[0]:g}, {prior[1]:g}) posterior"
        return Estimate(means[1].value - means[0].value, rates[1] - rates[0], method, kind="posterior"), rates

    def fork(self) -> "JointDraws":
        """A copy that can take on more estimators. It shares the influences, which can be very long."""
        fork = copy.copy(self)
        fork._parts, fork._errors, fork.rng = [*self._parts], [*self._errors], copy.deepcopy(self.rng)
        return fork

    def reorder(self, order: np.ndarray) -> None:
        """Follow the estimates so far, whose draws have been put in this order."""
        self._errors = [errors[order] for errors in self._errors]

    def ranks(self, influence: Floats) -> np.ndarray:
        """The order in which a quantity with this influence takes its sorted draws."""
        errors = self.errors(Linearized(0, influence))
        return np.argsort(np.lexsort((self.rng.random(self.draws), errors)))

    def arranged(self, estimate: Estimate, influence: Floats) -> Estimate:
        """An estimate that has its own method, with its draws put in step and its interval unchanged."""
        return replace(estimate, draws=np.sort(estimate.draws)[self.ranks(influence)])
