"""A fairness graph with a mechanism for each node: as declared, as fitted to data, and made fair."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from causalfair.arguments import check_count, check_seed
from causalfair.data.columns import Floats
from causalfair.data.dataset import Dataset, DatasetResult
from causalfair.display.document import Section
from causalfair.display.result import Result
from causalfair.errors import CausalFairError, GraphError, listing, suggestion
from causalfair.generative import exact, exchange
from causalfair.generative.fairize import fairize
from causalfair.generative.fitting import (
    fit_nodes,
    index_draws,
    labelled_draws,
    posterior_networks,
    predictive_check,
    read,
    with_numbers,
)
from causalfair.generative.kernels import Kernel, Levels, constant
from causalfair.generative.mechanisms import Mechanisms, as_names, bind_all, level_code
from causalfair.generative.network import Network
from causalfair.generative.results import (
    PredictiveCheck,
    Quantity,
    TrueCausation,
    TruePrejudice,
    Truths,
    describe_fit,
    describe_model,
    describe_repair,
)
from causalfair.generative.roles import graph_of, sides, to_frame
from causalfair.generative.truth import true_causation, true_indices, true_prejudice
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import INTERSECTION
from causalfair.graph.kinds import KINDS
from causalfair.limits import refuse_past
from causalfair.stats.estimate import DRAWS, Estimate, check_draws

MAX_SAMPLE_CELLS = 1_000_000_000


class GenerativeModel(Result):
    """How decisions arise: something to sample, intervene on, make fair, and know the truth about.

    Parameters
    ----------
    graph : FairnessGraph
        The roles and edges. Its hidden nodes need mechanisms too, and stay out of samples.
    mechanisms : dict
        For each node a ``Table``, ``LinearGaussian``, ``Logistic`` or ``Distribution``. A plain dictionary
        stands for ``Table`` of it.

    References
    ----------
    Pearl, J. (2009). Causality, 2nd edition, chapter 7. Cambridge University Press.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph("S -> Y", sensitive="S", outcome="Y")
    >>> cf.GenerativeModel(graph, {"S": {0: 0.5, 1: 0.5}, "Y": cf.LinearGaussian({"S": 2})})
    S (sensitive): one of 0, 1
    Y (outcome): a number, given S
    """

    def __init__(self, graph: FairnessGraph, mechanisms: Mechanisms) -> None:
        if not isinstance(graph, FairnessGraph) or not isinstance(mechanisms, Mapping):
            raise GraphError("A GenerativeModel takes a FairnessGraph, then a dictionary of mechanisms.")
        self.graph = graph
        self.network = bind_all(graph, mechanisms)
        self._causal = True
        for node in (graph.sensitive, graph.outcome):
            sides(graph, self.network, node)
        _check_intersections(graph, self.network[graph.sensitive].levels)

    @staticmethod
    def fit(
        data: Any, graph: FairnessGraph, counts: str | None = None, seed: int = 0, *, draws: int = DRAWS
    ) -> "FittedModel":
        """Estimate each node's mechanism, with its posterior.

        Parameters
        ----------
        data : path, list of paths or data frame
            Independent people. Weights, clusters and strata are refused, and of people who are found to
            repeat one row each is kept.
        graph : FairnessGraph
            The roles and, if they are known, the edges.
        counts : str, optional
            A column of how many people each row stands for.
        seed : int
            Fixes the random numbers.
        draws : int
            The number of posterior draws.

        Returns
        -------
        FittedModel
            The model at the posterior mean.

        Examples
        --------
        >>> import causalfair as cf
        >>> model = cf.scenarios.admissions()
        >>> cf.GenerativeModel.fit(model.sample(500), model.graph).rows_used
        500
        """
        draws, seed = check_draws(draws), check_seed(seed)
        return FittedModel(graph, read(data, graph, counts, seed), draws, seed)

    @staticmethod
    def from_pgmpy(network: Any, graph: FairnessGraph | None = None, **roles: Any) -> "GenerativeModel":
        """Read a pgmpy discrete or linear-Gaussian network.

        Parameters
        ----------
        network : pgmpy Bayesian network
            With its CPDs.
        graph : FairnessGraph, optional
            The roles of its nodes.
        **roles
            The keyword arguments of a ``FairnessGraph``, in place of ``graph``.

        Returns
        -------
        GenerativeModel

        Examples
        --------
        >>> import causalfair as cf
        >>> cf.GenerativeModel.from_pgmpy(network, sensitive="Gender", outcome="Admit")  # doctest: +SKIP
        """
        return GenerativeModel(*exchange.from_pgmpy(network, graph, roles))

    def to_pgmpy(self) -> Any:
        """Give an all-discrete or all-linear-Gaussian model to pgmpy.

        Returns
        -------
        DiscreteBayesianNetwork or LinearGaussianBayesianNetwork
            With the same labels and hidden nodes.

        Examples
        --------
        >>> import causalfair as cf
        >>> cf.scenarios.admissions().to_pgmpy().check_model()  # doctest: +SKIP
        True
        """
        return exchange.to_pgmpy(self.graph, self.network)

    def to_numpyro(self) -> Callable[..., dict[str, Any]]:
        """Give the model to NumPyro.

        Returns
        -------
        callable
            A model ``f(rows=1)`` with a site for each node. Discrete sites hold positions in ``levels``.

        Examples
        --------
        >>> import causalfair as cf
        >>> from numpyro.handlers import seed  # doctest: +SKIP
        >>> people = seed(cf.scenarios.admissions().to_numpyro(), 0)(rows=5)  # doctest: +SKIP
        """
        return exchange.to_numpyro(self.network)

    @property
    def levels(self) -> dict[str, Levels]:
        """The values of each discrete node."""
        return {node: kernel.levels for node, kernel in self.network.items() if kernel.levels}

    @property
    def causal(self) -> bool:
        """Whether the edges are causes. They are not in a model fitted without its true structure."""
        return self._causal

    def with_mechanisms(self, changes: Mechanisms) -> "GenerativeModel":
        """Replace some mechanisms with others on the same parents and levels.

        Parameters
        ----------
        changes : dict
            The new mechanism of each of those nodes.

        Returns
        -------
        GenerativeModel

        Examples
        --------
        >>> import causalfair as cf
        >>> model = cf.scenarios.admissions().with_mechanisms({"Score": {"low": 0.9, "high": 0.1}})
        >>> model.distribution("Score").tolist()
        [0.9, 0.1]
        """
        model = self._derived(self.graph, {**self.network, **changes})
        for node in changes:
            levels = self.network[node].levels
            if model.network[node].levels != levels and set(self.network.dag[node]) - set(changes):
                raise GraphError(
                    f"The children of {node!r} expect its levels to be {listing(levels) or 'numbers'}, in "
                    "that order. Keep them so, or give the children new mechanisms too."
                )
        return model

    def pruned(self) -> "GenerativeModel":
        """Drop the edges along which nothing passes, such as those with a weight of 0.

        Returns
        -------
        GenerativeModel

        Examples
        --------
        >>> import causalfair as cf
        >>> model = cf.scenarios.red_lining_linear().with_mechanisms({"Y": cf.LinearGaussian({"X": 0})})
        >>> model.pruned().graph.edges
        (('X', 'S'),)
        """
        network = self.network.pruned()
        return self._derived(graph_of(network, self.graph), network)

    def _derived(self, graph: FairnessGraph, mechanisms: Mechanisms) -> "GenerativeModel":
        model = GenerativeModel(graph, mechanisms)
        model._causal = self.causal
        return model

    def sample(self, n: int, seed: int = 0, *, hidden: bool = False) -> pd.DataFrame:
        """Draw random people.

        Parameters
        ----------
        n : int
            How many.
        seed : int
            With one seed, models share the noise of the nodes that have the same name.
        hidden : bool
            Whether the hidden nodes get columns too.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import causalfair as cf
        >>> cf.scenarios.admissions().sample(100).shape
        (100, 4)
        """
        nodes = [node for node in self.network if hidden or node not in self.graph.hidden]
        rows = check_count("n", n, least=0)
        refuse_past(MAX_SAMPLE_CELLS, rows * len(nodes), "values", "Sample in parts, each with its own seed.")
        return to_frame(self.graph, self.network, self.network.sample(rows, check_seed(seed), nodes))

    def intervene(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> "GenerativeModel":
        """Set some nodes from outside, which cuts them off from their causes.

        Parameters
        ----------
        values : dict, optional
            Each node's value.
        **more
            The same as keywords.

        Returns
        -------
        GenerativeModel

        Examples
        --------
        >>> import causalfair as cf
        >>> cf.scenarios.admissions().intervene(Gender="male").distribution("Admit").round(2).tolist()
        [0.59, 0.41]
        """
        self._require_causal("An intervention")
        settings = {**(values or {}), **more}
        network = self.network.with_kernels({node: self._set(node, settings[node]) for node in settings})
        return self._derived(graph_of(network, self.graph), network)

    def _set(self, node: str, value: Any) -> Kernel:
        self.graph.role(node)
        if levels := self.network[node].levels:
            return constant(levels, level_code(node, levels, value))
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise GraphError(f"{node!r} is continuous, so set it to a number; got {value!r}.")
        return constant((), float(value))

    def counterfactuals(
        self,
        n: int,
        worlds: Mapping[Any, Mapping[str, Any]] | None = None,
        seed: int = 0,
        *,
        hidden: bool = False,
    ) -> dict[Any, pd.DataFrame]:
        """Draw the same people as they are, and under some interventions.

        A person keeps their quantile of each node in every world. For a discrete node that depends on the
        order of its levels; a binary one responds monotonically to its chance.

        Parameters
        ----------
        n : int
            How many people.
        worlds : dict, optional
            Named interventions, as in ``{"as men": {"Gender": "male"}}``. By default, each level of S.
        seed : int
            Fixes the random numbers.
        hidden : bool
            Whether the hidden nodes get columns too.

        Returns
        -------
        dict of pandas.DataFrame
            ``"factual"``, then each world.

        Examples
        --------
        >>> import causalfair as cf
        >>> list(cf.scenarios.admissions().counterfactuals(100))
        ['factual', 'female', 'male']
        """
        if worlds is None:
            sensitive = self.graph.sensitive
            worlds = {level: {sensitive: level} for level in self.network[sensitive].levels}
        if not worlds or "factual" in worlds or not all(isinstance(one, Mapping) for one in worlds.values()):
            raise CausalFairError(
                "Give worlds as in {'as men': {'Gender': 'male'}}, under any names but 'factual'."
            )
        models = {"factual": self} | {name: self.intervene(values) for name, values in worlds.items()}
        return {name: model.sample(n, seed, hidden=hidden) for name, model in models.items()}

    def distribution(self, nodes: str | Sequence[str]) -> "pd.Series[float]":
        """Give the exact joint probabilities of some nodes, by variable elimination.

        Parameters
        ----------
        nodes : str or list of str
            They and their ancestors must be discrete.

        Returns
        -------
        pandas.Series
            The chance of each combination of levels.

        Examples
        --------
        >>> import causalfair as cf
        >>> cf.scenarios.admissions().distribution("Gender").to_dict()
        {'female': 0.5, 'male': 0.5}
        """
        names = list(dict.fromkeys(as_names(nodes)))
        for node in names:
            self.graph.role(node)
        if not names or not exact.is_discrete(self.network, names):
            raise GraphError(
                f"Exact probabilities need discrete nodes with discrete ancestors, unlike {listing(names)}. "
                "Use sample()."
            )
        probabilities = exact.marginal(self.network, names).ravel()
        cells = pd.MultiIndex.from_product([list(self.network[node].levels) for node in names], names=names)
        return pd.Series(probabilities, cells if len(names) > 1 else cells.get_level_values(0), name="chance")

    def true_indices(self, seed: int = 0) -> Truths[Quantity]:
        """Give each fairness index in the whole population.

        Parameters
        ----------
        seed : int
            Fixes the simulation, where one is needed.

        Returns
        -------
        Truths
            A dictionary of floats, each with ``exact`` and, if it was simulated, its standard ``error``.

        Examples
        --------
        >>> import causalfair as cf
        >>> print(cf.scenarios.admissions().true_indices()["cv_score"])
        0.22
        """
        return Truths(true_indices(self.graph, self.network.pruned(), check_seed(seed)))

    def true_prejudice(self, kinds: str | Iterable[str] = KINDS, seed: int = 0) -> Truths[TruePrejudice]:
        """Say whether each kind of prejudice is present in the whole population, and how much.

        Parameters
        ----------
        kinds : str or list of str
            Some of ``KINDS``.
        seed : int
            Fixes the simulation, where one is needed.

        Returns
        -------
        Truths
            A dictionary whose values have ``present``, ``information``, ``effect`` and its ``scale``.

        Examples
        --------
        >>> import causalfair as cf
        >>> cf.scenarios.red_lining().true_prejudice("direct")["direct"].present
        False
        """
        network, seed = self.network.pruned(), check_seed(seed)
        return Truths({kind: true_prejudice(self.graph, network, kind, seed) for kind in as_names(kinds)})

    def true_causation(self, seed: int = 0) -> TrueCausation:
        """Bound the probabilities of causation, and give their values under the quantile coupling.

        Parameters
        ----------
        seed : int
            Fixes the simulation.

        Returns
        -------
        TrueCausation
            ``bounds`` hold under every coupling; ``pn``, ``ps`` and ``pns`` under the quantile coupling.

        References
        ----------
        Tian, J. and Pearl, J. (2000). Probabilities of causation: bounds and identification. Annals of
        Mathematics and Artificial Intelligence 28, 287-313.

        Examples
        --------
        >>> import causalfair as cf
        >>> [round(end, 2) for end in cf.scenarios.admissions().true_causation().bounds["pns"]]
        [0.22, 0.41]
        """
        self._require_causal("A probability of causation")
        return true_causation(self.graph, self.network, check_seed(seed))

    def fairize(self, kind: str, seed: int = 0) -> "FairModel":
        """Find the model nearest to this one, in KL(this, fair), that is free of one kind of prejudice.

        Parameters
        ----------
        kind : str
            One of ``KINDS``.
        seed : int
            Fixes the simulation, where one is needed.

        Returns
        -------
        FairModel
            With its ``cost`` in nats, and the ``added_edges`` and ``removed_edges``.

        Examples
        --------
        >>> import causalfair as cf
        >>> cf.scenarios.red_lining().fairize("indirect").added_edges
        (('Race', 'Loan'),)
        """
        return FairModel(self, kind, check_seed(seed))

    def _require_causal(self, what: str) -> None:
        if not self.causal:
            raise GraphError(
                f"{what} needs causal edges, but this model was fitted without edges or without its hidden "
                "nodes, so it only describes the data. Use probabilities_of_causation on the data for bounds."
            )

    def describe(self) -> Section:
        return describe_model(self.graph, self.network)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame.from_dict(self._nodes(), orient="index").rename_axis("node")

    def to_dict(self) -> dict[str, Any]:
        return {"graph": self.graph.to_dict(), "causal": self.causal, "nodes": self._nodes()}

    def _nodes(self) -> dict[str, dict[str, Any]]:
        return {
            node: {
                "role": self.graph.role(node),
                "parents": ", ".join(kernel.parents),
                "levels": [*kernel.levels],
            }
            for node, kernel in self.network.items()
        }


class FittedModel(GenerativeModel, DatasetResult):
    """The model at the posterior mean of each node's parameters, which ``posteriors`` holds.

    ``assumed_edges`` stand in for hidden nodes or for an undeclared structure. They let the model match the
    data but are not causes, so a model fitted that way refuses interventions.
    """

    def __init__(self, declared: FairnessGraph, dataset: Dataset, draws: int, seed: int) -> None:
        self.dataset, self.draws, self._seed = dataset, draws, seed
        self.posteriors = fit_nodes(dataset, declared, draws, seed)
        network = Network({node: posterior.mean for node, posterior in self.posteriors.items()})
        categorical = [*declared.categorical, *declared.bins]
        graph = declared.replace(edges=network.dag, hidden=(), bins=None, categorical=categorical)
        super().__init__(graph, network)
        self._causal = declared.has_edges and not declared.hidden
        self.assumed_edges = tuple(sorted(set(network.dag.edges) - set(declared.edges or ())))

    @cached_property
    def indices(self) -> dict[str, Estimate]:
        """Each fairness index under the fitted model. Draw ``i`` of each is that of posterior model ``i``."""
        values = self.true_indices(self._seed)
        draws = index_draws(self.graph, self.network, self.posteriors, values, self.draws, self._seed)
        return {name: _posterior(value, draws[name]) for name, value in values.items()}

    def posterior(self, index: str | Callable[[GenerativeModel], float], draws: int = 200) -> Estimate:
        """Give the posterior of an index, or of any function of a model.

        Parameters
        ----------
        index : str or callable
            A name in ``indices``, or a function from a ``GenerativeModel`` to a number.
        draws : int
            The posterior models to call a function on. They are the first of those behind ``indices``.

        Returns
        -------
        Estimate

        Examples
        --------
        >>> import causalfair as cf
        >>> model = cf.scenarios.admissions()
        >>> fitted = cf.GenerativeModel.fit(model.sample(500), model.graph)
        >>> fitted.posterior("cv_score").kind
        'posterior'
        """
        if callable(index):
            return _posterior(index(self), np.array([index(model) for model in self.models(draws)]))
        return self.indices[check_index(index, self.indices)]

    def models(self, draws: int = 200) -> Iterator[GenerativeModel]:
        """Draw models from the posterior.

        Parameters
        ----------
        draws : int
            How many; no more are given than were drawn in fitting.

        Returns
        -------
        iterator of GenerativeModel

        Examples
        --------
        >>> import causalfair as cf
        >>> model = cf.scenarios.admissions()
        >>> fitted = cf.GenerativeModel.fit(model.sample(500), model.graph)
        >>> len(list(fitted.models(3)))
        3
        """
        networks = posterior_networks(self.posteriors, min(check_count("draws", draws), self.draws))
        return (self._derived(self.graph, network) for network in networks)

    def check(self, replicates: int = 400, seed: int = 0) -> PredictiveCheck:
        """Compare the data with data sets simulated from the posterior, to see what the model gets wrong.

        Parameters
        ----------
        replicates : int
            The number of simulated data sets.
        seed : int
            Fixes the random numbers.

        Returns
        -------
        PredictiveCheck
            ``surprising`` names the statistics that are not reproduced.

        References
        ----------
        Gelman, A., Meng, X.-L. and Stern, H. (1996). Posterior predictive assessment of model fitness via
        realized discrepancies. Statistica Sinica 6, 733-807.

        Examples
        --------
        >>> import causalfair as cf
        >>> model = cf.scenarios.admissions()
        >>> fitted = cf.GenerativeModel.fit(model.sample(500), model.graph)
        >>> fitted.check(100).surprising
        ()
        """
        drawn = posterior_networks(
            self.posteriors, min(check_count("replicates", replicates, 20), self.draws)
        )
        complete = with_numbers(self.dataset, self.network)
        return predictive_check(self.graph, self.network, drawn, complete, check_seed(seed))

    def to_arviz(self, *, indices: bool = False) -> Any:
        """Give each node's parameters to ArviZ, under its name and with labelled axes.

        Parameters
        ----------
        indices : bool
            Whether to add the indices. Slow ones cut the number of draws, as large tables do.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            Whichever the installed ArviZ uses.

        Examples
        --------
        >>> import causalfair as cf
        >>> fitted.to_arviz().posterior["Admit"]  # doctest: +SKIP
        """
        return labelled_draws(self.posteriors, self.indices if indices else {}, self.draws)

    def describe(self) -> Section:
        return describe_fit(self.dataset, self.posteriors, self.causal)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            name: getattr(self, name) for name in ("rows_used", "rows_dropped", "left_out")
        }

    def _nodes(self) -> dict[str, dict[str, Any]]:
        """How each node was fitted. ``converged`` is false only where a sampler ran and fell short."""
        return {
            node: {
                "parents": ", ".join(posterior.mean.parents),
                "rows": posterior.rows,
                "method": posterior.method,
                "converged": posterior.diagnostics is None or posterior.diagnostics.converged,
            }
            for node, posterior in self.posteriors.items()
        }


class FairModel(GenerativeModel):
    """A model in which ``independence`` holds. Its samples are fair synthetic data.

    ``cost`` is KL(original, fair) over the observed nodes, in nats. ``optimal`` says that no fair model costs
    less; if it is false, this is the best of the family that ``method`` names.
    """

    def __init__(self, original: GenerativeModel, kind: str, seed: int) -> None:
        self.independence, repair, self.cost = fairize(original.graph, original.network.pruned(), kind, seed)
        super().__init__(graph_of(repair.network, original.graph), repair.network)
        self._causal = original.causal
        self.kind, self.optimal, self.method = kind, repair.optimal, repair.method
        before, after = set(original.network.dag.edges), set(self.network.dag.edges)
        self.added_edges, self.removed_edges = tuple(sorted(after - before)), tuple(sorted(before - after))

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "independence": str(self.independence),
            "cost": self.cost.to_dict(),
            "optimal": self.optimal,
            "method": self.method,
            "added_edges": [list(edge) for edge in self.added_edges],
            "removed_edges": [list(edge) for edge in self.removed_edges],
        }

    def describe(self) -> Section:
        return describe_repair(self.to_dict(), self.cost, super().describe())


def check_index(name: str, known: Collection[str]) -> str:
    if name not in known:
        raise CausalFairError(
            f"{name!r} is not an index of this model.{suggestion(str(name), known)} "
            f"Choose from {listing(known, 20)}."
        )
    return name


def _posterior(value: float, draws: Floats) -> Estimate:
    method = "posterior of the fitted model; the value is that of its mean parameters"
    return Estimate(value, draws, method, kind="posterior")


def _check_intersections(graph: FairnessGraph, levels: Levels) -> None:
    columns = len(graph.sensitive_columns)
    if columns > 1 and {len(str(level).split(INTERSECTION)) for level in levels} != {columns}:
        raise GraphError(
            f"Each level of {graph.sensitive!r} should join a value of each column with {INTERSECTION!r}; "
            f"got {listing(levels) or 'none'}."
        )
