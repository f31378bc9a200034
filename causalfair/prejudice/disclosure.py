"""Copies of results without the figures that would describe too few people. Every output is made from one.

A copy keeps only what is named here, so a figure added to a result is withheld until it is cleared.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Categorical, Floats, any_unknown, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.display.privacy import any_too_few, too_few, why_withheld
from causalfair.prejudice.evidence import LocalGap, NotCompared
from causalfair.prejudice.exposure import Cells, Detail, detail_of, singles_out
from causalfair.prejudice.indices import Indices
from causalfair.prejudice.proxies import Proxies, Proxy
from causalfair.prejudice.verdicts import PrejudiceTest
from causalfair.stats.estimate import Withheld
from causalfair.stats.indices import INFORMATION_INDICES, RATE_INDICES

MOST_STRATA = 20
_NEEDS = {
    **dict.fromkeys([*RATE_INDICES, *INFORMATION_INDICES, "relative_gap", "association"], Detail.OVERALL),
    **dict.fromkeys([f"conditional_{name}" for name in (*INFORMATION_INDICES, "association")], Detail.EFFECT),
    **dict.fromkeys(["unexplained_gap", "relative_unexplained_gap"], Detail.UNEXPLAINED),
}
_ALWAYS_SHOWN = (
    *("kind", "independence", "verdict", "scale", "overlap", "method", "exact"),
    *("rows_used", "rows_dropped", "left_out", "dataset"),
)
_REASONS = {
    "detected": "The dependence is more than chance would give.",
    "negligible": "No dependence was found, and the data are enough to rule out a sizeable one.",
    "inconclusive": "No dependence was established, but it is not ruled out.",
}


def shown_test(test: PrejudiceTest) -> PrejudiceTest:
    dataset, min_cell = test.dataset, test.min_cell
    if dataset is None or min_cell <= 1:
        return test
    detail, given = _detail_of_test(test, dataset), test.independence.given
    changes: dict[str, Any] = {
        "given_explainable": test.given_explainable and shown_test(test.given_explainable),
        "not_compared": _not_compared(test.not_compared, dataset, given, min_cell),
        "min_cell": 0,
    }
    if detail < Detail.EFFECT and (test.effect is not None or test.p_value is not None):
        kept = dict.fromkeys(field.name for field in fields(test))
        kept |= {name: getattr(test, name) for name in _ALWAYS_SHOWN} | changes
        kept |= {
            "reason": _REASONS[test.verdict],
            "effect": test.effect and Withheld.instead_of(test.effect),
            "direction": test.direction if detail >= Detail.DIRECTION else None,
            "local_gaps": (),
            "driven_by": (),
            "withheld": why_withheld("The size and p-value", min_cell),
        }
        return PrejudiceTest(**kept)  # type: ignore[arg-type]
    if test.scale == "gap" and test.not_compared and any_too_few(_blanks(dataset, given), min_cell):
        # The margin is a share of the complete rows' mean, and the reason for a doubt can quote it.
        changes["margin"] = None
        if test.verdict == "inconclusive" and test.p_value is not None:
            changes["reason"] = _REASONS[test.verdict]
    changes["local_gaps"] = _local_gaps(test.local_gaps, dataset, min_cell)
    changes["driven_by"] = tuple(pair for pair in test.driven_by if not _is_rare(*pair, dataset, min_cell))
    if any(
        changes[name] != getattr(test, name) for name in changes.keys() - {"given_explainable", "min_cell"}
    ):
        changes["withheld"] = why_withheld("Some details", min_cell)
    return replace(test, **changes)


def _detail_of_test(test: PrejudiceTest, dataset: Dataset) -> Detail:
    claim, graph = test.independence, dataset.graph
    tied = {claim.first, *(claim.others if len(claim.others) == 1 else ())}
    if any(singles_out(column, dataset, test.min_cell) for column in dataset.select(tied - {graph.outcome})):
        return Detail.NOTHING
    if tied == {graph.sensitive, graph.outcome} and not test.exact:
        return detail_of(dataset, claim.given, test.overlap, test.min_cell)
    few = any_too_few(round(test.overlap * dataset.rows_used), test.min_cell)
    return Detail.OVERALL if few else Detail.EVERYTHING


def _local_gaps(local_gaps: tuple[LocalGap, ...], dataset: Dataset, min_cell: int) -> tuple[LocalGap, ...]:
    """Even the place is left out, since its being listed tells how its people fared."""
    kept = [local for local in local_gaps if not any_too_few(local.sizes, min_cell)]
    for column in dataset.select(dict.fromkeys(local.column for local in kept)):
        if not isinstance(column, Categorical):
            continue
        cells, levels = Cells.of(dataset, [column]), np.array(column.without_unused_levels().levels)
        figures = cells.shown_figures(min_cell)
        for local in [local for local in kept if local.column == column.name]:
            figures.append((levels == local.level)[:, None] * np.array([-1.0, 1.0]))
            if cells.exposes(figures, min_cell):
                figures.pop()
                kept.remove(local)
    return tuple(kept)


def _is_rare(column: str, value: str, dataset: Dataset, min_cell: int) -> bool:
    pooled = dataset.pooled[column]
    return any_too_few(dataset.weights[pooled.codes == pooled.levels.index(value)].sum(), min_cell)


def _blanks(dataset: Dataset, given: tuple[str, ...]) -> Floats:
    """Each group's people with an unknown value in these columns, and how many more than in X(E) alone."""
    group = distinct_codes(dataset.sensitive)[0] if dataset.groups else np.zeros_like(dataset.weights)
    own, explainable = (
        np.bincount(group, dataset.weights * any_unknown(dataset.select(names), len(group)), 2)
        for names in (given, dataset.graph.explainable)
    )
    return np.array([own, abs(own - explainable)])


def _not_compared(
    rows: NotCompared | None, dataset: Dataset, given: tuple[str, ...], min_cell: int
) -> NotCompared | None:
    """Their gap is withheld when they are few, or differ by few from people whose gap is known."""
    if rows is None or rows.gap is None:
        return rows
    blanks, cells = _blanks(dataset, given), Cells.of(dataset, dataset.select(given))
    known = cells.people.sum(axis=0) - blanks[0]
    unmatched = (known - cells.matched.sum(axis=0)) * dataset.is_discrete(given)
    return replace(rows, gap=None) if any_too_few([*blanks, known, unmatched], min_cell) else rows


@dataclass(frozen=True, eq=False)
class ShownIndices(Indices):
    """A withheld rate is NaN. ``withheld`` says why any index is."""

    withheld: str = ""
    detail: Detail = Detail.EVERYTHING

    @classmethod
    def of(cls, indices: Indices) -> "ShownIndices":
        dataset, min_cell, given = indices.dataset, indices.min_cell, indices.dataset.graph.explainable
        detail = detail_of(dataset, given, indices.overlap, min_cell)
        hidden = [name for name in indices if _NEEDS.get(name, Detail.EVERYTHING) > detail]
        if detail > Detail.NOTHING and indices.overlap == 1 and "unmatched_gap" in hidden:
            hidden.remove("unmatched_gap")  # It is zero, and describes nobody.
        changes: dict[str, Any] = {
            "estimates": {**indices} | {name: Withheld.instead_of(indices[name]) for name in hidden},
            "not_compared": _not_compared(indices.not_compared, dataset, given, min_cell),
        }
        if hidden or changes["not_compared"] != indices.not_compared:
            changes["withheld"] = why_withheld("Some figures", min_cell)
        return cls(**vars(indices) | changes, detail=detail)

    def shown(self) -> "ShownIndices":
        return self

    @property
    def rates(self) -> pd.DataFrame:
        rates = super().rates
        return _masked(rates, too_few(rates["rows"], self.min_cell))

    @property
    def stratum_rates(self) -> pd.DataFrame:
        """Of the ``MOST_STRATA`` largest strata."""
        cells = Cells.of(self.dataset, self.dataset.select(self.dataset.graph.explainable))
        unlisted = np.argsort(np.argsort(-cells.people.sum(axis=1), kind="stable")) >= MOST_STRATA
        occupied = cells.people > 0
        rates = _masked(super().stratum_rates, cells.rates_withheld(self.min_cell, unlisted)[occupied])
        return rates[(occupied & ~unlisted[:, None])[occupied]]


def _masked(rates: pd.DataFrame, hidden: Any) -> pd.DataFrame:
    rates = rates.astype({"favorable": "Int64"})
    rates.loc[np.asarray(hidden), rates.columns.difference(["side", "rows"])] = np.nan
    return rates


def shown_proxies(proxies: Proxies) -> Proxies:
    dataset, min_cell = proxies.dataset, proxies.min_cell
    if dataset is None or min_cell <= 1:
        return proxies
    small_group = singles_out(dataset.sensitive, dataset, min_cell)
    figures = [field.name for field in fields(Proxy) if field.type is float]
    shown, hidden = [], []
    for proxy in proxies.ranking:
        if small_group or singles_out(dataset.features[proxy.feature], dataset, min_cell):
            hidden.append(replace(proxy, **dict.fromkeys(figures)))  # type: ignore[arg-type]
        else:
            shown.append(proxy)
    # A place in the ranking would bound a withheld score.
    hidden.sort(key=lambda proxy: proxy.feature)
    ranking = sorted([*shown, *hidden], key=lambda proxy: not proxy.carries)
    return Proxies(
        tuple(ranking), dataset, 0, withheld=why_withheld("Some figures", min_cell) if hidden else ""
    )
