"""The one place that turns rows' influences into variances, by how the rows were sampled."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from causalfair.data.columns import Codes, Floats
from causalfair.data.dataset import Dataset
from causalfair.data.sample import Design

LEAST_CLUSTERS = 10
LEAST_CLUSTERS_IN_A_GROUP = 3
MOST_LEVERAGE = 0.95
WORKING_CORRELATION = 0.02  # Within clusters, for the degrees of freedom alone.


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
        return replace(self, influence=factor * self.influence)


@dataclass(frozen=True, eq=False)
class Sampling:
    """The people behind some rows. Entry ``i`` holds ``people[i]`` of them, who belong to row ``row[i]``.

    Without a ``design`` they are independent and equally weighted.
    """

    people: Floats
    row: Codes
    rows: int
    design: Design | None = None

    @classmethod
    def of(cls, dataset: Dataset) -> "Sampling":
        return cls.of_counts(dataset.weights, dataset.design)

    @classmethod
    def of_counts(cls, people: Any, design: Design | None = None) -> "Sampling":
        return cls(np.asarray(people, dtype=float), np.arange(len(people)), len(people), design)

    def merged(self, place: Codes) -> Self:
        """The same people, with row ``i`` merged into row ``place[i]``."""
        return replace(self, row=place[self.row], rows=int(place.max()) + 1)

    def take(self, rows: np.ndarray) -> "Sampling":
        """The people of the rows that this mask keeps."""
        kept = rows[self.row]
        design = self.design and self.design.take(kept)
        return Sampling(self.people[kept], (np.cumsum(rows) - 1)[self.row[kept]], int(rows.sum()), design)

    @cached_property
    def _mass(self) -> Floats:
        return self.people if self.design is None else self.people * self.design.weight

    @cached_property
    def weights(self) -> Floats:
        """Each row's total weight. An estimate is a function of the rows weighted so."""
        return np.bincount(self.row, self._mass, self.rows).astype(float)

    @property
    def head_counts(self) -> Floats:
        return np.bincount(self.row, self.people, self.rows).astype(float)

    @property
    def clustered(self) -> bool:
        return self._clusters is not None

    @cached_property
    def squares(self) -> Floats:
        """Each row's sum of squared weights."""
        squares = self.people if self.design is None else self.people * self.design.square
        return np.bincount(self.row, squares, self.rows).astype(float)

    @cached_property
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
        influences, design = np.nan_to_num(np.atleast_2d(influences)), self.design
        if design is None:
            return np.asarray((influences * self.weights) @ influences.T)
        # A stratum with one unit has no spread of its own, so that unit is measured from the grand mean.
        spare = np.where(design.units > 1, design.units - 1, np.inf)
        factor = (1 + 1 / spare)[design.stratum]
        if self._clusters is None:
            squares = np.bincount(self.row, self.people * design.square * factor, self.rows)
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

    def mean(self, values: Floats, members: Codes | Floats) -> Linearized:
        size = members @ self.weights
        mean = float(members * values @ self.weights / size) if size else np.nan
        return Linearized(mean, members * (values - mean) / (size or np.nan))

    def has_enough_clusters(self, group: Codes | Floats) -> bool:
        """Whether the variance of a comparison between these groups can be estimated."""
        if self.design is not None and self.weights.sum() ** 2 < LEAST_CLUSTERS * self.squares.sum():
            return False  # By Kish's effective size, a few rows carry all the weight.
        if self._clusters is None:
            return True
        members = sparse.csr_array((np.ones(self.rows), (np.arange(self.rows), group.astype(np.intp))))
        present = (self._clusters @ members).toarray() > 0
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
        design, clusters, influence = self.design, self._clusters, np.nan_to_num(part.influence)
        if design is None or design.cluster is None or clusters is None:
            units = self.head_counts
            leverage = np.minimum((terms**2).sum(axis=0) * self.weights / np.maximum(units, 1), MOST_LEVERAGE)
            squares, shares = self.squares * influence**2, self.squares * loading**2
            freedom = shares.sum() ** 2 / (shares**2 / np.maximum(units, 1) / (1 - leverage)).sum()
            applied = 1.0 if design is None else 1 - 1 / max(units.sum(), 2)
        else:
            information = clusters @ loading**2
            loaded = sparse.csr_array(clusters * loading)
            directions = (
                np.hstack([loaded @ terms.T, *([more(loaded)] if more else [])])
                / np.sqrt(information + 1e-300)[:, None]
            )
            leverage = np.minimum((directions**2).sum(axis=1), MOST_LEVERAGE)
            squares = (clusters @ influence) ** 2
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
        inflation = applied * (squares @ (1 / (1 - leverage))) / (squares.sum() + 1e-300)
        return replace(part.widened(np.sqrt(max(inflation, 1))), freedom=max(float(freedom), 1.0))

    def between(self, part: Linearized, group: Floats, loading: Floats | None = None) -> Linearized:
        """The same for a comparison of two groups' means. Without enough clusters there is no freedom."""
        members = np.array([1 - group, group])
        sizes = np.maximum(members @ self.weights, 1e-300)[:, None]
        loading = [-1, 1] @ (members / sizes) if loading is None else loading
        part = self.corrected(part, loading, members / np.sqrt(sizes))
        return part if self.has_enough_clusters(group) else replace(part, freedom=0.0)

    def gap(self, values: Floats, group: Floats) -> Linearized:
        """The mean where ``group`` is 1 less that where it is 0."""
        first, second = (self.mean(values, members) for members in (1 - group, group))
        gap = self.between(second - first, group)
        pooled = np.average((values - np.where(group, second.value, first.value)) ** 2, weights=self.weights)
        expected = pooled * sum(
            self.squares @ each / max(float(self.weights @ each), 1e-150) ** 2 for each in (1 - group, group)
        )
        return replace(
            gap, extra=float(np.sqrt(variance_shortfall(self.error(gap) ** 2, float(expected), gap.freedom)))
        )
