"""Noticing that thresholds are fair only for the rows that the model learnt from.

A model with many parameters learns a little of each person, and thresholds set on those scores can leave a
gap among new people. Scores worked out as if each person had been left out show whether they do.
"""

from dataclasses import replace

import numpy as np

from causalfair.data.columns import Codes, Floats
from causalfair.models.fair.people import People, decision_table
from causalfair.models.fair.thresholds import Goal, Rule, Scored
from causalfair.prejudice.exact.gap_errors import mantel_haenszel_error
from causalfair.stats.gaps import mantel_haenszel_gap

MEMORISED = (
    "The model partly memorises its rows, so the thresholds and these figures come from scores that leave "
    "each person out. They suit new people; decisions for the training rows themselves may show a gap."
)
_CROWD, _CROWD_PULL = 5, 0.02


def honest_scores(
    rule: Rule, own: Scored, left_out: Scored, people: People, stratum: Codes, levers: Floats, goal: Goal
) -> Scored | None:
    """The left-out scores, if by them the rule misses the goal by more than a standard error."""

    def misses(scored: Scored) -> bool:
        table = decision_table(stratum, people, rule.chance(scored))
        limit = goal.allowed + goal.tolerance + mantel_haenszel_error(table)
        return bool(abs(mantel_haenszel_gap(table)) > limit)

    if left_out is own or not misses(left_out):
        return None
    # Leaving one out parts a crowd with one score by their own labels, which no real rule could do.
    tie = np.unique(own.margin, return_inverse=True)[1]
    size, pull = (np.bincount(tie, people.weights * part)[tie] for part in (1, np.abs(levers)))
    crowded = (size >= _CROWD) & (pull > _CROWD_PULL)
    honest = replace(
        own,
        margin=np.where(crowded, own.margin, left_out.margin),
        tilt=np.where(crowded, own.tilt, left_out.tilt),
    )
    return honest if misses(honest) else None
