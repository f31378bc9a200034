"""The explained gap split among the features, after Oaxaca (1973), Blinder (1973) and Reimers (1983).

Each group's outcome is regressed on the features. A feature's part is the groups' difference in its terms,
times the mean of their coefficients. What such sums miss of the explained gap is shared out.
"""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from causalfair.audits.contribution_result import Contributions
from causalfair.data.columns import Categorical, Column, Continuous, Floats, as_amount, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.data.table import strata_of
from causalfair.errors import DataError, GraphError
from causalfair.learners.design import MAX_TERMS, MOST_LEVELS, Formula
from causalfair.learners.glm import linear_mode
from causalfair.limits import refuse_past
from causalfair.prejudice.incomplete import outcome_values
from causalfair.prejudice.results.exposure import Cells, singles_out
from causalfair.prejudice.results.indices import Indices
from causalfair.stats.draws import JointDraws
from causalfair.stats.variance import Linearized, Sampling
from causalfair.threads import one_thread

METHOD = "Oaxaca-Blinder with the mean of both groups' coefficients, made to add up to the explained gap"
_KNOTS = 6
# Prior precisions, in people: next to none on lines and categories, and a little on what refines a line.
_RIDGE, _REFINING = 1e-6, 0.1


@one_thread()
def contributions_of(indices: Indices, joint: JointDraws) -> Contributions:
    """``joint`` is that of the indices, and is left as it was."""
    dataset, names = indices.dataset, sorted(indices.dataset.graph.explainable)
    if "explained_gap" not in indices:
        raise GraphError("To split a gap needs a protected group, and a favourable or numeric outcome.")
    if math.isnan((explained := indices["explained_gap"]).value):
        raise DataError("Too few people have a like case in the other group to split the gap.")
    if len(names) <= 1 or indices.compared is None:  # One feature explains it all, or there is no gap.
        return Contributions(dict.fromkeys(names, explained), indices, dataset)
    rows, joint = indices.compared > 0, copy.deepcopy(joint, {id(joint.sampling): joint.sampling})
    values, group = np.asarray(outcome_values(dataset)), distinct_codes(dataset.sensitive)[0].astype(float)
    columns = [column.take(rows) for column in dataset.select(names)]
    influences, loadings = np.zeros((2, len(names), len(rows)))
    parts, influences[:, rows], loadings[:, rows] = _oaxaca_blinder(
        columns, values[rows], group[rows], joint.sampling.take(rows)
    )
    freedom = joint.sampling.gap(values, group).freedom
    draws = parts[:, None] + [joint.errors(Linearized(0, influence, freedom)) for influence in influences]
    sizes = np.sqrt(parts**2 + np.diag(joint.sampling.covariance(influences)).clip(0)) + 1e-150
    shares, shared = sizes / sizes.sum(), explained.value - float(parts.sum())
    draws += np.outer(shares, explained.draws - draws.sum(axis=0))
    estimates = {
        name: replace(explained, value=part + share * shared, draws=own, method=METHOD)
        for name, part, share, own in zip(names, parts, shares, draws, strict=True)
    }
    in_order = {name: estimates[name] for name in dataset.graph.explainable}
    return Contributions(in_order, indices, dataset, shared, _exposes(dataset, loadings, indices.min_cell))


def _oaxaca_blinder(
    columns: list[Column], values: Floats, group: Floats, sampling: Sampling
) -> tuple[Floats, Floats, Floats]:
    """Each feature's part, and (feature, row) each row's influence on it and its outcome's loading."""
    weights = sampling.weights
    values = values - np.average(values, weights=weights)
    matrix, owner, precision = _terms(columns, values, group, sampling)
    members = np.array([1 - group, group])
    shares = members / (members @ weights)[:, None]
    owned = owner[:, None] == np.arange(len(columns))
    differences = owned * (matrix.T @ ((shares[1] - shares[0]) * weights))[:, None]
    coefficients = np.zeros(len(owner))
    influences, loadings = np.zeros((2, len(columns), len(values)))
    for member in members:
        own, root = linear_mode(matrix, values[:, None], weights * member, precision)
        coefficients += own[:, 0] / 2
        loading = (matrix @ (root @ (root.T @ differences))).T * member / 2
        spare = max(1 - len(owner) / (member @ sampling.head_counts), 0.25)
        influences += loading * (values - matrix @ own[:, 0]) / math.sqrt(spare)
        loadings += loading
    for influence, effect in zip(influences, (matrix @ (owned * coefficients[:, None])).T, strict=True):
        influence += (sampling.mean(effect, group) - sampling.mean(effect, 1 - group)).influence
    return coefficients @ differences, influences, loadings


def _block(column: Column, weights: Floats, knots: int = 0) -> Any:
    """One column's terms, without the intercept. Of very many levels, the rarest are pooled."""
    whole = not isinstance(column, Categorical) or len(column.levels) <= 4 * MOST_LEVELS
    formula = Formula.of({"": column}, weights, knots=knots, baseline=whole)
    return formula.matrix({"": column}, len(weights))[:, 1:]


def _terms(
    columns: list[Column], values: Floats, group: Floats, sampling: Sampling
) -> tuple[Any, Floats, Floats]:
    """The matrix, and each term's feature and precision. A number is a line unless the data need more."""
    weights, ones = sampling.weights, np.ones((len(values), 1))
    columns = [as_amount(column) or column for column in columns]
    columns = [c.without_unused_levels() if isinstance(c, Categorical) else c for c in columns]
    blocks = [(place, _block(column, weights), _RIDGE) for place, column in enumerate(columns)]
    refuse_past(
        MAX_TERMS, sum(b.shape[1] for _, b, _ in blocks), "terms in a regression", "Pool rare values."
    )
    pooled = sparse.hstack([ones, group[:, None], *(block for _, block, _ in blocks)], format="csr")
    residuals = values - _fitted(pooled, values, weights)
    noise = max(residuals**2 @ weights, 1e-9 * values**2 @ weights, 1e-300) / weights.sum()
    noise *= sampling.design_effect(residuals)
    for place, column in enumerate(columns):
        if not isinstance(column, Continuous):
            continue
        candidates, (codes, count) = [_block(column, weights, _KNOTS)[:, 1:]], distinct_codes(column)
        if column.may_be_codes:
            candidates.append(_block(Categorical("", codes, ("",) * count).without_unused_levels(), weights))
        surpluses = []
        for candidate in candidates:
            terms, fitted = (
                candidate.shape[1],
                _fitted(sparse.hstack([ones, candidate], format="csr"), residuals, weights),
            )
            # Chance gives a chi-squared gain, which this bound exceeds about once in a thousand times.
            surpluses.append(fitted**2 @ weights / noise - (terms + 3 * math.sqrt(2 * terms) + 8))
        if max(surpluses) > 0:
            blocks.append((place, candidates[int(np.argmax(surpluses))], _REFINING))
    places, matrices, precisions = zip((-1, sparse.csr_array(ones), _RIDGE), *blocks, strict=True)
    widths = [matrix.shape[1] for matrix in matrices]
    return sparse.hstack(matrices, format="csr"), np.repeat(places, widths), np.repeat(precisions, widths)


def _fitted(matrix: Any, values: Floats, weights: Floats) -> Floats:
    return np.asarray(
        matrix @ linear_mode(matrix, values[:, None], weights, np.full(matrix.shape[1], _RIDGE))[0][:, 0]
    )


def _exposes(dataset: Dataset, loadings: Floats, min_cell: int) -> bool:
    """Each part is one more equation in the cells' means, and a rare feature's is about few people."""
    names = dataset.graph.explainable
    if any(singles_out(column, dataset, min_cell) for column in dataset.select(names)):
        return True
    if not dataset.is_discrete(names):
        return False
    given = dataset.categorical(names)
    cells = Cells.of(dataset, given)
    cell = 2 * strata_of(given, len(dataset.weights))[0] + distinct_codes(dataset.sensitive)[0]
    figures = [np.bincount(cell, own * dataset.mass, cells.people.size).reshape(-1, 2) for own in loadings]
    return cells.exposes([*cells.figures(), *(figure.astype(float) for figure in figures)], min_cell)
