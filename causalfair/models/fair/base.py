"""What every fair classifier shares: reading the data, meeting the target, and refusing a bad fit."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin

from causalfair.arguments import check_choice, check_number, check_random_state
from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import UNKNOWN, Encoding, FramedDataset
from causalfair.display.privacy import MIN_CELL, check_min_cell
from causalfair.errors import FitError as FitError
from causalfair.graph.declaration import FairnessGraph
from causalfair.models.archive import Saveable
from causalfair.models.fair.logistic import Calibration, fit_logistic
from causalfair.models.fair.recoding import are_codes, original_labels
from causalfair.models.fair.results import DecisionReport, note
from causalfair.models.fair.target import (
    REMOVABLE,
    Strata,
    decision_table,
    learn_cuts,
    like_people,
    measure,
    resolve,
)
from causalfair.models.fair.thresholds import (
    RATE_TOLERANCE,
    TIE,
    Goal,
    Rule,
    Scored,
    fit_rule,
    offset_for_rate,
)
from causalfair.prejudice.exact.gap_errors import mantel_haenszel_error
from causalfair.stats.gaps import mantel_haenszel_gap

T = TypeVar("T")

_NEARLY_CERTAIN = 1e-12
_LEAST_USEFUL_SPREAD, _LEAST_SPREAD = 0.1, 0.02
_LEAST_TIED, _LEAST_TIED_GAP = 5, 0.02  # So many people with one score, who move the gap so much, stay tied.


@dataclass(eq=False, repr=False)
class FairClassifier(Saveable, ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier over a raw data frame, whose decisions meet a fairness target.

    A subclass supplies ``_learn`` and ``_log_odds``.

    Parameters
    ----------
    graph : FairnessGraph
        Names the outcome, the groups and the features.
    remove : {"auto", "indirect", "explainable_indirect", None}, default "auto"
        Parity; parity given the explainable features; or no constraint. "auto" is the conditional target when
        the graph has explainable features.
    allowed_gap : float, default 0
        A gap this large may stay.
    tolerance : float, default 0.01
        By how much more the training decisions may miss before the fit is refused.
    rate : float or "observed", optional
        The share to accept, or the training data's. By default, the most accurate share.
    randomize : bool, default False
        Whether a lottery may split people who share a score. It draws by the rows' index labels.
    random_state : int, default 0
        The seed of all that is random.
    min_cell : int, default 5
        Printed and JSON reports withhold the figures of fewer people than this.

    Attributes
    ----------
    classes_ : numpy.ndarray
        The outcome's two labels, sorted.
    report_ : DecisionReport
        The accuracy and the gaps of the training decisions, with notes on the fit.
    uses_group_ : bool
        Whether deciding reads the sensitive column.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
    >>> model.classes_.tolist()
    ['Admitted', 'Rejected']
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

    _unsaved: ClassVar[tuple[str, ...]] = ("_notes", "conjugate_", "group_shares_")
    _original_labels = None  # By code, where scikit-learn has recoded the outcome.

    def _learn(self, people: FramedDataset, stratum: Codes) -> "Floats | None":
        """Fit the scorer. Return the training rows' scores where ``_log_odds`` would be overfitted."""
        raise NotImplementedError

    def _log_odds(self, people: FramedDataset) -> Floats:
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

    def _learn_residual(self, people: FramedDataset, stratum: Codes) -> None:
        """A blind model corrects by what the features tell of the group."""
        self.group_model_ = fit_logistic(people, people.group, by_group=False)

    def _expected_residual(self, people: FramedDataset, stratum: Codes) -> Floats:
        return np.asarray(expit(self.group_model_.log_odds(people)) - self.strata_.propensity[stratum])

    def _left_out(self, scored: Scored, people: FramedDataset, stratum: Codes) -> Scored:
        """The training rows as they would be scored had each person been left out, as far as is known."""
        return (
            replace(scored, residual=self._left_out_residual(people, stratum)) if self._is_blind else scored
        )

    def _left_out_residual(self, people: FramedDataset, stratum: Codes) -> Floats:
        log_odds = self.group_model_.left_out_log_odds(people, people.group)
        return np.asarray(expit(log_odds) - self.strata_.propensity[stratum])

    def _check_settings(self) -> None:
        check_number("allowed_gap", self.allowed_gap, 0, 1)
        check_number("tolerance", self.tolerance, 0, 1)
        check_choice("randomize", self.randomize, (False, True))
        check_random_state(self.random_state)
        check_min_cell(self.min_cell)
        check_choice("remove", self.remove, ("auto", *REMOVABLE, None))
        if self.rate not in (None, "observed"):
            check_number("rate, unless None or 'observed',", self.rate, 1e-6, 1 - 1e-6)

    def fit(self, X: Any, y: Any = None, counts: Any = None) -> Self:
        """Learn a score, and thresholds that meet the target.

        Parameters
        ----------
        X : data frame, path or Sample
            Rows with the sensitive column and the features. A ``Sample``'s weights are used.
        y : array-like, optional
            The outcome of each row. By default it is read from ``X``.
        counts : str or array-like, optional
            How many people each row stands for, as a column's name or as numbers.

        Returns
        -------
        FairClassifier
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
        self._original_labels = original_labels(y, self.graph)
        return self._fit(*Encoding.learn(self.graph, X, self._decoded(y), counts))

    def _decoded(self, y: Any) -> Any:
        labels = self._original_labels
        return labels[y] if labels is not None and are_codes(y, len(labels)) else y

    def _prepared(self, people: FramedDataset) -> FramedDataset:
        """The training rows as the model takes them."""
        return people

    def _fit(self, encoding: Encoding, people: FramedDataset) -> Self:
        self._keep_encoding(encoding)
        people, self._notes = self._prepared(people), list(people.notes)
        self.target_ = resolve(self.remove, self.graph)
        self.explainable_cuts_ = learn_cuts(people, self.graph.explainable)
        conditional = self.target_ == "explainable_indirect"
        self.strata_, stratum = Strata.learn(people, self.explainable_cuts_ if conditional else {})
        self.uses_group_ = not (self._is_blind or self._ignores_group)
        scores = self._learn(people, stratum)
        self.calibration_: Calibration | None = None
        if self._needs_calibration and self._promises_target:
            scores = self._log_odds(people) if scores is None else scores
            self.calibration_ = Calibration.learn(scores, self._seen_groups(people), people)
        if self._is_blind and self._corrects:
            self._learn_residual(people, stratum)
        scored = self._scored(people, stratum, scores)
        accepted = self._settle_rule(scored, people, stratum)
        rate = np.average(accepted, weights=people.mass)
        if isinstance(self.rate, float) and abs(rate - self.rate) > RATE_TOLERANCE:
            self._notes.append(note("rate_missed", rate=self.rate))
        self.report_ = self._measure(people, accepted, *self._notes)
        return self

    def _keep_encoding(self, encoding: Encoding) -> None:
        self.encoding_ = encoding
        self.labels_ = np.asarray(encoding.outcome_examples.tolist())
        if self._original_labels is not None:
            self.labels_ = (self.labels_[:, None] == self._original_labels).argmax(axis=1)
        elif self.labels_.dtype.kind == "U":
            self.labels_ = encoding.outcome_examples.to_numpy(dtype=object)
        comparable = self.labels_ if len(set(map(type, self.labels_))) == 1 else self.labels_.astype(str)
        self._class_order = np.argsort(comparable)
        self.classes_ = self.labels_[self._class_order]
        self.feature_names_in_ = np.array([*self.graph.sensitive_columns, *self.graph.features], dtype=object)
        self.n_features_in_ = len(self.feature_names_in_)

    @property
    def _ignores_group(self) -> bool:
        """When every feature is explainable, ignoring the group meets the conditional target exactly."""
        conditional = self._promises_target and self.target_ == "explainable_indirect"
        return conditional and not self.encoding_.graph.unexplainable and not self.allowed_gap

    @property
    def _corrects(self) -> bool:
        return self._promises_target and not self._ignores_group

    def _seen_groups(self, people: FramedDataset) -> Codes:
        return np.zeros(len(people), dtype=np.intp) if self._is_blind else people.group

    def _chance(self, people: FramedDataset, scores: "Floats | None" = None) -> Floats:
        scores = self._log_odds(people) if scores is None else scores
        chance: Floats = expit(
            self.calibration_.log_odds(scores, self._seen_groups(people)) if self.calibration_ else scores
        )
        return chance

    def _scored(self, people: FramedDataset, stratum: Codes, scores: "Floats | None" = None) -> Scored:
        block, propensity = self.strata_.block[stratum], self.strata_.propensity[stratum]
        if self._is_blind:
            residual = self._expected_residual(people, stratum) if self._corrects else np.zeros(len(people))
            return Scored(self._chance(people, scores) - 0.5, residual, block, self._seen_groups(people))
        known = (people.group != UNKNOWN) & (not self._ignores_group)
        if known.all():
            return Scored(self._chance(people, scores) - 0.5, people.group - propensity, block, people.group)
        protected, unprotected = (self._chance(self.encoding_.as_group(people, group)) for group in (0, 1))
        group = np.where(known, people.group, propensity)
        return Scored(
            protected + group * (unprotected - protected) - 0.5, group - propensity, block, people.group
        )

    def _settle_rule(self, scored: Scored, people: FramedDataset, stratum: Codes) -> Floats:
        """Fit the rule and vouch for it. Gives each row's chance of acceptance."""
        loadings = self.strata_.loadings(people, stratum) if self._corrects else None
        self.rule_ = self._fit_rule(scored, people, loadings)
        if loadings is not None:
            # Thresholds on overfitted scores leave a gap among new people, which left-out scores reveal.
            left_out = self._left_out(scored, people, stratum)
            if left_out is not scored and self._misses(left_out, people):
                left_out = _keeping_ties(scored, left_out, people, loadings)
                if self._misses(left_out, people):
                    scored, self.rule_ = left_out, self._fit_rule(left_out, people, loadings)
                    self._notes.append(note("overfitted"))
        accepted = self.rule_.chance(scored)
        self._refuse_constant(people, accepted)
        if loadings is not None:
            self._goal(people).refuse_miss(scored.block, people.mass * accepted, loadings)
        return accepted

    def _misses(self, scored: Scored, people: FramedDataset) -> bool:
        """Whether the rule misses the target on these scores by more than a standard error."""
        table = decision_table(like_people(people, self.strata_.cuts), people, self.rule_.chance(scored))
        limit = self.allowed_gap + self.tolerance + mantel_haenszel_error(table)
        return bool(abs(mantel_haenszel_gap(table)) > limit)

    def _at_useful_rate(
        self, people: FramedDataset, fit_at: Callable[[float | None], T], decide: Callable[[T], Floats]
    ) -> T:
        """Fit at the rate asked for, or else at the most accurate one that tells people apart."""
        observed = float(np.average(people.label, weights=people.mass))
        fitted = fit_at(observed if isinstance(self.rate, str) else self.rate)
        if self.rate is not None or not self._promises_target:
            return fitted
        if _spread_of_decisions(people, decide(fitted)) >= _LEAST_USEFUL_SPREAD:
            return fitted
        self._notes.append(note("observed_rate", rate=observed))
        return fit_at(observed)

    def _fit_rule(self, scored: Scored, people: FramedDataset, loadings: "Floats | None") -> Rule:
        def rule_at(rate: float | None) -> Rule:
            if loadings is not None:
                return fit_rule(scored, people.mass, loadings, self._goal(people), rate)
            offset = (
                0.0 if rate is None else offset_for_rate(scored, people.mass, None, self._goal(people), rate)
            )
            return Rule.plain(self.strata_.blocks, offset)

        rule = self._at_useful_rate(people, rule_at, lambda rule: rule.chance(scored))
        if any(steps.reverses for steps in rule.steps.values()):
            self._notes.append(note("order_reversed"))
        return rule

    def _refuse_constant(self, people: FramedDataset, accepted: Floats) -> None:
        if np.ptp(accepted) <= TIE or (
            self.rate is None and _spread_of_decisions(people, accepted) < _LEAST_SPREAD
        ):
            remedy = (
                "raise allowed_gap=, or let randomize=True split people who share a score"
                if self._corrects and not self.randomize
                else "weaken any constraint, or give the share to accept as rate="
            )
            share = np.average(accepted, weights=people.mass)
            raise FitError(
                f"The fitted model {'rejects' if share < 0.5 else 'accepts'} everyone alike, or nearly so: "
                f"{share:.2%} are accepted. Add features that bear on the outcome, {remedy}."
            )

    def _goal(self, people: FramedDataset) -> Goal:
        return Goal(self.allowed_gap, self.tolerance, self.randomize, float(people.person_weight.max()))

    def _remarks(self, report: DecisionReport) -> list[str]:
        if self.target_ != "indirect" or not abs(report.unexplained_gap) > self.allowed_gap + self.tolerance:
            return []
        if not self.graph.explainable or "unexplained_gap" in report.withheld:
            return []
        reason = "reverse_gap_left" if report.unexplained_gap < 0 else "gap_left"
        return [note(reason, gap=report.unexplained_gap, features=", ".join(self.graph.explainable))]

    def _measure(self, people: FramedDataset, accepted: Floats, *notes: str) -> DecisionReport:
        report = measure(people, self.explainable_cuts_, accepted, self.target_, self.min_cell)
        return report._noted(*notes, *self._remarks(report))

    def _saved_state(self) -> dict[str, Any]:
        return super()._saved_state() | {"report_": replace(self.report_.shown(), files=())}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "report_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        tags.classifier_tags.multi_class = False
        return tags

    def _read(self, X: Any) -> FramedDataset:
        self._check_fitted()
        return self.encoding_.read(X, with_group=self.uses_group_)

    def _read_labelled(self, X: Any, y: Any, counts: Any) -> FramedDataset:
        self._check_fitted()
        return self.encoding_.read_labelled(X, self._decoded(y), counts)

    def _acceptance(self, people: FramedDataset) -> Floats:
        return self.rule_.chance(self._scored(people, self.strata_.locate(people)))

    def predict(self, X: Any) -> NDArray[Any]:
        """Decide for each row.

        Parameters
        ----------
        X : data frame, path or Sample
            Rows with the features and, if the model uses it, the sensitive column.

        Returns
        -------
        numpy.ndarray
            The decisions, in the outcome's own labels.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> model.predict(cf.berkeley().head(1)).tolist()
        ['Admitted']
        """
        people = self._read(X)
        lots = _lots(people.frame.index, self.random_state) if self.randomize else 0
        accepted = lots < self._acceptance(people)
        return self.labels_[accepted.astype(np.intp)]

    def acceptance(self, X: Any) -> Floats:
        """Give each row's chance of the favourable decision.

        Parameters
        ----------
        X : data frame, path or Sample
            Rows with the features and, if the model uses it, the sensitive column.

        Returns
        -------
        numpy.ndarray
            0 or 1, except in a lottery.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> model.acceptance(cf.berkeley().head(1)).tolist()
        [1.0]
        """
        return self._acceptance(self._read(X))

    def predict_proba(self, X: Any) -> Floats:
        """Give probabilities that are moved so that each row's threshold lies at one half.

        Parameters
        ----------
        X : data frame, path or Sample
            Rows with the features and, if the model uses it, the sensitive column.

        Returns
        -------
        numpy.ndarray
            With a column for each of ``classes_``. They are not calibrated to the outcome.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> model.predict_proba(cf.berkeley()).shape
        (24, 2)
        """
        favourable = self._corrected_chance(self._read(X))
        return np.stack([1 - favourable, favourable], axis=1)[:, self._class_order]

    def _corrected_chance(self, people: FramedDataset) -> Floats:
        scored = self._scored(people, self.strata_.locate(people))
        own, needed = (
            logit(np.clip(0.5 + margin, _NEARLY_CERTAIN, 1 - _NEARLY_CERTAIN))
            for margin in (scored.margin, self.rule_.threshold(scored))
        )
        accepted = self.rule_.chance(scored)
        moved = expit(np.maximum(np.abs(own - needed), _NEARLY_CERTAIN) * np.where(accepted, 1, -1))
        return np.where(accepted % 1, accepted, moved)

    def evaluate(self, X: Any, y: Any = None, counts: Any = None) -> DecisionReport:
        """Measure the accuracy and the gaps of the decisions on some rows. A lottery counts by its chances.

        Parameters
        ----------
        X : data frame, path or Sample
            Rows with the sensitive column and the features. A ``Sample``'s weights are used.
        y : array-like, optional
            The outcome of each row. By default it is read from ``X``.
        counts : str or array-like, optional
            How many people each row stands for, as a column's name or as numbers.

        Returns
        -------
        DecisionReport

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> round(model.evaluate(cf.berkeley(), counts="Freq").cv_score, 2)
        0.44
        """
        people = self._read_labelled(X, y, counts)
        return self._measure(people, self._acceptance(people))

    def score(self, X: Any, y: Any = None, counts: Any = None) -> float:
        """Give the share of decisions that agree with the outcome.

        Parameters
        ----------
        X, y, counts
            As for ``evaluate``.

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
        return self.evaluate(X, y, counts).accuracy


def _keeping_ties(own: Scored, left_out: Scored, people: FramedDataset, loadings: Floats) -> Scored:
    """Leaving one out parts people with one score by their own labels, which no real rule could do."""
    tie = np.unique(own.margin, return_inverse=True)[1]
    size, gap = (np.bincount(tie, part)[tie] for part in (people.weights, people.mass * np.abs(loadings)))
    tied = (size >= _LEAST_TIED) & (gap > _LEAST_TIED_GAP)
    margin, residual = np.where(tied, [own.margin, own.residual], [left_out.margin, left_out.residual])
    return replace(own, margin=margin, residual=residual)


def _spread_of_decisions(people: FramedDataset, accepted: Floats) -> float:
    """How often each decision is made, over how often that outcome occurs: the lesser ratio."""
    made, observed = (np.average(part, weights=people.mass) for part in (accepted, people.label))
    return float(min(made / observed, (1 - made) / (1 - observed)))


def _lots(labels: "pd.Index[Any]", seed: int) -> Floats:
    """A uniform number for each row's label, so that a lottery treats a row alike in any batch."""
    hashed = pd.util.hash_pandas_object(labels, index=False)
    repeat = hashed.groupby(hashed.to_numpy()).cumcount().to_numpy(dtype=np.uint64)
    key = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
    return np.asarray((pd.util.hash_array((hashed.to_numpy() ^ key) + repeat) >> 11) / 2**53)
