"""Group thresholds over any scorer."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import has_fit_parameter

from causalfair.arguments import check_choice
from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.data.labels import find_label
from causalfair.errors import CausalFairError, DataError, listing
from causalfair.limits import MAX_TABLE_CELLS, refuse_past
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.logistic import fit_logistic, formula_of
from causalfair.models.fair.results import note
from causalfair.models.fair.target import dealt_folds

FOLDS = 5
_MOST_OPTIMISM = 0.02  # In area under the ROC curve: training scores that gain more are memorised.
_NEARLY_CERTAIN = 1e-15


@dataclass(eq=False, repr=False)
class GroupThresholds(FairClassifier):
    """Any scorer, fitted with no constraint, and a threshold for each group that meets the target.

    Parameters
    ----------
    graph, remove, allowed_gap, tolerance, rate, randomize, random_state, min_cell
        As for ``FairClassifier``.
    estimator : scikit-learn classifier, optional
        One with ``predict_proba`` or ``decision_function``, and for a weighted ``Sample``, ``sample_weight``.
        By default, a logistic model for each group. The scores of one that overfits are cross-fitted.
    raw : bool, default False
        Give the estimator the user's own frame, not a matrix of numbers. An estimator that is already fitted,
        wrapped in scikit-learn's ``FrozenEstimator``, always gets the frame.

    References
    ----------
    Corbett-Davies, Pierson, Feller, Goel and Huq (2017). Algorithmic decision making and the cost of
    fairness. KDD.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.GroupThresholds(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
    >>> round(model.report_.accuracy, 2)
    0.71
    """

    estimator: Any = None
    _: KW_ONLY
    raw: bool = False

    @property
    def _needs_calibration(self) -> bool:
        return self.estimator is not None

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("raw", self.raw, (False, True))
        scores = any(hasattr(self.estimator, name) for name in ("predict_proba", "decision_function"))
        if self.estimator is not None and (isinstance(self.estimator, type) or not scores):
            raise CausalFairError(
                "estimator must be a scikit-learn classifier with predict_proba or decision_function, such "
                f"as LogisticRegression(); got {self.estimator!r}."
            )

    def _training_rows(self, people: FramedDataset, stratum: Codes) -> FramedDataset:
        """The rows that the scorer learns from."""
        return people

    @property
    def _fits_estimator(self) -> bool:
        return self.estimator is not None and not isinstance(self.estimator, FrozenEstimator)

    def _prepared(self, people: FramedDataset) -> FramedDataset:
        if not self._fits_estimator:
            return people
        if people.is_weighted and not has_fit_parameter(self.estimator, "sample_weight"):
            raise DataError(
                f"{type(self.estimator).__name__} cannot allow for weights, since its fit has no "
                "sample_weight. Use another estimator, or fit it yourself and wrap it in FrozenEstimator."
            )
        return people.one_of(people.each_person())  # Not every estimator takes counts.

    def _learn(self, people: FramedDataset, stratum: Codes) -> "Floats | None":
        self.formula_ = None
        if self._fits_estimator and not self.raw:
            self.formula_ = formula_of(people, knots=0)
        self.scorer_ = self._fitted_scorer(people, stratum)
        if not (self._fits_estimator and self._corrects):
            return None
        own, crossed = self._log_odds(people), self._cross_fitted(people, stratum)
        optimism = roc_auc_score(people.label, own) - roc_auc_score(people.label, crossed)
        if optimism <= _MOST_OPTIMISM:
            return own
        self._notes.append(note("overfitted"))
        return crossed

    def _cross_fitted(self, people: FramedDataset, stratum: Codes) -> Floats:
        """Each person's score from a scorer that has not seen them. It may have seen their likes, as it will
        a new person's."""
        fold = dealt_folds(people, FOLDS, self.random_state)
        scores = np.empty(len(people))
        for held in (fold == number for number in np.unique(fold)):
            if len(np.unique(people.label[~held])) < 2:
                raise DataError("Only one person or cluster has one of the outcomes. Give more rows.")
            scorer = self._fitted_scorer(people.take(~held), stratum[~held])
            scores[held] = self._scores(scorer, people.take(held))
        return scores

    def _fitted_scorer(self, people: FramedDataset, stratum: Codes) -> Any:
        if isinstance(self.estimator, FrozenEstimator):
            return self.estimator
        training = self._training_rows(people, stratum)
        if self.estimator is None:
            return fit_logistic(training, training.label, by_group=True)
        scorer = clone(self.estimator)
        unseeded = [
            name
            for name, seed in scorer.get_params().items()
            if name.endswith("random_state") and seed is None
        ]
        scorer.set_params(**dict.fromkeys(unseeded, self.random_state))
        weighting = {"sample_weight": training.mass} if training.is_weighted else {}
        return scorer.fit(self._input(training, scorer), training.label, **weighting)

    def _input(self, people: FramedDataset, scorer: Any) -> Any:
        if self.formula_ is None:
            frame = people.frame.iloc[people.rows].copy()
            names = getattr(scorer, "feature_names_in_", None)
            if names is None:
                return frame[[name for name in frame if name in self.feature_names_in_]]
            if absent := [name for name in names if name not in frame]:
                raise DataError(f"The estimator was fitted with {listing(absent)}, which the data lack.")
            return frame[list(names)]
        cells = len(people) * len(self.formula_.names)
        refuse_past(4 * MAX_TABLE_CELLS, cells, "cells of encoded features", "Use raw=True, or fewer rows.")
        matrix = self.formula_.matrix(people.features, len(people)).toarray()
        matrix[:, 0] = people.group  # In place of the intercept, which an estimator adds itself.
        return matrix

    def _log_odds(self, people: FramedDataset) -> Floats:
        return self._scores(self.scorer_, people)

    def _scores(self, scorer: Any, people: FramedDataset) -> Floats:
        if self.estimator is None:
            log_odds: Floats = scorer.log_odds(people)
            return log_odds
        rows, favourable = self._input(people, scorer), self._favourable_classes(scorer)
        if hasattr(scorer, "predict_proba"):
            chance = np.asarray(scorer.predict_proba(rows), dtype=float) @ favourable
            log_odds = logit(chance.clip(_NEARLY_CERTAIN, 1 - _NEARLY_CERTAIN))
        elif len(favourable) == 2:
            log_odds = np.asarray(scorer.decision_function(rows), dtype=float) * np.diff(favourable)
        else:
            raise CausalFairError("An estimator of more than two classes needs predict_proba.")
        if not np.isfinite(log_odds).all():
            raise CausalFairError("The estimator gave scores that are not finite numbers.")
        return log_odds

    def _favourable_classes(self, scorer: Any) -> Floats:
        if not isinstance(scorer, FrozenEstimator):
            return np.array([0.0, 1.0])
        sides = self.encoding_.outcomes
        places = [
            find_label(label, (*sides.named, *sides.other, *sides.neither)) for label in scorer.classes_
        ]
        favourable = np.array(
            [place is not None and place < len(sides.named) for place in places], dtype=float
        )
        if not np.ptp(favourable):
            raise DataError(
                f"The estimator's classes are {listing(scorer.classes_.tolist())}, but the favourable "
                f"outcome is {listing(sides.named)}. Fit it on the outcome's own labels."
            )
        return favourable
