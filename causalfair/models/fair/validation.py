"""Judging models by their hard decisions for people whom they did not learn from."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from causalfair.arguments import check_choice, check_number, check_seed
from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import Encoding, FramedDataset, one_for_each_row
from causalfair.display.privacy import check_min_cell
from causalfair.display.progress import progress
from causalfair.errors import CausalFairError, DataError, FitError, GraphError, LimitError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import refuse_past
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.naive_bayes import TwoNaiveBayes
from causalfair.models.fair.prejudice_remover import PrejudiceRemover
from causalfair.models.fair.results import DecisionReport, Frontier, HeldOut, Point, note
from causalfair.models.fair.target import (
    REMOVABLE,
    Cuts,
    dealt_folds,
    decision_table,
    learn_cuts,
    like_people,
    measure,
    resolve,
)
from causalfair.models.fair.tree import FairTree
from causalfair.prejudice.exact.gap_errors import mantel_haenszel_error
from causalfair.stats.arrays import divide
from causalfair.stats.draws import JEFFREYS, JointDraws
from causalfair.stats.estimate import DRAWS, Estimate, standard_normal_draws
from causalfair.stats.variance import Linearized, Sampling

ALLOWED_GAPS = (0.0, 0.02, 0.05, 0.1, None)
MAX_FOLDS = 100
MAX_FITS = 5_000


def cross_validate(
    model: FairClassifier, data: Any, *, folds: Any = 5, counts: Any = None, seed: int = 0
) -> HeldOut:
    """Fit copies of a model, and decide for each person with the copy that never saw them.

    Parameters
    ----------
    model : FairClassifier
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
    return _Folds.deal(data, model.graph, folds, counts, seed).judge(
        model, resolve(model.remove, model.graph)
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

    Parameters
    ----------
    data : data frame, path or Sample
        The figures use a ``Sample``'s weights, and their intervals its clusters and strata.
    graph : FairnessGraph
    models : list or dict of FairClassifier, optional
        By default the prejudice remover, seeing and blind, two naive Bayes and the tree.
    allowed_gaps : list of float or None, optional
        The values of ``allowed_gap`` to try; None among them is the unconstrained model. A model that
        promises no target is judged once, as it is, and so is every model if this is None.
    remove : {"auto", "indirect", "explainable_indirect"}, default "auto"
        The gap to measure, and the target of each model that leaves its own as "auto". By default it is the
        target that the models name or, if none does, the graph's.
    folds : int or array-like, default 5
        How many to deal at random, or a fold's label for each row. Each cluster stays in one fold.
    counts : str or array-like, optional
        How many people each row stands for.
    seed : int, default 0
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
    points = tuple(_judged(trial, dealt, target) for trial in progress(trials, "Cross-validating"))
    if all(point.failure for point in points):
        raise FitError(f"No model could be fitted. {points[0].name}: {points[0].failure}")
    return Frontier(points, graph, target, len(dealt))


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
    def deal(cls, data: Any, graph: FairnessGraph, folds: Any, counts: Any, seed: int) -> "_Folds":
        check_seed(seed)
        encoding, people = Encoding.learn(graph, data, None, counts)
        notes: tuple[str, ...] = ()
        if np.ndim(folds):
            fold, notes = _as_given(people, folds)
        else:
            people, fold = _at_random(people, folds, seed)
        for number in range(fold.max() + 1):
            if any(len(np.unique(side[fold != number])) < 2 for side in (people.group, people.label)):
                raise DataError(
                    "One fold holds all of a group or of an outcome, so the others cannot learn it. "
                    "Give more rows, or other folds."
                )
        return cls(encoding, people, fold, learn_cuts(people, graph.explainable), seed, notes)

    def __len__(self) -> int:
        return int(self.fold.max()) + 1

    def judge(self, model: FairClassifier, target: str | None) -> HeldOut:
        """``target`` says which gap is measured."""
        people, accepted, model = self.people, np.empty(len(self.people)), clone(model)
        for number in range(len(self)):
            held = self.fold == number
            try:
                accepted[held] = model._fit(self.encoding, people.take(~held))._acceptance(people.take(held))
            except FitError as error:
                raise FitError(f"Without fold {number + 1} of {len(self)}: {error}") from error
        report = measure(people, self.explainable, accepted, target, model.min_cell)._noted(*self.notes)
        draws = JointDraws(Sampling.of(people), DRAWS, self.seed)
        if target == "indirect" or not self.explainable:
            gap = draws.overall_gap(
                accepted, people.group.astype(float), None if np.any(accepted % 1) else JEFFREYS
            )[0]
        else:
            gap = _conditional_gap(report.gap, people, like_people(people, self.explainable), accepted, draws)
        return HeldOut(_accuracy(report, people, accepted, draws), gap, report, len(self))


def _conditional_gap(
    gap: float, people: FramedDataset, stratum: Codes, accepted: Floats, draws: JointDraws
) -> Estimate:
    """The Mantel-Haenszel gap is the group's coefficient in a linear regression with the strata."""
    mass, heads = np.bincount(stratum, people.mass), np.bincount(stratum, people.weights)
    group, decision = (
        part - divide(np.bincount(stratum, people.mass * part), mass)[stratum]
        for part in (people.group, accepted)
    )
    loading = divide(group, people.mass @ group**2)
    # Residuals from the mean of a stratum of n people have (n - 1) / n of the errors' variance.
    influence = loading * (decision - gap * group) * np.sqrt(divide(heads, heads - 1))[stratum]
    method = "Mantel-Haenszel gap of held-out decisions"
    if people.design is not None or np.isnan(gap):
        part = draws.sampling.between(Linearized(gap, influence), people.group.astype(float), loading)
        return draws.estimate(part, f"{method}; Student's t")
    errors = mantel_haenszel_error(decision_table(stratum, people, accepted)) * standard_normal_draws(
        DRAWS, draws.rng
    )
    return draws.arranged(Estimate(gap, gap + errors, f"{method}, with a normal interval"), influence)


def _accuracy(report: DecisionReport, people: FramedDataset, accepted: Floats, draws: JointDraws) -> Estimate:
    sampling, everyone = draws.sampling, np.ones(len(people))
    mean = sampling.mean(np.where(people.label, accepted, 1 - accepted), everyone)
    if people.design is not None:
        part = sampling.corrected(mean, everyone, everyone[None] / np.sqrt(people.mass.sum()))
        part = part if sampling.has_enough_clusters(people.group) else replace(part, freedom=0.0)
        return draws.estimate(part, "held-out decisions; Student's t")
    right = report.accuracy * report.people
    posterior = draws.rng.beta(right + 0.5, report.people - right + 0.5, DRAWS)
    method = "held-out decisions, with Jeffreys's interval"
    return draws.arranged(Estimate(report.accuracy, posterior, method, kind="posterior"), mean.influence)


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
    if not isinstance(model, FairClassifier):
        raise CausalFairError(
            f"Expected a fair model, such as TwoNaiveBayes(graph); got a {type(model).__name__}. "
            "GroupThresholds(graph, estimator) makes one of any classifier."
        )
    model._check_settings()


def _measured_target(remove: str, models: Iterable[FairClassifier], graph: FairnessGraph) -> str:
    """Unless told, the frontier measures the gap that its models set out to close."""
    own = {resolve(model.remove, graph) for model in models if model.remove in REMOVABLE}
    if remove == "auto" and len(own) > 1:
        raise CausalFairError(
            "Some models remove 'indirect' prejudice and others 'explainable_indirect', and a frontier "
            "measures one gap. Name it as remove=, or give the models one target."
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
        _check_model(model)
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
    model: FairClassifier, gaps: list[float | None], target: str
) -> Iterator[tuple[str, FairClassifier]]:
    model = clone(model)
    if model.remove == "auto" and resolve("auto", model.graph) != target:
        model.set_params(remove=target)
    if not (gaps and model._promises_target):
        yield "as given", model
        return
    for gap in gaps:
        if gap is None:
            yield "unconstrained", clone(model).set_params(remove=None)
        else:
            yield f"allowed_gap={gap:g}", clone(model).set_params(allowed_gap=gap)


def _judged(trial: Point, folds: _Folds, target: str) -> Point:
    try:
        return Point(trial.name, trial.setting, trial.model, folds.judge(trial.model, target))
    except (FitError, LimitError) as error:
        return Point(trial.name, trial.setting, trial.model, failure=str(error))
