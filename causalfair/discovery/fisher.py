"""Fisher's exact test for many tables at once."""

import numpy as np
from scipy.special import gammaln

from causalfair.data.columns import Floats

_MOST_TERMS_AT_ONCE = 1 << 20


def log_p_values(tables: Floats) -> Floats:
    """For tables ``(n, group, outcome)``, the log chance of this many protected denials or more.

    Logarithms keep strong findings in order where the p-values would underflow. Cells may be fractional.
    """
    a, b, c, d = tables.reshape(-1, 4).T
    log_p = np.zeros(len(a))
    above = a * d > b * c
    log_p[above] = _log_tail(a[above], b[above], c[above], d[above])
    # Below the mean, the opposite tail is the one whose terms shrink.
    below = ~above & (a >= 1) & (d >= 1)
    log_p[below] = np.log1p(-np.exp(_log_tail(b[below] + 1, a[below] - 1, d[below] - 1, c[below] + 1)))
    return np.minimum(log_p, 0)


def _log_tail(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    """Sum the hypergeometric terms from ``a`` upwards, each as a multiple of the first."""
    total, last = np.ones(len(a)), np.ones(len(a))
    unfinished = np.arange(len(a))
    done = 0
    while len(unfinished):
        width = max(1, min(max(8, done), _MOST_TERMS_AT_ONCE // len(unfinished)))
        step = np.arange(done, done + width, dtype=float)[:, None]
        shrinking = np.maximum(b[unfinished] - step, 0) * np.maximum(c[unfinished] - step, 0)
        growing = (a[unfinished] + (step + 1)) * (d[unfinished] + (step + 1))
        terms = last[unfinished] * np.cumprod(shrinking / growing, axis=0)
        total[unfinished] += terms.sum(axis=0)
        last[unfinished] = terms[-1]
        unfinished = unfinished[terms[-1] > 1e-14]
        done += width
    margins = gammaln(np.array([a + b, c + d, a + c, b + d]) + 1).sum(axis=0)
    cells = gammaln(np.array([a, b, c, d, a + b + c + d]) + 1).sum(axis=0)
    log_tail: Floats = margins - cells + np.log(total)
    return log_tail
