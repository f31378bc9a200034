"""Each row's evidence on how its people would fare in the other group, when strata are too small to read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from causalfair.causation.rows import Rows
from causalfair.causation.sentences import series
from causalfair.data.columns import Categorical, Codes, Column, Floats, as_amount
from causalfair.data.dataset import Dataset
from causalfair.prejudice.evidence import LEAST_OVERLAP
from causalfair.stats.arrays import divide


@dataclass(frozen=True, eq=False)
class SwappedScores:
    """Doubly robust scores. Axes are ``(group, row)``.

    Summed over the people with any given covariates, ``swapped[g]`` estimates how many of group ``g`` among
    them would have the favourable outcome in the other group's place. It is 0 where ``comparable[g]`` is
    false. ``guides`` are codes from which to learn where the effect lies, and ``fitted`` each group's
    fitted rate, where a regression was needed. ``leverage[g]`` is the weight of a typical source of noise in
    ``swapped[g]``.
    """

    rows: Rows
    swapped: Floats
    comparable: NDArray[np.bool_]
    guides: list[Codes]
    fitted: Floats | None
    leverage: Floats
    names: Sequence[str]

    @classmethod
    def of(cls, dataset: Dataset, covariates: Sequence[str]) -> "SwappedScores":
        rows = Rows.of(dataset, covariates)
        member = rows.group == np.arange(2)[:, None]
        guides = [_binned(column, rows.weights) for column in rows.columns]
        # Small whole numbers have an order, by which a regression compares those whom the strata do not.
        sparse = np.average(rows.sizes.all(axis=0), weights=rows.weights) < LEAST_OVERLAP
        if dataset.is_discrete(covariates) and not (sparse and any(map(as_amount, rows.columns))):
            # Exact odds make a stratum's sum unbiased whatever the expected rate, so no model is needed.
            sizes = rows.sizes
            odds, comparable = sizes / np.maximum(sizes[::-1], 1), np.stack([sizes.all(axis=0)] * 2)
            fitted, expected = None, np.full((2, 1), np.average(rows.outcome, weights=rows.weights))
            guides.append(rows.stratum)
        else:
            fitted = expected = np.stack([rows.fitted_outcome(group) for group in range(2)])
            odds, comparable = rows.fitted_odds[::-1], (rows.fitted_odds <= rows.odds_caps)[::-1]
            guides.append(_quantile_bins(fitted.mean(axis=0), rows.weights))
        swapped = np.where(member, expected[::-1], odds * (rows.outcome - expected[::-1])) * comparable
        squares = (odds * comparable * ~member) ** 2
        leverage = np.sqrt(divide(squares**2 @ rows.weights, squares @ rows.weights)).clip(1, None)
        return cls(rows, swapped, comparable, guides, fitted, leverage, covariates)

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
            share = f"{alone:.1%}" if alone >= 0.001 else "Under 0.1%"
            notes.append(
                f"{share} of people have no like case in the other group; nothing is assumed of them."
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
