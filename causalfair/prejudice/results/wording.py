"""Wording that the results share. A gap is in percentage points for a rate, or else in the outcome's unit."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import partial

from causalfair.data.columns import Continuous, as_amount, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.data.labels import find_label
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import INTERSECTION
from causalfair.prejudice.evidence import NotCompared, is_signed
from causalfair.prejudice.results.sampling import SamplingSummary
from causalfair.stats.estimate import Estimate, Withheld

SHARES = ("relative_gap", "relative_unexplained_gap")
ERROR_GAPS = ("tpr_gap", "fpr_gap", "ppv_gap", "calibration_gap")
_GAPS = ("cv_score", "explained_gap", "unexplained_gap", "unmatched_gap", *ERROR_GAPS)
RATIOS = ("impact_ratio", "elift", "slift", "odds_ratio")
BARE_CODE = re.compile(r"[-\d., ]+|true|false|yes|no", re.IGNORECASE)


def names(items: Iterable[str], most: int = 15) -> str:
    listed = list(items)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def labelled(graph: FairnessGraph, column: str, value: str) -> str:
    """The user's word for a code, or for each code of an intersection."""
    columns, values = column.split(INTERSECTION), str(value).split(INTERSECTION)
    if column not in graph.labels and len(columns) == len(values) > 1:
        return INTERSECTION.join(labelled(graph, *pair) for pair in zip(columns, values, strict=True))
    words = graph.labels.get(column, {})
    return next(
        (word for code, word in words.items() if find_label(code, [str(value)]) is not None), str(value)
    )


def values_of(graph: FairnessGraph, column: str, values: Iterable[str], most: int = 15) -> str:
    return names([labelled(graph, column, value) for value in values], most)


def name_of(graph: FairnessGraph, column: str, values: Iterable[str]) -> str:
    """Values as a name that can stand alone, which a bare code cannot."""
    text = values_of(graph, column, values, 3)
    return f"{column} = {text}" if BARE_CODE.fullmatch(text) else text


def group_names(dataset: Dataset) -> tuple[str, str]:
    """The protected group's and the other's."""
    assert dataset.groups is not None
    graph, other = dataset.graph, dataset.groups.other
    protected = name_of(graph, graph.sensitive, dataset.groups.named)
    return protected, "the others" if len(other) > 2 else name_of(graph, graph.sensitive, other)


def p_text(p_value: float | None) -> str:
    if p_value is None or math.isnan(p_value):
        return ""
    # Near a usual level, two digits could put a p-value on the wrong side of it.
    return "<0.0001" if p_value < 1e-4 else f"{p_value:#.{3 if 0.045 < p_value < 0.055 else 2}g}"


def in_amounts(dataset: Dataset) -> bool:
    """Whether the gaps are between two groups' means of a number."""
    numeric = isinstance(dataset.outcome, Continuous) or dataset.outcome.ordered
    return dataset.groups is not None and not dataset.is_binary and numeric


def has_gap(dataset: Dataset) -> bool:
    """Whether two groups are compared on a rate or an amount."""
    return dataset.is_binary or in_amounts(dataset)


def unprotected_mean(dataset: Dataset) -> float | None:
    """What a gap in amounts is a share of. A number that can be negative has no such yardstick."""
    outcome = as_amount(dataset.outcome) if in_amounts(dataset) else None
    if outcome is None or is_signed(outcome.values, mass := dataset.mass):
        return None
    mass = mass * (distinct_codes(dataset.sensitive)[0] == 1)
    return float(outcome.values @ mass / mass.sum()) or None


def numbers(dataset: Dataset, *gaps: float, digits: int = 3) -> list[str]:
    """Points to one decimal, or amounts with the decimals that give the largest so many digits."""
    if not in_amounts(dataset):
        return [f"{100 * gap:z.1f}" for gap in gaps]
    largest = max((abs(gap) for gap in gaps if math.isfinite(gap)), default=0) or 1_000
    decimals = min(max(digits - 1 - math.floor(math.log10(largest)), 0), 12)
    if not _is_currency(unit := dataset.graph.unit):
        return [f"{gap:z,.{decimals}f}" for gap in gaps]
    return [
        re.sub("^-?", lambda sign: sign[0] + unit, f"{gap:z,.{decimals + (decimals == 1)}f}") for gap in gaps
    ]


def _is_currency(unit: str) -> bool:
    return bool(unit) and unicodedata.category(unit[-1]) == "Sc"


def unit_of(dataset: Dataset, points: str = "points") -> str:
    """What follows a gap's number."""
    unit = dataset.graph.unit if in_amounts(dataset) else "%"
    return f" {points}" if unit == "%" else f" {unit}" * bool(unit and not _is_currency(unit))


def levels(dataset: Dataset, *means: float) -> list[str]:
    """Rates in per cent, or amounts with their unit."""
    unit = "%" if dataset.graph.unit == "%" or not in_amounts(dataset) else unit_of(dataset)
    texts = numbers(dataset, *means, digits=4)
    return ["withheld" if math.isnan(mean) else text + unit for mean, text in zip(means, texts, strict=True)]


def size(dataset: Dataset, gap: float, points: str = "percentage points") -> str:
    return numbers(dataset, abs(gap))[0] + unit_of(dataset, points)


def cell(estimate: Estimate | None, form: Callable[..., list[str]], unit: str = "") -> str:
    """A figure with its interval, for a table. ``form`` writes the three numbers."""
    if estimate is None or isinstance(estimate, Withheld):
        return "" if estimate is None else "withheld"
    if not math.isfinite(estimate.value):
        return "undefined" if math.isnan(estimate.value) else "infinite"
    ends = estimate.interval()
    value, low, high = form(estimate.value, *ends)
    return value + unit + f" ({low} to {high})" * (not math.isnan(ends[0]))


def gap_cell(dataset: Dataset, gap: Estimate | None) -> str:
    return cell(gap, partial(numbers, dataset), unit_of(dataset))


def ratios(*figures: float) -> list[str]:
    """Two decimals, or more where two would hide which side of four fifths a ratio is on."""
    return [f"{x:z.{4 if 0.7995 <= x < 0.8 - 1e-12 else 3 if 0.795 <= x < 0.7995 else 2}f}" for x in figures]


def percents(*shares: float) -> list[str]:
    return [f"{share:z.1%}" for share in shares]


def index_text(dataset: Dataset, name: str, index: Estimate) -> str:
    if not math.isfinite(sum((index.value, *index.interval()))) or name not in (*SHARES, *RATIOS, *_GAPS):
        return str(index)
    text = gap_cell(dataset, index) if name in _GAPS else cell(index, percents if name in SHARES else ratios)
    return " (95% interval ".join(text.rsplit(" (", 1)) + f"; {index.note}" * bool(index.note)


def spans_zero(effect: Estimate) -> bool:
    low, high = effect.interval()
    return low <= 0 <= high


def side(gap: float) -> str:
    return "higher" if gap < 0 else "lower"


def measure(dataset: Dataset) -> str:
    return f"mean {dataset.graph.outcome}" if in_amounts(dataset) else "favourable rate"


def gap_heading(dataset: Dataset) -> str:
    """Which way round a gap is."""
    return "{1} minus {0}".format(*group_names(dataset))


def gap_clause(gap: Estimate, dataset: Dataset) -> str:
    """A gap, unprotected minus protected, as the protected group's standing: "3 points lower (1 to 5)"."""
    low, high = gap.interval()
    if math.isnan(low):
        return f"{size(dataset, gap.value)} {side(gap.value)}, with no interval"
    value, least, most = numbers(dataset, abs(gap.value), abs(low), abs(high))
    span = f"{least} to {most}" if low > 0 else f"{most} to {least}"
    span = f"from {least} higher to {most} lower" if spans_zero(gap) else span
    mean = unprotected_mean(dataset)
    share = f", or {abs(gap.value) / mean:.1%} of the unprotected mean" if mean else ""
    return f"{value}{unit_of(dataset, 'percentage points')} {side(gap.value)} ({span}){share}"


def gap_sentence(gap: Estimate, dataset: Dataset) -> str:
    low, high = gap.interval()
    if not math.isfinite(high - low) or (dataset.is_binary and (low, high) == (-1, 1)):
        return "The gap could be of any size."
    return f"The protected group's {measure(dataset)} is {gap_clause(gap, dataset)}."


def not_compared(rows: NotCompared | None, dataset: Dataset) -> list[str]:
    if rows is None:
        return []
    sides = " ({:,} protected, {:,} unprotected)".format(*rows.sizes) if rows.sizes else ""
    sentences = [f"Not compared: {people(rows.rows)}{sides} whose {' or '.join(rows.columns)} is unknown."]
    if rows.gap is not None:
        standing = f"{size(dataset, rows.gap)} {side(rows.gap)}"
        sentences.append(
            f"Among them, the protected group's {measure(dataset)} is {standing}, with nothing held fixed."
        )
    return sentences


def about_rows(dataset: Dataset) -> list[str]:
    """Who was left out for their outcome, and how the rows were sampled."""
    name = partial(labelled, dataset.graph, dataset.graph.sensitive)
    counts = [
        f"{name(group)} {count:,}" for group, count in dataset.left_out.items() if count or dataset.groups
    ]
    line = f"Left out for lack of a usable outcome, by {dataset.graph.sensitive}: {'; '.join(counts)}."
    return [line] * any(dataset.left_out.values()) + SamplingSummary.of(dataset).lines()
