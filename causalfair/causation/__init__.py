"""Whether membership of a group caused the outcomes, and along which paths.

A question (``estimands``) and a graph (``structure``) lead to a method (``cases``). The methods
(``closed_forms``, ``programme``) work on tables or on fitted regressions (``nuisance``) and give a
``Finding``, which is widened for sampling error (``uncertainty``) and for what is not known (``missing``),
and then put in words (``results``).
"""

from causalfair.causation.confounding import sensitivity, sensitivity_of
from causalfair.causation.decomposition import decompose, decompose_dataset
from causalfair.causation.probabilities import (
    causation_of,
    counterfactual_bounds,
    exogenous_causation,
    probabilities_of_causation,
)
from causalfair.causation.results import Bounds, Causation, CounterfactualBounds, Decomposition, Sensitivity
from causalfair.causation.uncertainty import ContradictionError

__all__ = [
    "Bounds",
    "Causation",
    "ContradictionError",
    "CounterfactualBounds",
    "Decomposition",
    "Sensitivity",
    "causation_of",
    "counterfactual_bounds",
    "decompose",
    "decompose_dataset",
    "exogenous_causation",
    "probabilities_of_causation",
    "sensitivity",
    "sensitivity_of",
]
