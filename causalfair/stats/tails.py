"""P-values from standard scores."""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtr


def two_sided(scores: Any, bias: Any = 0.0) -> Any:
    """The chance of so large a score, for a normal variable whose mean may be as far from 0 as ``bias``."""
    return ndtr(bias - np.abs(scores)) + ndtr(-bias - np.abs(scores))


def normal_score(t: float, freedom: float) -> float:
    """The normal deviate that has the tail probability of Student's t."""
    return float(-np.sign(t) * ndtri(max(stdtr(freedom, -abs(t)), 1e-300)))
