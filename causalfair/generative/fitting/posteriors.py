"""A fitted node: the form of its mechanism, and the posterior of its parameters."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import softmax

from causalfair.data.columns import Floats
from causalfair.data.table import tally
from causalfair.generative.fitting.functions import Function
from causalfair.generative.fitting.likelihood import RegressionFactor
from causalfair.generative.fitting.regression import Labelled, Regression, Training
from causalfair.generative.fitting.sampling import Sampled
from causalfair.generative.fitting.selection import least_squares
from causalfair.generative.kernels import Kernel, Kernels, Levels, TableKernel
from causalfair.generative.network import Values
from causalfair.stats.arrays import Array

_FILLED_ROW = 5  # People in a row of a table, for the data to outweigh the prior there.
WELL_FILLED = 0.95


@dataclass(frozen=True, eq=False)
class Dirichlet:
    """A table with a Dirichlet prior on each row. ``domains`` are the parents' levels, then the node's."""

    node: str
    parents: tuple[str, ...]
    domains: tuple[Levels, ...]
    concentration: Floats
    family: str = "categorical"
    name = "table"

    @property
    def levels(self) -> Levels:
        return self.domains[-1]

    def kernel(self, table: Floats) -> Kernel:
        return TableKernel(self.parents, self.levels, table)

    def prior(self, draws: int, rng: np.random.Generator) -> Floats:
        concentration = np.broadcast_to(self.concentration, tuple(map(len, self.domains)))
        return next(_dirichlet(concentration, draws, draws, rng))

    def labelled(self, draws: Floats) -> Labelled:
        named = zip((*self.parents, self.node), self.domains, strict=True)
        return {self.node: (draws, {f"{name} level": [*map(str, levels)] for name, levels in named})}


def _dirichlet(concentration: Floats, draws: int, size: int, rng: np.random.Generator) -> Iterator[Floats]:
    gammas, exponentials = rng.spawn(2)
    for start in range(0, draws, size):
        shape = (min(size, draws - start), *concentration.shape)
        # Gamma(a) is Gamma(a + 1) U^(1/a). In logarithms, it does not underflow when a is tiny.
        logs = np.log(gammas.standard_gamma(concentration + 1, shape))
        yield softmax(logs - exponentials.standard_exponential(shape) / concentration, axis=-1)


@dataclass(frozen=True, eq=False)
class Posterior:
    """Of one node in ``rows`` people. ``unidentified`` marks the parameters that the data leave open.

    A table's draws are large, so they are made from ``seed`` when they are asked for.
    """

    form: Regression | Function | Dirichlet
    sampled: Sampled
    rows: int
    seed: tuple[int, ...] = ()
    unidentified: Array = field(default_factory=lambda: np.zeros((), bool))

    @classmethod
    def of_table(cls, rows: Training, family: str, filled: bool, seed: tuple[int, ...]) -> Self:
        counts = table_of(rows)
        overall = counts.reshape(-1, counts.shape[-1]).sum(axis=0) + 1 / counts.shape[-1]
        cells = counts[..., 0].size
        # A person's worth of prior in each row, while all of them move no margin by half its standard error.
        # That would still swamp the rows of a sparse table, so there they share one person.
        strength = min(math.sqrt(counts.sum()) / (2 * cells), 1)
        prior = np.full(len(overall), strength / len(overall)) if filled else overall / overall.sum() / cells
        domains = tuple(rows.levels[name] for name in (*rows.parents, rows.node))
        form = Dirichlet(rows.node, rows.parents, domains, prior, family)
        return cls(form, Sampled(counts + prior, np.empty(0), "conjugacy"), rows.people, seed)

    @classmethod
    def of_line(cls, form: Regression, rows: Training, draws: int, rng: np.random.Generator) -> Self:
        """Normal-inverse-gamma."""
        weights, root, squares = least_squares(form, rows)
        freedom, squares = max(rows.people - len(weights), 1), squares or 1e-320
        sd = np.sqrt(squares) / np.sqrt(rng.chisquare(freedom, (draws, 1)))
        found = np.hstack([weights + sd * rng.standard_normal((draws, len(weights))) @ root.T, np.log(sd)])
        point = np.append(weights, (math.log(squares) - math.log(freedom)) / 2)
        return cls(form, Sampled(point, found, "conjugacy"), rows.people)

    @property
    def point(self) -> Floats:
        point = self.sampled.point
        return point / point.sum(axis=-1, keepdims=True) if isinstance(self.form, Dirichlet) else point

    @cached_property
    def mean(self) -> Kernel:
        return self.form.kernel(self.point)

    def batches(self, draws: int, size: int) -> Iterator[Floats]:
        """The first ``draws`` draws of the parameters, ``size`` at a time."""
        if isinstance(self.form, Dirichlet):
            return _dirichlet(self.sampled.point, draws, size, np.random.default_rng(self.seed))
        return (self.sampled.draws[start : min(start + size, draws)] for start in range(0, draws, size))

    def log_densities(self, batch: Floats, values: Values) -> Floats:
        """``(draw, row)`` for a batch of parameters. The node's values and its parents' have one axis."""
        form, own = self.form, values[self.form.node]
        if isinstance(form, Regression):
            factor = RegressionFactor(form, values | {form.node: form.law.nearest(own)}, len(own))
            return np.asarray(factor.evaluate(batch)[0][:, 0])
        return np.array([one.log_density(one.inputs(values), own) for one in map(form.kernel, batch)])


def kernel_draws(posteriors: Mapping[str, Posterior], draws: int) -> Iterator[Kernels]:
    for drawn in zip(*(posterior.batches(draws, 1) for posterior in posteriors.values()), strict=True):
        yield {
            node: posteriors[node].form.kernel(one[0]) for node, one in zip(posteriors, drawn, strict=True)
        }


def table_of(rows: Training) -> Floats:
    nodes = (*rows.parents, rows.node)
    shape = tuple(len(rows.levels[node]) for node in nodes)
    return tally([rows.values[node] for node in nodes], shape, rows.mass)


def filled_share(rows: Training, sensitive: str) -> float:
    """The share of people who are in a row of the table with enough others, and would be in most groups."""
    people = table_of(rows).sum(axis=-1)
    filled = (people >= _FILLED_ROW).astype(float)
    if sensitive in rows.parents:
        axis = rows.parents.index(sensitive)
        groups = people.sum(axis=tuple(np.delete(np.arange(people.ndim), axis)), keepdims=True)
        # The two largest groups are the least that a comparison needs; smaller ones count by their size.
        compared = np.minimum(groups, np.sort(groups.ravel())[-2:][0])
        filled = np.minimum(filled, (filled * compared).sum(axis=axis, keepdims=True) / compared.sum())
    return float((people * filled).sum() / people.sum())
