"""Ratings as codes: who rated what, and the viewpoint of each user or of each item."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes, Floats, joint_codes
from causalfair.data.labels import find_label, label
from causalfair.data.sources import find_column
from causalfair.errors import DataError, listing
from causalfair.limits import MAX_GROUPS, refuse_past
from causalfair.models.recommender.factorization import Side
from causalfair.models.weights import row_weights

Owner = Literal["user", "item"]
_LARGEST_RATING = 1e100  # Squares must not overflow.


@dataclass(frozen=True, eq=False)
class Ratings:
    """One rating for each pair, sorted by user. The viewpoint code ``len(viewpoint_values)`` is unknown."""

    users: Side
    items: Side
    values: Floats
    weights: Floats
    user_ids: "pd.Index[Any]"
    item_ids: "pd.Index[Any]"
    viewpoint_values: "pd.Index[Any]"
    owner: Owner

    @property
    def viewpoints(self) -> Codes:
        side = self.users if self.owner == "user" else self.items
        return side.viewpoints[side.members]


def column(frame: pd.DataFrame, name: str) -> "pd.Series[Any]":
    places = find_column(name, list(frame.columns))
    if len(places) > 1:
        raise DataError(f"The data have {len(places)} columns named {name!r}. Rename all but one.")
    return frame.iloc[:, places[0]]


def encode_ratings(
    frame: pd.DataFrame, y: Any, user: str, item: str, viewpoint: str, sample_weight: Any = None
) -> Ratings:
    """Several ratings of one item by one user count as one, their mean."""
    if frame.empty:
        raise DataError("The data are empty: there are no ratings to learn from.")
    values, weights = _numbers(y, len(frame)), row_weights(sample_weight, len(frame))
    if not weights.all():
        frame, values, weights = frame[weights > 0], values[weights > 0], weights[weights > 0]
    (users, user_ids), (items, item_ids) = _identifiers(frame, user), _identifiers(frame, item)
    viewpoints, viewpoint_values = _factorize(column(frame, viewpoint))
    if len(viewpoint_values) < 2:
        raise DataError(
            f"The viewpoint {viewpoint!r} holds {listing(viewpoint_values.tolist()) or 'no value'} only, so "
            "there is nothing to be neutral between. Give data that hold at least two values."
        )
    refuse_past(MAX_GROUPS, len(viewpoint_values), f"values of {viewpoint!r}", "Group or bin them.")

    unknown = len(viewpoint_values)
    of_users, mixed_users = _viewpoint_of_each(users, viewpoints, unknown)
    of_items, mixed_items = _viewpoint_of_each(items, viewpoints, unknown)
    if mixed_users.any() and mixed_items.any():
        raise DataError(
            f"The viewpoint {viewpoint!r} must belong to the user or to the item, but it varies within "
            f"{user} {listing(user_ids[mixed_users].tolist(), 3)} and within "
            f"{item} {listing(item_ids[mixed_items].tolist(), 3)}. Give each user, or each item, one value."
        )
    owner: Owner = "user" if mixed_items.any() else "item"
    (of_items if owner == "user" else of_users)[:] = unknown

    pair, example = joint_codes([(users, len(user_ids)), (items, len(item_ids))], len(frame))
    weight = np.bincount(pair, weights) / np.bincount(pair)
    return Ratings(
        Side(users[example], of_users, unknown + 1),
        Side(items[example], of_items, unknown + 1),
        np.bincount(pair, weights * values) / np.bincount(pair, weights),
        weight / weight.mean(),
        user_ids,
        item_ids,
        viewpoint_values,
        owner,
    )


def find_identifiers(cells: "pd.Series[Any]", ids: "pd.Index[Any]") -> Codes:
    """Each cell's place among the identifiers, or -1. The text ``"7"`` finds the number 7."""
    codes, values = _factorize(cells)
    places = ids.get_indexer(values)
    if (places < 0).any() and values.inferred_type != ids.inferred_type:
        by_label = {label(value): place for place, value in enumerate(ids)}
        places[places < 0] = [by_label.get(label(value), -1) for value in values[places < 0]]
    return np.append(places, -1)[codes]


def find_viewpoints(cells: "pd.Series[Any]", viewpoint_values: "pd.Index[Any]") -> Codes:
    """Each cell's viewpoint code. A missing value, or one not seen before, is unknown."""
    codes, values = _factorize(cells)
    labels = [label(value) for value in viewpoint_values]
    places = [
        labels.index(text) if text in labels else find_label(text, labels) for text in map(label, values)
    ]
    return np.array([len(labels) if place is None else place for place in [*places, None]])[codes]


def _factorize(cells: "pd.Series[Any]") -> "tuple[Codes, pd.Index[Any]]":
    try:
        codes, values = pd.factorize(cells, sort=True)
    except TypeError as error:
        raise DataError(f"Column {cells.name!r} must hold one number or text a cell.") from error
    return codes, pd.Index(np.asarray(values))


def _identifiers(frame: pd.DataFrame, name: str) -> "tuple[Codes, pd.Index[Any]]":
    codes, ids = _factorize(column(frame, name))
    if missing := np.count_nonzero(codes < 0):
        raise DataError(f"Column {name!r} is missing in {missing:,} rows. Drop those rows or fill them in.")
    return codes, ids


def _numbers(y: Any, rows: int) -> Floats:
    try:
        values = np.asarray(y, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"y must hold the ratings as numbers: {error}.") from error
    if values.shape not in ((rows,), (rows, 1)):
        raise DataError(f"y must hold one rating for each of the {rows:,} rows; its shape is {values.shape}.")
    if bad := np.count_nonzero(~np.isfinite(values)):
        raise DataError(f"{bad:,} ratings are missing or infinite. Drop those rows.")
    if np.abs(values).max() > _LARGEST_RATING:
        raise DataError(f"y holds ratings beyond ±{_LARGEST_RATING:g}. Rescale them.")
    return values.ravel()


def _viewpoint_of_each(members: Codes, viewpoints: Codes, unknown: int) -> tuple[Codes, np.ndarray]:
    """Each member's viewpoint, from the rows that state one, and whether those rows disagree."""
    of_each = np.full(members.max() + 1, unknown)
    members, viewpoints = members[viewpoints >= 0], viewpoints[viewpoints >= 0]
    of_each[members] = viewpoints
    return of_each, np.bincount(members, of_each[members] != viewpoints, len(of_each)) > 0
