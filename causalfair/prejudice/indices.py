"""Fairness indices with their uncertainty."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from causalfair.data.columns import Floats, as_amount, distinct_codes
from causalfair.data.dataset import Dataset, encode
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import CausalFairError
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import Independence
from causalfair.prejudice import hierarchical
from causalfair.prejudice.dispatch import strata_are_wasteful
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.incomplete import complete_cases, outcome_values
from causalfair.prejudice.independence import weigh
from causalfair.prejudice.posterior import gap_part_draws, information_draws, table_draws
from causalfair.prejudice.priors import Priors, check_priors
from causalfair.prejudice.results.indices import Indices
from causalfair.prejudice.verdicts import require_sides
from causalfair.stats import gaps, information
from causalfair.stats.arrays import divide
from causalfair.stats.estimate import DRAWS, Estimate
from causalfair.stats.indices import GAP_PARTS, INDICES, INFORMATION_INDICES, RATE_INDICES
from causalfair.stats.influence import gap_in_means

Pooling = Literal["none", "hierarchical"]
_LEAST_IN_STRATA = 0.5  # Where exact strata match a smaller share of the rows, a regression splits the gap.
_ENTROPIES = {
    "npi": information.mean_entropy,
    "unfairness": information.outcome_entropy,
    "privacy_exposure": information.group_entropy,
}


def fairness_indices(
    data: Any,
    graph: FairnessGraph,
    *,
    counts: str | None = None,
    seed: int = 0,
    draws: int = DRAWS,
    priors: Priors | None = None,
    pooling: Pooling = "none",
    min_cell: int = MIN_CELL,
) -> Indices:
    """The indices of an audit, without its tests."""
    options = Options(draws=draws, seed=seed, min_cell=min_cell)
    dataset = encode(data, graph, counts, seed=seed)
    require_sides(dataset)
    return indices_of(dataset, options, check_priors(priors), pooling)


def check_pooling(dataset: Dataset, pooling: str) -> bool:
    """Whether the hierarchical model is asked for; an error if it does not suit the columns."""
    if pooling not in ("none", "hierarchical"):
        raise CausalFairError(f"pooling is 'none' or 'hierarchical'; got {pooling!r}.")
    if pooling == "hierarchical":
        dataset.binary("Hierarchical pooling")
        dataset.categorical(dataset.graph.explainable)
    return pooling == "hierarchical"


def indices_of(dataset: Dataset, options: Options, priors: Priors, pooling: Pooling = "none") -> Indices:
    graph, rng, draws = dataset.graph, options.rng(), options.draws
    pools = check_pooling(dataset, pooling)
    complete, blank = complete_cases(dataset, graph.explainable)
    estimates: dict[str, Estimate] = {}
    overlap = table = strata = None
    if dataset.is_discrete([graph.sensitive, graph.outcome]):
        table = dataset.table().counts
        strata = complete.table(graph.explainable).counts if dataset.is_discrete(graph.explainable) else None
    if dataset.groups is not None and (values := outcome_values(dataset)) is not None:
        if table is not None and dataset.is_binary:
            estimates |= _rate_indices(table, draws, priors, rng)
        else:
            group = distinct_codes(dataset.sensitive)[0].astype(float)
            estimates["cv_score"] = gap_in_means(values, group, dataset.weights, draws, rng)
        parts, overlap = _gap_parts(dataset, strata, estimates["cv_score"], pools, rng)
        estimates |= parts
    elif table is None:
        estimates |= _associations(dataset, options)
    if table is not None:
        plain = _information_indices(table, draws, rng)
        estimates |= plain
        if strata is not None and len(strata):
            conditional = _information_indices(strata, draws, rng) if graph.explainable else plain
            estimates |= {f"conditional_{name}": estimate for name, estimate in conditional.items()}
    indices = Indices(estimates, overlap, dataset, priors, not_compared=blank, min_cell=options.min_cell)
    if pools and strata is not None:
        return with_pooled_gap(indices, hierarchical.pool_gaps(strata, priors, draws, options.seed), 0)
    return indices


def with_pooled_gap(indices: Indices, fit: hierarchical.PooledGaps, group: int) -> Indices:
    """The indices with the unexplained gap's draws from the hierarchical model. Values stay the sample's."""
    diagnostics = fit.chains.diagnostics
    note = "" if diagnostics.converged else str(diagnostics)
    draws = fit.gaps[:, group]
    # The rest would be far too wide if the model's draws were independent of the score's, so they
    # share its ranks.
    ranks = np.argsort(np.argsort(draws))
    order = np.argsort(indices["unexplained_gap"].draws)[ranks]
    reordered = {name: replace(index, draws=index.draws[order]) for name, index in indices.items()}
    rest = reordered["cv_score"].draws - reordered["unmatched_gap"].draws - draws
    reordered["unexplained_gap"] = Estimate(
        indices["unexplained_gap"].value, draws, hierarchical.METHOD, note
    )
    reordered["explained_gap"] = Estimate(indices["explained_gap"].value, rest, hierarchical.METHOD, note)
    return replace(indices, estimates=reordered, chains=fit.chains)


def _rate_indices(table: Floats, draws: int, priors: Priors, rng: np.random.Generator) -> dict[str, Estimate]:
    tables = table_draws(table, draws, rng, np.array([priors.unfavorable, priors.favorable]))
    method = f"Dirichlet({priors.unfavorable:g}, {priors.favorable:g}) posterior"
    estimates = {}
    for name, index in RATE_INDICES.items():
        value = float(index(table))
        note = {math.inf: "the rate that it divides by is zero in this sample"}.get(value, "")
        note = "both of its rates are zero in this sample" if math.isnan(value) else note
        estimates[name] = Estimate(value, index(tables), method, note)
    return estimates


def _associations(dataset: Dataset, options: Options) -> dict[str, Estimate]:
    """Without two groups there is no gap, so the tests' own effects give the size of the dependence."""
    graph = dataset.graph
    conditions = {"association": (), "conditional_association": graph.explainable}
    estimates = {}
    for name, given in list(conditions.items())[: 1 + bool(graph.explainable)]:
        claim = Independence(graph.sensitive, (graph.outcome,), given)
        found = weigh(dataset, claim, options)
        undefined = Estimate(math.nan, np.full(options.draws, math.nan), found.method, found.doubt)
        estimates[name] = found.effect or undefined
    return estimates


def _gap_parts(
    dataset: Dataset, strata: Floats | None, gap: Estimate, exact: bool, rng: np.random.Generator
) -> tuple[dict[str, Estimate], float]:
    """The parts of the gap and the share of rows behind them: by strata where those compare enough people."""
    from_strata = None
    given = dataset.select(dataset.graph.explainable)
    if strata is not None and dataset.is_binary:
        # People with an unknown feature stand in a stratum of their own group, where nobody is matched.
        rest = (dataset.table().counts[0] - strata.sum(axis=0)) * np.eye(2)[..., None]
        table = np.concatenate([strata, rest]) if rest.any() else strata
        from_strata = _parts_in_strata(table, gap, rng), float(gaps.matched(table).sum() / table.sum())
        enough = gaps.matched(strata).sum() >= _LEAST_IN_STRATA * strata.sum()
        if exact or enough or not strata_are_wasteful(given, len(strata), strata.sum()):
            return from_strata

    from causalfair.prejudice.residual.gaps import gap_split

    (sensitive,) = dataset.categorical([dataset.graph.sensitive])
    split = gap_split(
        sensitive, as_amount(dataset.outcome) or dataset.outcome, given, dataset.weights, gap, rng
    )
    if from_strata is not None and from_strata[1] >= split.overlap:
        return from_strata
    parts = dict(zip(GAP_PARTS, (split.explained, split.unexplained, split.unmatched), strict=True))
    if not dataset.is_binary:
        parts["relative_gap"] = _relative(gap, split.reference)
        parts["relative_unexplained_gap"] = _relative(split.unexplained, split.reference)
    return parts, split.overlap


def _relative(gap: Estimate, mean: Estimate) -> Estimate:
    method = f"{gap.method}; as a share of the unprotected mean"
    if mean.value <= 0:
        return Estimate(math.nan, gap.draws * math.nan, method, "the unprotected mean is not positive")
    return Estimate(gap.value / mean.value, gap.draws / mean.draws, method, gap.note)


def _parts_in_strata(table: Floats, cv_score: Estimate, rng: np.random.Generator) -> dict[str, Estimate]:
    method = "Žliobaitė's weights on the strata that hold both groups; normal given the CV score"
    estimates = {}
    for name, draws in gap_part_draws(table, cv_score.draws, rng).items():
        value = float(INDICES[name](table))
        estimates[name] = Estimate(
            value, draws, method, "no stratum holds both groups" if math.isnan(value) else ""
        )
    return estimates


def _information_indices(table: Floats, draws: int, rng: np.random.Generator) -> dict[str, Estimate]:
    nats = information_draws(table, draws, rng)
    method = "plug-in value; noncentral chi-squared interval, less the plug-in's upward bias"
    estimates = {}
    for name, index in INFORMATION_INDICES.items():
        scaled = (
            np.minimum(divide(nats, _ENTROPIES[name](table), nats > 0), 1) if name in _ENTROPIES else nats
        )
        estimates[name] = Estimate(index(table), scaled, method)
    return estimates
