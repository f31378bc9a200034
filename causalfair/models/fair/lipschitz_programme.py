"""Dwork's linear programme for two outcomes, on HiGHS.

Of the n² constraints ``p[i] - p[j] <= distance[i, j]``, few bind. The first round has those of near
neighbours, and each later one adds the most violated.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from causalfair.data.columns import Floats
from causalfair.models.fair.errors import FitError

_MOST_ROUNDS = 200
_NEIGHBOURS, _ADDED_FOR_EACH = 8, 4
_VIOLATION = 1e-7  # HiGHS's own tolerance.


def best_lottery(
    gains: Floats,
    distances: Floats,
    gaps: Any = None,
    allowed: "float | Floats" = 0.0,
    quota: tuple[Floats, float] | None = None,
) -> Floats:
    """The Lipschitz chances ``p`` with the greatest ``gains @ p``.

    Each entry of ``gaps @ p`` stays within ±``allowed``. A ``quota`` is the individuals' shares of the
    people, and the share to accept.
    """
    equality = {} if quota is None else {"A_eq": quota[0][None], "b_eq": [quota[1]]}
    size = len(gains)
    parity = sparse.csr_matrix((0, size)) if gaps is None else sparse.vstack([gaps, -gaps])
    identity = sparse.eye(size, format="csr")
    active = np.zeros((size, size), dtype=bool)
    scale = size / (np.abs(gains).sum() or 1)
    _activate(active, 1 - distances - np.eye(size), _NEIGHBOURS)
    for _ in range(_MOST_ROUNDS):
        higher, lower = np.nonzero(active)
        solution = linprog(
            -scale * gains,
            A_ub=sparse.vstack([identity[higher] - identity[lower], parity]),
            b_ub=np.append(distances[higher, lower], np.resize(allowed, parity.shape[0])),
            bounds=(0, 1),
            **equality,
        )
        if not solution.success:
            raise FitError(f"HiGHS did not solve the Lipschitz programme: {solution.message}")
        chances: Floats = solution.x.clip(0, 1)
        if not _activate(active, chances[:, None] - chances - distances, _ADDED_FOR_EACH):
            return chances
    raise FitError(f"The Lipschitz programme did not converge in {_MOST_ROUNDS} rounds. Raise lipschitz=.")


def _activate(active: Any, excess: Floats, most: int) -> bool:
    """Add each individual's worst violations, as the higher of a pair and as the lower."""
    excess[active] = 0
    violated = excess > _VIOLATION
    most = min(most, len(excess))
    for pairs, amounts, broken in ((active, excess, violated), (active.T, excess.T, violated.T)):
        rows = np.flatnonzero(broken.any(axis=1))
        worst = np.argpartition(amounts[rows], -most, axis=1)[:, -most:]
        pairs[rows[:, None], worst] |= broken[rows[:, None], worst]
    return bool(violated.any())


def extended(chances: Floats, distances: Floats) -> Floats:
    """For each new individual, the middle of the chances that the known ones allow (McShane and Whitney).

    Both ends are Lipschitz, so the condition also holds among the new individuals.
    """
    lowest = (chances - distances).max(axis=1).clip(0)
    highest = (chances + distances).min(axis=1).clip(None, 1)
    middle: Floats = (lowest + highest) / 2
    return middle
