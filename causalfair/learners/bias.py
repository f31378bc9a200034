"""How far confounding that both fits missed may have moved a score."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import chndtrix

from causalfair.data.columns import Codes, Column, Floats, all_alike, are_whole
from causalfair.learners.basis import Basis
from causalfair.learners.fitted import Adjustment
from causalfair.learners.kernel import kernel_bias
from causalfair.learners.neighbours import missed_pattern
from causalfair.learners.search import plain_correlations
from causalfair.stats.chunks import Rows, held, total
from causalfair.stats.estimate import Z_95

CHANCE_FINDS = 5.0  # The product of scores that one term found by chance contributes.
# The more structure was hard to find, the larger the share of it that is still unseen. The figures are set
# from the bias that benchmarks/mixed_scenarios.py leaves.
UNSEEN_PER_SEEN = (0.8, 4.0)
SLOW_DECAY = 0.5
UNSETTLED = 1.5  # The factor on the allowance when the search was still finding terms as it stopped.
SHARP = 0.15  # A class with a smaller share of its variance unexplained is in doubt in few rows.
SUSPECT_SCORE = 1.5  # Below this z nothing is about to be found, so the search for neighbours is spared.
MOST_AXES = 8
ROWS_PER_CELL = (4, 12, 48)
MOST_CELLS = 2**16
PLAIN_SCORE = 3.5  # Of a covariance between neighbours, beyond what the many grids give by chance.


def bias_allowance(
    fit: Adjustment, basis: Basis, left: list[int], right: list[int], given: Sequence[Column] = ()
) -> Floats:
    """In standard errors, for each (left target, right target). The first of each are the fit's first two."""
    misses = fit.misses
    seen = np.maximum(_shared_structure(fit, left, right) - CHANCE_FINDS * misses.thinning, 0) / np.sqrt(
        fit.people
    )
    seen /= np.outer(*(np.sqrt(_share_in_doubt(fit, side)) for side in (left, right)))
    least, most = UNSEEN_PER_SEEN
    unseen = np.minimum(least + SLOW_DECAY * seen**2, most) * seen * (1 if misses.settled else UNSETTLED)
    (first, second), weights = fit.residuals[:2], fit.weights
    squares = total(lambda rows: (first[rows] * second[rows]) ** 2 @ weights[rows], len(weights))
    suspect = fit.moments.products[0, 1] ** 2 > SUSPECT_SCORE**2 * squares
    unrelated = _unrelated_rows(first, weights, basis.clusters)
    if not are_whole(weights[:1] if weights.strides == (0,) else weights):
        # Sampling weights are no copies. Residuals average zero only under them, so each carries its own.
        first, second, weights = first * weights, second * weights, all_alike(1.0, len(weights))
    weights = weights if unrelated is None else weights * unrelated
    error = np.sqrt(total(lambda rows: (first[rows] * second[rows]) ** 2 @ weights[rows], len(weights)))
    bias = 2 * _within_cells(first, second, basis, fit.means[:2], weights) / (error + 1e-12)
    if suspect and not basis.saturated:
        bias = max(bias, missed_pattern(first, second, given, weights).bias)
        bias = max(bias, kernel_bias(fit, basis, weights)) if unrelated is None else bias
    return np.asarray(np.maximum(unseen, bias))


def missed_share(fit: Adjustment, basis: Basis, place: int) -> float:
    """The share of one target's residual variance that plainly follows a few of the features."""
    residual = fit.residuals[place]
    covariance = _within_cells(residual, residual, basis, fit.means[:2], fit.weights, signed=True)
    return float(covariance / (fit.moments.products[place, place] + 1e-12))


def widening(bias: float) -> float:
    """The factor on a standard error that keeps a 95% interval's coverage under this bias."""
    return float(np.sqrt(chndtrix(0.95, 1, bias**2)) / Z_95)


def _share_in_doubt(fit: Adjustment, places: list[int]) -> Floats:
    """Only the rows in doubt add to a score's error, so the same misses weigh more where they are few."""
    unexplained = np.diag(fit.moments.products)[places] / (fit.people * fit.variance_of(places) + 1e-12)
    return np.where(fit.binary[places], np.clip(unexplained / SHARP, 1e-6, 1), 1)


def _unrelated_rows(residual: Floats, weights: Floats, clusters: Any) -> np.ndarray | None:
    """If S goes with the clusters, their rows pass for a pattern, so only one row of each is used."""
    if clusters is None:
        return None
    sizes, sums = clusters @ weights, clusters @ (weights * residual)
    if np.sum(sums**2 / np.maximum(sizes, 1e-300)) <= residual**2 @ weights / 2:
        return None
    places = clusters.indptr[:-1] + np.random.default_rng(0).random(len(sizes)) * np.diff(clusters.indptr)
    return np.bincount(clusters.indices[places[sizes > 0].astype(np.intp)], minlength=len(weights)) > 0


def _shared_structure(fit: Adjustment, left: list[int], right: list[int]) -> Floats:
    """A true dependence passes one target's structure and noise on to the other, which confounds nothing."""
    misses = fit.misses.near[left], fit.misses.near[right]
    correlations = plain_correlations(fit.moments.products, fit.people)[np.ix_(left, right)]
    shared = misses[0] @ misses[1].T
    passed_on = correlations * np.minimum.outer(*(np.sum(side**2, axis=1) for side in misses))
    return np.asarray(np.minimum(np.abs(shared), np.abs(shared - passed_on)))


def _within_cells(
    first: Floats, second: Floats, basis: Basis, means: Floats, weights: Floats, signed: bool = False
) -> float:
    """The covariance of one row's first residual with the second of the others in its cell.

    A dependence within rows adds nothing to such pairs, while a shared function of the features does. The
    cells are those of grids on one, two or three features.
    """
    axes, people = [basis.ranked[place] for place in basis.leading(means, MOST_AXES)], weights.sum()

    def weighted_values(rows: Rows) -> Floats:
        left = first[rows] * weights[rows]
        return np.array([weights[rows], left, second[rows] * weights[rows], left * second[rows]])

    @cache
    def strips(axis: int, steps: int) -> Codes:
        return np.asarray(axes[axis].scale.ranks * steps, dtype=np.intp)

    def covariances(chosen: tuple[int, ...], steps: int) -> Floats:
        def sums(rows: slice) -> list[Any]:
            cells: Any = 0
            for axis in chosen:
                cells = cells * steps + strips(axis, steps).take(axes[axis].codes[rows])
            return [np.bincount(cells, values, steps ** len(chosen)) for values in weighted(rows)]

        count, left, right, same = total(sums, len(weights))
        return np.asarray((left * right - same) / np.maximum(count - 1, 1))

    weighted, largest = held(weighted_values, len(weights), 4), 0.0
    for size in (1, 2, 3):
        cells = [
            min(people / each, 4 * len(weights), MOST_CELLS)
            for each in ROWS_PER_CELL[size == 3 :: 1 + (size != 2)]
        ]
        for steps in {max(int(count ** (1 / size)), 2) for count in cells}:
            for chosen in combinations(range(min(len(axes), 5 if size == 3 else MOST_AXES)), size):
                parts = covariances(chosen, steps)
                if abs(parts.sum()) > PLAIN_SCORE * np.sqrt(parts @ parts):
                    largest = max(largest, parts.sum() if signed else abs(parts.sum()))
    return largest
