"""Each row's evidence on how its people would fare in the other group, when strata are too small to read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Categorical, Codes, Column, Floats, distinct_codes, joint_codes
from causalfair.data.dataset import Dataset
from causalfair.inference.causation.sentences import series

_LEAST_WEIGHT_CAP = 20.0


@dataclass(frozen=True, eq=False)
class Rows:
    """The distinct rows of some columns, in an order that their labels' names do not change."""

    group: Codes
    outcome: Floats
    columns: list[Column]
    weights: Floats

    @classmethod
    def of(cls, dataset: Dataset, names: Sequence[str]) -> "Rows":
        from causalfair.inference.mixed.rows import canonical_rows

        (group, outcome, *columns), weights, _ = canonical_rows(
            dataset.select([dataset.sensitive.name, dataset.outcome.name, *names]), dataset.weights
        )
        values = outcome.codes if isinstance(outcome, Categorical) else outcome.values
        return cls(distinct_codes(group)[0], values.astype(float), columns, weights)

    def strata(self, columns: Sequence[Column]) -> Codes:
        return joint_codes([distinct_codes(column) for column in columns], len(self.weights))[0]

    def sizes(self, stratum: Codes) -> Floats:
        """The size of each group in each stratum."""
        cells = 2 * (int(stratum.max()) + 1)
        return np.bincount(2 * stratum + self.group, self.weights, cells).reshape(-1, 2).astype(float)

    def fitted_outcome(self, columns: Sequence[Column], group: int) -> Floats:
        from causalfair.inference.mixed import conditional_mean

        return conditional_mean(self.outcome, columns, self.weights * (self.group == group))

    def fitted_odds(self, columns: Sequence[Column], group: int) -> tuple[Floats, float]:
        """How many of the other group each member of this one stands for, and the most that one may.

        Past that limit a few people would speak for many, so the groups count as not comparable there.
        """
        from causalfair.inference.mixed import conditional_mean

        share = conditional_mean(self.group == group, columns, self.weights).clip(1e-9, 1 - 1e-9)
        return (1 - share) / share, self.odds_cap(group)

    def odds_cap(self, group: int) -> float:
        sizes = np.bincount(self.group, self.weights)
        return float(max(_LEAST_WEIGHT_CAP, np.sqrt(sizes[group]) / 2) * sizes[1 - group] / sizes[group])


@dataclass(frozen=True, eq=False)
class SwappedScores:
    """Doubly robust scores. Axes are ``(group, row)``.

    Summed over the people with any given covariates, ``swapped[g]`` estimates how many of group ``g`` among
    them would have the favourable outcome in the other group's place. It is 0 where ``comparable[g]`` is
    false. ``guides`` are codes from which to learn where the effect lies, and ``fitted`` each group's
    fitted rate, where a regression was needed.
    """

    rows: Rows
    swapped: Floats
    comparable: NDArray[np.bool_]
    guides: list[Codes]
    fitted: Floats | None
    names: Sequence[str]

    @classmethod
    def of(cls, dataset: Dataset, covariates: Sequence[str]) -> "SwappedScores":
        rows = Rows.of(dataset, covariates)
        member = rows.group == np.arange(2)[:, None]
        guides = [_binned(column, rows.weights) for column in rows.columns]
        if dataset.is_discrete(covariates):
            # Exact odds make a stratum's sum unbiased whatever the expected rate, so no model is needed.
            stratum = rows.strata(rows.columns)
            sizes = rows.sizes(stratum)[stratum].T
            odds, comparable = sizes / np.maximum(sizes[::-1], 1), np.stack([sizes.all(axis=0)] * 2)
            fitted, expected = None, np.full((2, 1), np.average(rows.outcome, weights=rows.weights))
            guides.append(stratum)
        else:
            fitted = expected = np.stack([rows.fitted_outcome(rows.columns, group) for group in range(2)])
            against_unprotected, _ = rows.fitted_odds(rows.columns, 1)
            odds = np.stack([against_unprotected, 1 / against_unprotected])
            comparable = odds <= np.array([[rows.odds_cap(1)], [rows.odds_cap(0)]])
            guides.append(_quantile_bins(fitted.mean(axis=0), rows.weights))
        swapped = np.where(member, expected[::-1], odds * (rows.outcome - expected[::-1])) * comparable
        return cls(rows, swapped, comparable, guides, fitted, covariates)

    @property
    def member(self) -> NDArray[np.bool_]:
        return np.asarray(self.rows.group == np.arange(2)[:, None])

    @property
    def notes(self) -> tuple[str, ...]:
        names = series(self.names)
        alone = np.average((self.member & ~self.comparable).any(axis=0), weights=self.rows.weights)
        notes = [
            f"Few people are alike in {names}, so the bounds are estimated on held-out halves of the data, "
            "which errs towards wider ones."
        ]
        if alone:
            notes.append(
                f"{alone:.1%} of people have no like case in the other group; nothing is assumed of them."
            )
        return tuple(notes)


def _binned(column: Column, weights: Floats) -> Codes:
    if isinstance(column, Categorical):
        return column.codes
    bins = _quantile_bins(np.nan_to_num(column.values), weights)
    return np.where(column.markers > 0, bins.max() + column.markers, bins)


def _quantile_bins(values: Floats, weights: Floats) -> Codes:
    shares = np.linspace(0, 1, int(np.clip(weights.sum() ** (1 / 3), 2, 100)) + 1)[1:-1]
    return np.searchsorted(np.quantile(values, shares, weights=weights, method="inverted_cdf"), values)
