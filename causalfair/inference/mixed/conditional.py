"""Whether two columns, or a column and several, still covary once others are adjusted for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from causalfair.data.columns import Column, Floats
from causalfair.inference.corrections import smallest_corrected
from causalfair.inference.mixed.adjustment import MOST_HEEDED, SHAPES, Adjustment, adjust
from causalfair.inference.mixed.basis import Basis, stacked, standardised
from causalfair.inference.mixed.leftovers import bias_allowance
from causalfair.inference.mixed.responses import Response
from causalfair.inference.mixed.statistics import (
    LEAST_VARIANCE,
    Side,
    contrast_scores,
    covariance_scores,
    omnibus_p_value,
    smallest_of,
    widening,
)
from causalfair.inference.tails import two_sided

MOST_ODDS = 50.0  # A row has no like case where its own group is this much denser than the rest.
DETERMINED_CLASSES = 0.12  # Shares of variance left unexplained.
DETERMINED_NUMBERS = 0.05
MOST_PAIRED_FEATURES = 6
MOST_PAIRED_CONTRASTS = 24

# Shares of the significance level. A family that does not apply gives its share to the others.
_SHARES = {"mean": 0.73, "by feature": 0.25, "by two features": 0.02, "any pair": 0.2, "all pairs": 0.2}


class UntestableError(Exception):
    """No test would hold its level. The message says why, in words that follow "because"."""


@dataclass(frozen=True)
class Comparison:
    """The residuals of two sides. ``own`` counts each side's leading targets, which stand for its values."""

    left: Side
    right: Side
    own: tuple[int, int]
    basis: Basis
    fit: Adjustment
    bias: Floats

    @classmethod
    def of(
        cls, first: Response, others: Sequence[Response], given: Sequence[Column], weights: Floats
    ) -> "Comparison":
        basis = Basis.of(given, weights)
        if basis.size > weights.sum() / 2:
            raise UntestableError(
                f"{weights.sum():,.0f} rows are too few to adjust for {_names(given)}, "
                f"which take {basis.size:,} terms"
            )
        heeded = _heeded(first, others)
        fit, left_places, right_places = _adjust_sides(first, others, basis, weights, heeded)
        left_own, right_own = len(first.targets), sum(len(other.targets) for other in others)
        whole = Side(fit.residuals, _variances(fit, heeded), weights)
        if _determined(fit, left_places[:left_own]) and _determined(fit, right_places[:right_own]):
            raise UntestableError(
                f"{first.name} and {_names(others)} are both almost determined by {_names(given)}, "
                "so a dependence cannot be told from an error of fit"
            )
        information = fit.residuals[left_places[0]] ** 2 @ weights
        if information < (2 * LEAST_VARIANCE * weights.sum() if first.numeric else 0.5):
            raise UntestableError(f"there is no overlap: {first.name} is determined by {_names(given)}")
        bias = bias_allowance(fit, basis, left_places, right_places)
        return cls(whole.take(left_places), whole.take(right_places), (left_own, right_own), basis, fit, bias)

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
        return widening(self.own_bias) / self.deflation

    def p_value(self, *, signed: bool) -> float:
        """``signed`` says that the first pair of targets is the dependence of chief interest."""
        each = two_sided(covariance_scores(self.left, self.right) * self.deflation, self.bias).ravel()
        by_feature, by_two = self.varying_effect
        # Classes fitted one by one lose more freedom together than their terms' count shows.
        joint_rows = self.spare_rows * self.deflation**4
        families = {
            "mean": each[0] if signed else np.nan,
            "by feature": by_feature,
            "by two features": by_two,
            "any pair": smallest_of(each[int(signed) :]),
            "all pairs": omnibus_p_value(self.left, self.right, joint_rows, self.bias),
        }
        shares = [share * (1 if signed or "feature" not in name else 0.25) for name, share in _SHARES.items()]
        return float(smallest_corrected([np.asarray(families[name]) for name in _SHARES], shares))

    @cached_property
    def varying_effect(self) -> tuple[float, float]:
        """P-values for an effect that differs across one split of the rows, and across two."""
        weights, ranks = self.fit.weights, [feature.rank - 0.5 for feature in self.basis.ranked]
        halves, middles = [np.sign(rank) for rank in ranks], [np.sign(np.abs(rank) - 0.25) for rank in ranks]
        splits = stacked(
            [standardised(s, weights) for s in (*halves, *self.basis.memberships, *middles)], len(weights)
        )
        if not len(splits):
            return np.nan, np.nan
        priority = np.repeat([1, 0.3, 0.15], [len(halves), len(self.basis.memberships), len(middles)])
        paired = splits[:MOST_PAIRED_CONTRASTS]
        # The fit takes less from a weighted sum than from the plain one, which lies in its span.
        single, double = (
            two_sided(contrast_scores(self.left, self.right, *parts) * self.deflation**0.5, self.bias[0, 0])
            for parts in ((splits, np.ones_like(splits[:1])), (paired, paired))
        )
        by_feature = smallest_corrected(list(single[:, 0]), list(priority))
        return float(by_feature), smallest_of(double[np.triu_indices(len(paired), 1)])

    def overlaps(self, first: Response) -> tuple[float, float]:
        """The share of rows with a like case in another group: overall, and in the worst group."""
        if first.numeric:
            return 1.0, 1.0
        weights, members = self.fit.weights, first.targets
        chances = members - self.left.residuals
        members, chances = (np.vstack([1 - part.sum(axis=0), part]) for part in (members, chances))
        sizes = members @ weights
        compared = (members * comparable(chances, sizes[:, None] / weights.sum(), MOST_ODDS)) @ weights
        return float(compared.sum() / sizes.sum()), float((compared / sizes).min())


def comparable(chances: Floats, share: "Floats | float", most_odds: float) -> Floats:
    """Whether a group with these fitted chances is under ``most_odds`` times as dense as the rest."""
    return np.asarray(chances * (1 - share) < most_odds * share * (1 - chances), dtype=float)


def _heeded(first: Response, others: Sequence[Response]) -> int:
    """Each heeded class costs a logistic fit. Among many features, the first side's fit matters most."""
    if len(others) == 1:
        return MOST_HEEDED
    return 2 if first.single and len(others) > 3 else MOST_HEEDED // 2


def _adjust_sides(
    first: Response, others: Sequence[Response], basis: Basis, weights: Floats, heeded: int
) -> tuple[Adjustment, list[int], list[int]]:
    """The fit, and each side's places in it: its own targets, then those for interaction and shape."""
    paired = [standardised(other.targets[0], weights) for other in others[:MOST_PAIRED_FEATURES]]
    right = [other.targets[0] for other in others] + [t for other in others for t in other.targets[1:]]
    right += [standardised(a * b, weights) for a, b in combinations(paired, 2)]
    # The search heeds the first targets only, so the two sides take turns.
    order = np.argsort(np.concatenate([np.arange(len(first.targets)), np.arange(len(right))]), kind="stable")
    left_places, right_places = (part.tolist() for part in np.split(np.argsort(order), [len(first.targets)]))
    numbers = [place for place, other in zip(right_places, others, strict=False) if other.numeric]
    shaped = left_places[: first.numeric] + numbers[:MOST_PAIRED_FEATURES]
    fit = adjust(np.array([*first.targets, *right])[order], basis, weights, heeded, shaped)
    shapes, left_shapes = list(range(len(order), len(fit.targets))), SHAPES * first.numeric
    return fit, left_places + shapes[:left_shapes], right_places + shapes[left_shapes:]


def _variances(fit: Adjustment, heeded: int) -> Floats:
    constant = np.maximum(fit.residuals**2 @ fit.weights / fit.weights.sum(), LEAST_VARIANCE)
    # A passive indicator has a linear fit, which can stray below 0 where the class still occurs.
    floors = np.where(np.arange(len(constant)) < heeded, 1e-9, constant / 10)[:, None]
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


def _names(columns: Sequence[Column] | Sequence[Response]) -> str:
    names = [column.name for column in columns]
    return ", ".join(names) if len(names) <= 5 else f"{', '.join(names[:4])} and {len(names) - 4} more"
