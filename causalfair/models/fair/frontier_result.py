"""Several models' held-out accuracy against their gap, with its sentences and its chart."""

import math
from dataclasses import dataclass, replace
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from causalfair.arguments import check_number
from causalfair.display.document import Block, Chart, Section, Table
from causalfair.errors import CausalFairError, FitError
from causalfair.graph.declaration import FairnessGraph
from causalfair.models.fair.reports import Report
from causalfair.models.fair.results import HeldOut, Reported
from causalfair.prejudice.evidence import GAP_TOLERANCE
from causalfair.stats.estimate import Estimate, Withheld

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GAPS = {
    "indirect": "CV score",
    "explainable_indirect": "gap given {features}",
    "equalized_odds": "larger gap in error rates",
    "equal_opportunity": "gap in true positive rates",
}
_CHANGES = ("accuracy_change", "gap_change")
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Point:
    """One model at one setting. ``model`` is not fitted. A point that failed has only its ``failure``.

    The changes are from the model in use, for the same people. That of the gap is in its size.
    """

    name: str
    setting: str
    model: Any
    held_out: HeldOut | None = None
    failure: str = ""
    accuracy_change: Estimate | None = None
    gap_change: Estimate | None = None

    def shown(self) -> "Point":
        if self.held_out is None:
            return self
        hidden = {"accuracy", "gap"} & set(self.held_out.report.withheld)
        changes: dict[str, Any] = {
            name: Withheld.instead_of(change)
            for name in _CHANGES
            if hidden and (change := getattr(self, name))
        }
        return replace(self, held_out=self.held_out.shown(), **changes)

    def figures(self) -> dict[Any, Any]:
        row = self.held_out.to_frame().iloc[0].to_dict() if self.held_out else {}
        for name in _CHANGES:
            if change := getattr(self, name):
                row[name], (row[f"{name}_low"], row[f"{name}_high"]) = change.value, change.interval()
        return {"model": self.name, "setting": self.setting} | row


@dataclass(frozen=True, eq=False, repr=False)
class Frontier(Reported):
    """Several models' held-out accuracy against their gap, as ``frontier`` gives it.

    Attributes
    ----------
    points : tuple of Point
        Each model at each setting, judged on the same folds.
    graph : FairnessGraph
    target : str
        Says which gap is measured.
    folds : int
    in_use : Point or None
        The model that the points are compared with.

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
    in_use: Point | None = None

    @property
    def _report(self) -> Report:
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
        points = tuple(point.shown() for point in self.points)
        return replace(self, points=points, in_use=self.in_use and self.in_use.shown())

    def alternatives(self, max_loss: float = 0.01) -> pd.DataFrame:
        """List the models that are surely less discriminatory than the one in use, and about as accurate.

        Parameters
        ----------
        max_loss : float, default 0.01
            The 95% interval of the change in accuracy must lie above minus this.

        Returns
        -------
        pandas.DataFrame
            Rows of ``to_frame`` whose change in the gap has an interval below 0, the smallest gap first. The
            index gives their places in ``points``.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> graph, cells = berkeley_graph(), cf.berkeley()
        >>> model = cf.models.TwoNaiveBayes(graph, remove="indirect", randomize=True)
        >>> in_use = cells["Dept"].isin(["A", "B"]).map({True: "Admitted", False: "Rejected"})
        >>> result = cf.models.frontier(cells, graph, [model], allowed_gaps=[0], in_use=in_use, counts="Freq")
        >>> len(result.alternatives(max_loss=0.1))
        1
        """
        check_number("max_loss", max_loss, 0, 1)
        if self.in_use is None:
            raise CausalFairError("There is no model in use to compare with. Give frontier one as in_use=.")
        frame = self.to_frame()
        chosen = frame[frame["less_discriminatory"] & (frame["accuracy_change_low"] >= -max_loss)]
        return chosen.sort_values("gap_change")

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
        frame, columns = self.shown().to_frame(), ["accuracy", "gap", "gap_low", "gap_high", "direct_effect"]
        rows = [
            [row["model"], row["setting"]]
            + ["-" if math.isnan(row[name]) else f"{row[name]:z.3f}" for name in columns]
            + ["yes" * row["efficient"]]
            for row in frame[frame["failure"] == ""].to_dict("records")
        ]
        gap = _GAPS[self.target].format(features=", ".join(self.graph.explainable))
        signed = self._report.signed and self.target != "equalized_odds"
        axis = f"{gap}, {'unprotected minus protected' if signed else 'widest between two groups'}"
        in_use = self.in_use and self.in_use.shown()
        blocks: list[Block] = [
            f"Held-out accuracy and {gap}, with its 95% interval, over {self.folds} folds:",
            Table(["model", "setting", *columns, "efficient"], rows),
            Chart(
                "frontier",
                f"Accuracy against the {gap}",
                lambda: _plot(frame, axis, self.folds, self._why_withheld, in_use),
            ),
            *self._against_in_use(frame),
            *self._why_withheld,
            *(f"{p.name}, {p.setting}, failed. {p.failure}" for p in self.points if p.failure),
            *self._report._remarks(),
        ]
        return Section("Accuracy against unfairness", blocks)

    def _against_in_use(self, frame: pd.DataFrame) -> list[Block]:
        if not (self.in_use and (own := self.in_use.shown().held_out)):
            return []
        rows = [
            [row["model"], row["setting"]]
            + [_change(row, name) for name in _CHANGES]
            + ["yes" * row["less_discriminatory"]]
            for row in frame[frame["failure"] == ""].to_dict("records")
        ]
        return [
            f"In use: {self.in_use.name}, {self.in_use.setting}, with accuracy {own.accuracy} and gap "
            f"{own.gap}. Changes from it, for the same people, with 95% intervals:",
            Table(["model", "setting", "accuracy", "size of gap", "less discriminatory"], rows),
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "folds": self.folds,
            "left_out": self.left_out,
            "points": self.shown().to_frame().to_dict("records"),
            "in_use": self.in_use and self.in_use.shown().figures(),
            "notes": [*self._report.notes, *self._why_withheld],
        }

    def to_frame(self) -> pd.DataFrame:
        """A row for each point. An ``efficient`` one is beaten by none in both accuracy and size of gap."""
        frame = pd.DataFrame([point.figures() for point in self.points]).drop(columns=["target", "people"])
        if self.in_use:
            frame["less_discriminatory"] = frame["gap_change_high"] < -_ROUNDING
        merits = np.stack([frame["accuracy"], -frame["gap"].abs()], axis=1).round(12)
        beaten = [np.any((own <= merits).all(axis=1) & (own < merits).any(axis=1)) for own in merits]
        efficient = frame["gap"].notna() & ~np.array(beaten)
        return frame.assign(efficient=efficient, failure=[point.failure for point in self.points])


def _change(row: dict[Any, Any], name: str) -> str:
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    interval = "" if math.isnan(low) else f" ({low:+z.3f} to {high:+z.3f})"
    return "-" if math.isnan(value) else f"{value:+z.3f}{interval}"


def _plot(frame: pd.DataFrame, gap: str, folds: int, reasons: list[str], in_use: Point | None) -> "Figure":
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
    if in_use and in_use.held_out:
        lines += axes.plot(in_use.held_out.gap.value, in_use.held_out.accuracy.value, "k*", ms=9)
        labels.append("in use")
    efficient = frame[frame["efficient"]]
    lines += axes.plot(efficient["gap"], efficient["accuracy"], "o", ms=11, mfc="none", mec="black", mew=0.7)
    axes.set_xlabel(f"{plain(gap, 80)}; ±{GAP_TOLERANCE:g} is shaded")
    axes.set_ylabel("accuracy")
    figure.legend(
        lines, [*labels, "beaten by none on both counts"], loc="outside lower center", ncols=2, frameon=False
    )
    return figure
