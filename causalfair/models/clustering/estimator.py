"""Non-redundant clustering after Gondek and Hofmann, as a scikit-learn clusterer."""

from numbers import Real
from typing import Any, Self

import jax
import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from causalfair.arguments import check_count, random_source
from causalfair.data.alignment import refuse_reordered
from causalfair.data.columns import Codes, Floats
from causalfair.display.progress import progress
from causalfair.errors import CausalFairError, DataError, listing
from causalfair.limits import refuse_past
from causalfair.models.clustering.bottleneck import COOLING, Run, anneal, assign
from causalfair.models.clustering.inputs import MAX_WORKING_CELLS, known_groups, row_weights, suited_to
from causalfair.models.clustering.readings import FEATURES, Reading, read_features
from causalfair.models.clustering.redundancy import Redundancy
from causalfair.models.clustering.rows import Rows, arrange

MAX_CLUSTERS = 1_000
MAX_PARAMETERS = 50_000_000
_LARGEST_VALUE = 1e100  # Squares must not overflow.


class NonRedundantClustering(ClusterMixin, BaseEstimator):
    """The clusters that say most about the features beyond what a known grouping says.

    Parameters
    ----------
    n_clusters : int
    features : {"auto", "counts", "continuous", "standardized"}
        Counts, measurements in one unit, or measurements in unlike units. "auto" decides from the data.
    coordination : float
        The weight of the term that gives a cluster the same meaning in every known group.
    n_init : int
        Restarts. The one with the highest objective is kept.
    max_iter, tol : int, float
        At each temperature, the most iterations, and the relative gain below which they stop.
    random_state : int, RandomState or None

    Attributes
    ----------
    labels_ : Each row's cluster, numbered from the largest.
    redundancy_ : How much the clusters still tell about the known groups.
    information_ : The log-likelihood that the clusters add to the known groups. For counts, I(C; Y | Z).
    objective_path_, temperature_path_ : The kept run, iteration by iteration. The objective never falls.
    features_ : The reading of the features that was used.
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        features: str = "auto",
        coordination: float = 4.0,
        n_init: int = 10,
        max_iter: int = 50,
        tol: float = 1e-4,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.features = features
        self.coordination = coordination
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, known: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of ``X``. ``known`` holds each row's known label or labels; ``y`` is ignored."""
        self._check_parameters()
        refuse_reordered(X, known=known, sample_weight=sample_weight)
        X = self._validated(X, reset=True)
        groups, self._groups = known_groups(known, X.shape[0])
        weights = row_weights(sample_weight, X.shape[0])
        self._check_sizes(X, weights, known is not None)
        rng = random_source(self.random_state)
        with jax.enable_x64(True):
            reading = read_features(X, groups, weights, self.features, self.n_clusters, self.n_init, rng)
            run = self._best_run(reading)
            self.features_, self._family, self._rule = reading.features, reading.family, run.last.rule
            labels = self._likeliest(reading.rows, reading.places)
        self._order = np.argsort(-np.bincount(labels, weights, self.n_clusters), kind="stable")
        self.labels_ = np.argsort(self._order)[labels]
        self.information_ = float(run.last.information)
        self.objective_path_, self.temperature_path_ = np.array(run.objectives), np.array(run.temperatures)
        self.n_iter_ = len(run.objectives)
        counts = np.zeros((len(self._groups), self.n_clusters))
        np.add.at(counts, (groups, self.labels_), weights)
        self.redundancy_ = Redundancy(counts, tuple(", ".join(group) or "all" for group in self._groups))
        return self

    def predict(self, X: Any, *, known: Any = None) -> Codes:
        """The clusters of new rows, whose known groups must have been seen in fitting."""
        check_is_fitted(self)
        refuse_reordered(X, known=known)
        X = self._validated(X, reset=False)
        codes, labels = known_groups(known, X.shape[0])
        fitted = {group: code for code, group in enumerate(self._groups)}
        if known is None and () not in fitted:
            raise DataError("The model was fitted with known=, so it needs known= for these rows too.")
        if unseen := [", ".join(group) for group in labels if group not in fitted]:
            raise DataError(
                f"The known groups {listing(unseen)} were not seen in fitting. Fit again with them."
            )
        groups = np.array([fitted[group] for group in labels])[codes]
        values, lengths = self._family.prepare(suited_to(self.features_, X), groups)
        with jax.enable_x64(True):
            return np.argsort(self._order)[self._likeliest(*arrange(values, groups, lengths))]

    def _likeliest(self, rows: Rows, places: Codes) -> Codes:
        return np.asarray(np.asarray(assign(rows, self._rule))[places].argmax(axis=1))

    def _best_run(self, reading: Reading) -> Run:
        rows, family, starts = reading.rows, reading.family, reading.starts
        coordination = float(self.coordination)
        temperatures = [0.5 * (1 + coordination) * starts.merging_temperature * step for step in COOLING]
        runs = (
            anneal(rows, family, start, self.n_clusters, temperatures, coordination, self.max_iter, self.tol)
            for start in progress(starts.labellings, "Annealing")
        )
        return max(runs, key=lambda run: run.objectives[-1])

    def _validated(self, X: Any, reset: bool) -> Any:
        try:
            X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=reset)
        except ValueError as error:
            # After NaN, scikit-learn goes on to advise supervised learners.
            cause = str(error).partition(f"\n{type(self).__name__} does not accept")[0]
            raise DataError(f"X must be a table of finite numbers. {cause}") from error
        if max(X.max(), -X.min()) > _LARGEST_VALUE:
            raise DataError(f"X holds values beyond ±{_LARGEST_VALUE:g}. Rescale them.")
        return X

    def _check_sizes(self, X: Any, weights: Floats, has_known: bool) -> None:
        rows, groups = np.count_nonzero(weights), len(self._groups)
        if self.n_clusters > rows:
            raise DataError(
                f"There are more clusters ({self.n_clusters}) than rows (n_samples={rows}). Ask for fewer."
            )
        if has_known and 2 * groups > max(rows, weights.sum()):
            raise DataError(
                f"known has {groups:,} different values in {rows:,} rows, which leaves little to compare "
                "within a group. Give labels, not measurements or identifiers: bin or pool the values."
            )
        refuse_past(MAX_CLUSTERS, self.n_clusters, "clusters", "Ask for fewer.")
        remedy = "Use fewer clusters, features or known groups."
        refuse_past(MAX_PARAMETERS, groups * self.n_clusters * X.shape[1], "parameters", remedy)
        entries = X.nnz if issparse(X) else X.shape[0]
        refuse_past(MAX_WORKING_CELLS, entries * self.n_clusters, "working cells", remedy)

    def _check_parameters(self) -> None:
        if self.features not in FEATURES:
            raise CausalFairError(f"features must be one of {listing(FEATURES)}; got {self.features!r}.")
        for name in ("n_clusters", "n_init", "max_iter"):
            check_count(name, getattr(self, name))
        for name in ("coordination", "tol"):
            if not (isinstance(value := getattr(self, name), Real) and 0 <= float(value) < np.inf):
                raise CausalFairError(f"{name} must be a finite number, 0 or more; got {value!r}.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
