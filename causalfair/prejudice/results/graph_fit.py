"""Whether some data fit a declared graph."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pandas as pd

from causalfair.data.dataset import Dataset, DatasetResult
from causalfair.data.selection import selection_notes
from causalfair.display.document import Section
from causalfair.prejudice.results.sampling import SamplingSummary
from causalfair.prejudice.results.verdict import PrejudiceTest
from causalfair.prejudice.results.wording import about_rows


@dataclass(frozen=True)
class ConstraintTest:
    """The test of an "equality" or of the "inequality" constraints that hidden causes imply.

    ``p_value`` is None if the table was too large or too empty.
    """

    kind: str
    statement: str
    p_value: float | None
    p_adjusted: float | None = None
    rejected: bool = False


@dataclass(frozen=True, repr=False)
class GraphFit(DatasetResult):
    """The tests of what a graph implies.

    Attributes
    ----------
    tests : tuple of PrejudiceTest
        One for each independence, corrected together.
    missing_edges : tuple of (str, str)
        Edges that would answer the tests that fail. The data cannot tell a missing edge from its reverse, or
        from a hidden common cause.
    constraints : tuple of ConstraintTest
        The equalities and inequalities that hidden causes imply, corrected together with ``tests``.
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
    constraints: tuple[ConstraintTest, ...] = ()

    @property
    def rejected(self) -> bool:
        return bool(self.missing_edges) or any(test.rejected for test in self.constraints)

    def describe(self) -> Section:
        notes = [*about_rows(self.dataset), *selection_notes(self.dataset)]
        return Section(
            "Whether the data fit the graph", [*self._broken(), self._finding(), *self._kept(), *notes]
        )

    def to_dict(self) -> dict[str, Any]:
        kept = ("independence", "verdict", "p_value", "p_adjusted", "overlap", "withheld")
        tests = [{key: value for key, value in test.to_dict().items() if key in kept} for test in self.tests]
        return {
            "rejected": self.rejected,
            "missing_edges": list(map(list, self.missing_edges)),
            "tests": tests,
            "constraints": list(map(asdict, self.constraints)),
            "left_out": self.left_out,
            "sampling": SamplingSummary.of(self.dataset).to_dict(),
        }

    def to_frame(self) -> pd.DataFrame:
        whole = replace(self, tests=tuple(replace(test, min_cell=0) for test in self.tests))
        further = [
            {
                "independence": test.statement,
                "verdict": "detected" if test.rejected else "inconclusive",
                "p_value": test.p_value,
                "p_adjusted": test.p_adjusted,
            }
            for test in self.constraints
        ]
        return pd.DataFrame(whole.to_dict()["tests"] + further).drop(columns="withheld", errors="ignore")

    def _broken(self) -> list[str]:
        return [
            f"The data reject the graph (p = {max(test.p_adjusted or 0, 1e-16):.2g}), "
            f"by which {test.statement}."
            for test in self.constraints
            if test.rejected
        ]

    def _kept(self) -> list[str]:
        untested = sum(test.p_value is None for test in self.constraints)
        kept = sum(not test.rejected for test in self.constraints) - untested
        line = f"Constraints from hidden causes: {kept} not contradicted, {untested} not testable."
        return [line] * bool(kept or untested)

    def _finding(self) -> str:
        if not self.tests and self.constraints:
            return "The graph implies no independence among the columns."
        if not self.tests:
            return "The graph implies no independence among the columns, so the data cannot contradict it."
        if not self.missing_edges:
            open_count = sum(test.verdict == "inconclusive" for test in self.tests)
            return (
                "The data contradict none of the independences that the graph implies "
                f"({len(self.tests)} tested, "
                f"{open_count} of them inconclusive)."
            )
        edges = "; ".join(" -> ".join(edge) for edge in self.missing_edges)
        return f"The data reject the graph, and ask for these edges (or reverses, or hidden causes): {edges}."
