"""The posterior of one node's mechanism: conjugate for a table or a linear node, else by NUTS."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from causalfair.data.columns import Floats, joint_codes
from causalfair.data.labels import label
from causalfair.generative.design import Design, logistic_mode
from causalfair.generative.kernels import Kernel, Levels, TableKernel, with_baseline
from causalfair.stats.arrays import Array
from causalfair.stats.nuts import Diagnostics, run_nuts

_INTERCEPT_SD, _WEIGHT_SD = 5.0, 2.5  # Of log-odds, for a level or a standard deviation of a parent.
_LINEAR_PRECISION = 1e-3  # The prior on a linear weight counts as this share of one person.
_MOST_WORK_FOR_NUTS = 100_000  # Rows times weights. With more data the normal approximation is close.


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows of one node and its parents; row ``i`` stands for ``counts[i]`` people."""

    node: str
    parents: tuple[str, ...]
    levels: Mapping[str, Levels]
    values: Mapping[str, Array]
    counts: Floats

    def shape(self, nodes: Sequence[str]) -> tuple[int, ...]:
        return tuple(len(self.levels[node]) for node in nodes)

    def table(self) -> Floats:
        family = (*self.parents, self.node)
        cell = np.ravel_multi_index([self.values[node] for node in family], self.shape(family))
        shape = self.shape(family)
        return np.bincount(cell, self.counts, math.prod(shape)).reshape(shape).astype(float)

    def design(self) -> Design:
        return Design(
            self.node, [(parent,) for parent in self.parents], self.levels, self.values, self.counts
        )


class Posterior(ABC):
    """``mean`` is the kernel at the posterior mean. ``axes`` labels the axes of one draw."""

    method: str
    mean: Kernel
    axes: dict[str, list[str]]
    diagnostics: Diagnostics | None = None

    @abstractmethod
    def batches(self, draws: int, size: int) -> Iterator[Floats]:
        """The first ``draws`` draws of the parameters, ``size`` at a time."""

    @abstractmethod
    def kernel(self, parameters: Floats) -> Kernel: ...


class TablePosterior(Posterior):
    """A Dirichlet distribution for each row of the table."""

    def __init__(self, seen: Observations, well_filled: bool, seed: Sequence[int]) -> None:
        counts = seen.table()
        overall = counts.reshape(-1, counts.shape[-1]).sum(axis=0) + 1 / counts.shape[-1]
        rows = counts[..., 0].size
        # A person's worth of prior in each row, while all of them move no margin by half its standard error.
        # That would still swamp the rows of a sparse table, so there they share one person.
        strength = min(math.sqrt(counts.sum()) / (2 * rows), 1)
        prior = strength / counts.shape[-1] if well_filled else overall / overall.sum() / rows
        self._seen, self._seed, self._concentration = seen, seed, counts + prior
        self.method = "Dirichlet table"
        self.mean = self.kernel(self._concentration / self._concentration.sum(axis=-1, keepdims=True))
        self.axes = {
            f"{node} level": list(map(label, seen.levels[node])) for node in (*seen.parents, seen.node)
        }

    def batches(self, draws: int, size: int) -> Iterator[Floats]:
        gammas, exponentials = np.random.default_rng(self._seed).spawn(2)
        for start in range(0, draws, size):
            shape = (min(size, draws - start), *self._concentration.shape)
            # Gamma(a) is Gamma(a + 1) U^(1/a). In logarithms, it does not underflow when a is tiny.
            logs = np.log(gammas.standard_gamma(self._concentration + 1, shape))
            yield softmax(logs - exponentials.standard_exponential(shape) / self._concentration, axis=-1)

    def kernel(self, parameters: Floats) -> Kernel:
        return TableKernel(self._seen.parents, self._seen.levels[self._seen.node], parameters)


class _StoredPosterior(Posterior):
    _draws: Floats

    def batches(self, draws: int, size: int) -> Iterator[Floats]:
        return (self._draws[start : min(start + size, draws)] for start in range(0, draws, size))


class LinearPosterior(_StoredPosterior):
    """Normal-inverse-gamma. The parameters are the weights, then the standard deviation."""

    def __init__(self, seen: Observations, draws: int, seed: Sequence[int]) -> None:
        self._design = design = seen.design()
        rng, people = np.random.default_rng(seed), seen.counts.sum()
        centre = np.average(seen.values[seen.node], weights=seen.counts)
        target, columns = seen.values[seen.node] - centre, len(design.names)
        weighted = design.matrix.T * seen.counts
        covariance = np.linalg.inv(weighted @ design.matrix + _LINEAR_PRECISION * np.eye(columns))
        mode = covariance @ weighted @ target
        squares = seen.counts @ (target - design.matrix @ mode) ** 2 + _LINEAR_PRECISION * mode @ mode
        freedom = max(people - columns, 1)
        sd = np.sqrt(squares / rng.chisquare(freedom, (draws, 1)))
        mode[0] += centre
        weights = mode + sd * rng.multivariate_normal(np.zeros(columns), covariance, draws, method="cholesky")
        self._draws = np.hstack([design.natural(weights[..., None])[..., 0], sd])
        self.method = "normal-inverse-gamma regression"
        self.mean = design.kernel(design.natural(mode[:, None]), math.sqrt(squares / freedom))
        self.axes = {f"{seen.node} parameter": [*design.names, "sd"]}

    def kernel(self, parameters: Floats) -> Kernel:
        return self._design.kernel(parameters[:-1, None], float(parameters[-1]))


class LogisticPosterior(_StoredPosterior):
    """The weights ``(column, level after the first)`` of a logistic regression on main effects."""

    def __init__(self, seen: Observations, draws: int, seed: Sequence[int]) -> None:
        self._design = design = seen.design()
        matrix, counts = _by_distinct_parents(seen, design.matrix)
        prior_sd = np.array([_INTERCEPT_SD, *[_WEIGHT_SD] * (len(design.names) - 1)])
        weights, mean, self.diagnostics = logistic_draws(matrix, counts, prior_sd, draws, seed)
        self.method = "logistic regression by " + ("NUTS" if self.diagnostics else "Laplace's approximation")
        self._draws, self.mean = design.natural(weights), self.kernel(design.natural(mean))
        levels = list(map(label, design.levels))
        self.axes = {f"{seen.node} weight": design.names, f"{seen.node} against {levels[0]}": levels[1:]}

    def kernel(self, parameters: Floats) -> Kernel:
        return self._design.kernel(parameters)


def logistic_draws(
    matrix: Floats, counts: Floats, prior_sd: Floats, draws: int, seed: Sequence[int]
) -> tuple[Floats, Floats, Diagnostics | None]:
    """Weights ``(draw, column, output)``, their posterior mean, and how NUTS did if it was run."""
    mode, spread = logistic_mode(matrix, counts, prior_sd**-2)
    rng = np.random.default_rng(seed)

    def unwhitened(whitened: Floats) -> Floats:
        return np.asarray(mode + (whitened @ spread.T).reshape(-1, *mode.shape))

    if len(matrix) * mode.size > _MOST_WORK_FOR_NUTS:
        return unwhitened(rng.standard_normal((draws, mode.size))), mode, None
    arguments = matrix, counts, mode, spread, prior_sd
    chains = run_nuts(
        _logistic_model, *arguments, seed=int(rng.integers(2**31)), draws=draws, warmup=200, target_accept=0.8
    )
    weights = unwhitened(chains.flat("whitened")[:draws])
    return weights, weights.mean(axis=0), chains.diagnostics


def _by_distinct_parents(seen: Observations, matrix: Floats) -> tuple[Floats, Floats]:
    """One row of the design for each combination of parents, with its counts of the node's levels."""
    codes = [np.unique(seen.values[parent], return_inverse=True) for parent in seen.parents]
    row, example = joint_codes([(inverse, len(distinct)) for distinct, inverse in codes], len(matrix))
    counts = np.zeros((len(example), len(seen.levels[seen.node])))
    np.add.at(counts, (row, seen.values[seen.node]), seen.counts)
    return matrix[example], counts


def _logistic_model(matrix: Any, counts: Any, mode: Any, spread: Any, prior_sd: Any) -> None:
    """Sampled in coordinates where the posterior is nearly standard normal, so NUTS takes few steps."""
    import jax
    import numpyro
    from numpyro import distributions as dist

    whitened = numpyro.sample("whitened", dist.ImproperUniform(dist.constraints.real, (), (mode.size,)))
    weights = mode + (spread @ whitened).reshape(mode.shape)
    numpyro.factor("prior", dist.Normal(0, prior_sd[:, None]).log_prob(weights).sum())
    numpyro.factor("data", (counts * jax.nn.log_softmax(with_baseline(matrix @ weights))).sum())
