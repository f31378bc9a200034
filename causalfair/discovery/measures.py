"""The measures of a 2-by-2 table, with intervals that hold at small counts.

Each group's denial rate gets Clopper and Pearson's exact limits. The two are combined by the method of
variance estimates recovery (MOVER), on the scale where the measure is a difference.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, logit, ndtri

from causalfair.data.columns import Floats
from causalfair.stats import gaps, rules
from causalfair.stats.arrays import divide
from causalfair.stats.estimate import DRAWS, Estimate

Interval: TypeAlias = tuple[Floats, Floats]
Tail: TypeAlias = "float | Floats"

TAIL_95 = 0.025
MEASURES = {
    "elift": gaps.elift,
    "glift": rules.glift,
    "slift": gaps.slift,
    "odds_ratio": gaps.odds_ratio,
    "impact_ratio": gaps.impact_ratio,
    "difference": gaps.cv_score,
    "elift_difference": rules.elift_difference,
}
# The function of the denial rate on which each measure is a difference that grows with the harm.
_SCALES: dict[str, Callable[[Floats], Floats]] = {
    "difference": np.asarray,
    "slift": np.log,
    "odds_ratio": logit,
    "impact_ratio": lambda denied: -np.log1p(-denied),
}


def measure(name: str, tables: Floats) -> Floats:
    """One of ``MEASURES`` for tables ``(n, group, outcome)``."""
    values: Floats = MEASURES[name](tables[:, None])
    return values


def count_columns(tables: Floats) -> dict[str, np.ndarray]:
    counts = tables.astype(np.int64)
    return {
        "protected_denied": counts[:, 0, 0],
        "protected": counts[:, 0].sum(axis=1),
        "unprotected_denied": counts[:, 1, 0],
        "unprotected": counts[:, 1].sum(axis=1),
    }


def least_rate(events: Floats, others: Floats, tail: Tail) -> Floats:
    """The exact lower limit of a rate, which is too high with a chance of ``tail`` at most."""
    return np.where(events > 0, betaincinv(np.maximum(events, 1), others + 1, tail), 0.0)


def greatest_rate(events: Floats, others: Floats, tail: Tail) -> Floats:
    return 1 - least_rate(others, events, tail)


def least_difference(tables: Floats, tail: Tail) -> Floats:
    """The lower limit of the protected group's denial rate minus the unprotected group's."""
    return _least_contrast(_denial_rates(tables, tail), np.asarray)


def surely_worse(first: Floats, second: Floats, tail: Floats, names: Sequence[str]) -> NDArray[np.bool_]:
    """Whether the first tables' disparity passes the second's by each of these measures."""
    # Exact limits are slow, and need not be worked out where the gaps differ by less than a rough margin.
    pair = np.array([first, second]) + 1
    variance = (pair.prod(axis=-1) / pair.sum(axis=-1) ** 3).sum(axis=(0, 2))
    excess = measure("difference", first) - measure("difference", second)
    worse: NDArray[np.bool_] = excess > -ndtri(tail) * np.sqrt(variance) / 2
    rates = [_denial_rates(tables[worse], tail[worse]) for tables in (first, second)]
    margins = [
        _least_contrast(np.stack([_contrast(each, _SCALES[name]) for each in rates], axis=-1), np.asarray)
        for name in names
    ]
    worse[worse] = np.all(np.greater(margins, 0), axis=0)
    return worse


def intervals(tables: Floats, tail: Tail = TAIL_95) -> dict[str, Interval]:
    """The limits of each measure, leaving ``tail`` on either side."""
    denied = _denial_rates(tables, tail)
    ends = {name: _contrast(denied, scale)[::2] for name, scale in _SCALES.items()}
    share = divide(tables[:, 0].sum(axis=1), tables.sum(axis=(1, 2)))
    difference, slift = ends["difference"], np.exp(ends["slift"])
    impact_ratio = np.exp(-ends["impact_ratio"][::-1])
    elift = rules.elift_of_ratio(slift, share)
    limits = {
        "elift": elift,
        "glift": np.maximum(np.maximum(elift, rules.elift_of_ratio(impact_ratio, share)), 1),
        "slift": slift,
        "odds_ratio": np.exp(ends["odds_ratio"]),
        "impact_ratio": impact_ratio,
        "difference": difference,
        "elift_difference": (1 - share) * difference,
    }
    comparable = (tables.sum(axis=2) > 0).all(axis=1)
    return {name: tuple(np.where(comparable, both, np.nan)) for name, both in limits.items()}


def estimates(table: Floats) -> dict[str, Estimate]:
    """Each measure of one table. The draws are its limits at every level, so any interval can be read off."""
    tails = (np.arange(DRAWS // 2) + 0.5) / DRAWS
    limits = intervals(np.broadcast_to(table, (len(tails), 2, 2)), tails)
    return {
        name: Estimate(measure(name, table[None])[0], np.concatenate(ends), "MOVER on exact binomial limits")
        for name, ends in limits.items()
    }


def _denial_rates(tables: Floats, tail: Tail) -> Floats:
    """The lower limits, the rates and the upper limits: ``(3, n, group)``."""
    denied, granted = tables[..., 0], tables[..., 1]
    tail = np.asarray(tail)[..., None]
    rates = divide(denied, denied + granted, np.nan)
    return np.array([least_rate(denied, granted, tail), rates, greatest_rate(denied, granted, tail)])


def _contrast(rates: Floats, scale: Callable[[Floats], Floats]) -> Floats:
    """The lower limit, the value and the upper limit of the groups' difference on a scale."""
    with np.errstate(divide="ignore", invalid="ignore"):
        value = scale(rates[1, :, 0]) - scale(rates[1, :, 1])
    return np.array([_least_contrast(rates, scale), value, -_least_contrast(rates[..., ::-1], scale)])


def _least_contrast(rates: Floats, scale: Callable[[Floats], Floats]) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        low, value, high = scale(rates)
        recovered = value[:, 0] - value[:, 1] - np.hypot(value[:, 0] - low[:, 0], high[:, 1] - value[:, 1])
        # A rate of 0 or 1 can be infinite on this scale; then both limits are taken in full.
        least: Floats = np.where(np.isfinite(recovered), recovered, low[:, 0] - high[:, 1])
    return least
