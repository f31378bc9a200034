"""The tests' flexible regression, for other estimators that need a conditional mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Codes, Column, Continuous, Floats, all_alike, as_amount
from causalfair.data.sample import Design
from causalfair.learners.adjustment import adjust
from causalfair.learners.basis import Basis
from causalfair.learners.canonical import by_place, merged_rows, values_of
from causalfair.learners.cross_fitting import cross_fitter
from causalfair.learners.pretests import with_level_effects
from causalfair.stats.chunks import as_floats
from causalfair.stats.variance import Sampling
from causalfair.threads import one_thread


@one_thread()
def conditional_mean(
    target: NDArray[Any],
    features: Sequence[Column],
    weights: NDArray[Any],
    *,
    learner: Any = None,
    clusters: Codes | None = None,
    seed: int = 0,
) -> Floats:
    """The mean of ``target`` given the features, for every row. A target of 0 and 1 gives probabilities.

    Rows of weight zero are predicted but not learnt from, which serves a fit within one group or fold. A
    scikit-learn ``learner`` is cross-fitted instead, on folds that keep each of the ``clusters`` whole.
    """
    values = np.where(weights > 0, target, 0).astype(float)
    if learner is not None and features:
        people, ones = weights if not np.any(weights % 1) else weights > 0, np.ones(len(weights))
        design = Design(
            weights / np.maximum(people, 1) + (people == 0),
            ones,
            clusters,
            np.zeros(len(ones), np.intp),
            ones[:1],
        )
        numbers = [as_amount(column) or column for column in features]
        return cross_fitter(learner, numbers, Sampling.of_counts(people, design), seed)(values)
    seen = values[weights > 0]
    if (least := seen.min()) == (most := seen.max()):
        return np.full(len(values), least)
    centre, spread = (0.0, 1.0) if ((seen == 0) | (seen == 1)).all() else (least, (most - least) / 8)
    del seen
    (response, *features), place = merged_rows(
        [Continuous("", values, all_alike(0, len(values))), *features], weights
    )
    merged = as_floats(weights if place is None else np.bincount(place, weights))
    targets = ((values_of(response) - centre) / spread)[None]
    basis = Basis.of(with_level_effects(features, targets, merged), merged)
    fitted = (centre + spread * adjust(targets, basis, merged).means[0]).clip(least, most)
    return by_place(fitted, place)
