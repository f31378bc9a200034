"""How large a dependence may be, from a statistic that is chi-squared without one."""

import numpy as np

from causalfair.data.columns import Floats


def noncentrality(excess: Floats, null_variance: Floats, deviate: "Floats | float") -> Floats:
    """The noncentrality at this normal deviate of its confidence distribution.

    ``excess`` is the statistic less its mean under independence. The root of a shifted noncentral
    chi-squared variable is nearly normal with variance 1; unlike a Dirichlet posterior, this can give 0.
    """
    shift = np.maximum(null_variance / 4 - 0.5, 0)
    root = np.sqrt(np.maximum(excess + 1, 0) + shift)
    result: Floats = np.maximum(np.maximum(root + deviate, 0) ** 2 - shift, 0)
    return result
