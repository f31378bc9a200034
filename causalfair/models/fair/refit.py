"""Retraining the user's estimator so that it meets the target without ever being shown the group."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit

from causalfair.arguments import check_choice
from causalfair.data.columns import Codes, Continuous, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.errors import FitError
from causalfair.learners.estimators import fitted_copy, weight_name
from causalfair.models.fair import learner
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.logistic import Calibration, fit_logistic
from causalfair.models.fair.prices import Programme, Search, fit_prices
from causalfair.models.fair.reports import note
from causalfair.models.fair.small_groups import borrowing_notes
from causalfair.models.fair.thresholds import Rule, Scored

_START_ROUNDS, _MOST_REFITS = 8, 10
_NEAR = 0.45  # The share of the tolerance within which another refit is not worth its time.
_FOLDS = 3

Costs: TypeAlias = tuple[Floats, Any]  # Each row's margin, and the cells whose prices are taken from it.


@dataclass(eq=False, repr=False)
class BlindRefit(learner.Wrapper, FairClassifier):
    """Your own classifier, retrained so that its decisions meet the target without the sensitive column.

    The group is used in training only, to price each row. The estimator then learns which decision is worth
    more, with that worth as the row's weight, and the prices are adjusted until the target is met.

    Parameters
    ----------
    graph, remove, allowed_gap, min_ratio, tolerance, rate, columns, random_state, min_cell
        As for ``FairClassifier``. With ``remove=None`` the estimator is fitted as usual.
    estimator : scikit-learn classifier, optional
        Any, with or without ``sample_weight``. By default, logistic regression.
    raw : bool, default False
        Give the estimator the user's own frame of features, not a matrix of numbers.
    randomize : bool, default False
        Must stay False: the retrained estimator alone decides.

    Attributes
    ----------
    estimator_ : estimator
        The retrained copy, whose class 1 is the favourable decision.

    References
    ----------
    Agarwal, Beygelzimer, Dudík, Langford and Wallach (2018). A reductions approach to fair classification.
    ICML.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.BlindRefit(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
    >>> model.uses_group_, model.report_.direct_effect
    (False, 0.0)
    """

    _is_blind = _retrains = True

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("randomize, for BlindRefit,", self.randomize, (False,))

    def _other_remedies(self) -> list[str]:
        return ["give more features or a more flexible estimator", "use a model that sees the group"]

    def _log_odds(self, people: FramedDataset) -> Floats:
        return learner.log_odds_of(self.estimator_, self._input(people, self.estimator_))

    def _scored(self, people: FramedDataset, stratum: Codes, scores: "Floats | None" = None) -> Scored:
        nothing = np.zeros(len(people), dtype=np.intp)
        return Scored(self._margin(people, stratum), np.zeros(len(people)), nothing, nothing)

    def _train_rule(self, people: FramedDataset, stratum: Codes) -> Floats:
        self._learn_formula(people)
        self.calibration_, self.rule_ = None, Rule.plain(1)
        rows = _Rows(self._learner, self._input(people), self._seed)
        weights = people.mass if people.is_weighted else None
        self.estimator_ = plain = self._cached("plain", lambda: rows.fit(people.label, weights))
        own = rows.log_odds(plain)
        if not self._corrects and self.rate is None:
            return (own > 0).astype(float)
        self.strata_.loadings(people, stratum)  # Refuses data in which nobody can be compared.

        def held_out(held: Any) -> Floats:
            return rows.log_odds(rows.fit(people.label, weights, ~held), held)

        unseen, kind = self._cached(
            ("scores", self.target_),
            lambda: learner.out_of_sample_scores(people, own, held_out, self._seed, bool(self._outcomes)),
        )
        crossed = kind == "crossed" or (kind == "debiased" and bool(self._outcomes))
        folds = learner.folds_of(people, _FOLDS, self._seed) if crossed else []
        self._notes += [note("overfitted")] * crossed
        programme = self._programme(people, stratum)
        if not self._corrects:
            programme = replace(programme, bounds=programme.bounds + 2)
        accepted = ((unseen if crossed else own) > 0).astype(float)
        if self.rate is None and programme.excess(accepted).max() <= 0:
            return accepted
        scores, nothing = unseen if kind == "crossed" else own, np.zeros(len(people), dtype=np.intp)
        margin = expit(Calibration.learn(unseen, nothing, people).log_odds(scores, nothing)) - 0.5
        if len(np.unique(margin)) <= 2:  # Decisions alone rank nobody.
            margin = expit(fit_logistic(people, people.label, by_group=False).log_odds(people)) - 0.5
        make, accepted = self._best_refit(programme, margin, people, stratum, rows, folds, kind == "crossed")
        self.estimator_ = make()
        if len(people.members) > 2 or self._outcomes:
            self._notes += borrowing_notes(people, self._outcomes)
        return accepted

    def _best_refit(
        self,
        programme: Programme,
        margin: Floats,
        people: FramedDataset,
        stratum: Codes,
        rows: "_Rows",
        folds: list[Any],
        memorises: bool,
    ) -> tuple[Any, Floats]:
        """The first choice of costs with which the estimator meets the target."""
        # The score carries whatever the estimator found that the groups' additive models would miss.
        score = Continuous("\0score", margin, np.zeros(len(people), dtype=np.intp))
        scored = replace(people, features={**people.features, score.name: score})
        membership = programme.membership
        blind = self._cached(("groups", self.target_), lambda: membership.blinded(scored))
        expected = blind.cells(margin, stratum, blind.chances(scored, left_out=True))
        own_margin = people.truth - 0.5
        # Weights move only a learner that takes them and cannot fit every row. Others learn expected costs.
        choices = [(margin, expected)]
        if not memorises and weight_name(self._learner):
            choices.insert(0, (own_margin, membership.cells(own_margin, stratum, membership.chances(people))))
        programmes = [programme]
        if programme.contrasts.family.max() > 0 and self._corrects and not self._outcomes:
            programmes.append(self._programme(people, stratum, pooled=True))
        notes, near = self._notes, []
        for aim, costs in product(programmes, choices):
            self._notes = notes + [note("strata_pooled")] * (aim is not programme)
            make, accepted = self._refit(aim, (margin, expected), costs, people, rows, folds)
            if make and aim.is_met(accepted, errors=bool(folds)):
                return make, accepted
            if make and len(aim.contrasts.people) > 2 and aim.is_met(accepted, errors=1):
                near.append((aim.excess(accepted).max(), make, accepted, self._notes))
        # Where people come in a few large sets, no price may do, and a choice of whole sets may.
        cells = blind.cells(margin, stratum, blind.chances(scored))
        rate = None if isinstance(self.rate, str) else self.rate
        labels = fit_prices(programme.at_rate(rate), margin, cells, lottery=False)[1].astype(np.intp)
        make, accepted = rows.fit_to_costs(labels, people.mass, folds)
        if make and programme.is_met(accepted, errors=bool(folds)):
            self._notes = notes
            return make, accepted
        if not near:
            raise FitError(self._why_missed(margin, people))
        _, make, accepted, notes = min(near, key=lambda found: found[0])
        self._notes = [*notes, note("within_noise")]
        return make, accepted

    def _refit(
        self,
        programme: Programme,
        expected: Costs,
        costs: Costs,
        people: FramedDataset,
        rows: "_Rows",
        folds: list[Any],
    ) -> tuple[Any, Floats]:
        """Cost-sensitive fits. A search on the ``expected`` costs, which needs no fit, gives their start."""
        margin, cells = expected

        def bayes_rule(prices: Floats) -> tuple[Any, Floats]:
            return None, (margin > cells @ prices).astype(float)

        def refit(prices: Floats) -> tuple[Any, Floats]:
            lead = costs[0] - costs[1] @ prices
            return rows.fit_to_costs((lead > 0).astype(np.intp), people.mass * np.abs(lead), folds)

        def start_at(rate: float | None) -> tuple[Search[Any], Floats]:
            search = Search[Any](programme.at_rate(rate), margin, cells)
            return search, search.run(bayes_rule, _START_ROUNDS, _NEAR / 4)[1]

        search, _ = self._at_useful_rate(people, start_at, lambda found: found[1])
        return search.run(refit, _MOST_REFITS, _NEAR)


@dataclass(frozen=True, eq=False)
class _Rows:
    """The training rows as the estimator takes them. ``kept`` is a mask of some."""

    estimator: Any
    rows: Any
    seed: int

    def fit(self, labels: Codes, weights: "Floats | None", kept: Any = slice(None)) -> Any:
        weights = None if weights is None else weights[kept]
        return fitted_copy(self.estimator, self.rows[kept], labels[kept], weights, self.seed)

    def fit_to_costs(self, labels: Codes, weights: Floats, folds: list[Any]) -> tuple[Any, Floats]:
        """A function that gives the fit, or None, and its decisions: on ``folds``, if there are any."""
        if not np.ptp(labels) or any(not np.ptp(labels[~held]) for held in folds):
            return None, np.zeros(len(labels))
        weights = weights / weights.mean()
        if not folds:
            fitted = self.fit(labels, weights)
            accepted = self.log_odds(fitted) > 0
            return (lambda: fitted) if accepted.any() and not accepted.all() else None, accepted.astype(float)
        crossed = learner.cross_fitted(
            folds, lambda held: self.log_odds(self.fit(labels, weights, ~held), held)
        )
        return (lambda: self.fit(labels, weights)), (crossed > 0).astype(float)

    def log_odds(self, fitted: Any, kept: Any = slice(None)) -> Floats:
        return learner.log_odds_of(fitted, self.rows[kept])
