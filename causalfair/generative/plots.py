"""A fitted model's simulated data sets beside the real one."""

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from causalfair.display.figures import BLUE, RED, SKY, add_axes, new_figure, plain

if TYPE_CHECKING:
    from causalfair.generative.checks import PredictiveCheck

_MOST_PANELS = 12


def plot_check(check: "PredictiveCheck") -> Figure:
    """The worst reproduced statistics first."""
    shown = np.argsort(check.p_values, kind="stable")[:_MOST_PANELS]
    columns = min(len(shown), 3)
    rows = math.ceil(len(shown) / columns)
    figure = new_figure(max(3.1 * columns, 6), 1.9 * rows + 0.5)
    figure.suptitle("Simulated data sets, and the real one as a line (red where it is not reproduced)")
    for place, statistic in enumerate(shown):
        name, replicated = check.statistics[statistic], check.replicated[:, statistic]
        axes = add_axes(figure, rows, columns, place + 1, yticks=[])
        axes.set_title(plain(name, 36), loc="left", fontsize=9)
        axes.hist(replicated[np.isfinite(replicated)], bins=25, color=SKY)
        axes.axvline(check.observed[statistic], color=RED if name in check.surprising else BLUE, linewidth=2)
        axes.spines["left"].set_visible(False)
        axes.locator_params("x", nbins=4)
    return figure
