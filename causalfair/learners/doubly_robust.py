"""The doubly robust estimator of a population's mean, which every adjusted figure is built on."""

import numpy as np

from causalfair.data.columns import Floats
from causalfair.stats.chunks import gathered, total
from causalfair.stats.variance import Linearized


def augmented_mean(
    fitted: Floats, target: Floats, correction: Floats, weights: Floats, inflation: float = 1.0
) -> Linearized:
    """A fitted quantity's mean over a target population, plus a weighted sum of the fit's residuals.

    This is augmented inverse-propensity weighting (Robins, Rotnitzky and Zhao, 1994). It is consistent if
    either the fit or the weights on its residuals are right.

    Parameters
    ----------
    fitted
        Each row's expected value of the quantity.
    target
        How far each row belongs to the population. Several populations, ``(population, row)``, count equally.
    correction
        Each row's residual times its balancing weight: the target's density at its features, over that of
        the rows that have residuals, and over their number. Its weighted sum is thus on the mean's scale.
    weights
        Each row's weight in an estimate.
    inflation
        A factor on the residuals' influence, for the degrees of freedom that the fit used.
    """
    members = np.atleast_2d(target)

    def sums(rows: slice) -> list[Floats]:
        weighted = members[:, rows] * weights[rows]
        return [weighted.sum(axis=1), weighted @ fitted[rows], correction[rows] @ weights[rows]]

    sizes, totals, corrected = total(sums, len(weights))

    def influence(rows: slice) -> Floats:
        own = members[:, rows] * (fitted[rows] - (totals / sizes)[:, None]) / sizes[:, None]
        return np.asarray(own.mean(axis=0) + inflation * correction[rows])

    return Linearized(float((totals / sizes).mean() + corrected), gathered(influence, len(weights)))
