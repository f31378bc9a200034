"""Lightly penalised least squares and logistic regression on a design that can grow."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from causalfair.data.columns import Floats
from causalfair.learners.basis import BLOCK, Basis, Terms
from causalfair.learners.cholesky import Root
from causalfair.limits import refuse_past

TERM_PENALTY = 0.3
LEVEL_PENALTY = 0.02
MOST_DENSE_LEVELS = 150
MAX_TERMS = 2_500  # Not counting the levels of the column that has most.
STALE = 20.0  # The fall in deviance after which a logistic fit's curvature is measured again.


@dataclass(frozen=True)
class Design:
    """Coefficients run over the sparse ``levels``, then the dense ``terms``."""

    levels: sparse.csr_array
    terms: Terms
    level_count: int  # The first of the terms are levels too, where few enough to be faster dense.
    disjoint: int = 0  # The leading sparse levels that share no row.

    @classmethod
    def of(cls, basis: Basis) -> "Design":
        remedy = "Pool the rarer values of the features that have many, or adjust for fewer features."
        refuse_past(MAX_TERMS, basis.size - basis.disjoint, "terms in a regression", remedy)
        count = basis.levels.shape[0]
        if count > MOST_DENSE_LEVELS:
            return cls(basis.levels, basis.curves, count, basis.disjoint)
        return cls(basis.levels[:0], np.concatenate([basis.levels.toarray(), basis.curves]), count)

    def __len__(self) -> int:
        return int(self.levels.shape[0]) + len(self.terms)

    def extended(self, terms: Terms) -> "Design":
        return replace(self, terms=np.concatenate([self.terms, terms]))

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

    def curvature(self, weights: Floats, penalties: Floats) -> Root:
        """The factor of the terms' weighted products, with the penalties on the diagonal."""
        rows, (first, rest) = self._gram(weights), np.split(penalties, [self.disjoint])
        rows[:, self.disjoint :] += np.diag(rest)
        return Root.of(self.levels[: self.disjoint] @ weights + first if self.disjoint else first, rows)

    def _gram(self, weights: Floats) -> Floats:
        """Without the rows of the disjoint levels."""
        root = np.sqrt(weights).astype(np.float32)
        dense = np.zeros((len(self.terms), len(self.terms)))
        for start in range(0, len(root), BLOCK):
            block = self.terms[:, start : start + BLOCK] * root[start : start + BLOCK]
            dense += block @ block.T
        if not self.levels.shape[0]:
            return dense
        weighted = self.levels.astype(float)
        weighted.data *= weights[weighted.indices]
        across = np.array([weighted @ term for term in self.terms])
        among = (weighted[self.disjoint :] @ self.levels.T).toarray()
        return np.block([[among, across.T[self.disjoint :]], [across, dense]])


class Fit:
    """Targets that share their row weights: any number by least squares, or one by logistic regression.

    ``root`` factors the loss's second derivative, as it was when the row weights were ``root_weights``.
    """

    def __init__(self, targets: Floats, weights: Floats, design: Design, *, logistic: bool) -> None:
        self.targets, self.weights, self.logistic = targets, weights, logistic
        self.coefficients = np.zeros((len(targets), 0))
        mean = (targets @ weights + 0.5 * logistic) / (weights.sum() + logistic)
        self.offset = (np.log(mean / (1 - mean)) if logistic else mean)[:, None]
        self.scores = np.repeat(self.offset, len(weights), axis=1)
        self.measure_curvature(design)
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
        return np.asarray(np.sqrt(np.maximum(variance, 1e-7))[:, None])

    def penalties(self, design: Design) -> Floats:
        return design.penalties() * (1 if self.logistic else 1e-3)

    def measure_curvature(self, design: Design) -> None:
        self.root_weights, self.drift = self.row_weights, 0.0
        self.root = design.curvature(self.root_weights, self.penalties(design))

    def update_curvature(self, design: Design) -> None:
        """Measuring is the dearest step, so a curvature that still serves is only extended to new terms."""
        if self.logistic and self.drift > STALE:
            self.measure_curvature(design)
        elif new := len(design) - len(self.root):
            rows = design.products(design.terms[-new:] * self.root_weights.astype(np.float32))
            rows[:, -new:] += np.diag(self.penalties(design)[-new:])
            self.root = self.root.extended(rows)

    def refit(self, design: Design, steps: int) -> None:
        """Newton's method, from the present coefficients and zero for any new terms."""
        self.coefficients = np.pad(self.coefficients, [(0, 0), (0, len(design) - self.coefficients.shape[1])])
        penalties = self.penalties(design)
        for _ in range(steps):
            self.update_curvature(design)
            slope = (
                design.products((self.targets - self.means) * self.weights) - penalties * self.coefficients
            )
            step = self.root.solve(slope.T).T
            change = design.combine(step)
            length = self._step_length(step, change, penalties) if self.logistic else 1.0
            self.coefficients += length * step
            self.scores = self.scores + length * change
            decrement = float(np.vdot(slope, step))
            self.drift += decrement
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


def additive_residuals(targets: Floats, basis: Basis, weights: Floats) -> Floats:
    """What least squares on the basis leaves of each target, (target, row), before any search."""
    return targets - Fit(targets, weights, Design.of(basis), logistic=False).means
