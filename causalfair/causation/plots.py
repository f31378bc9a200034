"""Figures of causal bounds, of the gap's parts, and of what a hidden confounder could change."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter, PercentFormatter

from causalfair.causation import Bounds, Causation, Decomposition, Sensitivity
from causalfair.causation.sentences import WITHHELD, series
from causalfair.display.figures import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    SKY,
    add_axes,
    label_rows,
    new_figure,
    plain,
)

_QUANTITIES = {"ps": "PS: refused protected", "pn": "PN: favoured unprotected", "pns": "PNS: everyone"}


def _withheld() -> Figure:
    figure = new_figure(7, 1)
    figure.text(0.5, 0.5, WITHHELD, ha="center", color=GREY)
    return figure


def plot_bounds(causation: Causation) -> Figure:
    if causation.people.withheld:
        return _withheld()
    figure = new_figure(7, 3 if causation.held_fixed else 2.4)
    axes = add_axes(figure, title="Share whose group decided the outcome")
    kinds = [("total effect", causation, BLUE)]
    if causation.held_fixed:
        kinds.append((f"with {series(causation.includes)} held fixed", causation.held_fixed, ORANGE))
    for place, (label, kind, colour) in enumerate(kinds):
        for row, name in enumerate(_QUANTITIES):
            height = row + 0.32 * (place - (len(kinds) - 1) / 2)
            _range(axes, kind.bounds[name], height, colour, "" if row else plain(label))
    label_rows(axes, list(_QUANTITIES.values()))
    axes.set(xlim=(-0.01, 1.01), xlabel="bar: what the data cannot settle; line: with sampling error (95%)")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if causation.held_fixed and axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def _range(axes: Axes, bounds: Bounds, height: float, colour: str, label: str) -> None:
    if math.isnan(bounds.lower.value):
        axes.text(0, height, "undefined", color=GREY, va="center")
        return
    axes.barh(
        height, bounds.width, 0.24, bounds.lower.value, color=colour, edgecolor=colour, lw=2, label=label
    )
    axes.hlines(height, *bounds.interval(), color="black", lw=1)


def plot_decomposition(decomposition: Decomposition) -> Figure:
    if decomposition.withheld:
        return _withheld()
    parts, figure = decomposition.shown_parts, new_figure(7, 3.2)
    title = f"The gap by path, from the {decomposition.baseline} baseline ({decomposition.baseline_group})"
    axes = add_axes(figure, title=title)
    within = ("explainable", "unexplainable")
    for row, (name, part) in enumerate(parts.items()):
        if math.isnan(part.value):
            axes.text(0, row, " not identified", color=GREY, va="center")
            continue
        axes.barh(row, part.value, 0.6, color=GREY if name == "total" else SKY if name in within else BLUE)
        axes.hlines(row, *part.interval(), color="black", lw=1)
    label_rows(axes, [f"of which {name}" if name in within else name for name in parts])
    axes.axvline(0, color="black", lw=0.8)
    axes.set_xlabel("unprotected minus protected, with 95% intervals")
    return figure


def plot_sensitivity(sensitivity: Sensitivity) -> Figure:
    if sensitivity.people.withheld:
        return _withheld()
    figure = new_figure(7, 3.6)
    axes = add_axes(figure, title="Refused protected people who would have been favoured (PS)", xscale="log")
    curve = {
        strength: causation.ps for strength, causation in sensitivity.curve.items() if strength < math.inf
    }
    strengths = list(curve)
    outer = np.array([bounds.interval() for bounds in curve.values()]).T
    inner = np.array([(bounds.lower.value, bounds.upper.value) for bounds in curve.values()]).T
    axes.fill_between(strengths, *outer, color=SKY, alpha=0.4, lw=0, label="with sampling error (95%)")
    axes.fill_between(strengths, *inner, color=BLUE, alpha=0.7, lw=0, label="bounds")
    if 1 < (breaking := sensitivity.breaking_point.value) < math.inf:
        axes.axvline(breaking, color=RED, label=f"breaking point, {breaking:.2f}")
    axes.set(xlim=(1, strengths[-1]), ylim=(0, 1))
    axes.set_xlabel("strength of a hidden confounder: its factor on the odds of being protected")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
