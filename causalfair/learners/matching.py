"""The rows that can be compared, and the columns that a regression on them must adjust for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Categorical, Column, Floats, as_amount
from causalfair.learners.adjustment import MOST_STEERING, Adjustment, adjust
from causalfair.learners.basis import Basis, standardised
from causalfair.learners.cross_fitting import CrossFitted, cross_fitter
from causalfair.learners.pretests import with_cell_effects, with_level_effects, without_idle_curves
from causalfair.learners.responses import Response
from causalfair.stats.variance import Linearized, Sampling

LEAST_ROWS = 20
LEAST_EFFECTIVE_ROWS = 100  # With few clusters the design effect is itself unsure.
LEAST_SPARE_SHARE = 1 / 3  # Of the rows, once each term has taken one.


class UntestableError(Exception):
    """No test would hold its level. ``code`` and ``details`` say why."""

    def __init__(self, code: str, **details: Any) -> None:
        super().__init__(code)
        self.code, self.details = code, details


@dataclass(frozen=True)
class Matched:
    """Two sides and the features, on the ``rows`` whose levels hold more than one group.

    ``given`` has a categorical twin for each whole-number feature whose levels matter. ``discrete`` says that
    every feature is categorical, so that exact strata are the alternative to this regression. ``predict``
    is the user's learner, if there is one.
    """

    rows: NDArray[np.bool_]
    weights: Floats
    first: Response
    others: list[Response]
    given: list[Column]
    basis: Basis
    discrete: bool
    sampling: Sampling
    predict: Callable[[Floats], Floats] | None

    @classmethod
    def of(
        cls,
        first: Column,
        others: Sequence[Column],
        given: Sequence[Column],
        sampling: Sampling,
        learner: Any,
        seed: int,
    ) -> "Matched":
        if sampling.people.sum() < LEAST_ROWS:
            raise UntestableError("few rows", least=LEAST_ROWS)
        names, weights = [column.name for column in given], _effective_weights(first, others, sampling)
        discrete = (
            bool(given) and all(isinstance(column, Categorical) for column in given) and learner is None
        )
        rows, people = np.ones(len(weights), dtype=bool), sampling.head_counts
        columns = [as_amount(column) or column for column in given]
        for levels_known in (False, True):
            shared = _in_shared_levels(first.take(rows), columns, weights[rows])
            rows[rows], columns = shared, [_taken(column, shared) for column in columns]
            if people[rows].sum() < LEAST_ROWS:
                raise UntestableError("nobody alike", given=names)
            if not levels_known:
                targets = _targets(first.take(rows), [c.take(rows) for c in others], columns, weights[rows])
                columns = with_level_effects(columns, targets, weights[rows]) if learner is None else columns
            else:
                targets = targets[:, shared]
        weights, sampling, first = weights[rows], sampling.take(rows), first.take(rows)
        if not sampling.has_enough_clusters(
            first.codes if isinstance(first, Categorical) else np.zeros(len(weights), int)
        ):
            raise UntestableError("few clusters")
        basis = Basis.of(
            with_cell_effects(columns, targets, weights) if discrete else columns,
            weights,
            sampling.cluster_shares,
        )
        if len(others) == 1:
            basis = without_idle_curves(basis, targets, weights)
        if learner is None and basis.size > (1 - LEAST_SPARE_SHARE) * weights.sum():
            raise UntestableError("many terms", rows=weights.sum(), given=names, terms=basis.size)
        response, *responses = responses_of(first, [column.take(rows) for column in others], weights, basis)
        predict = None if learner is None else cross_fitter(learner, columns, sampling, seed)
        return cls(rows, weights, response, responses, columns, basis, discrete, sampling, predict)

    def fit(self, targets: Floats, steering: int = MOST_STEERING, shaped: Sequence[int] = ()) -> Adjustment:
        if self.predict is not None:
            return CrossFitted.of(targets, self.weights, self.predict)
        return adjust(targets, self.basis, self.weights, steering, shaped)

    def corrected(self, part: Linearized, fit: Adjustment, loading: Floats) -> Linearized:
        """With the degrees of freedom of a design, and its clusters' leverage on this fit."""
        sampling, first = self.sampling, fit.residuals[0]
        own = first[None] / np.sqrt(first**2 @ sampling.weights)
        return sampling.corrected(part, loading, own, fit.whitener(sampling.weights))

    @property
    def categories(self) -> list[Categorical]:
        return [column for column in self.given if isinstance(column, Categorical)]


def responses_of(
    first: Column, others: Sequence[Column], weights: Floats, basis: Basis | None = None
) -> list[Response]:
    """The first column's response, and those of the others that vary."""
    response = Response.of(first, weights, basis)
    responses = [Response.of(other, weights, basis if len(others) == 1 else None) for other in others]
    varying = [other for other in responses if len(other.targets)]
    if not len(response.targets) or not varying:
        raise UntestableError(
            "single value", column=(responses[0] if len(response.targets) else response).name
        )
    return [response, *varying]


def _effective_weights(first: Column, others: Sequence[Column], sampling: Sampling) -> Floats:
    """Weights that sum to the effective sample size, lest the search take repeats for evidence."""
    weights = sampling.weights
    if sampling.design is None:
        return weights
    left, *rights = (
        standardised(each.targets[0], weights)
        for each in responses_of(first, others[:MOST_STEERING], weights)
    )
    effective = weights.sum() / max(sampling.design_effect(left * right) for right in rights)
    people = sampling.people.sum()
    return np.asarray(weights / weights.sum() * np.clip(effective, min(people, LEAST_EFFECTIVE_ROWS), people))


def _targets(first: Column, others: Sequence[Column], given: Sequence[Column], weights: Floats) -> Floats:
    amounts = any(as_amount(column) for column in (first, *others))
    basis = Basis.of(given, weights) if amounts and given else None
    return np.array([response.targets[0] for response in responses_of(first, others, weights, basis)[:2]])


def _taken(column: Column, rows: NDArray[np.bool_]) -> Column:
    return column.take(rows).without_unused_levels() if isinstance(column, Categorical) else column.take(rows)


def _in_shared_levels(first: Column, given: Sequence[Column], weights: Floats) -> NDArray[np.bool_]:
    """A level in which the first column has one value tells nothing about it, and can leave another so."""
    values = first.codes if isinstance(first, Categorical) else np.nan_to_num(first.values)
    rows, before = weights > 0, -1
    while rows.sum() != before:
        before = rows.sum()
        for column in given:
            if isinstance(column, Categorical):
                codes, example = column.codes[rows], np.zeros(len(column.levels), dtype=values.dtype)
                example[codes] = values[rows]
                rows[rows] = np.bincount(codes, values[rows] != example[codes])[codes] > 0
    return rows
