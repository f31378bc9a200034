"""A graph's declaration as a TOML file."""

import tomllib
import unicodedata
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any

from causalfair.display.writing import write_whole
from causalfair.errors import GraphError, listing, suggestion

FORMAT_VERSION = 1
_KEYS = (
    *("outcome", "favorable", "unfavorable", "sensitive", "protected", "unprotected", "edges"),
    *("explainable", "unexplainable", "hidden", "selected", "categorical", "continuous", "bins"),
    *("lower_is_better", "unit", "labels"),
)


def read_declaration(path: str | PathLike[str]) -> dict[str, Any]:
    try:
        text = Path(expanduser(path)).read_text(encoding="utf-8-sig")
        declared = tomllib.loads(unicodedata.normalize("NFC", text))
    except (OSError, ValueError) as error:
        raise GraphError(f"Cannot read {path} as a graph file (TOML, in UTF-8): {error}") from error
    version = declared.pop("format_version", FORMAT_VERSION)
    if str(version) != str(FORMAT_VERSION):
        raise GraphError(f"{path} has format version {version!r}, which needs a newer causalfair.")
    for key in declared.keys() - _KEYS:
        raise GraphError(
            f"{path} has an unknown key {key!r}.{suggestion(key, _KEYS)} Keys: {listing(_KEYS, 20)}."
        )
    if lacking := [key for key in ("outcome", "sensitive") if key not in declared]:
        raise GraphError(f'{path} lacks {listing(lacking)}. Add a line such as {lacking[0]} = "column name".')
    if not isinstance(declared.get("bins", {}), dict):
        raise GraphError(f"In {path}, bins must be a table, as in bins = {{ age = [25, 45] }}.")
    return declared


def write_declaration(declared: dict[str, Any], path: str | PathLike[str]) -> None:
    import tomli_w

    write_whole(path, tomli_w.dumps({"format_version": FORMAT_VERSION, **declared}))
