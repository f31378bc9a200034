"""Two ways to draw data sets and test them: as whole tables in batches, or as rows."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes, Floats
from causalfair.data.dataset import Dataset, encode
from causalfair.data.sample import Sample
from causalfair.data.table import tabulate
from causalfair.errors import DataError, LimitError
from causalfair.generative import exact
from causalfair.generative.network import Network
from causalfair.generative.roles import to_frame
from causalfair.generative.studies.findings import Questions, nothing_found

_COUNTS = "(people)"
_CELLS_IN_A_BATCH = 1 << 17
_MOST_IN_A_BATCH = 2_500
_SLOW_BATCH = 10  # Where each data set is tested by itself.


@dataclass(frozen=True, eq=False)
class RowSampler:
    questions: Questions
    network: Network
    batch: int = _SLOW_BATCH

    def findings(self, size: int, replicates: int, rng: np.random.Generator) -> np.ndarray:
        graph = self.questions.graph

        def one(seed: int) -> np.ndarray:
            rows = to_frame(graph, self.network, self.network.sample(size, seed, graph.nodes))
            return self.questions.of_data(Sample(rows, clusters=False), None, seed)

        return np.stack([one(seed) for seed in rng.integers(2**32, size=replicates).tolist()])


@dataclass(frozen=True, eq=False)
class TableSampler:
    """Each row of ``labels`` is a cell that can occur. ``cells`` holds those that an audit keeps, encoded."""

    questions: Questions
    labels: pd.DataFrame
    chances: Floats
    cells: Dataset

    @property
    def batch(self) -> int:
        if self.questions.indices:
            return _SLOW_BATCH
        return min(max(_CELLS_IN_A_BATCH // len(self.chances), 1), _MOST_IN_A_BATCH)

    def findings(self, size: int, replicates: int, rng: np.random.Generator) -> np.ndarray:
        return self.findings_in(rng.multinomial(size, self.chances, replicates), rng)

    def findings_in(self, counts: Codes, rng: np.random.Generator) -> np.ndarray:
        kept = counts[:, self.cells.source_rows]
        together = self._are_complete(kept) & (not self.questions.indices)
        found = nothing_found(len(counts), len(self.questions))
        if together.any():
            found[together] = self.questions.of_tables(self.cells, kept[together])
        for place in np.flatnonzero(~together):
            data = Sample(self.labels.assign(**{_COUNTS: counts[place]}), clusters=False)
            found[place] = self.questions.of_data(data, _COUNTS, int(rng.integers(2**32)))
        return found

    def _are_complete(self, counts: Codes) -> np.ndarray:
        """Whether each table has every level that decides which test an audit makes of it."""
        graph = self.questions.graph
        deciding = (graph.sensitive, graph.outcome) if graph.protected else graph.nodes
        margins = (tabulate(counts, [], [column])[0] for column in self.cells.categorical(deciding))
        return np.asarray(np.all([margin.all(axis=(1, 2)) for margin in margins], axis=0))


def table_sampler(questions: Questions, network: Network, most_cells: int) -> TableSampler | None:
    """None if the columns' joint table is too large, has no exact form, or is not what an audit reads."""
    graph = questions.graph
    shape = network.shape(graph.nodes)
    if graph.bins or graph.continuous or not exact.is_discrete(network, graph.nodes):
        return None
    if math.prod(shape) <= most_cells:
        with suppress(LimitError, DataError):
            joint = exact.marginal(network, graph.nodes)
            possible = np.nonzero(joint)
            labels = to_frame(graph, network, dict(zip(graph.nodes, possible, strict=True)))
            cells = encode(Sample(labels, clusters=False), graph, keep_rows=True)
            return TableSampler(questions, labels, joint[possible] / joint.sum(), cells)
    return None
