"""Ranking the features that carry the sensitive feature to the outcome."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.data.dataset import Dataset, encode
from causalfair.display.privacy import MIN_CELL
from causalfair.display.progress import progress
from causalfair.errors import GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import Independence
from causalfair.prejudice.evidence import Evidence, Options
from causalfair.prejudice.independence import weigh
from causalfair.stats.corrections import holm

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Proxy:
    """One feature. Sizes run from 0 to 1, and p-values are adjusted over the features by Holm's method.

    ``score`` is the dependence on S times the bearing on Y, which is measured with S held fixed.
    ``carries`` says that both are significant, by ``p_adjusted``.
    """

    feature: str
    role: str
    score: float
    carries: bool
    p_adjusted: float
    dependence: float
    dependence_p: float
    dependence_given_explainable: float
    dependence_given_explainable_p: float
    bearing: float
    bearing_p: float


@dataclass(frozen=True)
class Proxies:
    """The features, those that carry the most first."""

    ranking: tuple[Proxy, ...]
    dataset: Dataset | None = field(default=None, repr=False, compare=False)
    min_cell: int = field(default=MIN_CELL, repr=False)
    withheld: str = field(default="", repr=False)

    @property
    def left_out(self) -> dict[str, int]:
        return self.dataset.left_out if self.dataset else {}

    def shown(self) -> "Proxies":
        """A copy with None for the figures of fewer than ``min_cell`` people. Its ``withheld`` says so."""
        from causalfair.prejudice.disclosure import shown_proxies

        return shown_proxies(self)

    def to_dict(self) -> dict[str, Any]:
        shown = self.shown()
        return {
            "ranking": [vars(proxy) for proxy in shown.ranking],
            "withheld": shown.withheld,
            "left_out": self.left_out,
        }

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(map(vars, self.ranking), columns=list(Proxy.__annotations__))

    def plot(self) -> "Figure":
        from causalfair.audits.plots import plot_proxies

        return plot_proxies(self.shown())

    def __str__(self) -> str:
        from causalfair.audits.findings import left_out

        return "\n".join([self._finding(), *(left_out(self.dataset) if self.dataset else ())])

    def _finding(self) -> str:
        shown = self.shown()
        carriers = [
            f"{proxy.feature} ({proxy.role}): {_ties(proxy)}" for proxy in shown.ranking if proxy.carries
        ]
        if not carriers:
            return "No feature is shown to be tied to both the group and the outcome."
        rest = [f"and {len(carriers) - 5} more"] * (len(carriers) > 5) + [shown.withheld] * bool(
            shown.withheld
        )
        return "\n".join(["Features tied to both, from 0 (not at all) to 1 (wholly):", *carriers[:5], *rest])


def _ties(proxy: Proxy) -> str:
    if proxy.dependence is None:
        return "withheld"
    return f"{proxy.dependence:.2f} with the group, {proxy.bearing:.2f} with the outcome"


def proxies(
    data: Any,
    graph: FairnessGraph,
    *,
    counts: str | None = None,
    seed: int = 0,
    significance: float = 0.05,
    min_cell: int = MIN_CELL,
) -> Proxies:
    """Rank the graph's features by how much of S they could carry to Y."""
    options = Options(significance, seed=seed, min_cell=min_cell)
    return proxies_of(encode(data, graph, counts, seed=seed), options)


def proxies_of(dataset: Dataset, options: Options) -> Proxies:
    graph = dataset.graph
    if not graph.features:
        raise GraphError("The graph has no features to rank. List some as explainable or unexplainable.")
    found = []
    for feature in progress(graph.features, "Ranking proxies"):
        others = tuple(name for name in graph.explainable if name != feature)
        plain = weigh(dataset, Independence(graph.sensitive, (feature,)), options)
        given = (
            weigh(dataset, Independence(graph.sensitive, (feature,), others), options) if others else plain
        )
        bearing = weigh(dataset, Independence(graph.outcome, (feature,), (graph.sensitive,)), options)
        found.append((plain, given, bearing))
    sizes = np.array([[_size(evidence) for evidence in tests] for tests in found])
    raw = np.array([[evidence.p_value for evidence in tests] for tests in found], dtype=float)
    adjusted, both = holm(raw.T).T, holm(np.maximum(raw[:, 0], raw[:, 2]))
    ranking = [
        Proxy(
            feature,
            graph.role(feature),
            float(np.nan_to_num(size[0] * size[2])),
            bool(p_both <= options.significance),
            float(p_both),
            *np.stack([size, p_values], axis=-1).ravel().tolist(),
        )
        for feature, size, p_values, p_both in zip(graph.features, sizes, adjusted, both, strict=True)
    ]
    return Proxies(
        tuple(sorted(ranking, key=lambda proxy: (not proxy.carries, -proxy.score))), dataset, options.min_cell
    )


def _size(evidence: Evidence) -> float:
    return math.nan if evidence.effect is None else abs(evidence.effect.value)
