"""Judging a model by its hard decisions for people whom it did not learn from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from causalfair.data.columns import MISSING, Categorical, Codes, Floats
from causalfair.data.unknowns import unknown_among
from causalfair.errors import CausalFairError, DataError
from causalfair.graph.declaration import FairnessGraph
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.encoding import UNSEEN, Encoding
from causalfair.models.fair.errors import FitError, check_number, check_seed
from causalfair.models.fair.folds import dealt_folds
from causalfair.models.fair.inputs import one_for_each_row
from causalfair.models.fair.people import People, decision_table
from causalfair.models.fair.report import DecisionReport
from causalfair.models.fair.target import Strata, resolve
from causalfair.prejudice.exact.gap_errors import mantel_haenszel_error
from causalfair.stats.estimate import DRAWS, Estimate, Withheld, standard_normal_draws

MAX_FOLDS = 100


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The decisions of all folds, pooled. ``report`` has their other figures."""

    accuracy: Estimate
    gap: Estimate
    report: DecisionReport
    folds: int

    @property
    def left_out(self) -> dict[str, int]:
        return self.report.left_out

    def shown(self) -> "HeldOut":
        """A copy without the figures that its report withholds."""
        accuracy, gap = (
            Withheld.instead_of(getattr(self, name)) if name in self.report.withheld else getattr(self, name)
            for name in ("accuracy", "gap")
        )
        return HeldOut(accuracy, gap, self.report.shown(), self.folds)

    def to_dict(self) -> dict[str, Any]:
        shown = self.shown()
        estimates = {"accuracy": shown.accuracy.to_dict(), "gap": shown.gap.to_dict()}
        return {"folds": self.folds, **self.report.to_dict(), **estimates}

    def to_frame(self) -> pd.DataFrame:
        frame = self.report.to_frame()
        for name, estimate in ("accuracy", self.accuracy), ("gap", self.gap):
            frame[f"{name}_low"], frame[f"{name}_high"] = estimate.interval()
        return frame

    def __str__(self) -> str:
        shown = self.shown()
        figures = f"Held out, over {self.folds} folds: accuracy {shown.accuracy}, gap {shown.gap}."
        why = self.report.why_withheld * isinstance(shown.gap, Withheld)
        return "\n".join([figures, *self.report.omissions(), *why])


def cross_validate(
    model: FairClassifier, data: Any, *, folds: Any = 5, counts: Any = None, seed: int = 0
) -> HeldOut:
    """Fit copies of the model, and decide for each person with the copy that never saw them.

    ``folds`` is how many to deal at random, or a fold's label for each row.
    """
    check_model(model)
    return Folds.deal(data, model.graph, folds, counts, seed).judge(model, resolve(model.remove, model.graph))


def check_model(model: Any) -> None:
    if not isinstance(model, FairClassifier):
        raise CausalFairError(
            f"Expected a fair model, such as TwoNaiveBayes(graph); got a {type(model).__name__}. "
            "GroupThresholds(graph, estimator) makes one of any classifier."
        )


@dataclass(frozen=True, eq=False)
class Folds:
    """A row that stands for several people occurs once for each fold that holds some of them."""

    people: People
    fold: Codes
    strata: Strata
    graph: FairnessGraph
    seed: int

    @classmethod
    def deal(cls, data: Any, graph: FairnessGraph, folds: Any, counts: Any, seed: int) -> "Folds":
        check_seed("seed", seed)
        encoding, people = Encoding.learn(graph, data, None, counts)
        people, fold = _as_given(people, folds) if np.ndim(folds) else _at_random(people, folds, seed)
        cell = 2 * people.group + people.outcome
        for number in range(fold.max() + 1):
            rest = cell[fold != number]
            if len(np.unique(rest // 2)) < 2 or len(np.unique(rest % 2)) < 2:
                raise DataError(
                    "One fold holds all of a group or of an outcome, so the others cannot learn it. "
                    "Give more rows, or other folds."
                )
        return cls(
            people, fold, Strata.learn(people, graph.explainable)[0], _for_folds(graph, encoding), seed
        )

    def __len__(self) -> int:
        return int(self.fold.max()) + 1

    def judge(self, model: FairClassifier, target: str | None) -> HeldOut:
        """``target`` says which gap is measured."""
        people, accepted = self.people, np.empty(len(self.people))
        # Folds could otherwise read one column in different ways.
        model = clone(model).set_params(graph=self.graph)
        for number in range(len(self)):
            held = self.fold == number
            try:
                model.fit(people.frame.iloc[people.rows[~held]], counts=people.weights[~held])
            except FitError as error:
                raise FitError(f"Without fold {number + 1} of {len(self)}: {error}") from error
            accepted[held] = model.acceptance(people.frame.iloc[people.rows[held]])
        return self._measure(accepted, target, model.min_cell)

    def _measure(self, accepted: Floats, target: str | None, min_cell: int) -> HeldOut:
        report = DecisionReport.measure(self.people, self.strata, accepted, target, min_cell)
        stratum = self.strata.like_people(self.people) * (target != "indirect")
        table = decision_table(stratum, self.people, accepted)
        rng = np.random.default_rng(self.seed)
        right = report.accuracy * report.people
        accuracy = rng.beta(right + 0.5, report.people - right + 0.5, DRAWS)
        gap = report.gap + mantel_haenszel_error(table) * standard_normal_draws(DRAWS, rng)
        return HeldOut(
            Estimate(report.accuracy, accuracy, "held-out decisions, with Jeffreys's interval"),
            Estimate(report.gap, gap, "Mantel-Haenszel gap of held-out decisions, with a normal interval"),
            report,
            len(self),
        )


def _for_folds(declared: FairnessGraph, encoding: Encoding) -> FairnessGraph:
    """Every reading fixed, unless declaring numbers categorical would make the words among them known."""
    worded = [
        name
        for name, column in encoding.features.items()
        if isinstance(column, Categorical)
        and name not in declared.categorical
        and set(column.unknown_labels) - {UNSEEN, MISSING, *unknown_among(column.levels)}
    ]
    return encoding.graph.replace(
        categorical=[name for name in encoding.graph.categorical if name not in worded]
    )


def _at_random(people: People, folds: int, seed: int) -> tuple[People, Codes]:
    check_number("folds, unless one label for each row,", folds, 2, MAX_FOLDS, whole=True)
    person = people.one_by_one()
    fold = dealt_folds((2 * people.group + people.outcome)[person], folds, seed)
    keys, sizes = np.unique(person * folds + fold, return_counts=True)
    return replace(people.take(keys // folds), weights=sizes.astype(float)), keys % folds


def _as_given(people: People, folds: Any) -> tuple[People, Codes]:
    fold, labels = pd.factorize(one_for_each_row(folds, "folds", people.frame)[people.rows])
    if fold.min() < 0:
        raise DataError("folds has missing labels. Give every row a fold.")
    check_number("The number of different labels in folds", len(labels), 2, MAX_FOLDS)
    return people, fold
