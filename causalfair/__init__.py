"""Whether decisions discriminate, along which paths, how surely, and how to fix it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from causalfair.data.estimate import Estimate
from causalfair.data.graph import FairnessGraph
from causalfair.data.kinds import KINDS
from causalfair.errors import CausalFairError, DataError, GraphError, LimitError

__version__ = "0.1.0"

_LOADED_ON_FIRST_USE = {
    "audit": "jobs.audit",
    "audit_groups": "jobs.groups",
    "prejudice_test": "inference.prejudice",
    "fairness_indices": "inference.indices",
    "probabilities_of_causation": "inference.causation",
    "decompose": "inference.causation",
    "discriminatory_rules": "inference.discovery",
    "situation_test": "inference.discovery",
    "Priors": "inference.priors",
    "proxies": "inference.proxies",
    "check_graph": "inference.graph_fit",
    "GenerativeModel": "models.generative",
    "study": "jobs.studies",
}
_MODULES = {"models": "models", "scenarios": "models.generative.scenarios"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"causalfair.{_MODULES[name]}")
    if name in _LOADED_ON_FIRST_USE:
        return getattr(import_module(f"causalfair.{_LOADED_ON_FIRST_USE[name]}"), name)
    raise AttributeError(f"module 'causalfair' has no attribute {name!r}")
