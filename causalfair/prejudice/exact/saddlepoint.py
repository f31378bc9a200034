"""Tail probabilities for sums of 2x2 tables, accurate at small counts, cautious far in the tail."""

import numpy as np
from scipy.special import logit, ndtri_exp

from causalfair.data.columns import Codes, Floats
from causalfair.prejudice.exact.null_law import NullLaw
from causalfair.stats.arrays import divide

_WIDEST_TILT = 80.0


def normal_scores(law: NullLaw, pool: Codes, pools: int) -> Floats:
    """For each pool's total, the normal deviate that has its mid-p tail probability; 0 for an empty pool.

    Inside the range this is Barndorff-Nielsen's saddlepoint formula. At either end it is the
    product of chances.
    """

    def total(per_trial: "Floats | float") -> Floats:
        return np.bincount(pool, (law.sizes * per_trial).sum(axis=0), pools).astype(float)

    observed, most = np.bincount(pool, law.observed, pools), np.rint(total(1.0))
    at_least, at_most = observed == 0, observed == most
    interior = ~(at_least | at_most)
    target = np.where(interior, observed, total(law.chances))

    tilt = np.zeros(pools)
    low, high = np.full(pools, -_WIDEST_TILT), np.full(pools, _WIDEST_TILT)
    for _ in range(100):
        odds = law.chances * np.exp(tilt)[pool]
        normalizer = odds + (1 - law.chances)
        chances = odds / normalizer
        mean, variance = total(chances), total(chances * (1 - chances))
        if np.all(np.abs(mean - target) <= 1e-7 * np.sqrt(variance) + 1e-13 * most):
            break
        low, high = np.where(mean < target, tilt, low), np.where(mean > target, tilt, high)
        # Newton's method on the logit scale, where the mean is nearly straight; bisection if it
        # leaves the bracket.
        share = np.clip(divide(mean, most, 0.5), 1e-300, 1 - 1e-16)
        step = divide(
            (logit(divide(target, most, 0.5)) - logit(share)) * most * share * (1 - share), variance
        )
        proposal = tilt + np.clip(step, -8, 8)
        tilt = np.where((proposal >= low) & (proposal <= high), proposal, (low + high) / 2)

    log_normalizer = total(np.log1p(law.chances * np.expm1(tilt)[pool]))
    root = np.sign(tilt) * np.sqrt(np.maximum(2 * (tilt * target - log_normalizer), 0))
    away = np.abs(root) > 0.01
    wald = 2 * np.tanh(tilt / 2) * np.sqrt(variance)
    scores = root + divide(np.log(divide(wald, root * away, 1.0)), root)
    lowest = ndtri_exp(total(np.log1p(-law.chances)) - np.log(2))
    highest = -ndtri_exp(total(np.log(law.chances)) - np.log(2))
    return np.asarray(np.select([interior, at_least], [scores, lowest], highest))
