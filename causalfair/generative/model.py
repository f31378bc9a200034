"""A fairness graph with a mechanism for each node: as declared, as fitted to data, and made fair."""

import math
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from itertools import product
from numbers import Real
from os import PathLike
from typing import Any

import networkx as nx
import pandas as pd

from causalfair.arguments import check_choice, check_count, check_seed
from causalfair.data.archive import open_archive
from causalfair.data.selection import selected_nodes
from causalfair.data.sources import read_table
from causalfair.display.document import Section
from causalfair.display.result import Result
from causalfair.errors import CausalFairError, DataError, GraphError, listing
from causalfair.generative import exact, exchange
from causalfair.generative.effects import PathEffect
from causalfair.generative.fairize import fairize
from causalfair.generative.fitted import Fitted
from causalfair.generative.fitting.declared import declarations
from causalfair.generative.fitting.nodes import Fitter
from causalfair.generative.fitting.posteriors import Dirichlet, Posterior
from causalfair.generative.fitting.records import Records, read, readings, stated_orders
from causalfair.generative.kernels import Levels, constant
from causalfair.generative.mechanisms import Mechanisms, as_names, bind_all, level_code
from causalfair.generative.network import Network
from causalfair.generative.people import AboutPeople
from causalfair.generative.results import (
    Quantity,
    TrueCausation,
    TruePrejudice,
    Truths,
    describe_model,
    describe_repair,
    identification_sentence,
)
from causalfair.generative.roles import graph_of, sides, to_frame
from causalfair.generative.rows import Reading
from causalfair.generative.truth import true_causation, true_effect, true_indices, true_prejudice
from causalfair.generative.worlds import Route, paths_to_outcome
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import DAG, INTERSECTION
from causalfair.graph.kinds import KINDS
from causalfair.limits import refuse_past
from causalfair.stats.estimate import DRAWS, check_draws
from causalfair.threads import one_thread

SIDES = ("protected", "unprotected")
MAX_SAMPLE_CELLS = 1_000_000_000


class _OrOfThisModel:
    """A static method whose ``graph`` is, when it is called on a model, that model by default."""

    def __init__(self, function: Callable[..., "FittedModel"]) -> None:
        self.__wrapped__, self.__doc__ = function, function.__doc__

    def __get__(self, model: Any, owner: type) -> Callable[..., "FittedModel"]:
        @wraps(self.__wrapped__)
        def of_model(data: Any, graph: Any = model, *args: Any, **options: Any) -> "FittedModel":
            return self.__wrapped__(data, graph, *args, **options)

        return self.__wrapped__ if model is None else of_model


class GenerativeModel(AboutPeople, Result):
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

    @_OrOfThisModel
    @staticmethod
    def fit(
        data: Any,
        graph: "FairnessGraph | GenerativeModel",
        counts: str | None = None,
        seed: int = 0,
        *,
        mechanisms: Mapping[str, Any] | None = None,
        draws: int | None = None,
    ) -> "FittedModel":
        """Estimate each node's mechanism, with its posterior.

        Parameters
        ----------
        data : path, list of paths or data frame
            Independent people. Weights, clusters and strata are refused unless ``draws=0``, and of people
            who are found to repeat one row each is kept.
        graph : FairnessGraph or GenerativeModel
            The roles and, if they are known, the edges. A model's families are kept, as in
            ``model.fit(data)``.
        counts : str, optional
            A column of how many people each row stands for.
        seed : int
            Fixes the random numbers.
        mechanisms : dict, optional
            For some nodes a family's name, a ``Family``, a declared mechanism, or a function of the parents
            that draws its parameters with ``numpyro.sample`` and returns a distribution. The rest are chosen
            from their columns. A hidden node is fitted if it is named: ``"normal"``, or as in ``"3
            classes"``.
        draws : int, optional
            The number of posterior draws: by default 4,000, or 1,000 if NUTS runs. With 0, only the mode
            is found.

        Returns
        -------
        FittedModel
            The model at the posterior mean, or at the mode where latents are integrated out.

        Examples
        --------
        >>> import causalfair as cf
        >>> model = cf.scenarios.admissions()
        >>> cf.GenerativeModel.fit(model.sample(500), model.graph).rows_used
        500
        """
        if isinstance(graph, GenerativeModel) and isinstance(mechanisms or {}, Mapping):
            mechanisms, graph = {**graph.network, **(mechanisms or {})}, graph.graph
        if not isinstance(graph, FairnessGraph):
            raise GraphError(f"Expected a FairnessGraph after the data; got a {type(graph).__name__}.")
        if graph.selected:
            raise GraphError(
                "A model cannot be fitted to a selected sample. Bound effects with causal_effect."
            )
        return _fit(data, graph, {} if mechanisms is None else mechanisms, counts, draws, check_seed(seed))

    @staticmethod
    def load(
        path: str | PathLike[str],
        graph: FairnessGraph | None = None,
        *,
        allow_pickle: bool = True,
        **roles: Any,
    ) -> Any:
        """Open a fitted model that ``save`` wrote, or a network in one of pgmpy's file formats.

        Parameters
        ----------
        path : path-like
            A network's name ends in ``.bif``, ``.xmlbif``, ``.xml``, ``.net``, ``.xdsl`` or ``.uai``.
        graph : FairnessGraph, optional
            The roles of a network's nodes.
        allow_pickle : bool
            A saved model that holds your own function runs code when it is opened. With False it is refused.
        **roles
            The keyword arguments of a ``FairnessGraph``, in place of ``graph``.

        Returns
        -------
        GenerativeModel

        Examples
        --------
        >>> import causalfair as cf
        >>> cf.GenerativeModel.load("asia.bif", sensitive="smoke", outcome="dysp")  # doctest: +SKIP
        """
        if graph is not None or roles or exchange.is_network_file(path):
            return GenerativeModel.from_pgmpy(path, graph, **roles)
        if not isinstance(
            model := open_archive(path, {"FittedModel": FittedModel}, allow_pickle), FittedModel
        ):
            raise DataError(f"{path} holds no generative model.")
        return model

    @staticmethod
    def from_pgmpy(network: Any, graph: FairnessGraph | None = None, **roles: Any) -> "GenerativeModel":
        """Read a pgmpy discrete or linear-Gaussian network.

        Parameters
        ----------
        network : pgmpy Bayesian network or path
            With its CPDs, or a file as for ``load``.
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
        network = self.network.with_kernels(
            {node: constant(self.levels.get(node, ()), code) for node, code in self._coded(settings).items()}
        )
        return self._derived(graph_of(network, self.graph), network)

    def _coded(self, settings: Mapping[str, Any]) -> dict[str, float]:
        """Each value as a number, or as its position among the node's levels."""

        def code(node: str, value: Any) -> float:
            if self.graph.role(node) and (levels := self.network[node].levels):
                return level_code(node, levels, value)
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise GraphError(f"{node!r} is continuous, so set it to a number; got {value!r}.")
            return float(value)

        return {node: code(node, value) for node, value in settings.items()}

    def counterfactuals(
        self,
        n: Any = None,
        worlds: Mapping[Any, Mapping[str, Any]] | Sequence[Any] | None = None,
        seed: int = 0,
        *,
        rows: Any = None,
        hold: str | Iterable[str] = (),
        paths: Any = None,
        draws: int | None = None,
        keys: Any = None,
        strict: bool = True,
        hidden: bool = False,
    ) -> dict[Any, pd.DataFrame]:
        """Give observed or simulated people as they would have been under some interventions.

        A person keeps their quantile of each node in every world, so their own world is their record. For a
        discrete node that depends on the order of its levels; a binary one responds monotonically to its
        chance. What a record leaves open, such as a latent or the rank among ties, is drawn from its
        posterior.

        Parameters
        ----------
        n, rows : data frame, path or int
            The people, under either name, or how many to simulate. Rows need not hold the outcome.
        worlds : dict or list, optional
            Named interventions, as in ``{"as men": {"Gender": "male"}}``, or values of S. By default, each.
        seed : int
            Fixes the random numbers.
        hold : str or list of str
            Nodes that keep their recorded values.
        paths : str or list, optional
            The paths along which the change in S passes, each as in ``"S -> X -> Y"`` or a tuple of nodes; or
            ``"direct"``, ``"indirect"``, ``"explainable"`` or ``"unfair"``, which avoid X(E). By default,
            all.
        draws : int, optional
            Repeat with so many draws of the parameters and the noise, under a first index level ``draw``.
        keys : array of int, optional
            What fixes each row's random numbers, in place of its position.
        strict : bool
            If false, an unseen level counts as a blank and a number outside its support is let through.
        hidden : bool
            Whether simulated people's hidden nodes get columns too.

        Returns
        -------
        dict of pandas.DataFrame
            A frame for each world, with the rows' index and columns. Simulated people have ``"factual"`` too.

        Examples
        --------
        >>> import causalfair as cf
        >>> model = cf.scenarios.admissions()
        >>> list(model.counterfactuals(100)), list(model.counterfactuals(model.sample(100)))
        (['factual', 'female', 'male'], ['female', 'male'])
        """
        sensitive, seed, hold = self.graph.sensitive, check_seed(seed), as_names(hold)
        rows, named = (
            n if rows is None else rows,
            self.network[sensitive].levels if worlds is None else worlds,
        )
        simulated = rows is None or isinstance(rows, Real)
        if not isinstance(named, Mapping):
            named = {
                value: {sensitive: value} for value in (named if isinstance(named, list | tuple) else [named])
            }
        if not named or "factual" in named or not all(isinstance(one, Mapping) for one in named.values()):
            raise CausalFairError(
                "Give worlds as in {'as men': {'Gender': 'male'}}, under any names but 'factual'."
            )
        if simulated and not hold and paths is None and draws is None:
            models = {"factual": self} | {name: self.intervene(values) for name, values in named.items()}
            return {name: model.sample(rows, seed, hidden=hidden) for name, model in models.items()}
        people = self._people(self.sample(rows, seed) if simulated else rows, strict)
        coded, size = (
            {name: self._coded(one) for name, one in named.items()},
            draws and check_count("draws", draws),
        )
        found = self._worlds_of(people, coded, hold, paths, size or None, keys, seed)
        return {"factual": people.frame} | found if simulated else found

    def _causes(self, sources: Collection[str]) -> DAG:
        self._require_causal("A counterfactual")
        return self.network.dag

    def _effect(self, paths: Any, hold: str | Iterable[str], baseline: str, among: str) -> PathEffect:
        check_choice("baseline", baseline, SIDES)
        check_choice("among", among, ("everyone", *SIDES))
        sensitive, (side, shares) = self.graph.sensitive, self._groups()
        self._require_everyone("An effect")
        dag = self._causes([sensitive])
        route = Route.of(
            self.graph, dag, [sensitive], as_names(hold), paths_to_outcome(self.graph, dag, paths)
        )
        members = side >= 0 if among == "everyone" else side == SIDES.index(among)
        changed = frozenset(nx.descendants(dag, sensitive))
        return PathEffect.of(
            self.graph, self.network, route, (side, shares), SIDES.index(baseline), members, changed
        )

    def true_effect(
        self,
        paths: Any = "total",
        *,
        hold: str | Iterable[str] = (),
        baseline: str = "protected",
        among: str = "everyone",
        seed: int = 0,
    ) -> Quantity:
        """Give the change in Y's mean or favourable rate when one group moves to the other along some paths.

        Parameters
        ----------
        paths, hold
            As in ``counterfactuals``. As in ``decompose``, ``"indirect"`` is the total less the direct
            effect.
        baseline : {"protected", "unprotected"}
            The group that people are moved from. The sign is unprotected less protected for both.
        among : {"everyone", "protected", "unprotected"}
            Whose mean it is. ``causal_effect`` takes everyone's by default, and ``decompose`` the baseline's.
        seed : int
            Fixes the simulation, where one is needed.

        Returns
        -------
        float
            With ``exact`` and ``error``. Paths that need one node in two worlds rest on the quantile
            coupling.

        Examples
        --------
        >>> import causalfair as cf
        >>> print(cf.scenarios.admissions().true_effect("direct"))
        0.1
        """
        if isinstance(paths, str) and paths == "indirect":
            total, direct = (
                self.true_effect(one, hold=hold, baseline=baseline, among=among, seed=seed)
                for one in ("total", "direct")
            )
            return Quantity(
                total - direct, math.hypot(total.error, direct.error) if total.error or direct.error else None
            )
        return true_effect(self._effect(paths, hold, baseline, among), self.network, check_seed(seed))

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
        self._require_everyone("A probability of causation")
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

    def _selected(self) -> Sequence[str]:
        return self.graph.selected

    def _require_everyone(self, what: str) -> None:
        if selected := self._selected():
            raise GraphError(
                f"{what} in a model is that of the whole population, but people are selected on "
                f"{listing(selected)}. Use causal_effect or probabilities_of_causation on the data."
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


class FittedModel(Fitted, GenerativeModel):
    """The model at one value of each node's parameters, whose posterior ``posteriors`` holds.

    ``assumed_edges`` stand in for an undeclared structure, or for hidden nodes without a mechanism. They let
    the model match the data but are not causes, so a model fitted that way refuses interventions.
    """

    def __init__(
        self,
        declared: FairnessGraph,
        posteriors: Mapping[str, Posterior],
        identification: Mapping[str, str],
        readings: Mapping[str, Reading],
        summary: Mapping[str, Any],
        draws: int,
        seed: int,
        records: Records | None = None,
    ) -> None:
        self.declared, self.posteriors, self.identification = declared, posteriors, identification
        self.readings, self.summary, self.draws, self._seed, self.records = (
            readings,
            summary,
            draws,
            seed,
            records,
        )
        network = Network({node: posterior.mean for node, posterior in posteriors.items()})
        categorical = [*declared.categorical, *declared.bins]
        graph = declared.replace(
            edges=network.dag, hidden=list(identification), bins=None, categorical=categorical
        )
        GenerativeModel.__init__(self, graph, network)
        confounded = set(self.unidentified) & nx.ancestors(network.dag, graph.sensitive)
        self._causal = declared.has_edges and set(declared.hidden) == set(identification) and not confounded
        self.assumed_edges = tuple(sorted(set(network.dag.edges) - set(declared.edges or ())))

    _derived, _effect = GenerativeModel._derived, GenerativeModel._effect

    def _selected(self) -> Sequence[str]:
        return (*self.graph.selected, *self.summary.get("selected", ()))


def _fit(
    data: Any,
    graph: FairnessGraph,
    mechanisms: Any,
    counts: str | None,
    draws: int | None,
    seed: int,
    ignored: Sequence[str] = (),
) -> FittedModel:
    declared = declarations(graph, mechanisms)
    dataset = read(data, graph, declared, counts, seed, draws != 0)
    if draws is not None and draws != 0:
        check_draws(draws)
    with one_thread():
        fitter = Fitter(Records(dataset), graph, declared, stated_orders(data), draws, seed)
    sizes = [
        len(one.sampled.draws) for one in fitter.posteriors.values() if not isinstance(one.form, Dirichlet)
    ]
    summary = {name: getattr(dataset, name) for name in ("rows_used", "rows_dropped", "left_out", "notes")}
    summary |= {
        "selected": tuple(node for node in selected_nodes(dataset) if node not in graph.selected),
        "blank": {
            name: int(dataset.weights[unknown].sum())
            for name, column in dataset.features.items()
            if (unknown := column.unknown()).any()
        },
    }
    model = FittedModel(
        graph,
        fitter.posteriors,
        fitter.identification,
        readings(data, dataset, counts),
        summary | {"ignored": tuple(ignored)},
        min(sizes, default=DRAWS) if draws is None else draws,
        seed,
        fitter.records,
    )
    for node in model.unidentified if not ignored else ():
        warnings.warn(identification_sentence(node, model.identification[node]), stacklevel=3)
    return model


def fit_features(
    data: Any, graph: FairnessGraph, counts: str | None = None, *, mechanisms: Mapping[str, Any] | None = None
) -> FittedModel:
    """The mode of a model of S and the features, for moving rows that have no outcome.

    Y stays in the graph as a constant with no edge, and its causes pass to its children. The caller reports
    any ``unidentified`` latent.
    """
    dag, outcome, table = graph.to_networkx(), graph.outcome, read_table(data, graph.sensitive_columns)
    dag.add_edges_from(list(product(dag.predecessors(outcome), dag[outcome])))
    dag.remove_edges_from([*dag.in_edges(outcome), *dag.out_edges(outcome)])
    unused = [node for node in graph.hidden if not dag.out_degree(node)]
    dag.remove_nodes_from(unused)
    features = graph.replace(
        edges=dag,
        favorable=None,
        unfavorable=None,
        hidden=[node for node in graph.hidden if node not in unused],
        bins={name: cuts for name, cuts in graph.bins.items() if name != outcome},
        categorical=[*graph.categorical, outcome],
        continuous=[name for name in graph.continuous if name != outcome],
    )
    kept = {node: one for node, one in (mechanisms or {}).items() if node not in (outcome, *unused)}
    return _fit(
        replace(table, frame=table.frame.assign(**{outcome: 0})), features, kept, counts, 0, 0, [outcome]
    )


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


def _check_intersections(graph: FairnessGraph, levels: Levels) -> None:
    columns = len(graph.sensitive_columns)
    if columns > 1 and {len(str(level).split(INTERSECTION)) for level in levels} != {columns}:
        raise GraphError(
            f"Each level of {graph.sensitive!r} should join a value of each column with {INTERSECTION!r}; "
            f"got {listing(levels) or 'none'}."
        )
