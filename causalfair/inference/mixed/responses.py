"""A column under test, as the numbers whose means stand for its distribution."""

from dataclasses import dataclass

import numpy as np

from causalfair.data.columns import Categorical, Codes, Column, Floats
from causalfair.inference.mixed.basis import Ranked, standardised

MOST_CLASSES = 50


@dataclass(frozen=True)
class Response:
    """``targets`` is (target, row): the number itself if there is one, then an indicator for each class.

    The commonest class needs no indicator. ``pooled`` is the share of rows in classes too many to have one.
    """

    name: str
    targets: Floats
    numeric: bool
    pooled: float

    @classmethod
    def of(cls, column: Column, weights: Floats) -> "Response":
        if isinstance(column, Categorical):
            if len(column.levels) == 2 and 0 < column.codes.sum() < len(weights):
                return cls(column.name, column.codes[None].astype(float), False, 0.0)
            return cls._of_classes(column.name, [], column.codes, weights)
        ranked = Ranked.of(column.values, weights, column.markers)
        if ranked.distinct < 2:
            return cls._of_classes(column.name, [], column.markers, weights)
        return cls._of_classes(
            column.name, [standardised(ranked.coordinate, weights)], column.markers, weights
        )

    @classmethod
    def _of_classes(cls, name: str, numbers: list[Floats], codes: Codes, weights: Floats) -> "Response":
        sizes = np.bincount(codes, weights)
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        targets = np.vstack([*numbers, codes == order[1:MOST_CLASSES, None]], dtype=float)
        return cls(name, targets, bool(numbers), float(sizes[order[MOST_CLASSES:]].sum() / sizes.sum()))

    @property
    def single(self) -> bool:
        """Whether the first target is the column's value, so that a dependence has a sign."""
        return self.numeric or len(self.targets) == 1
