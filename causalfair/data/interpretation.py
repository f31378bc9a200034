"""Deciding whether a column holds categories or numbers, and encoding it so."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from causalfair.data.columns import MISSING, Categorical, Codes, Column, Continuous, Floats
from causalfair.data.graph import Bins, FairnessGraph
from causalfair.data.labels import label
from causalfair.data.limits import MAX_LEVELS, refuse_past
from causalfair.data.numerals import shown_numbers
from causalfair.data.sources import RawColumn
from causalfair.errors import DataError, listing

MOST_INTEGER_LEVELS = 20
# Among words these could be categories (NA, North America), so they mean "missing" only among numbers.
MISSING_AMONG_NUMBERS = frozenset({"na", "n/a", "#n/a", "nan", "null", "<na>", ".", "-"})
_ALWAYS_MISSING = frozenset({"", "?"})
_NUMBER = re.compile(
    r"[-+]?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?|(?i:[-+]?inf(inity)?)"
)
_DRESSED_NUMBER = re.compile(
    r"[-+(−]?\s?[$€£¥]?\s?-?[1-9][\d.,' ]*\s?[%$€£¥kK]?\)?|[-−$€£¥]*0[.,]\d+\s?[%$€£¥]?"
)
_TOTAL = re.compile(r"\b((sub)?totals?|all|sum|overall)\b", re.IGNORECASE)
_ZERO_PADDED = re.compile(r"0\d+")


def interpret(name: str, raw: RawColumn, weights: Codes, graph: FairnessGraph) -> Column:
    """Read one column as the graph declares, or else as its values show."""
    numbers, texts = _numbers_and_texts(raw)
    frequency = np.bincount(raw.codes, weights, len(numbers)).astype(float)
    numbers[frequency == 0] = np.nan
    texts = {place: text for place, text in texts.items() if frequency[place]}
    if name in graph.categorical:
        return _categorical(name, raw.codes, numbers, texts, frequency, "categorical, as declared")
    if np.isinf(numbers).any():
        raise DataError(
            f"Column {name!r} holds infinite values. Replace them with a number, or leave them blank."
        )
    declared = name in graph.continuous or name in graph.bins
    # A few such texts are more likely to be labels, as "5-" is in a list of age bands.
    if declared or (raw.typed != "category" and np.count_nonzero(frequency) > MOST_INTEGER_LEVELS):
        for place, number in shown_numbers(texts).items():
            numbers[place] = number
            del texts[place]
            raw = replace(raw, typed=None)
    if not declared and not _looks_continuous(name, raw, numbers, texts):
        levels = _categorical(name, raw.codes, numbers, texts, frequency, "categorical")
        return _with_order(levels, numbers) if raw.typed is None else levels
    _check_stray_text(name, numbers, texts)
    column = _continuous(name, raw.codes, numbers, texts)
    if name in graph.bins:
        return binned(column, graph.bins[name], weights)
    known = ~np.isnan(numbers)
    repeated = frequency[known].sum() > np.unique(numbers[known]).size
    return replace(column, may_be_codes=bool(not declared and repeated and not np.any(numbers[known] % 1)))


def _with_order(column: Categorical, numbers: Floats) -> Categorical:
    """Small whole numbers keep their order, and a few words among them stand for no number."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    words = tuple(level for level in column.levels[len(distinct) :] if level != MISSING)
    if len(distinct) <= max(len(words), 1) or any(re.search(r"\d", word) for word in words):
        return column
    return replace(column, ordered=len(distinct) > 2, unknown_labels=words)


def _numbers_and_texts(raw: RawColumn) -> tuple[Floats, dict[int, str]]:
    """Each distinct value as a number or as text. One that is neither is missing."""
    values = raw.values
    if values.dtype.kind in "iuf" and not np.any(np.abs(values.to_numpy(float, na_value=np.nan)) >= 2**53):
        exact = values.astype(str) if values.dtype == np.float32 and len(values) < 1_000 else values
        return np.append(exact.to_numpy(dtype=float, na_value=np.nan), np.nan), {}
    numbers = np.full(len(values) + 1, np.nan)
    texts = {}
    for place, (value, missing) in enumerate(zip(values.tolist(), pd.isna(values), strict=True)):
        text = "" if missing else label(value)
        if _NUMBER.fullmatch(text) or (isinstance(value, float) and not missing):
            numbers[place] = float(text)
        elif text not in _ALWAYS_MISSING:
            texts[place] = text
    stray = {place: text for place, text in texts.items() if text.casefold() not in MISSING_AMONG_NUMBERS}
    distinct = np.count_nonzero(~np.isnan(numbers))
    return numbers, stray if distinct > len(stray) else texts


def _looks_continuous(name: str, raw: RawColumn, numbers: Floats, texts: dict[int, str]) -> bool:
    distinct = np.unique(numbers[~np.isnan(numbers)])
    dressed = [text for text in texts.values() if _DRESSED_NUMBER.fullmatch(text)]
    if raw.typed == "category" or any(map(_ZERO_PADDED.fullmatch, texts.values())):
        return False
    if len(dressed) > MOST_INTEGER_LEVELS:
        raise _stray_text_error(name, dressed)
    if np.any(distinct % 1):
        return len(distinct) > max(2, len(texts))
    # Digits that a frame holds as text, with nothing else among them, are codes such as postcodes.
    if raw.typed == "text" and len(distinct) == len(raw.values.dropna()):
        return False
    return len(distinct) > max(MOST_INTEGER_LEVELS, len(texts))


def _check_stray_text(name: str, numbers: Floats, texts: dict[int, str]) -> None:
    stray = sorted(set(texts.values()))
    if dressed := [text for text in stray if _DRESSED_NUMBER.fullmatch(text) or _ZERO_PADDED.fullmatch(text)]:
        raise _stray_text_error(name, dressed)
    if len(stray) > MOST_INTEGER_LEVELS or np.isnan(numbers).all():
        raise _stray_text_error(name, stray)


def _stray_text_error(name: str, stray: list[str]) -> DataError:
    return DataError(
        f"Column {name!r} should hold numbers, but holds {listing(stray, 5) or 'nothing'}. "
        "Write plain numbers "
        "such as 1200.5, with no unit or comma, or declare the column categorical."
    )


def _categorical(
    name: str, codes: Codes, numbers: Floats, texts: dict[int, str], frequency: Floats, reading: str
) -> Categorical:
    distinct = np.unique(numbers[~np.isnan(numbers)])
    refuse_past(
        MAX_LEVELS, len(distinct) + len(texts), f"levels in column {name!r}", "Pool them, or leave it out."
    )
    text_levels, text_codes, merged = _merge_spellings(texts, frequency)
    levels = (*map(label, distinct), *text_levels, MISSING)
    level_of = np.where(np.isnan(numbers), len(levels) - 1, np.searchsorted(distinct, numbers))
    level_of[list(texts)] = len(distinct) + text_codes
    if merged:
        reading += f"; other capitals of {listing(merged, 5)} count as the same"
    return Categorical(name, level_of[codes], levels, reading).without_unused_levels()


def _merge_spellings(texts: dict[int, str], frequency: Floats) -> tuple[list[str], Codes, list[str]]:
    """The commonest spelling of each label, each text's place among them, and the labels with several."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for place, text in texts.items():
        spellings[text.casefold()][text] += int(frequency[place])
    order = {key: code for code, key in enumerate(sorted(spellings))}
    levels = [max(sorted(spellings[key]), key=spellings[key].__getitem__) for key in order]
    merged = [level for level in levels if len(spellings[level.casefold()]) > 1]
    return levels, np.array([order[text.casefold()] for text in texts.values()], dtype=np.intp), merged


def _continuous(name: str, codes: Codes, numbers: Floats, texts: dict[int, str]) -> Continuous:
    text_levels, text_codes, _ = _merge_spellings(texts, np.ones(len(numbers)))
    marker_of = np.where(np.isnan(numbers), len(text_levels) + 1, 0)
    marker_of[list(texts)] = text_codes + 1
    markers = marker_of[codes]
    labels = (*text_levels, MISSING)[: markers.max(initial=0)]
    apart = f", with {listing(labels, 5)} kept apart from the numbers" if labels else ""
    return Continuous(name, numbers[codes], markers, labels, "continuous" + apart)


def binned(column: Continuous, bins: Bins, weights: Codes) -> Categorical:
    known = column.markers == 0
    if isinstance(bins, int):
        shares = np.arange(1, bins) / bins
        cuts = np.unique(
            np.quantile(column.values[known], shares, weights=weights[known], method="inverted_cdf")
        )
    else:
        cuts = np.array(bins)
    ends = [label(cut) for cut in cuts]
    ranges = [
        f"up to {ends[0]}",
        *(f"over {low} to {high}" for low, high in pairwise(ends)),
        f"over {ends[-1]}",
    ]
    codes = np.where(known, np.searchsorted(cuts, column.values), len(cuts) + column.markers)
    reading = f"in bins cut at {', '.join(ends)}, as declared; differences inside a bin are not held fixed"
    levels = (*ranges, *column.marker_labels)
    return Categorical(
        column.name, codes, levels, reading, unknown_labels=column.marker_labels
    ).without_unused_levels()


def refuse_totals(column: Column, weights: Codes) -> None:
    """A table of counts saved with its totals would count everyone twice."""
    if isinstance(column, Categorical):
        sizes = np.bincount(column.codes, weights, len(column.levels))
        for level, size in zip(column.levels, sizes, strict=True):
            if _TOTAL.search(level) and 2 * size == sizes.sum():
                raise DataError(
                    f"The rows where {column.name!r} is {level!r} add up the others. Remove them."
                )


def refuse_identifier(column: Column, weights: Codes) -> None:
    """A feature that names each row would leave nobody to compare, or pass file order off as a cause."""
    rows = weights.sum()
    if isinstance(column, Categorical):
        distinct = len(column.levels)
        identifies, declaration = rows >= 50 and distinct > 0.8 * rows, "categorical"
    else:
        numbers = np.unique(column.values)
        distinct = len(numbers)
        numbering = rows >= 50 and distinct == rows and not np.any(numbers % 1) and np.ptp(numbers) < 2 * rows
        identifies, declaration = numbering, "continuous"
    if identifies:
        raise DataError(
            f"Column {column.name!r} has {distinct:,} different values in {rows:,} rows, so it looks like an "
            f"identifier. Leave it out of the graph or, if it is a real feature, declare it {declaration}."
        )
