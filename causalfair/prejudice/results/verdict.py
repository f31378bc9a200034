"""The answer on one kind of prejudice."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from typing import Any

import pandas as pd

from causalfair.data.dataset import Dataset
from causalfair.data.overwriting import refuse_overwriting
from causalfair.display.document import Block, Chart, Section
from causalfair.display.privacy import MIN_CELL, any_too_few, why_withheld
from causalfair.display.result import Result
from causalfair.graph.kinds import Independence
from causalfair.prejudice.evidence import LocalGap, NotCompared, Scale, Verdict
from causalfair.prejudice.reasons import percent
from causalfair.prejudice.results import disclosure, standing, wording
from causalfair.prejudice.results.exposure import Detail, detail_of, fewest_people, singles_out
from causalfair.prejudice.results.plots import Effect, plot_effects
from causalfair.prejudice.results.sampling import SamplingSummary
from causalfair.prejudice.results.wording import names
from causalfair.stats.estimate import Estimate, Withheld

# A field that is not named here is withheld with the effect, so a new one is safe until it is cleared.
_ALWAYS_SHOWN = (
    *("kind", "independence", "verdict", "scale", "overlap", "method", "exact"),
    *("rows_used", "rows_dropped", "left_out", "dataset"),
)
TERM = "The literature's name for this kind of prejudice:"
_REASONS = {
    "detected": "The dependence is more than chance would give.",
    "negligible": "No dependence was found, and the data are enough to rule out a sizeable one.",
    "inconclusive": "No dependence was established, but it is not ruled out.",
}


@dataclass(frozen=True, repr=False)
class PrejudiceTest(Result):
    """The answer on one kind of prejudice, as ``prejudice_test`` and ``Audit.prejudice`` give it.

    Attributes
    ----------
    kind : str
        One of ``KINDS``.
    independence : Independence
        The null hypothesis.
    verdict : {"detected", "negligible", "inconclusive", "not_applicable"}
        It follows ``p_adjusted``, and ``reason`` explains it.
    p_value, p_adjusted : float or None
        Before and after the correction for an audit's other tests. None when no test could be made.
    effect : Estimate or None
        The size of the dependence, on ``scale``. An effect within ``margin`` counts as small.
    direction : str or None
        Whom a detected gap favours.
    overlap : float
        The share of the rows that could be compared.
    local_gaps : tuple of LocalGap
        The values of held-fixed columns at which the gap is significant by itself.
    exact : bool
        Whether the finding comes from calling the model, and so rests on no sampling.
    given_explainable : PrejudiceTest or None
        For explainable latent prejudice, the same test with the explainable features held fixed.
    left_out : mapping
        Each group's people who lack a usable outcome.
    not_compared : NotCompared or None
        The people whose held-fixed features are unknown.
    robustness : float or None
        The share of the residual variance, in both S and Y, that an omitted variable would have to explain
        to erase a finding.
    driven_by : tuple of (column, value)
        The pooled values without which there is no finding.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
    ...                          protected="Female")
    >>> test = cf.prejudice_test(cf.berkeley(), graph, "indirect", counts="Freq")
    >>> test.verdict, test.direction, round(test.effect.value, 2)
    ('detected', 'against protected', 0.14)
    """

    kind: str
    independence: Independence
    verdict: Verdict
    reason: str
    p_value: float | None
    p_adjusted: float | None
    effect: Estimate | None
    scale: Scale | None
    direction: str | None
    overlap: float
    method: str
    rows_used: int
    rows_dropped: int
    local_gaps: tuple[LocalGap, ...] = ()
    exact: bool = False
    given_explainable: "PrejudiceTest | None" = None
    margin: float | None = None
    left_out: Mapping[str, int] = field(default_factory=dict)
    not_compared: NotCompared | None = None
    robustness: float | None = None
    driven_by: tuple[tuple[str, str], ...] = ()
    dataset: Dataset | None = field(default=None, repr=False, compare=False)
    min_cell: int = field(default=MIN_CELL, repr=False)
    withheld: str = field(default="", repr=False)

    @property
    def about_features(self) -> bool:
        """Whether this is latent prejudice, which is a property of the features whatever the decisions."""
        return self.kind in ("latent", "explainable_latent")

    def shown(self) -> "PrejudiceTest":
        """Give a copy without the figures of fewer than ``min_cell`` people.

        Returns
        -------
        PrejudiceTest
            Its ``withheld`` says whether anything was taken out.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> result = cf.prejudice_test(cf.berkeley(), graph, "indirect", min_cell=2_000, counts="Freq")
        >>> result.verdict, result.shown().p_value
        ('detected', None)
        """
        return _shown(self)

    def describe(self) -> Section:
        test = self.shown()
        title = "A test of the features" if test.about_features else "A test of the decisions"
        opening = [*filter(None, [question(test)]), f"Verdict: {verdict_of(test)}."]
        if (dataset := test.dataset) is None:
            return Section(title, [" ".join([*opening, test.reason])])
        said = [*opening, *sentences(test, dataset), f"{TERM} {term(test)}.", *wording.about_rows(dataset)]
        blocks: list[Block] = [" ".join(said)]
        if test.effect:
            blocks.append(
                Chart("effect", "The effect and its interval", lambda: plot_effects(dataset, [plotted(test)]))
            )
        return Section(title, blocks)

    def to_dict(self) -> dict[str, Any]:
        test = self.shown()
        nested = {"effect": test.effect, "given_explainable": test.given_explainable}
        plain = {name: None if part is None else part.to_dict() for name, part in nested.items()}
        plain["not_compared"] = None if test.not_compared is None else vars(test.not_compared)
        plain["sampling"] = SamplingSummary.of(test.dataset).to_dict()
        local_gaps = [vars(local) for local in test.local_gaps]
        own = {name: value for name, value in vars(test).items() if name not in ("dataset", "min_cell")}
        return own | plain | {"independence": str(self.independence), "local_gaps": local_gaps}

    def to_frame(self) -> pd.DataFrame:
        effect = self.effect.to_dict() if self.effect else {}
        row = {"name": self.kind, "verdict": self.verdict}
        figures = {name: effect.get(name) for name in ("value", "low", "high")}
        figures |= {name: getattr(self, name) for name in ("p_value", "p_adjusted", "overlap")}
        frame = pd.DataFrame([row | figures | {"method": effect.get("method"), "note": self.reason}])
        return frame.astype(dict.fromkeys(figures, float))

    def _check_target(self, path: str | PathLike[str]) -> None:
        refuse_overwriting(path, *(self.dataset.files if self.dataset else ()))


def _shown(test: PrejudiceTest) -> PrejudiceTest:
    dataset, min_cell = test.dataset, test.min_cell
    if dataset is None or min_cell <= 1:
        return test
    detail, given = _detail_of_test(test, dataset), test.independence.given
    changes: dict[str, Any] = {
        "given_explainable": test.given_explainable and _shown(test.given_explainable),
        "not_compared": disclosure.shown_not_compared(test.not_compared, dataset, given, min_cell),
        "min_cell": 0,
    }
    if detail < Detail.EFFECT and (test.effect is not None or test.p_value is not None):
        kept = dict.fromkeys(field.name for field in fields(test))
        kept |= {name: getattr(test, name) for name in _ALWAYS_SHOWN} | changes
        kept |= {
            "reason": _REASONS[test.verdict],
            "effect": test.effect and Withheld.instead_of(test.effect),
            "direction": test.direction if detail >= Detail.DIRECTION else None,
            "local_gaps": (),
            "driven_by": (),
            "withheld": why_withheld("The size and p-value", min_cell),
        }
        return PrejudiceTest(**kept)  # type: ignore[arg-type]
    if (
        test.scale == "gap"
        and test.not_compared
        and any_too_few(disclosure.count_blanks(dataset, given), min_cell)
    ):
        # The margin is a share of the complete rows' mean, and the reason for a doubt can quote it.
        changes["margin"] = None
        if test.verdict == "inconclusive" and test.p_value is not None:
            changes["reason"] = _REASONS[test.verdict]
    changes["local_gaps"] = disclosure.shown_local_gaps(test.local_gaps, dataset, min_cell)
    changes["driven_by"] = tuple(
        pair for pair in test.driven_by if not disclosure.is_rare(*pair, dataset, min_cell)
    )
    if any(
        changes[name] != getattr(test, name) for name in changes.keys() - {"given_explainable", "min_cell"}
    ):
        changes["withheld"] = why_withheld("Some details", min_cell)
    return replace(test, **changes)


def _detail_of_test(test: PrejudiceTest, dataset: Dataset) -> Detail:
    claim, graph = test.independence, dataset.graph
    tied = {claim.first, *(claim.others if len(claim.others) == 1 else ())}
    if any(singles_out(column, dataset, test.min_cell) for column in dataset.select(tied - {graph.outcome})):
        return Detail.NOTHING
    if tied == {graph.sensitive, graph.outcome} and not test.exact:
        return detail_of(dataset, claim.given, test.overlap, test.min_cell)
    few = any_too_few(fewest_people(dataset, test.overlap), test.min_cell)
    return Detail.OVERALL if few else Detail.EVERYTHING


def is_gap(test: PrejudiceTest) -> bool:
    """Whether the effect is a gap between the groups' outcomes."""
    sided = test.dataset is not None and wording.has_gap(test.dataset)
    return test.scale == "gap" and not test.about_features and sided


def rests_on_more(test: PrejudiceTest) -> bool:
    """Whether a finding owes more to the test's other statistics than to the average gap."""
    if test.verdict != "detected" or test.exact or not is_gap(test) or test.effect is None:
        return False
    several = bool(test.independence.given) or not (test.dataset and test.dataset.is_binary)
    return several and test.p_value is not None and standing.is_weak(test.effect, test.p_value)


def varies(test: PrejudiceTest) -> bool:
    """An amount is also tested in proportion and in spread, so a weak average alone does not tell."""
    if test.verdict != "detected" or test.exact or test.effect is None or not is_gap(test):
        return False
    small = [standing.is_small(test.effect, test.margin, places) for places in ((), test.local_gaps)]
    hidden_by_average = small == [True, False]
    placed = bool(test.local_gaps or (test.dataset and test.dataset.is_binary))
    return test.direction == "mixed" or hidden_by_average or (placed and rests_on_more(test))


def is_small(test: PrejudiceTest) -> bool:
    """A finding that is real, but within the tolerance."""
    if test.verdict != "detected" or test.exact or test.about_features or test.effect is None:
        return False
    even = test.direction != "mixed" and not rests_on_more(test) and not test.withheld
    return even and standing.is_small(test.effect, test.margin, test.local_gaps)


def verdict_of(test: PrejudiceTest) -> str:
    if test.about_features and test.verdict == "detected":
        return "yes; no accusation"
    qualifier = ", varies" if varies(test) else ", within tolerance" * is_small(test)
    return test.verdict.replace("_", " ") + qualifier


def style_of(test: PrejudiceTest) -> str:
    """The class of its row on a page, and the key of its colour."""
    if test.about_features and test.verdict == "detected":
        return "revealing"
    return "small" if is_small(test) else test.verdict


def term(test: PrejudiceTest) -> str:
    """With nothing held fixed, a test of the decisions is the overall one, whatever was asked for."""
    overall = not (test.about_features or test.exact or test.independence.given)
    return "indirect" if overall else test.kind.replace("_", " ")


def topic(test: PrejudiceTest) -> str:
    """The question in a few words."""
    claim = test.independence
    if test.exact:
        return f"The model, with {claim.first} changed"
    if test.about_features:
        features = "the features" if test.kind == "latent" else "the other features"
        return f"Do {features} reveal {claim.first}?"
    given = names(claim.given) if len(claim.given) <= 2 else f"all {len(claim.given)} features"
    if test.dataset and len(claim.given) > 2 and claim.given == test.dataset.graph.explainable:
        given = f"the {len(claim.given)} accepted grounds"
    return f"Among people alike in {given}" if claim.given else "Overall"


def plotted(test: PrejudiceTest, label: str | None = None) -> Effect:
    label = topic(test) if label is None else label
    return Effect(label, test.effect, str(test.scale), style_of(test), None if test.exact else test.margin)


def question(test: PrejudiceTest) -> str:
    claim = test.independence
    if not claim.others:
        return ""
    if test.exact:
        return f"Does the model decide differently when only {claim.first} is changed?"
    among = f" among people alike in {names(claim.given)}" if claim.given else ""
    if test.about_features:
        return f"Is anything about {claim.first} revealed by {names(claim.others)}{among}?"
    return f"Does {names(claim.others)} depend on {claim.first}{among}?"


def sentences(test: PrejudiceTest, dataset: Dataset) -> list[str]:
    said = [test.reason]
    if test.about_features and test.verdict == "detected":
        said.append("This is a property of the features, and no accusation against the decisions.")
    if test.effect is not None and not math.isnan(test.effect.value):
        said.append(
            wording.gap_sentence(test.effect, dataset) if is_gap(test) else _association(test, test.effect)
        )
        said += [f"Note: {test.effect.note}."] * bool(test.effect.note)
    if test.local_gaps and varies(test):
        said.append(f"It is clearest where {places(test, dataset)}.")
    said += reconciling(test)
    if test.direction == "favours protected":
        said.append("The difference is in the protected group's favour.")
    if test.direction == "mixed":
        said.append("It runs against the protected group in some places, and in its favour in others.")
    said += driven_by(test)
    if test.p_value is not None and not test.exact:
        stated = f"P-value {wording.p_text(test.p_value)}"
        if test.p_adjusted is not None and not stated.endswith(wording.p_text(test.p_adjusted)):
            others = "the other test of the features" if test.about_features else "the other tests"
            stated += f", or {wording.p_text(test.p_adjusted)} allowing for {others}"
        said.append(f"{stated}; {percent(test.overlap)} of rows could be compared.")
    if test.robustness is not None:
        claim = test.independence
        said.append(
            f"To erase it, an unmodelled factor would have to explain {percent(test.robustness)} of what the "
            f"features leave unexplained, in both {claim.first} and {names(claim.others)}."
        )
    return [*said, *wording.not_compared(test.not_compared, dataset), *filter(None, [test.withheld])]


def places(test: PrejudiceTest, dataset: Dataset, most: int = 3) -> str:
    return "; ".join(
        f"{local.column} is {wording.labelled(dataset.graph, local.column, local.level)} "
        f"({wording.size(dataset, local.gap, 'points')} {wording.side(local.gap)})"
        for local in test.local_gaps[:most]
    )


def reconciling(test: PrejudiceTest) -> list[str]:
    """Why the verdict and the average gap's interval differ, where a reader would think that they clash."""
    if test.effect is None or test.p_value is None or test.exact or not is_gap(test):
        return []
    low, high = test.effect.interval()
    if rests_on_more(test):
        basis = "a gap that varies from place to place, more than on the average"
        if not varies(test):
            basis = "more than the average: the test also weighs proportions, spread, and gaps that vary"
        return [f"The finding rests on {basis}."]
    if test.verdict == "detected" and low <= 0 <= high:
        return ["The finding is borderline: the test just rejects, and the interval just includes zero."]
    if test.verdict != "detected" and (low > 0 or high < 0):
        return [
            "The interval excludes zero, but the test allows for more ways to be misled, and makes no "
            "finding."
        ]
    return []


def _association(test: PrejudiceTest, effect: Estimate) -> str:
    low, high = effect.interval()
    scale = "" if test.scale == "gap" else ", where 0 is none and 1 is complete"
    subject = test.scale if test.scale == "Cramér's V" else f"The {test.scale}"
    subject = subject if test.independence.given else subject.replace("partial ", "")
    return f"{subject} is {effect.value:z.3f} ({low:z.3f} to {high:z.3f}){scale}."


def driven_by(test: PrejudiceTest) -> list[str]:
    values = " or ".join(f"{column} = {value}" for column, value in test.driven_by)
    return [f"There is no finding without the people with {values}, who are pooled with others."] * bool(
        values
    )
