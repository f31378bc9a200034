"""The groups' pooled rates, beside the rates that adjustment says they would have in each other's place."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from causalfair.causation.means import Mean, joint_draws, reweighted_mean
from causalfair.causation.uncertainty import Ends
from causalfair.data.columns import Floats, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.posterior import table_draws
from causalfair.stats import bounds
from causalfair.stats.arrays import ratio
from causalfair.stats.estimate import Estimate


@dataclass(frozen=True, eq=False)
class SwappedRates:
    """The pooled table and the range of its swapped rates: the sample's first, then each draw's.

    ``missing`` is each group's share without an outcome. Those outcomes may be anything.
    """

    table: Floats
    least: Floats
    most: Floats
    method: str
    missing: Floats = field(default_factory=lambda: np.zeros(2))

    @classmethod
    def of(cls, dataset: Dataset, covariates: Sequence[str], options: Options) -> "SwappedRates":
        counts, rng = dataset.table().counts, options.rng()
        if not covariates:
            table, swapped = bounds.standardised(
                np.vstack([[counts], table_draws(counts, options.draws, rng)])
            )
            return cls(table, swapped, swapped, "sample figure; Dirichlet posterior")
        share = counts[0, 1].sum() / counts.sum()
        means = [reweighted_mean(dataset, group, names) for names in ((), covariates) for group in range(2)]
        means.append(Mean(share, (distinct_codes(dataset.sensitive)[0] - share) / counts.sum()))
        drawn = np.vstack([[mean.value for mean in means], joint_draws(means, dataset, options.draws, rng).T])
        rates, sizes = drawn[:, :2].clip(0, 1), np.stack([1 - drawn[:, 4], drawn[:, 4]], axis=-1).clip(0, 1)
        table = sizes[..., None] * np.stack([1 - rates, rates], axis=-1)
        least, most = (drawn[:, [3, 2]] + ends for ends in zip(means[3].slack, means[2].slack, strict=True))
        method = "adjusted rates; normal interval"
        return cls(table[:, None], least.clip(0, 1)[:, None], most.clip(0, 1)[:, None], method)

    def _for_everyone(self) -> tuple[Floats, Floats]:
        """A swapped rate is read off the other group, whose missing outcomes may lie at either end."""
        other = self.missing[::-1]
        return self.least * (1 - other), self.most * (1 - other) + other

    def ends(self, strength: float) -> Ends:
        """The bounds for the people with an outcome."""
        least, most = self._for_everyone()
        least = (bounds.confounded_rate_range(least, strength)[0] - self.missing) / (1 - self.missing)
        most = bounds.confounded_rate_range(most, strength)[1] / (1 - self.missing)
        found = bounds.swapped_rate_bounds(self.table, least.clip(0, 1), most.clip(0, 1))
        return Ends(found[0], found[1:], self.method)

    def breaking_point(self) -> Estimate:
        swapped, (refused, favoured) = self._for_everyone()[0][:, 0, 0], self.table[:, 0, 0].T
        favoured = favoured + (refused + favoured) * self.missing[0] / (1 - self.missing[0])
        odds_ratio = np.fmax(ratio(swapped * refused, (1 - swapped) * favoured), 1)
        return Estimate(odds_ratio[0], odds_ratio[1:], self.method)

    def if_assigned(self) -> Floats:
        """The least and the most favourable rate if everyone were in one group, ``(end, draw, group)``."""
        table = self.table[:, 0] / self.table.sum(axis=(1, 2, 3))[:, None, None]
        swapped = np.stack([self.least, self.most])[:, :, 0] * table.sum(axis=-1)
        return np.asarray(table[..., 1] + swapped[..., ::-1])
