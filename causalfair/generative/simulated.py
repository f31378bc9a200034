"""Quantities of a network that have no closed form, by randomised quasi-Monte Carlo, with their error."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from causalfair.data.columns import Floats, joint_codes
from causalfair.errors import GraphError
from causalfair.generative.blanks import blank_cases, set_apart
from causalfair.generative.kernels import GaussianKernel
from causalfair.generative.network import Network, Values
from causalfair.stats.arrays import Array, divide

_BATCHES = 16


class Quantity(float):
    """A model's true value. ``error`` is its standard error if it was simulated, and 0 if it is ``exact``."""

    error: float
    exact: bool

    def __new__(cls, value: float, error: float | None = None) -> Self:
        quantity = super().__new__(cls, value)
        quantity.error, quantity.exact = float(error or 0), error is None
        return quantity

    @property
    def value(self) -> float:
        return float(self)

    def to_dict(self) -> dict[str, Any]:
        return {"value": self.value, "error": self.error, "exact": self.exact}

    def __str__(self) -> str:
        if not 0 < self.error < math.inf:
            return f"{round(self, 12):z.6g}"
        places = min(max(-math.floor(math.log10(self.error)), 0), 6)
        return f"{self:z.{places}f} ± {max(self.error, 1e-6):.{places}f}"


@dataclass(frozen=True)
class Batch:
    """One batch of a simulation: ``rows`` cases, and ``particles`` fillings of what a case leaves open."""

    seed: tuple[int, ...]
    rows: int = 1024
    particles: int = 64

    def noise(self, nodes: Iterable[str], points: int, stream: int = 0) -> dict[str, Floats]:
        from scipy.stats.qmc import Sobol

        names = list(nodes)
        rng = np.random.default_rng([stream, *self.seed])
        return dict(zip(names, Sobol(len(names), seed=rng).random(points).T, strict=True))

    def cases(self, network: Network) -> Values:
        return network.run(self.noise(network, self.rows).__getitem__)

    def log_density(self, network: Network, evidence: Mapping[str, Array]) -> Floats:
        """The density of each case's evidence, its other ancestors averaged out by likelihood weighting."""
        needed = network.ancestral(evidence)
        free = [node for node in needed if node not in evidence]
        points = self.noise(free, self.particles, stream=1) if free else {}
        rng = np.random.default_rng([2, *self.seed])
        # A shift for each case makes the cases' errors independent.
        values = needed.run(lambda node: _wrapped(points[node][:, None] + rng.random(self.rows)), evidence)
        total = np.zeros((1, self.rows))
        for node, observed in evidence.items():
            kernel = needed[node]
            if isinstance(kernel, GaussianKernel) and kernel.parents and not kernel.sd:
                raise GraphError(
                    f"{node!r} has no noise, so it has no density to simulate with. Give it an sd."
                )
            total = total + kernel.log_density([values[parent] for parent in kernel.parents], observed)
        return np.asarray(logsumexp(total, axis=-2) - np.log(total.shape[-2]))

    def chances(self, network: Network, targets: Sequence[str], evidence: Values) -> Floats:
        """For each case, the chance of each cell of the targets given its evidence."""
        shape = network.shape(targets)
        choices: list[Iterable[Any]] = [range(size) for size in shape]
        if not network.ancestral([*evidence, *targets]).dag.out_degree(targets[-1]):
            # Nothing reads the last target, so one filling of the open nodes serves all its levels.
            choices[-1] = [np.arange(shape[-1])[:, None, None]]
        logs = np.vstack(
            [
                self.log_density(network, evidence | dict(zip(targets, map(np.array, cell), strict=True)))
                for cell in product(*choices)
            ]
        ).T
        chances = np.exp(logs - np.nan_to_num(logs.max(axis=1, keepdims=True)))
        return np.asarray(divide(chances, chances.sum(axis=1, keepdims=True)))

    def strata(
        self, network: Network, targets: Sequence[str], given: Sequence[str], apart: bool = False
    ) -> Floats:
        """Shares ``(stratum, *target levels)``. With a continuous node given, each case is a stratum.

        With S and Y as the targets, ``apart`` leaves the cases with a blank uncompared.
        """
        cases = self.cases(network.ancestral(given)) if given else {}
        evidence = {node: cases[node] for node in given}
        table = self.chances(network, targets, evidence) / self.rows
        blank = blank_cases(network, evidence, self.rows)
        if all(sizes := network.shape(given)):
            stratum, example = joint_codes(list(zip(evidence.values(), sizes, strict=True)), self.rows)
            table = np.column_stack([np.bincount(stratum, column) for column in table.T])
            blank = blank[example]
        table = table.reshape(-1, *network.shape(targets))
        return set_apart(table, blank) if apart else table


def _wrapped(sums: Floats) -> Floats:
    """``sums % 1`` for numbers below 2, several times faster."""
    return sums - (sums >= 1)


def simulate(
    statistics: Callable[[Batch], Mapping[str, Any]], seed: int, rows: int = 1024, particles: int = 64
) -> dict[str, Quantity]:
    """Means over independent batches. The error includes the change that halving the particles makes."""
    batches = [Batch((seed, number), rows, particles) for number in range(_BATCHES)]
    fine = [statistics(batch) for batch in batches]
    coarse = (
        [statistics(replace(batch, particles=particles // 2)) for batch in batches] if particles else fine
    )
    results = {}
    for name in fine[0]:
        values, rough = (np.array([found[name] for found in run], dtype=float) for run in (fine, coarse))
        with np.errstate(invalid="ignore"):  # A ratio may be infinite.
            error = np.hypot(values.std(ddof=1) / np.sqrt(_BATCHES), values.mean() - rough.mean())
        results[name] = Quantity(values.mean(), error)
    return results
