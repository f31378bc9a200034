"""Biased matrix factorisation by variational alternating least squares.

A user or an item is a vector: its bias, then its factors. Each has a normal prior centred on its viewpoint's
mean vector. The priors and the noise are estimated along the way, so no regularisation needs tuning.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from causalfair.data.columns import Codes, Floats
from causalfair.display.progress import progress
from causalfair.models.padding import block_layout, padded, rounded_up
from causalfair.stats.arrays import Array, divide

_WIDEST_BLOCK = 64
_SIZES_PER_DOUBLING = 8
_RATINGS_AT_ONCE = 1 << 13  # Their vectors stay in the processor's cache.
_FIRST_PRIOR = 0.3
_FIRST_NOISE = 0.2
_LEAST_VARIANCE = 1e-4
_WARM_UP_SWEEPS = 3
_SOLVER_STEPS = 3

_einsum = partial(jnp.einsum, precision="highest")  # A GPU would otherwise round to ten bits.


class Side(NamedTuple):
    """The users or the items: who gave or got each rating, and each member's viewpoint."""

    members: Codes
    viewpoints: Codes
    n_viewpoints: int


class Posterior(NamedTuple):
    """The posterior ``(member, 1 + factor)`` of one side's vectors, and their prior."""

    means: Array
    variances: Array
    centres: Array
    prior_variances: Array


class _Blocks(NamedTuple):
    """One side's ratings ``(batch, block, slot)``. An empty slot's partner is past the last."""

    members: Array
    partners: Array
    ratings: Array
    weights: Array


def factorize(
    users: Side,
    items: Side,
    ratings: Floats,
    weights: Floats,
    n_factors: int,
    sweeps: int,
    rng: np.random.RandomState,
) -> tuple[Posterior, Posterior]:
    """Posteriors about the users and the items, from ratings of mean 0 and variance 1.

    The weights average 1.
    """
    n_users, n_items = len(users.viewpoints), len(items.viewpoints)
    users, items = _padded(users), _padded(items)
    user_blocks, item_blocks = (
        _blocks(users, items, ratings, weights),
        _blocks(items, users, ratings, weights),
    )
    of_users, of_items = _first_posterior(users, n_factors), _first_posterior(items, n_factors)
    start = rng.normal(0, _FIRST_PRIOR, (n_items, n_factors))
    of_items.means[_order_by_ratings(items, users, ratings), 1:] = start
    noise = np.float32(_FIRST_NOISE)
    for sweep in progress(range(sweeps), "Factorising"):
        of_users, _ = _update(of_users, of_items, user_blocks, users.viewpoints, noise)
        of_items, squared_error = _update(of_items, of_users, item_blocks, items.viewpoints, noise)
        # Factors that are still random explain nothing, and the true noise would switch them off for good.
        if sweep >= _WARM_UP_SWEEPS:
            noise = np.float32(max(float(squared_error) / len(ratings), _LEAST_VARIANCE))
    return _trimmed(of_users, n_users), _trimmed(of_items, n_items)


def _padded(side: Side) -> Side:
    """With spare members, who have no ratings and whose viewpoint is past the last."""
    return side._replace(viewpoints=padded(side.viewpoints, side.n_viewpoints, _SIZES_PER_DOUBLING))


def _trimmed(posterior: Posterior, n_members: int) -> Posterior:
    means, variances, centres, prior_variances = jax.device_get(posterior)
    return Posterior(means[:n_members], variances[:n_members], centres, prior_variances)


def _order_by_ratings(items: Side, users: Side, ratings: Floats) -> Codes:
    """The items in an order that their ratings decide, so that renaming them leaves the start alone."""
    activity = np.bincount(users.members)[users.members]
    return np.lexsort([np.bincount(items.members, key).round(6) for key in (ratings, activity)])


def _first_posterior(side: Side, n_factors: int) -> Posterior:
    shape = (len(side.viewpoints), 1 + n_factors)
    return Posterior(
        np.zeros(shape, np.float32),
        np.zeros(shape, np.float32),
        np.zeros((side.n_viewpoints, 1 + n_factors), np.float32),
        np.full(1 + n_factors, _FIRST_PRIOR, np.float32),
    )


def _blocks(side: Side, other: Side, ratings: Floats, weights: Floats) -> _Blocks:
    rows, members = block_layout(side.members, _WIDEST_BLOCK)
    batch = min(rounded_up(len(rows), _SIZES_PER_DOUBLING), _RATINGS_AT_ONCE // rows.shape[1])
    spare = -len(rows) % batch
    rows = np.pad(rows, [(0, spare), (0, 0)], constant_values=len(ratings)).reshape(-1, batch, rows.shape[1])
    return _Blocks(
        jax.device_put(np.pad(members, (0, spare)).reshape(-1, batch).astype(np.int32)),
        jax.device_put(np.append(other.members, len(other.viewpoints)).astype(np.int32)[rows]),
        *(jax.device_put(np.append(part, 0).astype(np.float32)[rows]) for part in (ratings, weights)),
    )


def _moments(other: Posterior, blocks: _Blocks, n_members: int) -> tuple[Array, Array]:
    """Each member's summed products and variances of (rating less partner's bias, 1, partner's factors)."""
    means, variances = (
        jnp.pad(
            jnp.hstack([part[:, :1], jnp.full((len(part), 1), fill, part.dtype), part[:, 1:]]),
            [(0, 1), (0, 0)],
        )
        for part, fill in ((other.means, 1), (other.variances, 0))
    )
    size = means.shape[1]

    def add(sums: tuple[Array, Array], batch: _Blocks) -> tuple[tuple[Array, Array], None]:
        rows = means[batch.partners]
        rows = jnp.where(jnp.arange(size) == 0, batch.ratings[..., None] - rows, rows)
        weights = batch.weights[..., None]
        products = sums[0].at[batch.members].add(_einsum("bsi,bsj->bij", weights * rows, rows))
        return (
            products,
            sums[1].at[batch.members].add((weights * variances[batch.partners]).sum(axis=1)),
        ), None

    empty = jnp.zeros((n_members, size, size), means.dtype), jnp.zeros((n_members, size), means.dtype)
    return jax.lax.scan(add, empty, blocks)[0]


def _descend(gram: Array, ridge: Array, target: Array, diagonal: Array, start: Array) -> Array:
    """A few steps of conjugate gradients on each member's normal equations, from its last solution."""

    def times(vectors: Array) -> Array:
        return _einsum("mij,mj->mi", gram, vectors) + ridge * vectors

    def step(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        means, residual, direction, last_size = state
        size = (residual**2 / diagonal).sum(axis=1, keepdims=True)
        direction = residual / diagonal + divide(size, last_size) * direction
        image = times(direction)
        length = divide(size, (direction * image).sum(axis=1, keepdims=True))
        return means + length * direction, residual - length * image, direction, size

    first = start, target - times(start), jnp.zeros_like(start), jnp.zeros_like(start[:, :1])
    return jax.lax.fori_loop(0, _SOLVER_STEPS, step, first)[0]


@jax.jit
def _update(
    own: Posterior, other: Posterior, blocks: _Blocks, viewpoints: Array, noise: Array
) -> tuple[Posterior, Array]:
    """One side's best posterior given the other's, and the expected sum of squared errors under both."""
    products, variances_sum = _moments(other, blocks, len(viewpoints))
    identity = jnp.eye(own.means.shape[1], dtype=products.dtype)
    gram, target = products[:, 1:, 1:] + variances_sum[:, 1:, None] * identity, products[:, 0, 1:]
    ridge, curvature = noise / own.prior_variances, (gram * identity).sum(axis=2)
    means = _descend(gram, ridge, target + ridge * own.centres[viewpoints], curvature + ridge, own.means)
    variances = noise / (curvature + ridge)

    explained = means * (2 * target - _einsum("mij,mj->mi", gram, means)) - variances * curvature
    squared_error = (products[:, 0, 0] + variances_sum[:, 0] - explained.sum(axis=1)).sum()

    real = (viewpoints < len(own.centres))[:, None]
    # One average member in every viewpoint gives a rare or absent one a sensible centre.
    totals = jax.ops.segment_sum(means, viewpoints, len(own.centres)) + means.mean(axis=0, where=real)
    centres = totals / (jnp.bincount(viewpoints, length=len(own.centres))[:, None] + 1)
    prior_variances = ((means - centres[viewpoints]) ** 2 + variances).mean(axis=0, where=real)
    return Posterior(means, variances, centres, jnp.maximum(prior_variances, _LEAST_VARIANCE)), squared_error
