"""A column under test, as the numbers whose means stand for its distribution."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalfair.data.columns import Categorical, Codes, Column, Floats, spaced
from causalfair.data.interpretation import MOST_INTEGER_LEVELS
from causalfair.learners.basis import Basis
from causalfair.learners.newton import additive_residuals
from causalfair.learners.ranks import HEAVY_KURTOSIS, Ranked
from causalfair.stats.chunks import EVERY_ROW, WHOLE, Rows, code_sums, is_large

MOST_CLASSES = 50
MOST_TOKEN_SUMS = 0.03
LOG_ADVANTAGE = 1.0  # The gain in log-likelihood at which an amount is taken to be multiplicative.

Number = Callable[[Rows], Floats]


@dataclass(frozen=True, eq=False)
class Response:
    """Its targets are the standardised ``number``, if there is one, then an indicator of each of ``classes``.

    The commonest class needs no indicator. ``pooled`` is the share of rows in classes too many to have one.
    A ``graded`` response is a small whole number, each of whose values is also a class.
    """

    column: Column
    number: Number | None
    codes: Codes
    classes: Codes
    pooled: float = 0.0
    graded: bool = False

    @classmethod
    def of(cls, column: Column, weights: Floats, basis: Basis | None = None) -> "Response":
        """With a basis, a number takes the scale on which the basis fits it best."""
        if isinstance(column, Categorical):
            if len(column.levels) == 2 and 0 < column.codes.sum() < len(weights):
                return cls(column, None, column.codes, np.ones(1, dtype=np.intp))
            return cls._of_classes(column, None, column.codes, weights)
        ranked = Ranked.of(column, weights)
        if ranked.distinct < 2:
            return cls._of_classes(column, None, column.markers, weights)
        graded = column.may_be_codes and ranked.distinct <= MOST_INTEGER_LEVELS
        number: Number = lambda rows: ranked.take(rows).coordinate  # noqa: E731
        if basis is not None and not graded and not column.missing().any():
            number = _working_scale(ranked, basis, weights) or number
        classes = ranked.codes if graded else column.markers
        return cls._of_classes(column, standardised(number, weights), classes, weights, graded)

    @classmethod
    def _of_classes(
        cls, column: Column, number: Number | None, codes: Codes, weights: Floats, graded: bool = False
    ) -> "Response":
        sizes = code_sums(codes, weights, int(codes.max()) + 1)
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        pooled = float(sizes[order[MOST_CLASSES:]].sum() / sizes.sum())
        return cls(column, number, codes, order[1:MOST_CLASSES], pooled, graded)

    def take(self, rows: Rows) -> "Response":
        if rows is EVERY_ROW:
            return self
        number = None if self.number is None else self.number(rows).__getitem__
        return replace(self, column=self.column.take(rows), number=number, codes=self.codes[rows])

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def numeric(self) -> bool:
        return self.number is not None

    @property
    def binary(self) -> list[bool]:
        """Whether each target is an indicator."""
        return [False] * self.numeric + [True] * len(self.classes)

    def __len__(self) -> int:
        return self.numeric + len(self.classes)

    def targets(self, rows: Rows = EVERY_ROW, dtype: Any = float) -> Floats:
        """(target, row)."""
        indicators = self.codes[rows] == self.classes[:, None]
        return (
            np.vstack([self.number(rows), indicators], dtype=dtype)
            if self.number
            else indicators.astype(dtype)
        )

    def leading(self, rows: Rows = EVERY_ROW) -> Floats:
        """The first target."""
        return self.number(rows) if self.number else (self.codes[rows] == self.classes[0]).astype(float)

    @property
    def single(self) -> bool:
        """Whether the first target is the column's value, so that a dependence has a sign."""
        return self.numeric or len(self) == 1


def standardised(number: Number, weights: Floats) -> Number:
    """Among many rows, by the mean and spread of some."""
    rows = spaced(len(weights), WHOLE) if is_large(len(weights)) else EVERY_ROW
    values, own = number(rows), weights[rows] + 1e-300
    centre = values @ own / own.sum()
    spread = np.sqrt((values - centre) ** 2 @ own / own.sum()) or 1.0
    return lambda rows: np.asarray((number(rows) - centre) / spread)


def _working_scale(ranked: Ranked, basis: Basis, weights: Floats) -> Number | None:
    """The numbers or their logarithms, by Box and Cox's likelihood, or None if outliers remain."""
    some: Rows = EVERY_ROW
    if is_large(len(weights)):  # Some rows settle it, if the extremes are among them.
        ends = [ranked.values.argmin(), ranked.values.argmax()]
        some = np.append(np.arange(0, len(weights), len(weights) // WHOLE + 1), ends)
    values, weights = ranked.values[some], weights[some]
    scales: list[Number] = [lambda rows: ranked.take(rows).linear]
    people, spreads = weights.sum(), [1.0]
    if (floor := _floor(values, weights)) > 0:
        scales.append(lambda rows: np.log(np.maximum(ranked.values[rows], floor)))
        logs = scales[1](some)
        logs -= logs @ weights / people
        # Over the geometric mean, the numbers and their logarithms are in the same unit.
        spreads = [
            float(np.cov(each, aweights=weights, ddof=0)) for each in (np.exp(logs.clip(max=300)), logs)
        ]
    numbers = np.array([scale(some) for scale in scales])
    numbers -= numbers @ weights[:, None] / people
    numbers /= np.sqrt(np.maximum(numbers**2 @ weights[:, None] / people, 1e-300))
    residuals = additive_residuals(numbers, basis.take(some), weights)
    variances = np.maximum(residuals**2 @ weights / people, 1e-12)
    best = int(np.argmin(people / 2 * np.log(variances * spreads) + LOG_ADVANTAGE * np.arange(len(scales))))
    kurtosis = (np.array([numbers[best] ** 2, residuals[best] ** 2 / variances[best]]) ** 2 @ weights).min()
    return scales[best] if kurtosis <= HEAVY_KURTOSIS * people else None


def _floor(values: Floats, weights: Floats) -> float:
    """The least ordinary amount, to which a few zeros or token sums are raised; 0 if there are many."""
    low, high = np.quantile(values, [0.25, 0.75], weights=weights, method="inverted_cdf")
    ordinary = values >= low * (low / high) ** 3 if low > 0 else np.zeros(len(values), dtype=bool)
    if ordinary @ weights >= (1 - MOST_TOKEN_SUMS) * weights.sum():
        return float(values[ordinary].min())
    return max(float(values.min()), 0.0)
