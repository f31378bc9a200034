"""Whether explainable features account for the gap inside a context."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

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


class _Context(NamedTuple):
    rows: Codes
    cells: Codes
    weights: Floats


class Explainer:
    """Holds each explainable feature fixed in turn, and then all of them.

    ``ranged`` is ``dataset`` with its numbers in the ranges that contexts use.
    """

    def __init__(self, dataset: Dataset, ranged: Dataset) -> None:
        self._dataset = dataset
        self._features = ranged.categorical(ranged.features)
        self._cells = cells_of(dataset)

    def explain(self, conditions: dict[str, str]) -> Explanation | None:
        """The one feature that explains most of a context's gap or, failing that, all of them together."""
        explainable = self._dataset.graph.explainable
        if not explainable:
            return None
        context = self._context(conditions)
        half = gaps.cv_score(np.bincount(context.cells, context.weights, 4).reshape(1, 2, 2)) / 2
        found = [one for name in explainable if (one := self._explained(context, (name,), half))]
        if found or len(explainable) == 1:
            return min(found, key=lambda one: abs(one.gap), default=None)
        return self._explained(context, explainable, half)

    def gap_remains(self, conditions: dict[str, str], grounds: tuple[str, ...], critical: float) -> bool:
        """Whether the gap is over ``critical`` standard errors when the grounds are held fixed."""
        table, _ = self._matched(self._context(conditions), grounds)
        return len(table) > 0 and bool(
            gaps.mantel_haenszel_gap(table) > critical * mantel_haenszel_error(table)
        )

    def _explained(self, context: _Context, grounds: tuple[str, ...], half: float) -> Explanation | None:
        """Grounds explain if they surely remove over half of the gap, and leave a small one or maybe none."""
        table, overlap = self._matched(context, grounds)
        if overlap < LEAST_OVERLAP or (gap := float(gaps.mantel_haenszel_gap(table))) >= half:
            return None
        margin = Z_95 * mantel_haenszel_error(table)
        explains = gap + margin < half and (gap <= margin or gap + margin <= GAP_TOLERANCE)
        return Explanation(grounds, gap) if explains else None

    def _context(self, conditions: dict[str, str]) -> _Context:
        rows = members(self._features, conditions, len(self._cells))
        return _Context(rows, self._cells[rows], self._dataset.weights[rows].astype(float))

    def _matched(self, context: _Context, grounds: tuple[str, ...]) -> tuple[Floats, float]:
        """The context's strata that hold both groups, and the lesser share of a group that is in them."""
        stratum, count = self._strata[grounds]
        table = np.bincount(stratum.take(context.rows) * 4 + context.cells, context.weights, 4 * count)
        protected, unprotected = table[0::4] + table[1::4], table[2::4] + table[3::4]
        both = (protected > 0) & (unprotected > 0)
        overlap = min(sizes @ both / sizes.sum() for sizes in (protected, unprotected))
        return table.reshape(-1, 2, 2)[both].astype(float), overlap

    @cached_property
    def _strata(self) -> dict[tuple[str, ...], tuple[Codes, int]]:
        explainable = self._dataset.graph.explainable
        return {grounds: self._fine_strata(grounds) for grounds in {*zip(explainable), explainable}}

    def _fine_strata(self, grounds: tuple[str, ...]) -> tuple[Codes, int]:
        """Numbers are cut as finely as the data allow, since a wide range leaves confounding inside it."""
        columns, weights = self._dataset.select(grounds), self._dataset.weights
        numbers = max(1, sum(isinstance(column, Continuous) for column in columns))
        count = np.clip((weights.sum() / _PEOPLE_PER_STRATUM) ** (1 / numbers), CONTEXT_RANGES, _MOST_RANGES)
        stratum, example = strata_of(
            [in_ranges(column, weights, int(count)) for column in columns], len(weights)
        )
        return stratum, len(example)
