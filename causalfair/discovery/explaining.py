"""Whether explainable features account for the gap inside a context."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalfair.data.bins import in_ranges
from causalfair.data.columns import Codes, Floats, any_unknown, as_amount, distinct_codes, joint_codes
from causalfair.data.dataset import Dataset
from causalfair.data.table import strata_of
from causalfair.discovery.contexts import members
from causalfair.discovery.doubts import Recording, inverse_chances, readings, trimmed
from causalfair.discovery.ranges import CONTEXT_RANGES
from causalfair.discovery.records import cells_of
from causalfair.prejudice.evidence import GAP_TOLERANCE, LEAST_OVERLAP
from causalfair.prejudice.exact.gap_errors import mantel_haenszel_error
from causalfair.stats import gaps
from causalfair.stats.estimate import Z_95

_PEOPLE_PER_STRATUM = 50
_MOST_RANGES = 32
_PEOPLE_PER_EXACT_STRATUM = 15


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

    def __init__(self, dataset: Dataset, ranged: Dataset, recording: Recording | None) -> None:
        self._dataset, self._recording = dataset, recording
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
        tables, _ = self._matched(self._context(conditions), grounds, narrowing=True)
        return all(
            len(table) and gaps.mantel_haenszel_gap(table) > critical * mantel_haenszel_error(table)
            for table in tables
        )

    def _explained(self, context: _Context, grounds: tuple[str, ...], half: float) -> Explanation | None:
        """Grounds explain if they surely remove over half of the gap, and leave a small one or maybe none."""
        tables, overlap = self._matched(context, grounds, narrowing=False)
        if overlap < LEAST_OVERLAP:
            return None
        remaining = [float(gaps.mantel_haenszel_gap(table)) for table in tables]
        for table, gap in zip(tables, remaining, strict=True):
            margin = Z_95 * mantel_haenszel_error(table)
            if not (gap + margin < half and (gap <= margin or gap + margin <= GAP_TOLERANCE)):
                return None
        return Explanation(grounds, remaining[0])

    def _context(self, conditions: dict[str, str]) -> _Context:
        rows = members(self._features, conditions, len(self._cells))
        return _Context(rows, self._cells[rows], self._dataset.weights[rows].astype(float))

    def _matched(
        self, context: _Context, grounds: tuple[str, ...], *, narrowing: bool
    ) -> tuple[list[Floats], float]:
        """Readings of the context's strata that hold both groups, and the lesser share of a group in them."""
        stratum, count = self._strata[grounds]
        table = np.bincount(stratum.take(context.rows) * 4 + context.cells, context.weights, 4 * count + 4)
        table = table.reshape(-1, 2, 2).astype(float)
        everyone, known = table.sum(axis=0), table[:-1]
        matched = known[known.sum(axis=2).all(axis=1)]
        overlap = (matched.sum(axis=(0, 2)) / everyone.sum(axis=1)).min()
        tables = [*readings(matched, inverse_chances(everyone, everyone - table[-1]))]
        if recording := self._recording:
            absent = np.bincount(context.cells // 2, recording.absent[context.rows], 2).astype(float)
            tables = [
                trimmed(each, recording.shares(everyone, absent), narrowing=narrowing) for each in tables
            ]
        return tables, overlap

    @cached_property
    def _strata(self) -> dict[tuple[str, ...], tuple[Codes, int]]:
        explainable = self._dataset.graph.explainable
        return {grounds: self._fine_strata(grounds) for grounds in {*zip(explainable), explainable}}

    def _fine_strata(self, grounds: tuple[str, ...]) -> tuple[Codes, int]:
        """Numbers are cut as finely as the data allow, since a wide range leaves confounding inside it.

        The rows with an unknown ground come after the last stratum.
        """
        columns, weights = self._dataset.select(grounds), self._dataset.weights
        stratum, example = joint_codes([distinct_codes(column) for column in columns], len(weights))
        if len(example) * _PEOPLE_PER_EXACT_STRATUM > weights.sum():
            numbers = max(1, sum(as_amount(column) is not None for column in columns))
            count = np.clip(
                (weights.sum() / _PEOPLE_PER_STRATUM) ** (1 / numbers), CONTEXT_RANGES, _MOST_RANGES
            )
            stratum, example = strata_of(
                [in_ranges(column, weights, int(count)) for column in columns], len(weights)
            )
        return np.where(any_unknown(columns, len(weights)), len(example), stratum), len(example)
