"""Biased matrix factorisation by variational alternating least squares.

A user or an item is a vector: its bias, then its factors. Each has a normal prior centred on its viewpoint's
mean vector. The priors and the noise are estimated along the way, so no regularisation needs tuning.
"""

from typing import NamedTuple

import numpy as np

from causalfair.data.columns import Codes, Floats
from causalfair.display.progress import progress
from causalfair.stats.arrays import Array, divide
from causalfair.threads import in_parallel, one_thread

_CELLS_AT_ONCE = 1 << 19
_RATINGS_PER_THREAD = 1 << 16
_MOST_PADDING = 1.25
_FIRST_PRIOR = 0.3
_FIRST_NOISE = 0.2
_LEAST_VARIANCE = 1e-4
_NEGLIGIBLE = 1e-12  # Unused factors would shrink to subnormal numbers, which are slow.
_WARM_UP_SWEEPS = 3
_SOLVER_STEPS = 3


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


class _Batch(NamedTuple):
    """All the ratings ``(member, slot)`` of some members. An empty slot's partner is past the last."""

    members: Codes
    partners: Codes
    ratings: Array
    weights: Array
    weighted: bool


@one_thread()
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
    user_batches = _batches(users, items, ratings, weights, n_factors + 2)
    item_batches = _batches(items, users, ratings, weights, n_factors + 2)
    of_users, of_items = _first_posterior(users, n_factors), _first_posterior(items, n_factors)
    start = rng.normal(0, _FIRST_PRIOR, (len(items.viewpoints), n_factors))
    of_items.means[_order_by_ratings(items, users, ratings), 1:] = start
    noise = _FIRST_NOISE
    for sweep in progress(range(sweeps), "Factorising"):
        of_users, _ = _update(of_users, of_items, user_batches, users.viewpoints, noise)
        of_items, squared_error = _update(of_items, of_users, item_batches, items.viewpoints, noise)
        # Factors that are still random explain nothing, and the true noise would switch them off for good.
        if sweep >= _WARM_UP_SWEEPS:
            noise = max(squared_error / len(ratings), _LEAST_VARIANCE)
    return of_users, of_items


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


def _batches(side: Side, other: Side, ratings: Floats, weights: Floats, size: int) -> list[_Batch]:
    """Members with about as many ratings go together, so that their sums are one batched product."""
    counts, weighted = np.bincount(side.members), bool((weights != 1).any())
    order = np.argsort(side.members.astype(np.min_scalar_type(len(counts))), kind="stable")
    starts, ranked = np.cumsum(counts) - counts, np.argsort(counts, kind="stable")
    partners = np.append(other.members[order], len(other.viewpoints)).astype(np.int32)
    values = [np.append(part[order], 0).astype(np.float32) for part in (ratings, weights)]
    batches, first, rising = [], 0, counts[ranked]
    while first < len(ranked):
        widest = max(int(rising[first] * _MOST_PADDING), size // 2)
        most = max(_CELLS_AT_ONCE // (size * (widest + size)), 1)
        members = ranked[first : min(first + most, np.searchsorted(rising, widest, "right"))]
        slots = np.arange(counts[members[-1]])
        places = np.where(slots < counts[members, None], starts[members, None] + slots, len(order))
        batches.append(_Batch(members, partners[places], values[0][places], values[1][places], weighted))
        first += len(members)
    return batches


def _descend(gram: Array, target: Array, diagonal: Array, means: Array) -> tuple[Array, Array]:
    """A few steps of conjugate gradients from each member's last solution; and the residuals that remain."""
    residual = target - (gram @ means[..., None])[..., 0]
    direction, last_size = np.zeros_like(means), np.zeros_like(means[:, :1])
    for _ in range(_SOLVER_STEPS):
        scaled = residual / diagonal
        size = np.vecdot(residual, scaled)[:, None]
        direction = scaled + divide(size, last_size) * direction
        image = (gram @ direction[..., None])[..., 0]
        length = divide(size, np.vecdot(direction, image)[:, None])
        means, residual, last_size = means + length * direction, residual - length * image, size
    return means, residual


def _update(
    own: Posterior, other: Posterior, batches: list[_Batch], viewpoints: Codes, noise: float
) -> tuple[Posterior, float]:
    """One side's best posterior given the other's, and the expected sum of squared errors under both."""
    # A partner is (bias, 1, factors), and a last one of zeros fills the empty slots.
    partners = np.zeros((2, len(other.means) + 1, other.means.shape[1] + 1), np.float32)
    partners[0, :-1], partners[1, :-1] = np.insert(other.means, 1, 1, 1), np.insert(other.variances, 1, 0, 1)
    ridge = noise / own.prior_variances
    means, variances = np.empty_like(own.means), np.empty_like(own.means)

    def solve(batch: _Batch) -> float:
        uncertainty = (batch.weights[:, None] @ partners[1].take(batch.partners, axis=0))[:, 0]
        rows = partners[0].take(batch.partners, axis=0)
        rows[..., 0] = errors = batch.ratings - rows[..., 0]
        products = (rows * batch.weights[..., None] if batch.weighted else rows)[..., 1:].mT @ rows
        target, gram = products[..., 0], products[..., 1:]
        diagonal = np.einsum("mii->mi", gram)  # A view.
        diagonal += uncertainty[:, 1:] + ridge
        pull = ridge * own.centres[viewpoints[batch.members]]
        found, residual = _descend(gram, target + pull, diagonal.copy(), own.means[batch.members])
        means[batch.members], variances[batch.members] = found, noise / diagonal
        explained = found * (target - pull + residual + ridge * found) - noise * (1 - ridge / diagonal)
        return float(np.vdot(batch.weights * errors, errors) + uncertainty[:, 0].sum() - explained.sum())

    threads = sum(batch.ratings.size for batch in batches) // _RATINGS_PER_THREAD
    squared_error = sum(in_parallel(solve, batches, most=threads))
    means[np.abs(means) < _NEGLIGIBLE] = 0
    # One average member in every viewpoint gives a rare or absent one a sensible centre.
    totals = np.transpose([np.bincount(viewpoints, column, len(own.centres)) for column in means.T])
    sizes = np.bincount(viewpoints, minlength=len(own.centres))[:, None]
    centres = ((totals + totals.sum(axis=0) / len(means)) / (sizes + 1)).astype(np.float32)
    prior_variances = ((means - centres.take(viewpoints, axis=0)) ** 2 + variances).mean(axis=0, dtype=float)
    prior_variances = np.maximum(prior_variances, _LEAST_VARIANCE).astype(np.float32)
    return Posterior(means, variances, centres, prior_variances), squared_error
