"""The sentences and sections of an audit's document."""

import json
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from causalfair import __version__
from causalfair.data.dataset import Dataset
from causalfair.display.document import Chart, Section, Table
from causalfair.display.text import WIDTH
from causalfair.errors import LimitError
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.paths import OpenPath
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.results import verdict, wording
from causalfair.prejudice.results.indices import ShownIndices
from causalfair.prejudice.results.verdict import PrejudiceTest
from causalfair.prejudice.results.wording import names
from causalfair.stats.estimate import Withheld

Tests = Mapping[str, PrejudiceTest]

_CAVEAT = (
    "These are statistical findings about these data, not legal ones. Ranges are 95% intervals. "
    "Inconclusive means that the data cannot tell; it is not an all-clear."
)
PAGE_CAVEAT = Section("", [_CAVEAT], "quiet", printed=False)
PRINTED_CAVEAT = Section("", textwrap.wrap(_CAVEAT, WIDTH), on_page=False)
PART_TITLES = {
    "decomposition": "Which paths carry the gap",
    "causation": "Causes, assuming only what the graph declares",
    "causation_if_exogenous": "Causes, if the group were as good as randomly assigned",
    "sensitivity": "What a hidden confounder could change",
    "proxies": "Proxies",
    "graph_fit": "Whether the data fit the graph",
    "rules": "Contexts with worse treatment",
    "situations": "People refused where their likes were accepted",
}
_FARES = {"against protected": "worse", "favours protected": "better"}
_LIES = {"against protected": "lower", "favours protected": "higher"}
_ORDER = ("indirect", "explainable_indirect", "direct", "explainable_direct", "latent", "explainable_latent")


def headline(tests: Tests, dataset: Dataset) -> str:
    detected = {
        "against protected": "Prejudice detected against the protected group",
        "favours protected": "Prejudice detected in the protected group's favour",
    }
    revealing = f"The features reveal {dataset.graph.sensitive}, which is no accusation"
    standings = (*detected.values(), "Prejudice detected", "Inconclusive", "Negligible", revealing)
    by_standing: dict[str, list[str]] = {standing: [] for standing in standings}
    for kind, test in tests.items():
        if test.verdict != "not_applicable":
            found = (
                revealing if test.about_features else detected.get(test.direction or "", "Prejudice detected")
            )
            standing = found if test.verdict == "detected" else test.verdict.capitalize()
            by_standing[standing].append(kind.replace("_", " "))
    return " ".join(f"{standing}: {names(kinds)}." for standing, kinds in by_standing.items() if kinds)


def in_short(tests: Tests, dataset: Dataset) -> list[str]:
    """The two answers that most readers come for, without the names of the kinds."""
    overall, alike = tests["indirect"], tests["explainable_indirect"]
    lines = [f"Overall, {_outcome_in_words(overall, dataset)}."]
    if dataset.graph.explainable:
        lines.append(
            f"Among people alike in {names(dataset.graph.explainable, 5)}, "
            f"{_outcome_in_words(alike, dataset)}."
        )
    return [
        " ".join([line, *verdict.driven_by(test)])
        for line, test in zip(lines, (overall, alike), strict=False)
    ]


def _outcome_in_words(test: PrejudiceTest, dataset: Dataset) -> str:
    link = f"{dataset.graph.outcome} depends on {dataset.graph.sensitive}"
    if test.verdict == "negligible":
        return f"the data rule out that {link} to any sizeable degree"
    if test.verdict != "detected":
        return f"the data cannot tell whether {link}"
    if test.direction not in _FARES or test.effect is None or dataset.groups is None:
        return link + ", and which group fares better varies" * (test.direction == "mixed")
    who = f"the protected group ({dataset.graph.sensitive} = {names(dataset.groups.named, 3)})"
    fares = f"{who} fares {_FARES[test.direction]}"
    if wording.in_amounts(dataset):
        fares = f"{dataset.graph.outcome} is {_LIES[test.direction]} in {who}"
    if isinstance(test.effect, Withheld):
        return fares
    if wording.spans_zero(test.effect) and (test.local_gaps or test.withheld):
        places = [f"where {local.column} is {local.level}" for local in test.local_gaps]
        return f"{fares} {[*places, 'in some places'][0]}, though not clearly on average"
    return (
        f"{fares}, by {wording.size(dataset, test.effect.value)}{wording.share(dataset, test.effect.value)}"
    )


def comparison(dataset: Dataset) -> list[str]:
    """Who is compared with whom, on what, and who is left out."""
    graph, groups, outcomes = dataset.graph, dataset.groups, dataset.outcomes
    who = f"Compared: people with different values of {graph.sensitive}."
    if groups:
        who = f"Compared, by {graph.sensitive}: {names(groups.named)} (protected) with {names(groups.other)}."
    what = f"Outcome: {graph.outcome}."
    if outcomes:
        others = names(outcomes.other) or "nothing else"
        what = f"Outcome, by {graph.outcome}: {names(outcomes.named)} (favourable) against {others}."
    lines = [who, what]
    for role, features in (
        ("Accepted as grounds (explainable)", graph.explainable),
        ("Other features", graph.unexplainable),
    ):
        lines += [f"{role}: {names(features)}."] * bool(features)
    rows = f"Rows: {dataset.rows_used:,} used, {dataset.rows_dropped:,} left out"
    reasons = "; ".join(f"{count:,} because {reason}" for reason, count in dataset.dropped)
    lines.append(f"{rows} ({reasons})." if reasons else f"{rows}.")
    lines += wording.about_rows(dataset)
    for sides, column in (groups, graph.sensitive), (outcomes, graph.outcome):
        if sides and sides.neither:
            lines.append(f"Values of {column} on neither side: {names(sides.neither)}.")
    return [*lines, *dataset.notes]


def findings(tests: Tests, dataset: Dataset) -> list[Section]:
    """One for each distinct test; kinds that come to the same test share one."""
    same_test: dict[object, list[str]] = {}
    for kind in _ORDER:
        same_test.setdefault((tests[kind].independence, tests[kind].exact), []).append(kind)
    return [_finding(tests[kinds[0]], kinds, dataset) for kinds in same_test.values()]


def _finding(test: PrejudiceTest, kinds: Sequence[str], dataset: Dataset) -> Section:
    said = verdict.sentences(test, dataset, alone=False)
    if "direct" in kinds and test.verdict == "detected" and not test.exact:
        held, unused = names(test.independence.given, 40) or "nothing", names(dataset.unused_columns)
        such_as = f", such as the unused columns {unused}" if unused else ""
        said.append(
            f"Held fixed: {held}. Anything else that the decision rests on might explain it{such_as}."
        )
    title = f"{' = '.join(kinds).capitalize()} prejudice: {test.verdict.upper()}".replace("_", " ")
    blocks = Section("", [verdict.question(test)], "question"), " ".join(said)
    return Section(title, blocks, f"finding {test.verdict}{' features' * test.about_features}")


def sizes(indices: ShownIndices) -> list[str]:
    """The groups' rates, and how the gap between them splits."""
    dataset, lines = indices.dataset, []
    weighted = "weighted " if dataset.design and dataset.design.weight_column else ""
    if dataset.is_binary:
        for group, rate in indices.rates.iterrows():
            figures = f"{wording.people(rate['rows'])}, rate withheld"
            if not math.isnan(rate["rate"]):
                figures = (
                    f"{rate['favorable']:,} of {rate['rows']:,} favourable, "
                    f"{weighted}{rate['rate']:.1%} ({rate['low']:.1%} to {rate['high']:.1%})"
                )
            lines.append(f"{dataset.graph.sensitive} = {group}: {figures}.")
    meanings = {"cv_score": "Gap, unprotected minus protected (CV score)"}
    if wording.in_amounts(dataset):
        meanings = {
            "cv_score": f"Gap in mean {dataset.graph.outcome}, unprotected minus protected",
            "relative_gap": "  as a share of the unprotected mean",
        }
    if dataset.graph.explainable:
        meanings |= {
            "explained_gap": "  explained by the accepted grounds",
            "unexplained_gap": "  left unexplained",
            "relative_unexplained_gap": "  left unexplained, as a share of the unprotected mean",
        }
        if "unmatched_gap" in indices and indices["unmatched_gap"].value != 0:
            meanings["unmatched_gap"] = "  among people with no like case in the other group"
            meanings["unmatched_gap"] += ", or not compared" * bool(indices.not_compared)
    meanings |= {
        "impact_ratio": "Impact ratio, protected over unprotected",
        "npi": "Normalised prejudice index",
        "association": "Association (correlation or Cramér's V)",
        "conditional_association": "  with the accepted grounds held fixed",
    }
    if wording.unprotected_mean(dataset) is None:
        meanings = {name: meaning for name, meaning in meanings.items() if name not in wording.SHARES}
    lines += [
        f"{meaning}: {wording.index_text(dataset, name, indices[name])}"
        for name, meaning in meanings.items()
        if name in indices
    ]
    lines += indices.remarks()
    return lines + ([str(indices.diagnostics)] if indices.diagnostics else [])


def graph_chart(graph: FairnessGraph) -> Chart:
    return Chart("graph", "The declared graph, coloured by role", graph.plot)


def paths(graph: FairnessGraph) -> list[str]:
    if not graph.has_edges:
        return ["No edges were declared, so nothing is assumed about what causes what."]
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


def nested(name: str, part: Section, dataset: Dataset) -> Section:
    """A part's document under the audit's title for it, without what the top of the page says."""
    said = wording.about_rows(dataset)

    def pruned(section: Section) -> Section:
        kept = [block for block in section.blocks if block not in said]
        return replace(section, blocks=[pruned(each) if isinstance(each, Section) else each for each in kept])

    return Section(PART_TITLES[name], pruned(part).blocks)


def not_done(reasons: Mapping[str, str]) -> Section:
    by_reason: dict[str, list[str]] = {}
    for part, reason in reasons.items():
        by_reason.setdefault(reason, []).append(PART_TITLES[part])
    lines = [f"{'; '.join(titles)}. {reason}" for reason, titles in by_reason.items()]
    return Section("Not done", lines, page_title="What could not be done, and why")


def methods(tests: Tests, indices: ShownIndices) -> Section:
    dataset, rows = indices.dataset, []
    for kind, test in tests.items():
        if effect := test.effect:
            value = wording.gap_text(dataset, effect) if test.scale == "gap" else str(effect)
            rows.append((kind.replace("_", " "), value, f"{test.method}; {effect.method}"))
    for name, index in indices.items():
        rows.append((name.replace("_", " "), wording.index_text(dataset, name, index), index.method))
    return Section("Every index, and the methods", [Table(("Name", "Value", "Method"), rows)], printed=False)


def settings(options: Options) -> dict[str, Any]:
    """The options as plain values. A learner is given by its ``repr``."""
    return {
        name: " ".join(repr(value).split()) if name == "learner" and value is not None else value
        for name, value in vars(options).items()
    }


def provenance(dataset: Dataset, options: Options, fingerprint: str | None) -> Section:
    """How each column was read and, on the page, all that it takes to repeat the run."""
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
    for name, value in (settings(options) | {"graph": dataset.graph.to_dict()}).items():
        rows[name] = json.dumps(value, ensure_ascii=False, default=str)
    table = Table((), [row for row in rows.items() if row[1]])
    return Section("Columns", [*lines, Section("", [table], printed=False)], page_title="To repeat this run")


def group_introduction(dataset: Dataset, reference: Sequence[str], options: Options) -> list[str]:
    return [
        f"Each group in turn is taken as protected, and compared with {names(reference)}. "
        "The tests of decisions are corrected together: wholly fair decisions would give a finding in "
        f"at most {options.significance:.0%} of such audits. Latent prejudice is a property of the "
        "features, and is corrected apart from them.",
        *comparison(dataset)[1:],
    ]


def group(name: str, tests: Tests, indices: ShownIndices) -> Section:
    summary = Section("", in_short(tests, indices.dataset), "headline")
    return Section(name, [summary, headline(tests, indices.dataset), *sizes(indices)])
