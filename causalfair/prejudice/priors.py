"""The priors that a user can set."""

import math
from dataclasses import dataclass
from numbers import Real

from causalfair.errors import CausalFairError


@dataclass(frozen=True)
class Priors:
    """Priors on rates, and on the hierarchical model's log odds ratios.

    Parameters
    ----------
    favorable, unfavorable : float, default 0.5
        The parameters of the beta prior on each group's favourable rate, which count as imagined people with
        each outcome. The default is Jeffreys' prior.
    effect_scale : float, default 1.5
        The standard deviation of the common effect, and the scale of its spread over groups.
    spread_scale : float, default 0.5
        The scale of the half-normal spread of an effect over strata.

    Examples
    --------
    >>> import causalfair as cf
    >>> cf.Priors(1, 1)  # Uniform on each rate.
    Priors(favorable=1, unfavorable=1, effect_scale=1.5, spread_scale=0.5)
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
