"""Gaps among any number of groups, as linear functions of the decisions.

A group's effect is its mean less everyone's, among the people with whom it is compared: all, those with the
same explainable features, or those with the same outcome. Effects that a target makes equal form a family.
For two groups, the difference of their effects is the Mantel-Haenszel gap.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.data.table import tally
from causalfair.limits import MAX_TABLE_CELLS, refuse_past
from causalfair.models.fair.small_groups import FEWEST_APART, group_sizes
from causalfair.models.fair.target import ERROR_RATES, Cuts, strata_and_keys
from causalfair.stats.arrays import divide

NOBODY = -1


@dataclass(frozen=True, eq=False)
class Contrasts:
    """``matrix[cell, effect]`` is what a unit of a cell's accepted mass adds. Its last column is the rate.

    A cell is a stratum and a group. ``cell`` and ``mass`` are the rows', and the mass sums to 1. ``family``,
    ``group`` and ``people`` are the effects', and ``effect`` is each cell's.
    """

    matrix: sparse.csr_array
    cell: Codes
    mass: Floats
    effect: Codes
    family: Codes
    group: Codes
    people: Floats

    @classmethod
    def of(cls, people: FramedDataset, stratum: Codes, group: Codes, family: Codes) -> "Contrasts":
        """``family[stratum, group]`` is that of each cell's effect, or ``NOBODY``."""
        (strata, groups), mass = family.shape, people.mass / people.mass.sum()
        remedy = "Name fewer explainable features, or pool the groups."
        refuse_past(2 * MAX_TABLE_CELLS, strata * groups**2, "strata times pairs of groups", remedy)
        sizes, heads = (tally([stratum, group], family.shape, part) for part in (mass, people.weights))
        share = divide(sizes, sizes.sum(axis=1, keepdims=True))
        counted = (family != NOBODY) & (share > 0) & (share < 1)
        keys, effect = np.unique((family * groups + np.arange(groups))[counted], return_inverse=True)
        home = np.nonzero(counted)[0]
        parts = sizes[counted], sizes.sum(axis=1)[home], (sizes * (1 - share))[counted], heads[counted]
        own, everyone, information, count = (np.bincount(effect, part).astype(float) for part in parts)
        scale = ((1 - own / everyone) / information)[effect]
        inside = sparse.csr_array((scale, (np.flatnonzero(counted), effect)), (family.size, len(keys)))
        expected = sparse.csr_array((scale * share[counted], (home, effect)), (strata, len(keys)))
        matrix = sparse.hstack(
            [inside - expected[np.arange(family.size) // groups], np.ones((family.size, 1))]
        )
        of_cell = np.full(family.shape, NOBODY)
        of_cell[counted] = effect
        cell = stratum * groups + group
        return cls(sparse.csr_array(matrix), cell, mass, of_cell, keys // groups, keys % groups, count)

    @classmethod
    def reported(cls, people: FramedDataset, cuts: Cuts, outcomes: tuple[int, ...] = ()) -> "Contrasts":
        """Among people with each of these outcomes, or else in one family over the strata of ``cuts``."""
        group, enough = compared_groups(people, outcomes)
        if outcomes:
            stratum, family = people.label, np.where(np.isin([0, 1], outcomes), [0, 1], NOBODY)
        else:
            stratum, keys = strata_and_keys(people, cuts)
            family = np.zeros(keys.shape[1], dtype=np.intp)
        stratum, group = np.where(enough[group[people.member]], stratum, len(family)), group[people.member]
        families = np.broadcast_to(np.append(family, NOBODY)[:, None], (len(family) + 1, len(enough)))
        return cls.of(people, stratum, group, families)

    @classmethod
    def of_target(cls, people: FramedDataset, explainable: Cuts, target: str | None) -> "Contrasts":
        cuts = {} if target == "indirect" else explainable
        return cls.reported(people, cuts, ERROR_RATES.get(target or "", ()))

    @property
    def stratum(self) -> Codes:
        return np.asarray(self.cell // self.effect.shape[1])

    def loadings(self, people: FramedDataset) -> Floats:
        """What a unit of each row's accepted mass adds to each effect (row, effect)."""
        return np.asarray(self.matrix[self.cell][:, :-1].toarray() / people.mass.sum())

    def effects(self, values: Floats) -> Floats:
        """Each effect, and then everyone's mean."""
        return np.asarray(np.bincount(self.cell, self.mass * values, self.effect.size) @ self.matrix)

    @property
    def pairs(self) -> tuple[Codes, Codes]:
        """The later and the earlier effect of each pair in one family."""
        first = np.searchsorted(self.family, self.family)  # The effects are sorted by family.
        later = np.repeat(np.arange(len(first)), np.arange(len(first)) - first)
        return later, first[later] + np.arange(len(later)) - np.searchsorted(later, later)

    def gaps(self, effects: Floats) -> Floats:
        """The pairs' differences, from effects (..., effect). Of two sides, unprotected minus protected."""
        later, earlier = self.pairs
        return effects[..., later] - effects[..., earlier]

    def widest(self, values: Floats, signed: bool = False) -> float:
        gaps = self.gaps(self.effects(values))
        widest = round(float(gaps[np.abs(gaps).argmax()]), 14) if gaps.size else np.nan
        return widest if signed else abs(widest)

    def residuals(self, values: Floats) -> tuple[Floats, Floats]:
        """Each row's distance from its stratum's mean and from its group's effect, and that effect."""
        own = np.append(self.effects(values)[:-1], 0)[self.effect.ravel()[self.cell]]
        stratum, rest = self.stratum, values - own
        means = divide(np.bincount(stratum, self.mass * rest), np.bincount(stratum, self.mass))
        return rest - means[stratum], own

    def influences(self, values: Floats, people: FramedDataset) -> Floats:
        """With axes (effect, row). Residuals from a mean of n people have (n - 1) / n of the variance."""
        heads = np.bincount(self.stratum, people.weights)[self.stratum]
        residuals = self.residuals(values)[0] * np.sqrt(divide(heads, heads - 1))
        return np.asarray(self.loadings(people).T * residuals)


def compared_groups(people: FramedDataset, outcomes: tuple[int, ...] = ()) -> tuple[Codes, Any]:
    """The group in which each value of S is compared, and whether each group can be judged.

    The last entry is for a value that is not known, and is a group of its own.
    """
    count, heads = len(people.members), group_sizes(people, outcomes)
    side = people.member_sides * (not people.every_group)
    apart = heads >= min(FEWEST_APART, np.sort(heads)[-2] if people.every_group else np.inf)
    key = np.where(apart, np.arange(count), count) + side * (count + 1)
    group = np.unique(key, return_inverse=True)[1]
    sizes, own_side = np.bincount(group, heads), np.bincount(group, side) > 0
    least = [min(FEWEST_APART, sizes[own_side == one].max()) for one in own_side]
    enough = (np.bincount(group, apart) > 0) | (sizes >= least)
    return np.append(group, len(sizes)), np.append(enough, False)
