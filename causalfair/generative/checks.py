"""Posterior predictive checks: do data sets simulated from a fitted model look like the real one?"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Floats, joint_codes
from causalfair.display.progress import progress
from causalfair.generative.network import Network
from causalfair.generative.roles import is_binary, pooled_sides
from causalfair.graph.declaration import FairnessGraph
from causalfair.stats import gaps
from causalfair.stats.arrays import Array, divide
from causalfair.stats.information import mutual_information

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SURPRISING = 0.01
_INFORMATION, _CONDITIONAL_INFORMATION = "information between", "conditional_mutual_information"
_MOST_ROWS = 50_000
_MOST_NODES_FOR_ALL_PAIRS = 10


@dataclass(frozen=True, eq=False)
class PredictiveCheck:
    """Statistics of ``rows`` rows of the data, and ``replicated[replicate, statistic]`` of simulations."""

    statistics: tuple[str, ...]
    observed: Floats
    replicated: Floats = field(repr=False)
    rows: int

    @property
    def p_values(self) -> Floats:
        """Twice the share of replicates on the rarer side of the data. NaN counts on both sides.

        Information is checked on one side: the posterior's noise adds to that of even the true model.
        """
        below = (~(self.replicated > self.observed)).mean(axis=0)
        above = (~(self.replicated < self.observed)).mean(axis=0)
        one_sided = [name.startswith((_INFORMATION, _CONDITIONAL_INFORMATION)) for name in self.statistics]
        return np.asarray(np.where(one_sided, above, np.minimum(2 * np.minimum(below, above), 1)))

    @property
    def surprising(self) -> tuple[str, ...]:
        """The statistics that the model does not reproduce."""
        return tuple(name for name, p in zip(self.statistics, self.p_values, strict=True) if p < SURPRISING)

    def to_frame(self) -> pd.DataFrame:
        low, middle, high = pd.DataFrame(self.replicated).quantile([0.025, 0.5, 0.975]).to_numpy()
        columns = {
            "observed": self.observed,
            "median": middle,
            "low": low,
            "high": high,
            "p_value": self.p_values,
        }
        return pd.DataFrame(columns, pd.Index(self.statistics, name="statistic"))

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "statistics": self.to_frame().to_dict("index"),
            "surprising": [*self.surprising],
        }

    def plot(self) -> "Figure":
        from causalfair.generative.plots import plot_check

        return plot_check(self)

    def __str__(self) -> str:
        missed = (
            f"does not reproduce: {'; '.join(self.surprising)}" if self.surprising else "reproduces them all"
        )
        return f"{self.to_frame().to_string(float_format='{:.4f}'.format)}\nThe model {missed}."


def predictive_check(
    graph: FairnessGraph,
    network: Network,
    drawn: Iterable[Network],
    values: Mapping[str, Array],
    counts: Floats,
    seed: int,
) -> PredictiveCheck:
    rng, people = np.random.default_rng(seed), int(counts.sum())
    rows = min(people, _MOST_ROWS)
    chosen = np.searchsorted(counts.cumsum(), rng.choice(people, rows, replace=False), side="right")
    observed = _statistics(graph, network, {node: column[chosen] for node, column in values.items()})
    replicated = [
        list(_statistics(graph, network, one.sample(rows, int(rng.integers(2**63)), one)).values())
        for one in progress(drawn, "replicates")
    ]
    return PredictiveCheck(tuple(observed), np.array(list(observed.values())), np.array(replicated), rows)


def _statistics(graph: FairnessGraph, network: Network, values: Mapping[str, Array]) -> dict[str, float]:
    pair = (graph.sensitive, graph.outcome)

    def table(given: Iterable[str], first: str, second: str) -> Floats:
        strata = [(values[node], len(network[node].levels)) for node in given]
        stratum, example = joint_codes(strata, len(values[first]))
        shape = (len(example), *network.shape([first, second]))
        cell = np.ravel_multi_index((stratum, values[first], values[second]), shape)
        return np.bincount(cell, minlength=math.prod(shape)).reshape(shape).astype(float)

    found = {}
    if is_binary(graph):
        found["cv_score"] = gaps.cv_score(pooled_sides(graph, network, table((), *pair), pair))
    if graph.explainable and all(network.shape([*pair, *graph.explainable])):
        strata = pooled_sides(graph, network, table(graph.explainable, *pair), pair)
        found[_CONDITIONAL_INFORMATION] = mutual_information(strata)
        if is_binary(graph):
            found["unexplained_gap"] = gaps.unexplained_gap(strata)
    for nodes in combinations(network, 2):
        if len(network) > _MOST_NODES_FOR_ALL_PAIRS and not set(nodes) & set(pair):
            continue
        first, second = sorted(nodes, key=lambda node: not network[node].levels)
        if network[second].levels:
            found[f"{_INFORMATION} {first} and {second}"] = mutual_information(table((), first, second))
            continue
        number = _standardised(values[second])
        spread = _standardised(number**2)
        for what, target in ((second, number), (f"the spread of {second}", spread)):
            if network[first].levels:
                sums, sizes = np.bincount(values[first], target), np.bincount(values[first])
                found[f"share of {what} due to {first}"] = divide(sums**2, sizes).sum() / len(target)
            else:
                found[f"correlation of {what} with {first}"] = np.mean(_standardised(values[first]) * target)
    for node, kernel in network.items():
        if not kernel.levels:
            found[f"skewness of {node}"] = np.mean(_standardised(values[node]) ** 3)
    return {name: float(value) for name, value in found.items()}


def _standardised(values: Floats) -> Floats:
    return np.asarray(divide(values - values.mean(), values.std()))
