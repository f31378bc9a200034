"""Figures of discriminatory rules, indirect rules and situation tests."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from causalfair.arguments import check_count
from causalfair.discovery import DiscriminatoryRules, IndirectRules, SituationTest
from causalfair.discovery.reporting import counted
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
from causalfair.limits import refuse_past

_MOST_ROWS = 100
# Bars centred on the sixteenths, where the differences of the default 16 neighbours fall.
_DIFFERENCE_EDGES = (np.arange(-16, 18) - 0.5) / 16


def plot_rules(rules: DiscriminatoryRules, top: int) -> Figure:
    shown = _first(rules.shown_frame().dropna(subset="elift"), top)
    figure = _titled(f"Contexts with worse treatment of {rules.protected}", len(shown), len(rules))
    if shown.empty:
        return figure
    rates = add_axes(figure, 1, 2, 1, xlabel="share denied")
    rows = label_rows(rates, shown["context"], size=9)
    shares = {side: shown[f"{side}_denied"] / shown[side] for side in ("protected", "unprotected")}
    rates.hlines(rows, shares["unprotected"], shares["protected"], color=GREY, lw=1)
    for (side, share), colour in zip(shares.items(), (ORANGE, BLUE), strict=True):
        rates.plot(share, rows, "o", color=colour, label=side, clip_on=False)
    rates.set_xlim(0, 1)
    rates.xaxis.set_major_formatter(PercentFormatter(1))

    lifts = add_axes(figure, 1, 2, 2, xlabel="elift and its 95% interval", sharey=rates)
    lifts.tick_params(labelleft=False)
    explained = shown["explained"].to_numpy()
    for label, colour, chosen in ("no explanation found", RED, ~explained), ("explained", GREY, explained):
        if chosen.any():
            part = shown[chosen]
            lifts.hlines(rows[chosen], part["elift_low"], part["elift_high"], color=colour, lw=2)
            lifts.plot(part["elift"], rows[chosen], "D", ms=5, color=colour, label=label)
    _mark_thresholds(lifts, rules.thresholds.min_elift)
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    return figure


def plot_indirect_rules(rules: IndirectRules, top: int) -> Figure:
    shown = _first(rules.shown_frame().dropna(subset="elift_bound"), top)
    figure = _titled(f"Proxies whose denials fall on {rules.protected}", len(shown), len(rules))
    if shown.empty:
        return figure
    axes = add_axes(figure, xlabel="the least that the elift can be")
    rows = label_rows(axes, shown["proxy"] + ", among " + shown["context"], size=9)
    axes.hlines(rows, shown["elift_bound_low"], shown["elift_bound"], color=RED, lw=1)
    axes.plot(shown["elift_bound"], rows, "D", ms=5, color=RED, label="in these data")
    axes.plot(shown["elift_bound_low"], rows, "|", ms=10, color=RED, label="allowing for chance")
    _mark_thresholds(axes, rules.thresholds.min_elift)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def plot_situations(result: SituationTest) -> Figure:
    people = result.shown_frame().dropna(subset="difference")
    figure = new_figure(7, 3.8)
    refused = counted(result.people_refused, "refused person", "refused people")
    axes = add_axes(
        figure,
        title=f"{result.people_flagged:,} flagged, of {refused} with {result.protected}",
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
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def _first(rules: pd.DataFrame, top: int) -> pd.DataFrame:
    check_count("top", top, 1)
    refuse_past(_MOST_ROWS, min(top, len(rules)), "rules in one figure", "Lower top.")
    return rules.head(top)


def _titled(title: str, shown: int, found: int) -> Figure:
    figure = new_figure(8, 1.5 + 0.45 * shown)
    figure.suptitle(plain(title + f" ({shown} of {found:,} shown)" * (shown < found), 90), size=11)
    if not found:
        message = "None was found. That does not show that the decisions are fair."
        figure.text(0.5, 0.4, message, ha="center", color=GREY)
    return figure


def _mark_thresholds(axes: Axes, min_elift: float) -> None:
    axes.axvline(1, color="black", lw=0.8)
    axes.axvline(min_elift, color=GREY, lw=0.8, ls="--", label="min_elift")
