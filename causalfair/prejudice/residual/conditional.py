"""Whether two columns, or a column and several, still covary once others are adjusted for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from causalfair.data.columns import Categorical, Codes, Floats, joint_codes
from causalfair.learners.adjustment import MOST_STEERING, SHAPES
from causalfair.learners.basis import Standardiser, stacked
from causalfair.learners.bias import bias_allowance, widening
from causalfair.learners.fitted import LEAST_VARIANCE, Adjustment
from causalfair.learners.matching import Matched, UntestableError, leading_targets
from causalfair.learners.newton import Targets
from causalfair.learners.pretests import level_score
from causalfair.learners.ranks import Terms
from causalfair.learners.responses import Response, standardised
from causalfair.prejudice.residual.statistics import Sides, contrast_scores, omnibus_p_value, smallest_of
from causalfair.stats.chunks import CHUNK, Rows, gathered, held, is_large, total
from causalfair.stats.corrections import COMMON_SHARE, smallest_corrected
from causalfair.stats.tails import normal_score, two_sided
from causalfair.stats.variance import Linearized
from causalfair.threads import lazy

MOST_ODDS = 50.0  # A row has no comparator where its own group is this much denser than the rest.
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


@dataclass(frozen=True, eq=False)
class Comparison:
    """The residuals of two sides. ``own`` counts each side's leading targets, which stand for its values."""

    sides: Sides
    own: tuple[int, int]
    matched: Matched
    fit: Adjustment
    bias: Floats

    @classmethod
    def of(cls, matched: Matched, steering: int | None = None) -> "Comparison":
        """``steering`` is the number of leading targets that may get a logistic fit."""
        first, others = matched.first, matched.others
        steering, given = (
            steering or _steering_count(first, others),
            [column.name for column in matched.given],
        )
        fit, left, right = _adjust_sides(matched, steering)
        left_own, right_own = len(first), sum(map(len, others))
        if _determined(fit, left[:left_own]) and _determined(fit, right[:right_own]):
            raise UntestableError(
                "both determined", columns=[each.name for each in (first, *others)], given=given
            )
        if fit.moments.products[0, 0] < (2 * LEAST_VARIANCE * fit.people if first.numeric else 0.5):
            raise UntestableError("group determined", column=first.name, given=given)
        refuse_missed_strata(matched, fit)
        bias = bias_allowance(fit, matched.basis, left, right, matched.given)
        return cls(sides_of(fit, left, right, steering), (left_own, right_own), matched, fit, bias)

    @property
    def own_places(self) -> tuple[list[int], list[int]]:
        return self.sides.left[: self.own[0]], self.sides.right[: self.own[1]]

    @property
    def spare_rows(self) -> float:
        return self.fit.people - self.fit.terms

    @property
    def deflation(self) -> float:
        """What fitting to the same rows takes from a residual's spread."""
        return float(np.sqrt(self.spare_rows / self.fit.people))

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
        part = self.matched.corrected(part, self.fit, self.fit.residuals[0])
        return sampling.error(part), part.freedom

    @lazy
    def scores(self) -> Floats:
        """The z of each pair's covariance, (left target, right target)."""
        sampling, sides = self.matched.sampling, self.sides
        if sampling.design is None:
            scores = sides.scores() * self.deflation
            scores[0, 0] = sides.first_score() * self.deflation
            return scores
        residuals = self.fit.residuals
        first, second = residuals[:2]
        scores = self.deflation * np.array(
            [sampling.scores(residuals[left] * residuals[sides.right]) for left in sides.left]
        )
        covariance, variance = (
            np.average(first * each, weights=sampling.weights) for each in (second, first)
        )
        error, freedom = self.error_of(first * (second - first * covariance / variance))
        # Few clusters or few events can show less spread than independent people would have.
        expected = sides.values(lambda pair: pair.first**2 * pair.second_variance) @ sampling.squares
        least = np.sqrt(expected) / sampling.weights.sum() / self.deflation
        error *= 1 if sampling.clustered else 1 / self.deflation
        scores[0, 0] = normal_score(covariance / max(error, least, 1e-300), freedom)
        return scores

    @property
    def information(self) -> float:
        """The null variance of the first pair's covariance, in units of the outcome's whole variance."""
        if self.matched.sampling.design is not None:
            return 0.0
        return float(self.sides.covariances.expected[0, 0] / self.deflation**2 / self.fit.variance_of(1))

    def p_value(self) -> float:
        first, others = self.matched.first, self.matched.others
        signed = first.single and len(others) == 1 and others[0].single  # One covariance is the chief one.
        each = two_sided(self.scores, self.bias).ravel()
        # Classes fitted one by one lose more freedom together than their terms' count shows.
        joint_rows = self.spare_rows * self.deflation**4
        jointly = (
            np.nan if self.matched.sampling.design else omnibus_p_value(self.sides, joint_rows, self.bias)
        )
        families = np.array(
            [*self.varying_effect, self.at_one_level, smallest_of(each[int(signed) :]), jointly]
        )
        shares = np.array([*_SHARES.values()]) * (1 if signed else [0.2, 0.2, 0.2, 1, 1])
        rest = smallest_corrected(list(families), list(shares))
        share = np.interp(self.fit.people, *_MEAN_SHARE)
        return float(smallest_corrected([each[0], rest], [share, 1 - share]) if signed else rest)

    @lazy
    def level_scores(self) -> list[tuple[Categorical, Floats]]:
        """The score of the first pair's covariance at each level of each category; 0 where rows are few."""
        columns, sampling = self.matched.categories, self.matched.sampling

        def sums(rows: slice) -> list[Floats]:
            pair, weights = self.sides.pair(rows), self.fit.weights[rows]
            product = pair.first * pair.second
            summed = weights * [product**0, product, product**2, pair.first_variance * pair.second_variance]
            return [level_sums(column, rows, summed) for column in columns]

        found = []
        totals = total(sums, len(self.fit.weights)) if columns else []
        for column, (people, covariances, *variances) in zip(columns, totals, strict=True):
            scores = covariances / np.sqrt(np.maximum(*variances) + 1e-12)
            if sampling.design is not None:
                scores = sampling.level_scores(self.fit.residuals[0] * self.fit.residuals[1], column.codes)
                people = people[: len(scores)]
            found.append((column, scores * self.deflation * (people >= LEAST_LEVEL_ROWS) * (len(people) > 1)))
        return found

    @property
    def at_one_level(self) -> float:
        """The p-value of an effect that is confined to one level of one category."""
        scores = np.concatenate([[], *(scores for _, scores in self.level_scores)])
        return smallest_of(two_sided(scores[scores != 0], self.bias[0, 0]))

    @lazy
    def varying_effect(self) -> tuple[float, float]:
        """P-values for an effect that differs across one split of the rows, and across two."""
        basis, weights, sampling = self.matched.basis, self.fit.weights, self.matched.sampling
        priority = np.repeat([1, 0.3, 0.15], [len(basis.ranked), len(basis.members), len(basis.ranked)])
        if not len(priority):
            return np.nan, np.nan
        ranks = [feature.scale.ranks - 0.5 for feature in basis.ranked]
        tables = [np.sign([rank, np.abs(rank) - 0.25]).astype(np.float32) for rank in ranks]

        def halves_and_levels(rows: Rows) -> Terms:
            own = basis.take(rows)
            signs = [table.take(each.codes, axis=1) for table, each in zip(tables, own.ranked, strict=True)]
            return stacked(
                [*(each[0] for each in signs), *own.memberships(), *(each[1] for each in signs)], own.rows
            )

        raw = held(halves_and_levels, len(weights), len(priority))
        standardise = Standardiser.of(raw, weights)
        splits = held(lambda rows: standardise(raw(rows).copy()), len(weights), len(priority))
        if sampling.design is not None:
            product = self.fit.residuals[0] * self.fit.residuals[1]
            whole = gathered(splits, len(weights), CHUNK, np.float32)
            scores = np.array([sampling.scores(split * product) for split in whole]) * self.deflation
            return float(smallest_corrected(list(two_sided(scores, self.bias[0, 0])), list(priority))), np.nan

        def p_values(paired: bool) -> Floats:
            def parts(rows: slice) -> tuple[Any, Any, Terms, Terms]:
                pair, own = self.sides.pair(rows), splits(rows)[: MOST_PAIRED_CONTRASTS if paired else None]
                others = own if paired else np.ones_like(own[:1])
                return pair.first * pair.second, pair.first_variance * pair.second_variance, own, others

            # The fit takes less from a weighted sum than from the plain one, which lies in its span.
            return np.asarray(
                two_sided(contrast_scores(parts, weights) * self.deflation**0.5, self.bias[0, 0])
            )

        single, double = p_values(paired=False), p_values(paired=True)
        by_feature = smallest_corrected(list(single[:, 0]), list(priority))
        return float(by_feature), smallest_of(double[np.triu_indices(len(double), 1)])

    def compared(self) -> np.ndarray:
        """For each matched row, whether it has a comparator in another group."""
        fit, places = self.fit, self.own_places[0]
        if self.matched.first.numeric:
            return np.ones(len(fit.weights), dtype=bool)

        def with_commonest(classes: Floats) -> Floats:
            return np.vstack([1 - classes.sum(axis=0), classes])

        def has_comparator(rows: slice) -> Floats:
            members, chances = map(with_commonest, fit.at(rows, places))
            return np.asarray((members * comparable(chances, shares, MOST_ODDS)).sum(axis=0))

        shares = with_commonest(fit.moments.sums[places, None] / fit.people)
        return np.asarray(gathered(has_comparator, len(fit.weights), CHUNK, bool))


def level_sums(column: Categorical, rows: slice, summed: Any) -> Floats:
    """(vector, level), for these vectors on these rows."""
    codes = column.codes[rows].astype(np.intp, copy=False)
    return np.array([np.bincount(codes, values, len(column.levels)) for values in summed])


def sides_of(fit: Adjustment, left: list[int], right: list[int], steering: int = MOST_STEERING) -> Sides:
    constant = np.maximum(np.diag(fit.moments.products) / fit.people, LEAST_VARIANCE)[:, None]
    # A passive indicator has a linear fit, which can stray below 0 where the class still occurs.
    floors = np.where(np.arange(len(constant))[:, None] < steering, 1e-9, constant / 10)

    def at(rows: Rows, places: Sequence[int]) -> tuple[Floats, Floats]:
        (residuals, means), binary = fit.at(rows, places), fit.binary[list(places)]
        residuals -= means
        if not binary.any():
            return residuals, constant[list(places)]
        variances = np.maximum(means * (1 - means), floors[list(places)].astype(means.dtype))
        variances[~binary] = constant[list(places)][~binary]
        return residuals, variances

    return Sides(at, fit.weights, left, right, fit.moments.products)


def refuse_missed_strata(matched: Matched, fit: Adjustment) -> None:
    """Where people in one exact stratum share both residuals, only the strata can be trusted."""
    if matched.discrete and not matched.basis.saturated and matched.sampling.design is None:
        strata, examples = joint_codes(matched.given, len(matched.weights))
        spanned = min(fit.terms, len(examples) - 1)
        if level_score(fit.residuals[:2], strata, spanned, fit.terms, matched.weights) > MISSED_STRATA_SCORE:
            raise UntestableError("missed strata")


def comparable(chances: Floats, share: "Floats | float", most_odds: float) -> Floats:
    """Whether a group with these fitted chances is under ``most_odds`` times as dense as the rest."""
    return np.asarray(chances * (1 - share) < most_odds * share * (1 - chances), dtype=float)


def _steering_count(first: Response, others: Sequence[Response]) -> int:
    """Each class that steers the search costs a logistic fit. The first side's fit matters most."""
    if len(others) == 1:
        return 2 if first.single and others[0].graded else MOST_STEERING
    return 2 if first.single and len(others) > 3 else MOST_STEERING // 2


def interleaved(left: int, right: int) -> Codes:
    """The order of two sides' targets. Only the first steer the search, so the sides take turns."""
    return np.argsort(np.concatenate([np.arange(left), np.arange(right)]), kind="stable")


def _adjust_sides(matched: Matched, steering: int) -> tuple[Adjustment, list[int], list[int]]:
    """The fit, and each side's places in it: its own targets, then those for interaction and shape."""
    first, others = matched.first, matched.others
    several = others[: MOST_PAIRED_FEATURES * (len(others) > 1)]
    paired = [standardised(other.leading, matched.weights) for other in several]

    dtype = np.float32 if is_large(len(matched.weights)) else np.float64

    def arranged(left: Any, rights: list[Any], products: list[Any]) -> list[Any]:
        right = [*(each[0] for each in rights), *(row for each in rights for row in each[1:]), *products]
        whole = [*left, *right]
        return [whole[place] for place in interleaved(len(left), len(right))]

    def at(rows: Rows) -> Floats:
        products = [a * b for a, b in combinations([each(rows) for each in paired], 2)]
        own = arranged(first.targets(rows, dtype), [other.targets(rows, dtype) for other in others], products)
        return np.array(own, dtype=dtype)

    binary = arranged(
        first.binary, [other.binary for other in others], [False for _ in combinations(paired, 2)]
    )
    places = np.argsort(interleaved(len(first), len(binary) - len(first))).tolist()
    left, right = places[: len(first)], places[len(first) :]
    numbers = [
        place for place, other in zip(right, others, strict=False) if other.numeric and not other.graded
    ]
    shaped = left[: first.numeric] + numbers[:MOST_PAIRED_FEATURES]
    pair = leading_targets([first, others[0]])
    fit = matched.fit(Targets(at, np.array(binary), pair.keys, pair=pair.at), steering, shaped)
    shapes, left_shapes = list(range(len(binary), len(fit.binary))), SHAPES * first.numeric
    return fit, left + shapes[:left_shapes], right + shapes[left_shapes:]


def _determined(fit: Adjustment, places: list[int]) -> bool:
    """Whether these targets' residuals may be errors of fit rather than noise."""
    unexplained = np.diag(fit.moments.products)[places].sum() / (fit.people * fit.variance_of(places).sum())
    if fit.binary[places[0]]:
        return bool(unexplained < DETERMINED_CLASSES)
    # A number can be well explained and still noisy. Errors of fit show in the terms that they attract.
    attracted = np.sum(fit.misses.near[places[0]] ** 2) > 100 * fit.misses.thinning
    return bool(unexplained < (DETERMINED_NUMBERS if attracted else 20 * LEAST_VARIANCE))
