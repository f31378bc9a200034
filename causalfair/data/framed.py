"""Encoded people who keep their place in the user's frame, as the fair models take them."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from causalfair.data.columns import Categorical, Codes, Floats, joint_codes
from causalfair.data.dataset import Dataset
from causalfair.limits import refuse_past

MAX_PEOPLE = 20_000_000


@dataclass(frozen=True, eq=False)
class FramedDataset(Dataset):
    """A data set of two sides and two outcomes, whose row ``i`` is row ``rows[i]`` of the user's frame.

    ``every_group`` says that the graph names no protected value. The sides are then the largest group and the
    rest, which serve the scorers and are never reported. A numeric outcome is kept as ``amount``, and its
    labels say who is above the mean.
    """

    sensitive: Categorical
    outcome: Categorical
    frame: pd.DataFrame = field(kw_only=True)
    every_group: bool = False
    amount: "Floats | None" = None

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def group(self) -> Codes:
        return self.sensitive.codes

    @property
    def members(self) -> tuple[str, ...]:
        """The values of S, with the protected side's first."""
        assert self.groups
        return self.groups.named + self.groups.other

    @property
    def member(self) -> Codes:
        """Each row's place among ``members``; past the last where it is unknown."""
        return self.pooled.get(self.sensitive.name, self.sensitive).codes

    @property
    def member_sides(self) -> Codes:
        assert self.groups
        return np.repeat([0, 1], [len(self.groups.named), len(self.groups.other)])

    @property
    def has_two_sides(self) -> bool:
        """Whether one protected value is compared with one other, so that gaps have a sign."""
        return len(self.members) == 2 and not self.every_group

    @property
    def truth(self) -> Floats:
        """What a model is to predict."""
        return self.label.astype(float) if self.amount is None else self.amount

    def take(self, rows: Any) -> Self:
        return replace(super().take(rows), amount=None if self.amount is None else self.amount[rows])

    @property
    def label(self) -> Codes:
        """1 for the favourable outcome."""
        return self.outcome.codes

    @property
    def rows(self) -> Codes:
        assert self.source_rows is not None
        return self.source_rows

    @property
    def person_weight(self) -> Floats:
        """The mass of one of each row's people."""
        return np.ones(len(self)) if self.design is None else self.design.weight

    @property
    def is_weighted(self) -> bool:
        return self.design is not None and self.design.weight_column is not None

    def profiles(self) -> tuple[Codes, Codes]:
        """Number the distinct combinations of features. Gives each row's number, and one row for each."""
        return joint_codes(list(self.features.values()), len(self))

    def each_person(self) -> Codes:
        """Each person's row, sorted by its values so that the source's order cannot matter."""
        refuse_past(MAX_PEOPLE, self.rows_used, "people taken one by one", "Give a sample of them.")
        kind, _ = joint_codes(list(self.columns.values()), len(self))
        order = np.lexsort((self.truth, self.member, kind))
        return np.repeat(order, self.weights[order])

    def one_of(self, rows: Codes) -> Self:
        """One person of each of these rows."""
        return replace(self.take(rows), weights=np.ones(len(rows), dtype=np.int64))
