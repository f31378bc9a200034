"""A fairness graph with a mechanism for each node: as declared, as fitted to data, and made fair."""

import warnings
from collections.abc import Callable, Mapping
from functools import wraps
from os import PathLike
from typing import Any

from causalfair.arguments import check_seed
from causalfair.data.archive import open_archive
from causalfair.display.document import Section
from causalfair.errors import DataError, GraphError, listing
from causalfair.generative import exchange
from causalfair.generative.fairize import fairize
from causalfair.generative.fitted import Fitted
from causalfair.generative.fitting.declared import declarations
from causalfair.generative.fitting.nodes import Fitter
from causalfair.generative.fitting.records import Records, read, readings, stated_orders
from causalfair.generative.mechanisms import Mechanisms
from causalfair.generative.people import AboutPeople
from causalfair.generative.results import describe_repair, identification_sentence
from causalfair.generative.roles import graph_of
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import within_memory
from causalfair.stats.estimate import check_draws
from causalfair.threads import one_thread


class _OrOfThisModel:
    """A static method whose ``graph`` is, when it is called on a model, that model by default."""

    def __init__(self, function: Callable[..., "FittedModel"]) -> None:
        self.__wrapped__, self.__doc__ = function, function.__doc__

    def __get__(self, model: Any, owner: type) -> Callable[..., "FittedModel"]:
        @wraps(self.__wrapped__)
        def of_model(data: Any, graph: Any = model, *args: Any, **options: Any) -> "FittedModel":
            return self.__wrapped__(data, graph, *args, **options)

        return self.__wrapped__ if model is None else of_model


class GenerativeModel(AboutPeople):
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

    @_OrOfThisModel
    @staticmethod
    @within_memory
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
        declared = declarations(graph, {} if mechanisms is None else mechanisms)
        draws, seed = draws if draws is None or draws == 0 else check_draws(draws), check_seed(seed)
        dataset = read(data, graph, declared, counts, seed, draws != 0)
        with one_thread():
            fitter = Fitter(Records(dataset), graph, declared, stated_orders(data), draws, seed)
        found = fitter.posteriors, fitter.identification, readings(data, dataset, counts), fitter.summary()
        model = FittedModel(graph, *found, fitter.draws_made(), seed, fitter.records)
        for node in model.unidentified:
            warnings.warn(identification_sentence(node, model.identification[node]), stacklevel=2)
        return model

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
        model = open_archive(path, {"FittedModel": FittedModel}, allow_pickle)
        if not isinstance(model, FittedModel):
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
        network = self._intervened({**(values or {}), **more})
        return self._derived(graph_of(network, self.graph), network)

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


class FittedModel(Fitted, GenerativeModel):
    """The model at one value of each node's parameters, whose posterior ``posteriors`` holds.

    ``assumed_edges`` stand in for an undeclared structure, or for hidden nodes without a mechanism. They let
    the model match the data but are not causes, so a model fitted that way refuses interventions.
    """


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
        found = {"kind": self.kind, "independence": str(self.independence), "cost": self.cost.to_dict()}
        edges = {name: [*map(list, getattr(self, name))] for name in ("added_edges", "removed_edges")}
        return found | {"optimal": self.optimal, "method": self.method} | edges

    def describe(self) -> Section:
        return describe_repair(self.to_dict(), self.cost, super().describe())
