"""Figures of causal bounds, of the gap's parts, and of what a hidden confounder could change."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from causalfair.display.figures import BLUE, GREY, ORANGE, RED, SKY, add_axes, label_rows, new_figure, plain
from causalfair.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Span: TypeAlias = tuple[float, float, float, float]  # The two ends, and the same with sampling error.


def notice(text: str) -> "Figure":
    figure = new_figure(7, 1)
    figure.text(0.5, 0.5, text, ha="center", color=GREY)
    return figure


def ranges(title: str, rows: Sequence[str], kinds: Mapping[str, Sequence[Span]]) -> "Figure":
    """One bar in each row for each kind of effect."""
    figure = new_figure(7, 1.2 + 0.2 * len(rows) * (1 + len(kinds)))
    axes = add_axes(figure, title=title)
    for place, (kind, spans) in enumerate(kinds.items()):
        for row, (lower, upper, low, high) in enumerate(spans):
            height, colour = row + 0.32 * (place - (len(kinds) - 1) / 2), (BLUE, ORANGE)[place]
            if math.isnan(lower):
                axes.text(0, height, "undefined", color=GREY, va="center")
                continue
            label = "" if row else plain(kind)
            axes.barh(height, upper - lower, 0.24, lower, color=colour, edgecolor=colour, lw=2, label=label)
            axes.hlines(height, low, high, color="black", lw=1)
    label_rows(axes, rows)
    axes.set(xlim=(-0.01, 1.01), xlabel="bar: what the data cannot settle; line: with sampling error (95%)")
    axes.xaxis.set_major_formatter("{x:.0%}")
    if len(kinds) > 1 and axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def parts(title: str, estimates: Mapping[str, Estimate], bounds: Mapping[str, Any]) -> "Figure":
    """A bar from zero for each part that is identified, and a hatched one between the ends of any other."""
    figure, within = new_figure(7, 1.1 + 0.35 * len(estimates)), ("explainable", "unexplainable")
    axes = add_axes(figure, title=title)
    axes.use_sticky_edges = False
    for row, (name, part) in enumerate(estimates.items()):
        colour, ends = GREY if name == "total" else SKY if name in within else BLUE, bounds[name]
        if ends.width > 0:
            axes.barh(row, ends.width, 0.6, ends.lower.value, fill=False, hatch="///", edgecolor=colour)
        else:
            axes.barh(row, part.value, 0.6, color=colour)
        axes.hlines(row, *(ends if ends.width > 0 else part).interval(), color="black", lw=1)
    label_rows(axes, [f"of which {name}" if name in within else name for name in estimates])
    axes.axvline(0, color="black", lw=0.8)
    hatched = any(bounds[name].width > 0 for name in estimates)
    axes.set_xlabel("unprotected minus protected, with 95% intervals" + "; hatched: only bounded" * hatched)
    return figure


def curve(title: str, spans: Mapping[float, Span], breaking_point: float) -> "Figure":
    figure, strengths = new_figure(7, 3.6), [strength for strength in spans if strength < math.inf]
    axes = add_axes(figure, title=title, xscale="log")
    lower, upper, low, high = np.transpose([spans[strength] for strength in strengths])
    axes.fill_between(strengths, low, high, color=SKY, alpha=0.4, lw=0, label="with sampling error (95%)")
    axes.fill_between(strengths, lower, upper, color=BLUE, alpha=0.7, lw=0, label="bounds")
    if 1 < breaking_point < math.inf:
        axes.axvline(breaking_point, color=RED, label=f"breaking point, {breaking_point:.2f}")
    ticks = np.outer(10 ** np.arange(4), [1, 2, 5]).ravel()
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.set(xlim=(1, strengths[-1]), ylim=(0, 1))
    axes.set_xlabel("strength of a hidden confounder: its factor on the odds of being protected")
    axes.yaxis.set_major_formatter("{x:.0%}")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
