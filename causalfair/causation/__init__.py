"""Whether membership of a group caused the outcomes, and along which paths."""

from causalfair.causation.confounding import Sensitivity, sensitivity, sensitivity_of
from causalfair.causation.decomposition import Decomposition, decompose, decompose_dataset
from causalfair.causation.licensed import exogenous_causation, licensed_causation
from causalfair.causation.probabilities import probabilities_of_causation
from causalfair.causation.queries import CounterfactualBounds, counterfactual_bounds
from causalfair.causation.result import Bounds, Causation, ContradictionError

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
