"""Rows with unknown features, and groups whose outcomes are recorded unequally often."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalfair.data.bins import bin_codes
from causalfair.data.columns import (
    Categorical,
    Codes,
    Floats,
    any_unknown,
    as_amount,
    distinct_codes,
    joint_codes,
)
from causalfair.data.dataset import Dataset
from causalfair.data.table import tally
from causalfair.learners.canonical import canonical_rows
from causalfair.prejudice.evidence import NotCompared
from causalfair.prejudice.exact.latent import compare_features
from causalfair.stats.arrays import divide
from causalfair.stats.chunks import float_type

_UNEQUAL_RECORDING = 0.05  # The p-value at which the groups' shares of missing outcomes differ.
_MOST_BINS = 20
_PRIOR_ROWS = 1.0  # Keeps the chance of being complete above 0 in a cell of few people.


def complete_cases(dataset: Dataset, names: Iterable[str]) -> tuple[Dataset, NotCompared | None]:
    """The rows whose values of these columns are known, and a description of the others."""
    columns = dataset.select(names)
    unknown = any_unknown(columns, len(dataset.weights))
    if not unknown.any():
        return dataset, None
    rest = dataset.take(unknown)
    found = NotCompared(rest.rows_used, tuple(column.name for column in columns if column.unknown().any()))
    if dataset.groups is not None:
        group = distinct_codes(rest.sensitive)[0]
        sizes = np.bincount(group, rest.weights, 2)
        found = replace(found, sizes=(int(sizes[0]), int(sizes[1])))
        if (values := outcome_values(rest)) is not None and sizes.all():
            means = np.bincount(group, rest.mass * values) / np.bincount(group, rest.mass)
            found = replace(found, gap=float(means[1] - means[0]))
    return dataset.take(~unknown), found


def blank_at_random(dataset: Dataset, name: str) -> bool:
    """Whether nothing shows that this feature's blanks follow S or Y."""
    group, outcome = (
        bin_codes(column, dataset.weights, 4) for column in (dataset.sensitive, dataset.outcome)
    )
    cell, example = joint_codes([(group, group.max() + 1), (outcome, outcome.max() + 1)], len(group))
    counts = tally([cell, dataset.features[name].unknown().view(np.int8)], (len(example), 2), dataset.weights)
    cells = Categorical("S and Y", np.arange(len(example)), tuple(map(str, range(len(example)))))
    return bool(compare_features(counts, [cells]).p_value > _UNEQUAL_RECORDING)


def outcome_values(dataset: Dataset) -> Floats | None:
    """1 for a favourable outcome and 0 for another, or the amount. Unordered classes have no value."""
    if isinstance(dataset.outcome, Categorical) and dataset.outcome.sided:
        return dataset.outcome.codes.astype(float_type(len(dataset.weights)))
    amount = as_amount(dataset.outcome)
    return None if amount is None else amount.values


def reweighted_cases(
    dataset: Dataset, names: Iterable[str], pair: Sequence[str] = (), *, keep_rates: bool = False
) -> Dataset:
    """The complete rows, with the people that ``reweighting`` leaves them."""
    return with_people(dataset, reweighting(dataset, names, pair, keep_rates=keep_rates))


def with_people(dataset: Dataset, people: Codes) -> Dataset:
    return replace(dataset, weights=people).take(people > 0)


def reweighting(
    dataset: Dataset, names: Iterable[str], pair: Sequence[str] = (), *, keep_rates: bool = False
) -> Codes:
    """Each row's people, weighted by the inverse of their chance of being complete given S and Y.

    A factor that depends on S alone or on Y alone cannot make the two dependent, so such factors scale the
    weights to just under 1. Rounding to whole people then leaves a sample on which the exact tests hold.
    ``pair`` names two columns to take the place of S and Y. ``keep_rates`` scales by one factor alone, so
    that S and Y keep their joint law, as the size of an effect needs.
    """
    unknown = any_unknown(dataset.select(names), len(dataset.weights))
    if not unknown.any() or unknown.all():
        return np.asarray(dataset.weights * ~unknown)
    weights, blank = dataset.weights, int(dataset.weights[unknown].sum())
    bins = int(np.clip(np.sqrt(min(blank, dataset.rows_used - blank)) / 2, 2, _MOST_BINS))
    columns = dataset.select(pair) or [dataset.sensitive, dataset.outcome]
    first, second = (bin_codes(column, weights, bins) for column in columns)
    shape = first.max() + 1, second.max() + 1
    everyone, complete = (
        np.bincount(first * shape[1] + second, people, shape[0] * shape[1]).reshape(shape)
        for people in (dataset.mass, dataset.mass * ~unknown)
    )
    chance = (complete + _PRIOR_ROWS * complete.sum() / everyone.sum()) / (everyone + _PRIOR_ROWS)
    kept = (everyone > 0) / chance
    for axis in (None,) if keep_rates else (0, 1):
        kept = divide(kept, kept.max(axis=axis, keepdims=True))
    return _thinned(dataset, kept[first, second] * ~unknown)


def _thinned(dataset: Dataset, kept: Floats) -> Codes:
    """This share of each row's people, rounded systematically so that no random number is drawn."""
    *_, key = canonical_rows(list(dataset.columns.values()), dataset.weights)
    order = np.argsort(key, kind="stable")
    running = np.floor(np.cumsum((dataset.weights * kept)[order]) + 0.5)
    weights = np.empty(len(order), dtype=np.int64)
    weights[order] = np.diff(running, prepend=0)
    return weights


def _recording(dataset: Dataset, unrecorded: Mapping[Any, Any]) -> tuple[Codes, Floats]:
    """Each row's group, and each group's total of ``unrecorded``. A continuous S is split at its mean."""
    if isinstance(dataset.sensitive, Categorical):
        return dataset.sensitive.codes, dataset.by_group(unrecorded).astype(float)
    middle = np.average(dataset.sensitive.values, weights=dataset.weights)
    above = np.array(list(unrecorded), dtype=float) > middle
    missing = np.bincount(above, list(unrecorded.values()), 2).astype(float)
    return (dataset.sensitive.values > middle).astype(np.intp), missing


def least_recorded(dataset: Dataset) -> float:
    """The share of the outcomes that are on record, in the group that has least."""
    if isinstance(sensitive := dataset.sensitive, Categorical):
        missing = dataset.by_group(dataset.unrecorded_mass)
        recorded = np.bincount(sensitive.codes, dataset.mass, len(missing))
        return float(np.min(recorded / (recorded + missing)))
    return float(dataset.mass.sum() / (dataset.mass.sum() + sum(dataset.unrecorded_mass.values())))


def excess_recorded(dataset: Dataset) -> Floats:
    """The share of each group's recorded outcomes that the worst-recorded group would have lost (Lee, 2009).

    It is 0 unless the groups differ significantly, and then includes one standard error.
    """
    design = dataset.design
    group, missing = _recording(dataset, dataset.unrecorded if design is None else dataset.unrecorded_mass)
    recorded = np.bincount(group, dataset.mass, len(missing))
    if design is not None:  # Weighted shares, of Kish's effective number of people.
        effective = dataset.mass.sum() / (dataset.weights @ design.square)
        missing, recorded = np.rint(effective * missing), np.ceil(effective * recorded)
    state = Categorical("recorded", np.arange(2), ("no", "yes"))
    if (
        not missing.any()
        or compare_features(np.array([missing, recorded]), [state]).p_value > _UNEQUAL_RECORDING
    ):
        return np.zeros(len(missing))
    shares = divide(recorded, recorded + missing, np.nan)
    variances, worst = divide(1 - shares, recorded), np.nanargmin(np.where(recorded > 0, shares, np.nan))
    kept = divide(shares[worst] * np.exp(-np.sqrt(variances + variances[worst])), shares, 1.0)
    return np.where(shares > shares[worst], 1 - kept, 0.0)


def trimmed(dataset: Dataset, shares: Floats, scores: Floats) -> Dataset:
    """Without this share of each group, taken from the highest scores down and evenly among ties."""
    group, kept = _recording(dataset, {})[0], np.ones(len(scores))
    for member in np.flatnonzero(shares):
        rows = group == member
        _, tie = np.unique(scores[rows], return_inverse=True)
        people = np.bincount(tie, dataset.weights[rows])
        below = np.cumsum(people) - people
        kept[rows] = np.clip(((1 - shares[member]) * people.sum() - below) / people, 0, 1)[tie]
    return with_people(dataset, _thinned(dataset, kept))
