"""A group's mean outcome if its members had the other group's features, and draws of several such means."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalfair.causation.rows import Rows
from causalfair.data.columns import Floats
from causalfair.data.dataset import Dataset
from causalfair.stats.arrays import divide
from causalfair.stats.estimate import standard_normal_draws

_LEAST_MEAN_STRATUM = 50
_FEW_PEOPLE = 20
_MISFIT = 4  # The squared error allowed where a fit rests on few people, over its mean.


@dataclass(frozen=True, eq=False)
class Mean:
    """``influence`` is each person's, by the data set's rows; ``unseen_variance`` is what it misses.

    ``unmatched`` is the share of people with no like case, whose outcome is extrapolated. Were it the worst
    or the best outcome instead, the mean would move by the two ends of ``slack``.
    """

    value: float
    influence: Floats
    unseen_variance: float = 0.0
    unmatched: float = 0.0
    slack: tuple[float, float] = (0.0, 0.0)
    by_regression: bool = False


def reweighted_mean(dataset: Dataset, group: int, names: Sequence[str] = ()) -> Mean:
    """The doubly robust mean of this group's outcome over the other group's values of these columns."""
    rows = Rows.of(dataset, names)
    weights, outcome, member = rows.weights, rows.outcome, rows.group == group
    target = ~member / (weights @ ~member)
    by_strata = dataset.is_discrete(names) and _can_be_read_by_stratum(rows, group)
    if by_strata:
        own, others = rows.sizes[group], rows.sizes[1 - group]
        odds, matched = divide(others, own), 1.0 * (own > 0)
        extrapolated = 0.0 if matched[~member].all() else rows.fitted_outcome(group)
        expected = divide(rows.stratum_sums(outcome * member), own, extrapolated)
    else:
        expected, odds = rows.fitted_outcome(group), np.minimum(rows.fitted_odds, rows.odds_caps)[group]
        matched = odds / rows.fitted_odds[group]
    balance = member * odds * divide(weights @ (target * matched), np.asarray(weights @ (member * odds)))
    average, correction = weights @ (target * expected), balance * (outcome - expected)
    value = float(average + weights @ correction)

    spread = np.cov(outcome[member], aweights=weights[member], ddof=0)
    if by_strata:  # A stratum's residuals lack one person's worth of variance.
        unseen = spread * (weights @ divide(balance**2, rows.sizes[group]))
    else:  # Where a few people carry the weight, the fit follows them and their residuals say little.
        seen, concentration = weights @ correction**2, weights @ balance**2
        if not dataset.is_binary:  # The features can explain nearly all of an amount's spread.
            spread = min(spread, _MISFIT * np.average((outcome - expected) ** 2, weights=weights * member))
        hidden = spread * concentration * min(_FEW_PEOPLE * concentration, 1)
        unseen = (rows.widening**2 - 1) * seen + hidden
    unseen += dataset.is_binary * balance.max() ** 2  # A rare outcome may not have occurred.
    alone = weights * target * (1 - matched)
    worst, best = (0, 1) if dataset.is_binary else (outcome.min(), outcome.max())
    return Mean(
        value,
        (target * (expected - average) + correction)[rows.place],
        float(unseen),
        float(alone.sum()),
        (float(alone @ (worst - expected)), float(alone @ (best - expected))),
        not by_strata,
    )


def _can_be_read_by_stratum(rows: Rows, group: int) -> bool:
    """Whether any stratum that lacks this group lacks it for a reason other than being small."""
    strata = rows.stratum.max() + 1
    return bool(
        rows.sizes[group].all() or rows.weights @ (rows.group == group) >= _LEAST_MEAN_STRATUM * strata
    )


def joint_draws(means: Sequence[Mean], dataset: Dataset, draws: int, rng: np.random.Generator) -> Floats:
    """Normal draws ``(mean, draw)``."""
    influences = np.array([mean.influence for mean in means])
    covariance = (influences * dataset.weights) @ influences.T
    spreads, axes = np.linalg.eigh(covariance + np.diag([mean.unseen_variance for mean in means]))
    # The symmetric root, unlike the eigenvectors, cannot flip on a rounding error.
    root = axes * np.sqrt(spreads.clip(0, None)) @ axes.T
    deviates = np.array([standard_normal_draws(draws, rng) for _ in means])
    return np.asarray(np.array([[mean.value] for mean in means]) + root @ deviates)
