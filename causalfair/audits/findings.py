"""An audit's findings in plain words, for the text page and the report alike."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from causalfair.audits import units
from causalfair.audits.audit import Audit
from causalfair.audits.groups import GroupAudits
from causalfair.data.dataset import Dataset
from causalfair.errors import LimitError
from causalfair.graph.paths import OpenPath
from causalfair.prejudice.disclosure import ShownIndices
from causalfair.prejudice.evidence import NotCompared, percent
from causalfair.prejudice.verdicts import PrejudiceTest
from causalfair.stats.estimate import Estimate, Withheld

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
_LIES = {"against protected": "lower", "favours protected": "higher"}


@dataclass(frozen=True)
class Finding:
    title: str
    verdict: str
    question: str
    sentences: tuple[str, ...]
    about_features: bool


def names(items: Iterable[str], most: int = 15) -> str:
    listed = list(items)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def kind_title(kind: str) -> str:
    return kind.replace("_", " ").capitalize() + " prejudice"


def about_features(test: PrejudiceTest) -> bool:
    """Latent prejudice is a property of the features, whatever the decisions."""
    return test.kind in ("latent", "explainable_latent")


def headline(result: Audit) -> str:
    detected = {
        "against protected": "Prejudice detected against the protected group",
        "favours protected": "Prejudice detected in the protected group's favour",
    }
    revealing = f"The features reveal {result.graph.sensitive}, which is no accusation"
    standings = (*detected.values(), "Prejudice detected", "Inconclusive", "Negligible", revealing)
    by_standing: dict[str, list[str]] = {standing: [] for standing in standings}
    for kind, test in result.prejudice.items():
        if test.verdict != "not_applicable":
            found = (
                revealing
                if about_features(test)
                else detected.get(test.direction or "", "Prejudice detected")
            )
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
    return [" ".join([line, *_driven_by(test)]) for line, test in zip(lines, (overall, alike), strict=False)]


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
    if units.in_amounts(dataset):
        fares = f"{dataset.graph.outcome} is {_LIES[test.direction]} in {who}"
    if isinstance(test.effect, Withheld):
        return fares
    if _spans_zero(test.effect) and (test.local_gaps or test.withheld):
        places = [f"where {local.column} is {local.level}" for local in test.local_gaps]
        return f"{fares} {[*places, 'in some places'][0]}, though not clearly on average"
    return f"{fares}, by {units.size(dataset, test.effect.value)}{units.share(dataset, test.effect.value)}"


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
    lines += left_out(dataset)
    for sides, column in (groups, graph.sensitive), (outcomes, graph.outcome):
        if sides and sides.neither:
            lines.append(f"Values of {column} on neither side: {names(sides.neither)}.")
    return [*lines, *dataset.notes]


def left_out(dataset: Dataset) -> list[str]:
    counts = [f"{group} {count:,}" for group, count in dataset.left_out.items() if count or dataset.groups]
    line = f"Left out for lack of a usable outcome, by {dataset.graph.sensitive}: {'; '.join(counts)}."
    return [line] * any(dataset.left_out.values())


def part_lines(result: Audit, name: str) -> list[str]:
    """Without what the top of the page has said."""
    said = left_out(result.dataset)
    return [line for line in str(result.parts[name]).splitlines() if line not in said]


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
    sentences = _sentences(test, dataset, alone=False)
    if "direct" in kinds and test.verdict == "detected" and not test.exact:
        held = names(test.independence.given, 40) or "nothing"
        unused = f", such as the unused columns {names(dataset.unused_columns)}" * bool(
            dataset.unused_columns
        )
        sentences.append(
            f"Held fixed: {held}. Anything else that the decision rests on might explain it{unused}."
        )
    title = " = ".join(kind.replace("_", " ") for kind in kinds).capitalize() + " prejudice"
    return Finding(
        title, test.verdict.replace("_", " "), _question(test), tuple(sentences), about_features(test)
    )


def _question(test: PrejudiceTest) -> str:
    claim = test.independence
    if not claim.others:
        return ""
    if test.exact:
        return f"Does the model decide differently when only {claim.first} is changed?"
    among = f" among people alike in {names(claim.given)}" if claim.given else ""
    if about_features(test):
        return f"Is anything about {claim.first} revealed by {names(claim.others)}{among}?"
    return f"Does {names(claim.others)} depend on {claim.first}{among}?"


def _sentences(test: PrejudiceTest, dataset: Dataset, alone: bool) -> list[str]:
    sentences = [test.reason]
    if about_features(test) and test.verdict == "detected":
        sentences.append("This is a property of the features, and no accusation against the decisions.")
    is_gap = (
        test.scale == "gap" and not about_features(test) and (dataset.is_binary or units.in_amounts(dataset))
    )
    if test.effect is not None and not math.isnan(test.effect.value):
        sentences.append(_gap(test.effect, dataset) if is_gap else _association(test, test.effect))
        sentences += [f"Note: {test.effect.note}."] * bool(test.effect.note)
    uneven = test.direction == "mixed" or (test.effect is not None and _spans_zero(test.effect))
    if is_gap and test.local_gaps and uneven:
        places = [
            f"{local.column} is {local.level} ({units.size(dataset, local.gap, 'points')} {_side(local.gap)})"
            for local in test.local_gaps[:3]
        ]
        sentences.append(f"It is clearest where {'; '.join(places)}.")
    if test.direction == "favours protected":
        sentences.append("The difference is in the protected group's favour.")
    if test.direction == "mixed":
        sentences.append("It runs against the protected group in some places, and in its favour in others.")
    sentences += _driven_by(test)
    if test.p_adjusted is not None and not test.exact:
        p_value = "below 0.0001" if test.p_adjusted < 1e-4 else f"{test.p_adjusted:.2g}"
        stated = f"Adjusted p-value {p_value}" + ", apart from the tests of decisions" * about_features(test)
        stated = f"P-value {p_value}" if alone and test.p_adjusted == test.p_value else stated
        sentences.append(f"{stated}; {percent(test.overlap)} of rows could be compared.")
    if test.robustness is not None:
        claim = test.independence
        sentences.append(
            f"To erase it, an unmodelled factor would have to explain {percent(test.robustness)} of what the "
            f"features leave unexplained, in both {claim.first} and {names(claim.others)}."
        )
    return [*sentences, *_not_compared(test.not_compared, dataset), *filter(None, [test.withheld])]


def _association(test: PrejudiceTest, effect: Estimate) -> str:
    low, high = effect.interval()
    scale = "" if test.scale == "gap" else ", where 0 is none and 1 is complete"
    subject = test.scale if test.scale == "Cramér's V" else f"The {test.scale}"
    subject = subject if test.independence.given else subject.replace("partial ", "")
    return f"{subject} is {effect.value:z.3f} ({low:z.3f} to {high:z.3f}){scale}."


def _driven_by(test: PrejudiceTest) -> list[str]:
    values = " or ".join(f"{column} = {value}" for column, value in test.driven_by)
    return [f"There is no finding without the people with {values}, who are pooled with others."] * bool(
        values
    )


def _not_compared(rows: NotCompared | None, dataset: Dataset) -> list[str]:
    if rows is None:
        return []
    sides = " ({:,} protected, {:,} unprotected)".format(*rows.sizes) if rows.sizes else ""
    sentences = [f"Not compared: {people(rows.rows)}{sides} whose {' or '.join(rows.columns)} is unknown."]
    if rows.gap is not None:
        standing = f"{units.size(dataset, rows.gap)} {_side(rows.gap)}"
        sentences.append(f"Among them, the {_measure(dataset)} is {standing}, with nothing held fixed.")
    return sentences


def _side(gap: float) -> str:
    return "higher" if gap < 0 else "lower"


def _measure(dataset: Dataset) -> str:
    measure = f"mean {dataset.graph.outcome}" if units.in_amounts(dataset) else "favourable rate"
    return f"protected group's {measure}"


def _gap(gap: Estimate, dataset: Dataset) -> str:
    """A gap, unprotected minus protected, as the protected group's standing."""
    low, high = gap.interval()
    if not math.isfinite(high - low) or (dataset.is_binary and (low, high) == (-1, 1)):
        return "The gap could be of any size."
    value, least, most = units.numbers(dataset, abs(gap.value), abs(low), abs(high))
    span = f"{least} to {most}" if low > 0 else f"{most} to {least}"
    span = f"from {least} higher to {most} lower" if _spans_zero(gap) else span
    standing = f"{value}{' percentage points' * dataset.is_binary} {_side(gap.value)}"
    return f"The {_measure(dataset)} is {standing} ({span}){units.share(dataset, gap.value)}."


def describe_test(test: PrejudiceTest) -> str:
    opening = [f"{kind_title(test.kind)}: {test.verdict}.", _question(test)]
    if test.dataset is None:
        return " ".join([*opening, test.reason])
    return " ".join([*opening, *_sentences(test, test.dataset, alone=True), *left_out(test.dataset)])


def effect_text(test: PrejudiceTest, dataset: Dataset) -> str:
    return units.gap_text(dataset, test.effect) if test.effect and test.scale == "gap" else str(test.effect)


def describe_indices(indices: ShownIndices) -> str:
    dataset = indices.dataset
    lines = [f"{name:31}{units.index_text(dataset, name, index)}" for name, index in indices.items()]
    return "\n".join([*lines, *_remarks(indices), *left_out(dataset)])


def _remarks(indices: ShownIndices) -> list[str]:
    blanks = _not_compared(indices.not_compared, indices.dataset)
    return list(filter(None, [" ".join(blanks), indices.withheld]))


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
    if units.in_amounts(result.dataset):
        meanings = {
            "cv_score": f"Gap in mean {result.graph.outcome}, unprotected minus protected",
            "relative_gap": "  as a share of the unprotected mean",
        }
    if result.graph.explainable:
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
    if units.unprotected_mean(result.dataset) is None:
        meanings = {name: meaning for name, meaning in meanings.items() if name not in units.SHARES}
    lines += [
        f"{meaning}: {units.index_text(result.dataset, name, indices[name])}"
        for name, meaning in meanings.items()
        if name in indices
    ]
    lines += _remarks(indices)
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
        "The tests of decisions are corrected together: wholly fair decisions would give a finding in "
        f"at most {result.options.significance:.0%} of such audits. Latent prejudice is a property of the "
        "features, and is corrected apart from them.",
        *comparison(result.dataset)[1:],
    ]
