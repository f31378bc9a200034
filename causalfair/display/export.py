"""Results as strict JSON, and as CSV that a spreadsheet opens as text."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from causalfair import __version__

FORMAT_VERSION = 1
_FORMULA_START = r"\s*[=+\-@]|[\t\r]"
_PLAIN_NUMBER = r"[-+]?\d*\.?\d+([eE][-+]?\d+)?"


def json_text(content: Mapping[str, Any]) -> str:
    """JSON has no infinite or undefined numbers, so they become null."""
    versioned = {"format_version": FORMAT_VERSION, "causalfair_version": __version__, **content}
    return json.dumps(_strict(versioned), indent=2, allow_nan=False, default=str)


def _strict(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _strict(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def records(frame: pd.DataFrame) -> list[Any]:
    """The rows as dicts, with None for what is missing."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def csv_text(frame: pd.DataFrame) -> str:
    """A label that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = frame.apply(_as_text) if len(frame) else frame
    return safe.to_csv(index=False, header=list(_as_text(frame.columns.to_series().astype(str))))


def _as_text(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    if cells.dtype.kind in "biuf":
        return cells
    text = cells.astype("string")
    risky = text.str.match(_FORMULA_START) & ~text.str.fullmatch(_PLAIN_NUMBER)
    return text.mask(risky.fillna(False), "'" + text)
