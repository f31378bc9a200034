"""Whether two neighbourhoods are alike, and how much of their difference their features predict.

Nearest is not the same as near. Where the groups' features differ, a person's unprotected neighbours lean
towards their own group's, and a fair decision would then look like discrimination.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from causalfair.arithmetic.arrays import divide
from causalfair.data.columns import Codes, Floats
from causalfair.inference.discovery.distance import Axis
from causalfair.inference.discovery.neighbours import Pairs

_MOST_IMBALANCE_Z = 3.0
_SCORE_RANGES = 24
_SCORE_SWEEPS = 8


def trait_count(axes: Sequence[Axis]) -> int:
    """One trait for each axis, and one more for being missing on an ordered axis."""
    return len(axes) + sum(axis.has_missing and not axis.nominal for axis in axes)


def traits(axes: Sequence[Axis], queries: Codes, pairs: Pairs) -> Floats:
    """The sums and sums of squares ``(query, 2, trait)`` of how the neighbours differ from each query."""
    origin = queries[pairs.owner]
    sums = []
    for axis in axes:
        offset = axis.values[pairs.points] - axis.values[origin]
        columns = [offset != 0] if axis.nominal else [offset]
        if axis.has_missing and not axis.nominal:
            columns = [offset * ~axis.missing[pairs.points], axis.missing[pairs.points]]
        for column in columns:
            weighted = pairs.people * column
            sums.append([pairs.total(weighted), pairs.total(weighted * column)])
    return np.transpose(sums)


def alike(sums: Floats, sizes: Floats) -> NDArray[np.bool_]:
    """Whether no trait tells the neighbourhoods apart. ``sums`` is ``(query, group, 2, trait)``."""
    people = sizes.sum(axis=1, keepdims=True)
    means = divide(sums[:, :, 0], sizes[..., None])
    mean, mean_square = np.moveaxis(divide(sums.sum(axis=1), people[..., None]), 1, 0)
    variance = (mean_square - mean**2) * divide(people, sizes.prod(axis=1, keepdims=True))
    balanced = (means[:, 0] - means[:, 1]) ** 2 <= _MOST_IMBALANCE_Z**2 * variance + 1e-12
    both_groups: NDArray[np.bool_] = (sizes > 0).all(axis=1)
    return balanced.all(axis=1) & both_groups


def expected_denial(axes: Sequence[Axis], counts: Floats) -> Floats:
    """Each point's chance of denial, averaged over the groups, by an additive logistic model.

    The model has a term for the group, so that discrimination is not credited to the features that go with it.
    """
    point, group = np.nonzero(counts.sum(axis=2))
    denied, people = counts[point, group, 0], counts[point, group].sum(axis=1)
    levels = [_levels(axis) for axis in axes]
    terms = [*(codes[point] for codes in levels), group]
    effects = [np.zeros(codes.max() + 1) for codes in (*levels, group)]
    intercept = logit((denied.sum() + 0.5) / (people.sum() + 1))
    score = np.full(len(point), intercept)
    for _ in range(_SCORE_SWEEPS):
        for codes, effect in zip(terms, effects, strict=True):
            chance = expit(score)
            expected = people * chance
            # One Newton step, under a standard normal prior on each effect.
            slope = np.bincount(codes, denied - expected) - effect
            step = np.clip(slope / (np.bincount(codes, expected * (1 - chance)) + 1), -2, 2)
            effect += step
            score += step[codes]
    features = sum(effect[codes] for effect, codes in zip(effects, levels, strict=False))
    average: Floats = expit(intercept + np.add.outer(features, effects[-1])).mean(axis=1)
    return average


def _levels(axis: Axis) -> Codes:
    if axis.nominal:
        return axis.values
    cuts = np.unique(axis.values)
    if len(cuts) > _SCORE_RANGES:
        cuts = np.unique(np.quantile(axis.values, np.linspace(0, 1, _SCORE_RANGES + 1)[1:]))
    return np.where(axis.missing, len(cuts), np.searchsorted(cuts, axis.values))
