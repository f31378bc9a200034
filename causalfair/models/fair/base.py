"""What every fair classifier shares: reading the data, meeting the target, and refusing a bad fit."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin

from causalfair.data.columns import Codes, Floats
from causalfair.display.privacy import MIN_CELL, check_min_cell
from causalfair.graph.declaration import FairnessGraph
from causalfair.models.fair.calibration import Calibration
from causalfair.models.fair.encoding import Encoding
from causalfair.models.fair.errors import FitError, NotFittedError, check_choice, check_number, check_seed
from causalfair.models.fair.flattery import MEMORISED, honest_scores
from causalfair.models.fair.knapsack import TIE
from causalfair.models.fair.logistic import fit_logistic
from causalfair.models.fair.people import UNKNOWN, People
from causalfair.models.fair.report import DecisionReport
from causalfair.models.fair.target import Strata, resolve
from causalfair.models.fair.thresholds import RATE_TOLERANCE, Goal, Rule, Scored, fit_rule, offset_for_rate

T = TypeVar("T")

_NEARLY_CERTAIN = 1e-12
_LEAST_USEFUL_SPREAD, _LEAST_SPREAD = 0.1, 0.02


@dataclass(eq=False, repr=False)
class FairClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier over a raw data frame. A subclass supplies ``_learn`` and ``_log_odds``.

    Args:
        graph: Names the outcome, the groups and the features.
        remove: ``"indirect"`` asks for parity, ``"explainable_indirect"`` for parity given the explainable
            features, and None for the unconstrained model. ``"auto"`` is the second when the graph has any.
        allowed_gap: A gap this large may stay.
        tolerance: By how much more the training decisions may miss before the fit is refused.
        rate: The share to accept, or ``"observed"`` for the training data's. By default, the most accurate.
        randomize: Whether a lottery may split people who share a score. It draws by the rows' index labels.
        random_state: The seed of all that is random.
        min_cell: Printed and JSON reports withhold the figures of fewer people than this.

    Attributes:
        classes_: The outcome's two labels, sorted.
        report_: The accuracy and the gaps of the training decisions, with notes on the fit.
        uses_group_: Whether deciding reads the sensitive column.
    """

    graph: FairnessGraph
    _: KW_ONLY
    remove: str | None = "auto"
    allowed_gap: float = 0.0
    tolerance: float = 0.01
    rate: float | str | None = None
    randomize: bool = False
    random_state: int = 0
    min_cell: int = MIN_CELL

    def _learn(self, people: People, stratum: Codes) -> "Floats | None":
        """Fit the scorer. Return the training rows' scores where ``_log_odds`` would flatter them."""
        raise NotImplementedError

    def _log_odds(self, people: People) -> Floats:
        """Of the favourable outcome. Unless the model is blind, every row's group is known."""
        raise NotImplementedError

    @property
    def _is_blind(self) -> bool:
        return False

    @property
    def _needs_calibration(self) -> bool:
        """Whether the scores are not to be trusted as probabilities."""
        return True

    @property
    def _promises_target(self) -> bool:
        return self.remove is not None

    def _learn_tilt(self, people: People, stratum: Codes) -> None:
        """A blind model corrects by what the features tell of the group."""
        self.group_model_ = fit_logistic(people, people.group, by_group=False)

    def _expected_tilt(self, people: People, stratum: Codes) -> Floats:
        tilt: Floats = expit(self.group_model_.log_odds(people)) - self.strata_.share[stratum]
        return tilt

    def _left_out(self, scored: Scored, people: People, stratum: Codes) -> Scored:
        """The training rows as they would be scored had each person been left out, as far as is known."""
        return replace(scored, tilt=self._left_out_tilt(people, stratum)) if self._is_blind else scored

    def _left_out_tilt(self, people: People, stratum: Codes) -> Floats:
        log_odds = self.group_model_.left_out_log_odds(people, people.group)
        tilt: Floats = expit(log_odds) - self.strata_.share[stratum]
        return tilt

    def _check_settings(self) -> None:
        check_number("allowed_gap", self.allowed_gap, 0, 1)
        check_number("tolerance", self.tolerance, 0, 1)
        check_choice("randomize", self.randomize, (False, True))
        check_seed("random_state", self.random_state)
        check_min_cell(self.min_cell)
        if self.rate not in (None, "observed"):
            check_number("rate, unless None or 'observed',", self.rate, 1e-6, 1 - 1e-6)

    def fit(self, X: Any, y: Any = None, counts: Any = None) -> Self:
        """Learn from ``X``, a frame or a file with the sensitive column and the features.

        Without ``y``, the outcome is read from ``X``. ``counts`` says how many people each row stands for, as
        a column's name or as numbers. Raises ``FitError`` rather than return a model that has failed.
        """
        people, stratum = self._start_fit(X, y, counts)
        scores = self._learn(people, stratum)
        self.calibration_: Calibration | None = None
        if self._needs_calibration and self._promises_target:
            scores = self._log_odds(people) if scores is None else scores
            self.calibration_ = Calibration.learn(scores, self._lanes(people), people)
        if self._is_blind and self._corrects:
            self._learn_tilt(people, stratum)
        scored = self._scored(people, stratum, scores)
        report = self._measure(people, self._settle_rule(scored, people, stratum))
        if isinstance(self.rate, float) and abs(report.favorable_rate - self.rate) > RATE_TOLERANCE:
            self._notes.append(f"Too many people share a score for exactly {self.rate:.1%} to be accepted.")
        self.report_ = replace(report, notes=(*dict.fromkeys(self._notes), *self._remarks(report)))
        return self

    def _start_fit(self, X: Any, y: Any, counts: Any) -> tuple[People, Codes]:
        self.__dict__.pop("report_", None)
        self._check_settings()
        self.encoding_, people = Encoding.learn(self.graph, X, y, counts)
        self._notes = list(self.encoding_.notes)
        self.target_ = resolve(self.remove, self.graph)
        self.explainable_strata_, stratum = Strata.learn(people, self.graph.explainable)
        self.strata_ = self.explainable_strata_
        if self.target_ != "explainable_indirect":
            self.strata_, stratum = Strata.learn(people, ())
        self.uses_group_ = not (self._is_blind or self._decides_by_grounds_alone)
        self.labels_ = np.asarray(self.encoding_.outcome_examples.tolist())
        if self.labels_.dtype.kind == "U":
            self.labels_ = self.encoding_.outcome_examples.to_numpy(dtype=object)
        comparable = self.labels_ if len(set(map(type, self.labels_))) == 1 else self.labels_.astype(str)
        self._class_order = np.argsort(comparable)
        self.classes_ = self.labels_[self._class_order]
        self.feature_names_in_ = np.array([*self.graph.sensitive_columns, *self.graph.features], dtype=object)
        self.n_features_in_ = len(self.feature_names_in_)
        return people, stratum

    @property
    def _decides_by_grounds_alone(self) -> bool:
        """When every feature is explainable, ignoring the group meets the conditional target exactly."""
        conditional = self._promises_target and self.target_ == "explainable_indirect"
        return conditional and not self.encoding_.graph.unexplainable and not self.allowed_gap

    @property
    def _corrects(self) -> bool:
        return self._promises_target and not self._decides_by_grounds_alone

    def _lanes(self, people: People) -> Codes:
        return np.zeros(len(people), dtype=np.intp) if self._is_blind else people.group

    def _chance(self, people: People, scores: "Floats | None" = None) -> Floats:
        scores = self._log_odds(people) if scores is None else scores
        chance: Floats = expit(
            self.calibration_.log_odds(scores, self._lanes(people)) if self.calibration_ else scores
        )
        return chance

    def _scored(self, people: People, stratum: Codes, scores: "Floats | None" = None) -> Scored:
        block, share = self.strata_.block[stratum], self.strata_.share[stratum]
        if self._is_blind:
            tilt = self._expected_tilt(people, stratum) if self._corrects else np.zeros(len(people))
            return Scored(self._chance(people, scores) - 0.5, tilt, block, self._lanes(people))
        known = (people.group != UNKNOWN) & (not self._decides_by_grounds_alone)
        if known.all():
            return Scored(self._chance(people, scores) - 0.5, people.group - share, block, people.group)
        protected, unprotected = (self._chance(self.encoding_.as_group(people, group)) for group in (0, 1))
        group = np.where(known, people.group, share)
        return Scored(protected + group * (unprotected - protected) - 0.5, group - share, block, people.group)

    def _settle_rule(self, scored: Scored, people: People, stratum: Codes) -> Floats:
        """Fit the rule and vouch for it. Gives each row's chance of acceptance."""
        levers = self.strata_.levers(people, stratum) if self._corrects else None
        self.rule_ = self._fit_rule(scored, people, levers)
        if levers is not None:
            left_out = self._left_out(scored, people, stratum)
            alike = self.strata_.like_people(people)
            if honest := honest_scores(self.rule_, scored, left_out, people, alike, levers, self._goal):
                scored, self.rule_ = honest, self._fit_rule(honest, people, levers)
                self._notes.append(MEMORISED)
        accepted = self.rule_.chance(scored)
        self._refuse_constant(people, accepted)
        if levers is not None:
            self._goal.refuse_miss(scored.block, people.weights * accepted, levers)
        return accepted

    def _at_useful_rate(
        self, people: People, fit_at: Callable[[float | None], T], decide: Callable[[T], Floats]
    ) -> T:
        """Fit at the rate asked for, or else at the most accurate one that tells people apart."""
        observed = float(np.average(people.outcome, weights=people.weights))
        fitted = fit_at(observed if isinstance(self.rate, str) else self.rate)
        if self.rate is not None or not self._promises_target:
            return fitted
        if _spread_of_decisions(people, decide(fitted)) >= _LEAST_USEFUL_SPREAD:
            return fitted
        self._notes.append(
            "The most accurate fair rule gives all or nearly all one decision, so this one aims at the "
            f"observed favourable rate of {observed:.1%} instead."
        )
        return fit_at(observed)

    def _fit_rule(self, scored: Scored, people: People, levers: "Floats | None") -> Rule:
        def rule_at(rate: float | None) -> Rule:
            if levers is not None:
                return fit_rule(scored, people.weights, levers, self._goal, rate)
            offset = 0.0 if rate is None else offset_for_rate(scored, people.weights, None, self._goal, rate)
            return Rule.plain(self.strata_.blocks, offset)

        rule = self._at_useful_rate(people, rule_at, lambda rule: rule.chance(scored))
        if any(steps.reverses for steps in rule.steps.values()):
            self._notes.append(
                "Too many people share a score for thresholds to meet the target, so some scores are "
                "accepted while higher ones are not. randomize=True keeps the order, by a lottery among "
                "tied people."
            )
        return rule

    def _refuse_constant(self, people: People, accepted: Floats) -> None:
        if np.ptp(accepted) <= TIE or (
            self.rate is None and _spread_of_decisions(people, accepted) < _LEAST_SPREAD
        ):
            remedy = (
                "raise allowed_gap=, or let randomize=True split people who share a score"
                if self._corrects and not self.randomize
                else "weaken any constraint, or give the share to accept as rate="
            )
            share = np.average(accepted, weights=people.weights)
            raise FitError(
                f"The fitted model {'rejects' if share < 0.5 else 'accepts'} everyone alike, or nearly so: "
                f"{share:.2%} are accepted. Add features that bear on the outcome, {remedy}."
            )

    @property
    def _goal(self) -> Goal:
        return Goal(self.allowed_gap, self.tolerance, self.randomize)

    def _remarks(self, report: DecisionReport) -> list[str]:
        if self.target_ != "indirect" or not abs(report.unexplained_gap) > self.allowed_gap + self.tolerance:
            return []
        if not self.graph.explainable or "unexplained_gap" in report.withheld:
            return []
        kind, favoured = ("reverse ", "protected") if report.unexplained_gap < 0 else ("", "unprotected")
        return [
            f"Plain parity leaves a {kind}gap of {report.unexplained_gap:+.3f} between people with the same "
            f"{', '.join(self.graph.explainable)}, in favour of the {favoured} group. "
            "remove='explainable_indirect' treats such people alike."
        ]

    def _measure(self, people: People, accepted: Floats) -> DecisionReport:
        return DecisionReport.measure(people, self.explainable_strata_, accepted, self.target_, self.min_cell)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "report_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        tags.classifier_tags.multi_class = False
        return tags

    def _fitted_encoding(self) -> Encoding:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call fit(X, y) first.")
        return self.encoding_

    def _read(self, X: Any) -> People:
        return self._fitted_encoding().read(X, with_group=self.uses_group_)

    def _acceptance(self, people: People) -> Floats:
        return self.rule_.chance(self._scored(people, self.strata_.locate(people)))

    def _decide(self, people: People) -> NDArray[np.bool_]:
        chance = self._acceptance(people)
        if not self.randomize:
            return chance > 0
        return _tickets(people.frame.index, self.random_state) < chance

    def predict(self, X: Any) -> NDArray[Any]:
        """The decisions, in the outcome's own labels."""
        accepted = self._decide(self._read(X))
        return self.labels_[accepted.astype(np.intp)]

    def acceptance(self, X: Any) -> Floats:
        """Each row's chance of the favourable decision: 0 or 1, except in a lottery."""
        return self._acceptance(self._read(X))

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities in the order of ``classes_``, moved so that each row's threshold lies at one half."""
        return self._by_class(self._corrected_chance(self._read(X)))

    def _corrected_chance(self, people: People) -> Floats:
        scored = self._scored(people, self.strata_.locate(people))
        own, needed = (
            logit(np.clip(0.5 + margin, _NEARLY_CERTAIN, 1 - _NEARLY_CERTAIN))
            for margin in (scored.margin, self.rule_.hurdle(scored))
        )
        accepted = self.rule_.chance(scored)
        moved = expit(np.maximum(np.abs(own - needed), _NEARLY_CERTAIN) * np.where(accepted, 1, -1))
        return np.where(accepted % 1, accepted, moved)

    def _by_class(self, favourable: Floats) -> Floats:
        return np.stack([1 - favourable, favourable], axis=1)[:, self._class_order]

    def evaluate(self, X: Any, y: Any = None, counts: Any = None) -> DecisionReport:
        """The accuracy and the gaps of the decisions on these rows. A lottery counts by its chances."""
        people = self._fitted_encoding().read_labelled(X, y, counts)
        report = self._measure(people, self._acceptance(people))
        return replace(report, notes=tuple(self._remarks(report)))

    def score(self, X: Any, y: Any = None, counts: Any = None) -> float:
        """The share of decisions on the outcome's own side."""
        return self.evaluate(X, y, counts).accuracy


def _spread_of_decisions(people: People, accepted: Floats) -> float:
    """How often each decision is made, over how often that outcome occurs: the lesser ratio."""
    made, observed = (np.average(part, weights=people.weights) for part in (accepted, people.outcome))
    return float(min(made / observed, (1 - made) / (1 - observed)))


def _tickets(labels: "pd.Index[Any]", seed: int) -> Floats:
    """A uniform number for each row's label, so that a lottery treats a row alike in any batch."""
    hashed = pd.util.hash_pandas_object(labels, index=False)
    repeat = hashed.groupby(hashed.to_numpy()).cumcount().to_numpy(dtype=np.uint64)
    key = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
    tickets: Floats = (pd.util.hash_array((hashed.to_numpy() ^ key) + repeat) >> 11) / 2**53
    return tickets
