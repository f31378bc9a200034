"""When two spellings are the same label."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

_WHOLE_NUMBER_WITH_POINT = re.compile(r"(-?\d+)\.0+")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b"))
_TRUTH_VALUES = {"1": "true", "0": "false", "true": "1", "false": "0"}


def label(value: Any) -> str:
    """A value as text: ``1``, ``1.0`` and ``" 1.0"`` are all ``"1"``."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = " ".join(unicodedata.normalize("NFC", str(value)).translate(_INVISIBLE).split())
    text = text.removesuffix(" 00:00:00")  # A date is the same with or without its midnight.
    whole = _WHOLE_NUMBER_WITH_POINT.fullmatch(text)
    return whole[1] if whole else text


def folded(value: Any) -> str:
    """A key shared by labels that differ only by case or spacing."""
    return label(value).casefold()


def find_label(value: Any, labels: Sequence[str]) -> int | None:
    """Where a user's value stands among a column's labels."""
    keys = [text.casefold() for text in labels]
    for key in (folded(value), _TRUTH_VALUES.get(folded(value)), _as_number(value)):
        if key in keys:
            return keys.index(key)
    return None


def _as_number(value: Any) -> str | None:
    return label(float(value)) if isinstance(value, str) and re.fullmatch(r"-?\d*\.\d+", value) else None
