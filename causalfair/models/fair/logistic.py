"""Logistic scorers: ridge regression, shared by the groups or with weights for each, and Platt's scaling.

With ``s`` -1 for the protected group and +1 for the other, the log-odds are ``x @ (shared + s * contrast)``.
"""

from dataclasses import dataclass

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
from causalfair.threads import one_thread

KNOTS = 12
MAX_COLUMNS = 1_500
MOST_ROUNDS = 60
_STEPS_PER_ROUND = 20
_ROWS_AT_ONCE = 4_096
_EVIDENCE_ROUNDS, _EVIDENCE_STEPS = 3, 4
_PRECISION_RANGE = (0.02, 1e4)
_INTERCEPT_PRECISION = 1e-3  # Keeps an intercept finite when a group has one outcome only.
_CONVERGED = 1e-4  # In deviance: the most that one more step may promise.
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
        parts = self.formula.matrix(people.features, len(people)) @ self.coefficients.T
        return np.asarray(parts[:, 0] + (2 * people.group - 1) * parts[:, 1:].sum(axis=1))

    def left_out_log_odds(self, people: FramedDataset, labels: Codes) -> Floats:
        """A shared model's log-odds for each training row, after a Newton step that drops one person."""
        matrix = self.formula.matrix(people.features, len(people))
        design = Design.of_matrix(matrix)
        fit = Fit(labels[None].astype(float), people.mass, design, logistic=True, precision=self.precision)
        fit.start_at(design, self.coefficients)
        fit.measure_curvature(design)
        root, chance = np.ascontiguousarray(fit.covariance_root()), fit.means[0]
        blocks = (matrix[start : start + _ROWS_AT_ONCE] for start in range(0, len(people), _ROWS_AT_ONCE))
        variance = people.person_weight * np.concatenate(
            [((part @ root) ** 2).sum(axis=1) for part in blocks]
        )
        return np.asarray(
            fit.scores[0] - variance * (labels - chance) / (1 - variance * chance * (1 - chance))
        )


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
    design = _design(formula, people, by_group)
    intercepts = np.tile(formula.kinds == INTERCEPT, sets)
    kinds = np.concatenate([formula.kinds, formula.kinds + 3][:sets])
    precision = np.where(intercepts, _INTERCEPT_PRECISION, sets * (ridge or 1.0))
    fit = Fit(labels[None].astype(float), people.mass, design, logistic=True, precision=precision)
    fit.start_at(design, logit(np.average(labels, weights=people.mass)) * np.eye(1, len(design)))
    information, tolerance = fit.information(design), max(_CONVERGED, 1e-10 * people.rows_used)
    for _ in range(_EVIDENCE_ROUNDS):
        fit.converge(design, 1, _STEPS_PER_ROUND // 2, tolerance, information)
        if fit.drift > _STALE_PER_PERSON * people.rows_used:
            information = fit.information(design)
        if ridge is None:
            _tune_ridge(fit, design, information, kinds, intercepts)
    fit.penalty = penalty
    if not fit.converge(design, rounds, _STEPS_PER_ROUND, tolerance, information):
        raise FitError(
            f"The logistic model did not converge in {rounds} rounds. Give a larger ridge= or a smaller eta=."
        )
    return Logistic(formula, fit.coefficients.reshape(sets, -1), fit.penalties(design))


def _design(formula: Formula, people: FramedDataset, by_group: bool) -> Design:
    """Each group's rows use columns of their own, which is half as dense as shared and contrast columns."""
    matrix, width = formula.matrix(people.features, len(people)), len(formula.names)
    if not by_group:
        return Design.of_matrix(matrix)
    columns = matrix.indices + np.repeat(width * people.group.astype(np.int32), np.diff(matrix.indptr))
    apart = sparse.csr_array((matrix.data, columns, matrix.indptr), (len(people), 2 * width))
    return Design.of_matrix(apart, sparse.csr_array(sparse.kron([[1, -1], [1, 1]], sparse.eye(width))))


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
