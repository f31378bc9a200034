"""The causal results, in the words of the people they are about."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from causalfair.causation import plots
from causalfair.causation.sentences import PURPOSE, series
from causalfair.causation.uncertainty import Finding
from causalfair.data.columns import distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.data.overwriting import refuse_overwriting
from causalfair.display.document import Chart, Section
from causalfair.display.privacy import any_too_few
from causalfair.display.result import Result
from causalfair.prejudice.results.heads import group_heads
from causalfair.prejudice.results.omissions import Omissions, WithOmissions
from causalfair.stats.estimate import Estimate
from causalfair.stats.variance import Sampling

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NO_ASSUMPTION = "None: the gap may come from an effect, from a common cause, or from any mix of the two."
WITHHELD = "The figures are withheld, as they would describe too few people."
NO_CLAIM = "There are too few clusters to measure the sampling error, so nothing is claimed."
TIGHTNESS = {
    True: "The bounds are sharp: more data of this kind would not narrow them.",
    False: "The bounds are valid, but narrower ones may exist.",
}
_ESTIMANDS = {
    "ps": "PS, the share of the protected group's unfavourable outcomes that its membership caused",
    "pn": "PN, the share of the other group's favourable outcomes that its membership caused",
    "pns": "PNS, the share of everyone whose outcome would be favourable only if unprotected",
}
_ROWS = ["PS: refused protected", "PN: favoured unprotected", "PNS: everyone"]


@dataclass(frozen=True, eq=False)
class People:
    """Whom a result is about. ``where`` describes a subgroup, and ``assigned`` marks an experiment."""

    dataset: Dataset
    omissions: Omissions
    withheld: bool
    where: str = ""
    assigned: bool = False

    @classmethod
    def of(cls, dataset: Dataset, held: Iterable[str], min_cell: int) -> Self:
        """``held`` names the features that the result uses."""
        omissions, sizes = Omissions.of(dataset, held, min_cell), _sizes(dataset)
        blank = (omissions.not_compared and omissions.not_compared.sizes) or (0, 0)
        return cls(dataset, omissions, any_too_few([*group_heads(dataset), *(sizes - blank)], min_cell))

    @property
    def head_counts(self) -> str:
        among, sizes = f"Among people with {self.where}, " if self.where else "", _sizes(self.dataset)
        counts = f"{among}{sizes[0]:,.0f} have {self.group(0)} and {sizes[1]:,.0f} {self.group(1)}."
        return f"{counts} {self.why_withheld}"

    @property
    def why_withheld(self) -> str:
        """With the lack of clusters too, lest a lower ``min_cell`` seem to be all that is needed."""
        group = distinct_codes(self.dataset.sensitive)[0]
        return WITHHELD if Sampling.of(self.dataset).has_enough_clusters(group) else f"{WITHHELD} {NO_CLAIM}"

    def group(self, side: int) -> str:
        (sensitive,) = self.dataset.categorical([self.dataset.sensitive.name])
        return f"{sensitive.name} = {sensitive.levels[side]}"

    def result(self, side: int) -> str:
        _, outcome = self.dataset.binary(PURPOSE)
        return f"{outcome.name} = {outcome.levels[side]}"

    def having(self, side: int) -> str:
        return series([self.group(side), *filter(None, [self.where]), self.result(side)])


def _sizes(dataset: Dataset) -> np.ndarray:
    return np.bincount(distinct_codes(dataset.sensitive)[0], dataset.weights, 2)


def assumed(assumptions: Iterable[str], heading: str = "Assumed:") -> list[str]:
    return [heading, *(f"- {text}" for text in assumptions if text)]


def total_effect_note(includes: Sequence[str]) -> list[str]:
    verb = "is" if len(includes) == 1 else "are"
    through = f"{series(includes)}, which {verb} explainable"
    return [f"This is the total effect: it includes any through {through}."] * bool(includes)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CausalResult(WithOmissions, Result):
    people: People
    assumptions: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def omissions(self) -> Omissions:
        return self.people.omissions

    @property
    def withheld(self) -> bool:
        return self.people.withheld

    def _check_target(self, path: str | PathLike[str]) -> None:
        refuse_overwriting(path, *self.people.dataset.files)

    def _shown(self, **estimates: Estimate) -> dict[str, Any]:
        """The estimates as plain values, which lack their figures if those would describe too few people."""
        blank = {"value": None, "low": None, "high": None, "note": WITHHELD} if self.withheld else {}
        return {name: estimate.to_dict() | blank for name, estimate in estimates.items()}

    def _grounds(self) -> dict[str, Any]:
        return {**self.omissions.to_dict(), "assumptions": list(self.assumptions), "notes": list(self.notes)}

    def _document(
        self, title: str, lines: Iterable[str], name: str, draw: Callable[[str], "Figure"]
    ) -> Section:
        """The lines, the notes, who was left out, and a chart that ``draw`` makes under the same title."""
        chart = Chart(name, title, lambda: plots.notice(WITHHELD) if self.withheld else draw(title))
        return Section(title, [*filter(None, lines), *self.notes, *self.omissions.lines(), chart])


@dataclass(frozen=True, eq=False, repr=False)
class Range:
    lower: Estimate
    upper: Estimate
    attained: tuple[float, float] | None = field(default=None, kw_only=True)

    @property
    def width(self) -> float:
        """The width that comes from not being identified."""
        return self.upper.value - self.lower.value

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Give the range with sampling error added at both ends.

        Parameters
        ----------
        level : float
            The level of each end's interval.

        Returns
        -------
        tuple of float
            The low side of the lower end's interval, and the high side of the upper end's.
        """
        return self.lower.interval(level)[0], self.upper.interval(level)[1]

    def _frame(self, **columns: Any) -> pd.DataFrame:
        ends = {"lower": self.lower.to_dict(), "upper": self.upper.to_dict()}
        return pd.DataFrame.from_dict(ends, orient="index").assign(**columns)

    @property
    def _span(self) -> plots.Span:
        return self.lower.value, self.upper.value, *self.interval()


def grounds(finding: Finding, people: People) -> dict[str, Any]:
    """The fields that every result takes from its finding."""
    shared = {name: getattr(finding, name) for name in ("sharp", "contradiction", "notes")}
    return shared | {"people": people, "assumptions": finding.assumptions or (NO_ASSUMPTION,)}


def attained(finding: Finding, estimand: int = 0) -> tuple[float, float] | None:
    if finding.attained is None or not np.isfinite(finding.attained[estimand]).all():
        return None
    return float(finding.attained[estimand, 0]), float(finding.attained[estimand, 1])


@dataclass(frozen=True, eq=False)
class Bounds(Range):
    """The range that unlimited data would leave.

    Attributes
    ----------
    lower, upper : Estimate
        The ends, each with its own interval for sampling error.
    attained : pair of float or None
        The most extreme values that a programme found in models of the graph. The sharp bounds lie between
        these and the ends.
    """

    def to_dict(self) -> dict[str, Any]:
        return {"lower": self.lower.to_dict(), "upper": self.upper.to_dict()}

    def __str__(self) -> str:
        undefined = math.isnan(self.lower.value)
        return str(self.lower) if undefined else f"at least {self.lower}, at most {self.upper}"


@dataclass(frozen=True, eq=False, repr=False)
class CounterfactualBounds(Range, CausalResult):
    """Bounds on the share of people of whom a counterfactual statement is true.

    Attributes
    ----------
    lower, upper : Estimate
        The ends, each with its own interval for sampling error.
    sharp, assumptions, notes, contradiction
        As for `Causation`.
    attained : pair of float or None
        As for `Bounds`.
    formula : str
        The law of the outcome in the one group asked about, if the graph identifies it.
    """

    sharp: bool
    contradiction: str = ""
    formula: str = ""

    @classmethod
    def of(cls, finding: Finding, people: People) -> Self:
        lower, upper = (finding.ends.estimate(0, end, "nobody has the given values") for end in range(2))
        formula = "".join(finding.formulas)
        return cls(lower, upper, formula=formula, attained=attained(finding), **grounds(finding, people))

    def describe(self) -> Section:
        share = WITHHELD if self.withheld else f"The share is {Bounds(self.lower, self.upper)}."
        lines = [self.contradiction, share, self.formula and f"Formula: {self.formula}"]
        lines += [*assumed(self.assumptions), TIGHTNESS[self.sharp]]
        draw = partial(plots.ranges, rows=["share"], kinds={"": [self._span]})
        return self._document("Share of whom the statement is true", lines, "bounds", draw)

    def to_dict(self) -> dict[str, Any]:
        more = {name: getattr(self, name) for name in ("sharp", "contradiction", "formula")}
        return self._shown(lower=self.lower, upper=self.upper) | self._grounds() | more

    def to_frame(self) -> pd.DataFrame:
        return self._frame(sharp=self.sharp)


@dataclass(frozen=True, eq=False, repr=False)
class Causation(CausalResult):
    """How often membership of a group decided the outcome.

    Attributes
    ----------
    ps : Bounds
        The share of protected people with the unfavourable outcome who would have had the favourable one if
        unprotected.
    pn : Bounds
        The share of unprotected people with the favourable outcome who would have lost it if protected.
    pns : Bounds
        The share of everyone whose outcome turns on their group in that way.
    assumptions, notes : tuple of str
        What the bounds rest on, and what could not be used.
    sharp : bool
        True if no narrower bounds follow from the assumptions; False if they are only known to be valid.
    contradiction : str
        A claim of the graph that the data reject, and on which the bounds therefore do not rest.
    includes : tuple of str
        The explainable features whose paths these total effects include.
    held_fixed : Causation or None
        The bounds without those paths, where the graph gives them. Their draws are joint with these.
    """

    pn: Bounds
    ps: Bounds
    pns: Bounds
    sharp: bool
    contradiction: str
    includes: tuple[str, ...]
    held_fixed: "Causation | None" = None

    @classmethod
    def of(cls, finding: Finding, people: People, includes: tuple[str, ...] = ()) -> Self:
        reasons = [f"nobody has {people.having(1)}", f"nobody has {people.having(0)}", ""]
        if people.assigned:
            reasons = ["an experiment alone does not say who is in which group outside it"] * 3
        ends = [[finding.ends.estimate(q, end, reasons[q]) for end in range(2)] for q in range(3)]
        pn, ps, pns = (Bounds(*each, attained=attained(finding, q)) for q, each in enumerate(ends))
        return cls(pn, ps, pns, includes=includes, **grounds(finding, people))

    @property
    def bounds(self) -> dict[str, Bounds]:
        """PN, PS and PNS by name."""
        return {"pn": self.pn, "ps": self.ps, "pns": self.pns}

    @property
    def sentence(self) -> str:
        """The finding as a count of people."""
        people = self.people
        if people.withheld:
            return people.head_counts
        if math.isnan(self.pns.interval()[0]):
            return NO_CLAIM
        if people.assigned:
            among = f" with {people.where}" if people.where else ""
            sentence = (
                f"{_shares(self.pns).capitalize()} of people{among} would have {people.result(1)} with "
                f"{people.group(1)} but not with {people.group(0)}."
            )
            return " ".join([sentence, *total_effect_note(self.includes)])
        group, outcome = people.dataset.binary(PURPOSE)
        if not (refused := int(people.dataset.weights @ (group.codes + outcome.codes == 0))):
            return f"Nobody has {people.having(0)}, so nobody in that group lost by belonging to it."
        count, allowing = _counts(self.ps, refused)
        parts = [
            f"{count.capitalize()} of the {refused:,} people with {people.having(0)} would have had "
            f"{people.result(1)} with {people.group(1)}{allowing}.",
            *[f"For one such person, the chance of that is {_shares(self.ps)}."] * bool(people.where),
            *total_effect_note(self.includes),
        ]
        if self.held_fixed and not math.isnan(self.held_fixed.ps.interval()[0]):
            count, allowing = _counts(self.held_fixed.ps, refused)
            parts.append(f"With {series(self.includes)} held fixed, {count} of them would{allowing}.")
        return " ".join(parts)

    def describe(self) -> Section:
        kinds, notes, lines = {"total effect": self}, self.notes, [self.contradiction, self.sentence]
        lines += [
            f"{meaning}: {self.bounds[name]}." for name, meaning in _ESTIMANDS.items() if not self.withheld
        ]
        lines += assumed(self.assumptions)
        if held := self.held_fixed:
            fixed = f"with {series(self.includes)} held fixed"
            lines += assumed([*held.assumptions, held.contradiction], f"Assumed {fixed}:")
            kinds[fixed], notes = held, tuple(dict.fromkeys(notes + held.notes))

        spans = {kind: [found.bounds[name]._span for name in _ESTIMANDS] for kind, found in kinds.items()}
        draw = partial(plots.ranges, rows=_ROWS, kinds=spans)
        title = "Share whose group decided the outcome"
        return replace(self, notes=notes)._document(title, [*lines, TIGHTNESS[self.sharp]], "bounds", draw)

    def to_dict(self) -> dict[str, Any]:
        return {
            **{name: self._shown(lower=ends.lower, upper=ends.upper) for name, ends in self.bounds.items()},
            **self._grounds(),
            "sentence": self.sentence,
            "sharp": self.sharp,
            "contradiction": self.contradiction,
            "includes": list(self.includes),
            "held_fixed": self.held_fixed and self.held_fixed.to_dict(),
        }

    def to_frame(self) -> pd.DataFrame:
        """One row for each end of each quantity."""
        frames = {name: bounds._frame(sharp=self.sharp) for name, bounds in self.bounds.items()}
        return pd.concat(frames, names=["quantity", "end"])


def _counts(bounds: Bounds, people: int) -> tuple[str, str]:
    """The range in people, and the same with sampling error."""
    least, most = round(bounds.lower.value * people), round(bounds.upper.value * people)
    low, high = bounds.interval()
    wider = math.floor(low * people + 1e-6), math.ceil(high * people - 1e-6)
    count = f"between {least:,} and {most:,}" if least < most else f"about {most:,}" if most else "none"
    if wider == (least, most):
        return count, ""
    return count, f" ({wider[0]:,} to {wider[1]:,}, allowing for sampling error)"


def _shares(bounds: Bounds) -> str:
    least, most = f"{bounds.lower.value:.1%}", f"{bounds.upper.value:.1%}"
    return least if least == most else f"between {least} and {most}"
