"""An audit's result, and its copy without the figures that would describe too few people."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import pandas as pd

from causalfair.audits import sentences
from causalfair.audits.sentences import PART_TITLES
from causalfair.causation import (
    Causation,
    Decomposition,
    Sensitivity,
    causation_of,
    check_dataset,
    decompose_dataset,
    exogenous_causation,
    sensitivity_of,
)
from causalfair.data.dataset import Dataset, DatasetResult
from causalfair.display.document import Chart, Section
from causalfair.display.privacy import why_withheld
from causalfair.errors import CausalFairError, LimitError
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.graph_fit import implied_independences
from causalfair.prejudice.proxies import proxies_of
from causalfair.prejudice.results.exposure import Detail
from causalfair.prejudice.results.graph_fit import GraphFit
from causalfair.prejudice.results.indices import Indices, ShownIndices
from causalfair.prejudice.results.plots import plot_effects
from causalfair.prejudice.results.proxies import Proxies
from causalfair.prejudice.results.sampling import SamplingSummary
from causalfair.prejudice.results.verdict import PrejudiceTest, plotted
from causalfair.stats.nuts import Diagnostics

T = TypeVar("T")
_MOST_CONTINUOUS_GRAPH_TESTS = 15
# Any other part may hold rates with features held fixed, which are more equations in the small cells.
_NEEDS = {
    **dict.fromkeys(["proxies", "graph_fit"], Detail.NOTHING),
    **dict.fromkeys(["rules", "situations"], Detail.OVERALL),
}


@dataclass(frozen=True, eq=False, repr=False)
class Audit(DatasetResult):
    """The findings of ``audit``. Parts beyond the tests and indices are worked out when first read.

    A part that the data or the graph do not support is None, and ``not_done`` says why. ``plot`` takes
    "findings", "graph", "gap", "rates" or the name of a part.

    Attributes
    ----------
    prejudice : mapping of str to PrejudiceTest
        The answer on each of ``KINDS``, corrected together.
    indices : Indices
        The sizes of the gaps.
    decomposition, causation, causation_if_exogenous, sensitivity : result or None
        The paths that carry the gap, bounds on the probabilities of causation, and what a hidden confounder
        could change.
    proxies, graph_fit : result or None
        What ``proxies`` and ``check_graph`` give.
    rules, situations : result or None
        What ``discriminatory_rules`` and ``situation_test`` give, if they were asked for.
    rows_used, rows_dropped : int
        Head counts, whatever the weights.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
    ...                          protected="Female", explainable="Dept")
    >>> result = cf.audit(cf.berkeley(), graph, counts="Freq")
    >>> result.rows_used, result.prejudice["indirect"].verdict
    (4526, 'detected')
    """

    dataset: Dataset
    options: Options
    prejudice: Mapping[str, PrejudiceTest]
    indices: Indices
    rules: Any = None
    situations: Any = None
    _obstacles: dict[str, str] = field(default_factory=dict)

    @property
    def graph(self) -> FairnessGraph:
        return self.dataset.graph

    @property
    def unused_columns(self) -> tuple[str, ...]:
        return self.dataset.unused_columns

    @property
    def readings(self) -> dict[str, str]:
        """How each column was read."""
        return {name: column.reading for name, column in self.dataset.columns.items()}

    @property
    def diagnostics(self) -> Diagnostics | None:
        return self.indices.diagnostics

    def _attempt(self, part: str, work: Callable[[Dataset, Options], T]) -> T | None:
        try:
            return work(self.dataset, self.options)
        except CausalFairError as obstacle:
            self._obstacles[part] = str(obstacle)
            return None

    @cached_property
    def causation(self) -> Causation | None:
        """Bounds on PN, PS and PNS that assume only what the graph declares."""
        return self._attempt("causation", causation_of)

    @cached_property
    def causation_if_exogenous(self) -> Causation | None:
        """The bounds if S were as good as randomly assigned."""
        return self._attempt("causation_if_exogenous", exogenous_causation)

    @cached_property
    def decomposition(self) -> Decomposition | None:
        return self._attempt("decomposition", decompose_dataset)

    @cached_property
    def sensitivity(self) -> Sensitivity | None:
        return self._attempt("sensitivity", sensitivity_of)

    @cached_property
    def proxies(self) -> Proxies | None:
        return self._attempt("proxies", proxies_of)

    @cached_property
    def graph_fit(self) -> GraphFit | None:
        return self._attempt("graph_fit", _quick_graph_fit)

    @property
    def parts(self) -> dict[str, Any]:
        """Everything beyond the tests and indices that could be worked out."""
        return {name: part for name in PART_TITLES if (part := getattr(self, name)) is not None}

    @property
    def not_done(self) -> dict[str, str]:
        done = self.parts
        return {name: self._obstacles[name] for name in sorted(self._obstacles) if name not in done}

    def shown(self) -> "ShownAudit":
        """Give a copy without the figures of fewer than ``min_cell`` people.

        Returns
        -------
        Audit
            The copy from which the text, the page, the charts and the JSON are made.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> result = cf.audit(cf.berkeley(), graph, min_cell=2_000, counts="Freq")
        >>> print(result.shown().indices["cv_score"])
        withheld
        """
        tests = {kind: test.shown() for kind, test in self.prejudice.items()}
        shown = ShownAudit(self.dataset, self.options, tests, self.indices.shown(), _whole=self)
        vars(shown).update(rules=shown._part("rules"), situations=shown._part("situations"))
        return shown

    def describe(self) -> Section:
        shown, dataset = self.shown(), self.dataset
        tests, indices = shown.prejudice, shown.indices
        title = f"Audit of {self.graph.outcome} by {self.graph.sensitive}"
        charts = [chart for chart in indices.charts() if chart.name != "gap" or self.graph.explainable]
        summary, standings = sentences.in_short(tests, dataset), sentences.headline(tests, dataset)
        return Section(
            title,
            [
                Section("", [Section("", summary, "headline"), standings], printed=False),
                Section(title, sentences.comparison(dataset), page_title=""),
                Section("In short", [*summary, standings], on_page=False),
                sentences.PAGE_CAVEAT,
                Section(
                    "", [*sentences.findings(tests, dataset), shown._findings_chart()], page_title="Findings"
                ),
                Section("How large", [*sentences.sizes(indices), *charts]),
                Section(
                    "Open paths in the graph",
                    [sentences.graph_chart(self.graph), *sentences.paths(self.graph)],
                    page_title="The graph",
                ),
                *(sentences.nested(name, part.describe(), dataset) for name, part in shown.parts.items()),
                sentences.not_done(shown.not_done),
                sentences.methods(tests, indices),
                sentences.provenance(dataset, self.options, shown.fingerprint),
                sentences.PRINTED_CAVEAT,
            ],
        )

    def to_dict(self) -> dict[str, Any]:
        return self.shown().to_dict()

    def to_frame(self) -> pd.DataFrame:
        rows: list[dict[str, Any]] = []
        for kind, test in self.prejudice.items():
            findings = {name: getattr(test, name) for name in ("verdict", "p_value", "p_adjusted", "overlap")}
            effect = test.effect.to_dict() if test.effect else {}
            rows.append({"section": "prejudice", "name": kind, **effect, **findings, "note": test.reason})
        rows += [
            {"section": "indices", "name": name, **index.to_dict()} for name, index in self.indices.items()
        ]
        for section in ("causation", "causation_if_exogenous"):
            for name in ("pn", "ps", "pns") if getattr(self, section) else ():
                bounds = getattr(getattr(self, section), name)
                ends = {"lower": bounds.lower, "upper": bounds.upper}
                rows += [{"section": section, "name": f"{name}_{end}", **ends[end].to_dict()} for end in ends]
        figures = ["value", "low", "high", "p_value", "p_adjusted", "overlap"]
        frame = pd.DataFrame(rows, columns=["section", "name", "verdict", *figures, "method", "note"])
        return frame.astype(dict.fromkeys(figures, float))

    def to_arviz(self) -> Any:
        """Give the indices' draws as labelled chains.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            See ``Indices.to_arviz``.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> result = cf.audit(cf.berkeley(), graph, counts="Freq")
        >>> result.to_arviz()["posterior"]["cv_score"].attrs["kind"]  # doctest: +SKIP
        'posterior'
        """
        return self.indices.to_arviz()

    def _charts(self, wanted: str | None) -> Iterator[Chart]:
        shown = self.shown()
        yield from (shown._findings_chart(), sentences.graph_chart(self.graph), *shown.indices.charts())
        for name in PART_TITLES:
            if wanted in (None, name) and (part := getattr(shown, name)) is not None:
                yield from [replace(chart, name=name) for chart in part.describe().charts()][:1]


@dataclass(frozen=True, eq=False, repr=False)
class ShownAudit(Audit):
    """A part that is withheld is None, and ``not_done`` says why."""

    indices: ShownIndices
    _whole: Audit = field(kw_only=True)

    def shown(self) -> "ShownAudit":
        return self

    def _attempt(self, part: str, work: Callable[[Dataset, Options], T]) -> T | None:
        found: T | None = self._part(part)
        return found

    def _part(self, name: str) -> Any:
        part = getattr(self._whole, name)
        if name in self._whole._obstacles:
            self._obstacles[name] = self._whole._obstacles[name]
        if part is None or self.indices.detail >= _NEEDS.get(name, Detail.UNEXPLAINED):
            return part
        self._obstacles[name] = why_withheld("The figures", self.options.min_cell)
        return None

    @property
    def fingerprint(self) -> str | None:
        """With the larger group's counts, a few guesses at a tiny group's outcomes would reproduce it."""
        return self.dataset.fingerprint() if self.indices.detail > Detail.NOTHING else None

    def _findings_chart(self) -> Chart:
        tests = [test for kind, test in self.prejudice.items() if test.scale and kind != "explainable_direct"]
        effects = list(map(plotted, tests))
        return Chart(
            "findings", "Each test's effect and interval", lambda: plot_effects(self.dataset, effects)
        )

    def _rates(self) -> list[Any]:
        rates = self.indices.rates
        return rates.astype(object).where(rates.notna(), None).to_dict("records")

    def to_dict(self) -> dict[str, Any]:
        dataset = self.dataset
        return {
            "graph": self.graph.to_dict(),
            "options": sentences.settings(self.options) | {"priors": vars(self.indices.priors)},
            "rows_used": self.rows_used,
            "rows_dropped": self.rows_dropped,
            "left_out": self.left_out,
            "not_compared": self.indices.not_compared and vars(self.indices.not_compared),
            "sampling": SamplingSummary.of(dataset).to_dict(),
            "data": {
                "fingerprint": self.fingerprint,
                "dropped": dict(dataset.dropped),
                "groups": dataset.groups and vars(dataset.groups),
                "outcomes": dataset.outcomes and vars(dataset.outcomes),
                "readings": self.readings,
                "unused_columns": self.unused_columns,
                "notes": dataset.notes,
            },
            "prejudice": {kind: test.to_dict() for kind, test in self.prejudice.items()},
            "indices": self.indices.to_dict(),
            "gap_overlap": self.indices.overlap,
            "rates": self._rates() if dataset.is_binary else None,
            "diagnostics": self.diagnostics and self.diagnostics.to_dict(),
            **dict.fromkeys(self._whole.parts),
            **{name: part.to_dict() for name, part in self.parts.items()},
            "not_done": self.not_done,
            "withheld": self.indices.withheld,
        }


def _quick_graph_fit(dataset: Dataset, options: Options) -> GraphFit:
    claims = implied_independences(dataset.graph.to_networkx(), dataset.graph.hidden, dataset.graph.selected)
    slow = sum(not dataset.is_discrete([claim.first, *claim.others, *claim.given]) for claim in claims)
    if slow > _MOST_CONTINUOUS_GRAPH_TESTS:
        raise LimitError(
            f"It takes {slow} tests on continuous columns. Run them with causalfair.check_graph."
        )
    return check_dataset(dataset, options)
