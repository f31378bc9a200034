"""The figures of some decisions or predicted amounts. What may be shown depends on head counts."""

from typing import Any

import numpy as np

from causalfair.data.columns import Floats
from causalfair.data.encoding import FramedDataset
from causalfair.data.table import tally
from causalfair.display.privacy import any_too_few, withheld
from causalfair.models.fair.contrasts import Contrasts
from causalfair.models.fair.reports import DecisionReport, GroupFigures, PredictionReport, note
from causalfair.models.fair.small_groups import FEWEST_APART
from causalfair.models.fair.target import ERROR_RATES, Cuts, decision_table, matched_strata, unknown_in
from causalfair.prejudice.results.exposure import Cells, Detail
from causalfair.prejudice.results.heads import head_counts
from causalfair.prejudice.results.sampling import SamplingSummary
from causalfair.stats import gaps
from causalfair.stats.arrays import divide
from causalfair.stats.indices import INDICES


def merits(people: FramedDataset, values: Floats) -> Floats:
    """Each row's part in the score: its chance of a right decision, or its term of R²."""
    if people.amount is None:
        return np.where(people.label, values, 1 - values)
    variance = np.cov(people.amount, aweights=people.mass, ddof=0)
    return np.asarray(1 - (people.amount - values) ** 2 / (variance or np.nan))


def direct_effect(people: FramedDataset, sums: Floats) -> float | None:
    """From the baseline people's summed values under each value of S, followed by their mass."""
    if not sums[-1]:
        return None
    means, count = sums[:-1] / sums[-1], len(people.members)
    if people.every_group:
        return float(np.ptp(means))
    shares = np.bincount(people.member, people.mass, count + 1)[:count] + 1e-9
    protected, others = (np.average(means, weights=shares * (people.member_sides == side)) for side in (0, 1))
    return float(others - protected)


def measure(
    people: FramedDataset,
    explainable: Cuts,
    values: Floats,
    target: str | None,
    min_cell: int,
    direct: float | None = None,
) -> Any:
    """A ``DecisionReport`` of chances of acceptance, or a ``PredictionReport`` of amounts."""
    stratum, plain = matched_strata(people, explainable), Contrasts.reported(people, {})
    heads = head_counts(people, 2 * stratum + people.group, 2 * int(stratum.max()) + 2).reshape(-1, 2)
    detail = Cells.of_table(heads).detail(min_cell)
    if any_too_few(plain.people, min_cell):
        detail = Detail.NOTHING
    conditional = len(heads) > 1 and target not in ("indirect", *ERROR_RATES)
    needs = {"gap": Detail.EFFECT if conditional else Detail.OVERALL, "direct_effect": Detail.OVERALL}
    judged = Contrasts.of_target(people, explainable, target)
    figures: dict[str, Any] = {
        "gap": judged.widest(values, signed=people.has_two_sides and target != "equalized_odds")
    }
    merit, mean = (float(np.average(part, weights=people.mass)) for part in (merits(people, values), values))
    kind: Any
    hidden = []
    if people.amount is None:
        kind, everyone = DecisionReport, {"accuracy": merit, "favorable_rate": mean}
        figures |= _indices(people, decision_table(stratum, people, values), values, plain, explainable)
        needs |= dict.fromkeys(["cv_score", "npi", "impact_ratio"], Detail.OVERALL)
        needs["unexplained_gap"] = Detail.UNEXPLAINED if len(heads) > 1 else Detail.OVERALL
        for label, name in enumerate(["fpr_gap", "tpr_gap"]):
            errors = Contrasts.reported(people, {}, (label,))
            figures[name] = errors.widest(values, people.has_two_sides) if errors.people.size else None
            needs[name] = Detail.OVERALL
            if any_too_few(errors.people, min_cell):
                hidden += [name, *["gap"] * (label in ERROR_RATES.get(target or "", ()))]
    else:
        rmse = float(np.sqrt(np.average((people.amount - values) ** 2, weights=people.mass)))
        kind, everyone = PredictionReport, {"rmse": rmse, "r_squared": merit, "mean": mean}
        figures["distribution_gap"], needs["distribution_gap"] = _distance(judged, values), needs["gap"]
    hidden = [name for name, need in needs.items() if name in hidden or need > detail]
    groups = _groups(people, values, min_cell)
    small = [group.group for group in groups if group.people < FEWEST_APART] * (len(groups) > 2)
    return kind(
        **everyone,
        **figures,
        target=target,
        people=people.rows_used,
        direct_effect=direct,
        groups=groups,
        signed=people.has_two_sides,
        notes=(*SamplingSummary.of(people).lines(), *[note("not_judged", groups=small)] * bool(small)),
        withheld=(*[*everyone] * any_too_few(people.rows_used, min_cell), *hidden),
        min_cell=min_cell,
        not_compared=int(people.weights[unknown_in(people, explainable)].sum()),
        rows_dropped=people.rows_dropped,
        left_out={side: count for side, count in people.left_out.items() if count or not people.every_group},
        files=people.files,
    )


def _indices(
    people: FramedDataset, table: Floats, accepted: Floats, plain: Contrasts, explainable: Cuts
) -> dict[str, float | None]:
    """Between the sides or, where the graph names none, between the groups that are furthest apart."""
    *effects, overall = plain.effects(accepted)
    rates = overall + np.array(effects or [np.nan] * 2)
    lower, higher = rates if people.has_two_sides else (rates.min(), rates.max())
    ratio = {"impact_ratio": float(lower / higher) if higher > 1e-12 else None}
    if not people.every_group:
        return ratio | {
            "cv_score": float(gaps.cv_score(table)),
            "unexplained_gap": float(gaps.unexplained_gap(table)),
            "npi": float(INDICES["npi"](table)),
        }
    by_member = np.stack(
        [np.bincount(people.member, people.mass * part) for part in (1 - accepted, accepted)]
    )
    return ratio | {
        "cv_score": plain.widest(accepted),
        "unexplained_gap": Contrasts.reported(people, explainable).widest(accepted),
        "npi": float(INDICES["npi"](by_member.T[None])),
    }


def _distance(contrasts: Contrasts, values: Floats) -> float:
    """The largest Kolmogorov-Smirnov distance between two groups, once the strata's means are taken off."""
    effect, rest = contrasts.effect.ravel()[contrasts.cell], np.add(*contrasts.residuals(values))
    if not (compared := effect >= 0).any():
        return np.nan
    rest = (rest / (np.ptp(rest) or 1)).round(9)[compared]
    points = np.unique(np.quantile(rest, np.linspace(0, 1, 1_001), method="lower"))
    shape = (len(contrasts.people), len(points))
    running = tally(
        [effect[compared], np.searchsorted(points, rest)], shape, contrasts.mass[compared]
    ).cumsum(1)
    return float(np.ptp(running / running[:, -1:], axis=0).max())


def _groups(people: FramedDataset, values: Floats, min_cell: int) -> tuple[GroupFigures, ...]:
    count, decisions = len(people.members), people.amount is None
    heads, mass, sums = (
        tally([people.member, people.label], (count + 1, 2), part)[:count]
        for part in (people.weights, people.mass, people.mass * values)
    )
    hidden = np.zeros((count, 3), dtype=bool)
    side = people.member_sides * (not people.every_group)
    for own in side == 0, side == 1:  # Each side's total is shown, and so is everyone's.
        hidden[own] = withheld(np.c_[heads.sum(axis=1), heads][own], min_cell)
    hidden |= any_too_few(np.bincount(side, heads.sum(axis=1)), min_cell)
    hidden[:, 1:] |= any_too_few(tally([people.group, people.label], (2, 2), people.weights), min_cell)
    means, errors = divide(sums.sum(axis=1), mass.sum(axis=1)), divide(sums, mass)
    return tuple(
        GroupFigures(
            people.members[member],
            int(heads[member].sum()),
            float(means[member]),
            float(errors[member, 1]) if decisions and heads[member, 1] else None,
            float(errors[member, 0]) if decisions and heads[member, 0] else None,
            ("mean",) * int(hidden[member, 0]) + ("tpr", "fpr") * int(decisions and hidden[member].any()),
        )
        for member in np.flatnonzero(heads.any(axis=1))
    )
