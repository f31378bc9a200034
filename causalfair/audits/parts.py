"""The parts of an audit that are worked out only when they are read."""

from collections.abc import Callable
from typing import Any

from causalfair import causation
from causalfair.audits.contributions import contributions_of
from causalfair.data.dataset import Dataset
from causalfair.errors import LimitError
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.graph_fit import implied_independences
from causalfair.prejudice.proxies import proxies_of
from causalfair.prejudice.results.graph_fit import GraphFit
from causalfair.prejudice.results.indices import Indices
from causalfair.stats.draws import JointDraws
from causalfair.threads import one_thread

MOST_CONTINUOUS_GRAPH_TESTS = 15


@one_thread()
def work_out(name: str, indices: Indices, joint: JointDraws | None, options: Options) -> Any:
    """Each part seeds its own draws, so none depends on which others were made.

    They take turns, since the causal ones share their fits, and the slow ones use all cores by themselves.
    """
    if name == "contributions":
        return None if joint is None else contributions_of(indices, joint)
    work: dict[str, Callable[[Dataset, Options], Any]] = {
        "decomposition": causation.decompose_dataset,
        "causation": causation.causation_of,
        "causation_if_exogenous": causation.exogenous_causation,
        "sensitivity": causation.sensitivity_of,
        "proxies": proxies_of,
        "graph_fit": _quick_graph_fit,
    }
    return work[name](indices.dataset, options)


def _quick_graph_fit(dataset: Dataset, options: Options) -> GraphFit:
    claims = implied_independences(dataset.graph.to_networkx(), dataset.graph.hidden, dataset.graph.selected)
    slow = sum(not dataset.is_discrete([claim.first, *claim.others, *claim.given]) for claim in claims)
    if slow > MOST_CONTINUOUS_GRAPH_TESTS:
        raise LimitError(
            f"It takes {slow} tests on continuous columns. Run them with causalfair.check_graph."
        )
    return causation.check_dataset(dataset, options)
