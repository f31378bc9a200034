"""Whether the groups differ in their features, taken jointly, inside strata."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.special import chdtrc

from causalfair.data.columns import Categorical, Codes, Floats
from causalfair.data.table import strata_of
from causalfair.prejudice.evidence import LEAST_OVERLAP, association_limit
from causalfair.prejudice.exact.noncentral import noncentrality
from causalfair.prejudice.exact.null_law import (
    NullLaw,
    excess_spread,
    excess_spread_cumulants,
    hypergeometric,
    null_variance,
    overdispersion_p_values,
)
from causalfair.prejudice.exact.saddlepoint import normal_scores
from causalfair.stats.arrays import divide
from causalfair.stats.corrections import smallest_corrected
from causalfair.stats.estimate import Z_95
from causalfair.stats.tails import two_sided

_SHARES = (0.65, 0.15, 0.2)  # Of the significance level: single columns, pairs, and all columns together.
_TREND_SHARE = 0.7  # Of one column's level, when its values are ordered (Cochran and Armitage's test).
_MOST_COLUMNS_FOR_PAIRS = 20
_TELLING_STRATUM = 10  # With this many people, a feature that never varies shows that it differs little.


@dataclass(frozen=True, eq=False)
class FeatureComparison:
    """One entry for each table of the batch. The effect is Cramér's V, less what chance alone would give."""

    p_value: Floats
    overlap: Floats
    least_overlap: Floats
    least_share: Floats
    excess: Floats
    null_variance: Floats
    information: Floats

    def _cramers_v(self, noncentral: Floats) -> Floats:
        return np.asarray(np.sqrt(np.clip(divide(noncentral, self.information, np.nan), 0, 1)))

    def at_deviate(self, deviate: "Floats | float") -> Floats:
        return self._cramers_v(noncentrality(self.excess, self.null_variance, deviate))

    @property
    def effect(self) -> Floats:
        return self._cramers_v(self.excess)

    @property
    def interval(self) -> tuple[Floats, Floats]:
        return self.at_deviate(-Z_95), self.at_deviate(Z_95)

    @property
    def shown_small(self) -> np.ndarray:
        small = self.interval[1] <= association_limit(self.least_share)
        return np.asarray((self.least_overlap >= LEAST_OVERLAP) & small)


@dataclass(frozen=True, eq=False)
class _Cells:
    """``counts[table, cell, group]``, each cell's whole stratum's counts, and one source row a cell."""

    counts: Floats
    stratum_counts: Floats
    example: Codes

    def against_rest(self, group: int) -> "_Contrast":
        size, total = self.counts.sum(axis=-1), self.stratum_counts.sum(axis=-1)
        members = self.stratum_counts[..., group]
        varying = np.nonzero(null_variance(size, members, total))
        size, members, total = size[varying], members[varying], total[varying]
        law = hypergeometric(self.counts[..., group][varying], size, members, total)
        return _Contrast(len(self.counts), varying[0], varying[1], law, size, members / total, total)


@dataclass(frozen=True, eq=False)
class _Contrast:
    """One group against the rest, in each cell that could have held more or fewer of it."""

    tables: int
    table: Codes
    cell: Codes
    law: NullLaw
    size: Floats
    share: Floats
    total: Floats

    @property
    def pearson_scale(self) -> Floats:
        return self.size * self.share * (1 - self.share) * self.total / (self.total - 1)

    def by_table(self, values: Floats) -> Floats:
        return np.bincount(self.table, values, self.tables).astype(float)

    def scattered(self) -> Floats:
        # A stratum's cells compete for its members. Independent binomial cells scatter more, and so
        # err safely.
        binomial = NullLaw(self.law.observed, self.size[None], self.share[None])
        inflation = self.total / (self.total - 1)
        return overdispersion_p_values(excess_spread(self.law), binomial, inflation, self.table, self.tables)

    def shifted(self, column: Categorical) -> Floats:
        """Whether the group is commoner at some levels of one column, across the strata."""
        levels = len(column.levels)
        pool, pools = self.table * levels + column.codes[self.cell], self.tables * levels
        scores = normal_scores(self.law, pool, pools).reshape(-1, levels)
        variance, scale = (
            np.bincount(pool, part, pools).reshape(-1, levels).astype(float)
            for part in (self.law.cumulants()[1], self.pearson_scale)
        )
        tested = np.count_nonzero(variance, axis=-1)
        extreme = two_sided(scores).min(axis=-1)
        overall = chdtrc(np.maximum(tested - 1, 1), (scores**2 * divide(variance, scale)).sum(axis=-1))
        several = smallest_corrected([overall, tested * extreme], (0.7, 0.3))
        if column.ordered:
            numbers = replace(column, codes=np.arange(levels)).as_numbers().values
            known = scale * ~np.isnan(numbers)
            numbers = np.nan_to_num(numbers)
            centred = (numbers - divide(known @ numbers, known.sum(axis=-1))[:, None]) * (known > 0)
            trend = divide(
                (centred * scores * np.sqrt(variance)).sum(axis=-1),
                np.sqrt((centred**2 * scale).sum(axis=-1)),
            )
            several = smallest_corrected([two_sided(trend), several], (_TREND_SHARE, 1 - _TREND_SHARE))
        return np.where(tested > 2, several, np.where(tested == 2, extreme, np.nan))


def compare_features(
    counts: Floats, feature_columns: Sequence[Categorical], given_columns: Sequence[Categorical] = ()
) -> FeatureComparison:
    """Test tables ``(..., cell, group)``. Each column has one row for each cell."""
    batch, (cells, groups) = counts.shape[:-2], counts.shape[-2:]
    counts = np.asarray(counts, dtype=float).reshape(-1, cells, groups)
    stratum, _ = strata_of(given_columns, cells)
    stratum_counts = _merged(counts, stratum)

    def view(columns: Sequence[Categorical]) -> _Cells:
        cell, example = strata_of([*given_columns, *columns], cells)
        return _Cells(_merged(counts, cell), stratum_counts[:, stratum[example]], example)

    contrasted = range(groups) if groups > 2 else range(1)
    untested = np.full(len(counts), np.nan)
    singles, pairs, together = [untested], [untested], [untested]
    for column in feature_columns:
        single = view([column])
        singles += [single.against_rest(group).shifted(column.take(single.example)) for group in contrasted]
    if 2 < len(feature_columns) <= _MOST_COLUMNS_FOR_PAIRS:
        for pair in map(view, combinations(feature_columns, 2)):
            pairs += [pair.against_rest(group).scattered() for group in contrasted]
    joint = view(feature_columns)
    if given_columns or len(feature_columns) > 1:
        together += [joint.against_rest(group).scattered() for group in contrasted]
    p_values = smallest_corrected(
        [smallest_corrected(family) for family in (singles, pairs, together)], _SHARES
    )

    mixed = np.count_nonzero(joint.stratum_counts, axis=-1) > 1
    p_values = np.where(mixed.any(axis=-1), np.nan_to_num(p_values, nan=1.0), np.nan)
    compared = (joint.counts * (mixed & (joint.counts.sum(axis=-1) > 1))[..., None]).sum(axis=-2)
    sizes = counts.sum(axis=-2)
    overlaps = divide(compared.sum(axis=-1), sizes.sum(axis=-1)), divide(compared, sizes, 1.0).min(axis=-1)
    least_share = divide(np.where(sizes > 0, sizes, np.inf).min(axis=-1), sizes.sum(axis=-1))
    kinds_of_cell = len(strata_of(feature_columns, cells)[1])
    size = _association(joint, mixed, max(min(groups, kinds_of_cell) - 1, 1))
    return FeatureComparison(*(part.reshape(batch) for part in (p_values, *overlaps, least_share, *size)))


def _merged(counts: Floats, cell: Codes) -> Floats:
    order = np.argsort(cell, kind="stable")
    return np.add.reduceat(counts[:, order], np.flatnonzero(np.diff(cell[order], prepend=-1)), axis=1)


def _association(joint: _Cells, mixed: np.ndarray, largest: int) -> tuple[Floats, Floats, Floats]:
    """Pearson's statistic less its null mean, its null variance, and what it would be at a V of 1."""
    tables, _, groups = joint.counts.shape
    excess, variance, information = np.zeros((3, tables))
    for group in range(groups):
        contrast = joint.against_rest(group)
        own_variance, weight = contrast.law.cumulants()[1], 1 - contrast.share
        # Near 1 for a large cell, and 0 for one whose count can take two values only.
        telling = np.clip(excess_spread_cumulants(contrast.law)[0] / (2 * own_variance**2), 0, 1)
        excess += contrast.by_table(weight * excess_spread(contrast.law) / contrast.pearson_scale)
        variance += contrast.by_table(2 * weight * telling * own_variance / contrast.pearson_scale)
        information += contrast.by_table(contrast.share * contrast.size * telling)
    size = joint.counts.sum(axis=-1)
    uniform = mixed & (size == joint.stratum_counts.sum(axis=-1)) & (size >= _TELLING_STRATUM)
    return excess, variance, (information + (size * uniform).sum(axis=-1)) * largest
