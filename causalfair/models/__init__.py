"""Fair classifiers and other remedies. Each name loads its libraries on first use."""

from importlib import import_module
from typing import Any

_MODULE_OF = {
    "FairClassifier": "fair.base",
    "TwoNaiveBayes": "fair.naive_bayes",
    "ModifiedNaiveBayes": "fair.naive_bayes",
    "HiddenFairLabel": "fair.hidden_label",
    "ModelPosterior": "fair.posterior",
    "PrejudiceRemover": "fair.prejudice_remover",
    "FairTree": "fair.tree",
    "GroupThresholds": "fair.scorers",
    "BlindRefit": "fair.refit",
    "FairRegressor": "fair.regression",
    "FairAdapter": "fair.adapter",
    "CounterfactuallyFair": "fair.counterfactual",
    "Massaging": "fair.repairs",
    "PreferentialSampling": "fair.repairs",
    "massage": "fair.repairs",
    "preferential_sample": "fair.repairs",
    "Repair": "fair.results",
    "LipschitzClassifier": "fair.lipschitz",
    "cross_validate": "fair.validation",
    "HeldOut": "fair.results",
    "frontier": "fair.validation",
    "Frontier": "fair.frontier_result",
    "DecisionReport": "fair.reports",
    "PredictionReport": "fair.reports",
    "FitError": "fair.base",
    "NeutralRecommender": "recommender.estimator",
    "NonRedundantClustering": "clustering.estimator",
    "load": "loading",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
