"""An audit: every test, index and bound that the data and the graph allow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from causalfair.audits.reporting import Reportable
from causalfair.causation import (
    Causation,
    Decomposition,
    Sensitivity,
    decompose_dataset,
    exogenous_causation,
    licensed_causation,
    sensitivity_of,
)
from causalfair.data.dataset import Dataset, encode
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import CausalFairError, LimitError
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import KINDS, Independence
from causalfair.prejudice.evidence import GAP_TOLERANCE, Evidence, Options
from causalfair.prejudice.graph_fit import GraphFit, graph_fit_of, implied_independences
from causalfair.prejudice.indices import Indices, Pooling, check_pooling, indices_of
from causalfair.prejudice.priors import Priors, check_priors
from causalfair.prejudice.probing import probe_model
from causalfair.prejudice.proxies import Proxies, proxies_of
from causalfair.prejudice.verdicts import (
    PrejudiceTest,
    conclude_kind,
    corrected,
    gather_evidence,
    require_sides,
)
from causalfair.stats.estimate import DRAWS
from causalfair.stats.nuts import Diagnostics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

T = TypeVar("T")
_MOST_CONTINUOUS_GRAPH_TESTS = 15
_DIRECT_KINDS = ("direct", "explainable_direct")


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Reportable):
    """The findings. Parts beyond the tests and indices are worked out when first read.

    A part that the data or the graph do not support is None, and ``not_done`` says why.
    """

    dataset: Dataset
    options: Options
    prejudice: Mapping[str, PrejudiceTest]
    indices: Indices
    rules: Any = None
    situations: Any = None
    _obstacles: dict[str, str] = field(default_factory=dict)

    @property
    def graph(self) -> FairnessGraph:
        return self.dataset.graph

    @property
    def unused_columns(self) -> tuple[str, ...]:
        return self.dataset.unused_columns

    @property
    def readings(self) -> dict[str, str]:
        """How each column was read."""
        return {name: column.reading for name, column in self.dataset.columns.items()}

    @property
    def diagnostics(self) -> Diagnostics | None:
        return self.indices.diagnostics

    def _attempt(self, part: str, work: Callable[[Dataset, Options], T]) -> T | None:
        try:
            return work(self.dataset, self.options)
        except CausalFairError as obstacle:
            self._obstacles[part] = str(obstacle)
            return None

    @cached_property
    def causation(self) -> Causation | None:
        """Bounds on PN, PS and PNS that assume only what the graph declares."""
        return self._attempt("causation", licensed_causation)

    @cached_property
    def causation_if_exogenous(self) -> Causation | None:
        """The bounds if S were as good as randomly assigned."""
        return self._attempt("causation_if_exogenous", exogenous_causation)

    @cached_property
    def decomposition(self) -> Decomposition | None:
        return self._attempt("decomposition", decompose_dataset)

    @cached_property
    def sensitivity(self) -> Sensitivity | None:
        return self._attempt("sensitivity", sensitivity_of)

    @cached_property
    def proxies(self) -> Proxies | None:
        return self._attempt("proxies", proxies_of)

    @cached_property
    def graph_fit(self) -> GraphFit | None:
        return self._attempt("graph_fit", _quick_graph_fit)

    @property
    def parts(self) -> dict[str, Any]:
        """Everything beyond the tests and indices that could be worked out."""
        names = (
            "causation",
            "causation_if_exogenous",
            "decomposition",
            "sensitivity",
            "proxies",
            "graph_fit",
        )
        parts = {name: getattr(self, name) for name in (*names, "rules", "situations")}
        return {name: part for name, part in parts.items() if part is not None}

    @property
    def not_done(self) -> dict[str, str]:
        done = self.parts
        return {name: self._obstacles[name] for name in sorted(self._obstacles) if name not in done}

    def shown(self) -> "Audit":
        from causalfair.audits.shown import ShownAudit

        return ShownAudit.of(self)

    def to_dict(self) -> dict[str, Any]:
        return self.shown().to_dict()

    def to_frame(self) -> pd.DataFrame:
        """One row for each test, index and causal bound."""
        rows: list[dict[str, Any]] = []
        for kind, test in self.prejudice.items():
            findings = {name: getattr(test, name) for name in ("verdict", "p_value", "p_adjusted", "overlap")}
            effect = test.effect.to_dict() if test.effect else {}
            rows.append({"section": "prejudice", "name": kind, **effect, **findings, "note": test.reason})
        rows += [
            {"section": "indices", "name": name, **index.to_dict()} for name, index in self.indices.items()
        ]
        for section in ("causation", "causation_if_exogenous"):
            for name in ("pn", "ps", "pns") if getattr(self, section) else ():
                bounds = getattr(getattr(self, section), name)
                ends = {"lower": bounds.lower, "upper": bounds.upper}
                rows += [{"section": section, "name": f"{name}_{end}", **ends[end].to_dict()} for end in ends]
        figures = ["value", "low", "high", "p_value", "p_adjusted", "overlap"]
        frame = pd.DataFrame(rows, columns=["section", "name", "verdict", *figures, "method", "note"])
        return frame.astype(dict.fromkeys(figures, float))

    def to_arviz(self) -> Any:
        return self.indices.to_arviz()

    def plot(self, which: str = "findings") -> "Figure":
        """One of the report's figures: findings, graph, gap, rates, proxies, or the name of a part."""
        from causalfair.audits.plots import plot_audit

        return plot_audit(self.shown(), which)


def _quick_graph_fit(dataset: Dataset, options: Options) -> GraphFit:
    claims = implied_independences(dataset.graph.to_networkx(), dataset.graph.hidden)
    slow = sum(not dataset.is_discrete([claim.first, *claim.others, *claim.given]) for claim in claims)
    if slow > _MOST_CONTINUOUS_GRAPH_TESTS:
        raise LimitError(
            f"It takes {slow} tests on continuous columns. Run them with causalfair.check_graph."
        )
    return graph_fit_of(dataset, options)


def audit(
    data: Any,
    graph: FairnessGraph,
    counts: str | None = None,
    seed: int = 0,
    *,
    significance: float = 0.05,
    tolerance: float = GAP_TOLERANCE,
    draws: int = DRAWS,
    priors: Priors | None = None,
    pooling: Pooling = "none",
    model: Any = None,
    rules: bool = False,
    situations: bool = False,
    min_cell: int = MIN_CELL,
) -> Audit:
    """Test decisions for each kind of prejudice, measure the gaps, and bound their causes.

    Args:
        data: A file's path, or a pandas, Polars, PyArrow, DuckDB or PySpark frame.
        counts: A column that says how many people each row stands for.
        significance: The chance of accusing wholly fair data, over all the tests of decisions together.
        tolerance: The largest gap that counts as negligible: in favourable rates, or as a share of the
            unprotected group's mean amount.
        pooling: ``"hierarchical"`` takes the unexplained gap's draws from a model that pools the strata.
        model: The function or estimator that made the decisions. Direct prejudice is then settled
            by calling it.
        rules, situations: Add ``discriminatory_rules`` and ``situation_test`` with their defaults.
        min_cell: Pages, plots and JSON withhold the figures of fewer people than this. 1 shows everything.
    """
    options = Options(significance, tolerance, draws, seed, min_cell)
    dataset = encode(data, graph, counts, seed=seed)
    require_sides(dataset)
    check_pooling(dataset, pooling)
    settled = {}
    if model is not None:
        # Another kind can be the same independence, but the model may read columns that the graph leaves
        # out, so only the data can clear that kind.
        probed = {graph.independence("direct"): probe_model(model, data, graph, counts, options)}
        settled = {kind: conclude_kind(dataset, kind, probed, {}, options) for kind in _DIRECT_KINDS}
    evidence = gather_evidence(dataset, [kind for kind in KINDS if kind not in settled], options)
    prejudice = conclude_together([(dataset, evidence)], options)[0] | settled
    result = Audit(dataset, options, prejudice, indices_of(dataset, options, check_priors(priors), pooling))
    if rules or situations:
        from causalfair.discovery import discriminatory_rules, situation_test

        settings: dict[str, Any] = {"counts": counts, "seed": seed, "significance": significance}
        settings["min_cell"] = min_cell
        result = replace(
            result,
            rules=discriminatory_rules(data, graph, **settings) if rules else None,
            situations=situation_test(data, graph, **settings) if situations else None,
        )
    return result


def conclude_together(
    comparisons: Sequence[tuple[Dataset, Mapping[Independence, Evidence]]], options: Options
) -> list[dict[str, PrejudiceTest]]:
    """The verdicts of each comparison, corrected over them all."""
    graph, made = comparisons[0][0].graph, comparisons[0][1]
    claims = [claim for claim in dict.fromkeys(map(graph.independence, KINDS)) if claim in made]
    raw, information = (
        [[getattr(evidence[claim], name) for claim in claims] for _, evidence in comparisons]
        for name in ("p_value", "information")
    )
    adjusted = [
        dict(zip(claims, row, strict=True)) for row in corrected(graph, claims, raw, information).tolist()
    ]
    return [
        {kind: conclude_kind(dataset, kind, evidence, own, options) for kind in KINDS}
        for (dataset, evidence), own in zip(comparisons, adjusted, strict=True)
    ]
