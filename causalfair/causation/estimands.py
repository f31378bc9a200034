"""What is asked, and about whom."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalfair.data.columns import Categorical, Column, Floats
from causalfair.data.dataset import Dataset
from causalfair.data.labels import find_label, label
from causalfair.errors import DataError, listing, suggestion

Flags: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Estimands:
    """Among the people whose S and Y are in ``given``, the share whose Y under each S is in ``wanted``.

    ``wanted`` is ``(value of S, value of Y)``. ``given`` has a leading axis that lists the estimands.
    """

    wanted: Flags
    given: Flags
    span: tuple[float, float] = (0.0, 1.0)

    @classmethod
    def of_causation(cls, groups: int = 2) -> Self:
        """PN, PS and PNS. Any group past the first two is in none of their populations."""
        wanted, given = np.ones((groups, 2), dtype=bool), np.zeros((3, groups, 2), dtype=bool)
        wanted[:2] = np.eye(2)
        given[0, 1, 1] = given[1, 0, 0] = given[2, :2] = True
        return cls(wanted, given)

    @classmethod
    def stated(cls, sensitive: Categorical, outcome: Categorical, outcomes: Any, given: Any) -> Self:
        """The one estimand that the arguments of ``counterfactual_bounds`` state."""
        if not (isinstance(outcomes, Mapping) and outcomes):
            raise DataError(
                f"outcomes maps values of {sensitive.name!r} to values of {outcome.name!r}; got {outcomes!r}."
            )
        if not (isinstance(given, Mapping) and set(given) <= {sensitive.name, outcome.name}):
            raise DataError(f"given= maps {sensitive.name!r} or {outcome.name!r} to values; got {given!r}.")
        wanted = np.ones((len(sensitive.levels), len(outcome.levels)), dtype=bool)
        for group, values in outcomes.items():
            wanted[level_flags(sensitive, group)] &= level_flags(outcome, values)
        groups, results = (level_flags(c, given.get(c.name, c.levels)) for c in (sensitive, outcome))
        return cls(wanted, (groups[:, None] & results)[None])

    def people(self, dataset: Dataset) -> Floats:
        """The mass of each estimand's population."""
        return np.asarray((dataset.table().counts * self.given).sum(axis=(-2, -1)))


CAUSATION = Estimands.of_causation()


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


def _is_range(wanted: Any) -> bool:
    return isinstance(wanted, tuple) and len(wanted) == 2 and all(isinstance(end, Real) for end in wanted)


def several(wanted: Any) -> list[Any]:
    return list(wanted) if isinstance(wanted, list | tuple | set | frozenset) else [wanted]


def _described(wanted: Any) -> str:
    if _is_range(wanted):
        return f"from {label(wanted[0])} to {label(wanted[1])}"
    return f"= {' or '.join(sorted(map(label, several(wanted))))}"


def level_flags(column: Categorical, wanted: Any) -> Flags:
    """Which of the column's levels are among these values."""
    flags = np.zeros(len(column.levels), dtype=bool)
    for value in several(wanted):
        if (place := find_label(value, column.levels)) is None:
            raise DataError(
                f"{value!r} does not occur in column {column.name!r}.{suggestion(str(value), column.levels)} "
                f"Choose from {listing(column.levels)}."
            )
        flags[place] = True
    return flags


def _matches(column: Column, wanted: Any) -> Flags:
    if isinstance(column, Categorical) and not _is_range(wanted):
        places = [find_label(value, column.levels) for value in several(wanted)]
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
    if not all(isinstance(value, Real) for value in several(wanted)):
        raise DataError(
            f"Column {column.name!r} holds numbers; got {wanted!r}. Give a number or a (low, high)."
        )
    return np.isin(numbers, several(wanted))
