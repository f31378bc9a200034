"""Repairs, held-out figures and the command line's fitted model, with all their sentences."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import pandas as pd

from causalfair.display.document import Section
from causalfair.display.result import Result
from causalfair.models.fair.reports import DecisionReport, PredictionReport, Report
from causalfair.stats.estimate import Estimate, Withheld


class Reported(Result):
    """A result that rests on the people of one report."""

    @property
    def _report(self) -> Report:
        raise NotImplementedError

    @property
    def left_out(self) -> dict[str, int]:
        """The people of each group who were left out for their outcome."""
        return self._report.left_out

    def _check_target(self, path: str | PathLike[str]) -> None:
        self._report._check_target(path)


@dataclass(frozen=True, eq=False, repr=False)
class Repair(Reported):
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
    def _report(self) -> Report:
        return self.before

    def describe(self) -> Section:
        promoted, demoted = (self.changes[name].sum() for name in ("promoted", "demoted"))
        moved = (
            f"{promoted:,} promotions and {demoted:,} demotions moved the gap "
            f"from {self.before._figure('gap')} to {self.after._figure('gap')}."
        )
        why = self.after._why_withheld("gap")
        first = "The labels were repaired." if why else moved
        return Section("Repair", [first, *why, *self.after._details(), *self.after._remarks()])

    def to_dict(self) -> dict[str, Any]:
        changes = self.changes.to_dict("records")
        for row in self._small:
            changes[row] |= dict.fromkeys(["promoted", "demoted"])
        return {"changes": changes, "before": self.before.to_dict(), "after": self.after.to_dict()}

    def to_frame(self) -> pd.DataFrame:
        return self.data


@dataclass(frozen=True, eq=False, repr=False)
class HeldOut(Reported):
    """A model's decisions for people whom it did not learn from, as ``cross_validate`` gives them.

    Attributes
    ----------
    accuracy, gap : Estimate
        Of the decisions of all folds, pooled. Their draws are joint. A regressor's accuracy is its R².
    report : DecisionReport or PredictionReport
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
    report: Report
    folds: int

    @property
    def _report(self) -> Report:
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
            Withheld.instead_of(estimate) if names & set(self.report.withheld) else estimate
            for estimate, names in ((self.accuracy, {"accuracy", "r_squared"}), (self.gap, {"gap"}))
        )
        return HeldOut(accuracy, gap, self.report.shown(), self.folds)

    def describe(self) -> Section:
        shown = self.shown()
        merit = "R²" if isinstance(self.report, PredictionReport) else "accuracy"
        figures = f"Held out, over {self.folds} folds: {merit} {shown.accuracy}, gap {shown.gap}."
        remarks = [*self.report._details(), *self.report._remarks(), *self.report._why_withheld("gap")]
        return Section("Held out", [figures, *remarks])

    def to_dict(self) -> dict[str, Any]:
        shown = self.shown()
        estimates = {"accuracy": shown.accuracy.to_dict(), "gap": shown.gap.to_dict()}
        return {"folds": self.folds, **self.report.to_dict(), **estimates}

    def to_frame(self) -> pd.DataFrame:
        frame = self.report.to_frame()
        for name, estimate in ("accuracy", self.accuracy), ("gap", self.gap):
            frame[f"{name}_low"], frame[f"{name}_high"] = estimate.interval()
            frame[name] = frame.get(name, estimate.value)
        return frame


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel(Reported):
    """A model's training and held-out figures, as the command line gives them."""

    name: str
    settings: Mapping[str, Any]
    uses_group: bool
    training: Report
    held_out: HeldOut

    @property
    def _report(self) -> Report:
        return self.training

    def shown(self) -> "FittedModel":
        return replace(self, training=self.training.shown(), held_out=self.held_out.shown())

    def describe(self) -> Section:
        figures, *remarks = self.training.describe().blocks
        held_out = [block for block in self.held_out.describe().blocks if block not in remarks]
        direct = (
            f"The model decides by {self.settings['graph'].sensitive}. That is itself direct prejudice, "
            "and unlawful in some settings. --model blind-refit does not."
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
