"""The file of a saved model: a zip of JSON and NumPy arrays, which names kinds of parts and no modules.

In ``model.json``, a number, text, truth value, null or list stands for itself. Anything else is an object
with one key, which says what it holds. Only the user's own estimator, metric or function is pickled.
"""

import datetime
import io
import json
import math
import os
import pickle
import zipfile
from collections.abc import Callable, Mapping
from decimal import Decimal
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from causalfair import __version__
from causalfair.display.writing import write_whole
from causalfair.errors import CausalFairError, DataError
from causalfair.graph.declaration import FairnessGraph

FORMAT_VERSION = 2
MANIFEST, PICKLED = "model.json", "estimators.pickle"
# Values that are written as text: their type, and what reads the text.
_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "float": (float, float),
    "decimal": (Decimal, Decimal),
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
}


def is_ours(value: Any) -> bool:
    return type(value).__module__.startswith("causalfair.")


def write_archive(path: str | PathLike[str], model: Any) -> None:
    write_whole(path, _Writer().archive(model))


class _Writer:
    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.foreign: list[Any] = []

    def archive(self, model: Any) -> bytes:
        manifest = {
            "format_version": FORMAT_VERSION,
            "causalfair_version": __version__,
            "model": self.write(model),
        }
        self.files[MANIFEST] = json.dumps(manifest, allow_nan=False).encode()
        if self.foreign:
            try:
                self.files[PICKLED] = pickle.dumps(self.foreign)
            except (pickle.PicklingError, AttributeError, TypeError) as error:
                raise CausalFairError(
                    f"The model's estimator, metric or function cannot be pickled: {error}. "
                    "Define it at the top of a module."
                ) from error
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, part in self.files.items():
                archive.writestr(zipfile.ZipInfo(name), part, zipfile.ZIP_DEFLATED)
        return content.getvalue()

    def write(self, value: Any, labels: bool = False) -> Any:
        """Among ``labels``, a value of a type that the format lacks is written as text, which reads alike."""
        if isinstance(value, np.bool_ | np.integer | np.floating | np.str_):
            value = value.item()
        if value is None or value is pd.NA or value is pd.NaT:
            return None
        if type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
            return value
        if type(value) in (list, tuple):
            parts = [self.write(part, labels) for part in value]
            return parts if isinstance(value, list) else {"tuple": parts}
        if isinstance(value, dict):
            return {"dict": [[self.write(key), self.write(part, labels)] for key, part in value.items()]}
        for kind, (written, _) in _AS_TEXT.items():
            if isinstance(value, written):
                return {kind: str(value)}
        return str(value) if labels else self._write_container(value)

    def _write_container(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            if value.dtype == object:
                return {"objects": self.write(value.tolist(), labels=True)}
            content, name = io.BytesIO(), f"arrays/{len(self.files)}.npy"
            np.save(content, value, allow_pickle=False)
            self.files[name] = content.getvalue()
            return {"array": name}
        if isinstance(value, pd.Series | pd.Index):  # A series's index would name training rows.
            kind = "series" if isinstance(value, pd.Series) else "index"
            if isinstance(held := value.array, pd.Categorical):
                cells = {"categorical": self.write([held.codes, held.categories, held.ordered])}
            else:
                cells = self.write(
                    value.to_numpy(value.dtype if isinstance(value.dtype, np.dtype) else object)
                )
            return {kind: [cells, str(value.dtype), self.write(value.name, labels=True)]}
        if isinstance(value, pd.DataFrame):
            return {"frame": [self.write(cells) for _, cells in value.items()]}
        if isinstance(value, csr_array):
            return {"sparse": self.write([(value.data, value.indices, value.indptr), value.shape])}
        if isinstance(value, FairnessGraph):
            return {"graph": self.write(value.to_dict(), labels=True)}
        if not is_ours(value):
            self.foreign.append(value)
            return {"pickled": len(self.foreign) - 1}
        state = (
            value._saved_state()
            if hasattr(value, "_saved_state")
            else getattr(value, "_asdict", lambda: vars(value))()
        )
        return {"part": [type(value).__name__, {name: self.write(part) for name, part in state.items()}]}


def open_archive(
    path: str | PathLike[str],
    parts: Mapping[str, Any],
    allow_pickle: bool,
    unpickle: Callable[[Any], Any] | None = None,
) -> Any:
    """The model in a file. ``unpickle`` reads one that is a bare pickle."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            bare = unpickle if file.peek(1).startswith(pickle.PROTO) else None
            if not allow_pickle and (bare or PICKLED in zipfile.ZipFile(file).namelist()):
                raise DataError(
                    f"{path} holds a pickle, which can run any code. If you trust it, allow_pickle=True."
                )
            return bare(file) if bare else read_archive(zipfile.ZipFile(file), parts)
    except CausalFairError:
        raise
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # A damaged zip or pickle can fail in any way.
        raise DataError(f"Cannot open {path} as a saved model: {type(error).__name__}: {error}.") from error


def read_archive(archive: zipfile.ZipFile, parts: Mapping[str, Any]) -> Any:
    """The saved model. ``parts`` gives the class of each kind of part."""
    manifest = json.loads(archive.read(MANIFEST))
    if (version := manifest["format_version"]) not in range(1, FORMAT_VERSION + 1):
        raise DataError(f"{archive.filename} has format version {version!r}, which needs a newer causalfair.")
    foreign = pickle.loads(archive.read(PICKLED)) if PICKLED in archive.namelist() else []

    def part(name: str, state: dict[str, Any]) -> Any:
        state, kind = {key: read(value) for key, value in state.items()}, parts[name]
        if issubclass(kind, tuple):
            return kind(**state)
        if hasattr(kind, "_from_saved"):
            return kind._from_saved(state)
        made = kind.__new__(kind)
        vars(made).update(state)
        return made

    readers: dict[str, Callable[[Any], Any]] = {
        **{kind: parse for kind, (_, parse) in _AS_TEXT.items()},
        "tuple": tuple,
        "dict": dict,
        "objects": lambda cells: np.fromiter(cells, object, len(cells)),
        "array": lambda name: np.load(io.BytesIO(archive.read(name)), allow_pickle=False),
        "categorical": lambda held: pd.Categorical.from_codes(*held),
        "series": lambda held: _series(*held),
        "index": lambda held: pd.Index(_series(*held)),
        "frame": lambda columns: pd.concat(columns, axis=1),
        "sparse": lambda held: csr_array(*held),
        "graph": lambda declared: FairnessGraph(**declared),
        "pickled": foreign.__getitem__,
    }

    def read(value: Any) -> Any:
        if isinstance(value, list):
            return [read(each) for each in value]
        if not isinstance(value, dict):
            return value
        ((kind, held),) = value.items()
        return part(*held) if kind == "part" else readers[kind](read(held))

    return read(manifest["model"])


def _series(cells: Any, dtype: str, name: Any) -> "pd.Series[Any]":
    series = pd.Series(cells, name=name, dtype=cells.dtype)
    try:
        # To pandas 2, "str" would turn a blank into the word None.
        return series.infer_objects() if dtype == "str" else series.astype(pd.api.types.pandas_dtype(dtype))
    except (
        TypeError,
        ValueError,
        NotImplementedError,
    ):  # A type that its name cannot rebuild keeps its values.
        return series
