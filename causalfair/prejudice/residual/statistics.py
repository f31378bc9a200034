"""P-values for the covariance of two sets of residuals, with room for the bias that their fits may leave."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, chndtr

from causalfair.data.columns import Floats
from causalfair.learners.basis import weighted_sums
from causalfair.learners.ranks import Terms
from causalfair.stats.chunks import CHUNK, EVERY_ROW, Rows, float_type, gathered, total
from causalfair.threads import lazy

LEAST_EXPECTED = 5.0  # Rows that a pair of classes needs for a chi-squared law to hold.
MOST_COMPONENTS = 150
MOST_NOISE = 0.2  # The share by which an observed variance may be discounted.


class Pair(NamedTuple):
    """On some rows, each side's first residual and the variance that the fit expects of it."""

    first: Floats
    second: Floats
    first_variance: Floats
    second_variance: Floats


class Covariances(NamedTuple):
    """For each (left target, right target), the sum of products and two estimates of its variance."""

    sums: Floats
    observed: Floats
    expected: Floats
    variances: Floats  # Each target's total, the left ones first.


@dataclass(frozen=True, eq=False)
class Sides:
    """Two sets of residuals, by their places among some targets.

    ``at`` gives the residuals and the expected variances (target, row) of the targets at some places.
    ``products`` are all targets' weighted sums of products, where a joint test needs them.
    """

    at: Callable[[Rows, Sequence[int]], tuple[Any, Any]]
    weights: Floats
    left: list[int]
    right: list[int]
    products: Floats | None = None

    def pair(self, rows: Rows) -> Pair:
        return self._whole_pair if rows is EVERY_ROW else self._pair(rows)

    def _pair(self, rows: Rows) -> Pair:
        residuals, variances = self.at(rows, [self.left[0], self.right[0]])
        return Pair(*residuals.astype(float, copy=False), *np.broadcast_to(variances, residuals.shape))

    @lazy
    def _whole_pair(self) -> Pair:
        return self._pair(EVERY_ROW)

    def sums(self, values: Callable[[Pair], Any]) -> Any:
        """The weighted sums of one or several functions of the first pair."""
        return total(lambda rows: np.asarray(values(self.pair(rows))) @ self.weights[rows], len(self.weights))

    def values(self, values: Callable[[Pair], Any]) -> Floats:
        return np.asarray(gathered(lambda rows: values(self.pair(rows)), len(self.weights)))

    @lazy
    def covariances(self) -> Covariances:
        def sums(rows: slice) -> list[Floats]:
            residuals, variances = self.at(rows, [*self.left, *self.right])
            (left, right), (own, other) = (
                np.split(each, [len(self.left)]) for each in (residuals, variances)
            )
            weights = self.weights[rows]
            # A variance that is the same in every row has one column.
            spread = (weights.sum(keepdims=True) if variances.shape[1] == 1 else weights).astype(
                variances.dtype
            )
            weighted = left * weights.astype(left.dtype)
            parts = [
                weighted @ right.T,
                (weighted * left) @ (right**2).T,
                (own * spread) @ other.T,
                variances @ spread,
            ]
            return [part.astype(float) for part in parts]

        return Covariances(*total(sums, len(self.weights), CHUNK))

    def scores(self) -> Floats:
        """The standard score of each pair's covariance, (left target, right target).

        The observed variance is too small when rare values happen not to meet, and the expected one when
        they do, so the larger serves.
        """
        sums, observed, expected, _ = self.covariances
        return np.asarray(sums / np.sqrt(np.maximum(observed, expected) + 1e-12))

    def first_score(self) -> float:
        """The score of the first pair's covariance, given the left residuals, as a regression's t would be.

        The observed variance takes over only where it exceeds the expected one by more than its own noise.
        """

        def values(pair: Pair) -> list[Floats]:
            product = pair.first * pair.second
            return [product, product**2, (product**2) ** 2, pair.first**2 * pair.second_variance]

        covariance, observed, fourth, expected = self.sums(values)
        noise = min(np.sqrt(fourth) / max(observed, 1e-12), MOST_NOISE)
        return float(covariance / np.sqrt(max(observed / (1 + noise), expected) + 1e-12))

    def whitening(self, places: list[int]) -> Floats:
        """To uncorrelated residuals of unit variance, without the directions in which none vary."""
        assert self.products is not None
        totals = dict(zip([*self.left, *self.right], self.covariances.variances, strict=True))
        scales = np.sqrt([totals[place] for place in places])
        spreads, axes = np.linalg.eigh(self.products[np.ix_(places, places)] / np.outer(scales, scales))
        kept = spreads > 0.01
        return np.asarray((axes[:, kept] * np.sqrt(self.weights.sum() / spreads[kept])).T / scales)


def smallest_of(p_values: Floats) -> float:
    """Bonferroni's correction; NaN for an empty family."""
    return float(min(p_values.min() * p_values.size, 1)) if p_values.size else np.nan


def contrast_scores(parts: Callable[[slice], tuple[Any, Any, Terms, Terms]], weights: Floats) -> Floats:
    """Scores of a sum, weighted by each product of one contrast and another.

    ``parts`` gives the summands on some rows, their expected variances, and the two sets of contrasts.
    """

    def sums(rows: slice) -> list[Floats]:
        values, expected, contrasts, others = parts(rows)
        squares, other_squares = contrasts**2, others**2
        return [
            weighted_sums(contrasts, others, values * weights[rows]),
            *(weighted_sums(squares, other_squares, each * weights[rows]) for each in (values**2, expected)),
        ]

    covariances, *variances = total(sums, len(weights), CHUNK)
    return np.asarray(covariances / np.sqrt(np.maximum(*variances) + 1e-6))


@dataclass(frozen=True)
class Association:
    """Pillai's trace times the number of rows, which for two classifications is Pearson's statistic."""

    statistic: float
    null_mean: float
    null_variance: float
    ceiling: float
    influence: Floats  # Of each row on the statistic, up to a factor.

    @classmethod
    def between(cls, sides: Sides, left: list[int], right: list[int], spare_rows: float) -> "Association":
        """``spare_rows`` is the number of rows less the number of terms that were fitted."""
        assert sides.products is not None
        rotations, weights = [sides.whitening(left), sides.whitening(right)], sides.weights
        components, people = len(rotations[0]) * len(rotations[1]), weights.sum()
        influence = np.zeros(len(weights), float_type(len(weights)))
        if not components:
            return cls(0.0, 1.0, 2.0, np.nan, influence)
        correlations = rotations[0] @ sides.products[np.ix_(left, right)] @ rotations[1].T / people
        trace = float(np.sum(correlations**2))

        def sums(rows: slice) -> list[Any]:
            residuals = np.split(
                sides.at(rows, [*left, *right])[0].astype(np.float32, copy=False), [len(left)]
            )
            first, second = (
                turn.astype(np.float32) @ each for turn, each in zip(rotations, residuals, strict=True)
            )
            influence[rows] = np.einsum("tr,tr->r", first, correlations.astype(np.float32) @ second) - trace
            lengths = np.einsum("tr,tr->r", first, first) * np.einsum("tr,tr->r", second, second)
            if components > MOST_COMPONENTS:
                return [lengths @ weights[rows], 0.0]
            rooted = first * np.sqrt(weights[rows] / people).astype(np.float32)
            products = (rooted[:, None] * second).reshape(components, -1)
            return [lengths @ weights[rows], (products @ products.T).astype(float)]

        lengths, fourth = total(sums, len(weights), CHUNK)
        mean = max(lengths / people, 1e-9)
        variance = 2 * (
            np.sum(fourth**2) if components <= MOST_COMPONENTS else max(mean**2 / components, mean)
        )
        ceiling = spare_rows * min(map(len, rotations))
        return cls(spare_rows * trace, float(mean), max(float(variance), 1e-9), ceiling, influence)

    def p_value(self, squared_bias: float = 0.0) -> float:
        """Satterthwaite's scaled chi-squared law."""
        scale = self.null_variance / (2 * self.null_mean)
        degrees, statistic = self.null_mean / scale, self.statistic / scale
        central = float(chdtrc(degrees, statistic))
        return max(central, 1 - float(chndtr(statistic, degrees, squared_bias))) if squared_bias else central


def omnibus_p_value(sides: Sides, spare_rows: float, bias: Floats) -> float:
    """One test of all the well-filled pairs together; NaN unless there are several."""
    expected, chosen = sides.covariances.expected, []
    for axis, most in (1, 12), (0, MOST_COMPONENTS // min(len(bias), 12)):
        filling = expected.max(
            axis=axis
        )  # The rows that a target expects to share with the other side's fullest.
        chosen.append(np.argsort(-filling)[: min(most, np.count_nonzero(filling >= LEAST_EXPECTED))])
    if len(chosen[0]) * len(chosen[1]) < 2:
        return np.nan
    left, right = [sides.left[each] for each in chosen[0]], [sides.right[each] for each in chosen[1]]
    return Association.between(sides, left, right, spare_rows).p_value(
        float(np.sum(bias[np.ix_(*chosen)] ** 2))
    )
