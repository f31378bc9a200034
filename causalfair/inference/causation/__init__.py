"""Whether membership of a group caused the outcomes, and along which paths."""

from causalfair.inference.causation.confounding import Sensitivity, sensitivity, sensitivity_of
from causalfair.inference.causation.decomposition import Decomposition, decompose, decompose_dataset
from causalfair.inference.causation.licensed import exogenous_causation, licensed_causation
from causalfair.inference.causation.result import Bounds, Causation, ContradictionError

__all__ = [
    "Bounds",
    "Causation",
    "ContradictionError",
    "Decomposition",
    "Sensitivity",
    "decompose",
    "decompose_dataset",
    "exogenous_causation",
    "licensed_causation",
    "sensitivity",
    "sensitivity_of",
]
