"""The graph, coloured by role, with the unfair paths marked."""

from collections import defaultdict
from itertools import pairwise

import networkx as nx
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from causalfair.display.figures import GREY, RED, add_axes, new_figure, plain
from causalfair.graph.edges import DAG
from causalfair.graph.paths import unfair_edges

_ROLE_COLOURS = {
    "sensitive": "#F3C6DD",
    "outcome": "#B9DDF3",
    "explainable": "#B5E3D2",
    "unexplainable": "#F8DFA5",
    "hidden": "#FFFFFF",
    "selected": "#D9D9D9",
}
# Inches on the page, across and up, for a step to the next layer and for a step within a layer.
_ACROSS = np.array([[1.7, 0], [0, 0.62]])
_DOWN = np.array([[0, -0.95], [1.1, 0]])
_PAGE_INCHES = 9
_FEW_EDGES = 25
_HALF_NODE = 0.3
_ENTRY_SPAN = 0.38  # Inches of room on a node's side for the arrowheads that enter it.

Edge = tuple[str, str]
Stop = str | tuple[str, str, int]  # A node, or where a long edge crosses a layer.


def plot_graph(roles: dict[str, str], edges: tuple[Edge, ...] | None) -> Figure:
    """``roles`` gives each node's, with S first and Y second. Without edges the structure is unknown."""
    sensitive, outcome, *_ = roles
    dag: DAG = nx.DiGraph()
    dag.add_nodes_from(roles)
    dag.add_edges_from(_roles_only(roles) if edges is None else edges)
    routes, places = _layout(dag)
    extent = np.ptp(list(places.values()), axis=0) + 1
    # A page is narrow, so a deep graph runs downwards.
    across, down = (np.abs(extent @ inches)[0] for inches in (_ACROSS, _DOWN))
    inches = _ACROSS if across <= max(down, _PAGE_INCHES) else _DOWN
    points = np.array(list(places.values())) @ inches
    margin = np.abs(inches).sum(axis=0) * 0.55
    (left, bottom), (right, top) = points.min(axis=0) - margin, points.max(axis=0) + margin
    spare = max(6.5 - (right - left), 0) / 2  # Room for the key, without stretching the graph.
    left, right = left - spare, right + spare
    figure = new_figure(right - left, top - bottom + 0.8)
    axes = add_axes(figure, xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    boxes = {}
    for node, role in roles.items():
        box = {
            "boxstyle": "round,pad=0.35",
            "fc": _ROLE_COLOURS[role],
            "ec": GREY,
            "ls": "--" if role == "hidden" else "-",
        }
        x, y = places[node] @ inches
        text = plain(node, 14)
        if "\n" not in text and edges and dag.in_degree(node) > 2:
            box["boxstyle"] = "round,pad=0.75"  # A longer side, for its arrowheads.
        boxes[node] = axes.text(x, y, text, ha="center", va="center", size=9, bbox=box, zorder=3)
    explainable = tuple(node for node, role in roles.items() if role == "explainable")
    unfair = unfair_edges(dag, sensitive, outcome, explainable) if edges else ()
    entries = _entries(routes, places, edges or ())
    for edge in edges or ():
        colour, width = (RED, 1.7) if edge in unfair else (GREY, 0.9)
        *passed, (depth, height) = (places[stop] for stop in routes[edge])
        offset = entries[edge]
        vertices, codes = _curve([*passed, (depth, height + offset * _ENTRY_SPAN / np.abs(inches[1]).sum())])
        curve = vertices @ inches
        axes.add_patch(
            PathPatch(Path(curve, codes), fill=False, color=colour, lw=width, zorder=1 + (edge in unfair))
        )
        pad = 9 * boxes[edge[1]].get_bbox_patch().get_boxstyle().pad  # type: ignore[union-attr]
        arrow = {
            "arrowstyle": "-|>",
            "color": colour,
            "lw": width,
            "shrinkA": 0,
            "shrinkB": pad + 1,
            "mutation_scale": 9,
        }
        # The box's side is known only when it is drawn, and the arrow must meet it square on.
        point, label = curve[-1], boxes[edge[1]]
        tip, system = (
            ((0, point[1]), (label, "data")) if inches is _ACROSS else ((point[0], 1), ("data", label))
        )
        axes.annotate("", tip, tuple(point), system, "data", arrow, zorder=2 + (edge in unfair) / 2)
    key = [Patch(fc=_ROLE_COLOURS[role], ec=GREY, label=role) for role in dict.fromkeys(roles.values())]
    lines = [Line2D([], [], color=RED, lw=1.7, label="direct or red-lining path")] * bool(unfair)
    columns = 4 if len(key + lines) == 4 else 3
    figure.legend(
        handles=[*key, *lines], loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )
    return figure


def _entries(
    routes: dict[Edge, list[Stop]], places: dict[Stop, tuple[float, float]], edges: tuple[Edge, ...]
) -> dict[Edge, float]:
    """Where each edge meets its node, from -0.5 to 0.5, in an order that keeps the arrows from crossing."""
    arriving: dict[str, list[Edge]] = defaultdict(list)
    for edge in sorted(edges, key=lambda edge: [places[stop][1] for stop in routes[edge][-2::-1]]):
        arriving[edge[1]].append(edge)
    return {
        edge: (place - (len(own) - 1) / 2) * min(0.3, 1 / len(own))
        for own in arriving.values()
        for place, edge in enumerate(own)
    }


def _roles_only(roles: dict[str, str]) -> list[Edge]:
    """Undrawn edges that set the features, eight to a column, between S and Y."""
    sensitive, outcome, *others = roles
    features, hidden = (
        [node for node in others if (roles[node] in ("hidden", "selected")) == side] for side in (False, True)
    )
    columns = [features[start : start + 8] for start in range(0, len(features), 8)]
    layers = pairwise([[sensitive], *columns, [outcome, *hidden]])
    return [(causes[0], effect) for causes, effects in layers for effect in effects]


def _layout(dag: DAG) -> tuple[dict[Edge, list[Stop]], dict[Stop, tuple[float, float]]]:
    """Layers from cause to effect. Long edges keep a slot in each layer, so none passes behind a node."""
    layer = {node: depth for depth, nodes in enumerate(nx.topological_generations(dag)) for node in nodes}
    layers: dict[int, list[Stop]] = defaultdict(list)
    for node in dag:
        layers[layer[node]].append(node)
    routes: dict[Edge, list[Stop]] = {}
    neighbours: nx.Graph[Stop] = nx.Graph()
    neighbours.add_nodes_from(dag)
    for cause, effect in dag.edges:
        # In a dense graph, edges into one node share their slots, which keeps it narrow.
        owner = cause if dag.number_of_edges() <= _FEW_EDGES else ""
        crossings: list[Stop] = [(owner, effect, depth) for depth in range(layer[cause] + 1, layer[effect])]
        for depth, crossing in enumerate(crossings, layer[cause] + 1):
            layers[depth] += [crossing] * (crossing not in layers[depth])
        routes[cause, effect] = [cause, *crossings, effect]
        nx.add_path(neighbours, routes[cause, effect])
    position: dict[Stop, tuple[float, float]] = {}

    def pull(stop: Stop) -> float:
        return float(np.mean([position[other][1] for other in neighbours[stop] if other in position] or [0]))

    for depth in [*sorted(layers), *sorted(layers, reverse=True)] * 4:
        stops = sorted(layers[depth], key=pull)
        room = np.array([1.0 if isinstance(stop, str) else 0.3 for stop in stops])
        heights = np.cumsum(room) - room / 2 - room.sum() / 2
        position |= {stop: (depth, height) for stop, height in zip(stops, heights, strict=True)}
    return routes, position


def _curve(points: list[tuple[float, float]]) -> tuple[np.ndarray, list[np.uint8]]:
    """Level through each layer and S-shaped between them, ending just short of the last node."""
    vertices, codes = [points[0]], [Path.MOVETO]
    for (x, y), (next_x, next_y) in pairwise(points):
        start, end = x + _HALF_NODE, next_x - _HALF_NODE - 0.1
        middle = (start + end) / 2
        vertices += [(start, y), (middle, y), (middle, next_y), (end, next_y)]
        codes += [Path.LINETO, *[Path.CURVE4] * 3]
    return np.array(vertices), codes
