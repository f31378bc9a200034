"""Evidence that holds against the outcomes that are not on record."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalfair.data.columns import Categorical, Floats, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.data.unrecorded import with_unrecorded
from causalfair.graph.kinds import Independence
from causalfair.learners.regression import conditional_mean
from causalfair.prejudice.blanks import despite_blanks, rejects
from causalfair.prejudice.evidence import LEAST_OVERLAP, Evidence, Options, doubt, inside
from causalfair.prejudice.incomplete import (
    complete_cases,
    excess_recorded,
    least_recorded,
    outcome_values,
)
from causalfair.stats.estimate import Z_95
from causalfair.stats.tails import two_sided

_LOCAL_SCORE = 3.5  # What a gap at one level must keep of its z under the worst case.
_LEAST_UNSEEN = 5  # Fewer rows of a group that has no outcome at all are more likely notes than people.
_LEAST_MISSING = 10  # Fewer missing outcomes show no pattern.
_LEAST_RECORDED = 0.05  # A floor on the fitted chance of having an outcome.
_UNEQUAL_RECORDING = 0.05  # The p-value at which alike people's outcomes are recorded unequally.
_RECORDED = "(recorded)"


def despite_missing_outcomes(
    dataset: Dataset, claim: Independence, evidence: Evidence, options: Options
) -> Evidence:
    """The verdict must survive the worst case for one group's excess of recorded outcomes (Lee, 2009)."""
    if max(dataset.unseen_groups.values(), default=0) >= _LEAST_UNSEEN and not evidence.doubt:
        evidence = replace(evidence, doubt=doubt("missing outcomes"))
    if not dataset.unrecorded or evidence.p_value is None:
        return evidence
    if not evidence.doubt and least_recorded(dataset) < LEAST_OVERLAP:
        # Even shares can hide refusals in one group and acceptances in the other.
        evidence = replace(evidence, doubt=doubt("few outcomes"))
    # With nothing found and nothing cleared, there is no verdict for the features to overturn.
    given = claim.given if rejects(evidence, options) or not evidence.doubt else ()
    on_gap = evidence.scale == "gap"
    shares = excess_among_alike(dataset, given, None, options) if on_gap else excess_recorded(dataset)
    uneven = None if on_gap else _unequal_recording(dataset, given, options)
    if not shares.any() and uneven is None:
        return evidence
    if evidence.effect is None or np.isnan(evidence.effect.value):
        return replace(evidence, p_value=1.0, doubt=doubt("missing outcomes"))
    if on_gap:
        down, up = _trimming_bounds(complete_cases(dataset, claim.given)[0], claim, shares)
    else:
        # Dropping a share t of a group moves its mean by at most √(t / (1 - t)) standard deviations.
        up = float(np.sqrt(shares.max() / (1 - shares.max())) / 2)
        # Among alike people, selection can lend S about as much association with Y as it has with S.
        up = max(up, uneven.effect.interval()[1]) if uneven and uneven.effect else up
        down = -up
    assert evidence.p_value is not None
    low, high = evidence.effect.interval()
    nearest = max(evidence.effect.value + down, -evidence.effect.value - up, 0)
    p_value = max(evidence.p_value, float(two_sided(nearest / max((high - low) / (2 * Z_95), 1e-12))))
    # All of the excess could lie at one level, and would move its gap by that much more.
    member = int(shares.argmax())
    people = dataset.weights[distinct_codes(dataset.sensitive)[0] == member].sum()
    surviving = tuple(
        local
        for local in evidence.local_gaps
        if (abs(local.gap) - (-down if local.gap > 0 else up) * people / max(local.sizes[member], 1))
        * abs(local.score)
        > _LOCAL_SCORE * abs(local.gap)
    )
    p_value = evidence.p_value if surviving else p_value
    overturned = evidence.p_value <= options.significance < p_value
    sizeable = not evidence.doubt and not inside((low + down, high + up), (-evidence.margin, evidence.margin))
    why = doubt("missing outcomes") if overturned or sizeable else evidence.doubt
    return replace(evidence, p_value=p_value, doubt=why, local_gaps=surviving)


def _trimming_bounds(dataset: Dataset, claim: Independence, shares: Floats) -> tuple[float, float]:
    """How far the gap falls and rises when the better-recorded group loses its extreme outcomes."""
    values = outcome_values(dataset)
    assert values is not None
    if claim.given and not dataset.is_binary:
        values = values - conditional_mean(values, dataset.select(claim.given), dataset.mass)
    member = int(shares.argmax())
    weights = dataset.mass * (distinct_codes(dataset.sensitive)[0] == member)
    order = np.argsort(values)
    values, weights, kept = values[order], weights[order], (1 - shares[member]) * weights.sum()
    lowest = np.diff(np.minimum(np.cumsum(weights), kept), prepend=0)
    highest = np.diff(np.minimum(np.cumsum(weights[::-1]), kept), prepend=0)[::-1]
    shifts = np.array([lowest, highest]) @ values / kept - np.average(values, weights=weights)
    down, up = np.sort(shifts * (2 * member - 1))
    return float(down), float(up)


def _unequal_recording(dataset: Dataset, names: Sequence[str], options: Options) -> Evidence | None:
    """The evidence that S bears on having an outcome among people alike in these columns, if it is plain."""
    rows = with_unrecorded(dataset) if names else dataset
    if rows.rows_used - dataset.rows_used < _LEAST_MISSING:
        return None
    state = Categorical(_RECORDED, 1 - rows.outcome.missing(), ("no", "yes"))
    tested = replace(rows, features={**rows.features, _RECORDED: state})
    found = despite_blanks(tested, Independence(rows.sensitive.name, (_RECORDED,), tuple(names)), options)
    return found if found.p_value is not None and found.p_value <= _UNEQUAL_RECORDING else None


def excess_among_alike(dataset: Dataset, names: Sequence[str], side: int | None, options: Options) -> Floats:
    """The share of each of two groups to trim, at the features of the group ``side`` or where both occur.

    Outcomes that are few in all can be most of those that the other group has at these features.
    """
    excess = excess_recorded(dataset)
    if _unequal_recording(dataset, names, options) is None:
        return excess
    rows = with_unrecorded(dataset)
    group, given = distinct_codes(rows.sensitive)[0], rows.select(names)
    weights = (group == np.arange(2)[:, None]) * rows.mass * (rows.rows_used / rows.mass.sum())
    fits = [conditional_mean(1 - rows.outcome.missing(), given, each) for each in weights]
    chances = np.maximum(fits, _LEAST_RECORDED)
    if side is None:
        population = rows.mass * np.abs(group - conditional_mean(group, given, weights.sum(axis=0)))
    else:
        population = weights[side]
    odds = np.average((chances / chances[::-1] - 1).clip(0), axis=1, weights=population + 1e-300)
    return np.asarray(np.maximum(excess, odds / (1 + odds)))
