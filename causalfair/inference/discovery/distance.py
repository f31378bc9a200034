"""Luong's distance between people: the mean of one distance for each explainable feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pandas.api.types import is_list_like

from causalfair.data.columns import MISSING, Categorical, Codes, Column, Continuous
from causalfair.data.dataset import Dataset
from causalfair.data.labels import find_label
from causalfair.errors import DataError, GraphError, listing, suggestion

_MISSING_NUMBER_DISTANCE = 3.0
Numbers = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Axis:
    """One feature of some points. ``missing`` is None when the feature has no missing value.

    On a nominal axis, different ``values`` are one unit apart; on an ordered one, as far as their difference.
    ``to_missing`` is each point's distance, on an ordered axis, from a point that has no value.
    """

    values: Numbers
    nominal: bool
    missing: NDArray[np.bool_] | None = None
    to_missing: Numbers = field(default_factory=lambda: np.zeros(1))

    @classmethod
    def of(cls, values: Numbers, missing: NDArray[np.bool_], to_missing: Numbers, *, nominal: bool) -> Self:
        return cls(values, nominal, missing, to_missing) if missing.any() else cls(values, nominal)

    def take(self, points: Codes) -> "Axis":
        if self.missing is None:
            return Axis(self.values.take(points), self.nominal, None, self.to_missing)
        return Axis(
            self.values.take(points), self.nominal, self.missing.take(points), self.to_missing.take(points)
        )

    @property
    def span(self) -> float:
        """No two points are further apart."""
        return 1.0 if self.nominal else float(max(self.values.max(), self.to_missing.max()))

    @property
    def keys(self) -> Numbers:
        """Numbers that sort the points, with the missing ones first."""
        return self.values if self.missing is None else np.where(self.missing, -1, self.values)

    def in_whole_steps(self, steps: np.signedinteger[Any]) -> Self:
        """The axis in small integers, ``steps`` to a unit. Distances are then off by one step at most."""
        if self.nominal:
            return replace(self, values=self.values.astype(np.min_scalar_type(-1 - int(self.values.max()))))
        values, to_missing = (
            np.rint(part * steps).astype(steps.dtype) for part in (self.values, self.to_missing)
        )
        return replace(self, values=values, to_missing=to_missing)

    def to(self, other: "Axis") -> Numbers:
        """The distances to other points, broadcast as arrays are; true or false on a nominal axis."""
        if self.nominal:
            # A missing value matches nothing, not even another.
            differ: Numbers = self.keys != other.values
            return differ
        gap: Numbers = self.values - other.values
        np.abs(gap, out=gap)
        for lacking, known in ((self, other), (other, self)):
            if lacking.missing is not None and lacking.missing.any():
                np.copyto(gap, known.to_missing, where=lacking.missing)
        return gap

    def floor_to(self, other: "Axis") -> Numbers:
        """For each of the other points, a distance that it keeps from all of these."""
        known = self.values if self.missing is None else self.values[~self.missing]
        if self.nominal:
            differ = np.ones(int(max(self.values.max(), other.values.max())) + 1, dtype=bool)
            differ[known] = False
            return differ.take(other.values)
        if not len(known):
            return other.to_missing
        gap: Numbers = np.abs(other.values - other.values.clip(known.min(), known.max()))
        if other.missing is not None:
            gap[other.missing] = self.to_missing.min()
        return gap if len(known) == len(self.values) else np.minimum(gap, other.to_missing)


def axes_of(dataset: Dataset, ordinal: Mapping[str, Sequence[Any]]) -> list[Axis]:
    """An axis for each explainable feature, with a point for each row."""
    explainable = dataset.graph.explainable
    if not isinstance(ordinal, Mapping) or not all(map(is_list_like, ordinal.values())):
        raise GraphError("ordinal= gives each feature its values in order, as in {'grade': ['low', 'high']}.")
    for name in ordinal:
        if name not in explainable:
            raise GraphError(
                f"ordinal= names {name!r}, which is not an explainable feature."
                f"{suggestion(str(name), explainable)}"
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
        return Axis.of(column.codes, missing, np.ones(len(missing)), nominal=True)
    place = (ranks / max(1, np.nanmax(ranks)))[column.codes]
    missing, place = np.isnan(place), np.nan_to_num(place)
    return Axis.of(place, missing, np.maximum(place, 1 - place), nominal=False)


def _numeric_axis(column: Continuous, weights: Codes) -> Axis:
    missing = column.markers > 0
    scaled = np.zeros(len(missing))
    numbers, codes = np.unique(column.values[~missing], return_inverse=True)
    if len(numbers) > 1:
        # Summing in sorted order makes the scale the same to the last bit, whatever the order of the rows.
        deviation = np.sqrt(np.cov(numbers, fweights=np.bincount(codes, weights[~missing]).astype(np.int64)))
        scaled[~missing] = ((numbers - numbers[0]) / deviation)[codes]
    return Axis.of(scaled, missing, np.full(len(missing), _MISSING_NUMBER_DISTANCE), nominal=False)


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
