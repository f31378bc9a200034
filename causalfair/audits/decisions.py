"""Decisions for data that hold none: those of a model, or of a threshold on a score."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from causalfair.audits.source import edgeless
from causalfair.data.files import Table
from causalfair.data.labels import find_label, folded
from causalfair.data.opening import open_source, source_names
from causalfair.data.sample import Sample
from causalfair.data.sources import find_column, read_table
from causalfair.errors import DataError
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.probing import decider, model_inputs

_PROBABLE = 0.5


@dataclass(frozen=True)
class Decided:
    """Data with a column of decisions. ``origin`` is "recorded", "model" or "threshold".

    ``probed`` are the same without the truth, where there is a model whose output is the decision.
    ``replaced`` names a copy of the recorded decisions, where a threshold has taken their place.
    ``oriented`` says that something besides the score shows which of its ends is favourable.
    """

    data: Any
    graph: FairnessGraph
    score: str | None
    origin: str
    threshold: float | None = None
    probed: Any = None
    replaced: str | None = None
    oriented: bool = True


def decided(
    data: Any,
    graph: FairnessGraph,
    counts: str | None,
    model: Any,
    truth: str | None = None,
    score: str | None = None,
    threshold: float | None = None,
) -> Decided:
    """Recorded decisions stand unless a threshold is given. An outcome that is the truth records none."""
    sample, wanted = Sample.of(data), [*graph.sensitive_columns, *graph.features]
    source = open_source(data, [*wanted, *filter(None, [truth])])
    taken = set(map(folded, source_names(source)))
    data = replace(sample, data=source) if isinstance(source, Table) else data  # A file is read once.
    if oriented := truth is not None and folded(graph.outcome) == folded(truth):
        kept = {
            key: [name for name in getattr(graph, key) if name != graph.outcome]
            for key in ("categorical", "continuous")
        }
        graph = edgeless(graph).replace(outcome=_unused("decision", taken), **kept)
    recorded = folded(graph.outcome) in taken
    if model is None and recorded and threshold is None:
        return Decided(data, graph, score, "recorded")
    if model is None and score is None:
        raise DataError(
            f"The data hold no decisions in a column {graph.outcome!r}, or no score to cut. Give model=, or "
            "score= and threshold=."
        )
    table, origin, probed = read_table(data, wanted), "recorded", None
    frame = table.frame.copy(deep=False)
    inputs = model_inputs(frame, [truth, counts, graph.outcome if recorded else None], table.typed)
    outcome = frame.columns[find_column(graph.outcome, list(frame.columns))[0]] if recorded else graph.outcome
    scores = None
    if model is not None and (truth is not None or not recorded):
        output = decider(model, inputs)(inputs)
        if truth is not None and output.dtype.kind == "f" and np.any(output % 1):
            scores, model = output, None
        elif not recorded and threshold is None:
            frame[outcome], origin = output, "model"
    if model is not None and threshold is None:
        hidden = [frame.columns[place] for place in find_column(truth, list(frame.columns))] if truth else []
        probed = replace(sample, data=replace(table, frame=frame.drop(columns=hidden), sample=None))
    if score is None and truth is not None:
        if scores is None:
            oriented |= (scores := _chances(model, inputs, graph)) is not None
        if scores is not None:
            frame[score := _unused("score", taken)] = scores
    replaced = None
    if threshold is not None or not (recorded or origin == "model"):
        if recorded and graph.outcome not in graph.bins:
            frame[replaced := _unused("recorded decision", taken)] = frame[outcome]
        frame[outcome], graph, threshold = _cut(frame, table.typed, graph, score, threshold)
        origin = "threshold"
    oriented |= origin != "threshold" or replaced is not None
    data = replace(sample, data=replace(table, frame=frame, sample=None))
    return Decided(data, graph, score, origin, threshold, probed, replaced, oriented)


def _unused(name: str, taken: set[str]) -> str:
    return _unused(f"model's {name}", taken) if folded(name) in taken else name


def _chances(model: Any, inputs: Any, graph: FairnessGraph) -> np.ndarray | None:
    """A classifier's probability of the favourable classes."""
    classes = [str(each) for each in getattr(model, "classes_", ())]
    places = [place for value in graph.favorable if (place := find_label(value, classes)) is not None]
    if not places or not hasattr(model, "predict_proba"):
        return None
    scorer = SimpleNamespace(
        predict=lambda rows: np.asarray(model.predict_proba(rows))[:, places].sum(axis=1),
        feature_names_in_=getattr(model, "feature_names_in_", inputs.columns),
    )
    return decider(scorer, inputs)(inputs)


def _cut(
    frame: Any, typed: bool, graph: FairnessGraph, score: str | None, threshold: float | None
) -> tuple[Any, FairnessGraph, float]:
    """The decisions to favour scores of the threshold or more, the graph for them, and the threshold."""
    if score is None:
        raise DataError("threshold= needs a score: give score=, or a model that gives probabilities.")
    cells = model_inputs(frame.iloc[:, find_column(score, list(frame.columns))[:1]], [], typed).iloc[:, 0]
    if cells.dtype.kind not in "iuf":
        raise DataError(f"Column {score!r} should hold plain numbers to be cut at a threshold.")
    scores = cells.to_numpy(float, na_value=np.nan)
    if threshold is None and (np.any(scores < 0) or np.any(scores > 1)):
        raise DataError(f"The data hold no decisions, and {score!r} is no probability. Give threshold=.")
    threshold = _PROBABLE if threshold is None else threshold
    decisions = np.where(np.isnan(scores), "", np.where(scores >= threshold, "favoured", "refused"))
    return decisions, graph.replace(favorable="favoured", unfavorable="refused"), threshold
