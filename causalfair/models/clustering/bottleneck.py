"""The coordinated conditional information bottleneck, by deterministic annealing.

With rows X, features Y, known groups Z and clusters C, it maximises

    I(C; Y | Z) + coordination * I_shared(C; Y | Z) - temperature * I(C; X)

Refitting the laws, reassigning the rows and cooling each raise this or leave it alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from causalfair.data.columns import Codes, Floats
from causalfair.display.progress import progress
from causalfair.models.clustering.families import Family, LogRatio
from causalfair.models.clustering.rows import Block, Rows
from causalfair.models.clustering.starts import Starts
from causalfair.stats.arrays import divide

_COOLING = (1, 1 / 2, 1 / 4, 1 / 16, 1 / 4096)  # The last is as good as a hard assignment.
_LEAST_LOGIT = -60.0  # Smaller memberships change nothing, and subnormal numbers are slow.


class Assignment(NamedTuple):
    """The rule that gives a row its memberships."""

    log_ratio: LogRatio
    log_shares: Floats
    temperature: float

    def logits(self, block: Block) -> Floats:
        """``(cluster, row)``."""
        slopes, intercepts = (part[block.groups] / self.temperature for part in self.log_ratio)
        return block.project(slopes, intercepts + self.log_shares)

    def labels(self, rows: Rows) -> Codes:
        """The likeliest clusters, in the order in which the rows were given."""
        labels = np.empty_like(rows.order)
        labels[rows.order] = np.concatenate([*rows.map(lambda block: self.logits(block).argmax(axis=0))])
        return labels


class Run:
    """The annealing of one labelling: its laws, and its objective on the way.

    ``fit`` is the objective without the temperature's term.
    """

    def __init__(
        self, rows: Rows, family: Family, labels: Codes, n_clusters: int, coordination: float
    ) -> None:
        self._rows, self._family, self._coordination = rows, family, coordination
        self._shared_means = np.repeat(family.null_law()[0][:, None], n_clusters, axis=1)
        self.temperatures: list[float] = []
        self.objectives: list[float] = []
        self._refit(lambda block: np.where(labels[block.rows] == np.arange(n_clusters)[:, None], 0, -np.inf))

    def settle(self, temperature: float, max_iter: int, tol: float) -> None:
        """Iterate until the objective gains less than ``tol`` of itself."""
        for _ in range(max_iter):
            before = self.fit - temperature * self._compression
            self._refit(self.rule(temperature).logits)
            self.temperatures.append(temperature)
            self.objectives.append(self.fit - temperature * self._compression)
            if self.objectives[-1] - before <= tol * abs(before):
                return

    def rule(self, temperature: float) -> Assignment:
        return Assignment(self._log_ratio, self._log_shares, temperature)

    def _refit(self, logits_of: Callable[[Block], Floats]) -> None:
        def totals(block: Block) -> tuple[slice, Floats, Floats, float]:
            logits = logits_of(block)
            logits -= logits.max(axis=0)
            memberships = np.exp(np.maximum(logits, _LEAST_LOGIT, out=logits))
            scale = memberships.sum(axis=0)
            memberships *= block.weights / scale
            entropy = block.weights @ np.log(scale) - np.vdot(memberships, logits)
            masses = np.add.reduceat(memberships, np.cumsum(block.sizes) - block.sizes, axis=1).T
            return block.groups, block.total(memberships), masses, entropy

        family, shape = self._family, self._shared_means.shape
        sums, masses, entropy = np.zeros(shape), np.zeros(shape[:2]), 0.0
        for groups, own_sums, own_masses, own_entropy in self._rows.map(totals):
            sums[groups] += own_sums
            masses[groups] += own_masses
            entropy += own_entropy
        shares = masses.sum(axis=0)
        self._log_shares, self._compression = np.log(shares), float(entr(shares).sum() - entropy)
        sums, masses = family.smoothed(sums, masses[..., None])
        self._shared_means = family.improve_shared(self._shared_means, sums, masses)
        free, shared = family.log_ratio(divide(sums, masses)), family.log_ratio(self._shared_means)
        self._log_ratio = LogRatio(*(a + self._coordination * b for a, b in zip(free, shared, strict=True)))
        self.information, self.fit = (
            float(np.vdot(sums, ratio.slopes) + np.vdot(masses, ratio.intercepts))
            for ratio in (free, self._log_ratio)
        )


def anneal(
    rows: Rows,
    family: Family,
    starts: Starts,
    n_clusters: int,
    coordination: float,
    max_iter: int,
    tol: float,
) -> Run:
    """The best run. Before each temperature the worse half are dropped (successive halving).

    They are ranked by ``fit``, since a warm objective favours clusters that blur into each other.
    """
    runs = [Run(rows, family, labels, n_clusters, coordination) for labels in starts.labellings]
    for step in progress(_COOLING, "Annealing"):
        runs = sorted(runs, key=lambda run: -run.fit)[: (len(runs) + 1) // 2]
        for run in runs:
            run.settle(0.5 * (1 + coordination) * starts.merging_temperature * step, max_iter, tol)
    return max(runs, key=lambda run: run.objectives[-1])
