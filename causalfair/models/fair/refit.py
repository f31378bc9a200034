"""Retraining the user's estimator so that it meets the target without ever being shown the group."""

from dataclasses import KW_ONLY, dataclass, replace
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit
from sklearn.frozen import FrozenEstimator

from causalfair.arguments import check_choice
from causalfair.data.columns import Codes, Continuous, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.errors import CausalFairError, FitError
from causalfair.models.fair import learner
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.linear import LinearClassifier
from causalfair.models.fair.logistic import Calibration, fit_logistic
from causalfair.models.fair.prices import Programme, Search, fit_prices
from causalfair.models.fair.reports import note
from causalfair.models.fair.scorers import HARMLESS_TO_ERROR_RATES, HARMLESS_TO_PARITY
from causalfair.models.fair.thresholds import Rule, Scored

_REHEARSALS, _MOST_REFITS = 8, 10
_NEAR = 0.45  # The share of the tolerance within which another refit is not worth its time.
_FOLDS = 3
_FAVOURABLE = np.array([0.0, 1.0])

Worth: TypeAlias = tuple[Floats, Any]  # Each row's margin, and the cells whose prices are taken from it.


@dataclass(eq=False, repr=False)
class BlindRefit(FairClassifier):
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

    estimator: Any = None
    _: KW_ONLY
    raw: bool = False

    _is_blind = True

    @property
    def _learner(self) -> Any:
        return LinearClassifier() if self.estimator is None else self.estimator

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("raw", self.raw, (False, True))
        check_choice("randomize, for BlindRefit,", self.randomize, (False,))
        learner.check_estimator(self.estimator, "classifier", "LogisticRegression()")
        if isinstance(self.estimator, FrozenEstimator):
            raise CausalFairError("A FrozenEstimator cannot be retrained. Give the estimator that it wraps.")

    def _why_missed(self) -> str:
        remedy = "raise allowed_gap= or tolerance=" if self.min_ratio is None else "lower min_ratio="
        return (
            f"No refit of the estimator meets the target for every group. Give it more features or a more "
            f"flexible estimator, {remedy}, or use a model that sees the group."
        )

    def _prepared(self, people: FramedDataset) -> FramedDataset:
        return learner.one_by_one(people, self._learner)

    def _input(self, people: FramedDataset, fitted: Any = None) -> Any:
        if self.formula_ is None:
            return learner.frame_of(people, fitted, blind=True)
        return learner.matrix_of(people, self.formula_, blind=True, by_member=False)

    def _log_odds(self, people: FramedDataset) -> Floats:
        return learner.log_odds_of(self.estimator_, self._input(people, self.estimator_), _FAVOURABLE)

    def _scored(self, people: FramedDataset, stratum: Codes, scores: "Floats | None" = None) -> Scored:
        nothing = np.zeros(len(people), dtype=np.intp)
        return Scored(self._margin(people, stratum), np.zeros(len(people)), nothing, nothing)

    def _train_rule(self, people: FramedDataset, stratum: Codes) -> Floats:
        self.formula_ = None if self.raw and self.estimator is not None else learner.formula_for(people)
        self.calibration_, self.rule_ = None, Rule.plain(1)
        rows = _Rows(self._learner, self._input(people), self._seed)
        weights = people.mass if people.is_weighted else None
        self.estimator_ = plain = rows.fit(people.label, weights)
        own = rows.log_odds(plain)
        if not self._corrects and self.rate is None:
            return (own > 0).astype(float)
        self.strata_.loadings(people, stratum)  # Refuses data in which nobody can be compared.

        def held_out(held: Any) -> Floats:
            return rows.log_odds(rows.fit(people.label, weights, ~held), held)

        harmless = HARMLESS_TO_ERROR_RATES if self._outcomes else HARMLESS_TO_PARITY
        honest, kind = learner.honest_scores(people, own, held_out, self._seed, harmless)
        crossed = kind == "crossed" or (kind == "mended" and bool(self._outcomes))
        folds = learner.folds_of(people, _FOLDS, self._seed) if crossed else []
        self._notes += [note("overfitted")] * crossed
        programme = self._programme(people, stratum)
        if not self._corrects:
            programme = replace(programme, bounds=programme.bounds + 2)
        accepted = ((honest if crossed else own) > 0).astype(float)
        if self.rate is None and programme.excess(accepted).max() <= 0:
            return accepted
        scores, nothing = honest if kind == "crossed" else own, np.zeros(len(people), dtype=np.intp)
        margin = expit(Calibration.learn(honest, nothing, people).log_odds(scores, nothing)) - 0.5
        if len(np.unique(margin)) <= 2:  # Decisions alone rank nobody.
            margin = expit(fit_logistic(people, people.label, by_group=False).log_odds(people)) - 0.5
        make, accepted = self._best_refit(programme, margin, people, stratum, rows, folds, kind == "crossed")
        self.estimator_ = make()
        if len(people.members) > 2 or self._outcomes:
            self._note_small_groups(people)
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
        """The first way of teaching the estimator that meets the target."""
        # The score carries whatever the estimator found that the groups' additive models would miss.
        score = Continuous("\0score", margin, np.zeros(len(people), dtype=np.intp))
        scored = replace(people, features={**people.features, score.name: score})
        membership, blind = programme.membership, programme.membership.blinded(scored)
        expected = blind.cells(margin, stratum, blind.chances(scored, left_out=True))
        own_margin = people.truth - 0.5
        # Weights move only a learner that takes them and cannot fit every row. Others learn expected worths.
        lessons = [(own_margin, membership.cells(own_margin, stratum, membership.chances(people)))]
        lessons = lessons * (not memorises and bool(learner.weight_name(self._learner))) + [
            (margin, expected)
        ]
        programmes = [programme]
        if programme.contrasts.family.max() > 0 and self._corrects and not self._outcomes:
            programmes.append(self._programme(people, stratum, pooled=True))
        notes, near = self._notes, []
        for aim, lesson in product(programmes, lessons):
            self._notes = notes + [note("strata_pooled")] * (aim is not programme)
            make, accepted = self._refit(aim, (margin, expected), lesson, people, rows, folds)
            if make and aim.is_met(accepted, errors=bool(folds)):
                return make, accepted
            if make and len(aim.contrasts.people) > 2 and aim.is_met(accepted, errors=1):
                near.append((aim.excess(accepted).max(), make, accepted, self._notes))
        # Where people come in a few large sets, no price may do, and a choice of whole sets may.
        cells = blind.cells(margin, stratum, blind.chances(scored))
        rate = None if isinstance(self.rate, str) else self.rate
        labels = fit_prices(programme.at_rate(rate), margin, cells, lottery=False)[1].astype(np.intp)
        make, accepted = rows.taught(labels, people.mass, folds)
        if make and programme.is_met(accepted, errors=bool(folds)):
            self._notes = notes
            return make, accepted
        if not near:
            raise FitError(self._why_missed())
        _, make, accepted, notes = min(near, key=lambda found: found[0])
        self._notes = [*notes, note("within_noise")]
        return make, accepted

    def _refit(
        self,
        programme: Programme,
        expected: Worth,
        lesson: Worth,
        people: FramedDataset,
        rows: "_Rows",
        folds: list[Any],
    ) -> tuple[Any, Floats]:
        """The estimator learns the ``lesson``. The ``expected`` worths stand in for it in the search."""
        margin, cells = expected

        def rehearse(prices: Floats) -> tuple[Any, Floats]:
            return None, (margin > cells @ prices).astype(float)

        def refit(prices: Floats) -> tuple[Any, Floats]:
            lead = lesson[0] - lesson[1] @ prices
            return rows.taught((lead > 0).astype(np.intp), people.mass * np.abs(lead), folds)

        def rehearsed(rate: float | None) -> tuple[Search[Any], Floats]:
            search = Search[Any](programme.at_rate(rate), margin, cells)
            return search, search.run(rehearse, _REHEARSALS, _NEAR / 4)[1]

        search, _ = self._at_useful_rate(people, rehearsed, lambda found: found[1])
        return search.run(refit, _MOST_REFITS, _NEAR)


@dataclass(frozen=True, eq=False)
class _Rows:
    """The training rows as the estimator takes them. ``kept`` is a mask of some."""

    estimator: Any
    rows: Any
    seed: int

    def fit(self, labels: Codes, weights: "Floats | None", kept: Any = slice(None)) -> Any:
        weights = None if weights is None else weights[kept]
        return learner.fitted_copy(self.estimator, self.rows[kept], labels[kept], weights, self.seed)

    def taught(self, labels: Codes, weights: Floats, folds: list[Any]) -> tuple[Any, Floats]:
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
        return learner.log_odds_of(fitted, self.rows[kept], _FAVOURABLE)
