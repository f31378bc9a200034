"""Luong's distance between people: the mean of one distance for each explainable feature."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pandas.api.types import is_list_like

from causalfair.data.columns import Categorical, Codes, Column, Continuous, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.data.labels import find_label
from causalfair.errors import DataError, GraphError, listing, suggestion

Numbers = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Axis:
    """One feature of some points.

    On a nominal axis, different ``values`` are one unit apart; on an ordered one, as far as their difference.
    """

    values: Numbers
    nominal: bool

    def take(self, points: Codes) -> "Axis":
        return Axis(self.values.take(points), self.nominal)

    @property
    def span(self) -> float:
        """No two points are further apart."""
        return 1.0 if self.nominal else float(self.values.max())

    def in_whole_steps(self, steps: np.signedinteger[Any]) -> Self:
        """The axis in small integers, ``steps`` to a unit. Distances are then off by one step at most."""
        if self.nominal:
            return replace(self, values=self.values.astype(np.min_scalar_type(-1 - int(self.values.max()))))
        return replace(self, values=np.rint(self.values * steps).astype(steps.dtype))

    def to(self, other: "Axis") -> Numbers:
        """The distances to other points, broadcast as arrays are; true or false on a nominal axis."""
        if self.nominal:
            differ: Numbers = self.values != other.values
            return differ
        gap: Numbers = self.values - other.values
        np.abs(gap, out=gap)
        return gap

    def floor_to(self, other: "Axis") -> Numbers:
        """For each of the other points, a distance that it keeps from all of these."""
        if self.nominal:
            differ = np.ones(int(max(self.values.max(), other.values.max())) + 1, dtype=bool)
            differ[self.values] = False
            return differ.take(other.values)
        gap: Numbers = np.abs(other.values - other.values.clip(self.values.min(), self.values.max()))
        return gap


def axes_of(dataset: Dataset, ordinal: Mapping[str, Sequence[Any]], codes: Collection[str]) -> list[Axis]:
    """An axis for each explainable feature, with a point for each row. No value may be unknown."""
    explainable = dataset.graph.explainable
    if not isinstance(ordinal, Mapping) or not all(map(is_list_like, ordinal.values())):
        raise GraphError("ordinal= gives each feature its values in order, as in {'grade': ['low', 'high']}.")
    for name in ordinal:
        if name not in explainable:
            raise GraphError(
                f"ordinal= names {name!r}, which is not an explainable feature."
                f"{suggestion(str(name), explainable)}"
            )
    return [
        Axis(distinct_codes(column)[0], nominal=True)
        if column.name in codes
        else _axis(column, dataset, ordinal.get(column.name))
        for column in dataset.select(explainable)
    ]


def _axis(column: Column, dataset: Dataset, order: Sequence[Any] | None) -> Axis:
    if isinstance(column, Continuous):
        if order is not None:
            raise GraphError(
                f"Column {column.name!r} is continuous, so it has an order. Leave it out of ordinal=."
            )
        return _numeric_axis(column, dataset.weights)
    column = column.without_unused_levels()
    ranks = _ranks(column, dataset, order)
    if ranks is None:
        return Axis(column.codes, nominal=True)
    return Axis((ranks / max(1, ranks.max()))[column.codes], nominal=False)


def _numeric_axis(column: Continuous, weights: Codes) -> Axis:
    numbers, codes = np.unique(column.values, return_inverse=True)
    if len(numbers) == 1:
        return Axis(np.zeros(len(codes)), nominal=False)
    # Summing in sorted order makes the scale the same to the last bit, whatever the order of the rows.
    deviation = np.sqrt(np.cov(numbers, fweights=np.bincount(codes, weights).astype(np.int64)))
    return Axis(((numbers - numbers[0]) / deviation)[codes], nominal=False)


def _ranks(column: Categorical, dataset: Dataset, order: Sequence[Any] | None) -> "Numbers | None":
    """Each level's rank; None for a feature without an order."""
    if order is not None:
        ranks = np.full(len(column.levels), np.nan)
        for rank, value in enumerate(order):
            if (level := find_label(value, column.levels)) is not None:
                ranks[level] = rank
        if unplaced := [name for name, rank in zip(column.levels, ranks, strict=True) if np.isnan(rank)]:
            raise DataError(
                f"The order given for {column.name!r} lacks {listing(unplaced)}. List every value."
            )
        return ranks
    numbers = column.name not in dataset.graph.categorical and all(map(_is_number, column.levels))
    return np.arange(len(column.levels)) if numbers or column.name in dataset.graph.bins else None


def _is_number(level: str) -> bool:
    return level.lstrip("-").replace(".", "", 1).isdecimal()
