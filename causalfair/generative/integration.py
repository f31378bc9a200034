"""Integrating out the nodes that a row does not show: levels by summing, numbers by adaptive quadrature.

A blank is NaN among numbers and -1 among codes. The quadrature follows each row's own posterior mean and
covariance (Naylor and Smith, 1982), so a few points serve however sharp that posterior is.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import networkx as nx
import numpy as np
from scipy.special import ndtr, ndtri

from causalfair.data.columns import Codes, Floats, joint_codes
from causalfair.errors import listing
from causalfair.generative.kernels import GaussianKernel, Kernel, Kernels
from causalfair.generative.network import Values, with_ancestors
from causalfair.limits import refuse_past
from causalfair.stats.arrays import Array

MAX_POINTS = 20_000
_CELLS_IN_A_PART, _MOST_KEPT_CELLS = 1 << 18, 1 << 23
_ADAPTATIONS = 15
_IMPOSSIBLE = -1e30


def is_blank(values: Array) -> Array:
    return np.isnan(values) if values.dtype.kind == "f" else values < 0


@cache
def _rule(dimensions: int, size: int) -> tuple[Floats, Floats]:
    """Points and log weights for the mean of a function of standard normals."""
    if dimensions > 3:
        from scipy.stats.qmc import Sobol

        points = ndtri(Sobol(dimensions, seed=0).random(256))
        return np.vstack([points, -points]), np.full(512, -math.log(512))
    points, weights = np.polynomial.hermite_e.hermegauss({2: min(size, 7), 3: 5}.get(dimensions, size))
    places = np.array(list(product(range(len(points)), repeat=dimensions)), dtype=int)
    return points[places], np.log(weights / weights.sum())[places].sum(axis=1)


def point_count(kernels: Kernels, unknown: Sequence[str], size: int) -> int:
    levels = [len(kernels[node].levels) for node in unknown]
    count = math.prod(filter(None, levels)) * len(_rule(levels.count(0), size)[1])
    refuse_past(
        MAX_POINTS, count, f"combinations of {listing(unknown)} to sum over", "Leave fewer of them unknown."
    )
    return count


def normalised(logs: Floats, axis: int = 0) -> tuple[Floats, Floats]:
    """The logarithm of the sum of the exponentials, and each one's share."""
    top = logs.max(axis=axis, keepdims=True)
    shares = np.exp(logs - top)
    total = shares.sum(axis=axis, keepdims=True)
    return (top + np.log(total)).squeeze(axis), shares / total


class Grid:
    """``points[node][point, row]`` of some unknown nodes, with ``log_weights`` that turn sums into integrals.

    ``terms`` are they and their children. A child's blank is left out of the density.
    """

    def __init__(
        self, kernels: Kernels, values: Values, unknown: Sequence[str], rows: int, size: int = 11
    ) -> None:
        self.values, self.unknown, self.rows = values, unknown, rows
        self.terms = [node for node in kernels if {node, *kernels[node].parents} & {*unknown}]
        self.size = point_count(kernels, unknown, size)
        self._numbers = [node for node in unknown if not kernels[node].levels]
        classes = {node: len(kernels[node].levels) for node in unknown if kernels[node].levels}
        self._classes = dict(zip(classes, np.indices(tuple(classes.values())), strict=True))
        self._nodes, self._log_rule = _rule(dimensions := len(self._numbers), size)
        # Each combination of classes has its own centre and spread, in normal scores of the numbers' noise.
        self._centre = np.zeros((math.prod(classes.values()), rows, dimensions))
        self._root = self._centre[..., None] + np.eye(dimensions)
        self.adapt(kernels)

    def _place(self, kernels: Kernels) -> None:
        shape, each = (self.size, self.rows), len(self._nodes)
        self.points: Values = {node: np.repeat(codes, each)[:, None] for node, codes in self._classes.items()}
        scores = (
            np.einsum("qj,crij->icqr", self._nodes, self._root) + self._centre.transpose(2, 0, 1)[:, :, None]
        )
        rule = self._log_rule + 0.5 * (self._nodes**2).sum(axis=1)
        volume = np.log(np.diagonal(self._root, axis1=2, axis2=3)).sum(axis=-1)
        self.log_weights = (rule[:, None] + volume[:, None] - 0.5 * (scores**2).sum(axis=0)).reshape(shape)
        for node, score in zip(self._numbers, scores.reshape(-1, *shape), strict=True):
            kernel, inputs = kernels[node], self._inputs(kernels[node])
            if isinstance(kernel, GaussianKernel):
                self.points[node] = kernel.predictor(inputs)[..., 0] + kernel.sd * score
            else:
                self.points[node] = kernel.draw(inputs, ndtr(score).clip(1e-12, 1 - 1e-12))
            self.log_weights -= kernel.log_density(inputs, self.points[node])

    def _inputs(self, kernel: Kernel) -> list[Array]:
        return kernel.inputs(self.values | self.points)

    def log_joint(self, kernels: Kernels) -> Floats:
        total = self.log_weights
        for node in self.terms:
            own = self.points[node] if node in self.points else self.values[node]
            total = total + known_log_density(kernels[node], self._inputs(kernels[node]), own)
        return np.asarray(np.maximum(total, _IMPOSSIBLE))

    def adapt(self, kernels: Kernels) -> None:
        for _ in range(_ADAPTATIONS):
            self._place(kernels)
            if not self._numbers:
                return
            shares = normalised(self.log_joint(kernels).reshape(len(self._centre), -1, self.rows), 1)[1]
            shares, identity = shares.swapaxes(1, 2), np.eye(len(self._numbers))
            mean = shares @ self._nodes
            squares = np.tensordot(shares, self._nodes[:, :, None] * self._nodes[:, None], 1)
            excess = squares - mean[..., None] * mean[..., None, :] - identity
            if max(abs(mean).max(), abs(excess).max()) < 0.15:
                return
            # The points close in by steps, and not while the posterior lies near their edge.
            excess *= 0.9 * (abs(mean).max(axis=-1) < 2)[..., None, None]
            self._centre = self._centre + np.einsum("crij,crj->cri", self._root, mean)
            self._root = self._root @ np.linalg.cholesky(identity + excess)
        self._place(kernels)


def known_log_density(kernel: Kernel, inputs: Sequence[Array], values: Array) -> Array:
    if not (blank := is_blank(values)).any():
        return kernel.log_density(inputs, values)
    return np.where(blank, 0, kernel.log_density(inputs, np.where(blank, 0, values)))


def grids(
    kernels: Kernels, values: Values, rows: int, wanted: Sequence[str] = ()
) -> Iterator[tuple[Codes, Grid]]:
    """Some rows and a grid, for each set of their unknown nodes that the known ones tie together.

    A node with no known descendant needs no integration, unless it is ``wanted``.
    """
    blanks = {node: blank for node, column in values.items() if (blank := is_blank(column)).any()}
    if not blanks and len(values) == len(kernels):
        return
    pattern, examples = joint_codes([(blank, 2) for blank in blanks.values()], rows)
    order = np.argsort(pattern, kind="stable")
    for example, members in zip(examples, np.split(order, np.bincount(pattern).cumsum()[:-1]), strict=True):
        known = {node for node in values if node not in blanks or not blanks[node][example]}
        relevant, ties = with_ancestors(kernels, [*known, *wanted]), nx.Graph()  # type: Kernels, nx.Graph[str]
        for node, kernel in reversed(list(relevant.items())):
            if tied := [name for name in (node, *kernel.parents) if name not in known]:
                nx.add_path(ties, tied)
        for component in nx.connected_components(ties):
            unknown = [node for node in relevant if node in component]
            size = max(_CELLS_IN_A_PART // point_count(kernels, unknown, 11), 1)
            for start in range(0, len(members), size):
                part = members[start : start + size]
                yield part, Grid(relevant, {node: values[node][part] for node in known}, unknown, len(part))


class Grids:
    """``grids`` for many passes. They are kept if they are small, and otherwise made again for each."""

    def __init__(self, kernels: Kernels, values: Values, rows: int) -> None:
        self._arguments = kernels, values, rows
        self._kept: list[tuple[Codes, Grid]] | None = None

    def __iter__(self) -> Iterator[tuple[Codes, Grid]]:
        if self._kept is not None:
            yield from self._kept
            return
        kept, cells = [], 0
        for part, grid in grids(*self._arguments):
            if (cells := cells + grid.size * grid.rows) <= _MOST_KEPT_CELLS:
                kept.append((part, grid))
            yield part, grid
        self._kept = kept if cells <= _MOST_KEPT_CELLS else None


def log_likelihood(kernels: Kernels, values: Values, rows: int, parts: Grids) -> Floats:
    """The log density of what each row shows. ``parts`` are its grids, under these kernels or near ones."""
    total = np.zeros(rows)
    for part, grid in parts:
        total[part] += normalised(grid.log_joint(kernels))[0]
    for node, column in values.items():
        if all(parent in values for parent in kernels[node].parents):
            inputs = kernels[node].inputs(values)
            whole = ~np.any([is_blank(one) for one in (column, *inputs)], axis=0)
            known = slice(None) if whole.all() else whole
            total[known] += kernels[node].log_density([one[known] for one in inputs], column[known])
    return total
