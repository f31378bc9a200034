"""An audit: every test, index and bound that the data and the graph allow."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from causalfair.audits.result import Audit
from causalfair.audits.source import Source
from causalfair.data.content import source_paths
from causalfair.data.dataset import Dataset, check_graph_given, encode
from causalfair.display.privacy import MIN_CELL
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import DECISION_KINDS, KINDS, Independence
from causalfair.prejudice.evidence import GAP_TOLERANCE, Evidence, Options
from causalfair.prejudice.indices import Pooling, check_pooling, in_step, indices_of
from causalfair.prejudice.priors import Priors, check_priors
from causalfair.prejudice.results.indices import Indices
from causalfair.prejudice.results.verdict import PrejudiceTest
from causalfair.prejudice.verdicts import (
    conclude_kind,
    corrected,
    gather_evidence,
    require_sides,
)
from causalfair.stats.draws import JointDraws
from causalfair.stats.estimate import DRAWS
from causalfair.stats.variance import Sampling

_DIRECT_KINDS = ("direct", "explainable_direct")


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
    learner: Any = None,
    model: Any = None,
    rules: bool = False,
    situations: bool = False,
    min_cell: int = MIN_CELL,
) -> Audit:
    """Test decisions for each kind of prejudice, measure the gaps, and bound their causes.

    Each kind is the failure of one conditional independence. The tests of decisions are corrected
    together, and those of latent prejudice apart from them.

    Parameters
    ----------
    data : path, list of paths, data frame or Sample
        Files, or a pandas, Polars, PyArrow, DuckDB or PySpark frame. A ``Sample`` adds weights, clusters and
        strata.
    graph : FairnessGraph
        Who is compared with whom, on what, and with which features accepted as grounds.
    counts : str, optional
        A column that says how many observed people each row stands for. It is not for sampling weights.
    seed : int, default 0
        The seed of the draws.
    significance : float, default 0.05
        The chance of accusing wholly fair data, over all the tests of decisions together.
    tolerance : float, default 0.05
        The largest gap that counts as negligible: in favourable rates, or as a share of the unprotected
        group's mean amount.
    draws : int, default 4000
        The number of draws in each ``Estimate``.
    priors : Priors, optional
        By default, Jeffreys' prior on each rate.
    pooling : {"none", "hierarchical"}, default "none"
        "hierarchical" takes the unexplained gap's draws from a model that pools the strata.
    learner : scikit-learn estimator, optional
        Adjusts for the features in place of the default regression, and is cross-fitted. The result names
        it, and does not claim for it the calibration that was measured for the default.
    model : callable or estimator, optional
        What made the decisions. Direct prejudice is then settled by calling it with S changed. If the data
        lack the outcome's column, the model's own decisions are audited.
    rules, situations : bool, default False
        Add ``discriminatory_rules`` and ``situation_test``, with their defaults.
    min_cell : int, default 5
        Text, pages, plots and JSON withhold the figures of fewer people than this. 1 shows everything.

    Returns
    -------
    Audit
        The verdicts and the indices. The causal parts are worked out when first read.

    References
    ----------
    Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of
    Statistics, 6, 65-70.

    Kamishima, T., Akaho, S., Asoh, H. and Sakuma, J. (2012). Fairness-aware classifier with prejudice
    remover regularizer. ECML PKDD.

    Žliobaitė, I., Kamiran, F. and Calders, T. (2011). Handling conditional discrimination. ICDM.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
    ...                          protected="Female", explainable="Dept")
    >>> result = cf.audit(cf.berkeley(), graph, counts="Freq")
    >>> result.prejudice["indirect"].direction
    'against protected'
    >>> [round(result.indices[name].value, 3) for name in ("cv_score", "unexplained_gap")]
    [0.142, -0.036]
    """
    options = Options(significance, tolerance, draws, seed, min_cell, learner)
    files = source_paths(data)
    if model is not None:
        from causalfair.audits.decisions import decided

        check_graph_given(graph)
        data = decided(data, graph, counts, model).data
    dataset = replace(encode(data, graph, counts, seed=seed), files=files)
    require_sides(dataset)
    check_pooling(dataset, pooling)
    settled = {} if model is None else settled_by_model(model, data, dataset, counts, options)
    evidence, indices, joint = examine(dataset, options, check_priors(priors), pooling, settled)
    prejudice = conclude_together([(dataset, evidence)], options)[0] | settled
    source = Source.of(partial(encode, graph=graph, counts=counts, keep_rows=True, seed=seed), data)
    result = Audit(dataset, options, prejudice, indices, joint=joint, source=source)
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


def examine(
    dataset: Dataset,
    options: Options,
    priors: Priors,
    pooling: Pooling = "none",
    settled: Container[str] = (),
) -> tuple[dict[Independence, Evidence], Indices, JointDraws]:
    """The evidence on each kind that is not ``settled``, and the indices, with their draws in step."""
    evidence = gather_evidence(dataset, [kind for kind in KINDS if kind not in settled], options)
    joint = JointDraws(Sampling.of(dataset), options.draws, options.seed)
    indices = indices_of(dataset, options, priors, pooling, joint)
    return drawn_together(evidence, indices, joint), indices, joint


def settled_by_model(
    model: Any, data: Any, dataset: Dataset, counts: str | None, options: Options
) -> dict[str, PrejudiceTest]:
    """Another kind can be the same independence, but only the data can clear it.

    The model may read columns that the graph leaves out.
    """
    from causalfair.prejudice.probing import probe_model

    graph = dataset.graph
    probed = {graph.independence("direct"): probe_model(model, data, graph, counts, options)}
    return {kind: conclude_kind(dataset, kind, probed, {}, options) for kind in _DIRECT_KINDS}


def drawn_together(
    evidence: Mapping[Independence, Evidence], indices: Indices, joint: JointDraws
) -> dict[Independence, Evidence]:
    """The tests' effects, in step with the indices. With nothing held fixed, the gap is the CV score."""
    return {
        claim: replace(found, effect=indices["cv_score"])
        if found.scale == "gap" and found.effect is not None and not claim.given
        else in_step(found, joint)
        for claim, found in evidence.items()
    }


def conclude_together(
    comparisons: Sequence[tuple[Dataset, Mapping[Independence, Evidence]]],
    options: Options,
    choices: float = 1.0,
) -> list[dict[str, PrejudiceTest]]:
    """The verdicts of each comparison, corrected over them all and over ``choices`` times as many."""
    graph, made = comparisons[0][0].graph, comparisons[0][1]
    claims = [claim for claim in dict.fromkeys(map(graph.independence, KINDS)) if claim in made]
    raw, information = (
        [[getattr(evidence[claim], name) for claim in claims] for _, evidence in comparisons]
        for name in ("p_value", "information")
    )
    factors = [choices if claim in map(graph.independence, DECISION_KINDS) else 1 for claim in claims]
    rows = (corrected(graph, claims, raw, information) * factors).clip(max=1).tolist()
    adjusted = [dict(zip(claims, row, strict=True)) for row in rows]
    return [
        {kind: conclude_kind(dataset, kind, evidence, own, options) for kind in KINDS}
        for (dataset, evidence), own in zip(comparisons, adjusted, strict=True)
    ]
