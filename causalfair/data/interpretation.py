"""Deciding whether a column holds categories or numbers, and encoding it so."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from causalfair.data.bins import binned, refuse_misplaced_cuts
from causalfair.data.columns import (
    MISSING,
    Categorical,
    Codes,
    Column,
    Continuous,
    Floats,
    all_alike,
    are_whole,
    count_distinct,
    recoded,
    spaced,
)
from causalfair.data.dates import Calendar, as_days, is_no_date, mostly_dates, serial_days, written_days
from causalfair.data.labels import label
from causalfair.data.numerals import shown_numbers
from causalfair.data.raw import FEW_SINGLES, Measurements, Raw, RawColumn
from causalfair.data.raw import MOST_INTEGER_LEVELS as MOST_INTEGER_LEVELS
from causalfair.data.unknowns import unknown_among
from causalfair.errors import DataError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import MAX_LEVELS, refuse_past

_READ_ONE_BY_ONE = 100  # So few values cost less in a loop than a vectorized pass does.
ORDER_KEPT = ", with the order of the numbers kept"
# Among words these could be categories (NA, North America), so they mean "missing" only among numbers.
MISSING_AMONG_NUMBERS = frozenset({"na", "n/a", "#n/a", "nan", "null", "<na>", ".", "-"})
_ALWAYS_MISSING = frozenset({"", "?"})
_NUMBER = re.compile(
    r"[-+]?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?|(?i:[-+]?inf(inity)?)"
)
_DRESSED_NUMBER = re.compile(
    r"[-+(−]?\s?[$€£¥]?\s?-?[1-9][\d.,' ]*\s?[%$€£¥kK]?\)?|[-−$€£¥]*0[.,]\d+\s?[%$€£¥]?"
)
_UNIT = re.compile("[%$€£¥]")
_END_OF_TIME = 2_932_896  # 9999-12-31 in days, which databases write for no date.
_TOTAL = re.compile(r"\b((sub)?totals?|all|sum|overall)\b", re.IGNORECASE)
_ZERO_PADDED = re.compile(r"0\d+")


def interpret(
    name: str,
    raw: Raw,
    weights: Codes,
    graph: FairnessGraph,
    calendar: Calendar | None = None,
    *,
    new_rows: bool = False,
) -> Column:
    """Read one column as the graph declares, or else as its values show.

    ``new_rows`` are given to a fitted model. ``calendar`` is how its training data wrote dates.
    """
    if isinstance(raw, Measurements) and name not in graph.categorical and not calendar and weights.all():
        column: Column = _measured(name, raw.numbers, weights, _is_declared(name, graph))
    else:
        column = _coded(name, raw.coded if isinstance(raw, Measurements) else raw, weights, graph, calendar)
    if isinstance(column, Continuous) and name in graph.bins:
        if not new_rows:
            refuse_misplaced_cuts(column, graph.bins[name])
        return binned(column, graph.bins[name], weights)
    return column


def _is_declared(name: str, graph: FairnessGraph) -> bool:
    return name in graph.continuous or name in graph.bins


def _measured(name: str, numbers: Floats, weights: Codes, declared: bool) -> Continuous:
    blank = np.isnan(numbers)
    may_be_codes = not declared and _may_be_codes(numbers, weights.sum(where=~blank), None)
    return _continuous(
        name, numbers, recoded(blank.view(np.int8), [0, 1]) if blank.any() else None, [], None, may_be_codes
    )


def _coded(
    name: str, raw: RawColumn, weights: Codes, graph: FairnessGraph, calendar: Calendar | None
) -> Column:
    """Each distinct value is read once."""
    frequency = np.bincount(raw.codes, weights, len(raw.values) + 1).astype(float)
    declared = _is_declared(name, graph)
    as_labels = name in graph.categorical or (raw.typed == "category" and not declared)
    if raw.values.dtype.kind in "mM" and not as_labels:
        numbers, texts, calendar = _typed_days(raw, frequency)
    else:
        if not declared:
            _refuse_many_words(name, raw.values, np.flatnonzero(frequency[:-1]))
        numbers, texts = _numbers_and_texts(raw.values)
        numbers[frequency == 0] = np.nan
        texts = {place: text for place, text in texts.items() if frequency[place]}
        if name in graph.categorical:
            return _categorical(name, raw.codes, numbers, texts, frequency, "categorical, as declared")
        if calendar or (not as_labels and mostly_dates(texts)):
            numbers, texts, calendar = _written_days(name, numbers, texts, calendar, declared)
    if calendar is None:
        raw = _undressed(name, raw, numbers, texts, declared)
        if not declared and not _looks_continuous(name, raw, numbers, texts):
            levels = _categorical(name, raw.codes, numbers, texts, frequency, "categorical")
            return levels if as_labels else _with_order(levels, numbers)
        _check_stray_text(name, numbers, texts)
    may_be_codes = not declared and _may_be_codes(numbers, frequency[~np.isnan(numbers)].sum(), calendar)
    words, word_codes, _ = _merge_spellings(texts, np.ones(len(numbers)))
    marker_of = np.where(np.isnan(numbers), len(words) + 1, 0)
    marker_of[list(texts)] = word_codes + 1
    markers = recoded(raw.codes, marker_of)
    values = (numbers + 0.0)[raw.codes]  # -0.0 and 0.0 are one.
    return _continuous(name, values, markers if markers.any() else None, words, calendar, may_be_codes)


def _refuse_levels(name: str, levels: int) -> None:
    refuse_past(MAX_LEVELS, levels, f"levels in column {name!r}", "Pool them, or leave it out.")


def _refuse_many_words(name: str, values: "pd.Index[Any]", used: Codes) -> None:
    """A sample shows that there are far too many levels, before each is read."""
    if len(used) > 2 * MAX_LEVELS:
        numbers, texts = _numbers_and_texts(values[used[spaced(len(used))]])
        if 2 * len(texts) > len(numbers) and not (
            mostly_dates(texts) or any(map(_DRESSED_NUMBER.fullmatch, texts.values()))
        ):
            _refuse_levels(name, len(used))


def _typed_days(raw: RawColumn, frequency: Floats) -> tuple[Floats, dict[int, str], Calendar]:
    days = np.where(frequency > 0, np.append(as_days(raw.values), np.nan), np.nan)
    endless = np.flatnonzero(days >= _END_OF_TIME).tolist()
    days[endless] = np.nan
    texts = {place: label(raw.values[place]) for place in endless}
    return days, texts, Calendar(durations=raw.values.dtype.kind == "m")


def _written_days(
    name: str, numbers: Floats, texts: dict[int, str], known: Calendar | None, declared: bool
) -> tuple[Floats, dict[int, str], Calendar | None]:
    """The column as days, with the words among them; or as it was, if it holds something else."""
    plain = np.flatnonzero(~np.isnan(numbers))
    if known is None and len(plain) >= len(texts) and np.isnan(serial_days(numbers[plain])).any():
        return numbers, texts, None
    days, calendar = written_days(name, texts, known)
    rest = {place: text for place, text in texts.items() if place not in days}
    if days and not calendar.durations:  # A spreadsheet shows a date that lost its format as a number.
        serials = serial_days(numbers[plain], list(days.values()))
        days |= {place: day for place, day in zip(plain.tolist(), serials, strict=True) if not np.isnan(day)}
        plain = plain[np.isnan(serials)]
    if known is None and len(plain) >= len(texts):
        return numbers, texts, None
    if stray := [*(text for text in rest.values() if not is_no_date(text)), *map(label, numbers[plain])]:
        # Labels such as the school years 2011-12 and 2012-13 are dates only in part.
        if not (known or declared) and (len(texts) <= MOST_INTEGER_LEVELS or len(days) < 9 * len(stray)):
            return numbers, texts, None
        raise DataError(
            f"Column {name!r} should hold {'durations' if calendar.durations else 'dates'}, but holds "
            f"{listing(stray, 3)}. Mend or blank those cells, or declare the column categorical."
        )
    numbers[list(days)] = list(days.values())
    blanks = MISSING_AMONG_NUMBERS | {"nat"}
    return numbers, {place: text for place, text in rest.items() if text.casefold() not in blanks}, calendar


def _undressed(
    name: str, raw: RawColumn, numbers: Floats, texts: dict[int, str], declared: bool
) -> RawColumn:
    """Move texts such as $1,200 and 35.5% to the numbers."""
    if np.isinf(numbers).any():
        raise DataError(
            f"Column {name!r} holds infinite values. Replace them with a number, or leave them blank."
        )
    if raw.typed == "category" and not declared:
        return raw
    shown = shown_numbers(texts)
    distinct = len(texts) + np.count_nonzero(~np.isnan(numbers))
    if shown and not declared and distinct <= MOST_INTEGER_LEVELS:
        # A few such texts could be labels, as "5-" is in a list of age bands, unless all have a unit.
        blanks = unknown_among(list(texts.values()))
        amounts = (
            place in shown and _UNIT.search(text) for place, text in texts.items() if text not in blanks
        )
        if distinct - len(blanks) <= 2 or not all(amounts):
            return raw
    plain = numbers[~np.isnan(numbers) & (numbers != 0)]
    if (
        plain.size
        and np.abs(plain).max() <= 1
        and any("%" in texts[place] and shown[place] > 1 for place in shown)
    ):
        raise DataError(
            f"Column {name!r} mixes shares such as 0.35 with per cents such as 35%. Write them one way."
        )
    for place, number in shown.items():
        numbers[place] = number
        del texts[place]
    return replace(raw, typed=None) if shown else raw


def _may_be_codes(numbers: Floats, people: float, calendar: Calendar | None) -> bool:
    """Whether each value could have an effect of its own. Dates can when they name cohorts."""
    if calendar:
        return bool(people >= 2 * count_distinct(numbers))
    return bool(are_whole(numbers) and people > count_distinct(numbers))


def _with_order(column: Categorical, numbers: Floats) -> Categorical:
    """Small whole numbers keep their order, and a few words among them stand for no number."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    words = tuple(level for level in column.levels[len(distinct) :] if level != MISSING)
    if len(distinct) <= max(len(words), 1):
        return column
    # A range such as 50-60 is a known value, though it has no place among the numbers.
    ranges = [word for word in words if re.search(r"\d", word) and word not in column.unknown_labels]
    words, ordered = tuple(word for word in words if word not in ranges), len(distinct) > 2 and not ranges
    reading = column.reading.replace(_unknown_words(column.unknown_labels), "") + _unknown_words(words)
    if ordered:
        reading = reading.replace("categorical", "categorical" + ORDER_KEPT, 1)
    return replace(column, reading=reading, ordered=ordered, unknown_labels=words)


def _unknown_words(words: tuple[str, ...]) -> str:
    return f"; {listing(words, 5)} taken as unknown" if words else ""


def as_compared(column: Column, *, groups: bool) -> Column:
    """A column read as S or Y, which are not held fixed. Only a word for a blank is unknown there."""
    if isinstance(column, Continuous):
        return replace(column, reading=column.calendar.reading if column.calendar else "continuous")
    if not column.reading.startswith("categorical"):
        return column
    blanks = unknown_among(column.levels, groups=groups)
    ordered = column.ordered and set(column.unknown_labels) <= set(blanks)
    reading = column.reading.replace(_unknown_words(column.unknown_labels), "")
    return replace(
        column,
        reading=reading if ordered else reading.replace(ORDER_KEPT, ""),
        ordered=ordered,
        unknown_labels=blanks,
    )


def _numbers_and_texts(values: "pd.Index[Any]") -> tuple[Floats, dict[int, str]]:
    """Each distinct value as a number or as text. One that is neither is missing."""
    if values.dtype.kind in "iuf" and not np.any(np.abs(values.to_numpy(float, na_value=np.nan)) >= 2**53):
        short = values.dtype == np.float32 and len(values) < FEW_SINGLES
        exact = pd.Index(values.to_numpy().astype(str).astype(float)) if short else values
        return np.append(exact.to_numpy(dtype=float, na_value=np.nan), np.nan), {}
    numbers = np.full(len(values) + 1, np.nan)
    texts, places = {}, np.arange(len(values))
    if len(values) > _READ_ONE_BY_ONE and values.inferred_type == "string":
        plain = np.asarray(values.str.fullmatch(f"(?:{_NUMBER.pattern})", na=False), dtype=bool)
        numbers[places[plain]] = pa.array(values[plain], pa.large_string()).cast(pa.float64())
        places, values = places[~plain], values[~plain]
    for place, value, missing in zip(places.tolist(), values.tolist(), pd.isna(values), strict=True):
        text = "" if missing else label(value)
        if _NUMBER.fullmatch(text) or (isinstance(value, float) and not missing):
            numbers[place] = float(text)
        elif text not in _ALWAYS_MISSING:
            texts[place] = text
    stray = {place: text for place, text in texts.items() if text.casefold() not in MISSING_AMONG_NUMBERS}
    distinct = np.count_nonzero(~np.isnan(numbers))
    return numbers, stray if distinct > len(stray) else texts


def _looks_continuous(name: str, raw: RawColumn, numbers: Floats, texts: dict[int, str]) -> bool:
    distinct = count_distinct(numbers)
    dressed = [text for text in texts.values() if _DRESSED_NUMBER.fullmatch(text)]
    if raw.typed == "category" or any(map(_ZERO_PADDED.fullmatch, texts.values())):
        return False
    if len(dressed) > MOST_INTEGER_LEVELS:
        raise _stray_text_error(name, dressed)
    if not are_whole(numbers):
        return distinct > max(2, len(texts))
    # Digits that a frame holds as text, with nothing else among them, are codes such as postcodes.
    if raw.typed == "text" and distinct == len(raw.values.dropna()):
        return False
    return distinct > max(MOST_INTEGER_LEVELS, len(texts))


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
    _refuse_levels(name, len(distinct) + len(texts))
    text_levels, text_codes, merged = _merge_spellings(texts, frequency)
    levels = (*map(label, distinct), *text_levels, MISSING)
    level_of = np.where(np.isnan(numbers), len(levels) - 1, np.searchsorted(distinct, numbers))
    level_of[list(texts)] = len(distinct) + text_codes
    if merged:
        reading += f"; other capitals of {listing(merged, 5)} count as the same"
    unknown = unknown_among(text_levels)
    return Categorical(
        name, recoded(codes, level_of), levels, reading + _unknown_words(unknown), unknown_labels=unknown
    ).without_unused_levels()


def _merge_spellings(texts: dict[int, str], frequency: Floats) -> tuple[list[str], Codes, list[str]]:
    """The commonest spelling of each label, each text's place among them, and the labels with several."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for place, text in texts.items():
        spellings[text.casefold()][text] += int(frequency[place])
    order = {key: code for code, key in enumerate(sorted(spellings))}
    levels = [max(sorted(spellings[key]), key=spellings[key].__getitem__) for key in order]
    merged = [level for level in levels if len(spellings[level.casefold()]) > 1]
    return levels, np.array([order[text.casefold()] for text in texts.values()], dtype=np.intp), merged


def _continuous(
    name: str,
    values: Floats,
    markers: Codes | None,
    words: list[str],
    calendar: Calendar | None,
    may_be_codes: bool,
) -> Continuous:
    labels = () if markers is None else (*words, MISSING)[: markers.max()]
    markers = all_alike(0, len(values)) if markers is None else markers
    apart = f", with {listing(labels, 5)} kept apart from the numbers" if labels else ""
    reading = calendar.reading if calendar else "continuous"
    if may_be_codes:
        reading += f"{'' if calendar else ' or codes'}, so given smooth terms and level effects"
    return Continuous(name, values, markers, labels, reading + apart, may_be_codes, calendar)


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
        numbers, distinct, declaration = column.values, rows, "continuous"
        numbering = (
            rows >= 50 and column.calendar is None and are_whole(numbers) and np.ptp(numbers) < 2 * rows
        )
        identifies = numbering and count_distinct(numbers) == rows
    if identifies:
        raise DataError(
            f"Column {column.name!r} has {distinct:,} different values in {rows:,} rows, so it looks like an "
            f"identifier. Leave it out of the graph or, if it is a real feature, declare it {declaration}."
        )
