"""A fairness graph with a mechanism for each node."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import networkx as nx
import pandas as pd

from causalfair.arguments import check_count, check_seed
from causalfair.errors import CausalFairError, GraphError, listing
from causalfair.generative import exact, exchange, truth
from causalfair.generative.counterfactuals import TrueCausation, true_causation
from causalfair.generative.kernels import Kernel, Levels, constant
from causalfair.generative.mechanisms import Mechanism, Table, as_names, check_parents, level_code
from causalfair.generative.network import Network
from causalfair.generative.roles import graph_of, sides, to_frame
from causalfair.generative.simulated import Quantity
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import INTERSECTION
from causalfair.graph.kinds import KINDS
from causalfair.limits import refuse_past
from causalfair.stats.estimate import DRAWS

if TYPE_CHECKING:
    from causalfair.generative.fair import FairModel
    from causalfair.generative.fitted import FittedModel

Mechanisms = Mapping[str, Mechanism | Kernel | Mapping[Any, Any]]

MAX_SAMPLE_CELLS = 1_000_000_000


class GenerativeModel:
    """How decisions arise: something to sample, intervene on, make fair, and know the truth about.

    Args:
        graph: The roles and edges. Its hidden nodes need mechanisms too, and stay out of samples.
        mechanisms: For each node a ``Table``, ``LinearGaussian``, ``Logistic`` or ``Distribution``.
            A plain dictionary stands for ``Table`` of it.
    """

    def __init__(self, graph: FairnessGraph, mechanisms: Mechanisms) -> None:
        if not isinstance(graph, FairnessGraph) or not isinstance(mechanisms, Mapping):
            raise GraphError("A GenerativeModel takes a FairnessGraph, then a dictionary of mechanisms.")
        self.graph = graph
        self.network = _bound(graph, mechanisms)
        self._causal = True
        for node in (graph.sensitive, graph.outcome):
            sides(graph, self.network, node)
        _check_intersections(graph, self.network[graph.sensitive].levels)

    @staticmethod
    def fit(
        data: Any, graph: FairnessGraph, counts: str | None = None, seed: int = 0, *, draws: int = DRAWS
    ) -> "FittedModel":
        """Estimate each node's mechanism: the model at the posterior mean, with its posterior."""
        from causalfair.generative.fitted import fit

        return fit(data, graph, counts, check_seed(seed), draws)

    @staticmethod
    def from_pgmpy(network: Any, graph: FairnessGraph | None = None, **roles: Any) -> "GenerativeModel":
        """A pgmpy discrete or linear-Gaussian network, with a graph or the keyword arguments of one."""
        return GenerativeModel(*exchange.from_pgmpy(network, graph, roles))

    def to_pgmpy(self) -> Any:
        """A ``DiscreteBayesianNetwork`` or ``LinearGaussianBayesianNetwork`` with the same labels."""
        return exchange.to_pgmpy(self.graph, self.network)

    def to_numpyro(self) -> Callable[..., dict[str, Any]]:
        """A NumPyro model ``f(rows=1)`` with a site a node; discrete sites hold positions in ``levels``."""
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
        """The model with some mechanisms swapped for others on the same parents and levels."""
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
        """The same model without the edges along which nothing passes, such as a weight of 0."""
        network = self.network.pruned()
        return self._derived(graph_of(network, self.graph), network)

    def _derived(self, graph: FairnessGraph, mechanisms: Mechanisms) -> "GenerativeModel":
        model = GenerativeModel(graph, mechanisms)
        model._causal = self.causal
        return model

    def sample(self, n: int, seed: int = 0, *, hidden: bool = False) -> pd.DataFrame:
        """``n`` random people. With one seed, models share the noise of the nodes that have the same name."""
        nodes = [node for node in self.network if hidden or node not in self.graph.hidden]
        rows = check_count("n", n, least=0)
        refuse_past(MAX_SAMPLE_CELLS, rows * len(nodes), "values", "Sample in parts, each with its own seed.")
        return to_frame(self.graph, self.network, self.network.sample(rows, check_seed(seed), nodes))

    def intervene(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> "GenerativeModel":
        """The model in which these nodes are set from outside, as in ``intervene(Gender="male")``."""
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
        """The same ``n`` people as they are, under ``"factual"``, and in each world of named interventions.

        By default there is a world for each level of S. A discrete node picks its level by where one uniform
        number falls among the cumulative chances, so a binary node responds monotonically to its chance.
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
        """The exact joint probabilities of some nodes. They and their ancestors must be discrete."""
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

    def true_indices(self, seed: int = 0) -> dict[str, Quantity]:
        """Each fairness index in the whole population: exact, or else simulated with its error."""
        return truth.true_indices(self.graph, self.network.pruned(), check_seed(seed))

    def true_prejudice(
        self, kinds: str | Iterable[str] = KINDS, seed: int = 0
    ) -> dict[str, truth.TruePrejudice]:
        """Whether each kind of prejudice is present in the whole population, and how much."""
        network = self.network.pruned()
        return {
            kind: truth.true_prejudice(self.graph, network, kind, check_seed(seed))
            for kind in as_names(kinds)
        }

    def true_causation(self, seed: int = 0) -> TrueCausation:
        """PN, PS and PNS, from paired counterfactuals under the coupling that ``counterfactuals`` states."""
        self._require_causal("A probability of causation")
        return true_causation(self.graph, self.network, check_seed(seed))

    def fairize(self, kind: str, seed: int = 0) -> "FairModel":
        """The model nearest to this one, in KL(this, fair), that is free of one kind of prejudice."""
        from causalfair.generative.fair import fairize

        return fairize(self, kind, check_seed(seed))

    def _require_causal(self, what: str) -> None:
        if not self.causal:
            raise GraphError(
                f"{what} needs causal edges, but this model was fitted without edges or without its hidden "
                "nodes, so it only describes the data. Use probabilities_of_causation on the data for bounds."
            )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {listing(self.network)}>"

    def __str__(self) -> str:
        def line(node: str, kernel: Kernel) -> str:
            given = f", given {', '.join(kernel.parents)}" if kernel.parents else ""
            values = f"one of {listing(kernel.levels, 6)}" if kernel.levels else "a number"
            return f"{node} ({self.graph.role(node)}): {values}{given}"

        return "\n".join(line(node, kernel) for node, kernel in self.network.items())


def _bound(graph: FairnessGraph, mechanisms: Mechanisms) -> Network:
    dag = graph.to_networkx()
    for node in mechanisms:
        graph.role(node)
    if lacking := [node for node in dag if node not in mechanisms]:
        raise GraphError(f"{listing(lacking)} has no mechanism. Give one for every node, hidden ones too.")
    kernels: dict[str, Kernel] = {}
    for node in nx.topological_sort(dag):
        mechanism = mechanisms[node]
        parents = {parent: kernels[parent].levels for parent in dag.predecessors(node)}
        if isinstance(mechanism, Mapping):
            mechanism = Table(mechanism)
        if isinstance(mechanism, Mechanism):
            kernels[node] = mechanism.bind(node, parents)
        elif isinstance(mechanism, Kernel):
            check_parents(node, mechanism.parents, parents)
            kernels[node] = mechanism
        else:
            raise GraphError(
                f"The mechanism of {node!r} is a {type(mechanism).__name__}. "
                "Give a Table, LinearGaussian, Logistic or Distribution."
            )
    return Network(kernels)


def _check_intersections(graph: FairnessGraph, levels: Levels) -> None:
    columns = len(graph.sensitive_columns)
    if columns > 1 and {len(str(level).split(INTERSECTION)) for level in levels} != {columns}:
        raise GraphError(
            f"Each level of {graph.sensitive!r} should join a value of each column with {INTERSECTION!r}; "
            f"got {listing(levels) or 'none'}."
        )
