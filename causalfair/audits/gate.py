"""Gating a pipeline on the size of a gap."""

import math
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from causalfair.arguments import check_number
from causalfair.audits.error_rates import measured
from causalfair.audits.family import AuditFamily
from causalfair.audits.group_result import GroupAudits
from causalfair.audits.prediction_result import PredictionAudit
from causalfair.audits.result import Audit
from causalfair.audits.slice_result import SliceAudits
from causalfair.audits.source import without
from causalfair.data.columns import distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.display.document import Section, Table
from causalfair.display.privacy import any_too_few
from causalfair.display.result import Result
from causalfair.errors import CausalFairError, DataError, listing, suggestion
from causalfair.graph.kinds import DECISION_KINDS
from causalfair.prejudice.evidence import LEAST_OVERLAP, Options
from causalfair.prejudice.incomplete import excess_recorded, least_recorded, outcome_values, trimmed
from causalfair.prejudice.indices import indices_of
from causalfair.prejudice.results.heads import heads
from causalfair.prejudice.results.indices import Indices
from causalfair.prejudice.results.wording import RATIOS
from causalfair.stats.draws import JointDraws
from causalfair.stats.estimate import Estimate, Withheld
from causalfair.stats.variance import Sampling

EXIT_CODES = {"fail": 3, "inconclusive": 4, "pass": 0}
_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(
    r"(?:abs\((\w+)\)|\|(\w+)\||(\w+))([<>]=?)([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(%?)"
)
_ANSWERS = {
    "fail": "The gate fails: the data show that a condition holds.",
    "inconclusive": "The gate is inconclusive: no condition is shown to hold, and one is not ruled out.",
    "pass": "The gate passes: the data rule out every condition.",
}
_REASONS = {
    "not audited": "it could not be audited",
    "no interval": "the figure has no interval",
    "overlap": "too few people could be compared",
    "missing outcomes": "the missing outcomes could change the answer",
    "few outcomes": "over a fifth of a group's outcomes are missing",
    "pooled": "pooling hides that the comparison with this group alone would fail",
    "reference": "no reference was named, and another could fail it",
}
_LARGEST_RATIO = 10  # A limit past this is a percentage that lacks its sign.
_STYLES = {"fail": "detected", "inconclusive": "inconclusive", "pass": "negligible"}
_MOST_ROWS = 20


@dataclass(frozen=True)
class Condition:
    text: str
    index: str
    absolute: bool
    sign: str
    limit: float

    @classmethod
    def parse(cls, text: Any) -> "Condition":
        if not (found := _CONDITION.fullmatch("".join(str(text).split()).lower())):
            raise CausalFairError(
                f"{text!r} is not a condition. Write an index, then <, <=, > or >=, then a number, as in "
                "'impact_ratio < 0.8', 'relative_gap > 5%' or 'abs(tpr_gap) > 0.1'."
            )
        limit = float(found[5]) / (100 if found[6] else 1)
        return cls(str(text).strip(), found[1] or found[2] or found[3], not found[3], found[4], limit)

    @property
    def holds_fixed(self) -> bool:
        return "explained" in self.index or self.index.startswith(("conditional", "unmatched"))

    def bounds(self, estimate: Estimate, tail: float) -> tuple[float, float]:
        """One-sided, each with this chance of being wrong. A size can be overstated in either direction."""
        low, high = estimate.interval(1 - 2 * tail)
        if not self.absolute:
            return low, high
        least, most = estimate.interval(1 - tail)
        return max(least, -most, 0), max(-low, high)

    def judge(self, estimate: Estimate, significance: float, checks: int) -> tuple[str, float, float]:
        """The outcome and its bounds. Any one check can fail the gate, so failing allows for them all."""
        failing, passing = (self.bounds(estimate, significance / count) for count in (checks, 1))
        low, high = (failing[0], passing[1]) if ">" in self.sign else (passing[0], failing[1])
        holds = [_OPERATORS[self.sign](end, self.limit) for end in (low, high)]
        return "fail" if all(holds) else "inconclusive" if any(holds) else "pass", low, high


@dataclass(frozen=True)
class Check:
    """One condition in one group or slice. ``reason`` says why its bounds do not settle it."""

    condition: str
    where: str
    outcome: str
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    reason: str = ""
    withheld: bool = False

    def shown(self) -> "Check":
        return replace(self, value=math.nan, low=math.nan, high=math.nan) if self.withheld else self


@dataclass(frozen=True, eq=False, repr=False)
class Gate(Result):
    """An audit with its gate. It prints, and is saved, as the audit with the gate's outcome on top.

    Attributes
    ----------
    outcome : {"fail", "inconclusive", "pass"}
        "fail" if the data show that any condition holds, and "pass" if they rule out every one.
    exit_code : int
        3, 4 or 0, in that order, as on the command line.
    checks : tuple of Check
        Each condition in each group or slice.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
    ...                          protected="Female")
    >>> cf.gate(cf.audit(cf.berkeley(), graph, counts="Freq"), "impact_ratio < 0.5").exit_code
    0
    """

    result: Audit | AuditFamily | PredictionAudit
    checks: tuple[Check, ...]
    significance: float

    @property
    def outcome(self) -> str:
        return next(key for key in EXIT_CODES if any(check.outcome == key for check in self.checks))

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.outcome]

    def _section(self) -> Section:
        checks = sorted(
            (check.shown() for check in self.checks), key=lambda check: list(EXIT_CODES).index(check.outcome)
        )
        rows = []
        for check in checks[:_MOST_ROWS]:
            write = "{:z.1%}".format if "%" in check.condition else _number
            figure = "withheld" if check.withheld else "" if math.isnan(check.value) else write(check.value)
            bounds = "" if math.isnan(check.low) else f"{write(check.low)} to {write(check.high)}"
            outcome = check.outcome + (f": {_REASONS[check.reason]}" if check.reason else "")
            rows.append(
                [check.condition + f", for {check.where}" * bool(check.where), figure, bounds, outcome]
            )
        notes = [
            f"Each bound is one-sided, at {100 - 100 * self.significance:g}%"
            + ", and the one that can fail the gate allows for the number of checks" * (len(checks) > 1)
            + ". The gate judges size alone, so it can pass a small gap that is detected below.",
            *[f"And {len(checks) - _MOST_ROWS:,} more checks."] * (len(checks) > _MOST_ROWS),
        ]
        styles = [_STYLES[check.outcome] for check in checks]
        table = Table(["Fail if", "Figure", "Bounds", "Outcome"], rows, (1, 2), styles)
        return Section("The gate", [_ANSWERS[self.outcome], table, Section("", notes, "quiet")])

    def _opening(self) -> Section:
        own = self.result._opening() or self.result.describe()
        return Section(own.title, [self._section(), *own.blocks])

    def describe(self) -> Section:
        own = self.result.describe()
        return Section(own.title, [self._section(), *own.blocks])

    def to_dict(self) -> dict[str, Any]:
        checks = [vars(check.shown()) for check in self.checks]
        return self.result.to_dict() | {
            "gate": {"outcome": self.outcome, "exit_code": self.exit_code, "checks": checks}
        }

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(map(vars, self.checks)).drop(columns="withheld")

    def _check_target(self, path: str | PathLike[str]) -> None:
        self.result._check_target(path)


def _number(figure: float) -> str:
    return f"{figure:z,.0f}" if abs(figure) >= 1_000 else f"{figure:z.3f}"


def gate(result: Any, *conditions: str, significance: float | None = None) -> Gate:
    """Judge an audit by the size of its gaps: fail, pass, or inconclusive.

    Parameters
    ----------
    result : Audit, GroupAudits, SliceAudits or PredictionAudit
        Each condition is checked in each of its groups or slices.
    *conditions : str
        What should fail it, such as "impact_ratio < 0.8", "relative_gap > 5%" or "abs(tpr_gap) > 0.1". Each
        names one of the result's ``indices``.
    significance : float, optional
        The chance of failing when no condition holds, and that of passing when one does. By default, the
        audit's.

    Returns
    -------
    Gate
        Its ``outcome`` and ``exit_code``, with the audit.

    References
    ----------
    Berger, R. L. and Hsu, J. C. (1996). Bioequivalence trials, intersection-union tests and equivalence
    confidence sets. Statistical Science, 11, 283-319.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
    ...                          protected="Female")
    >>> cf.gate(cf.audit(cf.berkeley(), graph, counts="Freq"), "impact_ratio < 0.8").outcome
    'fail'
    """
    if not isinstance(result, Audit | AuditFamily | PredictionAudit) or not conditions:
        raise CausalFairError("gate takes an audit, and then conditions such as 'impact_ratio < 0.8'.")
    options = result.decisions.options if isinstance(result, PredictionAudit) else result.options
    significance = options.significance if significance is None else significance
    check_number("significance", significance, 1e-12, 0.49)
    members: Mapping[str, Audit | PredictionAudit]
    if isinstance(result, AuditFamily):
        members = {result._name(name): each for name, each in result.items()}
    else:
        members = {"": result}
    checks, parsed = [], list(map(Condition.parse, conditions))
    for condition in parsed:
        own = [
            _checked(condition, where, each.indices, options, significance, len(members) * len(parsed))
            for where, each in members.items()
        ]
        _refuse_misreading(condition, parsed, result.dataset)
        checks += own
        unsettled = [(where, "not audited") for where in _unaudited(result)]
        for check, (where, each) in zip(own, members.items(), strict=True):
            if check.outcome == "pass":
                hidden = _hidden_by_pooling(condition, each, options, significance / len(members))
                unsettled += [(f"{where}, " * bool(where) + group, "pooled") for group in hidden]
        if isinstance(result, GroupAudits) and result.largest and all(each.outcome == "pass" for each in own):
            estimates = [each.indices[condition.index] for each in members.values()]
            if not _ruled_out_between_any(condition, estimates, significance):
                unsettled.append(("any two groups", "reference"))
        checks += [Check(condition.text, where, "inconclusive", reason=why) for where, why in unsettled]
    return Gate(result, tuple(checks), significance)


def verdict_code(result: Audit | AuditFamily | PredictionAudit, names: Sequence[str]) -> int:
    """The exit code by the verdicts on these kinds. "any" stands for every test of the decisions."""
    kinds = [kind for name in names for kind in (DECISION_KINDS if name == "any" else [name])]
    audits = list(result.values()) if isinstance(result, AuditFamily) else [result]
    verdicts: set[str] = {each.prejudice[kind].verdict for each in audits for kind in kinds}
    if isinstance(result, PredictionAudit) and "any" in names:
        verdicts |= {measure.verdict for measure in result.measures.values()}
    unsure = "inconclusive" in verdicts or _unaudited(result)
    return EXIT_CODES["fail" if "detected" in verdicts else "inconclusive" if unsure else "pass"]


def _unaudited(result: Any) -> list[str]:
    """What cannot be cleared: slices that lack a group, groups that lack outcomes, and many in no slice."""
    if not isinstance(result, AuditFamily):
        return []
    names = [*getattr(result, "not_done", ()), *result.dataset.unseen_groups]
    if isinstance(result, SliceAudits) and result.unknown > (1 - LEAST_OVERLAP) * result.dataset.rows_used:
        names.append(f"the people whose {result.by} is unknown")
    return names


def _refuse_misreading(condition: Condition, conditions: Sequence[Condition], dataset: Dataset) -> None:
    """A limit in other units than its index, or on its harmless side, would settle the gate by itself."""
    name, text, size = condition.index, condition.text, abs(condition.limit)
    is_gap = name == "cv_score" or name.endswith("_gap")
    is_amount = is_gap and not dataset.is_binary and not name.startswith("relative")
    if is_amount and "%" in text:
        raise CausalFairError(
            f"In {text!r}, {name} is an amount, and not a share. Give an amount, or use relative_gap or "
            "relative_unexplained_gap."
        )
    if "%" not in text and (
        size >= 1 if is_gap and not is_amount else name in RATIOS[:3] and size >= _LARGEST_RATIO
    ):
        raise CausalFairError(
            f"In {text!r}, {name} is a fraction. For per cent or points, write {condition.limit:g}%."
        )
    catches_harm = any(each.index == name and (each.absolute or "<" in each.sign) for each in conditions)
    if is_gap and dataset.graph.lower_is_better and not catches_harm:
        raise CausalFairError(
            f"Lower is better, so a gap against the protected group is negative, and {text!r} would pass it "
            f"however large. Write abs({name}), or use < and a negative limit."
        )


def _ruled_out_between_any(condition: Condition, estimates: Sequence[Estimate], significance: float) -> bool:
    """Whether each group, the reference too, also passes against the groups at either extreme.

    The largest group is the reference only by default, and may itself be the one that fares worst.
    """
    name = condition.index
    relative = name.startswith("relative")
    if not (name in RATIOS or name == "cv_score" or name.endswith("_gap")):
        return True
    figures = np.array([[each.value, *each.draws] for each in estimates])
    figures = 1 - figures if relative else figures
    divides = relative or name in RATIOS
    figures = np.vstack([figures, np.full(figures.shape[1], float(divides))])
    for rival in {int(figures[:, 0].argmin()), int(figures[:, 0].argmax())}:
        others = np.delete(figures, rival, axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            pairs = others / figures[rival] if divides else others - figures[rival]
        for pair in 1 - pairs if relative else pairs:
            between = Estimate(pair[0], pair[1:], "")
            outcome, low, high = condition.judge(between, significance, 1)
            if outcome != "pass" or math.isnan(low) or math.isnan(high):
                return False
    return True


def _hidden_by_pooling(
    condition: Condition, audit: Audit | PredictionAudit, options: Options, significance: float
) -> Iterator[str]:
    """The groups, pooled into either side, with which alone the comparison is shown to fail."""
    dataset, name = audit.dataset, audit.dataset.sensitive.name
    if (column := dataset.pooled.get(name)) is None:
        return
    sides = [distinct_codes(dataset.sensitive)[0] == side for side in (0, 1)]
    levels = [np.flatnonzero(np.bincount(column.codes[side])) for side in sides]
    pooled = [(side, level) for side, own in zip(sides, levels, strict=True) if len(own) > 1 for level in own]
    if not condition.holds_fixed:  # That saves a regression for each group.
        dataset = replace(dataset, graph=without(dataset.graph, dataset.graph.features), features={})
    for side, level in pooled:
        rows, alone = ~side | (column.codes == level), None
        joint = JointDraws(Sampling.of(part := dataset.take(rows)), options.draws, options.seed)
        with suppress(DataError):  # A group with too few people shows nothing.
            if isinstance(audit, PredictionAudit) and condition.index in audit.measures:
                alone = measured(condition.index, audit.scored.take(rows), joint, options)[1].effect
            else:
                alone = indices_of(part, options, audit.indices.priors, joint=joint).get(condition.index)
        if alone is not None and condition.judge(alone, significance, len(pooled))[0] == "fail":
            few = any_too_few(heads(dataset, side & rows), options.min_cell)
            yield "a small group" if few else f"{name} = {column.levels[level]}"


def _least_compared(indices: Indices) -> float:
    """The share of the people behind an adjusted figure, in the group that has least."""
    if indices.compared is None:
        return 1.0 if indices.overlap is None else indices.overlap
    group, mass = distinct_codes(indices.dataset.sensitive)[0], indices.dataset.mass
    return float(np.min(np.bincount(group, mass * (indices.compared > 0)) / np.bincount(group, mass)))


def _checked(
    condition: Condition, where: str, indices: Indices, options: Options, significance: float, checks: int
) -> Check:
    if (name := condition.index) not in indices:
        raise CausalFairError(
            f"This audit has no index {name!r}.{suggestion(name, indices)} It has {listing(indices, 25)}."
        )
    estimate, dataset, reason = indices[name], indices.dataset, ""
    outcome, low, high = condition.judge(estimate, significance, checks)
    if math.isnan(estimate.interval()[0]):
        reason, low, high = "no interval", math.nan, math.nan
    elif outcome == "pass" and (
        name in indices.partial or (condition.holds_fixed and _least_compared(indices) < LEAST_OVERLAP)
    ):
        reason = "overlap"
    elif outcome == "pass" and dataset.unrecorded and least_recorded(dataset) < LEAST_OVERLAP:
        reason = "few outcomes"  # Even shares can hide refusals in one group and acceptances in the other.
    elif outcome != "inconclusive" and dataset.unrecorded and (excess := excess_recorded(dataset)).any():
        # The better-recorded group could have lost its excess from either end (Lee, 2009).
        values = outcome_values(dataset)
        ends = [] if values is None else [values, -values]
        cases = [indices_of(trimmed(dataset, excess, end), options, indices.priors) for end in ends]
        agree = [
            name in case and condition.judge(case[name], significance, checks)[0] == outcome for case in cases
        ]
        reason = "missing outcomes" * (not cases or not all(agree))
    value = abs(estimate.value) if condition.absolute else estimate.value
    hidden = isinstance(indices.shown()[name], Withheld)
    return Check(
        condition.text, where, "inconclusive" if reason else outcome, value, low, high, reason, hidden
    )
