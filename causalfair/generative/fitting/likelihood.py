"""The log posterior of a node, or of the nodes that share latent variables, with its derivatives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from causalfair.data.columns import Floats
from causalfair.generative.fitting.regression import Regression, dense, spans_of
from causalfair.generative.integration import Grid, is_blank, normalised
from causalfair.generative.network import Values
from causalfair.stats.arrays import Array
from causalfair.threads import in_parallel

_STEP = 1e-6  # Of a numerical derivative, in units of the prior's spread.
# A batch of parameters fits in the cache or, where the rows are many, shares each pass over the design.
_CELLS_IN_A_BATCH, _LEAST_BATCH, _MOST_CELLS_IN_A_BATCH = 1 << 15, 8, 1 << 22


class Factor(ABC):
    """One node's part. Densities have axes ``(point, row)``, with one point unless there are latents."""

    form: Any
    scale: Floats

    @abstractmethod
    def place(self, points: Values) -> None:
        """Take these values of the latent nodes."""

    @abstractmethod
    def evaluate(self, theta: Array, xp: Any = np) -> tuple[Array, Array]:
        """The log densities and the log prior."""

    @abstractmethod
    def gradient(self, theta: Floats, weights: Floats) -> Floats:
        """Of the log prior plus the weighted sum of the log densities."""


def without_blanks(y: Array) -> tuple[Array, Array]:
    """The values with another's in place of each blank, and which are their own: None if all are."""
    blank = is_blank(y)
    return (np.where(blank, y[blank.argmin()], y), ~blank) if blank.any() else (y, None)


class RegressionFactor(Factor):
    """``evaluate`` also takes a batch of parameters."""

    def __init__(self, form: Regression, values: Values, rows: int) -> None:
        self.form: Regression = form
        self.scale = form.prior_sd
        self._y: Array
        self._known: Array
        self._y, self._known = without_blanks(values[form.node]) if form.node in values else (None, None)
        self._latent = [
            (block.term, span)
            for block, span in zip(form.blocks, form.spans, strict=True)
            if form.parents[block.term.places[0]] not in values
        ]
        matrix, patterns = form.matrix(values, rows).T, np.unique(form.free, axis=0)
        shared = {free.tobytes(): matrix if free.all() else matrix[np.flatnonzero(free)] for free in patterns}
        self.matrices = [shared[free.tobytes()] for free in form.free]
        self.spans = spans_of(form.free.sum(axis=1))
        self._varies = form.free[:, 1:].any(axis=1)
        self._features: list[list[tuple[int, Array]]] = [[] for _ in self.spans]

    def place(self, points: Values) -> None:
        form, places = self.form, self.form.free.cumsum().reshape(self.form.free.shape) - 1
        self._y, self._features = points.get(form.node, self._y), [[] for _ in self.spans]
        for term, span in self._latent:
            columns = term.value([points.get(parent) for parent in form.parents])
            for argument, column in np.argwhere(form.free[:, span]):
                self._features[argument].append((places[argument, span][column], columns[..., column]))

    def _arguments(self, theta: Array, xp: Any = np) -> list[Array]:
        found = []
        for span, matrix, varies, features in zip(
            self.spans, self.matrices, self._varies, self._features, strict=True
        ):
            own, matrix = theta[..., span], matrix if xp is np else dense(matrix)
            total = (own @ matrix if varies else own.sum(axis=-1, keepdims=True))[..., None, :]
            found.append(sum((theta[..., place, None, None] * column for place, column in features), total))
        return found

    def evaluate(self, theta: Array, xp: Any = np) -> tuple[Array, Array]:
        logs = self.form.law.log_density(self._arguments(theta, xp), self._y, xp)
        prior = -0.5 * (((theta - self.form.prior_mean) / self.scale) ** 2).sum(axis=-1)
        return (logs if self._known is None else logs * self._known), prior

    def scores(self, theta: Floats) -> list[Array]:
        return self.form.law.score(self._arguments(theta), self._y)

    def gradient(self, theta: Floats, weights: Floats) -> Floats:
        found = (self.form.prior_mean - theta) / self.scale**2
        weights = weights if self._known is None else weights * self._known
        parts = zip(
            self.scores(theta) if found.size else (), self.spans, self.matrices, self._features, strict=False
        )
        for score, span, matrix, features in parts:
            found[span] += matrix @ (weighted := weights * score).sum(axis=0)
            for place, column in features:
                found[place] += (weighted * column).sum()
        return found

    def curvature(self, theta: Floats, mass: Floats) -> Floats:
        """Without latents. Only the law's arguments are differenced, so it costs a few scores."""
        law, args, steps = self.form.law, self._arguments(theta), _STEP * self.form.units
        scores, found = law.score(args, self._y), np.diag(self.scale**-2)
        for one, step in enumerate(steps):
            nudged = law.score([*args[:one], args[one] + step, *args[one + 1 :]], self._y)
            for other in range(one, len(args)):
                weighted = self.matrices[other] * (mass * (scores[other] - nudged[other]) / step)
                found[self.spans[one], self.spans[other]] += dense(self.matrices[one] @ weighted.T)
        return np.triu(found) + np.triu(found, 1).T


class Likelihood:
    """The product of some factors, with the latent nodes integrated out on a grid. It is a ``Target``."""

    def __init__(self, factors: Sequence[Factor], mass: Floats, grid: Grid | None = None) -> None:
        self.factors, self.mass, self.grid = factors, mass, grid
        self.scale = np.concatenate([factor.scale for factor in factors])
        self.spans = spans_of(len(factor.scale) for factor in factors)
        self.points = len(mass) * (grid.size if grid else 1)
        self.is_built_in = all(isinstance(factor, RegressionFactor) for factor in factors)
        self.steps = 3 if self.is_built_in and grid is None else 40

    @property
    def cells(self) -> int:
        """Roughly the work of one evaluation."""
        return self.points * (len(self.factors) + len(self.scale) // 40)

    def settle(self, theta: Floats) -> bool:
        if self.grid is None:
            return False
        parts = zip(self.factors, self.spans, strict=True)
        self.grid.adapt({factor.form.node: factor.form.kernel(theta[span]) for factor, span in parts})
        for factor in self.factors:
            factor.place(self.grid.points)
        return True

    def _joint(self, theta: Array, xp: Any = np) -> tuple[Array, Array]:
        parts = [
            one.evaluate(theta[..., span], xp) for one, span in zip(self.factors, self.spans, strict=True)
        ]
        logs, priors = zip(*parts, strict=True)
        return (logs[0] if self.grid is None else sum(logs, self.grid.log_weights)), sum(priors)

    def log_posterior(self, theta: Array, xp: Any = np) -> Array:
        logs, prior = self._joint(theta, xp)
        if self.grid is not None:
            top = logs.max(axis=-2, keepdims=True)
            logs = top + xp.log(xp.exp(logs - top).sum(axis=-2, keepdims=True))
        return logs[..., 0, :] @ self.mass + prior

    def log_posteriors(self, thetas: Floats) -> Floats:
        least = 1 if self.grid else min(_LEAST_BATCH, _MOST_CELLS_IN_A_BATCH // self.points)
        size = max(_CELLS_IN_A_BATCH // self.points, least, 1)

        def batch(start: int) -> Floats:
            with np.errstate(all="ignore"):  # A far draw may overflow, and then gets no weight.
                return np.asarray(self.log_posterior(thetas[start : start + size]))

        most = None if self.points <= _MOST_CELLS_IN_A_BATCH else 1
        return np.concatenate([*in_parallel(batch, range(0, len(thetas), size), most)])

    def by_row(self, theta: Floats) -> tuple[Floats, float, Floats]:
        """Each row's log likelihood, the log prior, and the gradient of the log posterior."""
        logs, prior = self._joint(theta)
        logs, shares = (logs[0], np.ones((1, 1))) if self.grid is None else normalised(logs)
        weights, parts = shares * self.mass, zip(self.factors, self.spans, strict=True)
        return logs, float(prior), np.concatenate([one.gradient(theta[span], weights) for one, span in parts])

    def value_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        logs, prior, gradient = self.by_row(theta)
        return float((logs * self.mass).sum() + prior), gradient

    def curvature(self, theta: Floats) -> Floats:
        """By differences of the gradient, which also leave each row's score in ``row_scores``."""
        if self.grid is None and isinstance(factor := self.factors[0], RegressionFactor):
            return factor.curvature(theta, self.mass)
        (logs, _, gradient), steps = self.by_row(theta), _STEP * self.scale
        nudged = [self.by_row(theta + step) for step in np.diag(steps)]
        self.row_scores = np.array([later - logs for later, _, _ in nudged]) / steps[:, None]
        return np.asarray(np.array([gradient - later for _, _, later in nudged]) / steps[:, None])
