"""Generative models, fair classifiers and other remedies. Each name loads its libraries on first use."""

from importlib import import_module
from typing import Any

_MODULE_OF = {
    "FairClassifier": "fair.base",
    "TwoNaiveBayes": "fair.bayes.estimators",
    "ModifiedNaiveBayes": "fair.bayes.estimators",
    "HiddenFairLabel": "fair.bayes.hidden_label",
    "ModelPosterior": "fair.bayes.posterior",
    "PrejudiceRemover": "fair.prejudice_remover",
    "FairTree": "fair.tree",
    "GroupThresholds": "fair.scorers",
    "Massaging": "fair.repairs",
    "PreferentialSampling": "fair.repairs",
    "massage": "fair.repairs",
    "preferential_sample": "fair.repairs",
    "Repair": "fair.repairs",
    "LipschitzClassifier": "fair.lipschitz",
    "cross_validate": "fair.held_out",
    "HeldOut": "fair.held_out",
    "frontier": "fair.frontier",
    "Frontier": "fair.frontier",
    "DecisionReport": "fair.report",
    "FitError": "fair.errors",
    "NeutralRecommender": "recommender",
    "NonRedundantClustering": "clustering",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
