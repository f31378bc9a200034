"""Gaps in the outcome's own unit: percentage points for a rate, and amounts for a number."""

import math

import numpy as np

from causalfair.data.columns import as_amount, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.stats.estimate import Estimate

SHARES = ("relative_gap", "relative_unexplained_gap")
_GAPS = ("cv_score", "explained_gap", "unexplained_gap", "unmatched_gap")


def in_amounts(dataset: Dataset) -> bool:
    """Whether the gaps are between two groups' means of a number."""
    return dataset.groups is not None and not dataset.is_binary and as_amount(dataset.outcome) is not None


def unprotected_mean(dataset: Dataset) -> float | None:
    """What a gap in amounts is a share of. A number that can be negative has no such yardstick."""
    outcome = as_amount(dataset.outcome) if in_amounts(dataset) else None
    if outcome is None or outcome.values.min() < 0:
        return None
    unprotected = distinct_codes(dataset.sensitive)[0] == 1
    return float(np.average(outcome.values, weights=dataset.weights * unprotected)) or None


def numbers(dataset: Dataset, *gaps: float) -> list[str]:
    """Points to one decimal, or amounts with the decimals that give the largest three digits."""
    if not in_amounts(dataset):
        return [f"{100 * gap:z.1f}" for gap in gaps]
    largest = max((abs(gap) for gap in gaps if math.isfinite(gap)), default=0) or 100
    decimals = min(max(2 - math.floor(math.log10(largest)), 0), 12)
    return [f"{gap:z,.{decimals}f}" for gap in gaps]


def size(dataset: Dataset, gap: float, points: str = "percentage points") -> str:
    (number,) = numbers(dataset, abs(gap))
    return number if in_amounts(dataset) else f"{number} {points}"


def share(dataset: Dataset, gap: float) -> str:
    """A clause to follow an amount."""
    mean = unprotected_mean(dataset)
    return f", or {abs(gap) / mean:.1%} of the unprotected mean" if mean else ""


def gap_text(dataset: Dataset, gap: Estimate) -> str:
    figures = gap.value, *gap.interval()
    if not in_amounts(dataset) or math.isnan(sum(figures)):
        return str(gap)
    return _with_interval(numbers(dataset, *figures), gap.note)


def index_text(dataset: Dataset, name: str, index: Estimate) -> str:
    figures = index.value, *index.interval()
    if name in SHARES and math.isfinite(sum(figures)):
        return _with_interval([f"{figure:z.1%}" for figure in figures], index.note)
    return gap_text(dataset, index) if name in _GAPS else str(index)


def _with_interval(figures: list[str], note: str) -> str:
    return "{} (95% interval {} to {})".format(*figures) + f"; {note}" * bool(note)
