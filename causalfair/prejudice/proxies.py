"""Ranking the features that carry the sensitive feature to the outcome."""

import math
from typing import Any

import numpy as np

from causalfair.data.columns import any_unknown
from causalfair.data.dataset import Dataset, encode
from causalfair.display.privacy import MIN_CELL
from causalfair.display.progress import progress
from causalfair.errors import GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import Independence
from causalfair.learners.matching import UntestableError
from causalfair.prejudice.evidence import Evidence, Options
from causalfair.prejudice.independence import side_by_side, weigh
from causalfair.prejudice.residual.panel import Panel
from causalfair.prejudice.results.proxies import Proxies, Proxy
from causalfair.stats.corrections import holm
from causalfair.threads import in_parallel

MOST_REFITTED = 5  # With more explainable features beside it, one is left out of the shared fit instead.


def proxies(
    data: Any,
    graph: FairnessGraph,
    *,
    counts: str | None = None,
    seed: int = 0,
    significance: float = 0.05,
    min_cell: int = MIN_CELL,
) -> Proxies:
    """Rank the graph's features by how much of S they could carry to Y.

    Parameters
    ----------
    data : path, data frame or Sample
        The decisions.
    graph : FairnessGraph
        The columns' roles. Every feature is ranked.
    counts : str, optional
        A column that says how many people each row stands for.
    seed : int
        Sets the order of the draws, and any sample of a large lazy source.
    significance : float
        The chance of any finding where there is none, by Holm's method.
    min_cell : int, default 5
        Pages, plots and JSON withhold the figures of fewer people than this.

    Returns
    -------
    Proxies
        Each feature's dependence on S, and its bearing on Y within the groups.

    References
    ----------
    Kamishima, Akaho, Asoh and Sakuma (2012), Considerations on fairness-aware data mining, on red-lining.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph("Gender -> Dept -> Admit", outcome="Admit", favorable="Admitted",
    ...                          sensitive="Gender", protected="Female")
    >>> cf.proxies(cf.berkeley(), graph, counts="Freq").ranking[0].carries
    True
    """
    options = Options(significance, seed=seed, min_cell=min_cell)
    return proxies_of(encode(data, graph, counts, seed=seed), options)


def proxies_of(dataset: Dataset, options: Options) -> Proxies:
    graph = dataset.graph
    if not graph.features:
        raise GraphError("The graph has no features to rank. List some as explainable or unexplainable.")
    panel = _panel(dataset)

    def tests_of(feature: str) -> tuple[Evidence, Evidence, Evidence]:
        others = tuple(name for name in graph.explainable if name != feature)
        plain = weigh(dataset, Independence(graph.sensitive, (feature,)), options)
        given = (
            panel.evidence(feature, options) if panel and _shares_the_fit(panel, feature, others) else None
        )
        if given is None:
            given = (
                weigh(dataset, Independence(graph.sensitive, (feature,), others), options)
                if others
                else plain
            )
        return (
            plain,
            given,
            weigh(dataset, Independence(graph.outcome, (feature,), (graph.sensitive,)), options),
        )

    each = in_parallel(tests_of, graph.features, side_by_side(dataset))
    found = list(progress(each, "Ranking proxies", len(graph.features)))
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


def _panel(dataset: Dataset) -> Panel | None:
    """One regression of S serves every feature, unless a design or blanks call for more."""
    given = dataset.graph.explainable
    if (
        not given
        or dataset.design is not None
        or any_unknown(dataset.select(given), len(dataset.weights)).any()
    ):
        return None
    if all(dataset.is_discrete([dataset.graph.sensitive, *given, name]) for name in dataset.graph.features):
        return None
    try:
        return Panel.of(dataset, given)
    except UntestableError:
        return None


def _shares_the_fit(panel: Panel, feature: str, others: tuple[str, ...]) -> bool:
    graph = panel.dataset.graph
    if panel.dataset.is_discrete([graph.sensitive, feature, *others]):
        return False
    return feature not in graph.explainable or (len(others) > MOST_REFITTED and panel.can_leave_out(feature))


def _size(evidence: Evidence) -> float:
    return math.nan if evidence.effect is None else abs(evidence.effect.value)
