"""The exact tests of categorical columns, as evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from causalfair.data.columns import Categorical, Codes, Floats
from causalfair.data.dataset import Dataset
from causalfair.data.table import strata_of, tabulate
from causalfair.graph.kinds import Independence
from causalfair.prejudice.evidence import (
    ASSOCIATION_TOLERANCE,
    LEAST_OVERLAP,
    Evidence,
    LocalGap,
    Options,
    doubt,
    doubt_about_overlap,
    doubt_about_size,
    local_gaps,
    rate_margin,
)
from causalfair.prejudice.exact.latent import FeatureComparison, compare_features
from causalfair.prejudice.exact.outcome import OutcomeComparison, compare_outcomes
from causalfair.prejudice.information import dependence_influence
from causalfair.stats.arrays import divide
from causalfair.stats.draws import JEFFREYS, JointDraws
from causalfair.stats.estimate import Z_95, Estimate, standard_normal_draws
from causalfair.stats.gaps import mantel_haenszel_gap, matched
from causalfair.stats.tails import two_sided
from causalfair.stats.variance import Sampling

_V_METHOD = "Cramér's V less its bias; noncentral chi-squared interval"


@dataclass(frozen=True, eq=False)
class ExactTest:
    """One claim's test on each table of ``counts[table, cell]``, where each row of ``cells`` is one cell.

    ``tables`` are those that were compared, and ``columns`` have one row for each of their strata.
    """

    cells: Dataset
    counts: Codes
    claim: Independence
    options: Options
    group: Categorical
    others: Sequence[Categorical]
    tables: Floats
    columns: Sequence[Categorical]
    comparison: OutcomeComparison | FeatureComparison

    @classmethod
    def of(cls, cells: Dataset, counts: Codes, claim: Independence, options: Options) -> "ExactTest":
        group, *others = cells.categorical([claim.first, *claim.others])
        given = cells.categorical(claim.given)
        comparison: OutcomeComparison | FeatureComparison
        if len(others) == 1 and group.sided and others[0].sided:
            tables, columns = tabulate(counts, given, [group, *others])
            comparison = compare_outcomes(tables, columns, options.tolerance)
        else:
            # Of two columns, the one with fewer levels defines the groups, unless its order would be lost.
            other = others[0]
            if (
                len(others) == 1
                and not other.ordered
                and (group.ordered or 1 < len(other.levels) < len(group.levels))
            ):
                group, others = other, [group]
            tables, columns = tabulate(counts, [*given, *others], [group])
            comparison = compare_features(tables, columns[len(given) :], columns[: len(given)])
        return cls(cells, counts, claim, options, group, others, tables, columns, comparison)

    @property
    def on_gap(self) -> bool:
        return isinstance(self.comparison, OutcomeComparison)

    @property
    def strata(self) -> Codes:
        """The number of strata that occur in each table."""
        if self.on_gap:
            return np.asarray(np.count_nonzero(self.tables.sum(axis=(2, 3)), axis=1))
        given = self.columns[: len(self.claim.given)]
        return np.asarray(np.count_nonzero(tabulate(self.tables.sum(axis=2), given, [])[0], axis=1))

    @property
    def sparse(self) -> np.ndarray:
        """Whether too few people are alike in several features for their joint association to be measured."""
        return np.asarray((self.comparison.least_overlap < LEAST_OVERLAP) & (len(self.others) > 1))

    def evidence(self) -> Evidence:
        """That of the first table."""
        found, given = self.comparison, self.claim.given
        method = "conditional test of each column, of pairs and of all together"
        if self.on_gap:
            method = "conditional mid-p test over strata" if given else "conditional mid-p test"
        if np.isnan(found.p_value).all():
            why = (
                doubt("nobody alike", given=given)
                if given
                else doubt("single value", column="one of the columns")
            )
            return Evidence(None, None, "gap" if self.on_gap else "Cramér's V", 0.0, why, method)
        evidence = (
            self._of_gap(found, method)
            if isinstance(found, OutcomeComparison)
            else self._of_features(found, method)
        )
        return replace(evidence, least_overlap=found.least_overlap.item())

    def _of_gap(self, found: OutcomeComparison, method: str) -> Evidence:
        options, (table,), gap = self.options, self.tables, found.effect.item()
        group, outcome = self.group.codes.astype(float), self.others[0].codes.astype(float)
        if self.claim.given:
            draws = gap + found.error.item() * standard_normal_draws(options.draws, options.rng())
            effect = Estimate(gap, draws.clip(-1, 1), "Mantel-Haenszel difference; normal interval")
        else:
            joint = JointDraws(Sampling.of_counts(table.ravel()), options.draws, options.seed)
            effect, _ = joint.overall_gap(np.arange(4.0) % 2, np.arange(4.0) // 2, JEFFREYS)

        def influence() -> Floats:
            stratum, _ = strata_of(self.cells.categorical(self.claim.given), len(group))
            shares, rates = (
                divide(table.sum(axis=axis)[:, 1], table.sum(axis=(1, 2)))[stratum] for axis in (2, 1)
            )
            return np.asarray((group - shares) * (outcome - rates - gap * (group - shares)))

        return Evidence(
            found.p_value.item(),
            effect,
            "gap",
            found.overlap.item(),
            found.doubt(),
            method,
            self._local_gaps(found),
            margin=rate_margin(float(table[..., 1].sum() / table.sum()), options),
            information=found.information.item(),
            sign=int(np.sign(found.score.item()) * (two_sided(found.score.item()) <= options.significance)),
            influence=influence,
        )

    def _local_gaps(self, found: OutcomeComparison) -> tuple[LocalGap, ...]:
        tried, significance = sum(map(np.count_nonzero, found.level_scores)), self.options.significance
        gaps = []
        for column, (scores,) in zip(self.columns, found.level_scores, strict=True):
            for level in np.flatnonzero(two_sided(scores) * max(tried, 1) <= significance):
                counts = matched(self.tables[0, column.codes == level])
                gap, (protected, others) = float(mantel_haenszel_gap(counts)), counts.sum(axis=(0, 2))
                sizes = int(protected), int(others)
                gaps.append(LocalGap(column.name, column.levels[level], gap, sizes, float(scores[level])))
        return local_gaps(gaps, significance)

    def _of_features(self, found: FeatureComparison, method: str) -> Evidence:
        deviates, cells = standard_normal_draws(self.options.draws, self.options.rng()), self.cells
        effect, overlap = (
            Estimate(found.effect.item(), found.at_deviate(deviates), _V_METHOD),
            found.overlap.item(),
        )
        why = doubt_about_overlap(found.least_overlap.item()) or doubt_about_size(
            effect.interval(), "Cramér's V", ASSOCIATION_TOLERANCE
        )
        if self.sparse.item() or np.isnan(effect.value):
            why = doubt("sparse")
        if self.sparse.item():
            singles = {
                name: ExactTest.of(
                    cells, self.counts, replace(self.claim, others=(name,)), self.options
                ).comparison
                for name in self.claim.others
            }
            effect = _at_least_the_strongest(effect, singles, deviates)
            overlap = max(single.overlap.item() for single in singles.values())

        def influence() -> Floats:
            return dependence_influence(
                self.group, self.others, cells.categorical(self.claim.given), cells.mass
            )

        return Evidence(found.p_value.item(), effect, "Cramér's V", overlap, why, method, influence=influence)


def _at_least_the_strongest(
    joint: Estimate, comparisons: Mapping[str, OutcomeComparison | FeatureComparison], deviates: Floats
) -> Estimate:
    """Columns together tell at least what one does, which is the better lower end when few rows are alike."""
    singles = {name: each for name, each in comparisons.items() if isinstance(each, FeatureComparison)}
    stretch = -ndtri(0.025 / len(singles)) / Z_95  # Allows for choosing the strongest.
    lower_ends = {
        name: np.nan_to_num(each.at_deviate(-stretch * Z_95)).item() for name, each in singles.items()
    }
    name = max(lower_ends, key=lower_ends.__getitem__)
    if lower_ends[name] <= np.nan_to_num(joint.interval()[0]):
        return joint
    own = singles[name].at_deviate(stretch * deviates)
    draws = np.where(deviates < 0, own, np.maximum(own, np.nan_to_num(joint.draws, nan=1.0)))
    note = f"the figure is for {name} alone, and all the columns together may tell more"
    return Estimate(singles[name].effect.item(), draws, _V_METHOD, note)
