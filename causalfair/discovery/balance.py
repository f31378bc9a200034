"""Whether a person's two neighbourhoods are alike, feature by feature."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Codes, Floats
from causalfair.discovery.distance import Axis
from causalfair.discovery.neighbours import Pairs
from causalfair.stats.arrays import divide

_MOST_IMBALANCE_Z = 3.0
# Shares of a trait's variance between the groups: always allowed, and never allowed.
_SLIGHT, _GROSS = 0.2, 0.7


def traits(axes: Sequence[Axis], queries: Codes, pairs: Pairs) -> Floats:
    """The sums and sums of squares ``(query, 2, trait)`` of how the neighbours differ from each query."""
    origin = queries[pairs.owner]
    sums = []
    for axis in axes:
        offset = axis.values[pairs.points] - axis.values[origin]
        column = offset != 0 if axis.nominal else offset
        weighted = pairs.people * column
        sums.append([pairs.total(weighted), pairs.total(weighted * column)])
    return np.transpose(sums)


def alike(sums: Floats, sizes: Floats) -> NDArray[np.bool_]:
    """Whether no trait tells the neighbourhoods apart. ``sums`` is ``(query, group, 2, trait)``."""
    people = sizes.sum(axis=1, keepdims=True)
    means = divide(sums[:, :, 0], sizes[..., None])
    mean, mean_square = np.moveaxis(divide(sums.sum(axis=1), people[..., None]), 1, 0)
    variance = (mean_square - mean**2) * divide(people, sizes.prod(axis=1, keepdims=True))
    # The squared z is that share times the people: few would pass any imbalance, and many would pass none.
    limit = np.clip(_MOST_IMBALANCE_Z**2, _SLIGHT * people, _GROSS * people)
    balanced = (means[:, 0] - means[:, 1]) ** 2 <= limit * variance + 1e-12
    return np.asarray(balanced.all(axis=1) & (sizes > 0).all(axis=1))
