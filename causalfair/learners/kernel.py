"""Among few rows, whether both fits missed many small patterns, each too weak for the search to find.

The Laplace kernel on the features' ranks is the covariance of a sum of random boxes, such as a boosted model.
Residuals that agree under it more than chance allows still hold such a sum.
"""

import numpy as np

from causalfair.data.columns import Floats
from causalfair.learners.basis import Basis
from causalfair.learners.fitted import Adjustment
from causalfair.learners.ranks import Terms

PEOPLE_AND_ROWS = (100, 2_500)  # Fewer show too little, and among more the search finds the boxes.
MOST_AXES, MOST_CATEGORIES = 8, 4
TELLING_SHARE = 0.1  # Of the fitted means' variance, at which a category counts as much as a number.
REACH = 2.2  # The mean distance between two rows, in units of the kernel's scale.
DRAWS = 128
# The z that the residuals' sum must reach, by the people, and that of their product, which shows
# that the pattern is in both.
PLAIN_SUM, PLAIN_PRODUCT = ((150, 250), (2.3, 2.0)), 1.0
BIAS_PER_SCORE = 40.0  # Standard errors for each unit of the product's z, times the root of the people.


def kernel_bias(fit: Adjustment, basis: Basis, people: Floats) -> float:
    """In standard errors of the first two residuals' covariance. ``people`` counts those in each row."""
    least, most = PEOPLE_AND_ROWS
    if fit.people < least or basis.rows > most or not basis.ranked:
        return 0.0
    products = fit.moments.products[:2, :2]
    spreads = np.sqrt(np.diag(products)) * [1, np.copysign(1, products[0, 1])]
    observed = fit.residuals[:2] * fit.weights / spreads[:, None]
    own = observed / np.sqrt(np.maximum(people, 1))
    # The wild bootstrap keeps each person's two residuals together, and breaks any pattern.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (DRAWS, basis.rows))
    drawn = np.array([_refitted(signs * each, fit, place) for place, each in enumerate(own)])
    whole, singly = (np.concatenate([each[:, None], drawn], axis=1) for each in (observed, own))
    smoothed = whole.astype(np.float32) @ _kernel(basis, fit.means[:2])

    def score(left: list[int], right: list[int]) -> float:
        first, second = singly[left].sum(axis=0), singly[right].sum(axis=0)
        pairs = (whole[left].sum(axis=0) * smoothed[right].sum(axis=0) - first * second).sum(axis=1)
        pairs /= np.sqrt((first**2).sum(axis=1) * (second**2).sum(axis=1)) + 1e-300
        return float((pairs[0] - pairs[1:].mean()) / (pairs[1:].std() + 1e-12))

    shared = score([0], [1])
    plain = shared > PLAIN_PRODUCT and score([0, 1], [0, 1]) > np.interp(fit.people, *PLAIN_SUM)
    return float(plain * BIAS_PER_SCORE * shared / np.sqrt(fit.people))


def _refitted(residuals: Floats, fit: Adjustment, place: int) -> Floats:
    """What a step of this target's fit would leave of these weighted residuals (draw, row)."""
    if fit.regression is None:
        return residuals
    design, mean, logistic = fit.regression.span.template, fit.means[place], bool(fit.binary[place])
    weights = fit.weights * (np.maximum(mean * (1 - mean), 1e-9) if logistic else 1)
    step = design.curvature(weights, design.penalties(logistic)).solve(design.products(residuals).T)
    return np.asarray(residuals - weights * design.combine(step.T))


def _kernel(basis: Basis, means: Floats) -> Terms:
    distances, step = np.zeros((2, basis.rows, basis.rows), dtype=np.float32)
    for place in basis.leading(means, MOST_AXES):
        ranks = basis.ranked[place].rank.astype(np.float32)
        distances += np.abs(np.subtract(ranks[:, None], ranks, out=step), out=step)
    centred = means - means.mean(axis=1, keepdims=True)
    for labels in basis.labels[:MOST_CATEGORIES]:
        between = np.square([np.bincount(labels.codes, each) for each in centred])
        share = (between / np.maximum(np.bincount(labels.codes), 1)).sum() / (np.sum(centred**2) + 1e-12)
        apart = np.float32(min(share / TELLING_SHARE, 1) / 3)  # Two ranks are a third apart on average.
        distances += np.multiply(labels.codes[:, None] != labels.codes, apart, out=step)
    distances *= -REACH / (distances.mean() + 1e-12)
    return np.asarray(np.exp(distances, out=distances))
