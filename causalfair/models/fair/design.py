"""Encoded features as a sparse matrix of numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from causalfair.data.columns import Categorical, Codes, Continuous, Floats
from causalfair.limits import refuse_past
from causalfair.models.fair.people import People, known_numbers, mean_and_spread

MAX_COLUMNS = 1_500
MOST_LEVELS = 250
KNOTS = 12
INTERCEPT, MAIN, BEND = range(3)


@dataclass(frozen=True, eq=False)
class _Indicators:
    """``column[code]`` is a code's column, or -1. Past ``MOST_LEVELS``, the rarest levels share one."""

    column: Codes
    names: list[str]

    @classmethod
    def learn(cls, codes: Codes, labels: tuple[str, ...], weights: Floats) -> "_Indicators":
        totals = np.bincount(codes, weights, len(labels))
        own = totals > (np.sort(totals)[-MOST_LEVELS] if len(totals) > MOST_LEVELS else 0)
        rare = (totals > 0) & ~own
        names = [label for label, kept in zip(labels, own, strict=True) if kept] + ["(rare)"] * bool(
            rare.any()
        )
        return cls(np.where(own, np.cumsum(own) - 1, np.where(rare, own.sum(), -1)), names)


@dataclass(frozen=True, eq=False)
class _Curve:
    """A straight line, and a broken one through the knots that is level beyond them."""

    mean: float
    spread: float
    knots: Floats

    @classmethod
    def learn(cls, column: Continuous, weights: Floats, knots: int) -> "_Curve":
        # Quantiles of the distinct values, so that a column of mostly zeros still gets its knots.
        distinct = np.unique(known_numbers(column, weights)[0])
        places = np.unique(np.linspace(0, len(distinct) - 1, knots * (len(distinct) > 2)).round().astype(int))
        return cls(*mean_and_spread(column, weights), distinct[places] if len(places) > 1 else np.empty(0))

    def entries(self, column: Continuous) -> list[tuple[Any, Floats]]:
        known = column.markers == 0
        values = np.where(known, column.values, self.mean)
        line = (0, (values - self.mean) / self.spread)
        if not self.knots.size:
            return [line]
        position = np.interp(values, self.knots, np.arange(len(self.knots)))
        left = np.minimum(position.astype(np.intp), len(self.knots) - 2)
        return [line, (left + 1, known * (1 - position + left)), (left + 2, known * (position - left))]


@dataclass(frozen=True, eq=False)
class Design:
    """An intercept, then each feature's indicators and curve. An unseen level sets no column."""

    indicators: Mapping[str, _Indicators]
    curves: Mapping[str, _Curve]
    names: tuple[str, ...]
    kinds: Codes

    @classmethod
    def learn(cls, people: People, knots: int = KNOTS) -> "Design":
        indicators, curves, columns = {}, {}, [("intercept", INTERCEPT)]
        for name, column in people.features.items():
            if isinstance(column, Categorical):
                indicators[name] = _Indicators.learn(column.codes, column.levels, people.weights)
            else:
                marked = people.weights * (column.markers > 0)
                indicators[name] = _Indicators.learn(column.markers, ("", *column.marker_labels), marked)
                curves[name] = _Curve.learn(column, people.weights, knots)
            columns += [(f"{name}={label}", MAIN) for label in indicators[name].names]
            if name in curves:
                columns += [(name, MAIN), *((f"{name} near {knot:g}", BEND) for knot in curves[name].knots)]
        refuse_past(
            MAX_COLUMNS, len(columns), "encoded columns", "Name fewer features, or pool their levels."
        )
        names, kinds = zip(*columns, strict=True)
        return cls(indicators, curves, names, np.array(kinds))

    def matrix(self, people: People) -> Any:
        entries: list[tuple[Any, Any]] = [(0, 1.0)]
        start = 1
        for name, indicators in self.indicators.items():
            column = people.features[name]
            if indicators.names:
                place = indicators.column[column.codes if isinstance(column, Categorical) else column.markers]
                entries.append((start + np.maximum(place, 0), place >= 0))
                start += len(indicators.names)
            if isinstance(column, Continuous):
                entries += [(start + place, values) for place, values in self.curves[name].entries(column)]
                start += 1 + len(self.curves[name].knots)
        places = np.empty((len(entries), len(people)), dtype=np.int32)
        values = np.empty(places.shape)
        for index, entry in enumerate(entries):
            places[index], values[index] = entry
        starts = np.arange(0, places.size + 1, len(entries))
        matrix = sparse.csr_matrix((values.T.ravel(), places.T.ravel(), starts), shape=(len(people), start))
        matrix.eliminate_zeros()
        return matrix
