"""A node's regression: blocks of columns for each argument of its law, and the kernel that they stand for.

A block is a kernel's ``Term`` whose outputs are the columns, so the design matrix and the fitted kernel are
worked out by the same code.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise, product
from typing import Any, Self

import numpy as np
from scipy import sparse

from causalfair.data.columns import Floats
from causalfair.generative.choices import Multinomial, Ordinal
from causalfair.generative.kernels import GaussianKernel, Kernel, Levels, LogisticKernel, Term
from causalfair.generative.law_kernels import LawKernel, OrdinalKernel
from causalfair.generative.laws import Law, Normal, mean_and_sd
from causalfair.generative.network import Values
from causalfair.limits import refuse_past
from causalfair.stats.arrays import Array

MAX_DESIGN_CELLS = 200_000_000
MAX_WEIGHTS = 3_000
_MOST_DENSE_COLUMNS = 100  # A wider design is held as a sparse matrix, if most of it is levels.
# Standard deviations of the priors, in the law's unit, for a level or a standard deviation of a parent.
INTERCEPT_SD, WEIGHT_SD, LOADING_SD, EXTRA_SD = 5.0, 2.5, 1.5, 1.25
_ROWS_TO_CHOOSE_BY = 20_000
_CURVE_PIECES = (1, 3, 7, 15)  # The sizes to which a curve can grow.
_LEAST_PEOPLE = 20  # Behind a column of an interaction, or of a spread.

Labelled = dict[str, tuple[Floats, dict[str, list[str]]]]  # Each variable's draws, and its axes' labels.


def spans_of(sizes: Iterable[int], start: int = 0) -> list[slice]:
    """The places of consecutive parts of these sizes."""
    return [slice(*ends) for ends in pairwise(accumulate(map(int, sizes), initial=start))]


def dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


@dataclass(frozen=True, eq=False)
class Block:
    """Columns, which enter one ``argument`` of the law or, if that is None, its location."""

    term: Term
    names: tuple[str, ...]
    prior_sd: float = WEIGHT_SD
    argument: int | None = None

    @property
    def is_shift(self) -> bool:
        """Whether it reads discrete parents alone."""
        return self.term.knots is None and self.term.weights.ndim > len(self.term.places)

    def sparse_columns(self, inputs: Sequence[Array]) -> Any:
        if not self.is_shift:
            return sparse.csr_array(self.term.value(inputs))
        shape = self.term.weights.shape[:-1]
        cells = np.ravel_multi_index([inputs[place] for place in self.term.places], shape)
        return sparse.csr_array(self.term.weights.reshape(math.prod(shape), len(self.names)))[cells]

    def only(self, kept: Array) -> Self:
        names = tuple(name for name, keep in zip(self.names, kept, strict=True) if keep)
        return replace(self, term=replace(self.term, weights=self.term.weights[..., kept]), names=names)


@dataclass(frozen=True, eq=False)
class Training:
    """The distinct rows of a node and its parents, which stand for so many ``people``."""

    node: str
    parents: tuple[str, ...]
    levels: Mapping[str, Levels]
    values: Values
    mass: Floats
    people: int

    @property
    def y(self) -> Array:
        return self.values[self.node]

    @property
    def inputs(self) -> list[Array]:
        return [self.values[parent] for parent in self.parents]

    def thinned(self) -> Self:
        """A sample of the rows, if they are many, for choosing among models."""
        if len(self.mass) <= _ROWS_TO_CHOOSE_BY:
            return self
        kept = np.random.default_rng(0).choice(len(self.mass), _ROWS_TO_CHOOSE_BY, replace=False)
        values = {node: column[kept] for node, column in self.values.items()}
        return replace(self, values=values, mass=self.mass[kept], people=round(self.mass[kept].sum()))

    def effect(self, *parents: str) -> Block:
        """A standardised slope, or a shift for each cell of discrete parents but the commonest."""
        places, columns = tuple(map(self.parents.index, parents)), [self.values[name] for name in parents]
        if not all(shape := [len(self.levels[name]) for name in parents]):
            mean, sd = mean_and_sd(columns[0], self.mass)
            return Block(Term(places, np.array([1 / sd if np.ptp(columns[0]) else 0.0]), (mean,)), parents)
        _refuse_many_weights(self.node, cells := math.prod(shape))
        commonest = np.bincount(np.ravel_multi_index(columns, shape), self.mass).argmax()
        labels = product(*(map(str, self.levels[name]) for name in parents))
        names = tuple(f"{', '.join(parents)}={', '.join(cell)}" for cell in labels)
        every = Block(Term(places, np.eye(cells).reshape(*shape, cells)), names)
        return every.only(np.arange(cells) != commonest)

    def supported(self, block: Block) -> Block:
        """Without the columns that few people stand behind."""
        return block.only(self.mass @ (block.sparse_columns(self.inputs) != 0) >= _LEAST_PEOPLE)

    def interaction(self, first: Block, second: Block) -> Block:
        first, second = sorted((first, second), key=lambda block: block.term.is_slope)
        one, other = first.term, second.term
        weights = np.moveaxis(np.multiply.outer(one.weights, other.weights), one.weights.ndim - 1, -2)
        names = tuple(map(" × ".join, product(first.names, second.names)))
        weights = weights.reshape(*weights.shape[:-2], len(names))
        term = Term(one.places + other.places, weights, one.centres + other.centres)
        return self.supported(Block(term, names, EXTRA_SD))

    def curve(self, parent: str) -> list[Block]:
        """A natural cubic spline in blocks of rising detail, orthogonal to the line and to each other."""
        x = self.values[parent]

        def quantiles(shares: Any, mass: Floats = self.mass) -> Floats:
            return np.asarray(np.quantile(x, shares, weights=mass, method="inverted_cdf"))

        low, high = quantiles([0.002, 0.998])
        if not (inside := (low < x) & (x < high)).any():
            return []
        shares = [odd / 2**depth for depth in range(1, 5) for odd in range(1, 2**depth, 2)]
        knots = list(dict.fromkeys((quantiles(shares, self.mass * inside) - low) / (high - low)))
        ends = [2 * x.min() - x.max(), 2 * x.max() - x.min()]
        grid = np.unique([*quantiles(np.linspace(0.01, 0.99, 33)), *np.linspace(low, high, 65), *ends])
        t = (grid - low) / (high - low)

        def cube(knot: float) -> Floats:
            return np.asarray((np.maximum(t - knot, 0) ** 3 - np.maximum(t - 1, 0) ** 3) / (1 - knot))

        basis = np.column_stack([np.ones_like(t), t, *(cube(knot) - cube(0) for knot in knots)])
        place = (self.parents.index(parent),)
        rows = Term(place, basis, knots=grid).value(self.inputs)
        rows *= np.sqrt(self.mass / self.mass.sum())[:, None]
        upper = np.asarray(np.linalg.qr(rows, mode="r"))
        rank = int(np.argmin([*(abs(np.diag(upper)) > 1e-7), False]))
        heights = (basis[:, :rank] @ np.linalg.inv(upper[:rank, :rank]))[:, 2:]
        names = tuple(f"{parent}, curve {piece + 1}" for piece in range(heights.shape[1]))
        whole, piece = Block(Term(place, heights, knots=grid), names, EXTRA_SD), np.arange(len(names))
        pieces = (whole.only(np.searchsorted(_CURVE_PIECES, piece, "right") == one) for one in range(4))
        return [one for one in pieces if one.names]


def _refuse_many_weights(node: str, weights: int) -> None:
    remedy = "Give it fewer parents, or pool levels."
    refuse_past(MAX_WEIGHTS, weights, f"weights in the regression of {node!r}", remedy)


@dataclass(frozen=True, eq=False)
class Regression:
    """The parameters are the free coefficients of the first argument, then of the second, and so on.

    Each has a normal prior: about ``centres`` with ``spreads`` for the intercepts, and about 0 for the rest.
    An intercept with no spread is 0, which gives a latent number its origin and unit.
    """

    node: str
    parents: tuple[str, ...]
    levels: Levels
    law: Law
    blocks: tuple[Block, ...]
    centres: Floats
    spreads: Floats
    units: Floats

    @classmethod
    def of(cls, rows: Training, law: Law, blocks: Sequence[Block]) -> Self:
        outputs = len(law.arguments) if isinstance(law, Multinomial) else 1
        _refuse_many_weights(rows.node, outputs * (1 + sum(len(block.names) for block in blocks)))
        centres, units = (np.array(part, dtype=float) for part in law.start(rows.y, rows.mass))
        kept = tuple(block for block in blocks if block.names)
        levels = rows.levels[rows.node]
        return cls(rows.node, rows.parents, levels, law, kept, centres, INTERCEPT_SD * units, units)

    @property
    def family(self) -> str:
        return self.law.family

    @property
    def name(self) -> str:
        return self.law.name

    def arguments_of(self, block: Block) -> list[int]:
        if block.argument is not None:
            return [block.argument]
        return list(range(len(self.units) if isinstance(self.law, Multinomial) else 1))

    @cached_property
    def spans(self) -> list[slice]:
        """Each block's columns. The intercept comes before them."""
        return spans_of((len(block.names) for block in self.blocks), start=1)

    @cached_property
    def columns(self) -> list[str]:
        return ["intercept", *(name for block in self.blocks for name in block.names)]

    @cached_property
    def _prior_sds(self) -> Floats:
        sds = np.zeros((len(self.units), len(self.columns)))
        sds[:, 0] = self.spreads
        for block, span in zip(self.blocks, self.spans, strict=True):
            arguments = self.arguments_of(block)
            sds[arguments, span] = block.prior_sd * self.units[arguments, None]
        return sds

    @cached_property
    def free(self) -> Array:
        """Which coefficients ``(argument, column)`` are parameters."""
        return self._prior_sds > 0

    @cached_property
    def prior_sd(self) -> Floats:
        return self._prior_sds[self.free]

    @cached_property
    def prior_mean(self) -> Floats:
        return np.asarray(np.outer(self.centres, np.arange(len(self.columns)) == 0)[self.free])

    @property
    def keys(self) -> list[tuple[str, str]]:
        return [(self.law.arguments[one], self.columns[column]) for one, column in np.argwhere(self.free)]

    @property
    def is_linear_normal(self) -> bool:
        return type(self.law) is Normal and all(
            block.argument is None and (block.term.is_slope or block.is_shift) for block in self.blocks
        )

    def started_from(self, other: "Regression", theta: Floats) -> Floats:
        """The other's value of each parameter that it has too."""
        known = dict(zip(other.keys, theta, strict=True))
        return np.array([known.get(key, mean) for key, mean in zip(self.keys, self.prior_mean, strict=True)])

    def matrix(self, values: Values, rows: int) -> Any:
        """The design ``(row, column)``. The columns of a latent parent, which ``values`` lacks, are zero."""
        inputs, width = [values.get(parent) for parent in self.parents], len(self.columns)
        stored = 1 + sum(1 if block.is_shift else len(block.names) for block in self.blocks)
        is_sparse = width > max(_MOST_DENSE_COLUMNS, 4 * stored)
        # A sparse entry needs its index too, and the fit holds several arrays for each argument.
        cells = rows * ((2 * stored if is_sparse else width) + 2 * len(self.units))
        remedy = "Give it fewer parents, or fit a sample of the rows."
        refuse_past(MAX_DESIGN_CELLS, cells, f"cells in the regression of {self.node!r}", remedy)
        latent = [inputs[block.term.places[0]] is None for block in self.blocks]
        if is_sparse:
            parts = (
                sparse.csr_array((rows, len(block.names))) if unseen else block.sparse_columns(inputs)
                for block, unseen in zip(self.blocks, latent, strict=True)
            )
            return sparse.hstack([sparse.csr_array(np.ones((rows, 1))), *parts], format="csr")
        matrix = np.ones((rows, width), order="F")
        for block, span, unseen in zip(self.blocks, self.spans, latent, strict=True):
            matrix[:, span] = 0 if unseen else block.term.value(inputs)
        return matrix

    def prior(self, draws: int, rng: np.random.Generator) -> Floats:
        return rng.normal(self.prior_mean, self.prior_sd, (draws, len(self.prior_sd)))

    def coefficients(self, theta: Floats) -> Floats:
        """``(..., argument, column)``, with each slope in its parent's own unit and counted from zero."""
        found = np.zeros((*theta.shape[:-1], *self.free.shape))
        found[..., self.free] = theta
        for block, span in zip(self.blocks, self.spans, strict=True):
            if block.term.is_slope:
                found[..., span] *= block.term.weights
                found[..., 0] -= found[..., span.start] * sum(block.term.centres)
        return found

    def kernel(self, theta: Floats) -> Kernel:
        found, terms = self.coefficients(theta).T, dict[Any, Term]()
        found, log_sd = (found[:, :1], found[0, 1]) if self.is_linear_normal else (found, None)
        for block, span in zip(self.blocks, self.spans, strict=True):
            if (term := block.term).is_slope:
                term = Term(term.places, found[span.start])
            else:
                term = replace(term, weights=term.weights @ found[span])
            if (key := (term.places, term.weights.ndim)) in terms:
                term = replace(term, weights=term.weights + terms[key].weights)
            terms[key] = term
        parts = self.parents, self.levels, found[0], tuple(terms.values())
        if log_sd is not None:
            return GaussianKernel(*parts, math.exp(log_sd) * bool(log_sd > -600))
        if isinstance(self.law, Multinomial):
            return LogisticKernel(*parts)
        if isinstance(self.law, Ordinal):
            return OrdinalKernel(*parts, self.law)
        return LawKernel(*parts, self.law)

    def labelled(self, draws: Floats) -> Labelled:
        found, node = self.coefficients(draws), self.node
        if isinstance(self.law, Multinomial):
            first, *others = map(str, self.levels)
            axes = {f"{node} weight": self.columns, f"{node} against {first}": others}
            return {node: (found.swapaxes(-1, -2), axes)}
        found, names = found[..., self.free], []
        for place, (argument, column) in enumerate(np.argwhere(self.free)):
            name = self.law.arguments[argument]
            if not argument:
                name = self.columns[column]
            elif self.free[argument, 1:].any():
                name = f"{name}: {self.columns[column]}"
            elif name.startswith("log "):
                name, found[..., place] = name.removeprefix("log "), np.exp(found[..., place])
            names.append(name)
        return {node: (found, {f"{node} parameter": names})} if names else {}
