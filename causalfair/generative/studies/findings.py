"""What an audit's tests find in simulated data sets, one at a time or in a batch of tables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from causalfair.data.columns import Categorical, Codes, Floats
from causalfair.data.dataset import Dataset, encode
from causalfair.data.table import strata_of
from causalfair.errors import DataError, GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import Independence
from causalfair.prejudice.dispatch import DECISIVE, compares_amounts, oriented, strata_are_wasteful
from causalfair.prejudice.evidence import LEAST_OVERLAP, SMALL_GROUP, Evidence, Options, Scale
from causalfair.prejudice.exact.latent import FeatureComparison, compare_features
from causalfair.prejudice.exact.outcome import OutcomeComparison, compare_outcomes
from causalfair.prejudice.independence import weigh
from causalfair.prejudice.indices import indices_of
from causalfair.prejudice.priors import Priors
from causalfair.prejudice.verdicts import require_sides

SCALES = get_args(Scale)
_FINDING = np.dtype(
    [
        *((name, float) for name in ("p_value", "value", "low", "high", "information")),
        ("shown_small", bool),
        ("scale", int),
    ]
)


def nothing_found(replicates: int, questions: int) -> np.ndarray:
    """Records ``(replicate, question)``, as they stand for data that could not be tested."""
    return np.full((replicates, questions), np.array((*[np.nan] * 4, 0, False, -1), _FINDING))


@dataclass(frozen=True)
class Questions:
    """What is asked of each data set: the independences, then the indices. ``graph`` names their columns."""

    graph: FairnessGraph
    claims: tuple[Independence, ...]
    indices: tuple[str, ...]
    options: Options

    def __len__(self) -> int:
        return len(self.claims) + len(self.indices)

    def of_data(self, data: Any, counts: str | None, seed: int) -> np.ndarray:
        """The findings in one data set. One that an audit refuses, as for lack of a group, has none."""
        found = nothing_found(1, len(self)).ravel()
        with suppress(DataError, GraphError):
            dataset, options = encode(data, self.graph, counts), replace(self.options, seed=seed)
            require_sides(dataset)
            for place, claim in enumerate(self.claims):
                found[place] = _finding(weigh(dataset, claim, options))
            estimates = indices_of(dataset, options, Priors()).estimates if self.indices else {}
            for place, name in enumerate(self.indices, len(self.claims)):
                if name in estimates:
                    found[place] = (np.nan, estimates[name].value, *estimates[name].interval(), 0, False, -1)
        return found

    def of_tables(self, cells: Dataset, counts: Codes) -> np.ndarray:
        """The tests' findings in ``counts[table, cell]``, where each row of ``cells`` is one cell."""
        found = nothing_found(len(counts), len(self))
        for claim, column in zip(self.claims, found.T, strict=False):
            comparison = _compare(cells, counts, claim, self.options.tolerance)
            tested = ~np.isnan(comparison.p_value)
            column["p_value"], column["shown_small"] = comparison.p_value, comparison.shown_small
            figures = comparison.effect, *comparison.interval
            column["value"], column["low"], column["high"] = np.where(tested, figures, np.nan)
            on_gap = isinstance(comparison, OutcomeComparison)
            column["information"] = getattr(comparison, "information", 0) * on_gap
            column["scale"] = SCALES.index("gap" if on_gap else "Cramér's V")
            for table in np.flatnonzero(_needs_more_care(cells, counts, claim, comparison)):
                dataset = replace(cells, weights=counts[table]).take(counts[table] > 0)
                column[table] = _finding(weigh(dataset, claim, self.options))
        return found


def _needs_more_care(
    cells: Dataset, counts: Codes, claim: Independence, comparison: OutcomeComparison | FeatureComparison
) -> np.ndarray:
    """The tables that an audit treats apart: by regression, as sparse, or about to clear a rare value."""
    if len(claim.others) > 1:
        return comparison.least_overlap < LEAST_OVERLAP
    regressed = np.zeros(len(counts), dtype=bool)
    if claim.others == (cells.graph.outcome,):
        given = cells.categorical(claim.given)
        strata = np.count_nonzero(tabulated(counts, given, [])[0], axis=1)
        settled = (comparison.p_value <= DECISIVE) | comparison.shown_small
        regressed = compares_amounts(cells) | (
            strata_are_wasteful(given, strata, counts.sum(axis=1)) & ~settled
        )
    if isinstance(comparison, OutcomeComparison):
        return regressed
    sides = [name for name in (claim.first, *claim.others) if name not in cells.features]
    fewest = [tabulated(counts, [], [side])[0].min(axis=(1, 2)) for side in cells.categorical(sides)]
    rare = np.min(fewest, axis=0) < SMALL_GROUP * counts.sum(axis=1)
    return np.asarray(regressed | (comparison.shown_small & rare))


def _finding(evidence: Evidence) -> tuple[Any, ...]:
    effect = evidence.effect
    figures = (np.nan,) * 3 if effect is None else (effect.value, *effect.interval())
    p_value = np.nan if evidence.p_value is None else evidence.p_value
    return p_value, *figures, evidence.information, not evidence.doubt, SCALES.index(evidence.scale)


def _compare(
    cells: Dataset, counts: Codes, claim: Independence, tolerance: float
) -> OutcomeComparison | FeatureComparison:
    first, *others = cells.categorical([claim.first, *claim.others])
    given = cells.categorical(claim.given)
    if len(others) == 1 and first.sided and others[0].sided:
        return compare_outcomes(*tabulated(counts, given, [first, *others]), tolerance)
    group, features = oriented(first, others)
    tables, columns = tabulated(counts, [*given, *features], [group])
    return compare_features(tables, columns[len(given) :], columns[: len(given)])


def tabulated(
    counts: Codes, given: Sequence[Categorical], crossed: Sequence[Categorical]
) -> tuple[Floats, list[Categorical]]:
    """Counts ``(table, stratum, *crossed levels)``, and the given columns with one row for each stratum."""
    stratum, example = strata_of(given, counts.shape[1])
    shape = (len(counts), len(example), *(len(column.levels) for column in crossed))
    cell = np.ravel_multi_index((stratum, *(column.codes for column in crossed)), shape[1:])
    size = int(np.prod(shape[1:]))
    places = size * np.arange(len(counts))[:, None] + cell
    tables = np.bincount(places.ravel(), counts.ravel(), size * len(counts))
    return tables.reshape(shape).astype(float), [column.take(example) for column in given]
