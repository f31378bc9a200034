"""Regress several targets on one shared basis, grown until no target's residuals ask for more.

Two residuals that are orthogonal to the same terms covary only through what both fits missed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Floats
from causalfair.display.progress import progress
from causalfair.learners.basis import Basis, Ranked, Terms, stacked, weighted_sums
from causalfair.learners.candidates import Candidate, Residuals, Screen, best_two
from causalfair.learners.cholesky import DAMPING
from causalfair.learners.design import TERM_PENALTY, Design
from causalfair.learners.glm import Fit
from causalfair.learners.ridges import RidgeScreen

LEAST_VARIANCE = 1e-6  # Of a standardised target. Less than this is rounding error.
PLAIN_TIE = 4.0  # Standard errors of a correlation that chance and leftover confounding may supply.
ROUNDS = 8
SHAPE_ROUNDS = 3
SHAPES = 2
MOST_FOUND = 200
MOST_STEERING = 8
FINE_COST = 8.0
MARGIN = 6.0
ROUGH_MARGIN = 0.7  # Times the root of the number of rows.
# Among few rows, one term found by chance takes much of a real effect, so terms cost more there.
FEW_ROWS_INFLATION = ((150, 480), (1.45, 1.0))
LEAST_RETAINED = 0.2
HIDDEN_PER_TERM = 0.25
HIDDEN_IF_SHARP = ((0.15, 0.45), (0.1, 0.0))  # By the share of Y's variance that is left unexplained.
LAST_GAIN = 5.0  # A round whose terms barely paid their cost is the last.


@dataclass(frozen=True)
class Adjustment:
    """Fitted means (target, row), and what is known of the structure that they missed.

    ``near_misses`` is (target, term): the z of each term that the search added, and of the finest curves,
    capped where it would have been missed. Many terms near that threshold imply many more just below it.
    """

    targets: Floats
    means: Floats
    binary: NDArray[np.bool_]
    weights: Floats
    design: Design | None
    near_misses: Floats
    settled: bool
    retained: float  # The share of the first target's effect on the second that stays in the residuals.

    @property
    def terms(self) -> int:
        return 0 if self.design is None else len(self.design)

    def whitener(self, weights: Floats) -> Callable[[Any], Floats] | None:
        """From a sparse matrix over the rows to its products with the terms, made orthonormal."""
        if (design := self.design) is None:
            return None
        root = design.curvature(weights, 1e-3 * design.penalties())
        return lambda rows: root.forward(design.sparse_products(rows).toarray().T).T

    def in_unit(self, place: int, values: Floats) -> "Adjustment":
        """The fit with one target, a rising function of these values, replaced by the values themselves."""
        assert self.design is not None
        order, centre = np.argsort(values), np.average(values, weights=self.weights)
        spread = np.abs(values - centre).max()
        predicted = np.interp(self.means[place], self.targets[place, order], values[order])
        both = (np.array([values, predicted]) - centre) / spread
        residual, curved = both - Fit(both, self.weights, self.design, logistic=False).means
        # What is additive in logarithms has interactions in the unit, and the predictions supply them.
        if np.corrcoef(both[0], self.targets[place])[0, 1] < 1 - 1e-9:
            slope = residual * curved @ self.weights / max(curved**2 @ self.weights, 1e-12)
            residual -= curved * np.clip(slope, 0, 1.5)
        targets, means = self.targets.copy(), self.means.copy()
        targets[place], means[place] = values, values - spread * residual
        return replace(self, targets=targets, means=means)

    @cached_property
    def residuals(self) -> Floats:
        return self.targets - self.means

    @property
    def hidden_gap(self) -> float:
        """A further standard error of a gap in rates.

        Where the features nearly determine Y, each term of its fit can absorb a row that shows S's effect.
        """
        if not self.binary[1]:
            return 0.0
        information, unexplained = self.residuals[:2] ** 2 @ self.weights
        unexplained /= self.weights.sum() * np.cov(self.targets[1], aweights=self.weights, ddof=0) + 1e-12
        per_term = max(HIDDEN_PER_TERM * (1 - self.retained), np.interp(unexplained, *HIDDEN_IF_SHARP))
        return float(per_term * self.terms / (self.retained * information))


def adjust(
    targets: Floats, basis: Basis, weights: Floats, steering: int = MOST_STEERING, shaped: Sequence[int] = ()
) -> Adjustment:
    """Targets are (target, row). The first ``steering`` guide the search, and the rest are fitted at its end.

    A steering target that holds only 0 and 1 gets a logistic fit. Each ``shaped`` target adds ``SHAPES`` more
    at the end, which stand for the spread and skew of its residual.
    """
    binary = ((targets == 0) | (targets == 1)).all(axis=1)
    active, passive = np.split(np.arange(len(targets)), [steering])
    groups = [*active[binary[active], None], active[~binary[active]]]
    design = Design.of(basis)
    fine = len(design) - len(basis.curves) + np.flatnonzero(basis.fine)
    fits = [Fit(targets[g], weights, design, logistic=binary[g[0]]) for g in groups if len(g)]
    fine_scores = np.vstack([_scores_of(fine, fit) for fit in fits])
    design, found_scores, costs, settled = _search(design, fits, basis, ROUNDS)
    if len(passive):
        fits.append(Fit(targets[passive], weights, design, logistic=False))
    order = np.argsort(np.concatenate([*groups, passive, len(targets) + np.arange(SHAPES * len(shaped))]))
    if shaped:
        residuals = np.vstack([fit.targets - fit.means for fit in fits])[order[list(shaped)]]
        shapes = np.vstack([_shapes(residual, weights) for residual in residuals])
        fits.append(Fit(shapes, weights, design, logistic=False))
        # Where many targets face the first, its fit alone keeps their covariances free of bias.
        rounds = SHAPE_ROUNDS if shaped[0] == 0 or not len(passive) else 0
        design, _, shape_costs, _ = _search(design, fits[-1:], basis, rounds)
        targets, binary = np.vstack([targets, shapes]), np.pad(binary, (0, len(shapes)))
        costs = np.concatenate([costs, shape_costs])
    for fit in fits:
        fit.refit(design, steps=20 if fit.logistic else 1)

    tested = np.concatenate([fine, np.arange(basis.size, len(design))])
    scores = np.vstack([_scores_of(tested, fit) for fit in fits])
    # A final fit that separates the classes understates its terms, so the scores at their finding stand.
    scores[: len(active), : len(fine) + found_scores.shape[1]] = np.hstack([fine_scores, found_scores])
    costs = np.concatenate([np.full(len(fine), FINE_COST), costs])
    near_misses = scores * np.sqrt(costs / np.maximum(best_two(scores**2), costs))
    means = np.vstack([fit.means for fit in fits])[order]
    retained = 1.0
    if len(active) > 1 and binary[1]:
        retained = _retained(targets[0] - means[0], fits[int(binary[0])], design)
    return Adjustment(targets, means, binary, weights, design, near_misses[order], settled, retained)


def plain_correlations(first: Floats, second: Floats, weights: Floats) -> Floats:
    """The part of each pair of residuals' correlation that is beyond doubt, (first target, second target)."""
    spreads = np.sqrt(np.outer(first**2 @ weights, second**2 @ weights))
    correlations = (first * weights) @ second.T / (spreads + 1e-12)
    doubtful = PLAIN_TIE / np.sqrt(weights.sum())
    return np.asarray(correlations - correlations.clip(-doubtful, doubtful))


def _retained(cause: Floats, fit: Fit, design: Design) -> float:
    """With a nearly deterministic Y, its model absorbs part of S's effect. This is the share left over."""
    weighted = cause * fit.root_weights
    absorbed = np.sum(fit.root.forward(design.products(weighted[None]).T) ** 2)
    return max(1 - float(absorbed) / max(float(weighted @ cause), 1e-12), LEAST_RETAINED)


def _shapes(residual: Floats, weights: Floats) -> Floats:
    """Waves in a residual's rank show changes of spread and skew, and are easy to regress."""
    shapes = np.zeros((SHAPES, len(residual)))
    if residual**2 @ weights > LEAST_VARIANCE * weights.sum():
        waves = Ranked.of(residual, weights).waves(SHAPES + 1)[1:]
        shapes[: len(waves)] = waves
    return shapes


def _search(
    design: Design, fits: list[Fit], basis: Basis, rounds: int
) -> tuple[Design, Floats, Floats, bool]:
    """Grow the design and its fits. Gives the new terms' scores and costs, and whether it found all."""
    weights = fits[0].weights
    room = int(min(MOST_FOUND, weights.sum() / 3 - len(design)))
    screen, ridge_screen = Screen(basis, weights), RidgeScreen(basis, _leading_scores(fits))
    found: list[Candidate] = []
    taken = [np.zeros((sum(len(fit.targets) for fit in fits), 0))]
    settled = basis.saturated
    for _ in progress(range(rounds), "Adjusting for the features"):
        if settled or len(found) >= room:
            break
        residuals = _residuals(fits)
        candidates = [
            *screen.products(residuals, found[:16] + found[16:][-16:], 32),
            *screen.boxes(residuals, found, 20),
            *screen.bends(residuals, _leading_scores(fits), _cores(design, fits[0], len(found))),
            *ridge_screen.ridges(residuals),
        ]
        # Rounding can part rows with equal features, and a step between them would fit the target itself.
        values = stacked([candidate.values[basis.duplicates] for candidate in candidates], len(weights))
        # Once the additive fit is plainly not enough, a doubtful term is more likely to be real.
        costs = np.array([candidate.cost for candidate in candidates]) + max(MARGIN - len(found), 0)
        costs *= _chance_inflation(fits) * np.interp(weights.sum(), *FEW_ROWS_INFLATION)
        chosen, scores = _select(values, costs, design, fits, room - len(found), basis.clusters)
        settled = not chosen or best_two(scores**2).sum() - costs[chosen].sum() < LAST_GAIN
        if chosen:
            taken.append(scores)
            found += [candidates[place] for place in chosen]
            design = design.extended(values[chosen])
            for fit in fits:
                fit.refit(design, steps=2)
    rough_margin = max(ROUGH_MARGIN * np.sqrt(weights.sum()), MARGIN)
    costs = np.array([term.cost + (rough_margin if term.rough else MARGIN) for term in found])
    return design, np.hstack(taken), costs, bool(settled)


def _chance_inflation(fits: list[Fit]) -> float:
    """Correlated residuals favour the same terms by chance, and each such term hides some of their tie."""
    residuals = np.vstack([fit.targets - fit.means for fit in fits])
    return 1 + float(np.abs(np.triu(plain_correlations(residuals, residuals, fits[0].weights), 1)).max())


def _residuals(fits: list[Fit]) -> Residuals:
    values = np.vstack([fit.scaled_residuals() for fit in fits])
    variances = np.array([fit.row_weights for fit in fits for _ in fit.targets])
    totals = variances.sum(axis=1)
    shape = (variances / totals[:, None]).mean(axis=0)
    return Residuals(values.astype(np.float32), totals, shape.astype(np.float32))


def _leading_scores(fits: list[Fit]) -> Floats:
    return np.vstack([fit.scores for fit in fits])[:2]


def _cores(design: Design, fit: Fit, found: int) -> Terms:
    """The first term found, and the first two as fitted: an edge is sharper without the rest's noise."""
    first = len(design.terms) - found
    terms = design.terms[first : first + 2]
    coefficients = fit.coefficients[0, len(design) - found :][:2]
    return np.asarray(np.cumsum(coefficients[:, None] * terms, axis=0), dtype=np.float32)


def _select(
    values: Terms, costs: Floats, design: Design, fits: list[Fit], room: int, clusters: Any
) -> tuple[list[int], Floats]:
    """Forward selection by exact score tests. Gives the chosen places, and their scores (target, term)."""
    states = [_net_of_design(values, design, fit, clusters) for fit in fits]
    chosen: list[int] = []
    taken = []
    while len(chosen) < min(room, len(values)):
        scores = np.vstack(
            [
                gradient / np.sqrt(np.diag(curvature)) / robust_scale
                for gradient, curvature, _, robust_scale in states
            ]
        )
        surplus = best_two(scores**2) - costs - 3 * np.log(max(len(scores) / 2, 1))
        surplus[chosen] = -np.inf
        best = int(surplus.argmax())
        if surplus[best] <= 0:
            break
        chosen.append(best)
        taken.append(scores[:, best])
        for gradient, curvature, floor, _ in states:
            along = curvature[best] / curvature[best, best]
            gradient -= np.outer(gradient[:, best], along)
            curvature -= np.outer(curvature[best], along)
            np.fill_diagonal(curvature, np.maximum(np.diag(curvature), floor))
    return chosen, np.array(taken).T


def _net_of_design(
    values: Terms, design: Design, fit: Fit, clusters: Any
) -> tuple[Floats, Floats, Floats, Floats]:
    """The gradient and curvature of the fit's loss along new terms, once the design's terms have adapted."""
    fit.update_curvature(design)
    own = weighted_sums(values, values, fit.root_weights)
    shared = fit.root.forward(design.products(values * fit.root_weights.astype(np.float32)).T)
    residuals = fit.scaled_residuals().astype(np.float32)
    pending = design.products(residuals) - fit.logistic * fit.penalties(design) * fit.coefficients
    gradient = residuals @ values.T - fit.root.forward(pending.T).T @ shared
    floor = TERM_PENALTY + 100 * DAMPING * np.diag(own)
    curvature = own - shared.T @ shared
    np.fill_diagonal(curvature, np.maximum(np.diag(curvature), 0) + floor)
    # A few surprising rows would pass for structure, were the fitted variances taken on trust.
    squares = values**2
    excess = (residuals**2 / np.maximum(fit.weights, 1).astype(np.float32)) @ squares.T / (np.diag(own) + 1)
    if clusters is not None:
        # Chance differences between clusters would too.
        between = [((clusters @ (values * residual).T) ** 2).sum(axis=0) for residual in residuals]
        excess = np.maximum(excess, 2 * np.array(between) / (np.diag(own) + 1) - 1)
    return gradient, curvature, floor, np.sqrt(np.maximum((1 + excess) / 2, 1))


def _scores_of(places: NDArray[np.intp], fit: Fit) -> Floats:
    """Uncorrelated standard scores (target, term) for what these terms add to the others."""
    units = np.zeros((len(fit.root), len(places)))
    units[places, np.arange(len(places))] = 1
    # The triangle of a QR factors the coefficients' covariance without squaring its condition number.
    triangle = np.asarray(np.linalg.qr(fit.root.forward(units), mode="r"), dtype=float)
    scores = np.linalg.solve(triangle.T, fit.coefficients[:, places].T).T * np.sign(np.diag(triangle))
    return np.asarray(scores / fit.noise())
