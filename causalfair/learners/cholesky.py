"""A Cholesky factor that can grow, and whose leading block is diagonal."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from causalfair.data.columns import Floats

DAMPING = 3e-6  # Covers single precision's rounding. It slows a Newton step without moving the optimum.


@dataclass(frozen=True)
class Root:
    """The factor [[diag(diagonal), 0], [across, lower]].

    The levels of one column share no row, so thousands of them add only to the diagonal block.
    """

    diagonal: Floats
    across: Floats
    lower: Floats
    damping: float = DAMPING

    @classmethod
    def of(cls, diagonal: Floats, rest: Floats, damping: float = DAMPING) -> "Root":
        """From the matrix's diagonal block, and its rows below that block."""
        empty = cls(np.sqrt(diagonal), np.zeros((0, len(diagonal))), np.zeros((0, 0)), damping)
        return empty.extended(rest)

    def __len__(self) -> int:
        return len(self.diagonal) + len(self.lower)

    def extended(self, rows: Floats) -> "Root":
        """The factor of the matrix with these rows added below, and their mirror image beside."""
        border, corner = np.split(rows, [len(self)], axis=1)
        shared = self.forward(border.T).T
        across, beside = np.split(shared, [len(self.diagonal)], axis=1)
        own = _damped_cholesky(corner - shared @ shared.T, self.damping * np.diag(corner))
        lower = np.block([[self.lower, np.zeros(beside.T.shape)], [beside, own]])
        return Root(self.diagonal, np.vstack([self.across, across]), lower, self.damping)

    def forward(self, columns: Floats) -> Floats:
        """The factor's inverse times these columns."""
        top = columns[: len(self.diagonal)] / self.diagonal[:, None]
        rest = columns[len(self.diagonal) :] - self.across @ top
        return np.vstack([top, linalg.solve_triangular(self.lower, rest, lower=True, check_finite=False)])

    def solve(self, columns: Floats) -> Floats:
        """The matrix's inverse times these columns."""
        top, rest = np.split(self.forward(columns), [len(self.diagonal)])
        rest = linalg.solve_triangular(self.lower, rest, lower=True, trans="T", check_finite=False)
        return np.vstack([(top - self.across.T @ rest) / self.diagonal[:, None], rest])


def _damped_cholesky(matrix: Floats, damping: Floats) -> Floats:
    """Rounding can make the matrix of nearly equal terms indefinite, so damping rises until it is not.

    A pivot below its own damping is rounding too, and would make Newton's steps diverge.
    """
    for factor in 10.0 ** np.arange(12):
        lower, failed = linalg.lapack.dpotrf(matrix + np.diag(factor * damping), lower=True, clean=True)
        if not failed and np.all(np.diag(lower) ** 2 >= 0.75 * factor * damping):
            return np.asarray(lower)
    raise FloatingPointError("The regression's curvature is not finite.")
