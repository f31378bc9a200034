"""Group thresholds over any scorer."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score

from causalfair.data.columns import Codes, Floats
from causalfair.data.labels import find_label
from causalfair.errors import CausalFairError, DataError, listing
from causalfair.limits import MAX_TABLE_CELLS, refuse_past
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.design import Design
from causalfair.models.fair.errors import check_choice
from causalfair.models.fair.flattery import MEMORISED
from causalfair.models.fair.folds import dealt_folds
from causalfair.models.fair.logistic import fit_logistic
from causalfair.models.fair.people import People

FOLDS = 5
_MOST_FLATTERY = 0.02  # In area under the ROC curve: training scores that gain more are memorised.
_NEARLY_CERTAIN = 1e-15


@dataclass(eq=False, repr=False)
class GroupThresholds(FairClassifier):
    """Fits a scorer with no constraint, then meets the target with a threshold for each group.

    Args:
        estimator: A scikit-learn classifier with ``predict_proba`` or ``decision_function``. By default, a
            logistic model for each group. One that memorises gets its thresholds from cross-fitted scores.
        raw: Give the estimator the user's own frame, not a matrix of numbers. An estimator that is already
            fitted, wrapped in scikit-learn's ``FrozenEstimator``, always gets the frame.

    ``FairClassifier`` describes the other arguments.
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

    def _lessons(self, people: People, stratum: Codes) -> People:
        """The rows that the scorer learns from."""
        return people

    @property
    def _fits_estimator(self) -> bool:
        return self.estimator is not None and not isinstance(self.estimator, FrozenEstimator)

    def _start_fit(self, X: Any, y: Any, counts: Any) -> tuple[People, Codes]:
        people, stratum = super()._start_fit(X, y, counts)
        if not self._fits_estimator:
            return people, stratum
        person = people.one_by_one()  # Not every estimator takes weights.
        return replace(people.take(person), weights=np.ones(len(person))), stratum[person]

    def _learn(self, people: People, stratum: Codes) -> "Floats | None":
        self.design_ = None
        if self._fits_estimator and not self.raw:
            self.design_ = Design.learn(people, knots=0)
        self.scorer_ = self._fitted_scorer(people, stratum)
        if not (self._fits_estimator and self._corrects):
            return None
        own, crossed = self._log_odds(people), self._cross_fitted(people, stratum)
        flattery = roc_auc_score(people.outcome, own) - roc_auc_score(people.outcome, crossed)
        if flattery <= _MOST_FLATTERY:
            return own
        self._notes.append(MEMORISED)
        return crossed

    def _cross_fitted(self, people: People, stratum: Codes) -> Floats:
        """Each person's score from a scorer that has not seen them. It may have seen their likes, as it will
        a new person's."""
        fold = dealt_folds(2 * people.group + people.outcome, FOLDS, self.random_state)
        scores = np.empty(len(people))
        for held in (fold == number for number in np.unique(fold)):
            if not np.ptp(people.outcome[~held]):
                raise DataError("Only one person has one of the outcomes. Give more rows.")
            scorer = self._fitted_scorer(people.take(~held), stratum[~held])
            scores[held] = self._scores(scorer, people.take(held))
        return scores

    def _fitted_scorer(self, people: People, stratum: Codes) -> Any:
        if isinstance(self.estimator, FrozenEstimator):
            return self.estimator
        lessons = self._lessons(people, stratum)
        if self.estimator is None:
            return fit_logistic(lessons, lessons.outcome, by_group=True)
        scorer = clone(self.estimator)
        unseeded = [
            name
            for name, seed in scorer.get_params().items()
            if name.endswith("random_state") and seed is None
        ]
        scorer.set_params(**dict.fromkeys(unseeded, self.random_state))
        return scorer.fit(self._input(lessons, scorer), lessons.outcome)

    def _input(self, people: People, scorer: Any) -> Any:
        if self.design_ is None:
            frame = people.raw()
            names = getattr(scorer, "feature_names_in_", None)
            if names is None:
                return frame[[name for name in frame if name in self.feature_names_in_]]
            if absent := [name for name in names if name not in frame]:
                raise DataError(f"The estimator was fitted with {listing(absent)}, which the data lack.")
            return frame[list(names)]
        cells = len(people) * len(self.design_.names)
        refuse_past(4 * MAX_TABLE_CELLS, cells, "cells of encoded features", "Use raw=True, or fewer rows.")
        matrix = self.design_.matrix(people).toarray()
        matrix[:, 0] = people.group  # In place of the intercept, which an estimator adds itself.
        return matrix

    def _log_odds(self, people: People) -> Floats:
        return self._scores(self.scorer_, people)

    def _scores(self, scorer: Any, people: People) -> Floats:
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
