"""Numbers as people type them, or as a spreadsheet shows them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import pandas as pd

from causalfair.data.labels import folded
from causalfair.errors import DataError

_UNIT = re.compile(r" ?([$€£¥]|%(?=[-)]?$)) ?")
_ACCOUNTING_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_GROUPED = re.compile(r"[-+]?(0|[1-9][0-9]*|[1-9][0-9]{0,2}([, '][0-9]{3})+|(?=\.))(\.[0-9]+)?")
_SURELY_THOUSANDS = re.compile(r",[0-9]{3}[,.]")
_SIGN_AFTER = "([ \u00a0\u202f]?[%€])?"
_DECIMAL_COMMA = r"[-+]?(\d+|\d{1,3}([. " "\u00a0\u202f" r"]\d{3})+),\d+([eE][-+]?\d+)?" + _SIGN_AFTER
_GROUPED_BY_COMMA = r"[-+]?[1-9]\d{0,2},\d{3}" + _SIGN_AFTER
_GROUPED_BY_POINTS = r"[-+]?[1-9]\d{0,2}(\.\d{3})+" + _SIGN_AFTER


def shown_numbers(texts: Mapping[int, str], *, commas_group: bool = False) -> dict[int, float]:
    """The texts of one column that can mean one number only, such as $1,200.50, (35) or 35.5%.

    1,200 alone could hold a decimal comma, so it needs ``commas_group`` or a clearer case beside it.
    """
    plain = {place: unicodedata.normalize("NFKC", text).replace("−", "-") for place, text in texts.items()}
    units = {sign for text in plain.values() for sign in _UNIT.findall(text)}
    if len(units) == 1:
        plain = {place: _UNIT.sub("", text) for place, text in plain.items()}
    commas_group |= units in ({"$"}, {"£"}) or any(map(_SURELY_THOUSANDS.search, plain.values()))
    numbers = {}
    for place, text in plain.items():
        negative = _ACCOUNTING_NEGATIVE.fullmatch(text)
        signed = f"-{negative[1] or negative[2]}" if negative else text
        if _GROUPED.fullmatch(signed) and (commas_group or "," not in signed):
            numbers[place] = float(re.sub("[, ']", "", signed))
    return numbers


def with_decimal_points(table: pd.DataFrame, wanted: Sequence[str], *, semicolons: bool) -> pd.DataFrame:
    """A file's cells, header first, with 1.234,5 as 1234.5. Without semicolons, 1,234 alone is left."""
    distinct = {place: pd.Series(table[place].unique()) for place in table}

    def matching(place: object, pattern: str) -> "pd.Series[bool]":
        return distinct[place].str.strip().str.fullmatch(pattern)

    commas = {place: matching(place, _DECIMAL_COMMA) for place in table}
    european = semicolons and any(found.any() for found in commas.values())
    for place, cells in distinct.items():
        is_wanted = folded(cells[0]) in map(folded, wanted)
        points = matching(place, _GROUPED_BY_POINTS)
        points &= not (
            matching(place, r"[-+]?\d*\.\d+" + _SIGN_AFTER) & ~points
        ).any()  # Some point is surely decimal.
        if european or (commas[place] & ~matching(place, _GROUPED_BY_COMMA)).any():
            plain = table[place].str.replace(r"[^\d,eE%€+-]", "", regex=True).str.replace(",", ".")
            table[place] = table[place].mask(table[place].isin(cells[commas[place] | points]), plain)
        elif (
            semicolons and is_wanted and points.any() and matching(place, r"-?[1-9]\d\d" + _SIGN_AFTER).any()
        ):
            raise DataError(
                f"Column {cells[0]!r} holds {cells[points].iloc[0]!r}, "
                "where the point could be a decimal point "
                "or mark thousands. Save the numbers without thousands separators, or as a workbook."
            )
    return table
