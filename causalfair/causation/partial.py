"""Bounds for everyone, from methods that need each person's outcome and features."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from causalfair.causation import sentences
from causalfair.causation.result import ContradictionError, Finding
from causalfair.causation.uncertainty import INWARDS, Ends
from causalfair.data.columns import Floats, any_unknown, distinct_codes
from causalfair.data.dataset import Dataset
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


def benefit_populations(groups: int = 2) -> NDArray[np.bool_]:
    """Whom PN, PS and PNS are about, ``(quantity, group, outcome)``. A third group is in none."""
    given = np.zeros((3, groups, 2), dtype=bool)
    given[0, 1, 1] = given[1, 0, 0] = given[2, :2] = True
    return given


def _people(dataset: Dataset, populations: NDArray[np.bool_]) -> Floats:
    return np.asarray((dataset.table().counts * populations).sum(axis=(-2, -1)))


def despite_blanks(
    bound: Callable[[Dataset], Finding],
    dataset: Dataset,
    names: Sequence[str],
    populations: NDArray[np.bool_],
) -> Finding | None:
    """Bounds that hold in both readings of the complete rows and assume nothing of the others, if any can."""
    samples, findings = readings(dataset, names), []
    for sample in samples:
        try:
            findings.append(bound(sample))
        except ContradictionError:
            if not findings and sample is samples[-1]:
                raise
    return joined(findings, dataset, names, populations) if findings else None


def joined(
    findings: Sequence[Finding], dataset: Dataset, names: Sequence[str], populations: NDArray[np.bool_]
) -> Finding:
    """The same, from the findings of the readings."""
    if not (blank := [name for name in names if has_unknown(dataset, [name])]):
        return findings[0]
    known = divide(_people(readings(dataset, names)[0], populations), _people(dataset, populations), np.nan)
    ends = diluted(reduce(Ends.spanning, [finding.ends for finding in findings]), known)
    return replace(findings[0], ends=ends, sharp=False).assuming(sentences.blanks(blank))


def diluted(ends: Ends, share: Floats) -> Ends:
    """Bounds for everyone, from those for this share of each quantity's people."""
    kept = share[:, None]

    def for_everyone(found: Floats) -> Floats:
        return np.asarray(np.where(kept > 0, found.clip(0, 1), 0) * kept + np.arange(2) * (1 - kept))

    return replace(ends, value=for_everyone(ends.value), draws=for_everyone(ends.draws))


def unrecorded_shares(dataset: Dataset) -> Floats:
    """The share of each group that has no outcome."""
    (sensitive,) = dataset.categorical([dataset.sensitive.name])
    missing = dataset.by_group(dataset.unrecorded)
    return np.asarray(
        divide(missing, missing + np.bincount(sensitive.codes, dataset.weights, len(missing))[: len(missing)])
    )


def despite_unrecorded(
    finding: Finding,
    dataset: Dataset,
    missing: Floats,
    error: float,
    populations: NDArray[np.bool_],
    *,
    pooled: bool,
) -> Finding:
    """Bounds that hold whatever the outcomes were of the share ``missing`` of each group.

    Those outcomes can move a rate that the bounds use by ``error``. That miscounts as large a share of the
    groups asked about or, if the method reasons from ``pooled`` rates, of everyone. A quantity that is about
    people with certain outcomes stays about those recorded.
    """
    if not (error or missing.any()):
        return finding
    recorded = dataset.table().counts[0].sum(axis=-1)
    sizes, people = (
        divide(recorded, 1 - missing),
        _people(dataset, populations),
    )
    groups = populations.any(axis=-1)
    shift = divide(error * (groups | pooled) @ sizes, people)[:, None] * INWARDS
    ends = replace(finding.ends, value=finding.ends.value - shift, draws=finding.ends.draws - shift)
    any_outcome = (groups == populations.all(axis=-1)).all(axis=-1)
    share = np.where(any_outcome, divide(people, groups @ sizes), 1.0)
    return replace(finding, ends=diluted(ends, share), sharp=False).noting(sentences.UNRECORDED)
