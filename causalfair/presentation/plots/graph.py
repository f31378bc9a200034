"""The graph, coloured by role, with the unfair paths marked."""

from collections import defaultdict
from itertools import pairwise

import networkx as nx
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from causalfair.data.edges import DAG
from causalfair.data.graph import FairnessGraph
from causalfair.data.paths import unfair_edges
from causalfair.presentation.plots.style import GREY, RED, add_axes, new_figure, plain

_ROLE_COLOURS = {
    "sensitive": "#F3C6DD",
    "outcome": "#B9DDF3",
    "explainable": "#B5E3D2",
    "unexplainable": "#F8DFA5",
    "hidden": "#FFFFFF",
}
_LAYER_INCHES, _SLOT_INCHES, _HALF_NODE = 1.7, 0.52, 0.3

Edge = tuple[str, str]
Stop = str | tuple[str, str, int]  # A node, or where a long edge crosses a layer.


def plot_graph(graph: FairnessGraph) -> Figure:
    dag = graph.to_networkx() if graph.has_edges else _roles_only(graph)
    routes, position = _layout(dag)
    points = np.array(list(position.values()))
    (left, bottom), (right, top) = points.min(axis=0) - 0.5, points.max(axis=0) + 0.5
    figure = new_figure(max((right - left) * _LAYER_INCHES, 6.5), (top - bottom) * _SLOT_INCHES + 1.0)
    axes = add_axes(figure, xlim=(left, right), ylim=(bottom - 0.1, top + 0.1))
    axes.set_axis_off()
    boxes = {}
    for node in graph.nodes:
        role = graph.role(node)
        box = {"boxstyle": "round,pad=0.35", "fc": _ROLE_COLOURS[role], "ec": GREY, "ls": "--" if role == "hidden" else "-"}
        boxes[node] = axes.text(*position[node], plain(node, 14), ha="center", va="center", size=9, bbox=box, zorder=3)
    unfair = unfair_edges(dag, graph.sensitive, graph.outcome, graph.explainable) if graph.has_edges else ()
    for edge in graph.edges or ():
        colour, width = (RED, 1.7) if edge in unfair else (GREY, 0.9)
        curve = _curve([position[stop] for stop in routes[edge]])
        axes.add_patch(PathPatch(curve, fill=False, color=colour, lw=width, zorder=1 + (edge in unfair)))
        arrow = {"arrowstyle": "-|>", "color": colour, "lw": width, "shrinkA": 0, "shrinkB": 1}
        tip = {"xy": (-0.0, 0.5), "xycoords": boxes[edge[1]], "xytext": tuple(np.asarray(curve.vertices)[-1])}
        axes.annotate("", **tip, textcoords="data", arrowprops=arrow | {"shrinkB": 4}, zorder=2)  # type: ignore[arg-type]
    roles = dict.fromkeys(map(graph.role, graph.nodes))
    key = [Patch(fc=_ROLE_COLOURS[role], ec=GREY, label=role) for role in roles]
    lines = [Line2D([], [], color=RED, lw=1.7, label="direct or red-lining path")] * bool(unfair)
    figure.legend(handles=[*key, *lines], loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def _roles_only(graph: FairnessGraph) -> DAG:
    """Undrawn edges that set the features, eight to a column, between S and Y."""
    columns = [graph.features[start : start + 8] for start in range(0, len(graph.features), 8)]
    dag: DAG = nx.DiGraph()
    for causes, effects in pairwise([(graph.sensitive,), *columns, (graph.outcome, *graph.hidden)]):
        dag.add_edges_from((causes[0], effect) for effect in effects)
    return dag


def _layout(dag: DAG) -> tuple[dict[Edge, list[Stop]], dict[Stop, tuple[float, float]]]:
    """Layers from cause to effect. Long edges keep a slot in each layer, so that none passes behind a node."""
    layer = {node: depth for depth, nodes in enumerate(nx.topological_generations(dag)) for node in nodes}
    layers: dict[int, list[Stop]] = defaultdict(list)
    for node in dag:
        layers[layer[node]].append(node)
    routes: dict[Edge, list[Stop]] = {}
    neighbours: nx.Graph[Stop] = nx.Graph()
    neighbours.add_nodes_from(dag)
    for cause, effect in dag.edges:
        # Edges into one node share their slots, which keeps a dense graph narrow.
        crossings: list[Stop] = [("to", effect, depth) for depth in range(layer[cause] + 1, layer[effect])]
        for depth, crossing in enumerate(crossings, layer[cause] + 1):
            layers[depth] += [crossing] * (crossing not in layers[depth])
        routes[cause, effect] = [cause, *crossings, effect]
        nx.add_path(neighbours, routes[cause, effect])
    position: dict[Stop, tuple[float, float]] = {}

    def pull(stop: Stop) -> float:
        return float(np.mean([position[other][1] for other in neighbours[stop] if other in position] or [0]))

    for depth in [*sorted(layers), *sorted(layers, reverse=True)] * 4:
        stops = sorted(layers[depth], key=pull)
        room = np.array([1.0 if isinstance(stop, str) else 0.45 for stop in stops])
        heights = np.cumsum(room) - room / 2 - room.sum() / 2
        position |= {stop: (depth, height) for stop, height in zip(stops, heights, strict=True)}
    return routes, position


def _curve(points: list[tuple[float, float]]) -> Path:
    """Level through each layer and S-shaped between them, ending just short of the last node."""
    vertices, codes = [points[0]], [Path.MOVETO]
    for (x, y), (next_x, next_y) in pairwise(points):
        start, end = x + _HALF_NODE, next_x - _HALF_NODE - 0.1
        middle = (start + end) / 2
        vertices += [(start, y), (middle, y), (middle, next_y), (end, next_y)]
        codes += [Path.LINETO, *[Path.CURVE4] * 3]
    return Path(vertices, codes)
