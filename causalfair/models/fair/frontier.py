"""The cross-validated frontier of accuracy against unfairness."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from causalfair.display.progress import progress
from causalfair.errors import CausalFairError, GraphError, LimitError
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import refuse_past
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.bayes.estimators import TwoNaiveBayes
from causalfair.models.fair.errors import FitError, check_choice, check_number
from causalfair.models.fair.held_out import Folds, HeldOut, check_model
from causalfair.models.fair.prejudice_remover import PrejudiceRemover
from causalfair.models.fair.report import DecisionReport
from causalfair.models.fair.target import REMOVABLE, resolve
from causalfair.models.fair.tree import FairTree

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ALLOWED_GAPS = (0.0, 0.02, 0.05, 0.1, None)
MAX_FITS = 5_000


@dataclass(frozen=True, eq=False)
class Point:
    """One model at one setting. ``model`` is not fitted. A point that failed has only its ``failure``."""

    name: str
    setting: str
    model: FairClassifier
    held_out: HeldOut | None = None
    failure: str = ""


@dataclass(frozen=True, eq=False)
class Frontier:
    """Every point is judged on the same folds, by the gap that ``target`` bounds."""

    points: tuple[Point, ...]
    graph: FairnessGraph
    target: str
    folds: int

    @property
    def gap_name(self) -> str:
        return "CV score" if self.target == "indirect" else f"gap given {', '.join(self.graph.explainable)}"

    def shown(self) -> "Frontier":
        """A copy without the figures that the points' reports withhold."""
        points = (replace(point, held_out=point.held_out and point.held_out.shown()) for point in self.points)
        return replace(self, points=tuple(points))

    @property
    def why_withheld(self) -> list[str]:
        reports = [point.held_out.report for point in self.points if point.held_out]
        return next((report.why_withheld for report in reports if "gap" in report.withheld), [])

    @property
    def left_out(self) -> dict[str, int]:
        return self._report.left_out

    @property
    def _report(self) -> DecisionReport:
        """Any point's, since all are judged on the same people."""
        return next(point.held_out.report for point in self.points if point.held_out)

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

    def best(self, max_gap: float = 0.01) -> FairClassifier:
        """The most accurate model whose held-out gap lies within ±``max_gap``, ready to be fitted."""
        check_number("max_gap", max_gap, 0, 1)
        frame = self.to_frame()
        size = frame["gap"].abs()
        within = frame["accuracy"].where(frame["efficient"] & (size <= max_gap))
        if within.isna().all():
            raise FitError(
                f"No model keeps the held-out gap within ±{max_gap:g}; the nearest leaves {size.min():.3f}. "
                "Raise max_gap, or compare other models."
            )
        model: FairClassifier = clone(self.points[within.argmax()].model)
        return model

    def to_dict(self) -> dict[str, Any]:
        points = self.shown().to_frame().to_dict("records")
        return {
            "target": self.target,
            "folds": self.folds,
            "left_out": self.left_out,
            "points": points,
            "notes": self.why_withheld,
        }

    def plot(self) -> "Figure":
        from causalfair.models.fair.frontier_plot import plot_frontier

        return plot_frontier(self.shown())

    def __str__(self) -> str:
        frame = self.shown().to_frame()
        shown = frame.loc[
            frame["failure"] == "", ["model", "setting", "accuracy", "gap", "gap_low", "gap_high"]
        ]
        table = shown.assign(efficient=frame["efficient"].map({True: "yes", False: ""}))
        return "\n".join(
            [
                f"Held-out accuracy and {self.gap_name}, with its 95% interval, over {self.folds} folds:",
                table.to_string(index=False, float_format="{:z.3f}".format, na_rep="-"),
                *self.why_withheld,
                *(f"{p.name}, {p.setting}, failed. {p.failure}" for p in self.points if p.failure),
                *self._report.omissions(),
            ]
        )


def frontier(
    data: Any,
    graph: FairnessGraph,
    models: Iterable[FairClassifier] | Mapping[str, FairClassifier] | None = None,
    *,
    allowed_gaps: Iterable[float | None] | None = ALLOWED_GAPS,
    remove: str = "auto",
    folds: Any = 5,
    counts: Any = None,
    seed: int = 0,
    min_cell: int | None = None,
) -> Frontier:
    """Cross-validate several models, each at several strengths of its constraint.

    Args:
        models: Fair models over this graph, as a list or by name. By default the prejudice remover, seeing
            and blind, two naive Bayes and the tree.
        allowed_gaps: The values of ``allowed_gap`` to try; None among them is the unconstrained model. A
            model that promises no target is judged once, as it is, and so is every model if this is None.
        remove: The gap to measure, and the target of each model that leaves its own as ``"auto"``.
        folds: How many to deal at random, or a fold's label for each row.
        min_cell: Replaces each model's own.
    """
    check_choice("remove", remove, ("auto", *REMOVABLE))
    gaps = _checked_gaps(allowed_gaps)
    dealt = Folds.deal(data, graph, folds, counts, seed)
    target = resolve(remove, graph)
    assert target
    trials = [
        Point(name, *variant)
        for name, model in _named(models, graph).items()
        for variant in _variants(model, gaps, remove)
    ]
    for trial in trials if min_cell is not None else ():
        trial.model.set_params(min_cell=min_cell)
    refuse_past(MAX_FITS, len(trials) * len(dealt), "fits", "Give fewer models, allowed gaps or folds.")
    points = tuple(_judged(trial, dealt, target) for trial in progress(trials, "Cross-validating"))
    if all(point.failure for point in points):
        raise FitError(f"No model could be fitted. {points[0].name}: {points[0].failure}")
    return Frontier(points, graph, target, len(dealt))


def _checked_gaps(allowed_gaps: Any) -> list[float | None]:
    if allowed_gaps is None:
        return []
    gaps = list(allowed_gaps) if isinstance(allowed_gaps, Iterable) else [allowed_gaps]
    for gap in gaps:
        if gap is not None:
            check_number("Each of allowed_gaps, unless None,", gap, 0, 1)
    return list(dict.fromkeys(gaps))


def _named(models: Any, graph: FairnessGraph) -> dict[str, FairClassifier]:
    if models is None:
        models = [
            PrejudiceRemover(graph),
            PrejudiceRemover(graph, blind=True),
            TwoNaiveBayes(graph),
            FairTree(graph),
        ]
    if not isinstance(models, Iterable):
        models = [models]
    listed = list(models.values() if isinstance(models, Mapping) else models)
    if not listed:
        raise CausalFairError("models is empty. Give at least one, or leave it out for the usual four.")
    for model in listed:
        check_model(model)
        model._check_settings()
        if model.graph != graph:
            raise GraphError(f"This {type(model).__name__} has another graph. Give all models the same one.")
    names = map(str, models) if isinstance(models, Mapping) else map(_name, listed)
    named: dict[str, FairClassifier] = {}
    for place, (name, model) in enumerate(zip(names, listed, strict=True), 1):
        named[f"{name} #{place}" if name in named else name] = model
    return named


def _name(model: FairClassifier) -> str:
    """The class, and the settings that are not its defaults."""
    defaults = type(model)(model.graph).get_params(deep=False)
    changed = [
        f"{name}={value if isinstance(value, str | Real | None) else type(value).__name__}"
        for name, value in model.get_params(deep=False).items()
        if value != defaults[name]
    ]
    return type(model).__name__ + (f"({', '.join(changed)})" if changed else "")


def _variants(
    model: FairClassifier, gaps: list[float | None], remove: str
) -> Iterator[tuple[str, FairClassifier]]:
    model = clone(model).set_params(remove=remove if model.remove == "auto" else model.remove)
    if not (gaps and model._promises_target):
        yield "as given", model
        return
    for gap in gaps:
        if gap is None:
            yield "unconstrained", clone(model).set_params(remove=None)
        else:
            yield f"allowed_gap={gap:g}", clone(model).set_params(allowed_gap=gap)


def _judged(trial: Point, folds: Folds, target: str) -> Point:
    try:
        return Point(trial.name, trial.setting, trial.model, folds.judge(trial.model, target))
    except (FitError, LimitError) as error:
        return Point(trial.name, trial.setting, trial.model, failure=str(error))
