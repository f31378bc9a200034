"""The rows that can be compared, and the columns that a regression on them must adjust for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Categorical, Column, Floats, as_amount
from causalfair.learners.basis import Basis
from causalfair.learners.pretests import with_cell_effects, with_level_effects, without_idle_curves
from causalfair.learners.responses import Response

LEAST_ROWS = 20
LEAST_SPARE_SHARE = 1 / 3  # Of the rows, once each term has taken one.


class UntestableError(Exception):
    """No test would hold its level. The message says why, in words that follow "because"."""


@dataclass(frozen=True)
class Matched:
    """Two sides and the features, on the ``rows`` whose levels hold more than one group.

    ``given`` has a categorical twin for each whole-number feature whose levels matter. ``discrete`` says that
    every feature is categorical, so that exact strata are the alternative to this regression.
    """

    rows: NDArray[np.bool_]
    weights: Floats
    first: Response
    others: list[Response]
    given: list[Column]
    basis: Basis
    discrete: bool

    @classmethod
    def of(
        cls, first: Column, others: Sequence[Column], given: Sequence[Column], weights: Floats
    ) -> "Matched":
        if weights.sum() < LEAST_ROWS:
            raise UntestableError(f"continuous columns need at least {LEAST_ROWS} rows")
        discrete = bool(given) and all(isinstance(column, Categorical) for column in given)
        rows = np.ones(len(weights), dtype=bool)
        columns = [as_amount(column) or column for column in given]
        for levels_known in (False, True):
            shared = _in_shared_levels(first.take(rows), columns, weights[rows])
            rows[rows], columns = shared, [_taken(column, shared) for column in columns]
            if weights[rows].sum() < LEAST_ROWS:
                raise UntestableError(f"there is no overlap: too few people are alike in {names(given)}")
            if not levels_known:
                targets = _targets(first.take(rows), [others[0].take(rows)], columns, weights[rows])
                columns = with_level_effects(columns, targets, weights[rows])
            else:
                targets = targets[:, shared]
        weights = weights[rows]
        basis = Basis.of(with_cell_effects(columns, targets, weights) if discrete else columns, weights)
        if len(others) == 1:
            basis = without_idle_curves(basis, targets, weights)
        if basis.size > (1 - LEAST_SPARE_SHARE) * weights.sum():
            raise UntestableError(
                f"{weights.sum():,.0f} rows are too few to adjust for {names(given)}, "
                f"which take {basis.size:,} terms"
            )
        response, *responses = responses_of(first.take(rows), [c.take(rows) for c in others], weights, basis)
        return cls(rows, weights, response, responses, columns, basis, discrete)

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
            f"{(responses[0] if len(response.targets) else response).name} has a single value"
        )
    return [response, *varying]


def _targets(first: Column, others: Sequence[Column], given: Sequence[Column], weights: Floats) -> Floats:
    amounts = any(as_amount(column) for column in (first, *others))
    basis = Basis.of(given, weights) if amounts and given else None
    return np.array([response.targets[0] for response in responses_of(first, others, weights, basis)])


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


def names(columns: Sequence[Column] | Sequence[Response]) -> str:
    listed = list(dict.fromkeys(column.name for column in columns))
    return ", ".join(listed) if len(listed) <= 5 else f"{', '.join(listed[:4])} and {len(listed) - 4} more"
