"""The fairness target: parity within each stratum of the features that the graph accepts as grounds.

Parity is measured by the Mantel-Haenszel gap, which in a single stratum is the CV score. That gap is linear
in the decisions: accepting a person adds their ``lever`` to the gap of their block.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalfair.data.columns import Codes, Continuous, Floats, any_unknown, joint_codes
from causalfair.graph.declaration import FairnessGraph
from causalfair.models.fair.errors import FitError, check_choice
from causalfair.models.fair.people import People, bin_codes, quantile_cuts
from causalfair.stats.arrays import divide

REMOVABLE = ("indirect", "explainable_indirect")
POOL = 0
# A stratum's information, n0 n1 / n, lies between half the size of its smaller group and all of it.
LEAST_OWN_INFORMATION = 20
LEAST_POOL_INFORMATION = 5
PEOPLE_PER_BIN = 200
FEWEST_BINS, MOST_BINS = 4, 20


def resolve(remove: str | None, graph: FairnessGraph) -> str | None:
    """The kind of prejudice to remove. With no explainable features the two kinds are one."""
    check_choice("remove", remove, ("auto", *REMOVABLE, None))
    if remove is None:
        return None
    return "explainable_indirect" if graph.explainable and remove != "indirect" else "indirect"


@dataclass(frozen=True, eq=False)
class Strata:
    """The training data's strata of some columns, with continuous ones in quantile bins.

    A stratum that can bear its own correction is a block. The rest share the block ``POOL``. ``block`` and
    ``share``, the unprotected group's, end with an entry for strata that training never saw, and for people
    with an unknown feature. Those are like nobody, so they count in no gap, and take the pool's correction.
    """

    cuts: Mapping[str, "Floats | None"]
    keys: "pd.MultiIndex | None"
    block: Codes
    share: Floats

    @classmethod
    def learn(cls, people: People, names: Sequence[str]) -> tuple["Strata", Codes]:
        """The strata, and each row's."""
        cuts = _cuts(people, names)
        stratum, keys, count = _of_known(people, cuts)
        sizes = np.bincount(2 * stratum + people.group, people.weights, 2 * count + 2).reshape(-1, 2)
        sizes[-1] = sizes.sum(axis=0)
        share = sizes[:, 1] / sizes.sum(axis=1)
        information = (sizes[:, 0] * share)[:-1]
        own = information >= LEAST_OWN_INFORMATION
        if own.any() and information[~own].sum() < LEAST_POOL_INFORMATION:
            own[np.where(own, information, np.inf).argmin()] = False
        return cls(cuts, keys, np.append(np.cumsum(own) * own, POOL), share), stratum

    @property
    def blocks(self) -> int:
        return int(self.block.max()) + 1

    def locate(self, people: People) -> Codes:
        stratum, keys = _occurring(people, self.cuts)
        if self.keys is None or keys is None:
            return stratum
        return (self.keys.get_indexer(keys) % len(self.block))[stratum]

    def like_people(self, people: People) -> Codes:
        """Strata in which to compare these rows. Those with an unknown feature are last, each group apart."""
        stratum, _, count = _of_known(people, self.cuts)
        return np.where(stratum == count, count + people.group, stratum)

    def unknown(self, people: People) -> NDArray[np.bool_]:
        return _unknown(people, self.cuts)

    def labels(self, people: People, stratum: Codes) -> pd.DataFrame:
        """The values that define each of the training rows' strata."""
        examples = people.take(np.unique(stratum, return_index=True)[1][: len(self.block) - 1])
        values = {}
        for name, cuts in self.cuts.items():
            column = examples.features[name]
            if isinstance(column, Continuous):
                ranges = pd.IntervalIndex.from_breaks(np.r_[-np.inf, cuts, np.inf]).astype(str)
                names = (*ranges, *column.marker_labels)
            else:
                names = column.levels
            values[name] = [names[code] for code in bin_codes(column, cuts)[0]]
        return pd.DataFrame(values, index=pd.RangeIndex(len(examples)))

    def levers(self, people: People, stratum: Codes) -> Floats:
        """What accepting one person of each training row adds to the gap of the row's block."""
        excess, block = people.group - self.share[stratum], self.block[stratum]
        excess[self.unknown(people)] = 0
        information = np.bincount(block, people.weights * excess**2)
        if not information.all():
            raise FitError(
                f"No stratum of {', '.join(self.cuts)} holds both groups, so parity given them cannot be "
                "measured. Name fewer explainable features, give them bins=, or use remove='indirect'."
            )
        levers: Floats = divide(excess, information[block])
        return levers


def _cuts(people: People, names: Sequence[str]) -> dict[str, "Floats | None"]:
    columns = {name: people.features[name] for name in names}
    numbers = {name: column for name, column in columns.items() if isinstance(column, Continuous)}
    cuts: dict[str, Floats | None] = dict.fromkeys(name for name in names if name not in numbers)
    if numbers:
        categories = _occurring(people, cuts)[0].max() + 1
        room = (people.weights.sum() / PEOPLE_PER_BIN / categories) ** (1 / len(numbers))
        bins = int(np.clip(room, FEWEST_BINS, MOST_BINS))
        cuts |= {name: quantile_cuts(column, people.weights, bins) for name, column in numbers.items()}
    return cuts


def _unknown(people: People, names: Iterable[str]) -> NDArray[np.bool_]:
    return any_unknown([people.features[name] for name in names], len(people))


def _of_known(
    people: People, cuts: Mapping[str, "Floats | None"]
) -> tuple[Codes, "pd.MultiIndex | None", int]:
    """Each row's stratum, the strata, and their number, which is the code of rows with an unknown feature."""
    known = ~_unknown(people, cuts)
    own, keys = _occurring(people.take(known), cuts)
    count = 1 if keys is None else len(keys)
    stratum = np.full(len(people), count)
    stratum[known] = own
    return stratum, keys, count


def _occurring(people: People, cuts: Mapping[str, "Floats | None"]) -> tuple[Codes, "pd.MultiIndex | None"]:
    columns = [bin_codes(people.features[name], points) for name, points in cuts.items()]
    if not columns:
        return np.zeros(len(people), dtype=np.intp), None
    stratum, example = joint_codes(columns, len(people))
    return stratum, pd.MultiIndex.from_arrays([codes[example] for codes, _ in columns])


def rows_of_each(codes: Codes) -> list[Codes]:
    """The rows that hold each code, from 0 up."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
