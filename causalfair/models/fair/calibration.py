"""Turning any score into a probability of the favourable outcome, keeping each group's order."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from causalfair.data.columns import Codes, Floats
from causalfair.models.fair.people import People
from causalfair.stats.arrays import divide

_BINS_PER_SD = 32
_LEAST_SLOPE = 0.01


@dataclass(frozen=True, eq=False)
class Calibration:
    """Platt's scaling for each lane, on ``arcsinh(score)`` since naive Bayes gives wild scores."""

    lines: Floats

    @classmethod
    def learn(cls, scores: Floats, lane: Codes, people: People) -> "Calibration":
        tamed, lanes = np.arcsinh(scores), range(lane.max() + 1)
        parts = [[part[lane == name] for part in (tamed, people.outcome, people.weights)] for name in lanes]
        return cls(np.array([_line(*part) for part in parts]))

    def log_odds(self, scores: Floats, lane: Codes) -> Floats:
        log_odds: Floats = self.lines[lane, 0] + self.lines[lane, 1] * np.arcsinh(scores)
        return log_odds


def _line(scores: Floats, labels: Floats, weights: Floats) -> Floats:
    """An intercept and a rising slope, fitted to narrow bins of the scores."""
    middle = np.average(scores, weights=weights)
    spread = max(np.sqrt(np.average((scores - middle) ** 2, weights=weights)), 1e-6)
    scaled = (scores - middle) / spread
    bins = np.round(scaled * _BINS_PER_SD).astype(np.intp)
    sizes, sums, favoured = (np.bincount(bins - bins.min(), weights * part) for part in (1, scaled, labels))
    design = np.stack([np.ones(len(sizes)), divide(sums, sizes)], axis=1)
    # Platt's targets stop short of 0 and 1, which keeps the line finite when the scores separate the labels.
    good, bad = favoured.sum(), (sizes - favoured).sum()
    targets = favoured * (good + 1) / (good + 2) + (sizes - favoured) / (bad + 2)
    sizes, targets = sizes / sizes.sum(), targets / sizes.sum()

    def loss(line: Floats) -> tuple[float, Floats]:
        log_odds = design @ line
        return sizes @ np.logaddexp(0, log_odds) - targets @ log_odds, (
            sizes * expit(log_odds) - targets
        ) @ design

    bounds = [(None, None), (_LEAST_SLOPE, None)]
    intercept, slope = minimize(loss, [logit(targets.sum()), 1], jac=True, bounds=bounds, tol=1e-10).x
    return np.array([intercept - slope * middle / spread, slope / spread])
