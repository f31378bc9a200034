"""Bounds when S is exogenous, outright or among people alike in some covariates."""

from collections.abc import Sequence

import numpy as np

from causalfair.causation import sentences
from causalfair.causation.partial import benefit_populations, despite_blanks, has_unknown
from causalfair.causation.result import Finding
from causalfair.causation.sparse import sparse_ends
from causalfair.causation.swapped import SwappedScores
from causalfair.causation.uncertainty import Formula, canonical_order, table_ends
from causalfair.data.columns import Floats
from causalfair.data.dataset import Dataset
from causalfair.prejudice.evidence import Options
from causalfair.stats import bounds

FEW_STRATA = 8
MOST_STRATA = 64
LEAST_MEAN_SIZE = 25


def assumption_free(dataset: Dataset, options: Options) -> Finding:
    ends = table_ends(dataset.table().counts, [bounds.assumption_free_bounds], options)
    return Finding(ends, (sentences.NO_ASSUMPTION,), sharp=True)


def is_well_filled(sizes: Floats) -> bool:
    """Whether groups of these sizes ``(stratum, group)`` can be compared one stratum at a time."""
    if len(sizes) <= FEW_STRATA:
        return True
    return len(sizes) <= MOST_STRATA and bool(sizes.min(axis=-1).mean() >= LEAST_MEAN_SIZE)


def filled_table(dataset: Dataset, covariates: Sequence[str]) -> Floats | None:
    """The table of these covariates, if each stratum holds enough of both groups."""
    if not dataset.is_discrete(covariates) or has_unknown(dataset, covariates):
        return None
    counts = dataset.table(covariates).counts
    sizes = counts.sum(axis=-1)
    return counts[canonical_order(counts)] if sizes.all() and is_well_filled(sizes) else None


def standardised_formula(*, monotone: bool = False) -> Formula:
    """The bounds that the adjusted rates give. They are looser than those of the strata, but less noisy."""

    def formula(counts: Floats) -> Floats:
        table, swapped = bounds.standardised(counts)
        return np.asarray(bounds.swapped_rate_bounds(table, swapped, swapped, monotone=monotone))

    return formula


def adjusted(
    dataset: Dataset, covariates: Sequence[str], options: Options, *, monotone: bool = False
) -> Finding:
    finding = despite_blanks(
        lambda rows: _adjusted(rows, covariates, options, monotone),
        dataset,
        covariates,
        benefit_populations(),
    )
    return finding or assumption_free(dataset, options).sharp_if(False)


def _adjusted(dataset: Dataset, covariates: Sequence[str], options: Options, monotone: bool) -> Finding:
    assumptions = (sentences.exogeneity(dataset.sensitive.name, dataset.outcome.name, covariates),)
    counts = filled_table(dataset, covariates)
    if counts is None:
        scores = SwappedScores.of(dataset, covariates)
        ends = sparse_ends(scores, options, monotone=monotone)
        return Finding(ends, assumptions, sharp=False, notes=scores.notes)
    formulas = [standardised_formula(monotone=monotone)]
    if len(counts) > 1 and not monotone:
        formulas.insert(0, bounds.exogenous_bounds)
    return Finding(table_ends(counts, formulas, options), assumptions, sharp=True)
