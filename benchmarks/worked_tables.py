"""Tables whose sharp bounds are known, and the CPU time that each takes with its intervals."""

from itertools import product

import numpy as np
import pandas as pd

import causalfair as cf

ROLES = {"outcome": "Y", "favorable": 1, "sensitive": "S", "protected": 0}


def table(columns, counts):
    return pd.DataFrame(product((0, 1), repeat=len(columns)), columns=list(columns)).assign(n=counts)


MEDIATED = table("SMY", [240, 60, 60, 40, 90, 60, 90, 360])
# Y is 1 where no force was used.
STOPS = table("SY", [150, 450, 60, 340])
STOP_GRAPH = cf.FairnessGraph("S -> M -> Y; S -> Y; M <-> Y", selected="M", **ROLES)
KNOWN = [cf.Impossible({"M": False, "Y": 0}), cf.Monotone({"S": 0}, {"M": True})]
LOANS = pd.DataFrame(
    [(s, z, *end) for s, z in product((0, 1), repeat=2) for end in ((0, np.nan), (1, 0), (1, 1))],
    columns=[*"SZDY"],
).assign(n=[300, 40, 160, 100, 120, 280, 200, 30, 270, 50, 90, 360])
BOTH = "Z -> S -> M -> Y; S <-> Y"
BOTH_COUNTS = [1800, 600, 380, 420, 100, 100, 120, 480, 540, 60, 140, 60, 520, 280, 840, 1560]
CONTRADICTED = table("ZSMY", [240, 60, 60, 40, 15, 10, 15, 60, 60, 15, 15, 10, 60, 40, 60, 240])

# By name: the graph, the table, what else is known, and the sharp bounds.
TABLES = {
    "confounded": (
        "S -> Y; S <-> Y",
        table("SY", [300, 100, 240, 360]),
        None,
        {"total": (-0.34, 0.66), "pns": (0, 0.66)},
    ),
    "instrument": (
        "Z -> S -> Y; S <-> Y",
        table("ZSY", [300, 100, 40, 60, 60, 40, 100, 300]),
        None,
        {"total": (0.2, 0.6), "pns": (0.28, 0.72)},
    ),
    "front door": ("S -> M -> Y; S <-> Y", MEDIATED, None, {"total": (0.16, 0.16), "pns": (0.16, 0.44)}),
    "mediator": (
        "S -> M -> Y; S -> Y",
        MEDIATED,
        None,
        {"total": (0.45, 0.45), "direct": (0.25, 0.25), "pns": (0.45, 0.7)},
    ),
    "mediator confounded with Y": (
        "S -> M -> Y; S -> Y; M <-> Y",
        table("SMY", [400, 50, 30, 20, 50, 350, 20, 80]),
        None,
        {"total": (0.72, 0.72), "direct": (0.46, 0.86), "pns": (0.72, 0.86)},
    ),
    "mediator confounded with S": (
        "S -> M -> Y; S -> Y; S <-> M",
        MEDIATED,
        None,
        {"total": (0.24, 0.52), "direct": (0.22, 0.34), "pns": (0.24, 0.72)},
    ),
    "instrument and front door": (
        BOTH,
        table("ZSMY", BOTH_COUNTS),
        None,
        {"total": (0.14, 0.14), "pns": (0.14, 0.45)},
    ),
    "stops": (STOP_GRAPH, STOPS, KNOWN, {"total": (0.0225, 0.49)}),
    "stops, with a share": (
        STOP_GRAPH,
        STOPS,
        [*KNOWN, cf.Share({"S": 0}, 0.3)],
        {"total": (0.06429, 0.41429)},
    ),
    "approved": ("S -> D; S -> Y; D <-> Y", LOANS, None, {"total": (-0.21, 0.44)}),
    "approved, with an instrument": ("S -> D <- Z; S -> Y; D <-> Y", LOANS, None, {"total": (-0.04, 0.26)}),
}


def answer(name, asked, data=None, **options):
    """The bounds, and whether they are called sharp."""
    graph, counts, known, _ = TABLES[name]
    graph = cf.FairnessGraph(graph, **ROLES) if isinstance(graph, str) else graph
    data, options = counts if data is None else data, {"assume": known, "counts": "n", **options}
    if asked == "pns":
        found = cf.probabilities_of_causation(data, graph, **options)
        return found.pns, found.sharp
    found = cf.causal_effect(data, graph, asked, **options)
    return found, found.sharp


if __name__ == "__main__":
    for name, (*_, truths) in TABLES.items():
        for asked, truth in truths.items():
            bounds, sharp = answer(name, asked)
            ends = f"{bounds.lower.value:.5f} to {bounds.upper.value:.5f}"
            interval = "{:.3f} to {:.3f}".format(*bounds.interval())
            print(f"| {name} | {asked} | {truth} | {ends} | {sharp} | {interval} |", flush=True)
