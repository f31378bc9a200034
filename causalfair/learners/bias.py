"""How far confounding that both fits missed may have moved a score."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import chndtrix

from causalfair.data.columns import Column, Floats
from causalfair.learners.adjustment import Adjustment, plain_correlations
from causalfair.learners.basis import Basis
from causalfair.learners.neighbours import missed_pattern
from causalfair.stats.estimate import Z_95

CHANCE_FINDS = 5.0  # The product of scores that one term found by chance contributes.
# The more structure was hard to find, the larger the share of it that is still unseen. The figures are set
# from the bias that benchmarks/mixed_scenarios.py leaves.
UNSEEN_PER_SEEN = (0.8, 4.0)
SLOW_DECAY = 0.5
UNSETTLED = 1.5  # The factor on the allowance when the search was still finding terms as it stopped.
SUSPECT_SCORE = 1.5  # Below this z nothing is about to be found, so the search for neighbours is spared.
MOST_AXES = 8
ROWS_PER_CELL = (4, 12, 48)
PLAIN_SCORE = 3.5  # Of a covariance between neighbours, beyond what the many grids give by chance.


def bias_allowance(
    fit: Adjustment, basis: Basis, left: list[int], right: list[int], given: Sequence[Column] = ()
) -> Floats:
    """In standard errors, for each (left target, right target)."""
    shared = _shared_structure(fit, left, right)
    seen = np.maximum(shared - CHANCE_FINDS, 0) / np.sqrt(fit.weights.sum())
    least, most = UNSEEN_PER_SEEN
    unseen = np.minimum(least + SLOW_DECAY * seen**2, most) * seen * (1 if fit.settled else UNSETTLED)
    first, second = fit.residuals[[left[0], right[0]]]
    people = (
        np.ones(len(first)) if np.any(fit.weights % 1) else fit.weights
    )  # Sampling weights are no copies.
    own, weights = first * second, people * _unrelated_rows(first, fit.weights, basis.clusters)
    # Residuals average zero only under the fit's weights, so each person's carries theirs.
    first, second = (each * fit.weights / np.maximum(people, 1) for each in (first, second))
    bias, rows = _between_neighbours(first, second, basis, fit.means[:2], weights), weights > 0
    if not basis.saturated and (own @ fit.weights) ** 2 > SUSPECT_SCORE**2 * own**2 @ fit.weights:
        columns = [column.take(rows) for column in given]
        bias = max(bias, missed_pattern(first[rows], second[rows], columns, weights[rows]).bias)
    return np.asarray(np.maximum(unseen, bias))


def widening(bias: float) -> float:
    """The factor on a standard error that keeps a 95% interval's coverage under this bias."""
    return float(np.sqrt(chndtrix(0.95, 1, bias**2)) / Z_95)


def _unrelated_rows(residual: Floats, weights: Floats, clusters: Any) -> Floats:
    """1 for a row to use. If S goes with the clusters, their rows pass for a pattern, so one each is."""
    if clusters is not None:
        sizes, sums = clusters @ weights, clusters @ (weights * residual)
        if np.sum(sums**2 / np.maximum(sizes, 1e-300)) > residual**2 @ weights / 2:
            places = clusters.indptr[:-1] + np.random.default_rng(0).random(len(sizes)) * np.diff(
                clusters.indptr
            )
            chosen = clusters.indices[places[sizes > 0].astype(np.intp)]
            return np.isin(np.arange(len(weights)), chosen).astype(float)
    return np.ones(len(weights))


def _shared_structure(fit: Adjustment, left: list[int], right: list[int]) -> Floats:
    """A true dependence passes one target's structure and noise on to the other, which confounds nothing."""
    misses = fit.near_misses[left], fit.near_misses[right]
    correlations = plain_correlations(fit.residuals[left], fit.residuals[right], fit.weights)
    shared = misses[0] @ misses[1].T
    passed_on = correlations * np.minimum.outer(*(np.sum(side**2, axis=1) for side in misses))
    return np.asarray(np.minimum(np.abs(shared), np.abs(shared - passed_on)))


def _between_neighbours(first: Floats, second: Floats, basis: Basis, means: Floats, weights: Floats) -> float:
    """The bias that shows when one row's first residual is paired with its neighbours' second.

    A dependence within rows adds nothing to such pairs, while a shared function of the features does.
    """
    rows = weights.sum()
    axes = [feature.rank for feature in basis.leading(means, MOST_AXES)]
    own = first * second * weights
    weighted = [weights, first * weights, second * weights, own]
    error = np.sqrt(own * first @ second) + 1e-12
    largest = 0.0
    for size in (1, 2, 3):
        for per_cell in ROWS_PER_CELL[size == 3 :: 1 + (size != 2)]:
            steps = max(int(min(rows / per_cell, 4 * len(weights)) ** (1 / size)), 2)
            places = [(axis * steps).astype(np.intp) for axis in axes[: 5 if size == 3 else None]]
            for chosen in combinations(places, size):
                cells = np.ravel_multi_index(chosen, (steps,) * size)
                count, left, right, same = (np.bincount(cells, values) for values in weighted)
                parts = (left * right - same) / np.maximum(count - 1, 1)
                if abs(parts.sum()) > PLAIN_SCORE * np.sqrt(parts @ parts):
                    largest = max(largest, 2 * abs(parts.sum()) / error)
    return largest
