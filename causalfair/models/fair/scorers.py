"""Group thresholds over any scorer."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from causalfair.arguments import check_choice
from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.data.labels import find_label
from causalfair.errors import CausalFairError, DataError, listing
from causalfair.models.fair import learner
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.logistic import fit_logistic
from causalfair.models.fair.reports import note

# The gain in area under the ROC curve that training scores may have. Error rates feel it more than parity.
HARMLESS_TO_PARITY, HARMLESS_TO_ERROR_RATES = 0.02, 0.01


@dataclass(eq=False, repr=False)
class GroupThresholds(FairClassifier):
    """Any scorer, fitted with no constraint, and a threshold for each group that meets the target.

    Parameters
    ----------
    graph, remove, allowed_gap, min_ratio, tolerance, rate, randomize, columns, random_state, min_cell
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

    Hardt, Price and Srebro (2016). Equality of opportunity in supervised learning. NIPS.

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
                f"as LogisticRegression(); got {self.estimator!r}. For a numeric outcome, use FairRegressor."
            )

    def _training_rows(self, people: FramedDataset, stratum: Codes) -> FramedDataset:
        """The rows that the scorer learns from."""
        return people

    @property
    def _fits_estimator(self) -> bool:
        return self.estimator is not None and not isinstance(self.estimator, FrozenEstimator)

    def _prepared(self, people: FramedDataset) -> FramedDataset:
        return learner.one_by_one(people, self.estimator) if self._fits_estimator else people

    def _learn(self, people: FramedDataset, stratum: Codes) -> "Floats | None":
        self.formula_ = None
        if self._fits_estimator and not self.raw:
            self.formula_ = learner.formula_for(people)
        self.scorer_ = self._fitted_scorer(people, stratum)
        if not (self._fits_estimator and self._corrects):
            return None

        def held_out(held: Any) -> Floats:
            return self._scores(self._fitted_scorer(people.take(~held), stratum[~held]), people.take(held))

        harmless = HARMLESS_TO_ERROR_RATES if self._outcomes else HARMLESS_TO_PARITY
        scores, kind = learner.honest_scores(people, self._log_odds(people), held_out, self._seed, harmless)
        if kind != "own":
            self._notes.append(note("overfitted"))
        return scores

    def _fitted_scorer(self, people: FramedDataset, stratum: Codes) -> Any:
        if isinstance(self.estimator, FrozenEstimator):
            return self.estimator
        training = self._training_rows(people, stratum)
        if self.estimator is None:
            return fit_logistic(training, training.label, by_group=True)
        weights = training.mass if training.is_weighted else None
        return learner.fitted_copy(
            self.estimator, self._input(training, None), training.label, weights, self._seed
        )

    def _input(self, people: FramedDataset, scorer: Any) -> Any:
        if self.formula_ is None:
            return learner.frame_of(people, scorer, blind=False)
        return learner.matrix_of(people, self.formula_, blind=False, by_member=self.by_member_)

    def _log_odds(self, people: FramedDataset) -> Floats:
        return self._scores(self.scorer_, people)

    def _scores(self, scorer: Any, people: FramedDataset) -> Floats:
        if self.estimator is None:
            log_odds: Floats = scorer.log_odds(people)
            return log_odds
        return learner.log_odds_of(scorer, self._input(people, scorer), self._favourable_classes(scorer))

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
