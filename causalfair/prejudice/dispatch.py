"""The one choice of a test, by what the columns hold: for one data set, or for a batch of tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalfair.data.columns import Categorical, Column, as_amount, distinct_codes, is_sided
from causalfair.data.dataset import Dataset
from causalfair.graph.kinds import Independence
from causalfair.prejudice.evidence import (
    SMALL_GROUP,
    Doubts,
    Evidence,
    Options,
    association_limit,
    doubt,
    inside,
)
from causalfair.prejudice.exact.evidence import ExactTest
from causalfair.prejudice.residual.evidence import residual_evidence
from causalfair.stats.variance import one_hot

DECISIVE = 1e-4  # Exact strata assume nothing, so a finding this plain needs no regression.
LEAST_FOR_EXPANSION = 10  # In a smaller group, only draws give the overall gap's posterior interval.
MOST_WASTED = 0.06  # The share of rows that strata may spend on interactions before a regression is tried.


def weigh_complete(dataset: Dataset, claim: Independence, options: Options) -> Evidence:
    """The evidence against an independence, where every held-fixed value is known."""
    evidence = _evidence(dataset, claim, options)
    return replace(evidence, doubt=_doubt_about_rare_values(dataset, claim, evidence) or evidence.doubt)


def _evidence(dataset: Dataset, claim: Independence, options: Options) -> Evidence:
    if dataset.design is not None or not dataset.is_discrete([claim.first, *claim.others, *claim.given]):
        return residual_evidence(dataset, claim, options)
    test = ExactTest.of(dataset, dataset.weights[None], claim, options)
    if needs_regression(test, options).item():
        fitted = residual_evidence(dataset, claim, options)
        if fitted.p_value is not None:
            return fitted
    return test.evidence()


def needs_regression(test: ExactTest, options: Options) -> np.ndarray:
    """The tables for which a regression is tried first: of amounts, or where strata waste many people."""
    dataset, claim, found = test.cells, test.claim, test.comparison
    if (claim.first, *claim.others) != (dataset.graph.sensitive, dataset.graph.outcome):
        return np.zeros(len(test.counts), dtype=bool)
    amounts = is_sided(dataset.sensitive) and as_amount(dataset.outcome) is not None
    wasteful = strata_are_wasteful(dataset.select(claim.given), test.strata, test.counts)
    settled = (found.p_value <= DECISIVE) | found.shown_small
    return np.asarray((wasteful & ~settled) | amounts | bool(options.learner is not None and claim.given))


def needs_full_test(test: ExactTest, options: Options) -> np.ndarray:
    """The tables of a batch whose evidence is more than their comparison: to be weighed one by one."""
    dataset, claim, found = test.cells, test.claim, test.comparison
    special = needs_regression(test, options) | test.sparse
    for column in dataset.categorical([claim.first, *claim.others]):
        if not test.on_gap and column.name not in dataset.features:
            sizes = _people_by_level(column, test.counts)
            special |= found.shown_small & (sizes.min(axis=1) < SMALL_GROUP * sizes.sum(axis=1))
    if test.on_gap and not claim.given:
        special |= _people_by_level(test.group, test.counts).min(axis=1) < LEAST_FOR_EXPANSION
    return np.asarray(special | any(column.unknown().any() for column in dataset.select(claim.given)))


def strata_are_wasteful(given: Sequence[Column], strata: Any, counts: np.ndarray) -> Any:
    """Whether exact strata compare markedly fewer people than a regression on their columns would.

    counts[..., row] are the people in one table, or in each of a batch.
    """
    terms: Any = 1
    for column in given:
        if isinstance(column, Categorical):
            contrasts = np.count_nonzero(_people_by_level(column, counts), axis=-1) - 1
            terms += np.minimum(contrasts, 3) if column.ordered else contrasts
    return strata - terms > MOST_WASTED * counts.sum(axis=-1)


def _people_by_level(column: Categorical, counts: np.ndarray) -> np.ndarray:
    rows, levels = len(column.codes), len(column.levels)
    if counts.size == rows:
        return np.bincount(column.codes, counts.ravel(), levels).reshape(*counts.shape[:-1], levels)
    return np.asarray(counts @ one_hot(column.codes, levels).T)


def _doubt_about_rare_values(dataset: Dataset, claim: Independence, evidence: Evidence) -> Doubts:
    """A small group, or a rare decision, gives a small association however unequal the treatment."""
    if evidence.scale == "gap" or evidence.effect is None:
        return ()
    for column in dataset.select([claim.first, *claim.others]):
        if column is dataset.sensitive and isinstance(column, Categorical):
            sizes = np.bincount(column.codes, dataset.mass)
            rarest = np.where(sizes > 0, sizes, np.inf).argmin()
            share, code, level = sizes[rarest] / sizes.sum(), "rare group", column.levels[rarest]
        elif column is dataset.outcome:
            sizes = np.bincount(distinct_codes(column)[0], dataset.mass)
            share, code, level = 1 - sizes.max() / sizes.sum(), "rare outcome", "other than the commonest"
            if isinstance(column, Categorical) and np.count_nonzero(sizes) > 2:
                share, level = sizes[sizes > 0].min() / sizes.sum(), "the rarest"
        else:
            continue
        limit = association_limit(share)
        if 0 < share < SMALL_GROUP and not inside(evidence.effect.interval(), (-limit, limit)):
            return doubt(
                code, share=100 * share, column=column.name, level=level, scale=evidence.scale, limit=limit
            )
    return ()
