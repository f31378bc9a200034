"""Charts of effects, of the gap's parts, of rates and of proxies."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from causalfair.data.dataset import Dataset
from causalfair.display.figures import BLUE, GREEN, GREY, ORANGE, RED, add_axes, label_rows, new_figure, plain
from causalfair.prejudice.results.wording import gap_heading, in_amounts, unprotected_mean
from causalfair.stats.estimate import Estimate, Withheld

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = {"detected": RED, "revealing": BLUE, "negligible": GREEN, "small": ORANGE}
_KEY = {
    "detected": "detected",
    "small": "detected, within tolerance",
    "negligible": "negligible",
    "inconclusive": "inconclusive",
    "revealing": "revealing, no accusation",
}
_MOST_ROWS = 20


class Effect(NamedTuple):
    """One test's row. ``standing`` is its verdict, or "revealing" for latent prejudice that is detected."""

    label: str
    estimate: Estimate | None
    scale: str
    standing: str
    margin: float | None


def _mark_withheld(axes: "Axes", row: float, colour: str = GREY) -> None:
    place = axes.get_yaxis_transform()
    axes.text(
        0.99, row, "withheld for privacy", transform=place, ha="right", va="center", size=8, color=colour
    )


def draw_intervals(axes: "Axes", rows: Sequence[tuple[str, Estimate | None]], colours: Sequence[str]) -> None:
    for row, ((_, estimate), colour) in enumerate(zip(rows, colours, strict=True)):
        if isinstance(estimate, Withheld):
            _mark_withheld(axes, row)
        elif estimate is not None:
            axes.hlines(row, *estimate.interval(), color=colour, lw=2)
            axes.plot(estimate.value, row, "o", color=colour)
    label_rows(axes, [label for label, _ in rows], size=9)
    axes.axvline(0, color="black", lw=0.8)


def add_key(figure: "Figure", effects: Sequence[Effect]) -> None:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    shown = {effect.standing for effect in effects}
    marks = [
        Line2D([], [], color=_COLOURS.get(key, GREY), marker="o", label=_KEY[key])
        for key in _KEY
        if key in shown
    ]
    band = [Patch(color=GREEN, alpha=0.15, lw=0, label="tolerance")] * any(
        effect.margin for effect in effects
    )
    figure.legend(handles=[*marks, *band], loc="outside lower center", ncols=4, frameon=False, fontsize=9)


def draw_effects(axes: "Axes", effects: Sequence[Effect]) -> None:
    """A row for each, with its interval and its band of tolerance."""
    rows = [(effect.label, effect.estimate) for effect in effects]
    draw_intervals(axes, rows, [_COLOURS.get(effect.standing, GREY) for effect in effects])
    for row, effect in enumerate(effects):
        if margin := effect.margin:
            axes.fill_betweenx([row - 0.5, row + 0.5], -margin, margin, color=GREEN, alpha=0.15, lw=0)


def label_gaps(axes: "Axes", dataset: Dataset, gaps: Mapping[str, Estimate | None]) -> None:
    """An amount gets its name, and a second scale in shares of the unprotected mean."""
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    sign, width = gap_heading(dataset) if dataset.groups else "gap", 55
    if not in_amounts(dataset):
        axes.set_xlabel(plain(f"{sign}, in percentage points", width))
        axes.xaxis.set_major_formatter(lambda gap, _: f"{100 * gap:z.6g}")
        return
    unit = f" ({dataset.graph.unit})" * bool(dataset.graph.unit)
    axes.set_xlabel(plain(f"{dataset.graph.outcome}{unit}, {sign}", width))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(lambda amount, _: f"{amount:z,.10g}")
    # The second scale gives that mean away, so it needs a gap that may be shown.
    if (mean := unprotected_mean(dataset)) and any(
        gap and not isinstance(gap, Withheld) for gap in gaps.values()
    ):
        shares = axes.secondary_xaxis(
            "top", functions=(lambda gap: np.divide(gap, mean), lambda share: np.multiply(share, mean))
        )
        shares.xaxis.set_major_locator(MaxNLocator(5))
        shares.xaxis.set_major_formatter(PercentFormatter(1))
        shares.set_xlabel("share of the unprotected mean", size=9)


def plot_effects(dataset: Dataset, effects: Sequence[Effect]) -> "Figure":
    """Each test's effect, beside the band within which an effect is negligible."""
    by_scale: dict[str, list[Effect]] = {}
    for effect in effects:
        by_scale.setdefault(effect.scale, []).append(effect)
    figure = new_figure(7, 0.4 * len(effects) + 0.7 * len(by_scale) + 0.7 + 0.5 * in_amounts(dataset))
    grid = figure.add_gridspec(len(by_scale), 1, height_ratios=[len(group) for group in by_scale.values()])
    for place, (scale, group) in enumerate(by_scale.items()):
        axes = add_axes(figure, grid[place], title="" if place else "The findings, with 95% intervals")
        draw_effects(axes, group)
        axes.set_xlabel(scale)
        if scale == "gap":
            label_gaps(axes, dataset, {effect.label: effect.estimate for effect in group})
        if scale == "Cramér's V":
            axes.set(xlim=(0, None), xlabel="association, from 0 to 1 (Cramér's V)")
    add_key(figure, effects)
    return figure


def plot_panels(dataset: Dataset, title: str, sign: str, panels: Mapping[str, Sequence[Effect]]) -> "Figure":
    """A panel for each question, with a row for each group or slice. Gaps in amounts may be shares."""
    figure = new_figure(7.5, 1.9 + 0.3 * max(map(len, panels.values())))
    figure.suptitle(plain(title, 80), size=11)
    for place, (heading, effects) in enumerate(panels.items(), 1):
        axes, scale = add_axes(figure, 1, len(panels), place), effects[0].scale
        axes.set_title(plain(heading, 60 // len(panels)), size=10)
        draw_effects(
            axes, [each if each.scale == scale else each._replace(estimate=None) for each in effects]
        )
        label, factor = scale, 1
        if scale == "share":
            label, factor = f"{sign}, in % of the former's mean", 100
        elif scale == "gap" and in_amounts(dataset):
            label = f"{sign}, in {dataset.graph.unit or dataset.graph.outcome}"
        elif scale == "gap":
            label, factor = f"{sign}, in percentage points", 100
        axes.set_xlabel(plain(label, 70 // len(panels)), size=9)
        axes.locator_params(axis="x", nbins=5)
        axes.xaxis.set_major_formatter(_ticks_times(factor))
        axes.tick_params(labelleft=place == 1)
    add_key(figure, [effect for effects in panels.values() for effect in effects])
    return figure


def _ticks_times(factor: float) -> Callable[[float, float], str]:
    return lambda gap, _: f"{factor * gap:z,.8g}"


def plot_gap(dataset: Dataset, parts: Mapping[str, Estimate]) -> "Figure":
    figure = new_figure(7, 1.2 + 0.34 * len(parts) + 0.5 * in_amounts(dataset))
    axes = add_axes(figure, title="The gap and its parts")
    label_gaps(axes, dataset, parts)
    draw_intervals(axes, list(parts.items()), [BLUE] * len(parts))
    return figure


def plot_rates(
    title: str, groups: Sequence[str], overall: pd.DataFrame, strata: Mapping[str, pd.DataFrame]
) -> "Figure":
    from matplotlib.ticker import PercentFormatter

    blocks = {"everyone": overall, **strata}
    figure = new_figure(7, 1.4 + 0.36 * len(blocks))
    figure.suptitle(plain(title, 80), size=11)
    axes = add_axes(figure)
    sides = ("protected", ORANGE, -0.15, f"{groups[0]} (protected)"), ("unprotected", BLUE, 0.15, groups[1])
    for side, colour, offset, group in sides:
        for row, block in enumerate(blocks.values()):
            own = block[block["side"] == side]
            if own["rate"].isna().any():
                _mark_withheld(axes, row + offset, colour)
            heights = [row + offset] * len(own)
            axes.hlines(heights, own["low"], own["high"], color=colour, lw=2)
            axes.plot(own["rate"], heights, "o", ms=4, color=colour, label=None if row else plain(group))
    label_rows(axes, blocks, size=9)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def plot_proxies(ties: Mapping[str, tuple[float | None, float | None]]) -> "Figure":
    """Each feature's dependence on the group and its bearing on the outcome. None is withheld."""
    features = list(ties)[:_MOST_ROWS]
    figure = new_figure(7, 1.3 + 0.34 * len(features))
    axes = add_axes(figure, title="How closely each feature is tied to the group and the outcome")
    rows = np.arange(len(features))
    dependence, bearing = np.array([ties[feature] for feature in features], dtype=float).T
    axes.barh(rows - 0.2, dependence, 0.4, color=ORANGE, label="to the group")
    axes.barh(rows + 0.2, bearing, 0.4, color=BLUE, label="to the outcome, within groups")
    for row in rows[[ties[feature][0] is None for feature in features]]:
        _mark_withheld(axes, row)
    label_rows(axes, features)
    axes.set_xlim(left=0)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
