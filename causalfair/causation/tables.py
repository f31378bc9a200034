"""The joint table of the nodes that a formula or a programme uses, and its draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalfair.causation.closed_forms import is_well_filled
from causalfair.causation.estimands import Flags
from causalfair.causation.missing import Arms
from causalfair.causation.sentences import series
from causalfair.causation.uncertainty import Cells
from causalfair.data.columns import MISSING, Categorical, Codes, Continuous, Floats
from causalfair.data.dataset import Dataset
from causalfair.data.table import strata_of
from causalfair.errors import LimitError
from causalfair.learners.canonical import canonical_rows
from causalfair.stats.arrays import divide

MAX_CELLS = 4_096


def refuse_large_table(dataset: Dataset, nodes: Sequence[str], strata: int = 1) -> None:
    sizes = [
        max(len(set(c.levels) - {MISSING, *c.unknown_labels}), 2) if isinstance(c, Categorical) else 2
        for c in dataset.select(nodes)
    ]
    if strata * math.prod(sizes) > MAX_CELLS:
        raise LimitError(f"the table of {series(nodes)} has more than {MAX_CELLS:,} cells")


@dataclass(frozen=True, eq=False)
class JointTable:
    """``cells`` is ``(stratum, *nodes)``. Where outcomes are missing, Y has a last level for them.

    Tables are passed around flat, ``(..., cell)``, with an experiment's ``arms[S, Y or missing]`` at the end.
    An outcome that is a number from 0 to 1 counts as that much of a favourable one: each cell is then two
    sets of people, whose ``amounts`` give it its mean and variance.
    """

    dataset: Dataset
    columns: dict[str, Categorical]
    cells: Cells
    arms: Floats
    amounts: Floats | None = None

    @classmethod
    def of(
        cls, dataset: Dataset, nodes: Sequence[str], strata: Sequence[str] = (), arms: Arms | None = None
    ) -> "JointTable":
        """The rows must have no unknown feature, and an outcome that is a number or missing must be last."""
        names = sorted({*nodes, *strata})
        # The levels are put in an order that their names do not change, so that nor does a seeded draw.
        distinct, _, place = canonical_rows(dataset.select(names), dataset.weights)
        columns = {
            ours.name: _with_every_level(ours.take(place), given)
            for ours, given in zip(distinct, dataset.select(names), strict=True)
            if isinstance(ours, Categorical) and isinstance(given, Categorical)
        }
        stratum, examples = strata_of([columns[name] for name in strata], len(place))
        refuse_large_table(dataset, nodes, len(examples))
        if not is_well_filled(np.bincount(stratum, dataset.weights)[:, None] / 2):
            raise LimitError(f"too few people are alike in {series(strata)}")
        amounts, outcome = None, dataset.outcome
        if isinstance(outcome, Continuous) and outcome.name in nodes:
            shape = (len(examples), *(len(columns[name].levels) for name in nodes[:-1]))
            cell = np.ravel_multi_index([stratum, *(columns[name].codes for name in nodes[:-1])], shape)
            columns[outcome.name], amounts = _two_points(outcome, cell, math.prod(shape), dataset)
            amounts, dataset = amounts.reshape(*shape, 2), replace(dataset, outcome=columns[outcome.name])
        columns = {name: columns[name] for name in nodes}
        shape = (len(examples), *(len(column.levels) for column in columns.values()))
        cells = Cells.of(dataset, [stratum, *(column.codes for column in columns.values())], shape)
        assigned = np.zeros((0, 0))
        if arms is not None:
            lost = arms.counts.sum(axis=1, keepdims=True) * arms.missing / (1 - arms.missing)
            others = len(columns[dataset.graph.sensitive].levels) - len(lost)
            assigned = np.pad(np.hstack([arms.counts, lost]), [(0, others), (0, 0)])
        return cls(dataset, columns, cells, assigned, amounts)

    @property
    def nodes(self) -> list[str]:
        return list(self.columns)

    @cached_property
    def levels(self) -> dict[str, int]:
        """How many values each node can take."""
        return {name: len(set(column.levels) - {MISSING}) for name, column in self.columns.items()}

    @property
    def lacks_outcomes(self) -> bool:
        return any(MISSING in column.levels for column in self.columns.values())

    @cached_property
    def selected(self) -> Flags:
        """The cells in which anybody can be seen."""
        flags = np.ones(self.cells.counts.shape[1:], dtype=bool)
        for axis, name in enumerate(self.columns):
            if name in self.dataset.graph.selected:
                np.moveaxis(flags, axis, 0)[0] = False
        return flags

    @cached_property
    def counts(self) -> Floats:
        """The sample, ``(stratum, cell)``."""
        return np.asarray(self._flat(self.cells.counts[None], self.arms[None])[0])

    def draws(self, draws: int, rng: np.random.Generator, largest: int, spread: float = 1.0) -> Floats:
        """Tables ``(draw, stratum, cell)``, under Jeffreys' prior on a margin with this many cells."""
        cells = self.cells
        if spread != 1:
            cells = replace(cells, unit=cells.unit * spread**2, independent=False)
        observed = cells.draws(draws, rng, 0.5 * min(largest / self.selected.size, 1)) * self.selected
        # An arm that was run could show any outcome, but a missing one only if some were missing.
        shown = (self.arms.sum(axis=0) > 0) | (np.arange(self.arms.shape[1]) < self.arms.shape[1] - 1)
        prior = 0.5 * np.outer(self.arms.sum(axis=1) > 0, shown)
        return self._flat(
            observed, rng.gamma(self.arms / spread**2 + prior, spread**2, (draws, *prior.shape))
        )

    def _flat(self, observed: Floats, arms: Floats) -> Floats:
        if self.amounts is not None:
            people = observed[..., :2].sum(axis=-1, keepdims=True)
            favoured = (observed[..., :2] * self.amounts).sum(axis=-1, keepdims=True).clip(0, people)
            observed = np.concatenate([people - favoured, favoured, observed[..., 2:]], axis=-1)
        flat = observed.reshape(*observed.shape[:2], -1)
        return np.concatenate([flat, arms.reshape(len(arms), 1, -1)], axis=-1) if self.arms.size else flat

    def observed(self, flat: Floats) -> Floats:
        return flat[..., : self.selected.size].reshape(*flat.shape[:-1], *self.selected.shape)

    def assigned(self, flat: Floats) -> Floats:
        return flat[..., self.selected.size :].reshape(*flat.shape[:-1], *self.arms.shape)

    def margin(self, flat: Floats, nodes: Sequence[str]) -> Floats:
        """``(..., *nodes)``, in the table's order of nodes."""
        others = [axis - len(self.columns) for axis, name in enumerate(self.columns) if name not in nodes]
        return np.asarray(self.observed(flat).sum(axis=tuple(others)))


def _with_every_level(column: Categorical, given: Categorical) -> Categorical:
    """A value that none of these people has may be one that they would have had."""
    if column.sided:
        return column
    unused = tuple(v for v in given.levels if v not in (*column.levels, MISSING, *given.unknown_labels))
    levels = column.levels + unused
    return replace(column, levels=levels + ("(another)",) * (len(levels) < 2))


def _two_points(outcome: Continuous, cell: Codes, cells: int, dataset: Dataset) -> tuple[Categorical, Floats]:
    """Whether each outcome is above its cell's mean, and an amount for either side, ``(cell, 2)``."""
    known = ~outcome.missing()
    values, mass = np.nan_to_num(outcome.values), dataset.mass * known

    def mean(of: "Floats | Flags", otherwise: float) -> Floats:
        sums = np.bincount(cell, mass * of, cells)
        return np.asarray(divide(sums, np.bincount(cell, mass, cells), otherwise))

    centre = mean(values, np.average(values, weights=mass))
    squares, above = (values - centre[cell]) ** 2, values > centre[cell] + 1e-12
    people = np.maximum(np.bincount(cell, dataset.weights * known, cells), 1)
    spread, share = np.sqrt(mean(squares, 0) + np.average(squares, weights=mass) / people), mean(above, 0)
    odds = np.sqrt(divide(share, 1 - share))
    amounts = np.transpose(centre + spread * np.array([-odds, divide(np.ones(cells), odds, 1.0)]))
    levels = ("low", "high", *[MISSING] * (not known.all()))
    return Categorical(outcome.name, np.where(known, above, 2), levels, sided=True), amounts
