"""The posterior of one node's mechanism: conjugate for a table or a linear node, else by NUTS."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
from scipy.special import softmax

from causalfair.data.columns import (
    Categorical,
    Column,
    Continuous,
    Floats,
    distinct_codes,
    joint_codes,
)
from causalfair.data.dataset import Dataset
from causalfair.data.labels import label
from causalfair.data.table import tally
from causalfair.generative.kernels import (
    GaussianKernel,
    Kernel,
    Levels,
    LogisticKernel,
    TableKernel,
    Term,
    with_baseline,
)
from causalfair.learners.design import Formula
from causalfair.learners.glm import linear_mode, logistic_mode
from causalfair.limits import refuse_past
from causalfair.stats.nuts import Diagnostics, run_nuts

MAX_DESIGN_CELLS = 200_000_000
MAX_WEIGHTS = 3_000
_MOST_FITTED_CELLS = 1_000_000
_FILLED_ROW = 5  # People in a row of a table, for the data to outweigh the prior there.
_FILLED_SHARE = 0.95
_INTERCEPT_SD, _WEIGHT_SD = 5.0, 2.5  # Of log-odds, for a level or a standard deviation of a parent.
_LINEAR_PRECISION = 1e-3  # The prior on a linear weight counts as this share of one person.
_MOST_WORK_FOR_NUTS = 100_000  # Rows times weights. With more data the normal approximation is close.


def posterior_of(
    data: Dataset, node: str, parents: tuple[str, ...], draws: int, seed: Sequence[int]
) -> "Posterior":
    """Choose the node's family from its column and its parents', and fit it."""
    shape = tuple(len(levels_of(column)) for column in data.select([*parents, node]))
    if not shape[-1]:
        return LinearPosterior(data, node, parents, draws, seed)
    if 0 < math.prod(shape) <= _MOST_FITTED_CELLS:
        counts = tally([column.codes for column in data.categorical([*parents, node])], shape, data.mass)
        sensitive = data.graph.sensitive
        filled = _is_well_filled(
            counts.sum(axis=-1), parents.index(sensitive) if sensitive in parents else None
        )
        # In a sparse outcome table, comparisons within strata would rest on the prior of its empty rows.
        if filled or node != data.graph.outcome or len(parents) <= 1 or shape[-1] == 1:
            return TablePosterior(data, node, parents, counts, filled, seed)
    return LogisticPosterior(data, node, parents, draws, seed)


def _is_well_filled(people: Floats, axis: int | None) -> bool:
    """Whether nearly everyone is in a row with enough people, and would be in most other groups too."""
    filled = (people >= _FILLED_ROW).astype(float)
    if axis is not None:  # That of S.
        groups = people.sum(axis=tuple(np.delete(np.arange(people.ndim), axis)), keepdims=True)
        # The two largest groups are the least that a comparison needs; smaller ones count by their size.
        compared = np.minimum(groups, np.sort(groups.ravel())[-2:][0])
        filled = np.minimum(filled, (filled * compared).sum(axis=axis, keepdims=True) / compared.sum())
    return bool((people * filled).sum() >= _FILLED_SHARE * people.sum())


def levels_of(column: Column) -> Levels:
    """The column's labels, as numbers or truth values if that is what all of them spell."""
    if not isinstance(column, Categorical):
        return ()
    for read in (int, float, {"True": True, "False": False}.__getitem__):
        with suppress(ValueError, KeyError):
            values = tuple(map(read, column.levels))
            if tuple(map(label, values)) == column.levels and np.isfinite(np.array(values, float)).all():
                return values
    return column.levels


class Regression:
    """A node's design matrix, and the kernel that coefficients on it stand for.

    Each block is one continuous parent, or some discrete parents crossed.
    """

    def __init__(
        self, node: str, levels: Levels, blocks: Sequence[Sequence[Column]], weights: Floats
    ) -> None:
        self.levels, self._blocks = levels, {", ".join(one.name for one in block): block for block in blocks}
        self._parents = tuple(dict.fromkeys(column.name for block in blocks for column in block))
        columns = {name: block[0] for name, block in self._blocks.items()}
        for name, block in self._blocks.items():
            if len(discrete := [column for column in block if isinstance(column, Categorical)]) > 1:
                labels = [column.levels for column in discrete]
                codes = np.ravel_multi_index([column.codes for column in discrete], tuple(map(len, labels)))
                columns[name] = Categorical(name, np.asarray(codes), tuple(map(", ".join, product(*labels))))
        self.formula = Formula.of(columns, weights, baseline=True)
        size, where = len(self.formula.names), f"in the regression of {node!r}"
        remedy = "Give it fewer parents, or pool levels."
        refuse_past(MAX_WEIGHTS, size * max(len(levels) - 1, 1), f"weights {where}", remedy)
        refuse_past(MAX_DESIGN_CELLS, size * len(weights), f"cells {where}", remedy)
        self.matrix: Floats = self.formula.matrix(columns, len(weights)).toarray()

    def kernel(self, coefficients: Floats, sd: float = 0.0) -> Kernel:
        """From coefficients ``(column, output)`` in the parents' own units."""
        terms = []
        for name, start in self.formula.starts.items():
            block = self._blocks[name]
            if shape := [len(column.levels) for column in block if isinstance(column, Categorical)]:
                places = self.formula.indicators[name].column.reshape(shape)
                weights = np.where(places[..., None] < 0, 0, coefficients[start + places])
            else:
                weights = coefficients[start]
            terms.append(Term(tuple(self._parents.index(column.name) for column in block), weights))
        if self.levels:
            return LogisticKernel(self._parents, self.levels, coefficients[0], tuple(terms))
        return GaussianKernel(self._parents, (), coefficients[0], tuple(terms), sd)


class Posterior(ABC):
    """A family of mechanisms, fitted to one node in ``rows`` people.

    ``mean`` is the kernel at the posterior mean. ``axes`` labels the axes of one draw of the parameters.
    """

    method: str
    rows: int
    mean: Kernel
    axes: dict[str, list[str]]
    diagnostics: Diagnostics | None = None
    _draws: Floats

    def batches(self, draws: int, size: int) -> Iterator[Floats]:
        """The first ``draws`` draws of the parameters, ``size`` at a time."""
        return (self._draws[start : min(start + size, draws)] for start in range(0, draws, size))

    @abstractmethod
    def kernel(self, parameters: Floats) -> Kernel: ...


class TablePosterior(Posterior):
    """A Dirichlet for each row of the table. Draws are made when asked for, since tables are large."""

    def __init__(
        self,
        data: Dataset,
        node: str,
        parents: tuple[str, ...],
        counts: Floats,
        well_filled: bool,
        seed: Sequence[int],
    ) -> None:
        overall = counts.reshape(-1, counts.shape[-1]).sum(axis=0) + 1 / counts.shape[-1]
        rows = counts[..., 0].size
        # A person's worth of prior in each row, while all of them move no margin by half its standard error.
        # That would still swamp the rows of a sparse table, so there they share one person.
        strength = min(math.sqrt(counts.sum()) / (2 * rows), 1)
        prior = strength / counts.shape[-1] if well_filled else overall / overall.sum() / rows
        self._seed, self._concentration = seed, counts + prior
        self._parents, self._levels = parents, levels_of(data.columns[node])
        self.method, self.rows = "Dirichlet table", data.rows_used
        self.mean = self.kernel(self._concentration / self._concentration.sum(axis=-1, keepdims=True))
        self.axes = {f"{one.name} level": [*one.levels] for one in data.categorical([*parents, node])}

    def batches(self, draws: int, size: int) -> Iterator[Floats]:
        gammas, exponentials = np.random.default_rng(self._seed).spawn(2)
        for start in range(0, draws, size):
            shape = (min(size, draws - start), *self._concentration.shape)
            # Gamma(a) is Gamma(a + 1) U^(1/a). In logarithms, it does not underflow when a is tiny.
            logs = np.log(gammas.standard_gamma(self._concentration + 1, shape))
            yield softmax(logs - exponentials.standard_exponential(shape) / self._concentration, axis=-1)

    def kernel(self, parameters: Floats) -> Kernel:
        return TableKernel(self._parents, self._levels, parameters)


def _main_effects(data: Dataset, node: str, parents: Sequence[str]) -> Regression:
    return Regression(node, levels_of(data.columns[node]), [[one] for one in data.select(parents)], data.mass)


class LinearPosterior(Posterior):
    """Normal-inverse-gamma. The parameters are the weights, then the standard deviation."""

    def __init__(
        self, data: Dataset, node: str, parents: Sequence[str], draws: int, seed: Sequence[int]
    ) -> None:
        self._regression = regression = _main_effects(data, node, parents)
        column, rng, size = data.columns[node], np.random.default_rng(seed), regression.matrix.shape[1]
        assert isinstance(column, Continuous)
        centre = np.average(column.values, weights=data.mass)
        target = (column.values - centre)[:, None]
        mode, root = linear_mode(regression.matrix, target, data.mass, np.full(size, _LINEAR_PRECISION))
        squares = (
            data.mass @ (target - regression.matrix @ mode) ** 2 + _LINEAR_PRECISION * mode.T @ mode
        ).item()
        freedom = max(data.rows_used - size, 1)
        sd = np.sqrt(squares / rng.chisquare(freedom, (draws, 1)))
        mode[0] += centre
        weights = mode + (sd * rng.standard_normal((draws, size)) @ root.T)[..., None]
        self._draws = np.hstack([regression.formula.unstandardised(weights)[..., 0], sd])
        self.method, self.rows = "normal-inverse-gamma regression", data.rows_used
        self.mean = regression.kernel(regression.formula.unstandardised(mode), math.sqrt(squares / freedom))
        self.axes = {f"{node} parameter": [*regression.formula.names, "sd"]}

    def kernel(self, parameters: Floats) -> Kernel:
        return self._regression.kernel(parameters[:-1, None], float(parameters[-1]))


class LogisticPosterior(Posterior):
    """The weights ``(column, level after the first)`` of a logistic regression on main effects."""

    def __init__(
        self, data: Dataset, node: str, parents: Sequence[str], draws: int, seed: Sequence[int]
    ) -> None:
        self._regression = regression = _main_effects(data, node, parents)
        (column,), formula = data.categorical([node]), regression.formula
        row, example = joint_codes([distinct_codes(one) for one in data.select(parents)], len(data.weights))
        counts = tally([row, column.codes], (len(example), len(column.levels)), data.mass)
        prior_sd = np.array([_INTERCEPT_SD, *[_WEIGHT_SD] * (len(formula.names) - 1)])
        weights, mean, self.diagnostics = logistic_draws(
            regression.matrix[example], counts, prior_sd, draws, seed
        )
        self.method = "logistic regression by " + ("NUTS" if self.diagnostics else "Laplace's approximation")
        self._draws, self.mean = formula.unstandardised(weights), self.kernel(formula.unstandardised(mean))
        self.rows, (first, *others) = data.rows_used, column.levels
        self.axes = {f"{node} weight": [*formula.names], f"{node} against {first}": others}

    def kernel(self, parameters: Floats) -> Kernel:
        return self._regression.kernel(parameters)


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


def _logistic_model(matrix: Any, counts: Any, mode: Any, spread: Any, prior_sd: Any) -> None:
    """Sampled in coordinates where the posterior is nearly standard normal, so NUTS takes few steps."""
    import jax
    import numpyro
    from numpyro import distributions as dist

    whitened = numpyro.sample("whitened", dist.ImproperUniform(dist.constraints.real, (), (mode.size,)))
    weights = mode + (spread @ whitened).reshape(mode.shape)
    numpyro.factor("prior", dist.Normal(0, prior_sd[:, None]).log_prob(weights).sum())
    numpyro.factor("data", (counts * jax.nn.log_softmax(with_baseline(matrix @ weights))).sum())
