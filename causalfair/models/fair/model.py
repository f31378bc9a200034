"""What fair classifiers and regressors share: reading people, refusing a leak, and the report."""

from collections.abc import Callable, Hashable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from causalfair.data.columns import Codes, Floats, as_amount, distinct_codes
from causalfair.data.encoding import Encoding, FramedDataset
from causalfair.data.labels import folded
from causalfair.data.sources import sample_of
from causalfair.data.table import tally
from causalfair.display.privacy import MIN_CELL, check_min_cell
from causalfair.errors import DataError, suggestion
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import within_memory
from causalfair.models.fair.estimator import GraphEstimator
from causalfair.models.fair.measures import direct_effect, measure, merits
from causalfair.models.fair.recoding import are_codes, original_labels
from causalfair.models.fair.reports import Report
from causalfair.models.fair.target import learn_cuts

T = TypeVar("T")

_MOST_MOVED = 200_000  # Rows times groups that are predicted for the direct effect.
_FEWEST_TO_COPY = 20  # Among fewer people a feature can match the outcome by chance.
_LEAST_AGREEMENT, _LEAST_CORRELATION = 0.99, 0.99999


@dataclass(eq=False, repr=False)
class FairModel(GraphEstimator):
    """A subclass supplies ``_target``, ``_train`` and ``_values``: chances of acceptance, or amounts."""

    _: KW_ONLY
    min_cell: int = MIN_CELL

    _unsaved: ClassVar[tuple[str, ...]] = ("_notes", "_callers_labels", "conjugate_", "group_shares_")
    _original_labels = None  # By code, where scikit-learn has recoded the outcome.
    _cache = cast(dict[Hashable, Any] | None, None)
    by_member_ = False  # Whether the model tells more groups apart than the two sides.

    @property
    def _numeric(self) -> bool:
        return False

    @property
    def _is_blind(self) -> bool:
        return False

    @property
    def _promises_target(self) -> bool:
        return False

    def _target(self) -> str | None:
        raise NotImplementedError

    def _train(self, people: FramedDataset) -> Floats:
        """Fit, and give the values that the training rows are reported by."""
        raise NotImplementedError

    def _values(self, people: FramedDataset) -> Floats:
        raise NotImplementedError

    def _prepared(self, people: FramedDataset) -> FramedDataset:
        """The training rows as the model takes them."""
        return people

    def _remarks(self, report: Any) -> list[str]:
        return []

    @property
    def _runs_users_code(self) -> bool:
        """Such code may not bear several threads."""
        return False

    def _cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """A frontier's copies of one model share, within a fold, what their constraint does not change."""
        if self._cache is not None and key not in self._cache:
            self._cache[key] = make()
        return make() if self._cache is None else self._cache[key]

    def _over_sides(
        self, values_of: Callable[[FramedDataset], Floats], people: FramedDataset, known: Any, share: Floats
    ) -> Floats:
        """A row whose group is not ``known`` is a mixture of the sides, with this ``share`` unprotected."""
        values, others = np.empty(len(people)), people.take(~known)
        first, second = (values_of(self.encoding_.as_group(others, side)) for side in (0, 1))
        values[~known] = first + share[~known] * (second - first)
        if known.any():
            values[known] = values_of(people.take(known))
        return values

    def _check_settings(self) -> None:
        super()._check_settings()
        check_min_cell(self.min_cell)

    @within_memory
    @within_memory
    def fit(self, X: Any, y: Any = None, counts: Any = None, *, sample_weight: Any = None) -> Self:
        """Learn to predict the outcome, within the model's target.

        Parameters
        ----------
        X : data frame, path, Sample or array
            Rows with the sensitive column and the features. A ``Sample``'s weights are used.
        y : array-like, optional
            The outcome of each row. By default it is read from ``X``.
        counts : str or array-like, optional
            How many people each row stands for, as a column's name or as numbers.
        sample_weight : array-like, optional
            Sampling weights, as in a ``Sample``. Only their ratios matter.

        Returns
        -------
        estimator
            The model itself. ``FitError`` is raised in place of a model that has failed.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> model.report_.people
        4526
        """
        self.__dict__.pop("report_", None)
        self._check_settings()
        if not self._numeric:
            self._original_labels = original_labels(y, self.graph, self._callers_labels)
        X = self._named(X, fitting=True)
        _check_outcome(X, y, self.graph, self._numeric)
        encoding, people = Encoding.learn(
            self.graph, X, self._decoded(y), counts, sample_weight, numeric=self._numeric
        )
        refuse_copies(people)
        others = (counts, *sample_of(X).columns, self.graph.outcome if y is None else None)
        self._keep_columns(people.frame, others)
        trained, values = self._fit(encoding, people)
        self.report_ = self._measure(trained, values, self._interventions(people), *self._notes)
        return self

    def _fit(self, encoding: Encoding, people: FramedDataset) -> tuple[FramedDataset, Floats]:
        self.encoding_ = encoding
        if not self._numeric:
            self._keep_labels(encoding)
        people, self._notes = self._prepared(people), list(people.notes)
        self.target_ = self._target()
        self.explainable_cuts_ = learn_cuts(people, self.graph.explainable)
        self.uses_group_ = not self._is_blind
        self.by_member_ = self.uses_group_ and len(people.members) > 2
        return people, self._train(people)

    def _decoded(self, y: Any) -> Any:
        labels = self._original_labels
        return labels[y] if labels is not None and are_codes(y, len(labels)) else y

    def _keep_labels(self, encoding: Encoding) -> None:
        self.labels_ = np.asarray(encoding.outcome_examples.tolist())
        if self._original_labels is not None:
            self.labels_ = (self.labels_[:, None] == self._original_labels).argmax(axis=1)
        elif self.labels_.dtype.kind == "U":
            self.labels_ = encoding.outcome_examples.to_numpy(dtype=object)
        comparable = self.labels_ if len(set(map(type, self.labels_))) == 1 else self.labels_.astype(str)
        self._class_order = np.argsort(comparable)
        self.classes_ = self.labels_[self._class_order]

    def _interventions(self, people: FramedDataset) -> Floats:
        """The baseline people's summed values under each value of S with the same features, then their mass.

        The baseline is the protected side, or everyone where there is none.
        """
        count = len(people.members)
        rows = np.flatnonzero(people.every_group | (people.group == 0))
        mass = people.mass[rows].sum()
        if not (self.uses_group_ and rows.size):
            return np.append(np.zeros(count), mass)
        if len(rows) * count > _MOST_MOVED:
            rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_MOVED // count, replace=False))
        some = people.take(rows)
        some = replace(some, frame=some.frame.iloc[some.rows], source_rows=np.arange(len(some)))
        sums = (self._values(self.encoding_.as_member(some, member)) for member in range(count))
        return np.array([*(mass * np.average(values, weights=some.mass) for values in sums), mass])

    def _measure(self, people: FramedDataset, values: Floats, sums: Floats, *notes: str) -> Report:
        effect = direct_effect(people, sums)
        report: Report = measure(people, self.explainable_cuts_, values, self.target_, self.min_cell, effect)
        report = replace(report, unused_columns=getattr(self, "unused_columns_", ()))
        return report._noted(*notes, *self._remarks(report))

    def _saved_state(self) -> dict[str, Any]:
        return super()._saved_state() | {"report_": replace(self.report_.shown(), files=())}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "report_")

    def _read(self, X: Any) -> FramedDataset:
        self._check_fitted()
        return self.encoding_.read(self._named(X), with_group=self.uses_group_)

    def _read_labelled(self, X: Any, y: Any, counts: Any, sample_weight: Any = None) -> FramedDataset:
        self._check_fitted()
        return self.encoding_.read_labelled(self._named(X), self._decoded(y), counts, sample_weight)

    def evaluate(self, X: Any, y: Any = None, counts: Any = None, *, sample_weight: Any = None) -> Any:
        """Measure the accuracy and the gaps of the decisions on some rows. A lottery counts by its chances.

        Parameters
        ----------
        X, y, counts, sample_weight
            As for ``fit``.

        Returns
        -------
        DecisionReport or PredictionReport

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> round(model.evaluate(cf.berkeley(), counts="Freq").cv_score, 2)
        0.44
        """
        people = self._read_labelled(X, y, counts, sample_weight)
        return self._measure(people, self._values(people), self._interventions(people))

    def score(self, X: Any, y: Any = None, counts: Any = None, *, sample_weight: Any = None) -> float:
        """Give the share of decisions that agree with the outcome, or for a regressor R².

        Parameters
        ----------
        X, y, counts, sample_weight
            As for ``fit``.

        Returns
        -------
        float

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> round(model.score(cf.berkeley(), counts="Freq"), 2)
        0.71
        """
        people = self._read_labelled(X, y, counts, sample_weight)
        return float(np.average(merits(people, self._values(people)), weights=people.mass))


def _check_outcome(X: Any, y: Any, graph: FairnessGraph, numeric: bool) -> None:
    """The faults of ``y`` that scikit-learn's users know by its own words."""
    if y is None and isinstance(X, pd.DataFrame) and folded(graph.outcome) not in map(folded, X):
        raise DataError(
            f"The data have no column {graph.outcome!r}, so fit requires y to be passed, but the target y is "
            f"None.{suggestion(graph.outcome, map(str, X))}"
        )
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        column_or_1d(y, warn=True)
    fractions = isinstance(y, np.ndarray) and y.dtype.kind == "f" and np.any(y[np.isfinite(y)] % 1)
    if fractions and not (numeric or graph.outcome in graph.bins or np.isin(graph.favorable, y).any()):
        raise DataError("y is continuous. Give it bins= for a classifier, or use FairRegressor.")


def refuse_copies(people: FramedDataset) -> None:
    """A feature that is the outcome under other labels or in other units would be all that a model learns."""
    for name, column in people.features.items():
        known = ~column.unknown()
        if people.weights[known].sum() < max(_FEWEST_TO_COPY, people.rows_used / 2):
            continue
        if people.amount is None:
            copies = _copies_labels(*distinct_codes(column), people.label, people.weights * known)
        elif (numbers := as_amount(column)) is None:
            continue
        else:
            (own, shared), (_, other) = np.cov(numbers.values[known], people.amount[known])
            copies = abs(shared) > _LEAST_CORRELATION * np.sqrt(own * other) > 0
        if copies:
            raise DataError(
                f"The feature {name!r} is a copy of the outcome {people.outcome.name!r}, so the model would "
                "read the answer from it, and new people will not have it. Leave it out of the graph. To "
                "compare people with the same true outcome, use remove='equalized_odds'."
            )


def _copies_labels(codes: Codes, size: int, labels: Codes, weights: Codes) -> bool:
    """Whether each outcome goes with one value of its own, nearly always."""
    table = tally([labels, codes], (2, size + 1), weights)
    commonest, sizes = table.argmax(axis=1), table.sum(axis=1)
    return bool(sizes.all() and np.ptp(commonest) and (table.max(axis=1) >= _LEAST_AGREEMENT * sizes).all())
