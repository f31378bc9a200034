"""The audit of a model's decisions against the truth."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from causalfair.audits import opening, sentences
from causalfair.audits.prediction_charts import plot_calibration, plot_sweep
from causalfair.audits.result import Audit
from causalfair.audits.scored import SIDES, UNKNOWN, Scored
from causalfair.data.columns import Floats
from causalfair.data.dataset import Dataset, DatasetResult
from causalfair.display.document import Block, Chart, Section, Table
from causalfair.display.export import records
from causalfair.display.privacy import why_withheld
from causalfair.prejudice.evidence import Doubt, Doubts, Evidence, Options, verdicts
from causalfair.prejudice.reasons import because
from causalfair.prejudice.results import standing, verdict, wording
from causalfair.prejudice.results.exposure import Detail
from causalfair.prejudice.results.indices import Indices
from causalfair.prejudice.results.plots import Effect, plot_effects
from causalfair.prejudice.results.verdict import PrejudiceTest
from causalfair.stats.estimate import Estimate, Withheld

_NAMES = {
    "tpr_gap": "Rightly favoured (TPR)",
    "fpr_gap": "Wrongly favoured (FPR)",
    "ppv_gap": "Precision (PPV)",
    "auc_gap": "Ranking (AUC)",
    "calibration_gap": "Calibration",
}
_DOUBTS = {
    "nobody": "a group has nobody to measure it on",
    "chosen truths": "what is on record depends on the decision or the group, so the known cases may mislead",
    "unknown truths": "the truth or the score is unknown for over a fifth of a group",
}
_TRADE_OFF = (
    "To close one of these gaps can widen another: where the groups' true rates differ, not all can be zero."
)


@dataclass(frozen=True)
class Measure:
    """One named gap: each group's figure, where there is one, and the test of the gap between them."""

    protected: float
    unprotected: float
    gap: Estimate
    verdict: str
    p_value: float | None
    p_adjusted: float | None
    margin: float | None
    doubt: Doubts

    @classmethod
    def of(cls, figures: Floats, found: Evidence, p_adjusted: float, options: Options) -> "Measure":
        gap = found.effect or Estimate(math.nan, np.full(options.draws, math.nan), found.method)
        verdict = str(verdicts(p_adjusted, not found.doubt, options.significance))
        p_values = found.p_value, None if found.p_value is None else p_adjusted
        return cls(float(figures[0]), float(figures[1]), gap, verdict, *p_values, found.margin, found.doubt)

    @property
    def style(self) -> str:
        weak = self.p_value is not None and standing.is_weak(self.gap, self.p_value)
        small = self.verdict == "detected" and not weak and standing.is_small(self.gap, self.margin)
        return "small" if small else self.verdict

    def to_dict(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in (*SIDES, "verdict", "p_value", "p_adjusted")}
        return self.gap.to_dict() | own


@dataclass(frozen=True, eq=False, repr=False)
class PredictionAudit(DatasetResult):
    """The findings of ``audit_predictions``. ``plot`` takes "gaps", "sweep" or "calibration".

    Attributes
    ----------
    indices : Indices
        ``tpr_gap``, ``fpr_gap``, ``ppv_gap``, ``auc_gap`` and ``calibration_gap``, then the decisions' own,
        such as ``impact_ratio``. Their draws are joint.
    measures : mapping of str to Measure
        For each named gap, the ``protected`` and ``unprotected`` figures, ``verdict``, ``p_value`` and
        ``p_adjusted``.
    decisions : Audit
        The audit of the decisions alone, corrected together with these gaps. ``prejudice`` is its tests.
    sweep, calibration : pandas.DataFrame or None
        With a score: the rates and gaps at other thresholds, and each group's outcomes in bands of the score.
    origin : {"recorded", "model", "threshold"}
        Where the decisions came from.

    Examples
    --------
    >>> import pandas as pd
    >>> import causalfair as cf
    >>> loans = pd.DataFrame({"sex": list("FFFFMMMM"), "repaid": [1, 1, 0, 0] * 2, "granted": [1, 0] * 4,
    ...                       "n": [90, 110, 20, 80, 150, 50, 20, 80]})
    >>> graph = cf.FairnessGraph(outcome="granted", favorable=1, sensitive="sex", protected="F")
    >>> cf.audit_predictions(loans, graph, truth="repaid", counts="n").measures["tpr_gap"].verdict
    'detected'
    """

    dataset: Dataset
    decisions: Audit
    measures: Mapping[str, Measure]
    scored: Scored
    cuts: Floats | None
    origin: str
    threshold: float | None = None
    withheld: str = ""

    @property
    def prejudice(self) -> Mapping[str, PrejudiceTest]:
        return self.decisions.prejudice

    @cached_property
    def indices(self) -> Indices:
        own, named = self.decisions.indices, {name: measure.gap for name, measure in self.measures.items()}
        hidden = self.scored.has_few(own.min_cell) or self.decisions.shown().indices.detail == Detail.NOTHING
        unseen = tuple(
            name
            for name, each in self.measures.items()
            if {d.code for d in each.doubt} & {"unknown truths", "overlap"}
        )
        return replace(
            own, estimates=named | dict(own), cleared=() if hidden else tuple(named), partial=unseen
        )

    @cached_property
    def sweep(self) -> pd.DataFrame | None:
        return None if self.cuts is None else self.scored.sweep(self.cuts, self.decisions.options)

    @cached_property
    def calibration(self) -> pd.DataFrame | None:
        return None if self.cuts is None else self.scored.calibration(self.cuts)

    def shown(self) -> "PredictionAudit":
        """Give a copy without the figures of fewer than ``min_cell`` people.

        Returns
        -------
        PredictionAudit
            Its sweep leaves out thresholds that too few people lie between.

        Examples
        --------
        >>> import pandas as pd
        >>> import causalfair as cf
        >>> loans = pd.DataFrame({"sex": list("FFFFMMMM"), "repaid": [1, 1, 0, 0] * 2, "granted": [1, 0] * 4,
        ...                       "n": [2, 1, 20, 80, 150, 50, 20, 80]})
        >>> graph = cf.FairnessGraph(outcome="granted", favorable=1, sensitive="sex", protected="F")
        >>> print(cf.audit_predictions(loans, graph, truth="repaid", counts="n").shown().indices["tpr_gap"])
        withheld
        """
        return self._shown

    @cached_property
    def _shown(self) -> "PredictionAudit":
        decisions, min_cell = self.decisions.shown(), self.decisions.options.min_cell
        if self.indices.cleared:
            cuts = None if self.cuts is None else self.scored.spaced(self.cuts, min_cell)
            return replace(self, decisions=decisions, cuts=cuts)
        measures = {
            name: Measure(
                math.nan, math.nan, Withheld.instead_of(each.gap), each.verdict, None, None, None, ()
            )
            for name, each in self.measures.items()
        }
        # Unless it is a finding, an adjusted p-value can tell how a withheld one ranks beside it.
        tests = {
            kind: test if test.verdict == "detected" else replace(test, p_adjusted=None)
            for kind, test in decisions.prejudice.items()
        }
        why = why_withheld("The error rates", min_cell)
        return replace(
            self, decisions=replace(decisions, prejudice=tests), measures=measures, cuts=None, withheld=why
        )

    @property
    def _merit(self) -> str:
        scored = self.scored
        values = wording.values_of(self.dataset.graph, scored.truth_name, scored.merited, 3)
        return f"{scored.truth_name} = {values}"

    def _sentence(self, name: str, measure: Measure) -> str:
        dataset, gap, merit = self.dataset, measure.gap, self._merit
        if isinstance(gap, Withheld):
            return f"{_NAMES[name]}: the groups differ."
        own, other = _figures(name, measure)
        clause = wording.gap_clause(gap, dataset)
        who, among = "of the protected group", f"against {other} of the others"
        sentence = {
            "tpr_gap": f"Of people with {merit}, {own} {who} are favoured, {among}: {clause}.",
            "fpr_gap": (
                f"Of people with another {self.scored.truth_name}, {own} {who} are favoured, {among}: "
                f"{clause}."
            ),
            "ppv_gap": f"Of the people favoured, {own} {who} have {merit}, {among}: {clause}.",
            "auc_gap": f"The score's AUC is {own} in the protected group, against {other} among the others.",
            "calibration_gap": f"At the same score, the protected group's share with {merit} is {clause}.",
        }[name]
        if name == "calibration_gap" and standing.is_weak(gap, measure.p_value or 0):
            sentence += " The finding rests on a gap that varies with the score, more than on the average."
        return sentence + " The gap is real, but within the tolerance." * (measure.style == "small")

    def _table(self) -> Table:
        dataset, rows, styles = self.dataset, [], []
        groups = [
            opening.group_figures(dataset, side, self.decisions.options.min_cell).mean for side in (0, 1)
        ]
        for test in opening.of_decisions(self.prejudice):
            overall = test.kind == "indirect"
            figures = wording.levels(dataset, *groups) if overall else ["", ""]
            cells = [opening.effect_cell(test), verdict.verdict_of(test), *opening.p_cells(test)]
            rows.append(["Favoured" if overall else verdict.topic(test), *figures, *cells])
            styles.append(verdict.style_of(test))
        for name, each in self.measures.items():
            gap = wording.cell(each.gap, _areas) if name == "auc_gap" else wording.gap_cell(dataset, each.gap)
            said = "detected, within tolerance" if each.style == "small" else each.verdict
            p_values = map(wording.p_text, (each.p_value, each.p_adjusted))
            rows.append([_NAMES[name], *_figures(name, each), gap, said, *p_values])
            styles.append(each.style)
        sides = *wording.group_names(dataset), opening.gap_heading(dataset)
        header = "Measure", *sides, "Verdict", "p", "Adj. p"
        return Table(header, rows, (1, 2, 3, 5, 6), styles)

    def _notes(self) -> list[str]:
        notes = [
            f"TPR and FPR are the shares favoured among people with and without {self._merit}. Precision is "
            "the share of the favoured who have it."
            + " AUC is the chance that the score ranks such a person above another. "
            "Calibration compares that share at the same score." * (self.scored.score is not None)
        ]
        doubts: dict[str, list[str]] = {}
        for name, each in self.measures.items():
            # That the interval is too wide, the table shows.
            if each.verdict == "inconclusive" and (why := [d for d in each.doubt if d.code != "size"]):
                doubts.setdefault("; ".join(map(_because, why)), []).append(_NAMES[name])
        notes += [f"{', '.join(names)}: inconclusive, because {why}." for why, names in doubts.items()]
        unsure = [
            each for each in self.measures.values() if each.verdict != "detected" and each.p_value is not None
        ]
        notes += [opening.WHY_NO_FINDING] * any(not wording.spans_zero(each.gap) for each in unsure)
        return [*notes, self.withheld]

    def _about(self) -> list[str]:
        scored, lines = self.scored, []
        if self.origin == "model":
            lines.append("The decisions are the model's own, as the data hold none.")
        if self.origin == "threshold":
            lines.append(f"The decisions favour a {scored.score_name} of {self.threshold:g} or more.")
        lines.append(f"The favourable decision is taken to be right for {self._merit}.")
        if scored.score_name:
            lines.append(
                f"A {'higher' if scored.sign > 0 else 'lower'} {scored.score_name} is more favourable."
            )
        if unknown := int(self.dataset.weights[scored.truth == UNKNOWN].sum()):
            lines.append(
                f"{scored.truth_name} is unknown for {wording.people(unknown)}, who are in no error rate."
            )
        return [" ".join(lines), *opening.about_data(self.dataset)]

    def _opening(self) -> Section:
        shown, dataset, graph = self.shown(), self.dataset, self.dataset.graph
        found = {name: each for name, each in shown.measures.items() if each.verdict == "detected"}
        answer = [
            *opening.answer(shown.prejudice, dataset),
            *(shown._sentence(*each) for each in found.items()),
        ]
        rest = {
            key: [_NAMES[name] for name, each in shown.measures.items() if each.verdict == key]
            for key in ("negligible", "inconclusive")
        }
        leads = {"negligible": "No sizeable gap in", "inconclusive": "The data cannot tell for"}
        answer += filter(
            None, [" ".join(f"{leads[key]}: {', '.join(names)}." for key, names in rest.items() if names)]
        )
        steps = []
        if any(each.style == "detected" for each in found.values()):
            sweep = " The report's sweep shows what other thresholds would give." * (shown.cuts is not None)
            steps.append(f"- Decide which error matters most here. {_TRADE_OFF}{sweep}")
        if self.scored.uneven:
            steps.append(
                "- Find the truth for a random sample of those for whom it is unknown, refused people too."
            )
        elif rest["inconclusive"]:
            steps.append("- Audit more decisions before clearing what is inconclusive.")
        if not steps or (
            self.prejudice["direct"].verdict == "detected"
            and (graph.features or self.prejudice["direct"].exact)
        ):
            steps += opening.next_steps(shown.prejudice, dataset)[:1]
        body = [
            Section("The groups", opening.groups_table(shown.decisions.indices.shown())),
            Section("The findings", [shown._table(), Section("", shown._notes(), "quiet")]),
        ]
        title = f"Audit of {graph.outcome} against {self.scored.truth_name}, by {graph.sensitive}"
        return opening.page(title, answer, body, steps, self._about())

    def _sweep_blocks(self) -> list[Block]:
        sweep, bands, score, dataset = self.sweep, self.calibration, str(self.scored.score_name), self.dataset
        if sweep is None or bands is None or sweep.empty:
            return []
        groups, heading = wording.group_names(dataset), opening.gap_heading(dataset)
        gaps = ["tpr_gap", "fpr_gap", "ppv_gap"]
        rows = [
            [
                f"{cut:,.6g}",
                *wording.percents(row["rate_protected"], row["rate_unprotected"]),
                *wording.ratios(row["impact_ratio"]),
                *wording.numbers(dataset, *row[gaps]),
                *wording.percents(row["accuracy"]),
            ]
            for cut, row in sweep.iterrows()
        ]
        favoured = [f"{name} favoured" for name in groups]
        header = "Threshold", *favoured, "Ratio", "TPR gap", "FPR gap", "Precision gap", "Accuracy"
        table = Table(header, [["" if "nan" in cell else cell for cell in row] for row in rows], range(1, 8))
        rule = (
            f"Each row favours a {score} of the threshold or {'more' if self.scored.sign > 0 else 'less'}. "
            f"Gaps are {heading}, in points."
        )
        swept = partial(plot_sweep, sweep, score, heading)
        banded = partial(plot_calibration, bands, score, self._merit, groups)
        chart = Chart("sweep", "The ratio and the gaps at each threshold", swept)
        return [
            Section("Other thresholds", [chart, rule, table]),
            Section("Calibration", [Chart("calibration", "Outcomes by band of the score", banded)]),
        ]

    def describe(self) -> Section:
        shown, start, dataset, options = self.shown(), self._opening(), self.dataset, self.decisions.options
        effects = [
            Effect(_NAMES[name], each.gap, "gap", each.style, each.margin)
            for name, each in shown.measures.items()
        ]
        chart = Chart("gaps", "Each gap and its interval", lambda: plot_effects(dataset, effects))
        methods = Table(
            ("Gap", "Method"), [(name, each.gap.method) for name, each in self.measures.items()], ()
        )
        audit = self.decisions.shown()
        record = sentences.provenance(
            dataset,
            options,
            audit.fingerprint,
            truth=self.scored.truth_name,
            favorable_truth=self.scored.merited,
            score=self.scored.score_name,
            threshold=self.threshold,
        )
        appendix = [
            Section("The decisions alone", sentences.findings(shown.prejudice, dataset)),
            sentences.conventional(audit.conventional, audit.prejudice, dataset),
            Section("Methods", [sentences.verdict_rules(options), methods]),
            record,
        ]
        rest = [*shown._sweep_blocks(), Section("Appendix", appendix, "appendix")]
        return Section(start.title, [*start.blocks[:3], chart, *start.blocks[3:-1], *rest])

    def to_dict(self) -> dict[str, Any]:
        shown, scored = self.shown(), self.scored
        decisions = shown.decisions.shown().core()
        tables = {"sweep": shown.sweep, "calibration": shown.calibration}
        return decisions | {
            "truth": scored.truth_name,
            "favorable_truth": scored.merited,
            "score": scored.score_name,
            "origin": self.origin,
            "threshold": self.threshold,
            "indices": {name: each.gap.to_dict() for name, each in shown.measures.items()}
            | decisions["indices"],
            "measures": {name: each.to_dict() for name, each in shown.measures.items()},
            **{
                name: None if table is None else records(table.reset_index())
                for name, table in tables.items()
            },
            "withheld": shown.withheld or decisions["withheld"],
        }

    def to_frame(self) -> pd.DataFrame:
        frame = pd.DataFrame.from_dict(
            {name: each.to_dict() for name, each in self.measures.items()}, orient="index"
        )
        figures = [*SIDES, "value", "low", "high", "p_value", "p_adjusted"]
        return (
            frame[["verdict", *figures, "method", "note"]]
            .astype(dict.fromkeys(figures, float))
            .reset_index(names="name")
        )


def _areas(*figures: float) -> list[str]:
    return [f"{figure:z.3f}" for figure in figures]


def _figures(name: str, measure: Measure) -> list[str]:
    figures = measure.protected, measure.unprotected
    texts = (_areas if name == "auc_gap" else wording.percents)(*figures)
    return [text * (not math.isnan(figure)) for text, figure in zip(texts, figures, strict=True)]


def _because(doubt: Doubt) -> str:
    return _DOUBTS.get(doubt.code) or because([doubt])
