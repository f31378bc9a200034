"""The audits of many groups against one reference."""

import math
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from causalfair.audits import family, opening
from causalfair.audits.family import AuditFamily, Shown
from causalfair.display.document import Section, Table
from causalfair.prejudice.evidence import RATIO_LIMITS
from causalfair.prejudice.results import verdict, wording
from causalfair.stats.estimate import Estimate, Withheld

UNKNOWN = "(unknown)"
_PHRASES = {
    "against protected": "the gap runs against {}",
    "favours protected": "the gap favours {}",
    "varies": "there is a difference for {} that no one average describes",
}


@dataclass(frozen=True, eq=False, repr=False)
class GroupAudits(AuditFamily):
    """A mapping to an ``Audit`` from each group but the reference. A tuple of values names an intersection.

    Attributes
    ----------
    reference : tuple of str
        The values of the sensitive feature with which each group is compared.
    highest : bool
        Whether the reference was chosen for faring best. The ratios' intervals and the adjusted p-values then
        allow for that choice.
    largest : bool
        Whether no reference was named, so that the largest group stands in.
    unknown : int
        The people whose group is not known.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Dept")
    >>> result = cf.audit_groups(cf.berkeley(), graph, counts="Freq")
    >>> result.reference, result["F"].prejudice["indirect"].verdict
    (('A',), 'detected')
    """

    reference: tuple[str, ...]
    highest: bool = False
    unknown: int = 0
    min_share: float = 0.0
    largest: bool = False

    def summary(self) -> pd.DataFrame:
        """Give the table that opens the report. Like the report, it withholds the figures of few people.

        Returns
        -------
        pandas.DataFrame
            A row for each group, the reference first, and "(unknown)" if any people have no known group.
            The columns are ``people``; ``favorable`` and ``rate``, or ``mean`` and ``median``;
            ``impact_ratio``, the ratio to the reference, and ``gap``, each with ``_low`` and ``_high``;
            ``shortfall``, the favourable outcomes or the total amount that the group lacks at the
            reference's level; ``below_four_fifths``; the overall ``verdict``, ``p_value`` and
            ``p_adjusted``; ``adjusted_gap`` and ``adjusted_verdict``, where features are held fixed; and
            ``left_out``, the people without an outcome.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender")
        >>> table = cf.audit_groups(cf.berkeley(), graph, "highest", counts="Freq").summary()
        >>> table.loc["Female", ["people", "below_four_fifths"]].tolist() == [1835, True]
        True
        """
        return self._summary(self._shown())

    def _summary(self, audits: Shown) -> pd.DataFrame:
        pair, left_out = next(iter(audits.values())).dataset, self.left_out
        binary, measured = pair.is_binary, wording.has_gap(pair)

        def described(group: opening.Group) -> dict[str, Any]:
            row: dict[str, Any] = {"people": group.people}
            row |= {"rows": group.rows} if pair.design and pair.design.inferred else {}
            if binary:
                return row | {"favorable": group.favorable, "rate": group.mean}
            return row | ({"mean": group.mean, "median": group.median} if measured else {})

        rows = {}
        for name, each in audits.items():
            group = opening.group_figures(each.dataset, 0, self.options.min_cell)
            rows[name] = row = described(group)
            if measured:
                ratio = _ratio(each.indices, binary)
                row |= family.figure_columns(ratio, "impact_ratio")
                row |= family.figure_columns(each.indices["cv_score"], "gap")
                row["shortfall"] = group.rows * each.indices["cv_score"].value
                if binary:
                    below = ratio.value < RATIO_LIMITS[0] - 1e-12
                    row["below_four_fifths"] = None if math.isnan(ratio.value) else below
            row |= family.verdict_columns(each) | {"left_out": left_out.get(name, 0)}
        reference = described(opening.group_figures(pair, 1, self.options.min_cell))
        own: dict[str, Any] = {"impact_ratio": 1.0, "gap": 0.0, "shortfall": 0.0}
        own |= {"below_four_fifths": False, "verdict": "reference"}
        own["left_out"] = sum(left_out.get(name, 0) for name in self.reference)
        columns = list(next(iter(rows.values())))
        rows = {", ".join(self.reference): {name: (own | reference).get(name) for name in columns}, **rows}
        rows |= {name: {"people": 0, "left_out": count} for name, count in self.dataset.unseen_groups.items()}
        return family.as_summary(
            rows | ({UNKNOWN: {"people": self.unknown}} if self.unknown else {}), "group"
        )

    def _lacking(self, name: Any) -> str:
        return f"No group {name!r} was compared with the reference."

    def _name(self, member: str) -> str:
        return wording.name_of(self.dataset.graph, self.dataset.graph.sensitive, [member])

    @property
    def _reference_name(self) -> str:
        return wording.name_of(self.dataset.graph, self.dataset.graph.sensitive, self.reference)

    def _table(self, audits: Shown, summary: pd.DataFrame) -> Table:
        pair, graph = next(iter(audits.values())).dataset, self.dataset.graph
        members = [None, *audits.values(), *[None] * (len(summary) - len(audits) - 1)]
        names = [wording.labelled(graph, graph.sensitive, name) for name in summary.index]
        names[0] = wording.values_of(graph, graph.sensitive, self.reference, 3)
        columns = {"People": _counts(summary["people"])} | (
            {"Rows": _counts(summary["rows"])} if "rows" in summary else {}
        )
        listed = [place <= len(audits) for place in range(len(summary))]
        if "favorable" in summary:
            columns["Favourable"] = _counts(summary["favorable"])
        for name in filter(summary.__contains__, ("rate", "mean", "median")):
            texts = wording.levels(pair, *summary[name])
            columns[name.capitalize()] = [text * shown for text, shown in zip(texts, listed, strict=True)]
        if "impact_ratio" in summary:
            ratios = [
                wording.cell(None if each is None else _ratio(each.indices, pair.is_binary), wording.ratios)
                for each in members
            ]
            columns["Ratio to the reference"] = ["1", *ratios[1:]]
        if pair.is_binary:
            columns["Under 4/5"] = [
                "" if mark is pd.NA else "yes" if mark else "no" for mark in summary["below_four_fifths"]
            ]
            columns["Shortfall"] = [
                "" if math.isnan(short) else f"{short:z,.0f}" for short in summary["shortfall"]
            ]
        tests = [each and each.prejudice["indirect"] for each in members]
        verdicts = ["reference", *(verdict.verdict_of(test) if test else "" for test in tests[1:])]
        rows = [list(row) for row in zip(names, *columns.values(), verdicts, strict=True)]
        styles = [verdict.style_of(test) if test else "" for test in tests]
        return Table([graph.sensitive, *columns, "Verdict"], rows, range(1, len(columns) + 1), styles)

    def _opening(self) -> Section:
        audits, graph, reference = self._shown(), self.dataset.graph, self._reference_name
        summary, (*_, last) = self._summary(audits), self._questions(audits)[:2]
        answer = [
            f"Each group is compared with {reference}{', which fares best' * self.highest}.",
            *self._answers(audits, _PHRASES),
        ]
        notes = []
        if "below_four_fifths" in summary:
            under = [self._name(name) for name in summary.index[summary["below_four_fifths"].fillna(False)]]
            answer += [f"Under four fifths of the reference's rate: {wording.names(under, 8)}."] * bool(under)
            notes.append(
                "The four-fifths mark is of the rates as they stand, and the verdict of whether chance "
                "could give them. The shortfall is how many more people would be favoured at the "
                "reference's rate."
            )
        if self.highest:
            notes.append(
                "The ratios' intervals and the adjusted p-values allow for choosing the best group as the "
                "reference."
            )
            sizes = [f"{100 * self.min_share:g}% of the"] * bool(self.min_share)
            sizes += [str(self.options.min_cell)] * bool(self._privacy_notes(audits))
            notes += [f"A group of under {size} people could not be chosen." for size in sizes]
        heading = f"{reference} minus the group" if "gap" in summary else "Size"
        quiet = Section("", [*notes, *self._notes(audits)], "quiet")
        body = [
            Section("The groups", [self._table(audits, summary), quiet]),
            family.question_table(graph.sensitive, heading, last),
        ]
        title = f"Audit of {graph.outcome} by each value of {graph.sensitive}"
        return opening.page(title, answer, body, self._next_steps(audits), opening.about_data(self.dataset))

    def describe(self) -> Section:
        audits, start, reference = self._shown(), self._opening(), self._reference_name
        chart = self._chart(
            audits, "groups", f"Each group against {reference}, with 95% intervals", "reference minus group"
        )
        appendix = self._appendix(
            audits, reference="highest" if self.highest else self.reference, min_share=self.min_share or None
        )
        return Section(start.title, [*start.blocks[:3], chart, *start.blocks[3:-1], appendix])

    def to_dict(self) -> dict[str, Any]:
        return {"reference": self.reference, "highest": self.highest, **self._as_dict("groups")}

    def to_frame(self) -> pd.DataFrame:
        return self._frame("group")


def _ratio(indices: Any, binary: bool) -> Estimate:
    """The group's rate or mean over the reference's."""
    index: Estimate = indices["impact_ratio" if binary else "relative_gap"]
    if binary or isinstance(index, Withheld):
        return index
    return replace(index, value=1 - index.value, draws=1 - index.draws)


def _counts(column: "pd.Series[Any]") -> list[str]:
    return ["" if count is pd.NA else f"{count:,}" for count in column]
