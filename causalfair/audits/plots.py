"""An audit's figures: effects, the gap's parts, rates and proxies."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from causalfair.audits import units
from causalfair.audits.audit import Audit
from causalfair.audits.findings import about_features
from causalfair.audits.groups import GroupAudits
from causalfair.data.dataset import Dataset
from causalfair.display.figures import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    add_axes,
    label_rows,
    new_figure,
    plain,
)
from causalfair.errors import CausalFairError, listing
from causalfair.graph.plot import plot_graph
from causalfair.prejudice.disclosure import MOST_STRATA
from causalfair.prejudice.indices import Indices
from causalfair.prejudice.proxies import Proxies
from causalfair.prejudice.verdicts import PrejudiceTest
from causalfair.stats.estimate import Estimate, Withheld

_VERDICT_COLOURS = {"detected": RED, "negligible": GREEN, "inconclusive": GREY, "not_applicable": GREY}
_MOST_ROWS = 20
_GAP_AXIS = "unprotected minus protected"


def available_plots(result: Audit) -> dict[str, Callable[[], Figure]]:
    plots: dict[str, Callable[[], Figure]] = {
        "findings": lambda: plot_findings(result),
        "graph": result.graph.plot,
    }
    if "cv_score" in result.indices:
        plots["gap"] = result.indices.plot
    if result.dataset.is_binary:
        plots["rates"] = lambda: plot_rates(result.indices)
    plots |= {name: part.plot for name, part in result.parts.items() if hasattr(part, "plot")}
    return plots


def plot_audit(result: Audit, which: str) -> Figure:
    if which in ("findings", "graph"):  # These need none of the parts that are worked out on demand.
        return plot_findings(result) if which == "findings" else plot_graph(result.graph)
    plots = available_plots(result)
    if which not in plots:
        raise CausalFairError(f"This audit has no figure {which!r}. Choose from {listing(plots)}.")
    return plots[which]()


def _mark_withheld(axes: Axes, row: float, colour: str = GREY) -> None:
    place = axes.get_yaxis_transform()
    axes.text(
        0.99, row, "withheld for privacy", transform=place, ha="right", va="center", size=8, color=colour
    )


def _intervals(axes: Axes, estimates: Mapping[str, Estimate | None], colours: Sequence[str]) -> None:
    for row, (estimate, colour) in enumerate(zip(estimates.values(), colours, strict=True)):
        if isinstance(estimate, Withheld):
            _mark_withheld(axes, row)
        elif estimate is not None:
            axes.hlines(row, *estimate.interval(), color=colour, lw=2)
            axes.plot(estimate.value, row, "o", color=colour)
    label_rows(axes, estimates)
    axes.axvline(0, color="black", lw=0.8)


def _label_gaps(axes: Axes, dataset: Dataset, gaps: Iterable[Estimate | None], sign: str = _GAP_AXIS) -> None:
    """An amount gets its name, and a second scale in shares of the unprotected mean."""
    if not units.in_amounts(dataset):
        axes.set_xlabel(f"gap, {sign}")
        return
    axes.set_xlabel(plain(f"gap in {dataset.graph.outcome}, {sign}", 60))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda amount, _: f"{amount:z,.10g}"))
    # The second scale gives that mean away, so it needs a gap that may be shown.
    if (mean := units.unprotected_mean(dataset)) and any(
        gap and not isinstance(gap, Withheld) for gap in gaps
    ):
        shares = axes.secondary_xaxis(
            "top", functions=(lambda gap: np.divide(gap, mean), lambda share: np.multiply(share, mean))
        )
        shares.xaxis.set_major_locator(MaxNLocator(5))
        shares.xaxis.set_major_formatter(PercentFormatter(1))
        shares.set_xlabel("share of the unprotected mean", size=9)


def _colour(test: PrejudiceTest) -> str:
    return BLUE if about_features(test) and test.verdict == "detected" else _VERDICT_COLOURS[test.verdict]


def plot_findings(result: Audit) -> Figure:
    """Each test's effect, beside the band within which an effect is negligible."""
    tests = [test for kind, test in result.prejudice.items() if test.scale and kind != "explainable_direct"]
    by_scale = {
        scale: [test for test in tests if test.scale == scale] for scale in (test.scale for test in tests)
    }
    figure = new_figure(
        7, 0.36 * len(tests) + 0.7 * len(by_scale) + 0.4 + 0.5 * units.in_amounts(result.dataset)
    )
    grid = figure.add_gridspec(len(by_scale), 1, height_ratios=[len(group) for group in by_scale.values()])
    for place, (scale, group) in enumerate(by_scale.items()):
        title = "" if place else "Effects and 95% intervals; negligible is shaded"
        axes = add_axes(figure, grid[place], title=title)
        effects = {f"{test.kind.replace('_', ' ')}: {test.verdict}": test.effect for test in group}
        _intervals(axes, effects, [_colour(test) for test in group])
        for row, test in enumerate(group):
            if test.margin and not test.exact:
                axes.fill_betweenx(
                    [row - 0.5, row + 0.5], -test.margin, test.margin, color=GREEN, alpha=0.12, lw=0
                )
        axes.set_xlabel(str(scale))
        if scale == "gap":
            _label_gaps(axes, result.dataset, effects.values())
        if scale == "Cramér's V":
            axes.set_xlim(left=0)
    return figure


def plot_gap(indices: Indices) -> Figure:
    if "cv_score" not in indices:
        raise CausalFairError(
            "There is no gap to plot: it needs a protected group, and a favourable or numeric outcome."
        )
    names = {
        "cv_score": "whole gap" if units.in_amounts(indices.dataset) else "whole gap (CV score)",
        "explained_gap": "explained",
        "unexplained_gap": "unexplained",
    }
    if indices["unmatched_gap"].value:
        names["unmatched_gap"] = "no like case" + ", or not compared" * bool(indices.not_compared)
    figure = new_figure(7, 2.3 + 0.5 * units.in_amounts(indices.dataset))
    axes = add_axes(figure, title="The gap and its parts")
    _label_gaps(axes, indices.dataset, [indices["cv_score"]])
    _intervals(
        axes, {label: indices[name] for name, label in names.items()}, [BLUE, GREEN, RED, GREY][: len(names)]
    )
    return figure


def plot_rates(indices: Indices) -> Figure:
    """Each group's rate, overall and in the largest strata."""
    indices = indices.shown()
    graph, overall = indices.dataset.graph, indices.rates
    blocks = {"everyone": overall}
    title = "Favourable rates and 95% intervals"
    if graph.explainable and indices.dataset.is_discrete(graph.explainable):
        rates = indices.stratum_rates
        strata = rates.droplevel(-1).index
        blocks |= {", ".join(np.atleast_1d(key)): rates[strata.isin([key])] for key in strata.unique()}
        count = len(indices.dataset.table(graph.explainable).counts)
        title += f", by {', '.join(graph.explainable)}"
        title += f" (the {MOST_STRATA} largest of {count:,})" * (count > MOST_STRATA)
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


def plot_proxies(proxies: Proxies) -> Figure:
    ranking = proxies.ranking[:_MOST_ROWS]
    figure = new_figure(7, 1.3 + 0.34 * len(ranking))
    axes = add_axes(figure, title="How closely each feature is tied to the group and the outcome")
    rows = np.arange(len(ranking))
    dependence, bearing = np.array([(proxy.dependence, proxy.bearing) for proxy in ranking], dtype=float).T
    axes.barh(rows - 0.2, dependence, 0.4, color=ORANGE, label="to the group")
    axes.barh(rows + 0.2, bearing, 0.4, color=BLUE, label="to the outcome, within groups")
    for row in rows[[proxy.dependence is None for proxy in ranking]]:
        _mark_withheld(axes, row)
    label_rows(axes, [proxy.feature for proxy in ranking])
    axes.set_xlim(left=0)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def plot_groups(result: GroupAudits) -> Figure:
    first = next(iter(result.values()))
    kinds = ["indirect", "explainable_indirect"][: 1 + bool(result.dataset.graph.explainable)]
    figure = new_figure(7.5, 1.5 + 0.34 * len(result) + 0.5 * units.in_amounts(first.dataset))
    figure.suptitle(
        plain(f"Each group against {', '.join(result.reference)}; red is detected, green negligible", 90),
        size=11,
    )
    for place, kind in enumerate(kinds, 1):
        tests = {group: each.prejudice[kind] for group, each in result.items()}
        scale = next(iter(tests.values())).scale
        axes = add_axes(figure, 1, len(kinds), place, title=kind.replace("_", " "))
        colours = [_VERDICT_COLOURS[test.verdict] for test in tests.values()]
        effects = {group: test.effect if test.scale == scale else None for group, test in tests.items()}
        _intervals(axes, effects, colours)
        axes.set_xlabel(str(scale))
        if scale == "gap":
            _label_gaps(axes, first.dataset, effects.values(), "reference minus group")
        axes.tick_params(labelleft=place == 1)
    return figure
