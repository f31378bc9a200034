"""Non-redundant clustering after Gondek and Hofmann, as a scikit-learn clusterer."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import validate_data

from causalfair.arguments import check_choice, check_count, check_number, random_source
from causalfair.data.alignment import refuse_reordered
from causalfair.data.columns import MISSING, Codes, Floats, joint_codes
from causalfair.data.labels import label
from causalfair.data.sample import Sample
from causalfair.data.sources import find_column, read_frame, read_rows
from causalfair.data.table import tally
from causalfair.errors import DataError, listing
from causalfair.limits import refuse_past, within_memory
from causalfair.models.archive import Saveable
from causalfair.models.clustering.bottleneck import anneal
from causalfair.models.clustering.families import Family, Multinomial, Normal, group_moments
from causalfair.models.clustering.redundancy import Redundancy
from causalfair.models.clustering.rows import Rows, arrange
from causalfair.models.clustering.starts import Starts, find_starts
from causalfair.models.weights import row_weights
from causalfair.threads import one_thread

FEATURES = ("auto", "counts", "continuous", "standardized")
_FEWEST_COUNT_COLUMNS = 6  # Fewer columns of whole numbers are more often rounded measurements.
_CLEAR_SEPARATION = 4.0  # Cutting a normal cloud in two gives 2.7, and a uniform one 3.5.
MAX_WORKING_CELLS = 100_000_000
MAX_CLUSTERS = 1_000
MAX_PARAMETERS = 20_000_000
_LARGEST_VALUE = 1e100  # Squares must not overflow.


class NonRedundantClustering(Saveable, ClusterMixin, BaseEstimator):
    """The clusters that say most about the features beyond what a known grouping says.

    Parameters
    ----------
    n_clusters : int, default 2
    features : {"auto", "counts", "continuous", "standardized"}, default "auto"
        Counts, measurements in one unit, or measurements in unlike units. "auto" decides from the data.
    coordination : float, default 4
        The weight of the term that gives a cluster the same meaning in every known group.
    n_init : int, default 10
        Starts. Those that begin alike are annealed once, and the worse half are dropped at each temperature.
    max_iter, tol : int and float, default 50 and 1e-4
        At each temperature, the most iterations, and the relative gain below which they stop.
    random_state : int, RandomState or None, default 0
        Seeds the starts.

    Attributes
    ----------
    labels_ : Each row's cluster, numbered from the largest.
    redundancy_ : How much the clusters still tell about the known groups.
    information_ : The log-likelihood that the clusters add to the known groups. For counts, I(C; Y | Z).
    objective_path_, temperature_path_ : The kept run, iteration by iteration. The objective never falls.
    features_ : The reading of the features that was used.

    References
    ----------
    Gondek and Hofmann (2004). Non-redundant data clustering. ICDM.

    Examples
    --------
    >>> import causalfair as cf
    >>> X, known = [[0, 0.1], [0, 1.1], [9, 0.2], [9, 1.2]], ["a", "a", "b", "b"]
    >>> model = cf.models.NonRedundantClustering().fit(X, known=known)
    >>> model.redundancy_.npi
    0.0
    """

    _unsaved = ("labels_", "redundancy_")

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

    @within_memory
    def fit(self, X: Any, y: Any = None, *, known: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows.

        Parameters
        ----------
        X : array-like, sparse matrix or Sample
            A ``Sample``'s weights serve as ``sample_weight``, and its sampling columns are no features.
        y : ignored
        known : array-like, optional
            Each row's known label or labels.
        sample_weight : array-like, optional

        Returns
        -------
        NonRedundantClustering

        Examples
        --------
        >>> import causalfair as cf
        >>> X, known = [[0, 0.1], [0, 1.1], [9, 0.2], [9, 1.2]], ["a", "a", "b", "b"]
        >>> model = cf.models.NonRedundantClustering().fit(X, known=known)
        """
        self._check_parameters()
        independent = not Sample.of(X).columns
        X, sample_weight = _without_sampling(X, sample_weight)
        refuse_reordered(X, known=known, sample_weight=sample_weight)
        X = self._validated(X, reset=True)
        groups, self._groups = known_groups(known, X.shape[0])
        weights = row_weights(sample_weight, X.shape[0])
        self._check_sizes(X, weights, known is not None)
        rng = random_source(self.random_state)
        with one_thread():
            self.features_, self._family, rows, starts = read_features(
                X, groups, weights, self.features, self.n_clusters, self.n_init, rng
            )
            run = anneal(
                rows, self._family, starts, self.n_clusters, float(self.coordination), self.max_iter, self.tol
            )
            self._rule = run.rule(run.temperatures[-1])
            labels = self._rule.labels(rows)
        self._order = np.argsort(-np.bincount(labels, weights, self.n_clusters), kind="stable")
        self.labels_ = np.argsort(self._order)[labels]
        self.information_ = run.information
        self.objective_path_, self.temperature_path_ = np.array(run.objectives), np.array(run.temperatures)
        self.n_iter_ = len(run.objectives)
        counts = tally([groups, self.labels_], (len(self._groups), self.n_clusters), weights)
        self.redundancy_ = Redundancy(
            counts, tuple(", ".join(group) or "all" for group in self._groups), independent
        )
        return self

    @within_memory
    def predict(self, X: Any, *, known: Any = None) -> Codes:
        """Give the clusters of new rows.

        Parameters
        ----------
        X : array-like or sparse matrix
        known : array-like, optional
            Each row's known group, which must have been seen in fitting.

        Returns
        -------
        numpy.ndarray

        Examples
        --------
        >>> import causalfair as cf
        >>> X, known = [[0, 0.1], [0, 1.1], [9, 0.2], [9, 1.2]], ["a", "a", "b", "b"]
        >>> model = cf.models.NonRedundantClustering().fit(X, known=known)
        >>> model.predict([[9, 1.0]], known=["b"]).tolist() == [model.labels_[3]]
        True
        """
        self._check_fitted()
        X, _ = _without_sampling(X, None)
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
        rows = arrange(
            suited_to(self.features_, X), groups, np.ones(len(groups)), self._family, len(self._order)
        )
        return np.argsort(self._order)[self._rule.labels(rows)]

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
        refuse_past(MAX_WORKING_CELLS, X.shape[0] * self.n_clusters, "rows times clusters", "Use fewer.")

    def _check_parameters(self) -> None:
        check_choice("features", self.features, FEATURES)
        for name in ("n_clusters", "n_init", "max_iter"):
            check_count(name, getattr(self, name))
        for name in ("coordination", "tol"):
            check_number(name, getattr(self, name), 0, _LARGEST_VALUE)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_iter_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Reading(NamedTuple):
    features: str
    family: Family
    rows: Rows
    starts: Starts


def read_features(
    X: Any,
    groups: Codes,
    weights: Floats,
    declared: str,
    n_clusters: int,
    n_init: int,
    rng: np.random.RandomState,
) -> Reading:
    """The likeliest reading, unless it shows no clearly separate clusters and another does."""
    likeliest = None
    for features in _candidates(X, groups, weights) if declared == "auto" else [declared]:
        cells = suited_to(features, X)
        family = (
            Multinomial.of(cells, groups, weights)
            if features == "counts"
            else Normal.of(cells, groups, weights, standardize=features == "standardized")
        )
        rows = arrange(cells, groups, weights, family, n_clusters)
        if rows.weights.any() and (starts := find_starts(rows, family, n_clusters, n_init, rng)):
            reading = Reading(features, family, rows, starts)
            if starts.separation >= _CLEAR_SEPARATION:
                return reading
            likeliest = likeliest or reading
    if likeliest is None:
        raise DataError(
            f"Once the known groups are allowed for, too few rows differ to make {n_clusters:,} clusters. "
            "Ask for fewer clusters, or give more features."
        )
    return likeliest


def _candidates(X: Any, groups: Codes, weights: Floats) -> list[str]:
    if issparse(X) and X.min() >= 0:
        return ["counts"]
    if X.min() < 0 or (np.rint(X) != X).any():
        return ["continuous", "standardized"]
    _, variances = group_moments(X, groups, weights)
    # A count varies about as much as its mean, or more.
    too_steady = variances < 0.4 * (weights @ X) / weights.sum()
    if X.shape[1] >= _FEWEST_COUNT_COLUMNS and too_steady.mean() < 0.1:
        return ["counts", "continuous"]
    return ["continuous", "counts", "standardized"]


def suited_to(features: str, X: Any) -> Any:
    """The table as this reading needs it: counts are not negative, and measurements are dense."""
    if features == "counts":
        if X.min() < 0:
            raise DataError(
                f"Counts cannot be negative; X holds {X.min():g}. Mend it, or use features='continuous'."
            )
        return csr_array(X) if issparse(X) else X
    if not issparse(X):
        return X
    refuse_past(MAX_WORKING_CELLS, X.shape[0] * X.shape[1], "continuous cells", "Use fewer features.")
    return X.toarray()


def known_groups(known: Any, rows: int) -> tuple[Codes, list[tuple[str, ...]]]:
    """Each row's group, and the groups' labels. Several columns are crossed; a missing label is a label."""
    if known is None:
        return np.zeros(rows, dtype=int), [()]
    try:
        frame = read_frame(known) if hasattr(known, "columns") else pd.DataFrame(known)
        columns = [pd.factorize(cells, sort=True) for _, cells in frame.items()]
    except (TypeError, ValueError) as error:
        raise DataError("known must hold a label for each row of X, in one column or several.") from error
    if len(frame) != rows:
        raise DataError(f"known has {len(frame):,} rows and X has {rows:,}. Give one label for each row.")
    groups, example = joint_codes([(codes + 1, len(values) + 1) for codes, values in columns], rows)
    labels = [np.array([*map(label, values), MISSING])[codes[example]].tolist() for codes, values in columns]
    return groups, list(zip(*labels, strict=True)) or [()]


def _without_sampling(X: Any, sample_weight: Any) -> tuple[Any, Any]:
    """A Sample's features without the columns of its sampling, and its weights."""
    if not isinstance(X, Sample) or not X.columns:
        return Sample.of(X).data, sample_weight
    frame = read_frame(X)
    if X.weights is not None:
        if sample_weight is not None:
            raise DataError("The Sample has weights, and sample_weight is given too. Give one of them.")
        design = read_rows(Sample(frame, X.weights), [], None, keep_rows=True).design
        sample_weight = design and design.weight
    places = [place for name in X.columns for place in find_column(name, list(frame.columns))]
    return frame.drop(columns=frame.columns[places]), sample_weight
