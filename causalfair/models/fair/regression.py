"""Parity for a numeric outcome: of the groups' mean predictions, or of their whole distributions."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from causalfair.arguments import check_choice, check_number
from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import UNKNOWN, FramedDataset
from causalfair.data.table import tally
from causalfair.limits import within_memory
from causalfair.models.fair import learner
from causalfair.models.fair.model import FairModel
from causalfair.models.fair.reports import note
from causalfair.models.fair.small_groups import borrowing_notes, credibility, quantiles, shrunk_means
from causalfair.models.fair.target import PARITIES, Strata, resolve
from causalfair.models.fair.thresholds import rows_of_each
from causalfair.stats.arrays import divide

_QUANTILES = 500
_KNOTS = 6
_MOST_OPTIMISM = 0.05  # In R²: training predictions that gain more are memorised.


@dataclass(eq=False, repr=False)
class FairRegressor(RegressorMixin, learner.Wrapper):
    """Any regressor, with each group's predictions moved by the least that makes the groups alike.

    Matching distributions sends each person to the same rank in the groups' Wasserstein barycentre, so the
    order within a group is kept. Deciding reads the sensitive column.

    Parameters
    ----------
    graph, columns, random_state, min_cell
        As for ``FairClassifier``. The outcome holds numbers, and has no ``favorable``.
    estimator : scikit-learn regressor, optional
        By default, ridge regression in which a number's effect may bend. Wrap one that is already fitted in
        scikit-learn's ``FrozenEstimator``.
    match : {"distribution", "mean"}, default "distribution"
        What is made equal.
    remove : {"auto", "indirect", "explainable_indirect", None}, default "auto"
        Under the conditional target, what the explainable features' strata account for stays.
    allowed_gap : float, default 0
        In the outcome's units: what may stay between two groups' means or, on average, their quantiles.
    raw : bool, default False
        Give the estimator the user's own frame, not a matrix of numbers.

    References
    ----------
    Chzhen, Denis, Hebiri, Oneto and Pontil (2020). Fair regression with Wasserstein barycenters. NeurIPS.

    Examples
    --------
    >>> import pandas as pd
    >>> import causalfair as cf
    >>> staff = pd.DataFrame({"sex": list("fm") * 20, "years": range(40), "pay": [30, 36, 31, 38] * 10})
    >>> graph = cf.FairnessGraph(outcome="pay", sensitive="sex", protected="f", unexplainable="years")
    >>> abs(cf.models.FairRegressor(graph, match="mean").fit(staff).report_.gap) < 0.01
    True
    """

    _: KW_ONLY
    match: str = "distribution"
    remove: str | None = "auto"
    allowed_gap: float = 0.0

    _numeric = True
    score = FairModel.score

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("match", self.match, ("distribution", "mean"))
        check_choice("remove", self.remove, ("auto", *PARITIES, None))
        check_number("allowed_gap", self.allowed_gap, 0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags

    def _target(self) -> str | None:
        return resolve(self.remove, self.graph)

    def _scores(self, scorer: Any, people: FramedDataset) -> Floats:
        return learner.finite(scorer.predict(self._input(people, scorer)))

    def _train(self, people: FramedDataset) -> Floats:
        self._learn_formula(people, _KNOTS * (self.estimator is None))
        self.scorer_ = self._fitted_learner(people, people.truth)
        conditional = self.target_ == "explainable_indirect"
        self.strata_, stratum = Strata.learn(people, self.explainable_cuts_ if conditional else {})
        scores = self._scores(self.scorer_, people)
        self.moves_: tuple[tuple[Floats, Floats], ...] = ()
        if self.target_ is None:
            return scores
        self.strata_.loadings(people, stratum)  # Refuses data in which nobody can be compared.
        if self._fits_estimator:
            scores = self._out_of_sample(scores, people)
        self.levels_ = _levels(scores, people, stratum, len(self.strata_.block))
        compared = stratum < self.strata_.keys.shape[1]
        rest = (scores - self.levels_[stratum])[compared]
        self.moves_ = _moves(rest, people.take(compared), self.match == "mean", self.allowed_gap)
        self._notes += borrowing_notes(people)
        return self._moved(scores, people, stratum)

    def _out_of_sample(self, own: Floats, people: FramedDataset) -> Floats:
        """Memorised predictions are more spread out than new people's."""

        def held_out(held: Any) -> Floats:
            fitted = self._fitted_learner(people.take(~held), people.truth[~held])
            return self._scores(fitted, people.take(held))

        masks = learner.folds_of(people, learner.FOLDS, self._seed)
        truth, first = people.truth[masks[0]], held_out(masks[0])
        optimism = np.mean((truth - first) ** 2 - (truth - own[masks[0]]) ** 2)
        if optimism <= _MOST_OPTIMISM * people.truth.var():
            return own
        self._notes.append(note("overfitted"))
        return learner.cross_fitted(masks, lambda held: first if held is masks[0] else held_out(held))

    def _moved(self, scores: Floats, people: FramedDataset, stratum: Codes) -> Floats:
        moved = scores.copy()
        for (knots, shifts), rows in zip(self.moves_, rows_of_each(people.member), strict=False):
            moved[rows] += np.interp(scores[rows] - self.levels_[stratum[rows]], knots, shifts)
        return moved

    def _values(self, people: FramedDataset) -> Floats:
        stratum, known = self.strata_.locate(people), people.group != UNKNOWN
        if known.all():
            return self._moved(self._scores(self.scorer_, people), people, stratum)
        return self._over_sides(self._values, people, known, self.strata_.propensity[stratum])

    @within_memory
    def predict(self, X: Any) -> Floats:
        """Predict each row's amount.

        Parameters
        ----------
        X : data frame, path, Sample or array
            Rows with the sensitive column and the features. An unknown group is a mixture of the sides.

        Returns
        -------
        numpy.ndarray

        Examples
        --------
        >>> import pandas as pd
        >>> import causalfair as cf
        >>> staff = pd.DataFrame({"sex": list("fm") * 20, "years": range(40), "pay": [30, 36, 31, 38] * 10})
        >>> graph = cf.FairnessGraph(outcome="pay", sensitive="sex", protected="f", unexplainable="years")
        >>> cf.models.FairRegressor(graph).fit(staff).predict(staff).shape
        (40,)
        """
        return self._values(self._read(X))


def _levels(scores: Floats, people: FramedDataset, stratum: Codes, strata: int) -> Floats:
    """Each stratum's mean score less the groups' effects within strata. The last is everyone's."""
    count = len(people.members)
    sizes, sums = (
        tally([stratum, people.member], (strata, count), people.mass * part)[:-1] for part in (1, scores)
    )
    shares = divide(sizes, sizes.sum(axis=1, keepdims=True))
    information = np.diag(sizes.sum(axis=0)) - sizes.T @ shares
    effects = np.linalg.lstsq(information, sums.sum(axis=0) - sums.sum(axis=1) @ shares, rcond=1e-10)[0]
    levels = divide(sums.sum(axis=1), sizes.sum(axis=1)) - shares @ effects
    return np.append(levels, np.average(levels, weights=sizes.sum(axis=1)))


def _moves(rest: Floats, people: FramedDataset, means_only: bool, allowed: float) -> tuple[Any, ...]:
    """For each group, knots and what is added to a score there."""
    means, deviations = shrunk_means(rest, people)
    count = len(people.members)
    curves = np.tile(means[:, None], 1 if means_only else _QUANTILES)
    mass = np.bincount(people.member, people.mass, count)
    own = credibility(np.bincount(people.member, people.weights))
    if not means_only:
        common = quantiles(deviations, people.mass, _QUANTILES)
        curves += common
        for member, rows in enumerate(rows_of_each(people.member)):
            if rows.size:
                curves[member] += own[member] * (
                    quantiles(deviations[rows], people.mass[rows], _QUANTILES) - common
                )
        curves += means[:, None] - curves.mean(axis=1, keepdims=True)
    seen = curves[mass > 0]
    widest = max(np.abs(seen - curve).mean(axis=1).max() for curve in seen)
    shifts = (np.average(curves, axis=0, weights=mass) - curves) * max(1 - allowed / (widest or 1), 0)
    moves = []
    for curve, shift in zip(curves, shifts * (mass > 0)[:, None], strict=True):
        knots, tie = np.unique(curve, return_inverse=True)  # People who tie stay together.
        moves.append((knots, np.bincount(tie, shift) / np.bincount(tie)))
    return tuple(moves)
