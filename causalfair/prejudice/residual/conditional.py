"""Whether two columns, or a column and several, still covary once others are adjusted for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from causalfair.data.columns import Categorical, Floats, distinct_codes, joint_codes
from causalfair.learners.adjustment import LEAST_VARIANCE, MOST_STEERING, SHAPES, Adjustment
from causalfair.learners.basis import stacked, standardised
from causalfair.learners.bias import bias_allowance, widening
from causalfair.learners.matching import Matched, UntestableError
from causalfair.learners.pretests import level_score
from causalfair.learners.responses import Response
from causalfair.prejudice.residual.statistics import (
    Side,
    contrast_scores,
    covariance_scores,
    first_score,
    omnibus_p_value,
    smallest_of,
)
from causalfair.stats.corrections import COMMON_SHARE, smallest_corrected
from causalfair.stats.tails import normal_score, two_sided
from causalfair.stats.variance import Linearized

MOST_ODDS = 50.0  # A row has no like case where its own group is this much denser than the rest.
DETERMINED_CLASSES = 0.12  # Shares of variance left unexplained.
DETERMINED_NUMBERS = 0.05
MOST_PAIRED_FEATURES = 6
MOST_PAIRED_CONTRASTS = 24
LEAST_LEVEL_ROWS = 10
MISSED_STRATA_SCORE = 2.0

# The share of the significance level that a common effect gets, by the number of rows: few rows cannot show
# an effect that varies. The families that apply divide the rest in the proportions below.
_MEAN_SHARE = ((150, 500, 3_000), (0.94, 0.79, COMMON_SHARE))
_SHARES = {
    "by feature": 0.25,
    "by two features": 0.015,
    "at one level": 0.05,
    "any pair": 0.15,
    "all pairs": 0.15,
}


@dataclass(frozen=True)
class Comparison:
    """The residuals of two sides. ``own`` counts each side's leading targets, which stand for its values."""

    left: Side
    right: Side
    own: tuple[int, int]
    matched: Matched
    fit: Adjustment
    bias: Floats

    @classmethod
    def of(cls, matched: Matched) -> "Comparison":
        first, others, weights = matched.first, matched.others, matched.weights
        steering, given = _steering_count(first, others), [column.name for column in matched.given]
        fit, left_places, right_places = _adjust_sides(matched, steering)
        left_own, right_own = len(first.targets), sum(len(other.targets) for other in others)
        whole = Side(fit.residuals, _variances(fit, steering), weights)
        if _determined(fit, left_places[:left_own]) and _determined(fit, right_places[:right_own]):
            raise UntestableError(
                "both determined", columns=[each.name for each in (first, *others)], given=given
            )
        information = fit.residuals[left_places[0]] ** 2 @ weights
        if information < (2 * LEAST_VARIANCE * weights.sum() if first.numeric else 0.5):
            raise UntestableError("group determined", column=first.name, given=given)
        refuse_missed_strata(matched, fit.residuals[[left_places[0], right_places[0]]], fit.terms)
        bias = bias_allowance(fit, matched.basis, left_places, right_places, matched.given)
        return cls(
            whole.take(left_places), whole.take(right_places), (left_own, right_own), matched, fit, bias
        )

    @property
    def spare_rows(self) -> float:
        return float(self.fit.weights.sum() - self.fit.terms)

    @property
    def deflation(self) -> float:
        """What fitting to the same rows takes from a residual's spread."""
        return float(np.sqrt(self.spare_rows / self.fit.weights.sum()))

    @property
    def own_bias(self) -> float:
        return float(self.bias[: self.own[0], : self.own[1]].max())

    @property
    def widening(self) -> float:
        """The factor on a standard error. That of clusters already allows for their leverage."""
        return widening(self.own_bias) / (1 if self.matched.sampling.clustered else self.deflation)

    def error_of(self, influence: Floats) -> tuple[float, float]:
        """The design's standard error of the mean of a product of residuals, and its degrees of freedom."""
        sampling = self.matched.sampling
        if sampling.design is None:
            return 0.0, np.inf
        part = Linearized(0, influence / sampling.weights.sum())
        part = self.matched.corrected(part, self.fit, self.left.residuals[0])
        return sampling.error(part), part.freedom

    @cached_property
    def scores(self) -> Floats:
        """The z of each pair's covariance, (left target, right target)."""
        sampling, (first, *_), (second, *_) = self.matched.sampling, self.left.residuals, self.right.residuals
        if sampling.design is None:
            scores = covariance_scores(self.left, self.right) * self.deflation
            scores[0, 0] = first_score(self.left, self.right) * self.deflation
            return scores
        scores = (
            np.array([sampling.scores(each * self.right.residuals) for each in self.left.residuals])
            * self.deflation
        )
        covariance, variance = (
            np.average(first * each, weights=sampling.weights) for each in (second, first)
        )
        error, freedom = self.error_of(first * (second - first * covariance / variance))
        # Few clusters or few events can show less spread than independent people would have.
        least = np.sqrt(first**2 * self.right.variances[0] @ sampling.squares) / sampling.weights.sum()
        scores[0, 0] = normal_score(
            covariance
            / max(error * (1 if sampling.clustered else 1 / self.deflation), least / self.deflation, 1e-300),
            freedom,
        )
        return scores

    @property
    def information(self) -> float:
        """The null variance of the first pair's covariance, in units of the outcome's whole variance."""
        if self.matched.sampling.design is not None:
            return 0.0
        outcome, weights = self.matched.others[0].targets[0], self.fit.weights
        variance = self.left.variances[0] * self.right.variances[0] @ weights / self.deflation**2
        return float(variance / np.cov(outcome, aweights=weights, ddof=0))

    def p_value(self) -> float:
        first, others = self.matched.first, self.matched.others
        signed = first.single and len(others) == 1 and others[0].single  # One covariance is the chief one.
        each = two_sided(self.scores, self.bias).ravel()
        # Classes fitted one by one lose more freedom together than their terms' count shows.
        joint_rows = self.spare_rows * self.deflation**4
        families = np.array(
            [
                *self.varying_effect,
                self.at_one_level,
                smallest_of(each[int(signed) :]),
                np.nan
                if self.matched.sampling.design
                else omnibus_p_value(self.left, self.right, joint_rows, self.bias),
            ]
        )
        shares = np.array([*_SHARES.values()]) * (1 if signed else [0.2, 0.2, 0.2, 1, 1])
        rest = smallest_corrected(list(families), list(shares))
        share = np.interp(self.fit.weights.sum(), *_MEAN_SHARE)
        return float(smallest_corrected([each[0], rest], [share, 1 - share]) if signed else rest)

    @cached_property
    def level_scores(self) -> list[tuple[Categorical, Floats]]:
        """The score of the first pair's covariance at each level of each category; 0 where rows are few."""
        weights, product = self.fit.weights, self.left.residuals[0] * self.right.residuals[0]
        summed = 1, product, product**2, self.left.variances[0] * self.right.variances[0]
        found = []
        for column in self.matched.categories:
            rows, total, *variances = (np.bincount(column.codes, weights * part) for part in summed)
            scores = total / np.sqrt(np.maximum(*variances) + 1e-12) * self.deflation
            if (sampling := self.matched.sampling).design is not None:
                scores = sampling.level_scores(product, column.codes) * self.deflation
            found.append((column, scores * (rows >= LEAST_LEVEL_ROWS) * (len(rows) > 1)))
        return found

    @property
    def at_one_level(self) -> float:
        """The p-value of an effect that is confined to one level of one category."""
        scores = np.concatenate([[], *(scores for _, scores in self.level_scores)])
        return smallest_of(two_sided(scores[scores != 0], self.bias[0, 0]))

    @cached_property
    def varying_effect(self) -> tuple[float, float]:
        """P-values for an effect that differs across one split of the rows, and across two."""
        basis = self.matched.basis
        weights, ranks = self.fit.weights, [feature.rank - 0.5 for feature in basis.ranked]
        halves, middles = [np.sign(rank) for rank in ranks], [np.sign(np.abs(rank) - 0.25) for rank in ranks]
        splits = stacked(
            [standardised(s, weights) for s in (*halves, *basis.memberships, *middles)], len(weights)
        )
        if not len(splits):
            return np.nan, np.nan
        priority = np.repeat([1, 0.3, 0.15], [len(halves), len(basis.memberships), len(middles)])
        if (sampling := self.matched.sampling).design is not None:
            scores = (
                sampling.scores(splits * self.left.residuals[0] * self.right.residuals[0]) * self.deflation
            )
            return float(smallest_corrected(list(two_sided(scores, self.bias[0, 0])), list(priority))), np.nan
        paired = splits[:MOST_PAIRED_CONTRASTS]
        # The fit takes less from a weighted sum than from the plain one, which lies in its span.
        single, double = (
            two_sided(contrast_scores(self.left, self.right, *parts) * self.deflation**0.5, self.bias[0, 0])
            for parts in ((splits, np.ones_like(splits[:1])), (paired, paired))
        )
        by_feature = smallest_corrected(list(single[:, 0]), list(priority))
        return float(by_feature), smallest_of(double[np.triu_indices(len(paired), 1)])

    def compared(self) -> Floats:
        """For each matched row, 1 if it has a like case in another group, or else 0."""
        if self.matched.first.numeric:
            return np.ones(len(self.fit.weights))
        weights, members = self.fit.weights, self.matched.first.targets
        chances = members - self.left.residuals
        members, chances = (np.vstack([1 - part.sum(axis=0), part]) for part in (members, chances))
        shares = members @ weights[:, None] / weights.sum()
        return np.asarray((members * comparable(chances, shares, MOST_ODDS)).sum(axis=0))


def refuse_missed_strata(matched: Matched, residuals: Floats, terms: int) -> None:
    """Where people in one exact stratum share both residuals, only the strata can be trusted."""
    if matched.discrete and not matched.basis.saturated and matched.sampling.design is None:
        strata, examples = joint_codes(
            [distinct_codes(column) for column in matched.given], len(matched.weights)
        )
        spanned = min(terms, len(examples) - 1)
        if level_score(residuals, strata, spanned, terms, matched.weights) > MISSED_STRATA_SCORE:
            raise UntestableError("missed strata")


def comparable(chances: Floats, share: "Floats | float", most_odds: float) -> Floats:
    """Whether a group with these fitted chances is under ``most_odds`` times as dense as the rest."""
    return np.asarray(chances * (1 - share) < most_odds * share * (1 - chances), dtype=float)


def _steering_count(first: Response, others: Sequence[Response]) -> int:
    """Each class that steers the search costs a logistic fit. The first side's fit matters most."""
    if len(others) == 1:
        return 2 if first.single and others[0].graded else MOST_STEERING
    return 2 if first.single and len(others) > 3 else MOST_STEERING // 2


def _adjust_sides(matched: Matched, steering: int) -> tuple[Adjustment, list[int], list[int]]:
    """The fit, and each side's places in it: its own targets, then those for interaction and shape."""
    first, others, weights = matched.first, matched.others, matched.weights
    paired = [standardised(other.targets[0], weights) for other in others[:MOST_PAIRED_FEATURES]]
    right = [other.targets[0] for other in others] + [t for other in others for t in other.targets[1:]]
    right += [standardised(a * b, weights) for a, b in combinations(paired, 2)]
    # Only the first targets steer the search, so the two sides take turns.
    order = np.argsort(np.concatenate([np.arange(len(first.targets)), np.arange(len(right))]), kind="stable")
    left_places, right_places = (part.tolist() for part in np.split(np.argsort(order), [len(first.targets)]))
    numbers = [
        place
        for place, other in zip(right_places, others, strict=False)
        if other.numeric and not other.graded
    ]
    shaped = left_places[: first.numeric] + numbers[:MOST_PAIRED_FEATURES]
    fit = matched.fit(np.array([*first.targets, *right])[order], steering, shaped)
    shapes, left_shapes = list(range(len(order), len(fit.targets))), SHAPES * first.numeric
    return fit, left_places + shapes[:left_shapes], right_places + shapes[left_shapes:]


def _variances(fit: Adjustment, steering: int) -> Floats:
    constant = np.maximum(fit.residuals**2 @ fit.weights / fit.weights.sum(), LEAST_VARIANCE)
    # A passive indicator has a linear fit, which can stray below 0 where the class still occurs.
    floors = np.where(np.arange(len(constant)) < steering, 1e-9, constant / 10)[:, None]
    return np.where(fit.binary[:, None], np.maximum(fit.means * (1 - fit.means), floors), constant[:, None])


def _determined(fit: Adjustment, places: list[int]) -> bool:
    """Whether these targets' residuals may be errors of fit rather than noise."""
    targets, weights = fit.targets[places], fit.weights
    centred = targets - targets @ weights[:, None] / weights.sum()
    unexplained = np.sum(fit.residuals[places] ** 2 @ weights) / np.sum(centred**2 @ weights)
    if fit.binary[places[0]]:
        return bool(unexplained < DETERMINED_CLASSES)
    # A number can be well explained and still noisy. Errors of fit show in the terms that they attract.
    attracted = np.sum(fit.near_misses[places[0]] ** 2) > 100
    return bool(unexplained < (DETERMINED_NUMBERS if attracted else 20 * LEAST_VARIANCE))
