"""Fitted means, and what is known of the structure that their fit missed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Codes, Floats, spaced
from causalfair.learners.basis import gram
from causalfair.learners.candidates import best_two
from causalfair.learners.newton import Regression, least_squares
from causalfair.stats.chunks import CHUNK, WHOLE, Rows, gathered, is_large, weighted_sum
from causalfair.threads import lazy

LEAST_VARIANCE = 1e-6  # Of a standardised target. Less than this is rounding error.
HIDDEN_PER_TERM = 0.25
HIDDEN_IF_SHARP = ((0.15, 0.45), (0.1, 0.0))  # By the share of Y's variance that is left unexplained.


@dataclass(frozen=True, eq=False)
class Misses:
    """The z (target, term) of the finest curves and the found terms, which are at ``places`` in the design.

    A term would have been missed below its threshold, times the ``thinning`` of the rows that screened it.
    ``unfitted`` holds the z of what a fit on all rows left: its last step, and terms too slight to add.
    """

    places: Codes
    scores: Floats
    thresholds: Floats
    settled: bool = True  # Whether the search ended by finding nothing more.
    thinning: float = 1.0
    unfitted: Floats | None = None

    @classmethod
    def none(cls, targets: int) -> "Misses":
        return cls(np.zeros(0, dtype=np.intp), np.zeros((targets, 0)), np.zeros(0))

    @lazy
    def near(self) -> Floats:
        """The scores, capped at the thresholds. Many terms near these imply many more just below them."""
        limits = self.thresholds * self.thinning
        near = self.scores * np.sqrt(limits / np.maximum(best_two(self.scores**2), limits))
        return near if self.unfitted is None else np.hstack([near, self.unfitted])


class Moments(NamedTuple):
    """Weighted sums of the residuals' products, and of the targets and their squares."""

    products: Floats
    sums: Floats
    squares: Floats

    @classmethod
    def of(cls, targets: Floats, means: Floats, weights: Floats) -> "Moments":
        rooted = targets - means
        rooted *= np.sqrt(weights).astype(rooted.dtype)
        return cls(gram(rooted), targets @ weights, np.einsum("tr,tr,r->t", targets, targets, weights))


@dataclass(frozen=True, eq=False)
class Adjustment:
    """``targets`` and ``means`` are (target, row). Among many rows they may hold the first two alone."""

    targets: Floats
    means: Floats
    binary: NDArray[np.bool_]
    weights: Floats
    moments: Moments
    misses: Misses
    regression: Regression | None = None
    retained: float = 1.0  # The share of the first target's effect on the second that stays in the residuals.
    terms: int = -1

    def __post_init__(self) -> None:
        if self.terms < 0:
            object.__setattr__(self, "terms", len(self.regression.span) if self.regression else 0)

    def at(self, rows: Rows, places: Sequence[int]) -> tuple[Floats, Floats]:
        """These targets and their means. Only one or two are sure to come in double precision."""
        if max(places) < len(self.means):
            targets, means = self.targets[:, rows], self.means[:, rows]
        else:
            assert self.regression is not None
            fits = self.regression.fits(rows)[1]
            targets = self.regression.in_order([fit.targets for fit in fits], np.float32)
            means = self.regression.in_order([fit.means for fit in fits], np.float32)
        dtype = float if len(places) <= 2 else means.dtype
        return targets[list(places)].astype(dtype, copy=False), means[list(places)].astype(dtype, copy=False)

    @lazy
    def residuals(self) -> Floats:
        return self.targets - self.means

    @lazy
    def people(self) -> float:
        return float(self.weights.sum())

    def variance_of(self, places: Any) -> Floats:
        """The targets' whole variances."""
        return np.asarray(
            self.moments.squares[places] / self.people - (self.moments.sums[places] / self.people) ** 2
        )

    def whitener(self, weights: Floats) -> Callable[[Any], Floats] | None:
        """From a sparse matrix over the rows to its products with the terms, made orthonormal."""
        if self.regression is None:
            return None
        span = self.regression.span
        root = span.template.root(span.cross_products(weights), span.penalties(logistic=False))

        def products(matrix: Any) -> Floats:
            if not is_large(span.basis.rows):
                return np.asarray(span.template.sparse_products(matrix).toarray())
            parts, rows = [], np.unique(matrix.indices)
            for start in range(0, len(rows), CHUNK):
                some = rows[start : start + CHUNK]
                parts.append(span.at(some).design.sparse_products(matrix[:, some]))
            return (
                np.asarray(sum(parts[1:], parts[0]).toarray())
                if parts
                else np.zeros((matrix.shape[0], len(span)))
            )

        def whitened(matrix: Any) -> Floats:
            size = (
                max(CHUNK * matrix.shape[0] // max(matrix.nnz, 1), 1) if is_large(span.basis.rows) else WHOLE
            )
            starts = range(0, matrix.shape[0], size)
            return np.vstack([root.forward(products(matrix[start : start + size]).T).T for start in starts])

        return whitened

    def in_unit(self, values: Floats) -> "Adjustment":
        """The first two targets, with the second replaced by these values, in which it rises."""
        assert self.regression is not None
        weights, some = self.weights, spaced(len(values), WHOLE)
        centre = float(weighted_sum(values, weights)) / self.people
        spread = float(max(values.max() - centre, centre - values.min()))
        scale, amounts = np.sort(self.targets[1, some]), np.sort(values[some])
        both = gathered(
            lambda rows: (
                (np.array([values[rows], np.interp(self.means[1, rows], scale, amounts)]) - centre) / spread
            ),
            len(values),
        )
        both -= least_squares(self.regression.span, both).regression.means()
        residual, curved = both
        # What is additive in logarithms has interactions in the unit, and the predictions supply them.
        if amounts[0] < amounts[-1] and np.corrcoef(amounts, scale)[0, 1] < 1 - 1e-9:
            slope = weighted_sum(residual * curved, weights) / max(weighted_sum(curved**2, weights), 1e-12)
            residual -= curved * float(np.clip(slope, 0, 1.5))
        return self._with_outcome(values - centre, spread * residual)

    def _with_outcome(self, values: Floats, residuals: Floats) -> "Adjustment":
        targets, means = self.targets[:2].copy(), self.means[:2].copy()
        targets[1] = values
        means[1] = targets[1] - residuals
        return replace(self, targets=targets, means=means)

    @property
    def hidden_gap(self) -> float:
        """A further standard error of a gap in rates.

        Where the features nearly determine Y, each term of its fit can absorb a row that shows S's effect.
        """
        if not self.binary[1]:
            return 0.0
        information, unexplained = np.diag(self.moments.products)[:2]
        unexplained /= self.people * self.variance_of(1) + 1e-12
        per_term = max(HIDDEN_PER_TERM * (1 - self.retained), np.interp(unexplained, *HIDDEN_IF_SHARP))
        return float(per_term * self.terms / (self.retained * information))
