"""The outcome table nearest in KL divergence that gives the groups the same rates inside each stratum.

The problem is convex with linear constraints. Newton's method solves it along a path of ever smaller
pseudo-counts, which act as a barrier: the answer may need outcomes that the original never gives.
"""

import numpy as np

from causalfair.data.columns import Floats
from causalfair.generative.exact import conditional_table
from causalfair.stats.arrays import divide

_BARRIERS = 10.0 ** -np.arange(1, 12, 2)
_MOST_STEPS = 100
_SETTLED = 1e-9


def equalised(joint: Floats) -> Floats:
    """P(outcome | stratum, group, proxy), from the joint probabilities with these four axes."""
    mass = joint.sum(axis=-1)
    groups = divide(mass.sum(axis=-1), mass.sum(axis=(-2, -1))[:, None], 1 / mass.shape[1])
    proxies = divide(mass, mass.sum(axis=-1, keepdims=True), 1 / mass.shape[-1])
    original = conditional_table(joint)
    table = np.full(joint.shape, 1 / joint.shape[-1])  # Fair from the start, and every step keeps it so.
    for barrier in _BARRIERS:
        for _ in range(_MOST_STEPS):
            step = _newton_step(table, original + barrier, groups, proxies)
            fall = (-step / table).max(axis=(1, 2, 3), keepdims=True)
            table = table + step * 0.9 / np.maximum(fall, 0.9)
            if abs(step).max() < max(barrier, _SETTLED):
                break
    return _polished(table, groups, proxies)


def _newton_step(table: Floats, wanted: Floats, groups: Floats, proxies: Floats) -> Floats:
    """The step for the sum of ``-wanted * log(table)``, with one multiplier for each group and outcome."""
    give = table**2 / wanted
    # How freely chance moves between two outcomes of a row. Written by pairs, it suffers no cancellation.
    pairs = give[..., :, None] * give[..., None, :] / give.sum(axis=-1)[..., None, None]
    identity = np.eye(table.shape[-1])
    pairs *= 1 - identity

    def response(pull: Floats) -> Floats:
        return np.asarray((pairs * (pull[..., :, None] - pull[..., None, :])).sum(axis=-1))

    pull = wanted / table
    pooled = np.einsum("egp,egpij->egij", proxies, pairs)
    stiffness = np.linalg.pinv((identity * pooled.sum(axis=-1, keepdims=True) - pooled)[..., 1:, 1:], 1e-30)
    reached = np.einsum("egp,egpi->egi", proxies, table + response(pull))[..., 1:]
    common = np.linalg.solve(
        np.einsum("eg,egij->eij", groups, stiffness),
        np.einsum("eg,egij,egj->ei", groups, stiffness, reached)[..., None],
    )
    multipliers = (stiffness @ (reached[..., None] - common[:, None]))[..., 0]
    return response(pull - np.pad(multipliers, [(0, 0), (0, 0), (1, 0)])[:, :, None])


def _polished(table: Floats, groups: Floats, proxies: Floats) -> Floats:
    """Remove what rounding left of the gaps, by moving each group's surplus outcomes to those it lacks."""
    table = table / table.sum(axis=-1, keepdims=True)
    rates = np.einsum("egp,egpi->egi", proxies, table)[:, :, None]
    common = (groups[..., None, None] * rates).sum(axis=1, keepdims=True)
    kept = table * np.minimum(common / rates, 1)
    lack = np.maximum(common - rates, 0)
    shared = (table - kept).sum(axis=-1, keepdims=True) * divide(lack, lack.sum(axis=-1, keepdims=True))
    return np.asarray(kept + shared)
