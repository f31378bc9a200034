"""Whether membership of a group caused the outcomes, and along which paths."""

from causalfair.inference.causation.licensed import exogenous_causation, licensed_causation
from causalfair.inference.causation.result import Bounds, Causation, ContradictionError

__all__ = ["Bounds", "Causation", "ContradictionError", "exogenous_causation", "licensed_causation"]
