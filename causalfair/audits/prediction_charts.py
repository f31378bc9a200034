"""Charts of a sweep of thresholds, and of calibration."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from causalfair.audits.scored import SIDES
from causalfair.display.figures import BLUE, GREEN, GREY, ORANGE, RED, add_axes, new_figure, plain
from causalfair.prejudice.evidence import RATIO_LIMITS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GAPS = {
    "tpr_gap": ("rightly favoured", RED),
    "fpr_gap": ("wrongly favoured", ORANGE),
    "ppv_gap": ("precision", GREEN),
}


def plot_sweep(sweep: pd.DataFrame, score: str, sign: str) -> "Figure":
    figure = new_figure(7.5, 3.6)
    figure.suptitle("What other thresholds would give, with 95% intervals", size=11)
    ratios, gaps = add_axes(figure, 1, 2, 1), add_axes(figure, 1, 2, 2)
    for axes, lines in (ratios, {"impact_ratio": ("ratio of rates", BLUE)}), (gaps, _GAPS):
        for name, (label, colour) in lines.items() if len(sweep) else ():
            axes.plot(sweep.index, sweep[name], ".-", color=colour, label=label)
            axes.fill_between(
                sweep.index, sweep[f"{name}_low"], sweep[f"{name}_high"], color=colour, alpha=0.15, lw=0
            )
        axes.set_xlabel(plain(f"threshold on {score}"), size=9)
    ratios.axhline(RATIO_LIMITS[0], color=GREY, ls="--", lw=1, label="four fifths")
    ratios.set_ylim(0, min(max(ratios.get_ylim()[1], 1.05), 3))
    ratios.set_title("Ratio of favourable rates", size=10)
    gaps.axhline(0, color="black", lw=0.8)
    gaps.set_title(plain(f"{sign}, in points", 38), size=10)
    gaps.yaxis.set_major_formatter(lambda gap, _: f"{100 * gap:z.6g}")
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=9, columnspacing=1)
    return figure


def plot_calibration(table: pd.DataFrame, score: str, merit: str, groups: Sequence[str]) -> "Figure":
    figure = new_figure(7, 3.4)
    axes = add_axes(figure, title=f"Share with {merit}, by band of the score")
    for side, name, colour in zip(SIDES, groups, (ORANGE, BLUE), strict=True):
        own = table[table.index.get_level_values("side") == side]
        axes.plot(own["score"], own["observed"], "o-", color=colour, label=plain(name))
    axes.set(xlabel=plain(f"mean {score} in the band"), ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter("{x:.0%}")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
