"""Judging models by their hard decisions for people whom they did not learn from."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import clone

from causalfair.arguments import check_choice, check_number, check_seed
from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import Encoding, FramedDataset, one_for_each_row
from causalfair.data.sources import find_column
from causalfair.display.privacy import check_min_cell
from causalfair.display.progress import progress
from causalfair.errors import CausalFairError, DataError, FitError, GraphError, LimitError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import MAX_TABLE_CELLS, refuse_past, within_memory
from causalfair.models.fair.contrasts import Contrasts
from causalfair.models.fair.frontier_result import Frontier, Point
from causalfair.models.fair.intervals import accuracy_and_gap, changes
from causalfair.models.fair.measures import direct_effect, measure
from causalfair.models.fair.model import FairModel, refuse_copies
from causalfair.models.fair.naive_bayes import TwoNaiveBayes
from causalfair.models.fair.prejudice_remover import PrejudiceRemover
from causalfair.models.fair.refit import BlindRefit
from causalfair.models.fair.reports import note
from causalfair.models.fair.results import HeldOut
from causalfair.models.fair.target import REMOVABLE, Cuts, dealt_folds, learn_cuts, resolve
from causalfair.models.fair.tree import FairTree
from causalfair.threads import in_parallel

ALLOWED_GAPS = (0.0, 0.02, 0.05, 0.1, None)
MAX_FOLDS = 100
MAX_FITS = 5_000
_FEWEST_IN_PARALLEL = 10_000  # On fewer rows, threads mostly wait for the interpreter.
_CELLS_IN_PARALLEL = 40_000_000  # Rows times features of the folds that are fitted at once: about 3 GB.

Caches: TypeAlias = defaultdict[int, dict[Any, Any]]  # Each fold's, as ``FairModel._cached`` keeps it.


@within_memory
def cross_validate(
    model: FairModel, data: Any, *, folds: Any = 5, counts: Any = None, seed: int = 0
) -> HeldOut:
    """Fit copies of a model, and decide for each person with the copy that never saw them.

    Parameters
    ----------
    model : fair classifier or regressor
    data : data frame, path or Sample
        The figures use a ``Sample``'s weights, and their intervals its clusters and strata.
    folds : int or array-like, default 5
        How many to deal at random, or a fold's label for each row. Each cluster stays in one fold.
    counts : str or array-like, optional
        How many people each row stands for.
    seed : int, default 0

    Returns
    -------
    HeldOut

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.TwoNaiveBayes(berkeley_graph())
    >>> round(cf.models.cross_validate(model, cf.berkeley(), counts="Freq").accuracy.value, 2)
    0.71
    """
    _check_model(model)
    dealt = _Folds.deal(model._named(data, fitting=True), model.graph, folds, counts, seed, model._numeric)
    return dealt.judge(*dealt.decisions(model), model._target(), model.min_cell)


@within_memory
def frontier(
    data: Any,
    graph: FairnessGraph,
    models: Iterable[FairModel] | Mapping[str, FairModel] | None = None,
    *,
    allowed_gaps: Iterable[float | None] | None = ALLOWED_GAPS,
    remove: str = "auto",
    in_use: Any = None,
    folds: Any = 5,
    counts: Any = None,
    seed: int = 0,
    min_cell: int | None = None,
) -> Frontier:
    """Cross-validate several models, each at several strengths of its constraint.

    Parameters
    ----------
    data, folds, counts, seed
        As for ``cross_validate``.
    graph : FairnessGraph
    models : list or dict of fair classifiers, optional
        By default the prejudice remover, seeing and blind, two naive Bayes and the tree.
    allowed_gaps : list of float or None, optional
        The values of ``allowed_gap`` to try; None among them is the unconstrained model. A model that
        promises no target is judged once, as it is, and so is every model if this is None.
    remove : {"auto", "indirect", "explainable_indirect", "equalized_odds", "equal_opportunity"}
        The gap to measure, and the target of each model that leaves its own as "auto". By default it is the
        target that the models name or, if none does, the graph's.
    in_use : str, array-like or estimator, optional
        The model to compare with: a column or array of its decisions in the outcome's labels, a fitted
        estimator that has not learnt from these rows, or a fair model, which is cross-validated as it is.
        By default the estimator of the first ``BlindRefit``, if there is one, with no constraint.
    min_cell : int, optional
        Replaces each model's own.

    Returns
    -------
    Frontier

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.TwoNaiveBayes(berkeley_graph(), remove="indirect", randomize=True)
    >>> compared = cf.models.frontier(cf.berkeley(), model.graph, [model], counts="Freq")
    >>> compared.best(max_gap=0.06).allowed_gap
    0.05
    """
    check_choice("remove", remove, ("auto", *REMOVABLE))
    gaps, named = _checked_gaps(allowed_gaps), _named(models, graph)
    target = _measured_target(remove, named.values(), graph)
    dealt = _Folds.deal(data, graph, folds, counts, seed)
    trials = [
        Point(name, *variant) for name, model in named.items() for variant in _variants(model, gaps, target)
    ]
    for trial in trials if min_cell is not None else ():
        trial.model.set_params(min_cell=check_min_cell(min_cell))
    refuse_past(MAX_FITS, len(trials) * len(dealt), "fits", "Give fewer models, allowed gaps or folds.")
    if min_cell is None:
        min_cell = max(model.min_cell for model in named.values())
    baseline, old, sums = _in_use(in_use, named, dealt)
    baseline = baseline and replace(baseline, held_out=dealt.judge(old, sums, target, min_cell))
    points: list[Point] = []
    for trial in progress(trials, "Cross-validating"):
        if not points or trial.name != points[-1].name:
            caches: Caches = defaultdict(dict)
        points.append(_judged(trial, dealt, caches, target, old))
    if all(point.failure for point in points):
        raise FitError(f"No model could be fitted. {points[0].name}: {points[0].failure}")
    return Frontier(tuple(points), graph, target, len(dealt), baseline)


@dataclass(frozen=True, eq=False)
class _Folds:
    """A row that stands for several people occurs once for each fold that holds some of them."""

    encoding: Encoding
    people: FramedDataset
    fold: Codes
    explainable: Cuts
    seed: int
    notes: tuple[str, ...]

    @classmethod
    def deal(
        cls, data: Any, graph: FairnessGraph, folds: Any, counts: Any, seed: int, numeric: bool = False
    ) -> "_Folds":
        check_seed(seed)
        encoding, people = Encoding.learn(graph, data, None, counts, numeric=numeric)
        remedy = "Give a sample of the rows, or pool the groups."
        refuse_past(MAX_TABLE_CELLS, len(people) * len(people.members), "rows times groups", remedy)
        refuse_copies(people)
        notes: tuple[str, ...] = ()
        if np.ndim(folds):
            fold, notes = _as_given(people, folds)
        else:
            people, fold = _at_random(people, folds, seed)
        for number in range(fold.max() + 1):
            if not all(np.ptp(side[fold != number]) for side in (people.group, people.label)):
                raise DataError(
                    "One fold holds all of a group or of an outcome, so the others cannot learn it. "
                    "Give more rows, or other folds."
                )
        return cls(encoding, people, fold, learn_cuts(people, graph.explainable), seed, notes)

    def __len__(self) -> int:
        return int(self.fold.max()) + 1

    def decisions(self, model: FairModel, caches: Caches | None = None) -> tuple[Floats, Floats]:
        """Each row's value from the copy that never saw it, and the copies' summed ``_interventions``."""
        people, model = self.people, clone(model)
        model._check_settings()

        def held_out(number: int) -> tuple[Floats, Floats]:
            own, held = copy.copy(model), self.fold == number
            own._cache = None if caches is None else caches[number]
            try:
                own._fit(self.encoding, people.take(~held))
            except FitError as error:
                raise FitError(f"Without fold {number + 1} of {len(self)}: {error}") from error
            unseen = people.take(held)
            return own._values(unseen), own._interventions(unseen)

        alone = model._runs_users_code or len(people) < _FEWEST_IN_PARALLEL
        threads = 1 if alone else _CELLS_IN_PARALLEL // (len(people) * len(people.features))
        parts, sums = zip(*in_parallel(held_out, range(len(self)), threads), strict=True)
        values = np.empty(len(people))
        values[np.argsort(self.fold, kind="stable")] = np.concatenate(parts)
        return values, np.sum(sums, axis=0)

    def judge(self, values: Floats, sums: Floats, target: str | None, min_cell: int) -> HeldOut:
        """``target`` says which gap is measured."""
        people = self.people
        report = measure(people, self.explainable, values, target, min_cell, direct_effect(people, sums))
        report = replace(report, unused_columns=people.unused_columns)._noted(*self.notes)
        return HeldOut(
            *accuracy_and_gap(people, self.explainable, values, target, self.seed), report, len(self)
        )


def _in_use(given: Any, named: Mapping[str, FairModel], folds: _Folds) -> tuple[Point | None, Any, Any]:
    """The model in use, its decisions and, for a fair model, its ``_interventions``."""
    refits = [(name, model) for name, model in named.items() if isinstance(model, BlindRefit)]
    if given is None and not refits:
        return None, None, None
    if given is None:
        name, model = refits[0][0], clone(refits[0][1]).set_params(remove=None)
        return Point(name, "unconstrained", model), *folds.decisions(model)
    if isinstance(given, FairModel) and not given.__sklearn_is_fitted__():
        _check_classifier(given, next(iter(named.values())).graph)
        return Point(_name(given), "as given", given), *folds.decisions(given)
    frame, name = folds.people.frame, "the given decisions"
    if isinstance(given, str):
        name, given = given, frame.iloc[:, find_column(given, list(frame))[0]]
    elif hasattr(given, "predict"):
        columns = getattr(given, "feature_names_in_", None)
        if columns is None:
            raise CausalFairError(
                "in_use must be fitted, on a frame with named columns. Otherwise give its decisions, one for "
                "each row."
            )
        places = [] if isinstance(given, FairModel) else [find_column(one, list(frame))[0] for one in columns]
        own = frame.iloc[:, places] if places else frame
        name, given = type(given).__name__, given.predict(own)
    decided = folds.encoding.read_labelled(frame, one_for_each_row(given, "in_use", frame), None)
    values = np.full(len(frame), np.nan)
    values[decided.rows] = decided.label
    if np.isnan(values := values[folds.people.rows]).any():
        raise DataError("in_use must give every row a decision, in the outcome's own labels.")
    return Point(name, "as given", None), values, np.zeros(1)


def _at_random(people: FramedDataset, folds: int, seed: int) -> tuple[FramedDataset, Codes]:
    check_number("folds, unless one label for each row,", folds, 2, MAX_FOLDS, whole=True)
    person = people.each_person()
    keys, sizes = np.unique(
        person * folds + dealt_folds(people.one_of(person), folds, seed), return_counts=True
    )
    return replace(people.take(keys // folds), weights=sizes), keys % folds


def _as_given(people: FramedDataset, folds: Any) -> tuple[Codes, tuple[str, ...]]:
    """Each row's fold, and a note if a cluster that was found, not declared, had to be made whole."""
    fold, design = pd.factorize(one_for_each_row(folds, "folds", people.frame)[people.rows])[0], people.design
    if fold.min() < 0:
        raise DataError("folds has missing labels. Give every row a fold.")
    notes: tuple[str, ...] = ()
    if design is not None and design.cluster is not None:
        _, first, cluster = np.unique(design.cluster, return_index=True, return_inverse=True)
        if np.any(fold != fold[first][cluster]):
            columns = listing(design.cluster_columns)
            if not design.inferred:
                raise DataError(
                    f"folds parts rows with the same {columns}, so a model would be judged on a cluster that "
                    "it learnt from. Give each cluster one fold, or give a number of folds."
                )
            fold, notes = cluster % (fold.max() + 1), (note("folds_moved", columns=columns),)
    check_number("The number of different labels in folds", int(fold.max()) + 1, 2, MAX_FOLDS)
    return fold, notes


def _check_model(model: Any) -> None:
    if not isinstance(model, FairModel):
        raise CausalFairError(
            f"Expected a fair model, such as TwoNaiveBayes(graph); got a {type(model).__name__}. "
            "GroupThresholds(graph, estimator) makes one of any classifier."
        )
    clone(model)._check_settings()


def _check_classifier(model: Any, graph: FairnessGraph) -> None:
    _check_model(model)
    if model._numeric:
        raise CausalFairError("A frontier compares classifiers. Judge a regressor with cross_validate.")
    if model.graph != graph:
        raise GraphError(f"This {type(model).__name__} has another graph. Give all models the same one.")


def _measured_target(remove: str, models: Iterable[FairModel], graph: FairnessGraph) -> str:
    """Unless told, the frontier measures the gap that its models set out to close."""
    own = {
        model._target()
        for model in models
        if getattr(model, "remove", None) in REMOVABLE
        or (model._promises_target and getattr(model, "min_ratio", None))
    }
    if remove == "auto" and len(own) > 1:
        raise CausalFairError(
            f"The models have the targets {listing(sorted(map(str, own)))}, and a frontier measures one gap. "
            "Name it as remove=, or give the models one target."
        )
    return str(own.pop() if remove == "auto" and own else resolve(remove, graph))


def _checked_gaps(allowed_gaps: Any) -> list[float | None]:
    if allowed_gaps is None:
        return []
    gaps = list(allowed_gaps) if isinstance(allowed_gaps, Iterable) else [allowed_gaps]
    for gap in gaps:
        if gap is not None:
            check_number("Each of allowed_gaps, unless None,", gap, 0, 1)
    return list(dict.fromkeys(gaps))


def _named(models: Any, graph: FairnessGraph) -> dict[str, FairModel]:
    if models is None:
        removers = [PrejudiceRemover(graph, blind=blind) for blind in (False, True)]
        models = [*removers, TwoNaiveBayes(graph), FairTree(graph)]
    if not isinstance(models, Iterable):
        models = [models]
    listed = list(models.values() if isinstance(models, Mapping) else models)
    if not listed:
        raise CausalFairError("models is empty. Give at least one, or leave it out for the usual four.")
    for model in listed:
        _check_classifier(model, graph)
    names = map(str, models) if isinstance(models, Mapping) else map(_name, listed)
    named: dict[str, FairModel] = {}
    for place, (name, model) in enumerate(zip(names, listed, strict=True), 1):
        named[f"{name} #{place}" if name in named else name] = model
    return named


def _name(model: FairModel) -> str:
    """The class, and the settings that are not its defaults."""
    defaults = type(model)(model.graph).get_params(deep=False)
    changed = [
        f"{name}={value if isinstance(value, str | Real | None) else type(value).__name__}"
        for name, value in model.get_params(deep=False).items()
        if np.any(value != defaults[name])
    ]
    return type(model).__name__ + (f"({', '.join(changed)})" if changed else "")


def _variants(model: FairModel, gaps: list[float | None], target: str) -> Iterator[tuple[str, FairModel]]:
    model = clone(model)
    if getattr(model, "remove", None) == "auto" and not model.min_ratio and model._target() != target:
        model.set_params(remove=target)
    if not (gaps and model._promises_target):
        yield "as given", model
        return
    for gap in gaps:
        if gap is None:
            yield "unconstrained", clone(model).set_params(remove=None)
        else:
            yield f"allowed_gap={gap:g}", clone(model).set_params(allowed_gap=gap)


def _judged(trial: Point, folds: _Folds, caches: Caches, target: str, old: "Floats | None") -> Point:
    try:
        new, sums = folds.decisions(trial.model, caches)
    except (FitError, LimitError) as error:
        return replace(trial, failure=str(error))
    trial = replace(trial, held_out=folds.judge(new, sums, target, trial.model.min_cell))
    if old is None:
        return trial
    contrasts = Contrasts.of_target(folds.people, folds.explainable, target)
    accuracy, gap = changes(folds.people, contrasts, new, old, folds.seed)
    return replace(trial, accuracy_change=accuracy, gap_change=gap)
