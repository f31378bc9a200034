"""Dates and durations as numbers of days. Patterns say which cells are dates, and pandas parses them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalfair.data.labels import label
from causalfair.errors import DataError, listing

_FIRST_SHORT_YEAR = 1940  # Two digits name a year from here on, so that dates of birth lie in the past.
_WIDEST_SHORT_SPAN = 90  # Years. A wider column runs across that boundary.
SERIAL_OF_1970 = 25_569  # Spreadsheets count days from the end of 1899.
_SERIALS = (10_000, 73_050)  # From 1927 to 2099. Years and yyyymmdd lie outside.
_FURTHEST_SERIAL = 20 * 365  # From the dates beside it. Days counted from 1960 or 1970 lie further off.
_YEAR, _MONTH, _DAY = r"(?:1[89]|2[0-2])\d\d", r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_NAMED_DAY = rf"{_DAY}(?:st|nd|rd|th)?"
_TIME = (
    r"(?P<time>(?:T|,? )\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?)?"
)
_YEAR_FIRST = re.compile(
    rf"{_YEAR}(?:[-/.]{_MONTH}[-/.]{_DAY}{_TIME}|[-/](?:0[1-9]|1[0-2])|-?Q[1-4])", re.IGNORECASE
)
_MONTH_AND_YEAR = re.compile(rf"(?P<month>{_MONTH}[-/]|{_NAME}[- ])(?P<year>{_YEAR})", re.IGNORECASE)
_NAMED = re.compile(
    rf"(?:[a-z]{{3,9}},? )??(?P<day>{_NAMED_DAY}\.?[-/ ]?{_NAME}[-/ ]?|{_NAME}[-/ ]{_NAMED_DAY},?[-/ ])"
    rf"(?P<year>{_YEAR}|\d\d){_TIME}",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(
    rf"(?P<first>{_DAY})(?P<mark>[-/.])(?P<second>{_DAY})(?P=mark)(?P<year>{_YEAR}|\d\d){_TIME}",
    re.IGNORECASE,
)
_DURATION = re.compile(r"-?\d+ days?(,? \+?\d\d?:\d\d:\d\d(\.\d+)?)?")
_NO_DATE = re.compile(r"0000-00-00.*|9999-12-31.*|\d\d[-/.]\d\d[-/.]9999.*|\D*")
_REMEDY = "Write the dates as 2020-12-31, or pass a frame in which pandas.to_datetime has read them"


@dataclass(frozen=True)
class Calendar:
    """How a column's days are written. Dates count from 1970-01-01, in UTC where they have a zone.

    ``day_first`` is None unless a date such as 31/12/2020 has shown the order.
    """

    durations: bool = False
    day_first: bool | None = None

    @property
    def reading(self) -> str:
        order = {None: "", True: " (day first)", False: " (month first)"}[self.day_first]
        return f"{'durations' if self.durations else 'dates'}{order}, in days"

    def typed(self, days: NDArray[np.float64]) -> Any:
        """Days as NumPy's dates or durations, to the second."""
        return np.round(days * 86_400).astype(np.int64).astype("m8[s]" if self.durations else "M8[s]")

    def show(self, days: float) -> str:
        """A number of days as the user would write it."""
        if self.durations:
            return f"{label(days)} days"
        return label(pd.Timestamp(round(days * 86_400_000), unit="ms"))


def as_days(times: "pd.Index[Any]") -> NDArray[np.float64]:
    """Typed dates or durations. Going by microseconds gives the same number whatever unit held them."""
    if isinstance(times, pd.DatetimeIndex) and times.tz is not None:
        times = times.tz_convert(None)
    ticks = times.to_numpy().astype(f"{times.dtype.kind}8[us]")
    return np.where(np.isnat(ticks), np.nan, ticks.astype(np.int64) / 86_400e6)


def serial_days(numbers: NDArray[np.float64], beside: Sequence[float] = ()) -> NDArray[np.float64]:
    """A spreadsheet's serial numbers as days. NaN for one that cannot be a date like those ``beside`` it."""
    days = np.where((numbers >= _SERIALS[0]) & (numbers <= _SERIALS[1]), numbers - SERIAL_OF_1970, np.nan)
    if beside:
        days[(days < min(beside) - _FURTHEST_SERIAL) | (days > max(beside) + _FURTHEST_SERIAL)] = np.nan
    return days


def mostly_dates(texts: Mapping[int, str]) -> bool:
    """Whether most of the texts that hold a digit are dates or durations, and these outnumber the words."""
    if not (dated := sum(map(_is_date, texts.values()))):
        return False
    return 2 * dated >= len(texts) and 2 * dated > sum(not is_no_date(text) for text in texts.values())


def is_no_date(text: str) -> bool:
    """A word, or what a database writes for no date."""
    return bool(_NO_DATE.fullmatch(text))


def _is_date(text: str) -> bool:
    return any(form.fullmatch(text) for form in (_YEAR_FIRST, _YEAR_LAST, _NAMED, _MONTH_AND_YEAR, _DURATION))


def written_days(
    name: str, texts: Mapping[int, str], known: Calendar | None
) -> tuple[dict[int, float], Calendar]:
    """The days that the texts of one column spell. ``known`` is how the training data were written."""
    spans = {place: text for place, text in texts.items() if _DURATION.fullmatch(text)}
    if known.durations if known else 2 * len(spans) >= len(texts):
        return _found(spans, pd.to_timedelta(list(spans.values()), errors="coerce")), Calendar(durations=True)
    year_last = {place: match for place, text in texts.items() if (match := _YEAR_LAST.fullmatch(text))}
    day_first = _day_first(name, list(year_last.values()), known.day_first if known else None)
    plain, short_years = {}, []
    for place, text in texts.items():
        if match := year_last.get(place) or _NAMED.fullmatch(text):
            plain[place] = _with_year_in_full(match, day_first)
            short_years += [_full_year(match["year"])] * (len(match["year"]) == 2)
        elif match := _MONTH_AND_YEAR.fullmatch(text):
            plain[place] = f"{match['year']}-{match['month'].strip('-/. ')}-01"
        elif _YEAR_FIRST.fullmatch(text):
            plain[place] = text
    if short_years and max(short_years) - min(short_years) > _WIDEST_SHORT_SPAN:
        raise DataError(
            f"The years of column {name!r} have two digits, and could be of two centuries. {_REMEDY}."
        )
    times = pd.to_datetime(list(plain.values()), format="mixed", utc=True, errors="coerce")
    return _found(plain, times), Calendar(day_first=day_first)


def _found(texts: Mapping[int, str], times: "pd.Index[Any]") -> dict[int, float]:
    return {place: days for place, days in zip(texts, as_days(times), strict=True) if not np.isnan(days)}


def _full_year(year: str) -> int:
    return int(year) if len(year) > 2 else _FIRST_SHORT_YEAR + (int(year) - _FIRST_SHORT_YEAR) % 100


def _with_year_in_full(match: re.Match[str], day_first: bool | None) -> str:
    """A spelling that leaves pandas nothing to guess."""
    year, time = _full_year(match["year"]), (match["time"] or "").lstrip("T, ")
    if match.re is _NAMED:
        return f"{re.sub('[-/.,]', ' ', match['day'])} {year} {time}".strip()
    day, month = match.group("first", "second") if day_first else match.group("second", "first")
    return f"{year}-{month:0>2}-{day:0>2} {time}".strip() if int(month) <= 12 else ""


def _day_first(name: str, dates: list[re.Match[str]], known: bool | None) -> bool | None:
    """The order that the whole column shows, since one date seldom does."""
    if known is not None or not dates:
        return known
    first, second, year = np.array([match.group("first", "second", "year") for match in dates], dtype=int).T
    shown = {
        order: [match[0] for match, decides in zip(dates, (day > 12) & (month <= 12), strict=True) if decides]
        for order, day, month in ((True, first, second), (False, second, first))
    }
    if shown[True] and shown[False]:
        both = listing([shown[True][0], shown[False][0]])
        raise DataError(f"Column {name!r} holds {both}, so day and month come in both orders. {_REMEDY}.")
    # In 20-12-31 the year could lead. It is the part that varies less.
    if shown[True] and year.min() >= 1 and year.max() <= 31 and np.ptp(first) < np.ptp(year):
        parts, example = "day and year", shown[True][0]
    elif shown[True] or shown[False]:
        return bool(shown[True])
    elif (first == second).all():
        return None
    else:
        parts, example = "day and month", dates[np.argmax(first != second)][0]
    raise DataError(
        f"In column {name!r}, {parts} cannot be told apart, as in {example!r}. {_REMEDY}; "
        "or declare the column categorical."
    )
