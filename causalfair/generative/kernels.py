"""Mechanisms in the form that computation needs: arrays, with the parents by position.

A discrete node's values are positions among its ``levels``; a continuous node has no levels. Every kernel
turns one uniform number into a value, so worlds that share those numbers are counterfactuals of each other.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, compress, zip_longest
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.special import expit, ndtri, softmax

from causalfair.data.columns import Floats
from causalfair.limits import refuse_past
from causalfair.stats.arrays import Array

Levels: TypeAlias = tuple[Any, ...]
Inputs: TypeAlias = Sequence[Array]

MAX_MODEL_CELLS = 10_000_000
_TAIL = 1e-9  # Ranks nearer than this to 0 or 1 are lost in rounding.


def refuse_large_table(node: str, cells: int) -> None:
    remedy = "Give the node fewer parents or levels, or a Logistic mechanism."
    refuse_past(MAX_MODEL_CELLS, cells, f"cells in the table of {node!r}", remedy)


@dataclass(frozen=True, eq=False)
class Kernel(ABC):
    parents: tuple[str, ...]
    levels: Levels

    @abstractmethod
    def draw(self, inputs: Inputs, noise: Floats) -> Array:
        """One value for each uniform number in ``noise``. The inputs broadcast to its shape."""

    @abstractmethod
    def log_density(self, inputs: Inputs, values: Array) -> Array: ...

    @abstractmethod
    def to_numpyro(self, inputs: Inputs) -> Any:
        """The node's NumPyro distribution; the inputs may be traced."""

    def ranks(self, inputs: Inputs, values: Array) -> tuple[Array, Array]:
        """The ends of the range of noise that gives each value, for a kernel that is transported by them."""
        raise NotImplementedError

    def transported(self, old: Inputs, values: Array, new: Inputs, jitter: Floats) -> Array:
        """What the noise behind these values gives with other inputs. ``jitter`` places it in its range."""
        lower, upper = self.ranks(old, values)
        noise = lower + jitter * (upper - lower)
        kept = noise.clip(_TAIL, 1 - _TAIL)
        moved = self.draw(new, kept)
        if not self.levels and (far := np.flatnonzero(kept != noise)).size:
            # An outlier keeps its distance from the last quantile that can be resolved.
            moved = np.array(moved, dtype=float)
            moved[far] += values[far] - self.draw([one[far] for one in old], kept[far])
        return moved

    def inputs(self, values: Mapping[str, Array]) -> list[Array]:
        return [values[parent] for parent in self.parents]

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same kernel, reading other nodes in the place of some parents."""
        return replace(self, parents=tuple(names.get(parent, parent) for parent in self.parents))

    def pruned(self) -> Self:
        """The same kernel without the parents that plainly have no effect."""
        return self


Kernels: TypeAlias = Mapping[str, Kernel]  # Parents before children.


@dataclass(frozen=True, eq=False)
class DiscreteKernel(Kernel):
    @abstractmethod
    def probabilities(self, inputs: Inputs) -> Array:
        """The chance of each level, along a last axis."""

    def tabulate(self, parent_shape: tuple[int, ...]) -> Floats:
        chances = self.probabilities(np.indices(parent_shape, sparse=True))
        return np.broadcast_to(chances, (*parent_shape, len(self.levels)))

    def draw(self, inputs: Inputs, noise: Floats) -> Array:
        return (_cumulative(self.probabilities(inputs)) <= noise[..., None]).sum(axis=-1)

    def log_density(self, inputs: Inputs, values: Array) -> Array:
        chances = self.probabilities(inputs)
        rows = np.indices(chances.shape[:-1], sparse=True)
        with np.errstate(divide="ignore"):
            return np.log(chances[(*rows, values)])

    def ranks(self, inputs: Inputs, values: Array) -> tuple[Array, Array]:
        sums = _cumulative(self.probabilities(inputs))
        rows = np.indices(sums.shape[:-1], sparse=True)
        return sums[(*rows, values - 1)] * (values > 0), sums[(*rows, values)]


@dataclass(frozen=True, eq=False)
class TableKernel(DiscreteKernel):
    """``table[parent codes..., level]``."""

    table: Floats

    def probabilities(self, inputs: Inputs) -> Array:
        return self.table[tuple(inputs)]

    def tabulate(self, parent_shape: tuple[int, ...]) -> Floats:
        return self.table

    @cached_property
    def _thresholds(self) -> Floats:
        """Cumulative chances, each row padded to a power of two so that it can be bisected."""
        rows = _cumulative(self.table).reshape(-1, len(self.levels))
        width = 1 << (len(self.levels) - 1).bit_length()
        return np.pad(rows, [(0, 0), (0, width - len(self.levels))], constant_values=1)

    def draw(self, inputs: Inputs, noise: Floats) -> Array:
        width, flat = self._thresholds.shape[1], self._thresholds.ravel()
        place: Array = np.intp(0)
        stride = np.intp(width)
        for codes, size in zip(inputs[::-1], self.table.shape[-2::-1], strict=True):
            place, stride = place + stride * codes, stride * size
        step = width // 2
        while step:
            past = flat[step - 1 :].take(place) <= noise
            place, step = place + (past if step == 1 else past * step), step // 2
        return np.broadcast_to(place & (width - 1), noise.shape)

    def log_density(self, inputs: Inputs, values: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.table[(*inputs, values)])

    def to_numpyro(self, inputs: Inputs) -> Any:
        import jax.numpy as jnp
        from numpyro.distributions import Categorical

        return Categorical(probs=jnp.asarray(self.table)[tuple(inputs)])

    def pruned(self) -> Self:
        active = [bool(np.ptp(self.table, axis=axis).any()) for axis in range(len(self.parents))]
        table = self.table[tuple(slice(None) if kept else 0 for kept in active)]
        return replace(self, parents=tuple(compress(self.parents, active)), table=table)


@dataclass(frozen=True, eq=False)
class Term:
    """A part of a predictor: ``weights[codes...]`` of some discrete parents, times any numeric ones.

    ``places`` are positions among the parents, the discrete ones first, and the numbers are counted from
    their ``centres``. With ``knots`` it is a curve of one number, which passes through ``weights[knot]``.
    The last axis of ``weights`` runs over the outputs.
    """

    places: tuple[int, ...]
    weights: Floats
    centres: tuple[float, ...] = ()
    knots: "Floats | None" = None

    @property
    def is_slope(self) -> bool:
        return self.weights.ndim == len(self.places) == 1

    def value(self, inputs: Inputs, xp: Any = np) -> Array:
        read, discrete = [xp.asarray(inputs[place]) for place in self.places], self.weights.ndim - 1
        if self.knots is not None:
            return xp.stack([xp.interp(read[0], self.knots, heights) for heights in self.weights.T], axis=-1)
        value = xp.asarray(self.weights)[tuple(read[:discrete])]
        for number, centre in zip_longest(read[discrete:], self.centres):
            value = value * (number - centre if centre else number)[..., None]
        return value


@dataclass(frozen=True, eq=False)
class LinearKernel(Kernel):
    intercept: Floats
    terms: tuple[Term, ...]

    def predictor(self, inputs: Inputs, xp: Any = np) -> Array:
        total = xp.asarray(self.intercept)
        # Small inputs first, so that few sums have the largest shape.
        for term in sorted(self.terms, key=lambda term: np.ndim(inputs[term.places[0]])):
            total = total + term.value(inputs, xp)
        return total

    @cached_property
    def outputs(self) -> list[Self]:
        """For each output, a kernel whose predictor holds it alone."""

        def alone(output: int) -> Any:
            terms = (replace(term, weights=term.weights[..., [output]]) for term in self.terms)
            acting = tuple(term for term in terms if term.weights.any())
            return replace(self, intercept=self.intercept[[output]], terms=acting)

        return list(map(alone, range(len(self.intercept))))

    def pruned(self) -> Self:
        terms = [term for term in self.terms if term.weights.any()]
        kept = sorted({place for term in terms for place in term.places})
        renumbered = tuple(replace(term, places=tuple(map(kept.index, term.places))) for term in terms)
        return replace(self, parents=tuple(self.parents[place] for place in kept), terms=renumbered)


@dataclass(frozen=True, eq=False)
class GaussianKernel(LinearKernel):
    """Its terms are slopes and shifts alone, on which the exact methods rely."""

    sd: float

    def draw(self, inputs: Inputs, noise: Floats) -> Array:
        return self.predictor(inputs)[..., 0] + self.sd * ndtri(np.maximum(noise, 2.0**-54))

    def log_density(self, inputs: Inputs, values: Array) -> Array:
        residual = values - self.predictor(inputs)[..., 0]
        if not self.sd:
            return np.where(np.isclose(residual, 0), 0.0, -np.inf)
        return -0.5 * (residual / self.sd) ** 2 - np.log(self.sd * np.sqrt(2 * np.pi))

    def transported(self, old: Inputs, values: Array, new: Inputs, jitter: Array = None) -> Array:
        changed = (term for term in self.terms if any(new[place] is not old[place] for place in term.places))
        return values + sum((term.value(new) - term.value(old))[..., 0] for term in changed)

    def to_numpyro(self, inputs: Inputs) -> Any:
        import jax.numpy as jnp
        from numpyro.distributions import Delta, Normal

        mean = self.predictor(inputs, jnp)[..., 0]
        return Normal(mean, self.sd) if self.sd else Delta(mean)


@dataclass(frozen=True, eq=False)
class LogisticKernel(LinearKernel, DiscreteKernel):
    """The predictor holds the log-odds of each level after the first, against the first."""

    def logits(self, inputs: Inputs, xp: Any = np) -> Array:
        log_odds = self.predictor(inputs, xp)
        return xp.concat([xp.zeros_like(log_odds[..., :1]), log_odds], axis=-1)

    def probabilities(self, inputs: Inputs) -> Array:
        if len(self.levels) == 2:  # The common case, without slow reductions along an axis of two.
            return expit(self.predictor(inputs) * np.array([-1.0, 1.0]))
        return softmax(self.logits(inputs), axis=-1)

    def draw(self, inputs: Inputs, noise: Floats) -> Array:
        # Level by level, since reductions along a short last axis are slow.
        logits = [0.0, *(level.predictor(inputs)[..., 0] for level in self.outputs)]
        greatest = reduce(np.maximum, logits)
        *sums, total = accumulate(np.exp(logit - greatest) for logit in logits)
        return sum((part / total <= noise for part in sums), np.zeros(noise.shape, np.intp))

    def to_numpyro(self, inputs: Inputs) -> Any:
        import jax.numpy as jnp
        from numpyro.distributions import Categorical

        return Categorical(logits=self.logits(inputs, jnp))


def constant(levels: Levels, value: float) -> Kernel:
    """The kernel of a node that is set from outside, to a number or to the level at this position."""
    if levels:
        return TableKernel((), levels, (np.arange(len(levels)) == value).astype(float))
    return GaussianKernel((), (), np.array([value], dtype=float), (), 0.0)


def _cumulative(chances: Floats) -> Floats:
    # Dividing makes the last sum exactly 1, so a level that cannot occur never does.
    sums = chances.cumsum(axis=-1)
    return np.asarray(sums / sums[..., -1:])
