"""The priors that a user can set."""

import math
from dataclasses import dataclass
from numbers import Real

from causalfair.errors import CausalFairError


@dataclass(frozen=True)
class Priors:
    """Priors on rates, and on the hierarchical model's log odds ratios.

    Args:
        favorable, unfavorable: Imagined people with each outcome in each group. ½ is Jeffreys' prior.
        effect_scale: The standard deviation of the common effect, and the scale of its spread over groups.
        spread_scale: The scale of the half-normal spread of an effect over strata.
    """

    favorable: float = 0.5
    unfavorable: float = 0.5
    effect_scale: float = 1.5
    spread_scale: float = 0.5

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise CausalFairError(f"The prior's {name} must be a positive number; got {value!r}.")


def check_priors(priors: Priors | None) -> Priors:
    if not isinstance(priors, Priors | None):
        raise CausalFairError(f"priors= takes a causalfair.Priors, such as Priors(1, 1); got {priors!r}.")
    return priors or Priors()
