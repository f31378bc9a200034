"""A number with its uncertainty."""

import math
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from causalfair.arguments import check_count
from causalfair.errors import CausalFairError
from causalfair.limits import MAX_DRAWS, refuse_past

DRAWS = 4_000


@dataclass(frozen=True, eq=False)
class Estimate:
    """The figure that the sample gives, and draws that show how far the truth may lie from it.

    Attributes
    ----------
    value : float
        The figure that the sample gives.
    draws : numpy.ndarray
        Draw ``i`` of each estimate of one result belongs to the same state of the world, so sums, ratios
        and joint probabilities can be worked out from them.
    method : str
        How the value and the draws were made.
    note : str
        Why the value is infinite or undefined, if it is.
    kind : {"sampling distribution", "posterior"}
        A posterior comes from a prior and a likelihood. A sampling distribution is centred on the value, and
        its intervals are confidence intervals.

    Examples
    --------
    >>> import causalfair as cf
    >>> cf.Estimate(0.5, range(100), "made up").probability_above(74.5)
    0.25
    """

    value: float
    draws: NDArray[np.float64] = field(repr=False)
    method: str
    note: str = ""
    kind: Literal["sampling distribution", "posterior"] = "sampling distribution"

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", float(self.value))
        object.__setattr__(self, "draws", np.asarray(self.draws, dtype=float))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Give the central interval of the draws.

        Parameters
        ----------
        level : float, default 0.95
            The share of the draws that it holds.

        Returns
        -------
        tuple of float
            Its ends, which are NaN if no draw is defined.

        Examples
        --------
        >>> import causalfair as cf
        >>> estimate = cf.Estimate(0.5, range(100), "made up")
        >>> estimate.interval(0.5)
        (24.0, 74.0)
        """
        if not 0 < level < 1:
            raise CausalFairError(f"An interval's level lies between 0 and 1, such as 0.95; got {level!r}.")
        defined = self._defined_draws()
        if not defined.size:
            return math.nan, math.nan
        # Picking a draw, where interpolating would not, stays defined among infinite ratios.
        low, high = np.quantile(defined, [(1 - level) / 2, (1 + level) / 2], method="inverted_cdf")
        return float(low), float(high)

    def probability_above(self, threshold: float) -> float:
        """Give the share of the draws above a threshold.

        Parameters
        ----------
        threshold : float
            A draw equal to it does not count.

        Returns
        -------
        float
            A probability for a posterior, and otherwise the confidence in a one-sided statement.

        Examples
        --------
        >>> import causalfair as cf
        >>> estimate = cf.Estimate(0.5, range(100), "made up")
        >>> estimate.probability_above(24.5)
        0.75
        """
        defined = self._defined_draws()
        return float(np.mean(defined > threshold)) if defined.size else math.nan

    def probability_below(self, threshold: float) -> float:
        """Give the share of the draws below a threshold.

        Parameters
        ----------
        threshold : float
            A draw equal to it does not count.

        Returns
        -------
        float
            A probability for a posterior, and otherwise the confidence in a one-sided statement.

        Examples
        --------
        >>> import causalfair as cf
        >>> estimate = cf.Estimate(0.5, range(100), "made up")
        >>> estimate.probability_below(24.5)
        0.25
        """
        defined = self._defined_draws()
        return float(np.mean(defined < threshold)) if defined.size else math.nan

    def _defined_draws(self) -> NDArray[np.float64]:
        return self.draws[~np.isnan(self.draws)]

    def to_dict(self) -> dict[str, Any]:
        """Give the estimate as plain values.

        Returns
        -------
        dict
            Its fields, with the 95% interval as ``low`` and ``high`` in place of the draws.

        Examples
        --------
        >>> import causalfair as cf
        >>> estimate = cf.Estimate(0.5, range(100), "made up")
        >>> estimate.to_dict()["high"]
        97.0
        """
        low, high = self.interval()
        return {
            "value": self.value,
            "low": low,
            "high": high,
            "method": self.method,
            "note": self.note,
            "kind": self.kind,
        }

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        low, high = self.interval()
        interval = "" if math.isnan(low) else f" (95% interval {_figure(low)} to {_figure(high)})"
        return _figure(self.value) + interval + (f"; {self.note}" if self.note else "")


class Withheld(Estimate):
    """Stands in an output for an estimate that would describe too few people."""

    @classmethod
    def instead_of(cls, estimate: Estimate) -> "Withheld":
        return cls(math.nan, np.empty(0), estimate.method, "withheld for privacy", estimate.kind)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | dict.fromkeys(["value", "low", "high"])

    def __str__(self) -> str:
        return "withheld"


def _figure(number: float) -> str:
    if math.isnan(number):
        return "undefined"
    decimals = 4 if abs(number) < 10 else 2 if abs(number) < 1_000 else 0
    return "infinite" if number == math.inf else f"{number:z,.{decimals}f}"


def check_draws(draws: int) -> int:
    check_count("draws", draws, least=100)
    refuse_past(MAX_DRAWS, draws, "draws", f"{DRAWS:,} serve a 95% interval.")
    return draws


def standard_normal_draws(draws: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Normal quantiles in random order, so that an interval built on them has no simulation error."""
    from scipy.special import ndtri

    quantiles: NDArray[np.float64] = ndtri((np.arange(draws) + 0.5) / draws)
    return rng.permutation(quantiles)


Z_95 = NormalDist().inv_cdf(0.975)
