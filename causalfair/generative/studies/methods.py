"""The user's own tests, estimators and predictors, and causal estimands, each set against a model's truth."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from causalfair.causation.effects import causal_effect
from causalfair.data.columns import Floats
from causalfair.errors import CausalFairError, GraphError, listing
from causalfair.generative.model import GenerativeModel
from causalfair.generative.predictor_audit import scorer
from causalfair.generative.results import check_index
from causalfair.generative.studies.experiment import Tally, refuse_many_rows, share, with_error
from causalfair.generative.studies.workers import MOST_ROWS_FOR_PROCESSES, answers
from causalfair.generative.worlds import NAMED_PATHS
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import DECISION_KINDS, KINDS, check_kind

PREDICTOR_FIGURES: tuple[str, ...] = ("error", "gap", "total_effect", "direct_effect", "unfair_effect")
_POPULATION = 10_000  # The new people on whom a predictor is judged.
_BATCH = 10


@dataclass(frozen=True)
class Methods:
    """``tests`` and ``estimators`` pair each function with what its truth is, if that is known."""

    tests: Mapping[str, tuple[Any, str | None]]
    estimators: Mapping[str, tuple[Any, Any]]
    predictors: Mapping[str, Any]
    # The user's own code may have side effects, so it does not move to other processes unasked.
    built_in: bool

    @classmethod
    def of(
        cls, tests: Any, estimators: Any, effects: Sequence[Any], predictors: Any, kinds: Sequence[str]
    ) -> "Methods":
        own = _paired(
            "tests", tests, lambda name: name if name in KINDS else kinds[0] if len(kinds) == 1 else None
        )
        if taken := [name for name in own if name in kinds]:
            raise CausalFairError(f"The study already has a row for {listing(taken)}. Rename your test.")
        found = _paired("estimators", estimators, lambda name: name)
        built_in = not (own or found or predictors)
        for paths in effects:
            name = f"{paths}_effect" if paths in NAMED_PATHS else str(paths)
            found[name] = partial(_causal_effect, paths), partial(GenerativeModel.true_effect, paths=paths)
        if not isinstance(predictors := predictors or {}, Mapping) or not all(
            hasattr(one, "fit") or callable(one) for one in predictors.values()
        ):
            raise CausalFairError("Give predictors as in {'mine': cf.models.GroupThresholds(graph)}.")
        return cls(own, found, predictors, built_in)

    def __bool__(self) -> bool:
        return bool(self.tests or self.estimators or self.predictors)

    def rows(
        self,
        model: GenerativeModel,
        sizes: Sequence[int],
        replicates: int,
        significance: float,
        seed: int,
        workers: int | None,
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        """The name of a frame of the study, and a row for it."""
        present = {name: _present(model, kind, seed) for name, (_, kind) in self.tests.items()}
        truths = {name: _truth(model, truth, seed) for name, (_, truth) in self.estimators.items()}
        for size in sizes:
            refuse_many_rows(size)
            starts, rng = range(0, replicates, _BATCH), np.random.default_rng([seed, size])
            seeds = (rng.integers(2**32, size=min(_BATCH, replicates - start)).tolist() for start in starts)
            tasks = (partial(self._run, model, size, some) for some in seeds)
            spread = self.built_in and size <= MOST_ROWS_FOR_PROCESSES
            runs = [one for batch in answers(tasks, len(starts), workers, spread) for one in batch]
            for name in self.tests:
                p_values = np.array([run["tests", name] for run in runs])
                tally = Tally(
                    replicates, (p_values <= significance).sum(), 0, np.isnan(p_values).sum(), 0, 0, 0, 0
                )
                row = {"size": size, "kind": name, "present": present[name], "replicates": replicates}
                yield "tests", row | tally.verdict_figures(present[name] is False) | tally.estimate_figures()
            for name, truth in truths.items():
                figures = _estimate_figures(np.array([run["estimators", name] for run in runs]), truth)
                yield "indices", {"size": size, "index": name, "truth": truth} | figures
            for name in self.predictors:
                frame = pd.DataFrame([run["predictors", name] for run in runs], columns=PREDICTOR_FIGURES)
                row = {"size": size, "predictor": name, "fitted": int(frame["error"].count())}
                for figure, values in frame.items():
                    row |= with_error(
                        str(figure), values.mean(), float(values.std() / math.sqrt(values.count() or 1))
                    )
                yield "predictors", row

    def _run(self, model: GenerativeModel, size: int, seeds: Sequence[int]) -> list[dict[Any, Any]]:
        """A data set that the package refuses, as for lack of a group, gives NaN. Other errors are raised."""
        runs = []
        for seed in seeds:
            data, run = model.sample(size, seed), dict[Any, Any]()
            for group, width, use in ("tests", 1, _p_value), ("estimators", 3, _estimate):
                for name, (function, _) in getattr(self, group).items():
                    try:
                        answer = function(data.copy(), model.graph)
                    except CausalFairError:
                        run[group, name] = np.full(width, np.nan)
                    else:
                        run[group, name] = use(name, answer)
            for name, predictor in self.predictors.items():
                run["predictors", name] = np.full(len(PREDICTOR_FIGURES), np.nan)
                with suppress(CausalFairError):
                    run["predictors", name] = _judged(
                        model, _fitted(predictor, data.copy(), model.graph), seed
                    )
            runs.append(run)
        return runs


def _paired(what: str, given: Any, default: Callable[[str], Any]) -> dict[str, tuple[Any, Any]]:
    if isinstance(given := given or {}, Mapping):
        pairs = {
            str(name): one if isinstance(one, tuple) else (one, default(name)) for name, one in given.items()
        }
        if all(len(pair) == 2 and callable(pair[0]) for pair in pairs.values()):
            return pairs
    raise CausalFairError(
        f"Give {what} as in {{'mine': function}} or {{'mine': (function, truth)}}; got {given!r:.80}."
    )


def _causal_effect(paths: Any, data: pd.DataFrame, graph: FairnessGraph) -> tuple[float, float, float]:
    """Bounds that do not meet have no bias, but they can cover the truth."""
    found: Any = causal_effect(data, graph, paths)
    met = math.isclose(float(found.lower), float(found.upper), abs_tol=1e-9)
    return float(found.lower) if met else math.nan, found.lower.interval()[0], found.upper.interval()[1]


def _present(model: GenerativeModel, kind: str | None, seed: int) -> bool | None:
    """A test of no named kind is known to be under its null only where Y shows no prejudice at all."""
    kinds = DECISION_KINDS if kind is None else [check_kind(kind)]
    with suppress(GraphError):  # A node without noise may leave no density to measure by.
        if not any(model.true_prejudice(one, seed)[one].present for one in kinds):
            return False
        return None if kind is None else True
    return None


def _truth(model: GenerativeModel, truth: Any, seed: int) -> float:
    if not isinstance(truth, str):
        return float(truth(model) if callable(truth) else truth)
    if (paths := truth.removesuffix("_effect")) in NAMED_PATHS:
        return float(model.true_effect(paths, seed=seed))
    indices = model.true_indices(seed)
    try:
        return float(indices[check_index(truth, indices)])
    except CausalFairError as error:
        raise CausalFairError(f"{error} Name an estimator's truth as in (function, 'cv_score').") from None


def _p_value(name: str, answer: Any) -> Floats:
    value = getattr(answer, "p_value", getattr(answer, "pvalue", answer))
    with suppress(TypeError, ValueError):
        p = math.nan if value is None else float(value)
        if not isinstance(value, bool | np.bool_) and not abs(p - 0.5) > 0.5:
            return np.array([p])
    raise CausalFairError(f"The test {name!r} should give a p-value from 0 to 1; got {answer!r:.80}.")


def _estimate(name: str, answer: Any) -> Floats:
    with suppress(TypeError, ValueError):
        parts = np.ravel(
            [answer.value, *answer.interval()] if hasattr(answer, "interval") else answer
        ).astype(float)
        if len(parts) in (1, 3):
            return np.append(parts, [np.nan] * (3 - len(parts)))
    raise CausalFairError(
        f"The estimator {name!r} should give a number, an Estimate or (value, low, high); got {answer!r:.80}."
    )


def _estimate_figures(found: Floats, truth: float) -> dict[str, float]:
    value, low, high = found.T
    errors, covered = value[np.isfinite(value)] - truth, (low <= truth) & (truth <= high)
    tally = Tally(len(found), 0, 0, 0, len(errors), 0, errors.sum(), errors @ errors)
    return tally.estimate_figures() | with_error("coverage", *share(covered.sum(), (low <= high).sum()))


def _fitted(predictor: Any, data: pd.DataFrame, graph: FairnessGraph) -> Any:
    if not hasattr(predictor, "fit"):
        return predictor(data, graph)
    from sklearn.base import clone

    return clone(predictor).fit(data.drop(columns=graph.outcome), data[graph.outcome])


def _judged(model: GenerativeModel, predictor: Any, seed: int) -> list[Any]:
    """On new people. The error is the mean squared one, which for decisions is the share that are wrong."""
    graph, people = model.graph, model.sample(_POPULATION, seed + 1)
    rows, scores = people.drop(columns=graph.outcome), scorer(predictor, graph)
    predicted, actual = scores(rows), scorer(lambda rows: rows[graph.outcome], graph)(people)
    side = model._groups()[0][model._people(rows).values[graph.sensitive]]
    effects = [math.nan] * 3
    with suppress(GraphError):  # A model whose edges are not causes has no effects.
        for place, paths in enumerate(("total", "direct", "unfair")):
            effects[place] = model.audit_predictor(scores, rows, paths=paths, draws=1).gap.value
    gap = predicted[side == 1].mean() - predicted[side == 0].mean()
    return [np.mean((predicted - actual) ** 2), gap, *effects]
