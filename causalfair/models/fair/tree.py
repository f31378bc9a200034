"""Kamiran, Calders and Pechenizkiy's discrimination-aware decision tree.

Relabelling the leaves in order of gap closed for accuracy lost is the shared search, with each leaf's mean
group residual. Where whole leaves overshoot the target, the knapsack is solved exactly.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from causalfair.arguments import check_choice, check_number
from causalfair.data.bins import cut_codes, quantile_cuts
from causalfair.data.columns import Codes, Continuous, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.data.table import tally
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.target import Cuts
from causalfair.models.fair.thresholds import Scored
from causalfair.stats.arrays import divide
from causalfair.stats.information import mutual_information

BINS = 64
_LEAST_GAIN = 1e-9
_SELECTION = 3  # Splits are chosen for their mix of groups, which inflates its noise about this much.
# From a split's information gain for the outcome, and for the group.
CRITERIA: Mapping[str, Callable[[Floats, Floats], Floats]] = {
    "outcome": lambda outcome, group: outcome,
    "sum": lambda outcome, group: outcome + group,
    "difference": lambda outcome, group: outcome - group,
    "ratio": lambda outcome, group: outcome / (group + 1e-3),
}


@dataclass(frozen=True, eq=False)
class Split:
    """``goes_left`` has an entry for each code of the feature. A child is a split, or a leaf's number."""

    feature: str
    goes_left: NDArray[np.bool_]
    left: "Split | int"
    right: "Split | int"


@dataclass(eq=False, repr=False)
class FairTree(FairClassifier):
    """A discrimination-aware tree. It never splits on the group, so it needs no sensitive column to decide.

    Parameters
    ----------
    graph, remove, allowed_gap, min_ratio, tolerance, rate, randomize, columns, random_state, min_cell
        As for ``FairClassifier``.
    criterion : {"sum", "difference", "ratio", "outcome"}, default "sum"
        How a split's gains of information about the outcome and about the group are combined. The sum gives
        leaves that are cheap to relabel. With ``remove=None`` it is "outcome".
    max_depth : int, default 8
        The most splits on the way to a leaf.
    min_leaf : int, optional
        The fewest people in a leaf, by weight. By default, half the square root of their number.

    References
    ----------
    Kamiran, Calders and Pechenizkiy (2010). Discrimination aware decision tree learning. ICDM.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.FairTree(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
    >>> round(model.report_.accuracy, 2)
    0.71
    """

    _: KW_ONLY
    criterion: str = "sum"
    max_depth: int = 8
    min_leaf: int | None = None

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("criterion", self.criterion, tuple(CRITERIA))
        check_number("max_depth", self.max_depth, 1, 50, whole=True)
        if self.min_leaf is not None:
            check_number("min_leaf", self.min_leaf, 1, 1e9, whole=True)

    _needs_calibration = False

    _is_blind = True

    def _learn(self, people: FramedDataset, stratum: Codes) -> Floats:
        criterion = self.criterion if self._corrects else "outcome"
        self.cuts_, self.root_ = self._cached(("tree", criterion), lambda: self._grown(people, criterion))
        leaf = self._leaves(people)
        sizes, favoured = (np.bincount(leaf, people.mass * part) for part in (1, people.label))
        self.leaf_log_odds_: Floats = logit((favoured + 0.5) / (sizes + 1))
        return np.asarray(self.leaf_log_odds_[leaf])

    def _grown(self, people: FramedDataset, criterion: str) -> tuple[Cuts, Split | int]:
        cuts = {
            name: _cuts(column, people.mass) if isinstance(column, Continuous) else None
            for name, column in people.features.items()
        }
        grower = _Grower(people, cuts, CRITERIA[criterion], self.min_leaf or np.sqrt(people.mass.sum()) / 2)
        return cuts, grower.grow(np.arange(len(people)), self.max_depth)

    def _learn_residual(self, people: FramedDataset, stratum: Codes) -> None:
        """Leaves relabelled by their raw mix of groups are picked for its noise, and the gap returns.

        So each mix is shrunk towards what a smooth model expects, as James and Stein would.
        """
        super()._learn_residual(people, stratum)
        leaf, expected = self._leaves(people), super()._expected_residual(people, stratum)
        deviation = people.group - self.strata_.propensity[stratum] - expected
        sizes = np.bincount(leaf, people.mass)
        prior, excess, noise = (
            np.bincount(leaf, people.mass * part) / sizes for part in (expected, deviation, deviation**2)
        )
        real = max(np.average(excess**2 - _SELECTION * noise / sizes, weights=sizes), 0)
        self.leaf_residuals_: Floats = prior + excess * divide(real, real + noise / sizes)

    def _left_out(self, scored: Scored, people: FramedDataset, stratum: Codes) -> Scored:
        return scored  # A leaf is decided whole.

    def _log_odds(self, people: FramedDataset) -> Floats:
        return self.leaf_log_odds_[self._leaves(people)]

    def _expected_residual(self, people: FramedDataset, stratum: Codes) -> Floats:
        return self.leaf_residuals_[self._leaves(people)]

    def _leaves(self, people: FramedDataset) -> Codes:
        codes = cache(lambda name: cut_codes(people.features[name], self.cuts_[name])[0])
        leaf = np.empty(len(people), dtype=np.intp)
        pending: list[tuple[Split | int, Codes]] = [(self.root_, np.arange(len(people)))]
        while pending:
            node, rows = pending.pop()
            if isinstance(node, int):
                leaf[rows] = node
            else:
                left = node.goes_left[codes(node.feature)[rows]]
                pending += [(node.left, rows[left]), (node.right, rows[~left])]
        return leaf


def _cuts(column: Continuous, weights: Floats) -> Floats:
    """Quantiles of the people, and of the distinct values so that a long thin tail can be split too."""
    distinct = np.unique(column.values[column.markers == 0])
    return np.union1d(quantile_cuts(column.values, weights, BINS), distinct[:: len(distinct) // BINS + 1])


class _Grower:
    def __init__(
        self,
        people: FramedDataset,
        cuts: Cuts,
        criterion: Callable[[Floats, Floats], Floats],
        min_leaf: float,
    ) -> None:
        coded = ((name, *cut_codes(people.features[name], points)) for name, points in cuts.items())
        # Narrow codes stay in the processor's cache while a node's rows are gathered.
        self.columns = {name: (codes.astype(np.min_scalar_type(size)), size) for name, codes, size in coded}
        self.cuts, self.criterion, self.min_leaf = cuts, criterion, min_leaf
        self.cell, self.weights = 2 * people.group + people.label, people.mass
        self.leaves = 0

    def grow(self, rows: Codes, depth: int) -> Split | int:
        best = self._best_split(rows) if depth and self.weights[rows].sum() >= 2 * self.min_leaf else None
        if best is None:
            self.leaves += 1
            return self.leaves - 1
        name, goes_left = best
        left = goes_left[self.columns[name][0][rows]]
        return Split(name, goes_left, self.grow(rows[left], depth - 1), self.grow(rows[~left], depth - 1))

    def _best_split(self, rows: Codes) -> tuple[str, NDArray[np.bool_]] | None:
        cell, weights = self.cell[rows], self.weights[rows]
        whole = np.bincount(cell, weights, 4).reshape(2, 2)
        orderings = []
        for name, (codes, size) in self.columns.items():
            table = tally([codes[rows], cell], (size, 4), weights).reshape(size, 2, 2)
            orderings += [(name, order, table[order].cumsum(axis=0)) for order in self._orders(name, table)]
        left = np.concatenate([running for *_, running in orderings])
        sides = np.stack([left, (whole - left).clip(0)], axis=1)[:, None]  # Fractional weights round below 0.
        sizes = sides.sum(axis=(1, 3, 4))
        # Levels sorted by their own rates gain by chance alone, so Akaike's charge is made for each one.
        spare = [(len(order) - 2) * (self.cuts[name] is None) for name, order, _ in orderings]
        charge = np.repeat(spare, [len(order) for _, order, _ in orderings]).clip(0) / whole.sum()
        gains = self.criterion(
            *((mutual_information(sides.sum(axis=axis)) - charge).clip(0) for axis in (3, 4))
        )
        gains = np.where(sizes.min(axis=1) >= self.min_leaf, gains, 0).round(12)
        best = int(gains.argmax())
        if gains[best] < _LEAST_GAIN:
            return None
        ends = np.cumsum([len(order) for _, order, _ in orderings])
        chosen = int(np.searchsorted(ends, best, side="right"))
        name, order, _ = orderings[chosen]
        # A code that this node never saw follows the larger side.
        goes_left = np.full(self.columns[name][1], sizes[best, 0] >= sizes[best, 1])
        goes_left[order] = np.arange(ends[chosen] - len(order), ends[chosen]) <= best
        return name, goes_left

    def _orders(self, name: str, table: Floats) -> Sequence[Codes]:
        """Orders of the codes whose every prefix is a candidate for the left side."""
        sizes = table.sum(axis=(1, 2))
        present = np.flatnonzero(sizes)
        if (cuts := self.cuts[name]) is not None:
            numbers, markers = np.arange(len(cuts) + 1), present[present > len(cuts)]
            return [np.append(numbers, markers), np.append(markers, numbers)][: 1 + bool(markers.size)]
        rates = [
            divide(part, sizes)[present] for part in (table[:, :, 1].sum(axis=1), table[:, 1].sum(axis=1))
        ]
        return [present[np.lexsort((sizes[present], *keys))] for keys in (rates[::-1], rates)]
