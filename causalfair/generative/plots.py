"""A fitted model's simulated data sets beside the real one, and a study's rates."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from causalfair.data.columns import Floats
from causalfair.display.figures import BLUE, GREY, PALETTE, RED, SKY, add_axes, new_figure, plain
from causalfair.errors import CausalFairError, listing
from causalfair.graph.kinds import KINDS
from causalfair.limits import refuse_past
from causalfair.stats.estimate import Z_95

_MOST_STATISTICS = 12
_MARKERS = "os^Dv<PX*h>"


def plot_check(
    names: Sequence[str], observed: Floats, simulated: Floats, p_values: Floats, surprising: float
) -> Figure:
    """The worst reproduced statistics first."""
    shown = np.argsort(p_values, kind="stable")[:_MOST_STATISTICS]
    columns = min(len(shown), 3)
    rows = math.ceil(len(shown) / columns)
    figure = new_figure(max(3.1 * columns, 6), 1.9 * rows + 0.5)
    figure.suptitle("Simulated data sets, and the real one as a line (red where it is not reproduced)")
    for place, statistic in enumerate(shown):
        name, replicated = names[statistic], simulated[:, statistic]
        axes = add_axes(figure, rows, columns, place + 1, yticks=[])
        axes.set_title(plain(name, 36), loc="left", fontsize=9)
        axes.hist(replicated[np.isfinite(replicated)], bins=25, color=SKY)
        axes.axvline(
            observed[statistic], color=RED if p_values[statistic] < surprising else BLUE, linewidth=2
        )
        axes.spines["left"].set_visible(False)
        axes.locator_params("x", nbins=4)
    return figure


def plot_differences(differences: Floats, gap: float, min_cell: int) -> Figure:
    """A histogram, without the bars of too few people."""
    figure = new_figure(6.5, 3.2)
    axes = add_axes(figure, title="Each person's prediction if unprotected, less that if protected")
    margin = 0.05 * (abs(differences).max() or 1)
    people, edges = np.histogram(
        differences, 41, (min(differences.min(), 0) - margin, max(differences.max(), 0) + margin)
    )
    axes.stairs(np.where(people < min_cell, 0, people), edges, fill=True, color=SKY)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.axvline(gap, color=BLUE, linewidth=2, label=f"mean {gap:z.3g}")
    axes.set_ylabel("people")
    axes.legend(frameon=False)
    return figure


def plot_study(
    frame: pd.DataFrame, dials: Sequence[str], significance: float, column: str, most_panels: int
) -> Figure:
    """One column of a study's tests against a dial, or else against the size of the data set."""
    choices = [name for name in frame.columns if f"{name}_error" in frame]
    if column not in choices or frame.empty:
        raise CausalFairError(
            f"A study of some kinds of prejudice can plot {listing(choices)}; got {column!r}."
        )
    varied = [name for name in (*dials, "size") if frame[name].astype(str).nunique() > 1]
    across = next((name for name in varied if frame[name].dtype.kind in "iuf"), "size")
    titles = frame["model"].astype(str)
    for name in varied:
        if name != across:
            titles = titles + f", {name} " + frame[name].astype(str)
    panels = frame.groupby(titles, sort=False)
    refuse_past(most_panels, len(panels), "panels", "Plot a part of to_frame() yourself.")
    columns = min(len(panels), 2 if len(panels) == 4 else 3)
    rows = math.ceil(len(panels) / columns)
    figure = new_figure(max(3.6 * columns, 6.5), 2.7 * rows + 1.3)
    nominal = {"detection_rate": significance, "false_alarm_rate": significance, "coverage": 0.95, "bias": 0}
    for place, (title, panel) in enumerate(panels):
        axes = add_axes(figure, rows, columns, place + 1, sharey=figure.axes[0] if place else None)
        axes.set_title(plain(title), loc="left", fontsize=10)
        _draw(axes, panel.sort_values(across), across, column)
        if column in nominal:
            axes.axhline(nominal[column], color=GREY, linewidth=0.8, linestyle=":", zorder=0)
        if not place % columns:
            axes.set_ylabel(column.replace("_", " "))
    entries = {line.get_label(): line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]}
    figure.legend(
        handles=list(entries.values()),
        loc="outside lower center",
        ncols=3,
        frameon=False,
        title="Filled: present in the model. Hollow: absent. Bars: 95% Monte Carlo interval.",
        title_fontsize=9,
    )
    return figure


def _draw(axes: Axes, panel: pd.DataFrame, across: str, column: str) -> None:
    kinds = list(dict.fromkeys([*KINDS, *sorted(panel["kind"])]))
    for kind, line in panel.groupby("kind", sort=False):
        place = kinds.index(str(kind))
        color, marker = PALETTE[place % len(PALETTE)], _MARKERS[place % len(_MARKERS)]
        x, y, absent = line[across], line[column], ~line["present"].fillna(True).astype(bool)
        axes.errorbar(x, y, Z_95 * line[f"{column}_error"], fmt="none", ecolor=color, elinewidth=1)
        # An explainable kind often coincides with its plain one, which must show from under it.
        dashes, size = ("--", 5) if str(kind).startswith("explainable") else ("-", 9)
        axes.plot(x, y, marker + dashes, color=color, markersize=size, label=str(kind).replace("_", " "))
        axes.plot(x[absent], y[absent], marker, color=color, markersize=size, markerfacecolor="white")
    axes.set_xlabel("records" if across == "size" else plain(across))
    if across == "size":
        axes.set_xscale("log")
        if len(sizes := panel["size"].unique()) <= 6:
            axes.set_xticks(sizes, [f"{size:,}" for size in sizes], fontsize=9)
            axes.minorticks_off()
    if column in ("detection_rate", "negligible_rate", "inconclusive_rate"):
        axes.set_ylim(-0.04, 1.04)
