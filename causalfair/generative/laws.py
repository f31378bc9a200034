"""The built-in distributions of a node, each a function of a few unconstrained arguments.

Arguments and values are arrays that broadcast together. Densities work in NumPy and in JAX.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from scipy import special
from scipy.special import digamma, expit, log_ndtr, logit, ndtr, ndtri

from causalfair.data.columns import Floats
from causalfair.stats.arrays import Array

Arguments: TypeAlias = Sequence[Array]

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_EDGE = 1e-9  # How near a value is taken to be to the open end of a support that it lies on or past.
_MOST_SUMMED = 256  # Counts whose chances are added one by one. Larger ones are found by bisection.
_SCORES = np.linspace(-7, 7, 449)


class Law(ABC):
    """``arguments`` names the arguments. The first says where the values lie, and reads every parent."""

    family = "normal"
    name = "normal"
    is_discrete = False
    arguments: tuple[str, ...] = ("mean", "log sd")
    support: tuple[float, float] = (-math.inf, math.inf)

    @abstractmethod
    def start(self, y: Floats, mass: Floats) -> tuple[list[float], list[float]]:
        """A rough value of each argument, and the unit in which its priors are stated."""

    @abstractmethod
    def log_density(self, args: Arguments, y: Array, xp: Any = np) -> Array: ...

    @abstractmethod
    def score(self, args: Arguments, y: Array) -> list[Array]:
        """The derivative of the log density by each argument."""

    @abstractmethod
    def cdf(self, args: Arguments, y: Array) -> Array: ...

    @abstractmethod
    def quantile(self, args: Arguments, u: Floats) -> Array: ...

    def ranks(self, args: Arguments, y: Array) -> tuple[Array, Array]:
        """The chances of a value below ``y``, and of one at most ``y``."""
        upper = self.cdf(args, y)
        return (upper - np.exp(self.log_density(args, y)) if self.is_discrete else upper), upper

    def nearest(self, y: Array) -> Array:
        """The nearest values that have a density."""
        low, high = self.support
        edge = 0 if self.is_discrete else _EDGE * (high - low) if high < math.inf else _EDGE**2
        return np.clip(y, low + edge, high - edge)

    def admits(self, y: Floats) -> Array:
        """Whether each value is of the kind that the law is for."""
        return (self.support[0] <= y) & (y <= self.support[1])

    def shifted(self, old: Arguments, y: Array, new: Arguments) -> Array:
        """The values of the same rank under other arguments, if a formula gives them."""
        return None


def exp(x: Array, xp: Any = np) -> Array:
    """Finite even far out in a prior."""
    return xp.exp(xp.clip(x, -200.0, 200.0))


def softplus(x: Array, xp: Any = np) -> Array:
    return xp.maximum(x, 0) + xp.log1p(xp.exp(-abs(x)))


def _special(xp: Any) -> Any:
    if xp is np:
        return special
    import jax.scipy.special

    return jax.scipy.special


def mean_and_sd(y: Floats, mass: Floats) -> tuple[float, float]:
    mean = float(np.average(y, weights=mass))
    return mean, math.sqrt(np.average((y - mean) ** 2, weights=mass)) or abs(mean) or 1.0


@dataclass(frozen=True)
class Normal(Law):
    def start(self, y: Floats, mass: Floats) -> tuple[list[float], list[float]]:
        mean, sd = mean_and_sd(y, mass)
        return [mean, math.log(sd)], [sd, 0.5]

    def log_density(self, args: Arguments, y: Array, xp: Any = np) -> Array:
        return -0.5 * ((y - args[0]) * exp(-args[1], xp)) ** 2 - (args[1] + _LOG_ROOT_TWO_PI)

    def score(self, args: Arguments, y: Array) -> list[Array]:
        z = (y - args[0]) * (precision := exp(-args[1]))
        return [z * precision, z**2 - 1]

    def cdf(self, args: Arguments, y: Array) -> Array:
        return ndtr((y - args[0]) * exp(-args[1]))

    def quantile(self, args: Arguments, u: Floats) -> Array:
        return args[0] + exp(args[1]) * ndtri(u)

    def shifted(self, old: Arguments, y: Array, new: Arguments) -> Array:
        return new[0] + (y - old[0]) * exp(new[1] - old[1])


@dataclass(frozen=True)
class LogNormal(Normal):
    family, name, arguments, support = "positive", "lognormal", ("log median", "log sd"), (0.0, math.inf)

    def start(self, y: Floats, mass: Floats) -> tuple[list[float], list[float]]:
        return super().start(np.log(y), mass)

    def log_density(self, args: Arguments, y: Array, xp: Any = np) -> Array:
        return super().log_density(args, logs := xp.log(y), xp) - logs

    def score(self, args: Arguments, y: Array) -> list[Array]:
        return super().score(args, np.log(y))

    def cdf(self, args: Arguments, y: Array) -> Array:
        return super().cdf(args, np.log(y))

    def quantile(self, args: Arguments, u: Floats) -> Array:
        return exp(super().quantile(args, u))

    def shifted(self, old: Arguments, y: Array, new: Arguments) -> Array:
        return exp(super().shifted(old, np.log(y), new))


@dataclass(frozen=True)
class TruncatedNormal(Normal):
    """For a column that is nearly normal, and whose tail would cross zero."""

    family, name, support = "positive", "normal above zero", (0.0, math.inf)

    def log_density(self, args: Arguments, y: Array, xp: Any = np) -> Array:
        return super().log_density(args, y, xp) - _special(xp).log_ndtr(args[0] * exp(-args[1], xp))

    def score(self, args: Arguments, y: Array) -> list[Array]:
        by_mean, by_sd = super().score(args, y)
        margin = args[0] * exp(-args[1])
        mills = exp(-0.5 * margin**2 - _LOG_ROOT_TWO_PI - log_ndtr(margin))
        return [by_mean - mills * exp(-args[1]), by_sd + mills * margin]

    def cdf(self, args: Arguments, y: Array) -> Array:
        precision = exp(-args[1])
        return -np.expm1(log_ndtr((args[0] - y) * precision) - log_ndtr(args[0] * precision))

    def quantile(self, args: Arguments, u: Floats) -> Array:
        sd = exp(args[1])
        return self.nearest(args[0] - sd * special.ndtri_exp(np.log1p(-u) + log_ndtr(args[0] / sd)))

    def admits(self, y: Floats) -> Array:
        return np.isfinite(y)

    def shifted(self, old: Arguments, y: Array, new: Arguments) -> Array:
        return None


@dataclass(frozen=True)
class Gamma(Law):
    family, name, arguments, support = "positive", "gamma", ("log mean", "log shape"), (0.0, math.inf)

    def start(self, y: Floats, mass: Floats) -> tuple[list[float], list[float]]:
        mean, sd = mean_and_sd(y, mass)
        return [math.log(mean), 2 * math.log(mean / sd)], [min(sd / mean, 1), 0.5]

    def log_density(self, args: Arguments, y: Array, xp: Any = np) -> Array:
        shape, relative = exp(args[1], xp), xp.log(y) - args[0]
        constant = shape * args[1] - _special(xp).gammaln(shape)
        return shape * (relative - exp(relative, xp)) + constant - xp.log(y)

    def score(self, args: Arguments, y: Array) -> list[Array]:
        shape, relative = exp(args[1]), np.log(y) - args[0]
        excess = exp(relative) - 1
        return [shape * excess, shape * (relative - excess + (args[1] - digamma(shape)))]

    def cdf(self, args: Arguments, y: Array) -> Array:
        return special.gammainc(exp(args[1]), y * exp(args[1] - args[0]))

    def quantile(self, args: Arguments, u: Floats) -> Array:
        shape = exp(args[1])
        if np.size(u) < len(_SCORES) or np.ptp(shape):
            return np.maximum(special.gammaincinv(shape, u), 1e-200) * exp(args[0] - args[1])
        # The quantile function is slow and smooth, so for one shape it is interpolated.
        logs = np.log(np.maximum(special.gammaincinv(np.max(shape), ndtr(_SCORES)), 1e-200))
        return exp(_interpolated(logs, ndtri(u)) + args[0] - args[1])

    def shifted(self, old: Arguments, y: Array, new: Arguments) -> Array:
        return y * exp(new[0] - old[0]) if np.array_equal(old[1], new[1]) else None


def _interpolated(heights: Floats, scores: Floats) -> Floats:
    """By the cubic through the four nearest of the ``heights`` at ``_SCORES``."""
    place = (np.clip(scores, _SCORES[0], _SCORES[-1]) - _SCORES[0]) / (_SCORES[1] - _SCORES[0])
    first, total = np.clip(place.astype(np.intp) - 1, 0, len(heights) - 4), 0
    for order in 3, 2, 1:  # Newton's forward differences.
        total = (total + np.diff(heights, order)[first]) * (place - first - order + 1) / order
    return np.asarray(heights[first] + total)


@dataclass(frozen=True)
class Beta(Law):
    family, name, arguments = "bounded", "beta", ("logit mean", "log precision")
    support: tuple[float, float] = (0.0, 1.0)

    def _share(self, y: Array) -> Array:
        return (y - self.support[0]) / (self.support[1] - self.support[0])

    def _shapes(self, args: Arguments, xp: Any = np) -> tuple[Array, Array]:
        second = exp(args[1] - softplus(args[0], xp), xp)
        return second * exp(args[0], xp), second

    def start(self, y: Floats, mass: Floats) -> tuple[list[float], list[float]]:
        mean, sd = mean_and_sd(self._share(y), mass)
        return [logit(mean), math.log(max(mean * (1 - mean) / sd**2 - 1, 0.1))], [1, 0.5]

    def log_density(self, args: Arguments, y: Array, xp: Any = np) -> Array:
        (a, b), x, gammaln = self._shapes(args, xp), self._share(y), _special(xp).gammaln
        constant = gammaln(exp(args[1], xp)) - math.log(self.support[1] - self.support[0])
        return (a - 1) * xp.log(x) + (b - 1) * xp.log1p(-x) - gammaln(a) - gammaln(b) + constant

    def score(self, args: Arguments, y: Array) -> list[Array]:
        (a, b), x, precision = self._shapes(args), self._share(y), exp(args[1])
        by_a, by_b = np.log(x) - digamma(a), np.log1p(-x) - digamma(b)
        return [a * b / precision * (by_a - by_b), a * by_a + b * by_b + precision * digamma(precision)]

    def cdf(self, args: Arguments, y: Array) -> Array:
        return special.betainc(*self._shapes(args), np.clip(self._share(y), 0, 1))

    def quantile(self, args: Arguments, u: Floats) -> Array:
        low, high = self.support
        return self.nearest(low + (high - low) * special.betaincinv(*self._shapes(args), u))


@dataclass(frozen=True)
class Poisson(Law):
    """Counted up from the lower end of ``support``."""

    family, name, is_discrete = "count", "Poisson", True
    arguments = ("log mean",)
    support: tuple[float, float] = (0.0, math.inf)

    def start(self, y: Floats, mass: Floats) -> tuple[list[float], list[float]]:
        return [math.log(mean_and_sd(y - self.support[0], mass)[0] + 0.5 / mass.sum())], [1]

    def log_density(self, args: Arguments, y: Array, xp: Any = np) -> Array:
        count = y - self.support[0]
        return count * args[0] - exp(args[0], xp) - _special(xp).gammaln(count + 1)

    def score(self, args: Arguments, y: Array) -> list[Array]:
        return [y - self.support[0] - exp(args[0])]

    def cdf(self, args: Arguments, y: Array) -> Array:
        return special.gammaincc(y - self.support[0] + 1, exp(args[0]))

    def _recursion(self, args: Arguments) -> tuple[Array, Array]:
        """``a`` and ``b`` such that P(k + 1) = P(k) (a + b k) / (k + 1)."""
        return exp(args[0]), 0.0

    def quantile(self, args: Arguments, u: Floats) -> Array:
        least, args = self.support[0], [np.minimum(args[0], 30), *args[1:]]
        parts = np.broadcast_arrays(u, np.exp(self.log_density(args, least)), *self._recursion(args), args[0])
        left, chance, a, b, log_mean = (np.ravel(part) for part in parts)
        counts, live = np.zeros(left.size), np.arange(left.size)
        left = left - chance
        large = np.flatnonzero(log_mean > math.log(_MOST_SUMMED / 2))
        left[large] = 0
        for start in range(0, _MOST_SUMMED + 1, 8):
            going = np.flatnonzero(left > 0)
            live, left, chance, a, b = (part[going] for part in (live, left, chance, a, b))
            if not live.size or start == _MOST_SUMMED:
                break
            passed = np.zeros(live.size)
            for count in range(start, start + 8):
                passed += left > 0
                chance *= (a + b * count) / (count + 1)
                left -= chance
            counts[live] += passed
        if (rest := np.concatenate([large, live])).size:
            share, *own = (np.broadcast_to(part, parts[0].shape).flat[rest] for part in (u, *args))
            counts[rest] = _first_count(lambda count: self.cdf(own, count + least) >= share, exp(own[0]))
        return counts.reshape(parts[0].shape) + least

    def admits(self, y: Floats) -> Array:
        return (y >= 0) & (y == np.floor(y))


def _first_count(reached: Callable[[Floats], Array], guess: Floats) -> Floats:
    low, high = np.full(guess.shape, -1.0), np.ceil(1.5 * guess)
    while (short := ~reached(high) & (high < 2**51)).any():
        low, high = np.where(short, high, low), np.where(short, 2 * high, high)
    while (high - low > 1).any():
        middle = np.ceil((low + high) / 2)
        low, high = np.where(reached(middle), [low, middle], [np.minimum(middle, high - 1), high])
    return high


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """The variance is mean + mean² / shape."""

    name = "negative binomial"
    arguments: tuple[str, ...] = ("log mean", "log shape")  # type: ignore[assignment]

    def start(self, y: Floats, mass: Floats) -> tuple[list[float], list[float]]:
        return [*super().start(y, mass)[0], 1.0], [1, 0.5]

    def log_density(self, args: Arguments, y: Array, xp: Any = np) -> Array:
        count, shape, odds = y - self.support[0], exp(args[1], xp), args[0] - args[1]
        gammaln, one_shape = _special(xp).gammaln, xp is np and np.shape(shape)[-1:] == (1,)
        if one_shape and np.ndim(y) == 1 and 0 < count.max(initial=0) < len(y) / 2:
            # The log-gamma function is slow, and the different counts are few.
            rising = gammaln(np.arange(count.max() + 1) + shape).take(count.astype(np.intp), axis=-1)
        else:
            rising = gammaln(count + shape)
        constant = rising - gammaln(shape) - gammaln(count + 1)
        return constant + count * odds - (count + shape) * xp.log1p(exp(odds, xp))

    def score(self, args: Arguments, y: Array) -> list[Array]:
        count, shape, odds = y - self.support[0], exp(args[1]), args[0] - args[1]
        by_mean = count - (count + shape) * expit(odds)
        return [by_mean, shape * (digamma(count + shape) - digamma(shape) - softplus(odds)) - by_mean]

    def cdf(self, args: Arguments, y: Array) -> Array:
        return special.betainc(exp(args[1]), y - self.support[0] + 1, expit(args[1] - args[0]))

    def _recursion(self, args: Arguments) -> tuple[Array, Array]:
        chance = expit(args[0] - args[1])
        return exp(args[1]) * chance, chance


@dataclass(frozen=True)
class Wrapped(Law):
    """A law that is made of another."""

    base: Law

    def __post_init__(self) -> None:
        vars(self).update(
            {name: getattr(self.base, name) for name in ("family", "name", "arguments", "support")}
        )

    def admits(self, y: Floats) -> Array:
        return self.base.admits(y)


@dataclass(frozen=True)
class Rounded(Wrapped):
    """A continuous law, rounded. Its density stands for the chance, which is close for many values."""

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["name"] = f"rounded {self.base.name}"

    def start(self, y: Floats, mass: Floats) -> tuple[list[float], list[float]]:
        return self.base.start(y, mass)

    def log_density(self, args: Arguments, y: Array, xp: Any = np) -> Array:
        return self.base.log_density(args, y, xp)

    def score(self, args: Arguments, y: Array) -> list[Array]:
        return self.base.score(args, y)

    def cdf(self, args: Arguments, y: Array) -> Array:
        return self.base.cdf(args, y + 0.5)

    def ranks(self, args: Arguments, y: Array) -> tuple[Array, Array]:
        return self.cdf(args, y - 1), self.cdf(args, y)

    def quantile(self, args: Arguments, u: Floats) -> Array:
        return self.nearest(np.round(self.base.quantile(args, u)))

    def nearest(self, y: Array) -> Array:
        return np.clip(y, self.support[0] + 1, self.support[1] - 1)


@dataclass(frozen=True)
class Inflated(Wrapped):
    """A law with a share of its own at one or both ``ends`` of the support, each with its log-odds."""

    ends: tuple[float, ...] = (0.0,)

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(
            family="bounded" if self.base.family == "bounded" else "zero-inflated",
            name=f"{self.base.name} with a share at {' and '.join(f'{end:g}' for end in self.ends)}",
            arguments=(*self.base.arguments, *(f"log-odds of {end:g}" for end in self.ends)),
        )

    def _split(self, args: Arguments, xp: Any = np) -> tuple[Arguments, Array, list[Array]]:
        """The base's arguments, the logarithm of its share, and those of the ends' shares."""
        gates = args[-len(self.ends) :]
        own = -xp.log1p(sum(exp(gate, xp) for gate in gates))
        return args[: -len(self.ends)], own, [own + gate for gate in gates]

    def _inside(self, y: Array, xp: Any = np) -> tuple[Array, Array]:
        """Where the base has a density, and the values with a harmless one elsewhere."""
        if self.base.is_discrete:
            return True, y
        low, high = self.support
        return (inside := (low < y) & (y < high)), xp.where(inside, y, min(low + 1, (low + high) / 2))

    def _parts(self, args: Arguments, y: Array, xp: Any = np) -> list[Array]:
        (base, own, shares), (inside, safe) = self._split(args, xp), self._inside(y, xp)
        at_ends = (xp.where(y == end, share, -1e300) for end, share in zip(self.ends, shares, strict=True))
        return [xp.where(inside, own + self.base.log_density(base, safe, xp), -1e300), *at_ends]

    def start(self, y: Floats, mass: Floats) -> tuple[list[float], list[float]]:
        rest = ~np.isin(y, self.ends)
        centres, units = self.base.start(y[rest], mass[rest])
        odds = [(mass[y == end].sum() + 0.5) / (mass[rest].sum() + 0.5) for end in self.ends]
        return [*centres, *(np.log(odds) - self.base.is_discrete)], [*units, *[1.0] * len(odds)]

    def log_density(self, args: Arguments, y: Array, xp: Any = np) -> Array:
        return reduce(xp.logaddexp, self._parts(args, y, xp))

    def score(self, args: Arguments, y: Array) -> list[Array]:
        (base, _, shares), parts = self._split(args), self._parts(args, y)
        total = reduce(np.logaddexp, parts)
        own, *at_ends = (np.exp(part - total) for part in parts)
        by_gate = (at_end - np.exp(share) for at_end, share in zip(at_ends, shares, strict=True))
        return [*(own * one for one in self.base.score(base, self._inside(y)[1])), *by_gate]

    def _floor(self, shares: list[Array]) -> Array:
        return np.exp(shares[0]) if self.ends[0] == self.support[0] else 0.0

    def cdf(self, args: Arguments, y: Array) -> Array:
        return self.ranks(args, y)[1]

    def ranks(self, args: Arguments, y: Array) -> tuple[Array, Array]:
        (base, own, shares), (inside, safe) = self._split(args), self._inside(y)
        low, high = self.support
        lower, upper = (
            self._floor(shares) + np.exp(own) * np.where(inside, rank, y >= high)
            for rank in self.base.ranks(base, safe)
        )
        return np.where(y <= low, 0, lower), np.where(y >= high, 1, upper)

    def quantile(self, args: Arguments, u: Floats) -> Array:
        base, own, shares = self._split(args)
        within = (u - self._floor(shares)) * exp(-own)
        values = self.base.quantile(base, np.clip(within, _EDGE, 1 - _EDGE))
        return np.where(within <= 0, self.ends[0], np.where(within > 1 + _EDGE, self.ends[-1], values))

    def nearest(self, y: Array) -> Array:
        return np.where(np.isin(ends := np.clip(y, *self.support), self.ends), ends, self.base.nearest(y))
