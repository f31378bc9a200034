"""Ridge logistic regression on a sparse design, shared by the groups or with weights for each.

With ``s`` -1 for the protected group and +1 for the other, the log-odds are
``x @ shared + s * x @ contrast``. The search is L-BFGS in coordinates where the curvature is the identity,
which cuts a thousand steps to dozens.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import minimize
from scipy.special import expit, logit

from causalfair.data.columns import Codes, Floats
from causalfair.models.fair.design import INTERCEPT, KNOTS, Design
from causalfair.models.fair.errors import FitError
from causalfair.models.fair.people import People
from causalfair.stats.threads import one_thread

MOST_ROUNDS = 60
_STEPS_PER_ROUND = 20
_ROWS_AT_ONCE = 4_096
_EVIDENCE_ROUNDS, _EVIDENCE_STEPS = 3, 4
_PRECISION_RANGE = (0.02, 1e4)
_INTERCEPT_PRECISION = 1e-3  # Keeps an intercept finite when a group has one outcome only.
_CONVERGED = 1e-4  # In nats: the most that one more Newton step is expected to gain.


class Penalty(Protocol):
    def value_and_gradient(self, chance: Floats) -> tuple[float, Floats]:
        """The penalty, and its derivative by each row's probability."""

    def curvature_root(self, chance: Floats) -> Any:
        """A sparse ``R`` such that ``R.T @ R`` is near the second derivative by those probabilities."""


@dataclass(frozen=True, eq=False)
class Logistic:
    """``coefficients`` has one row, shared, or two: shared and contrast."""

    design: Design
    coefficients: Floats
    precision: Floats

    def log_odds(self, people: People) -> Floats:
        parts = self.design.matrix(people) @ self.coefficients.T
        log_odds: Floats = parts[:, 0] + (2 * people.group - 1) * parts[:, 1:].sum(axis=1)
        return log_odds

    def left_out_log_odds(self, people: People, labels: Codes) -> Floats:
        """Each training row's log-odds after one Newton step that forgets one of its people."""
        problem = Problem(self.design, people, labels, len(self.coefficients) > 1, 1.0)
        problem.precision, weights = self.precision, self.coefficients.ravel()
        inverse = linalg.lapack.dtrtri(problem.factor(weights, problem.data_curvature(weights)), lower=True)[
            0
        ]
        root = problem.mixing @ inverse.T
        blocks = (
            problem.matrix[start : start + _ROWS_AT_ONCE] for start in range(0, len(people), _ROWS_AT_ONCE)
        )
        variance = np.concatenate([((block @ root) ** 2).sum(axis=1) for block in blocks])
        log_odds = problem.log_odds(weights)
        chance = expit(log_odds)
        left_out: Floats = log_odds - variance * (labels - chance) / (1 - variance * chance * (1 - chance))
        return left_out


@one_thread()
def fit_logistic(
    people: People,
    labels: Codes,
    *,
    by_group: bool,
    ridge: float | None = None,
    knots: int = KNOTS,
    penalty: Penalty | None = None,
    rounds: int = MOST_ROUNDS,
) -> Logistic:
    """Without a ``ridge``, each kind of weight gets the one that makes the labels most probable."""
    design = Design.learn(people, knots)
    problem = Problem(design, people, labels, by_group, 1.0 if ridge is None else ridge)
    weights = np.zeros(len(problem.precision))
    weights[0] = logit(np.average(labels, weights=people.weights))
    curvature = problem.data_curvature(weights)
    for _ in range(_EVIDENCE_ROUNDS):
        weights = problem.descend(weights, problem.factor(weights, curvature), _STEPS_PER_ROUND // 2)
        curvature = problem.data_curvature(weights)
        if ridge is None:
            problem.tune_ridge(weights, curvature)
    problem.penalty = penalty
    for _ in range(rounds):
        weights = problem.descend(weights, problem.factor(weights, curvature), _STEPS_PER_ROUND)
        if problem.has_converged(weights, curvature):
            return Logistic(design, weights.reshape(-1, len(design.names)), problem.precision)
        curvature = problem.data_curvature(weights)
    raise FitError(
        f"The logistic model did not converge in {rounds} rounds. Give a larger ridge= or a smaller eta=."
    )


class Problem:
    """The negative log-likelihood, plus the ridge, plus any penalty."""

    def __init__(self, design: Design, people: People, labels: Codes, by_group: bool, ridge: float) -> None:
        lane = people.group if by_group else np.zeros(len(people), dtype=np.intp)
        matrix, width = design.matrix(people), len(design.names)
        lanes = 1 + by_group
        # Each group's rows use a block of columns of their own; ``mixing`` gives those blocks' weights.
        columns = matrix.indices + np.repeat(width * lane, np.diff(matrix.indptr))
        self.matrix = sparse.csr_matrix((matrix.data, columns, matrix.indptr), (len(people), lanes * width))
        self.transposed = self.matrix.T.tocsr()
        self.mixing = sparse.kron([[1, -1], [1, 1]] if by_group else [[1]], sparse.eye(width), format="csr")
        self.labels, self.counts = labels.astype(float), people.weights
        self.family = np.concatenate([design.kinds, design.kinds + 3][:lanes])
        self.free = np.tile(design.kinds == INTERCEPT, lanes)
        self.precision = np.where(self.free, _INTERCEPT_PRECISION, lanes * ridge)
        self.penalty: Penalty | None = None

    def log_odds(self, weights: Floats) -> Floats:
        log_odds: Floats = self.matrix @ (self.mixing @ weights)
        return log_odds

    def value_and_gradient(self, weights: Floats) -> tuple[float, Floats]:
        log_odds = self.log_odds(weights)
        chance = expit(log_odds)
        softplus = np.maximum(log_odds, 0) - np.log(np.maximum(chance, 1 - chance))
        value = self.counts @ (softplus - self.labels * log_odds) + self.precision @ weights**2 / 2
        slope = self.counts * (chance - self.labels)
        if self.penalty:
            penalty, by_chance = self.penalty.value_and_gradient(chance)
            value += penalty
            slope += by_chance * chance * (1 - chance)
        return float(value), self.mixing.T @ (self.transposed @ slope) + self.precision * weights

    def data_curvature(self, weights: Floats) -> Floats:
        chance = expit(self.log_odds(weights))
        scaled = self.transposed.copy()
        scaled.data *= (self.counts * chance * (1 - chance))[scaled.indices]
        curvature: Floats = (self.mixing.T @ (scaled @ self.matrix) @ self.mixing).toarray()
        return curvature

    def factor(self, weights: Floats, curvature: Floats) -> Floats:
        """The lower Cholesky factor of the whole objective's Gauss-Newton curvature."""
        total = curvature + np.diag(self.precision)
        if self.penalty:
            chance = expit(self.log_odds(weights))
            root = self.penalty.curvature_root(chance).multiply(chance * (1 - chance)).tocsr()
            root = root @ self.matrix @ self.mixing
            total += (root.T @ root).toarray()
        total[np.diag_indices_from(total)] *= (
            1 + 1e-12
        )  # Indicators are collinear, and rounding could show it.
        factor: Floats = linalg.cholesky(total, lower=True)
        return factor

    def descend(self, start: Floats, factor: Floats, steps: int) -> Floats:
        def moved(step: Floats) -> Floats:
            weights: Floats = start + linalg.solve_triangular(factor.T, step, check_finite=False)
            return weights

        def objective(step: Floats) -> tuple[float, Floats]:
            value, gradient = self.value_and_gradient(moved(step))
            return value, linalg.solve_triangular(factor, gradient, lower=True, check_finite=False)

        options = {"maxiter": steps, "ftol": 0, "gtol": np.sqrt(_CONVERGED / len(start))}
        return moved(
            minimize(objective, np.zeros_like(start), jac=True, method="L-BFGS-B", options=options).x
        )

    def has_converged(self, weights: Floats, curvature: Floats) -> bool:
        value, gradient = self.value_and_gradient(weights)
        whitened = linalg.solve_triangular(self.factor(weights, curvature), gradient, lower=True)
        return bool(whitened @ whitened / 2 <= max(_CONVERGED, 1e-10 * value))

    def tune_ridge(self, weights: Floats, curvature: Floats) -> None:
        """MacKay's evidence updates, on the quadratic that matches the likelihood at these weights."""
        pull = (curvature + np.diag(self.precision)) @ weights - self.value_and_gradient(weights)[1]
        for _ in range(_EVIDENCE_STEPS):
            inverse = linalg.lapack.dtrtri(self.factor(weights, curvature), lower=True)[0]
            best = inverse.T @ (inverse @ pull)
            determined = np.bincount(self.family, 1 - self.precision * (inverse**2).sum(axis=0))
            # One imagined weight of size 1/3 steadies the families that the data say little about.
            tuned = (determined + 1) / (np.bincount(self.family, best**2) + 0.1)
            self.precision = np.where(
                self.free, self.precision, np.clip(tuned, *_PRECISION_RANGE)[self.family]
            )
