"""Figures of discriminatory rules, indirect rules and situation tests."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from causalfair.arguments import check_count
from causalfair.display.figures import BLUE, GREY, ORANGE, RED, SKY, add_axes, label_rows, new_figure, plain
from causalfair.limits import refuse_past

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_ROWS = 100
# Bars centred on the sixteenths, where the differences of the default 16 neighbours fall.
_DIFFERENCE_EDGES = (np.arange(-16, 18) - 0.5) / 16


def plot_rules(rules: pd.DataFrame, protected: str, min_elift: float, top: int) -> "Figure":
    figure, shown = _titled(f"Contexts with worse treatment of {protected}", rules, "elift", top)
    if shown.empty:
        return figure
    rates = add_axes(figure, 1, 2, 1, xlabel="share denied")
    rows = label_rows(rates, shown["context"], size=9)
    shares = {side: shown[f"{side}_denied"] / shown[side] for side in ("protected", "unprotected")}
    rates.hlines(rows, shares["unprotected"], shares["protected"], color=GREY, lw=1)
    for (side, share), colour in zip(shares.items(), (ORANGE, BLUE), strict=True):
        rates.plot(share, rows, "o", color=colour, label=side, clip_on=False)
    rates.set_xlim(0, 1)
    rates.xaxis.set_major_formatter("{x:.0%}")

    lifts = add_axes(figure, 1, 2, 2, xlabel="elift and its 95% interval", sharey=rates)
    lifts.tick_params(labelleft=False)
    explained = shown["explained"].to_numpy()
    for label, colour, chosen in ("no explanation found", RED, ~explained), ("explained", GREY, explained):
        if chosen.any():
            part = shown[chosen]
            lifts.hlines(rows[chosen], part["elift_low"], part["elift_high"], color=colour, lw=2)
            lifts.plot(part["elift"], rows[chosen], "D", ms=5, color=colour, label=label)
    _mark_thresholds(lifts, min_elift)
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    return figure


def plot_indirect_rules(rules: pd.DataFrame, protected: str, min_elift: float, top: int) -> "Figure":
    figure, shown = _titled(f"Proxies whose denials fall on {protected}", rules, "elift_bound", top)
    if shown.empty:
        return figure
    axes = add_axes(figure, xlabel="the least that the elift can be")
    rows = label_rows(axes, shown["proxy"] + ", among " + shown["context"], size=9)
    axes.hlines(rows, shown["elift_bound_low"], shown["elift_bound"], color=RED, lw=1)
    axes.plot(shown["elift_bound"], rows, "D", ms=5, color=RED, label="in these data")
    axes.plot(shown["elift_bound_low"], rows, "|", ms=10, color=RED, label="allowing for chance")
    _mark_thresholds(axes, min_elift)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def plot_situations(people: pd.DataFrame, title: str) -> "Figure":
    people, figure = people.dropna(subset="difference"), new_figure(7, 3.8)
    axes = add_axes(
        figure,
        title=title,
        xlabel="denial rate of protected neighbours minus that of unprotected neighbours",
        ylabel="people",
    )
    kinds = {
        "flagged": (people["flagged"], RED),
        "not flagged": (people["comparable"] & ~people["flagged"], SKY),
        "not tested": (~people["comparable"], GREY),
    }
    below = np.zeros(len(_DIFFERENCE_EDGES) - 1)
    for label, (chosen, colour) in kinds.items():
        heights, _ = np.histogram(people["difference"], _DIFFERENCE_EDGES, weights=people["people"] * chosen)
        axes.stairs(below + heights, _DIFFERENCE_EDGES, baseline=below, fill=True, color=colour, label=label)
        below = below + heights
    # A few flags among thousands make bars too low to see.
    flagged = people.loc[people["flagged"], "difference"].unique()
    axes.plot(flagged, np.zeros(len(flagged)), "|", ms=10, color=RED, clip_on=False)
    axes.axvline(0, color="black", lw=0.8)
    axes.set_ylim(0, max(1, 1.05 * below.max()))
    axes.locator_params("y", integer=True, steps=[1, 2, 5, 10])
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def _titled(title: str, rules: pd.DataFrame, measure: str, top: int) -> tuple["Figure", pd.DataFrame]:
    """An empty figure, and the first rules whose figures are not withheld."""
    shown = rules.dropna(subset=measure).head(check_count("top", top, 1))
    refuse_past(_MOST_ROWS, len(shown), "rules in one figure", "Lower top.")
    figure = new_figure(8, 1.5 + 0.45 * len(shown))
    rest = f" ({len(shown)} of {len(rules):,} shown)" if len(shown) < len(rules) else ""
    figure.suptitle(plain(title + rest, 90), size=11)
    if rules.empty:
        message = "None was found. That does not show that the decisions are fair."
        figure.text(0.5, 0.4, message, ha="center", color=GREY)
    return figure, shown


def _mark_thresholds(axes: "Axes", min_elift: float) -> None:
    axes.axvline(1, color="black", lw=0.8)
    axes.axvline(min_elift, color=GREY, lw=0.8, ls="--", label="min_elift")
