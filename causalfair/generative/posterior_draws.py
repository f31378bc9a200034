"""From a posterior to draws of the indices and effects."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy.special import logsumexp

from causalfair.data.columns import Floats
from causalfair.display.progress import progress
from causalfair.errors import LimitError
from causalfair.generative import exact
from causalfair.generative.effects import COPIES, PathEffect
from causalfair.generative.fitting.posteriors import Dirichlet, Posterior, kernel_draws
from causalfair.generative.fitting.records import distinct_rows
from causalfair.generative.kernels import Kernels
from causalfair.generative.network import Network, propagate
from causalfair.generative.roles import pooled_sides, set_apart, sides
from causalfair.generative.simulated import Batch, as_rates, by_stratum
from causalfair.generative.truth import (
    INFORMATION_KINDS,
    Statistics,
    information_in_batch,
    table_indices,
    true_effect,
    true_information,
    true_table_indices,
)
from causalfair.graph.declaration import FairnessGraph
from causalfair.stats.arrays import Array
from causalfair.threads import in_parallel

Found: TypeAlias = tuple[float, Floats]  # A figure of the mean model, and of each posterior one.

_CELLS_IN_A_BATCH = 1 << 20
_REWEIGHTED_IN_A_BATCH = 1 << 18
_CELLS_IN_ALL = 1 << 25
_SLOW_DRAWS = 400  # Where each draw needs work of its own.
_PEOPLE_A_PARAMETER = 8  # From here, posterior models are near enough to reweight one simulation.
_PEOPLE_FOR_A_SHORT_SIMULATION = 20_000  # Up to here, its error is small beside the posterior's spread.


@dataclass(frozen=True, eq=False)
class Draws:
    """Draw ``i`` of every figure is that of posterior model ``i``."""

    graph: FairnessGraph
    network: Network
    posteriors: Mapping[str, Posterior]
    draws: int
    people: int
    seed: int

    @property
    def _pair(self) -> tuple[str, str]:
        return self.graph.sensitive, self.graph.outcome

    def _slow(self) -> Iterable[Kernels]:
        size = min(self.draws, _SLOW_DRAWS)
        return progress(kernel_draws(self.posteriors, size), "posterior", size)

    def _joints(self, network: Network, nodes: Sequence[str], draws: int) -> Iterator[Floats]:
        """Batches of the exact joint table of these nodes, in the fitted network or a twin of it."""
        plan = exact.elimination(network, nodes)
        size = max(_CELLS_IN_A_BATCH // plan.cells, 1)

        def tables(node: str) -> Iterator[Floats]:
            if node in COPIES:
                yield from (network.table(node) for _ in range(0, draws, size))
                return
            form, shape = self.posteriors[node].form, network.shape(network[node].parents)
            for batch in self.posteriors[node].batches(draws, size):
                if isinstance(form, Dirichlet):
                    yield batch
                else:
                    kernels: Iterable[Any] = map(form.kernel, batch)
                    yield np.stack([one.tabulate(shape) for one in kernels])

        for batch in progress(zip(*map(tables, plan.nodes), strict=True), "posterior", -(-draws // size)):
            yield plan(dict(zip(plan.nodes, batch, strict=True)))

    @cached_property
    def _given(self) -> tuple[str, ...]:
        return self.network.boundary(self._pair, self.graph.explainable)

    @cached_property
    def _exact_draws(self) -> int:
        """How many draws can be had by elimination; 0 if none."""
        if exact.is_discrete(self.network, nodes := [*self._given, *self._pair]):
            with suppress(LimitError):
                affordable = _CELLS_IN_ALL // exact.elimination(self.network, nodes).cells
                return min(self.draws, max(affordable, _SLOW_DRAWS))
        return 0

    @cached_property
    def _of_table(self) -> Statistics:
        """The indices of the table of S and Y in the strata of X(E)."""
        return table_indices(self.graph, self.network)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._of_table, *INFORMATION_KINDS]))

    def _pooled(self, table: Floats) -> Floats:
        return pooled_sides(self.graph, self.network, table, self._pair)

    def _strata(self, network: Network, batch: Batch) -> Floats:
        return self._pooled(batch.strata(network, self._pair, self._given, apart=True))

    @cached_property
    def _values(self) -> Mapping[str, float]:
        if self._exact_draws or self.people > _PEOPLE_FOR_A_SHORT_SIMULATION:
            return true_table_indices(self.graph, self.network, self.seed)
        table = self._strata(self.network, Batch((self.seed,), rows=2048, particles=16))
        return {name: index(table) for name, index in self._of_table.items()}

    @cached_property
    def _eliminated(self) -> dict[str, Floats]:
        """Every index at once, since the tables are too large to keep."""
        network, given, found = self.network, self._given, []
        for joint in self._joints(network, [*given, *self._pair], self._exact_draws):
            strata = set_apart(
                joint.reshape(len(joint), -1, *joint.shape[-2:]), network, network.cells(given)
            )
            table = self._pooled(strata)
            found.append([index(table) for index in self._of_table.values()])
        return dict(zip(self._of_table, np.hstack(found), strict=True))

    @cached_property
    def _simulated(self) -> list[Floats]:
        """Batches of tables, the first of which is the mean model's."""
        needed, short = self.network.ancestral([*self._given, *self._pair]), Batch((self.seed,), 256, 8)
        parameters = sum(self.posteriors[node].point.size for node in needed)
        if self.people < _PEOPLE_A_PARAMETER * parameters or needed.dag.out_degree(self.graph.outcome):
            return [self._strata(Network(one), short)[None] for one in (self.network, *self._slow())]
        side = sides(self.graph, needed, self.graph.sensitive)
        compared = np.ones(needed.shape(self._pair)[0], dtype=bool) if side is None else side >= 0
        shared = Reweighted(needed, self.posteriors, self._pair, self._given, short, compared)
        return [self._pooled(one) for one in shared.tables(min(self.draws, _SLOW_DRAWS))]

    def of_index(self, name: str) -> Found:
        if name not in self._of_table:
            claim, batch = self.graph.independence(INFORMATION_KINDS[name]), Batch((self.seed,), 256, 16)
            value = float(true_information(self.graph, self.network, claim, self.seed))
            networks = map(Network, (self.network, *self._slow()))
            return _centred(value, [information_in_batch(self.graph, one, claim, batch) for one in networks])
        if self._exact_draws:
            return self._values[name], self._eliminated[name]
        return _centred(self._values[name], np.hstack([self._of_table[name](one) for one in self._simulated]))

    def of_effect(self, effect: PathEffect) -> Found:
        value, twins = float(true_effect(effect, self.network, self.seed)), effect.twins(self.network)
        if twins is not None:
            with suppress(LimitError):
                draws = self._exact_draws or min(self.draws, _SLOW_DRAWS)
                actual, moved = (np.concatenate([*self._joints(one, self._pair, draws)]) for one in twins)
                return value, effect.of_tables(actual, moved)
        needed, (sensitive, outcome) = self.network.ancestral(self._pair), self._pair
        # Discrete nodes flip one person at a time, so a narrow posterior needs more people.
        flips = needed[sensitive].parents or any(needed.shape(set(needed) - {sensitive, outcome}))
        rows = 2 ** min(max(round(math.log2(self.people) / 2) + 6, 11), 16 if flips else 12)
        noise = Batch((self.seed,)).noise([*needed, *COPIES], rows)
        models = [self.network, *self._slow()]
        each = in_parallel(lambda one: effect.simulated(one, noise), models, None if rows > 1 << 13 else 1)
        return _centred(value, [*each])


def _centred(value: float, found: Array) -> Found:
    """``found`` are of the mean model and of each draw, by one short simulation whose error is taken off."""
    with np.errstate(invalid="ignore"):
        return value, np.asarray(found[1:]) - found[0] + value


class Reweighted:
    """One simulation of the mean model, from which posterior models get their strata by importance weights.

    Nothing may read the outcome, and only the ``compared`` levels of S are followed. The simulated values
    are flattened from the axes ``(level of S, particle, case)``.
    """

    def __init__(
        self,
        network: Network,
        posteriors: Mapping[str, Posterior],
        pair: Sequence[str],
        given: Sequence[str],
        batch: Batch,
        compared: Array,
    ) -> None:
        self.network, self.posteriors, self.compared, self.outcome = network, posteriors, compared, pair[1]
        cases, noise = batch.cases(network), batch.particle_noise(list(network))
        self.evidence, self.shape = {node: cases[node] for node in given}, (-1, batch.particles, batch.rows)

        def flat(values: Array) -> Array:
            return np.broadcast_to(values, (len(compared), *self.shape[1:])).ravel()

        fixed = self.evidence | {pair[0]: np.arange(len(compared))[:, None, None]}
        values = propagate(network, lambda node: flat(noise[node]), {n: flat(fixed[n]) for n in fixed})
        logs = {
            n: one.log_density(one.inputs(values), values[n]) for n, one in network.items() if n != pair[1]
        }
        # The density that the points were drawn from: the free nodes', times that of each case's evidence.
        of_evidence = logsumexp(np.reshape(sum(logs[node] for node in fixed), self.shape), axis=(0, 1))
        kept = flat(compared[:, None, None])
        self.proposal = (flat(of_evidence) + sum(logs[node] for node in logs if node not in fixed))[kept]
        self.noise = flat(noise[self.outcome])[kept]
        self.values = {node: one[kept] for node, one in values.items()}
        self._distinct = {
            node: distinct_rows({name: self.values[name] for name in (*one.parents, node)}, len(self.noise))
            for node, one in network.items()
        }

    def tables(self, draws: int) -> Iterator[Floats]:
        """Batches ``(draw, stratum, S, Y)``, with the blanks apart. The mean model's comes first."""
        yield self._tables({node: self.posteriors[node].point[None] for node in self.network})
        largest = max(len(self.noise), *(self.posteriors[node].point.size for node in self.network))
        size = max(_REWEIGHTED_IN_A_BATCH // largest, 1)
        for drawn in zip(*(self.posteriors[node].batches(draws, size) for node in self.network), strict=True):
            yield self._tables(dict(zip(self.network, drawn, strict=True)))

    def _tables(self, drawn: Mapping[str, Floats]) -> Floats:
        def log_densities(node: str, level: int | None = None) -> Floats:
            key, example = self._distinct[node]
            values = {name: self.values[name][example] for name in (*self.network[node].parents, node)}
            values |= {} if level is None else {node: np.full(len(example), level)}
            return np.asarray(self.posteriors[node].log_densities(drawn[node], values).take(key, axis=1))

        def total(values: Floats) -> Floats:
            return np.asarray(values.reshape(len(values), *self.shape).sum(axis=2).swapaxes(1, 2))

        weights = np.exp(sum(log_densities(node) for node in drawn if node != self.outcome) - self.proposal)
        if levels := len(self.network[self.outcome].levels):
            chances = (np.exp(log_densities(self.outcome, level)) for level in range(levels))
            table = np.stack([total(weights * one) for one in chances], axis=-1)
        else:
            kernels = map(self.posteriors[self.outcome].form.kernel, drawn[self.outcome])
            amounts = np.array([one.draw(one.inputs(self.values), self.noise) for one in kernels])
            table = as_rates(total(weights), total(weights * amounts))
        table = (
            np.eye(len(self.compared))[:, self.compared] @ table / weights.sum(axis=1)[:, None, None, None]
        )
        return by_stratum(table, self.network, self.evidence, apart=True, axis=1)
