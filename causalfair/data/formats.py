"""Formats whose columns have names and types: Stata, SPSS, SAS, ARFF and JSON."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from causalfair.data.labels import folded
from causalfair.errors import DataError

_READSTAT_READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
STATISTICAL_SUFFIXES = tuple(_READSTAT_READERS)
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_ARFF_TYPE = r"""(?im)^([ \t]*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+){}\b.*"""
_SPACE = re.compile(r"\s*")


def read_statistical(content: bytes, suffix: str) -> pd.DataFrame:
    """A Stata, SPSS or SAS file. A value with a label is its label, and one declared missing is missing."""
    import pyreadstat

    frame, about = getattr(pyreadstat, _READSTAT_READERS[suffix])(io.BytesIO(content))
    for name, stored in about.readstat_variable_types.items():
        cells = frame[name]
        if labels := about.variable_value_labels.get(name):
            # Not categories: a label for 99 alone leaves the other ages numbers.
            frame[name] = cells.map({value: labels.get(value, value) for value in cells.dropna().unique()})
        elif stored == "float" and cells.dtype.kind == "f":
            frame[name] = cells.astype("float32")  # Widened, 0.1 would read as 0.10000000149.
    return pd.DataFrame(frame)


def read_arff(text: str, where: str) -> pd.DataFrame:
    import arff

    # Weka takes a tab after a keyword, a range after a type, and fractions among integers. liac-arff does
    # not, and has no type for dates.
    text = re.sub(r"(?im)^([ \t]*@(?:attribute|relation))\t", r"\1 ", text)
    for declared, read_as in ("(?:integer|real|numeric)", "numeric"), ("date", "string"):
        text = re.sub(_ARFF_TYPE.format(declared), rf"\1{read_as}", text)
    try:
        relation = arff.load(io.StringIO(text, newline=None))
    except arff.ArffException as error:  # Its message can quote a whole record.
        raise DataError(
            f"Line {error.line} of {where} is not valid ARFF, or does not fit the declared attributes. "
            "Mend the line, or save the file again."
        ) from None
    frame = pd.DataFrame(relation["data"], columns=[name for name, _ in relation["attributes"]])
    nominal = [name for name, kind in relation["attributes"] if isinstance(kind, list)]
    return frame.astype(dict.fromkeys(nominal, "category"))


def read_json(text: str, wanted: Sequence[str], where: str) -> pd.DataFrame:
    """Records, in a list or one a line, or a table in one of the shapes that pandas writes."""
    values = list(_json_values(text))
    table = values[0] if len(values) == 1 else values
    if isinstance(table, dict):
        held = [part for part in table.values() if part and _are_records(part)]
        if isinstance(table.get("columns"), list) and isinstance(table.get("data"), list) and not held:
            return pd.DataFrame(table["data"], columns=table["columns"])
        if len(held) == 1:
            table = held[0]
        elif all(isinstance(part, list) for part in table.values()):
            return pd.DataFrame(table)
        elif _are_records(list(table.values())):
            return _keyed_table(table, wanted)
        else:
            table = [table]
    if not table or not _are_records(table):
        raise DataError(
            f"The JSON in {where} is empty, or is not a table with named columns. "
            'Give a list of records, such as [{"sex": "F", "loan": "granted"}], or one record a line.'
        )
    nested = any(isinstance(cell, dict) for record in table for cell in record.values())
    return pd.json_normalize(table) if nested else pd.DataFrame(table)


def _json_values(text: str) -> Iterator[Any]:
    """One value, or one after another: Spark and BigQuery name their files of lines .json too."""
    decoder, end = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        value, end = decoder.raw_decode(text, space.end())
        yield value


def _are_records(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, dict) for value in values)


def _keyed_table(table: dict[str, dict[str, Any]], wanted: Sequence[str]) -> pd.DataFrame:
    """Columns keyed by row, or rows keyed by column. Where no name tells, the columns are the fewer."""

    def merit(keys: dict[str, Any]) -> tuple[int, int]:
        return len(set(map(folded, keys)) & set(map(folded, wanted))), -len(keys)

    by_column = merit(table) >= merit(next(iter(table.values()), {}))
    return (pd.DataFrame(table) if by_column else pd.DataFrame(list(table.values()))).reset_index(drop=True)
