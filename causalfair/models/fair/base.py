"""What every fair classifier shares: a score, a rule that meets the target, and refusing a bad fit."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy.special import expit

from causalfair.arguments import check_choice, check_number
from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import UNKNOWN, FramedDataset
from causalfair.errors import FitError as FitError
from causalfair.errors import listing
from causalfair.models.fair.curves import GroupSteps, fit_steps
from causalfair.models.fair.decisions import Decider
from causalfair.models.fair.knapsack import TIE
from causalfair.models.fair.logistic import Calibration, fit_logistic
from causalfair.models.fair.prices import Prices, Programme, fit_prices
from causalfair.models.fair.reports import DecisionReport, note
from causalfair.models.fair.small_groups import borrowing_notes
from causalfair.models.fair.target import ERROR_RATES, Strata, decision_table, matched_strata, resolve
from causalfair.models.fair.thresholds import (
    RATE_TOLERANCE,
    Goal,
    Rule,
    Scored,
    fit_rule,
    offset_for_rate,
    rows_of_each,
)
from causalfair.prejudice.exact.gap_errors import mantel_haenszel_error
from causalfair.stats.gaps import mantel_haenszel_gap

T = TypeVar("T")

_LEAST_USEFUL_SPREAD, _LEAST_SPREAD = 0.1, 0.02
_LEAST_TIED, _LEAST_TIED_GAP = 5, 0.02  # So many people with one score, who move the gap so much, stay tied.
_FEW_SCORES, _FEW_IN_A_GROUP = 200, 20


@dataclass(eq=False, repr=False)
class FairClassifier(Decider):
    """A scikit-learn classifier over a raw data frame, whose decisions meet a fairness target.

    A subclass supplies ``_learn`` and ``_log_odds``.

    Parameters
    ----------
    graph : FairnessGraph
        Names the outcome, the groups and the features. Without ``protected``, every value of S is a group.
        The members of a pooled side are groups too.
    remove : {"auto", "indirect", "explainable_indirect", "equalized_odds", "equal_opportunity", None}
        Parity; parity given the explainable features; equal true and false positive rates; equal true
        positive rates; or no constraint. The default, "auto", is the second when the graph has explainable
        features, and otherwise the first.
    allowed_gap : float, default 0
        A gap this large may stay.
    min_ratio : float, optional
        A floor on the impact ratio, the lowest group's favourable rate over the highest's, such as 0.8. It
        takes the place of parity. An ``allowed_gap`` above 0 holds as well.
    tolerance : float, default 0.01
        By how much more the training decisions may miss before the fit is refused.
    rate : float or "observed", optional
        The share to accept, or the training data's. By default, the most accurate share.
    randomize : bool, default False
        Whether a lottery may split people who share a score. It draws by the rows' index labels.
    columns : list of str, optional
        The names of an array's columns. A frame has its own.
    random_state : int, RandomState or None, default 0
        The seed of all that is random. None draws one at each fit.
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
    unused_columns_ : tuple of str
        The columns of ``X`` that the graph does not name.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
    >>> model.classes_.tolist()
    ['Admitted', 'Rejected']
    """

    _: KW_ONLY
    remove: str | None = "auto"
    allowed_gap: float = 0.0
    min_ratio: float | None = None
    tolerance: float = 0.01
    rate: float | str | None = None
    randomize: bool = False

    def _learn(self, people: FramedDataset, stratum: Codes) -> "Floats | None":
        """Fit the scorer. Return the training rows' scores where ``_log_odds`` would be overfitted."""
        raise NotImplementedError

    def _log_odds(self, people: FramedDataset) -> Floats:
        """Of the favourable outcome. Unless the model is blind, every row's group is known."""
        raise NotImplementedError

    @property
    def _needs_calibration(self) -> bool:
        """Whether the scores are not to be trusted as probabilities."""
        return True

    @property
    def _promises_target(self) -> bool:
        return self.remove is not None

    def _learn_residual(self, people: FramedDataset, stratum: Codes) -> None:
        """A blind model corrects by what the features tell of the group."""
        self.group_model_ = self._cached("group", lambda: fit_logistic(people, people.group, by_group=False))

    def _expected_residual(self, people: FramedDataset, stratum: Codes) -> Floats:
        return np.asarray(expit(self.group_model_.log_odds(people)) - self.strata_.propensity[stratum])

    def _left_out_margin(self, people: FramedDataset) -> "Floats | None":
        """The training rows' margins had each person been left out, where the scorer can tell."""
        return None

    def _left_out(self, scored: Scored, people: FramedDataset, stratum: Codes) -> Scored:
        """The training rows as they would be scored had each person been left out, as far as is known."""
        if self._is_blind:
            scored = replace(scored, residual=self._left_out_residual(people, stratum))
        margin = self._left_out_margin(people)
        return scored if margin is None else replace(scored, margin=margin)

    def _left_out_residual(self, people: FramedDataset, stratum: Codes) -> Floats:
        log_odds = self._cached("left out", lambda: self.group_model_.left_out_log_odds(people, people.group))
        return np.asarray(expit(log_odds) - self.strata_.propensity[stratum])

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("allowed_gap", self.allowed_gap, 0, 1)
        check_number("tolerance", self.tolerance, 0, 1)
        check_choice("randomize", self.randomize, (False, True))
        if self.min_ratio is not None:
            check_number("min_ratio", self.min_ratio, 0.01, 0.99)
        self._target()
        if self.rate not in (None, "observed"):
            check_number("rate, unless None or 'observed',", self.rate, 1e-6, 1 - 1e-6)

    def _target(self) -> str | None:
        return resolve(self.remove, self.graph, self.min_ratio)

    @property
    def _outcomes(self) -> tuple[int, ...]:
        """Those among whose people the target asks for parity, if it is about error rates."""
        return ERROR_RATES.get(self.target_ or "", ())

    def _train(self, people: FramedDataset) -> Floats:
        conditional = self.target_ == "explainable_indirect"
        self.strata_, stratum = Strata.learn(people, self.explainable_cuts_ if conditional else {})
        if self._ignores_group:
            self.uses_group_ = self.by_member_ = False
        accepted = self._train_rule(people, stratum)
        self._refuse_constant(people, accepted)
        rate = np.average(accepted, weights=people.mass)
        if isinstance(self.rate, float) and abs(rate - self.rate) > RATE_TOLERANCE:
            self._notes.append(note("rate_missed", rate=self.rate))
        return accepted

    def _train_rule(self, people: FramedDataset, stratum: Codes) -> Floats:
        """Fit the scorer and the rule. Gives each row's chance of acceptance."""
        self.calibration_: Calibration | None = None
        self.rule_: Rule | GroupSteps | Prices
        scores = self._learn(people, stratum)
        if (self._needs_calibration or self.by_member_) and self._promises_target:
            scores = self._log_odds(people) if scores is None else scores
            sides = Calibration.learn(scores, people.group * (not self._is_blind), people)
            self.calibration_ = sides.by_member(scores, people) if self.by_member_ else sides
        if self._is_joint(people):
            self.strata_.loadings(people, stratum)  # Refuses data in which nobody can be compared.
            margin = self._chance(people, scores) - 0.5
            accepted = self._settle_joint_rule(margin, people, stratum)
            if accepted is not None:
                return accepted
            if (people.every_group and len(people.members) > 2) or self._outcomes or self.min_ratio:
                raise FitError(self._why_missed(margin, people))
            self._notes.append(note("sides_only"))
        if self._is_blind and self._corrects:
            self._learn_residual(people, stratum)
        return self._settle_rule(self._scored(people, stratum, scores), people, stratum)

    def _is_joint(self, people: FramedDataset) -> bool:
        """Whether the target is more than the one gap of each block that a single sort closes."""
        return self._corrects and bool(len(people.members) > 2 or self._outcomes or self.min_ratio)

    def _why_missed(self, margin: Floats, people: FramedDataset) -> str:
        scores = np.array([len(np.unique(margin[rows])) for rows in rows_of_each(people.member)])
        few = np.flatnonzero((scores > 0) & (scores <= min(_FEW_IN_A_GROUP, scores.max() / 2)))
        tied = f" The people of {listing(people.members[member] for member in few)} share very few scores."
        remedies = ["raise allowed_gap= or tolerance=" if self.min_ratio is None else "lower min_ratio="]
        remedies += ["pool those with another group"] * bool(few.size) + self._other_remedies()
        return (
            f"The decisions miss the target for some group.{tied * bool(few.size)} To meet it, "
            f"{', or '.join(remedies)}."
        )

    def _other_remedies(self) -> list[str]:
        lottery = ["let randomize=True split people who share a score"] * (not self.randomize)
        return lottery + ["use a model that sees the group"] * self._is_blind

    @property
    def _ignores_group(self) -> bool:
        """When every feature is explainable, ignoring the group meets the conditional target exactly."""
        conditional = self._promises_target and self.target_ == "explainable_indirect"
        return conditional and not self.encoding_.graph.unexplainable and not self.allowed_gap

    @property
    def _corrects(self) -> bool:
        return self._promises_target and not self._ignores_group

    def _seen_groups(self, people: FramedDataset) -> Codes:
        if self._is_blind:
            return np.zeros(len(people), dtype=np.intp)
        return people.member if self.by_member_ else people.group

    def _chance(self, people: FramedDataset, scores: "Floats | None" = None) -> Floats:
        scores = self._log_odds(people) if scores is None else scores
        if self.calibration_:
            scores = self.calibration_.log_odds(scores, self._seen_groups(people))
        return np.asarray(expit(scores))

    def _margin(self, people: FramedDataset, stratum: Codes, scores: "Floats | None" = None) -> Floats:
        """The chance of the favourable outcome less one half. An unknown group is a mixture of both sides."""
        known = (people.group != UNKNOWN) & (not self._ignores_group)
        if self._is_blind or known.all():
            return self._chance(people, scores) - 0.5
        return self._over_sides(self._chance, people, known, self.strata_.propensity[stratum]) - 0.5

    def _scored(self, people: FramedDataset, stratum: Codes, scores: "Floats | None" = None) -> Scored:
        margin, block = self._margin(people, stratum, scores), self.strata_.block[stratum]
        if self._is_blind:
            residual = self._expected_residual(people, stratum) if self._corrects else np.zeros(len(people))
            return Scored(margin, residual, block, self._seen_groups(people))
        known = (people.group != UNKNOWN) & (not self._ignores_group)
        return Scored(margin, known * (people.group - self.strata_.propensity[stratum]), block, people.group)

    def _decide(self, people: FramedDataset) -> tuple[Floats, Floats, Floats]:
        stratum = self.strata_.locate(people)
        if isinstance(self.rule_, Rule):
            scored = self._scored(people, stratum)
            return scored.margin, self.rule_.threshold(scored), self.rule_.chance(scored)
        margin = self._margin(people, stratum)
        return margin, *self.rule_.decide(margin, people, stratum)

    def _programme(self, people: FramedDataset, stratum: Codes, *, pooled: bool = False) -> Programme:
        strata = self.strata_.keys.shape[1]
        return Programme.of(people, stratum, strata, self._outcomes, self._goal(people), pooled=pooled)

    def _settle_joint_rule(self, margin: Floats, people: FramedDataset, stratum: Codes) -> "Floats | None":
        """Fit a rule for several gaps at once. Gives the chances of acceptance, or None if it misses."""
        programme, notes = self._programme(people, stratum), len(self._notes)
        if self._is_blind:
            blinded = self._cached("groups", partial(programme.membership.blinded, people))
            programme = replace(programme, membership=blinded)
        membership = programme.membership
        accepted = self._fit_joint_rule(programme, margin, people, stratum, membership.chances(people))
        if accepted is not None and len(np.unique(margin)) > _FEW_SCORES:
            own, chances = self._left_out_margin(people), membership.chances(people, left_out=True)
            if own is not None or self._is_blind:
                margin = margin if own is None else own
                if isinstance(self.rule_, Prices):
                    price = membership.cells(margin, stratum, chances) @ self.rule_.prices
                    again = self.rule_.chance(margin - price)
                else:
                    again = self.rule_.decide(margin, people, stratum)[1]  # type: ignore[union-attr]
                if not programme.is_met(again, errors=1) and programme.is_met(accepted, errors=1):
                    self._notes[notes:] = [note("overfitted")]
                    accepted = self._fit_joint_rule(programme, margin, people, stratum, chances)
        if accepted is None:
            del self._notes[notes:]
            return None
        self._notes += borrowing_notes(people, self._outcomes)
        if self.rule_.reverses:
            self._notes.append(note("band" if isinstance(self.rule_, GroupSteps) else "order_reversed"))
        return accepted

    def _fit_joint_rule(
        self, programme: Programme, margin: Floats, people: FramedDataset, stratum: Codes, chances: list[Any]
    ) -> "Floats | None":
        def rule_at(rate: float | None) -> tuple[GroupSteps | Prices, Floats, bool]:
            by_curves = not (self._is_blind or self.strata_.cuts)
            if by_curves and (steps := fit_steps(margin, people, self._outcomes, self._goal(people), rate)):
                return steps, steps.decide(margin, people, stratum)[1], True
            cells = programme.membership.cells(margin, stratum, chances)
            rule, accepted = fit_prices(programme.at_rate(rate), margin, cells, self.randomize)
            return rule, accepted, programme.is_met(accepted)

        self.rule_, accepted, met = self._at_useful_rate(people, rule_at, lambda fit: fit[1] * fit[2])
        return accepted if met and np.ptp(accepted) > TIE else None

    def _settle_rule(self, scored: Scored, people: FramedDataset, stratum: Codes) -> Floats:
        """Fit the rule and vouch for it. Gives each row's chance of acceptance."""
        loadings = self.strata_.loadings(people, stratum) if self._corrects else None
        rule = self._fit_rule(scored, people, loadings)
        if loadings is not None:
            # Thresholds on overfitted scores leave a gap among new people, which left-out scores reveal.
            left_out = self._left_out(scored, people, stratum)
            if left_out is not scored and self._misses(rule, left_out, people):
                left_out = _keeping_ties(scored, left_out, people, loadings)
                if self._misses(rule, left_out, people):
                    scored, rule = left_out, self._fit_rule(left_out, people, loadings)
                    self._notes.append(note("overfitted"))
        self.rule_, accepted = rule, rule.chance(scored)
        self._refuse_constant(people, accepted)
        if loadings is not None:
            self._goal(people).refuse_miss(scored.block, people.mass * accepted, loadings)
        return accepted

    def _misses(self, rule: Rule, scored: Scored, people: FramedDataset) -> bool:
        """Whether the rule misses the target on these scores by more than a standard error."""
        table = decision_table(matched_strata(people, self.strata_.cuts), people, rule.chance(scored))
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
        goal = self._goal(people)

        def rule_at(rate: float | None) -> Rule:
            if loadings is not None:
                return fit_rule(scored, people.mass, loadings, goal, rate)
            offset = 0.0 if rate is None else offset_for_rate(scored, people.mass, None, goal, rate)
            return Rule.plain(self.strata_.blocks, offset)

        rule = self._at_useful_rate(people, rule_at, lambda rule: rule.chance(scored))
        if rule.reverses:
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
        allowed = self.allowed_gap or float(self.min_ratio is not None)
        heaviest = float(people.person_weight.max())
        return Goal(allowed, self.tolerance, self.randomize, heaviest, self.min_ratio or 0.0)

    def _remarks(self, report: DecisionReport) -> list[str]:
        if self.target_ != "indirect" or not abs(report.unexplained_gap) > self.allowed_gap + self.tolerance:
            return []
        if not (self.graph.explainable and self.graph.protected) or "unexplained_gap" in report.withheld:
            return []
        reason = "reverse_gap_left" if report.unexplained_gap < 0 else "gap_left"
        return [note(reason, gap=report.unexplained_gap, features=", ".join(self.graph.explainable))]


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
