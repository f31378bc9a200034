"""The summary with which an audit opens: the answer, the groups, the findings and what to do next."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from causalfair.audits.conventional import Conventional
from causalfair.data.columns import distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.data.selection import selection_notes
from causalfair.display.document import Block, Section, Table
from causalfair.display.privacy import any_too_few
from causalfair.prejudice.incomplete import outcome_values
from causalfair.prejudice.results import verdict, wording
from causalfair.prejudice.results.heads import heads, outcome_counts
from causalfair.prejudice.results.indices import ShownIndices
from causalfair.prejudice.results.verdict import PrejudiceTest
from causalfair.prejudice.results.wording import names

Tests = Mapping[str, PrejudiceTest]

_CAVEAT = Section(
    "",
    [
        "These are statistical findings about these data, not legal ones. Ranges are 95% intervals.",
        "Inconclusive means that the data cannot tell; it is not an all-clear.",
    ],
    "quiet caveat",
)
_MORE = Section(
    "",
    ["For the rest: print(result.details()) or --full; result.to_html(path) or --report."],
    "caveat",
    on_page=False,
)
WHY_NO_FINDING = (
    "An interval can exclude zero without a finding, as the verdicts allow for all the tests together."
)
METHOD_NAMES = {
    "fisher": "Fisher's exact test",
    "mantel_haenszel": "Mantel-Haenszel",
    "logistic": "logistic regression",
    "least_squares": "least squares",
    "log_least_squares": "least squares on logarithms",
}
_ORDER = ("indirect", "explainable_indirect", "direct", "explainable_direct", "latent", "explainable_latent")
_FARES = {"against protected": "worse", "favours protected": "better"}
# Times the interval's half-width: the margin at which level groups are cleared 4 times in 5.
_FOR_POWER = 1.65


class Group(NamedTuple):
    """``mean`` is a rate or a mean amount. It and ``median`` are NaN where they are withheld or undefined."""

    people: int
    rows: int
    favorable: int | None
    mean: float
    median: float


def group_figures(dataset: Dataset, side: int, min_cell: int) -> Group:
    own = distinct_codes(dataset.sensitive)[0] == side
    counted, rows = int(heads(dataset, own)), int(dataset.weights.sum(where=own))
    people = counted if dataset.design and dataset.design.inferred else rows
    if any_too_few(counted, min_cell) or not wording.has_gap(dataset):
        return Group(people, rows, None, math.nan, math.nan)
    values, mass = np.asarray(outcome_values(dataset))[own], dataset.mass[own]
    mean = float(values @ mass / mass.sum())
    if dataset.is_binary:
        return Group(people, rows, int(outcome_counts(dataset)[side, 1]), mean, math.nan)
    # The median is midway between the middle two, where half the weight lies on each side.
    order = np.argsort(values)
    mass = mass[order]
    middle = np.searchsorted(mass.cumsum(), mass.sum() * np.array([0.5 - 1e-12, 0.5 + 1e-12]))
    return Group(people, rows, None, mean, float(values[order[middle]].mean()))


def distinct(tests: Tests) -> list[PrejudiceTest]:
    """One test for each question that could be asked. Kinds that come to the same test share the first."""
    by_question: dict[object, PrejudiceTest] = {}
    for test in (tests[kind] for kind in _ORDER if tests[kind].verdict != "not_applicable"):
        by_question.setdefault((test.independence, test.exact), test)
    return list(by_question.values())


def of_decisions(tests: Tests) -> list[PrejudiceTest]:
    return [test for test in distinct(tests) if not test.about_features]


def answer(tests: Tests, dataset: Dataset) -> list[str]:
    """Overall, and with the accepted grounds held fixed. A further test appears if it alone finds a gap."""
    lines: list[str] = []
    for test in of_decisions(tests):
        if test.exact:
            changes = "changes some decisions" if test.verdict == "detected" else "changes no decision"
            lines.append(f"The model {changes} when only {dataset.graph.sensitive} is changed.")
        elif test.kind != "direct":
            lines.append(_finding(test, dataset))
        elif test.verdict == "detected" and tests["explainable_indirect"].verdict != "detected":
            lines.append(_finding(test, dataset, ", and not only in accepted grounds"))
    # Pay and a risk score look alike, so the premise stands beside the finding that rests on it.
    judged = any(test.direction in _FARES for test in of_decisions(tests))
    if judged and wording.in_amounts(dataset) and not dataset.graph.lower_is_better:
        outcome = dataset.graph.outcome
        lines.append(f"This takes a higher {outcome} to be better. If it is worse, declare lower_is_better.")
    return [*lines, *selection_notes(dataset)]


def _finding(test: PrejudiceTest, dataset: Dataset, aside: str = "") -> str:
    given = test.independence.given
    among = f"Among people alike in {names(given, 5)}{aside}" if given else "Overall"
    on_gap = dataset.groups is not None and test.effect is not None and verdict.is_gap(test)
    sentence = _gap_finding(test, dataset) if on_gap else _dependence_finding(test, dataset)
    notes = [*verdict.reconciling(test), *verdict.driven_by(test)]
    if verdict.is_small(test):
        limit = f" of {wording.size(dataset, test.margin or 0, 'points')}" * on_gap
        notes.insert(0, f"The difference is real, but within the tolerance{limit}.")
    return " ".join([f"{among}, {sentence}.", *notes])


def _dependence_finding(test: PrejudiceTest, dataset: Dataset) -> str:
    link = f"{dataset.graph.outcome} depends on {dataset.graph.sensitive}"
    said = {"detected": link, "negligible": f"the data rule out that {link} to any sizeable degree"}
    size = f": {effect_cell(test)}" if test.effect and math.isfinite(test.effect.value) else ""
    return said.get(test.verdict, f"the data cannot tell whether {link}") + size


def _gap_finding(test: PrejudiceTest, dataset: Dataset) -> str:
    assert dataset.groups is not None and test.effect is not None
    graph, who, measure = dataset.graph, "the protected group", wording.measure(dataset)
    size = "" if math.isnan(test.effect.value) else wording.gap_clause(test.effect, dataset)
    if not test.independence.given:  # The first sentence names the group, and says what the brackets are.
        who += f" ({graph.sensitive} = {wording.values_of(graph, graph.sensitive, dataset.groups.named, 3)})"
        size = size.replace(" (", " (95% interval ", 1)
    if test.verdict != "detected":
        lead = "there is no sizeable gap" if test.verdict == "negligible" else "the data cannot tell"
        return lead + f": the {measure} of {who} is {size}" * bool(size)
    fares = f"{who} fares {_FARES.get(test.direction or '', 'differently')}"
    weak = verdict.rests_on_more(test)
    if test.direction == "mixed":
        fares, weak = f"{who} fares worse in some places and better in others", False
    if placed := verdict.varies(test) and test.local_gaps:
        fares += f"{', most clearly' * (not weak)} where {verdict.places(test, dataset, 2)}"
    join = ". On average its" if placed or weak or test.direction == "mixed" else ": its"
    return fares + f"{join} {measure} is {size}" * bool(size)


def groups_table(indices: ShownIndices) -> list[Block]:
    dataset, graph = indices.dataset, indices.dataset.graph
    if dataset.groups is None:
        return []
    groups = [group_figures(dataset, side, indices.min_cell) for side in (0, 1)]
    sides = [
        wording.values_of(graph, graph.sensitive, side, 3)
        for side in (dataset.groups.named, dataset.groups.other)
    ]
    weighted = "Weighted " * bool(dataset.design and dataset.design.weight_column)
    columns = {
        graph.sensitive + " ": [f"{sides[0]} (protected)", sides[1]],
        "People": [f"{g.people:,}" for g in groups],
    }
    if any(group.rows != group.people for group in groups):
        columns["Rows"] = [f"{group.rows:,}" for group in groups]
    last: list[str] = []
    if dataset.is_binary:
        rates = [wording.percents(*row) for row in indices.rates[["rate", "low", "high"]].to_numpy(float)]
        columns["Favourable"] = ["withheld" if g.favorable is None else f"{g.favorable:,}" for g in groups]
        columns[f"{weighted}rate (95% interval)".capitalize()] = [
            "withheld"
            if group.favorable is None
            else rate[0] + " ({1} to {2})".format(*rate) * ("nan" not in rate[1])
            for group, rate in zip(groups, rates, strict=True)
        ]
        columns["Ratio of rates"] = [wording.cell(indices["impact_ratio"], wording.ratios), ""]
    elif wording.in_amounts(dataset):
        last = ["Gap", *[""] * (len(columns) - 1)]
        for name in ("mean", "median"):
            own, other = (getattr(group, name) for group in groups)
            columns[f"{weighted}{name}".capitalize()] = wording.levels(dataset, own, other)
            share = f" ({1 - own / other:z.1%})" if other > 0 and wording.unprotected_mean(dataset) else ""
            gap = wording.numbers(dataset, other - own)[0] + wording.unit_of(dataset)
            last.append("withheld" if math.isnan(other - own) else gap + share)
    rows = [*map(list, zip(*columns.values(), strict=True)), *[last] * bool(last)]
    header = [name.strip() for name in columns]
    return [Table(header, rows, range(1, len(columns)), ["", "", "total"][: len(rows)])]


def effect_cell(test: PrejudiceTest) -> str:
    if test.dataset is not None and verdict.is_gap(test):
        return wording.gap_cell(test.dataset, test.effect)
    text = wording.cell(test.effect, lambda *sizes: [f"{size:z.2f}" for size in sizes])
    name = "correlation" if test.scale == "partial correlation" else "strength"
    return f"{name} {text}" if text[-1:].isdigit() or text.endswith(")") else text


def p_cells(test: PrejudiceTest) -> list[str]:
    return ["", ""] if test.exact else [wording.p_text(test.p_value), wording.p_text(test.p_adjusted)]


def findings_table(first: str, size: str, rows: Sequence[tuple[str, PrejudiceTest]]) -> Table:
    """``first`` and ``size`` head the columns of the rows' names and of the effects."""
    cells = [[name, verdict.verdict_of(test), effect_cell(test), *p_cells(test)] for name, test in rows]
    styles = [verdict.style_of(test) for _, test in rows]
    return Table([first, "Verdict", size, "p", "Adj. p"], cells, (2, 3, 4), styles)


def gap_heading(dataset: Dataset) -> str:
    return (
        wording.gap_heading(dataset).replace("the others", "Others") if wording.has_gap(dataset) else "Size"
    )


def findings(tests: Tests, indices: ShownIndices, conventional: Sequence[Conventional]) -> list[Block]:
    shown, notes = distinct(tests), []
    doubts: dict[str, list[str]] = {}
    for test in of_decisions(tests):
        if test.verdict == "inconclusive" or test.exact:
            doubts.setdefault(test.reason, []).append(verdict.topic(test))
    notes += [f"{'; '.join(topics)}: {reason}" for reason, topics in doubts.items()]
    notes.append(f"These kinds of prejudice are known, in order, as: {', '.join(map(verdict.term, shown))}.")
    checks = {}
    for each in conventional:  # For an amount, that on logarithms comes last.
        among = "among like people" if each.given else "overall"
        checks[among] = f"{among}, p {wording.p_text(each.p_value)} ({METHOD_NAMES[each.method]})"
    notes += [f"Conventional tests of the average: {'; '.join(checks.values())}."] * bool(checks)
    notes += dict.fromkeys(
        [*indices.remarks(), *([] if indices.withheld else filter(None, [t.withheld for t in shown]))]
    )
    table = findings_table(
        "Question", gap_heading(indices.dataset), [(verdict.topic(test), test) for test in shown]
    )
    return [table, Section("", notes, "quiet")]


def next_steps(tests: Tests, dataset: Dataset) -> list[str]:
    graph, steps = dataset.graph, []
    overall, alike, direct = (tests[kind] for kind in _ORDER[:3])
    found = [test.verdict == "detected" and not verdict.is_small(test) for test in (overall, alike, direct)]
    reversed_ = {overall.direction, alike.direction} == set(_FARES)
    if direct.exact and found[2]:
        steps.append(f"Take {graph.sensitive} out of the model's inputs, unless its use is meant and lawful.")
    if found[0] and not graph.explainable:
        steps.append("Name the accepted grounds and audit again, to see how much of the gap they explain.")
    elif found[0] and (alike.verdict == "negligible" or verdict.is_small(alike) or reversed_):
        grounds = names(graph.explainable, 5)
        steps.append(
            f"The overall gap goes with {grounds}. Confirm that such grounds are legitimate and unbiased."
        )
    if graph.explainable and found[1]:
        for local in alike.local_gaps[: verdict.varies(alike)]:
            level = wording.labelled(graph, local.column, local.level)
            steps.append(f"Review the decisions where {local.column} is {level}.")
        unused = names(dataset.unused_columns, 5)
        such_as = f", such as the unused columns {unused}" * bool(unused)
        remedy = " If not, work out the shortfalls." * (wording.in_amounts(dataset) and not reversed_)
        steps.append(f"Ask whether a legitimate ground was left out{such_as}.{remedy}")
    if graph.unexplainable and found[1] and direct.verdict == "negligible" and not direct.exact:
        others = names(graph.unexplainable, 5)
        steps.append(f"Review the use of {others}: with that held fixed too, the gap is gone.")
    if found[2] and not direct.exact and not found[1]:
        steps.append(f"Find out why {graph.sensitive} matters among people alike in every feature.")
    if any(map(verdict.is_small, (overall, alike, direct))):
        steps.append("Decide whether a gap within the tolerance matters here. If so, lower the tolerance.")
    if unsure := [test for test in of_decisions(tests) if test.verdict == "inconclusive"]:
        steps.append("Do not take an inconclusive answer for an all-clear." + _people_needed(unsure[0]))
    return as_steps(steps)


def as_steps(steps: Sequence[str]) -> list[str]:
    nothing = "Nothing here calls for action. Audit again when there are new decisions."
    return [f"- {step}" for step in steps or [nothing]]


def _people_needed(test: PrejudiceTest) -> str:
    if test.effect is None or not test.margin or not verdict.is_gap(test):
        return ""
    times = (_FOR_POWER * float(np.ptp(test.effect.interval())) / 2 / test.margin) ** 2
    if not 1.5 <= times < 1_000:
        return ""
    return f" If the groups are level, about {float(f'{times:.1g}'):.0f} times as many people would show it."


def about_data(dataset: Dataset) -> list[str]:
    """Who is compared with whom, on what, and who is left out."""
    graph, groups, outcomes = dataset.graph, dataset.groups, dataset.outcomes
    group, outcome = (
        partial(wording.values_of, graph, column) for column in (graph.sensitive, graph.outcome)
    )
    who = f"Compared: people with different values of {graph.sensitive}."
    if groups:
        who = f"Compared, by {graph.sensitive}: {group(groups.named)} (protected) with {group(groups.other)}."
    what = f"Outcome: {graph.outcome}."
    if outcomes:
        others = outcome(outcomes.other) or "nothing else"
        what = f"Outcome, by {graph.outcome}: {outcome(outcomes.named)} (favourable) against {others}."
    elif outcome_values(dataset) is not None:
        better = "less" if graph.lower_is_better else "more"
        what = f"Outcome: {graph.outcome}, of which {better} is taken to be better."
    roles = {"Accepted as grounds": graph.explainable, "Other features": graph.unexplainable}
    said = [who, what, *(f"{role}: {names(features)}." for role, features in roles.items() if features)]
    rows = f"Rows: {dataset.rows_used:,} used, {dataset.rows_dropped:,} left out"
    reasons = "; ".join(f"{count:,} because {reason}" for reason, count in dataset.dropped)
    said.append(f"{rows} ({reasons})." if reasons else f"{rows}.")
    lines = [" ".join(said), *wording.about_rows(dataset)]
    for sides, column in (groups, graph.sensitive), (outcomes, graph.outcome):
        if sides and sides.neither:
            lines.append(
                f"Values of {column} on neither side: {wording.values_of(graph, column, sides.neither)}."
            )
    return [*lines, *dataset.notes]


def page(title: str, said: list[str], body: list[Section], steps: list[str], data: list[str]) -> Section:
    """The summary of any kind of audit. Its last block points to the report, which leaves it out."""
    ending = [Section("What to do next", steps), Section("The data", [Section("", data, "quiet")])]
    return Section(title, [Section("The answer", said, "answer"), *body, *ending, _CAVEAT, _MORE])
