"""The built-in distributions of a node with levels, whose values are positions among them."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import expit, logit

from causalfair.data.columns import Floats
from causalfair.generative.laws import Arguments, Law, exp, softplus
from causalfair.stats.arrays import Array

_FAR = 500.0  # Stands for an infinite cut point.


@dataclass(frozen=True)
class Choice(Law):
    is_discrete = True
    size: int

    @abstractmethod
    def cumulative(self, args: Arguments) -> Array:
        """The chance of each level or an earlier one, along a last axis."""

    def cdf(self, args: Arguments, y: Array) -> Array:
        return (self.cumulative(args) * (np.arange(self.size) == y[..., None])).sum(axis=-1)

    def quantile(self, args: Arguments, u: Floats) -> Array:
        return (self.cumulative(args)[..., :-1] <= u[..., None]).sum(axis=-1)


@dataclass(frozen=True)
class Multinomial(Choice):
    """The arguments are the log-odds of each later level against the first."""

    family, name = "categorical", "logistic"

    def __post_init__(self) -> None:
        vars(self)["arguments"] = tuple(f"log-odds of level {level}" for level in range(1, self.size))

    def _log_total(self, args: Arguments, xp: Any = np) -> Array:
        if len(args) == 1:
            return softplus(args[0], xp)
        top = reduce(xp.maximum, args, 0.0)
        return top + xp.log(sum(xp.exp(one - top) for one in (0.0, *args)))

    def start(self, y: Floats, mass: Floats) -> tuple[list[float], list[float]]:
        return [0.0] * (self.size - 1), [1.0] * (self.size - 1)

    def log_density(self, args: Arguments, y: Array, xp: Any = np) -> Array:
        return sum(one * (y == level) for level, one in enumerate(args, 1)) - self._log_total(args, xp)

    def score(self, args: Arguments, y: Array) -> list[Array]:
        total = self._log_total(args)
        return [(y == level) - np.exp(one - total) for level, one in enumerate(args, 1)]

    def cumulative(self, args: Arguments) -> Array:
        logits = np.stack(np.broadcast_arrays(0.0, *args), axis=-1)
        return np.exp(logits - self._log_total(args)[..., None]).cumsum(axis=-1)


@dataclass(frozen=True)
class Ordinal(Choice):
    """Proportional odds (McCullagh, 1980). The first cut point is 0, and the gaps to the others are free."""

    family, name = "ordinal", "proportional odds"

    def __post_init__(self) -> None:
        vars(self)["arguments"] = ("location", *(f"log gap {gap}" for gap in range(1, self.size - 1)))

    def _cuts(self, args: Arguments, xp: Any = np) -> Array:
        gaps = xp.broadcast_arrays(-_FAR, _FAR, *(exp(one, xp) for one in args[1:]), _FAR)
        return xp.cumsum(xp.stack(gaps, axis=-1), axis=-1)

    def _around(self, args: Arguments, y: Array, xp: Any = np) -> tuple[Array, Array]:
        """The cut points below and above each value."""
        cuts, places = self._cuts(args, xp), xp.asarray(y)[..., None].astype(int)
        axes = max(cuts.ndim, places.ndim)
        cuts, places = (part[(None,) * (axes - part.ndim)] for part in (cuts, places))
        return xp.take_along_axis(cuts, places, -1)[..., 0], xp.take_along_axis(cuts, places + 1, -1)[..., 0]

    def start(self, y: Floats, mass: Floats) -> tuple[list[float], list[float]]:
        people = np.bincount(y, mass, self.size) + 0.5
        cuts = logit(people.cumsum()[:-1] / people.sum())
        return [-cuts[0], *np.log(np.diff(cuts))], [1.0, *[0.3] * (self.size - 2)]

    def log_density(self, args: Arguments, y: Array, xp: Any = np) -> Array:
        low, high = self._around(args, y, xp)
        return xp.log(-xp.expm1(low - high)) - softplus(args[0] - high, xp) - softplus(low - args[0], xp)

    def score(self, args: Arguments, y: Array) -> list[Array]:
        low, high = self._around(args, y)
        above, below, narrow = expit(args[0] - high), expit(low - args[0]), 1 / np.expm1(high - low)
        by_gap = (
            exp(one) * ((y >= gap) * (above + narrow) - (y > gap) * (below + narrow))
            for gap, one in enumerate(args[1:], 1)
        )
        return [below - above, *by_gap]

    def cumulative(self, args: Arguments) -> Array:
        return expit(self._cuts(args)[..., 1:] - np.asarray(args[0])[..., None])
