"""The one design matrix, and the formula that builds it from encoded columns, for training and new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from causalfair.data.columns import Categorical, Codes, Column, Continuous, Floats
from causalfair.learners.basis import BLOCK, Basis
from causalfair.learners.cholesky import DAMPING, Root
from causalfair.learners.ranks import Terms
from causalfair.limits import refuse_past

TERM_PENALTY = 0.3  # The adaptive basis's ridge on a curve, and on a level.
LEVEL_PENALTY = 0.02
LINEAR_RIDGE = 1e-3  # The share of those that least squares needs.
MOST_DENSE_LEVELS = 150
MAX_TERMS = 2_500  # Not counting the levels of the column that has most.
MOST_LEVELS = 250  # Past this, a formula gives the rarest levels one column.
DOUBLE_DAMPING = 1e-12  # Covers double precision's rounding among collinear indicators.
INTERCEPT, MAIN, SPLINE = range(3)

# The disjoint levels' sums of squares, and the other columns' products with all. Both add over chunks.
CrossProducts: TypeAlias = list[Floats]


@dataclass(frozen=True)
class Design:
    """A design matrix with axes (column, row): the sparse ``levels``, then the dense ``terms``.

    Products are taken in the precision of ``terms``. With ``contrasts`` (column, coefficient), the columns'
    effects are that matrix times the coefficients.
    """

    levels: sparse.csr_array
    terms: Any
    level_count: int  # The first of the terms are levels too, where few enough to be faster dense.
    disjoint: int = 0  # The leading sparse levels that share no row.
    contrasts: sparse.csr_array | None = None
    store: Any = None  # ``terms`` and the spare room after them.

    @classmethod
    def of(cls, basis: Basis, spare: int = 0) -> "Design":
        """The adaptive basis, in single precision for speed, with room for ``spare`` more terms."""
        remedy = "Pool the rarer values of the features that have many, or adjust for fewer features."
        count, disjoint = basis.level_count, basis.levels[0].count if basis.levels else 0
        refuse_past(MAX_TERMS, basis.size - disjoint, "terms in a regression", remedy)
        dense = count if count <= MOST_DENSE_LEVELS else 0
        used = basis.size - count + dense
        store = np.empty((used + spare, basis.rows), dtype=np.float32)
        basis.write_curves(store[dense:used])
        if dense < count:
            return cls(basis.indicators(), store[:used], count, disjoint, store=store)
        basis.write_indicators(store[:dense])
        return cls(sparse.csr_array((0, basis.rows), dtype=np.float32), store[:used], count, store=store)

    @classmethod
    def of_matrix(cls, matrix: Any, contrasts: sparse.csr_array | None = None) -> "Design":
        """A dense or sparse matrix (row, column), in double precision."""
        rows, columns = matrix.shape
        if sparse.issparse(matrix):
            return cls(matrix.T.tocsr(), np.empty((0, rows)), columns, contrasts=contrasts)
        return cls(sparse.csr_array((0, rows)), np.asarray(matrix, dtype=float).T, 0, contrasts=contrasts)

    def __len__(self) -> int:
        return int(self.levels.shape[0]) + len(self.terms)

    @property
    def damping(self) -> float:
        return DAMPING if self.terms.dtype == np.float32 else DOUBLE_DAMPING

    def extended(self, terms: Terms) -> "Design":
        end = len(self.terms) + len(terms)
        self.store[len(self.terms) : end] = terms
        return replace(self, terms=self.store[:end])

    def penalties(self, logistic: bool = True) -> Floats:
        penalties = np.array([LEVEL_PENALTY, TERM_PENALTY]) * (1 if logistic else LINEAR_RIDGE)
        return np.repeat(penalties, [self.level_count, len(self) - self.level_count])

    def combine(self, coefficients: Floats, dtype: Any = float) -> Floats:
        """(target, coefficient) to (target, row)."""
        effects = coefficients if self.contrasts is None else (self.contrasts @ coefficients.T).T
        on_levels, on_terms = np.split(effects.astype(self.terms.dtype), [self.levels.shape[0]], axis=1)
        combined = np.asarray(on_terms @ self.terms, dtype=dtype)
        if on_levels.size:
            combined += on_levels @ self.levels
        return combined

    def products(self, vectors: Floats | Terms) -> Floats:
        """(vector, row) to (vector, coefficient)."""
        vectors = vectors.astype(self.terms.dtype, copy=False)
        products = np.asarray(vectors @ self.terms.T, dtype=float)
        if self.levels.shape[0]:
            products = np.hstack([(self.levels @ vectors.T).T, products])
        return products if self.contrasts is None else products @ self.contrasts

    def sparse_products(self, vectors: Any) -> Any:
        """The same for sparse vectors. The result is sparse too."""
        products = sparse.hstack([vectors @ self.levels.T, sparse.csr_array(vectors @ self.terms.T)])
        return products if self.contrasts is None else products @ self.contrasts

    def curvature(self, weights: Floats, penalties: Floats) -> Root:
        """The factor of the columns' weighted products, with the penalties on the diagonal."""
        return self.root(self.cross_products(weights), penalties)

    def cross_products(self, weights: Floats) -> CrossProducts:
        diagonal = self.levels[: self.disjoint] @ weights if self.disjoint else np.zeros(0)
        return [diagonal, self.gram(weights)]

    def root(self, products: CrossProducts, penalties: Floats) -> Root:
        """The products may be those of the leading columns alone."""
        diagonal, rows = products[0], products[1].copy()
        places = np.arange(len(rows))
        rows[places, self.disjoint + places] += penalties[self.disjoint + places]
        return Root.of(diagonal + penalties[: self.disjoint], rows, self.damping)

    def gram(self, weights: Floats) -> Floats:
        """The products under these weights, none negative, without the rows of the disjoint levels."""
        root, count = np.sqrt(weights).astype(self.terms.dtype), self.levels.shape[0]
        gram, across = np.zeros((len(self.terms),) * 2), np.zeros((count, len(self.terms)))
        if count:
            rooted = self.levels.astype(float)
            rooted.data *= np.sqrt(weights)[rooted.indices]
            by_row = rooted.T.tocsr()
            among = ((rooted[self.disjoint :] if self.disjoint else rooted) @ by_row).toarray()
            by_row = by_row.astype(self.terms.dtype, copy=False)
        size = max(BLOCK, 4 * count)
        for start in range(0, len(root) if len(self.terms) else 0, size):
            block = self.terms[:, start : start + size] * root[start : start + size]
            gram += block @ block.T
            if count:
                across += by_row[start : start + size].T @ block.T
        if count:
            gram = np.block([[among, across[self.disjoint :]], [across.T, gram]])
        return gram if self.contrasts is None else self.contrasts.T @ gram @ self.contrasts


@dataclass(frozen=True, eq=False)
class Indicators:
    """``column[code]`` is the place of a code's indicator among ``names``, or -1 if it has none."""

    column: Codes
    names: list[str]

    @classmethod
    def of(cls, codes: Codes, labels: Sequence[str], weights: Floats, baseline: bool = False) -> "Indicators":
        totals = np.bincount(codes, weights, len(labels))
        if baseline:
            own, rare = np.arange(len(totals)) != totals.argmax(), np.zeros(len(totals), dtype=bool)
        else:
            own = totals > (np.sort(totals)[-MOST_LEVELS] if len(totals) > MOST_LEVELS else 0)
            rare = (totals > 0) & ~own
        names = [label for label, kept in zip(labels, own, strict=True) if kept]
        column = np.where(own, np.cumsum(own) - 1, np.where(rare, own.sum(), -1))
        return cls(column, [*names, "(rare)"] if rare.any() else names)


@dataclass(frozen=True, eq=False)
class Curve:
    """A standardised straight line, and a linear spline through the knots that is level beyond them."""

    mean: float
    spread: float
    knots: Floats

    @classmethod
    def of(cls, column: Continuous, weights: Floats, knots: int) -> "Curve":
        # Quantiles of the distinct values, so that a column of mostly zeros still gets its knots.
        distinct = np.unique(column.values[column.markers == 0]) if knots else np.empty(0)
        places = np.unique(np.linspace(0, len(distinct) - 1, knots * (len(distinct) > 2)).round().astype(int))
        return cls(*mean_and_spread(column, weights), distinct[places] if len(places) > 1 else np.empty(0))

    def entries(self, column: Continuous) -> list[tuple[Any, Floats]]:
        """Places among the curve's own columns, and the values there. An unknown number sets none."""
        known = column.markers == 0
        values = np.where(known, column.values, self.mean)
        line = (0, (values - self.mean) / self.spread)
        if not self.knots.size:
            return [line]
        position = np.interp(values, self.knots, np.arange(len(self.knots)))
        left = np.minimum(position.astype(np.intp), len(self.knots) - 2)
        return [line, (left + 1, known * (1 - position + left)), (left + 2, known * (position - left))]


@dataclass(frozen=True, eq=False)
class Formula:
    """An intercept, then each column's indicators and, for a continuous one, its curve.

    ``names`` and ``kinds`` describe the matrix's columns. A level that training lacked sets none of them.
    """

    indicators: Mapping[str, Indicators]
    curves: Mapping[str, Curve]
    names: tuple[str, ...]
    kinds: Codes

    @classmethod
    def of(
        cls, columns: Mapping[str, Column], weights: Floats, *, knots: int = 0, baseline: bool = False
    ) -> "Formula":
        """With ``baseline``, every listed level but the commonest has an indicator, even an empty one."""
        indicators, curves, listed = {}, {}, [("intercept", INTERCEPT)]
        for name, column in columns.items():
            if isinstance(column, Categorical):
                indicators[name] = Indicators.of(column.codes, column.levels, weights, baseline)
            else:
                marked = weights * (column.markers > 0)
                indicators[name] = Indicators.of(column.markers, ("", *column.marker_labels), marked)
                curves[name] = Curve.of(column, weights, knots)
            listed += [(f"{name}={label}", MAIN) for label in indicators[name].names]
            if name in curves:
                listed += [(name, MAIN), *((f"{name} near {knot:g}", SPLINE) for knot in curves[name].knots)]
        names, kinds = zip(*listed, strict=True)
        return cls(indicators, curves, names, np.array(kinds))

    @property
    def starts(self) -> dict[str, int]:
        """The place of each column's first indicator in the matrix. Its curve follows its indicators."""
        starts, start = {}, 1
        for name, indicators in self.indicators.items():
            starts[name] = start
            start += len(indicators.names) + (1 + len(self.curves[name].knots) if name in self.curves else 0)
        return starts

    def matrix(self, columns: Mapping[str, Column], rows: int) -> sparse.csr_array:
        """The matrix (row, column) of columns that are coded as in training."""
        entries: list[tuple[Any, Any]] = [(0, 1.0)]
        for name, start in self.starts.items():
            column, indicators = columns[name], self.indicators[name]
            if indicators.names:
                place = indicators.column[column.codes if isinstance(column, Categorical) else column.markers]
                entries.append((start + np.maximum(place, 0), place >= 0))
            if isinstance(column, Continuous):
                line = start + len(indicators.names)
                entries += [(line + place, values) for place, values in self.curves[name].entries(column)]
        places = np.empty((len(entries), rows), dtype=np.int32)
        values = np.empty(places.shape)
        for index, entry in enumerate(entries):
            places[index], values[index] = entry
        starts = np.arange(0, places.size + 1, len(entries), dtype=np.int32 if places.size < 2**31 else int)
        matrix = sparse.csr_array((values.T.ravel(), places.T.ravel(), starts), shape=(rows, len(self.names)))
        matrix.eliminate_zeros()
        return matrix


def mean_and_spread(column: Continuous, weights: Floats) -> tuple[float, float]:
    """What standardises a column's known numbers. One that does not vary gets a spread of 1."""
    numbers, weights = column.values[column.markers == 0], weights[column.markers == 0]
    if not numbers.size or numbers.min() == numbers.max():
        return float(numbers[:1].sum()), 1.0
    mean = np.average(numbers, weights=weights)
    return float(mean), float(np.sqrt(np.average((numbers - mean) ** 2, weights=weights)))
