"""What the audits of many groups and of many slices share: their sentences, chart and appendix."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from causalfair.audits import opening, sentences
from causalfair.audits.result import Audit, ShownAudit
from causalfair.data.dataset import Dataset, DatasetResult
from causalfair.data.labels import find_label
from causalfair.display.document import Block, Chart, Section
from causalfair.display.export import records
from causalfair.display.privacy import why_withheld
from causalfair.errors import listing
from causalfair.graph.edges import INTERSECTION
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.results import verdict, wording
from causalfair.prejudice.results.exposure import Detail
from causalfair.prejudice.results.plots import Effect, plot_panels
from causalfair.prejudice.results.sampling import SamplingSummary
from causalfair.prejudice.results.verdict import PrejudiceTest
from causalfair.stats.estimate import Estimate, Withheld

Shown = Mapping[str, ShownAudit]
Question = Sequence[tuple[str, PrejudiceTest]]  # Each member's name on a page, and its test.
_MOST_DRAWN = 60


@dataclass(frozen=True, eq=False, repr=False)
class AuditFamily(DatasetResult, Mapping[str, Audit]):
    """``dataset`` holds the rows of them all."""

    audits: Mapping[str, Audit]
    dataset: Dataset
    options: Options

    def __getitem__(self, name: Any) -> Audit:
        labels = list(self.audits)
        place = find_label(INTERSECTION.join(map(str, name)) if isinstance(name, tuple) else name, labels)
        if place is None:
            raise KeyError(f"{self._lacking(name)} There are audits of {listing(labels)}.")
        return self.audits[labels[place]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.audits)

    def __len__(self) -> int:
        return len(self.audits)

    def shown(self) -> Self:
        """Give a copy without the figures of fewer than ``min_cell`` people.

        Returns
        -------
        GroupAudits or SliceAudits
            The copy from which the text, the page, the charts and the JSON are made.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> result = cf.audit_groups(cf.berkeley(), graph, min_cell=2_000, counts="Freq")
        >>> print(result.shown()["Female"].indices["cv_score"])
        withheld
        """
        return replace(self, audits=self._shown())

    def _shown(self) -> dict[str, ShownAudit]:
        """Unless it is a finding, an adjusted p-value can tell how a tiny group's p-value ranks beside it."""
        shown = {name: each.shown() for name, each in self.audits.items()}
        if all(each.indices.detail > Detail.NOTHING for each in shown.values()):
            return shown
        reason = why_withheld("Adjusted p-values", self.options.min_cell)
        for name, each in shown.items():
            tests = {
                kind: replace(test, p_adjusted=None, withheld=test.withheld or reason)
                for kind, test in each.prejudice.items()
                if test.verdict != "detected" and test.p_adjusted is not None
            }
            shown[name] = replace(each, prejudice={**each.prejudice, **tests})
        return shown

    def _lacking(self, name: Any) -> str:
        return f"There is no audit of {name!r}."

    def _name(self, member: str) -> str:
        return member

    def _frame(self, column: str) -> pd.DataFrame:
        frames = {name: each.to_frame() for name, each in self.items()}
        return pd.concat(frames, names=[column]).reset_index(column).reset_index(drop=True)

    @abstractmethod
    def _summary(self, audits: Shown) -> pd.DataFrame: ...

    def _as_dict(self, members: str) -> dict[str, Any]:
        audits = self._shown()
        return {
            **{name: getattr(self, name) for name in ("rows_used", "rows_dropped", "left_out", "unknown")},
            "sampling": SamplingSummary.of(self.dataset).to_dict(),
            "summary": records(self._summary(audits).reset_index()),
            members: {name: each.to_dict() for name, each in audits.items()},
        }

    def _questions(self, audits: Shown) -> list[Question]:
        """Overall, and then with features held fixed."""
        kinds = [test.kind for test in opening.of_decisions(next(iter(audits.values())).prejudice)]
        return [[(self._name(name), each.prejudice[kind]) for name, each in audits.items()] for kind in kinds]

    def _answers(self, audits: Shown, phrases: Mapping[str, str]) -> list[str]:
        """``phrases`` has a clause for each direction of a finding, with a place for the members."""
        phrases = {
            **phrases,
            "small": "the gap is real but within the tolerance for {}",
            "negligible": "there is no sizeable gap for {}",
            "inconclusive": "the data cannot tell for {}",
        }
        lines = []
        for question in self._questions(audits):
            members: dict[str, list[str]] = {key: [] for key in phrases}
            for name, test in question:
                key = verdict.style_of(test)
                if key == "detected":
                    blurred = verdict.rests_on_more(test) or test.direction not in phrases
                    key = "varies" if blurred else str(test.direction)
                members[key].append(name + _size(test) * (key in ("against protected", "favours protected")))
            clauses = [
                phrases[key].format(wording.names(listed, 5)) for key, listed in members.items() if listed
            ]
            lines.append(f"{verdict.topic(question[0][1])}, {'; '.join(clauses)}.")
        return lines

    def _next_steps(self, audits: Shown) -> list[str]:
        questions, steps = self._questions(audits), []
        styles = [(name, verdict.style_of(test)) for question in questions for name, test in question]
        if found := dict.fromkeys(name for name, style in styles if style == "detected"):
            steps.append(
                f"Look into the findings for {wording.names(found, 5)}. Each has an audit of its own."
            )
            if not self.dataset.graph.explainable:
                steps.append(
                    "Nothing was held fixed. Name the accepted grounds, and audit again to see what they "
                    "explain."
                )
        if any(style == "inconclusive" for _, style in styles):
            steps.append("Where the data cannot tell, pool more periods or like groups. It is no all-clear.")
        return opening.as_steps(steps)

    def _privacy_notes(self, audits: Shown) -> list[str]:
        hidden = any(
            test.withheld for each in audits.values() for test in opening.of_decisions(each.prejudice)
        )
        return [why_withheld("Some figures", self.options.min_cell)] * hidden

    def _notes(self, audits: Shown) -> list[str]:
        tests = [test for question in self._questions(audits) for _, test in question]
        apart = any(test.verdict != "detected" and verdict.reconciling(test) for test in tests)
        return [opening.WHY_NO_FINDING] * apart + self._privacy_notes(audits)

    def _chart(self, audits: Shown, name: str, title: str, sign: str, *, shares: bool = False) -> Chart:
        """With ``shares``, a gap in an amount is drawn as a share of its own unprotected mean."""
        panels = {
            verdict.topic(question[0][1]): [
                _plotted(test, label, shares) for label, test in question[:_MOST_DRAWN]
            ]
            for question in self._questions(audits)[:2]
        }
        title += f" (the first {_MOST_DRAWN})" * (len(audits) > _MOST_DRAWN)
        pair = next(iter(audits.values())).dataset
        return Chart(name, title, lambda: plot_panels(pair, title, sign, panels))

    def _appendix(self, audits: Shown, **arguments: Any) -> Section:
        members: list[Block] = []
        for name, each in audits.items():
            tests, indices = each.prejudice, each.indices
            blocks = [*opening.answer(tests, each.dataset), *opening.groups_table(indices)]
            members.append(
                Section(self._name(name), [*blocks, *opening.findings(tests, indices, each.conventional)])
            )
        hidden = any(each.indices.detail == Detail.NOTHING for each in audits.values())
        fingerprint = None if hidden else self.dataset.fingerprint()
        analyses = [one for each in audits.values() for one in each.conventional]
        methods = Section("Methods", [sentences.verdict_rules(self.options), sentences.assumptions(analyses)])
        record = sentences.provenance(self.dataset, self.options, fingerprint, **arguments)
        return Section(
            "Appendix", [*members, sentences.graph_section(self.dataset.graph), methods, record], "appendix"
        )


def _size(test: PrejudiceTest) -> str:
    dataset, gap = test.dataset, test.effect
    if dataset is None or gap is None or isinstance(gap, Withheld) or not verdict.is_gap(test):
        return ""
    mean = wording.unprotected_mean(dataset)
    return (
        f" (by {abs(gap.value) / mean:.1%})"
        if mean
        else f" (by {wording.size(dataset, gap.value, 'points')})"
    )


def _plotted(test: PrejudiceTest, label: str, shares: bool) -> Effect:
    effect = verdict.plotted(test, label)
    if not shares:
        return effect
    mean, gap = test.dataset and wording.unprotected_mean(test.dataset), effect.estimate
    if not mean or gap is None or isinstance(gap, Withheld):
        return effect._replace(scale="share", estimate=gap if mean else None, margin=None)
    share = replace(gap, value=gap.value / mean, draws=gap.draws / mean)
    return effect._replace(scale="share", estimate=share, margin=effect.margin and effect.margin / mean)


def question_table(first: str, heading: str, question: Question) -> Section:
    topic = verdict.topic(question[0][1])
    return Section(
        f"The findings, {topic[0].lower()}{topic[1:]}", [opening.findings_table(first, heading, question)]
    )


def verdict_columns(audit: Audit) -> dict[str, Any]:
    """The verdicts and p-values of a row of a summary."""
    overall, alike = audit.prejudice["indirect"], audit.prejudice["explainable_indirect"]
    row = {"verdict": overall.verdict, "p_value": overall.p_value, "p_adjusted": overall.p_adjusted}
    if not audit.graph.explainable:
        return dict(row)
    return {**row, **figure_columns(alike.effect, "adjusted_gap"), "adjusted_verdict": alike.verdict}


def figure_columns(estimate: Estimate | None, column: str) -> dict[str, Any]:
    figures = estimate.to_dict() if estimate else {}
    return {column: figures.get("value")} | {f"{column}_{end}": figures.get(end) for end in ("low", "high")}


def as_summary(rows: Mapping[str, Mapping[str, Any]], index: str) -> pd.DataFrame:
    """Counts are whole numbers and marks are booleans, either of which may be missing."""
    frame = pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name=index))
    for name in frame:
        if str(name).startswith(("people", "rows", "favorable", "left_out")):
            frame[name] = frame[name].astype("Int64" if frame[name].isna().any() else "int64")
        elif str(name).startswith(("below_", "past_")):
            frame[name] = frame[name].astype("boolean")
        elif not str(name).endswith("verdict"):
            frame[name] = frame[name].astype(float)
    return frame
