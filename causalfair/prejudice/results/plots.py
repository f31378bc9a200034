"""Charts of effects, of the gap's parts, of rates and of proxies."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from causalfair.data.dataset import Dataset
from causalfair.display.figures import BLUE, GREEN, GREY, ORANGE, RED, add_axes, label_rows, new_figure, plain
from causalfair.prejudice.results.wording import in_amounts, unprotected_mean
from causalfair.stats.estimate import Estimate, Withheld

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = {"detected": RED, "revealing": BLUE, "negligible": GREEN}
_MOST_ROWS = 20
_GAP_SIGN = "unprotected minus protected"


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


def _intervals(axes: "Axes", estimates: Mapping[str, Estimate | None], colours: Sequence[str]) -> None:
    for row, (estimate, colour) in enumerate(zip(estimates.values(), colours, strict=True)):
        if isinstance(estimate, Withheld):
            _mark_withheld(axes, row)
        elif estimate is not None:
            axes.hlines(row, *estimate.interval(), color=colour, lw=2)
            axes.plot(estimate.value, row, "o", color=colour)
    label_rows(axes, estimates)
    axes.axvline(0, color="black", lw=0.8)


def _label_gaps(axes: "Axes", dataset: Dataset, gaps: Mapping[str, Estimate | None], sign: str) -> None:
    """An amount gets its name, and a second scale in shares of the unprotected mean."""
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    if not in_amounts(dataset):
        axes.set_xlabel(f"gap, {sign}")
        return
    axes.set_xlabel(plain(f"gap in {dataset.graph.outcome}, {sign}", 60))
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


def _effects(axes: "Axes", dataset: Dataset, effects: Sequence[Effect], sign: str = _GAP_SIGN) -> None:
    """Those on the first one's scale."""
    scale = effects[0].scale
    estimates = {effect.label: effect.estimate if effect.scale == scale else None for effect in effects}
    _intervals(axes, estimates, [_COLOURS.get(effect.standing, GREY) for effect in effects])
    axes.set_xlabel(scale)
    if scale == "gap":
        _label_gaps(axes, dataset, estimates, sign)


def plot_effects(dataset: Dataset, effects: Sequence[Effect]) -> "Figure":
    """Each test's effect, beside the band within which an effect is negligible."""
    by_scale: dict[str, list[Effect]] = {}
    for effect in effects:
        by_scale.setdefault(effect.scale, []).append(effect)
    figure = new_figure(7, 0.36 * len(effects) + 0.7 * len(by_scale) + 0.4 + 0.5 * in_amounts(dataset))
    grid = figure.add_gridspec(len(by_scale), 1, height_ratios=[len(group) for group in by_scale.values()])
    for place, (scale, group) in enumerate(by_scale.items()):
        title = "" if place else "Effects and 95% intervals; negligible is shaded"
        axes = add_axes(figure, grid[place], title=title)
        _effects(axes, dataset, group)
        for row, effect in enumerate(group):
            if margin := effect.margin:
                axes.fill_betweenx([row - 0.5, row + 0.5], -margin, margin, color=GREEN, alpha=0.12, lw=0)
        if scale == "Cramér's V":
            axes.set_xlim(left=0)
    return figure


def plot_groups(dataset: Dataset, reference: str, panels: Mapping[str, Sequence[Effect]]) -> "Figure":
    """A panel for each kind of prejudice, with a row for each group."""
    figure = new_figure(7.5, 1.5 + 0.34 * max(map(len, panels.values())) + 0.5 * in_amounts(dataset))
    figure.suptitle(plain(f"Each group against {reference}; red is detected, green negligible", 90), size=11)
    for place, (title, effects) in enumerate(panels.items(), 1):
        axes = add_axes(figure, 1, len(panels), place, title=title)
        _effects(axes, dataset, effects, "reference minus group")
        axes.tick_params(labelleft=place == 1)
    return figure


def plot_gap(dataset: Dataset, parts: Mapping[str, Estimate]) -> "Figure":
    figure = new_figure(7, 2.3 + 0.5 * in_amounts(dataset))
    axes = add_axes(figure, title="The gap and its parts")
    _label_gaps(axes, dataset, parts, _GAP_SIGN)
    _intervals(axes, parts, [BLUE, GREEN, RED, GREY][: len(parts)])
    return figure


def plot_rates(title: str, overall: pd.DataFrame, strata: Mapping[str, pd.DataFrame]) -> "Figure":
    from matplotlib.ticker import PercentFormatter

    blocks = {"everyone": overall, **strata}
    figure = new_figure(7, 1.4 + 0.36 * len(blocks))
    figure.suptitle(plain(title, 80), size=11)
    axes = add_axes(figure)
    for (side, colour, offset), group in zip(
        (("protected", ORANGE, -0.15), ("unprotected", BLUE, 0.15)), overall.index, strict=True
    ):
        for row, block in enumerate(blocks.values()):
            own = block[block["side"] == side]
            if own["rate"].isna().any():
                _mark_withheld(axes, row + offset, colour)
            axes.hlines([row + offset] * len(own), own["low"], own["high"], color=colour, lw=2)
            axes.plot(
                own["rate"],
                [row + offset] * len(own),
                "o",
                ms=4,
                color=colour,
                label=None if row else plain(f"{side}: {group}"),
            )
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
