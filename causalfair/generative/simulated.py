"""Quantities of a network that have no closed form, by randomised quasi-Monte Carlo, with their error."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.special import logsumexp

from causalfair.data.columns import Floats, joint_codes
from causalfair.errors import GraphError
from causalfair.generative.kernels import DiscreteKernel, GaussianKernel, Kernel
from causalfair.generative.network import Network, Values
from causalfair.generative.results import Quantity
from causalfair.generative.roles import set_apart
from causalfair.stats.arrays import Array, divide

_BATCHES = 16


@dataclass(frozen=True)
class Batch:
    """One batch of a simulation: ``rows`` cases, and ``particles`` draws of each case's unobserved nodes."""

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
        log_weights, _ = self._weighted(network.ancestral(evidence), evidence)
        return np.asarray(logsumexp(log_weights, axis=-2) - np.log(log_weights.shape[-2]))

    def mean(self, network: Network, node: str, evidence: Mapping[str, Array]) -> Floats:
        """The mean of a continuous node given each case's evidence, by likelihood weighting."""
        log_weights, values = self._weighted(network.ancestral([*evidence, node]), evidence)
        weights = np.broadcast_to(_relative(log_weights, axis=0), values[node].shape)
        return np.asarray(divide((weights * values[node]).sum(axis=0), weights.sum(axis=0)))

    def _weighted(self, needed: Network, evidence: Mapping[str, Array]) -> tuple[Floats, Values]:
        """The log-likelihood ``(..., particle, case)`` of the evidence, and the particles' values."""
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
            total = total + kernel.log_density(needed.inputs(node, values), observed)
        return total, values

    def chances(self, network: Network, targets: Sequence[str], evidence: Values) -> Floats:
        """For each case, the chance of each cell of the targets given its evidence."""
        shape = network.shape(targets)
        choices: list[Iterable[Any]] = [range(size) for size in shape]
        if not network.ancestral([*evidence, *targets]).dag.out_degree(targets[-1]):
            # Nothing reads the last target, so one set of particles serves all its levels.
            choices[-1] = [np.arange(shape[-1])[:, None, None]]
        logs = np.vstack(
            [
                self.log_density(network, evidence | dict(zip(targets, map(np.array, cell), strict=True)))
                for cell in product(*choices)
            ]
        ).T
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
        if all(sizes := network.shape(given)):
            stratum, example = joint_codes(list(zip(evidence.values(), sizes, strict=True)), self.rows)
            table = np.apply_along_axis(lambda cell: np.bincount(stratum, cell), 0, table)
            evidence = {node: values[example] for node, values in evidence.items()}
        return (set_apart(table, network, evidence) if apart else table) / self.rows


class Reweighted:
    """One simulation of a network, from which networks near it get their strata by importance weights.

    Nothing may read the outcome, and only the ``compared`` levels of S are followed.
    Arrays have the axes ``(level of S, particle, case)``.
    """

    def __init__(
        self, network: Network, pair: Sequence[str], given: Sequence[str], batch: Batch, compared: Array
    ) -> None:
        self.network, (sensitive, self.outcome), rng = network, pair, np.random.default_rng([3, *batch.seed])
        cases, points = batch.cases(network), batch.noise(network, batch.particles, stream=1)
        self.evidence = {node: cases[node] for node in given}
        fixed = self.evidence | {sensitive: np.arange(len(network[sensitive].levels))[:, None, None]}
        self.shape = (len(fixed[sensitive]), batch.particles, batch.rows)
        noise = {node: _wrapped(points[node][:, None] + rng.random(batch.rows)) for node in network}
        self.values, self.noise = dict(fixed), np.broadcast_to(noise[self.outcome], self.shape)
        for node in (node for node in network if node not in fixed):
            inputs = network.inputs(node, self.values)
            shape = np.broadcast_shapes(self.shape[1:], *map(np.shape, inputs))
            self.values[node] = network[node].draw(inputs, np.broadcast_to(noise[node], shape))
        # Each case is weighted by its density under the network that it was drawn from.
        self.offset = self._log_density(network, [node for node in network if node not in fixed])
        self.offset = self.offset + logsumexp(self._log_density(network, network) - self.offset, axis=(0, 1))
        self.compared, self.shape = compared, (int(compared.sum()), *self.shape[1:])
        self.values = {node: one[compared] if np.ndim(one) == 3 else one for node, one in self.values.items()}
        self.offset, self.noise, self.stratum = self.offset[compared], self.noise[compared], None
        if all(sizes := network.shape(given)):
            self.stratum, example = joint_codes(
                list(zip(self.evidence.values(), sizes, strict=True)), batch.rows
            )
            self.evidence = {node: values[example] for node, values in self.evidence.items()}

    def _log_density(self, kernels: Mapping[str, Kernel], nodes: Iterable[str]) -> Floats:
        parts = [
            kernels[node].log_density(self.network.inputs(node, self.values), self.values[node])
            for node in nodes
            if node != self.outcome
        ]
        return np.broadcast_to(sum(sorted(parts, key=np.size), np.zeros(())), self.shape)

    def strata(self, kernels: Mapping[str, Kernel]) -> Floats:
        """As ``Batch.strata`` gives them, with the blanks apart."""
        weights = np.exp(self._log_density(kernels, self.network) - self.offset)
        kernel, inputs = kernels[self.outcome], self.network.inputs(self.outcome, self.values)
        if isinstance(kernel, DiscreteKernel):
            chances = np.broadcast_to(kernel.probabilities(inputs), (*self.shape, len(kernel.levels)))
            table = (weights.transpose(2, 0, 1)[:, :, None] @ chances.transpose(2, 0, 1, 3))[:, :, 0]
        else:
            table = as_rates(weights.sum(axis=1).T, (weights * kernel.draw(inputs, self.noise)).sum(axis=1).T)
        table = np.eye(len(self.compared))[:, self.compared] @ table
        if self.stratum is not None:
            table = np.apply_along_axis(partial(np.bincount, self.stratum), 0, table)
        return np.asarray(set_apart(table, self.network, self.evidence) / weights.sum())


def as_rates(mass: Floats, totals: Floats) -> Floats:
    """A table whose favourable "rate" is an amount's mean. Gaps are linear in the rates, so they apply."""
    return np.stack([mass - totals, totals], axis=-1)


def _relative(logs: Floats, axis: int) -> Floats:
    """Weights from their logarithms, the largest being 1; all 0 where all are impossible."""
    return np.asarray(np.exp(logs - np.nan_to_num(logs.max(axis=axis, keepdims=True))))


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
