"""Whether membership of a group caused the outcomes, and along which paths.

A question (``estimands``, ``worlds``) and a graph (``structure``) go to the ``engine``. It tries a closed
form (``benefit``, ``adjustment``), and then a ``programme``: a ``polynomial`` of identified factors
(``identification``) and response types (``districts``), or its variant under ``selection``. Each gives a
``Finding`` with sampling error (``uncertainty``), which is put in words (``results``, ``path_results``).
"""

from causalfair.causation.confounding import sensitivity, sensitivity_of
from causalfair.causation.decomposition import decompose, decompose_dataset
from causalfair.causation.effects import causal_effect
from causalfair.causation.graph_check import check_dataset, check_graph
from causalfair.causation.knowledge import Impossible, Monotone, Share
from causalfair.causation.path_results import BoundedPart, Decomposition, Effect
from causalfair.causation.probabilities import (
    causation_of,
    counterfactual_bounds,
    exogenous_causation,
    probabilities_of_causation,
)
from causalfair.causation.results import Bounds, Causation, CounterfactualBounds
from causalfair.causation.sensitivity_result import Sensitivity
from causalfair.causation.uncertainty import ContradictionError

__all__ = [
    "BoundedPart",
    "Bounds",
    "Causation",
    "ContradictionError",
    "CounterfactualBounds",
    "Decomposition",
    "Effect",
    "Impossible",
    "Monotone",
    "Sensitivity",
    "Share",
    "causal_effect",
    "causation_of",
    "check_dataset",
    "check_graph",
    "counterfactual_bounds",
    "decompose",
    "decompose_dataset",
    "exogenous_causation",
    "probabilities_of_causation",
    "sensitivity",
    "sensitivity_of",
]
