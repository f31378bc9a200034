"""P-values from standard scores."""

from typing import Any

import numpy as np
from scipy.special import ndtr


def two_sided(scores: Any, bias: Any = 0.0) -> Any:
    """The chance of so large a score, for a normal variable whose mean may be as far from 0 as ``bias``."""
    return ndtr(bias - np.abs(scores)) + ndtr(-bias - np.abs(scores))
