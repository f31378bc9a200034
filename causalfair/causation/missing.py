"""Bounds for everyone, from methods that need each person's outcome and features."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from causalfair.causation import sentences
from causalfair.causation.estimands import Estimands
from causalfair.causation.uncertainty import ContradictionError, Ends, Finding
from causalfair.causation.worlds import Query
from causalfair.data.columns import (
    MISSING,
    Categorical,
    Column,
    Continuous,
    Floats,
    any_unknown,
    distinct_codes,
)
from causalfair.data.dataset import Dataset
from causalfair.data.sample import Design
from causalfair.prejudice.incomplete import reweighted_cases
from causalfair.stats.arrays import divide

_MANY = 5  # Fewer people of one group and outcome may all be blank by chance.
# Kept so that the bounds, the decomposition and the sensitivity curve of one audit share their fits.
_READINGS: "WeakKeyDictionary[Dataset, dict[tuple[str, ...], list[Dataset]]]" = WeakKeyDictionary()


def has_unknown(dataset: Dataset, names: Sequence[str]) -> bool:
    return any(column.unknown().any() for column in dataset.select(names))


def readings(dataset: Dataset, names: Sequence[str]) -> list[Dataset]:
    """The complete rows, which serve if blanks follow the features, then the same reweighted, which serve if
    blanks follow S and Y. There is none if a group, or those with one outcome in it, has no complete row.
    """
    blank = tuple(sorted(name for name in names if has_unknown(dataset, [name])))
    if not blank:
        return [dataset]
    built = _READINGS.setdefault(dataset, {})
    if blank not in built:
        complete = dataset.take(~any_unknown(dataset.select(blank), len(dataset.weights)))
        both = [complete, reweighted_cases(dataset, blank, keep_rates=True)]
        built[blank] = [] if any(_lacks_a_kind(each, dataset) for each in both) else both
    return built[blank]


def _lacks_a_kind(sample: Dataset, dataset: Dataset) -> bool:
    """Whether some people have no one in the sample who could stand for them."""
    kept, groups = (np.unique(distinct_codes(each.sensitive)[0]) for each in (sample, dataset))
    if len(kept) < len(groups) or not dataset.is_discrete([dataset.outcome.name]):
        return len(kept) < len(groups)
    return bool(np.any((sample.table().counts == 0) & (dataset.table().counts >= _MANY)))


def despite_blanks(
    bound: Callable[[Dataset], Finding], dataset: Dataset, names: Sequence[str], estimands: Estimands | Query
) -> Finding | None:
    """Bounds that hold in both readings of the complete rows and assume nothing of the others, if any can."""
    samples, findings = readings(dataset, names), []
    for sample in samples:
        try:
            findings.append(bound(sample))
        except ContradictionError:
            if not findings and sample is samples[-1]:
                raise
    return joined(findings, dataset, names, estimands) if findings else None


def joined(
    findings: Sequence[Finding], dataset: Dataset, names: Sequence[str], estimands: Estimands | Query
) -> Finding:
    """The same, from the findings of the readings."""
    if not (blank := [name for name in names if has_unknown(dataset, [name])]):
        return findings[0]
    known = divide(estimands.people(readings(dataset, names)[0]), estimands.people(dataset), np.nan)
    ends = _diluted(reduce(Ends.spanning, [finding.ends for finding in findings]), known)
    return replace(findings[0], ends=ends, sharp=False, attained=None).assuming(sentences.blanks(blank))


def _diluted(ends: Ends, share: Floats) -> Ends:
    """Bounds for everyone, from those for this share of each estimand's people."""
    kept = share[:, None]
    return ends.mapped(
        lambda found: np.where(kept > 0, found.clip(*ends.span), 0) * kept + np.array(ends.span) * (1 - kept)
    )


def with_unrecorded(dataset: Dataset) -> Dataset:
    """The data with the people who lack an outcome. Theirs is NaN, or a last level ``MISSING``."""
    if (rest := dataset.unrecorded_rows) is None:
        return dataset
    if isinstance(dataset.sensitive, Categorical):
        (theirs,) = rest.categorical([dataset.sensitive.name])
        rest = rest.take(np.isin(theirs.levels, dataset.sensitive.levels)[theirs.codes])
    if not len(rest.weights):
        return dataset
    outcome, people = dataset.outcome, len(rest.weights)
    if isinstance(outcome, Categorical):
        blank: Column = replace(outcome, codes=np.zeros(people, np.intp), levels=(MISSING,))
        outcome = replace(outcome, sided=True, ordered=False)
    else:
        blank = replace(outcome, values=np.full(people, np.nan), markers=np.zeros(people, np.intp))
    return replace(
        dataset,
        sensitive=_stacked(dataset.sensitive, rest.sensitive),
        outcome=_stacked(outcome, blank),
        features={name: _stacked(column, rest.features[name]) for name, column in dataset.features.items()},
        weights=np.r_[dataset.weights, rest.weights],
        design=dataset.design and _stacked_design(dataset.design, rest),
        pooled={},
        source_rows=None,
        unrecorded={},
        unrecorded_rows=None,
    )


def _stacked(first: Column, second: Column) -> Column:
    if isinstance(first, Categorical) and isinstance(second, Categorical):
        second = second.without_unused_levels()
        place = {level: code for code, level in enumerate(dict.fromkeys(first.levels + second.levels))}
        codes = np.array([place[level] for level in second.levels])[second.codes]
        return replace(first, codes=np.r_[first.codes, codes], levels=tuple(place))
    assert isinstance(first, Continuous) and isinstance(second, Continuous)
    return replace(
        first, values=np.r_[first.values, second.values], markers=np.r_[first.markers, second.markers]
    )


def _stacked_design(design: Design, rest: Dataset) -> Design:
    ones = np.ones(len(rest.weights))
    other, units = rest.design or Design(ones, ones, None, 0 * rest.weights, ones[:1]), design.units
    if design.cluster is not None and other.cluster is None:  # The clusters were found among those recorded.
        other = replace(other, cluster=int(units.sum()) + np.arange(len(ones)))
        units = units + np.bincount(other.stratum, minlength=len(units))
    names = ["weight", "square", "stratum", *["cluster"] * (design.cluster is not None)]
    return replace(design, units=units, **{n: np.r_[getattr(design, n), getattr(other, n)] for n in names})


def unrecorded_shares(dataset: Dataset) -> Floats:
    """The share of each group's mass that has no outcome."""
    (sensitive,) = dataset.categorical([dataset.sensitive.name])
    if (rest := dataset.unrecorded_rows) is None:
        return np.zeros(len(sensitive.levels))
    (theirs,) = rest.categorical([sensitive.name])
    mass = dict(zip(theirs.levels, np.bincount(theirs.codes, rest.mass, len(theirs.levels)), strict=True))
    missing = np.array([mass.get(level, 0.0) for level in sensitive.levels])
    return np.asarray(divide(missing, missing + np.bincount(sensitive.codes, dataset.mass, len(missing))))


class Arms(NamedTuple):
    """An experiment's ``counts[value of S, value of Y]``, and an arm's largest share without an outcome."""

    counts: Floats
    missing: float

    @classmethod
    def of(cls, experiment: Dataset) -> "Arms":
        return cls(experiment.table().counts[0], float(unrecorded_shares(experiment).max()))

    def slack(self, dataset: Dataset) -> float:
        """The share of everyone by which missing outcomes can put out a count that the two sources imply.

        Those outside a group who would have an outcome in it are its arm's rate times everyone, less those
        inside who had it. The first term is off by at most the arm's missing share, and the second, with
        the unrecorded people themselves, by at most theirs.
        """
        return self.missing + float(unrecorded_shares(dataset).max())


def despite_unrecorded(
    finding: Finding, dataset: Dataset, estimands: Estimands, *, own: float = 0.0, pooled: float = 0.0
) -> Finding:
    """Bounds that hold whatever the missing outcomes were.

    In each group asked about, they make the method miscount at most the share ``own`` of that group plus the
    share ``pooled`` of everyone. An estimand about people with certain outcomes stays about those recorded.
    """
    if finding.covers_unrecorded or not ((missing := unrecorded_shares(dataset)).any() or pooled):
        return finding
    sizes = divide(dataset.table().counts[0].sum(axis=-1), 1 - missing)
    people, groups, ends = estimands.people(dataset), estimands.given.any(axis=-1), finding.ends
    if finding.assumptions:
        ends = ends.widened(divide(groups @ (own * sizes + pooled * sizes.sum()), people)[:, None])
    any_outcome = (groups == estimands.given.all(axis=-1)).all(axis=-1)
    ends = _diluted(ends, np.where(any_outcome, divide(people, groups @ sizes), 1.0))
    return replace(finding, ends=ends, sharp=False).noting(sentences.UNRECORDED)
