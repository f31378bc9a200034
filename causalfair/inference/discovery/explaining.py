"""Whether explainable features account for the gap inside a context."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalfair.arithmetic import gaps
from causalfair.data.columns import Codes, Continuous, Floats
from causalfair.data.dataset import Dataset
from causalfair.data.estimate import Z_95
from causalfair.data.table import strata_of
from causalfair.inference.discovery.contexts import members
from causalfair.inference.discovery.ranges import CONTEXT_RANGES, in_ranges
from causalfair.inference.discovery.records import cells_of
from causalfair.inference.discrete.gap_errors import mantel_haenszel_error
from causalfair.inference.evidence import GAP_TOLERANCE, LEAST_OVERLAP

_PEOPLE_PER_STRATUM = 50
_MOST_RANGES = 32


@dataclass(frozen=True)
class Explanation:
    """``gap`` is the Mantel-Haenszel gap that remains among people alike in ``features``."""

    features: tuple[str, ...]
    gap: float


class Explainer:
    """Holds each explainable feature fixed in turn, and then all of them.

    ``ranged`` is ``dataset`` with its numbers in the ranges that contexts use.
    """

    def __init__(self, dataset: Dataset, ranged: Dataset) -> None:
        self._dataset = dataset
        self._features = ranged.categorical(ranged.features)
        self._cells = cells_of(dataset)
        explainable = dataset.graph.explainable
        self._grounds = list(dict.fromkeys([*((name,) for name in explainable), explainable]))

    def explain(self, conditions: dict[str, str]) -> Explanation | None:
        """Grounds that surely remove over half of the gap, and leave one that is small or may be none."""
        if not self._dataset.graph.explainable:
            return None
        inside = self._members(conditions)
        whole = np.bincount(self._cells[inside], self._dataset.weights[inside], 4).reshape(1, 2, 2)
        half = gaps.cv_score(whole) / 2
        found = []
        for grounds in self._grounds:
            table = self._stratified(inside, grounds)
            gap = float(gaps.mantel_haenszel_gap(table))
            if gap < half and gaps.overlap(table).min() >= LEAST_OVERLAP:
                margin = Z_95 * mantel_haenszel_error(table)
                if gap + margin < half and (gap <= margin or gap + margin <= GAP_TOLERANCE):
                    found.append(Explanation(grounds, gap))
        return min(found, key=lambda one: (len(one.features), abs(one.gap)), default=None)

    def gap_remains(self, conditions: dict[str, str], grounds: tuple[str, ...], critical: float) -> bool:
        """Whether the gap is over ``critical`` standard errors when the grounds are held fixed."""
        table = self._stratified(self._members(conditions), grounds)
        return bool(gaps.mantel_haenszel_gap(table) > critical * mantel_haenszel_error(table))

    def _members(self, conditions: dict[str, str]) -> Codes:
        return members(self._features, conditions, len(self._cells))

    def _stratified(self, inside: Codes, grounds: tuple[str, ...]) -> Floats:
        stratum = self._strata[grounds][inside]
        occurs = np.bincount(stratum) > 0
        counts = np.bincount(
            stratum * 4 + self._cells[inside], self._dataset.weights[inside], 4 * len(occurs)
        )
        return counts.reshape(-1, 2, 2)[occurs].astype(float)

    @cached_property
    def _strata(self) -> dict[tuple[str, ...], Codes]:
        return {grounds: self._fine_strata(grounds) for grounds in self._grounds}

    def _fine_strata(self, grounds: tuple[str, ...]) -> Codes:
        """Numbers are cut as finely as the data allow, since a wide range leaves confounding inside it."""
        columns, weights = self._dataset.select(grounds), self._dataset.weights
        numbers = max(1, sum(isinstance(column, Continuous) for column in columns))
        count = np.clip((weights.sum() / _PEOPLE_PER_STRATUM) ** (1 / numbers), CONTEXT_RANGES, _MOST_RANGES)
        return strata_of([in_ranges(column, weights, int(count)) for column in columns], len(weights))[0]
