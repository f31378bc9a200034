"""A column under test, as the numbers whose means stand for its distribution."""

from dataclasses import dataclass

import numpy as np

from causalfair.data.columns import Categorical, Codes, Column, Floats, distinct_codes
from causalfair.data.interpretation import MOST_INTEGER_LEVELS
from causalfair.learners.basis import HEAVY_KURTOSIS, Basis, Ranked, standardised
from causalfair.learners.glm import additive_residuals

MOST_CLASSES = 50
MOST_TOKEN_SUMS = 0.03
LOG_ADVANTAGE = 1.0  # The gain in log-likelihood at which an amount is taken to be multiplicative.


@dataclass(frozen=True)
class Response:
    """``targets`` is (target, row): the number itself if there is one, then an indicator for each class.

    The commonest class needs no indicator. ``pooled`` is the share of rows in classes too many to have one.
    A ``graded`` response is a small whole number, each of whose values is also a class.
    """

    name: str
    targets: Floats
    numeric: bool
    pooled: float
    graded: bool = False

    @classmethod
    def of(cls, column: Column, weights: Floats, basis: Basis | None = None) -> "Response":
        """With a basis, a number takes the scale on which the basis fits it best."""
        if isinstance(column, Categorical):
            if len(column.levels) == 2 and 0 < column.codes.sum() < len(weights):
                return cls(column.name, column.codes[None].astype(float), False, 0.0)
            return cls._of_classes(column.name, [], column.codes, weights)
        ranked = Ranked.of(column.values, weights, column.markers)
        if ranked.distinct < 2:
            return cls._of_classes(column.name, [], column.markers, weights)
        graded = column.may_be_codes and ranked.distinct <= MOST_INTEGER_LEVELS
        scale = ranked.coordinate
        if basis is not None and not graded and ranked.present.all():
            scale = _working_scale(column.values, ranked, basis, weights)
        classes = distinct_codes(column)[0] if graded else column.markers
        return cls._of_classes(column.name, [standardised(scale, weights)], classes, weights, graded)

    @classmethod
    def _of_classes(
        cls, name: str, numbers: list[Floats], codes: Codes, weights: Floats, graded: bool = False
    ) -> "Response":
        sizes = np.bincount(codes, weights)
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        targets = np.vstack([*numbers, codes == order[1:MOST_CLASSES, None]], dtype=float)
        return cls(
            name, targets, bool(numbers), float(sizes[order[MOST_CLASSES:]].sum() / sizes.sum()), graded
        )

    @property
    def single(self) -> bool:
        """Whether the first target is the column's value, so that a dependence has a sign."""
        return self.numeric or len(self.targets) == 1


def _working_scale(values: Floats, ranked: Ranked, basis: Basis, weights: Floats) -> Floats:
    """The numbers or their logarithms, by Box and Cox's likelihood, or normal scores if outliers remain."""
    rows, scales = weights.sum(), [ranked.linear]
    spreads = [1.0]
    if (floor := _floor(values, weights)) > 0:
        logs = np.log(np.maximum(values, floor))
        logs -= logs @ weights / rows
        scales.append(standardised(logs, weights))
        # Over the geometric mean, the numbers and their logarithms are in the same unit.
        spreads = [
            float(np.cov(scale, aweights=weights, ddof=0)) for scale in (np.exp(logs.clip(max=300)), logs)
        ]
    residuals = additive_residuals(np.array(scales), basis, weights)
    variances = np.maximum(residuals**2 @ weights / rows, 1e-12)
    best = int(np.argmin(rows / 2 * np.log(variances * spreads) + LOG_ADVANTAGE * np.arange(len(scales))))
    kurtosis = (
        np.array([scales[best] ** 2, residuals[best] ** 2 / variances[best]]) ** 2 @ weights
    ).min() / rows
    return scales[best] if kurtosis <= HEAVY_KURTOSIS else ranked.coordinate


def _floor(values: Floats, weights: Floats) -> float:
    """The least ordinary amount, to which a few zeros or token sums are raised; 0 if there are many."""
    low, high = np.quantile(values, [0.25, 0.75], weights=weights, method="inverted_cdf")
    ordinary = values >= low * (low / high) ** 3 if low > 0 else np.zeros(len(values), dtype=bool)
    if ordinary @ weights >= (1 - MOST_TOKEN_SUMS) * weights.sum():
        return float(values[ordinary].min())
    return max(float(values.min()), 0.0)
