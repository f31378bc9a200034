"""The fairness target: parity within each stratum of the features that the graph accepts as grounds.

Parity is measured by the Mantel-Haenszel gap, which in a single stratum is the CV score. That gap is linear
in the decisions: accepting a row adds its mass times its ``loading`` to the gap of its block.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalfair.arguments import check_choice
from causalfair.data.bins import cut_codes, quantile_cuts
from causalfair.data.columns import Codes, Continuous, Floats, any_unknown, joint_codes
from causalfair.data.encoding import FramedDataset
from causalfair.data.table import tally
from causalfair.errors import CausalFairError, FitError
from causalfair.graph.declaration import FairnessGraph

PARITIES = ("indirect", "explainable_indirect")
# The outcomes among whose people each of these targets asks for parity.
ERROR_RATES: Mapping[str, tuple[int, ...]] = {"equalized_odds": (0, 1), "equal_opportunity": (1,)}
REMOVABLE = (*PARITIES, *ERROR_RATES)
POOL = 0
# A stratum's information, n0 n1 / n, lies between half the size of its smaller group and all of it.
LEAST_OWN_INFORMATION = 20
LEAST_POOL_INFORMATION = 5
PEOPLE_PER_BIN = 200
FEWEST_BINS, MOST_BINS = 4, 20

Cuts: TypeAlias = Mapping[str, "Floats | None"]  # Some columns, with the cut points of the continuous ones.


def resolve(remove: str | None, graph: FairnessGraph, min_ratio: float | None = None) -> str | None:
    """The target. With no explainable features the two kinds of parity are one."""
    check_choice("remove", remove, ("auto", *REMOVABLE, None))
    if min_ratio is not None and remove not in ("auto", "indirect", None):
        raise CausalFairError(f"min_ratio bounds the plain rates, so it cannot go with remove={remove!r}.")
    if remove is None or remove in ERROR_RATES:
        return remove
    conditional = graph.explainable and remove != "indirect" and min_ratio is None
    return "explainable_indirect" if conditional else "indirect"


def learn_cuts(people: FramedDataset, names: Sequence[str]) -> Cuts:
    """Quantile bins for the continuous columns: as many as the people in each category can fill."""
    numbers = {name: column for name in names if isinstance(column := people.features[name], Continuous)}
    cuts: dict[str, Floats | None] = dict.fromkeys(name for name in names if name not in numbers)
    if numbers:
        categories = len(joint_codes(_coded(people, cuts), len(people))[1])
        room = (people.rows_used / PEOPLE_PER_BIN / categories) ** (1 / len(numbers))
        bins = int(np.clip(room, FEWEST_BINS, MOST_BINS))
        cuts |= {name: quantile_cuts(column.values, people.mass, bins) for name, column in numbers.items()}
    return cuts


def unknown_in(people: FramedDataset, cuts: Cuts) -> NDArray[np.bool_]:
    return any_unknown(people.select(cuts), len(people))


def matched_strata(people: FramedDataset, cuts: Cuts) -> Codes:
    """Strata in which to compare these rows. Those with an unknown feature are last, each group apart."""
    stratum, keys = strata_and_keys(people, cuts)
    return np.where(stratum == keys.shape[1], stratum + people.group, stratum)


def _coded(people: FramedDataset, cuts: Cuts) -> list[tuple[Codes, int]]:
    return [cut_codes(people.features[name], points) for name, points in cuts.items()]


def strata_and_keys(people: FramedDataset, cuts: Cuts) -> tuple[Codes, Codes]:
    """Each row's stratum, past the last if a feature is unknown, and the codes (column, stratum)."""
    known = ~unknown_in(people, cuts)
    columns = [(codes[known], size) for codes, size in _coded(people, cuts)]
    own, example = joint_codes(columns, int(known.sum()))
    stratum = np.full(len(people), len(example))
    stratum[known] = own
    keys = np.array([codes[example] for codes, _ in columns], dtype=np.intp)
    return stratum, keys.reshape(len(cuts), len(example))


@dataclass(frozen=True, eq=False)
class Strata:
    """The training data's strata of some columns. ``propensity`` is the unprotected group's share of each.

    A stratum that can bear its own correction is a block. The rest share the block ``POOL``. ``block`` and
    ``propensity`` end with an entry for strata that training never saw, and for people with an unknown
    feature. Those are like nobody, so they count in no gap, and take the pool's correction.
    """

    cuts: Cuts
    keys: Codes
    block: Codes
    propensity: Floats

    @classmethod
    def learn(cls, people: FramedDataset, cuts: Cuts) -> tuple["Strata", Codes]:
        """The strata, and each row's."""
        stratum, keys = strata_and_keys(people, cuts)
        sizes = tally([stratum, people.group], (keys.shape[1] + 1, 2), people.mass)
        sizes[-1] = sizes.sum(axis=0)
        propensity = sizes[:, 1] / sizes.sum(axis=1)
        information = (sizes[:, 0] * propensity)[:-1]
        own = information >= LEAST_OWN_INFORMATION
        if own.any() and information[~own].sum() < LEAST_POOL_INFORMATION:
            own[np.where(own, information, np.inf).argmin()] = False
        return cls(cuts, keys, np.append(np.cumsum(own) * own, POOL), propensity), stratum

    @property
    def blocks(self) -> int:
        return int(self.block.max()) + 1

    def locate(self, people: FramedDataset) -> Codes:
        count, columns = self.keys.shape[1], zip(self.keys, _coded(people, self.cuts), strict=True)
        both = [(np.append(keys, codes), size) for keys, (codes, size) in columns]
        joint, example = joint_codes(both, count + len(people))
        stratum = np.full(len(example), count)
        stratum[joint[:count]] = np.arange(count)
        return stratum[joint[count:]]

    def labels(self, people: FramedDataset) -> pd.DataFrame:
        """The values that define each stratum."""
        values = {}
        for (name, cuts), keys in zip(self.cuts.items(), self.keys, strict=True):
            column = people.features[name]
            if isinstance(column, Continuous):
                names = tuple(map(str, pd.IntervalIndex.from_breaks(np.r_[-np.inf, cuts, np.inf])))
            else:
                names = column.levels
            values[name] = [names[code] for code in keys]
        return pd.DataFrame(values, index=pd.RangeIndex(self.keys.shape[1]))

    def residuals(self, people: FramedDataset, stratum: Codes) -> Floats:
        """Each training row's group less its stratum's propensity, or 0 if it is compared with nobody."""
        return np.where(stratum < self.keys.shape[1], people.group - self.propensity[stratum], 0)

    def loadings(self, people: FramedDataset, stratum: Codes) -> Floats:
        """What accepting a unit of each training row's mass adds to the gap of the row's block."""
        residuals, block = self.residuals(people, stratum), self.block[stratum]
        information = np.bincount(block, people.mass * residuals**2)
        if not information.all():
            raise FitError(
                f"No stratum of {', '.join(self.cuts)} holds both groups, so parity given them cannot be "
                "measured. Name fewer explainable features, give them bins=, or use remove='indirect'."
            )
        return residuals / information[block]


def decision_table(stratum: Codes, people: FramedDataset, accepted: Any) -> Floats:
    """The mass ``(stratum, group, decision)``. ``accepted`` may hold chances."""
    cells, shape, mass = [stratum, people.group], (int(stratum.max()) + 1, 2), people.mass
    return np.stack([tally(cells, shape, mass * share) for share in (1.0 - accepted, accepted)], axis=-1)


def dealt_folds(people: FramedDataset, folds: int, seed: int) -> Codes:
    """A random fold for each row. Clusters stay whole, and each group and outcome is spread evenly."""
    cluster = None if people.design is None else people.design.cluster
    unit = np.arange(len(people)) if cluster is None else np.unique(cluster, return_inverse=True)[1]
    cell = (np.bincount(unit, 2 * people.group + people.label) / np.bincount(unit)).round()
    order = np.lexsort((np.random.default_rng(seed).random(len(cell)), cell))
    return np.argsort(order)[unit] % folds
