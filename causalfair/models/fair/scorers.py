"""Group thresholds over any scorer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.data.labels import find_label
from causalfair.errors import CausalFairError, DataError, listing
from causalfair.models.fair import learner
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.logistic import fit_logistic
from causalfair.models.fair.reports import note


@dataclass(eq=False, repr=False)
class GroupThresholds(learner.Wrapper, FairClassifier):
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

    @property
    def _needs_calibration(self) -> bool:
        return self.estimator is not None

    def _check_estimator(self, given: Any) -> None:
        if isinstance(given, type) or not (
            hasattr(given, "predict_proba") or hasattr(given, "decision_function")
        ):
            raise CausalFairError(
                "estimator must be a scikit-learn classifier with predict_proba or decision_function, such "
                f"as LogisticRegression(); got {given!r}. For a numeric outcome, use FairRegressor."
            )

    def _training_rows(self, people: FramedDataset, stratum: Codes) -> FramedDataset:
        """The rows that the scorer learns from."""
        return people

    def _learn(self, people: FramedDataset, stratum: Codes) -> "Floats | None":
        self.formula_ = None
        if self.estimator is not None:
            self._learn_formula(people)
        key = ("scorer", self._corrects, self.by_member_)
        self.scorer_ = self._cached(key, lambda: self._fitted_scorer(people, stratum))
        if not (self._fits_estimator and self._corrects):
            return None

        def held_out(held: Any) -> Floats:
            return self._scores(self._fitted_scorer(people.take(~held), stratum[~held]), people.take(held))

        def out_of_sample() -> tuple[Floats, str]:
            own = self._log_odds(people)
            return learner.out_of_sample_scores(people, own, held_out, self._seed, bool(self._outcomes))

        scores, kind = self._cached("scores", out_of_sample)
        self._notes += [note("overfitted")] * (kind != "own")
        return scores

    def _fitted_scorer(self, people: FramedDataset, stratum: Codes) -> Any:
        training = people if self._is_frozen else self._training_rows(people, stratum)
        if self.estimator is None:
            return fit_logistic(training, training.label, by_group=True)
        return self._fitted_learner(training, training.label)

    def _log_odds(self, people: FramedDataset) -> Floats:
        return self._scores(self.scorer_, people)

    def _scores(self, scorer: Any, people: FramedDataset) -> Floats:
        if self.estimator is None:
            return np.asarray(scorer.log_odds(people))
        return learner.log_odds_of(scorer, self._input(people, scorer), self._favourable_classes(scorer))

    def _favourable_classes(self, scorer: Any) -> Floats:
        if not self._is_frozen:
            return learner.SECOND_CLASS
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
