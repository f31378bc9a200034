"""A generative model estimated from data, with its posterior."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causalfair.arguments import check_count, check_seed
from causalfair.data.codes import with_codes_as_categories
from causalfair.data.columns import Categorical, Column, Floats
from causalfair.data.dataset import Dataset, encode
from causalfair.data.labels import label
from causalfair.errors import CausalFairError, DataError, GraphError, listing, suggestion
from causalfair.generative.checks import PredictiveCheck, predictive_check
from causalfair.generative.index_draws import index_draws, posterior_networks
from causalfair.generative.kernels import Levels
from causalfair.generative.model import GenerativeModel
from causalfair.generative.posteriors import Observations, Posterior
from causalfair.generative.roles import without_sides
from causalfair.generative.structure import fitted_parents, posterior_of
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import MAX_TABLE_CELLS, refuse_past
from causalfair.models.sentences import left_out_sentences
from causalfair.stats.arrays import Array
from causalfair.stats.arviz_bridge import as_chains, to_arviz
from causalfair.stats.estimate import Estimate, check_draws

_LEAST_DRAWS = 100
_METHOD = "posterior of the fitted model; the value is that of its mean parameters"


class FittedModel(GenerativeModel):
    """The model at the posterior mean of each node's parameters, which ``posteriors`` holds.

    ``assumed_edges`` stand in for hidden nodes or for an undeclared structure. They let the model match the
    data but are not causes, so a model fitted that way refuses interventions.
    """

    def __init__(
        self,
        declared: FairnessGraph,
        dataset: Dataset,
        posteriors: Mapping[str, Posterior],
        draws: int,
        seed: int,
    ) -> None:
        edges = [
            (parent, node) for node, posterior in posteriors.items() for parent in posterior.mean.parents
        ]
        graph = declared.replace(
            edges=[*edges, *((node,) for node in posteriors)],
            hidden=(),
            bins=None,
            categorical=[*declared.categorical, *declared.bins],
        )
        super().__init__(graph, {node: posterior.mean for node, posterior in posteriors.items()})
        self._causal = declared.has_edges and not declared.hidden
        self._dataset, self._seed = dataset, seed
        self.posteriors, self.draws = dict(posteriors), draws
        self.assumed_edges = tuple(sorted(set(edges) - set(declared.edges or ())))
        self.rows_used, self.rows_dropped = dataset.rows_used, dataset.rows_dropped

    @property
    def left_out(self) -> dict[str, int]:
        """The people with each value of S who were left out for their outcome."""
        return self._dataset.left_out

    @cached_property
    def indices(self) -> dict[str, Estimate]:
        """Each fairness index under the fitted model, with its posterior draws."""
        values = self.true_indices(self._seed)
        draws = index_draws(self.graph, self.network, self.posteriors, values, self.draws, self._seed)
        return {name: Estimate(value, draws[name], _METHOD) for name, value in values.items()}

    def posterior(self, index: str | Callable[[GenerativeModel], float], draws: int = 200) -> Estimate:
        """An index by name, or any function of a model, to be called on ``draws`` posterior models."""
        if callable(index):
            return Estimate(index(self), np.array([index(model) for model in self.models(draws)]), _METHOD)
        if index not in self.indices:
            raise CausalFairError(
                f"{index!r} is not an index of this model.{suggestion(str(index), self.indices)} "
                f"Choose from {listing(self.indices, 20)}."
            )
        return self.indices[index]

    def models(self, draws: int = 200) -> Iterator[GenerativeModel]:
        """Models drawn from the posterior, no more than were drawn in fitting."""
        networks = posterior_networks(self.posteriors, min(check_count("draws", draws), self.draws))
        return (self._derived(self.graph, network) for network in networks)

    def check(self, replicates: int = 400, seed: int = 0) -> PredictiveCheck:
        """Compare the data with data sets simulated from the posterior, to see what the model gets wrong."""
        networks = posterior_networks(
            self.posteriors, min(check_count("replicates", replicates, 20), self.draws)
        )
        values, counts = _complete_rows(self._dataset, tuple(self.network))
        return predictive_check(self.graph, self.network, networks, values, counts, check_seed(seed))

    def to_arviz(self, *, indices: bool = False) -> Any:
        """Each node's parameters, under its name and with labelled axes, and the indices if asked for.

        Large tables, and indices that are slow to work out, cut the number of draws.
        """
        axes = {node: posterior.axes for node, posterior in self.posteriors.items()}
        cells = {node: math.prod(map(len, axes[node].values())) for node in axes}
        refuse_past(
            MAX_TABLE_CELLS // _LEAST_DRAWS,
            sum(cells.values()),
            f"parameters, most of {max(cells, key=cells.__getitem__)!r},",
            "Declare edges that give the node fewer parents.",
        )
        samples = {name: index.draws for name, index in self.indices.items()} if indices else {}
        draws = min(self.draws, MAX_TABLE_CELLS // sum(cells.values()), *map(len, samples.values()))
        samples |= {node: next(one.batches(draws, draws)) for node, one in self.posteriors.items()}
        return to_arviz(
            {name: as_chains(values[:draws]) for name, values in samples.items()},
            dims={node: list(named) for node, named in axes.items()},
            coords={axis: labels for named in axes.values() for axis, labels in named.items()},
        )

    def to_frame(self) -> pd.DataFrame:
        """How each node was fitted. ``converged`` is false only where a sampler ran and fell short."""
        rows = {
            node: {
                "parents": ", ".join(posterior.mean.parents),
                "rows": self._rows_behind(node),
                "method": posterior.method,
                "converged": posterior.diagnostics is None or posterior.diagnostics.converged,
            }
            for node, posterior in self.posteriors.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("node")

    def _rows_behind(self, node: str) -> int:
        return int(_complete_rows(self._dataset, (*self.network[node].parents, node))[1].sum())

    def to_dict(self) -> dict[str, Any]:
        return {
            "graph": self.graph.to_dict(),
            "causal": self.causal,
            "rows_used": self.rows_used,
            "rows_dropped": self.rows_dropped,
            "left_out": self.left_out,
            "nodes": self.to_frame().to_dict("index"),
        }

    def __str__(self) -> str:
        lines = [f"Fitted to {self.rows_used:,} rows; {self.rows_dropped:,} were left out."]
        lines += left_out_sentences(self.left_out)
        for node, posterior in self.posteriors.items():
            given = f" given {', '.join(posterior.mean.parents)}" if posterior.mean.parents else ""
            lacking = self.rows_used - self._rows_behind(node)
            without = f", without {lacking:,} rows that lack a number" if lacking else ""
            lines.append(
                f"{node}{given}: {posterior.method}{without}. {posterior.diagnostics or ''}".rstrip()
            )
        if not self.causal:
            lines.append("The structure is undeclared or has hidden nodes, so these edges are not causes.")
        return "\n".join(lines)


def fit(data: Any, graph: FairnessGraph, counts: str | None, seed: int, draws: int) -> FittedModel:
    check_draws(draws)
    if not isinstance(graph, FairnessGraph):
        raise GraphError(f"Expected a FairnessGraph after the data; got a {type(graph).__name__}.")
    listed = (*graph.protected, *graph.unprotected, *graph.favorable, *graph.unfavorable)
    dataset, _ = with_codes_as_categories(encode(data, _by_level(graph), counts, seed=seed, listed=listed))
    levels = {node: _levels(column) for node, column in dataset.columns.items()}
    posteriors = {}
    for node, parents in fitted_parents(graph, levels).items():
        seen = Observations(node, parents, levels, *_complete_rows(dataset, (*parents, node)))
        posteriors[node] = posterior_of(seen, graph, draws, seed)
    return FittedModel(graph, dataset, posteriors, draws, seed)


def _by_level(graph: FairnessGraph) -> FairnessGraph:
    """A reading that pools nothing, so that samples hold the data's own labels."""
    by_value = [
        *(graph.sensitive_columns if graph.protected else ()),
        *([graph.outcome] if graph.favorable else ()),
    ]
    return without_sides(graph).replace(
        categorical=[*graph.categorical, *(name for name in by_value if name not in graph.bins)]
    )


def _levels(column: Column) -> Levels:
    """The column's labels, as numbers or truth values if that is what all of them spell."""
    if not isinstance(column, Categorical):
        return ()
    for read in (int, float, {"True": True, "False": False}.__getitem__):
        with suppress(ValueError, KeyError):
            values = tuple(map(read, column.levels))
            if tuple(map(label, values)) == column.levels and np.isfinite(np.array(values, float)).all():
                return values
    return column.levels


def _complete_rows(dataset: Dataset, nodes: tuple[str, ...]) -> tuple[dict[str, Array], Floats]:
    """The rows in which none of these nodes lacks a number. A missing category is a level of its own."""
    values: dict[str, Array] = {
        column.name: column.codes if isinstance(column, Categorical) else column.values
        for column in dataset.select(nodes)
    }
    known = ~np.any([np.isnan(column) for column in values.values()], axis=0)
    if not known.any():
        raise DataError(f"No row holds all of {listing(nodes)}. Fill the gaps, or give those columns bins=.")
    return {node: column[known] for node, column in values.items()}, dataset.weights[known].astype(float)
