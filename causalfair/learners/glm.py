"""The one generalised linear model: penalised least squares and logistic regression, by Newton's method."""

from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise
from typing import Any, Protocol

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit, softmax

from causalfair.data.columns import Floats
from causalfair.learners.cholesky import Root
from causalfair.learners.design import CrossProducts, Design

# A logistic fit's curvature is measured again after this fall in deviance, in all and for each person.
STALE, STALE_PER_PERSON = 20.0, 0.004
LEAST_NOISE = 1e-7  # A variance that keeps the search from chasing rounding.
_MODE_ROUNDS, _MODE_STEPS = 100, 3
_MODE_TOLERANCE = 1e-13  # The fall in deviance for each person that one more step may still promise.


class Penalty(Protocol):
    """A further term of a binary logistic fit's loss, which depends on the fitted probabilities."""

    def value_and_gradient(self, chance: Floats) -> tuple[float, Floats]:
        """The penalty, and its derivative by each row's probability."""

    def curvature_root(self, chance: Floats) -> Any:
        """A sparse ``R`` such that ``R.T @ R`` is near the second derivative by those probabilities."""


@dataclass(frozen=True, eq=False)
class Solution:
    """The scores of some targets are ``offsets`` plus the design times ``coefficients`` (target, term)."""

    logistic: bool
    offsets: Floats
    coefficients: Floats

    def padded(self, terms: int) -> Floats:
        return _padded(self.coefficients, terms)


def _padded(coefficients: Floats, terms: int) -> Floats:
    """Zero for any new terms."""
    return np.hstack([coefficients, np.zeros((len(coefficients), terms - coefficients.shape[1]))])


class Fit:
    """Targets (target, row) that share their row weights, on a design that can grow.

    By least squares each target is fitted apart. The targets of a logistic fit are the shares of each class
    but a baseline, so one target is a binary outcome. ``precision`` is that of each coefficient's normal
    prior about zero. Without it the design's light ridge shrinks towards the targets' means, and a few steps
    are taken at once, unless the fit is to stay at a ``start``. ``plain`` are the products of the design's
    leading terms under the weights, if they are at hand.

    ``root`` factors the loss's second derivative, as it was when the row weights were ``root_weights``.
    """

    def __init__(
        self,
        targets: Floats,
        weights: Floats,
        design: Design,
        *,
        logistic: bool,
        precision: "Floats | None" = None,
        start: Solution | None = None,
        plain: CrossProducts | None = None,
    ) -> None:
        self.targets, self.weights, self.logistic, self.precision = targets, weights, logistic, precision
        self.penalty: Penalty | None = None
        self.coefficients = np.zeros((len(targets), len(design)))
        self.offsets, self.scores, self.drift = np.zeros(len(targets)), np.zeros(targets.shape), np.inf
        if start is not None:
            self.offsets = start.offsets
            self.start_at(design, start.padded(len(design)))
        elif precision is None:
            mean = (targets @ weights + 0.5 * logistic) / (weights.sum() + logistic)
            self.offsets = np.log(mean / (1 - mean)) if logistic else mean
            self.scores += self.offsets[:, None]
            if plain is not None:
                self.root_weights, self.drift = self.row_weights, 0.0
                factor = self.root_weights.sum() / weights.sum()
                self.root = design.root([factor * part for part in plain], self.penalties(design))
            self.refit(design, steps=3 if logistic else 2)

    @property
    def _float_type(self) -> Any:
        """Least squares keeps targets that come in single precision so."""
        return np.float32 if self.targets.dtype == np.float32 and not self.logistic else np.float64

    @property
    def solution(self) -> Solution:
        return Solution(self.logistic, self.offsets, self.coefficients)

    @property
    def means(self) -> Floats:
        return _chances(self.scores) if self.logistic else self.scores

    @property
    def row_weights(self) -> Floats:
        if not self.logistic:
            return self.weights
        mean = self.means[0]
        return np.asarray(self.weights * np.maximum(mean * (1 - mean), 1e-9))

    def scaled_residuals(self) -> Floats:
        """Weighted residuals whose sum against a term has the variance that ``row_weights`` gives."""
        return np.asarray((self.targets - self.means) * self.weights / self.noise())

    def noise(self) -> "Floats | float":
        """The residuals' standard deviation."""
        if self.logistic:
            return 1.0
        variance = (self.targets - self.means) ** 2 @ self.weights / self.weights.sum()
        return np.asarray(np.sqrt(np.maximum(variance, LEAST_NOISE))[:, None])

    def penalties(self, design: Design) -> Floats:
        if self.precision is not None:
            return self.precision
        return design.penalties(self.logistic)

    def start_at(self, design: Design, coefficients: Floats) -> None:
        self.coefficients, self.scores = coefficients, design.combine(coefficients, self._float_type)
        self.scores += self.offsets[:, None].astype(self._float_type)

    def information(self, design: Design) -> Floats:
        """The Hessian of the negative log-likelihood, by the flattened coefficients."""
        if self._multinomial:
            chances, places = self.means, range(len(self.targets))
            blocks = np.empty((len(chances), len(design), len(chances), len(design)))
            for one, other in combinations_with_replacement(places, 2):
                gram = design.gram(self.weights * chances[one] * np.abs((one == other) - chances[other]))
                blocks[one, :, other] = blocks[other, :, one] = gram if one == other else -gram
            return blocks.reshape(self.coefficients.size, -1)
        return design.gram(self.row_weights)

    def measure_curvature(self, design: Design, information: "Floats | None" = None) -> None:
        """An ``information`` that is at hand saves the pass over the rows."""
        self.root_weights, self.drift = self.row_weights, 0.0
        if self.precision is None:
            self.root = design.curvature(self.root_weights, self.penalties(design))
            return
        information = self.information(design) if information is None else information
        curvature = information + np.diag(np.resize(self.precision, len(information)))
        if self.penalty:  # Gauss and Newton's approximation, which cannot be indefinite.
            chance = self.means[0]
            root = design.sparse_products(self.penalty.curvature_root(chance).multiply(chance * (1 - chance)))
            curvature += (root.T @ root).toarray()
        self.root = Root.of(np.zeros(0), curvature, design.damping)

    def update_curvature(self, design: Design) -> None:
        """Measuring is the dearest step, so a curvature that still serves is only extended to new terms."""
        stale = max(STALE, STALE_PER_PERSON * self.weights.sum())
        if np.isinf(self.drift) or (self.logistic and self.drift > stale):
            self.measure_curvature(design)
        elif new := len(design) - len(self.root):
            rows = design.products(design.terms[-new:] * self.root_weights.astype(np.float32))
            rows[:, -new:] += np.diag(self.penalties(design)[-new:])
            self.root = self.root.extended(rows)

    def refit(self, design: Design, steps: int, tolerance: float = 0.05) -> bool:
        """Newton steps from the present coefficients, and zero for any new terms. True once converged.

        With a ``precision`` the curvature stays as last measured, and L-BFGS corrects it from step to step.
        """
        self.coefficients = _padded(self.coefficients, len(design))
        penalties, shortest = self.penalties(design), 1e-3 if self.precision is None else 1e-9
        loss, residuals = self._loss(self.scores, self.coefficients, penalties)
        path: list[tuple[Floats, Floats]] = []
        for _ in range(steps):
            if self.precision is None:
                self.update_curvature(design)
                path.clear()
            descent = design.products(residuals) - penalties * self.coefficients
            path.append((self.coefficients, descent))
            step = self._newton_step(path)
            change, length = design.combine(step), 1.0
            while True:
                scores, coefficients = self.scores + length * change, self.coefficients + length * step
                trial, residuals = self._loss(scores, coefficients, penalties)
                if trial <= loss or length <= shortest:
                    break
                length /= 2
            self.scores, self.coefficients, loss = scores, coefficients, trial
            decrement = float(np.vdot(descent, step))
            self.drift += decrement
            if self.logistic and decrement < tolerance:
                return True
        return not self.logistic

    def misfit(self) -> tuple[float, Floats]:
        """A logistic fit's loss without its ridge, and the weighted residuals. Both add over chunks."""
        return self._loss(self.scores, self.coefficients, np.zeros(self.coefficients.shape[1]))

    def converge(
        self, design: Design, rounds: int, steps: int, tolerance: float, information: "Floats | None" = None
    ) -> bool:
        """Measure the curvature and refit, until a step promises less than ``tolerance`` in deviance."""
        for done in range(rounds):
            self.measure_curvature(design, None if done else information)
            if self.refit(design, steps, tolerance):
                return True
        return False

    def covariance_root(self) -> Floats:
        """``R`` whose ``R @ R.T`` inverts the curvature as last measured, for a fit with a ``precision``."""
        return np.asarray(lapack.dtrtri(self.root.lower, lower=True)[0].T)

    @property
    def _multinomial(self) -> bool:
        return self.logistic and len(self.targets) > 1

    def _newton_step(self, path: list[tuple[Floats, Floats]]) -> Floats:
        """The two-loop recursion of L-BFGS over the coefficients and negative gradients so far."""
        pairs = [(later[0] - earlier[0], earlier[1] - later[1]) for earlier, later in pairwise(path)]
        moves = [(move, turn, product) for move, turn in pairs if (product := np.vdot(move, turn)) > 0]
        step, shares = path[-1][1], []
        for move, turn, product in reversed(moves):
            shares.append(np.vdot(move, step) / product)
            step = step - shares[-1] * turn
        step = self.root.solve(step.reshape(-1, len(self.root)).T).T.reshape(step.shape)
        for _, turn, product in moves[-1:]:  # The latest move shows by how much the curvature has changed.
            step *= product / np.sum(self.root.forward(turn.reshape(-1, 1)) ** 2)
        for (move, turn, product), share in zip(moves, reversed(shares), strict=True):
            step = step + (share - np.vdot(turn, step) / product) * move
        return step

    def _loss(self, scores: Floats, coefficients: Floats, penalties: Floats) -> tuple[float, Floats]:
        """The loss, which least squares has no use for, and its negative derivative by the scores."""
        if not self.logistic:
            return 0.0, (self.targets - scores) * self.weights.astype(scores.dtype, copy=False)
        chances = _chances(scores)
        # The likeliest class gives the log-partition without another exponential, and without overflow.
        if len(scores) == 1:
            likeliest = np.maximum(chances[0], 1 - chances[0])
            misfit = np.maximum(scores[0], 0) - np.log(likeliest) - self.targets[0] * scores[0]
        else:
            likeliest = np.maximum(chances.max(axis=0), 1 - chances.sum(axis=0))
            misfit = scores.max(axis=0, initial=0) - np.log(likeliest) - (self.targets * scores).sum(axis=0)
        loss = misfit @ self.weights + (coefficients**2 @ penalties).sum() / 2
        residuals = (self.targets - chances) * self.weights
        if self.penalty:
            value, gradient = self.penalty.value_and_gradient(chances[0])
            loss, residuals = loss + value, residuals - gradient * chances * (1 - chances)
        return float(loss), residuals


def _chances(scores: Floats) -> Floats:
    if len(scores) == 1:
        return np.asarray(expit(scores))
    return np.asarray(softmax(np.pad(scores, [(1, 0), (0, 0)]), axis=0)[1:])


def logistic_mode(matrix: Any, counts: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """The posterior mode (column, class after the first) of ``counts[row, class]`` on ``matrix[row]``.

    ``precision`` is that of each column's normal prior. The second array turns standard normals into
    flattened deviations from the mode, as in Laplace's approximation.
    """
    design, totals = Design.of_matrix(matrix), counts.sum(axis=1)
    shares = counts.T[1:] / np.where(totals > 0, totals, 1)
    if not len(shares):
        return np.zeros((len(design), 0)), np.zeros((0, 0))
    fit = Fit(shares, totals, design, logistic=True, precision=precision)
    if not fit.converge(design, _MODE_ROUNDS, _MODE_STEPS, _MODE_TOLERANCE * totals.sum()):
        raise FloatingPointError("The logistic regression did not converge.")
    fit.measure_curvature(design)
    by_column = np.arange(fit.coefficients.size).reshape(fit.coefficients.shape).T.ravel()
    return fit.coefficients.T, fit.covariance_root()[by_column]


def linear_mode(matrix: Any, targets: Floats, weights: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Ridge regression's coefficients (column, target) of ``targets[row, target]`` on ``matrix[row]``.

    The second array turns standard normals into one target's deviations from them, for errors of variance 1.
    """
    design = Design.of_matrix(matrix)
    fit = Fit(targets.T, weights, design, logistic=False, precision=precision)
    fit.converge(design, rounds=1, steps=2, tolerance=0)
    return fit.coefficients.T, fit.covariance_root()
