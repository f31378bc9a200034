"""Counterfactuals by abduction, action and prediction (Pearl, 2009, section 7.1), also along chosen paths."""

import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice, pairwise
from typing import Any, TypeAlias

import networkx as nx
import numpy as np

from causalfair.arguments import check_choice
from causalfair.data.columns import Codes, Floats
from causalfair.errors import GraphError
from causalfair.generative.integration import Grids, grids, is_blank, normalised
from causalfair.generative.kernels import GaussianKernel, Kernels
from causalfair.generative.network import Values, with_ancestors
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import DAG
from causalfair.limits import MAX_PATHS, refuse_past
from causalfair.stats.arrays import Array

Path: TypeAlias = tuple[str, ...]
Active: TypeAlias = frozenset[Path] | None  # The paths along which a change reaches a node. None is all.

NAMED_PATHS = ("total", "direct", "indirect", "unfair", "explainable")


@dataclass(frozen=True)
class Route:
    """Which nodes a change can ``reach``, and along which paths. Paths end at the node that they are of.

    ``shown`` are the paths that a frame of the world shows, and ``read`` those that a predictor in the place
    of the outcome sees. A node that is in neither takes every path.
    """

    reach: frozenset[str]
    shown: Mapping[str, Active] = field(default_factory=dict)
    read: Mapping[str, Active] = field(default_factory=dict)

    @classmethod
    def of(
        cls, graph: FairnessGraph, dag: DAG, sources: Collection[str], hold: Sequence[str], paths: Any
    ) -> "Route":
        sensitive, outcome = graph.sensitive, graph.outcome
        for node in hold:
            if graph.role(node) and node in sources:
                raise GraphError(f"{node!r} cannot be both held and changed.")
        paths, unseen = _listed(paths), {sensitive, outcome, *graph.hidden}
        if named := isinstance(paths, str):
            check_choice("paths", paths, NAMED_PATHS)
            hold = [*hold, *{"direct": set(dag) - unseen, "unfair": graph.explainable}.get(paths, ())]
        rest: Any = nx.restricted_view(dag, hold, [])
        reach = frozenset({*sources}.union(*(nx.descendants(rest, node) for node in sources)))
        if not (named and paths == "total") and [*sources] != [sensitive]:
            raise GraphError(f"Paths start at {sensitive!r}, so a world with paths= must change it alone.")
        if named and paths in ("total", "direct", "unfair"):
            return cls(reach)
        if named:
            every = list(islice(_paths_from(rest, (sensitive,)), MAX_PATHS + 1))
            refuse_past(MAX_PATHS, len(every), "paths", "Use hold= instead.")
            explained = {path for path in every if set(path) & set(graph.explainable)}
            direct = {path for path in every if path[-1] in (sensitive, outcome) and set(path) <= unseen}
            shown = read = explained if paths == "explainable" else set(every) - direct
        else:
            listed = {_checked(graph, dag, path) for path in paths}
            shown = {path[: length + 1] for path in listed for length in range(len(path))}
            read = listed | {path[:-1] for path in listed if path[-1] == outcome}
        shown_at = {node: frozenset(path for path in shown if path[-1] == node) for node in reach}
        read_at = {node: frozenset(path for path in read if path[-1] == node) for node in reach}
        return cls(reach, {**shown_at, sensitive: None}, read_at)

    def world(
        self, kernels: Kernels, actual: Values, settings: Values, respond: Callable[[str, list[Array]], Array]
    ) -> Callable[[str, Active], Array]:
        """A node's values when the ``settings`` reach it along some paths, from how it responds to inputs."""

        @cache
        def value(node: str, active: Active) -> Array:
            if node not in self.reach or active == frozenset():
                return actual[node]
            if node in settings:
                return settings[node]
            return respond(node, [value(parent, through(parent, active)) for parent in kernels[node].parents])

        return value


def through(parent: str, active: Active) -> Active:
    """Of the paths into a node, those that come through this parent, as paths into the parent."""
    return active and frozenset(path[:-1] for path in active if path[-2] == parent)


def _listed(paths: Any) -> Any:
    """One of the named sets of paths, or else a list."""
    if isinstance(paths, str):
        return [path for path in paths.split(";") if path.strip()] if "->" in paths else paths
    return "total" if paths is None else list(paths) if isinstance(paths, Iterable) else [paths]


def paths_to_outcome(graph: FairnessGraph, dag: DAG, paths: Any) -> Any:
    """The paths of an effect. One that does not reach Y by the edges would pass for an effect of zero."""
    if isinstance(paths := _listed(paths), str):
        return paths
    if not paths:
        raise GraphError("The list of paths is empty. Give each as in 'S -> X -> Y'.")
    for path in (_checked(graph, dag, one) for one in paths):
        text = " -> ".join(path)
        if path[-1] != graph.outcome:
            raise GraphError(
                f"A path runs from {graph.sensitive!r} to {graph.outcome!r}, and {text!r} does not."
            )
        if not nx.is_path(dag, path):
            raise GraphError(f"The path {text!r} needs an edge into {path[-1]!r} that the graph lacks.")
    return paths


def _paths_from(dag: DAG, path: Path) -> Iterable[Path]:
    yield path
    for child in dag[path[-1]]:
        yield from _paths_from(dag, (*path, child))


def _checked(graph: FairnessGraph, dag: DAG, path: Any) -> Path:
    nodes = tuple(map(str.strip, path.split("->"))) if isinstance(path, str) else getattr(path, "nodes", path)
    if not isinstance(nodes, Sequence) or len(nodes) < 2 or nodes[0] != graph.sensitive:
        raise GraphError(
            f"Give each path from {graph.sensitive!r} on, as in 'S -> X -> Y'; got {path!r:.80}."
        )
    for cause, effect in pairwise(nodes):
        # A predictor stands in the place of the outcome, and may read any node.
        if graph.role(effect) != "outcome" and not dag.has_edge(cause, effect):
            raise GraphError(
                f"The path {' -> '.join(nodes)} needs the edge {cause} -> {effect}, which the graph lacks."
            )
    return tuple(nodes)


def uniforms(keys: Array, *stream: Any) -> Floats:
    """A uniform number that depends on each key and the stream alone, by the SplitMix64 finaliser."""
    salt = np.random.SeedSequence(zlib.crc32(repr(stream).encode())).generate_state(1, np.uint64)
    bits = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + salt
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(((bits >> np.uint64(12)) + 0.5) * 2.0**-52)


class Abduction:
    """What some rows show. Its grids serve every draw from the posterior of ``kernels``."""

    def __init__(self, kernels: Kernels, values: Values, keys: Codes, reach: Collection[str]) -> None:
        own = with_ancestors(kernels, values)
        self.nodes, self.values, self.keys = list(own), values, keys
        self.blanks = {node: blank for node in values if (blank := is_blank(values[node])).any()}
        # A latent that only adds to the changed nodes is the same in every world, so any value will do.
        additive = all(
            isinstance(kernel, GaussianKernel) if kernel.parents else node in values
            for node, kernel in kernels.items()
            if node in reach
        )
        self.parts = () if additive and not self.blanks else Grids(own, values, len(keys))

    def completed(self, kernels: Kernels, *stream: Any) -> "Units":
        """Draw what the rows do not show."""
        rows, values = len(self.keys), dict(self.values)
        for node in self.nodes:
            if node not in values:
                values[node] = np.full(rows, -1 if kernels[node].levels else np.nan)
            elif node in self.blanks:
                values[node] = values[node].copy()
        for part, grid in self.parts:
            sums = normalised(grid.log_joint(kernels))[1].cumsum(axis=0)
            chosen = (sums[:-1] < uniforms(self.keys[part], *stream, grid.unknown)).sum(axis=0)
            for node, points in grid.points.items():
                values[node][part] = np.broadcast_to(points, sums.shape)[chosen, np.arange(len(part))]
        for node in self.nodes:
            if values[node] is not self.values.get(node) and (open_ := is_blank(values[node])).any():
                inputs = [values[parent][open_] for parent in kernels[node].parents]
                values[node][open_] = kernels[node].draw(
                    inputs, uniforms(self.keys[open_], *stream, node, "own")
                )
        return Units({node: kernels[node] for node in self.nodes}, values, self.keys, stream)


@dataclass(frozen=True, eq=False)
class Units:
    """People with every node's value. Their ``keys`` break ties in rank, alike in all worlds."""

    kernels: Kernels
    values: Values
    keys: Codes
    stream: tuple[Any, ...]

    def moved(self, settings: Values, route: Route, paths: Mapping[str, Active]) -> Values:
        """The changed nodes in the world of these settings. Each edge carries its own paths' change."""
        value = route.world(self.kernels, self.values, settings, self._transported)
        return {node: value(node, paths.get(node)) for node in self.kernels if node in route.reach}

    def _transported(self, node: str, new: Sequence[Array]) -> Array:
        kernel, values = self.kernels[node], self.values[node]
        old = kernel.inputs(self.values)
        if isinstance(kernel, GaussianKernel):
            return kernel.transported(old, values, new)
        changes = [one != other for one, other in zip(old, new, strict=True) if one is not other]
        if not changes or not (rows := np.flatnonzero(np.any(changes, axis=0))).size:
            return values
        moved, jitter = values.copy(), uniforms(self.keys[rows], *self.stream, node)
        moved[rows] = kernel.transported(
            [one[rows] for one in old], values[rows], [one[rows] for one in new], jitter
        )
        return moved

    def on_side(self, node: str, side: Array, shares: Floats) -> Codes:
        """S for everyone on one side, whose levels ``side`` marks. A newcomer takes a random member's."""
        chances = side * (shares + 1e-12)
        own, sums = self.values[node], np.cumsum(chances / chances.sum())
        if side.sum() == 1:
            return np.full(len(own), side.argmax())
        return np.where(side[own], own, np.searchsorted(sums[:-1], uniforms(self.keys, *self.stream, "side")))


def latent_moments(kernels: Kernels, values: Values, rows: int, nodes: Sequence[str]) -> dict[str, Floats]:
    """For each row, the chances of a node's levels, or a number's mean and standard deviation."""
    found = {node: np.zeros((rows, len(kernels[node].levels) or 2)) for node in nodes}
    for part, grid in grids(kernels, values, rows, nodes):
        shares = normalised(grid.log_joint(kernels))[1]
        for node in set(nodes) & set(grid.points):
            points = grid.points[node]
            if levels := kernels[node].levels:
                found[node][part] = shares.T @ (points == np.arange(len(levels)))
            else:
                mean = (shares * points).sum(axis=0)
                found[node][part] = np.column_stack(
                    [mean, np.sqrt((shares * (points - mean) ** 2).sum(axis=0))]
                )
    return found
