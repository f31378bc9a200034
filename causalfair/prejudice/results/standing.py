"""What qualifies a verdict: a finding that is small, or that the average gap would not give by itself."""

import math
from collections.abc import Sequence

from causalfair.prejudice.evidence import LocalGap, inside
from causalfair.stats.estimate import Z_95, Estimate
from causalfair.stats.tails import two_sided

# An average is weak when its own p-value is above the first, and so many times the test's.
_WEAK, _WEAKER_BY = 0.005, 5


def is_weak(average: Estimate, p_value: float) -> bool:
    """Whether the test, which also weighs gaps that vary, is much surer than the average gap is."""
    low, high = average.interval()
    if not high > low:
        return False
    own = float(two_sided(average.value * 2 * Z_95 / (high - low)))
    return own > max(_WEAK, (2 if low <= 0 <= high else _WEAKER_BY) * p_value)


def is_small(average: Estimate, margin: float | None, local_gaps: Sequence[LocalGap] = ()) -> bool:
    """Whether the whole interval, and each gap found in one place, lies within the tolerance."""
    if margin is None or math.isnan(average.value):
        return False
    within = bool(inside(average.interval(), (-margin, margin)))
    return within and all(abs(local.gap) <= margin for local in local_gaps)
