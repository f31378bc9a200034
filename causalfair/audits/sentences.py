"""The body and the appendix of an audit's report, which follow its summary."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from causalfair import __version__
from causalfair.audits import opening
from causalfair.audits.conventional import Conventional
from causalfair.audits.opening import Tests
from causalfair.data.dataset import Dataset
from causalfair.display.document import Block, Chart, Section, Table
from causalfair.errors import LimitError
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.paths import OpenPath
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.results import verdict, wording
from causalfair.prejudice.results.indices import ShownIndices
from causalfair.prejudice.results.verdict import PrejudiceTest
from causalfair.prejudice.results.wording import names

PART_TITLES = {
    "contributions": "What accounts for the gap",
    "remedy": "What it costs to close the gap",
    "decomposition": "Which paths carry the gap",
    "causation": "Causes, assuming only what the graph declares",
    "causation_if_exogenous": "Causes, if the group were as good as randomly assigned",
    "sensitivity": "What a hidden confounder could change",
    "proxies": "Features that could stand in for the group",
    "graph_fit": "Whether the data fit the graph",
    "rules": "Contexts with worse treatment",
    "situations": "People refused where comparable people were accepted",
}
ASKED_FOR = ("remedy", "rules", "situations")
_ASSUMPTIONS = {
    "fisher": "Fisher's test is two-sided, and assumes that people are independent.",
    "mantel_haenszel": "Mantel-Haenszel has no continuity correction, and assumes one odds ratio in every "
    "stratum, so gaps of opposite sign cancel.",
    "logistic": "Logistic regression assumes that each feature adds a straight line, or a constant for each "
    "category, to the log odds, and that one odds ratio holds for everyone.",
    "least_squares": "Least squares assumes that each feature adds a straight line, or a constant for each "
    "category, with one gap and one spread for everyone. With nothing held fixed it is Student's t test.",
    "log_least_squares": "On logarithms it assumes the same of percentages.",
}


def findings(tests: Tests, dataset: Dataset) -> list[Section]:
    return [_finding(test, dataset) for test in opening.distinct(tests)]


def _finding(test: PrejudiceTest, dataset: Dataset) -> Section:
    said = [f"Verdict: {verdict.verdict_of(test)}.", *verdict.sentences(test, dataset)]
    graph, term = dataset.graph, verdict.term(test)
    if test.kind == "explainable_indirect" and not graph.unexplainable:
        term += " and, as there are no other features, direct"
    notes = [f"{verdict.TERM} {term}. Method: {test.method}."]
    blocks = " ".join(said), Section("", notes, "quiet")
    return Section(verdict.question(test), blocks, f"finding {verdict.style_of(test)}")


def why_unexplained_differs(test: PrejudiceTest, indices: ShownIndices) -> list[str]:
    dataset, unexplained = indices.dataset, indices["unexplained_gap"].value
    if test.effect is None or math.isnan(test.effect.value + unexplained):
        return []
    if len(set(wording.numbers(dataset, unexplained, test.effect.value))) == 1:
        return []
    return [
        "The unexplained part is not quite the adjusted gap of the summary. It weights each kind of person "
        "by their numbers, so that the parts add up. The summary's gives most weight where both groups are "
        "common, which is more precise, and is the one that the verdict rests on. They differ by chance, "
        "and where the gap varies."
    ]


def conventional(analyses: Sequence[Conventional], tests: Tests, dataset: Dataset) -> Section:
    """Each textbook analysis beside the test of the same question."""
    rows, clash = [], []
    for each in analyses:
        ours = tests["explainable_indirect" if each.given else "indirect"]
        cells = [opening.METHOD_NAMES[each.method], _figure(each, dataset), wording.p_text(each.p_value)]
        rows.append([verdict.topic(ours), *cells, wording.p_text(ours.p_value)])
        if (each.p_value <= 0.05) != (ours.verdict == "detected"):
            clash.append("does" if ours.verdict == "detected" else "does not")
    notes = [
        "These are for another expert to check, and no verdict rests on them. The figure is for being in the "
        "protected group. It differs from the gaps above because it rests on these assumptions.",
        assumptions(analyses),
    ]
    if dataset.design is not None:
        notes.append(
            "The fits use any weights, and their standard errors allow for how the rows were sampled."
        )
    if "does" in clash:
        notes.append(
            "This audit can make a finding where they make none, as it also looks for gaps that vary."
        )
    if "does not" in clash:
        notes.append(
            "They can reject where this audit does not, as it allows for its other tests, for missing "
            "values, and for features that do not act in straight lines."
        )
    table = Table(["Question", "Method", "Figure (95% interval)", "Its p", "This audit's p"], rows, (3, 4))
    return Section("The conventional analysis", [table, Section("", notes, "quiet")] if rows else [])


def assumptions(analyses: Sequence[Conventional]) -> str:
    return " ".join(dict.fromkeys(_ASSUMPTIONS[each.method] for each in analyses))


def _figure(analysis: Conventional, dataset: Dataset) -> str:
    figures, name = [analysis.value, analysis.low, analysis.high], "coefficient"
    if math.isnan(analysis.value):
        return ""
    if analysis.method == "least_squares":
        texts = wording.numbers(dataset, *figures)
    elif analysis.method == "log_least_squares":
        texts = [f"{figure:z.4f}" for figure in figures]
    else:
        name, texts = "odds ratio", [f"{figure:,.3f}" for figure in figures]
    return f"{name} {texts[0]}" + " ({1} to {2})".format(*texts) * (not math.isnan(analysis.low))


def graph_chart(graph: FairnessGraph) -> Chart:
    return Chart("graph", "The declared graph, coloured by role", graph.plot)


def graph_section(graph: FairnessGraph) -> Section:
    return Section("The declared graph", [graph_chart(graph), *_paths(graph)] if graph.has_edges else [])


def _paths(graph: FairnessGraph) -> list[str]:
    try:
        listed = graph.paths()
    except LimitError as too_many:
        return [str(too_many)]
    lines = [f"{path}: {path.kind}, {_origin(path)}" for path in listed[:10]]
    lines += [f"and {len(listed) - 10:,} more paths"] * (len(listed) > 10)
    return lines or [f"The graph has no open path between {graph.sensitive} and {graph.outcome}."]


def _origin(path: OpenPath) -> str:
    if path.causal:
        return "causal"
    return "caused by the outcome" if path.source == path.nodes[-1] else "through a common cause"


def says_something(name: str, parts: Mapping[str, Any], tests: Tests) -> bool:
    """A part that rules nothing out, or that speaks of a finding which was not made, is left off the page."""
    part = parts[name]
    if name in ("causation", "causation_if_exogenous"):
        ends = part.ps.lower.value, part.ps.upper.value
        own = parts.get("causation")
        repeated = (
            name != "causation" and own and math.dist(ends, (own.ps.lower.value, own.ps.upper.value)) < 1e-9
        )
        return bool(getattr(part, "contradiction", "")) or (
            (ends[0] > 0 or ends[1] < 1 - 1e-9) and not repeated
        )
    if name == "sensitivity":
        against = any(
            tests[kind].direction == "against protected" for kind in ("indirect", "explainable_indirect")
        )
        return against and bool(part.breaking_point.interval()[0] > 1)
    if name == "proxies":
        return any(proxy.carries for proxy in part.ranking)
    if name == "graph_fit":
        return bool(part.tests or part.constraints)
    return name != "contributions" or len(part) > 0


def preface(name: str, dataset: Dataset) -> list[str]:
    """What a reader needs before a causal part, whose figures would seem to clash with the summary."""
    if name == "decomposition":
        return [
            "This rests on the declared graph. Its direct part differs from the summary's adjusted gap "
            "because it holds fixed every feature on the paths, and averages over one group alone."
        ]
    total = (
        "This counts what runs through accepted grounds too, so it can be large beside a small adjusted gap."
    )
    return [total] * (name in ("causation", "causation_if_exogenous") and bool(dataset.graph.explainable))


def nested(name: str, part: Section, dataset: Dataset) -> Section:
    """A part's document under the audit's title for it, with the user's labels and without repeats."""
    said, relabel = wording.about_rows(dataset), _relabelling(dataset.graph)

    def tidied(block: Block) -> Block:
        if isinstance(block, Section):
            return replace(block, blocks=[tidied(each) for each in block.blocks if each not in said])
        return relabel(_in_units(name, block, dataset)) if isinstance(block, str) else block

    blocks = part.blocks
    if len(blocks) == 1 and isinstance(blocks[0], Section):
        blocks = blocks[0].blocks
    own = [tidied(block) for block in blocks if block not in said]
    return Section(PART_TITLES[name], [*preface(name, dataset), *own])


def _in_units(name: str, text: str, dataset: Dataset) -> str:
    """The causal results write shares as fractions. A report has gaps in points, and shares in per cent."""
    if not dataset.is_binary or name not in ("decomposition", "causation", "causation_if_exogenous"):
        return text

    def rescaled(found: re.Match[str]) -> str:
        value, low, high = (f"{100 * float(figure):z.1f}" for figure in found.groups())
        if name == "decomposition":
            return f"{value} points (95% interval {low} to {high})"
        return f"{value}% (95% interval {low}% to {high}%)"

    return re.sub(r"({0}) \(95% interval ({0}) to ({0})\)".format(r"-?\b\d\.\d{4}"), rescaled, text)


def _relabelling(graph: FairnessGraph) -> Callable[[str], str]:
    """Other results write a value as "column = code"."""
    pattern = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, graph.labels))}) = ([\w-]+(?:\.\d+)?)")

    def relabel(text: str) -> str:
        return pattern.sub(lambda at: f"{at[1]} = {wording.labelled(graph, at[1], at[2])}", text)

    return relabel if graph.labels else str


def not_shown(reasons: Mapping[str, str], silent: Sequence[str]) -> Section:
    by_reason: dict[str, list[str]] = {}
    for part, reason in reasons.items():
        by_reason.setdefault(reason, []).append(PART_TITLES[part])
    if silent := [PART_TITLES[name] for name in silent if name != "contributions"]:
        by_reason["Worked out, but with nothing to add here. The JSON has the figures."] = silent
    return Section(
        "What is not shown, and why", [f"{'; '.join(titles)}. {why}" for why, titles in by_reason.items()]
    )


def verdict_rules(options: Options) -> str:
    return (
        f"Detected means that the adjusted p-value is at most {options.significance:g}. The tests of "
        "decisions are corrected together, so wholly fair decisions give a finding in at most "
        f"{100 * options.significance:g}% of such audits. Negligible means that there is no finding, and "
        f"that the data rule out a gap past the tolerance: at most {100 * options.tolerance:g} percentage "
        f"points, or {100 * options.tolerance:g}% of the unprotected mean for an amount. That the features "
        "reveal a group is no accusation, and is tested apart."
    )


def methods(indices: ShownIndices, options: Options) -> Section:
    dataset = indices.dataset
    # With nothing held fixed, these repeat the others.
    repeats = ("conditional_", "explained", "unexplained", "unmatched", "relative_un")
    rows = [
        (name, wording.index_text(dataset, name, index).replace("95% interval ", ""), index.method)
        for name, index in indices.items()
        if dataset.graph.explainable or not name.startswith(repeats)
    ]
    table = Table(("Index", "Value (95% interval)", "Method"), rows, ())
    return Section("Methods, and every index", [verdict_rules(options), *[table] * bool(rows)])


def settings(options: Options) -> dict[str, Any]:
    """The options as plain values. A learner is given by its ``repr``."""
    return {
        name: " ".join(repr(value).split()) if name == "learner" and value is not None else value
        for name, value in vars(options).items()
    }


def provenance(dataset: Dataset, options: Options, fingerprint: str | None, **arguments: Any) -> Section:
    """How each column was read, and all that it takes to repeat the run."""
    by_reading: dict[str, list[str]] = {}
    for name, column in dataset.columns.items():
        by_reading.setdefault(column.reading, []).append(name)
    lines = [f"Read as {reading}: {names(columns)}." for reading, columns in by_reading.items()]
    if dataset.unused_columns:
        lines.append(f"Columns that took no part: {names(dataset.unused_columns, 40)}.")
    rows = {
        "causalfair": __version__,
        "file": ", ".join(file.name for file in dataset.files),
        "data fingerprint": f"{fingerprint} (SHA-256 of the rows used)"
        if fingerprint
        else "withheld for privacy",
    }
    for name, value in (arguments | settings(options) | {"graph": dataset.graph.to_dict()}).items():
        rows[name] = "" if value is None else json.dumps(value, ensure_ascii=False, default=str)
    return Section(
        "To repeat this run", [*lines, Table((), [row for row in rows.items() if row[1]], ())], "record"
    )
