"""scikit-learn's contract, for every estimator that is built on a graph."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

from causalfair.arguments import random_source
from causalfair.data.content import source_paths
from causalfair.data.labels import folded
from causalfair.data.sample import Sample
from causalfair.errors import DataError, GraphError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.models.archive import Saveable
from causalfair.models.fair.recoding import callers_labels


@dataclass(eq=False, repr=False)
class GraphEstimator(Saveable, BaseEstimator):
    """Names the columns of arrays, keeps the seed, and says which columns it does not use."""

    graph: FairnessGraph
    _: KW_ONLY
    columns: Any = None
    random_state: Any = 0

    _callers_labels = tuple[Any, ...]()

    @property
    def _inputs(self) -> tuple[str, ...]:
        return (*self.graph.sensitive_columns, *self.graph.features)

    @property
    def _seed(self) -> int:
        return int(self.random_state if isinstance(self.random_state, int | np.integer) else self.seed_)

    def _check_settings(self) -> None:
        if not isinstance(self.graph, FairnessGraph):
            raise GraphError(f"A fair model needs a FairnessGraph; got a {type(self.graph).__name__}.")
        source = random_source(self.random_state)
        if not isinstance(self.random_state, int | np.integer):
            self.seed_ = int(source.randint(2**31))

    def _named(self, X: Any, *, fitting: bool = False) -> Any:
        """An array as a frame. Any other source names its own columns."""
        if isinstance(X, Sample):
            return replace(X, data=self._named(X.data, fitting=fitting))
        if issparse(X):
            raise DataError("X is sparse, which is not supported. Give a frame or a dense array.")
        numbered = isinstance(X, pd.DataFrame) and X.columns.equals(pd.RangeIndex(X.shape[1]))
        if numbered and not set(self.graph.features) <= set(map(str, X)):
            return X.set_axis(self._names(X.shape[1], fitting), axis=1)
        is_array = hasattr(X, "__array__") and not (hasattr(X, "columns") or hasattr(X, "schema"))
        if not (is_array or (isinstance(X, list | tuple) and not source_paths(X))):
            return X
        cells = np.asarray(X) if is_array else np.array(X, dtype=object)
        if cells.dtype.names:
            return pd.DataFrame(cells)
        if cells.ndim != 2:
            raise DataError(f"X has shape {cells.shape}. Reshape your data to have a row for each person.")
        if not cells.shape[1]:
            raise DataError(f"X has 0 feature(s) (shape={cells.shape}) while a minimum of 1 is required.")
        if fitting and len(cells) == 1:
            raise DataError("X has 1 sample, and there is nobody to compare it with. Give more rows.")
        if cells.dtype.kind == "c":
            raise DataError("Complex data not supported. Give real numbers or text.")
        return pd.DataFrame(cells, columns=self._names(cells.shape[1], fitting)).infer_objects()

    def _names(self, width: int, fitting: bool) -> list[str]:
        given = self.columns if fitting or self.columns is not None else self.feature_names_in_
        if given is None:
            for names in ([f"{prefix}{place}" for place in range(width)] for prefix in ("x", "")):
                if set(self._inputs) <= set(names):
                    return names
            raise DataError(
                f"X is an array of {width} feature(s), which does not say where {listing(self._inputs)} are. "
                "Give a frame, or name the array's columns as columns=, or call them x0, x1, ... in the "
                'graph. In a pipeline, set_output(transform="pandas") keeps the names.'
            )
        if len(given) != width:
            raise DataError(
                f"X has {width} features, but {type(self).__name__} is expecting {len(given)} features as "
                f"input: {listing(given)}."
            )
        return list(map(str, given))

    def _keep_columns(self, frame: pd.DataFrame, others: tuple[Any, ...]) -> None:
        """``others`` are the columns that hold the outcome, the counts or the sampling."""
        apart, used = (
            {folded(name) for name in names if isinstance(name, str)}
            for names in (others, self.graph.columns)
        )
        names = [str(name) for name in frame if folded(name) not in apart]
        self.feature_names_in_, self.n_features_in_ = np.array(names, dtype=object), len(names)
        self.unused_columns_ = tuple(name for name in names if folded(name) not in used)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        text, unused = str(super().__repr__(N_CHAR_MAX)), getattr(self, "unused_columns_", ())
        return f"{text} [unused columns: {listing(unused, 100)}]" if unused else text

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        if labels := self._callers_labels or callers_labels(self.graph):
            twin._callers_labels = labels
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags
