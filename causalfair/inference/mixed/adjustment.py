"""Regress several targets on one shared basis, grown until no target's residuals ask for more.

Two residuals that are orthogonal to the same terms covary only through what both fits missed.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from causalfair.data.columns import Floats
from causalfair.inference.mixed.basis import Basis, Terms, stacked
from causalfair.inference.mixed.candidates import Candidate, Residuals, Screen, best_two
from causalfair.inference.mixed.linear import DAMPING, TERM_PENALTY, Design, Fit
from causalfair.inference.mixed.ridges import RidgeScreen

ROUNDS = 8
MOST_FOUND = 200
MOST_SCREENED = 8
MARGIN = 6.0
LAST_GAIN = 5.0  # A round whose terms barely paid their cost is the last.


@dataclass(frozen=True)
class Adjustment:
    """Fitted means (target, row), and what is known of the structure that they missed.

    ``near_misses`` is (target, term): each hard-won term's scores, shrunk to the size at which it would
    have gone unnoticed. As with unseen species, the terms barely seen tell how much lies unseen.
    """

    targets: Floats
    means: Floats
    binary: NDArray[np.bool_]
    weights: Floats
    terms: int
    near_misses: Floats
    settled: bool

    @property
    def residuals(self) -> Floats:
        return self.targets - self.means


def adjust(targets: Floats, basis: Basis, weights: Floats) -> Adjustment:
    """Targets are (target, row). Those that hold only 0 and 1 are fitted as probabilities."""
    binary = ((targets == 0) | (targets == 1)).all(axis=1)
    logistic = binary & (np.arange(len(targets)) < MOST_SCREENED)
    groups = [[target] for target in np.flatnonzero(logistic)] + [list(np.flatnonzero(~logistic))]
    design = Design(basis.levels, basis.curves)
    fits = [Fit(targets[g], weights, design, logistic=logistic[g[0]]) for g in groups if g]
    near_misses = [_fine_scores(fits, basis)]
    room = int(min(MOST_FOUND, weights.sum() / 3 - len(design)))
    screen, ridge_screen = Screen(basis, weights), RidgeScreen(basis, _leading_scores(fits))
    found: list[Candidate] = []
    settled = False
    for _ in range(ROUNDS):
        if len(found) >= room:
            break
        residuals = _residuals(fits)
        candidates = [
            *screen.products(residuals, found[:16] + found[16:][-16:], 32),
            *screen.boxes(residuals, found, 20),
            *screen.bends(_leading_scores(fits)),
            *ridge_screen.ridges(residuals),
        ]
        values = stacked([candidate.values for candidate in candidates], len(weights))
        costs = np.array([candidate.cost for candidate in candidates]) + MARGIN
        chosen, scores = _select(values, costs, design, fits, room - len(found))
        if settled := not chosen:
            break
        near_misses.append(_shrunk(scores, costs[chosen]))
        found += [candidates[place] for place in chosen]
        design = design.extended(values[chosen])
        for fit in fits:
            fit.refit(design, steps=2)
        if settled := best_two(scores[:MOST_SCREENED] ** 2).sum() - costs[chosen].sum() < LAST_GAIN:
            break
    for fit in fits:
        fit.refit(design, steps=20 if fit.logistic else 1)
    order = np.argsort([target for group in groups for target in group])
    means = np.vstack([fit.means for fit in fits])[order]
    return Adjustment(targets, means, logistic, weights, len(design), np.hstack(near_misses)[order], settled)


def _residuals(fits: list[Fit]) -> Residuals:
    values = np.vstack([fit.scaled_residuals() for fit in fits])[:MOST_SCREENED]
    variances = np.array([fit.row_weights for fit in fits for _ in fit.targets][:MOST_SCREENED])
    totals = variances.sum(axis=1)
    shape = (variances / totals[:, None]).mean(axis=0)
    return Residuals(values.astype(np.float32), totals, shape.astype(np.float32))


def _leading_scores(fits: list[Fit]) -> Floats:
    return np.vstack([fit.scores for fit in fits])[:2]


def _select(
    values: Terms, costs: Floats, design: Design, fits: list[Fit], room: int
) -> tuple[list[int], Floats]:
    """Forward selection by exact score tests. Gives the chosen places, and their scores (target, term)."""
    states = [_net_of_design(values, design, fit) for fit in fits]
    chosen: list[int] = []
    taken = []
    while len(chosen) < min(room, len(values)):
        scores = np.vstack(
            [slope / np.sqrt(np.diag(curvature)) / wary for slope, curvature, _, wary in states]
        )
        heeded = scores[:MOST_SCREENED]
        surplus = best_two(heeded**2) - costs - 3 * np.log(max(len(heeded) / 2, 1))
        surplus[chosen] = -np.inf
        best = int(surplus.argmax())
        if surplus[best] <= 0:
            break
        chosen.append(best)
        taken.append(scores[:, best])
        for slope, curvature, floor, _ in states:
            along = curvature[best] / curvature[best, best]
            slope -= np.outer(slope[:, best], along)
            curvature -= np.outer(curvature[best], along)
            np.fill_diagonal(curvature, np.maximum(np.diag(curvature), floor))
    return chosen, np.array(taken).T


def _net_of_design(values: Terms, design: Design, fit: Fit) -> tuple[Floats, Floats, Floats, Floats]:
    """The slope and curvature of the fit's loss along new terms, once the design's terms have adapted."""
    if fit.logistic:
        fit.measure_curvature(design)
    weighted = values * fit.row_weights.astype(np.float32)
    own = (weighted @ values.T).astype(float)
    shared = linalg.solve_triangular(fit.root, design.products(weighted).T, lower=True, check_finite=False)
    residuals = fit.scaled_residuals().astype(np.float32)
    pending = design.products(residuals) - fit.logistic * fit.penalties(design) * fit.coefficients
    slope = residuals @ values.T - linalg.solve_triangular(fit.root, pending.T, lower=True).T @ shared
    floor = TERM_PENALTY + 100 * DAMPING * np.diag(own)
    curvature = own - shared.T @ shared
    np.fill_diagonal(curvature, np.maximum(np.diag(curvature), 0) + floor)
    # A few surprising rows would pass for structure, were the fitted variances taken on trust.
    squares = values**2
    excess = (residuals**2 / np.maximum(fit.weights, 1).astype(np.float32)) @ squares.T / (np.diag(own) + 1)
    return slope, curvature, floor, np.sqrt(np.maximum((1 + excess) / 2, 1))


def _fine_scores(fits: list[Fit], basis: Basis) -> Floats:
    """What the finest curves add: where they still matter, finer ones would too."""
    places = basis.levels.shape[0] + np.flatnonzero(basis.fine)
    scores = []
    for fit in fits:
        unit = np.eye(len(fit.root))[:, places]
        covariance = linalg.cho_solve((fit.root, True), unit)[places]
        whitened = np.linalg.solve(np.linalg.cholesky(covariance), fit.coefficients[:, places].T).T
        noise = np.sqrt(np.maximum((fit.targets - fit.means) ** 2 @ fit.weights / fit.weights.sum(), 1e-7))
        scores.append(whitened if fit.logistic else whitened / noise[:, None])
    return _shrunk(np.vstack(scores), np.full(len(places), 8.0))


def _shrunk(scores: Floats, costs: Floats) -> Floats:
    return np.asarray(scores * np.sqrt(costs / np.maximum(best_two(scores**2), costs)))
