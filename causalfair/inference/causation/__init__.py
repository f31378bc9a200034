"""Whether membership of a group caused the outcomes, and along which paths."""

from causalfair.inference.causation.confounding import Sensitivity, sensitivity, sensitivity_of
from causalfair.inference.causation.decomposition import Decomposition, decompose, decompose_dataset
from causalfair.inference.causation.licensed import exogenous_causation, licensed_causation
from causalfair.inference.causation.probabilities import probabilities_of_causation
from causalfair.inference.causation.queries import CounterfactualBounds, counterfactual_bounds
from causalfair.inference.causation.result import Bounds, Causation, ContradictionError

__all__ = [
    "Bounds",
    "Causation",
    "ContradictionError",
    "CounterfactualBounds",
    "Decomposition",
    "Sensitivity",
    "counterfactual_bounds",
    "decompose",
    "decompose_dataset",
    "exogenous_causation",
    "licensed_causation",
    "probabilities_of_causation",
    "sensitivity",
    "sensitivity_of",
]
