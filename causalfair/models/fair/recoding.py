"""Recovering the outcome's labels where scikit-learn has replaced them by 0, 1, ... before calling ``fit``.

``cross_val_predict`` of probabilities and the voting, stacking and one-against-rest classifiers do that, and
tell the estimator nothing. With labels 1 and 2, ``favorable=1`` would then name the other class. Nothing in
``y`` shows it, so the callers' frames are searched for the encoder.
"""

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import LabelBinarizer, LabelEncoder

from causalfair.errors import DataError
from causalfair.graph.declaration import FairnessGraph

_MOST_CLASSES = 1_000
_ALWAYS_RECODED = ("_fit_single_estimator", "_fit_binary")


def are_codes(y: Any, classes: int = _MOST_CLASSES) -> bool:
    if not (isinstance(y, np.ndarray) and y.dtype.kind in "iu" and y.size):
        return False
    return bool(y.min() >= 0 and y.max() < classes)


def original_labels(y: Any, graph: FairnessGraph) -> NDArray[Any] | None:
    """The label that each code in ``y`` stands for, or None if ``y`` holds the user's own labels."""
    if not are_codes(y):
        return None
    labels = codes = np.arange(int(y.max()) + 1)
    seen, out_of_sight = set(), False
    for frame in _scikit_learn_frames():
        name, variables = frame.f_code.co_name, frame.f_locals
        out_of_sight |= name in _ALWAYS_RECODED or (
            name == "_fit_and_predict" and variables.get("method") != "predict"
        )
        for found in [*variables.values(), *getattr(variables.get("self"), "__dict__", {}).values()]:
            if (
                isinstance(found, LabelEncoder | LabelBinarizer)
                and hasattr(found, "classes_")
                and id(found) not in seen
            ):
                seen.add(id(found))
                out_of_sight = False
                if are_codes(labels, len(found.classes_)) and (
                    isinstance(found, LabelEncoder) or len(found.classes_) == 2
                ):
                    labels = found.classes_[labels]
    if out_of_sight:
        labels = _declared_labels(graph, len(codes))
    return None if labels is codes else labels


def _scikit_learn_frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("sklearn."):
            yield frame


def _declared_labels(graph: FairnessGraph, count: int) -> NDArray[Any]:
    """In a worker of a parallel run the encoder cannot be seen, but it numbers the labels in sorted order."""
    labels = [*getattr(graph, "favorable", ()), *getattr(graph, "unfavorable", ())]
    if len(labels) == 1 and isinstance(labels[0], bool):
        labels.append(not labels[0])
    if len(labels) != count:
        raise DataError(
            "scikit-learn has replaced the outcome's labels by 0, 1, ..., and with n_jobs the model cannot "
            "see which is which. List every label in the graph's favorable= and unfavorable=, or leave out "
            "n_jobs."
        )
    return np.unique(labels)
