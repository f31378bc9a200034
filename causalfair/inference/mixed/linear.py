"""Lightly penalised least squares and logistic regression on a design that can grow."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit

from causalfair.data.columns import Floats
from causalfair.inference.mixed.basis import BLOCK, Basis, Terms

TERM_PENALTY = 0.3
LEVEL_PENALTY = 0.02
MOST_DENSE_LEVELS = 150
DAMPING = 3e-6  # Covers single precision's rounding. It slows a Newton step without moving the optimum.


@dataclass(frozen=True)
class Design:
    """Coefficients run over the sparse ``levels``, then the dense ``terms``."""

    levels: sparse.csr_array
    terms: Terms
    level_count: int  # The first of the terms are levels too, where few enough to be faster dense.

    @classmethod
    def of(cls, basis: Basis) -> "Design":
        count = basis.levels.shape[0]
        if count > MOST_DENSE_LEVELS:
            return cls(basis.levels, basis.curves, count)
        return cls(basis.levels[:0], np.concatenate([basis.levels.toarray(), basis.curves]), count)

    def __len__(self) -> int:
        return int(self.levels.shape[0]) + len(self.terms)

    def extended(self, terms: Terms) -> "Design":
        return Design(self.levels, np.concatenate([self.terms, terms]), self.level_count)

    def penalties(self) -> Floats:
        return np.repeat([LEVEL_PENALTY, TERM_PENALTY], [self.level_count, len(self) - self.level_count])

    def combine(self, coefficients: Floats) -> Floats:
        """(target, coefficient) to (target, row)."""
        on_levels, on_terms = np.split(coefficients.astype(np.float32), [self.levels.shape[0]], axis=1)
        combined = np.asarray(on_terms @ self.terms, dtype=float)
        return combined + on_levels @ self.levels if on_levels.size else combined

    def products(self, vectors: Floats | Terms) -> Floats:
        """(vector, row) to (vector, coefficient)."""
        single = vectors.astype(np.float32, copy=False)
        dense = np.asarray(single @ self.terms.T, dtype=float)
        return np.hstack([(self.levels @ single.T).T, dense]) if self.levels.shape[0] else dense

    def gram(self, weights: Floats) -> Floats:
        root = np.sqrt(weights).astype(np.float32)
        dense = np.zeros((len(self.terms), len(self.terms)))
        for start in range(0, len(root), BLOCK):
            block = self.terms[:, start : start + BLOCK] * root[start : start + BLOCK]
            dense += block @ block.T
        if not self.levels.shape[0]:
            return dense
        weighted = self.levels.copy()
        weighted.data *= weights[weighted.indices]
        across = np.array([weighted @ term for term in self.terms]).T
        among = (weighted.astype(float) @ self.levels.T).toarray()
        return np.block([[among, across], [across.T, dense]])


class Fit:
    """Targets that share their row weights: any number by least squares, or one by logistic regression."""

    def __init__(self, targets: Floats, weights: Floats, design: Design, *, logistic: bool) -> None:
        self.targets, self.weights, self.logistic = targets, weights, logistic
        self.coefficients = np.zeros((len(targets), 0))
        mean = (targets @ weights + 0.5 * logistic) / (weights.sum() + logistic)
        self.offset = (np.log(mean / (1 - mean)) if logistic else mean)[:, None]
        self.scores = np.repeat(self.offset, len(weights), axis=1)
        self.root = np.zeros((0, 0))
        self.refit(design, steps=3 if logistic else 2)

    @property
    def means(self) -> Floats:
        return expit(self.scores) if self.logistic else self.scores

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
        """The residuals' standard deviation, with a floor that keeps the search from chasing rounding."""
        if self.logistic:
            return 1.0
        variance = (self.targets - self.means) ** 2 @ self.weights / self.weights.sum()
        return np.sqrt(np.maximum(variance, 1e-7))[:, None]

    def penalties(self, design: Design) -> Floats:
        return design.penalties() * (1 if self.logistic else 1e-3)

    def measure_curvature(self, design: Design) -> None:
        """Keeps the Cholesky factor of the loss's second derivative, as ``root``."""
        curvature = design.gram(self.row_weights) + np.diag(self.penalties(design))
        curvature[np.diag_indices(len(design))] *= 1 + DAMPING
        self.root = linalg.cholesky(curvature, lower=True, check_finite=False)

    def refit(self, design: Design, steps: int) -> None:
        """Newton's method, from the present coefficients and zero for any new terms."""
        self.coefficients = np.pad(self.coefficients, [(0, 0), (0, len(design) - self.coefficients.shape[1])])
        penalties = self.penalties(design)
        decrement = np.inf
        for _ in range(steps):
            if len(self.root) < len(design) or (self.logistic and decrement > 20):
                self.measure_curvature(design)
            slope = (
                design.products((self.targets - self.means) * self.weights) - penalties * self.coefficients
            )
            step = linalg.cho_solve((self.root, True), slope.T, check_finite=False).T
            change = design.combine(step)
            length = self._step_length(step, change, penalties) if self.logistic else 1.0
            self.coefficients += length * step
            self.scores = self.scores + length * change
            decrement = float(np.vdot(slope, step))
            if self.logistic and decrement < 0.05:
                break

    def _step_length(self, step: Floats, change: Floats, penalties: Floats) -> float:
        def loss(length: float) -> float:
            margin = (1 - 2 * self.targets[0]) * (self.scores[0] + length * change[0])
            misfit = np.maximum(margin, 0) + np.log1p(np.exp(-np.abs(margin)))
            return float(misfit @ self.weights + (self.coefficients + length * step)[0] ** 2 @ penalties / 2)

        length, start = 1.0, loss(0.0)
        while length > 1e-3 and loss(length) > start:
            length /= 2
        return length
