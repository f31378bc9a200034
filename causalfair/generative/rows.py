"""People's rows as a model's values, and changed values back in the rows' own types."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.bins import binned
from causalfair.data.columns import MISSING, Codes, Continuous, Floats, joint_codes
from causalfair.data.dates import Calendar
from causalfair.data.interpretation import MISSING_AMONG_NUMBERS, interpret
from causalfair.data.labels import find_label, folded, label
from causalfair.data.sources import find_column, read_rows, read_table
from causalfair.data.unknowns import unknown_among
from causalfair.errors import DataError, listing, suggestion
from causalfair.generative.integration import is_blank
from causalfair.generative.kernels import Kernels, Levels
from causalfair.generative.law_kernels import LawKernel
from causalfair.generative.network import Values
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import INTERSECTION
from causalfair.stats.arrays import Array

_BLANKS = MISSING_AMONG_NUMBERS | {"", "?", "nat", "none", MISSING}


@dataclass(frozen=True, eq=False)
class Reading:
    """How training read a column of dates or of bins. ``medians`` stand for the bins between the ``cuts``."""

    calendar: Calendar | None = None
    cuts: "Floats | None" = None
    medians: "Floats | None" = None


class People:
    """``values`` holds the nodes whose columns ``frame`` has, with NaN or -1 for a blank.

    Unless ``strict``, an unseen level counts as a blank, and a number outside its support is let through.
    """

    def __init__(
        self,
        rows: Any,
        graph: FairnessGraph,
        kernels: Kernels,
        readings: Mapping[str, Reading],
        strict: bool = True,
    ) -> None:
        table = read_table(rows, graph.sensitive_columns)
        self.frame, self.graph, self.kernels = table.frame, graph, kernels
        self.readings, self.strict = readings, strict
        self.values: Values = {}
        self._distinct: dict[str, tuple[Codes, pd.Series[Any]]] = {}
        self._places: dict[str, list[int]] = {}
        self._bins: dict[str, dict[int, float]] = {}
        columns = list(self.frame.columns)
        held = set(map(folded, columns))
        for node in kernels:
            names = graph.sensitive_columns if node == graph.sensitive else (node,)
            if node not in graph.hidden and held.issuperset(map(folded, names)):
                self._places[node] = [find_column(name, columns)[0] for name in names]
                self.values[node] = self._codes(node) if kernels[node].levels else self._numbers(node)
        if not self.values:
            raise DataError(f"The rows hold none of the model's columns, {listing(graph.columns)}.")
        if not table.typed:
            self.frame = self.frame.copy()
            for node in (node for node in self.values if not kernels[node].levels):
                self._put(self.frame, node, self.values[node])

    def __len__(self) -> int:
        return len(self.frame)

    def require(self, nodes: Collection[str]) -> None:
        for node in nodes:
            for name in self.graph.sensitive_columns if node == self.graph.sensitive else (node,):
                find_column(name, list(self.frame.columns))

    def _cells(self, node: str) -> "pd.Series[Any]":
        return self.frame.iloc[:, self._places[node][0]]

    def _as_numbers(self, node: str) -> Floats:
        cells, reading = self._cells(node), self.readings.get(node, Reading())
        if cells.isna().all():
            return np.full(len(cells), np.nan)
        if cells.dtype.kind in "iufb":
            return np.asarray(cells.astype(float), dtype=float)
        rows = read_rows(cells.to_frame(node), [node], None, keep_rows=True)
        as_numbers = self.graph.replace(categorical=(), bins=None, continuous=node)
        column = interpret(node, rows.columns[node], rows.weights, as_numbers, reading.calendar)
        assert isinstance(column, Continuous)
        return column.values

    def _numbers(self, node: str) -> Floats:
        values, kernel = self._as_numbers(node), self.kernels[node]
        wrong = np.isinf(values)
        if self.strict and isinstance(kernel, LawKernel):
            wrong |= ~kernel.law.admits(values) & ~np.isnan(values)
        if wrong.any():
            family = kernel.law.family if isinstance(kernel, LawKernel) else "normal"
            raise DataError(
                f"Column {node!r} holds {listing(np.unique(values[wrong]).tolist(), 3)}, outside the "
                f"support of its family, {family!r}. Mend those cells, or choose another with mechanisms=."
            )
        return values

    def _factorized(self, node: str, part: int) -> tuple[Codes, "pd.Series[Any]"]:
        codes, distinct = pd.factorize(self.frame.iloc[:, self._places[node][part]], use_na_sentinel=False)
        self._distinct[f"{node} {part}"] = found = codes, pd.Series(distinct)
        return found

    def _codes(self, node: str) -> Codes:
        levels, reading = self.kernels[node].levels, self.readings.get(node)
        parts = [self._factorized(node, part) for part in range(len(self._places[node]))]
        (cell, _), *others = parts
        texts = [[MISSING if pd.isna(one) else label(one) for one in part] for _, part in parts]
        labels = texts[0]
        if others:
            cell, examples = joint_codes([(codes, len(part)) for codes, part in parts], len(self))
            cells = (
                [own[codes[row]] for own, (codes, _) in zip(texts, parts, strict=True)] for row in examples
            )
            labels = [MISSING if MISSING in one else INTERSECTION.join(one) for one in cells]
        elif reading and reading.cuts is not None and not set(labels) <= {*levels, MISSING}:
            assert reading.medians is not None
            numbers = np.append(self._as_numbers(node), reading.medians)
            column = Continuous(node, numbers, np.isnan(numbers) * 1, (MISSING,), calendar=reading.calendar)
            bins = binned(column, tuple(reading.cuts), np.ones(len(numbers), int))
            codes = self._matched(node, levels, bins.levels, strict=False)[bins.codes]
            self._bins[node] = dict(zip(codes[len(self) :].tolist(), reading.medians, strict=True))
            return codes[: len(self)]
        return self._matched(node, levels, labels, self.strict)[cell]

    @staticmethod
    def _matched(node: str, levels: Levels, labels: Sequence[str], strict: bool) -> Codes:
        known = list(map(label, levels))
        places = {text.casefold(): place for place, text in enumerate(known)}
        words, found = unknown_among(labels), []
        for text in labels:
            if (place := places.get(text.casefold())) is None and (place := find_label(text, known)) is None:
                blank = text.casefold() in _BLANKS or text in words
                if strict and not blank:
                    raise DataError(
                        f"Column {node!r} holds {text!r}, a level that the model has not seen."
                        f"{suggestion(text, known)} It knows {listing(levels)}."
                    )
                place = places.get(MISSING, -1) if blank else -1
            found.append(place)
        return np.array(found, dtype=np.intp)

    def with_values(self, changes: Values, shown: Collection[str] = ()) -> pd.DataFrame:
        """A copy of the rows with these values. A blank stays blank, except in the ``shown`` nodes."""
        frame = self.frame.copy()
        for node, values in changes.items():
            if (own := self.values.get(node)) is not None and values is not own:
                self._put(frame, node, values if node in shown else np.where(is_blank(own), own, values))
        return frame

    def _put(self, frame: pd.DataFrame, node: str, values: Array) -> None:
        levels, place = self.kernels[node].levels, self._places[node][0]
        if node in self._bins:
            medians = np.array([self._bins[node].get(code, np.nan) for code in range(len(levels))])
            values = np.where(values == self.values[node], self._as_numbers(node), medians[values])
        elif levels:
            joined = len(self._places[node]) > 1
            for part, place in enumerate(self._places[node]):
                own = [level.split(INTERSECTION)[part] for level in levels] if joined else levels
                frame.isetitem(place, self._labelled(node, part, own, values))
            return
        dtype: Any = self._cells(node).dtype
        cells: Any = pd.Series(values)
        if (calendar := self.readings.get(node, Reading()).calendar) is not None:
            cells = pd.Series(calendar.typed(np.nan_to_num(values))).mask(cells.isna())
            if isinstance(dtype, pd.DatetimeTZDtype):
                cells = cells.dt.tz_localize("UTC").astype(dtype)
        elif dtype.kind == "f":
            cells = cells.astype(dtype)
        elif dtype.kind in "iu" and np.array_equal(np.rint(values), values, equal_nan=True):
            wide = cells.astype("int64" if isinstance(dtype, np.dtype) else "Int64")
            limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
            cells = wide.astype(dtype) if wide.dropna().between(limits.min, limits.max).all() else wide
        frame.isetitem(place, cells.array)

    def _labelled(self, node: str, part: int, levels: Sequence[Any], values: Codes) -> Any:
        """Each level as the rows spell it, where they do."""
        codes, distinct = self._distinct[f"{node} {part}"]
        spelt, pool = [MISSING if pd.isna(one) else label(one) for one in distinct], distinct.tolist()
        as_text, places = any(isinstance(one, str) for one in pool), np.zeros(len(levels), dtype=np.intp)
        for code in np.flatnonzero(np.bincount(values + 1)[1:]).tolist():
            if (place := find_label(level := levels[code], spelt)) is None:
                place = len(pool)
                pool.append(None if level == MISSING else label(level) if as_text else level)
            places[code] = place
        if isinstance(dtype := distinct.dtype, pd.CategoricalDtype):
            new = [one for one in dict.fromkeys(pool) if not pd.isna(one) and one not in dtype.categories]
            dtype = pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered) if new else dtype
        cells = pd.Series(pool, dtype=None if dtype.kind in "iufb" and len(pool) > len(distinct) else dtype)
        return cells.array.take(np.where(values == self.values[node], codes, places[values]))
