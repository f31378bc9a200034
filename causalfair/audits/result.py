"""An audit's result, and its copy without the figures that would describe too few people."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from causalfair.audits import opening, sentences
from causalfair.audits.conventional import Conventional, conventional_analyses
from causalfair.audits.sentences import ASKED_FOR, PART_TITLES
from causalfair.audits.source import Source
from causalfair.data.dataset import Dataset, DatasetResult
from causalfair.display.document import Block, Chart, Section
from causalfair.display.export import records
from causalfair.display.privacy import why_withheld
from causalfair.errors import CausalFairError, DataError, GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.results.exposure import Detail
from causalfair.prejudice.results.indices import Indices, ShownIndices
from causalfair.prejudice.results.plots import plot_effects
from causalfair.prejudice.results.sampling import SamplingSummary
from causalfair.prejudice.results.verdict import PrejudiceTest, plotted
from causalfair.stats.draws import JointDraws
from causalfair.stats.nuts import Diagnostics

if TYPE_CHECKING:  # These load with the first part that needs them, and a printed summary needs none.
    from causalfair.audits.contribution_result import Contributions
    from causalfair.audits.shortfall_result import Shortfalls
    from causalfair.causation import Causation, Decomposition, Sensitivity
    from causalfair.prejudice.results.graph_fit import GraphFit
    from causalfair.prejudice.results.proxies import Proxies

# Any other part may hold rates with features held fixed, which are more equations in the small cells.
_NEEDS = {
    **dict.fromkeys(["proxies", "graph_fit", "contributions", "remedy"], Detail.NOTHING),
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
    contributions : Contributions or None
        Each explainable feature's part of ``explained_gap``.
    conventional : tuple of Conventional
        Fisher's test, Mantel and Haenszel's, or a regression's coefficient, for another expert to check.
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
    remedy: "Shortfalls | None" = None
    joint: JointDraws | None = None
    source: Source | None = None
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

    def _part(self, name: str) -> Any:
        from causalfair.audits.parts import work_out

        try:
            return work_out(name, self.indices, self.joint, self.options)
        except CausalFairError as obstacle:
            self._obstacles[name] = str(obstacle)
            return None

    @cached_property
    def contributions(self) -> "Contributions | None":
        """Each explainable feature's part of the explained gap."""
        return cast("Contributions | None", self._part("contributions"))

    @cached_property
    def conventional(self) -> tuple[Conventional, ...]:
        return conventional_analyses(self.dataset)

    def shortfalls(self, data: Any = None) -> "Shortfalls":
        """Give each protected person's expected outcome if treated as the others are, and a plan of raises.

        The expected outcome is the other group's mean at the person's explainable features.

        Parameters
        ----------
        data : path, data frame or Sample, optional
            The audited data again. Only an audit that was pickled needs them.

        Returns
        -------
        Shortfalls
            A table of ``actual``, ``expected``, ``shortfall`` and ``raise``, with the net ``cost``.

        References
        ----------
        Belson, W. A. (1956). A technique for studying the effects of a television broadcast. Applied
        Statistics, 5, 195-202.

        Examples
        --------
        >>> import pandas as pd
        >>> import causalfair as cf
        >>> staff = pd.DataFrame({"sex": ["F", "M"] * 20, "pay": [19.5, 21.5, 20.5, 22.5] * 10})
        >>> result = cf.audit(staff, cf.FairnessGraph(outcome="pay", sensitive="sex", protected="F"))
        >>> result.shortfalls()["shortfall"].round(2).tolist()[:2]
        [2.5, 1.5]
        """
        if "cv_score" not in self.indices or self.source is None:
            raise GraphError(
                "Shortfalls need cf.audit with a protected group, and a favourable or numeric outcome."
            )
        if math.isnan(self.indices["unexplained_gap"].value):
            raise DataError("Too few people have a comparator in the other group to say what to expect.")
        from causalfair.audits.shortfalls import shortfalls_of

        withheld = self.shown().indices.detail < Detail.UNEXPLAINED
        return shortfalls_of(*self.source.rows(self.dataset, data), self.options, withheld)

    @cached_property
    def causation(self) -> "Causation | None":
        """Bounds on PN, PS and PNS that assume only what the graph declares."""
        return cast("Causation | None", self._part("causation"))

    @cached_property
    def causation_if_exogenous(self) -> "Causation | None":
        """The bounds if S were as good as randomly assigned."""
        return cast("Causation | None", self._part("causation_if_exogenous"))

    @cached_property
    def decomposition(self) -> "Decomposition | None":
        return cast("Decomposition | None", self._part("decomposition"))

    @cached_property
    def sensitivity(self) -> "Sensitivity | None":
        return cast("Sensitivity | None", self._part("sensitivity"))

    @cached_property
    def proxies(self) -> "Proxies | None":
        return cast("Proxies | None", self._part("proxies"))

    @cached_property
    def graph_fit(self) -> "GraphFit | None":
        return cast("GraphFit | None", self._part("graph_fit"))

    @property
    def parts(self) -> dict[str, Any]:
        """Everything beyond the tests and indices that could be worked out."""
        return {name: part for name in PART_TITLES if (part := getattr(self, name)) is not None}

    @cached_property
    def _disclosed(self) -> tuple[dict[str, PrejudiceTest], ShownIndices]:
        return {kind: test.shown() for kind, test in self.prejudice.items()}, self.indices.shown()

    @cached_property
    def _fingerprint(self) -> str:
        return (self.dataset if self.dataset.source_rows is None else self.dataset.counted()).fingerprint()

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
        shown = ShownAudit(self.dataset, self.options, *self._disclosed, joint=self.joint, _whole=self)
        vars(shown).update({name: shown._part(name) for name in ASKED_FOR})
        return shown

    def _opening(self) -> Section:
        shown, dataset, title = self.shown(), self.dataset, f"Audit of {self.graph.outcome}"
        tests, indices = shown.prejudice, shown.indices
        body = [
            Section("The groups", opening.groups_table(indices)),
            Section("The findings", opening.findings(tests, indices, shown.conventional)),
        ]
        asked = [(name, part) for name in ASKED_FOR if (part := getattr(shown, name)) is not None]
        body += [sentences.nested(name, part.describe(), dataset) for name, part in asked]
        data = opening.about_data(dataset) + ([str(self.diagnostics)] if self.diagnostics else [])
        said, steps = opening.answer(tests, dataset), opening.next_steps(tests, dataset)
        return opening.page(f"{title} by {self.graph.sensitive}", said, body, steps, data)

    def describe(self) -> Section:
        shown, dataset, start = self.shown(), self.dataset, self._opening()
        tests, indices, parts = shown.prejudice, shown.indices, shown.parts
        said = [
            name for name in parts if name not in ASKED_FOR and sentences.says_something(name, parts, tests)
        ]
        sections = {name: sentences.nested(name, parts[name].describe(), dataset) for name in said}
        charts = [shown._findings_chart(), *(chart for chart in indices.charts() if chart.name == "rates")]
        body: list[Block] = [Section("The findings in full", [*charts, *sentences.findings(tests, dataset)])]
        if split := sections.pop("contributions", None):
            why = sentences.why_unexplained_differs(tests["explainable_indirect"], indices)
            body.append(replace(split, blocks=[split.blocks[0], *why, *split.blocks[1:]]))
        appendix = [
            sentences.graph_section(self.graph),
            *sections.values(),
            sentences.not_shown(shown.not_done, [name for name in parts if name not in (*said, *ASKED_FOR)]),
            sentences.methods(indices, self.options),
            sentences.provenance(dataset, self.options, shown.fingerprint),
        ]
        body += [
            sentences.conventional(shown.conventional, tests, dataset),
            Section("Appendix", appendix, "appendix"),
        ]
        return Section(start.title, [*start.blocks[:-1], *body])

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

    @cached_property
    def conventional(self) -> tuple[Conventional, ...]:
        """Each is one more equation in the small cells."""
        detail = self.indices.detail
        analyses = self._whole.conventional if detail >= Detail.OVERALL else ()
        return tuple(each for each in analyses if detail >= Detail.UNEXPLAINED or not each.given)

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
        return self._whole._fingerprint if self.indices.detail > Detail.NOTHING else None

    def _findings_chart(self) -> Chart:
        tests = [test for test in opening.distinct(self.prejudice) if test.scale]
        effects = list(map(plotted, tests))
        return Chart(
            "findings", "Each test's effect and interval", lambda: plot_effects(self.dataset, effects)
        )

    def to_dict(self) -> dict[str, Any]:
        return self.core() | {
            **dict.fromkeys(self._whole.parts),
            **{name: part.to_dict() for name, part in self.parts.items()},
            "not_done": self.not_done,
        }

    def core(self) -> dict[str, Any]:
        """``to_dict`` without the parts."""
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
            "rates": records(self.indices.rates) if dataset.is_binary else None,
            "diagnostics": self.diagnostics and self.diagnostics.to_dict(),
            "conventional": [each.to_dict() for each in self.conventional],
            "withheld": self.indices.withheld,
        }
