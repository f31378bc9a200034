"""Logistic scorers: ridge regression, shared by the groups or with weights for each, and Platt's scaling.

With ``s`` -1 for the protected group and +1 for the other, the log-odds are ``x @ (shared + s * contrast)``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.errors import FitError
from causalfair.learners.design import INTERCEPT, Design, Formula
from causalfair.learners.glm import Fit, Penalty, logistic_mode
from causalfair.limits import refuse_past
from causalfair.models.fair.small_groups import quantiles
from causalfair.stats.arrays import divide
from causalfair.threads import in_parallel, one_thread

KNOTS = 12
MAX_COLUMNS = 1_500
MAX_ENTRIES = 250_000_000  # At 12 bytes each, and twice that while the matrix is built.
MOST_ROUNDS = 60
_STEPS_PER_ROUND = 20
_ROWS_AT_ONCE = 8_192
_SAMPLED_PER_COLUMN, _FEWEST_SAMPLED = 50, 10_000  # The rows from which the information is estimated.
_AMPLE_PER_COLUMN = 200  # With so many people of each label, leaving one out changes no gap that matters.
_EVIDENCE_ROUNDS, _EVIDENCE_STEPS = 3, 4
_PRECISION_RANGE = (0.02, 1e4)
_INTERCEPT_PRECISION = 1e-3  # Keeps an intercept finite when a group has one outcome only.
# The fall in deviance that one more step may still promise: in all, or for each person at the end and while
# the ridge is being chosen.
_CONVERGED, _CONVERGED_PER_PERSON, _ROUGH_PER_PERSON = 1e-4, 1e-8, 1e-6
_STALE_PER_PERSON = 1e-3  # A smaller fall in deviance leaves the information as good as unchanged.
_BINS_PER_SD = 32
_LEAST_SLOPE = 0.01
_BORROWED_PEOPLE = 50  # What its side's calibration weighs in that of a group.


@dataclass(frozen=True, eq=False)
class Logistic:
    """``coefficients`` has one row, shared, or two: shared and contrast."""

    formula: Formula
    coefficients: Floats
    precision: Floats

    def log_odds(self, people: FramedDataset) -> Floats:
        parts = np.vstack(_by_blocks(self.formula, people, lambda block: block @ self.coefficients.T))
        return np.asarray(parts[:, 0] + (2 * people.group - 1) * parts[:, 1:].sum(axis=1))

    def left_out_log_odds(self, people: FramedDataset, labels: Codes) -> Floats:
        """A shared model's log-odds for each training row, after a Newton step that drops one person."""
        mass, squares = (np.bincount(labels, people.mass * part, 2) for part in (1, people.person_weight))
        if divide(mass**2, squares).min() > _AMPLE_PER_COLUMN * len(self.precision):
            return self.log_odds(people)
        design = Design.of_matrix(_matrix(self.formula, people, by_group=False))
        fit = Fit(labels[None].astype(float), people.mass, design, logistic=True, precision=self.precision)
        fit.start_at(design, self.coefficients)
        fit.measure_curvature(design)
        root, chance = np.ascontiguousarray(fit.covariance_root()), fit.means[0]
        variance = people.person_weight * np.concatenate(
            _by_blocks(self.formula, people, lambda block: np.square(block @ root).sum(axis=1))
        )
        return np.asarray(
            fit.scores[0] - variance * (labels - chance) / (1 - variance * chance * (1 - chance))
        )


def _by_blocks(formula: Formula, people: FramedDataset, work: Callable[[sparse.csr_array], Any]) -> list[Any]:
    """``work`` on the design matrix of each block of rows."""

    def of_block(start: int) -> Any:
        rows = slice(start, start + _ROWS_AT_ONCE)
        columns = {name: column.take(rows) for name, column in people.features.items()}
        return work(formula.matrix(columns, len(people.weights[rows])))

    return list(in_parallel(of_block, range(0, max(len(people), 1), _ROWS_AT_ONCE)))


def formula_of(people: FramedDataset, knots: int) -> Formula:
    formula = Formula.of(people.features, people.mass, knots=knots)
    refuse_past(
        MAX_COLUMNS, len(formula.names), "encoded columns", "Name fewer features, or pool their levels."
    )
    return formula


@one_thread()
def fit_logistic(
    people: FramedDataset,
    labels: Codes,
    *,
    by_group: bool,
    ridge: float | None = None,
    knots: int = KNOTS,
    penalty: Penalty | None = None,
    rounds: int = MOST_ROUNDS,
) -> Logistic:
    """Without a ``ridge``, each kind of weight gets the one with the greatest marginal likelihood."""
    formula, sets = formula_of(people, knots), 1 + by_group
    matrix, rate = _matrix(formula, people, by_group), np.average(labels, weights=people.mass)
    identity = sparse.eye(len(formula.names))
    contrasts = sparse.csr_array(sparse.kron([[1, -1], [1, 1]], identity)) if by_group else None
    rows, inclusion = _importance_sample(matrix, people.mass * np.abs(labels - rate))
    design = Design.of_matrix(matrix, contrasts)
    sample = design if len(rows) == len(people) else Design.of_matrix(matrix[rows], contrasts)
    del matrix
    intercepts = np.tile(formula.kinds == INTERCEPT, sets)
    kinds = np.concatenate([formula.kinds, formula.kinds + 3][:sets])
    precision = np.where(intercepts, _INTERCEPT_PRECISION, sets * (ridge or 1.0))
    fit = Fit(labels[None].astype(float), people.mass, design, logistic=True, precision=precision)
    fit.start_at(design, logit(rate) * np.eye(1, len(design)))

    def sampled_information() -> Floats:
        """It only steers the steps. The gradient, and so the optimum, is that of all rows."""
        return sample.gram(fit.row_weights[rows] / inclusion)

    rough, exact = (
        max(_CONVERGED, part * people.rows_used) for part in (_ROUGH_PER_PERSON, _CONVERGED_PER_PERSON)
    )
    information = sampled_information()
    for _ in range(_EVIDENCE_ROUNDS):
        fit.converge(design, 1, _STEPS_PER_ROUND // 2, rough, information)
        if fit.drift > _STALE_PER_PERSON * people.rows_used:
            information = sampled_information()
        if ridge is None:
            _tune_ridge(fit, design, information, kinds, intercepts)
    fit.penalty = penalty
    for _ in range(rounds):
        if fit.converge(design, 1, _STEPS_PER_ROUND, exact, information):
            return Logistic(formula, fit.coefficients.reshape(sets, -1), fit.penalties(design))
        information = fit.information(design)  # Slow steps suggest that the sample missed a direction.
    raise FitError(
        f"The logistic model did not converge in {rounds} rounds. Give a larger ridge= or a smaller eta=."
    )


def _matrix(formula: Formula, people: FramedDataset, by_group: bool) -> sparse.csr_array:
    """Each group's rows use columns of their own, which is half as dense as shared and contrast columns."""
    entries = len(people) * (1 + len(people.features) + 2 * len(formula.curves))
    refuse_past(MAX_ENTRIES, entries, "entries of the design matrix", "Fit on a sample, or fewer features.")
    matrix, width = sparse.vstack(_by_blocks(formula, people, lambda block: block), "csr"), len(formula.names)
    if not by_group:
        return matrix
    matrix.indices += np.repeat(width * people.group.astype(np.int32), np.diff(matrix.indptr))
    return sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), (len(people), 2 * width))


def _importance_sample(matrix: sparse.csr_array, weights: Floats) -> tuple[Codes, "Floats | float"]:
    """Rows and their inclusion probabilities, which follow each row's share of its columns' sums of squares.

    So every row of a rare level is kept. The draw is systematic, in an order that the rows' values decide.
    """
    count, width = matrix.shape
    per_column = max(_SAMPLED_PER_COLUMN, _FEWEST_SAMPLED / width)
    if count <= per_column * width:
        return np.arange(count), 1.0
    squares = sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)
    inclusion = np.minimum(per_column * weights * (squares @ divide(1.0, weights @ squares)), 1)
    order = np.argsort(matrix @ np.random.default_rng(0).random(width) + inclusion)
    rows = np.sort(order[np.diff(np.floor(np.cumsum(inclusion[order]) + 0.5), prepend=0) > 0])
    return rows, inclusion[rows]


def _tune_ridge(fit: Fit, design: Design, information: Floats, kinds: Codes, fixed: np.ndarray) -> None:
    """MacKay's evidence updates, on the quadratic that matches the likelihood at the present coefficients."""
    linear = information @ fit.coefficients[0] + design.products(fit.scaled_residuals())[0]
    for _ in range(_EVIDENCE_STEPS):
        fit.measure_curvature(design, information)
        root, precision = fit.covariance_root(), fit.penalties(design)
        effective_count = np.bincount(kinds, 1 - precision * (root**2).sum(axis=1))
        # One pseudo-coefficient of size 1/3 steadies the kinds that the data say little about.
        tuned = (effective_count + 1) / (np.bincount(kinds, (root @ (linear @ root)) ** 2) + 0.1)
        fit.precision = np.where(fixed, precision, np.clip(tuned, *_PRECISION_RANGE)[kinds])


@dataclass(frozen=True, eq=False)
class Calibration:
    """Platt's scaling for each group: ``lines`` holds an intercept, and slopes on ``arcsinh(score)`` and on
    the score. The one that fits better is used; naive Bayes's extreme scores need the first."""

    lines: Floats

    @classmethod
    def learn(cls, scores: Floats, group: Codes, people: FramedDataset) -> "Calibration":
        columns, groups = (scores, people.label, people.mass), range(group.max() + 1)
        return cls(np.array([_better_line(*(part[group == one] for part in columns)) for one in groups]))

    def by_member(self, scores: Floats, people: FramedDataset) -> "Calibration":
        """From the sides' lines, one for each value of S that leans on its side's."""
        lines = []
        for member, side in enumerate(people.member_sides):
            own, alike = people.member == member, people.group == side
            borrowed = quantiles(scores[alike], people.mass[alike], _BORROWED_PEOPLE)
            chances = expit(self.log_odds(borrowed, np.full(len(borrowed), side)))
            labels, weights = np.append(people.label[own], chances), np.append(people.mass[own], chances**0)
            lines.append(_better_line(np.append(scores[own], borrowed), labels, weights))
        return Calibration(np.array(lines))

    def log_odds(self, scores: Floats, group: Codes) -> Floats:
        lines = self.lines[group]
        return np.asarray(lines[:, 0] + lines[:, 1] * np.arcsinh(scores) + lines[:, 2:].sum(axis=1) * scores)


def _better_line(scores: Floats, labels: Floats, weights: Floats) -> Floats:
    def loss(line: Floats) -> float:
        log_odds = line @ [np.ones(len(scores)), np.arcsinh(scores), scores]
        return float(weights @ (np.logaddexp(0, log_odds) - labels * log_odds))

    bent, straight = (_rising_line(part, labels, weights) for part in (np.arcsinh(scores), scores))
    return min(np.append(bent, 0), np.insert(straight, 1, 0), key=loss)


def _rising_line(scores: Floats, labels: Floats, weights: Floats) -> Floats:
    """An intercept and a positive slope, fitted to narrow bins of the scores."""
    middle = np.average(scores, weights=weights)
    spread = max(np.sqrt(np.average((scores - middle) ** 2, weights=weights)), 1e-6)
    scaled = (scores - middle) / spread
    bins = np.round(scaled * _BINS_PER_SD).astype(np.intp)
    sizes, sums, favoured = (np.bincount(bins - bins.min(), weights * part) for part in (1, scaled, labels))
    # Platt's targets stop short of 0 and 1, which keeps the line finite when the scores separate the labels.
    good, bad = favoured.sum(), (sizes - favoured).sum()
    targets = favoured * (good + 1) / (good + 2) + (sizes - favoured) / (bad + 2)
    matrix, counts = np.c_[np.ones(len(sizes)), divide(sums, sizes)], np.c_[sizes - targets, targets]
    intercept, slope = logistic_mode(matrix, counts / sizes.sum(), np.array([0, 1e-10]))[0][:, 0]
    if slope < _LEAST_SLOPE:
        intercept, slope = logit(targets.sum() / sizes.sum()), _LEAST_SLOPE
    return np.array([intercept - slope * middle / spread, slope / spread])
