"""The file of a saved model: a zip of JSON and NumPy arrays, which names kinds of parts and no modules.

In ``model.json``, a number, text, truth value, null or list stands for itself. Anything else is an object
with one key, which says what it holds. Only the user's own estimator or metric is pickled.
"""

import datetime
import io
import json
import math
import pickle
import zipfile
from collections.abc import Callable, Mapping
from decimal import Decimal
from os import PathLike
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn import exceptions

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


class NotFittedError(CausalFairError, exceptions.NotFittedError):
    """The model is used before a fit has succeeded."""


class Saveable:
    """An estimator that ``save`` writes. ``_unsaved`` names the attributes that decisions do not need."""

    _unsaved: ClassVar[tuple[str, ...]] = ()

    def __sklearn_is_fitted__(self) -> bool:
        raise NotImplementedError

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a file that ``causalfair.models.load`` opens.

        The file holds what decisions need, in a versioned format that later releases read.

        Parameters
        ----------
        path : path-like
            The file, which is written whole or not at all.

        Examples
        --------
        >>> import tempfile
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/admit.model")
        """
        self._check_fitted()
        if not _is_ours(self):
            raise CausalFairError(f"save() writes causalfair's own models. Pickle a {type(self).__name__}.")
        write_whole(path, _Writer().archive(self))

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call fit(X, y) first.")

    def _check_kept(self, name: str, purpose: str) -> None:
        self._check_fitted()
        if not hasattr(self, name):
            raise CausalFairError(f"{purpose} needs counts that a saved model does not keep. Fit it again.")

    def _saved_state(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in self._unsaved}
        if isinstance(state["random_state"], np.random.RandomState):
            state["random_state"] = None
        return state


def _is_ours(value: Any) -> bool:
    return type(value).__module__.startswith("causalfair.")


class _Writer:
    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.foreign: list[Any] = []

    def archive(self, model: Saveable) -> bytes:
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
                    f"The model's estimator or metric cannot be pickled: {error}. "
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
        if not _is_ours(value):
            self.foreign.append(value)
            return {"pickled": len(self.foreign) - 1}
        state = (
            value._saved_state()
            if isinstance(value, Saveable)
            else getattr(value, "_asdict", lambda: vars(value))()
        )
        return {"part": [type(value).__name__, {name: self.write(part) for name, part in state.items()}]}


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
