"""The sentences that say why a test gave its verdict. The tests themselves pass only codes."""

import math
from collections.abc import Callable, Sequence
from string import Formatter
from typing import Any

from causalfair.data.columns import distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.prejudice.evidence import LEAST_OVERLAP, RATIO_LIMITS, Doubt, Evidence, Verdict
from causalfair.stats.variance import LEAST_CLUSTERS, LEAST_CLUSTERS_IN_A_GROUP

_BLANK = "{rows:,} rows have no known {columns:either}"
# Each follows the word "because".
_DOUBTS = {
    "single value": "{column} has a single value",
    "few rows": "continuous columns need at least {least} rows",
    "many terms": "{rows:,.0f} rows are too few to adjust for {given:names}, which take {terms:,} terms",
    "few clusters": f"there are too few clusters: {LEAST_CLUSTERS} are needed, with each group in "
    f"{LEAST_CLUSTERS_IN_A_GROUP} or more, and the weight must not rest on fewer rows",
    "nobody alike": "there is no overlap: too few people from different groups are alike in {given:names}",
    "group determined": "there is no overlap: {column} is determined by {given:names}",
    "both determined": "{columns:both} are both almost determined by {given:names}, so a dependence cannot "
    "be told from an error of fit",
    "missed strata": "the features act together in ways that the regression misses",
    "overlap": "there is too little overlap: only {share:percent} of one group resembles any of the other, "
    f"and {LEAST_OVERLAP:.0%} is needed",
    "sparse": "too few people are alike in every column to measure the association",
    "unmeasured": "{share:.0%} of the rows are in categories too small or too many to measure",
    "constant": "nothing varies enough to measure the association",
    "size": "the {scale} could be as large as {size:figure}, beyond the tolerance of {margin:figure}",
    "size in points": "the gap could be as large as {size:points} percentage points, beyond the tolerance of "
    "{margin:points}",
    "intricate": "the features act in ways too intricate to adjust for fully, which widens the interval",
    "ratio": "the groups' rates of the {outcome} outcome are not shown to be within a ratio of "
    f"{RATIO_LIMITS[0]} to {RATIO_LIMITS[1]}",
    "cancelling": "sizeable gaps of opposite sign in different parts of the data could cancel in the average",
    "varying": "there are signs of unequal effects in different parts of the data, which an average "
    "would hide",
    "rare group": "only {share:.2g}% of the rows have {column} = {level}, so the {scale} must be shown to be "
    "within {limit:.3f}",
    "rare outcome": "only {share:.2g}% of the rows have {level} {column}, so the {scale} "
    "must be shown to be within {limit:.3f}",
    "blank": _BLANK,
    "mostly blank": _BLANK + ", so only {share:percent} of one group could be compared",
    "reweighting": _BLANK + ", and the answer changes when the other rows are weighted to stand for them",
    "blanks differ": _BLANK + ", and the gap among them is unlike that among the rest",
    "missing outcomes": "the groups' outcomes are missing unequally often, and the missing ones could change "
    "the answer",
    "few outcomes": "over a fifth of a group's outcomes are missing",
    "rival": "{group} fares materially better; name it as the reference",
    "unnamed rival": "another group fares materially better",
}


def percent(share: float) -> str:
    """Rounded down, so that a shortfall never reads as the figure that it falls short of."""
    return "under 1%" if 0 < share < 0.01 else f"{int(share * 100 + 1e-9)}%"


def figure(size: float) -> str:
    """Three digits, or a whole number with its thousands marked."""
    return f"{size:,.0f}" if abs(size) >= 100 else f"{size:.3g}"


def _names(names: Sequence[str]) -> str:
    listed = list(dict.fromkeys(names))
    return ", ".join(listed) if len(listed) <= 5 else f"{', '.join(listed[:4])} and {len(listed) - 4} more"


class _Wording(Formatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        special: dict[str, Callable[[Any], str]] = {
            "percent": percent,
            "figure": figure,
            "points": lambda share: f"{100 * share:.1f}",
            "names": _names,
            "either": lambda names: " or ".join(names[:5]),
            "both": lambda names: f"{names[0]} and {_names(names[1:])}",
        }
        return special[format_spec](value) if format_spec in special else format(value, format_spec)


def because(doubts: Sequence[Doubt]) -> str:
    return "; ".join(_Wording().format(_DOUBTS[doubt.code], **doubt.details) for doubt in doubts)


def nothing_to_test(kind: str) -> str:
    lacking = "unexplainable features" if kind == "explainable_latent" else "features"
    return f"The graph has no {lacking}, so there is nothing to test."


def with_explainable_held(verdict: Verdict, explainable: Sequence[str]) -> str:
    held = ", ".join(explainable)
    return {
        "detected": f" It remains with {held} held fixed.",
        "negligible": f" The explainable features account for it: it vanishes with {held} held fixed.",
        "inconclusive": f" It is not found with {held} held fixed, so that may account for it.",
    }[verdict]


def reason(verdict: Verdict, evidence: Evidence, dataset: Dataset) -> str:
    if evidence.exact:
        return f"Settled for the model, by {evidence.method}."
    if verdict == "detected":
        small = "" if evidence.doubt else " Averaged over everyone, it is within the tolerance."
        sentences = "The dependence is more than chance would give." + small
    elif verdict == "negligible":
        sentences = f"No dependence was found. {_ruled_out(evidence, dataset)}"
    elif evidence.p_value is None:
        sentences = f"It could not be tested, because {because(evidence.doubt)}."
    else:
        rates = dataset.is_binary and evidence.scale == "gap"
        doubts = [
            Doubt("size in points", d.details) if rates and d.code == "size" else d for d in evidence.doubt
        ]
        sentences = f"No dependence was established, but it is not ruled out, because {because(doubts)}."
    if evidence.learner:
        sentences += (
            f" The adjustment is by {evidence.learner}, whose rate of false alarms has not been measured."
        )
    return sentences


def _ruled_out(evidence: Evidence, dataset: Dataset) -> str:
    assert evidence.effect is not None
    size, outcome = max(map(abs, evidence.effect.interval())), dataset.graph.outcome
    if evidence.scale != "gap" or dataset.groups is None:
        return f"The data rule out a {evidence.scale} above {figure(size)}; one among few people can remain."
    people = int(dataset.weights[distinct_codes(dataset.sensitive)[0] == 0].sum())
    if dataset.is_binary:
        return (
            f"The data rule out an average gap of more than {100 * size:.1f} percentage points either way, "
            f"which is {math.ceil(size * people):,} of the {people:,} protected people. "
            "A rule that touches fewer can remain."
        )
    return (
        f"The data rule out an average gap in {outcome} of more than {figure(size)} either way, which is "
        f"{figure(size * people)} in all for the {people:,} protected people. A rule that touches fewer "
        "people, for less in all, can remain."
    )
