"""scikit-learn's recoding of the outcome, which must not change the favourable class.

``cross_val_predict`` of probabilities and the voting, stacking, bagging and one-against-rest classifiers
replace the sorted labels by 0, 1, ... before they call ``fit``, and tell the estimator nothing. A graph that
names both labels says what the codes mean. Otherwise the codes are taken at their face, which is right for 0
and 1, -1 and 1, and truth values, and plainly fails for text.

That leaves labels such as 1 and 2 with ``favorable=1``, which arrive exactly as true 0 and 1 do: the same
array, and no tag, hook or metadata that differs. Refusing every 0 and 1 without ``unfavorable`` would refuse
the commonest use. So a clone notes the labels that its caller holds, and the note only ever refuses a fit.
"""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.data.labels import find_label, label
from causalfair.errors import DataError, listing
from causalfair.graph.declaration import FairnessGraph


def are_codes(y: Any, classes: int) -> bool:
    return isinstance(y, np.ndarray) and y.dtype.kind in "iu" and bool(np.isin(y, range(classes)).all())


def original_labels(y: Any, graph: FairnessGraph, callers: Sequence[Any]) -> NDArray[Any] | None:
    """The label that each code in ``y`` stands for, or None if ``y`` is to be read as it is."""
    declared = None
    if len(graph.favorable) == len(graph.unfavorable) == 1 and are_codes(y, 2) and y.size and np.ptp(y):
        declared = np.unique([*graph.favorable, *graph.unfavorable])
        declared = None if _sides(declared, graph) == _sides(range(2), graph) else declared
    recoded = len(callers) > 1 and are_codes(y, len(callers)) and y.size and np.ptp(y) == len(callers) - 1
    if recoded and _sides(callers, graph) != _sides(
        range(len(callers)) if declared is None else declared, graph
    ):
        raise DataError(
            f"scikit-learn has replaced the labels {listing(callers)} by 0, 1, ..., which hides the "
            "favourable one. With two labels, name the other as the graph's unfavorable=. Or give y as True "
            "and False, with favorable=True."
        )
    return declared


def _sides(labels: Any, graph: FairnessGraph) -> list[list[int | None]]:
    texts = [label(value) for value in labels]
    return [[find_label(value, texts) for value in side] for side in (graph.favorable, graph.unfavorable)]


def callers_labels(graph: Any) -> tuple[Any, ...]:
    """The classes of the outermost encoder or ensemble that a calling function of scikit-learn holds.

    A parallel run makes its first clones in the calling thread, so one of its fits is sure to be refused.
    One-against-rest does not, and its workers hold only the lower label. The graph supplies the other.
    """
    frame = inspect.currentframe()
    labels: tuple[Any, ...] = ()
    while frame := frame and frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if (module, frame.f_code.co_name) == ("sklearn.multiclass", "_fit_binary"):
            if names := frame.f_locals.get("classes"):
                named = (*getattr(graph, "favorable", ()), *getattr(graph, "unfavorable", ()))
                others = [value for value in named if find_label(value, [label(names[-1])]) is None]
                labels = (np.asarray(names[-1]).item(), *others, "another")[:2]
        elif module.startswith("sklearn."):
            for held in frame.f_locals.values():
                if type(held).__module__.startswith("sklearn."):
                    classes = getattr(held, "__dict__", {}).get("classes_")
                    labels = tuple(classes.tolist()) if isinstance(classes, np.ndarray) else labels
    return labels
