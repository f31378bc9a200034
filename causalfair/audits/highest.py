"""A reference that is chosen for faring best, and what that choice does to intervals and p-values.

This is comparison with the best (Hsu, 1984). The truth is a group's ratio to whichever group is really best.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from causalfair.data.dataset import Dataset
from causalfair.errors import DataError, GraphError
from causalfair.prejudice.incomplete import outcome_values
from causalfair.prejudice.results.heads import head_counts
from causalfair.prejudice.results.indices import Indices


def best_group(dataset: Dataset, min_cell: int, min_share: float) -> tuple[str, NDArray[np.bool_]]:
    """It, and the groups that could be chosen. To choose a tiny one would tell its people's outcomes."""
    (sensitive,), values = dataset.categorical([dataset.graph.sensitive]), outcome_values(dataset)
    if values is None:
        raise GraphError("reference='highest' needs a favourable or numeric outcome. Give favorable=.")
    codes, count = sensitive.codes, len(sensitive.levels)
    mass, people = np.bincount(codes, dataset.mass, count), np.bincount(codes, dataset.weights, count)
    eligible = (head_counts(dataset, codes, count) >= min_cell) & (people >= min_share * people.sum())
    if not eligible.any():
        raise DataError(
            "No group is large enough to be the reference. Lower min_cell or min_share, or name one."
        )
    means = (
        np.bincount(codes, dataset.mass * values, count) / mass * (-1 if dataset.graph.lower_is_better else 1)
    )
    return sensitive.levels[np.lexsort((people, np.where(eligible, means, -np.inf)))[-1]], eligible


def pairs_per_comparison(eligible: NDArray[np.bool_]) -> float:
    """Any pair with an eligible group in it could have been compared, so the correction counts them all."""
    chosen, groups = int(eligible.sum()), len(eligible)
    return (chosen * (chosen - 1) / 2 + chosen * (groups - chosen)) / (groups - 1)


def allowing_for_choice(indices: Sequence[Indices], eligible: Sequence[bool]) -> list[Indices]:
    """The ratios' draws, widened. ``eligible`` is for the groups but the reference. Draws are joint.

    The lower half is of the ratio to each draw's best group. The upper half is of the ratio to the reference,
    at Šidák's level for the number of groups that could have been chosen.
    """
    dataset = indices[0].dataset
    name, flipped = "impact_ratio" if dataset.is_binary else "relative_gap", dataset.graph.lower_is_better
    ratios = np.array([each[name].draws if dataset.is_binary else 1 - each[name].draws for each in indices])
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = 1 / ratios if flipped else ratios
        best = np.fmax.reduce(ratios[list(eligible)], axis=0, initial=1.0)
        levels, widened = (np.arange(len(best)) + 0.5) / len(best), []
        for each, own, rival in zip(indices, ratios, eligible, strict=True):
            order = np.argsort(own)
            upper = own[order][(levels ** (1 / (sum(eligible) + 1 - rival)) * len(best)).astype(int)]
            draws = np.empty(len(best))
            draws[order] = np.where(
                levels < 0.5, np.sort(own / best), np.minimum(upper, 1 if rival else np.inf)
            )
            draws = 1 / draws if flipped else draws
            method = f"{each[name].method}; allowing for the choice of the reference"
            ratio = replace(
                each[name],
                draws=draws if dataset.is_binary else 1 - draws,
                method=method,
                kind="sampling distribution",
            )
            widened.append(replace(each, estimates={**each, name: ratio}))
    return widened
