"""The textbook analyses, as another expert's software would give them. No verdict rests on them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, stdtr, stdtrit

from causalfair.data.columns import Floats, as_amount, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.learners.design import Formula
from causalfair.learners.glm import linear_mode, logistic_mode
from causalfair.prejudice.incomplete import complete_cases, outcome_values
from causalfair.prejudice.indices import LEAST_IN_STRATA
from causalfair.stats import gaps
from causalfair.stats.tails import two_sided
from causalfair.stats.variance import Linearized, Sampling
from causalfair.threads import one_thread

MOST_COEFFICIENTS = 1_000
_RIDGE = 1e-9  # For each row: enough to settle collinear columns, and too little to move a coefficient.
_WIDEST_SUM = 1e4  # The standard deviation of a count past which Fisher's test is the normal one.


@dataclass(frozen=True)
class Conventional:
    """One textbook analysis, with ``given`` held fixed. The figure is for being in the protected group.

    ``method`` is "fisher", "mantel_haenszel", "logistic", "least_squares" or "log_least_squares". The figure
    is the odds ratio of the favourable outcome for the first three, and otherwise the coefficient.
    """

    method: str
    given: tuple[str, ...]
    p_value: float
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"given": list(self.given)}


@one_thread()
def conventional_analyses(dataset: Dataset) -> tuple[Conventional, ...]:
    """Of the overall gap, and then with the explainable features held fixed, where each can be made."""
    if dataset.groups is None or outcome_values(dataset) is None:
        return ()
    found: list[Conventional | None] = []
    for given in dict.fromkeys([(), dataset.graph.explainable]):
        rows = complete_cases(dataset, given)[0]
        values = np.asarray(outcome_values(rows))
        if not len(values) or np.ptp(values) == 0 or np.ptp(distinct_codes(rows.sensitive)[0]) == 0:
            continue
        table = rows.table(given).counts if rows.is_binary and rows.is_discrete(given) else None
        if not rows.is_binary:
            found.append(_regression("least_squares", rows, given, values))
            if values.min() > 0:
                found.append(_regression("log_least_squares", rows, given, np.log(values)))
        elif (
            table is None
            or rows.design is not None
            or gaps.matched(table).sum() < LEAST_IN_STRATA * table.sum()
        ):
            found.append(_regression("logistic", rows, given, values))
        else:
            found.append(_mantel_haenszel(table, given) if given else _fisher(table[0]))
    return tuple(filter(None, found))


def _null_moments(table: Floats) -> tuple[float, float]:
    """The mean and variance of the number of favoured protected people, given each stratum's margins."""
    groups, outcomes, total = table.sum(axis=-1), table.sum(axis=-2), table.sum(axis=(-2, -1))
    variance = groups.prod(axis=-1) * outcomes.prod(axis=-1) / (total**2 * np.maximum(total - 1, 1))
    return float(np.sum(groups[..., 0] * outcomes[..., 1] / total)), float(np.sum(variance))


def _fisher(table: Floats) -> Conventional:
    """Two-sided, as the chance of all tables that are no likelier than this one."""
    (protected, others), favoured, seen = table.sum(axis=1), table[:, 1].sum(), table[0, 1]
    mean, variance = _null_moments(table)
    if (spread := math.sqrt(variance)) > _WIDEST_SUM or abs(seen - mean) > (reach := 40 * spread + 200):
        p_value = float(two_sided((seen - mean) / spread))
    else:
        least = max(0, favoured - others, math.floor(mean - reach))
        counts = np.arange(least, min(protected, favoured, math.ceil(mean + reach)))
        steps = (protected - counts) * (favoured - counts) / ((counts + 1) * (others - favoured + counts + 1))
        logs = np.append(0, np.cumsum(np.log(steps)))
        chances = np.exp(logs - logs.max())
        p_value = float(chances[logs <= logs[int(seen - least)] + 1e-7].sum() / chances.sum())
    return Conventional(
        "fisher",
        (),
        p_value,
        float(1 / np.maximum(gaps.odds_ratio(table[None]), 1e-300)) if table.all() else math.nan,
    )


def _mantel_haenszel(table: Floats, given: tuple[str, ...]) -> Conventional | None:
    """With no continuity correction, and Robins, Breslow and Greenland's interval."""
    mean, variance = _null_moments(table)
    if not variance:
        return None
    p_value, total = (
        float(two_sided((table[:, 0, 1].sum() - mean) / math.sqrt(variance))),
        table.sum(axis=(1, 2)),
    )
    pairs = np.array([[table[:, 0, 1], table[:, 1, 0]], [table[:, 0, 0], table[:, 1, 1]]])
    products, shares = pairs.prod(axis=1) / total, pairs.sum(axis=1) / total
    if not (sums := products.sum(axis=1)).all():
        return Conventional("mantel_haenszel", given, p_value)
    error = math.sqrt(((shares / sums[:, None]).sum(axis=0) @ (products / sums[:, None]).sum(axis=0)) / 2)
    ends = np.exp(_with_interval(math.log(sums[0] / sums[1]), error, math.inf))
    return Conventional("mantel_haenszel", given, p_value, *ends.tolist())


def _with_interval(value: float, error: float, freedom: float) -> Floats:
    return np.asarray(value + error * stdtrit(freedom, 0.975) * np.array([0, -1, 1]))


def _regression(method: str, rows: Dataset, given: tuple[str, ...], values: Floats) -> Conventional | None:
    """A line for each number and an indicator for each category. A design gets the sandwich variance."""
    columns = {column.name: as_amount(column) or column for column in rows.select(given)}
    sampling, protected = Sampling.of(rows), 1 - distinct_codes(rows.sensitive)[0].astype(float)
    weights, formula = sampling.weights, Formula.of(columns, rows.mass, baseline=True)
    if len(formula.names) > MOST_COEFFICIENTS or not sampling.has_enough_clusters(protected):
        return None
    matrix = sparse.hstack([protected[:, None], formula.matrix(columns, len(values))], format="csr")
    ridge = min(_RIDGE * weights.sum(), 1e-4)
    precision = np.full(matrix.shape[1], ridge)
    if method == "logistic":
        try:
            coefficients, root = logistic_mode(
                matrix, weights[:, None] * np.c_[1 - values, values], precision
            )
        except FloatingPointError:
            return None
        residuals, freedom, scale = values - expit(matrix @ coefficients[:, 0]), math.inf, 1.0
    else:
        values = values - np.average(values, weights=weights)
        coefficients, root = linear_mode(matrix, values[:, None], weights, precision)
        residuals = values - matrix @ coefficients[:, 0]
        freedom = rows.rows_used - round(len(root) - ridge * np.sum(root**2))
        scale = residuals**2 @ weights / max(freedom, 1)
    column = root @ root[0]
    error = math.sqrt(scale * column[0])
    if (design := rows.design) is not None:
        error = sampling.error(Linearized(0, matrix @ column * residuals))
        freedom = min(freedom, float(np.sum(design.units - 1)) or math.inf)
    # Where the ridge sets the coefficient, the features or the outcome separate the groups.
    if ridge * column[0] > 1e-3 or freedom < 1 or not error:
        return None
    value = float(coefficients[0, 0])
    ends = _with_interval(value, error, freedom)
    ends = np.exp(ends.clip(max=700)) if method == "logistic" else ends
    return Conventional(method, given, float(2 * stdtr(freedom, -abs(value) / error)), *ends.tolist())
