"""Regressions of one node on others: the columns, the best weights, and the kernel that weights stand for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import log_softmax, softmax

from causalfair.data.columns import Codes, Floats
from causalfair.generative.kernels import (
    GaussianKernel,
    Kernel,
    Levels,
    LogisticKernel,
    Term,
    with_baseline,
)
from causalfair.limits import refuse_past
from causalfair.stats.arrays import Array

MAX_DESIGN_CELLS = 200_000_000
MAX_WEIGHTS = 3_000


@dataclass(frozen=True, eq=False)
class _Slope:
    parents: tuple[str]
    centre: float
    scale: float

    def names(self) -> list[str]:
        return [self.parents[0]]

    def columns(self, values: Mapping[str, Array]) -> Array:
        return ((values[self.parents[0]] - self.centre) / self.scale)[:, None]

    def term_weights(self, weights: Floats) -> Floats:
        return np.asarray(weights[0])


@dataclass(frozen=True, eq=False)
class _Shifts:
    """An indicator for each cell of some discrete parents that is ``kept``: all but the commonest."""

    parents: tuple[str, ...]
    levels: tuple[Levels, ...]
    kept: Codes

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels))

    def names(self) -> list[str]:
        cells = list(product(*self.levels))
        return [", ".join(map("{}={}".format, self.parents, cells[cell])) for cell in self.kept]

    def columns(self, values: Mapping[str, Array]) -> Array:
        return np.ravel_multi_index([values[node] for node in self.parents], self.shape)[:, None] == self.kept

    def term_weights(self, weights: Floats) -> Floats:
        shifts = np.zeros((math.prod(self.shape), weights.shape[1]))
        shifts[self.kept] = weights
        return shifts.reshape(*self.shape, -1)


class Design:
    """An intercept, then the columns of each block: a standardised number, or discrete parents crossed."""

    def __init__(
        self,
        node: str,
        blocks: Sequence[tuple[str, ...]],
        levels: Mapping[str, Levels],
        values: Mapping[str, Array],
        counts: Floats,
    ) -> None:
        self.levels = levels[node]
        self.parents = tuple(dict.fromkeys(parent for block in blocks for parent in block))
        self._blocks = [_block(block, levels, values, counts) for block in blocks]
        self.names = ["intercept", *(name for block in self._blocks for name in block.names())]
        remedy = "Give it fewer parents, or pool levels."
        size = len(self.names) * max(len(self.levels) - 1, 1)
        refuse_past(MAX_WEIGHTS, size, f"weights in the regression of {node!r}", remedy)
        refuse_past(
            MAX_DESIGN_CELLS, len(counts) * len(self.names), f"cells in the regression of {node!r}", remedy
        )
        self.matrix: Floats = np.hstack(
            [np.ones((len(counts), 1)), *(block.columns(values) for block in self._blocks)]
        )
        self._starts = np.cumsum([1, *(len(block.names()) for block in self._blocks)])

    def natural(self, weights: Floats) -> Floats:
        """Weights ``(..., column, output)`` on the standardised columns, in the parents' own units."""
        weights = weights.copy()
        for block, start in zip(self._blocks, self._starts, strict=False):
            if isinstance(block, _Slope):
                weights[..., start, :] /= block.scale
                weights[..., 0, :] -= block.centre * weights[..., start, :]
        return weights

    def kernel(self, natural: Floats, sd: float = 0.0) -> Kernel:
        intercept, *parts, _ = np.split(natural, self._starts)
        terms = tuple(
            Term(tuple(map(self.parents.index, block.parents)), block.term_weights(part))
            for block, part in zip(self._blocks, parts, strict=True)
        )
        if self.levels:
            return LogisticKernel(self.parents, self.levels, intercept[0], terms)
        return GaussianKernel(self.parents, (), intercept[0], terms, sd)


def _block(
    parents: tuple[str, ...], levels: Mapping[str, Levels], values: Mapping[str, Array], counts: Floats
) -> _Slope | _Shifts:
    if not levels[parents[0]]:
        centre = np.average(values[parents[0]], weights=counts)
        variance = np.average((values[parents[0]] - centre) ** 2, weights=counts)
        return _Slope((parents[0],), float(centre), math.sqrt(variance) or 1.0)
    shape = [len(levels[node]) for node in parents]
    sizes = np.bincount(
        np.ravel_multi_index([values[node] for node in parents], shape), counts, math.prod(shape)
    )
    return _Shifts(
        parents, tuple(levels[node] for node in parents), np.delete(np.arange(len(sizes)), sizes.argmax())
    )


def logistic_mode(matrix: Floats, counts: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """The best weights ``(column, output)`` for ``counts[row, level]``, under a normal prior on each column.

    The second array turns standard normals into flattened deviations with the posterior's curvature.
    """
    from scipy.linalg import solve_triangular
    from scipy.optimize import minimize

    columns, outputs = matrix.shape[1], counts.shape[1] - 1
    totals, penalty = counts.sum(axis=1, keepdims=True), np.repeat(precision, outputs)

    def logits(flat: Floats) -> Array:
        return with_baseline(matrix @ flat.reshape(columns, outputs))

    def loss(flat: Floats) -> tuple[float, Floats]:
        logs = log_softmax(logits(flat), axis=1)
        slope = matrix.T @ (totals * np.exp(logs) - counts)[:, 1:]
        return penalty @ flat**2 / 2 - (counts * logs).sum(), slope.ravel() + penalty * flat

    def curvature(flat: Floats) -> Floats:
        chances = softmax(logits(flat), axis=1)[:, 1:]
        blocks = np.empty((columns, outputs, columns, outputs))
        for one, other in zip(*np.triu_indices(outputs), strict=True):
            spread = totals[:, 0] * chances[:, one] * ((one == other) - chances[:, other])
            blocks[:, one, :, other] = blocks[:, other, :, one] = matrix.T @ (matrix * spread[:, None])
        return blocks.reshape(len(flat), -1) + np.diag(penalty)

    options = {"gtol": 1e-9 * totals.sum()}
    mode = minimize(
        loss, np.zeros(len(penalty)), jac=True, hess=curvature, method="trust-exact", options=options
    ).x
    spread = solve_triangular(np.linalg.cholesky(curvature(mode)).T, np.eye(len(mode)))
    return mode.reshape(columns, outputs), spread
