"""Quantities of a network that have no closed form, by randomised quasi-Monte Carlo, with their error."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from causalfair.data.columns import Floats, joint_codes
from causalfair.errors import GraphError
from causalfair.generative.kernels import GaussianKernel
from causalfair.generative.network import Network, Values
from causalfair.generative.results import Quantity
from causalfair.generative.roles import set_apart
from causalfair.stats.arrays import Array, divide
from causalfair.threads import in_parallel

_BATCHES, _COARSE_BATCHES = 16, 4


@dataclass(frozen=True)
class Batch:
    """One batch of a simulation: ``rows`` cases, and ``particles`` draws of each case's unobserved nodes."""

    seed: tuple[int, ...]
    rows: int = 1024
    particles: int = 64
    _points: dict[tuple[int, ...], Floats] = field(default_factory=dict, init=False, repr=False)

    def noise(self, nodes: Iterable[str], points: int, stream: int = 0) -> dict[str, Floats]:
        from scipy.stats.qmc import Sobol

        names = list(nodes)
        if (key := (len(names), points, stream)) not in self._points:
            sequence = Sobol(len(names), seed=np.random.default_rng([stream, *self.seed]))
            self._points[key] = sequence.random(points).T.copy()
        return dict(zip(names, self._points[key], strict=True))

    def particle_noise(self, nodes: Sequence[str]) -> dict[str, Floats]:
        """``(particle, case)`` for each node. A random shift for each case makes their errors independent."""
        rng, points = np.random.default_rng([2, *self.seed]), self.noise(nodes, self.particles, stream=1)
        sums = ((node, points[node][:, None] + rng.random(self.rows)) for node in nodes)
        return {node: one - (one >= 1) for node, one in sums}  # Several times faster than % 1.

    def cases(self, network: Network) -> Values:
        return network.run(self.noise(network, self.rows).__getitem__)

    def log_density(self, network: Network, evidence: Mapping[str, Array]) -> Floats:
        """The density of each case's evidence, its other ancestors averaged out by likelihood weighting."""
        log_weights, _ = self._weighted(network.ancestral(evidence), evidence)
        with np.errstate(divide="ignore"):  # Several times faster than SciPy's logsumexp.
            return np.asarray(log_weights.max(axis=-2) + np.log(_relative(log_weights, -2).mean(axis=-2)))

    def mean(self, network: Network, node: str, evidence: Mapping[str, Array]) -> Floats:
        """The mean of a continuous node given each case's evidence, by likelihood weighting."""
        log_weights, values = self._weighted(network.ancestral([*evidence, node]), evidence)
        weights = np.broadcast_to(_relative(log_weights, axis=0), values[node].shape)
        return np.asarray(divide((weights * values[node]).sum(axis=0), weights.sum(axis=0)))

    def _weighted(self, needed: Network, evidence: Mapping[str, Array]) -> tuple[Floats, Values]:
        """The log-likelihood ``(..., particle, case)`` of the evidence, and the particles' values."""
        free = [node for node in needed if node not in evidence]
        values = needed.run((self.particle_noise(free) if free else {}).__getitem__, evidence)
        total = np.zeros((1, self.rows))
        for node, observed in evidence.items():
            kernel = needed[node]
            if isinstance(kernel, GaussianKernel) and kernel.parents and not kernel.sd:
                raise GraphError(
                    f"{node!r} has no noise, so it has no density to simulate with. Give it an sd."
                )
            total = total + kernel.log_density(kernel.inputs(values), observed)
        return total, values

    def chances(self, network: Network, targets: Sequence[str], evidence: Values) -> Floats:
        """For each case, the chance of each cell of the targets given its evidence."""
        shape = network.shape(targets)
        choices: list[Iterable[Any]] = [range(size) for size in shape]
        if not network.ancestral([*evidence, *targets]).dag.out_degree(targets[-1]):
            # Nothing reads the last target, so one set of particles serves all its levels.
            choices[-1] = [np.arange(shape[-1])[:, None, None]]
        cells = (dict(zip(targets, map(np.array, cell), strict=True)) for cell in product(*choices))
        logs = np.vstack([self.log_density(network, evidence | cell) for cell in cells]).T
        chances = _relative(logs, axis=1)
        return np.asarray(divide(chances, chances.sum(axis=1, keepdims=True)))

    def strata(
        self, network: Network, targets: Sequence[str], given: Sequence[str], apart: bool = False
    ) -> Floats:
        """Shares ``(stratum, *target levels)``. With a continuous node given, each case is a stratum.

        With S and Y as the targets, ``apart`` leaves the cases with a blank uncompared, and a continuous Y
        gets the two columns of ``as_rates``.
        """
        cases = self.cases(network.ancestral(given)) if given else {}
        evidence = {node: cases[node] for node in given}
        if all(network.shape(targets)):
            table = self.chances(network, targets, evidence).reshape(self.rows, *network.shape(targets))
        else:
            sensitive, outcome = targets
            shares = self.chances(network, [sensitive], evidence)
            groups = ({sensitive: np.array(level)} for level in range(shares.shape[1]))
            means = np.column_stack([self.mean(network, outcome, evidence | group) for group in groups])
            table = as_rates(shares, shares * means)
        return by_stratum(table, network, evidence, apart) / self.rows


def by_stratum(table: Floats, network: Network, evidence: Values, apart: bool, axis: int = 0) -> Floats:
    """A table with a stratum for each case along ``axis``, the cases with equal levels added together."""
    if all(sizes := network.shape(evidence)):
        stratum, example = joint_codes(list(zip(evidence.values(), sizes, strict=True)), table.shape[axis])
        starts = np.append(0, np.bincount(stratum).cumsum()[:-1])
        table = np.add.reduceat(table.take(np.argsort(stratum), axis), starts, axis)
        evidence = {node: values[example] for node, values in evidence.items()}
    return set_apart(table, network, evidence) if apart else table


def as_rates(mass: Floats, totals: Floats) -> Floats:
    """A table whose favourable "rate" is an amount's mean. Gaps are linear in the rates, so they apply."""
    return np.stack([mass - totals, totals], axis=-1)


def _relative(logs: Floats, axis: int) -> Floats:
    """Weights from their logarithms, the largest being 1; all 0 where all are impossible."""
    return np.asarray(np.exp(logs - np.nan_to_num(logs.max(axis=axis, keepdims=True))))


def simulate(
    statistics: Callable[[Batch], Mapping[str, Any]], seed: int, rows: int = 1024, particles: int = 64
) -> dict[str, Quantity]:
    """Means over independent batches. The error includes the change that halving the particles makes."""
    batches = [Batch((seed, number), rows, particles) for number in range(_BATCHES)]
    halved = [replace(batch, particles=particles // 2) for batch in batches[:_COARSE_BATCHES] if particles]
    found, results = list(in_parallel(statistics, [*batches, *halved])), {}
    for name in found[0]:
        values, coarse = np.split(np.array([one[name] for one in found], dtype=float), [_BATCHES])
        with np.errstate(invalid="ignore"):  # A ratio may be infinite.
            bias = np.mean(values[: len(coarse)] - coarse) if particles else 0
            error = np.hypot(values.std(ddof=1) / np.sqrt(_BATCHES), bias)
        results[name] = Quantity(values.mean(), error)
    return results
