"""Wording that the results share. A gap is in percentage points for a rate, or else in the outcome's unit."""

import math
from collections.abc import Iterable

import numpy as np

from causalfair.data.columns import as_amount, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.prejudice.evidence import NotCompared
from causalfair.prejudice.results.sampling import SamplingSummary
from causalfair.stats.estimate import Estimate

SHARES = ("relative_gap", "relative_unexplained_gap")
_GAPS = ("cv_score", "explained_gap", "unexplained_gap", "unmatched_gap")


def names(items: Iterable[str], most: int = 15) -> str:
    listed = list(items)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def in_amounts(dataset: Dataset) -> bool:
    """Whether the gaps are between two groups' means of a number."""
    return dataset.groups is not None and not dataset.is_binary and as_amount(dataset.outcome) is not None


def unprotected_mean(dataset: Dataset) -> float | None:
    """What a gap in amounts is a share of. A number that can be negative has no such yardstick."""
    outcome = as_amount(dataset.outcome) if in_amounts(dataset) else None
    if outcome is None or outcome.values.min() < 0:
        return None
    unprotected = distinct_codes(dataset.sensitive)[0] == 1
    return float(np.average(outcome.values, weights=dataset.mass * unprotected)) or None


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


def spans_zero(effect: Estimate) -> bool:
    low, high = effect.interval()
    return low <= 0 <= high


def side(gap: float) -> str:
    return "higher" if gap < 0 else "lower"


def _measure(dataset: Dataset) -> str:
    measure = f"mean {dataset.graph.outcome}" if in_amounts(dataset) else "favourable rate"
    return f"protected group's {measure}"


def gap_sentence(gap: Estimate, dataset: Dataset) -> str:
    """A gap, unprotected minus protected, as the protected group's standing."""
    low, high = gap.interval()
    if not math.isfinite(high - low) or (dataset.is_binary and (low, high) == (-1, 1)):
        return "The gap could be of any size."
    value, least, most = numbers(dataset, abs(gap.value), abs(low), abs(high))
    span = f"{least} to {most}" if low > 0 else f"{most} to {least}"
    span = f"from {least} higher to {most} lower" if spans_zero(gap) else span
    standing = f"{value}{' percentage points' * dataset.is_binary} {side(gap.value)}"
    return f"The {_measure(dataset)} is {standing} ({span}){share(dataset, gap.value)}."


def not_compared(rows: NotCompared | None, dataset: Dataset) -> list[str]:
    if rows is None:
        return []
    sides = " ({:,} protected, {:,} unprotected)".format(*rows.sizes) if rows.sizes else ""
    sentences = [f"Not compared: {people(rows.rows)}{sides} whose {' or '.join(rows.columns)} is unknown."]
    if rows.gap is not None:
        standing = f"{size(dataset, rows.gap)} {side(rows.gap)}"
        sentences.append(f"Among them, the {_measure(dataset)} is {standing}, with nothing held fixed.")
    return sentences


def about_rows(dataset: Dataset) -> list[str]:
    """Who was left out for their outcome, and how the rows were sampled."""
    counts = [f"{group} {count:,}" for group, count in dataset.left_out.items() if count or dataset.groups]
    line = f"Left out for lack of a usable outcome, by {dataset.graph.sensitive}: {'; '.join(counts)}."
    return [line] * any(dataset.left_out.values()) + SamplingSummary.of(dataset).lines()
