"""Whether some data fit a declared graph."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from causalfair.data.dataset import Dataset, DatasetResult
from causalfair.display.document import Section
from causalfair.prejudice.results.sampling import SamplingSummary
from causalfair.prejudice.results.verdict import PrejudiceTest
from causalfair.prejudice.results.wording import about_rows


@dataclass(frozen=True, repr=False)
class GraphFit(DatasetResult):
    """The tests of the independences that a graph implies.

    Attributes
    ----------
    tests : tuple of PrejudiceTest
        One for each independence, corrected together.
    missing_edges : tuple of (str, str)
        Edges that would answer the tests that fail. The data cannot tell a missing edge from its reverse, or
        from a hidden common cause.
    rejected : bool
        Whether any test fails.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph("Gender -> Admit <- Dept", outcome="Admit", sensitive="Gender")
    >>> cf.check_graph(cf.berkeley(), graph, counts="Freq").missing_edges
    (('Dept', 'Gender'),)
    """

    tests: tuple[PrejudiceTest, ...]
    missing_edges: tuple[tuple[str, str], ...]
    dataset: Dataset = field(compare=False)

    @property
    def rejected(self) -> bool:
        return bool(self.missing_edges)

    def describe(self) -> Section:
        return Section("Whether the data fit the graph", [self._finding(), *about_rows(self.dataset)])

    def to_dict(self) -> dict[str, Any]:
        kept = ("independence", "verdict", "p_value", "p_adjusted", "overlap", "withheld")
        tests = [{key: value for key, value in test.to_dict().items() if key in kept} for test in self.tests]
        return {
            "rejected": self.rejected,
            "missing_edges": list(map(list, self.missing_edges)),
            "tests": tests,
            "left_out": self.left_out,
            "sampling": SamplingSummary.of(self.dataset).to_dict(),
        }

    def to_frame(self) -> pd.DataFrame:
        whole = replace(self, tests=tuple(replace(test, min_cell=0) for test in self.tests))
        return pd.DataFrame(whole.to_dict()["tests"]).drop(columns="withheld", errors="ignore")

    def _finding(self) -> str:
        if not self.tests:
            return "The graph implies no independence among the columns, so the data cannot contradict it."
        if not self.rejected:
            open_count = sum(test.verdict == "inconclusive" for test in self.tests)
            return (
                "The data contradict none of the independences that the graph implies "
                f"({len(self.tests)} tested, "
                f"{open_count} of them inconclusive)."
            )
        edges = "; ".join(" -> ".join(edge) for edge in self.missing_edges)
        return f"The data reject the graph, and ask for these edges (or reverses, or hidden causes): {edges}."
