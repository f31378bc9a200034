"""What a graph says about the effect of S on Y, and which parts of a gap it identifies."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, product

import networkx as nx

from causalfair.causation import sentences
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import DAG


@dataclass(frozen=True, eq=False)
class Structure:
    """The graph's latent projection: each hidden node is a root, joined to the observed nodes it reaches.

    The people in question were picked by their values of the ``fixed`` nodes, which S does not affect.
    ``declared`` is the graph before projection, which tells paths apart.
    """

    dag: DAG
    declared: DAG
    hidden: frozenset[str]
    sensitive: str
    outcome: str
    fixed: frozenset[str] = frozenset()

    @classmethod
    def of(cls, graph: FairnessGraph) -> "Structure":
        """The structure of the people in the data. Among them, selection acts as a hidden cause."""
        if not graph.has_edges:
            return cls.unknown(graph.sensitive, graph.outcome)
        before = cls.before_selection(graph)
        if not graph.selected:
            return before
        after = before.given(graph.selected, constant=set(graph.selected) - before.affected)
        return after.hiding(after.observed.intersection(graph.selected) - set(after.mediators))

    @classmethod
    def before_selection(cls, graph: FairnessGraph) -> "Structure":
        dag = graph.to_networkx()
        return cls(dag, dag, frozenset(), graph.sensitive, graph.outcome).hiding(graph.hidden)

    @classmethod
    def unknown(cls, sensitive: str, outcome: str) -> "Structure":
        """The structure that assumes nothing."""
        cause = f"cause of {sensitive} and {outcome}"
        dag: DAG = nx.DiGraph([(cause, sensitive), (cause, outcome), (sensitive, outcome)])
        return cls(dag, dag, frozenset([cause]), sensitive, outcome)

    def fixing(self, names: Iterable[str]) -> "Structure":
        return replace(self, fixed=self.fixed.union(names))

    def hiding(self, names: Iterable[str]) -> "Structure":
        """The structure that is left when these nodes too go unobserved."""
        hidden = self.hidden | set(names)
        reach: dict[str, set[str]] = {}
        for node in reversed(list(nx.topological_sort(self.dag))):
            reach[node] = set().union(
                *(reach[child] if child in hidden else {child} for child in self.dag.successors(node))
            )
        dag: DAG = nx.DiGraph()
        dag.add_nodes_from(sorted(reach))
        dag.add_edges_from((node, child) for node in sorted(reach) for child in sorted(reach[node]))
        return replace(self, dag=dag, hidden=hidden)

    def given(self, names: Collection[str], constant: Collection[str] = ()) -> "Structure":
        """The structure of people picked by these nodes, which ties together the noise of their causes.

        The ``constant`` ones have one value in every world, and are taken out.
        """
        if not names:
            return self
        cut = nx.restricted_view(self.dag, [], list(self.dag.out_edges(constant)))
        ties: nx.Graph[str] = nx.Graph()
        for name in names:
            nx.add_star(ties, [name, *nx.ancestors(cut, name)])
        dag, hidden = self.dag.copy(), set(self.hidden)
        for tied in nx.connected_components(ties):
            hidden.add(cause := f"selection on {sentences.series(sorted(tied.intersection(names)))}")
            for node in tied:
                children = self.dag.successors(node) if node in self.hidden else [node]
                dag.add_edges_from((cause, child) for child in children)
        dag.remove_nodes_from(constant)
        return replace(self, dag=dag, hidden=frozenset(hidden), fixed=self.fixed - set(constant))

    def with_instruments(self) -> "Structure":
        """A node whose only causes are hidden ones that it shares with S might as well cause S."""
        dag = self.dag.copy()
        for node in self.observed - {self.sensitive, self.outcome}:
            causes = set(self.dag.predecessors(node))
            reached = {child for cause in causes for child in self.dag.successors(cause)}
            if causes <= self.hidden and reached == {node, self.sensitive}:
                dag.remove_edges_from(product(causes, [self.sensitive]))
                dag.add_edge(node, self.sensitive)
        return self if dag.edges == self.dag.edges else replace(self, dag=dag)

    def saturated(self) -> "Structure":
        """With every arrow and hidden cause that is possible, except that an exogenous S stays so."""
        earlier = [node for node in self.order if node in self.earlier]
        nodes = [*earlier, self.sensitive, *self.responses]
        exogenous = self.has_effect and self.total.is_adjustable
        dag: DAG = nx.DiGraph(combinations(nodes, 2))
        causes = {"cause of earlier nodes": earlier, f"cause of {self.outcome}": self.responses}
        causes = causes if exogenous else {f"cause of {self.sensitive} and {self.outcome}": nodes}
        for cause, children in causes.items():
            nx.add_star(dag, [cause, *children])
        return replace(self, dag=dag, declared=nx.compose(self.declared, dag), hidden=frozenset(causes))

    def holding(self, names: Iterable[str]) -> "Structure":
        """The structure in which these nodes no longer respond to S."""
        dag = self.dag.copy()
        moved = {self.sensitive, *self.mediators}
        dag.remove_edges_from([edge for edge in self.dag.in_edges(names) if edge[0] in moved])
        return replace(self, dag=dag)

    @cached_property
    def total(self) -> "Structure":
        """The structure of the total effect, in which the mediators go unobserved."""
        return self.hiding(self.mediators)

    def parents(self, node: str) -> set[str]:
        return set(self.dag.predecessors(node)) - self.hidden

    @cached_property
    def observed(self) -> frozenset[str]:
        return frozenset(self.dag) - self.hidden

    @cached_property
    def order(self) -> list[str]:
        """The observed nodes, causes first, with Y as late as it can be."""
        late = {self.outcome, *nx.descendants(self.dag, self.outcome)}
        inside: DAG = nx.DiGraph(self.dag.subgraph(self.observed))
        return list(nx.lexicographical_topological_sort(inside, lambda node: f"{node in late:d}{node}"))

    def districts(self, nodes: Collection[str] | None = None) -> list[tuple[str, ...]]:
        """The sets of these nodes, by default all, that hidden causes tie together. Each is in order."""
        place = {node: index for index, node in enumerate(self.order) if nodes is None or node in nodes}
        ties = nx.utils.UnionFind(place)
        for cause in self.hidden:
            ties.union(*(child for child in self.dag.successors(cause) if child in place))
        return sorted(tuple(sorted(part, key=place.__getitem__)) for part in ties.to_sets())

    def scope(self, nodes: Collection[str]) -> list[str]:
        """These nodes and their parents, in order."""
        inside = set(nodes).union(*map(self.parents, nodes))
        return [node for node in self.order if node in inside]

    def _with_ancestors(self, nodes: Collection[str]) -> frozenset[str]:
        return self.observed & set(nodes).union(*(nx.ancestors(self.dag, node) for node in nodes))

    @cached_property
    def causes(self) -> frozenset[str]:
        """S, Y and their observed ancestors."""
        return self._with_ancestors([self.sensitive, self.outcome])

    @cached_property
    def related(self) -> frozenset[str]:
        """The same, with the nodes that hidden causes tie to them, and their ancestors."""
        return self._with_ancestors(
            [n for nodes in self.districts() if self.causes & set(nodes) for n in nodes]
        )

    @cached_property
    def affected(self) -> set[str]:
        return nx.descendants(self.dag, self.sensitive)

    @property
    def has_effect(self) -> bool:
        return self.outcome in self.affected

    @property
    def has_direct_edge(self) -> bool:
        return self.dag.has_edge(self.sensitive, self.outcome)

    @cached_property
    def mediators(self) -> tuple[str, ...]:
        """The observed nodes on directed paths from S to Y, causes first."""
        between = self.affected & nx.ancestors(self.dag, self.outcome)
        return tuple(nx.lexicographical_topological_sort(nx.DiGraph(self.dag.subgraph(between))))

    @property
    def responses(self) -> tuple[str, ...]:
        return (*self.mediators, self.outcome)

    @cached_property
    def earlier(self) -> tuple[str, ...]:
        """The observed causes of S or Y that S does not affect. If any set can adjust, this one can."""
        ends = [self.sensitive, self.outcome, *self.fixed]
        causes = self.fixed.union(*(nx.ancestors(self.dag, node) for node in ends))
        return tuple(sorted(causes - self.hidden - self.affected - {self.sensitive, self.outcome}))

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        """The earlier nodes, less those that say nothing more about how Y and the mediators respond."""
        kept = set(self.earlier)
        for node in sorted(kept.difference(self.fixed, *map(self.parents, self.responses))):
            if self.unconfounded([node], self.responses, kept - {node}):
                kept.remove(node)
        return tuple(sorted(kept))

    @cached_property
    def _mechanisms(self) -> DAG:
        """The graph in which Y and each mediator stand for their ways of responding, not their values."""
        dag = self.dag.copy()
        dag.remove_edges_from([(parent, node) for node in self.responses for parent in self.parents(node)])
        return dag

    def unconfounded(self, first: Iterable[str], second: Iterable[str], given: Iterable[str]) -> bool:
        """Whether two sets are independent, reading Y and the mediators as their ways of responding."""
        return bool(nx.is_d_separator(self._mechanisms, set(first), set(second), set(given)))

    def fewest_covariates(self, causes: Collection[str]) -> tuple[str, ...]:
        """Just enough of the covariates to close the back-door paths from these nodes to Y, if all do."""
        back_doors = self.dag.copy()
        back_doors.remove_edges_from(self.dag.out_edges(causes))
        kept = set(self.covariates)
        for node in sorted(kept - self.fixed):
            if nx.is_d_separator(back_doors, set(causes), {self.outcome}, kept - {node}):
                kept.remove(node)
        return tuple(sorted(kept))

    @property
    def is_adjustable(self) -> bool:
        """Whether the covariates close every back-door path from S to Y and to the mediators."""
        return self.unconfounded([self.sensitive], self.responses, self.covariates)

    @property
    def mediators_are_unconfounded(self) -> bool:
        """Whether, given the covariates, the mediators share no hidden cause with S or with Y."""
        return self.unconfounded(self.mediators, [self.sensitive, self.outcome], self.covariates)

    def share_a_hidden_cause(self, names: Collection[str]) -> bool:
        return any(set(names) <= set(self.dag.successors(node)) for node in self.hidden)

    def hidden_causes(self, first: Collection[str], second: Collection[str]) -> list[str]:
        """The hidden nodes behind the dependence of two sets given the covariates."""
        return [
            node
            for node in sorted(self.hidden)
            if not any(self.unconfounded([node], side, self.covariates) for side in (first, second))
        ]

    def says_no_more_than(self, used: Collection[str]) -> bool:
        """Whether the graph says no more about Y and the mediators than a method that uses these nodes knows.

        That is so when each of the nodes is a parent of every response, and no other observed node has a
        hidden cause in common with one.
        """
        known = {self.sensitive, *self.responses, *used}
        causes = {cause for node in self.responses for cause in self.dag.predecessors(node)} & self.hidden
        return all(set(used) <= self.parents(node) for node in self.responses) and all(
            set(self.dag.successors(cause)) <= known for cause in causes
        )

    @property
    def confounders(self) -> list[str]:
        """The hidden nodes that keep the total effect from being adjusted for."""
        return self.total.hidden_causes([self.sensitive], [self.outcome])

    @cached_property
    def controls(self) -> tuple[str, ...]:
        """What must be held fixed for the other non-descendants to say nothing of how anything responds."""
        held = (self.parents(self.outcome) | self.fixed) & set(self._non_descendants)
        while confounded := {
            node
            for node in set(self._non_descendants) - held
            if not self.unconfounded([node], self.responses, held)
        }:
            held |= confounded
        return tuple(sorted(held))

    @cached_property
    def instruments(self) -> tuple[str, ...]:
        """The nodes that bear on S or on a mediator, and reach Y in no other way given the controls."""
        kept = set(self._non_descendants)
        for node in sorted(kept - set(self.controls)):
            if nx.is_d_separator(self.dag, {node}, {self.sensitive, *self.responses}, kept - {node}):
                kept.remove(node)
        return tuple(sorted(kept - set(self.controls)))

    @cached_property
    def _non_descendants(self) -> tuple[str, ...]:
        """The earlier nodes, and the other unaffected ones that have a hidden cause in common with S."""
        causes = set(self.dag.predecessors(self.sensitive)) & self.hidden
        siblings = {node for cause in causes for node in self.dag.successors(cause)}
        return tuple(sorted({*self.earlier, *siblings} - self.affected - {self.sensitive, self.outcome}))


def explainable_mediators(graph: FairnessGraph) -> tuple[str, ...]:
    """The explainable features through which S may act. Without edges, that is any of them."""
    between = Structure.of(graph).mediators if graph.has_edges else graph.explainable
    return tuple(name for name in graph.explainable if name in between)


@dataclass(frozen=True)
class PathAdjustment:
    """Nested sets of columns, each named for the paths that still carry a gap once it is held fixed.

    ``direct`` is None when only the graph says that no direct path does; ``causal`` likewise for any directed
    path. ``unexplainable`` leaves open the directed paths that avoid X(E). ``obstacles`` says, by name, why
    no set can serve.
    """

    direct: tuple[str, ...] | None
    unexplainable: tuple[str, ...] | None
    causal: tuple[str, ...] | None
    assumptions: tuple[str, ...]
    obstacles: Mapping[str, str] = field(default_factory=dict)


def path_adjustment(structure: Structure, explainable: Collection[str]) -> PathAdjustment:
    sensitive, outcome, mediators = structure.sensitive, structure.outcome, structure.mediators
    if not structure.total.is_adjustable:
        if not structure.has_effect:
            return PathAdjustment(None, None, None, (sentences.no_path(sensitive, outcome),))
        hidden = sentences.series(map(repr, structure.confounders))
        reason = f"a back door is open through the hidden {hidden}"
        obstacles = dict.fromkeys(["direct", "unexplainable", "causal"], reason)
        return PathAdjustment(None, None, None, (), obstacles)
    causal = structure.covariates
    assumptions, obstacles = [sentences.exogeneity(sensitive, outcome, causal)], {}
    direct: tuple[str, ...] | None = (*causal, *mediators)
    if mediators and structure.mediators_are_unconfounded:
        assumptions.append(sentences.unconfounded(mediators, sensitive, outcome, causal))
    elif mediators and not structure.has_direct_edge:
        direct = None
        assumptions.append(sentences.only_through(sensitive, outcome, mediators))
    elif mediators:
        hidden = sentences.series(map(repr, structure.hidden_causes(mediators, [sensitive, outcome])))
        direct = None
        obstacles["direct"] = f"the hidden {hidden} is a common cause of a mediator and {outcome}"

    accepted = set(explainable) & set(mediators)
    entries = [node for node in mediators if structure.dag.has_edge(sensitive, node)]
    avoiding = nx.ancestors(nx.restricted_view(structure.dag, accepted, []), outcome)
    leading = accepted.union(*(nx.ancestors(structure.dag, node) for node in accepted))
    if not avoiding.intersection(entries):
        obstacles |= {"unexplainable": obstacles["direct"]} if obstacles else {}
        return PathAdjustment(direct, direct, causal, tuple(assumptions), obstacles)
    first, entangled = closing_set(structure, leading.intersection(entries), avoiding.intersection(entries))
    obstacles |= {"unexplainable": entangled} if entangled else {}
    return PathAdjustment(direct, (*causal, *first), causal, tuple(assumptions), obstacles)


def closing_set(structure: Structure, entries: set[str], avoiding: set[str]) -> tuple[list[str], str]:
    """The mediators to hold fixed so as to close the paths that leave S for the ``entries``, or else why that
    would close those that leave it for the nodes in ``avoiding``.
    """
    if both := sorted(entries & avoiding):
        return [], sentences.recanting_witness(both)
    held, mediators = set(entries), set(structure.mediators)
    while tied := {
        node
        for node in mediators - held
        if any(structure.dag.has_edge(node, later) for later in held)
        or not structure.unconfounded([node], held, structure.covariates)
    }:
        held |= tied
    if held & avoiding or not structure.unconfounded(held, [structure.outcome], structure.covariates):
        others = sorted(held & avoiding) or [structure.outcome]
        return [], sentences.recanting_district(sorted(entries), others)
    return sorted(held), ""
