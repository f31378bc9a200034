"""The one place that turns rows' influences into variances, by how the rows were sampled."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from causalfair.data.columns import Codes, Floats, take_rows
from causalfair.data.dataset import Dataset
from causalfair.data.sample import Design
from causalfair.stats.chunks import as_floats, gathered, total
from causalfair.threads import lazy

LEAST_CLUSTERS = 10
LEAST_CLUSTERS_IN_A_GROUP = 3
MOST_LEVERAGE = 0.95
WORKING_CORRELATION = 0.02  # Within clusters, for the degrees of freedom alone.


def one_hot(codes: Codes, size: int) -> sparse.csr_array:
    """The indicators (code, row)."""
    rows = len(codes)
    return sparse.csc_array((np.ones(rows, np.float32), codes, np.arange(rows + 1)), (size, rows)).tocsr()


def variance_shortfall(observed: float, expected: float, freedom: float) -> float:
    """What to add to a variance from few people, who can happen to be all alike.

    It is kept above the share that two more degrees of freedom of the ``expected`` one would give.
    """
    return max(expected * 2 / (freedom + 2) - observed, 0)


@dataclass(frozen=True, eq=False)
class Linearized:
    """An estimator whose error is, to first order, the weighted sum of its rows' ``influence``.

    ``freedom`` is that of its variance's estimate, and 0 when there are too few clusters to make one.
    ``extra`` is a standard error that the influences do not show.
    """

    value: float
    influence: Floats
    freedom: float = np.inf
    extra: float = 0.0

    def __sub__(self, other: "Linearized") -> "Linearized":
        freedom, extra = min(self.freedom, other.freedom), float(np.hypot(self.extra, other.extra))
        return Linearized(self.value - other.value, self.influence - other.influence, freedom, extra)

    def widened(self, factor: float) -> "Linearized":
        return replace(self, influence=float(factor) * self.influence)


@dataclass(frozen=True, eq=False)
class Sampling:
    """The people behind some rows. Entry ``i`` holds ``people[i]`` of them, who belong to row ``row[i]``.

    Without a ``design`` they are independent and equally weighted.
    """

    people: Floats
    place: Codes | None  # None where each entry is a row.
    rows: int
    design: Design | None = None

    @classmethod
    def of(cls, dataset: Dataset) -> "Sampling":
        return cls.of_counts(dataset.weights, dataset.design)

    @classmethod
    def of_counts(cls, people: Any, design: Design | None = None) -> "Sampling":
        return cls(as_floats(people), None, len(people), design)

    @property
    def row(self) -> Codes:
        return np.arange(self.rows) if self.place is None else self.place

    def merged(self, place: Codes | None) -> Self:
        """The same people, with row ``i`` merged into row ``place[i]``."""
        if place is None:
            return self
        return replace(
            self, place=place if self.place is None else place[self.place], rows=int(place.max()) + 1
        )

    def take(self, rows: np.ndarray) -> "Sampling":
        """The people of the rows that this mask keeps."""
        kept = rows if self.place is None else rows[self.place]
        place = None if self.place is None else (np.cumsum(rows) - 1)[self.place[kept]]
        design = self.design and self.design.take(kept)
        return Sampling(take_rows(self.people, kept), place, int(rows.sum()), design)

    def _by_row(self, amounts: Floats) -> Floats:
        return amounts if self.place is None else np.bincount(self.place, amounts, self.rows).astype(float)

    @lazy
    def _mass(self) -> Floats:
        return self.people if self.design is None else self.people * self.design.weight

    @lazy
    def weights(self) -> Floats:
        """Each row's total weight. An estimate is a function of the rows weighted so."""
        return self._by_row(self._mass)

    @property
    def head_counts(self) -> Floats:
        return self.weights if self.design is None else self._by_row(self.people)

    @property
    def clustered(self) -> bool:
        return self._clusters is not None

    @lazy
    def squares(self) -> Floats:
        """Each row's sum of squared weights."""
        return self.weights if self.design is None else self._by_row(self.people * self.design.square)

    @lazy
    def _clusters(self) -> sparse.csr_array | None:
        """The weight that each cluster has in each row."""
        if self.design is None or self.design.cluster is None:
            return None
        shape = int(self.design.units.sum()), self.rows
        return sparse.csr_array((self._mass, (self.design.cluster, self.row)), shape)

    @property
    def cluster_shares(self) -> sparse.csr_array | None:
        """Each cluster's share of each row's weight."""
        return None if self._clusters is None else sparse.csr_array(self._clusters / self.weights)

    def covariance(self, influences: Any) -> Floats:
        """The covariance of estimators with these influences (estimator, row)."""
        parts, design = [influences] if np.ndim(influences[0]) == 0 else influences, self.design

        def stacked(rows: slice) -> Floats:
            return np.asarray(
                np.nan_to_num(np.array([part[rows] for part in parts], dtype=float), copy=False)
            )

        if design is None:
            return np.asarray(
                total(lambda rows: ((own := stacked(rows)) * self.weights[rows]) @ own.T, self.rows)
            )
        influences = stacked(slice(None))
        # A stratum with one unit has no spread of its own, so that unit is measured from the grand mean.
        spare = np.where(design.units > 1, design.units - 1, np.inf)
        factor = (1 + 1 / spare)[design.stratum]
        if self._clusters is None:
            squares = self._by_row(self.people * design.square * factor)
            products = (influences * squares) @ influences.T
        else:
            totals, factors = self._clusters @ influences.T, np.ones(self._clusters.shape[0])
            factors[design.cluster] = factor
            products = (totals.T * factors) @ totals
        strata = (
            sparse.csr_array((self._mass, (design.stratum, self.row)), (len(spare), self.rows)) @ influences.T
        )
        return np.asarray(products - (strata.T / spare) @ strata)

    def error(self, part: Linearized) -> float:
        """The standard error."""
        return float(np.sqrt(max(self.covariance(part.influence).item(), 0) + part.extra**2))

    def scores(self, products: Floats) -> Floats:
        """For each of these (statistic, row), its weighted sum over the root of its units' sum of squares.

        This self-normalised z errs on the safe side however few or unequal the clusters.
        """
        clusters = self._clusters
        squares = (
            products**2 @ self.squares if clusters is None else ((clusters @ products.T) ** 2).sum(axis=0)
        )
        return np.asarray(products @ self.weights / np.sqrt(squares + 1e-300))

    def level_scores(self, products: Floats, codes: Codes) -> Floats:
        """The same for the products within each level."""
        levels = sparse.csr_array((products, (np.arange(self.rows), codes.astype(np.intp))))
        clusters = self._clusters
        squares = (
            self.squares @ levels.power(2) if clusters is None else (clusters @ levels).power(2).sum(axis=0)
        )
        return np.asarray(self.weights @ levels / np.sqrt(squares + 1e-300))

    def design_effect(self, influence: Floats) -> float:
        """The variance over that of as many independent people as the weights sum to, and at least 1."""
        centred = influence - np.average(influence, weights=self.weights)
        return max(float(self.covariance(centred).item() / (centred**2 @ self.weights + 1e-300)), 1.0)

    def mean(self, values: Codes | Floats, members: Codes | Floats) -> Linearized:
        def sums(rows: slice) -> list[Floats]:
            weights = members[rows] * self.weights[rows]
            return [weights.sum(), weights @ values[rows]]

        size, amount = total(sums, self.rows)
        mean = float(amount / size) if size else np.nan
        return Linearized(
            mean, gathered(lambda rows: members[rows] * (values[rows] - mean) / (size or np.nan), self.rows)
        )

    def has_enough_clusters(self, group: Codes | Floats) -> bool:
        """Whether the variance of a comparison between these groups can be estimated."""
        if self.design is not None and self.weights.sum() ** 2 < LEAST_CLUSTERS * self.squares.sum():
            return False  # By Kish's effective size, a few rows carry all the weight.
        if self._clusters is None:
            return True
        present = (self._clusters @ one_hot(group.astype(np.intp), int(group.max()) + 1).T).toarray() > 0
        in_groups = present.sum(axis=0)
        few = (in_groups > 0) & (in_groups < LEAST_CLUSTERS_IN_A_GROUP)
        return bool(present.any(axis=1).sum() >= LEAST_CLUSTERS and few.sum() < 1 + (len(few) - 2) / 2)

    def corrected(
        self, part: Linearized, loading: Floats, terms: Floats, more: Callable[[Any], Floats] | None = None
    ) -> Linearized:
        """Allow for residuals' being smaller than errors, and set the degrees of freedom.

        The estimate is near the weighted sum of ``loading`` times the outcomes, and its residuals come from a
        regression on ``terms`` (term, row), which are orthonormal under the weights. After Bell and McCaffrey
        (2002), with each cluster's leverage taken along the loading. ``more`` gives the products of a sparse
        (cluster, row) matrix with further such terms, too many to hold.
        """
        design, clusters = self.design, self._clusters
        if design is None or design.cluster is None or clusters is None:
            people = self.head_counts

            def sums(rows: slice) -> Floats:
                units, own = np.maximum(people[rows], 1), self.squares[rows]
                leverage = np.minimum(
                    (terms[:, rows] ** 2).sum(axis=0) * self.weights[rows] / units, MOST_LEVERAGE
                )
                squares, shares = (own * each[rows].astype(float) ** 2 for each in (part.influence, loading))
                squares = np.nan_to_num(squares, copy=False)
                spreads = shares**2 / units / (1 - leverage)
                return np.asarray(np.sum([squares, squares / (1 - leverage), shares, spreads], axis=1))

            plain, inflated, share, spread = total(sums, self.rows)
            freedom, applied = share**2 / spread, 1.0 if design is None else 1 - 1 / max(people.sum(), 2)
        else:
            information = clusters @ loading**2
            loaded = sparse.csr_array(clusters * loading)
            directions = (
                np.hstack([loaded @ terms.T, *([more(loaded)] if more else [])])
                / np.sqrt(information + 1e-300)[:, None]
            )
            leverage = np.minimum((directions**2).sum(axis=1), MOST_LEVERAGE)
            squares = (clusters @ np.nan_to_num(part.influence)) ** 2
            plain, inflated = squares.sum(), squares @ (1 / (1 - leverage))
            shares = np.bincount(
                design.cluster, self.people * design.square * loading[self.row] ** 2, len(squares)
            ).astype(float)
            shares += WORKING_CORRELATION * (clusters @ loading) ** 2
            scaled = shares / (1 - leverage)
            off_diagonal = np.sum(((directions.T * scaled) @ directions) ** 2) - np.sum(
                (scaled * leverage) ** 2
            )
            freedom = min(
                shares.sum() ** 2 / (shares @ shares + max(off_diagonal, 0)),
                np.sum(design.units - 1) or np.inf,
            )
            applied = 1 - 1 / max(len(squares), 2)
        inflation = applied * inflated / (plain + 1e-300)
        return replace(part.widened(np.sqrt(max(inflation, 1))), freedom=max(float(freedom), 1.0))

    def _group_sums(self, amounts: Floats, group: Codes | Floats) -> Floats:
        return np.array(
            total(lambda rows: [(1 - group[rows]) @ amounts[rows], group[rows] @ amounts[rows]], self.rows)
        )

    def between(self, part: Linearized, group: Codes | Floats, loading: Floats | None = None) -> Linearized:
        """The same for a comparison of two groups' means. Without enough clusters there is no freedom."""
        first, second = np.maximum(self._group_sums(self.weights, group), 1e-300)
        if loading is None:
            loading = gathered(lambda rows: group[rows] / second - (1 - group[rows]) / first, self.rows)
        terms = gathered(lambda rows: [(1 - group[rows]) / first**0.5, group[rows] / second**0.5], self.rows)
        part = self.corrected(part, loading, terms)
        return part if self.has_enough_clusters(group) else replace(part, freedom=0.0)

    def gap(self, values: Floats, group: Codes | Floats) -> Linearized:
        """The mean where ``group`` is 1 less that where it is 0."""
        first, second = (self.mean(values, members) for members in (1 - group, group))
        means, gap = (second.value, first.value), second - first
        del first, second
        gap = self.between(gap, group)
        squares = total(
            lambda rows: (values[rows] - np.where(group[rows], *means)) ** 2 @ self.weights[rows], self.rows
        )
        sizes = np.maximum(self._group_sums(self.weights, group), 1e-150)
        expected = squares / self.weights.sum() * np.sum(self._group_sums(self.squares, group) / sizes**2)
        shortfall = variance_shortfall(self.error(gap) ** 2, float(expected), gap.freedom)
        return replace(gap, extra=float(np.sqrt(shortfall)))
