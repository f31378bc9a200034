"""What an audit's tests find in simulated data sets, one at a time or in a batch of tables."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from causalfair.data.columns import Codes
from causalfair.data.dataset import Dataset, encode
from causalfair.errors import DataError, GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import Independence
from causalfair.prejudice.dispatch import needs_full_test
from causalfair.prejudice.evidence import Evidence, Options, Scale
from causalfair.prejudice.exact.evidence import ExactTest
from causalfair.prejudice.independence import weigh, weigh_each
from causalfair.prejudice.indices import indices_of
from causalfair.prejudice.priors import Priors
from causalfair.prejudice.verdicts import require_sides

SCALES = get_args(Scale)
_FIGURES = ("p_value", "value", "low", "high", "information")
_FINDING = np.dtype([*((name, float) for name in _FIGURES), ("shown_small", bool), ("scale", int)])


def nothing_found(replicates: int, questions: int) -> np.ndarray:
    """Records ``(replicate, question)``, as they stand for data that could not be tested."""
    return np.full((replicates, questions), np.array((*[np.nan] * 4, 0, False, -1), _FINDING))


@dataclass(frozen=True)
class Questions:
    """What is asked of each data set: the independences, then the indices. ``graph`` names their columns."""

    graph: FairnessGraph
    claims: tuple[Independence, ...]
    indices: tuple[str, ...]
    options: Options

    def __len__(self) -> int:
        return len(self.claims) + len(self.indices)

    def of_data(self, data: Any, counts: str | None, seed: int) -> np.ndarray:
        """The findings in one data set. One that an audit refuses, as for lack of a group, has none."""
        found = nothing_found(1, len(self)).ravel()
        with suppress(DataError, GraphError):
            dataset, options = encode(data, self.graph, counts), replace(self.options, seed=seed)
            require_sides(dataset)
            for place, evidence in enumerate(weigh_each(dataset, self.claims, options)):
                found[place] = _finding(evidence)
            estimates = indices_of(dataset, options, Priors()).estimates if self.indices else {}
            for place, name in enumerate(self.indices, len(self.claims)):
                if name in estimates:
                    found[place] = (np.nan, estimates[name].value, *estimates[name].interval(), 0, False, -1)
        return found

    def of_tables(self, cells: Dataset, counts: Codes) -> np.ndarray:
        """The tests' findings in ``counts[table, cell]``, where each row of ``cells`` is one cell."""
        found = nothing_found(len(counts), len(self))
        for claim, column in zip(self.claims, found.T, strict=False):
            test = ExactTest.of(cells, counts, claim, self.options)
            comparison = test.comparison
            column["p_value"], column["shown_small"] = comparison.p_value, comparison.shown_small
            figures = np.where(
                np.isnan(comparison.p_value), np.nan, [comparison.effect, *comparison.interval]
            )
            column["value"], column["low"], column["high"] = figures
            column["information"] = getattr(comparison, "information", 0) * test.on_gap
            column["scale"] = SCALES.index("gap" if test.on_gap else "Cramér's V")
            for table in np.flatnonzero(needs_full_test(test, self.options)):
                dataset = replace(cells, weights=counts[table]).take(counts[table] > 0)
                column[table] = _finding(weigh(dataset, claim, self.options))
        return found


def _finding(evidence: Evidence) -> tuple[Any, ...]:
    effect = evidence.effect
    figures = (np.nan,) * 3 if effect is None else (effect.value, *effect.interval())
    p_value = np.nan if evidence.p_value is None else evidence.p_value
    return p_value, *figures, evidence.information, not evidence.doubt, SCALES.index(evidence.scale)
