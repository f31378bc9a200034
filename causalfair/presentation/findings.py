"""An audit's findings in plain words, for the text page and the report alike."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from causalfair.data.dataset import Dataset
from causalfair.data.estimate import Estimate, Withheld
from causalfair.data.paths import OpenPath
from causalfair.errors import LimitError
from causalfair.inference.disclosure import ShownIndices
from causalfair.inference.evidence import percent
from causalfair.inference.prejudice import PrejudiceTest
from causalfair.jobs.audit import Audit
from causalfair.jobs.groups import GroupAudits

CAVEAT = (
    "These are statistical findings about these data, not legal ones. Ranges are 95% intervals. "
    "Inconclusive means that the data cannot tell; it is not an all-clear."
)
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


@dataclass(frozen=True)
class Finding:
    title: str
    verdict: str
    question: str
    sentences: tuple[str, ...]


def names(items: Iterable[str], most: int = 15) -> str:
    listed = list(items)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def kind_title(kind: str) -> str:
    return kind.replace("_", " ").capitalize() + " prejudice"


def headline(result: Audit) -> str:
    detected = {
        "against protected": "Prejudice detected against the protected group",
        "favours protected": "Prejudice detected in the protected group's favour",
    }
    standings = (*detected.values(), "Prejudice detected", "Inconclusive", "Negligible")
    by_standing: dict[str, list[str]] = {standing: [] for standing in standings}
    for kind, test in result.prejudice.items():
        if test.verdict != "not_applicable":
            found = detected.get(test.direction or "", "Prejudice detected")
            standing = found if test.verdict == "detected" else test.verdict.capitalize()
            by_standing[standing].append(kind.replace("_", " "))
    return " ".join(f"{standing}: {names(kinds)}." for standing, kinds in by_standing.items() if kinds)


def in_short(result: Audit) -> list[str]:
    """The two answers that most readers come for, without the names of the kinds."""
    overall, alike = result.prejudice["indirect"], result.prejudice["explainable_indirect"]
    lines = [f"Overall, {_outcome_in_words(overall, result.dataset)}."]
    if result.graph.explainable:
        lines.append(
            f"Among people alike in {names(result.graph.explainable, 5)}, "
            f"{_outcome_in_words(alike, result.dataset)}."
        )
    return lines


def _outcome_in_words(test: PrejudiceTest, dataset: Dataset) -> str:
    link = f"{dataset.graph.outcome} depends on {dataset.graph.sensitive}"
    if test.verdict == "negligible":
        return f"the data rule out that {link} to any sizeable degree"
    if test.verdict != "detected":
        return f"the data cannot tell whether {link}"
    if (
        dataset.groups
        and test.scale == "partial correlation"
        and test.effect
        and not isinstance(test.effect, Withheld)
        and not _spans_zero(test.effect)
    ):
        return f"{link}, and is {_side(test.effect.value)} on average in the protected group"
    if test.direction not in _FARES or test.effect is None or dataset.groups is None:
        return link + ", and which group fares better varies" * (test.direction == "mixed")
    who = f"{dataset.graph.sensitive} = {names(dataset.groups.named, 3)}"
    fares = f"the protected group ({who}) fares {_FARES[test.direction]}"
    if isinstance(test.effect, Withheld):
        return fares
    if _spans_zero(test.effect) and not test.local_gaps:
        return f"{fares} in some places, though not clearly on average"
    if _spans_zero(test.effect):
        clearest = test.local_gaps[0]
        return f"{fares} where {clearest.column} is {clearest.level}, though not clearly on average"
    return f"{fares}, by {abs(test.effect.value) * 100:.1f} percentage points"


def _spans_zero(effect: Estimate) -> bool:
    low, high = effect.interval()
    return low <= 0 <= high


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
    for sides, column in (groups, graph.sensitive), (outcomes, graph.outcome):
        if sides and sides.neither:
            lines.append(f"Values of {column} on neither side: {names(sides.neither)}.")
    return [*lines, *dataset.notes]


def readings(dataset: Dataset) -> list[str]:
    by_reading: dict[str, list[str]] = {}
    for name, column in dataset.columns.items():
        by_reading.setdefault(column.reading, []).append(name)
    lines = [f"Read as {reading}: {names(columns)}." for reading, columns in by_reading.items()]
    return lines + [f"Columns that took no part: {names(dataset.unused_columns, 40)}."] * bool(
        dataset.unused_columns
    )


def findings(result: Audit) -> list[Finding]:
    """One for each distinct test; kinds that come to the same test share one."""
    same_test: dict[object, list[PrejudiceTest]] = {}
    for kind in (
        "indirect",
        "explainable_indirect",
        "direct",
        "explainable_direct",
        "latent",
        "explainable_latent",
    ):
        test = result.prejudice[kind]
        same_test.setdefault((test.independence, test.exact), []).append(test)
    return [_finding(tests, result.dataset) for tests in same_test.values()]


def _finding(tests: list[PrejudiceTest], dataset: Dataset) -> Finding:
    test, kinds = tests[0], [each.kind for each in tests]
    sentences = _sentences(test, dataset)
    if "direct" in kinds and test.verdict == "detected" and not test.exact:
        held = names(test.independence.given, 40) or "nothing"
        unused = f", such as the unused columns {names(dataset.unused_columns)}" * bool(
            dataset.unused_columns
        )
        sentences.append(
            f"Held fixed: {held}. Anything else that the decision rests on might explain it{unused}."
        )
    title = " = ".join(kind.replace("_", " ") for kind in kinds).capitalize() + " prejudice"
    return Finding(title, test.verdict.replace("_", " "), _question(test), tuple(sentences))


def _question(test: PrejudiceTest) -> str:
    claim = test.independence
    if not claim.others:
        return ""
    if test.exact:
        return f"Does the model decide differently when only {claim.first} is changed?"
    among = f" among people alike in {names(claim.given)}" if claim.given else ""
    if "latent" in test.kind:
        return f"Is anything about {claim.first} revealed by {names(claim.others)}{among}?"
    return f"Does {names(claim.others)} depend on {claim.first}{among}?"


def _sentences(test: PrejudiceTest, dataset: Dataset | None) -> list[str]:
    sentences = [test.reason]
    in_points = dataset is not None and dataset.is_binary and test.scale == "gap"
    if test.effect is not None and not math.isnan(test.effect.value):
        if in_points and test.effect.interval() == (-1, 1):
            sentences.append("The gap could be of any size.")
        elif in_points:
            sentences.append(f"The protected group's favourable rate is {lower_or_higher(test.effect)}.")
        else:
            low, high = test.effect.interval()
            scale = "" if test.scale == "gap" else ", where 0 is none and 1 is complete"
            subject = test.scale if test.scale == "Cramér's V" else f"The {test.scale}"
            subject = subject if test.independence.given else subject.replace("partial ", "")
            sentences.append(f"{subject} is {test.effect.value:z.3f} ({low:z.3f} to {high:z.3f}){scale}.")
        sentences += [f"Note: {test.effect.note}."] * bool(test.effect.note)
    uneven = test.direction == "mixed" or (test.effect is not None and _spans_zero(test.effect))
    if in_points and test.local_gaps and uneven:
        places = [
            f"{local.column} is {local.level} ({abs(local.gap) * 100:.1f} points {_side(local.gap)})"
            for local in test.local_gaps[:3]
        ]
        sentences.append(f"It is clearest where {'; '.join(places)}.")
    if test.direction == "favours protected":
        sentences.append("The difference is in the protected group's favour.")
    if test.direction == "mixed":
        sentences.append("It runs against the protected group in some places, and in its favour in others.")
    if test.p_adjusted is not None and not test.exact:
        p_value = "below 0.0001" if test.p_adjusted < 1e-4 else f"{test.p_adjusted:.2g}"
        name = "P-value" if dataset is None and test.p_adjusted == test.p_value else "Adjusted p-value"
        sentences.append(f"{name} {p_value}; {percent(test.overlap)} of rows could be compared.")
    return sentences + [test.withheld] * bool(test.withheld)


def _side(gap: float) -> str:
    return "higher" if gap < 0 else "lower"


def lower_or_higher(gap: Estimate) -> str:
    """A gap, unprotected minus protected, as the protected group's standing."""
    low, high = gap.interval()
    if _spans_zero(gap):
        span = f"from {-low * 100:.1f} higher to {high * 100:.1f} lower"
    else:
        span = " to ".join(f"{end * 100:.1f}" for end in sorted([abs(low), abs(high)]))
    return f"{abs(gap.value) * 100:.1f} percentage points {_side(gap.value)} ({span})"


def describe_test(test: PrejudiceTest) -> str:
    return " ".join([f"{kind_title(test.kind)}: {test.verdict}.", _question(test), *_sentences(test, None)])


def describe_indices(indices: ShownIndices) -> str:
    lines = [f"{name:31}{estimate}" for name, estimate in indices.items()]
    return "\n".join(filter(None, [*lines, indices.withheld]))


def sizes(result: Audit) -> list[str]:
    """The groups' rates, and how the gap between them splits."""
    indices, lines = result.indices.shown(), []
    if result.dataset.is_binary:
        for group, rate in indices.rates.iterrows():
            figures = f"{people(rate['rows'])}, rate withheld"
            if not math.isnan(rate["rate"]):
                figures = (
                    f"{rate['favorable']:,} of {rate['rows']:,} favourable, "
                    f"{rate['rate']:.1%} ({rate['low']:.1%} to {rate['high']:.1%})"
                )
            lines.append(f"{result.graph.sensitive} = {group}: {figures}.")
    meanings = {"cv_score": "Gap, unprotected minus protected (CV score)"}
    if result.graph.explainable:
        meanings |= {
            "explained_gap": "  explained by the accepted grounds",
            "unexplained_gap": "  left unexplained",
        }
        if "unmatched_gap" in indices and indices["unmatched_gap"].value != 0:
            meanings["unmatched_gap"] = "  among people with no like case in the other group"
    meanings |= {
        "impact_ratio": "Impact ratio, protected over unprotected",
        "npi": "Normalised prejudice index",
        "association": "Association (correlation or Cramér's V)",
        "conditional_association": "  with the accepted grounds held fixed",
    }
    lines += [f"{meaning}: {indices[name]}" for name, meaning in meanings.items() if name in indices]
    lines += [indices.withheld] * bool(indices.withheld)
    return lines + ([str(result.diagnostics)] if result.diagnostics else [])


def paths(result: Audit) -> list[str]:
    graph = result.graph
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


def not_done(result: Audit) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for part, reason in result.not_done.items():
        by_reason.setdefault(reason, []).append(PART_TITLES[part])
    return [f"{'; '.join(titles)}. {reason}" for reason, titles in by_reason.items()]


def group_introduction(result: GroupAudits) -> list[str]:
    return [
        f"Each group in turn is taken as protected, and compared with {names(result.reference)}. "
        "The tests are corrected together: "
        "wholly fair "
        f"data would give a finding in at most {result.options.significance:.0%} of such audits.",
        *comparison(result.dataset)[1:],
    ]
