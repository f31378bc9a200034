"""A model as a population: its samples, and its true indices, prejudices, effects and probabilities."""

import math
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from causalfair.arguments import check_choice, check_count, check_seed
from causalfair.data.columns import Codes, Floats
from causalfair.display.document import Section
from causalfair.display.result import Result
from causalfair.errors import GraphError, LimitError, listing
from causalfair.generative import exact
from causalfair.generative.effects import PathEffect
from causalfair.generative.kernels import Levels, constant
from causalfair.generative.mechanisms import Mechanisms, as_names, bind_all, level_code
from causalfair.generative.network import Network
from causalfair.generative.results import Quantity, TrueCausation, TruePrejudice, Truths, describe_model
from causalfair.generative.roles import compares_amounts, sides, to_frame
from causalfair.generative.truth import true_causation, true_effect, true_indices, true_prejudice
from causalfair.generative.worlds import Route, paths_to_outcome
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import DAG, INTERSECTION
from causalfair.graph.kinds import KINDS
from causalfair.limits import refuse_past, within_memory

MAX_SAMPLE_CELLS = 1_000_000_000
_PEOPLE_FOR_SHARES = 1 << 16
SIDES = ("protected", "unprotected")


class Population(Result):
    """The part of a ``GenerativeModel`` that needs no rows."""

    def __init__(self, graph: FairnessGraph, mechanisms: Mechanisms) -> None:
        if not isinstance(graph, FairnessGraph) or not isinstance(mechanisms, Mapping):
            raise GraphError("A GenerativeModel takes a FairnessGraph, then a dictionary of mechanisms.")
        self.graph = graph
        self.network = bind_all(graph, mechanisms)
        self._causal = True
        for node in (graph.sensitive, graph.outcome):
            sides(graph, self.network, node)
        _check_intersections(graph, self.network[graph.sensitive].levels)

    @abstractmethod
    def _derived(self, graph: FairnessGraph, mechanisms: Mechanisms) -> Any:
        """Another model, whose edges are causes if this one's are."""

    @property
    def levels(self) -> dict[str, Levels]:
        """The values of each discrete node."""
        return {node: kernel.levels for node, kernel in self.network.items() if kernel.levels}

    @property
    def causal(self) -> bool:
        """Whether the edges are causes. They are not in a model fitted without its true structure."""
        return self._causal

    @within_memory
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
        return self._sampled(self.network, n, seed, hidden)

    def _sampled(self, network: Network, n: int, seed: int, hidden: bool) -> pd.DataFrame:
        nodes = [node for node in network if hidden or node not in self.graph.hidden]
        rows = check_count("n", n, least=0)
        refuse_past(MAX_SAMPLE_CELLS, rows * len(nodes), "values", "Sample in parts, each with its own seed.")
        return to_frame(self.graph, network, network.sample(rows, check_seed(seed), nodes))

    def _coded(self, settings: Mapping[str, Any]) -> dict[str, float]:
        """Each value as a number, or as its position among the node's levels."""

        def code(node: str, value: Any) -> float:
            if self.graph.role(node) and (levels := self.network[node].levels):
                return level_code(node, levels, value)
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise GraphError(f"{node!r} is continuous, so set it to a number; got {value!r}.")
            return float(value)

        return {node: code(node, value) for node, value in settings.items()}

    def _intervened(self, settings: Mapping[str, Any]) -> Network:
        self._require_causal("An intervention")
        return self.network.with_kernels(
            {node: constant(self.network[node].levels, code) for node, code in self._coded(settings).items()}
        )

    def _groups(self) -> tuple[Codes, Floats]:
        """Each level's side of S, and its share of the people."""
        sensitive = self.graph.sensitive
        if (side := sides(self.graph, self.network, sensitive)) is None or not {0, 1} <= set(side):
            raise GraphError(f"This compares two groups. Say which values of {sensitive!r} are protected=.")
        if exact.is_discrete(self.network, [sensitive]):
            with suppress(LimitError):
                return side, exact.marginal(self.network, [sensitive])
        people = self.network.ancestral([sensitive]).sample(_PEOPLE_FOR_SHARES, 0, [sensitive])[sensitive]
        return side, np.bincount(people, minlength=len(side)) / len(people)

    def _causes(self, sources: Collection[str]) -> DAG:
        """The edges along which a change in these nodes passes. It is an error if they are not known."""
        self._require_causal("A counterfactual")
        return self.network.dag

    def _effect(self, paths: Any, hold: str | Iterable[str], baseline: str, among: str) -> PathEffect:
        check_choice("baseline", baseline, SIDES)
        check_choice("among", among, ("everyone", *SIDES))
        graph, sensitive, (side, shares) = self.graph, self.graph.sensitive, self._groups()
        self._require_everyone("An effect")
        dag = self._causes([sensitive])
        route = Route.of(graph, dag, [sensitive], as_names(hold), paths_to_outcome(graph, dag, paths))
        outcomes, levels = sides(graph, self.network, graph.outcome), self.network[graph.outcome].levels
        if outcomes is None and not compares_amounts(graph, self.network):
            raise GraphError(f"An effect needs the favourable value of {graph.outcome!r}. Give favorable=.")
        scores = np.array(levels if outcomes is None else outcomes == 1, dtype=float)
        members = side >= 0 if among == "everyone" else side == SIDES.index(among)
        changed = frozenset(nx.descendants(dag, sensitive))
        return PathEffect(graph, route, side, shares, SIDES.index(baseline), members, scores, changed)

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
            error = None if total.exact and direct.exact else math.hypot(total.error, direct.error)
            return Quantity(total - direct, error)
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
        claims = {kind: self.graph.independence(kind) for kind in as_names(kinds)}
        found = {claim: true_prejudice(self.graph, network, claim, seed) for claim in set(claims.values())}
        return Truths({kind: TruePrejudice(kind, *found[claim]) for kind, claim in claims.items()})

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


def _check_intersections(graph: FairnessGraph, levels: Levels) -> None:
    columns = len(graph.sensitive_columns)
    if columns > 1 and {len(str(level).split(INTERSECTION)) for level in levels} != {columns}:
        raise GraphError(
            f"Each level of {graph.sensitive!r} should join a value of each column with {INTERSECTION!r}; "
            f"got {listing(levels) or 'none'}."
        )
