"""Luong's distance between people: the mean of one distance for each explainable feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import MISSING, Categorical, Codes, Column, Continuous
from causalfair.data.dataset import Dataset
from causalfair.data.labels import find_label
from causalfair.errors import DataError, GraphError, listing, suggestion

_MISSING_NUMBER_DISTANCE = 3.0
Numbers = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Axis:
    """One feature of some points.

    Two ``values`` are ``unit`` apart when they differ on a nominal axis, and else as far as their difference.
    ``to_missing`` is each point's distance from a point that has no value.
    """

    values: Numbers
    missing: NDArray[np.bool_]
    to_missing: Numbers
    nominal: bool
    unit: Any = 1.0

    def take(self, points: Any) -> Self:
        return replace(
            self, values=self.values[points], missing=self.missing[points], to_missing=self.to_missing[points]
        )

    @cached_property
    def has_missing(self) -> bool:
        return bool(self.missing.any())

    @property
    def span(self) -> float:
        """No two points are further apart."""
        return 1.0 if self.nominal else float(max(self.values.max(), self.to_missing.max()))

    def in_whole_steps(self, steps: int, dtype: type[np.signedinteger[Any]]) -> Self:
        """The axis in integers, ``steps`` to a unit. Distances are then off by one step at most."""
        values = self.values if self.nominal else np.rint(self.values * steps)
        codes = np.promote_types(dtype, np.min_scalar_type(-int(values.max()) - 1))
        to_missing = np.rint(self.to_missing * steps).astype(dtype)
        return replace(self, values=values.astype(codes), to_missing=to_missing, unit=dtype(steps))

    def between(self, first: Codes, second: Codes) -> Numbers:
        """The distances between points, with the two arrays of indices broadcast against each other."""
        if self.nominal:
            # A missing value matches nothing, not even another.
            known = np.where(self.missing[first], -1, self.values[first])
            return (known != self.values[second]) * self.unit  # type: ignore[no-any-return]
        gap: Numbers = self.values[first] - self.values[second]
        np.abs(gap, out=gap)
        for lacking, other in ((first, second), (second, first)):
            if self.has_missing and (absent := self.missing[lacking]).any():
                np.copyto(gap, self.to_missing[other], where=absent)
        return gap

    def floor(self, block: Codes, others: "Axis") -> Numbers:
        """For each of the other points, a distance that it keeps from every point of the block."""
        values, missing = self.values[block], self.missing[block]
        if self.nominal:
            apart: Numbers = np.isin(others.values, np.unique(values[~missing]), invert=True) * self.unit
            return apart
        if missing.all():
            return others.to_missing
        gap: Numbers = np.abs(
            others.values - np.clip(others.values, values[~missing].min(), values[~missing].max())
        )
        gap[others.missing] = self.to_missing[block].min()
        return np.minimum(gap, others.to_missing) if missing.any() else gap


def axes_of(dataset: Dataset, ordinal: Mapping[str, Sequence[Any]]) -> list[Axis]:
    """An axis for each explainable feature, with a point for each row."""
    explainable = dataset.graph.explainable
    for name in ordinal:
        if name not in explainable:
            raise GraphError(
                f"ordinal= names {name!r}, which is not an explainable feature.{suggestion(str(name), explainable)}"
            )
    return [_axis(column, dataset, ordinal.get(column.name)) for column in dataset.select(explainable)]


def _axis(column: Column, dataset: Dataset, order: Sequence[Any] | None) -> Axis:
    if isinstance(column, Continuous):
        if order is not None:
            raise GraphError(
                f"Column {column.name!r} is continuous, so it has an order. Leave it out of ordinal=."
            )
        return _numeric_axis(column, dataset.weights)
    missing = np.array([level == MISSING for level in column.levels])[column.codes]
    ranks = _ranks(column, dataset, order)
    if ranks is None:
        return Axis(column.codes, missing, np.ones(len(missing)), nominal=True)
    place = (ranks / max(1, np.nanmax(ranks)))[column.codes]
    missing, place = np.isnan(place), np.nan_to_num(place)
    return Axis(place, missing, np.maximum(place, 1 - place), nominal=False)


def _numeric_axis(column: Continuous, weights: Codes) -> Axis:
    missing = column.markers > 0
    scaled = np.zeros(len(missing))
    numbers, codes = np.unique(column.values[~missing], return_inverse=True)
    if len(numbers) > 1:
        # Summing in sorted order makes the scale the same to the last bit, whatever the order of the rows.
        deviation = np.sqrt(np.cov(numbers, fweights=np.bincount(codes, weights[~missing]).astype(np.int64)))
        scaled[~missing] = ((numbers - numbers[0]) / deviation)[codes]
    return Axis(scaled, missing, np.full(len(missing), _MISSING_NUMBER_DISTANCE), nominal=False)


def _ranks(column: Categorical, dataset: Dataset, order: Sequence[Any] | None) -> "Numbers | None":
    """Each level's rank, or NaN if it has none; None for a feature without an order."""
    if order is not None:
        ranks = np.full(len(column.levels), np.nan)
        for rank, value in enumerate(order):
            if (level := find_label(value, column.levels)) is not None:
                ranks[level] = rank
        if unplaced := [
            name
            for name, rank in zip(column.levels, ranks, strict=True)
            if name != MISSING and np.isnan(rank)
        ]:
            raise DataError(
                f"The order given for {column.name!r} lacks {listing(unplaced)}. List every value."
            )
        return ranks
    if column.name in dataset.graph.bins:
        ordered = np.array([level.startswith(("up to ", "over ")) for level in column.levels])
    else:
        ordered = np.array([level != MISSING for level in column.levels])
        labels = [level for level in column.levels if level != MISSING]
        if column.name in dataset.graph.categorical or not all(map(_is_number, labels)):
            return None
    return np.where(ordered, np.cumsum(ordered) - 1, np.nan) if ordered.any() else None


def _is_number(level: str) -> bool:
    return level.lstrip("-").replace(".", "", 1).isdecimal()
