"""The rows that can be compared, and the columns that a regression on them must adjust for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Categorical, Column, Continuous, Floats, all_alike, as_amount, take_rows
from causalfair.learners.adjustment import MOST_STEERING, adjust
from causalfair.learners.basis import Basis
from causalfair.learners.canonical import values_of
from causalfair.learners.cross_fitting import CrossFitted, cross_fitter
from causalfair.learners.fitted import Adjustment
from causalfair.learners.newton import Targets
from causalfair.learners.pretests import FEW_ROWS, with_cell_effects, with_level_effects, without_idle_curves
from causalfair.learners.responses import Response, standardised
from causalfair.limits import MAX_VALUES, refuse_past
from causalfair.stats.chunks import CHUNK, EVERY_ROW, gathered
from causalfair.stats.variance import Linearized, Sampling

LEAST_ROWS = 20
LEAST_EFFECTIVE_ROWS = 100  # With few clusters the design effect is itself unsure.
LEAST_SPARE_SHARE = 1 / 3  # Of the rows, once each term has taken one.


class UntestableError(Exception):
    """No test would hold its level. ``code`` and ``details`` say why."""

    def __init__(self, code: str, **details: Any) -> None:
        super().__init__(code)
        self.code, self.details = code, details


@dataclass(frozen=True, eq=False)
class Matched:
    """Two sides and the features, on the ``rows`` whose levels hold more than one group.

    ``given`` has a categorical twin for each whole-number feature whose levels matter. ``discrete`` says that
    every feature is categorical, so that exact strata are the alternative to this regression. ``fitter``
    takes the place of the search: it is the user's learner, or starts from an earlier fit.
    """

    rows: NDArray[np.bool_]
    weights: Floats
    first: Response
    others: list[Response]
    given: list[Column]
    basis: Basis
    discrete: bool
    sampling: Sampling
    fitter: Callable[[Targets, Sequence[int]], Adjustment] | None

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
        categorical = bool(given) and all(isinstance(column, Categorical) for column in given)
        rows, targets = np.ones(len(weights), dtype=bool), np.zeros((0, len(weights)))
        columns = [as_amount(column) or column for column in given]
        for levels_known in (False, True):
            if not (shared := in_shared_levels(first, columns, weights)).all():
                rows[rows], columns = shared, [_taken(column, shared) for column in columns]
                first, others = first.take(shared), [column.take(shared) for column in others]
                weights, sampling, targets = (
                    take_rows(weights, shared),
                    sampling.take(shared),
                    targets[:, shared],
                )
            if sampling.people.sum() < LEAST_ROWS:
                raise UntestableError("nobody alike", given=names)
            coded = any(isinstance(column, Continuous) and column.may_be_codes for column in columns)
            if not len(targets) and (coded or categorical or weights.sum() < FEW_ROWS[-1]):
                targets = _targets(first, others, columns, weights)  # Only the pretests need them.
            if coded and not levels_known and learner is None:
                columns = with_level_effects(columns, targets, weights)
        if not sampling.has_enough_clusters(
            first.codes if isinstance(first, Categorical) else all_alike(0, len(weights))
        ):
            raise UntestableError("few clusters")
        discrete = categorical and learner is None
        crossed = with_cell_effects(columns, targets, weights) if discrete else columns
        basis = Basis.of(crossed, weights, sampling.cluster_shares)
        if len(others) == 1:
            basis = without_idle_curves(basis, targets, weights)
        if learner is None and basis.size > (1 - LEAST_SPARE_SHARE) * weights.sum():
            raise UntestableError("many terms", rows=weights.sum(), given=names, terms=basis.size)
        response, *responses = responses_of(first, others, weights, basis)
        fitter = None
        if learner is not None:
            fitter = partial(_cross_fitted, cross_fitter(learner, columns, sampling, seed), weights)
        return cls(rows, weights, response, responses, columns, basis, discrete, sampling, fitter)

    def fit(self, targets: Targets, steering: int = MOST_STEERING, shaped: Sequence[int] = ()) -> Adjustment:
        if self.fitter is not None:
            return self.fitter(targets, shaped)
        if self.sampling.design is not None:  # A design's variances need every residual of every row.
            cells = len(targets.binary) * len(self.weights)
            refuse_past(MAX_VALUES, cells, "residuals", "Name fewer features, or use fewer rows.")
            targets = replace(targets, whole=gathered(targets.at, len(self.weights), CHUNK))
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
    varying = [other for other in responses if len(other)]
    if not len(response) or (others and not varying):
        raise UntestableError("single value", column=(responses[0] if len(response) else response).name)
    return [response, *varying]


def leading_targets(responses: Sequence[Response]) -> Targets:
    """The first target of each response."""
    return Targets(
        lambda rows: np.array([each.leading(rows) for each in responses]),
        np.array([not each.numeric for each in responses]),
        lambda rows: [values_of(each.column)[rows] for each in responses],
    )


def _cross_fitted(
    predict: Callable[[Floats], Floats], weights: Floats, targets: Targets, shaped: Sequence[int]
) -> Adjustment:
    return CrossFitted.of(targets.at(EVERY_ROW), weights, predict)


def _effective_weights(first: Column, others: Sequence[Column], sampling: Sampling) -> Floats:
    """Weights that sum to the effective sample size, lest the search take repeats for evidence."""
    weights = sampling.weights
    if sampling.design is None:
        return weights
    responses = responses_of(first, others[:MOST_STEERING], weights)
    left, *rights = (standardised(each.leading, weights) for each in responses)
    effect = max(sampling.design_effect(left(EVERY_ROW) * right(EVERY_ROW)) for right in rights)
    people = sampling.people.sum()
    effective = np.clip(weights.sum() / effect, min(people, LEAST_EFFECTIVE_ROWS), people)
    return np.asarray(weights / weights.sum() * effective)


def _targets(first: Column, others: Sequence[Column], given: Sequence[Column], weights: Floats) -> Floats:
    amounts = any(as_amount(column) for column in (first, *others[:1]))
    basis = Basis.of(given, weights) if amounts and given else None
    return np.asarray(
        gathered(leading_targets(responses_of(first, others, weights, basis)[:2]).at, len(weights))
    )


def _taken(column: Column, rows: NDArray[np.bool_]) -> Column:
    return column.take(rows).without_unused_levels() if isinstance(column, Categorical) else column.take(rows)


def in_shared_levels(first: Column, given: Sequence[Column], weights: Floats) -> NDArray[np.bool_]:
    """A level in which the first column has one value tells nothing about it, and can leave another so."""
    values, rows, before = values_of(first), weights > 0, -1
    values = (
        np.where(np.isnan(values), 0, values)
        if isinstance(first, Continuous) and first.marker_labels
        else values
    )
    while rows.sum() != before:
        before = rows.sum()
        for column in given:
            if isinstance(column, Categorical):
                codes, example = column.codes[rows], np.zeros(len(column.levels), dtype=values.dtype)
                example[codes] = values[rows]
                rows[rows] = np.bincount(codes, values[rows] != example[codes])[codes] > 0
    return rows
