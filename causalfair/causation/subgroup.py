"""Bounds for the people who fit a description.

A feature that S does not affect simply narrows the data. One that S affects describes people by what their
group made of them, so the bounds are worked out without it and then carried to those who have it.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from causalfair.causation.case import Case
from causalfair.causation.response_types import Flags
from causalfair.causation.result import Finding
from causalfair.causation.sentences import series
from causalfair.data.columns import Categorical, Column, Floats, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.data.labels import find_label, label
from causalfair.errors import DataError, listing, suggestion
from causalfair.prejudice.posterior import table_draws
from causalfair.stats import bounds


@dataclass(frozen=True)
class Subgroup:
    """For each feature a value, a list of values, or a ``(low, high)`` range that includes its ends."""

    where: Mapping[str, Any]

    def __str__(self) -> str:
        return ", ".join(f"{name} {_described(wanted)}" for name, wanted in self.where.items())

    def check(self, dataset: Dataset) -> None:
        for name, wanted in self.where.items():
            if name not in dataset.features:
                raise DataError(
                    f"where= names {name!r}, not a feature.{suggestion(str(name), dataset.features)} "
                    f"Choose from {listing(dataset.features) or 'none: give the column a role in the graph'}."
                )
            if isinstance(column := dataset.features[name], Categorical) and not _is_range(wanted):
                level_flags(column, wanted)
        if not self.rows(dataset, self.where).any():
            raise DataError(
                f"Nobody has {self}. Leave a feature out, or give a number a range such as (30, 40)."
            )

    def rows(self, dataset: Dataset, names: Collection[str]) -> Flags:
        matches = [_matches(dataset.features[name], self.where[name]) for name in names]
        return np.asarray(np.all([np.ones(len(dataset.weights), dtype=bool), *matches], axis=0))

    def narrowed(self, case: Case, names: Collection[str]) -> Case:
        """The case among the people who fit in these features."""
        if not names:
            return case
        if case.experiment and (absent := [name for name in names if name not in case.experiment.features]):
            raise DataError(
                f"where= names {listing(absent)}, which the experiment does not hold. Add the column."
            )

        def narrow(dataset: Dataset) -> Dataset:
            part, rest = dataset.take(self.rows(dataset, names)), dataset.unrecorded_rows
            if rest is None or dataset.groups is None:
                return part
            inside = self.rows(rest, names)
            missing = np.bincount(distinct_codes(rest.sensitive)[0], rest.weights * inside, 2).astype(int)
            return replace(
                part, unrecorded={dataset.groups.named[0]: missing[0], dataset.groups.other[0]: missing[1]}
            )

        dataset = narrow(case.dataset)
        return replace(
            case,
            dataset=dataset,
            everyone=dataset if case.everyone is case.dataset else case.everyone and narrow(case.everyone),
            experiment=case.experiment and narrow(case.experiment),
            structure=case.structure.fixing(names),
        )

    def carried(self, finding: Finding, case: Case, names: Collection[str]) -> Finding:
        """Bounds for those who also fit in these features, among whom may be all or none who benefit."""
        if not names:
            return finding
        inside = self.rows(case.dataset, names)
        counts = np.concatenate([_counts(case.dataset, rows) for rows in (inside, ~inside)])
        drawn = table_draws(counts, case.options.draws, case.options.rng())

        def within(found: Floats, table: Floats) -> Floats:
            return np.asarray(bounds.bounds_within(np.nan_to_num(found).clip(0, 1), table))

        ends = replace(
            finding.ends, value=within(finding.ends.value, counts), draws=within(finding.ends.draws, drawn)
        )
        if not np.any(ends.value[:, 1] > 0):
            return replace(finding, ends=ends)
        return replace(finding, ends=ends, sharp=False).noting(
            f"{case.structure.sensitive} may affect {series(names)}, so these people may have had other "
            "values in the other group. A description without that may give narrower bounds."
        )


def _counts(dataset: Dataset, rows: Flags) -> Floats:
    return dataset.take(rows).table().counts if rows.any() else np.zeros((1, 2, 2))


def _is_range(wanted: Any) -> bool:
    return isinstance(wanted, tuple) and len(wanted) == 2 and all(isinstance(end, Real) for end in wanted)


def _several(wanted: Any) -> list[Any]:
    return list(wanted) if isinstance(wanted, list | tuple | set | frozenset) else [wanted]


def _described(wanted: Any) -> str:
    if _is_range(wanted):
        return f"from {label(wanted[0])} to {label(wanted[1])}"
    return f"= {' or '.join(sorted(map(label, _several(wanted))))}"


def level_flags(column: Categorical, wanted: Any) -> Flags:
    """Which of the column's levels are among these values."""
    flags = np.zeros(len(column.levels), dtype=bool)
    for value in _several(wanted):
        if (place := find_label(value, column.levels)) is None:
            raise DataError(
                f"{value!r} does not occur in column {column.name!r}.{suggestion(str(value), column.levels)} "
                f"Choose from {listing(column.levels)}."
            )
        flags[place] = True
    return flags


def _matches(column: Column, wanted: Any) -> Flags:
    if isinstance(column, Categorical) and not _is_range(wanted):
        places = [find_label(value, column.levels) for value in _several(wanted)]
        return np.isin(column.codes, [place for place in places if place is not None])
    if isinstance(column, Categorical):
        numbers = pd.to_numeric(pd.Series(column.levels), errors="coerce").to_numpy(float)[column.codes]
    else:
        numbers = column.values
    if np.isnan(numbers).all() and not column.unknown().all():
        raise DataError(
            f"Column {column.name!r} is not read as numbers, so list its values in place of a range."
        )
    if _is_range(wanted):
        return np.asarray((wanted[0] <= numbers) & (numbers <= wanted[1]))
    if not all(isinstance(value, Real) for value in _several(wanted)):
        raise DataError(
            f"Column {column.name!r} holds numbers; got {wanted!r}. Give a number or a (low, high)."
        )
    return np.isin(numbers, _several(wanted))
