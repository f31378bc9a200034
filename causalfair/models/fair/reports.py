"""The report on a model's decisions or predicted amounts, with all its sentences."""

import math
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import pandas as pd

from causalfair.data.overwriting import refuse_overwriting
from causalfair.display.document import Block, Section, Table
from causalfair.display.privacy import MIN_CELL, why_withheld
from causalfair.display.result import Result
from causalfair.display.sentences import left_out_sentences
from causalfair.errors import listing

_NOTES = {
    "overfitted": "The model partly memorises its rows, so the thresholds and these figures come from scores "
    "that leave each person out. They suit new people; decisions for the training rows themselves may show a "
    "gap.",
    "rate_missed": "Too many people share a score for exactly {rate:.1%} to be accepted.",
    "observed_rate": "The most accurate fair rule gives all or nearly all one decision, so this one aims at "
    "the observed favourable rate of {rate:.1%} instead.",
    "order_reversed": "Too many people share a score for thresholds to meet the target, so some scores are "
    "accepted while higher ones are not. randomize=True keeps the order, by a lottery among tied people.",
    "gap_left": "Plain parity leaves a gap of {gap:+.3f} between people with the same {features}, in favour "
    "of the unprotected group. remove='explainable_indirect' treats such people alike.",
    "reverse_gap_left": "Plain parity leaves a reverse gap of {gap:+.3f} between people with the same "
    "{features}, in favour of the protected group. remove='explainable_indirect' treats such people alike.",
    "fixed_eta": "A fixed eta promises no target.",
    "idle_eta": "With remove=None, eta has no effect.",
    "far_apart": "The known individuals lie so far apart that they say nothing about new ones, who all get "
    "about one chance. Lower lipschitz=, or name fewer features.",
    "known_individuals": "The programme meets the target for the known individuals. Part of the gap can "
    "return among new ones; cross_validate() shows how much.",
    "relabelled": "{people:,} people were relabelled, since nobody like them had the other label.",
    "one_group": "{people:,} people are in strata that hold one group only, and stay as they were.",
    "band": "Thresholds alone cannot meet this target, so in a band of scores some are accepted while higher "
    "ones are not. randomize=True keeps the order, by a lottery within the band.",
    "borrowed": "There are too few people in {groups} to fit each alone, so their corrections lean on the "
    "other groups. They suit new people; the training rows themselves may show a gap.",
    "not_judged": "There are too few people in {groups} for a rate of their own, so the gaps take them "
    "together, or leave them out if they are still too few.",
    "sides_only": "No rule was found that meets the target for every value of the sensitive feature, so it "
    "is met between the pooled sides only. The gap among their members stays, and is the one reported.",
    "strata_pooled": "The estimator cannot close each stratum's gap apart, so it closes their average.",
    "within_noise": "The estimator cannot close all these gaps at once. What is left is within a standard "
    "error of the tolerance; a more flexible estimator may do better.",
    "unidentified": "The data do not identify the hidden {nodes}, so its part in the features is assumed.",
    "unused": "The graph does not name {columns}, so they are unused and take no part.",
    "folds_moved": "The given folds parted rows with the same {columns}, so whole clusters were dealt to as "
    "many folds instead.",
}
_AIMS = {
    None: "with no target",
    "indirect": "removing indirect prejudice",
    "explainable_indirect": "removing explainable indirect prejudice",
    "unfair_paths": "with the unfair paths removed",
    "equalized_odds": "with equalised odds",
    "equal_opportunity": "with equal opportunity",
}


def note(reason: str, **values: Any) -> str:
    listed = {name: listing(value, 100) for name, value in values.items() if isinstance(value, list | tuple)}
    return _NOTES[reason].format(**values | listed)


class GroupFigures(NamedTuple):
    """One value of S: its favourable rate or mean prediction, and its true and false positive rates."""

    group: str
    people: int
    mean: float | None
    tpr: float | None
    fpr: float | None
    withheld: tuple[str, ...]

    def shown(self) -> "GroupFigures":
        blanks: dict[str, Any] = dict.fromkeys(self.withheld)
        return self._replace(**blanks)


@dataclass(frozen=True, repr=False)
class Report(Result):
    """What the two kinds of report share."""

    target: str | None
    people: int
    _: KW_ONLY
    gap: float
    direct_effect: float | None = None
    groups: tuple[GroupFigures, ...] = ()
    signed: bool = True
    notes: tuple[str, ...] = ()
    unused_columns: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    min_cell: int = MIN_CELL
    not_compared: int = 0
    rows_dropped: int = 0
    left_out: dict[str, int] = field(default_factory=dict, hash=False)
    files: tuple[Path, ...] = field(default=(), compare=False)

    _figures: ClassVar[tuple[str, ...]]
    _columns: ClassVar[dict[str, str]]  # The groups' figures, with their headings.
    _measure: ClassVar[str]

    def shown(self) -> Self:
        """Give a copy with NaN for each figure that is withheld.

        Returns
        -------
        DecisionReport

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph())
        >>> model.set_params(min_cell=2_000).fit(cf.berkeley(), counts="Freq").report_.shown().gap
        nan
        """
        blanks: dict[str, Any] = dict.fromkeys(self.withheld, math.nan)
        return replace(self, **blanks, groups=tuple(group.shown() for group in self.groups))

    def to_dict(self) -> dict[str, Any]:
        values = {part.name: getattr(self, part.name) for part in fields(self) if part.name != "files"}
        lists = {
            "notes": [*self.notes, *self._why_withheld()],
            "withheld": list(self.withheld),
            "unused_columns": list(self.unused_columns),
            "groups": [group.shown()._asdict() | {"withheld": list(group.withheld)} for group in self.groups],
        }
        return values | dict.fromkeys(self.withheld) | lists

    def to_frame(self) -> pd.DataFrame:
        figures = {name: math.nan if (own := getattr(self, name)) is None else own for name in self._figures}
        return pd.DataFrame([{"target": self.target, "people": self.people, **figures}])

    def _details(self) -> list[Block]:
        """The direct effect, and each group's figures where two sides do not say all."""
        blocks: list[Block] = []
        if self.direct_effect is not None:
            blocks.append(
                f"Direct effect {self._figure('direct_effect')}: what the group alone changes in the "
                f"{self._measure}, with the features held fixed."
            )
        if not self.signed:
            rows = [
                [group.group, f"{group.people:,}", *(self._cell(group, name) for name in self._columns)]
                for group in self.groups
            ]
            blocks.append("The gap is the widest between any two groups.")
            blocks.append(Table(["group", "people", *self._columns.values()], rows))
        return blocks

    def _cell(self, group: GroupFigures, name: str) -> str:
        value = getattr(group, name)
        return "withheld" if name in group.withheld else "-" if value is None else f"{value:z.3f}"

    def _noted(self, *notes: str) -> Self:
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))

    def _figure(self, name: str, form: str = "+z.3f") -> str:
        value = getattr(self, name)
        return "withheld" if name in self.withheld else "undefined" if value is None else format(value, form)

    def _why_withheld(self, *figures: str) -> list[str]:
        """Why figures are withheld, if any of these is, or by default any at all."""
        hidden = set(self.withheld) & set(figures or self.withheld)
        return [why_withheld("Some figures", self.min_cell)] * bool(hidden)

    def _remarks(self) -> list[str]:
        """Sentences on the people whom the figures do not cover, and then the notes."""
        unknown = (
            f"{self.not_compared:,} people have an unknown explainable feature, so they count in no gap "
            "given those features."
        )
        unused = [note("unused", columns=self.unused_columns)] * bool(self.unused_columns)
        notes = dict.fromkeys([*self.notes, *unused])
        return [*left_out_sentences(self.left_out), *[unknown] * bool(self.not_compared), *notes]

    def _check_target(self, path: str | PathLike[str]) -> None:
        refuse_overwriting(path, *self.files)


@dataclass(frozen=True, repr=False)
class DecisionReport(Report):
    """How accurate and how fair some decisions are.

    Between two groups a gap is unprotected minus protected. Among more, and for equalised odds, it is the
    widest that there is, and has no sign.

    Attributes
    ----------
    target : str or None
        The model's ``remove``, with "auto" resolved.
    people : int
        How many people the figures cover.
    accuracy, favorable_rate : float
        The share of decisions that agree with the outcome, and the share that are favourable.
    gap : float
        The gap that the target bounds: the CV score, the Mantel-Haenszel gap given the explainable features,
        or that of the error rates. It covers the members of a pooled side one by one.
    cv_score, unexplained_gap, npi : float
        The fairness indices of the decisions, whatever the target.
    impact_ratio, tpr_gap, fpr_gap : float
        The ratio of favourable rates, and the gaps among people with the favourable outcome and without it.
    direct_effect : float
        By how much more often the protected would be accepted if they were unprotected and had the same
        features. Where the graph names no protected value, the widest such difference for everyone.
    groups : tuple of named tuple
        The ``group``, ``people``, ``mean``, ``tpr`` and ``fpr`` of each value of the sensitive feature.
    notes, unused_columns : tuple of str
    withheld : tuple of str
        The figures that outputs leave out, because they would describe fewer than ``min_cell`` people.
    not_compared : int
        People with an unknown explainable feature, who count in no gap given those features.
    rows_dropped : int
        People who took no part. ``left_out`` counts those of each group who lack an outcome.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> report = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq").report_
    >>> report.people, round(report.accuracy, 2)
    (4526, 0.71)
    """

    accuracy: float
    favorable_rate: float
    cv_score: float
    unexplained_gap: float
    npi: float
    impact_ratio: float | None = None
    tpr_gap: float | None = None
    fpr_gap: float | None = None

    _figures = (
        *("accuracy", "favorable_rate", "gap", "cv_score", "unexplained_gap", "npi"),
        *("impact_ratio", "tpr_gap", "fpr_gap", "direct_effect"),
    )
    _columns: ClassVar[dict[str, str]] = {"mean": "favourable", "tpr": "TPR", "fpr": "FPR"}
    _measure = "favourable rate"

    def describe(self) -> Section:
        figures = (
            f"{self.people:,} decisions, {_AIMS[self.target]}: accuracy {self._figure('accuracy', '.3f')}, "
            f"{self._figure('favorable_rate', '.1%')} favourable, gap {self._figure('gap')} "
            f"(CV score {self._figure('cv_score')}, unexplained gap {self._figure('unexplained_gap')})."
        )
        rates = (
            f"Impact ratio {self._figure('impact_ratio', '.3f')}; gap in true positive rates "
            f"{self._figure('tpr_gap')}, and in false positive rates {self._figure('fpr_gap')}."
        )
        blocks = [figures, *[rates] * bool(self.groups), *self._details(), *self._remarks()]
        return Section("Decisions", [*blocks, *self._why_withheld()])


@dataclass(frozen=True, repr=False)
class PredictionReport(Report):
    """How accurate and how fair some predicted amounts are.

    Attributes
    ----------
    rmse, r_squared, mean : float
        The root mean squared error, the share of the variance that is explained, and the mean prediction.
    gap : float
        In mean predictions, given the explainable features unless the target is "indirect".
    distribution_gap : float
        The largest Kolmogorov-Smirnov distance between two groups' predictions, given the same.
    target, people, direct_effect, groups, notes, unused_columns, withheld
        As in a ``DecisionReport``.

    Examples
    --------
    >>> import pandas as pd
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="pay", sensitive="sex", protected="f", unexplainable="years")
    >>> staff = {"sex": list("fm") * 20, "years": range(40), "pay": [30, 36, 33, 38, 31] * 8}
    >>> cf.models.FairRegressor(graph).fit(pd.DataFrame(staff)).report_.people
    40
    """

    rmse: float
    r_squared: float
    mean: float
    distribution_gap: float

    _figures = ("rmse", "r_squared", "mean", "gap", "distribution_gap", "direct_effect")
    _columns: ClassVar[dict[str, str]] = {"mean": "mean prediction"}
    _measure = "mean prediction"

    def describe(self) -> Section:
        figures = (
            f"{self.people:,} predictions, {_AIMS[self.target]}: RMSE {self._figure('rmse', ',.4g')}, "
            f"R² {self._figure('r_squared', 'z.3f')}, gap in means {self._figure('gap')}, "
            f"distance between distributions {self._figure('distribution_gap', '.3f')}."
        )
        return Section("Predictions", [figures, *self._details(), *self._remarks(), *self._why_withheld()])
