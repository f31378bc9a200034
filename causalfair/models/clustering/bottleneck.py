"""The coordinated conditional information bottleneck, by deterministic annealing.

With rows X, features Y, known groups Z and clusters C, it maximises

    I(C; Y | Z) + coordination * I_shared(C; Y | Z) - temperature * I(C; X)

Refitting the laws, reassigning the rows and cooling each raise this or leave it alone.
"""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import entr

from causalfair.data.columns import Codes
from causalfair.models.clustering.families import Family, LogRatio, Matrix
from causalfair.stats.arrays import Array, divide

COOLING = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 64, 1 / 4096)  # The last is as good as a hard assignment.


class Assignment(NamedTuple):
    """The logits of a row's memberships."""

    log_ratio: LogRatio
    log_shares: Array
    temperature: Array


class Step(NamedTuple):
    """How good the memberships were, and the rule that they give."""

    objective: Array
    information: Array
    rule: Assignment


class Run(NamedTuple):
    last: Step
    temperatures: list[float]
    objectives: list[float]


@jax.jit
def assign(rows: Matrix, rule: Assignment) -> Array:
    """Each row's memberships ``(row, cluster)``."""
    gains = rows.project(rule.log_ratio.slopes) + rule.log_ratio.intercepts[rows.groups]
    return jax.nn.softmax(rule.log_shares + gains / rule.temperature)


@jax.jit
def _step(
    rows: Matrix,
    family: Family,
    memberships: Array,
    shared_means: Array,
    temperature: float,
    coordination: float,
) -> tuple[Step, Array, Array]:
    masses = jax.ops.segment_sum(rows.weights[:, None] * memberships, rows.groups, len(shared_means))
    shares = masses.sum(axis=0)
    compression = entr(shares).sum() - rows.weights @ entr(memberships).sum(axis=1)
    sums, masses = family.smoothed(rows.total(memberships, shared_means.shape), masses[..., None])
    shared_means = family.improve_shared(shared_means, sums, masses)
    free, shared = family.log_ratio(divide(sums, masses)), family.log_ratio(shared_means)
    both = LogRatio(*(own + coordination * common for own, common in zip(free, shared, strict=True)))

    def expected(ratio: LogRatio) -> Array:
        return (sums * ratio.slopes).sum() + (masses[..., 0] * ratio.intercepts).sum()

    rule = Assignment(both, jnp.log(shares), temperature)
    return (
        Step(expected(both) - temperature * compression, expected(free), rule),
        assign(rows, rule),
        shared_means,
    )


def anneal(
    rows: Matrix,
    family: Family,
    start: Codes,
    n_clusters: int,
    temperatures: Iterable[float],
    coordination: float,
    max_iter: int,
    tol: float,
) -> Run:
    """From hard labels, iterate at each temperature until the objective gains less than ``tol`` of itself."""
    memberships = jax.device_put((start[:, None] == np.arange(n_clusters)).astype(float))
    shared_means = jax.device_put(np.repeat(np.asarray(family.null_law()[0])[:, None], n_clusters, axis=1))
    visited, objectives = [], []
    for temperature in temperatures:
        for iteration in range(max_iter):
            step, memberships, shared_means = _step(
                rows, family, memberships, shared_means, temperature, coordination
            )
            visited.append(temperature)
            objectives.append(float(step.objective))
            if iteration and objectives[-1] - objectives[-2] <= tol * abs(objectives[-1]):
                break
    return Run(jax.device_get(step), visited, objectives)
