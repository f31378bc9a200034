"""Held-out accuracy against the gap, for several fair models."""

from itertools import cycle

from matplotlib.figure import Figure

from causalfair.display.figures import GREEN, PALETTE, add_axes, new_figure, plain
from causalfair.models.fair.frontier import Frontier
from causalfair.prejudice.evidence import GAP_TOLERANCE

_MARKERS = "osD^vP"


def plot_frontier(frontier: Frontier) -> Figure:
    frame = frontier.to_frame().dropna(subset="gap")
    models = frame.groupby("model", sort=False)
    figure = new_figure(7, 4 + 0.12 * len(models))
    axes = add_axes(
        figure, title=f"Held-out decisions over {frontier.folds} folds, with 95% intervals of the gap"
    )
    axes.axvspan(-GAP_TOLERANCE, GAP_TOLERANCE, color=GREEN, alpha=0.1, lw=0)
    axes.axvline(0, color="black", lw=0.8)
    for reason in frontier.why_withheld:
        axes.text(0.5, 0.5, plain(reason, 50), transform=axes.transAxes, ha="center", backgroundcolor="white")
    lines, labels = [], []
    for (name, points), colour, marker in zip(models, cycle(PALETTE), cycle(_MARKERS)):
        points = points.sort_values("gap")
        axes.hlines(points["accuracy"], points["gap_low"], points["gap_high"], color=colour, alpha=0.35)
        lines += axes.plot(points["gap"], points["accuracy"], marker=marker, ms=5, lw=1.2, color=colour)
        labels.append(plain(name))
    efficient = frame[frame["efficient"]]
    lines += axes.plot(efficient["gap"], efficient["accuracy"], "o", ms=11, mfc="none", mec="black", mew=0.7)
    axes.set_xlabel(
        f"{plain(frontier.gap_name, 50)}, unprotected minus protected; ±{GAP_TOLERANCE:g} is shaded"
    )
    axes.set_ylabel("accuracy")
    figure.legend(
        lines, [*labels, "beaten by none on both counts"], loc="outside lower center", ncols=2, frameon=False
    )
    return figure
