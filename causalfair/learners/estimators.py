"""Fitting a copy of a user's scikit-learn estimator."""

from typing import Any

from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from causalfair.data.columns import Floats


def weight_name(estimator: Any) -> str | None:
    """The argument of ``fit`` that takes weights. A pipeline's go to its last step."""
    if not isinstance(estimator, Pipeline):
        return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
    step, last = estimator.steps[-1]
    return (name := weight_name(last)) and f"{step}__{name}"


def fitted_copy(estimator: Any, rows: Any, targets: Any, weights: "Floats | None", seed: int) -> Any:
    """Seeded, so that it leaves the global generator alone."""
    copy = clone(estimator)
    unseeded = [
        name for name, own in copy.get_params().items() if name.endswith("random_state") and own is None
    ]
    copy.set_params(**dict.fromkeys(unseeded, seed))
    name = weight_name(copy)
    # The weights are meant for this estimator, whatever requests for metadata have been made outside it.
    with config_context(enable_metadata_routing=False):
        return copy.fit(rows, targets, **({name: weights} if name and weights is not None else {}))
