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
from causalfair.display.privacy import any_too_few
from causalfair.errors import FitError
from causalfair.graph.declaration import FairnessGraph
from causalfair.models.fair.results import DecisionReport
from causalfair.prejudice.results.exposure import Cells, Detail
from causalfair.prejudice.results.sampling import SamplingSummary
from causalfair.stats import gaps
from causalfair.stats.indices import INDICES

REMOVABLE = ("indirect", "explainable_indirect")
POOL = 0
# A stratum's information, n0 n1 / n, lies between half the size of its smaller group and all of it.
LEAST_OWN_INFORMATION = 20
LEAST_POOL_INFORMATION = 5
PEOPLE_PER_BIN = 200
FEWEST_BINS, MOST_BINS = 4, 20

Cuts: TypeAlias = Mapping[str, "Floats | None"]  # Some columns, with the cut points of the continuous ones.


def resolve(remove: str | None, graph: FairnessGraph) -> str | None:
    """The kind of prejudice to remove. With no explainable features the two kinds are one."""
    check_choice("remove", remove, ("auto", *REMOVABLE, None))
    if remove is None:
        return None
    return "explainable_indirect" if graph.explainable and remove != "indirect" else "indirect"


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
    return any_unknown([people.features[name] for name in cuts], len(people))


def like_people(people: FramedDataset, cuts: Cuts) -> Codes:
    """Strata in which to compare these rows. Those with an unknown feature are last, each group apart."""
    stratum, keys = _strata(people, cuts)
    return np.where(stratum == keys.shape[1], stratum + people.group, stratum)


def _coded(people: FramedDataset, cuts: Cuts) -> list[tuple[Codes, int]]:
    return [cut_codes(people.features[name], points) for name, points in cuts.items()]


def _strata(people: FramedDataset, cuts: Cuts) -> tuple[Codes, Codes]:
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
        stratum, keys = _strata(people, cuts)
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


def measure(
    people: FramedDataset, explainable: Cuts, accepted: Floats, target: str | None, min_cell: int
) -> DecisionReport:
    """The figures of some decisions. What may be shown depends on head counts, whatever the weights."""
    stratum = like_people(people, explainable)
    table = decision_table(stratum, people, accepted)
    detail = Cells.of_table(tally([stratum, people.group], table.shape[:2], people.weights)).detail(min_cell)
    needs = dict.fromkeys(["gap", "cv_score", "unexplained_gap", "npi"], Detail.OVERALL)
    if len(table) > 1:
        needs["unexplained_gap"] = Detail.UNEXPLAINED
        needs["gap"] = Detail.OVERALL if target == "indirect" else Detail.EFFECT
    everyone = ("accuracy", "favorable_rate") * any_too_few(people.rows_used, min_cell)
    return DecisionReport(
        target,
        people.rows_used,
        float(np.average(np.where(people.label, accepted, 1 - accepted), weights=people.mass)),
        float(np.average(accepted, weights=people.mass)),
        float(gaps.cv_score(table) if target == "indirect" else gaps.mantel_haenszel_gap(table)),
        float(gaps.cv_score(table)),
        float(gaps.unexplained_gap(table)),
        float(INDICES["npi"](table)),
        notes=tuple(SamplingSummary.of(people).lines()),
        withheld=(*everyone, *(name for name in needs if needs[name] > detail)),
        min_cell=min_cell,
        not_compared=int(people.weights[unknown_in(people, explainable)].sum()),
        rows_dropped=people.rows_dropped,
        left_out=people.left_out,
        files=people.files,
    )


def dealt_folds(people: FramedDataset, folds: int, seed: int) -> Codes:
    """A random fold for each row. Clusters stay whole, and each group and outcome is spread evenly."""
    cluster = None if people.design is None else people.design.cluster
    unit = np.arange(len(people)) if cluster is None else np.unique(cluster, return_inverse=True)[1]
    cell = (np.bincount(unit, 2 * people.group + people.label) / np.bincount(unit)).round()
    order = np.lexsort((np.random.default_rng(seed).random(len(cell)), cell))
    return np.argsort(order)[unit] % folds
