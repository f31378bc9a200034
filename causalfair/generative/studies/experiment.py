"""One model's truth, and the running of its replicates."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalfair.arguments import check_count
from causalfair.data.columns import Floats
from causalfair.errors import CausalFairError, GraphError, listing
from causalfair.generative.model import GenerativeModel
from causalfair.generative.results import Quantity, TruePrejudice, Truths, check_index
from causalfair.generative.studies.findings import SCALES, Questions
from causalfair.generative.studies.samplers import RowSampler, TableSampler, table_sampler
from causalfair.generative.studies.workers import MOST_ROWS_FOR_PROCESSES, answers
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import KINDS, Independence, check_kind
from causalfair.limits import MAX_DISTINCT_ROWS, refuse_past
from causalfair.prejudice.evidence import Options, verdicts
from causalfair.prejudice.verdicts import corrected

MAX_REPLICATES = 100_000_000
MAX_RECORDS_IN_A_TABLE = 1_000_000_000
_MOST_CELLS = 1 << 18
_FEW_CELLS = 1 << 12  # Up to here a table is quicker than rows, however few those are.
_ROUNDING = 1e-12


class Tally(NamedTuple):
    """Counts of verdicts and, over the ``estimated`` replicates, sums of deviations from the truth.

    Only these totals are kept, so memory does not grow with the replicates.
    """

    replicates: float
    detected: float
    negligible: float
    untested: float
    estimated: float
    covered: float
    deviation: float
    squared: float

    def verdict_figures(self, absent: bool) -> dict[str, float]:
        """Detections are false alarms too, where the prejudice is known to be ``absent``."""
        rest = self.replicates - self.detected - self.negligible
        counts = {"detection": self.detected, "negligible": self.negligible, "inconclusive": rest}
        figures = with_error("false_alarm_rate", *share(self.detected, self.replicates * absent))
        for name, count in (counts | {"untested": self.untested}).items():
            figures |= with_error(f"{name}_rate", *share(count, self.replicates))
        return figures

    def estimate_figures(self) -> dict[str, float]:
        bias = error = math.nan
        if self.estimated:
            bias = self.deviation / self.estimated
        if self.estimated > 1:
            error = math.sqrt(max(self.squared / self.estimated - bias**2, 0) / (self.estimated - 1))
        coverage = with_error("coverage", *share(self.covered, self.estimated))
        return with_error("bias", bias, error) | coverage | {"estimated": int(self.estimated)}


def share(count: float, total: float) -> tuple[float, float]:
    """A share and its standard error. Half an event on each side keeps the error of 0 or 1 above zero."""
    if not total:
        return math.nan, math.nan
    smoothed = (count + 0.5) / (total + 1)
    return count / total, math.sqrt(smoothed * (1 - smoothed) / total)


def with_error(name: str, value: float, error: float) -> dict[str, float]:
    return {name: value, f"{name}_error": error}


@dataclass(frozen=True, eq=False)
class Task:
    """A worker's share of the replicates. ``truths`` holds each question's true figure and its scale."""

    sampler: RowSampler | TableSampler
    truths: Sequence[tuple[float, int]]
    as_audit: FairnessGraph | None  # The graph whose audit's correction applies, if one does.
    size: int
    replicates: int
    number: int

    def run(self) -> Floats:
        """For each question, the fields of a ``Tally``."""
        options = self.sampler.questions.options
        rng = np.random.default_rng([options.seed, self.size, self.number])
        found = self.sampler.findings(self.size, self.replicates, rng)
        p_values = found["p_value"]
        if self.as_audit is not None:
            claims, information = self.sampler.questions.claims, found["information"][:, None]
            p_values = corrected(self.as_audit, claims, p_values[:, None], information)[:, 0]
        decided = verdicts(p_values, found["shown_small"], options.significance)
        figures, scales = np.transpose(self.truths)
        truth = np.where(found["scale"] == scales, figures, np.nan)
        with np.errstate(invalid="ignore"):
            estimated = np.isfinite(deviation := found["value"] - truth)
        covered = estimated & (found["low"] - _ROUNDING <= truth) & (truth <= found["high"] + _ROUNDING)
        deviation = np.where(estimated, deviation, 0)
        counts = np.ones(decided.shape), decided == "detected", decided == "negligible"
        sums = [*counts, np.isnan(found["p_value"]), estimated, covered, deviation, deviation**2]
        return np.asarray(np.sum(sums, axis=1).T)


class Experiment:
    """The tests and indices to try on one model. ``kinds`` leaves out those that have nothing to test."""

    def __init__(
        self,
        model: GenerativeModel,
        kinds: Sequence[str],
        indices: Sequence[str],
        options: Options,
        as_audit: bool,
    ) -> None:
        if not isinstance(model, GenerativeModel):
            raise CausalFairError(f"Expected a GenerativeModel; got a {type(model).__name__}.")
        _require_sides(model)
        self.model, self.as_audit, graph = model, as_audit, model.graph
        self.kinds = tuple(kind for kind in map(check_kind, kinds) if graph.independence(kind).others)
        tested = map(graph.independence, KINDS if as_audit else kinds)
        claims = tuple(dict.fromkeys(claim for claim in tested if claim.others))
        reading = _reading(graph, claims, graph.explainable if indices else ())
        self.questions = Questions(reading, claims, tuple(indices), options)
        known = model.true_indices(options.seed) if indices else Truths[Quantity]()
        self.true_indices = {name: known[check_index(name, known)].value for name in indices}
        distinct = {graph.independence(kind): kind for kind in self.kinds}
        self._truths = {claim: _true_prejudice(model, kind, options.seed) for claim, kind in distinct.items()}

    def truth(self, kind: str) -> TruePrejudice | None:
        return self._truths.get(self.model.graph.independence(kind))

    def true_effect(self, claim: Independence) -> tuple[float, int]:
        truth = self._truths.get(claim)
        if truth is None or truth.effect is None:
            return math.nan, -1
        return truth.effect.value if truth.present else 0.0, SCALES.index(truth.scale)

    def place(self, kind: str) -> int:
        """Where a kind's tally stands among those of the questions."""
        return self.questions.claims.index(self.model.graph.independence(kind))

    @cached_property
    def tables(self) -> TableSampler | None:
        return table_sampler(self.questions, self.model.network, _MOST_CELLS)

    def sampler(self, size: int) -> RowSampler | TableSampler:
        if self.tables is not None and len(self.tables.chances) <= max(_FEW_CELLS, 4 * size):
            refuse_past(MAX_RECORDS_IN_A_TABLE, size, "records in a data set", "Study smaller sizes.")
            return self.tables
        refuse_many_rows(size)
        return RowSampler(self.questions, self.model.network.ancestral(self.questions.graph.nodes))

    def batches(self, size: int, replicates: int) -> Iterator[Task]:
        sampler = self.sampler(size)
        truths = [*map(self.true_effect, self.questions.claims)]
        truths += [(self.true_indices[name], -1) for name in self.questions.indices]
        audited = self.model.graph if self.as_audit else None
        for number, start in enumerate(range(0, replicates, sampler.batch)):
            yield Task(sampler, truths, audited, size, min(sampler.batch, replicates - start), number)


def run(points: Sequence[tuple[Experiment, int]], replicates: int, workers: int | None) -> list[list[Tally]]:
    """The tallies of each experiment at its size. Batches are seeded and added in an order of their own."""
    lengths = [-(-replicates // experiment.sampler(size).batch) for experiment, size in points]
    batches = (batch.run for experiment, size in points for batch in experiment.batches(size, replicates))
    owners = (place for place, length in enumerate(lengths) for _ in range(length))
    totals = [np.zeros((len(experiment.questions), len(Tally._fields))) for experiment, _ in points]
    spread = all(size <= MOST_ROWS_FOR_PROCESSES or one.tables is not None for one, size in points)
    for place, tallies in zip(owners, answers(batches, sum(lengths), workers, spread), strict=True):
        totals[place] += tallies
    return [[Tally(*row) for row in total.tolist()] for total in totals]


def refuse_many_rows(size: int) -> None:
    refuse_past(MAX_DISTINCT_ROWS, size, "records in a data set drawn as rows", "Study smaller sizes.")


def check_effort(replicates: int, workers: int | None) -> None:
    count = check_count("replicates", replicates)
    refuse_past(MAX_REPLICATES, count, "replicates", "10,000 serve most uses.")
    if workers is not None and workers != -1:
        check_count("workers, unless it is -1 for all cores,", workers)


def _require_sides(model: GenerativeModel) -> None:
    graph = model.graph
    for node, role in (graph.sensitive, "protected"), (graph.outcome, "favorable"):
        if 0 < len(levels := model.network[node].levels) <= 2 and not getattr(graph, role):
            raise GraphError(f"{node!r} has the levels {listing(levels)}. Say which is {role} with {role}=.")


def _reading(graph: FairnessGraph, claims: Iterable[Independence], more: Iterable[str]) -> FairnessGraph:
    """The graph's roles without the features that no question reads, so that their tables stay small."""
    read = {*more, *(node for claim in claims for node in (*claim.others, *claim.given))}
    unread = set(graph.features) - read
    names = "explainable", "unexplainable", "categorical", "continuous"
    lists = {name: [node for node in getattr(graph, name) if node not in unread] for name in names}
    bins = {name: cuts for name, cuts in graph.bins.items() if name not in unread}
    return graph.replace(edges=None, hidden=(), bins=bins, **lists)


def _true_prejudice(model: GenerativeModel, kind: str, seed: int) -> TruePrejudice | None:
    with suppress(GraphError):  # A node without noise may leave no density to measure by.
        return model.true_prejudice(kind, seed)[kind]
    return None
