"""The rows on which a large regression screens its terms."""

from dataclasses import dataclass

import numpy as np

from causalfair.data.columns import Codes, Floats
from causalfair.learners.basis import Basis
from causalfair.learners.canonical import uniform_hash, values_of
from causalfair.learners.newton import Targets
from causalfair.stats.chunks import gathered, is_large

# A pattern that m of n people just fail to show moves a test's z in proportion to √n / m. So m = 100 √n
# leaves as little bias, in standard errors, as a search of all rows does among 10,000.
PEOPLE_PER_ROOT = 100
MOST_PEOPLE = 150_000


@dataclass(frozen=True, eq=False)
class Subsample:
    """``weights`` sum to the effective size of the ``rows``, and all rows have ``thinning`` times as much."""

    rows: Codes
    weights: Floats
    thinning: float

    @staticmethod
    def pays(weights: Floats) -> bool:
        return is_large(len(weights)) and len(weights) > 2 * _sizes(weights)[2]

    @classmethod
    def of(cls, basis: Basis, targets: Targets, weights: Floats, number: int) -> "Subsample":
        """The ``number``-th, drawn by what the rows hold and not by their order."""
        effective, people, wanted = _sizes(weights)

        def drawn(rows: slice) -> np.ndarray:
            keys = [values_of(column)[rows] for column in basis.columns]
            return uniform_hash([*targets.keys(rows), *keys], number) < weights[rows] * (wanted / effective)

        rows = np.flatnonzero(gathered(drawn, len(weights), dtype=bool))
        own = np.maximum(weights[rows] * (wanted / effective), 1)
        # Of clustered people, a subsample holds fewer from each cluster, and so wastes less.
        own /= 1 + wanted * (1 / effective - 1 / people)
        return cls(rows, own, effective / float(own.sum()))


def _sizes(weights: Floats) -> tuple[float, float, float]:
    """The effective number of people, their real number, and how many a subsample holds."""
    effective = float(weights.sum())
    people = max(effective, float(np.count_nonzero(weights)))
    return effective, people, min(PEOPLE_PER_ROOT * np.sqrt(people), MOST_PEOPLE, people)
