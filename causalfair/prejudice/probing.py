"""Settling direct prejudice in a model that can be called, by changing S and calling it again."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.alignment import same_labels
from causalfair.data.columns import Categorical, Codes, Floats
from causalfair.data.dataset import Dataset, encode
from causalfair.data.labels import find_label
from causalfair.data.sources import find_column, read_table
from causalfair.errors import CausalFairError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import MAX_GROUPS, refuse_past
from causalfair.prejudice.evidence import Evidence, Options
from causalfair.stats.draws import JointDraws
from causalfair.stats.variance import Sampling

_QUANTILES_TRIED = 21


def probe_model(
    model: Any, data: Any, graph: FairnessGraph, counts: str | None, options: Options
) -> Evidence:
    """Exact for the people in the data: the p-value is 0 if any decision changes with S, or else 1."""
    table = read_table(data, graph.columns)
    dataset = encode(table, graph, counts, keep_rows=True)
    people = model_inputs(
        table.frame.iloc[np.asarray(dataset.source_rows)], [graph.outcome, counts], table.typed
    )
    columns = [people.columns[find_column(name, list(people.columns))[0]] for name in graph.sensitive_columns]
    decide = decider(model, people)
    actual = decide(people)
    if _differ(actual, decide(people)).any():
        raise CausalFairError(
            "The model decides differently on the same rows. Fix its seed, or leave out model=."
        )
    changed = np.zeros(len(people), dtype=bool)
    gain = np.zeros(len(people))
    for row, share in zip(*_values_to_try(people[columns], dataset), strict=True):
        altered = people.copy()
        for column in columns:
            altered[column] = people[column].iloc[np.full(len(people), row)].array
        decisions = decide(altered)
        changed |= _differ(actual, decisions)
        gain += share * _worth(decisions, dataset)
    evidence = _evidence(changed, gain * changed, dataset, options)
    return replace(evidence, method=evidence.method + _disagreement(actual, dataset))


def decider(model: Any, people: pd.DataFrame) -> Callable[[pd.DataFrame], np.ndarray]:
    """A function from rows like these to the model's decisions, in the rows' order."""
    predict = getattr(model, "predict", model)
    if not callable(predict):
        raise CausalFairError(
            f"model= takes a function of a frame, or an object with predict; got {model!r}."
        )
    taken = list(getattr(model, "feature_names_in_", people.columns))
    if absent := [name for name in taken if name not in people.columns]:
        raise CausalFairError(
            f"The model was fitted on {listing(absent)}, which the data do not hold as features. "
            "Pass a pipeline or a function that takes the data's own columns."
        )
    return lambda inputs: _matched_decisions(lambda rows: predict(rows[taken].copy()), inputs)


def _matched_decisions(predict: Callable[[pd.DataFrame], Any], inputs: pd.DataFrame) -> np.ndarray:
    """The model's decisions in the order of its inputs."""
    decisions, labels = _called(predict, inputs)
    if labels is None:
        return decisions
    if not _counts_from_zero(labels):
        return decisions[_places(labels, inputs.index)]
    # The labels 0, 1, 2... may be the rows' own, or new ones. Other labels and another order tell which.
    order = np.random.default_rng(0).permutation(len(inputs))
    shuffled = inputs.iloc[order]
    if same_labels(labels, inputs.index):
        moved = _called(predict, shuffled)[1]
        if moved is not None and not _counts_from_zero(moved):
            return decisions[_places(labels, inputs.index)]
    again, moved = _called(predict, shuffled.set_axis(order + 1))
    if moved is not None and not _counts_from_zero(moved):
        return decisions[_places(labels, inputs.index)]
    if _differ(decisions[order], again).any():
        raise _unmatched()
    return decisions


def _called(
    predict: Callable[[pd.DataFrame], Any], inputs: pd.DataFrame
) -> "tuple[np.ndarray, pd.Index[Any] | None]":
    result = predict(inputs)
    decisions = np.asarray(result).squeeze()
    if decisions.shape != (len(inputs),) or pd.isna(decisions).any():
        raise CausalFairError("The model must give one decision for each row, and none missing.")
    return decisions, result.index if isinstance(result, pd.Series | pd.DataFrame) else None


def _counts_from_zero(labels: "pd.Index[Any]") -> bool:
    return labels.equals(pd.RangeIndex(len(labels)))


def _places(labels: "pd.Index[Any]", wanted: "pd.Index[Any]") -> Codes:
    """Where each wanted label stands. Levels that a group-by put in front are passed over."""
    if labels.nlevels > wanted.nlevels:
        keys: Any = list(range(labels.nlevels - wanted.nlevels))
        labels = labels.droplevel(keys)
    if labels.equals(wanted):
        return np.arange(len(wanted))
    if not same_labels(labels, wanted):
        raise _unmatched()
    return labels.get_indexer(wanted)


def _unmatched() -> CausalFairError:
    return CausalFairError(
        "The index of the model's decisions does not say which row each is for. Return them with the index "
        "of the frame that the model is given, or as an array in that frame's order."
    )


def _disagreement(decisions: np.ndarray, dataset: Dataset) -> str:
    """A model that did not make the recorded decisions can neither clear nor accuse them."""
    if dataset.outcomes is None or np.isnan(worth := _worth(decisions, dataset)).any():
        return ""
    (outcome,) = dataset.categorical([dataset.graph.outcome])
    differing = int(dataset.weights[worth != outcome.codes].sum())
    if not differing:
        return ""
    return (
        f"; {differing:,} of its decisions differ from the recorded {outcome.name}, "
        "so this finding is about the model and not about that column"
    )


def model_inputs(frame: pd.DataFrame, left_out: Sequence[str | None], typed: bool) -> pd.DataFrame:
    places = {place for name in filter(None, left_out) for place in find_column(name, list(frame.columns))}
    inputs = frame.iloc[:, [place for place in range(frame.shape[1]) if place not in places]]
    inputs = inputs.loc[:, ~inputs.columns.duplicated()]
    if not inputs.index.is_unique:  # Repeated labels could not say whose decision is whose.
        inputs = inputs.reset_index(drop=True)
    return inputs if typed else inputs.apply(_typed)


def _typed(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """A file's text as a model fitted on ``pandas.read_csv`` would expect it."""
    cells = cells.mask(cells == "")
    numbers = pd.to_numeric(cells, errors="coerce")
    return numbers if numbers.count() == cells.count() else cells


def _values_to_try(sensitive: pd.DataFrame, dataset: Dataset) -> tuple[Codes, Floats]:
    """A row that holds each value of S, and that value's signed share in the contrast between the groups."""
    column = dataset.sensitive
    if not isinstance(column, Categorical):
        rows = np.argsort(column.values)[np.linspace(0, len(sensitive) - 1, _QUANTILES_TRIED).astype(int)]
        return rows, np.zeros(len(rows))
    value = sensitive.groupby(list(sensitive.columns), observed=True, sort=False).ngroup().to_numpy()
    rows = np.unique(value, return_index=True)[1]
    refuse_past(MAX_GROUPS, len(rows), f"values of {column.name!r} to try", "Pool them in the data.")
    side = column.codes[rows]
    shares = np.bincount(value, dataset.mass) / np.bincount(column.codes, dataset.mass)[side]
    return rows, shares * (2 * side - 1) * column.sided


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    scores = first.dtype.kind == "f" and second.dtype.kind == "f"
    return np.asarray(~np.isclose(first, second, rtol=1e-7, atol=1e-12) if scores else first != second)


def _worth(decisions: np.ndarray, dataset: Dataset) -> Floats:
    """1 for a favourable decision and 0 for another, or a score as it is. NaN when it is neither."""
    codes, values = pd.factorize(decisions)
    if (sides := dataset.outcomes) is not None and len(values) <= len(sides.named + sides.other):
        places = [find_label(value, sides.named + sides.other) for value in values]
        if None not in places:
            return (np.array(places) < len(sides.named)).astype(float)[codes]
    scored = dataset.outcomes is None and decisions.dtype.kind in "iuf"
    return decisions.astype(float) if scored else np.full(len(decisions), np.nan)


def _evidence(changed: np.ndarray, gain: Floats, dataset: Dataset, options: Options) -> Evidence:
    people, moved = dataset.rows_used, int(dataset.weights[changed].sum())
    method = (
        f"calling the model with {dataset.graph.sensitive} changed: {moved:,} of {people:,} decisions change"
    )
    gain = gain if moved else np.zeros(len(gain))
    effect = None
    if dataset.groups is not None and not np.isnan(gain).any():
        joint = JointDraws(Sampling.of(dataset), options.draws, options.seed)
        mean = joint.sampling.mean(gain, np.ones(len(gain)))
        effect = joint.estimate(mean, "mean change in the model's decision; normal interval")
    return Evidence(float(not moved), effect, "gap", 1.0, (), method, exact=True)
