"""Whether two groups' outcomes differ inside strata."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from causalfair.data.columns import Categorical, Floats
from causalfair.prejudice.evidence import (
    GAP_TOLERANCE,
    LEAST_OVERLAP,
    RATIO_LIMITS,
    Doubts,
    doubt,
    doubt_about_overlap,
    doubt_about_ratios,
    doubt_about_size,
    inside,
)
from causalfair.prejudice.exact.gap_errors import (
    gaps_could_reach,
    mantel_haenszel_error,
    rate_ratio_interval,
)
from causalfair.prejudice.exact.null_law import (
    excess_spread,
    hypergeometric,
    null_variance,
    overdispersion_p_values,
)
from causalfair.prejudice.exact.saddlepoint import normal_scores
from causalfair.stats import gaps
from causalfair.stats.arrays import divide
from causalfair.stats.corrections import smallest_corrected
from causalfair.stats.draws import JEFFREYS
from causalfair.stats.estimate import Z_95
from causalfair.stats.tails import two_sided

# How the significance level is spent: on a gap common to all strata, a gap that changes with one column,
# a gap at one value of a column, and gaps scattered over the strata.
_SHARES = (0.74, 0.16, 0.04, 0.06)
_LEAST_LEVEL_VARIANCE = 0.5  # A level with less would add a degree of freedom and no evidence.
_SIGN_OF_VARYING = 0.05
# Gaps stratum by stratum are far less sure than their average, so without that sign they get more room.
_ROOM_FOR_STRATA = 2


@dataclass(frozen=True, eq=False)
class OutcomeComparison:
    """One entry for each table of the batch. ``p_value`` is NaN where no stratum holds both groups.

    ``level_scores`` has, for each column, the normal score ``(table, level)`` of the gap at each of
    its values. ``may_cancel`` says that sizeable gaps of opposite sign are not ruled out. ``score`` is the
    common gap's, and ``information`` its statistic's null variance in units of the outcome's variance.
    """

    p_value: Floats
    score: Floats
    information: Floats
    effect: Floats
    error: Floats
    interval: tuple[Floats, Floats]
    overlap: Floats
    least_overlap: Floats
    favorable_ratio: tuple[Floats, Floats]
    unfavorable_ratio: tuple[Floats, Floats]
    may_cancel: np.ndarray
    tolerance: float
    level_scores: tuple[Floats, ...]

    @property
    def shown_small(self) -> np.ndarray:
        small: np.ndarray = (
            (self.least_overlap >= LEAST_OVERLAP)
            & inside(self.interval, (-self.tolerance, self.tolerance))
            & inside(self.favorable_ratio, RATIO_LIMITS)
            & inside(self.unfavorable_ratio, RATIO_LIMITS)
            & ~self.may_cancel
        )
        return small

    def doubt(self) -> Doubts:
        """Why the gap of a lone table is not shown to be small."""
        low, high = (end.item() for end in self.interval)
        return (
            doubt_about_overlap(self.least_overlap.item())
            or doubt_about_size((low, high), "gap", self.tolerance)
            or doubt_about_ratios(self.favorable_ratio, self.unfavorable_ratio)
            or doubt("cancelling") * self.may_cancel.item()
        )


def compare_outcomes(
    counts: Floats, strata_columns: Sequence[Categorical] = (), tolerance: float = GAP_TOLERANCE
) -> OutcomeComparison:
    """Test tables ``(..., stratum, group, outcome)``. Each column has one row for each stratum."""
    counts = np.asarray(counts, dtype=float)
    overlap = divide(gaps.matched(counts).sum(axis=(-3, -2, -1)), counts.sum(axis=(-3, -2, -1)))
    p_values, varying, score, variance, level_scores = _p_values(
        counts.reshape(-1, *counts.shape[-3:]), strata_columns
    )
    p_values = p_values.reshape(counts.shape[:-3])
    room = np.where(varying <= _SIGN_OF_VARYING, 1, _ROOM_FOR_STRATA).reshape(p_values.shape)
    outcomes, gap, error = (
        counts.sum(axis=(-3, -2)),
        gaps.mantel_haenszel_gap(counts),
        mantel_haenszel_error(counts),
    )
    interval = np.maximum(gap - Z_95 * error, -1), np.minimum(gap + Z_95 * error, 1)
    if not strata_columns and counts.shape[-3] == 1:
        interval = _posterior_interval(counts[..., 0, :, :])
    return OutcomeComparison(
        np.where(overlap > 0, np.nan_to_num(p_values, nan=1.0), np.nan),
        score.reshape(p_values.shape),
        divide(variance.reshape(p_values.shape) * outcomes.sum(axis=-1) ** 2, outcomes.prod(axis=-1)),
        gap,
        error,
        interval,
        overlap,
        gaps.overlap(counts).min(axis=-1),
        rate_ratio_interval(counts, 1),
        rate_ratio_interval(counts, 0),
        gaps_could_reach(counts, room * tolerance),
        tolerance,
        tuple(level_scores),
    )


def _posterior_interval(counts: Floats) -> tuple[Floats, Floats]:
    """That of the overall gap's draws, by Cornish and Fisher's expansion, which needs none."""
    sizes = (counts + JEFFREYS).sum(axis=-1)
    rates = (counts[..., 1] + JEFFREYS[1]) / sizes
    variances = rates * (1 - rates) / (sizes + 1)
    variance, third = variances.sum(axis=-1), (2 * variances * (1 - 2 * rates) / (sizes + 2)) @ [-1, 1]
    centre = rates @ [-1, 1] + third / variance * (Z_95**2 - 1) / 6
    return centre - Z_95 * np.sqrt(variance), centre + Z_95 * np.sqrt(variance)


def _p_values(
    counts: Floats, columns: Sequence[Categorical]
) -> tuple[Floats, Floats, Floats, Floats, list[Floats]]:
    """P-values for any gap and for one that varies; the common score and its variance; levels' scores."""
    tables = len(counts)
    row, column, total = (
        counts[..., 0, :].sum(axis=-1),
        counts[..., 0].sum(axis=-1),
        counts.sum(axis=(-2, -1)),
    )
    variance = null_variance(row, column, total)
    varying = table, stratum = np.nonzero(variance)
    law = hypergeometric(counts[..., 0, 0][varying], row[varying], column[varying], total[varying])
    score = normal_scores(law, table, tables)

    untested = np.full(tables, np.nan)
    changing, extreme = [untested], [untested]
    level_scores = []
    for feature in columns:
        levels = len(feature.levels)
        pool = table * levels + feature.codes[stratum]
        scores = normal_scores(law, pool, tables * levels).reshape(tables, levels)
        information = np.bincount(pool, variance[varying], tables * levels).reshape(tables, levels)
        level_scores.append(scores)
        changing.append(_heterogeneity(scores, information.astype(float)))
        tested = np.count_nonzero(information, axis=-1)
        extreme.append(np.where(tested > 1, tested * two_sided(scores).min(axis=-1), np.nan))
    scattered = overdispersion_p_values(excess_spread(law), law, 1.0, table, tables)
    scattered[np.bincount(table, minlength=tables) < 2] = np.nan
    families = [two_sided(score), smallest_corrected(changing), smallest_corrected(extreme), scattered]
    uneven = smallest_corrected([families[1], scattered])
    return smallest_corrected(families, _SHARES), uneven, score, variance.sum(axis=-1), level_scores


def _heterogeneity(scores: Floats, information: Floats) -> Floats:
    """Cochran's Q on the levels' normal scores."""
    used = information >= _LEAST_LEVEL_VARIANCE
    scores, information = scores * used, information * used
    common = divide((scores * np.sqrt(information)).sum(axis=-1) ** 2, information.sum(axis=-1))
    freedom = used.sum(axis=-1) - 1
    tail = chdtrc(np.maximum(freedom, 1), np.maximum((scores**2).sum(axis=-1) - common, 0))
    return np.where(freedom > 0, tail, np.nan)
