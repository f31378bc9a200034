"""What the fair models report, with all its sentences."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from itertools import cycle
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from causalfair.arguments import check_number
from causalfair.data.overwriting import refuse_overwriting
from causalfair.display.document import Block, Chart, Section, Table
from causalfair.display.privacy import MIN_CELL, why_withheld
from causalfair.display.result import Result
from causalfair.display.sentences import left_out_sentences
from causalfair.errors import FitError
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import GAP_TOLERANCE
from causalfair.stats.estimate import Estimate, Withheld

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
    "folds_moved": "The given folds parted rows with the same {columns}, so whole clusters were dealt to as "
    "many folds instead.",
}
_FIGURES = ("target", "people", "accuracy", "favorable_rate", "gap", "cv_score", "unexplained_gap", "npi")


def note(reason: str, **values: Any) -> str:
    return _NOTES[reason].format(**values)


class _Reported(Result):
    """A result that rests on the people of one report."""

    @property
    def _report(self) -> "DecisionReport":
        raise NotImplementedError

    @property
    def left_out(self) -> dict[str, int]:
        """The people of each group who were left out for their outcome."""
        return self._report.left_out

    def _check_target(self, path: str | PathLike[str]) -> None:
        self._report._check_target(path)


@dataclass(frozen=True, repr=False)
class DecisionReport(Result):
    """How accurate and how fair some decisions are. Gaps are unprotected minus protected.

    Attributes
    ----------
    target : {"indirect", "explainable_indirect"} or None
        The prejudice that the decisions were to be free of.
    people : int
        How many people the figures cover.
    accuracy, favorable_rate : float
        The share of decisions that agree with the outcome, and the share that are favourable.
    gap : float
        The gap that the target bounds: the CV score, or the Mantel-Haenszel gap given the explainable
        features.
    cv_score, unexplained_gap, npi : float
        The fairness indices of the decisions, whatever the target.
    notes : tuple of str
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

    target: str | None
    people: int
    accuracy: float
    favorable_rate: float
    gap: float
    cv_score: float
    unexplained_gap: float
    npi: float
    notes: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    min_cell: int = MIN_CELL
    not_compared: int = 0
    rows_dropped: int = 0
    left_out: dict[str, int] = field(default_factory=dict, hash=False)
    files: tuple[Path, ...] = field(default=(), compare=False)

    def shown(self) -> "DecisionReport":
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
        return replace(self, **blanks)

    def describe(self) -> Section:
        aim = f"removing {self.target.replace('_', ' ')} prejudice" if self.target else "with no target"
        figures = (
            f"{self.people:,} decisions, {aim}: accuracy {self._figure('accuracy', '.3f')}, "
            f"{self._figure('favorable_rate', '.1%')} favourable, gap {self._figure('gap')} "
            f"(CV score {self._figure('cv_score')}, unexplained gap {self._figure('unexplained_gap')})."
        )
        return Section("Decisions", [figures, *self._remarks(), *self._why_withheld()])

    def to_dict(self) -> dict[str, Any]:
        values = {part.name: getattr(self, part.name) for part in fields(self) if part.name != "files"}
        lists = {"notes": [*self.notes, *self._why_withheld()], "withheld": list(self.withheld)}
        return values | dict.fromkeys(self.withheld) | lists

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([{name: getattr(self, name) for name in _FIGURES}])

    def _noted(self, *notes: str) -> "DecisionReport":
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))

    def _figure(self, name: str, form: str = "+z.3f") -> str:
        return "withheld" if name in self.withheld else format(getattr(self, name), form)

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
        return [*left_out_sentences(self.left_out), *[unknown] * bool(self.not_compared), *self.notes]

    def _check_target(self, path: str | PathLike[str]) -> None:
        refuse_overwriting(path, *self.files)


@dataclass(frozen=True, eq=False, repr=False)
class Repair(_Reported):
    """Training data with their prejudice removed, as ``massage`` and ``preferential_sample`` give them.

    Attributes
    ----------
    data : pandas.DataFrame
        The repaired rows, which ``to_frame`` gives too.
    changes : pandas.DataFrame
        The people promoted and demoted in each stratum and group.
    before, after : DecisionReport
        The labels' figures. Their accuracy is agreement with the old labels.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> repair = cf.models.massage(cf.berkeley(), berkeley_graph(), remove="indirect", counts="Freq")
    >>> repair.changes["promoted"].tolist()
    [155, 0]
    """

    data: pd.DataFrame
    changes: pd.DataFrame
    before: DecisionReport
    after: DecisionReport
    _small: tuple[int, ...] = ()  # The rows of ``changes`` whose moves would tell a few people's labels.

    @property
    def _report(self) -> DecisionReport:
        return self.before

    def describe(self) -> Section:
        promoted, demoted = (self.changes[name].sum() for name in ("promoted", "demoted"))
        moved = (
            f"{promoted:,} promotions and {demoted:,} demotions moved the gap "
            f"from {self.before._figure('gap')} to {self.after._figure('gap')}."
        )
        why = self.after._why_withheld("gap")
        return Section(
            "Repair", ["The labels were repaired." if why else moved, *why, *self.after._remarks()]
        )

    def to_dict(self) -> dict[str, Any]:
        changes = self.changes.to_dict("records")
        for row in self._small:
            changes[row] |= dict.fromkeys(["promoted", "demoted"])
        return {"changes": changes, "before": self.before.to_dict(), "after": self.after.to_dict()}

    def to_frame(self) -> pd.DataFrame:
        return self.data


@dataclass(frozen=True, eq=False, repr=False)
class HeldOut(_Reported):
    """A model's decisions for people whom it did not learn from, as ``cross_validate`` gives them.

    Attributes
    ----------
    accuracy, gap : Estimate
        Of the decisions of all folds, pooled. Their draws are joint.
    report : DecisionReport
        The decisions' other figures.
    folds : int

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.TwoNaiveBayes(berkeley_graph())
    >>> held_out = cf.models.cross_validate(model, cf.berkeley(), counts="Freq")
    >>> held_out.folds, round(held_out.accuracy.value, 1)
    (5, 0.7)
    """

    accuracy: Estimate
    gap: Estimate
    report: DecisionReport
    folds: int

    @property
    def _report(self) -> DecisionReport:
        return self.report

    def shown(self) -> "HeldOut":
        """Give a copy without the figures that its report withholds.

        Returns
        -------
        HeldOut

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph())
        >>> held_out = cf.models.cross_validate(model, cf.berkeley(), counts="Freq")
        >>> held_out.shown().gap.value == held_out.gap.value
        True
        """
        accuracy, gap = (
            Withheld.instead_of(getattr(self, name)) if name in self.report.withheld else getattr(self, name)
            for name in ("accuracy", "gap")
        )
        return HeldOut(accuracy, gap, self.report.shown(), self.folds)

    def describe(self) -> Section:
        shown = self.shown()
        figures = f"Held out, over {self.folds} folds: accuracy {shown.accuracy}, gap {shown.gap}."
        return Section("Held out", [figures, *self.report._remarks(), *self.report._why_withheld("gap")])

    def to_dict(self) -> dict[str, Any]:
        shown = self.shown()
        estimates = {"accuracy": shown.accuracy.to_dict(), "gap": shown.gap.to_dict()}
        return {"folds": self.folds, **self.report.to_dict(), **estimates}

    def to_frame(self) -> pd.DataFrame:
        frame = self.report.to_frame()
        for name, estimate in ("accuracy", self.accuracy), ("gap", self.gap):
            frame[f"{name}_low"], frame[f"{name}_high"] = estimate.interval()
        return frame


@dataclass(frozen=True, eq=False)
class Point:
    """One model at one setting. ``model`` is not fitted. A point that failed has only its ``failure``."""

    name: str
    setting: str
    model: Any
    held_out: HeldOut | None = None
    failure: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Frontier(_Reported):
    """Several models' held-out accuracy against their gap, as ``frontier`` gives it.

    Attributes
    ----------
    points : tuple of Point
        Each model at each setting, judged on the same folds.
    graph : FairnessGraph
    target : {"indirect", "explainable_indirect"}
        Says which gap is measured.
    folds : int

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.TwoNaiveBayes(berkeley_graph())
    >>> result = cf.models.frontier(cf.berkeley(), model.graph, {"bayes": model}, folds=2, counts="Freq")
    >>> result.target
    'explainable_indirect'
    """

    points: tuple[Point, ...]
    graph: FairnessGraph
    target: str
    folds: int

    @property
    def _report(self) -> DecisionReport:
        """Any point's, since all are judged on the same people."""
        return next(point.held_out.report for point in self.points if point.held_out)

    @property
    def _why_withheld(self) -> list[str]:
        reports = [point.held_out.report for point in self.points if point.held_out]
        return max((report._why_withheld("gap") for report in reports), key=len)

    def shown(self) -> "Frontier":
        """Give a copy without the figures that the points' reports withhold.

        Returns
        -------
        Frontier

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph())
        >>> result = cf.models.frontier(cf.berkeley(), model.graph, {"bayes": model}, folds=2, counts="Freq")
        >>> result.shown().to_frame().equals(result.to_frame())
        True
        """
        points = (replace(point, held_out=point.held_out and point.held_out.shown()) for point in self.points)
        return replace(self, points=tuple(points))

    def best(self, max_gap: float = 0.01) -> Any:
        """Choose the most accurate model whose held-out gap is small enough.

        Parameters
        ----------
        max_gap : float, default 0.01
            The gap must lie within plus or minus this.

        Returns
        -------
        FairClassifier
            A copy of the model, ready to be fitted. ``FitError`` is raised if none qualifies.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph())
        >>> result = cf.models.frontier(cf.berkeley(), model.graph, {"bayes": model}, folds=2, counts="Freq")
        >>> type(result.best(max_gap=0.1)).__name__
        'TwoNaiveBayes'
        """
        check_number("max_gap", max_gap, 0, 1)
        frame = self.to_frame()
        size = frame["gap"].abs()
        within = frame["accuracy"].where(frame["efficient"] & (size <= max_gap))
        if within.isna().all():
            raise FitError(
                f"No model keeps the held-out gap within ±{max_gap:g}; the nearest leaves {size.min():.3f}. "
                "Raise max_gap, or compare other models."
            )
        return clone(self.points[within.argmax()].model)

    def describe(self) -> Section:
        frame, columns = self.shown().to_frame(), ["accuracy", "gap", "gap_low", "gap_high"]
        rows = [
            [row["model"], row["setting"]]
            + ["-" if math.isnan(row[name]) else f"{row[name]:z.3f}" for name in columns]
            + ["yes" * row["efficient"]]
            for row in frame[frame["failure"] == ""].to_dict("records")
        ]
        gap = "CV score" if self.target == "indirect" else f"gap given {', '.join(self.graph.explainable)}"
        blocks: list[Block] = [
            f"Held-out accuracy and {gap}, with its 95% interval, over {self.folds} folds:",
            Table(["model", "setting", *columns, "efficient"], rows),
            Chart(
                "frontier",
                f"Accuracy against the {gap}",
                lambda: _plot(frame, gap, self.folds, self._why_withheld),
            ),
            *self._why_withheld,
            *(f"{p.name}, {p.setting}, failed. {p.failure}" for p in self.points if p.failure),
            *self._report._remarks(),
        ]
        return Section("Accuracy against unfairness", blocks)

    def to_dict(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "folds": self.folds,
            "left_out": self.left_out,
            "points": self.shown().to_frame().to_dict("records"),
            "notes": [*self._report.notes, *self._why_withheld],
        }

    def to_frame(self) -> pd.DataFrame:
        """A row for each point. An ``efficient`` one is beaten by none in both accuracy and size of gap."""
        rows = [
            {"model": point.name, "setting": point.setting}
            | (point.held_out.to_frame().iloc[0].to_dict() if point.held_out else {})
            for point in self.points
        ]
        frame = pd.DataFrame(rows).drop(columns=["target", "people"])
        merits = np.stack([frame["accuracy"], -frame["gap"].abs()], axis=1).round(12)
        beaten = [np.any((own <= merits).all(axis=1) & (own < merits).any(axis=1)) for own in merits]
        efficient = frame["gap"].notna() & ~np.array(beaten)
        return frame.assign(efficient=efficient, failure=[point.failure for point in self.points])


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel(_Reported):
    """A model's training and held-out figures, as the command line gives them."""

    name: str
    settings: Mapping[str, Any]
    uses_group: bool
    training: DecisionReport
    held_out: HeldOut

    @property
    def _report(self) -> DecisionReport:
        return self.training

    def shown(self) -> "FittedModel":
        return replace(self, training=self.training.shown(), held_out=self.held_out.shown())

    def describe(self) -> Section:
        figures, *remarks = self.training.describe().blocks
        held_out = [block for block in self.held_out.describe().blocks if block not in remarks]
        direct = (
            f"The model decides by {self.settings['graph'].sensitive}. That is itself direct prejudice, "
            "and unlawful in some settings. --model prejudice-remover --blind does not."
        )
        return Section(
            self.name, [f"{self.name}, fitted to {figures}", *remarks, *held_out, direct * self.uses_group]
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "settings": {**self.settings, "graph": self.settings["graph"].to_dict()},
            "uses_group": self.uses_group,
            "training": self.training.to_dict(),
            "held_out": self.held_out.to_dict(),
        }

    def to_frame(self) -> pd.DataFrame:
        parts = {"training": self.training.to_frame(), "held out": self.held_out.to_frame()}
        return pd.concat(parts, names=["rows"]).reset_index("rows")


def _plot(frame: pd.DataFrame, gap: str, folds: int, reasons: list[str]) -> "Figure":
    from causalfair.display.figures import GREEN, PALETTE, add_axes, new_figure, plain

    frame = frame.dropna(subset="gap")
    models = frame.groupby("model", sort=False)
    figure = new_figure(7, 4 + 0.12 * len(models))
    axes = add_axes(figure, title=f"Held-out decisions over {folds} folds, with 95% intervals of the gap")
    axes.axvspan(-GAP_TOLERANCE, GAP_TOLERANCE, color=GREEN, alpha=0.1, lw=0)
    axes.axvline(0, color="black", lw=0.8)
    for reason in reasons:
        axes.text(0.5, 0.5, plain(reason, 50), transform=axes.transAxes, ha="center", backgroundcolor="white")
    lines, labels = [], []
    for (name, points), colour, marker in zip(models, cycle(PALETTE), cycle("osD^vP")):
        points = points.sort_values("gap")
        axes.hlines(points["accuracy"], points["gap_low"], points["gap_high"], color=colour, alpha=0.35)
        lines += axes.plot(points["gap"], points["accuracy"], marker=marker, ms=5, lw=1.2, color=colour)
        labels.append(plain(name))
    efficient = frame[frame["efficient"]]
    lines += axes.plot(efficient["gap"], efficient["accuracy"], "o", ms=11, mfc="none", mec="black", mew=0.7)
    axes.set_xlabel(f"{plain(gap, 50)}, unprotected minus protected; ±{GAP_TOLERANCE:g} is shaded")
    axes.set_ylabel("accuracy")
    figure.legend(
        lines, [*labels, "beaten by none on both counts"], loc="outside lower center", ncols=2, frameon=False
    )
    return figure
