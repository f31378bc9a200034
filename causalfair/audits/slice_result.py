"""The audits of each slice of some data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from causalfair.audits import family, opening
from causalfair.audits.family import AuditFamily, Shown
from causalfair.data.labels import find_label
from causalfair.display.document import Section, Table
from causalfair.prejudice.results import verdict, wording

_PHRASES = {
    "against protected": "the protected group fares worse in {}",
    "favours protected": "the protected group fares better in {}",
    "varies": "there is a difference in {} that no one average describes",
}


@dataclass(frozen=True, eq=False, repr=False)
class SliceAudits(AuditFamily):
    """A mapping to an ``Audit`` from each slice that holds both groups.

    Attributes
    ----------
    by : str
        The column, or the columns joined by " & ", whose values are the slices.
    not_done : mapping of str to str
        The slices that could not be audited, and why.
    unknown : int
        The people whose slice is not known.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
    ...                          protected="Female")
    >>> cf.audit_slices(cf.berkeley(), graph, by="Dept", counts="Freq")["A"].prejudice["indirect"].direction
    'favours protected'
    """

    by: str
    not_done: Mapping[str, str]
    unknown: int = 0
    period: str | None = None

    def summary(self) -> pd.DataFrame:
        """Give the table that opens the report. Like the report, it withholds the figures of few people.

        Returns
        -------
        pandas.DataFrame
            A row for each slice that was audited. The columns are each group's ``people`` and ``rate``, or
            ``mean`` and ``median``, ending in ``_protected`` and ``_unprotected``; ``gap``, and
            ``impact_ratio`` or ``relative_gap``, each with ``_low`` and ``_high``; ``past_tolerance``, which
            marks a gap, as it stands and in either direction, of ``tolerance`` or more; the overall
            ``verdict``, ``p_value`` and ``p_adjusted``; and ``adjusted_gap`` and ``adjusted_verdict``, where
            features are held fixed.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> table = cf.audit_slices(cf.berkeley(), graph, by="Dept", counts="Freq").summary()
        >>> table.index[table["verdict"] == "detected"].tolist()
        ['A']
        """
        return self._summary(self._shown())

    def _summary(self, audits: Shown) -> pd.DataFrame:
        binary, rows = self.dataset.is_binary, {}
        figures = {"people": "people"} | (
            {"rate": "mean"} if binary else {"mean": "mean", "median": "median"}
        )
        relative = "impact_ratio" if binary else "relative_gap"
        for name, each in audits.items():
            groups = {
                side: opening.group_figures(each.dataset, code, self.options.min_cell)
                for code, side in enumerate(("protected", "unprotected"))
            }
            row = {
                f"{key}_{side}": getattr(group, field)
                for key, field in figures.items()
                for side, group in groups.items()
            }
            row |= family.figure_columns(each.indices["cv_score"], "gap")
            row |= family.figure_columns(each.indices[relative], relative)
            size = abs(each.indices["cv_score" if binary else relative].value)
            row["past_tolerance"] = None if math.isnan(size) else size >= self.options.tolerance - 1e-12
            rows[name] = row | family.verdict_columns(each)
        return family.as_summary(rows, self.by)

    def _lacking(self, name: Any) -> str:
        place = find_label(name, list(self.not_done))
        return super()._lacking(name) + ("" if place is None else f" {list(self.not_done.values())[place]}")

    def _name(self, member: str) -> str:
        return wording.name_of(self.dataset.graph, self.by, [member])

    @property
    def _in_shares(self) -> bool:
        return wording.unprotected_mean(self.dataset) is not None

    @property
    def _tolerance(self) -> str:
        return f"{100 * self.options.tolerance:g}{' points' if self.dataset.is_binary else '%'}"

    def _table(self, audits: Shown, summary: pd.DataFrame) -> Table:
        dataset, rows, shares = self.dataset, [], self._in_shares
        protected, others = wording.group_names(dataset)
        marked = shares or dataset.is_binary
        for (name, each), row in zip(audits.items(), summary.to_dict("records"), strict=True):
            test, gap, mark = each.prejudice["indirect"], each.indices["cv_score"], row["past_tolerance"]
            sizes = [wording.gap_cell(dataset, gap)]
            if shares:
                sizes = [
                    sizes[0].split(" (")[0],
                    wording.cell(each.indices["relative_gap"], wording.percents),
                ]
            rows.append(
                [
                    wording.labelled(dataset.graph, self.by, name),
                    *(f"{row[f'people_{side}']:,}" for side in ("protected", "unprotected")),
                    *sizes,
                    *["" if pd.isna(mark) else "yes" if mark else "no"] * marked,
                    verdict.verdict_of(test),
                    *opening.p_cells(test),
                ]
            )
        header = [self.by, protected, others, opening.gap_heading(dataset), *["As a share"] * shares]
        header += [*[f"{self._tolerance} or more"] * marked, "Verdict", "p", "Adj. p"]
        styles = [verdict.style_of(each.prejudice["indirect"]) for each in audits.values()]
        return Table(header, rows, [at for at in range(1, len(header)) if at != len(header) - 3], styles)

    def _opening(self) -> Section:
        audits, dataset, graph = self._shown(), self.dataset, self.dataset.graph
        summary, answer = self._summary(audits), self._answers(audits, _PHRASES)
        notes = ["The first two figures count each group's people."]
        notes += ["A share is of the unprotected group's mean."] * self._in_shares
        if self._in_shares or dataset.is_binary:
            past = [self._name(name) for name in summary.index[summary["past_tolerance"].fillna(False)]]
            answer += [
                f"As it stands, the gap is {self._tolerance} or more in {wording.names(past, 10)}."
            ] * bool(past)
            notes.append(
                "The mark is of the gap as it stands, either way, and the verdict of whether chance could "
                "give it."
            )
        if self.not_done:
            answer.append(
                "Not audited, for lack of one of the groups: "
                f"{wording.names(map(self._name, self.not_done), 10)}."
            )
        data = opening.about_data(dataset)
        if self.unknown:
            data.append(f"In no slice, as {self.by} is unknown: {wording.people(self.unknown)}.")
        quiet = Section("", [" ".join(notes), *self._notes(audits)], "quiet")
        body = [Section("The slices", [self._table(audits, summary), quiet])]
        for question in self._questions(audits)[1:2]:
            body.append(family.question_table(self.by, opening.gap_heading(dataset), question))
        title = f"Audit of {graph.outcome} by {graph.sensitive}, in each {self.period or self.by}"
        return opening.page(title, answer, body, self._next_steps(audits), data)

    def describe(self) -> Section:
        audits, start = self._shown(), self._opening()
        title = f"The gap in each {self.period or self.by}, with 95% intervals"
        chart = self._chart(
            audits, "slices", title, opening.gap_heading(self.dataset), shares=self._in_shares
        )
        appendix = self._appendix(audits, by=self.by, period=self.period)
        return Section(start.title, [*start.blocks[:-4], chart, *start.blocks[-4:-1], appendix])

    def to_dict(self) -> dict[str, Any]:
        return {
            "by": self.by,
            "period": self.period,
            "not_done": dict(self.not_done),
            **self._as_dict("slices"),
        }

    def to_frame(self) -> pd.DataFrame:
        return self._frame("slice")
