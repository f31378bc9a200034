"""The encoded rows that every fair model learns from and decides on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes, Column, Continuous, Floats, distinct_codes, joint_codes
from causalfair.limits import refuse_past

MAX_PEOPLE = 20_000_000
UNKNOWN = 2  # A group or an outcome that is missing, or on neither side.


@dataclass(frozen=True, eq=False)
class People:
    """Row ``i`` stands for ``weights[i]`` people, and is row ``rows[i]`` of ``frame``.

    Groups and outcomes are 0 and 1 as in every table, or ``UNKNOWN``. ``stand_ins`` are values that take the
    place of the frame's own. ``dropped`` counts the people who took no part, and ``left_out`` those of each
    group who were left out for their outcome.
    """

    features: Mapping[str, Column]
    group: Codes
    outcome: Codes
    weights: Floats
    frame: pd.DataFrame
    rows: Codes
    stand_ins: Mapping[Any, Any] = field(default_factory=dict)
    dropped: int = 0
    left_out: tuple[tuple[str, int], ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Any) -> "People":
        return replace(
            self,
            features={name: column.take(rows) for name, column in self.features.items()},
            group=self.group[rows],
            outcome=self.outcome[rows],
            weights=self.weights[rows],
            rows=self.rows[rows],
        )

    def raw(self) -> pd.DataFrame:
        """These rows as the user gave them."""
        frame = self.frame.iloc[self.rows].copy()
        for name, value in self.stand_ins.items():
            frame[name] = value
        return frame

    def profiles(self) -> tuple[Codes, Codes]:
        """Number the distinct combinations of features. Gives each row's number, and one row for each."""
        return joint_codes([distinct_codes(column) for column in self.features.values()], len(self))

    def kinds(self) -> tuple[Codes, Codes]:
        """The same for the combinations of group, outcome and features."""
        profile, examples = self.profiles()
        return joint_codes([(self.group, 2), (self.outcome, 2), (profile, len(examples))], len(self))

    def counted(self) -> "People":
        """Equal rows counted together, and sorted."""
        kind, example = self.kinds()
        return replace(self.take(example), weights=np.bincount(kind, self.weights).astype(float))

    def one_by_one(self) -> Codes:
        """Each person's row, sorted by its values so that the source's order cannot matter."""
        refuse_past(
            MAX_PEOPLE, round(self.weights.sum()), "people taken one by one", "Give a sample of them."
        )
        order = np.argsort(self.kinds()[0], kind="stable")
        return np.repeat(order, self.weights[order].astype(np.int64))


def known_numbers(column: Continuous, weights: Floats) -> tuple[Floats, Floats]:
    known = column.markers == 0
    return column.values[known], weights[known]


def quantile_cuts(column: Continuous, weights: Floats, bins: int) -> Floats:
    """The upper ends of all but the last of at most ``bins`` bins that hold about equal weight."""
    numbers, weights = known_numbers(column, weights)
    if not numbers.size:
        return numbers
    return np.unique(np.quantile(numbers, np.arange(1, bins) / bins, weights=weights, method="inverted_cdf"))


def bin_codes(column: Column, cuts: "Floats | None") -> tuple[Codes, int]:
    """A column's categories, or its bins followed by its markers, and their range."""
    if not isinstance(column, Continuous):
        return column.codes, len(column.levels)
    assert cuts is not None
    codes = np.where(column.markers, len(cuts) + column.markers, np.searchsorted(cuts, column.values))
    return codes, len(cuts) + 1 + len(column.marker_labels)


def mean_and_spread(column: Continuous, weights: Floats) -> tuple[float, float]:
    """What standardises a column. One that does not vary gets a spread of 1."""
    numbers, weights = known_numbers(column, weights)
    if not numbers.size or numbers.min() == numbers.max():
        return float(numbers[:1].sum()), 1.0
    mean = np.average(numbers, weights=weights)
    return float(mean), float(np.sqrt(np.average((numbers - mean) ** 2, weights=weights)))


def decision_table(stratum: Codes, people: People, accepted: Any) -> Floats:
    """The table ``(stratum, group, decision)``. ``accepted`` may hold chances."""
    cells, size = 2 * stratum + people.group, 2 * (int(stratum.max()) + 1)
    parts = [np.bincount(cells, people.weights * share, size) for share in (1.0 - accepted, accepted)]
    return np.stack(parts, axis=-1, dtype=float).reshape(-1, 2, 2)
