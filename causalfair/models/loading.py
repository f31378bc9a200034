"""Opening saved models, and the pickles that version 0.1.0 wrote."""

import os
import pickle
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.archive import open_archive
from causalfair.data.columns import Categorical, Continuous
from causalfair.data.dates import Calendar
from causalfair.data.encoding import Encoding
from causalfair.data.sides import Sides
from causalfair.errors import DataError
from causalfair.generative.model import FittedModel
from causalfair.graph.declaration import FairnessGraph
from causalfair.learners.design import Curve, Formula, Indicators
from causalfair.models.archive import Saveable
from causalfair.models.clustering.bottleneck import Assignment
from causalfair.models.clustering.estimator import NonRedundantClustering
from causalfair.models.clustering.families import LogRatio, Multinomial, Normal
from causalfair.models.clustering.redundancy import Redundancy
from causalfair.models.fair.adapter import FairAdapter
from causalfair.models.fair.bayes_distribution import Conjugate, Layout, Parameters
from causalfair.models.fair.counterfactual import CounterfactuallyFair
from causalfair.models.fair.curves import GroupSteps
from causalfair.models.fair.hidden_label import HiddenFairLabel
from causalfair.models.fair.knapsack import Steps
from causalfair.models.fair.linear import LinearClassifier, LinearRegressor
from causalfair.models.fair.lipschitz import LipschitzClassifier
from causalfair.models.fair.logistic import Calibration, Logistic
from causalfair.models.fair.naive_bayes import ModifiedNaiveBayes, TwoNaiveBayes
from causalfair.models.fair.prejudice_remover import PrejudiceRemover
from causalfair.models.fair.prices import Membership, Prices
from causalfair.models.fair.refit import BlindRefit
from causalfair.models.fair.regression import FairRegressor
from causalfair.models.fair.repairs import Massaging, PreferentialSampling
from causalfair.models.fair.reports import DecisionReport, GroupFigures, PredictionReport
from causalfair.models.fair.scorers import GroupThresholds
from causalfair.models.fair.target import Strata
from causalfair.models.fair.thresholds import Lottery, Rule
from causalfair.models.fair.tree import FairTree, Split
from causalfair.models.recommender.estimator import Members, NeutralRecommender
from causalfair.models.recommender.neutrality import Adjustment

# The kinds of parts in a file, and their attributes, belong to the format. A class that is renamed keeps its
# old name here, and a change of attributes needs a new format version with a migration. What format 2
# added has defaults on the classes, under which a model of format 1 decides as it did.
_PARTS = {
    kind.__name__: kind
    for kind in (
        *(PrejudiceRemover, TwoNaiveBayes, ModifiedNaiveBayes, HiddenFairLabel, FairTree, GroupThresholds),
        *(Massaging, PreferentialSampling, LipschitzClassifier, NeutralRecommender, NonRedundantClustering),
        *(Encoding, Categorical, Continuous, Calendar, Sides, Formula, Indicators, Curve, Logistic),
        *(Calibration, Strata, Rule, Lottery, Steps, Layout, Parameters, Split, DecisionReport),
        *(BlindRefit, FairRegressor, GroupSteps, Prices, Membership, PredictionReport, GroupFigures),
        *(LinearClassifier, LinearRegressor, FairAdapter, CounterfactuallyFair),
        *(Members, Adjustment, Normal, Multinomial, Assignment, LogRatio, FittedModel),
    )
}
_PICKLED_PARTS = _PARTS | {
    "FairnessGraph": FairnessGraph,
    "Conjugate": Conjugate,
    "Redundancy": Redundancy,
    "Design": Formula,
    "People": SimpleNamespace,
    "bottleneck.Rule": Assignment,
}
_RENAMED = {
    "design": "formula",
    "design_": "formula_",
    "share": "propensity",
    "leaf_tilts_": "leaf_residuals_",
}


def load(path: str | os.PathLike[str], *, allow_pickle: bool = True) -> Any:
    """Open a model that ``save`` wrote, or a pickle that ``causalfair fit --save`` wrote in version 0.1.0.

    Parameters
    ----------
    path : path-like
    allow_pickle : bool, default True
        Old pickles, and saved models that hold your own estimator or metric, run code when they are opened,
        so they must be trusted. With False they are refused, and nothing in the file is run.

    Returns
    -------
    estimator
        The fitted model, which decides as it did when it was saved.

    Examples
    --------
    >>> import tempfile
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/admit.model")
    ...     model = cf.models.load(f"{folder}/admit.model")
    >>> model.predict(cf.berkeley().head(1)).tolist()
    ['Admitted']
    """
    model = open_archive(path, _PARTS, allow_pickle, lambda file: _migrated(_Unpickler(file).load()))
    if not isinstance(model, Saveable | FittedModel):
        raise DataError(f"{path} holds a {type(model).__name__}, and not a model of causalfair's.")
    return model


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("pandas") and name == "StringDtype":
            return _string_dtype
        if not module.startswith("causalfair."):
            return super().find_class(module, name)
        return _PICKLED_PARTS.get(f"{module.rpartition('.')[2]}.{name}") or _PICKLED_PARTS[name.lstrip("_")]


def _string_dtype(storage: Any, *blank: Any) -> Any:
    """pandas 3 pickles a text type with its kind of blank, which pandas 2.2 does not take."""
    try:
        return pd.StringDtype(storage, *blank)
    except TypeError:
        return pd.StringDtype(storage)


def _migrated(model: Any) -> Any:
    """A fair classifier of version 0.1.0 with today's attributes. Those added since have defaults."""
    if not hasattr(model, "explainable_strata_"):
        return model
    state = vars(model)
    for part in [model, *(part for part in state.values() if isinstance(part, Logistic | Strata))]:
        for old in _RENAMED.keys() & vars(part):
            vars(part)[_RENAMED[old]] = vars(part).pop(old)
    state["explainable_cuts_"] = state.pop("explainable_strata_").cuts
    keys = model.strata_.keys
    vars(model.strata_)["keys"] = np.array([()] if keys is None else keys.tolist(), dtype=np.intp).T
    vars(model.report_).setdefault("left_out", {})
    del vars(model.encoding_)["notes"]
    if isinstance(model, LipschitzClassifier):
        known = state["individuals_"]
        state.update(individuals_=known.features, individual_rows_=known.frame if model.metric else None)
    return model
