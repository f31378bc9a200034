"""The evidence against an independence, which must hold up against what the data leave unknown."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalfair.data.bins import bin_codes
from causalfair.data.columns import MANY_ROWS, Floats, any_unknown, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.graph.kinds import Independence
from causalfair.learners.regression import conditional_mean
from causalfair.prejudice.dispatch import weigh_complete
from causalfair.prejudice.evidence import LEAST_OVERLAP, Evidence, Options, doubt, inside
from causalfair.prejudice.incomplete import (
    complete_cases,
    excess_recorded,
    outcome_values,
    reweighting,
    with_people,
)
from causalfair.stats.arrays import divide
from causalfair.stats.chunks import spread
from causalfair.stats.estimate import Z_95
from causalfair.stats.tails import two_sided
from causalfair.stats.variance import Sampling
from causalfair.threads import in_parallel

_LOCAL_SCORE = 3.5  # What a gap at one level must keep of its z under the worst case.
_BINS_OF_S = 10
_LEAST_UNSEEN = 5  # Fewer rows of a group that has no outcome at all are more likely notes than people.
_OWN_GAP_SCORE = 2.5


def weigh(dataset: Dataset, claim: Independence, options: Options) -> Evidence:
    """The evidence against an independence among the dataset's columns."""
    graph = dataset.graph
    if {claim.first, *claim.others} != {graph.sensitive, graph.outcome}:
        return _despite_blanks(dataset, claim, options)
    claim = Independence(graph.sensitive, (graph.outcome,), claim.given)
    evidence = _despite_missing_outcomes(dataset, claim, _despite_blanks(dataset, claim, options), options)
    return replace(evidence, driven_by=_drivers(dataset, claim, evidence, options))


def weigh_each(dataset: Dataset, claims: Sequence[Independence], options: Options) -> list[Evidence]:
    return list(in_parallel(lambda claim: weigh(dataset, claim, options), claims, side_by_side(dataset)))


def side_by_side(dataset: Dataset) -> int | None:
    """The most tests to run at once. Tables need no threads, and very many rows use them within a test."""
    return 1 if dataset.is_discrete(dataset.columns) or len(dataset.weights) > MANY_ROWS else None


def _rejects(evidence: Evidence, options: Options) -> bool:
    return evidence.p_value is not None and evidence.p_value <= options.significance


def _despite_blanks(dataset: Dataset, claim: Independence, options: Options) -> Evidence:
    """A verdict must hold in the complete rows, and again when they are weighted to stand for all."""
    complete, blank = complete_cases(dataset, claim.given)
    if blank is None:
        return replace(weigh_complete(dataset, claim, options), reweighted=None)
    unknown: dict[str, Any] = {"rows": blank.rows, "columns": blank.columns}
    if not complete.rows_used:
        return Evidence(None, None, "gap", 0.0, doubt("blank", **unknown), "none", not_compared=blank)
    known = ~any_unknown(dataset.select(claim.given), len(dataset.weights))
    evidence, share = weigh_complete(complete, claim, options), complete.mass.sum() / dataset.mass.sum()
    again, evidence = evidence.reweighted, replace(evidence, reweighted=None)  # It holds the whole fit.
    if (influence := evidence.influence) is not None:
        evidence = replace(
            evidence,
            influence=lambda: spread(influence(), known),
        )
    evidence = replace(evidence, overlap=float(evidence.overlap * share), not_compared=blank)
    if evidence.p_value is None:
        return replace(evidence, doubt=evidence.doubt + doubt("blank", **unknown))
    group = bin_codes(dataset.sensitive, dataset.mass, _BINS_OF_S)
    share = np.min(divide(np.bincount(group, dataset.mass * known), np.bincount(group, dataset.mass), 1.0))
    if (least := evidence.least_overlap * share) < LEAST_OVERLAP <= evidence.least_overlap:
        evidence = replace(evidence, doubt=doubt("mostly blank", share=least, **unknown))
    if len(claim.others) > 1 or (evidence.doubt and not _rejects(evidence, options)):
        return evidence

    people = reweighting(dataset, claim.given, [claim.first, *claim.others])
    weighted = (again and again(people[known])) or weigh_complete(
        with_people(dataset, people), claim, options
    )
    differs = doubt("reweighting", **unknown)
    why = differs * bool(weighted.doubt or _rejects(weighted, options) != _rejects(evidence, options))
    why = why or doubt("blanks differ", **unknown) * _blank_rows_differ(dataset, known, evidence.margin)
    if not _rejects(evidence, options):
        return replace(evidence, doubt=why)
    agrees = weighted.p_value is not None and evidence.sign * weighted.sign >= 0
    p_value = max(evidence.p_value or 0, weighted.p_value or 0) if agrees else 1.0
    return replace(
        evidence, p_value=p_value, doubt=differs if p_value > options.significance else evidence.doubt or why
    )


def _blank_rows_differ(dataset: Dataset, known: np.ndarray, margin: float) -> bool:
    """Whether the rows that were not compared have a sizeable gap, and plainly not that of the others."""
    if dataset.groups is None or (values := outcome_values(dataset)) is None:
        return False
    sampling, group = Sampling.of(dataset), distinct_codes(dataset.sensitive)[0]
    own, rest = (
        sampling.mean(values, group * rows) - sampling.mean(values, (1 - group) * rows)
        for rows in (~known, known)
    )
    # A few rows can show no spread of their own.
    people = np.maximum(np.bincount(group, dataset.weights * ~known, 2), 1)
    least = np.sqrt(np.cov(values, aweights=dataset.mass, ddof=0) * np.sum(1 / people))
    error = max(sampling.error(own - rest), float(least))
    return bool(abs(own.value) > margin and abs(own.value - rest.value) > _OWN_GAP_SCORE * error)


def _despite_missing_outcomes(
    dataset: Dataset, claim: Independence, evidence: Evidence, options: Options
) -> Evidence:
    """The verdict must survive the worst case for one group's excess of recorded outcomes (Lee, 2009)."""
    if max(dataset.unseen_groups.values(), default=0) >= _LEAST_UNSEEN and not evidence.doubt:
        evidence = replace(evidence, doubt=doubt("missing outcomes"))
    if not dataset.unrecorded or evidence.p_value is None or not (shares := excess_recorded(dataset)).any():
        return evidence
    if evidence.effect is None or np.isnan(evidence.effect.value):
        return replace(evidence, p_value=1.0, doubt=doubt("missing outcomes"))
    if evidence.scale == "gap":
        down, up = _trimming_bounds(complete_cases(dataset, claim.given)[0], claim, shares)
    else:
        # Dropping a share t of a group moves its mean by at most √(t / (1 - t)) standard deviations.
        up = float(np.sqrt(shares.max() / (1 - shares.max())) / 2)
        down = -up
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


def _drivers(
    dataset: Dataset, claim: Independence, evidence: Evidence, options: Options
) -> tuple[tuple[str, str], ...]:
    """For each pooled column, the rarest value without which the gap halves and is no longer significant."""
    values = outcome_values(dataset) if dataset.pooled else None
    if (
        values is None
        or evidence.scale != "gap"
        or evidence.effect is None
        or not _rejects(evidence, options)
    ):
        return ()
    group, effect, found = distinct_codes(dataset.sensitive)[0], evidence.effect.value, []
    for name, column in dataset.pooled.items():
        side, count = distinct_codes(dataset.columns[name])[0], len(column.levels)
        people, totals, by_side = (
            np.bincount(2 * column.codes + part, dataset.mass * amount, 2 * count).reshape(count, 2)
            for part, amount in ((group, 1), (group, values), (side, 1))
        )
        rest = people.sum(axis=0) - people
        removable = (rest > 0).all(axis=1) & (by_side < by_side.sum(axis=0)).all(axis=1) & people.any(axis=1)
        change = (
            (totals.sum(axis=0) - totals) / np.maximum(rest, 1) - totals.sum(axis=0) / people.sum(axis=0)
        ) @ [-1, 1]
        suspects = np.flatnonzero(removable & (change * effect < -(effect**2) / 2))
        for level in suspects[np.argsort(people[suspects].sum(axis=1))][:2]:
            without = _despite_blanks(dataset.take(column.codes != level), claim, options)
            if (
                without.effect is not None
                and not _rejects(without, options)
                and without.effect.value / effect < 0.5
            ):
                found.append((name, column.levels[level]))
                break
    return tuple(found)
