"""Each user's best items, with the viewpoints in proportion.

Equal means over rated pairs do not balance a list, which holds the extremes among unrated ones.
"""

import numpy as np

from causalfair.data.columns import Codes, Floats
from causalfair.stats.arrays import divide

_GOLDEN = (5**0.5 - 1) / 2


def best(scores: Floats, n: int) -> tuple[Codes, Floats]:
    """The columns of each row's highest scores, and those scores, in falling order."""
    places = np.argpartition(scores, -min(n, scores.shape[1]))[:, -n:]
    scores = np.take_along_axis(scores, places, axis=1)
    order = np.lexsort((places, -scores))
    return np.take_along_axis(places, order, axis=1), np.take_along_axis(scores, order, axis=1)


def balanced_best(
    scores: Floats, n: int, viewpoints: Codes, unknown: int, eta: float, users: Codes
) -> tuple[Codes, Floats]:
    """``best`` within a quota for each viewpoint. A score of minus infinity cannot be listed.

    Items of the ``unknown`` viewpoint keep the places that their scores earn.
    """
    present = np.unique(viewpoints)
    shortlists, available = [], np.empty((len(scores), len(present)))
    for place, viewpoint in enumerate(present):
        own = np.flatnonzero(viewpoints == viewpoint)
        own_scores = scores.take(own, axis=1)
        available[:, place] = np.count_nonzero(own_scores > -np.inf, axis=1) * (viewpoint != unknown)
        shortlists.append(own[best(own_scores, n)[0]])
    lengths = np.array([each.shape[1] for each in shortlists])
    items, starts = np.hstack(shortlists), np.cumsum(lengths) - lengths
    scores = np.take_along_axis(scores, items, axis=1)

    places, highest = best(scores, n)
    unbalanced = np.zeros(scores.shape)
    np.put_along_axis(unbalanced, places, highest > -np.inf, axis=1)
    earned = np.add.reduceat(unbalanced, starts, axis=1)
    shared = (earned * (present != unknown)).sum(axis=1, keepdims=True)
    due = np.where(
        present == unknown, earned, shared * divide(available, available.sum(axis=1, keepdims=True))
    )
    # Systematic rounding: a quota of 6.6 is 7 for six users in ten, and 6 for the others.
    ends = np.cumsum(due + (earned - due) / (1 + eta), axis=1).round(9) + ((users[:, None] + 1) * _GOLDEN) % 1
    quotas = np.diff(np.floor(ends), axis=1, prepend=0)
    ranks = np.arange(lengths.sum()) - np.repeat(starts, lengths)
    places, scores = best(np.where(ranks < np.repeat(quotas, lengths, axis=1), scores, -np.inf), n)
    return np.take_along_axis(items, places, axis=1), scores
