"""The textbook analyses, as another expert's software would give them. No verdict rests on them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, stdtr, stdtrit

from causalfair.audits.normal_equations import as_read, chunks, inverted, sample_of, side_by_side
from causalfair.data.columns import Codes, Column, Floats, any_unknown, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.learners.design import Design, Formula
from causalfair.learners.glm import linear_mode, logistic_mode
from causalfair.prejudice.incomplete import outcome_values
from causalfair.prejudice.indices import LEAST_IN_STRATA
from causalfair.prejudice.results.heads import outcome_counts
from causalfair.prejudice.results.wording import in_amounts
from causalfair.stats import gaps
from causalfair.stats.tails import two_sided
from causalfair.stats.variance import Linearized, Sampling
from causalfair.threads import one_thread

MOST_COEFFICIENTS = 1_000
_RIDGE = 1e-9  # For each row: enough to settle collinear columns, and too little to move a coefficient.
_MOST_PASSES = 50
_CONVERGED = 1e-7  # The fall in deviance that one more Newton step may still promise.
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


def conventional_analyses(dataset: Dataset) -> tuple[Conventional, ...]:
    """Of the overall gap, and then with the explainable features held fixed, where each can be made."""
    found: list[Conventional | None] = []
    for given in dict.fromkeys([(), dataset.graph.explainable]):
        if dataset.is_binary:
            found.append(_of_rates(dataset, given))
        elif in_amounts(dataset):
            found += [_regression(f"{scale}least_squares", dataset, given) for scale in ("", "log_")]
    return tuple(filter(None, found))


def _of_rates(dataset: Dataset, given: tuple[str, ...]) -> Conventional | None:
    if dataset.design is None and not given:
        table = outcome_counts(dataset).astype(float)
        return _fisher(table) if table.any(axis=0).all() else None
    if dataset.design is None and dataset.is_discrete(given):
        strata = dataset.table(given)
        table = strata.counts[~any_unknown(strata.columns, len(strata.counts))]
        if gaps.matched(table).sum() >= LEAST_IN_STRATA * table.sum():
            return _mantel_haenszel(table, given)
    return _regression("logistic", dataset, given)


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
    odds = float(1 / np.maximum(gaps.odds_ratio(table[None]), 1e-300)) if table.all() else math.nan
    return Conventional("fisher", (), p_value, odds)


def _mantel_haenszel(table: Floats, given: tuple[str, ...]) -> Conventional | None:
    """With no continuity correction, and Robins, Breslow and Greenland's interval."""
    mean, variance = _null_moments(table)
    if not variance:
        return None
    p_value = float(two_sided((table[:, 0, 1].sum() - mean) / math.sqrt(variance)))
    total = table.sum(axis=(1, 2))
    pairs = np.array([[table[:, 0, 1], table[:, 1, 0]], [table[:, 0, 0], table[:, 1, 1]]])
    products, shares = pairs.prod(axis=1) / total, pairs.sum(axis=1) / total
    if not (sums := products.sum(axis=1)).all():
        return Conventional("mantel_haenszel", given, p_value)
    error = math.sqrt(((shares / sums[:, None]).sum(axis=0) @ (products / sums[:, None]).sum(axis=0)) / 2)
    ends = np.exp(_with_interval(math.log(sums[0] / sums[1]), error, math.inf))
    return Conventional("mantel_haenszel", given, p_value, *ends.tolist())


def _with_interval(value: float, error: float, freedom: float) -> Floats:
    return np.asarray(value + error * stdtrit(freedom, 0.975) * np.array([0, -1, 1]))


@one_thread()
def _regression(method: str, dataset: Dataset, given: tuple[str, ...]) -> Conventional | None:
    """A line for each number and an indicator for each category. A design gets the sandwich variance.

    The fit to a sample of the complete rows starts Newton's method on them all.
    """
    values, group = np.asarray(outcome_values(dataset)), distinct_codes(dataset.sensitive)[0]
    known, logistic = ~any_unknown(dataset.select(given), len(values)), method == "logistic"
    if not known.any() or any(np.ptp(each[known]) == 0 for each in (values, group)):
        return None
    if method == "log_least_squares":
        if np.any(values <= 0, where=known):
            return None
        values = np.log(values, out=np.zeros(len(values)), where=known)

    def columns(rows: Codes) -> dict[str, Column]:
        return {each.name: as_read(each, rows) for each in dataset.select(given)}

    def terms(rows: Codes) -> Any:
        protected = sparse.csr_array(1.0 - group[rows, None])
        return side_by_side([protected, formula.matrix(columns(rows), len(rows))])

    def fitted(matrix: Any) -> Floats:
        return np.asarray(expit(matrix @ coefficients) if logistic else matrix @ coefficients + centre)

    sample, mass = sample_of(known), dataset.mass
    formula, centre = Formula.of(columns(sample), mass[sample], baseline=True), values[sample].mean()
    if len(formula.names) > MOST_COEFFICIENTS:
        return None
    ridge = np.full(len(formula.names) + 1, min(_RIDGE * mass.sum(where=known), 1e-4))
    try:
        if logistic:  # A sample can be separable where the whole is not, so its prior is firmer.
            counts = mass[sample, None] * np.c_[1 - values[sample], values[sample]]
            start = logistic_mode(terms(sample), counts, ridge + 0.01 * (len(sample) < known.sum()))
        else:
            start = linear_mode(terms(sample), values[sample, None] - centre, mass[sample], ridge)
    except FloatingPointError:
        return None
    coefficients = start[0][:, 0]
    for _ in range(_MOST_PASSES):
        products, gradient, squares = np.zeros((len(ridge),) * 2), -ridge * coefficients, 0.0
        for rows in chunks(known):
            means = fitted(matrix := terms(rows))
            residuals = values[rows] - means
            products += Design.of_matrix(matrix).gram(mass[rows] * (means * (1 - means) if logistic else 1))
            gradient += matrix.T @ (mass[rows] * residuals)
            squares += mass[rows] @ residuals**2
        covariance, by_ridge = inverted(products, ridge)
        step = covariance @ gradient
        coefficients = coefficients + (step / max(np.abs(step).max() / 2, 1) if logistic else step)
        if not logistic or step @ gradient < _CONVERGED:
            break
    else:
        return None
    freedom = math.inf if logistic else dataset.weights.sum(where=known) - round(np.sum(1 - by_ridge))
    variance = 1 if logistic else max(squares - step @ gradient, 0) / max(freedom, 1)
    error = math.sqrt(variance * max(covariance[0, 0], 0))
    if (design := dataset.design) is not None:
        sampling, influence = Sampling.of(dataset).take(known), np.zeros(len(values))
        for rows in chunks(known):
            influence[rows] = (matrix := terms(rows)) @ covariance[0] * (values[rows] - fitted(matrix))
        error = sampling.error(Linearized(0, influence[known])) * sampling.has_enough_clusters(group[known])
        freedom = min(freedom, float(np.sum(design.units - 1)) or math.inf)
    # Where the ridge sets the coefficient, the features or the outcome separate the groups.
    if by_ridge[0] > 1e-3 or freedom < 1 or not error:
        return None
    ends = _with_interval(value := float(coefficients[0]), error, freedom)
    ends = np.exp(ends.clip(max=700)) if logistic else ends
    return Conventional(method, given, float(2 * stdtr(freedom, -abs(value) / error)), *ends.tolist())
