"""Fairness indices with their uncertainty."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from causalfair.arithmetic import gaps, information
from causalfair.arithmetic.arrays import divide, pooled
from causalfair.arithmetic.indices import GAP_PARTS, INDICES, INFORMATION_INDICES, RATE_INDICES
from causalfair.data.columns import Categorical, Column, Continuous, Floats
from causalfair.data.dataset import Dataset, FromDataset, encode
from causalfair.data.estimate import DRAWS, Estimate, standard_normal_draws
from causalfair.data.graph import FairnessGraph
from causalfair.data.privacy import MIN_CELL
from causalfair.errors import CausalFairError, listing, suggestion
from causalfair.inference import hierarchical
from causalfair.inference.arviz_bridge import as_chains, to_arviz
from causalfair.inference.evidence import NotCompared, Options
from causalfair.inference.posterior import gap_part_draws, information_draws, table_draws
from causalfair.inference.prejudice import require_sides
from causalfair.inference.priors import Priors, check_priors
from causalfair.inference.rates import group_rates, stratum_rates
from causalfair.inference.sampling import Chains, Diagnostics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from causalfair.inference.disclosure import ShownIndices

Pooling = Literal["none", "hierarchical"]
_ENTROPIES = {
    "npi": information.mean_entropy,
    "unfairness": information.outcome_entropy,
    "privacy_exposure": information.group_entropy,
}


@dataclass(frozen=True, eq=False)
class Indices(FromDataset, Mapping[str, Estimate]):
    """An ``Estimate`` for each index that the columns allow.

    ``overlap`` is the share of rows behind the explained and unexplained gaps. ``not_compared`` describes
    the people whose explainable features are unknown, whose part is in ``unmatched_gap``.
    """

    estimates: Mapping[str, Estimate]
    overlap: float | None
    dataset: Dataset = field(repr=False)
    priors: Priors
    chains: Chains | None = field(default=None, repr=False)
    not_compared: NotCompared | None = None
    min_cell: int = field(default=MIN_CELL, repr=False)

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.estimates:
            raise KeyError(
                f"No index {name!r} for these columns.{suggestion(str(name), self)} Have: "
                f"{listing(self, 20)}."
            )
        return self.estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    def __len__(self) -> int:
        return len(self.estimates)

    @property
    def diagnostics(self) -> Diagnostics | None:
        """How the sampler did, when one was run."""
        return None if self.chains is None else self.chains.diagnostics

    @property
    def rates(self) -> pd.DataFrame:
        """Each group's size and favourable rate, with its interval."""
        return group_rates(self.dataset, self.priors)

    @property
    def stratum_rates(self) -> pd.DataFrame:
        """The same in each stratum of the explainable features."""
        return stratum_rates(self.dataset, self.priors)

    def shown(self) -> "ShownIndices":
        """A copy without the figures of fewer than ``min_cell`` people."""
        from causalfair.inference.disclosure import ShownIndices

        return ShownIndices.of(self)

    def to_dict(self) -> dict[str, Any]:
        return {name: estimate.to_dict() for name, estimate in self.shown().items()}

    def to_frame(self) -> pd.DataFrame:
        rows = {name: estimate.to_dict() for name, estimate in self.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("index")

    def to_arviz(self) -> Any:
        """The draws as labelled chains, with the hierarchical model's parameters if it was fitted."""
        samples = {
            name: as_chains(index.draws) for name, index in self.items() if np.isfinite(index.draws).all()
        }
        if self.chains is None:
            return to_arviz(samples)
        length = next(iter(samples.values())).shape[1]
        parameters = {site: values[:, :length] for site, values in self.chains.samples.items()}
        stats = {"diverging": self.chains.diverging[:, :length]}
        return to_arviz(samples | parameters, dims={"group_effect": ["group"]}, sample_stats=stats)

    def plot(self) -> "Figure":
        from causalfair.presentation.plots.audit import plot_gap

        return plot_gap(self.shown())

    def __str__(self) -> str:
        from causalfair.presentation.findings import describe_indices

        return describe_indices(self.shown())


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
    graph, rng = dataset.graph, options.rng()
    pools = check_pooling(dataset, pooling)
    estimates: dict[str, Estimate] = {}
    overlap = None
    stratified = dataset.is_discrete([graph.sensitive, graph.outcome, *graph.explainable])
    table = None
    if dataset.is_discrete([graph.sensitive, graph.outcome]):
        table = dataset.table(graph.explainable if stratified else ()).counts
    if table is not None and dataset.is_binary:
        estimates |= _rate_indices(pooled(table), options.draws, priors, rng)
    elif dataset.groups is not None and isinstance(dataset.outcome, Continuous):
        estimates["cv_score"] = _gap_in_means(dataset, dataset.outcome, options.draws, rng)
    if table is not None and "cv_score" in estimates and stratified:
        estimates |= _gap_parts(table, estimates["cv_score"], rng)
        overlap = float(gaps.matched(table).sum() / table.sum())
    elif "cv_score" in estimates:
        from causalfair.inference.mixed import gap_split

        given = dataset.select(graph.explainable)
        sensitive = dataset.categorical([graph.sensitive])[0]
        split = gap_split(
            sensitive, dataset.outcome, given, dataset.weights, draws=options.draws, seed=options.seed
        )
        estimates |= dict(zip(GAP_PARTS, (split.explained, split.unexplained, split.unmatched), strict=True))
        overlap = split.overlap
    elif table is None:
        estimates |= _associations(dataset, options)
    if table is not None:
        plain = _information_indices(pooled(table), options.draws, rng)
        estimates |= plain
        if stratified:
            conditional = _information_indices(table, options.draws, rng) if len(table) > 1 else plain
            estimates |= {f"conditional_{name}": estimate for name, estimate in conditional.items()}
    indices = Indices(estimates, overlap, dataset, priors, min_cell=options.min_cell)
    if pools and table is not None:
        return with_pooled_gap(indices, hierarchical.pool_gaps(table, priors, options.draws, options.seed), 0)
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


def _gap_in_means(dataset: Dataset, outcome: Continuous, draws: int, rng: np.random.Generator) -> Estimate:
    sensitive: Categorical = dataset.categorical([dataset.graph.sensitive])[0]
    sizes = np.bincount(sensitive.codes, dataset.weights)
    means = np.bincount(sensitive.codes, dataset.weights * outcome.values) / sizes
    squares = np.bincount(sensitive.codes, dataset.weights * (outcome.values - means[sensitive.codes]) ** 2)
    variances = divide(squares, sizes * (sizes - 1), np.nan)
    freedom = max(sizes.min() - 1, 1)
    spread = np.sqrt(variances.sum() * freedom / rng.chisquare(freedom, draws))
    gap = means[1] - means[0]
    return Estimate(gap, gap + spread * standard_normal_draws(draws, rng), "difference in means; Student's t")


def _associations(dataset: Dataset, options: Options) -> dict[str, Estimate]:
    """Without two groups there is no gap, so the tests' own effects give the size of the dependence."""
    from causalfair.inference.mixed import outcome_evidence

    conditions: dict[str, list[Column]] = {"association": []}
    if explainable := dataset.select(dataset.graph.explainable):
        conditions["conditional_association"] = explainable
    estimates = {}
    for name, given in conditions.items():
        found = outcome_evidence(dataset.sensitive, dataset.outcome, given, dataset.weights, options)
        undefined = Estimate(math.nan, np.full(options.draws, math.nan), found.method, found.doubt)
        estimates[name] = found.effect or undefined
    return estimates


def _gap_parts(table: Floats, cv_score: Estimate, rng: np.random.Generator) -> dict[str, Estimate]:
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
