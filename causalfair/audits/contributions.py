"""The explained gap split among the features, after Oaxaca (1973), Blinder (1973) and Reimers (1983).

Each group's outcome is regressed on the features. A feature's part is the groups' difference in its terms,
times the mean of their coefficients. What such sums miss of the explained gap is shared out.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from causalfair.audits.contribution_result import Contributions
from causalfair.audits.normal_equations import as_read, chunks, inverted, sample_of, side_by_side
from causalfair.data.columns import Categorical, Codes, Column, Continuous, Floats, distinct_codes, spaced
from causalfair.data.dataset import Dataset
from causalfair.data.table import strata_of, tally
from causalfair.errors import DataError, GraphError
from causalfair.learners.design import MAX_TERMS, MOST_LEVELS, Design, Formula
from causalfair.learners.glm import linear_mode
from causalfair.limits import refuse_past
from causalfair.prejudice.incomplete import outcome_values
from causalfair.prejudice.results.exposure import Cells, singles_out
from causalfair.prejudice.results.heads import group_heads
from causalfair.prejudice.results.indices import Indices
from causalfair.stats.draws import JointDraws
from causalfair.stats.variance import Linearized, Sampling

METHOD = "Oaxaca-Blinder with the mean of both groups' coefficients, made to add up to the explained gap"
_KNOTS = 6
# Prior precisions, in people: next to none on lines and categories, and a little on what refines a line.
_RIDGE, _REFINING = 1e-6, 0.1

Terms = Callable[[Codes], Any]  # From some rows' places to their matrix (row, term).


def contributions_of(indices: Indices, joint: JointDraws) -> Contributions:
    """``joint`` is that of the indices, and is left as it was."""
    dataset, names = indices.dataset, sorted(indices.dataset.graph.explainable)
    if "explained_gap" not in indices:
        raise GraphError("To split a gap needs a protected group, and a favourable or numeric outcome.")
    if math.isnan((explained := indices["explained_gap"]).value):
        raise DataError("Too few people have a comparator in the other group to split the gap.")
    if len(names) <= 1 or indices.compared is None:  # One feature explains it all, or there is no gap.
        return Contributions(dict.fromkeys(names, explained), indices, dataset)
    compared, joint = indices.compared > 0, joint.fork()
    if dataset.design is None:
        freedom = max(group_heads(dataset).min() - 1, 1)  # Welch's are at least these.
    else:
        group = distinct_codes(dataset.sensitive)[0].astype(float)
        freedom = joint.sampling.gap(np.asarray(outcome_values(dataset)), group).freedom
    terms, owner, precision = _terms(dataset, dataset.select(names), compared)
    parts, influences, loadings = _oaxaca_blinder(dataset, compared, terms, owner, precision)
    errors = [Linearized(0, influence, freedom) for influence in influences]
    draws = parts[:, None] + [joint.errors(error) for error in errors]
    sizes = np.hypot(parts, [joint.sampling.error(error) for error in errors]) + 1e-150
    shares, shared = sizes / sizes.sum(), explained.value - float(parts.sum())
    draws += np.outer(shares, explained.draws - draws.sum(axis=0))
    estimates = {
        name: replace(explained, value=part + share * shared, draws=own, method=METHOD)
        for name, part, share, own in zip(names, parts, shares, draws, strict=True)
    }
    del influences, errors, joint
    in_order = {name: estimates[name] for name in dataset.graph.explainable}
    exposing = _exposes(dataset, compared, terms, loadings, indices.min_cell)
    return Contributions(in_order, indices, dataset, shared, exposing)


def _oaxaca_blinder(
    dataset: Dataset, compared: np.ndarray, terms: Terms, owner: Codes, precision: Floats
) -> tuple[Floats, Any, Floats]:
    """Each feature's part, its influences (feature, row), and its loadings (group, term, feature).

    A row's terms times its group's loadings give the weight of its outcome in each part.
    """
    bare = replace(dataset, features={})
    centre = np.mean(np.asarray(outcome_values(bare.take(spaced(len(compared))))))

    def each_chunk(side: int) -> Iterator[tuple[Codes, Any, Floats, Floats]]:
        for rows in chunks(compared & (distinct_codes(dataset.sensitive)[0] == side)):
            yield rows, terms(rows), np.asarray(outcome_values(some := bare.take(rows))) - centre, some.mass

    products, moments = np.zeros((2, len(owner), len(owner))), np.zeros((2, len(owner)))
    for side in (0, 1):
        for _, matrix, values, mass in each_chunk(side):
            products[side] += Design.of_matrix(matrix).gram(mass)
            moments[side] += matrix.T @ (mass * values)
    inverses = np.array([inverted(each, precision)[0] for each in products])
    coefficients, sizes = np.einsum("gij,gj->gi", inverses, moments), products[:, 0, 0]
    owned, means = owner[:, None] == np.arange(owner.max() + 1), products[:, 0] / sizes[:, None]
    loadings = inverses @ (owned * (means[1] - means[0])[:, None]) / 2
    effects = owned * coefficients.mean(axis=0)[:, None]
    influences = np.zeros((owned.shape[1], len(compared)), dtype=np.float32)
    for side in (0, 1):
        people = dataset.weights.sum(where=compared & (distinct_codes(dataset.sensitive)[0] == side))
        spare = max(1 - np.count_nonzero(means.any(axis=0)) / people, 0.25)
        for rows, matrix, values, _ in each_chunk(side):
            residuals = values - matrix @ coefficients[side]
            of_mean = (matrix @ effects - means[side] @ effects) * (2 * side - 1) / sizes[side]
            influences[:, rows] = (matrix @ loadings[side]).T * residuals / math.sqrt(spare) + of_mean.T
    return (means[1] - means[0]) @ effects, influences, loadings


def _terms(dataset: Dataset, columns: Sequence[Column], compared: np.ndarray) -> tuple[Terms, Codes, Floats]:
    """The terms, and each one's feature and precision. A number is a line unless the data need more.

    The choice is made on a sample. Where that is not all the rows, each number gets a curve at least.
    """
    sample = sample_of(compared)
    values, sampling = np.asarray(outcome_values(some := dataset.take(sample))), Sampling.of(some)
    weights, ones = sampling.weights, sparse.csr_array(np.ones((len(sample), 1)))

    def block(read: Callable[[Codes], Column], knots: int = 0) -> Terms:
        """One column's terms, without the intercept, or with knots the line. Very rare levels are pooled."""
        whole = not isinstance(column := read(sample), Categorical) or len(column.levels) <= 4 * MOST_LEVELS
        formula = Formula.of({"": column}, weights, knots=knots, baseline=whole)
        return lambda rows: formula.matrix({"": read(rows)}, len(rows))[:, 1 + bool(knots) :]

    def fitted(blocks: list[Any], targets: Floats) -> Floats:
        matrix = side_by_side([ones, *blocks])
        ridge = np.full(matrix.shape[1], _RIDGE)
        return np.asarray(matrix @ linear_mode(matrix, targets[:, None], weights, ridge)[0][:, 0])

    blocks = [(place, block(partial(as_read, column)), _RIDGE) for place, column in enumerate(columns)]
    lines = [terms(sample) for _, terms, _ in blocks]
    refuse = partial(refuse_past, MAX_TERMS, what="terms in a regression", remedy="Pool rare values.")
    refuse(sum(each.shape[1] for each in lines))
    values = values - np.average(values, weights=weights)
    residuals = values - fitted(
        [sparse.csr_array(1.0 * distinct_codes(some.sensitive)[0][:, None]), *lines], values
    )
    noise = max(residuals**2 @ weights, 1e-9 * values**2 @ weights, 1e-300) / weights.sum()
    noise *= sampling.design_effect(residuals)
    for place, column in enumerate(columns):
        if not isinstance(numbers := as_read(column, sample), Continuous):
            continue
        candidates = [block(partial(as_read, column), _KNOTS)]
        if numbers.may_be_codes:
            candidates.append(block(partial(_as_codes, column, pd.Index(np.unique(numbers.values)))))
        # Chance gives a chi-squared gain, which this bound exceeds about once in a thousand times.
        surpluses = [
            fitted([matrix], residuals) ** 2 @ weights / noise - (size + 3 * math.sqrt(2 * size) + 8)
            for matrix in (terms(sample) for terms in candidates)
            for size in matrix.shape[1:]
        ]
        if max(surpluses) > 0 or len(sample) < compared.sum():
            blocks.append((place, candidates[int(np.argmax(surpluses)) * (max(surpluses) > 0)], _REFINING))
    blocks.insert(0, (-1, lambda rows: sparse.csr_array(np.ones((len(rows), 1))), _RIDGE))
    places, makers, precisions = zip(*blocks, strict=True)
    widths = [terms(sample[:1]).shape[1] for terms in makers]
    refuse(sum(widths))
    owner, precision = (np.repeat(each, widths) for each in (places, precisions))
    return lambda rows: side_by_side([terms(rows) for terms in makers]), owner, precision


def _as_codes(column: Column, values: "pd.Index[Any]", rows: Codes) -> Column:
    """Whole numbers as categories, with a first one for those that are not among these values."""
    numbers = as_read(column, rows)
    assert isinstance(numbers, Continuous)
    return Categorical("", values.get_indexer(pd.Index(numbers.values)) + 1, ("",) * (len(values) + 1))


def _exposes(dataset: Dataset, compared: np.ndarray, terms: Terms, loadings: Floats, min_cell: int) -> bool:
    """Each part is one more equation in the cells' means, and a rare feature's is about few people."""
    names = dataset.graph.explainable
    if any(singles_out(column, dataset, min_cell) for column in dataset.select(names)):
        return True
    if not dataset.is_discrete(names):
        return False
    cells = Cells.of(dataset, given := dataset.categorical(names))
    stratum, example = strata_of(given, len(compared))
    mass = tally([stratum, distinct_codes(dataset.sensitive)[0]], (len(example), 2), dataset.mass * compared)
    figures = np.array([terms(example) @ each for each in loadings]).T * mass
    return cells.exposes([*cells.figures(), *figures], min_cell)
