"""Bounds for everyone, from methods that need each person's outcome and features."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from causalfair.causation import sentences
from causalfair.causation.estimands import Estimands
from causalfair.causation.uncertainty import INWARDS, ContradictionError, Ends, Finding, amount
from causalfair.causation.worlds import Query
from causalfair.data.columns import (
    Categorical,
    Codes,
    Column,
    Floats,
    any_unknown,
    distinct_codes,
)
from causalfair.data.dataset import Dataset
from causalfair.data.unrecorded import with_unrecorded
from causalfair.prejudice.incomplete import reweighted_cases
from causalfair.stats.arrays import divide
from causalfair.stats.bounds import at_stake

_MANY = 5  # Fewer people of one group and outcome may all be blank by chance.
# Kept so that the bounds, the decomposition and the sensitivity curve of one audit share their fits.
_DERIVED: "WeakKeyDictionary[Dataset, dict[tuple[str, ...], list[Dataset]]]" = WeakKeyDictionary()
# A data set that can borrow another's regressions: some of its rows, or all (None) with other outcomes.
ORIGINS: "WeakKeyDictionary[Dataset, tuple[Dataset, Codes | None]]" = WeakKeyDictionary()


def has_unknown(dataset: Dataset, names: Sequence[str]) -> bool:
    return any(column.unknown().any() for column in dataset.select(names))


def complete_samples(dataset: Dataset, names: Sequence[str]) -> list[Dataset]:
    """The complete rows, which serve if blanks follow the features, then the same reweighted, which serve if
    blanks follow S and Y. There is none if a group, or those with one outcome in it, has no complete row.
    """
    blank = tuple(sorted(name for name in names if has_unknown(dataset, [name])))
    if not blank:
        return [dataset]
    built = _DERIVED.setdefault(dataset, {})
    if blank not in built:
        known = ~any_unknown(dataset.select(blank), len(dataset.weights))
        complete, numbered = dataset.take(known), replace(dataset, source_rows=np.cumsum(known) - 1)
        both = [complete, reweighted := reweighted_cases(numbered, blank, keep_rates=True)]
        ORIGINS[reweighted] = complete, reweighted.source_rows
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
    """Bounds that hold in both samples of complete rows and assume nothing of the others, if any can."""
    samples, findings = complete_samples(dataset, names), []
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
    """The same, from the findings on those samples."""
    if not (blank := [name for name in names if has_unknown(dataset, [name])]):
        return findings[0]
    known = divide(estimands.people(complete_samples(dataset, names)[0]), estimands.people(dataset), np.nan)
    ends = _diluted(reduce(Ends.spanning, [finding.ends for finding in findings]), known)
    ends = ends.of_some(~any_unknown(dataset.select(blank), len(dataset.weights)))
    return replace(findings[0], ends=ends).loosened().assuming(sentences.blanks(blank))


def _diluted(ends: Ends, share: Floats) -> Ends:
    """Bounds for everyone, from those for this share of each estimand's people."""
    kept, span = share[:, None], np.array(ends.span)
    return ends.mapped(lambda found: np.where(kept > 0, found.clip(*span), 0) * kept + span * (1 - kept))


def filled(rows: Dataset, by_group: Sequence[int]) -> list[Dataset]:
    """The rows with each group's missing outcomes, if there are any, at this end and then at the other."""
    outcome, both = rows.outcome, []
    if not (missing := outcome.missing()).any():
        return [rows]
    end = np.array(by_group)[distinct_codes(rows.sensitive)[0]]
    for values in (end, 1 - end):
        if isinstance(outcome, Categorical):
            codes = np.where(missing, values, outcome.codes)
            whole: Column = replace(outcome, codes=codes, levels=outcome.levels[:2])
        else:
            whole = amount(outcome.name, np.where(missing, values, outcome.values))
        both.append(replace(rows, outcome=whole))
    ORIGINS[both[1]] = both[0], None
    return both


def extremes(dataset: Dataset) -> list[Dataset]:
    """Everyone, with the missing outcomes that show the least benefit from S, and then the most."""
    built = _DERIVED.setdefault(dataset, {})
    if () not in built and (rows := with_unrecorded(dataset)) is not dataset:
        built[()] = filled(rows, (1, 0))
    return built.get((), [dataset])


def between_extremes(findings: Sequence[Finding], dataset: Dataset) -> Finding:
    """PN, PS and PNS from the findings on `extremes`. PN and PS stay about the people with an outcome."""
    if len(findings) == 1:
        return findings[0]
    recorded, possible = (at_stake(each.table().counts)[0, ::-1] for each in extremes(dataset))
    scale, (least, most) = np.r_[divide(possible, recorded, np.nan), 1], (each.ends for each in findings)
    value, draws = (
        np.stack([lower[..., 0], np.minimum(upper[..., 1] * scale, 1)], axis=-1)
        for lower, upper in ((least.value, most.value), (least.draws, most.draws))
    )
    finding = replace(findings[0], ends=replace(least, value=value, draws=draws), sharp=False)
    return finding.noting(sentences.ANY_MISSING)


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
    """Bounds that hold whatever the missing outcomes were, from a method that saw only the others.

    In each group asked about, they make it miscount at most the share ``own`` of that group plus the share
    ``pooled`` of everyone. An estimand about people with certain outcomes stays about those recorded.
    """
    if not ((missing := unrecorded_shares(dataset)).any() or pooled):
        return finding
    sizes = divide(dataset.table().counts[0].sum(axis=-1), 1 - missing)
    people, groups = estimands.people(dataset), estimands.given.any(axis=-1)
    shift = divide(groups @ (own * sizes + pooled * sizes.sum()), people)[:, None] * bool(finding.assumptions)
    any_outcome = (groups == estimands.given.all(axis=-1)).all(axis=-1)
    ends = finding.ends.mapped(lambda found: found - shift * INWARDS)
    ends = _diluted(ends, np.where(any_outcome, divide(people, groups @ sizes), 1.0))
    return replace(finding, ends=ends, sharp=False).noting(sentences.ANY_MISSING)
